"""From a reply to a value: find where the answer stands, then take the expectation over that token's alternatives."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from midcourse.verifiers.backends import Reply, Token
from midcourse.verifiers.faults import NoScoreError
from midcourse.verifiers.scales import Scale

MIN_MASS = 0.1
_MAX_MASS = 1.05
_ALSO_WORDS = ("A", "I")
_SPACES = str.maketrans("Ġ▁Ċ", "  \n")
_PUNCTUATION = re.compile(r"^[\W_]+|[\W_]+$")
_SPECIAL = re.compile(r"<[^<>]+>")
_THINKING = re.compile(r"\A.*</think(?:ing)?>|\A\s*<think(?:ing)?>.*", re.DOTALL)
_REFUSAL = re.compile(r"\bI(?: a|['\u2019])m (?:sorry|unable|not able)|\bI (?:can ?not|can['\u2019]t|won['\u2019]t)")

_SEARCHED_CHARS = 400
_OPEN = r"[ \t*_`\"'(\[#]{0,8}"
_CLOSE = r"[ \t*_`\"')\]}.%!]{0,8}"
_LABEL = (
    r"(?i:\b(?:score|answer|rating|grade|verdict|letter|confidence)[*\"]*(?: is| of)?[:= ]|\b(?:give|rate) it a?n?)"
)
_ANSWER = rf"{_OPEN}(?P<answer>[A-Z]+|\d+){_CLOSE}"
_INSIDE_TAG = rf"\s*{_ANSWER}(?:(?<=\) )[a-z ]{{1,30}})?\s*"  # It may be the whole option, as in "T) clearly met".
_ANY_TAG = rf"<\w+>{_INSIDE_TAG}(?:</\w+>|\Z)"
_END = r"[\s.*}]*(?:```\s*)?\Z"
_CLOSING = [re.compile(_ANY_TAG + _END), re.compile(rf"(?:\n|[.!?:]\s|{_LABEL})\s*{_ANSWER}{_END}")]
_OPENING = [
    re.compile(rf"\s*{_ANY_TAG}"),
    re.compile(rf"\s*(?:>|{_OPEN}{_LABEL})?{_ANSWER}(?:\r?\n|\Z)"),
]
_GLOSSED = re.compile(rf"\s*{_OPEN}(?P<answer>[A-Z]+)\**(?:[.:)]\s|\s+[-\u2013\u2014]\s|\s+\()")
_FILLED_TAG = re.compile(_ANY_TAG)
_ON_ITS_OWN_LINE = re.compile(rf"^[ \t]*{_ANY_TAG}", re.MULTILINE)


class Draw(NamedTuple):
    """One reply's value. `source` is "logprobs", "token" (a logprob without alternatives) or "text"."""

    value: float
    source: str
    mass: float | None = None
    finding: str = ""


class _Answer(NamedTuple):
    label: str
    at: int
    span: tuple[int, int]


def decode(reply: Reply, scale: Scale, *, tag: str = "", bare: bool = False, argmax: bool = False) -> Draw:
    """Read the answer, or with `tag` the one in that tag. `bare` says that nothing but the answer was asked for."""
    if reply.refused:
        raise NoScoreError("refusal", "The model refused to give a score.")

    text = visible(reply.text)
    answer = _in_tag(text, scale, tag, reply.cut) if tag else _locate(text, scale, bare, reply.cut)
    if answer is None:
        if bare and text and _meant_to_answer(reply.tokens, scale) and not _REFUSAL.search(text):
            return _expect(reply.tokens[0], scale, argmax)
        raise _unanswered(text, reply.cut)
    token = _token_at(answer, text, reply.tokens)
    draw = _expect(token, scale, argmax) if token else Draw(scale.values[answer.label], "text")
    return draw._replace(finding=_FILLED_TAG.sub("", text[: answer.span[0]] + text[answer.span[1] :]).strip())


def visible(text: str) -> str:
    """The reply without the thinking that some servers leave in it."""
    return _THINKING.sub("", text).strip()


