"""Who gets in, what goes upstream, and what is refused."""

import socket

import pytest
from starlette.responses import JSONResponse, RedirectResponse

from midcourse import SetupError
from midcourse.proxy.access import Access
from midcourse.proxy.upstream import Upstream

TOKEN = "a-token-of-enough-length"
PATH = "/v1/chat/completions"
CHAT = {"model": "agent", "messages": [{"role": "user", "content": "Hi"}]}


def test_the_clients_key_goes_upstream(provider, proxy, sdk_agent):
    sdk_agent(proxy()).ask()
    assert provider.seen[0].headers["authorization"] == "Bearer client-key"


def test_the_token_as_api_key_is_swapped_for_the_upstream_key(provider, proxy, sdk_agent):
    url = proxy(access=Access(TOKEN, "upstream-key"))
    stranger = sdk_agent(url, key=TOKEN[:-1])
    with pytest.raises(stranger.error, match="proxy's token") as caught:
        stranger.ask()
    assert (caught.value.status_code, provider.seen) == (401, [])

    sdk_agent(url, key=TOKEN).ask()
    assert provider.seen[0].headers.getlist("authorization") == ["Bearer upstream-key"]


def test_the_upstream_key_goes_in_the_header_that_the_client_used(provider, proxy, http):
    http.post(proxy(access=Access(TOKEN, "upstream-key")) + "/v1/messages", json=CHAT, headers={"x-api-key": TOKEN})
    assert provider.seen[0].headers["x-api-key"] == "upstream-key"


def test_the_token_never_goes_upstream(provider, proxy, http):
    headers = {"midcourse-token": TOKEN, "authorization": "Bearer own-key", "x-api-key": TOKEN, "x-other": f"k={TOKEN}"}
    assert http.post(proxy(access=Access(TOKEN)) + PATH, json=CHAT, headers=headers, params={"key": TOKEN}).is_success
    assert provider.seen[0].headers["authorization"] == "Bearer own-key"
    assert TOKEN not in repr(provider.seen[0])


def test_web_pages_cannot_use_a_proxy_without_a_token(provider, proxy, http):
    url = proxy() + PATH
    for headers in (
        {"origin": "https://page.test"},
        {"origin": "null"},
        {"host": "page.test"},
        {"host": "127.0.0.1.page.test"},
        {"host": "page.test/?"},
    ):
        assert http.post(url, json=CHAT, headers=headers).status_code == 403, headers
    assert not provider.seen
    for host in ("localhost:8400", "[::1]:8400", "127.0.0.1"):
        assert http.post(url, json=CHAT, headers={"host": host}).status_code == 200


def test_a_token_admits_any_name(proxy, http):
    url = proxy(access=Access(TOKEN))
    assert http.post(url + PATH, json=CHAT, headers={"host": "proxy.test", "midcourse-token": TOKEN}).is_success
    assert http.get(f"{url}/health").text == "ok"
    assert http.get(f"{url}/v1/models").status_code == 401


@pytest.mark.parametrize("stream", [False, True])
def test_a_redirect_is_neither_followed_nor_passed_on(provider, proxy, http, stream):
    provider.script = lambda seen: RedirectResponse(f"{provider.url}/elsewhere")
    response = http.post(proxy() + PATH, json={**CHAT, "stream": stream})
    assert (response.status_code, "location" in response.headers, len(provider.seen)) == (502, False, 1)


def test_one_clients_cookie_is_not_sent_for_another(provider, proxy, http):
    provider.script = lambda seen: JSONResponse({}, headers={"set-cookie": "session=first"})
    url = proxy() + PATH
    for _ in range(2):
        http.post(url, json=CHAT)
        http.cookies.clear()
    assert "cookie" not in provider.seen[1].headers


def test_bad_requests_are_refused_with_the_cause(provider, proxy, http):
    url = proxy()
    refusals = [
        (http.post(url + PATH, content=b" " * 100_001), 413, "limit of 100,000 bytes"),
        (http.post(url + PATH, content=iter([b" " * 60_000] * 2)), 413, "limit of 100,000 bytes"),
        (http.post(url + PATH, content=b'{"messages": ['), 400, "not JSON"),
        (http.post(url + PATH, content=b"[" * 50_000), 400, "not JSON"),
        (http.post(url + PATH, json=[]), 400, "JSON object"),
        (http.post(f"{url}/v1/responses", json=CHAT), 404, PATH),
        (http.get(f"{url}/v1/models/%2e%2e/files"), 404, PATH),
    ]
    for response, status, cause in refusals:
        assert response.status_code == status
        assert cause in response.json()["error"]["message"]
    assert not provider.seen


def test_an_upstream_that_is_down_is_a_bad_gateway(proxy, agent):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        client = agent(proxy(upstream=f"http://127.0.0.1:{deaf.getsockname()[1]}"))
        with pytest.raises(client.error, match="ConnectError") as caught:
            client.ask()
    assert caught.value.status_code == 502


@pytest.mark.parametrize(
    "url",
    ["provider.test", "ftp://provider.test", "https://me:secret@provider.test", "http://a.test?k=secret", "http://a:b"],
)
def test_a_bad_upstream_is_a_set_up_error(url):
    with pytest.raises(SetupError, match="upstream") as caught:
        Upstream(url)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("token", ["short", "long enough, but with spaces", "é" * 20])
def test_an_unfit_token_is_a_set_up_error(token):
    with pytest.raises(SetupError, match="MIDCOURSE_PROXY_TOKEN"):
        Access(token)
