"""Goals: comparisons joined by commas."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qmodel.errors import QModelError
from qmodel.planning.goal import OPERATORS, Comparison, met, parse_goal

seeded = settings(max_examples=200)
words = st.text("ab.1 ,<>=!≥'\"\n-é", max_size=8).filter(lambda s: not {'"', "'"} <= set(s))
comparisons = st.builds(Comparison, words, st.sampled_from(list(OPERATORS)), words)
numbers = st.floats(allow_nan=False)


@seeded
@given(st.lists(comparisons, min_size=1, max_size=4), st.sampled_from([",", ", ", "  ,\t"]))
def test_a_goal_reads_back_as_it_was_written(goal, comma):
    assert parse_goal(comma.join(map(str, goal))) == tuple(goal)


@seeded
@given(st.text("ab1 ,<>=!≤'\"\n", max_size=16) | st.text(max_size=16))
def test_any_text_is_a_goal_or_is_refused_in_a_line(text):
    try:
        goal = parse_goal(text)
    except QModelError as error:
        assert len(str(error).splitlines()) == 1
    else:
        assert goal and parse_goal(", ".join(map(str, goal))) == goal


@seeded
@given(numbers, st.sampled_from(list(OPERATORS)), numbers)
def test_numbers_compare_as_numbers(value, sign, threshold):
    goal = parse_goal(f"x{sign}{threshold!r}")
    assert met(goal, {"x": value}) == OPERATORS[sign](value, threshold)
    assert not met(goal, {"x": math.nan})


def test_other_spellings():
    assert met(
        parse_goal("tap on == on, level ≥ −2, mode ≠ off"),
        {"tap on": 1.0, "level": -2.0, "mode": "eco"},
    )


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ("", "not a comparison"),
        ("level => 3", "not a comparison"),
        ("1 < level < 3", "not a comparison"),
        ("levl > 3", "Did you mean 'level'"),
        ("level > high", "holds numbers"),
        ("level = nan", "holds numbers"),
        ("mode > 3", "holds text"),
    ],
)
def test_mistakes_are_named(goal, message):
    with pytest.raises(QModelError, match=message):
        met(parse_goal(goal), {"level": 1.0, "mode": "eco"})
