"""Writing live runs to a score table."""

import json
import threading
from os import PathLike
from pathlib import Path

from midcourse._text import clean, clip, digest
from midcourse.errors import SetupError
from midcourse.events import Event
from midcourse.tables import Row, append_rows
from midcourse.trajectory import Step, ToolCall

_TASK_CHARS = 600
_THOUGHT_CHARS = 800
_CALL_CHARS = 400
_RESULT_CHARS = 800

# One lock for all recorders, because two of them may name the same file.
_writing = threading.Lock()


class Recorder:
    """An observer that appends each score to a table that `calibrate`, `evaluate` and `report` read.

    Rows are keyed by `verification["run_id"]`, so outcomes can be joined later.

    Args:
        path: The CSV file. It is created now, if it does not exist.
        capture_content: Also store the task, an excerpt of each step and the verifier's findings.
    """

    def __init__(self, path: str | PathLike[str], *, capture_content: bool = False) -> None:
        self._path, self._capture_content = Path(path).absolute(), capture_content
        try:
            self._append()
        except OSError as error:
            raise SetupError(f"Cannot record runs in {path}: {error.strerror}.") from error

    def __call__(self, event: Event) -> None:
        if event.score is None:
            return
        reading, task = event.ledger.scores[-1], event.trajectory.task
        step = event.trajectory.steps[-1] if event.trajectory.steps else Step()
        is_first = reading.step == 1
        self._append(
            Row(
                event.ledger.run_id,
                reading.step,
                reading.value,
                # Only once, because summarisation may later shorten the task.
                task=task_key(task) if is_first else "",
                repeats=reading.repeats,
                final=reading.final,
                cause=reading.cause or "",
                verifier=event.fingerprint,
                usage=event.score.usage,
                agent_tokens=step.tokens,
                action=event.decision.action,
                reason=event.decision.reason,
                text=excerpt(step, task if is_first else "") if self._capture_content else "",
                finding=clean(event.decision.finding or event.score.finding) if self._capture_content else "",
            )
        )

    def _append(self, *rows: Row) -> None:
        with _writing:
            append_rows(self._path, rows)


def task_key(task: str) -> str:
    """Groups the runs of one request without storing its words."""
    return f"task-{digest(task, 8)}" if task else ""


def excerpt(step: Step, task: str = "") -> str:
    """A step in brief, for a person. The task and each call take one marked line, which the report sets apart."""
    parts = [f"Task: {_one_line(task, _TASK_CHARS)}" if task else "", clip(step.text.strip(), _THOUGHT_CHARS)]
    for call in step.calls:
        parts += [f"→ {_one_line(_spell(call), _CALL_CHARS)}", clip((call.result or "").strip(), _RESULT_CHARS)]
    return clean("\n".join(filter(None, parts)))


def _spell(call: ToolCall) -> str:
    if isinstance(call.arguments, str):
        return f"{call.name}({call.arguments})"
    pairs = (f"{name}={json.dumps(value, ensure_ascii=False, default=str)}" for name, value in call.arguments.items())
    return f"{call.name}({', '.join(pairs)})"


def _one_line(text: str, limit: int) -> str:
    return " ".join(clip(text, limit).split())
