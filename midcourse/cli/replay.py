"""`midcourse replay`: a recorded run through the real middleware."""

from pathlib import Path
from typing import Annotated, Any

import typer
from langchain.agents import create_agent
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver

from midcourse._text import clean
from midcourse.cli._live import LiveView, is_local, prepare
from midcourse.cli._shared import BaseUrlOption, VerifierOption, console
from midcourse.cli.replay_player import Player
from midcourse.errors import SetupError
from midcourse.logs import BadRecord, RecordedRun, read_runs
from midcourse.middleware import VerifierMiddleware
from midcourse.policy import Policy
from midcourse.testing import ScriptedModel
from midcourse.trajectory import Trajectory
from midcourse.verifiers import BaseVerifier

_IDS_SHOWN = 5
_NODES_PER_MESSAGE = 10


def replay(
    file: Annotated[Path, typer.Argument(help="A log of one or more runs.", show_default=False)],
    verifier: VerifierOption = "local",
    base_url: BaseUrlOption = None,
    policy: Annotated[Path | None, typer.Option("--policy", help="A policy file.")] = None,
    run: Annotated[str | None, typer.Option("--run", help="The id of the run to play. By default, the first.")] = None,
) -> None:
    """Play a recorded run through the middleware, and show what it would have decided."""
    rules = Policy.load(policy) if policy else Policy()
    recorded = _choose(file, run)
    play(recorded, prepare(verifier, base_url), rules, LiveView(console()))


def play(run: RecordedRun, verifier: BaseVerifier, policy: Policy, view: LiveView) -> list[dict[str, Any]]:
    """Play every turn on one thread, and return the verification record of each."""
    player = Player(run.messages)
    watcher = VerifierMiddleware(verifier, policy=policy, observe_only=True, observers=[view])
    middleware: list[Any] = [watcher, player]
    graph = create_agent(ScriptedModel(turns=()), middleware=middleware, checkpointer=InMemorySaver())
    config: RunnableConfig = {
        "configurable": {"thread_id": run.id},
        "recursion_limit": _NODES_PER_MESSAGE * len(player.recording),
    }
    view.say(f"Run {run.id}, scored by {verifier.name}. A recording cannot react, so it plays on after any decision.")
    if is_local(verifier.name):
        view.say("The local model notices only blatant failures. On real runs it is near chance.", "yellow")
    records: list[dict[str, Any]] = []
    played = 0
    while played < len(player.recording):
        said: list[Any] = player.said_to_agent(played)
        task = Trajectory.from_messages(player.recording[: played + len(said)]).task
        with view.showing(f"Turn {len(records) + 1}", task):
            state = graph.invoke({"messages": said}, config, durability="exit")
        records.append(state["verification"])
        played = len(state["messages"])
    if run.success is not None:
        view.say("")
        view.say(f"The log labels this run a {'success' if run.success else 'failure'}. The verifier did not see that.")
    return records


def _choose(file: Path, wanted: str | None) -> RecordedRun:
    others: list[str] = []
    for record in read_runs(file):
        if isinstance(record, BadRecord):
            console(stderr=True).print(f"Skipped {clean(str(record))}", soft_wrap=True)
        elif wanted in (None, record.id):
            return record
        else:
            others.append(record.id)
    if not others:
        raise SetupError(f"{file} holds no run that can be played.")
    raise SetupError(f"{file} has no run {wanted!r}. Its {len(others):,} ids begin: {', '.join(others[:_IDS_SHOWN])}.")
