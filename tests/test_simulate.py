"""Playing a model on from the start of a log."""

from functools import cache
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest

import qmodel
from benchmarks import generated_worlds as worlds
from qmodel.model.flow import Factor, Term
from qmodel.model.storage import save_model

STORED = Path(__file__).parent / "stored" / "format-1"


def tank_log(seed=0, rows=6000):
    return pd.DataFrame(worlds.tank(0, seed, rows, noise=0)[0])


def thermostat_log(seed=0, rows=4000):
    return pd.DataFrame(worlds.thermostat(seed, rows)[0])


def ball_log(heights=(1.0, 1.3, 0.8, 1.2, 1.1, 0.9), rows=500):
    log = []
    for episode, height in enumerate(heights):
        speed = 0.0
        for row in range(rows):
            log.append((episode, row / 100, height, speed))
            if height <= 0 and speed < 0:
                height, speed = 0.0, -0.9 * speed
            height, speed = height + speed / 100 - 9.8 / 100**2 / 2, speed - 9.8 / 100
    return pd.DataFrame(log, columns=["episode", "time", "height", "speed"])


def spring_log(start=0.0, rows=3000):
    time = start + np.arange(rows) / 50
    return pd.DataFrame({"time": time, "x": np.exp(-0.03 * time) * np.cos(2 * time)})


def washer_log(seed=0):
    steps = [("idle", 30), ("fill", 20), ("wash", 50), ("spin", 15)] * 12
    return pd.DataFrame({"step": [step for step, rows in steps for _ in range(rows)]})


@cache
def learned(make):
    return qmodel.learn(make())


def start_of(log, names, rows=1):
    start = log.copy()
    start[names] = start[names].where(np.arange(len(log))[:, None].repeat(len(names), 1) < rows)
    return start


def error(played, log, name):
    return np.mean(np.abs(played[name] - log[name])) / np.ptp(log[name].to_numpy())


def what_if(seconds, step=0.1, actions=(), **start):
    log = pd.DataFrame({"time": np.arange(0, seconds, step), "action": ""})
    for time, action in dict(actions).items():
        log.loc[round(time / step), "action"] = action
    return log.assign(**{name: pd.Series([value]) for name, value in start.items()})


EMPTY = {"pump.on": 0, "tank.level": 0}


def test_a_tank_is_played_from_one_row_and_its_actions_with_its_hidden_valve():
    log = tank_log(1, 1500)
    played = qmodel.simulate(learned(tank_log), start_of(log, list(EMPTY)))
    assert list(played) == list(log) and list(played["action"]) == list(log["action"])
    assert (played["pump.on"] == log["pump.on"]).all() and error(played, log, "tank.level") < 0.005


@pytest.mark.parametrize("step", [0.02, 0.1, 1, 10])
def test_a_tank_stops_at_exactly_full_and_empty_however_the_rows_are_spaced(step):
    log = what_if(100, step, {10: "switch pump", 50: "press button"}, **EMPTY)
    level = qmodel.simulate(learned(tank_log), log)["tank.level"]
    assert level.max() == pytest.approx(tank_log()["tank.level"].max(), 1e-9)
    assert level[round(40 / step)] == level.max() and level[-1] == level.min() == 0


def test_a_given_switch_picks_the_mode():
    log = what_if(200, 1, temperature=20).assign(heater=[1] * 100 + [0] * 100)
    played = qmodel.simulate(learned(thermostat_log), log)
    assert (played["heater"] == log["heater"]).all()
    assert played["temperature"].argmax() == 99 and played["temperature"].max() > 24
    assert "far outside" in played.notes[-1]


def test_a_given_quantity_sets_off_the_guards():
    log = what_if(100, 1, heater=1).assign(temperature=20.5 + 2.5 * np.sin(np.arange(100) / 10))
    heater = qmodel.simulate(learned(thermostat_log), log)["heater"]
    crossed = (log["temperature"] > 22).idxmax(), (log["temperature"] < 19).idxmax()
    assert np.flatnonzero(np.diff(heater))[:2] + 1 == pytest.approx(crossed, abs=1)


def test_a_thermostat_keeps_between_its_thresholds_and_what_is_in_no_system_is_held():
    log = start_of(thermostat_log(1, 1000), ["heater", "temperature", "static"], 10)
    played = qmodel.simulate(learned(thermostat_log), log)
    assert (played["temperature"].min(), played["temperature"].max()) == pytest.approx(
        (19, 22), 0.01
    )
    assert (played["static"][10:] == log["static"][9]).all() and "'static'" in played.notes[1]


def test_a_ball_bounces_in_each_episode():
    log = ball_log((1.15, 0.95))
    start = log.copy()
    start.loc[log["time"] > 0.095, ["height", "speed"]] = np.nan
    assert error(qmodel.simulate(learned(ball_log), start), log, "height") < 0.01


def test_derivatives_come_from_the_given_rows_and_rows_may_be_uneven():
    log = spring_log(0.3, 1000)
    log = log[(log.index < 10) | (np.random.default_rng(0).random(1000) < 0.1)]
    assert error(qmodel.simulate(learned(spring_log), start_of(log, ["x"], 10)), log, "x") < 0.005


