import asyncio

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from midcourse._plans import arun, run
from midcourse.trajectory import as_trajectory
from midcourse.verifiers.base import Question, assess

K = 10 / 19


def step(result, number=0, command="pytest"):
    call = {"name": "shell", "args": {"command": command}, "id": f"call_{number}"}
    return [AIMessage("", tool_calls=[call]), ToolMessage(result, tool_call_id=call["id"])]


def long_run(steps, chars=1_000):
    taken = (step(f"{number} ".ljust(chars, "x"), number) for number in range(steps))
    return [TASK, *(message for pair in taken for message in pair)]


TASK = HumanMessage("Make the tests pass.")
RUN = [TASK, *step("3 passed")]
FINISHED = [*RUN, AIMessage("The tests pass.")]


def drive(mode, plan):
    return asyncio.run(arun(plan)) if mode.is_async else run(plan)


def ask(mode, verifier, messages, **question):
    return drive(mode, assess(verifier, as_trajectory(messages), Question(**question)))
