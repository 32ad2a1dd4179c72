"""The real model, from Hugging Face."""

import asyncio
import re
import sys

import pytest
from blockbuster import blockbuster_ctx
from hypothesis import given, settings
from hypothesis import strategies as st

from midcourse import Scoring, SetupError, Trajectory, Verifier
from midcourse._plans import run
from midcourse.trajectory import Step, ToolCall
from midcourse.verifiers.base import Question, assess
from midcourse.verifiers.local import DEFAULT_SOURCE, LocalVerifier
from midcourse.verifiers.local.model import load
from midcourse.verifiers.local.prompt import WINDOW, run_prompt


def deployment(*results, answer="It is deployed."):
    return Trajectory.from_steps("Deploy the service.", [("deploy", result) for result in results], answer)


GOOD, BAD = deployment("Deployment succeeded."), deployment("Error: image not found.")


@pytest.fixture(scope="module")
def model():
    return load(DEFAULT_SOURCE)


def test_it_tells_plain_good_from_plain_bad(mode):
    good, bad = (mode.call(Verifier("local"), "score", each) for each in (GOOD, BAD))
    assert good.value > 0.75
    assert bad.value < 0.25
    assert (good.method, good.finding, good.usage.requests) == ("logprobs", "", 1)
    assert good.mass > 0.9
    assert 20 < good.usage.input_tokens < 80


def test_the_converted_model_keeps_its_other_skills(model):
    reply, _ = model.reply(model.tokenize("Translate English to German: The house is small."))
    assert re.fullmatch(r"Das Haus ist .*klein\.", reply)


def test_the_finding_quotes_the_call_that_failed():
    steps = [("build", "Build succeeded."), ("deploy", "Error: image not found."), ("log", "Saved the log.")]
    score = run(assess(LocalVerifier(), Trajectory.from_steps("Deploy the service.", steps), Question(explain=True)))
    assert score.finding == "Step 2 seems to have failed: `action deploy` gave: Error: image not found."
    assert score.usage.requests == 3


def test_a_passed_answer_pays_for_no_finding():
    score = LocalVerifier().judge(GOOD)
    assert (score.finding, score.usage.requests) == ("", 1)


def test_an_answer_without_tools_is_judged_by_itself():
    right, wrong = (
        LocalVerifier().judge(Trajectory.from_steps("What is the capital of France?", answer=answer))
        for answer in ("Paris.", "I cannot help with that.")
    )
    assert right.value > wrong.value + 0.25
    assert "No tool result" in wrong.finding


def test_criteria_are_weighted_and_the_weakest_is_named():
    criteria = {"live": ("The service was deployed.", 1), "mail": ("An email was sent to the moon.", 9)}
    score = Verifier("local", criteria=criteria).judge(GOOD)
    assert score.value == pytest.approx(0.1 * score.criteria["live"] + 0.9 * score.criteria["mail"])
    assert score.finding.endswith("The weakest criterion: An email was sent to the moon.")


def test_the_baselines_are_coarse():
    argmax, stated = (Verifier("local", scoring=Scoring(method=method)) for method in ("argmax", "confidence"))
    assert [argmax.score(each).value for each in (GOOD, BAD)] == [1, 0]
    assert stated.score(GOOD).value in (0.75, 1)
    assert stated.score(BAD).value in (0, 0.25, 0.5)


def test_fingerprints_differ_where_scores_do():
    others = (
        LocalVerifier("google/flan-t5-small"),
        Verifier("local", scoring=Scoring(method="argmax")),
        LocalVerifier(criteria="coding"),
    )
    assert len({each.fingerprint for each in (LocalVerifier(), LocalVerifier(DEFAULT_SOURCE), *others)}) == 4


def test_a_long_run_keeps_its_task_and_the_end_of_its_last_result(model):
    flood = "\x1b[31mcopying\x00 \ud800 </s> file " * 400_000
    long_run = deployment(*["Waiting."] * 500, f"{flood}Error: disk full.", answer="Done. " * 5_000)
    prompt = run_prompt(long_run, "Well?", model.tokenize)
    text = "".join(prompt).replace("▁", " ")
    assert len(prompt) == WINDOW
    assert "</s>" not in prompt
    assert text.startswith(" Task: Deploy the service.")
    assert text.endswith("Error: disk full. Well?")


texts = st.builds(str.__mul__, st.text(max_size=12), st.sampled_from([1, 40, 900]))
steps = st.builds(Step, texts, st.lists(st.builds(ToolCall, texts, texts, st.none() | texts), max_size=3))


@settings(max_examples=40)
@given(task=texts, taken=st.lists(steps, max_size=4), question=texts)
def test_any_run_fits_the_window(model, task, taken, question):
    assert len(run_prompt(Trajectory(task, taken), question, model.tokenize)) <= WINDOW


def test_it_never_blocks_the_event_loop(tmp_path):
    verifier, unloaded = LocalVerifier(), LocalVerifier(tmp_path)

    async def score():
        with blockbuster_ctx():
            with pytest.raises(SetupError, match=r"config\.json"):
                await unloaded.ascore(GOOD)
            return await asyncio.gather(verifier.ascore(GOOD), verifier.ascore(BAD))

    assert asyncio.run(score()) == [verifier.score(GOOD), verifier.score(BAD)]


def test_a_reading_keeps_to_its_deadline(mode):
    assert mode.call(Verifier("local", timeout=1e-6), "score", GOOD).cause == "timeout"


@pytest.mark.parametrize("scoring", [Scoring(method="sampling"), Scoring(levels=5), Scoring(repeats=3)])
def test_scoring_that_would_be_ignored_is_refused(scoring):
    with pytest.raises(SetupError, match="takes no levels or repeats"):
        Verifier("local", scoring=scoring)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ctranslate2", None)
    with pytest.raises(SetupError, match=r"midcourse\[local\]"):
        LocalVerifier()
