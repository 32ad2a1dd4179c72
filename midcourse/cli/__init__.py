"""The `midcourse` command. Each subcommand is the function of its name, in the module of its name."""

import io
import sys
from collections.abc import Container
from importlib import import_module

import typer

from midcourse.cli._shared import INTERRUPTED, fail
from midcourse.errors import SetupError

_SUMMARIES = {
    "demo": "Watch three runs being scored and steered.",
    "replay": "Play a recorded run through the middleware.",
    "check": "See whether a verifier works, and how fast.",
    "score": "Score every step of logged runs.",
    "calibrate": "Fit a policy to labelled runs, within a false-halt budget.",
    "evaluate": "Measure what a policy would halt and save.",
    "report": "Write one HTML page of runs, scores and decisions.",
    "serve": "Run a scoring proxy for OpenAI and Anthropic clients.",
}


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A pipe on Windows cannot take every character.
    try:
        _build(loaded=sys.argv[1:])()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except SetupError as error:
        fail(str(error))
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}." if error.filename else error.strerror or str(error))


def _build(loaded: Container[str]) -> typer.Typer:
    """Commands that are not `loaded` are only listed, because importing them all takes seconds."""
    app = typer.Typer(
        help="Score, steer, gate and trace agent runs.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name, summary in _SUMMARIES.items():
        command = getattr(import_module(f"{__name__}.{name}"), name) if name in loaded else lambda: None
        app.command(name, short_help=summary)(command)
    return app


def __getattr__(name: str) -> typer.Typer:
    """`app` has every command loaded."""
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _build(loaded=_SUMMARIES)
