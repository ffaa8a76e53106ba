"""The default method: what it finds, what it does not, and that its figures are true."""

import math
import tomllib
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import generated_logs as logs
from qmodel.agent.teacher import Script, teach
from qmodel.bundled import bundled
from qmodel.rules.search import find_rules
from qmodel.trace.derived import derive
from qmodel.trace.sample import excerpt
from qmodel.worlds.openarena import OpenArenaWorld

some = settings(max_examples=6)
seeds = st.integers(0, 10_000)


def recorded_walk(seed):
    folder = bundled("scenarios") / "openarena"
    options = tomllib.loads((folder / "scenario.toml").read_text())
    del options["world"]
    with OpenArenaWorld(**options) as world:
        rows = [row.values for row in teach(world, Script.read(folder / "teacher.txt"), seed)]
    names = ("in_forward", "in_back", "velocity", "acceleration")
    return logs.log(0.017, **{name: [row[name] for row in rows] for name in names})


@pytest.fixture(
    scope="module", params=[pytest.param(recorded_walk, marks=pytest.mark.game), logs.walk]
)
def walks(request):
    return request.param(71), request.param(72)


def test_a_walk_gives_a_short_list_that_holds_on_another_walk(walks):
    found = find_rules(walks[0])
    again = logs.recounted(found, walks[1])
    assert len(again) <= 40
    assert np.mean([rule.probability for rule in again]) >= 0.93
    assert all(rule.probability > rule.base_rate for rule in again)
    assert len(logs.plain(found)) >= 8
    assert logs.walking_topics(found) == {"forward", "back", "friction"}


def test_the_three_speeds_are_found_in_any_unit_and_through_noise(walks):
    for name, variant in logs.VARIANTS.items():
        assert logs.finds_speeds(find_rules, walks[0], *variant), name


def test_no_rule_is_implied_by_another(walks):
    def within(narrow, wide):
        return narrow.variable == wide.variable and wide.region.includes(narrow.region)

    for simple, other in permutations(find_rules(walks[0]).rules, 2):
        asks_less = all(any(within(n, w) for n in other.conditions) for w in simple.conditions)
        as_good = simple.deadline <= other.deadline and simple.probability >= other.probability
        assert not (asks_less and as_good and within(simple.outcome, other.outcome))


def untidy(seed):
    """A walk with episodes, an uneven clock, gaps, a category, an action and a position."""
    rng, walk = np.random.default_rng(seed), logs.walk(seed, 2500)
    velocity, forward = walk.variables["velocity"], walk.variables["in_forward"]
    time = np.cumsum(rng.choice([0, 0.016, 0.017, 0.02], len(walk), p=[0.02, 0.3, 0.4, 0.28]))
    variables = {
        "in_forward": forward,
        "in_back": walk.variables["in_back"],
        "x": np.where(rng.random(len(walk)) < 0.02, np.nan, np.cumsum(velocity)),
        "way": np.where(rng.random(len(walk)) < 0.02, np.nan, np.sign(velocity) + 1),
    }
    return replace(
        walk,
        time=time,
        variables=variables,
        first=walk.first | (rng.random(len(walk)) < 0.002),
        categories={"way": ("back", "none", "on")},
        actions={"press": np.flatnonzero(np.diff(forward) > 0) + 1},
    )


def naive_recount(trace, rule):
    """The support and the probability, by the definition and with none of qmodel's counting."""

    def holds(test, row):
        region = test.region
        if test.variable == "action":
            return any(row in trace.actions[action] for action in region.values)
        value = float(trace.variables[test.variable][row])
        if math.isnan(value):
            return False
        if test.variable in trace.categories:
            return trace.categories[test.variable][int(value)] in region.values
        above = value > region.low or (value == region.low and region.low_closed)
        return above and (value < region.high or (value == region.high and region.high_closed))

    def comes(row):
        for later in range(row + 1, len(trace)):
            if trace.first[later] or trace.time[later] - trace.time[row] >= rule.deadline:
                return False
            if holds(rule.outcome, later):
                return True
        return False

    rows = [row for row in range(len(trace)) if all(holds(t, row) for t in rule.conditions)]
    return len(rows), sum(holds(rule.outcome, row) or comes(row) for row in rows) / len(rows)


