"""A run in the 512 tokens that the embedded model reads: the task, and as much of the latest evidence as fits."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from midcourse._text import clean, clip
from midcourse.trajectory import Step, ToolCall, Trajectory

VERSION = 1
WINDOW = 511
"""One more token ends the prompt."""

Tokenize: TypeAlias = Callable[[str], list[str]]
_Field: TypeAlias = tuple[str, str]

_LONGEST_QUESTION = 128
_EARLIER_STEPS = 2
_EARLIER_TOKENS = 48
_LONGEST_TEXT = 4_000
_CUT = "..."


def run_prompt(trajectory: Trajectory, question: str, tokenize: Tokenize) -> list[str]:
    """The agent's claim stands before the evidence, because the model believes what it read last."""
    acted = [step for step in trajectory.steps if step.calls]
    fields = [("Task:", trajectory.task)]
    if acted:
        fields += [("The agent claimed:", trajectory.answer)] if trajectory.answer else []
        latest = _evidence(acted[-1], "Last")
    else:
        latest = [("Last result:", trajectory.outcome or "nothing")]
    ending = _shorten(tokenize(_flat(question)), _LONGEST_QUESTION, tokenize)
    fitted = _fit([*fields, *latest], WINDOW - len(ending), tokenize)
    head, tail = _join(fitted[: len(fields)]), _join(fitted[len(fields) :])
    middle: list[str] = []
    for step in reversed(acted[-1 - _EARLIER_STEPS : -1]):
        if len(head) + len(middle) + len(tail) + len(ending) + _EARLIER_TOKENS <= WINDOW:
            middle = [*_join(_fit(_evidence(step, "Earlier"), _EARLIER_TOKENS, tokenize)), *middle]
    return [*head, *middle, *tail, *ending]


def call_prompt(call: ToolCall, question: str, tokenize: Tokenize) -> list[str]:
    ending = tokenize(question)
    fields = [("Action:", _action(call)), ("Result:", call.result or "nothing")]
    return [*_join(_fit(fields, WINDOW // 2 - len(ending), tokenize)), *ending]


def cite(call: ToolCall) -> str:
    """A call and its result on one line, for a finding."""
    return f"`{_excerpt(_action(call), 80)}` gave: {_excerpt(call.result or 'nothing', 200)}"


def _action(call: ToolCall) -> str:
    """Without JSON's braces, which are not in the model's vocabulary."""
    if not isinstance(call.arguments, Mapping):
        return f"{call.name} {call.arguments}"
    values = [each if isinstance(each, str) else json.dumps(each, default=str) for each in call.arguments.values()]
    return " ".join([call.name, *values])


def _evidence(step: Step, when: str) -> list[_Field]:
    results = " ".join(clip(call.result or "nothing", _LONGEST_TEXT) for call in step.calls)
    return [(f"{when} action:", "; ".join(map(_action, step.calls))), (f"{when} result:", results)]


def _fit(fields: Sequence[_Field], room: int, tokenize: Tokenize) -> list[list[str]]:
    """Short texts stay whole, and long ones share the rest of the room equally."""
    labels = [tokenize(label) for label, _ in fields]
    texts = [tokenize(_flat(text)) for _, text in fields]
    room -= sum(map(len, labels))
    for placed, index in enumerate(sorted(range(len(texts)), key=lambda index: len(texts[index]))):
        texts[index] = _shorten(texts[index], room // (len(texts) - placed), tokenize)
        room -= len(texts[index])
    return [label + text for label, text in zip(labels, texts, strict=True)]


def _shorten(tokens: list[str], limit: int, tokenize: Tokenize) -> list[str]:
    if len(tokens) <= limit:
        return tokens
    cut = tokenize(_CUT)
    kept = limit - len(cut)
    return [*tokens[: kept // 2], *cut, *tokens[kept // 2 - kept :]]


def _flat(text: str) -> str:
    return " ".join(clean(clip(text, _LONGEST_TEXT)).split())


def _excerpt(text: str, limit: int) -> str:
    text = _flat(text)
    return text if len(text) <= limit else f"{text[: limit // 2]} … {text[-limit // 2 :]}"


def _join(fields: Sequence[list[str]]) -> list[str]:
    return [token for field in fields for token in field]
