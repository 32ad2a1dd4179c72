import re

import pytest
from typer.testing import CliRunner

from midcourse.cli import app
from tests.standin import Fail, Say, answer


def check(server):
    result = CliRunner().invoke(app, ["check", "openai:model", "--base-url", server.url])
    return result.exit_code, re.sub(" +", " ", result.output)


@pytest.mark.parametrize(("logprobs", "method", "shown"), [(True, "logprobs", "yes"), (False, "sampling", "no")])
def test_a_sound_verifier_passes(server, logprobs, method, shown):
    server.script(lambda request: answer(request, "B" if "Error" in request.prompt else "S", logprobs=logprobs))
    code, output = check(server)
    assert code == 0
    for line in (f"Method: {method}", f"Logprobs: {shown}", "Good above bad: 3 of 3", "Latency: "):
        assert line in output


@pytest.mark.parametrize(
    ("reply", "said"),
    [("S", "Good above bad: 0 of 3"), (Say("Well, well."), "No score: off_scale"), (Fail(503, "Loading."), "Loading.")],
)
def test_an_unsound_verifier_fails_and_says_why(server, reply, said):
    server.script(reply)
    code, output = check(server)
    assert (code, said in output) == (1, True)
