"""The learner on generated worlds whose truth is known."""

from functools import partial

import networkx as nx
import numpy as np
import pytest

import qmodel
from benchmarks import generated_worlds as worlds
from benchmarks.learning import ideal_score, score
from qmodel.learning.parts import recombine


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


@pytest.mark.parametrize("latch", [False, True])
def test_a_hidden_valve_is_found_and_named(latch):
    system, share = score(partial(worlds.tank, 33, latch=latch))
    name = "set by close valve and open valve" if latch else "toggled by press button"
    assert [(hidden.name, hidden.values) for hidden in system.hidden] == [(name, 2)]
    assert share >= 0.98 and len(system.states) <= 16


@pytest.mark.parametrize(("size", "shows"), [(2, "lamp"), (3, "flash"), (4, "odds"), (4, "back")])
def test_a_hidden_dial_gets_as_many_values_as_it_has(size, shows):
    system, share = score(partial(worlds.dial, size, shows), seed=5)
    assert [hidden.values for hidden in system.hidden] == [size]
    assert share >= 0.98 and len(system.states) <= 3 * size


def test_a_dial_that_slips_is_told_nearly_as_well_as_by_the_true_model():
    world = partial(worlds.dial, 3, "lamp", fail=0.05)
    ideal = ideal_score(3, "lamp", 0.05, seed=5)
    assert ideal - 0.04 <= score(world, seed=5)[1] < 0.99


def test_a_slipping_dial_that_gates_a_quantity_keeps_all_its_positions():
    random = np.random.default_rng(1)
    action = random.choice(["", "select", "start"], 12_000, p=[0.88, 0.04, 0.08])
    worked = random.random(12_000) > 0.05
    position = np.cumsum(worked & (action == "select")) % 4
    on = np.cumsum(worked & (action == "start") & (position == 3)) % 2
    flow = np.convolve(on, 10 / 2.0 ** np.arange(9))[:12_000] + random.normal(0, 0.3, 12_000)
    [system] = qmodel.learn({"action": action, "pump.run": on, "pump.flow": flow}).systems
    assert [hidden.values for hidden in system.hidden] == [4]


@pytest.mark.parametrize("seed", range(3))
def test_chance_invents_nothing(seed):
    [system] = qmodel.learn(worlds.dial(3, "chance", seed)[0]).systems
    assert not system.hidden and len(system.states) == 2
    presses = [t.probability for t in system.transitions if t.action == "press button"]
    assert presses == pytest.approx([0.5] * 4, abs=0.1)


def test_a_large_machine_in_plain_sight_has_nothing_hidden():
    [system] = qmodel.learn(worlds.Machine.random(200, 200, 3).walk(8000)[0]).systems
    assert not system.hidden and len(system.states) <= 200


@pytest.mark.parametrize("episode", [20, None])
def test_a_machine_behind_few_outputs_is_recovered(episode):
    machine = worlds.Machine.random(24, 4, 3, kind=7)
    model = qmodel.learn(machine.walk(40_000, episode)[0])
    log, needed = machine.walk(5000, episode, seed=1)
    assert 24 <= len(model.systems[0].states) <= 27
    assert (-np.log2(qmodel.check(model, log).track.probability) - needed).mean() < 0.02


def test_a_programmed_machine_is_one_system_that_follows_its_steps():
    system, share = score(partial(worlds.programmed, 34, rows=12_000))
    assert len(system.variables) >= 18 and len(system.states) <= 30 and share > 0.97


def test_a_program_remembers_through_loops_what_decides_a_branch():
    system, share = score(worlds.washer)
    assert share > 0.99 and len(system.states) == 10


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


def test_a_long_step_is_told_from_pulses_of_the_same_output():
    log = [(0, "idle")] * 20 + [(1, "heat")] * 40 + ([(0, "hold")] * 5 + [(1, "hold")] * 3) * 7
    steam, truth = map(np.array, zip(*(log + [(2, "cool")] * 30) * 40, strict=True))
    assert score(lambda seed: ({"steam": steam}, truth))[1] > 0.99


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


def test_parts_recombine_to_the_whole(tank):
    [system] = tank.systems
    inflow, outflow = system.parts
    assert (inflow.actions, outflow.actions) == (["switch pump"], ["press button"])
    assert inflow.name.startswith("raising") and outflow.name.startswith("lowering")
    combined = recombine(system.parts)
    free = [s for s in system.states if not s.values["tank.level"].region.dwell and s.rows]
    fastest = max(abs(state.values["tank.level"].rate) for state in free)
    assert len(free) >= 4
    for state in free:
        pump = state.values["pump.on"].region
        one = next(s.id for s in inflow.states if s.values["pump.on"].region == pump)
        other = next(s.id for s in outflow.states if s.hidden == state.hidden)
        rate = state.values["tank.level"].rate
        assert combined[one, other]["tank.level"] == pytest.approx(rate, abs=0.15 * fastest)


def test_steps_that_never_push_at_once_are_no_parts():
    lengths = np.random.default_rng(0).integers(20, 30, 240)
    step = np.repeat(np.arange(240) % 4, lengths)
    level = np.zeros(len(step))
    for row in range(1, len(step)):
        level[row] = max(level[row - 1] + [2, 1, 0, -6][step[row]], 0)
    outputs = {name: (step == n) * 1 for n, name in [(0, "coarse"), (1, "fine"), (3, "dump")]}
    [system] = qmodel.learn(outputs | {"level": level}).systems
    assert "level" in system.variables and not system.parts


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


def test_a_slow_effect_is_its_actions_and_not_times():
    random, actions, door = np.random.default_rng(0), [], []
    for _ in range(40):
        idle = random.integers(30, 200)
        actions += [""] * idle + ["ring bell"] + [""] * 69
        door += [0] * (idle + 50) + [1] * 20
    [system] = qmodel.learn({"action": np.array(actions), "door": np.array(door)}).systems
    labels = {state.id: state.label for state in system.states}
    assert {(labels[t.source], t.action, labels[t.target]) for t in system.transitions} == {
        ("door off", "ring bell", "after ring bell"),
        ("after ring bell", None, "door on"),
        ("door on", None, "door off"),
    }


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
