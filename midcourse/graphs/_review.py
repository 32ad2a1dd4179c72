"""Asking a person, through LangGraph's `interrupt`."""

from typing import Any, Literal

from langgraph.types import interrupt

from midcourse.ledger import Ledger
from midcourse.records import Action

Occasion = Literal["rejection", "halt", "split"]

_REPLIES = 'Resume with "approve", "stop" or {"feedback": "what the agent should do"}.'


def occasion(ledger: Ledger) -> Occasion | None:
    if ledger.reason == "split_panel":
        return "split"
    return "rejection" if ledger.status == "rejected" else "halt" if ledger.status == "halted" else None


def ask_reviewer(ledger: Ledger, answer: str) -> tuple[Action, str]:
    """Return the person's action and feedback. Approving a halted run lets it go on."""
    decision = ledger.last_decision
    question = {
        "type": "midcourse",
        "review": occasion(ledger),
        "step": decision.step,
        "score": ledger.scores[-1].value,
        "detail": decision.detail,
        "finding": decision.finding,
        "answer": answer if decision.final else None,
        "replies": _REPLIES,
    }
    reply: Any = interrupt(question)
    while True:
        match reply:
            case "approve":
                return "accept" if decision.final else "retry", ""
            case "stop":
                return "reject" if decision.final else "halt", ""
            case {"feedback": str(feedback)} if feedback.strip():
                return "retry", feedback
        # Raising would be for ever: the checkpoint keeps the reply and gives it again on each resume.
        reply = interrupt({**question, "error": f"The reply {reply!r} was not understood."})