def test_categories_are_played_and_a_timer_counts_the_given_rows():
    log = washer_log()[:400]
    played = qmodel.simulate(learned(washer_log), start_of(log, ["step"], 40))
    assert list(played["step"]) == list(log["step"])


def test_an_unguarded_transition_fires_after_its_usual_time():
    model = qmodel.learn(washer_log())
    for transition in model.systems[0].transitions:
        transition.when = ()
    log = washer_log()[:400]
    assert list(qmodel.simulate(model, start_of(log, ["step"]))["step"]) == list(log["step"])


@pytest.mark.parametrize("power", [3, -1])
def test_a_flow_that_blows_up_stays_finite(power):
    model = qmodel.learn(spring_log(rows=800))
    for mode in model.systems[0].modes:
        terms = (Term(1e300, (Factor("x", power=power),)),)
        mode.flows["x"] = msgspec.structs.replace(mode.flows["x"], terms=terms)
    for x in (0, 1):
        assert np.abs(qmodel.simulate(model, what_if(10, x=x))["x"]).max() < 10


def test_a_model_of_format_1_is_played_by_its_rates():
    log, model = pd.read_csv(STORED / "trace.csv"), qmodel.load(STORED)
    assert not any(mode.flows for system in model.systems for mode in system.modes)
    played = qmodel.simulate(model, start_of(log, list(model.senses)))
    assert max(error(played, log, name) for name in model.senses) < 0.05


@pytest.fixture
def tank(tmp_path):
    save_model(learned(tank_log), tmp_path / "model.json")
    return tmp_path / "model.json"


def test_the_command_keeps_the_logs_headings_cells_and_order(command, tank):
    Path("if.csv").write_text(
        "time;Note;action;pump.on;tank.level [l]\n"
        "2025-01-06 00:00:40;;=pull;;\n"
        "2025-01-06 00:00:20;007;switch pump;;\n"
        "2025-01-06 00:00:00;;;0;0,5\n"
    )
    status, out, err = command("simulate", tank, "if.csv", "-o", "played.csv", "--ignore", "Note")
    assert (status, out) == (0, "Wrote played.csv\n") and "no effect of '=pull'" in err
    header, last, middle, first = Path("played.csv").read_text().splitlines()
    assert header == "time,Note,action,pump.on,tank.level [l]"
    assert first == "2025-01-06 00:00:00,,,0,0.5" and last.startswith(
        "2025-01-06 00:00:40,,'=pull,1"
    )
    assert middle.startswith("2025-01-06 00:00:20,007,switch pump,1,")


def test_the_command_destroys_nothing(command, refused, tank):
    what_if(2, **EMPTY).to_csv("if.csv", index=False)
    Path("notes.txt").write_text("Mine\n")
    for taken in ("if.csv", tank, "notes.txt"):
        assert "would lose" in refused("simulate", tank, "if.csv", "-o", taken)
    Path("real.csv").write_text(real := "time,tank.level\n0,1\n")
    for _ in range(2):
        assert command("simulate", tank, "if.csv", "-o", "real.csv").status == 0
    assert [path.read_text() for path in Path().glob("real-*.csv")] == [real]


def test_a_log_that_cannot_be_played_is_refused():
    noise = {"x": np.random.default_rng(0).normal(size=300)}
    with pytest.raises(qmodel.QModelError, match="no system"):
        qmodel.simulate(qmodel.learn(noise), noise)
    with pytest.raises(qmodel.QModelError, match="too many to play"):
        qmodel.simulate(learned(tank_log), what_if(1e9, 1e8, **EMPTY))
    with pytest.raises(qmodel.QModelError, match=r"lacks 'pump\.on'"):
        qmodel.simulate(learned(tank_log), what_if(1, **{"tank.level": 0}))


def test_a_log_with_no_start_begins_as_the_models_did_and_a_full_one_is_unchanged():
    log = what_if(30, 0.1, {1: "switch pump"}, **dict.fromkeys(EMPTY, np.nan))
    level = qmodel.simulate(learned(tank_log), log)["tank.level"]
    assert level[0] == 0 and level[-1] > 0
    for full in (tank_log(rows=50), qmodel.read(tank_log(rows=50))):
        level = qmodel.simulate(learned(tank_log), full)["tank.level"]
        assert list(level) == list(tank_log(rows=50)["tank.level"])


def test_an_action_starts_a_motion_that_is_never_seen_at_its_beginning():
    random, speed, running, rows = np.random.default_rng(0), 0.0, False, []
    for action in random.choice(["", "start", "stop"], 5000, p=[0.976, 0.014, 0.01]):
        running = action == "start" or (running and action != "stop")
        speed = np.clip(speed + (0.15 if running else -0.3), 0, 1.5)
        rows.append((action, round(speed + (speed > 0) * random.normal(0, 0.01), 2)))
    log = pd.DataFrame(rows, columns=["action", "speed"])
    played = qmodel.simulate(qmodel.learn(log), start_of(log, ["speed"]))
    assert error(played, log, "speed") < 0.03