@some
@given(seeds)
def test_every_figure_equals_a_naive_recount(seed):
    trace = untidy(seed)
    found = find_rules(trace)
    assert found.rules
    for rule in found.rules:
        assert (rule.support, rule.probability) == naive_recount(found.extend(trace), rule)


def noisy_walk(seed):
    return logs.noisy(logs.walk(seed), "velocity", 4, seed)


@some
@given(
    st.sampled_from([(logs.walk, "velocity"), (noisy_walk, "velocity"), (logs.tank, "level")]),
    seeds,
    st.floats(1e-4, 1e4),
    st.floats(-1e6, 1e6),
    st.floats(1e-3, 1e3),
)
def test_other_units_change_the_result_only_by_the_conversion(case, seed, factor, offset, pace):
    make, name = case
    trace = make(seed)
    other = logs.altered(trace, name, lambda values: (values + offset) * factor)
    ours, theirs = find_rules(trace), find_rules(replace(other, time=trace.time * pace))
    back = np.array(logs.cuts(theirs, name)) / factor - offset
    assert back == pytest.approx(logs.cuts(ours, name), abs=1e-4)
    for a, b in zip(ours.rules, theirs.rules, strict=True):
        assert (a.support, a.probability) == (b.support, b.probability)
        assert b.deadline == pytest.approx(a.deadline * pace)


@pytest.mark.parametrize("options", [{}, {"flips": 0.03}, {"memory": 0.9, "lag": 5}], ids=str)
@pytest.mark.parametrize("shape", logs.SHAPES)
def test_a_planted_shape_is_recovered(shape, options):
    trace = logs.planted(logs.SHAPES[shape], 7, **options)
    found = find_rules(trace)
    assert logs.agreement(found, trace, logs.SHAPES[shape]) > 0.95
    # A variable is synthesised only where plain tests cannot do.
    joint = [name for name in found.derived if not name.startswith("rate(")]
    assert len(joint) == (shape not in ("threshold", "band", "box"))


def test_a_synthesised_variable_is_written_as_a_person_would():
    def made(shape):
        return list(find_rules(logs.planted(logs.SHAPES[shape], 8)).derived)

    assert made("linear relation") == ["a - 0.6*c"]
    assert made("disc") == ["length(a - 0.4, b + 0.3)"]
    assert made("distance") == ["length(a - c, b - d)"]


@pytest.mark.parametrize("options", [{}, {"lag": 1}, {"noise": 0.2}], ids=str)
def test_a_thermostat_is_cut_at_its_two_switching_temperatures(options):
    found = find_rules(logs.thermostat(0, **options))
    assert logs.cuts(found, "temperature") == pytest.approx([19, 22], abs=0.05)
    rises = [rule for rule in found.rules if rule.outcome.region.name == "above 0"]
    assert [(rule.conditions[0].variable, rule.outcome.variable[:16]) for rule in rises] == [
        ("heater", "rate(temperature")
    ]


@pytest.mark.parametrize("seconds", [1, 45, 600])
def test_a_planted_delay_is_the_deadline(seconds):
    (rule,) = logs.about(find_rules(logs.lamp(0, seconds)), "lamp")
    assert [test.region.values for test in rule.conditions] == [("press",)]
    assert (rule.deadline, rule.probability, rule.support) == (seconds + 0.5, 1, 25)


def test_a_linear_relation_that_holds_in_one_mode():
    rng = np.random.default_rng(0)
    x, other, error = rng.normal(size=(3, 4000))
    geared = logs.settings(rng, 4000, [0, 1], 50, 300)
    y = 3 * np.where(geared, x, other) + 2 + error / 20
    (rule,) = find_rules(logs.log(x=x, y=y, geared=geared)).rules
    assert [test.variable for test in rule.conditions] == ["geared"]
    assert (rule.outcome.variable, rule.outcome.region.name) == ("y - 3*x", "about 2")


