"""The learner on the kinds of signal that real logs have."""

import numpy as np
import pandas as pd
import pytest

import qmodel
from benchmarks import generated_logs as logs
from benchmarks import generated_worlds as worlds
from benchmarks.score import robustness
from benchmarks.score.measures import balanced
from benchmarks.score.task import follow

random = np.random.default_rng


def told(log, truth, what="state"):
    """The one system of a log, and how well its visits tell the truth."""
    model = qmodel.learn(log)
    [system] = model.systems
    found = follow(model, log, what)[system.name]
    return system, balanced((found, truth), (found, truth))


def test_a_rare_level_stays_apart_from_off_beside_a_far_higher_one():
    chance, stage = random(0), []
    for _ in range(6):
        stage += [0] * 9000 + [1] * 150 + [2] * 120 + [1] * 200 + [2] * 100
    stage = np.array(stage)
    power = np.choose(stage, [0, 117, 2770]) + chance.normal(size=len(stage)) * (stage > 0) * 9
    system, share = told({"power": power.round()}, stage)
    assert len(system.states) == 3 and share > 0.99


@pytest.mark.parametrize(("levels", "rows"), [([0, 9, 3, 14, 6], 200), ([340, 250], 40)])
def test_levels_that_are_each_seen_once_are_states(levels, rows):
    truth = np.repeat(levels, rows)
    noise = random(1).normal(0, np.diff(np.sort(levels)).min() / 8, len(truth))
    system, share = told({"x": truth + noise}, truth)
    assert len(system.states) == len(levels) and share > 0.98


