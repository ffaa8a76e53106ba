"""Guards: planted ones come out with their thresholds, and chance gives none."""

import numpy as np
import pytest

from benchmarks import generated_logs as logs
from qmodel.model.words import conditions_text
from qmodel.perception.space import Categories, Condition, Interval
from qmodel.rules.guards import GuardSearch
from qmodel.trace.trace import ELAPSED, Trace


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def guard(trace, mode, source, target, shifts=0):
    """Of the transition between two values of `mode`, from all the trace's variables."""
    starts = np.flatnonzero(np.diff(mode, prepend=-1))
    modes, starts = mode[starts], np.append(0, starts[1:] + shifts)
    stops, here = np.append(starts[1:], len(mode)), modes == source
    fired = np.append(modes[1:], -1) == target
    return GuardSearch(trace, list(trace.variables)).of_time(starts[here], stops[here], fired[here])


def text(found):
    return conditions_text(sorted(found.when, key=lambda test: test.variable))


def both(trace, mode, **options):
    return [text(guard(trace, mode, a, b, **options)) for a, b in ((0, 1), (1, 0))]


def threshold(found):
    (test,) = found.when
    return test.region.low if np.isfinite(test.region.low) else test.region.high


def distractions(rng, rows, count=6):
    return {f"other{n}": logs.drift(rng, rows, 1 - 0.5**n) for n in range(1, count + 1)}


def thermostat(rng, rows=6000, lag=0, noise=0.0, weather=2.0):
    """The room as the controller reads it, and a heater that answers `lag` rows later."""
    outside = 8 + weather * logs.drift(rng, rows, 0.995)
    error, room, on, read, heater = rng.normal(0, noise, rows), 20.0, False, [], []
    for row in range(rows):
        read.append(room + error[row])
        felt = read[max(row - lag, 0)]
        heater.append(on := felt < 19 or (on and felt <= 22))
        room += 0.004 * (outside[row] - room) + 0.11 * on
    return np.array(read), np.array(heater, int)


@pytest.mark.parametrize("lag", [0, 1, 6])
@pytest.mark.parametrize("noise", [0, 0.2])
def test_a_thermostat_through_lag_and_the_noise_that_it_reads(rng, lag, noise):
    room, heater = thermostat(rng, lag=lag, noise=noise)
    trace = logs.log(10.0, **distractions(rng, len(room)), room=room)
    assert both(trace, heater) == ["room < 19", "room >= 22"]
    assert guard(trace, heater, 0, 1).delay == 10 * lag


@pytest.mark.parametrize("noise", [0, 0.02])
def test_a_threshold_beats_a_timer_and_a_later_twin_that_fit_as_well(rng, noise):
    room, heater = thermostat(rng, weather=0)
    room += rng.normal(0, noise, len(room))
    found = [guard(logs.log(room=room, twin=2 * room), heater, *way) for way in ((0, 1), (1, 0))]
    assert list(map(threshold, found)) == pytest.approx([19, 22], abs=noise)


def test_visits_whose_ends_are_off_and_a_few_that_are_wrong(rng):
    room, heater = thermostat(rng)
    shifts = rng.integers(-2, 3, np.count_nonzero(np.diff(heater)))
    shifts[::13] = -25
    trace = logs.log(room=room + rng.normal(0, 0.01, len(room)), **distractions(rng, len(room)))
    assert both(trace, heater, shifts=shifts) == ["room < 19", "room >= 22"]


def test_rows_so_coarse_that_the_room_has_turned_back(rng):
    room, heater = (series[::12] for series in thermostat(rng, 30_000))
    power = heater * rng.normal(2000, 20, len(room))
    found = [guard(logs.log(power=power, room=room), heater, *way) for way in ((0, 1), (1, 0))]
    assert list(map(threshold, found)) == pytest.approx([19, 22], abs=0.1)


def test_a_reset_that_destroys_the_crossing(rng):
    level, levels, rounds = 0.0, [], []
    for rate in rng.uniform(0.03, 0.08, 30):
        while level < 7.5:
            levels.append(level)
            level += rate
        level -= rng.uniform(4, 7)
        rounds.append(len(levels))
    stops = np.array(rounds[:-1])
    search = GuardSearch(logs.log(level=levels), ["level"])
    found = search.of_time(np.append(0, stops[:-1]), stops, np.ones(len(stops), bool))
    assert text(found) == "level >= 7.5"


def latched(on, off):
    """A switch that is set by one series of truths, and cleared by another."""
    last = np.maximum.accumulate(np.where(on | off, np.arange(len(on)), 0))
    return on[last].astype(int)


SHAPES = {
    "a - b": (lambda a, b: a - b, 0.4, 0.9),
    "a - 0.7*b": (lambda a, b: a - 0.7 * b, -0.3, 0.5),
    "abs(a)": (lambda a, b: abs(a), 0.5, 1.2),
    "length(a - 0.5, b + 0.3)": (lambda a, b: np.hypot(a - 0.5, b + 0.3), 0.8, 1.4),
}


