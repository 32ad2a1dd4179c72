"""The time and memory that watching takes."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median
from typing import Any
from unittest.mock import patch

import psutil
from langchain.agents.middleware import AgentMiddleware
from llm_verifier import ProgressTracker, token_usage
from openai import OpenAI
from openai.resources.chat import Completions

from benchmarks.cost.rig import (
    Row,
    Server,
    count_scored,
    long_run,
    metered,
    peer_text,
    play,
    play_scored,
    replaying_agent,
    workload,
)

_MODEL_SECONDS = 0.3
_VERIFIER_SECONDS = 0.2
_NEIGHBOURS = 20
_REPLY_TOKENS = 16
_RUNS = 10_000
_WARM_RUNS = 1_000


def _seconds(work: Callable[..., Any], *args: Any) -> float:
    began = time.perf_counter()
    work(*args)
    return time.perf_counter() - began


def wall() -> Iterator[Row]:
    run, warm_up = long_run("2.0", 30), long_run("2.0", 1)
    with metered(f"--latency={_VERIFIER_SECONDS}") as meter:
        options, middleware = meter.peer_options(), meter.middleware()
        play_scored(replaying_agent(warm_up, [middleware]), warm_up)
        ProgressTracker(run.task, **options).update("Warm up.")
        update = ProgressTracker(run.task, **options).update
        bare = _seconds(play, replaying_agent(run, seconds=_MODEL_SECONDS), run)
        peer = _seconds(play, replaying_agent(run, seconds=_MODEL_SECONDS, after_step=update), run) / bare
        ours = _seconds(play_scored, replaying_agent(run, [middleware], seconds=_MODEL_SECONDS), run) / bare
    yield Row("Wall time over the bare agent", f"{peer:.2f}x", f"{ours:.3f}x", "at most 1.08x", ours <= 1.08)


class _Stopwatch:
    """The process's CPU time for each step, less what was spent in the provider's SDK and the agent's model."""

    def __init__(self) -> None:
        self.steps: list[float] = []
        self._excluded: list[float] = []

    def step(self, work: Callable[..., Any], *args: Any) -> Any:
        self._excluded.clear()
        began = time.process_time()
        result = work(*args)
        self.steps.append(time.process_time() - began - sum(self._excluded))
        return result

    def exclude(self, work: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        began = time.thread_time()
        result = work(*args, **kwargs)
        self._excluded.append(time.thread_time() - began)
        return result

    def milliseconds_near(self, step: int) -> float:
        return 1_000 * median(self.steps[step - _NEIGHBOURS : step + _NEIGHBOURS])


@contextmanager
def _without(sdk_class: type, method: str) -> Iterator[_Stopwatch]:
    """`method` is where a package enters the SDK."""
    watch, enter = _Stopwatch(), getattr(sdk_class, method)
    with patch.object(sdk_class, method, lambda *args, **kwargs: watch.exclude(enter, *args, **kwargs)):
        yield watch


def _around_model(name: str, timed: Callable[..., Any]) -> AgentMiddleware:
    return type(name, (AgentMiddleware,), {"wrap_model_call": lambda _, request, handler: timed(handler, request)})()


def cpu() -> Iterator[Row]:
    for version in ("2.0", "2.1"):
        # The steps around the hundredth pass in half a second, so one replay would mostly measure noise.
        for step, most, replays in ((100, 2, 9), (1_000, 10, 1)):
            theirs, ours = zip(*(_milliseconds_at(step, version) for _ in range(replays)), strict=True)
            spread = f" ({min(ours):.2f} to {max(ours):.2f})" if replays > 1 else ""
            measure, took = f"CPU a step at {step:,} steps of {version}", median(ours)
            yield Row(measure, f"{median(theirs):.2f} ms", f"{took:.2f} ms{spread}", f"under {most} ms", took < most)


def _milliseconds_at(step: int, version: str) -> tuple[float, float]:
    """The peer's, then ours."""
    run = long_run(version, step + _NEIGHBOURS)
    with metered() as meter:
        with _without(Completions, "create") as peer:
            tracker = ProgressTracker(run.task, **meter.peer_options())
            for each in run.steps:
                peer.step(tracker.update, peer_text(each))
        with _without(OpenAI, "post") as ours:
            stack = [_around_model("Outer", ours.step), meter.middleware(), _around_model("Inner", ours.exclude)]
            play_scored(replaying_agent(run, stack), run)
    return peer.milliseconds_near(step), ours.milliseconds_near(step)


def memory() -> Iterator[Row]:
    run = long_run("2.0", 1)
    with metered() as meter:
        options, agent = meter.peer_options(), replaying_agent(run, [meter.middleware()])
        peer = _megabytes_gained(lambda task: ProgressTracker(task, **options).update(peer_text(run.steps[0])))
        ours = _megabytes_gained(lambda task: play_scored(agent, run._replace(task=task)))
    measure = f"Memory gained from run {_WARM_RUNS:,} to {_RUNS:,}"
    yield Row(measure, f"{peer:.1f} MB", f"{ours:.1f} MB", "under 2 MB", ours < 2)


def _megabytes_gained(finish_run: Callable[[str], Any]) -> float:
    resident = []
    for number in range(1, _RUNS + 1):
        finish_run(f"Task {number}: list the files.")
        if number in (_WARM_RUNS, _RUNS):
            gc.collect()
            resident.append(psutil.Process().memory_info().rss / 1e6)
    return resident[1] - resident[0]


@contextmanager
def _short_replies() -> Iterator[None]:
    """A tiny model rambles to the token limit. That would time the model, and most of all the peer's higher limit."""
    post = OpenAI.post

    def capped(client: OpenAI, path: str, *, body: dict[str, Any], **options: Any) -> Any:
        return post(client, path, body=body | {"max_tokens": min(body["max_tokens"], _REPLY_TOKENS)}, **options)

    with patch.object(OpenAI, "post", capped):
        yield


def real(server: Server) -> Iterator[Row]:
    """The server's own token counts, on the shortest recorded run. Nothing else may be using the server."""
    run = min(workload().sample("2.0"), key=lambda run: run.length)
    record: dict[str, Any] = {}
    before = token_usage()
    with _short_replies():
        tracker, agent = ProgressTracker(run.task, **server.peer_options()), replaying_agent(run, [server.middleware()])
        peer_seconds = _seconds(play, replaying_agent(run, after_step=tracker.update), run)
        seconds = _seconds(lambda: record.update(play(agent, run)))
    peer = {name: count - before[name] for name, count in token_usage().items()}
    usage = record["usage"]
    evaluated = usage["input_tokens"] - usage["cached_tokens"]
    read = sum(value is not None for value in tracker.result().per_rep_scores[0])
    yield Row("Real server: scored", f"{read} of {len(run.steps)}", f"{count_scored(record)} of {len(run.steps) + 1}")
    yield Row("Real server: requests", f"{peer['calls']}", f"{usage['requests']}")
    yield Row("Real server: input tokens evaluated", f"{peer['uncached_input_tokens']:,}", f"{evaluated:,}")
    yield Row("Real server: output tokens", f"{peer['output_tokens']:,}", f"{usage['output_tokens']:,}")
    yield Row("Real server: wall time", f"{peer_seconds:.1f} s", f"{seconds:.1f} s")
