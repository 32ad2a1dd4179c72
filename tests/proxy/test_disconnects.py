"""A client that hangs up stops all that is being paid for on its behalf."""

import json
import socket
import threading
from urllib.parse import urlsplit

import pytest

from midcourse import Verifier
from tests.proxy.provider import HANG, Say, eventually

TASK = [{"role": "user", "content": "Fix the bug."}]
CALL = {"id": "1", "type": "function", "function": {"name": "read", "arguments": "{}"}}
STEP = [*TASK, {"role": "assistant", "tool_calls": [CALL]}, {"role": "tool", "tool_call_id": "1", "content": "ok"}]


def post(url, messages, **fields):
    """Send a request on a bare socket, which the test closes when it likes."""
    content = json.dumps({"model": "agent", "messages": messages, **fields}).encode()
    connection = socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=30)
    head = b"POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n" % len(content)
    connection.sendall(head + content)
    return connection


def read_until(connection, marker):
    received = b""
    while marker not in received:
        received += connection.recv(65_536) or pytest.fail("the proxy hung up")


def models(requests):
    return sorted(seen.body["model"] for seen in requests)


@pytest.fixture
def judge(provider):
    return Verifier("openai:judge", base_url=f"{provider.url}/v1", api_key="judge-key", timeout=600)


@pytest.mark.parametrize(("stream", "steer", "best_of"), [(False, False, 1), (True, False, 1), (True, True, 3)])
def test_while_the_model_and_the_verifier_work(provider, proxy, judge, stream, steer, best_of):
    provider.script = lambda seen: HANG
    with post(proxy(judge, steer=steer, best_of=best_of), STEP, stream=stream):
        eventually(lambda: len(provider.seen) == best_of + 1)
        assert not provider.hung_up
    eventually(lambda: models(provider.hung_up) == ["agent"] * best_of + ["judge"])


@pytest.mark.parametrize("best_of", [1, 2], ids=["gate", "selection"])
def test_while_replies_are_judged(provider, proxy, judge, best_of):
    provider.script = lambda seen: HANG if seen.body["model"] == "judge" else Say(f"Answer {len(provider.seen)}.")
    with post(proxy(judge, best_of=best_of), TASK):
        eventually(lambda: "judge" in models(provider.seen))
    eventually(lambda: models(provider.hung_up) == models(provider.seen)[best_of:])


def test_in_the_middle_of_a_stream(provider, proxy, judge):
    provider.script = lambda seen: Say("Two halves", pause=threading.Event())
    with post(proxy(judge), TASK, stream=True) as connection:
        read_until(connection, b"Two h")
    eventually(lambda: models(provider.hung_up) == ["agent"])
    assert models(provider.seen) == ["agent"]
