"""Rules for one variable: what is planted is recovered, and nothing else."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qmodel.errors import QModelError
from qmodel.perception.space import Categories, Condition
from qmodel.rules import target
from qmodel.rules.counting import holds
from qmodel.rules.target import accuracy, target_rules
from qmodel.trace.read import read_log
from tests.recounting import assert_recounts, untidy_trace

ROWS = 10_000


@pytest.fixture
def random():
    return np.random.default_rng(7)


@pytest.fixture
def log(random):
    return {name: random.random(ROWS) for name in "abcdef"}


def bounds(rule):
    return {test.variable: (test.region.low, test.region.high) for test in rule.conditions}


def near(low=-np.inf, high=np.inf):
    return pytest.approx((low, high), abs=0.015)


@pytest.mark.parametrize("noise", [0, 0.15])
@pytest.mark.parametrize("sample", [target.SAMPLE, 4000])
def test_a_planted_rule_is_the_only_one(log, random, noise, sample, monkeypatch):
    monkeypatch.setattr(target, "SAMPLE", sample)
    inside = (log["a"] > 0.4) & (log["c"] < 0.7) & (log["e"] > 0.2) & (log["e"] < 0.65)
    trace = read_log({**log, "y": inside ^ (random.random(ROWS) < noise)})
    (rule,) = target_rules(trace, "y").rules
    assert bounds(rule) == {"a": near(low=0.4), "c": near(high=0.7), "e": near(0.2, 0.65)}
    assert 1 in rule.outcome.region and rule.deadline == 0
    assert rule.support == holds(trace, rule.conditions).sum()


def test_two_causes_are_ranked_by_weighted_relative_accuracy(log):
    y = (log["a"] > 0.8) | ((log["b"] < 0.3) & (log["c"] < 0.3))
    rules = target_rules(read_log({**log, "y": y}), "y").rules
    assert [accuracy(rule) for rule in rules] == sorted(map(accuracy, rules), reverse=True)
    assert [bounds(rule) for rule in rules if 1 in rule.outcome.region] == [
        {"a": near(low=0.8)},
        {"b": near(high=0.3), "c": near(high=0.3)},
    ]


def test_it_finds_what_no_column_shows_alone(log):
    rules = target_rules(read_log({**log, "y": (log["b"] > 0.5) ^ (log["d"] > 0.5)}), "y").rules
    assert len(rules) == 2
    assert all(bounds(rule).keys() == {"b", "d"} and rule.probability == 1 for rule in rules)


def test_a_continuous_target_is_cut_where_the_others_tell_it_apart(log, random):
    y = 10 * (log["a"] > 0.7) + 4 * random.random(ROWS)
    best = target_rules(read_log({**log, "y": y}), "y").rules[0]
    assert bounds(best) in ({"a": near(low=0.7)}, {"a": near(high=0.7)})
    assert best.probability > 0.99


def test_categories_are_tested_as_sets(log, random):
    colour = random.choice(["blue", "green", "grey", "red"], ROWS)
    y = np.where(np.isin(colour, ["blue", "red"]) & (log["a"] < 0.5), "fail", "pass")
    best = target_rules(read_log({**log, "colour": colour, "y": y}), "y").rules[0]
    assert Condition("colour", Categories(("blue", "red"))) in best.conditions
    assert "fail" in best.outcome.region and best.probability == 1


def test_the_delay_after_an_action_is_learned(log, random):
    rung = random.random(ROWS) < 0.01
    columns = {**log, "action": np.where(rung, "ring", ""), "y": np.roll(rung, 12)}
    best = target_rules(read_log(columns), "y").rules[0]
    assert best.conditions == (Condition("action", Categories(("ring",))),)
    assert 12 < best.deadline <= 13 and best.probability > 0.98


def test_units_change_only_the_thresholds(log):
    y = (log["a"] > 0.4) & (log["b"] < 0.7)
    plain, scaled = (
        read_log({**log, "a": log["a"] * unit + offset, "y": y})
        for unit, offset in [(1, 0), (1e-3, 5e3)]
    )
    rows = [holds(t, target_rules(t, "y").rules[0].conditions) for t in (plain, scaled)]
    assert np.array_equal(*rows) and np.array_equal(rows[0], y)


def test_noise_gives_no_rule(log):
    assert target_rules(read_log(log), "a").rules == []


@pytest.mark.parametrize("seed", range(3))
def test_independent_random_walks_give_no_rule(seed):
    walks = np.random.default_rng(seed).normal(size=(8, 20_000)).cumsum(axis=1)
    assert target_rules(read_log(dict(zip("abcdefgh", walks, strict=True))), "a").rules == []


def test_a_drifting_cause_is_told_from_the_other_drifts(random):
    walks = dict(zip("abcde", random.normal(size=(5, ROWS)).cumsum(axis=1), strict=True))
    y = walks["c"] + random.normal(size=ROWS) > np.median(walks["c"])
    (rule,) = target_rules(read_log({**walks, "y": y}), "y").rules
    assert bounds(rule).keys() == {"c"}


@settings(max_examples=15, deadline=None)
@given(st.integers(0, 10_000), st.integers(100, 300), st.sampled_from(["level", "mode", "valve"]))
def test_every_figure_equals_a_naive_recount(seed, rows, name):
    trace = untidy_trace(seed, rows)
    rules = target_rules(trace, name).rules
    assert_recounts(trace, rules)
    assert all(name not in [test.variable for test in rule.conditions] for rule in rules)


@pytest.mark.parametrize(
    ("name", "message"), [("sped", "Did you mean 'speed'"), ("flat", "never changes")]
)
def test_a_bad_target_is_refused(name, message):
    with pytest.raises(QModelError, match=message):
        target_rules(read_log({"speed": [1, 5, 2], "flat": [3, 3, 3]}), name)