def _locate(text: str, scale: Scale, bare: bool, cut: bool) -> _Answer | None:
    """An answer closes the reply, or opens it. Letters and templates in between are analysis, or quoted."""
    start = len(text) - len(text.lstrip())
    opening = _first([each.match(text, start) for each in ([*_OPENING, _GLOSSED] if bare else _OPENING)], scale)
    if cut:
        # What was cut off may have been the answer, or the rest of a sentence that starts with "A" or "I".
        return None if text.strip() in _ALSO_WORDS or not bare else opening
    closing = _first([each.search(text, max(len(text) - _SEARCHED_CHARS, 0)) for each in _CLOSING], scale)
    if closing is None:
        lines = list(_ON_ITS_OWN_LINE.finditer(text))
        return opening or (_first(lines, scale) if len(lines) == 1 and not _REFUSAL.search(text) else None)
    in_a_sentence = re.search(r"[a-z] +\Z", text[: closing.span[0]][-8:]) and text[closing.span[0]] == "<"
    if in_a_sentence and ((opening and opening.label != closing.label) or _REFUSAL.match(text, start)):
        return None  # The closing tag may be a quotation, and a guess could let a tool's output supply the score.
    return closing


def _in_tag(text: str, scale: Scale, tag: str, cut: bool) -> _Answer | None:
    found = list(re.finditer(f"<{tag}>{_INSIDE_TAG}</{tag}>", text))
    return None if cut else _first(found[-1:], scale)


def _first(matches: Sequence[re.Match[str] | None], scale: Scale) -> _Answer | None:
    on_scale = (each for each in matches if each and each["answer"] in scale.values)
    return next((_Answer(each["answer"], each.start("answer"), each.span()) for each in on_scale), None)


def _token_at(answer: _Answer, text: str, tokens: Sequence[Token]) -> Token | None:
    """Tokens need not add up to the text: thinking may come first, and bytes and stop tokens have names of their own.

    So the answer is found by counting its letter from the end of both.
    """
    later = text.count(answer.label, answer.at + 1)
    for token in reversed(tokens):
        if not _SPECIAL.fullmatch(token.text) or token.text in text:
            later -= token.text.count(answer.label)
        if later < 0:
            return token if _label(token.text) == answer.label else None
    return None


def _meant_to_answer(tokens: Sequence[Token], scale: Scale) -> bool:
    """Whether a reply began with a word only by chance. An "I" that was not sampled may have been a word too."""
    if not tokens or _label(tokens[0].text) in scale.values:
        return False
    return sum(share for label, share in _shares(tokens[0], scale).items() if label != "I") >= 0.5


def _unanswered(text: str, cut: bool) -> NoScoreError:
    if _REFUSAL.search(text):
        return NoScoreError("refusal", "The model declined to give a score.")
    if cut:
        return NoScoreError("truncated", "The reply was cut off before the score.")
    return NoScoreError("off_scale", "The reply holds no answer on the scale." if text else "The reply is empty.")


def _expect(token: Token, scale: Scale, argmax: bool) -> Draw:
    shares = _shares(token, scale)
    mass = sum(shares.values())
    written = _label(token.text)
    if written in scale.values and (not token.alternatives or mass > _MAX_MASS):
        # Without alternatives, or with some that are no distribution, the sampled token is all there is.
        if _probability(token.logprob) > 0:
            return Draw(scale.values[written], "token")
        mass = 0.0
    if not MIN_MASS <= mass <= _MAX_MASS:
        raise NoScoreError("off_scale", f"{mass:.0%} of the model's probability fell on the scale.")
    if argmax:
        return Draw(scale.values[max(sorted(shares), key=shares.__getitem__)], "logprobs", min(mass, 1.0))
    value = sum(share * scale.values[label] for label, share in shares.items()) / mass
    return Draw(min(value, 1.0), "logprobs", min(mass, 1.0))


def _shares(token: Token, scale: Scale) -> dict[str, float]:
    """The probability of each answer, over all its spellings."""
    chances = [(text, _probability(logprob)) for text, logprob in token.alternatives]
    sampled = _probability(token.logprob)
    if all(text != token.text for text, _ in chances) and sum(p for _, p in chances) + sampled <= _MAX_MASS:
        chances.append((token.text, sampled))  # It can fall outside the top few.
    shares: dict[str, float] = {}
    for text, chance in chances:
        if (label := _label(text)) in scale.values:
            shares[label] = shares.get(label, 0.0) + chance
    return shares


def _probability(logprob: float) -> float:
    return 0.0 if math.isnan(logprob) else math.exp(min(logprob, 1.0))


def _label(token: str) -> str:
    return _PUNCTUATION.sub("", token.translate(_SPACES))
