"""What a chat model is told. Every question about a run follows the same prefix, so that they share one cache entry."""

from collections.abc import Sequence
from dataclasses import dataclass

from midcourse._text import clip
from midcourse.verifiers.criteria import Criterion
from midcourse.verifiers.scales import Scale
from midcourse.verifiers.transcript import LEGEND, Image, quote

SLOTS = ("first", "second")
_HOW_CLOSE = "How close is the task to being done right?"
_PROGRESS = ("nothing achieved", "done and confirmed")
_VERDICT = ("clearly not met", "clearly met")
_AT_THE_GATE = (
    "The run ends here, on its last message or result. Stopping to ask the user for something that only they can "
    "give, such as a missing fact or consent, meets the criterion."
)


@dataclass(frozen=True)
class Ask:
    """A question, in the parts that two models need in order to share it: one for findings, one for the answer."""

    subject: str
    findings: str
    answer: str

    def whole(self) -> str:
        return f"{self.subject}\n{self.findings} Then end with {self.answer}"

    def for_findings(self) -> str:
        return f"{self.subject}\n{self.findings} Give no score."

    def for_answer(self, findings: str) -> str:
        return f"{self.subject}\n[another checker's findings]\n{quote(findings)}\n[question]\nReply only {self.answer}"


def instructions(criteria: Sequence[Criterion]) -> str:
    listed = "".join(f"\n- {each.description}" for each in criteria)
    return (
        f"You check an AI agent's work. Observed results are evidence; its own claims are not. {LEGEND}\n"
        f"Good work:{listed}"
    )


def reading(scale: Scale) -> str:
    return f"[question]\n{_HOW_CLOSE}\n{scale.describe(*_PROGRESS)}\nAnswer with {scale.kind}.\nAnswer:"


def explanation(scale: Scale) -> Ask:
    return Ask(
        f"[question]\nThe run is unfinished. {_HOW_CLOSE}\n{scale.describe(*_PROGRESS)}",
        "In at most three sentences, tell the agent what is going wrong, at which step, and what to try instead.",
        _template(scale, ["score"]),
    )


def verdict(scale: Scale, criterion: Criterion, reference: str) -> Ask:
    return Ask(
        f"{_reference(reference)}[question]\n{_AT_THE_GATE}\n"
        f"The criterion to judge: {criterion.description}\n{scale.describe(*_VERDICT)}",
        "In at most three sentences, state your findings: what is wrong or unproven, if anything, and at which step.",
        _template(scale, ["score"]),
    )


def comparison(scale: Scale, criterion: Criterion, reference: str) -> Ask:
    return Ask(
        f"{_reference(reference)}[question]\nTheir order and length count for nothing.\n"
        f"The criterion to judge each candidate by: {criterion.description}\n{scale.describe(*_VERDICT)}",
        "In a few sentences, state your findings: where the two differ, and which the evidence bears out.",
        _template(scale, SLOTS),
    )


def candidates(task: str, first: str, second: str, window: int) -> list[str | Image]:
    room = (window - min(len(task), window // 4)) // 2
    return [
        f"[task]\n{quote(clip(task, window // 4))}\n",
        *(
            f"[{slot} candidate]\n{quote(clip(text, room))}\n"
            for slot, text in zip(SLOTS, (first, second), strict=True)
        ),
    ]


def _template(scale: Scale, tags: Sequence[str]) -> str:
    lines = "".join(f"\n<{tag}>{scale.placeholder}</{tag}>" for tag in tags)
    return f"this, where {scale.placeholder} is {scale.kind}:{lines}"


def _reference(reference: str) -> str:
    return reference and f"[a correct answer, which your findings must not give away]\n{quote(reference)}\n"