@pytest.mark.parametrize("name", SHAPES)
def test_a_relation_or_a_distance_among_other_variables(rng, name):
    shape, low, high = SHAPES[name]
    a, b = (np.convolve(logs.drift(rng, 20_039, 0.9), np.hanning(40), "valid") for _ in "ab")
    a, b = a / a.std(), b / b.std()
    trace = logs.log(**distractions(rng, len(a)), a=a, b=b)
    found = guard(trace, latched(shape(a, b) > high, shape(a, b) < low), 0, 1)
    assert (text(found), found.derived) == (f"{name} >= {high}", {name: name})


def test_a_threshold_that_waits_for_a_switch(rng):
    level, door = logs.drift(rng, 30_000, 0.99), logs.settings(rng, 30_000, [0, 1], 20, 200)
    trace = logs.log(**distractions(rng, len(level)), level=level, door=door)
    found = guard(trace, latched((level > 0.6) & (door == 1), level < -0.5), 0, 1)
    assert text(found) == "door = 1 and level >= 0.6"


@pytest.mark.parametrize("lag", [0, 1])
def test_a_button_that_shows_for_one_row(rng, lag):
    button, stop = rng.random((2, 5000)) < 0.01
    mode = logs.delayed(latched(button, stop), lag)
    trace = logs.log(**distractions(rng, 5000), button=button)
    assert text(guard(trace, mode, 0, 1)) == "button = 1"


def test_a_programme_of_timed_steps(rng):
    lengths = np.column_stack([rng.integers(20, 300, 12), np.tile([61, 150], (12, 1))]).ravel()
    step = np.repeat(np.arange(36) % 3, lengths)
    filling = np.cumsum((step == 1) - 0.3 * (step == 0))
    trace = logs.log(0.5, level=filling, **distractions(rng, len(step)))
    assert guard(trace, step, 0, 1) is None
    assert guard(trace, step, 1, 2).when == (Condition(ELAPSED, Interval(30.5, low_closed=True)),)
    assert text(guard(trace, step, 2, 0)) == f"{ELAPSED} >= 75"


@pytest.mark.parametrize("visits", [6, 20, 200])
@pytest.mark.parametrize("spread", [(1, 200), (50, 300)], ids=str)
def test_random_switching_has_no_guard(rng, visits, spread):
    mode = np.repeat(np.arange(visits) % 2, rng.integers(*spread, visits))
    level = np.cumsum(2 * mode - 1)
    flow = mode * rng.normal(5, 0.1, len(mode))
    trace = logs.log(level=level, flow=flow, **distractions(rng, len(mode), 12))
    assert guard(trace, mode, 0, 1) is None and guard(trace, mode, 1, 0) is None


def precondition(trace, worked):
    rows = np.arange(1, len(trace))
    return GuardSearch(trace, list(trace.variables)).of_action(rows, worked[:-1])


def test_a_precondition_of_four_tests(rng):
    x, y, key, lit, other = (rng.integers(0, n, 3000) for n in (5, 3, 2, 2, 4))
    trace = logs.log(other=other, x=x, y=y, key=key, lit=lit, **distractions(rng, 3000))
    found = precondition(trace, (x == 1) & (y == 1) & (key == 1) & (lit == 0))
    assert text(found) == "key = 1 and lit = 0 and x = 1 and y = 1"
    assert precondition(trace, rng.random(3000) < 0.3) is None
    assert precondition(trace, np.ones(3000, bool)) is None


def test_a_precondition_on_categories_and_a_level_of_an_action_that_may_fail(rng):
    place, fuel = rng.integers(0, 5, 1500).astype(float), rng.uniform(0, 100, 1500)
    fuel[rng.random(1500) < 0.02] = np.nan
    variables = {"place": place, "fuel": fuel, "blank": np.full(1500, np.nan)}
    trace = Trace(np.arange(1500.0), variables, np.arange(1500) == 0, {"place": tuple("abcde")})
    found = precondition(trace, (place != 2) & (fuel >= 35) & (rng.random(1500) < 0.95))
    tests = {test.variable: test.region for test in found.when}
    assert tests.keys() == {"place", "fuel"} and tests["place"] == Categories(tuple("abde"))
    assert tests["fuel"].low == pytest.approx(35, abs=0.3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("names", [[], ["blank"], ["fixed", "gappy"]], ids=str)
def test_short_visits_and_nothing_to_test(rng, names):
    gappy = np.where(rng.random(60) < 0.5, np.nan, rng.normal(size=60))
    search = GuardSearch(logs.log(blank=np.full(60, np.nan), fixed=np.ones(60), gappy=gappy), names)
    starts = np.array([0, 1, 1, 3, 20, 21, 50])
    for fired in (starts < 0, starts < 1, starts < 50):
        assert search.of_time(starts, np.append(starts[1:], 60), fired) is None
        assert search.of_action(starts, fired) is None


def test_an_action_that_worked_only_where_the_sensor_was_blank_has_no_guard(rng):
    level, rows = rng.normal(size=200), np.arange(10, 200, 10)
    level[rows[0] - 1] = np.nan
    assert not GuardSearch(logs.log(level=level), ["level"]).of_action(rows, rows == rows[0])


def test_a_tank_that_runs_dry_is_empty_and_no_lower(rng):
    falls = [np.arange(top, 0, -3.0) for top in rng.uniform(40, 60, 20)]
    level = np.concatenate([np.append(fall, np.zeros(20)) for fall in falls])
    assert text(guard(logs.log(level=level), 1 * (level == 0), 0, 1)) == "level <= 0"
