"""The score table: a CSV file with one row for each step of each run. It is gzipped if its name ends in `.gz`."""

import csv
import gzip
import io
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import KW_ONLY, asdict, dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, TextIO, TypeAlias

from midcourse._text import clean, clip
from midcourse.errors import SetupError
from midcourse.records import Reading, Usage

__all__ = ["Row", "ScoredRun", "append_rows", "read_table"]

FilePath: TypeAlias = str | os.PathLike[str]

_MAX_STEP = 100_000
_MAX_LINE_CHARS = 1_000_000
_MAX_CELL_CHARS = 32_000  # What a spreadsheet's cell holds.
_HEADER_SEARCH_LINES = 20
_FORMULA = re.compile(r"'*[\s=+\-@]")
NOT_UTF8 = re.compile("[\udc80-\udcff]")
MISSING = {"", "na", "n/a", "#n/a", "nan", "none", "null"}
_FLAGS = {"true": True, "yes": True, "false": False, "no": False}
_USAGE = tuple(asdict(Usage()))


@dataclass(frozen=True, slots=True)
class Row:
    """One step of one run.

    Attributes:
        step: Counts from 1.
        score: None if the step has no score, and `cause` then says why.
        success: How the whole run ended. None if it is not labelled.
        task: Shared by the runs that attempt the same task.
        final: Whether this is the gate's score of an answer.
        verifier: The verifier's fingerprint.
        usage: What the verifier spent on this row. It takes four columns.
        agent_tokens: What the agent's own model call read and wrote for this step. 0 if unknown.
        action: With `reason`, what the policy decided.
        text: What the agent did, for display.
    """

    run: str
    step: int
    score: float | None
    success: bool | None = None
    _: KW_ONLY
    task: str = ""
    repeats: int = 0
    final: bool = False
    cause: str = ""
    verifier: str = ""
    usage: Usage = field(default=Usage())
    agent_tokens: int = 0
    action: str = ""
    reason: str = ""
    text: str = ""
    finding: str = ""

    @property
    def reading(self) -> Reading:
        return Reading(self.step, self.score, self.cause or None, self.repeats, self.final)


@dataclass(frozen=True)
class ScoredRun:
    """A run's rows in step order. `task` is empty if the table names none."""

    id: str
    rows: tuple[Row, ...]
    success: bool | None = None
    task: str = ""

    @property
    def steps(self) -> int:
        return self.rows[-1].step


def append_rows(path: FilePath, rows: Iterable[Row]) -> None:
    """Add rows in one write, so that a batch is stored whole. An existing table keeps its order of columns."""
    path, text = Path(path), io.StringIO()
    if path.exists() and path.stat().st_size:
        with closing(_lines(path)) as lines:
            _, delimiter, columns = _find_header(path, lines, _REQUIRED)
        if absent := [name for name in _PARSERS if name not in columns]:
            raise SetupError(f"Cannot add to {path}, which lacks the columns {', '.join(absent)}. Name a new file.")
        text.write("" if _is_gzipped(path) or _ends_a_line(path) else "\r\n")
    else:
        delimiter, columns = ",", list(_PARSERS)
        csv.writer(text).writerow(columns)
    for row in rows:
        values = {**asdict(row), **asdict(row.usage)}
        csv.writer(text, delimiter=delimiter).writerow(_cell(values.get(column)) for column in columns)
    data = text.getvalue().encode("utf-8", "replace")
    with path.open("ab") as file:
        file.write(gzip.compress(data) if _is_gzipped(path) else data)


def read_table(path: FilePath, outcomes: FilePath | None = None) -> list[ScoredRun]:
    """A table's runs, in order of id. `outcomes` is a second table, of `run,success`, whose labels take precedence."""
    steps: dict[str, dict[tuple[int, bool], Row]] = defaultdict(dict)
    facts: dict[str, dict[str, Any]] = defaultdict(dict)
    for place, values in _records(Path(path), _REQUIRED):
        _note_facts(facts[values["run"]], values, place)
        usage = Usage(**{name: values.pop(name) for name in _USAGE if name in values})
        row = Row(score=values.pop("score", None), usage=usage, **values)
        earlier = steps[row.run].setdefault((row.step, row.final), row)
        if earlier.score is None:  # The step may have been scored again after an outage.
            steps[row.run][row.step, row.final] = row
        elif row.score not in (None, earlier.score):
            raise SetupError(f"{place}: run {row.run!r} has a second, different score for step {row.step}.")
    runs = [ScoredRun(run, tuple(row for _, row in sorted(steps[run].items())), **facts[run]) for run in sorted(steps)]
    return runs if outcomes is None else _join(runs, Path(outcomes))


def _join(runs: list[ScoredRun], outcomes: Path) -> list[ScoredRun]:
    facts: dict[str, dict[str, Any]] = defaultdict(dict)
    for place, values in _records(outcomes, ("run", "success"), optional=("task",)):
        _note_facts(facts[values["run"]], values, place)
    if runs and not any(run.id in facts for run in runs):
        raise SetupError(f"{outcomes}: none of its run ids is in the score table, whose first is {runs[0].id!r}.")
    return [replace(run, **facts[run.id]) for run in runs]


def _note_facts(known: dict[str, Any], values: dict[str, Any], place: str) -> None:
    """A run's outcome and task may stand on any of its rows, but must agree."""
    for name in ("success", "task"):
        if name in values and known.setdefault(name, values[name]) != values[name]:
            raise SetupError(f"{place}: `{name}` differs from an earlier row of run {values['run']!r}.")


