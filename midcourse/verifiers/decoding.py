"""From a reply to a value: the expectation over the alternatives to the token that holds the answer."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from midcourse.verifiers.answers import REFUSAL, Answer, finding_beside, in_tag, locate, visible
from midcourse.verifiers.backends import Reply, Token
from midcourse.verifiers.faults import NoScoreError
from midcourse.verifiers.scales import Scale

MIN_MASS = 0.1
_MAX_MASS = 1.05
_SPACES = str.maketrans("Ġ▁Ċ", "  \n")
_PUNCTUATION = re.compile(r"^[\W_]+|[\W_]+$")
_SPECIAL = re.compile(r"<[^<>]+>")


class Draw(NamedTuple):
    """One reply's value. `source` is "logprobs", "token" (a logprob without alternatives) or "text"."""

    value: float
    source: str
    mass: float | None = None
    finding: str = ""


def decode(reply: Reply, scale: Scale, *, tag: str = "", bare: bool = False, argmax: bool = False) -> Draw:
    """Read the answer, or with `tag` the one in that tag. `bare` says that nothing but the answer was asked for."""
    if reply.refused:
        raise NoScoreError("refusal", "The model refused to give a score.")

    text = visible(reply.text)
    if tag and reply.cut:
        raise _unanswered(text, reply.cut)
    answer = in_tag(text, scale, tag) if tag else locate(text, scale, bare=bare, cut=reply.cut)
    if answer is None:
        if bare and text and _meant_to_answer(reply.tokens, scale) and not REFUSAL.search(text):
            return _expect(reply.tokens[0], scale, argmax)
        raise _unanswered(text, reply.cut)
    token = _token_at(answer, text, reply.tokens)
    draw = _expect(token, scale, argmax) if token else Draw(scale.values[answer.label], "text")
    return draw._replace(finding=finding_beside(answer, text))


def _token_at(answer: Answer, text: str, tokens: Sequence[Token]) -> Token | None:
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
    if REFUSAL.search(text):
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


@lru_cache(maxsize=1024)  # The same few letters are offered at every step.
def _label(token: str) -> str:
    return _PUNCTUATION.sub("", token.translate(_SPACES))
