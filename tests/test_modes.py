"""Modes, flows and resets are found in generated hybrid automata, and none in what only drifts."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.signal import lfilter

import qmodel
from benchmarks.generated_automata import AUTOMATA, noisy, run
from qmodel.arrays import changes, table
from qmodel.learning.flows import find_jumps, fit_flows, fit_resets
from qmodel.learning.modes import find_modes, split_states
from qmodel.learning.noise import view
from qmodel.model.flow import Factor, Flow, Term
from qmodel.model.likelihood import costs, decode, gain, smooth
from qmodel.model.model import Mode
from qmodel.model.words import flow_text
from qmodel.trace.trace import Trace


@cache
def played(name, seed=0):
    return run(AUTOMATA[name], episodes=6, seed=seed)


def log(**columns):
    rows = np.arange(len(next(iter(columns.values()))))
    return Trace(rows / 10, {name: np.array(x, float) for name, x in columns.items()}, rows == 0)


def found_in(trace):
    """With no trends to start from."""
    names = [name for name in trace.variables if name not in ("u", "mode")]
    trends = dict.fromkeys(names, np.zeros(len(trace), int))
    return find_modes(trace, trends, [name for name in trace.variables if name == "u"])


def truth(trace):
    return trace.variables["mode"].astype(int)


def assert_same_modes(found, true, share):
    counts = table(found, true)
    assert counts.shape[0] == counts.shape[1]
    assert len(set(counts.argmax(axis=1))) == len(counts)
    assert counts.max(axis=1).sum() > share * len(true)


def texts(flows):
    return [flow_text(name, flow) for mode in flows for name, flow in mode.items()]


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize(
    "name", ["two-stage heater", "converter", "two masses", "driven", "brief", "harvest"]
)
def test_modes_are_found_and_then_told_in_another_log(name, noise):
    trace, other = (noisy(played(name, seed), noise, seed) for seed in (0, 1))
    [(variables, mode)] = found_in(trace)
    assert variables == AUTOMATA[name].seen.split()
    assert_same_modes(mode, truth(trace), 0.97)
    flows = fit_flows(trace, variables, (), ["u"] * ("u" in trace.variables), mode)
    modes = [Mode(id=str(at), flows=each) for at, each in enumerate(flows)]
    assert_same_modes(decode(costs(other, modes), other.first), truth(other), 0.97)


@pytest.mark.parametrize("name", ["pendulum", "van der Pol", "bouncing height", "sawtooth"])
def test_curves_and_resets_are_no_modes(name):
    [(_, mode)] = found_in(played(name))
    assert not mode.any()


def test_the_rise_and_fall_of_a_noisy_wave_are_no_modes():
    [(_, mode)] = found_in(noisy(log(x=np.sin(np.arange(4000) / 16)), 0.03))
    assert not mode.any()


def test_what_only_drifts_is_in_no_group():
    steps = np.random.default_rng(0).normal(size=(3, 3000))
    smooth = np.convolve(steps[2].cumsum(), np.hanning(40), "valid")[:2500]
    assert found_in(log(noise=steps[0, :2500], walk=steps[1, :2500].cumsum(), smooth=smooth)) == []


def test_an_input_that_differs_by_episode_joins_the_group_and_adds_no_mode():
    [(variables, mode)] = found_in(trace := played("forced"))
    assert variables == ["x", "force"]
    assert_same_modes(mode, truth(trace), 0.97)


@pytest.mark.parametrize("noise", [0, 0.01])
def test_unrelated_quantities_are_apart(noise):
    one, other = played("thermostat"), played("brief")
    walk = np.random.default_rng(0).normal(size=len(one) + 99).cumsum()
    drift = np.convolve(walk, np.hanning(100), "valid")
    columns = {"a": one.variables["x"], "b": other.variables["x"], "drift": drift}
    both = noisy(replace(one, variables=columns), noise)
    assert [group.variables for group in found_in(both)] == [["a"], ["b"]]


@pytest.mark.parametrize("fault", ["blanks", "sentinels", "repeated rows"])
def test_untidy_readings_give_the_same_modes(fault):
    trace, random = played("two-stage heater"), np.random.default_rng(0)
    x, chance = trace.variables["x"], random.random(len(trace))
    x = {
        "blanks": np.where(chance < 0.02, np.nan, x),
        "sentinels": np.where(chance < 0.005, -999, x),
        "repeated rows": x[np.arange(len(x)) // 3 * 3],
    }[fault]
    [(_, mode)] = found_in(replace(trace, variables={"x": x}))
    assert_same_modes(mode, truth(trace), 0.96)


def remembering(rows, memory=0.9, seed=0):
    fresh = np.random.default_rng(seed).normal(0, (1 - memory**2) ** 0.5, rows)
    return lfilter([1], [1, -memory], fresh)


def correlated(x, seed=0):
    return x + 0.02 * np.ptp(x) * remembering(len(x), seed=seed)


def gauge(x, seed=0):
    return np.round((x - x.min()) / np.ptp(x) * 8) * np.ptp(x) / 8 + x.min()


@pytest.mark.parametrize("order", [0, 1, 2])
@pytest.mark.parametrize("width", [1, 5, 40])
def test_the_gain_is_that_of_noise_with_a_memory(order, width):
    smoothed = smooth(np.diff(remembering(200_000), order), order, width, 0)
    assert gain(order, width, 1, 0.9) == pytest.approx(smoothed.std(), rel=0.05)


def test_the_size_and_the_memory_of_noise_are_measured_between_turns():
    trace = played("rooms")
    x = trace.variables["a"]
    seen = view(replace(trace, variables={"a": correlated(x)}), "a", 1)
    assert seen.noise == pytest.approx(0.02 * np.ptp(x), rel=0.2)
    assert seen.memory == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("sensor", [correlated, gauge])
@pytest.mark.parametrize("name", ["rooms", "converter", "brief"])
def test_a_poor_sensor_gives_the_same_modes(name, sensor):
    trace, names = played(name), AUTOMATA[name].seen.split()
    read = {each: sensor(trace.variables[each], seed) for seed, each in enumerate(names)}
    [system] = qmodel.learn(replace(trace, variables=read)).systems
    assert system.variables == names
    mode = decode(costs(replace(trace, variables=read), system.modes), trace.first)
    assert_same_modes(mode, truth(trace), 0.95)


def test_what_drifts_has_no_modes_through_a_poor_sensor():
    walks = np.random.default_rng(0).normal(size=(2, 6000)).cumsum(axis=1)
    slow = np.convolve(walks[1], np.hanning(200), "valid")
    for x in (walks[0], slow):
        assert found_in(log(x=correlated(x))) == found_in(log(x=gauge(x))) == []


def test_gears_are_multiples():
    random = np.random.default_rng(0)
    gear = random.integers(0, 4, 150).repeat(20)
    rpm = 1800 + 500 * np.sin(random.normal(0, 0.6, len(gear)).cumsum())
    trace = log(speed=(np.array([0, 0.013, 0.021, 0.03])[gear] * rpm).round(), rpm=rpm)
    [(variables, mode)] = found_in(trace)
    assert_same_modes(mode, gear, 0.99)
    assert "speed = 0.021 rpm" in texts(fit_flows(trace, variables, (), (), mode))


@pytest.mark.parametrize("fast", [0.05, 0.1])
def test_a_state_is_split_only_if_it_hides_two_rates(fast):
    rates = [fast if visit % 3 else 0.05 for visit in range(24)]
    legs = [leg for rate in rates for leg in (np.arange(2, 9, rate), np.arange(9, 2, -0.08))]
    lengths = list(map(len, legs))
    state = (np.arange(len(legs)) % 2).repeat(lengths)
    hidden = split_states(noisy(log(level=np.concatenate(legs)), 0.01), ["level"], state)
    assert not hidden[state == 1].any()
    hurried = (np.array(rates) > 0.05).repeat(lengths[::2]).astype(int)
    assert_same_modes(hidden[state == 0], hurried, 0.99)


def test_the_equations_are_found_though_the_boundaries_are_off():
    trace = played("switched spring")
    assert texts(fit_flows(trace, ["x"], (), (), np.roll(truth(trace), 3))) == [
        "x'' = -9 x - 0.3 x'",
        "x'' = 3 - 20 x - 0.6 x'",
    ]


def test_a_rate_is_found_though_it_stops_at_a_brim():
    mode, level = (np.arange(2000) // 200) % 2, [0.0]
    for pump in mode[1:]:
        level.append(np.clip(level[-1] + (0.25 if pump else -0.04), 0, 10))
    flows = fit_flows(log(level=level, pump=mode), ["level"], ["pump"], (), mode)
    assert texts(flows) == ["pump stays at 0", "level -0.4/s", "pump stays at 1", "level +2.5/s"]


def test_a_mode_of_one_row_or_of_none_has_a_flow():
    mode = np.where(np.arange(100) == 50, 2, 0)
    trace = log(x=np.cumsum(1 + mode), never=np.full(100, np.nan), still=np.ones(100))
    flows = fit_flows(trace, list(trace.variables), (), (), mode)
    said = [flow_text("x", each["x"]) for each in flows]
    assert said == ["x +10/s", "x has no trend", "x +30/s"]
    assert np.isfinite(costs(trace, [Mode(id="", flows=each) for each in flows])).all()


def test_a_jump_is_a_reset_and_a_kink_is_none():
    trace = played("sawtooth")
    [flows], rows = fit_flows(trace, ["x"], (), (), truth(trace)), find_jumps(trace, "x")
    assert list(rows) == list(np.flatnonzero(np.roll(trace.variables["x"] > 1.5, 1) & ~trace.first))
    [reset] = fit_resets(trace, flows, flows, rows)
    assert (reset.derivative, reset.gain, round(reset.offset, 2)) == (0, 0, 0)

    trace = played("thermostat")
    off, on = fit_flows(trace, ["x"], (), (), truth(trace))
    rows = np.flatnonzero(changes(truth(trace)) & (truth(trace) == 1) & ~trace.first)
    assert fit_resets(trace, off, on, rows) == ()


def test_a_bounce_resets_the_velocity():
    trace = played("bouncing height")
    [flows] = fit_flows(trace, ["x"], (), (), truth(trace))
    rows = np.flatnonzero(np.roll(trace.variables["x"] < 0, 1) & ~trace.first)
    [reset] = fit_resets(trace, flows, flows, rows)
    assert (reset.derivative, round(reset.gain, 2), round(reset.offset, 2)) == (1, -0.85, 0)


def test_causal_costs_use_no_later_row_and_a_missing_value_costs_nothing():
    trace = noisy(played("thermostat"), 0.02)
    trace.variables["x"][300:305] = np.nan
    modes = [Mode(id="", flows=each) for each in fit_flows(trace, ["x"], (), (), truth(trace))]
    whole = costs(trace, modes, causal=True)
    assert whole[250:300].all() and not whole[300:305].any()
    for rows in (200, 302, 306):
        assert costs(trace.rows(0, rows), modes, causal=True) == pytest.approx(whole[:rows])


def test_flows_in_words():
    terms = Term(1.4), Term(-2, (Factor("x"),)), Term(1, (Factor("x", 1), Factor("y", power=2)))
    assert flow_text("x", Flow(2, terms, 1)) == "x'' = 1.4 - 2 x + x' y^2"
    assert flow_text("x", Flow(1, (Term(-1, (Factor("x", power=-1),)),), 1)) == "x' = -1 / x"
    assert flow_text("x", Flow(1, (Term(2.5),), 1), "steps") == "x +2.5/step"
