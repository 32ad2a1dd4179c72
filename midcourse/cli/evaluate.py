"""`midcourse evaluate`."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Column, Table

from midcourse import calibration
from midcourse._text import clean
from midcourse.cli._shared import OutcomesOption, console
from midcourse.policy import Policy
from midcourse.tables import ScoredRun, read_table

ScoresArgument = Annotated[Path, typer.Argument(help="A score table: CSV with run, step, score and success.")]

_BASELINES = {"step_cap": "Best step cap", "floor": "Best fixed floor", "voc": "Best VOC alone"}


def evaluate(
    scores: ScoresArgument,
    policy: Annotated[Path | None, typer.Option(help="A policy file. Without one, the default policy.")] = None,
    outcomes: OutcomesOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Replay a policy on labelled runs: the good runs it halts, and the waste it saves."""
    loaded = Policy.load(policy) if policy else Policy()
    result = calibration.evaluate(read_labelled(scores, outcomes), loaded)
    if as_json:
        print(json.dumps(asdict(result), indent=2))
    else:
        show(result)


def read_labelled(scores: Path, outcomes: Path | None) -> list[ScoredRun]:
    runs = read_table(scores, outcomes)
    if 0 < (unlabelled := sum(run.success is None for run in runs)) < len(runs):
        console(stderr=True).print(f"Runs left out for want of an outcome: {unlabelled:,} of {len(runs):,}.")
    return runs


def show(result: "calibration.Evaluation") -> None:
    headers = (Column(header, justify="right") for header in ("False halts", "Failed steps saved"))
    table = Table(f"{result.good_runs:,} good and {result.failed_runs:,} failed runs", *headers, box=None)
    table.add_row("This policy", _share(result.false_halt_rate), _share(result.failed_steps_saved), style="bold")
    for name, point in result.baselines.items():
        table.add_row(_BASELINES[name], _share(point["false_halt_rate"]), _share(point["failed_steps_saved"]))
    out = console()
    out.print(table, "", *_details(result), sep="\n")
    for warning in result.warnings:
        out.print(f"\n{clean(warning)}", style="yellow", soft_wrap=True)


def _details(result: "calibration.Evaluation") -> Iterator[str]:
    if result.false_halt_interval:
        yield f"False halts: {' to '.join(map(_share, result.false_halt_interval))} (95% interval)"
    yield f"Failed runs halted: {_share(result.failed_runs_halted)}"
    if (result.false_accept_rate, result.false_reject_rate) != (None, None):
        accepted, rejected = _share(result.false_accept_rate), _share(result.false_reject_rate)
        yield f"Gate: accepts {accepted} of wrong answers, rejects {rejected} of right ones"
    if cost := result.cost:
        yield f"Tokens saved, net of the verifier's: {cost.net_tokens_saved:+.1%} of the agent's"
        yield f"It pays if a verifier token costs under {cost.break_even_price:.2g} of an agent token"
    quality = result.quality
    first, last, gate = map(_figure, (quality.first_auc, quality.auc, quality.gate_auc))
    yield f"AUC: first score {first}, last score {last}, gate {gate}"
    yield f"Last score: ties {_share(quality.tie_rate)}, signal to noise {_figure(quality.signal_to_noise)}"
    yield f"Mean VOC: good runs {_figure(quality.voc_good)}, failed runs {_figure(quality.voc_failed)}"


def _share(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.1%}"


def _figure(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.2f}"
