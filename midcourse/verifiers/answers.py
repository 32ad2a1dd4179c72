"""Where the answer stands in a reply. In doubt there is none: a guess could let quoted text supply the score."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from midcourse.verifiers.scales import Scale

_ENDING_CHARS = 400

# The pieces, each with something that it matches.
_LEFT = r"[ \t*_`\"'(\[{#]{0,8}"  # **(
_RIGHT = r"[ \t*_`\"')\]}.%!]{0,8}"  # )**.
_GLOSS = r"(?:(?<=\) )[a-z ]{1,30}|\([a-z ]{1,30}\)\.?)?"  # The words in "T) clearly met" and "T (clearly met)"
_ANSWER = rf"{_LEFT}(?P<answer>[A-Z]+|\d+){_RIGHT}{_GLOSS}"  # **K**
_NOUN = r"score|answer|rating|grade|verdict|letter|confidence"
_LABEL = rf"(?:(?i:\b(?:{_NOUN})[*\"]*(?: is| of)?[:= ]|\b(?:give|rate) it a?n?)|\\boxed)"  # Score:
_TAGGED = rf"<\w+>\s*{_ANSWER}\s*(?:</\w+>|\Z)"  # <score>K</score>
_END = r"[\s.*`}]*\Z"

# The places where an answer may stand.
_TAG = re.compile(_TAGGED)
_TAG_APART = re.compile(rf"(?:^[ \t]*|(?<=[.!?] )){_TAGGED}", re.MULTILINE)  # It starts a line or a sentence.
_FIRST_LINE = re.compile(rf"(?:>|{_LEFT}{_LABEL})?{_ANSWER}(?:\r?\n|\Z)")
_FIRST_WORD = re.compile(rf"{_LEFT}(?P<answer>[A-Z]+)\**(?:[.:)]\s|\s+[-\u2013\u2014]\s|\s+\()")  # K - because
_LAST_TAG = re.compile(_TAGGED + _END)
_LAST_WORD = re.compile(rf"(?:\n|[.!?:]\s|{_LABEL})\s*{_ANSWER}{_END}")

# What only looks like one.
_LIST_ITEM = re.compile(r"^ *(?:[A-Z]+|\d+)[.)](?= \w)", re.MULTILINE)  # The options read back, or an outline
_A_OR_I_AS_A_WORD = re.compile(r"I\s+[a-z]|[AI] \([^()]*\) [a-z]")  # "I (a model) cannot"
_QUOTING = re.compile(r"(?:\n> [^\n]*|\b(?:says|said|prints|printed|wrote)[ :\"]*)\Z")  # It stands before the answer.
_THE_TASKS_ANSWER = re.compile(r"\b(?:correct|right|expected|agent's) answer(?: is|:)\W*\Z")  # So does this.

_THINKING = re.compile(r"\A.*</think(?:ing)?>|\A\s*<think(?:ing)?>.*", re.DOTALL)
REFUSAL = re.compile(
    r"\bI(?:(?: a|['\u2019])m (?:sorry|unable|not able)| can ?not| can['\u2019]t| won['\u2019]t)"
    r"(?!(?: to)? (?:confirm|verify|find|see)\b)"  # "I cannot confirm that it works" is a finding.
)


class Answer(NamedTuple):
    """`at` is where the label stands in the text, and `span` takes in its tag or its dressing."""

    label: str
    at: int
    span: tuple[int, int]


def visible(text: str) -> str:
    """The reply without the thinking that some servers leave in it."""
    return _THINKING.sub("", text).strip()


def locate(text: str, scale: Scale, *, bare: bool, cut: bool) -> Answer | None:
    """An answer closes the reply, opens it, or is the one tag that stands apart. Any other letter is analysis."""
    if len(set(_LIST_ITEM.findall(text))) > 1:
        text = _LIST_ITEM.sub(lambda item: "-" * len(item[0]), text)
    forms = [_TAG, _FIRST_LINE, _FIRST_WORD] if bare else [_TAG, _FIRST_LINE]
    opening = None if _A_OR_I_AS_A_WORD.match(text) else _on_scale((each.match(text) for each in forms), scale)
    if cut:
        # What was cut off may have been the answer, or the rest of a sentence that starts with "A" or "I".
        return opening if bare and text not in ("A", "I") else None

    tags = list(_TAG_APART.finditer(text))
    earlier = opening or (_on_scale(tags, scale) if len(tags) == 1 and not REFUSAL.search(text) else None)
    ending = max(len(text) - _ENDING_CHARS, 0)
    closing = _on_scale((each.search(text, ending) for each in (_LAST_TAG, _LAST_WORD)), scale)
    if closing is None:
        return earlier
    if not bare and _THE_TASKS_ANSWER.search(text, ending, closing.at):
        return earlier
    rival = opening if text[closing.span[0]] == "<" else earlier
    return None if _may_be_quoted(closing, rival, text) else closing


def in_tag(text: str, scale: Scale, tag: str) -> Answer | None:
    return _on_scale(list(re.finditer(rf"<{tag}>\s*{_ANSWER}\s*</{tag}>", text))[-1:], scale)


def finding_beside(answer: Answer, text: str) -> str:
    return _TAG.sub("", text[: answer.span[0]] + text[answer.span[1] :]).strip()


def _may_be_quoted(closing: Answer, rival: Answer | None, text: str) -> bool:
    """It is introduced as a quotation, or it ends a sentence in a reply that has refused or has answered otherwise."""
    before, first = text[: closing.span[0]][-_ENDING_CHARS:], text[closing.span[0]]
    if first in "\n.!?":
        return False
    is_contested = (rival is not None and rival.label != closing.label) or REFUSAL.match(text)
    return bool(_QUOTING.search(before) or (is_contested and before.rstrip(" ")[-1:].islower()))


def _on_scale(matches: Iterable[re.Match[str] | None], scale: Scale) -> Answer | None:
    found = (each for each in matches if each and each["answer"] in scale.values)
    return next((Answer(each["answer"], each.start("answer"), each.span()) for each in found), None)
