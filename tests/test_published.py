"""The cluster and landmark methods. test_openarena.py tries them on the real game."""

from dataclasses import fields

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qmodel.errors import QModelError
from qmodel.perception.space import Categories, Condition, Interval
from qmodel.rules import published_effort
from qmodel.rules.cluster import cluster_rules
from qmodel.rules.landmark import landmark_rules
from qmodel.rules.published import Parameters
from qmodel.rules.related import related
from qmodel.trace.read import read_log
from tests.recounting import assert_recounts, untidy_trace

each_method = pytest.mark.parametrize("method", [cluster_rules, landmark_rules])


def timed(**columns):
    rows = len(next(iter(columns.values())))
    return read_log({"time": np.arange(rows) * 0.02, **columns})


@pytest.fixture(scope="module")
def fan():
    """A switch, a speed that follows it two rows later, and a door that has no part in it."""
    random = np.random.default_rng(2)
    switch, door = (np.repeat(np.arange(60) % 2, random.integers(30, 90, 60))[:3000] for _ in "ab")
    switch[2400:] = 0
    return timed(switch=switch, speed=np.roll(switch, 2) * 50.0, door=door)


def test_the_relation_goes_from_cause_to_effect(fan):
    assert related(fan)["speed"] == ["switch"]
    assert "speed" not in related(fan)["switch"]
    assert "switch" not in related(fan, Parameters(deadline=0.03))["speed"]


@each_method
def test_an_effect_is_certain_within_the_deadline(method, fan):
    found = {
        rule.deadline: rule.probability
        for rule in method(fan).rules
        if rule.outcome.variable == "speed" and 50 in rule.outcome.region
        if [(test.variable, 1 in test.region) for test in rule.conditions] == [("switch", True)]
    }
    assert found[0.11] == 1 and 0.9 < found[0] < 1


def test_every_generation_has_support_and_gain_and_is_pruned():
    parameters = Parameters(support=8, gain=0.1)
    trace = untidy_trace(3, 400)
    found, causes = cluster_rules(trace, parameters), related(trace, parameters)
    first = {rule.outcome for rule in found.rules if not rule.conditions}
    assert first == {Condition(n, region) for n, space in found.spaces.items() for region in space}
    assert max(len(rule.conditions) for rule in found.rules) >= 2
    for rule in (rule for rule in found.rules if rule.conditions):
        family = [other for other in found.rules if other.outcome == rule.outcome]
        parents = [other for other in family if other.conditions == rule.conditions[:-1]]
        assert rule.support >= 8
        assert rule.probability - min(parent.probability for parent in parents) >= 0.1
        assert {*causes[rule.outcome.variable]} & {
            rule.conditions[-1],
            rule.conditions[-1].variable,
        }
        assert [rule] == [
            other
            for other in family
            if (other.deadline, other.probability) == (rule.deadline, rule.probability)
            and set(other.conditions) <= set(rule.conditions)
        ]


@each_method
@settings(max_examples=12)
@given(seed=st.integers(0, 10_000), rows=st.integers(1, 150))
def test_every_figure_equals_a_naive_recount(method, seed, rows):
    trace = untidy_trace(seed, rows)
    assert_recounts(trace, method(trace, Parameters(support=5)).rules)


@each_method
def test_actions_and_categories_take_part(method):
    lit = np.repeat(np.arange(100) % 2, 25)
    action = np.where(np.diff(lit, prepend=0) > 0, "flip", "")
    rules = method(timed(action=action, lamp=np.where(np.roll(lit, 1), "lit", "dark"))).rules
    flip, on = Condition("action", Categories(("flip",))), Condition("lamp", Categories(("lit",)))
    assert ((flip,), on, 1) in [(r.conditions, r.outcome, r.probability) for r in rules]


def ramps(low, high, threshold):
    """A level that steps up and down by 1, and an alarm that sounds from `threshold` up."""
    level = np.repeat(np.tile(np.r_[low:high, high:low:-1], 8), 24)
    return timed(level=level, alarm=(level >= threshold).astype(int))


def test_the_ends_of_the_bin_that_another_variable_favours_are_landmarks():
    found = landmark_rules(ramps(1, 10, 9), Parameters(narrowing_gain=1))
    assert [region.low for region in found.spaces["level"] if region.dwell] == [0, 9, 11]


def test_narrowing_finds_a_threshold_that_no_bin_shows():
    trace = ramps(-4, 8, 4)
    found = landmark_rules(trace, Parameters(landmark_gain=1))
    sure = [
        rule.conditions[0].region
        for rule in found.rules
        if rule.outcome.variable == "alarm" and 1 in rule.outcome.region and rule.probability == 1
    ]
    assert sure and all(4 in region and 3 not in region for region in sure)
    assert Interval.point(sure[0].low) in found.spaces["level"]
    unnarrowed = landmark_rules(trace, Parameters(landmark_gain=1, narrowing_gain=1))
    assert len(unnarrowed.spaces["level"]) == 3


def test_a_cluster_beside_a_point_is_not_named_as_if_it_held_the_point():
    names = [r.name for r in cluster_rules(timed(v=[0] * 90 + [0.01, 30, 60, 90])).spaces["v"]]
    assert names == ["0", "from 0.01 up to 90", "90"]


def test_a_search_that_is_cut_short_says_so(monkeypatch, caplog):
    trace = untidy_trace(3, 400)
    full = cluster_rules(trace)
    assert not caplog.text
    monkeypatch.setattr(published_effort, "_GENERATION_RULES", 1)
    assert len(cluster_rules(trace).rules) < len(full.rules)
    assert "too rich to search in full" in caplog.text


@each_method
@pytest.mark.parametrize("limit", ["MOST_VALUES", "MOST_EFFORT"])
def test_a_log_past_a_limit_is_refused(method, limit, fan, monkeypatch):
    monkeypatch.setattr(published_effort, limit, 1000)
    with pytest.raises(QModelError, match=r"1,000.*\n.*--method regions"):
        method(fan)


@pytest.mark.parametrize("name", [field.name for field in fields(Parameters)])
@pytest.mark.parametrize("value", [-1, float("nan"), "3"])
def test_a_bad_parameter_is_named_with_its_default(name, value):
    with pytest.raises(QModelError, match=f"{name} must be .* default is"):
        Parameters(**{name: value})
