"""Who may use the proxy, and which of their headers go upstream."""

import hmac
import ipaddress
import re
from dataclasses import dataclass, field

from starlette.requests import Request

from midcourse.errors import SetupError
from midcourse.proxy.replies import HEADER_PREFIX, ProxyError, RawHeaders

TOKEN_VARIABLE = "MIDCOURSE_PROXY_TOKEN"
KEY_VARIABLE = "MIDCOURSE_UPSTREAM_KEY"
_SHORTEST_TOKEN = 16
_KEY_HEADERS = ("x-api-key", "api-key", "authorization")


@dataclass(frozen=True)
class Access:
    """`token` admits clients. `upstream_key` replaces their keys."""

    token: str = field(default="", repr=False)
    upstream_key: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        for name, secret in ((TOKEN_VARIABLE, self.token), (KEY_VARIABLE, self.upstream_key)):
            if not all("!" <= character <= "~" for character in secret):
                raise SetupError(f"{name} must be printable ASCII without spaces, to fit in a header.")
        if 0 < len(self.token) < _SHORTEST_TOKEN:
            raise SetupError(f"{TOKEN_VARIABLE} must have at least {_SHORTEST_TOKEN} characters.")

    def check_bind(self, host: str) -> None:
        if not self.token and not _is_loopback(host):
            raise SetupError(f"Other machines could reach {host!r}. Set {TOKEN_VARIABLE} to a secret to listen there.")

    def admit(self, request: Request) -> None:
        headers = request.headers
        if self.token:
            offered = (headers.get(name, "").rpartition(" ")[2] for name in (f"{HEADER_PREFIX}token", *_KEY_HEADERS))
            if not any(hmac.compare_digest(each.encode(), self.token.encode()) for each in offered):
                raise ProxyError(401, "Send the proxy's token as the API key, or in a midcourse-token header.")
        # Any web page can post to loopback, and can read the reply if its own name resolves there.
        elif "origin" in headers or not _is_loopback(_host_name(headers.get("host", ""))):
            raise ProxyError(403, f"Web pages and names other than loopback are served only with {TOKEN_VARIABLE}.")

    def headers_for_upstream(self, request: Request) -> RawHeaders:
        kept = [(name, value) for name, value in request.headers.raw if not self._holds_token(value)]
        if not self.upstream_key:
            return kept
        # The client knows which header its provider reads.
        name = next((each for each in _KEY_HEADERS if each in request.headers), "authorization")
        key = f"Bearer {self.upstream_key}" if name == "authorization" else self.upstream_key
        return [*(pair for pair in kept if pair[0].decode() not in _KEY_HEADERS), (name.encode(), key.encode())]

    def query_for_upstream(self, request: Request) -> list[tuple[str, str]]:
        return [pair for pair in request.query_params.multi_items() if not self._holds_token("".join(pair).encode())]

    def _holds_token(self, value: bytes) -> bool:
        return bool(self.token) and self.token.encode() in value


def _host_name(header: str) -> str:
    """Not `request.url`, which puts the server's own address in place of a malformed header."""
    return re.sub(r":\d+$", "", header).strip("[]")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
