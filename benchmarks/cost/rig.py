"""Recorded runs, replayed through a real agent while one package or the other watches."""

import json
import runpy
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any, NamedTuple
from urllib.request import urlopen

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import InjectedToolCallId, tool
from openai import OpenAI

from midcourse import Verifier, VerifierMiddleware
from midcourse.testing import ScriptedModel

TOOLS = Path(__file__).parents[3] / "shared" / "tools"
MODEL = "meter"


class Row(NamedTuple):
    """A line of the table. One that only informs has no target."""

    measure: str
    peer: str
    ours: str
    target: str = ""
    met: bool = True


@dataclass(frozen=True)
class Server:
    """An OpenAI-compatible endpoint, as each package reaches it."""

    url: str
    model: str = MODEL

    def verifier(self) -> Verifier:
        return Verifier(f"openai:{self.model}", base_url=self.url, api_key="unused", timeout=600)

    def middleware(self, **options: Any) -> VerifierMiddleware:
        return VerifierMiddleware(self.verifier(), observe_only=True, **options)

    def peer_options(self) -> dict[str, Any]:
        return {"client": OpenAI(base_url=self.url, api_key="unused"), "model": self.model, "n_evaluations": 1}


class Meter(Server):
    def take_bill(self) -> float:
        """The bill since the last call, after which the cache is empty again."""
        bill = self.bill()
        urlopen(self.url.replace("/v1", "/reset"), data=b"").close()
        return bill

    def bill(self) -> float:
        with urlopen(self.url.replace("/v1", "/stats")) as reply:
            return workload().bill(json.load(reply))


@contextmanager
def metered(*flags: str) -> Iterator[Meter]:
    """The meter has its own process, so that its CPU and memory are not counted as ours."""
    command = [sys.executable, "-B", TOOLS / "meter.py", "--port=0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Meter(process.stdout.readline().strip())
        finally:
            process.terminate()


@cache
def workload() -> Any:
    return SimpleNamespace(**runpy.run_path(str(TOOLS / "workload.py")))


def long_run(version: str, steps: int) -> Any:
    """One task, and the sample's steps end to end, over and over. Each result is made unique."""
    runs = workload().sample(version)
    recorded = islice(cycle(step for run in runs for step in run.steps), steps)
    unique = [step._replace(observation=f"#{number} {step.observation}") for number, step in enumerate(recorded)]
    return runs[0]._replace(steps=unique)


def peer_text(step: Any) -> str:
    return "\n".join(step)


class _SlowModel(ScriptedModel):
    seconds: float

    def _generate(self, *args: Any, **kwargs: Any) -> Any:
        time.sleep(self.seconds)
        return super()._generate(*args, **kwargs)


def replaying_agent(
    run: Any, middleware: Sequence[Any] = (), *, seconds: float = 0, after_step: Callable[[str], Any] = len
) -> Any:
    """An agent that takes the run's steps and then answers. Its model takes `seconds` a turn."""

    @tool
    def bash(command: str, call_id: Annotated[str, InjectedToolCallId]) -> str:
        """Run a shell command."""
        step = run.steps[int(call_id)]
        after_step(peer_text(step))
        return step.observation

    turns = [
        AIMessage(step.thought, tool_calls=[{"name": "bash", "args": {"command": step.action}, "id": str(index)}])
        for index, step in enumerate(run.steps)
    ]
    return create_agent(_SlowModel(turns=[*turns, "The task is done."], seconds=seconds), [bash], middleware=middleware)


def play(agent: Any, run: Any) -> dict[str, Any]:
    """Gives the run's verification record, if it was watched by midcourse."""
    result = agent.invoke({"messages": [("user", run.task)]}, {"recursion_limit": 2 * len(run.steps) + 10})
    return result.get("verification", {})


def play_scored(agent: Any, run: Any) -> dict[str, Any]:
    """A step that goes unscored costs nothing, so a figure that includes one would flatter us."""
    record = play(agent, run)
    if count_scored(record) != len(run.steps) + 1:
        raise RuntimeError(f"Not every step and the answer were scored: {record}")
    return record


def count_scored(record: dict[str, Any]) -> int:
    return sum(reading["value"] is not None for reading in record["scores"])
