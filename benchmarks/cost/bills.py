"""What is sent to the verifier. These figures are counts, so a busy machine does not change them."""

from collections.abc import Callable, Iterator
from typing import Any

from llm_verifier import ProgressTracker, track
from openai import BadRequestError

from benchmarks.cost.rig import (
    Meter,
    Row,
    count_scored,
    long_run,
    metered,
    peer_text,
    play,
    play_scored,
    replaying_agent,
    workload,
)
from midcourse import Policy
from midcourse.trajectory import Step, ToolCall, Trajectory

_STRETCH = 300
_SMALL_CONTEXT = 16_000


def bill() -> Iterator[Row]:
    for version, most in (("2.0", 5.5), ("2.1", 4.5)):
        runs = workload().sample(version)
        length = sum(run.length for run in runs)
        with metered() as meter:
            options, middleware = meter.peer_options(), meter.middleware()
            for run in runs:
                tracker = ProgressTracker(run.task, **options)
                for step in run.steps:
                    tracker.update(peer_text(step))
            peer = meter.take_bill() / length
            for run in runs:
                play_scored(replaying_agent(run, [middleware]), run)
            ours = meter.take_bill() / length
            sparing = meter.middleware(policy=Policy(every=4))
            for run in runs:
                play(replaying_agent(run, [sparing]), run)
            fourth = meter.take_bill() / length
        yield Row(f"Bill, Terminal-Bench {version}", f"{peer:.1f}x", f"{ours:.2f}x", f"at most {most}x", ours <= most)
        yield Row("  with Policy(every=4)", "", f"{fourth:.2f}x")


def growth() -> Iterator[Row]:
    """The prompts are those of the middleware and the tracker, without the steps before the measured stretch."""
    run = long_run("2.0", 10_000)
    texts = list(map(peer_text, run.steps))
    steps = [Step(step.thought, [ToolCall("bash", {"command": step.action}, step.observation)]) for step in run.steps]
    with metered() as meter:
        options, verifier = meter.peer_options(), meter.verifier()

        def ask_peer(count: int) -> None:
            track(run.task, texts[:count], checkpoint_steps=[count], **options)

        def ask_ours(count: int) -> None:
            if (score := verifier.score(Trajectory(run.task, steps[:count]))).value is None:
                raise RuntimeError(f"Step {count} was not scored: {score}")

        bills = {n: [_bill_a_step(meter, ask, n) for ask in (ask_peer, ask_ours)] for n in (100, 1_000, 10_000)}
    for count, (peer, ours) in bills.items():
        yield Row(f"Bill a step at {count:,} steps, in characters", f"{peer:,.0f}", f"{ours:,.0f}")
    peer, ours = (late / early for late, early in zip(bills[10_000], bills[1_000], strict=True))
    yield Row("Bill a step, 10,000 steps over 1,000", f"{peer:.1f}x", f"{ours:.2f}x", "at most 1.3x", ours <= 1.3)


def _bill_a_step(meter: Meter, ask: Callable[[int], Any], last: int) -> float:
    """The mean over a stretch long enough to hold several condensings, after a request that warms the cache."""
    first = max(last - _STRETCH, 1)
    ask(first)
    warming = meter.bill()
    for count in range(first + 1, last + 1):
        ask(count)
    return (meter.take_bill() - warming) / (last - first)


def overflow() -> Iterator[Row]:
    run = max(workload().sample("2.1"), key=lambda run: run.length)
    total = len(run.steps)
    with metered(f"--context-limit={_SMALL_CONTEXT}") as meter:
        tracker, peer = ProgressTracker(run.task, **meter.peer_options()), 0
        for step in run.steps:
            try:
                tracker.update(peer_text(step))
            except BadRequestError:
                continue
            peer += 1
        ours = count_scored(play(replaying_agent(run, [meter.middleware()]), run))
    measure = f"Scored, with a context of {_SMALL_CONTEXT:,} characters"
    yield Row(measure, f"{peer} of {total}", f"{ours} of {total + 1}", "all, and the answer", ours == total + 1)
