"""`midcourse demo`: three short runs through the real middleware."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Unpack

import typer
from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware
from langchain.chat_models import init_chat_model
from langchain_core.exceptions import ModelError
from langchain_core.language_models import BaseChatModel
from rich.console import Console

from midcourse.cli._live import LiveView, prepare
from midcourse.cli._shared import BaseUrlOption, VerifierOption, console, fail
from midcourse.cli.demo_world import SCENARIOS, Workspace
from midcourse.graphs._steering import SteeringOptions
from midcourse.middleware import VerifierMiddleware
from midcourse.testing import ScriptedModel
from midcourse.verifiers import BaseVerifier, as_verifier

_MOST_TURNS = 20

AgentOption = Annotated[
    str | None, typer.Option("--agent", help='A model to act in place of the script, such as "openai:MODEL".')
]


def demo(verifier: VerifierOption = "local", base_url: BaseUrlOption = None, agent: AgentOption = None) -> None:
    """Watch three runs: one accepted, one halted, and one sent back and mended."""
    model = _agent_model(agent) if agent else None
    try:
        records = run_demo(prepare(verifier, base_url), agent=model)
    except ModelError as error:
        fail(f"The agent's model failed: {error}")
    if agent or verifier != "local":
        return
    for scenario, record in zip(SCENARIOS, records, strict=True):
        actions = [decision["action"] for decision in record["decisions"]]
        if actions != scenario.expected:
            fail(f"{scenario.title} should earn {', '.join(scenario.expected)}, but earned {', '.join(actions)}.")


def run_demo(
    verifier: BaseVerifier | str = "local",
    *,
    agent: BaseChatModel | None = None,
    output: Console | None = None,
    **options: Unpack[SteeringOptions],
) -> list[dict[str, Any]]:
    """Show the three runs, and return the verification record of each. `options` go to the middleware."""
    verifier = as_verifier(verifier)
    view = LiveView(output or console())
    options["observers"] = [view, *options.get("observers", ())]
    turns = "a model's own" if agent else "scripted"
    view.say(
        f"The agent's turns are {turns}. Its tools are real, and each score comes from the verifier, {verifier.name}."
    )
    records = []
    for scenario in SCENARIOS:
        with TemporaryDirectory(prefix="midcourse-demo-") as folder, view.showing(scenario.title, scenario.task):
            middleware: list[Any] = [
                VerifierMiddleware(verifier, **options),
                ModelCallLimitMiddleware(run_limit=_MOST_TURNS),
            ]
            model = agent or ScriptedModel(turns=scenario.turns)
            graph = create_agent(model, Workspace(Path(folder)).tools(), middleware=middleware)
            records.append(graph.invoke({"messages": [{"role": "user", "content": scenario.task}]})["verification"])
    return records


def _agent_model(name: str) -> BaseChatModel:
    try:
        return init_chat_model(name)
    except Exception as error:  # Each provider has its own error for a missing key.
        fail(f"Cannot use {name} as the agent: {error}")
