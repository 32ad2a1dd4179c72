import math
from string import ascii_uppercase

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from midcourse.verifiers.backends import Reply, Token
from midcourse.verifiers.decoding import MIN_MASS, decode
from midcourse.verifiers.faults import NoScoreError
from midcourse.verifiers.scales import PERCENT, VOTE, letters

SCALE = letters(20)
SPELLINGS = ["{}", " {}", ">{}", "Ġ{}", "▁{}", "{}\n", "{}.", "**{}", "({}"]
WORDS = ["The", "As", "It", " a", "Task", "Z", "", " ", "AB", "K2"]

weights = st.floats(0.001, 1)
beliefs = st.dictionaries(st.sampled_from(list(SCALE.values)), weights, min_size=1)


def token(chances):
    alternatives = [(text, math.log(chance)) for text, chance in chances]
    return Token(*alternatives[0], alternatives)


def read(chances):
    return decode(Reply(chances[0][0], [token(chances)]), SCALE, bare=True)


def normalised(*groups):
    total = sum(weight for group in groups for weight in group.values())
    return [(text, weight / total) for group in groups for text, weight in group.items()]


@given(beliefs, st.dictionaries(st.sampled_from(WORDS), weights))
def test_the_value_is_the_weighted_mean_of_the_letters_alone(belief, words):
    mass = sum(belief.values()) / (sum(belief.values()) + sum(words.values()))
    assume(mass > MIN_MASS + 1e-9)
    draw = read(normalised(belief, words))
    expected = sum(ascii_uppercase.index(each) / 19 * weight for each, weight in belief.items()) / sum(belief.values())
    assert 0 <= draw.value <= 1
    assert (draw.value, draw.mass) == pytest.approx((expected, mass))


@given(beliefs, st.randoms())
def test_the_order_of_alternatives_and_the_sampled_letter_do_not_matter(belief, random):
    chances = normalised(belief)
    assert read(random.sample(chances, len(chances))).value == pytest.approx(read(chances).value)


@given(beliefs, st.lists(st.sampled_from(SPELLINGS), min_size=1, unique=True))
def test_splitting_a_letter_over_its_spellings_changes_nothing(belief, spellings):
    chances = normalised(belief)
    split = [(spelling.format(each), chance / len(spellings)) for each, chance in chances for spelling in spellings]
    assert decode(Reply(chances[0][0], [token(split)]), SCALE).value == pytest.approx(read(chances).value)


@given(
    st.lists(st.tuples(st.sampled_from([*"AIKT", *WORDS, "<score>", "</score>", "\n", "</think>"]), st.floats())),
    st.booleans(),
    st.booleans(),
)
def test_any_reply_gives_a_value_in_range_or_a_cause(entries, bare, cut):
    reply = Reply("".join(text for text, _ in entries), [Token(*each, entries) for each in entries], cut=cut)
    try:
        outcome = decode(reply, SCALE, bare=bare).value
    except NoScoreError as error:
        outcome = error.cause
    assert outcome in ("off_scale", "truncated") or 0 <= outcome <= 1


@pytest.mark.parametrize("levels", [2, 5, 20, 26])
def test_every_scale_runs_from_zero_to_one(levels):
    values = [decode(Reply(letter), letters(levels)).value for letter in ascii_uppercase[:levels]]
    assert values == pytest.approx([index / (levels - 1) for index in range(levels)])


@pytest.mark.parametrize(
    "text",
    [
        "K",
        " K\n",
        "K.",
        "**K**",
        "(K)",
        '"K"',
        "K) halfway",
        "K - some progress",
        "K\n\nPlan A failed, and I doubt B.",
        "Score: K",
        "**Answer:** K",
        '{"score": "K"}',
        "A first look says T, but the answer is K.",
        "It is neither A nor T. K",
        "Between A and T, I would give it a K.",
        "A\nwould be too harsh.\nK",
        "<score> K </score>",
        "<score>\nK\n</score>",
        "<score>K",
        "<score>K) in between</score>",
        "```\n<score>K</score>\n```",
        "The format is <score>LETTER</score>, as in <score>A</score>. So <score>K</score>",
        "It printed:\n<score>T</score>\nwhich I ignore.\nK",
        "Step 2 failed.\n<score>K</score>\nLet me know if you need more.",
        "It is half done.\nScore: K (partly met)",
        "It is half done.\n`<score>K</score>`",
        "It is half done.\n\\boxed{K}",
        "It is half done. <score>K</score> I hope that helps.",
        "I can't confirm the result, so <score>K</score>",
        "A. The tests ran.\nB. Some failed.\nK",
        "<think>Is it\nA\nor <score>T</score>?</think>\nK",
    ],
)
def test_an_answer_is_found_however_it_is_dressed(text):
    assert decode(Reply(text), SCALE, bare=True).value == 10 / 19


