"""The view that `demo` and `replay` share: a row for each step, as it is scored."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from midcourse._text import clean
from midcourse.cli._shared import export_if_asked
from midcourse.events import Event
from midcourse.telemetry import flush
from midcourse.trajectory import Step, Trajectory
from midcourse.verifiers import BaseVerifier, Verifier

_WIDEST = 120
_INDENT = (0, 0, 0, 5)
_LONGEST_TEXT = 350
_COLOURS = {
    **dict.fromkeys(("accept", "accepted"), "green"),
    **dict.fromkeys(("retry", "abstain", "unverified"), "yellow"),
    **dict.fromkeys(("halt", "halted", "reject", "rejected"), "red"),
}


def prepare(name: str, base_url: str | None) -> BaseVerifier:
    """Start export if it is asked for, and load an embedded model, whose download bar would tear the view."""
    export_if_asked()
    verifier = Verifier(name, base_url=base_url)
    if is_local(name) and (reading := verifier.score(Trajectory("Start."))).value is None:
        raise OSError(reading.detail)
    return verifier


def is_local(name: str) -> bool:
    return name.partition(":")[0] == "local"


class LiveView:
    """An observer. Rows are only ever added, so a terminal and a pipe get the same text."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._width = min(console.width, _WIDEST)

    def say(self, text: str, style: str = "") -> None:
        self._print(Text(_one_line(text), style))

    @contextmanager
    def showing(self, title: str, task: str) -> Iterator[None]:
        """Head a run, and keep a spinner under its rows until the last has been printed."""
        self._console.print()
        self._print(Text.assemble((_one_line(title), "bold cyan"), "  ", _one_line(task)))
        with self._console.status("") if self._console.is_terminal else nullcontext():
            try:
                yield
            finally:
                flush()

    def __call__(self, event: Event) -> None:
        with suppress(SystemExit):  # How rich answers a closed pipe, as with `| head`. It prints no more after that.
            self._show(event)

    def _show(self, event: Event) -> None:
        if event.stage == "end":
            self._print(Padding(_verdict(event), _INDENT))
            return
        self._print(self._row(event))
        decision, score = event.decision, event.score
        if score and score.cause not in (None, "skipped"):
            self._note(f"No score ({score.cause}). {score.detail}", "dim")
        if decision.action in ("retry", "halt", "reject"):
            self._note(decision.detail, _COLOURS[decision.action])
            self._note(decision.finding, "italic")

    def _row(self, event: Event) -> Table:
        value, action = event.score.value if event.score else None, event.decision.action
        colour = "dim" if value is None else "red" if value < 0.35 else "yellow" if value < 0.65 else "green"
        bar_width = self._width // 7
        row = Table.grid(
            Column(width=3, justify="right"),
            Column(ratio=2, no_wrap=True, overflow="ellipsis"),
            Column(ratio=3, no_wrap=True, overflow="ellipsis"),
            Column(width=bar_width),
            Column(width=4, justify="right"),
            Column(width=8),
            padding=(0, 2, 0, 0),
            expand=True,
        )
        row.add_row(
            Text(str(event.decision.step), "dim"),
            *_describe(event.trajectory.steps[-1]),
            ProgressBar(1, value or 0, bar_width, complete_style=colour, finished_style=colour),
            Text("-" if value is None else f"{value:.2f}", colour),
            Text(action, f"bold {_COLOURS[action]}" if action in _COLOURS else "dim"),
        )
        return row

    def _note(self, text: str, style: str) -> None:
        if text:
            self._print(Padding(Text(_one_line(text), style), _INDENT))

    def _print(self, renderable: RenderableType) -> None:
        """Without the spaces that pad a line to the width, which a log file has no use for."""
        lines = self._console.render_lines(renderable, self._console.options.update_width(self._width), pad=False)
        for line in lines:
            text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
            text.rstrip()
            self._console.print(text)


def _describe(step: Step) -> tuple[Text, Text]:
    if not step.calls:
        return Text("answer", "bold"), Text(_one_line(step.text))
    first, others = step.calls[0], len(step.calls) - 1
    arguments: Any = first.arguments
    given = " ".join(map(str, arguments.values())) if isinstance(arguments, Mapping) else arguments
    name = _one_line(first.name) + (f" +{others}" if others else "")
    results = " ".join(call.result or "" for call in step.calls)
    return Text.assemble(name, " ", (_one_line(given), "dim")), Text(_one_line(results), "dim")


def _verdict(event: Event) -> Text:
    ledger, usage = event.ledger, event.ledger.usage
    facts = [_count(ledger.step, "step")]
    if event.voc is not None:
        facts.append(f"VOC {event.voc:.2f}")
    facts += [_count(usage.requests, "verifier request"), _count(usage.input_tokens + usage.output_tokens, "token")]
    return Text.assemble((ledger.status.upper(), f"bold {_COLOURS[ledger.status]}"), "  ", (", ".join(facts), "dim"))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _one_line(text: str) -> str:
    line = " ".join(clean(text).split())
    return line if len(line) <= _LONGEST_TEXT else f"{line[:_LONGEST_TEXT]}..."