@pytest.mark.parametrize(("categories", "value"), [({}, "0"), ({"flying": ("0", "up")}, '"0"')])
def test_a_state_that_lasts_a_fixed_time(categories, value):
    pauses = np.random.default_rng(0).integers(10, 200, 30)
    flying = np.concatenate([[0] * pause + [1] * 40 for pause in pauses] + [[0]])
    found = find_rules(replace(logs.log(flying=flying), categories=categories))
    (rule,) = found.rules
    assert rule.outcome.variable == f"became(flying, {value})" and 1 in rule.outcome.region
    assert (rule.deadline, rule.probability) == (40.5, 1) and rule.base_rate < 0.4
    assert found.spaces[rule.outcome.variable]


@pytest.mark.parametrize("seed", range(6))
def test_no_rule_says_that_a_value_is_itself(seed):
    key = np.repeat(np.arange(40) % 2, np.random.default_rng(seed).integers(3, 30, 40))
    rules = find_rules(logs.log(key=key, lamp=np.roll(key, 2))).rules
    assert [rule.outcome.variable for rule in rules] == ["lamp", "lamp"]


def test_a_control_that_is_set_only_three_times():
    power, heat = np.repeat([0, 100, 5, 70], [30, 190, 200, 180]), [20.0]
    for felt in logs.delayed(power, 15)[1:]:
        heat.append(heat[-1] + (20 + 0.4 * felt - heat[-1]) / 120)
    trace = logs.noisy(logs.log(power=power, heat=heat), "heat", 0.05)
    rules = find_rules(replace(trace, controls=frozenset(["power"]))).rules
    assert {rule.outcome.region.name for rule in rules} == {"above 0", "below 0"}
    assert all(rule.conditions[0].variable == "power" and 15 < rule.deadline < 45 for rule in rules)


def test_causes_rank_above_what_merely_goes_together():
    trace = logs.lamp(0, 5)
    mood = logs.settings(np.random.default_rng(0), len(trace), [0, 1], 5, 40)
    rules = find_rules(replace(trace, variables=trace.variables | {"a": mood, "b": mood})).rules
    assert len(rules) > 1 and rules[0].conditions[0].variable == "action"


def test_a_named_variable_takes_part_and_is_not_explained_by_its_own_parts():
    trace = logs.planted(lambda a, b, c, d: a * b > 0.5, 0)
    found = find_rules(derive(trace, {"area": "a * b"}))
    assert found.derived == {"area": "a * b"}
    assert logs.cuts(found, "area") == pytest.approx([0.5], abs=0.01)
    for rule in logs.about(found, "area"):
        assert "alarm" in [test.variable for test in rule.conditions]


@pytest.mark.parametrize("seed", range(10))
def test_noise_and_random_walks_give_no_rule(seed):
    assert find_rules(logs.noise(seed)).rules == []


def test_a_long_log_is_searched_in_part_and_counted_whole():
    trace = logs.walk(0, 120_000)
    found = find_rules(trace)
    assert logs.walking_topics(found) == {"forward", "back", "friction"}
    assert found.rules == logs.recounted(found, trace)
    part = excerpt(trace, 600)
    assert (len(part), part.first.sum(), part.time[-1]) == (600, 6, trace.time[-1])


def test_a_rule_is_found_among_thirty_columns_of_noise():
    trace = logs.planted(logs.SHAPES["threshold"], 0, rows=1500)
    rng = np.random.default_rng(1)
    wide = {f"n{place}": rng.normal(size=1500) for place in range(30)} | trace.variables
    found = find_rules(replace(trace, variables=wide))
    assert logs.agreement(found, replace(trace, variables=wide), logs.SHAPES["threshold"]) > 0.99
    assert {test.variable for rule in found.rules for test in rule.conditions} <= {"b", "alarm"}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [1, 2, 3, 10, 30])
def test_tiny_blank_and_constant_logs_give_no_rule(rows):
    rng = np.random.default_rng(rows)
    trace = logs.log(
        actions={"poke": np.array([0])},
        blank=np.full(rows, np.nan),
        fixed=np.ones(rows),
        real=rng.normal(size=rows),
        gappy=np.where(rng.random(rows) < 0.5, np.nan, rng.normal(size=rows)),
        coin=rng.integers(0, 2, rows),
    )
    found = find_rules(trace)
    assert found.rules == [] and not {"blank", "fixed"} & found.spaces.keys()