def test_a_last_digit_makes_no_states_and_a_level_shows_through_it():
    chance, low = random(2), (np.arange(1200) // 300 == 2) * 1
    log = {
        "pressure": 0.33 * chance.normal(0, 0.8, 1200).round(),
        "flow": (32.2 - 1.3 * low + chance.normal(0, 0.35, 1200)).round(),
        "temperature": np.cumsum(chance.normal(0, 0.03, 1200)) + chance.normal(0, 0.1, 1200),
    }
    system, share = told(log, low, "mode")
    assert system.variables == ["flow"] and len(system.states) == 2 and share > 0.98


def test_a_change_in_several_sensors_is_one_system():
    truth = (np.arange(1500) // 500 == 1) * 1
    log = {name: 5 * truth + random(seed).normal(size=1500) for seed, name in enumerate("abc")}
    system, share = told(log, truth)
    assert len(system.variables) == 3 and len(system.states) == 2 and share > 0.99


def test_modes_may_differ_only_in_spread():
    rough = np.arange(6000) // 600 % 2
    system, share = told({"shake": random(3).normal(size=6000) * (1 + 3 * rough)}, rough, "mode")
    calm, wild = sorted(mode.flows["shake"].spread for mode in system.modes)
    assert share > 0.98 and wild / calm == pytest.approx(4, rel=0.15)


def test_an_angle_about_north_is_one_level():
    south = np.arange(5000) // 250 % 2
    system, share = told({"wind": (200 * south + random(4).normal(0, 12, 5000)) % 360}, south)
    assert len(system.states) == 2 and share > 0.99


def test_a_wave_rises_and_falls():
    wave = 50 + 20 * np.sin(np.arange(5000) / 16) + random(5).normal(0, 0.5, 5000)
    [system] = qmodel.learn({"flow": wave}).systems
    assert sorted(state.values["flow"].trend for state in system.states if state.rows) == [-1, 1]


def test_a_rest_of_few_rows_counts_for_as_long_as_it_lasts():
    time, amps, clock = [], [], 0
    for current, rows, step in [(4.7, 200, 15), (-4.7, 200, 15), (0, 3, 300)] * 12:
        time += [clock + step * row for row in range(rows)]
        amps, clock = amps + [current] * rows, clock + step * rows
    measured = amps + random(6).normal(0, 0.004, len(amps))
    system, share = told({"time": time, "amps": measured}, np.array(amps))
    assert len(system.states) == 3 and share > 0.99
    assert min(state.duration.typical for state in system.states) == pytest.approx(900, rel=0.02)


def test_a_gap_in_the_clock_is_no_visit():
    log = worlds.thermostat(1, 6000)[0]
    log["time"] = log["time"] + 50_000 * (log["time"] > 3000)
    [system] = qmodel.learn(log).systems
    assert max(state.duration.longest for state in system.states) < 200


@pytest.mark.parametrize("change", robustness.CHANGES, ids=lambda change: change.__name__)
def test_a_tank_stays_the_same_however_it_is_logged(change):
    chance = random(7)
    pump = logs.settings(chance, 5000, [0, 1], 30, 160)
    level = [0.0]
    for on in pump[1:]:
        level.append(min(max(level[-1] + (0.025 if on else -0.02), 0), 1))
    log = pd.DataFrame({"time": np.arange(5000) / 4, "switch": pump, "exact": level})
    log["quantity"] = log["exact"] + chance.normal(0, robustness.NOISE, 5000)
    [system] = qmodel.learn(change(log, chance).drop(columns="exact")).systems
    phases = ((s.values[system.variables[0]], s.values[system.variables[1]]) for s in system.states)
    assert sorted((on.region.low, it.trend) for on, it in phases) == [
        (0, -1),
        (0, 0),
        (1, 0),
        (1, 1),
    ]


def test_a_rules_cut_reaches_a_state_and_an_arrow():
    model = qmodel.learn(worlds.thermostat(3)[0])
    [system] = model.systems
    edges = [region.low for region in model.spaces["temperature"]]
    for arrow in system.transitions:
        [source] = [state for state in system.states if state.id == arrow.source]
        [test], span = arrow.when, source.values["temperature"].region
        heating = 1 in source.values["heater"].region
        cut = test.region.low if heating else test.region.high
        assert test.variable == "temperature" and cut == pytest.approx(
            22 if heating else 19, abs=0.1
        )
        assert cut in edges and cut == (span.high if heating else span.low)
    assert len(system.transitions) == 2


def test_a_switch_with_no_room_in_a_system_is_one_of_its_own():
    chance, rates = random(8), np.array([1, 2, 1.5, -2.5, -1.2, -0.8])
    which = np.where(chance.random(20_000) < 0.02, chance.integers(6, size=20_000), -1)
    on, level = np.cumsum(which[:, None] == np.arange(6), 0) % 2, [0.0]
    for flow in on[1:] @ rates:
        level.append(min(max(level[-1] + flow / 10, 0), 10))
    log = {f"tap{n}.on": on[:, n] for n in range(6)} | {"tank.level": level}
    model = qmodel.learn(log | {"action": [f"push tap{n}" if n >= 0 else "" for n in which]})
    for name in log:
        [system] = [system for system in model.systems if name in system.variables]
        assert sum(s.rows for s in system.states if s.values[name]) > 0.9 * len(level), name


def test_what_is_left_out_is_named_with_the_reason():
    log = worlds.workshop(45, rows=8000)[0] | {"hiss": random(9).normal(size=8000)}
    model = qmodel.learn(log | {"version": np.full(8000, 3)})
    assert {"light", "drift", "hiss", "version"} <= model.left_out.keys()
    assert "(only noise about one level): hiss" in qmodel.show(model)


def test_visits_cover_the_log_and_name_their_files(command, tmp_path):
    for seed, name in enumerate(["mon.csv", "tue.csv"]):
        pd.DataFrame(worlds.thermostat(seed, 2000)[0]).to_csv(name, index=False)
    command("learn", "mon.csv", "-o", "model")
    command("check", "model", "mon.csv", "tue.csv", "--visits", "visits.csv")
    visits, [system] = pd.read_csv("visits.csv"), qmodel.load("model").systems
    assert list(visits["first_row"]) == [1, *(visits["last_row"][:-1] + 1)]
    assert list(visits["file"]) == list(np.where(visits["first_row"] > 2000, "tue.csv", "mon.csv"))
    assert visits["duration"].sum() == 4000 == visits["last_row"].max()
    assert set(zip(visits["mode"], visits["state"], strict=True)) == {
        (s.mode, s.id) for s in system.states
    }
    assert command("check", "model", "mon.csv", "--visits", "tue.csv").status == 2
