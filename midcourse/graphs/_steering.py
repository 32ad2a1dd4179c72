"""Turns decisions into changes to a thread. The middleware and the nodes share it."""

import uuid
from collections.abc import Collection
from dataclasses import replace
from typing import Any, Literal, Unpack, get_args

from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage

from midcourse._plans import Plan
from midcourse._text import digest
from midcourse.errors import RejectedError, SetupError
from midcourse.graphs._review import Occasion, ask_reviewer, occasion
from midcourse.graphs._runtime import can_resume, keep_off_stream, paid_once, publish, published
from midcourse.graphs.state import read_key
from midcourse.ledger import Ledger
from midcourse.records import Decision
from midcourse.supervisor import Options, Supervisor
from midcourse.trajectory import FEEDBACK_SOURCE, Trajectory, as_message
from midcourse.verifiers import VerifierLike

OnReject = Literal["explain", "best", "raise"]


class SteeringOptions(Options, total=False):
    """The options of adapters that can change the thread.

    Attributes:
        rollback: On a mid-run retry, also delete the messages after the best-scoring step. Side effects stay.
        on_reject: End on a message that says so ("explain"), on the best attempt, flagged ("best"), or with
            `RejectedError` ("raise").
        review: When to interrupt and ask a person: any of "rejection", "halt" and "split".
    """

    rollback: bool
    on_reject: OnReject
    review: Collection[Occasion]


class Steering:
    def __init__(self, verifier: VerifierLike, **options: Unpack[SteeringOptions]) -> None:
        shared: Any = options
        self.rollback: bool = shared.pop("rollback", False)
        self._on_reject: OnReject = shared.pop("on_reject", "explain")
        review = shared.pop("review", ())
        self._review = {review} if isinstance(review, str) else set(review)
        if self._on_reject not in get_args(OnReject):
            raise ValueError(f"on_reject must be one of {get_args(OnReject)}, not {self._on_reject!r}.")
        if not self._review <= set(get_args(Occasion)):
            raise ValueError(f"review takes any of {get_args(Occasion)}, not {review!r}.")
        self.supervisor = Supervisor(verifier, **shared)

    def start(self, trajectory: Trajectory) -> Ledger:
        if self._review and not can_resume():
            raise SetupError("Human review needs a graph with a checkpointer, and a thread_id in the config.")
        return self.supervisor.start(trajectory)

    def before_review(self, plan: Plan[Any]) -> Plan[Ledger]:
        """Run a check in a node that may go on to interrupt."""
        return paid_once(published(plan)) if self._review else published(plan)

    def needs_review(self, ledger: Ledger) -> bool:
        return not ledger.observe_only and occasion(ledger) in self._review

    def review(self, ledger: Ledger, trajectory: Trajectory) -> Ledger:
        if not self.needs_review(ledger):
            return ledger
        action, feedback = ask_reviewer(ledger, ledger.place.withheld or trajectory.outcome)
        return publish(self.supervisor.overrule(ledger, trajectory, action, feedback))

    def close(self, ledger: Ledger, trajectory: Trajectory) -> Ledger:
        ledger = publish(self.supervisor.close(ledger, trajectory))
        if ledger.status == "rejected" and self._on_reject == "raise" and not ledger.observe_only:
            raise RejectedError(ledger.to_json())
        return ledger

    def last_word(self, ledger: Ledger) -> AIMessage:
        """The message that ends a halted or rejected run."""
        text = ledger.last_decision.message
        if ledger.status == "rejected" and self._on_reject == "best" and ledger.best_attempt:
            text = ledger.best_attempt.answer
        return AIMessage(text, response_metadata={FEEDBACK_SOURCE: ledger.status})

    def removals(self, ledger: Ledger, state: Any) -> list[RemoveMessage]:
        """What a rollback deletes. Nothing, if summarisation has already passed the best step."""
        if not self.rollback or ledger.last_decision.final or not ledger.place.best_step_id:
            return []
        messages = [as_message(message) for message in read_key(state, "messages") or ()]
        ids = [digest(message.id or "") for message in messages]
        # deepagents keeps summarised messages in state, and hides those before this index from the model.
        hidden = (read_key(state, "_summarization_event") or {}).get("cutoff_index", 0)
        if ledger.place.best_step_id not in ids[hidden:]:
            return []
        end = ids.index(ledger.place.best_step_id) + 1
        while end < len(messages) and messages[end].type == "tool":
            end += 1
        later = messages[end:]
        if any(getattr(message, "invalid_tool_calls", None) for message in later):
            return []  # `create_agent` is about to add a result for the malformed call, which would be left orphaned.
        return [RemoveMessage(id=message.id) for message in later if message.id]


def feedback_messages(decision: Decision) -> list[HumanMessage]:
    """Feedback holds the verifier's finding, which is for the agent and not for the user's stream."""
    if not decision.message:
        return []
    keep_off_stream(message_id := str(uuid.uuid4()))
    marks = {"lc_source": FEEDBACK_SOURCE}
    return [HumanMessage(decision.message, id=message_id, name=FEEDBACK_SOURCE, additional_kwargs=marks)]


def reopened(ledger: Ledger) -> Ledger:
    return replace(ledger, status="running", reason="").with_cursor(judged=False, withheld=None)
