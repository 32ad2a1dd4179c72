"""The gate rejects the scripted agent's answer, the run pauses, and a person's feedback sets it right."""

from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from midcourse import Gate, Policy, Trajectory, VerifierMiddleware
from midcourse.testing import ScriptedModel


def names_the_policy(run: Trajectory) -> bool:
    """A plain function is a verifier too."""
    return "section" in run.outcome


model = ScriptedModel(turns=["No refund.", "No refund: section 4 excludes opened items."])
middleware = VerifierMiddleware(names_the_policy, policy=Policy(gate=Gate(retries=0)), review=["rejection"])
agent = create_agent(model, middleware=[middleware], checkpointer=InMemorySaver())
config = {"configurable": {"thread_id": "ticket-1"}}

paused = agent.invoke({"messages": ["Can I return an opened box?"]}, config)
print("To review:", paused["__interrupt__"][0].value["answer"])

result = agent.invoke(Command(resume={"feedback": "Name the section of the policy."}), config)  # or "approve", "stop"
print(result["verification"]["status"], result["messages"][-1].text)
