"""`midcourse calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from midcourse import calibration
from midcourse.cli._shared import OutcomesOption, check_out, console
from midcourse.cli.evaluate import ScoresArgument, read_labelled, show


def calibrate(
    scores: ScoresArgument,
    out: Annotated[Path, typer.Option(help="The policy file to write.")] = Path("policy.json"),
    false_halts: Annotated[float, typer.Option(help="The share of good runs that may be halted.")] = 0.05,
    false_accepts: Annotated[float | None, typer.Option(help="The share of wrong answers the gate may pass.")] = None,
    false_rejects: Annotated[float | None, typer.Option(help="The share of right answers the gate may fail.")] = None,
    confidence: Annotated[
        float | None, typer.Option(help="Keep the budgets with this probability, such as 0.95, not just on average.")
    ] = None,
    outcomes: OutcomesOption = None,
) -> None:
    """Fit a policy to labelled runs, within a budget for false halts."""
    check_out(out, scores, outcomes)
    runs = read_labelled(scores, outcomes)
    policy = calibration.calibrate(
        runs, false_halts=false_halts, false_accepts=false_accepts, false_rejects=false_rejects, confidence=confidence
    )
    policy.save(out)

    promise = f"with {confidence * 100:g}% confidence" if confidence else "on average"
    gate = "calibrated" if false_accepts or false_rejects else "the default, not calibrated"
    console().print(
        f"Wrote {out}. It halts at most {false_halts * 100:g}% of good runs like these, {promise}.\n"
        f"The gate's threshold is {policy.gate.threshold:.3g} ({gate}).\n"
        "The figures below are from the runs it was fitted to. For a fair measure, evaluate it on others.\n",
        soft_wrap=True,
    )
    show(calibration.evaluate(runs, policy))
