"""Requests and bill on the meter, for both packages on the same candidates, criteria and repeats."""

import gzip
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.request import urlopen

import llm_verifier

from benchmarks.cost.rig import Meter, metered, peer_text, workload
from midcourse import Trajectory, Verifier, select
from midcourse.verifiers import Scoring
from midcourse.verifiers.criteria import PRESETS

CRITERIA = dict(PRESETS["coding"])
REPEATS = (1, 4)  # Our default, and theirs.
TASKS = 4
_SHORT_CHARS = 8_000
_LATENCY = 0.2  # So that requests sent together cannot read each other's cache.


def _recorded() -> list[list[Any]]:
    """The five runs of each of the first tasks of Terminal-Bench 2.0."""
    by_task = defaultdict(list)
    with gzip.open(workload().RUNS / "terminal_bench_2.0.jsonl.gz", "rt") as lines:
        for record in map(json.loads, lines):
            steps = record["trajectory"]["steps"]
            task = next(step["message"] for step in steps if step["source"] == "user")
            taken = [workload()._step(step) for step in steps if step["source"] == "agent"]
            by_task[record["task_name"]].append(workload().Run(task, taken))
    return list(by_task.values())[:TASKS]


def _text(run: Any) -> str:
    return "\n".join(map(peer_text, run.steps))


def _trajectory(run: Any) -> Trajectory:
    return Trajectory.from_steps(run.task, [(f"{step.thought}\n{step.action}", step.observation) for step in run.steps])


def _take(meter: Meter) -> tuple[int, float]:
    with urlopen(meter.url.replace("/v1", "/stats")) as reply:
        return json.load(reply)["requests"], meter.take_bill()


def _measure(meter: Meter, runs: Sequence[Any], repeats: int, *, whole: bool) -> list[float]:
    """Comparisons, requests and bill: theirs, then ours."""
    texts = [_text(run) if whole else _text(run)[-_SHORT_CHARS:] for run in runs]
    options = {**meter.peer_options(), "n_evaluations": repeats, "criteria": CRITERIA}
    theirs = llm_verifier.select(runs[0].task, texts, **options, on_error="raise", progress=False)
    their_cost = _take(meter)
    scoring = Scoring(repeats=repeats)
    verifier = Verifier(f"openai:{meter.model}", base_url=meter.url, api_key="none", criteria=CRITERIA, scoring=scoring)
    ours = select(runs[0].task, list(map(_trajectory, runs)) if whole else texts, verifier)
    if ours.failures or len(set(texts)) < len(texts):
        raise RuntimeError(f"Failed or merged comparisons cost nothing, and would flatter us: {ours}")
    return [theirs.n_comparisons, *their_cost, ours.comparisons, *_take(meter)]


def table() -> Iterator[tuple[str, ...]]:
    yield "Candidates", "N", "Repeats", "Comparisons", "Requests", "Bill, in thousands"
    fives = _recorded()
    with metered(f"--latency={_LATENCY}") as meter:
        for whole in (False, True):
            for groups in (fives, [[run for runs in fives for run in runs]]):
                for repeats in REPEATS:
                    measured = [_measure(meter, runs, repeats, whole=whole) for runs in groups]
                    mean = [sum(column) / len(groups) for column in zip(*measured, strict=True)]
                    yield (
                        "Whole runs" if whole else f"{_SHORT_CHARS:,} characters",
                        f"{len(groups[0])}",
                        f"{repeats}",
                        f"{mean[3]:.3g} / {mean[0]:.3g}",
                        f"{mean[4]:,.0f} / {mean[1]:,.0f}",
                        f"{mean[5] / 1000:,.0f} / {mean[2] / 1000:,.0f}",
                    )
