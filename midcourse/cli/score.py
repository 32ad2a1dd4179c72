"""`midcourse score`: from logged runs to a score table."""

import logging
import signal
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated

import typer
from rich.progress import MofNCompleteColumn, Progress, TextColumn

from midcourse._text import clean, clip
from midcourse.cli._shared import INTERRUPTED, BaseUrlOption, VerifierOption, console, fail
from midcourse.errors import SetupError
from midcourse.logs import BadRecord, RecordedRun, read_runs
from midcourse.logs.cache import ScoreCache
from midcourse.logs.files import LOG_NAME, count_records
from midcourse.logs.output import write_table
from midcourse.logs.scoring import Scorer
from midcourse.records import Score, Usage
from midcourse.tables import Row
from midcourse.verifiers import Verifier

_FAILURES_BEFORE_GIVING_UP = 50
_BAD_RECORDS_SHOWN = 100


def score(
    runs: Annotated[Path, typer.Argument(help="A JSON or JSON Lines file of runs, gzipped or not, or a folder.")],
    verifier: VerifierOption,
    base_url: BaseUrlOption = None,
    out: Annotated[Path, typer.Option(help="The score table to write.")] = Path("scores.csv"),
    concurrency: Annotated[int, typer.Option(min=1, max=256, help="How many runs are scored at once.")] = 8,
    capture_content: Annotated[
        bool, typer.Option("--capture-content", help="Put each step's text and findings in the table, for the report.")
    ] = False,
) -> None:
    """Score every step of logged runs. Run it again to resume: no score is paid for twice."""
    if LOG_NAME.search(out.name) or (out.exists() and (not out.is_file() or out.resolve() == runs.resolve())):
        fail(f"--out takes the name of a CSV file, such as scores.csv, not {out}.")
    logging.getLogger("midcourse").addHandler(logging.NullHandler())  # The tally already names each failure.
    records, judge, tally = read_runs(runs), Verifier(verifier, base_url=base_url), _Tally()
    with closing(ScoreCache(out.with_name(f"{out.name}.cache"))) as cache:
        scorer = Scorer(judge, cache, capture_content, tally.add_score)
        with _stop_on_interrupt(scorer.stopped, tally), tally.showing_progress(runs):
            kept = write_table(out, tally.add_runs(scorer.score_all(tally.sift(records), concurrency)), cache)
    if kept:
        tally.say(f"{out} was edited or made elsewhere, so it is kept as {kept}.")
    if tally.outcomes:
        console().print(clean(tally.summary(out)), soft_wrap=True)
    if scorer.stopped.is_set():
        tally.say("Stopped. Run the same command to go on.")
        raise typer.Exit(INTERRUPTED)
    if not tally.outcomes:
        fail(f"No run could be read from {runs}.")


class _Tally:
    """Counts what happens, and tells the user."""

    def __init__(self) -> None:
        self.outcomes: Counter[bool | None] = Counter()
        self.causes: Counter[str | None] = Counter()
        self.scored = self.reused = self.bad = 0
        self.spent = Usage()
        self._lock = threading.Lock()
        self._bar = Progress(
            *Progress.get_default_columns()[1:],
            MofNCompleteColumn(),
            TextColumn("runs, {task.description}"),
            console=console(stderr=True),
            transient=True,
        )
        self._task = self._bar.add_task("0 steps", total=None)

    def say(self, message: str) -> None:
        self._bar.console.print(clean(message), soft_wrap=True)

    @contextmanager
    def showing_progress(self, runs: Path) -> Iterator[None]:
        if not self._bar.console.is_terminal:
            yield
            return
        with self._bar:
            self._bar.update(self._task, total=count_records(runs))
            yield

    def sift(self, records: Iterable[RecordedRun | BadRecord]) -> Iterator[RecordedRun]:
        for record in records:
            if isinstance(record, RecordedRun):
                yield record
                continue
            self.bad += 1
            self._bar.advance(self._task)
            if self.bad <= _BAD_RECORDS_SHOWN:
                self.say(f"Skipped {record}.")

    def add_runs(self, runs: Iterable[list[Row]]) -> Iterator[list[Row]]:
        for rows in runs:
            self.outcomes[rows[0].success] += 1
            self._bar.advance(self._task)
            yield rows
        if self.causes and not self.scored:  # Raised here, before a table with no scores can replace a good one.
            raise SetupError("The verifier gave no score at all, so nothing was written.")

    def add_score(self, score: Score, cached: bool) -> None:
        with self._lock:
            self.reused += cached
            self.spent += Usage() if cached else score.usage
            if score.value is not None:
                self.scored += 1
                self._bar.update(self._task, description=f"{self.scored:,} steps")
                return
            self.causes[score.cause] += 1
            if self.causes[score.cause] == 1:
                self.say(f"A step got no score ({score.cause}). {clip(score.detail, 300)}")
            if not self.scored and self.causes.total() >= _FAILURES_BEFORE_GIVING_UP:
                raise SetupError(f"The first {_FAILURES_BEFORE_GIVING_UP} steps all got no score ({score.cause}).")

    def summary(self, out: Path) -> str:
        good, failed, unlabelled = (self.outcomes[label] for label in (True, False, None))
        tokens = self.spent.input_tokens + self.spent.output_tokens
        lines = [
            f"Runs in {out}: {self.outcomes.total():,} ({good:,} good, {failed:,} failed, {unlabelled:,} unlabelled)",
            f"Steps scored: {self.scored:,} ({self.reused:,} from the cache)",
            f"Spent now: {self.spent.requests:,} requests, {tokens:,} tokens",
        ]
        if self.causes:
            causes = ", ".join(f"{cause} {count:,}" for cause, count in self.causes.most_common())
            lines.append(f"Steps with no score: {self.causes.total():,} ({causes}). Run this again to retry them.")
        if self.bad:
            lines.append(f"Bad records skipped: {self.bad:,}")
        return "\n".join(lines)


@contextmanager
def _stop_on_interrupt(stopped: threading.Event, tally: _Tally) -> Iterator[None]:
    """Requests in flight are already paid for, so the first Ctrl-C waits for them. The second kills."""

    def stop(*_: object) -> None:
        stopped.set()
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        # From a thread, because the code that was interrupted may be in the middle of printing.
        message = "Waiting for the requests in flight. Press Ctrl-C again to drop them."
        threading.Thread(target=tally.say, args=(message,)).start()

    before = signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
