from pathlib import Path

import pytest

from midcourse import Verifier
from tests.standin import StandIn


@pytest.fixture(autouse=True)
def _no_real_provider(monkeypatch):
    for provider in ("OPENAI", "ANTHROPIC"):
        for name in ("API_KEY", "AUTH_TOKEN", "BASE_URL"):
            monkeypatch.delenv(f"{provider}_{name}", raising=False)


@pytest.fixture(autouse=True)
def _no_certificates(monkeypatch):
    """Each new client would load them all, which takes longer than the test, and loopback HTTP needs none."""
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(Path(__file__).parent))


@pytest.fixture
def server():
    with StandIn() as stand_in:
        yield stand_in


@pytest.fixture
def openai(server):
    return lambda **options: Verifier("openai:model", base_url=server.url, **options)


@pytest.fixture
def anthropic(server):
    return lambda **options: Verifier("anthropic:model", base_url=server.root, **options)


@pytest.fixture(params=["openai", "anthropic"])
def either(request):
    return request.getfixturevalue(request.param)
