"""From JSON records to runs, with their ids and labels."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from langchain_core.messages import BaseMessage

from midcourse._text import clean, clip, digest
from midcourse.logs.files import BadRecord, find_logs, read_records
from midcourse.logs.messages import from_atif, from_chat, is_message
from midcourse.tables import MISSING, parse_flag

MAX_MESSAGES = 10_000

_ID_KEYS = ("id", "run_id", "trial_name", "trial_id", "session_id")
_TASK_KEYS = ("task_id", "task_name")
_MESSAGE_KEYS = ("messages", "traj", "trajectory")
_FULL_REWARD = 1 - 1e-6
_NAME_CHARS = 500


@dataclass(frozen=True)
class RecordedRun:
    """One logged run. `messages` hold the conversation alone, never the label or the record's other fields.

    Attributes:
        id: Unique among the runs of one `read_runs`.
        task_id: Shared by runs of the same task, where the log says so.
        success: The outcome, or None where the log has no label.
    """

    id: str
    task_id: str | None
    success: bool | None
    messages: list[BaseMessage]


def read_runs(path: str | PathLike[str]) -> Iterator[RecordedRun | BadRecord]:
    """Stream the runs in a log file, or in a folder of them. A bad record is yielded in its place, and the rest go on.

    Raises:
        SetupError: There is no such path, or the folder holds no logs.
    """
    return _read_all(find_logs(Path(path)))


def _read_all(files: list[Path]) -> Iterator[RecordedRun | BadRecord]:
    names = _Names()
    for file in files:
        number = 0
        for number, record in enumerate(read_records(file), 1):
            if isinstance(record, BadRecord):
                yield record
                continue
            try:
                run = _as_run(record.value, f"{clean(file.name.split('.')[0])}-{number}")
                run = replace(run, id=names.claim(run.id, record.value))
            except ValueError as error:
                yield BadRecord(file, record.line, clean(str(error)))
            else:
                yield run
        if not number:
            yield BadRecord(file, 1, "the file holds no runs")


class _Names:
    """Logs that number their runs from 1 reuse ids, so a namesake is renamed. A copy would be counted twice."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()
        self._records: set[str] = set()

    def claim(self, name: str, record: Any) -> str:
        if (content := digest(json.dumps([name, record], sort_keys=True), 16)) in self._records:
            raise ValueError(f"it is an exact copy of run {name}")
        self._records.add(content)
        self._uses[name] += 1
        while self._uses[name] > 1:
            name = f"{name}#{self._uses[name]}"
            self._uses[name] += 1
        return name


def _as_run(record: Any, default_id: str) -> RecordedRun:
    record = {"messages": record} if isinstance(record, list) else record
    if not isinstance(record, dict):
        raise ValueError("it is not a JSON object or a list of messages")
    messages = _messages(record)
    if not any(message.type == "ai" for message in messages):
        raise ValueError("the agent takes no turn in it")
    task_id = _name(record, _TASK_KEYS)
    if task_id and "trial" in record:
        default_id = f"{task_id}-{_name(record, ('trial',))}"
    return RecordedRun(_name(record, _ID_KEYS) or default_id, task_id, _label(record), messages)


def _messages(record: dict[str, Any]) -> list[BaseMessage]:
    atif = record["trajectory"] if isinstance(record.get("trajectory"), dict) else record
    chat = next((record[key] for key in _MESSAGE_KEYS if isinstance(record.get(key), list)), None)
    entries = atif.get("steps") if chat is None else chat
    if not isinstance(entries, list):
        if is_message(record):
            raise ValueError('it is a single message; put each run\'s messages in one list, under "messages"')
        fields = clip(", ".join(record), 200) or "none"
        raise ValueError(f'it has no list under "messages", "traj", "trajectory" or "steps" (its fields: {fields})')
    if len(entries) > MAX_MESSAGES:
        raise ValueError(f"it has {len(entries):,} messages or steps, and the limit is {MAX_MESSAGES:,}")
    if chat is None:
        return from_atif(entries)
    system = from_chat([{"role": "system", "content": record["system"]}]) if record.get("system") else []
    return system + from_chat(chat)


def _name(record: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    names = (clean(str(record[key])).strip() for key in keys if record.get(key) is not None)
    name = next(filter(None, names), None)
    return f"{name[:_NAME_CHARS]}…{digest(name)}" if name and len(name) > _NAME_CHARS else name


def _label(record: dict[str, Any]) -> bool | None:
    success: Any = record.get("success")
    reward: Any = record.get("reward")
    try:
        if (label := parse_flag(str(success))) is not None:
            return label
    except ValueError as error:
        raise ValueError(f'its "success" is {clip(repr(success), 40)}; use true or false') from error
    if str(reward).strip().lower() in MISSING:
        return None
    try:
        if float(reward) <= 1:
            return float(reward) >= _FULL_REWARD
    except (ValueError, TypeError, OverflowError):
        pass
    raise ValueError(f'its "reward" is {clip(repr(reward), 40)}; use a number up to 1, or add "success"')
