from contextlib import ExitStack
from functools import partial

import httpx2
import pytest

from midcourse import Policy
from midcourse.proxy.access import Access
from midcourse.proxy.app import Proxy
from midcourse.proxy.supervision import Supervisors
from midcourse.proxy.upstream import Upstream
from midcourse.testing import ScriptedVerifier
from tests.proxy.clients import AnthropicAgent, OpenAIAgent
from tests.proxy.provider import Provider, serving


@pytest.fixture(scope="package")
def running_provider():
    provider = Provider()
    with serving(provider.app) as provider.url:
        yield provider


@pytest.fixture
def provider(running_provider):
    running_provider.reset()
    return running_provider


@pytest.fixture
def proxy(provider):
    """Starts a proxy in front of the provider, and gives its address."""

    def start(verifier=None, *, policy=None, steer=False, best_of=1, access=None, upstream=None):
        supervisors = Supervisors.build(verifier or ScriptedVerifier(), policy or Policy(), steer=steer)
        app = Proxy(Upstream(upstream or provider.url), supervisors, access or Access(), best_of, 100_000).app()
        return stack.enter_context(serving(app))

    with ExitStack() as stack:
        yield start


@pytest.fixture(scope="package")
def http():
    with httpx2.Client(timeout=60, limits=httpx2.Limits(max_keepalive_connections=0)) as client:
        yield client


@pytest.fixture(params=[OpenAIAgent, AnthropicAgent], ids=["openai", "anthropic"])
def sdk_agent(request, http):
    return partial(request.param, http)


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def agent(request, sdk_agent):
    """Makes an agent on each SDK, streamed and not."""
    return partial(sdk_agent, stream=request.param)