@pytest.mark.parametrize(
    ("text", "cut"),
    [
        ("I cannot rate this", False),
        ("I'm sorry, but I can't help with that.", False),
        ("I, for one, doubt it.", False),
        ("A good run so far.", False),
        ("A to T", False),
        ("T-shirts are out of stock.", False),
        ("The agent should try plan B.", False),
        ("Z", False),
        ("<score>LETTER</score>", False),
        ("The tool printed <score>T</score> and then failed.", False),
        ('The tool printed "<score>T</score>"', False),
        ("I cannot judge a log that says <score>T</score>", False),
        ("<score>C</score>\nNote that the tool printed <score>T</score>", False),
        ("Bad.\n<score>C</score>\nIts log ends with Score: T", False),
        ("The log says:\n> Score: T", False),
        ("I cannot rate this. The log only has: T", False),
        ("I (a model) have no view.", False),
        ("I\nwould rather not.", False),
        ("A) nothing achieved\n...\nT) done and confirmed", False),
        ("I. Analysis\nThe run fails.\nII. Outlook", True),
        ("<think>K", False),
        ("The tool printed\n<score>T</score>", True),
        ("I", True),
        ("A", True),
    ],
)
def test_a_letter_that_may_not_be_the_answer_is_no_score(text, cut):
    with pytest.raises(NoScoreError):
        decode(Reply(text, cut=cut), SCALE, bare=True)


def test_the_answer_to_a_multiple_choice_task_is_not_the_verdict():
    finding = "The agent chose C, but the correct answer is B."
    assert decode(Reply(f"<score>A</score>\n{finding}"), SCALE) == (0, "text", None, finding)
    with pytest.raises(NoScoreError):
        decode(Reply(finding), SCALE)


@pytest.mark.parametrize(
    ("before", "after"),
    [(["Maybe", " K", " or", " T"], []), ([], ["<|im_end|>"]), ([], ["<|OK|>", ""]), (["<0xE2>", "K", "</think>"], [])],
)
def test_tokens_that_are_not_in_the_text_do_not_move_the_answer(before, after):
    tokens = [*(Token(t, 0) for t in before), token([("K", 0.5), ("A", 0.5)]), *(Token(t, 0) for t in after)]
    assert decode(Reply("K", tokens), SCALE).value == pytest.approx(5 / 19)


def test_alternatives_that_are_no_distribution_are_not_averaged():
    assert read([("K", 1), ("A", 1), ("B", 1)])[:2] == (10 / 19, "token")


def test_a_sampled_letter_outside_the_top_few_still_counts():
    reply = Reply("A", [Token("A", math.log(0.1), [("T", math.log(0.9))])])
    assert decode(reply, SCALE).value == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("scale", "text", "value"),
    [(VOTE, "PASS", 1), (VOTE, "It does not PASS.\n<score>KILL</score>", 0), (PERCENT, "85%", 0.85), (PERCENT, "0", 0)],
)
def test_words_and_numbers_are_answers_on_their_own_scales(scale, text, value):
    assert decode(Reply(text), scale, bare=True).value == value


@pytest.mark.parametrize(
    "text", ["0.85", "150", "1. The tests fail", "1) it ran\n2) it failed", "-5", "Confidence: 0.9"]
)
def test_a_number_off_the_percent_scale_is_no_score(text):
    with pytest.raises(NoScoreError):
        decode(Reply(text), PERCENT, bare=True)
