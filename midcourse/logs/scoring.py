"""Scoring a logged run step by step, as the supervisor would have done while it ran."""

import json
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from langchain_core.messages import AIMessage, BaseMessage

from midcourse._text import clean, digest
from midcourse.logs.cache import ScoreCache
from midcourse.logs.runs import RecordedRun
from midcourse.monitors.repetition import track_repeats
from midcourse.recording import excerpt, task_key
from midcourse.records import Score
from midcourse.tables import Row
from midcourse.trajectory import Trajectory
from midcourse.verifiers import BaseVerifier

_RUNS_AHEAD = 4  # For each thread, so that one long run does not leave the others idle.

# The log of a run that was supervised holds midcourse's own words. Logs often drop the marks on those messages.
_OURS = "[midcourse] "
_HALTED = f"{_OURS}This run was stopped"
_SENT_BACK = f"{_OURS}An automatic check did not accept your answer"


class Turn(NamedTuple):
    """The agent's message at `start` and its results, up to `end`."""

    start: int
    end: int
    final: bool


@dataclass
class Scorer:
    """Turns runs into rows.

    Attributes:
        on_score: Told of each score, and whether it came from the cache. It is called from several threads.
        stopped: Once set, nothing more is asked, and only runs that are already whole are given.
    """

    verifier: BaseVerifier
    cache: ScoreCache
    capture_content: bool = False
    on_score: Callable[[Score, bool], object] = lambda score, cached: None
    stopped: threading.Event = field(default_factory=threading.Event)

    def score_all(self, runs: Iterable[RecordedRun], concurrency: int) -> Iterator[list[Row]]:
        """Each run's rows, in the log's order. A run's steps go one by one, so that the provider's cache is hit."""
        pending: deque[Future[list[Row]]] = deque()
        with ThreadPoolExecutor(concurrency) as pool:
            try:
                for run in runs:
                    if self.stopped.is_set():
                        break
                    pending.append(pool.submit(self.score, run))
                    while pending and (pending[0].done() or len(pending) >= concurrency * _RUNS_AHEAD):
                        yield from filter(None, [pending.popleft().result()])
                yield from filter(None, (future.result() for future in pending))
            except BaseException:
                self.stopped.set()
                raise

    def score(self, run: RecordedRun) -> list[Row]:
        """One row for each step, or none at all if scoring was stopped part of the way."""
        messages, turns = run.messages, find_turns(run.messages)
        opening = Trajectory.from_messages(messages[: _first_turn(messages)])
        rows: list[Row] = []
        recent: tuple[str, ...] = ()
        key, hashed = self.verifier.fingerprint, 0
        for number, (start, end, final) in enumerate(turns, 1):
            key, hashed = _extend(key, messages[hashed:end]), end
            score = self._ask(f"{key}:{final}", messages[:end], opening.request_id, final=final)
            if score is None:
                return []
            step = Trajectory.from_messages(messages[start:end]).steps[-1]
            recent, repeats = (recent, 0) if final else track_repeats(recent, step)
            row = Row(
                run.id,
                number,
                score.value,
                run.success,
                task=run.task_id or task_key(opening.task),
                repeats=repeats,
                final=final,
                cause=score.cause or "",
                verifier=self.verifier.fingerprint,
                usage=score.usage,
                agent_tokens=step.tokens,
            )
            if self.capture_content:
                row = replace(row, text=excerpt(step, "" if rows else opening.task), finding=score.finding)
            rows.append(row)
        return rows

    def _ask(self, key: str, messages: Sequence[BaseMessage], request_id: str, *, final: bool) -> Score | None:
        if score := self.cache.get(key):
            self.on_score(score, True)
            return score
        if self.stopped.is_set():
            return None
        trajectory = Trajectory.from_messages(messages, request_id=request_id)
        score = self.verifier.judge(trajectory) if final else self.verifier.score(trajectory)
        if score.value is not None:  # A failure is asked again next time.
            score = Score(score.value, finding=clean(score.finding), usage=score.usage)
            self.cache.put(key, score)
        self.on_score(score, False)
        return score


def find_turns(messages: Sequence[BaseMessage]) -> list[Turn]:
    """The turns that a supervisor scores: each round of tools, each answer that the gate sent back, and the last.

    The last goes to the gate even if it calls a tool, since its result is then the answer.
    """
    turns = []
    starts = [index for index, message in enumerate(messages) if _is_agents(message)]
    for start in starts:
        end = start + 1
        while end < len(messages) and messages[end].type == "tool":
            end += 1
        reply = messages[end].text if end < len(messages) else ""
        final = reply.startswith(_SENT_BACK) or (start == starts[-1] and not reply.startswith(_HALTED))
        if final or end > start + 1 or start == starts[-1]:
            turns.append(Turn(start, end, final))
    return turns


def _is_agents(message: BaseMessage) -> bool:
    return message.type == "ai" and not message.text.startswith(_OURS)


def _first_turn(messages: Sequence[BaseMessage]) -> int:
    """Where the agent first replies to the user. A greeting may come before that."""
    asked = next((index for index, message in enumerate(messages) if message.type == "human"), 0)
    return next((index for index in range(asked, len(messages)) if messages[index].type == "ai"), len(messages))


def _extend(key: str, messages: Sequence[BaseMessage]) -> str:
    """A key names the verifier and all that it is shown, so an edited run never gets a stale score."""
    for message in messages:
        calls = [*message.tool_calls, *message.invalid_tool_calls] if isinstance(message, AIMessage) else []
        shown = [key, message.type, message.name, message.content, [(call["name"], call["args"]) for call in calls]]
        key = digest(json.dumps(shown, sort_keys=True), 16)
    return key
