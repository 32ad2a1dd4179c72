import pytest

from tests.agents import agent, hand_built


@pytest.fixture(params=[agent, hand_built], ids=["middleware", "nodes"])
def build(request):
    return request.param
