"""The learner on generated worlds whose truth is known."""

from functools import partial

import networkx as nx
import numpy as np
import pytest

import qmodel
from benchmarks import generated_worlds as worlds
from benchmarks.learning import score
from qmodel.model.words import conditions_text


def trend(state, variable):
    return state.values[variable].trend


def time_edges(system):
    states = {state.id: state for state in system.states}
    return [(states[t.source], states[t.target]) for t in system.transitions if t.action is None]


@pytest.fixture(scope="module")
def tank():
    return qmodel.learn(worlds.tank(31, noise=0.005)[0])


@pytest.mark.parametrize("kind", [41, 42])
def test_strangers_stay_out_of_two_machines(kind):
    model = qmodel.learn(worlds.workshop(kind)[0])
    assert [s.variables for s in model.systems] == [["pump", "level"], ["heater", "temperature"]]
    assert [s.actions for s in model.systems] == [["switch pump"], ["switch heater"]]
    assert all(4 <= len(system.states) <= 10 and not system.hidden for system in model.systems)


def test_another_agents_doings_make_no_system_and_enter_none():
    log, random = worlds.tank(32)[0], np.random.default_rng(0)
    pushed = (random.random(12_000) < 0.01) & (log["action"] == "")
    log["action"] = np.where(pushed, "push lamp by cat", log["action"])
    log["lamp.on"], log["pump.serial"] = np.cumsum(pushed) % 2, np.full(12_000, 7)
    log["pump.starts"] = np.cumsum(np.diff(log["pump.on"], prepend=0) > 0)
    [system] = qmodel.learn(log).systems
    assert system.variables == ["pump.on", "tank.level"]
    assert system.actions == ["press button", "switch pump"]
    assert system.context.objects == ("pump", "tank")
    assert [test.variable for test in system.context.holds] == ["pump.serial"]


def test_a_log_with_no_actions_gives_a_system():
    [system] = qmodel.learn(worlds.thermostat(3)[0]).systems
    assert system.variables == ["heater", "temperature"]
    assert {(s.values["heater"].region.low, trend(s, "temperature")) for s in system.states} == {
        (1, 1),
        (0, -1),
    }


def test_a_programmed_machine_is_one_system_that_follows_its_steps():
    system, share = score(partial(worlds.programmed, 34, rows=12_000))
    assert len(system.variables) >= 18 and len(system.states) <= 30 and share > 0.97


def test_parts_that_take_turns_are_one_program():
    system, share = score(worlds.lift)
    assert {"car.up", "door.open"} <= set(system.variables)
    assert share > 0.95 and len(system.states) <= 30


