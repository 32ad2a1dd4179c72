import asyncio
import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


class Mode:
    """Calls `thing.name(...)` or awaits `thing.aname(...)`, so that one test covers both."""

    def __init__(self, is_async):
        self.is_async = is_async

    def call(self, thing, name, *args, **kwargs):
        if self.is_async:
            return asyncio.run(getattr(thing, f"a{name}")(*args, **kwargs))
        return getattr(thing, name)(*args, **kwargs)

    def invoke(self, graph, *args, **kwargs):
        return self.call(graph, "invoke", *args, **kwargs)

    def stream(self, graph, *args, **kwargs):
        async def collect():
            return [chunk async for chunk in graph.astream(*args, **kwargs)]

        return asyncio.run(collect()) if self.is_async else list(graph.stream(*args, **kwargs))


@pytest.fixture(params=["sync", "async"])
def mode(request):
    return Mode(request.param == "async")


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the recorded runs and tools in ../shared")
    return folder


@pytest.fixture(scope="session")
def model_server():
    """The base URL of a real OpenAI-compatible server."""
    return os.environ.get("MIDCOURSE_TEST_SERVER") or pytest.skip("set MIDCOURSE_TEST_SERVER to a model server's URL")


def pytest_addoption(parser):
    parser.addoption("--every-run", action="store_true", help="replay every recorded conversation, not a sample")
