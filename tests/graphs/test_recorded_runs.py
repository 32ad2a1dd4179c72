"""Real recorded runs, against the default policy and through the real middleware."""

from collections import Counter

from langchain.agents.middleware import wrap_tool_call
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.memory import InMemorySaver

from midcourse import Policy, Trajectory
from midcourse.logs import read_runs
from midcourse.monitors import Repetition
from midcourse.monitors.repetition import track_repeats
from midcourse.policy import replay
from midcourse.records import Reading
from midcourse.testing import ScriptedVerifier
from tests.agents import agent


def tool_steps(run):
    whole = Trajectory.from_messages(run.messages)
    return [[step for step in turn.steps if step.calls] for turn in [*whole.earlier, whole]]


def actions_on_repetition_alone(run):
    actions = set()
    for steps in tool_steps(run):
        recent, readings = (), []
        for number, step in enumerate(steps, 1):
            recent, repeats = track_repeats(recent, step)
            readings.append(Reading(number, None, repeats=repeats))
        actions |= {decision.action for decision in replay(Policy(monitors=[Repetition()]), readings)}
    return actions


def test_repetition_alone_spares_good_runs_and_catches_loops(shared):
    looping_failures = []
    for path in sorted((shared / "data/runs").iterdir()):
        good = []
        for run in read_runs(path):
            actions = actions_on_repetition_alone(run)
            seen = Counter(str(step.calls) for steps in tool_steps(run) for step in steps)
            if run.success:
                good.append(actions)
            elif path.name.startswith("short_") and max(seen.values(), default=0) >= 3:
                looping_failures.append(bool(actions))
        nudged, halted = (sum(action in actions for actions in good) for action in ("retry", "halt"))
        print(f"{path.name}: of {len(good)} good runs, {nudged} nudged and {halted} halted")
        assert halted <= len(good) / 100
    print(f"intervened in {sum(looping_failures)} of {len(looping_failures)} looping failures")
    assert len(looping_failures) == 100
    assert sum(looping_failures) >= 80


def test_each_turn_of_a_support_conversation_is_judged_against_its_own_request(shared, request):
    runs = list(read_runs(shared / "data/runs/tau_bench_airline.json.gz"))
    for run in runs if request.config.getoption("--every-run") else runs[::20]:
        messages = [message for message in run.messages if message.type != "system"]
        requests = [message.text for message in messages if message.type == "human"]
        turns = [message for message in messages if message.type == "ai"]
        results = iter([message.text for message in messages if message.type == "tool"])

        @wrap_tool_call
        def recorded(request, handler, results=results):
            return ToolMessage(next(results), tool_call_id=request.tool_call["id"])

        verifier = ScriptedVerifier()
        graph = agent([*turns, "Goodbye."], verifier, others=[recorded], saver=InMemorySaver(), observe_only=True)
        for number, text in enumerate(requests):
            verifier.seen.clear()
            result = graph.invoke({"messages": [("user", text)]}, {"configurable": {"thread_id": run.id}})
            assert {(seen.task, len(seen.earlier)) for seen in verifier.seen} == {(text, number)}
            assert len(result["verification"]["scores"]) == len(verifier.seen[-1].steps)
