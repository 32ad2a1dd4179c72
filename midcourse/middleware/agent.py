"""The one line for `create_agent`."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Annotated, Any, NotRequired, Unpack

from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    hook_config,
)
from langchain.agents.middleware.types import OmitFromInput
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.runtime import Runtime

from midcourse._plans import Plan, arun, both, run
from midcourse.graphs._runtime import published
from midcourse.graphs._steering import Steering, SteeringOptions, feedback_messages, reopened
from midcourse.graphs.state import KEY, keep_own_record, read_ledger
from midcourse.ledger import Ledger
from midcourse.middleware._drafts import Drafts, is_answer
from midcourse.middleware.best_of import BestOf, Replies, Sampler
from midcourse.supervisor import follow, has_new_step
from midcourse.trajectory import FEEDBACK_SOURCE, Trajectory
from midcourse.verifiers import VerifierLike

_WITHHELD = "[midcourse] The answer is withheld."


class VerifiedAgentState(AgentState[Any]):
    verification: NotRequired[Annotated[dict[str, Any], OmitFromInput, keep_own_record]]


class VerifierMiddleware(AgentMiddleware[VerifiedAgentState, Any, Any]):
    """Scores each step, retries or halts a run that goes wrong, and gates the final answer.

    The outcome is in `result["verification"]`. Put this first in the list of middleware.

    Args:
        verifier: A verifier, or a name such as "openai:gpt-6-luna".
        overlap: Score a step while the model drafts the next. A retry or a halt drops that draft before any tool
            runs, but it may have been streamed.
        withhold: Keep the answer out of the stream until the gate has passed it. Replies then arrive whole.
        retry_model: A stronger model, which takes over for the rest of a run after its first retry.
        best_of: Sample several replies for a step, and keep the best before any tool runs.
        options: `policy`, `observe_only`, `on_decision`, `observers`, `capture_content`, `rollback`, `on_reject`
            and `review`.
    """

    state_schema = VerifiedAgentState

    def __init__(
        self,
        verifier: VerifierLike,
        *,
        overlap: bool = True,
        withhold: bool = False,
        retry_model: BaseChatModel | str | None = None,
        best_of: BestOf | None = None,
        **options: Unpack[SteeringOptions],
    ) -> None:
        self._steering = Steering(verifier, **options)
        self._supervisor = self._steering.supervisor
        self._overlap = overlap
        self._withhold = withhold and not self._supervisor.observe_only
        self._retry_model = init_chat_model(retry_model) if isinstance(retry_model, str) else retry_model
        self._sampler = Sampler(best_of or BestOf(1), self._supervisor.verifier, self._supervisor.policy.budget)

    def before_agent(self, state: VerifiedAgentState, runtime: Runtime[Any]) -> dict[str, Any]:
        return {KEY: self._start(state).to_json()}

    async def abefore_agent(self, state: VerifiedAgentState, runtime: Runtime[Any]) -> dict[str, Any]:
        return {KEY: self._start(state).to_json()}

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        return run(self._take_turn(request.state, Drafts(request, handler)))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ExtendedModelResponse[Any]:
        return await arun(self._take_turn(request.state, Drafts(request, handler)))

    @hook_config(can_jump_to=["model"])
    def after_agent(self, state: VerifiedAgentState, runtime: Runtime[Any]) -> dict[str, Any]:
        return run(self._conclude(state))

    @hook_config(can_jump_to=["model"])
    async def aafter_agent(self, state: VerifiedAgentState, runtime: Runtime[Any]) -> dict[str, Any]:
        return await arun(self._conclude(state))

    def _start(self, state: AgentState[Any]) -> Ledger:
        return self._steering.start(Trajectory.from_messages(state["messages"]))

    def _take_turn(self, state: AgentState[Any], drafts: Drafts) -> Plan[ExtendedModelResponse[Any]]:
        """Score the last step and get the model's next reply. No node is added, so steps cost no checkpoints."""
        ledger = read_ledger(state) or self._start(state)
        # Other middleware can send the agent back to work after a verdict, which then no longer stands.
        ledger = reopened(ledger if ledger.cursor else replace(ledger, cursor=self._start(state).cursor))
        trajectory, replies = drafts.trajectory(ledger), None
        if has_new_step(ledger, trajectory):
            check = published(self._supervisor.check_step(ledger, trajectory))
            if self._overlap:
                replies, ledger = yield from both(self._draft(drafts, ledger, ahead=True), check)
            else:
                ledger = yield from check
            if ledger.status == "halted":
                return drafts.commit(ledger, ModelResponse([self._steering.last_word(ledger)]), jump_to="end")
            if ledger.last_decision.action == "retry" and not ledger.observe_only:
                drafts.roll_back(self._steering.removals(ledger, state))
                drafts.send_back(ledger.last_decision)
                replies = None
        replies = replies or (yield from self._draft(drafts, ledger))
        reply, ledger = yield from self._sampler.pick(drafts, ledger, replies)
        return (yield from self._gate(drafts, ledger, reply))

    def _gate(self, drafts: Drafts, ledger: Ledger, reply: ModelResponse[Any]) -> Plan[ExtendedModelResponse[Any]]:
        """An answer is judged here, where the system prompt is known and it has not yet reached the thread."""
        while is_answer(reply):
            trajectory = drafts.trajectory(ledger, reply.result)
            ledger = yield from published(self._supervisor.check_answer(ledger, trajectory))
            if self._withhold and ledger.status == "running":
                drafts.send_back(ledger.last_decision, withheld=reply.result)
                replies = yield from self._draft(drafts, ledger)
                reply, ledger = yield from self._sampler.pick(drafts, ledger, replies)
                continue
            ledger = ledger.with_cursor(judged=True)
            in_review = self._steering.needs_review(ledger)
            if self._withhold and (in_review or ledger.status == "rejected"):
                notice = AIMessage(_WITHHELD, response_metadata={FEEDBACK_SOURCE: "withheld"})
                reply = ModelResponse([notice], reply.structured_response if in_review else None)
                return drafts.commit(ledger.with_cursor(withheld=trajectory.outcome), reply, jump_to="end")
            break
        return drafts.commit(ledger, reply)

    def _draft(self, drafts: Drafts, ledger: Ledger, *, ahead: bool = False) -> Plan[Replies]:
        """A draft made `ahead` of a step's score follows that step, not the ledger's last decision."""
        retried = not ledger.observe_only and any(decision.action == "retry" for decision in ledger.decisions)
        model, on_retry = self._retry_model if retried else None, not ahead and ledger.last_decision.action == "retry"
        return self._sampler.sample(drafts, ledger, model, on_retry=on_retry, streamed=not self._withhold)

    def _conclude(self, state: AgentState[Any]) -> Plan[dict[str, Any]]:
        """Act on the verdict. This is a node of its own, so resuming after a review does not call the model again."""
        ledger = read_ledger(state)
        ledger = ledger if ledger and ledger.cursor else self._start(state)
        trajectory = follow(ledger, state["messages"])
        if ledger.status == "running" and not ledger.place.judged:
            if not has_new_step(ledger, trajectory):
                return {KEY: self._steering.close(ledger, trajectory).to_json()}
            # A `return_direct` tool ended the run, so its result is the answer.
            ledger = yield from self._steering.before_review(self._supervisor.check_answer(ledger, trajectory))
        ledger = self._steering.review(ledger, trajectory)
        update = {} if ledger.observe_only else self._outcome(state, ledger)
        goes_on = update.get("jump_to") == "model"
        return {**update, KEY: (reopened(ledger) if goes_on else self._steering.close(ledger, trajectory)).to_json()}

    def _outcome(self, state: AgentState[Any], ledger: Ledger) -> dict[str, Any]:
        last = state["messages"][-1]
        is_notice = last.id and last.response_metadata.get(FEEDBACK_SOURCE)
        notice = [RemoveMessage(id=last.id)] if last.id and is_notice else []
        cleared = {"structured_response": None} if state.get("structured_response") is not None else {}
        if ledger.status == "running":
            return {"messages": [*notice, *feedback_messages(ledger.last_decision)], "jump_to": "model", **cleared}
        if ledger.status == "rejected":
            return {"messages": [*notice, self._steering.last_word(ledger)], **cleared}
        if ledger.place.withheld is not None:
            return {"messages": [*notice, AIMessage(ledger.place.withheld)]}
        return {}
