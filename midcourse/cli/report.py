"""`midcourse report`: from a score table to one HTML file."""

from pathlib import Path
from typing import Annotated

import typer

from midcourse._text import clean
from midcourse.cli._shared import OutcomesOption, check_out, console
from midcourse.errors import SetupError
from midcourse.policy import Policy
from midcourse.tables import read_table


def report(
    scores: Annotated[Path, typer.Argument(help="A score table, from `midcourse score` or a `Recorder`.")],
    out: Annotated[Path, typer.Option(help="The HTML file to write.")] = Path("report.html"),
    policy: Annotated[
        Path | None, typer.Option(help="Mark what this policy would do, in place of any recorded decisions.")
    ] = None,
    outcomes: OutcomesOption = None,
) -> None:
    """Write one page that shows each run's scores and decisions. It works offline."""
    from midcourse.report.page import render

    check_out(out, scores, policy, outcomes)
    if not (runs := read_table(scores, outcomes)):
        raise SetupError(f"{scores} has no runs yet.")
    page = render(runs, scores.name, Policy.load(policy) if policy else None, policy.name if policy else "")
    out.write_text(page, encoding="utf-8")
    console().print(clean(f"Wrote {out}. Runs: {len(runs):,}."), soft_wrap=True)