def _records(
    path: Path, required: Sequence[str], optional: Sequence[str] | None = None
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row's place in the file, and the values of its cells that are not empty."""
    with closing(_lines(path)) as lines:
        header_line, delimiter, columns = _find_header(path, lines, required)
        wanted = {*required, *(_PARSERS if optional is None else optional)}
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        while True:
            place = f"{path}, line {header_line + reader.line_num + 1}"
            try:
                if (cells := next(reader, None)) is None:
                    return
                # Tables that were joined end to end repeat their header.
                is_header = _names(cells[:1]) == columns[:1] and _names(cells) == columns
                if "".join(cells).strip() and not is_header:
                    yield place, _parse(cells, columns, wanted)
            except csv.Error as error:
                raise SetupError(f"{place}: {error}. Is a quotation mark out of place?") from error
            except ValueError as error:
                raise SetupError(f"{place}: {error}.") from error


def _parse(cells: list[str], columns: list[str], wanted: set[str]) -> dict[str, Any]:
    if "".join(cells[len(columns) :]).strip():
        raise ValueError(f"it has {len(cells)} cells, and the header has {len(columns)}")
    values = {}
    for name, cell in zip(columns, cells, strict=False):
        if name in wanted and cell:
            try:
                value = _PARSERS[name](cell)
            except ValueError as error:
                raise ValueError(f"`{name}` is {clip(cell, 40)!r}, and must be {error}") from error
            if value not in (None, ""):
                values[name] = value
    for name in ("run", "step"):
        if name in wanted and name not in values:
            raise ValueError(f"`{name}` is empty")
    return values


def _find_header(path: Path, lines: Iterator[str], required: Sequence[str]) -> tuple[int, str, list[str]]:
    """The header's line number, delimiter and column names. A title or a comment may stand above it."""
    limit = csv.field_size_limit()  # A file of another kind may have longer lines than `csv` takes.
    for number, line in enumerate(islice(lines, _HEADER_SEARCH_LINES), 1):
        for delimiter in ",;\t|":
            columns = _names(next(csv.reader([line[:limit]], delimiter=delimiter, skipinitialspace=True)))
            if set(required) <= set(columns):
                if twice := [name for name in _PARSERS if columns.count(name) > 1]:
                    raise SetupError(f"{path}, line {number}: the column `{twice[0]}` stands twice.")
                return number, delimiter, columns
    raise SetupError(f"{path}, line 1: there is no header with the columns {', '.join(required)}.")


def _names(cells: list[str]) -> list[str]:
    return ["_".join(cell.strip(' \t\r\n"\ufeff').lower().replace("-", " ").split()) for cell in cells]


def open_text(path: Path, newline: str | None = None) -> TextIO:
    """Bytes that are not UTF-8 come through as `NOT_UTF8` matches, so that the reader can name their line."""
    opener = gzip.open if _is_gzipped(path) else open
    return opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape", newline=newline)


def _lines(path: Path) -> Generator[str, None, None]:
    try:
        with open_text(path, newline="") as file:
            for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE_CHARS), ""), 1):
                if NOT_UTF8.search(line):
                    raise SetupError(f'{path}, line {number}: this is not UTF-8 text. Save the table as "CSV UTF-8".')
                if len(line) == _MAX_LINE_CHARS:
                    raise SetupError(f"{path}, line {number}: it is over the limit of {_MAX_LINE_CHARS:,} characters.")
                yield line
    except (OSError, EOFError, zlib.error) as error:
        raise SetupError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _ends_a_line(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() in b"\r\n"


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula, so such text gets the apostrophe that prevents it."""
    if isinstance(value, str):
        return ("'" if _FORMULA.match(value) else "") + clip(value, _MAX_CELL_CHARS)
    return int(value) if isinstance(value, bool) else value


def _text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _name(cell: str) -> str:
    return _text(clean(cell).strip()).strip()


def _number(cell: str, expected: str, fits: Callable[[float], bool]) -> float | None:
    if (cell := cell.strip().lower()) in MISSING:
        return None
    try:
        value = float(cell[:-1] + "e-2" if cell.endswith("%") else _FLAGS.get(cell, cell))
    except ValueError:
        raise ValueError(expected) from None
    if not fits(value):
        raise ValueError(expected)
    return value


def _score(cell: str) -> float | None:
    return _number(cell.replace(",", "."), "from 0 to 1, or empty", lambda value: 0 <= value <= 1)


def parse_flag(cell: str) -> bool | None:
    value = _number(cell.replace(",", "."), "1, 0, true, false or empty", lambda value: value in (0, 1))
    return None if value is None else bool(value)


def _step(cell: str) -> int | None:
    expected = f"a whole number from 1 to {_MAX_STEP:,}"
    value = _number(cell, expected, lambda value: value.is_integer() and 1 <= value <= _MAX_STEP)
    return None if value is None else int(value)


def _count(cell: str) -> int:
    if cell.strip().endswith(".000"):  # Either a few, or a few thousand.
        raise ValueError("a whole number, in digits only")
    return int(_number(cell, "a whole number, in digits only", lambda value: value.is_integer() and value >= 0) or 0)


_REQUIRED = ("run", "step", "score")
_PARSERS: dict[str, Callable[[str], Any]] = {
    "run": _name,
    "step": _step,
    "score": _score,
    "success": parse_flag,
    "task": _name,
    "repeats": _count,
    "final": parse_flag,
    "cause": _name,
    "verifier": _name,
    **dict.fromkeys(_USAGE, _count),
    "agent_tokens": _count,
    "action": _name,
    "reason": _name,
    "text": _text,
    "finding": _text,
}
