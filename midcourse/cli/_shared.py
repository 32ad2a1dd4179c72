"""Options and output that the commands share."""

import os
import sys
from typing import Annotated, NoReturn

import typer
from rich.console import Console
from rich.text import Text

from midcourse._text import clean
from midcourse.telemetry import export_otlp

VerifierOption = Annotated[str, typer.Option("--verifier", help='"openai:MODEL", "anthropic:MODEL" or "local".')]
BaseUrlOption = Annotated[str | None, typer.Option("--base-url", help="The address of a compatible server.")]


def console(*, stderr: bool = False) -> Console:
    """Markup is off, so that a run's text stays text."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def export_if_asked() -> None:
    """On the command line, naming an endpoint is the opt-in."""
    if os.getenv("OTEL_EXPORTER_OTLP_ENDPOINT") or os.getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"):
        export_otlp()


def fail(message: str) -> NoReturn:
    console(stderr=True).print(Text.assemble(("Error: ", "bold red"), clean(message)), soft_wrap=True)
    sys.exit(1)
