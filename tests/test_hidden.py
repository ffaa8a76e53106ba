"""Hidden state, on generated worlds whose truth is known."""

from functools import partial

import numpy as np
import pytest

import qmodel
from benchmarks import generated_worlds as worlds
from benchmarks.learning import ideal_score, score
from qmodel.arrays import table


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


def test_a_program_remembers_through_loops_what_decides_a_branch():
    system, share = score(worlds.washer)
    assert share > 0.99 and len(system.states) == 10


def test_a_long_step_is_told_from_pulses_of_the_same_output():
    log = [(0, "idle")] * 20 + [(1, "heat")] * 40 + ([(0, "hold")] * 5 + [(1, "hold")] * 3) * 7
    steam, truth = map(np.array, zip(*(log + [(2, "cool")] * 30) * 40, strict=True))
    assert score(lambda seed: ({"steam": steam}, truth))[1] > 0.99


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


@pytest.mark.parametrize("kind", [601, 604])
def test_failed_actions_add_no_states_in_which_the_valve_is_out_of_step(kind):
    [system] = qmodel.learn(worlds.tank(kind, 2 * kind, fail=0.05)[0]).systems
    assert [hidden.actions for hidden in system.hidden] == [("press button",)]
    assert len(system.states) == 9


def words(size, count, wrong=0.0, known=1.0, seed=0, longest=20):
    """A random automaton's log, and its states. Within a word, only some labels are `known`."""
    constants, random = np.random.default_rng(size), np.random.default_rng([size, seed])
    moves = np.column_stack([np.roll(np.arange(size), -1), constants.integers(size, size=size)])
    accepts, rows = constants.permutation(size) % 2, []
    for episode, length in enumerate(random.integers(longest // 20, longest, count) + 1):
        state = 0
        for step, letter in enumerate(random.integers(2, size=length)):
            state = moves[state, letter] if step else 0
            label = ["reject", "accept"][accepts[state] ^ (random.random() < wrong)]
            shown = step == length - 1 or random.random() < known
            rows.append((episode, "ab"[letter] * bool(step), label * bool(shown), state))
    *columns, truth = map(np.array, zip(*rows, strict=True))
    return dict(zip(["episode", "action", "label"], columns, strict=True)), truth


@pytest.mark.parametrize(
    ("size", "count", "faults"),
    [
        (3, 400, {"wrong": 0.02}),
        (3, 400, {"known": 0}),
        (24, 2000, {"wrong": 0.02}),
        (24, 4000, {"known": 0}),
        (12, 1000, {"wrong": 0.02, "known": 0.5}),
        (8, 1, {"wrong": 0.02, "longest": 20_000}),
    ],
)
def test_an_automaton_is_recovered_and_followed_through_wrong_and_missing_labels(
    size, count, faults
):
    model = qmodel.learn(words(size, count, **faults)[0])
    [system] = model.systems
    assert len(system.states) == size and len(system.transitions) == 2 * size
    log, truth = words(size, min(count, 200), seed=1, **faults)
    checked = qmodel.check(model, log)
    assert table(checked.track.states[system.name], truth).max(1).sum() > 0.999 * len(truth)
    assert not checked.surprises


def test_a_rare_outcome_that_is_no_states_own_is_no_wrong_label():
    random = np.random.default_rng(0)
    action = random.choice(["open", "shut"], 3000)
    gate = np.where(random.random(3000) < 0.03, "jammed", action)
    [system] = qmodel.learn({"action": action, "gate": gate}).systems
    assert len(system.states) == 3


def test_a_move_that_other_discs_block_has_a_guard_and_nothing_hidden():
    random, pegs, rows = np.random.default_rng(0), [0, 0, 0], []
    for disc, peg in random.integers(3, size=(6000, 2)):
        if not {pegs[disc], peg} & set(pegs[:disc]):
            pegs[disc] = peg
        rows.append([f"a{3 * disc + peg}", *(int(at == p) for at in pegs for p in range(3))])
    names = ["action", *(f"z{n}" for n in range(9))]
    model = qmodel.learn(dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True)))
    assert not any(system.hidden for system in model.systems)
    [largest] = [system for system in model.systems if "z8" in system.variables]
    moves = [t for t in largest.transitions if t.source != t.target]
    tested = [{int(test.variable[1]) // 3 for test in t.when} for t in moves]
    assert tested == [{0, 1}] * 6


def test_a_missing_label_is_no_evidence_and_a_first_wrong_one_is_a_surprise():
    for known in (1, 0):
        model, (log, truth) = (
            qmodel.learn(words(5, 800, known=known)[0]),
            words(5, 50, known=0, seed=1),
        )
        checked = qmodel.check(model, log)
        # Only where every row had a label does a long gap mean that its source has died.
        assert {one.alarm.kind for one in checked.surprises} == ({"no values"} if known else set())
        assert table(checked.track.states["label"], truth).max(1).sum() == len(truth)
        log = words(5, 50, known=known, seed=1)[0]
        row = np.flatnonzero(log["label"] != "")[20]
        log["label"][row] = {"accept": "reject", "reject": "accept"}[log["label"][row]]
        assert [one.alarm.row for one in qmodel.check(model, log).surprises] == [row]


def test_a_threshold_that_decides_a_branch_leaves_nothing_to_remember():
    random, level, rows = np.random.default_rng(0), 0.0, []
    for _ in range(200):  # Every third dose fills it, so history would tell the way as well.
        for step in ("idle", "dose"):
            for _ in range(random.integers(18, 23)):
                level += 0.15 * (step == "dose")
                rows.append((step, level + random.normal(0, 0.02)))
        while level > 7.5 or (rows[-1][0] == "drain" and level > 0):
            level = max(level - 0.5, 0)
            rows.append(("drain", level))
    step, level = map(np.array, zip(*rows, strict=True))
    [system] = qmodel.learn({"step": step, "level": level}).systems
    assert not system.hidden
