"""Sampling several replies for one step, and keeping the best before any tool runs."""

import logging
from collections.abc import Sequence
from dataclasses import KW_ONLY, replace
from typing import Annotated, Any, Literal

from langchain.agents.middleware import ModelResponse
from langgraph.errors import GraphBubbleUp
from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass

from midcourse._plans import Plan, gather
from midcourse.ledger import Ledger
from midcourse.middleware._drafts import Drafts
from midcourse.policy import Budget
from midcourse.selection.choice import PIVOTS, choose
from midcourse.verifiers import BaseVerifier

logger = logging.getLogger("midcourse")

Replies = Sequence[ModelResponse[Any]]


@dataclass(frozen=True, config=ConfigDict(extra="forbid"))
class BestOf:
    """Sample `n` replies for a step and keep the verifier's choice. The reply then arrives whole, not streamed.

    Attributes:
        when: On every step ("always"), or only for the reply that follows a retry ("retry").
        pivots: As for `select`.
    """

    n: Annotated[int, Field(ge=1)]
    _: KW_ONLY
    when: Literal["always", "retry"] = "always"
    pivots: Annotated[int, Field(ge=1)] = PIVOTS


class Sampler:
    def __init__(self, best_of: BestOf, verifier: BaseVerifier, budget: Budget) -> None:
        if not isinstance(best_of, BestOf):
            raise TypeError(f"best_of takes a BestOf, such as BestOf(3), not {best_of!r}.")
        self._best_of, self._verifier, self._budget = best_of, verifier, budget

    def sample(self, drafts: Drafts, ledger: Ledger, model: Any, *, on_retry: bool, streamed: bool) -> Plan[Replies]:
        is_due = self._best_of.n > 1 and (on_retry or self._best_of.when == "always")
        if not is_due or ledger.observe_only or self._budget.is_spent(ledger.usage):
            return [(yield from drafts.draft(model, streamed=streamed))]
        plans = [_or_error(drafts.draft(model, streamed=False)) for _ in range(self._best_of.n)]
        if drafts.is_innermost:
            outcomes = yield from gather(plans)
        else:
            # LangChain applies inner middleware's commands from every call that ends after the last one starts.
            # Two writes to one key crash the graph, so the last call runs alone.
            outcomes = [*(yield from gather(plans[:-1])), (yield from plans[-1])]
        errors = [outcome for outcome in outcomes if isinstance(outcome, Exception)]
        if len(errors) == len(outcomes):
            raise errors[0]
        if errors:
            logger.warning("%d of %d samples failed, and are left out.", len(errors), len(outcomes), exc_info=errors[0])
        return [outcome for outcome in outcomes if not isinstance(outcome, Exception)]

    def pick(self, drafts: Drafts, ledger: Ledger, replies: Replies) -> Plan[tuple[ModelResponse[Any], Ledger]]:
        if len(replies) == 1:
            return replies[0], ledger
        selection = yield from choose(
            drafts.trajectory(ledger),
            [reply.result for reply in replies],
            self._verifier,
            pivots=self._best_of.pivots,
            budget=self._budget,
            spent=ledger.usage,
        )
        note = {"samples": len(replies), "verified": selection.verified}
        reply = _noted(replies[selection.index], {**note, "margin": selection.margin, "cause": selection.cause})
        return reply, ledger.with_usage(selection.usage)


def _or_error(draft: Plan[ModelResponse[Any]]) -> Plan[ModelResponse[Any] | Exception]:
    try:
        return (yield from draft)
    except GraphBubbleUp:
        raise
    except Exception as error:
        return error


def _noted(reply: ModelResponse[Any], note: dict[str, Any]) -> ModelResponse[Any]:
    result = [
        each.model_copy(update={"response_metadata": {**each.response_metadata, "best_of": note}})
        if each.type == "ai"
        else each
        for each in reply.result
    ]
    return replace(reply, result=result)
