"""From one chat request to the reply that the client gets."""

import asyncio
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from starlette.types import Send

from midcourse.proxy.dialects import Dialect, Turn
from midcourse.proxy.replies import Json, Reply
from midcourse.proxy.supervision import Supervision
from midcourse.proxy.upstream import Call, Upstream, head, relay

T = TypeVar("T")


class Draft(NamedTuple):
    """`turn` is None if the reply is an error or cannot be read."""

    reply: Reply
    turn: Turn | None


class Exchange:
    def __init__(
        self, upstream: Upstream, dialect: Dialect, call: Call, body: Json, run: Supervision, best_of: int
    ) -> None:
        self._upstream, self._dialect, self._call, self._body = upstream, dialect, call, body
        self._run, self._best_of = run, best_of
        self._steers = not run.ledger.observe_only
        self._streamed: tuple[Reply, bytearray] | None = None

    async def respond(self, send: Send) -> None:
        if self._body.get("stream") and not self._steers and self._best_of == 1:
            await self._pass_through(send)
            return
        reply, turn = await self._settle()
        marks = self._run.marks() if reply.ok else {}
        if reply.ok and turn is None and marks["status"] == "running":
            marks |= {"status": "unverified", "cause": "unreadable"}
        await reply.deliver(send, marks)

    async def judge_stream(self) -> None:
        """Judge an answer that was passed through whole, even if the client hung up on its last event, as SDKs do."""
        if self._streamed:
            start, content = self._streamed
            _, turn = await self._read(Reply(start.status, start.headers, bytes(content)))
            if turn and turn.is_answer:
                await self._run.check_answer(turn.message)

    async def _pass_through(self, send: Send) -> None:
        with background(self._run.check_step()) as check:
            async with self._upstream.open(self._call) as response:
                start, content, marks = head(response), bytearray(), {}
                if start.ok:
                    decision = await check
                    marks = self._run.marks() | ({} if decision else {"status": "unverified", "cause": "streamed"})
                    self._streamed = start, content
                await relay(response, send, marks, content)

    async def _settle(self) -> Draft:
        """The step is scored while the model drafts the next one. A retry or a halt hangs up on that draft."""
        with background(self._sample(self._call)) as sampling:
            decision = await self._run.check_step()
            action = decision.action if decision and self._steers else "continue"
            drafts = await sampling if action == "continue" else []
        messages = self._body["messages"]
        if decision and action == "halt":
            return self._notice(decision.message)
        if decision and action == "retry":
            messages = _with_nudge(messages, decision.message)
            drafts = await self._resample(self._body, messages)
        return await self._gate(await self._choose(drafts), messages)

    async def _gate(self, draft: Draft, messages: list[Json]) -> Draft:
        body = self._body
        if body.get("tools") and not self._run.echoes:
            # A tool call would end this request, and the count of retries with it, so the run might never end.
            body = {**body, "tool_choice": self._dialect.no_tools}
        while draft.turn and draft.turn.is_answer:
            decision = await self._run.check_answer(draft.turn.message)
            if self._steers and decision.action == "reject":
                best = self._run.ledger.best_attempt
                return self._notice(f"{decision.message}\n\nThe best attempt was:\n\n{best.answer if best else ''}")
            if decision.action != "retry":
                break
            text = draft.turn.message.text.strip()
            said = [{"role": "assistant", "content": text}] if text else []
            messages = [*messages, *said, {"role": "user", "content": decision.message}]
            draft = await self._choose(await self._resample(body, messages))
        return draft

    async def _resample(self, body: Json, messages: list[Json]) -> Sequence[Draft]:
        drafts = await self._sample(self._call.with_body({**body, "messages": messages}))
        if all(draft.reply.status == 400 for draft in drafts):
            # The feedback may have overflowed the window or broken a rule of turn order, which the client did not.
            return await self._sample(self._call.with_body(body))
        return [Draft(self._dialect.detach(reply) if turn else reply, turn) for reply, turn in drafts]

    async def _sample(self, call: Call) -> Sequence[Draft]:
        replies = await asyncio.gather(*(self._upstream.fetch(call) for _ in range(self._best_of)))
        return [await self._read(reply) for reply in replies]

    async def _read(self, reply: Reply) -> Draft:
        return Draft(reply, await asyncio.to_thread(self._dialect.read, reply))

    async def _choose(self, drafts: Sequence[Draft]) -> Draft:
        """Samples that failed are left out. If all did, the client gets the first failure."""
        usable = [draft for draft in drafts if draft.turn]
        if self._best_of == 1 or not usable:
            return drafts[0]
        return usable[await self._run.choose([draft.turn.message for draft in usable if draft.turn])]

    def _notice(self, text: str) -> Draft:
        return Draft(self._dialect.notice(self._body, text), None)


@contextmanager
def background(work: Coroutine[Any, Any, T]) -> Iterator[asyncio.Task[T]]:
    """A task that does not outlive the block."""
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()


def _with_nudge(messages: list[Json], text: str) -> list[Json]:
    """Before any system messages at the end, because Anthropic refuses a user's message straight after one."""
    end = len(messages)
    while messages[end - 1].get("role") == "system":
        end -= 1
    return [*messages[:end], {"role": "user", "content": text}, *messages[end:]]
