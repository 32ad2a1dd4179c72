"""The `midcourse` command."""

import typer

from midcourse.cli._shared import fail
from midcourse.cli.calibrate import calibrate
from midcourse.cli.check import check
from midcourse.cli.demo import demo
from midcourse.cli.evaluate import evaluate
from midcourse.cli.replay import replay
from midcourse.cli.report import report
from midcourse.cli.score import score
from midcourse.cli.serve import serve
from midcourse.errors import SetupError

app = typer.Typer(
    help="Score, steer, gate and trace agent runs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo)
app.command()(replay)
app.command()(check)
app.command()(score)
app.command()(calibrate)
app.command()(evaluate)
app.command()(report)
app.command()(serve)


def main() -> None:
    try:
        app()
    except SetupError as error:
        fail(str(error))
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}." if error.filename else error.strerror or str(error))