def test_a_flashing_lamp_doubles_no_step():
    log = worlds.programmed(35, rows=12_000)[0]
    lamp = (log["Q0"] | log["Q1"]) * (np.arange(12_000) // 6 % 2)
    [plain], [flashing] = (qmodel.learn(log | more).systems for more in ({}, {"lamp": lamp}))
    assert "lamp" in flashing.variables and len(flashing.states) == len(plain.states)


def test_a_step_number_is_a_code_and_no_quantity():
    log, step = worlds.programmed(35, rows=12_000)
    [system] = qmodel.learn(log | {"step": step * 10}).systems
    numbers = {state.values["step"].region for state in system.states if not state.inferred}
    assert {(one.low, one.high) for one in numbers} == {(n * 10, n * 10) for n in set(step)}


def test_a_motor_with_an_inrush_is_seen_to_come_to_rest():
    random, on, amps = np.random.default_rng(2), [], []
    for run, rest in random.integers([20, 100], [40, 300], (45, 2)):
        on += [0] * rest + [1] * run
        amps += [0] * rest + [*(1.8 * random.normal(1, 0.04, run) + 2.7 / 2.0 ** np.arange(run))]
    [system] = qmodel.learn({"run": np.array(on), "amps": np.round(amps, 1)}).systems
    idle = [state for state in system.states if 0 in state.values["run"].region]
    assert idle and all(0 in state.values["amps"].region for state in idle)


def test_a_thermostat_that_keeps_perfect_time_is_a_system():
    log, random = worlds.workshop(44)[0], np.random.default_rng(0)
    log["chiller"] = (np.arange(20_000) % 130 < 50) * 1
    log["brine"] = np.cumsum(np.where(log["chiller"], -0.08, 0.05)) + random.normal(0, 0.05, 20_000)
    assert ["chiller", "brine"] in [system.variables for system in qmodel.learn(log).systems]


def test_a_coarse_ball_gets_its_peak_and_no_shortcut():
    [system] = qmodel.learn(worlds.ball(2, every=7)[0]).systems
    height = partial(trend, variable="ball.height")
    [peak] = [state for state in system.states if "peak" in state.label]
    assert peak.inferred and not peak.rows
    edges = time_edges(system)
    assert {height(one) for one, other in edges if other is peak} == {1}
    assert {height(other) for one, other in edges if one is peak} == {-1}
    flying = [(a, b) for a, b in edges if height(a) > 0 and 0 in a.values["ball.held"].region]
    assert flying and all(b is peak or height(b) > 0 for _, b in flying)


def test_a_variable_that_really_jumps_is_left_alone():
    random, level = np.random.default_rng(0), []
    for _ in range(40):  # It fills by degrees, stands full, and is emptied at a stroke.
        level += [0] * random.integers(20, 40) + [*range(50)] + [50] * random.integers(20, 40)
    [system] = qmodel.learn({"level": np.array(level) / 7}).systems
    assert len(system.states) == 3 and not any(state.inferred for state in system.states)
    assert nx.is_strongly_connected(nx.DiGraph((a.id, b.id) for a, b in time_edges(system)))


def test_a_few_wrong_rows_add_no_state(tank):
    log, random = worlds.tank(31, noise=0.005)[0], np.random.default_rng(1)
    log["pump.on"][random.integers(12_000, size=40)] ^= 1
    log["tank.level"][random.integers(12_000, size=40)] = random.choice(log["tank.level"], 40)
    [system] = qmodel.learn(log).systems
    assert len(system.states) == len(tank.systems[0].states) and system.hidden


def test_a_process_a_thousand_times_slower_is_learned():
    fast, slow = qmodel.learn(worlds.slow_and_fast(1)[0]).systems
    times = [
        [t.duration.typical for t in system.transitions if t.action is None]
        for system in (fast, slow)
    ]
    assert slow.variables == ["sluice", "water"]
    assert times[0] == pytest.approx([0.9, 0.9], abs=0.15)
    assert times[1] == pytest.approx([1000, 1000], rel=0.1)


def test_a_transition_says_what_it_needs_of_another_system():
    log, random = worlds.workshop(43)[0], np.random.default_rng(0)
    asked = (random.random(20_000) < 0.01) & (log["action"] == "")
    served = np.flatnonzero(asked & (log["level"] > 8))
    log["action"] = np.where(asked, "press jug", log["action"])
    log["jug.pouring"] = np.isin(np.arange(20_000), served[:, None] + np.arange(6)) * 1
    log["jug.light"] = log["jug.pouring"]
    jug = next(system for system in qmodel.learn(log).systems if system.name == "jug")
    [pours] = [t for t in jug.transitions if t.action == "press jug" and t.source != t.target]
    [need] = pours.when
    assert need.variable == "level" and 40 in need.region and 0 not in need.region


def test_units_do_not_change_the_machine(tank):
    log = worlds.tank(31, noise=0.005)[0]
    log |= {"tank.level": log["tank.level"] * 1e-4 + 5e3, "time": log["time"] * 60}
    ours, theirs = qmodel.learn(log).systems[0], tank.systems[0]
    assert [state.rows for state in ours.states] == pytest.approx(
        [s.rows for s in theirs.states], abs=20
    )


def test_a_cut_that_decides_an_actions_outcome_makes_states():
    random, level, pump, door, rows = np.random.default_rng(0), 0.0, 0, 0, []
    for action in random.choice(["", "switch pump", "press door"], 20_000, p=[0.96, 0.02, 0.02]):
        pump ^= action == "switch pump"
        door = int(not door and level > 6) if action == "press door" else door
        level = min(max(level + (0.1 if pump else -0.1), 0), 10)
        rows.append((action, pump, level + 0.03 * random.normal(), door))
    log = dict(zip(["action", "pump", "level", "door"], zip(*rows, strict=True), strict=True))
    [system] = qmodel.learn({name: np.array(column) for name, column in log.items()}).systems
    shut = [state.id for state in system.states if 0 in state.values["door"].region]
    presses = [t for t in system.transitions if t.action == "press door" and t.source in shut]
    assert sum(t.count for t in presses if t.probability > 0.8) > 0.93 * sum(
        t.count for t in presses
    )
    assert len(system.states) <= 14 and not system.hidden


def relay(set_points, rise, fall, gap):
    """A heater that comes on `gap` under the set point, and goes off as far over it."""
    random, room, on, rows = np.random.default_rng(0), set_points[0], False, []
    for set_point in set_points:
        room += rise if on else -fall * random.uniform(0.8, 1.2)
        on = room < set_point - gap or (on and room <= set_point + gap)
        rows.append((set_point, room + random.normal(0, gap / 100), on))
    return dict(zip(["set point", "room", "heater"], np.array(rows, float).T, strict=True))


def guards(model):
    return {
        (conditions_text(each.when), each.delay)
        for system in model.systems
        for each in system.transitions
        if each.when and each.count > 9
    }


def test_a_steady_ramp_is_given_no_lag_for_a_rounder_threshold():
    found = guards(qmodel.learn(relay(np.full(4000, 2.0), 1.5, 0.2, 10)))
    assert found == {("room < -8", 0), ("room >= 12", 0)}


def test_a_guard_follows_a_set_point():
    set_points = np.repeat([20, 17, 22, 19, 22, 20, 17, 19, 20, 22, 17, 20], 500)
    found = [
        text.rsplit(" ", 1) for text, _ in guards(qmodel.learn(relay(set_points, 0.08, 0.04, 0.5)))
    ]
    expected = {'room - "set point" >=': 0.5, 'room - "set point" <': -0.5}
    assert {test: float(level) for test, level in found} == pytest.approx(expected, abs=0.03)
