"""What one request learns about a server must not cost another its reply."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.messages import HumanMessage

from tests.standin import Fail, Say, good
from tests.verifiers.runs import RUN, long_run

OBJECTIONS = {
    "a field, unnamed": lambda request: "temperature" in request.body and Fail(400, "Invalid request."),
    "room for prose": lambda request: request.body["max_tokens"] < 100 and Say("The run is", finish="length"),
}


@pytest.mark.parametrize("objection", OBJECTIONS.values(), ids=OBJECTIONS)
def test_a_request_that_another_overtakes_still_adapts(server, openai, objection):
    arrived, overtaken = threading.Event(), threading.Event()

    def held(request):
        arrived.set()
        overtaken.wait(10)
        return objection(request)

    server.script(held, lambda request: objection(request) or good)
    verifier = openai()
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(verifier.score, RUN)
        arrived.wait(10)
        fast = verifier.score(RUN)
        overtaken.set()
    assert (slow.result().cause, fast.cause) == (None, None)


def test_a_lesson_is_kept_even_if_the_reply_held_no_answer(server, openai):
    texts = iter(["Well, well.", "K"])
    server.script(lambda request: OBJECTIONS["a field, unnamed"](request) or Say(next(texts)))
    verifier = openai()
    first, second = verifier.score(RUN), verifier.score(RUN)
    assert (first.cause, second.cause, second.usage.requests) == ("off_scale", None, 1)


def test_an_image_that_overflows_does_not_narrow_the_text(server, openai):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    run = [HumanMessage([{"type": "text", "text": "Match this."}, picture]), *long_run(20)[1:]]
    server.script(lambda request: Fail(413) if "image_url" in str(request.body) else good)
    verifier = openai()
    assert verifier.score(run).value > 0.9
    verifier.score(long_run(20))
    assert "condensed;" not in server.requests[-1].prompt
