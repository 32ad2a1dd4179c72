"""LangChain chat models as verifiers."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.callbacks import BaseCallbackHandler
from langchain_openai import ChatOpenAI

from midcourse import SetupError, Verifier, VerifierMiddleware
from midcourse.testing import ScriptedModel
from tests.standin import HANG, Fail, Say, good
from tests.verifiers.runs import FINISHED, RUN, TASK, K, long_run


@pytest.fixture
def chat(server):
    return ChatOpenAI(model="model", base_url=server.url, api_key="key", max_retries=0)


def test_a_model_with_logprobs_is_read_by_them(mode, server, chat):
    too_many = Fail(400, "Must be at most 5.", param="top_logprobs")
    server.script(lambda request: too_many if request.body["top_logprobs"] > 5 else {"A": 0.6, "T": 0.4})
    verifier = Verifier(chat)
    score = mode.call(verifier, "score", RUN)
    assert (verifier.name, score.value, score.method) == ("langchain:model", pytest.approx(0.4), "logprobs")
    assert score.usage.input_tokens == len(server.requests[-1].prompt) // 4


def test_a_model_without_logprobs_is_sampled(mode, server):
    server.script("K")
    model = ChatAnthropic(model="claude-haiku-5-5", base_url=server.root, api_key="key", max_tokens=500)
    score = mode.call(Verifier(model), "judge", FINISHED)
    assert (score.value, score.method, score.usage.requests) == (pytest.approx(K), "sampling", 4)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [(Fail(500), "unavailable"), (Fail(429), "rate_limited"), (Say("It printed\nT", finish="length"), "truncated")],
)
def test_its_failures_are_no_score(mode, server, chat, reply, cause):
    server.script(reply)
    assert mode.call(Verifier(chat), "score", RUN).cause == cause


def test_it_keeps_the_deadline(mode, server, chat):
    server.script(HANG)
    assert mode.call(Verifier(chat, timeout=0.2), "score", RUN).cause == "timeout"


def test_its_overflow_is_survived_and_its_bad_key_is_a_set_up_error(mode, server, chat):
    overflow = Fail(400, "Too long.", code="context_length_exceeded")
    server.script(lambda request: overflow if len(request.prompt) > 6_000 else good)
    assert mode.call(Verifier(chat), "score", long_run(30)).value > 0.9
    server.script(Fail(401))
    with pytest.raises(SetupError, match="Cannot use langchain:model"):
        mode.call(Verifier(chat), "score", RUN)


class Models(BaseCallbackHandler):
    started = 0

    def on_chat_model_start(self, *args, **kwargs):
        self.started += 1


@pytest.mark.parametrize("bound", [False, True], ids=["bare", "bound"])
def test_it_leaks_nothing_into_the_agents_streams_or_callbacks(mode, server, chat, bound):
    middleware = VerifierMiddleware(chat.bind(seed=1) if bound else chat)
    agent, models = create_agent(ScriptedModel(turns=["Done."]), middleware=[middleware]), Models()
    chunks = mode.stream(agent, {"messages": [TASK]}, {"callbacks": [models]}, stream_mode="messages")
    assert ([message.text for message, _ in chunks], models.started) == (["Done."], 1)
    assert [request.body.get("stream") for request in server.requests] == [False]


def test_it_leaks_nothing_into_the_event_stream(server, chat):
    async def models():
        events = agent.astream_events({"messages": [TASK]}, version="v2")
        return {event["name"] async for event in events if event["event"].startswith("on_chat_model")}

    agent = create_agent(ScriptedModel(turns=["Done."]), middleware=[VerifierMiddleware(chat)])
    assert (asyncio.run(models()), len(server.requests)) == ({"ScriptedModel"}, 1)
