"""Options and output that the commands share."""

import os
import sys
from pathlib import Path
from typing import Annotated, NoReturn

import typer
from rich.console import Console
from rich.text import Text

from midcourse._text import clean
from midcourse.errors import SetupError

VerifierOption = Annotated[str, typer.Option("--verifier", help='"openai:MODEL", "anthropic:MODEL" or "local".')]
BaseUrlOption = Annotated[str | None, typer.Option("--base-url", help="The address of a compatible server.")]
OutcomesOption = Annotated[Path | None, typer.Option(help="A CSV of run and success, to label the runs from.")]

INTERRUPTED = 130
_DATA_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".gz")


def console(*, stderr: bool = False) -> Console:
    """Markup is off, so that a run's text stays text."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def check_out(out: Path, *inputs: Path | None) -> None:
    """Refuse, before any work, an `--out` that cannot be written or would destroy data, as a slip for `--outcomes`."""
    if out.is_dir():
        raise SetupError(f"--out takes the name of a file, and {out} is a folder.")
    if not out.parent.is_dir():
        raise SetupError(f"Cannot write {out}: there is no folder {out.parent}.")
    if not out.exists():
        return
    if any(path and path.exists() and out.samefile(path) for path in inputs):
        raise SetupError(f"--out would overwrite {out}, which this command reads. Name another file.")
    if out.suffix.lower() in _DATA_SUFFIXES:
        raise SetupError(f"--out would overwrite {out}, which looks like a table or a log. Did you mean --outcomes?")


def export_if_asked() -> None:
    """On the command line, naming an endpoint is the opt-in."""
    if os.getenv("OTEL_EXPORTER_OTLP_ENDPOINT") or os.getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"):
        from midcourse.telemetry import export_otlp

        export_otlp()


def fail(message: str) -> NoReturn:
    console(stderr=True).print(Text.assemble(("Error: ", "bold red"), clean(message)), soft_wrap=True)
    sys.exit(1)
