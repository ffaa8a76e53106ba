"""Tracking, and the surprises that `check` reports."""

from itertools import accumulate

import numpy as np
import pytest

import qmodel
from benchmarks import generated_worlds as worlds
from qmodel.model.readings import alphabet
from qmodel.monitoring.tracking import Chain, Tracker
from qmodel.views.surprises import check_text


def head(log, rows):
    return {name: column[:rows] for name, column in log.items()}


def kinds(checked):
    return [surprise.alarm.kind for surprise in checked.surprises]


@pytest.fixture(scope="module")
def workshop():
    return qmodel.learn(worlds.workshop(51)[0])


def signal(seed, cycles=60):
    """A light that goes red, green, amber by itself, and a button that toggles a horn."""
    random, light = np.random.default_rng(seed), []
    for _ in range(cycles):
        light += (
            ["red"] * random.integers(20, 30) + ["green"] * random.integers(20, 30) + ["amber"] * 6
        )
    pressed = random.random(len(light)) < 0.03
    log = {"light": np.array(light), "walk": (np.array(light) == "red") * 1}
    return log | {"action": np.where(pressed, "press", ""), "horn": np.cumsum(pressed) % 2}


@pytest.fixture(scope="module")
def crossing():
    return qmodel.learn(signal(0))


def test_a_healthy_machine_is_hardly_ever_surprising(workshop):
    assert qmodel.check(workshop, worlds.workshop(51, 1)[0]).columns()["surprise"].sum() <= 20


def test_a_dead_pump_is_one_report_and_soon(workshop):
    log = worlds.workshop(51, 1, broken_at=10_000)[0]
    [surprise] = [s for s in qmodel.check(workshop, log).surprises if s.alarm.row >= 10_000]
    began = 10_000 + np.argmax(log["pump"][10_000:] & (log["level"][10_000:] < 70))
    assert 0 <= surprise.alarm.row - began <= 2 / worlds.workshop_constants(51)[2]
    assert surprise.echoes


def test_no_row_uses_a_later_one(workshop):
    log = worlds.workshop(51, 2, 3000, broken_at=1000)[0]
    whole, part = (qmodel.check(workshop, head(log, rows)).columns() for rows in (3000, 1777))
    assert whole["surprise"][:1777].any()
    assert whole.pop("probability")[:1777] == pytest.approx(part.pop("probability"))
    for name, column in part.items():
        assert list(column) == list(whole[name][:1777])


def test_the_live_tracker_agrees_with_check(workshop):
    log = worlds.workshop(51, 3, 1500)[0]
    tracker, chances = Tracker(workshop), []
    for row, action in enumerate(log["action"]):
        seen = tracker.see({name: float(log[name][row]) for name in workshop.senses}, [action])
        chances.append(np.prod(list(seen.values())))
    assert chances == pytest.approx(qmodel.check(workshop, log).track.probability, rel=1e-6)


@pytest.mark.parametrize("action", [None, "switch pump"])
def test_probabilities_sum_to_one(workshop, action):
    system = workshop.systems[0]
    chain, sizes = Chain(workshop, system), [alphabet(workshop.senses[v]) for v in system.variables]
    before = tuple(system.states[0].readings[name][-1][1] for name in system.variables)
    total = sum(chain.step(chain.start, action, before, now)[1] for now in np.ndindex(*sizes))
    assert total == pytest.approx(1)


def test_an_unknown_state_is_reported_and_the_place_found_again(crossing):
    log = signal(1)
    healthy = qmodel.check(crossing, log)
    assert not healthy.surprises and check_text(healthy).startswith("No surprise")
    log["light"][1000:1008] = "blue"
    checked = qmodel.check(crossing, log)
    assert kinds(checked) == ["new category"] and "row 1,001" in check_text(checked)
    assert "light is blue" in check_text(checked)
    for name, states in healthy.track.states.items():
        assert list(checked.track.states[name][1010:]) == list(states[1010:])


def test_a_skipped_step_is_an_unlikely_transition(crossing):
    log = signal(1)
    amber = (
        1000
        + np.flatnonzero((log["light"][1000:] == "amber") & (log["light"][999:-1] == "green"))[0]
    )
    log["light"][amber : amber + 6] = "green"
    assert kinds(qmodel.check(crossing, log))[:1] == ["unlikely transition"]
    assert len(qmodel.check(crossing, log).surprises) == 1


def test_an_action_with_no_effect(crossing):
    log = signal(1)
    row = 1000 + np.argmax(log["action"][1000:] != "")
    log["horn"][row:] ^= 1
    checked = qmodel.check(crossing, log)
    assert kinds(checked) == ["no effect"] and checked.surprises[0].alarm.row == row


def test_a_state_that_lasts_too_long(crossing):
    log = signal(1)
    row = 1000 + np.argmax(log["light"][1000:] == "green") + 1
    rows = np.insert(np.arange(len(log["light"])), row, [row] * 300)
    log = {name: column[rows] for name, column in log.items()}
    log["action"][row + 1 : row + 301] = ""
    [surprise] = qmodel.check(crossing, log).surprises
    assert "too long" in [alarm.kind for alarm in (surprise.alarm, *surprise.echoes)]
    assert row < surprise.alarm.row < row + 60


def test_an_uneven_wait_is_allowed_more_than_a_timed_step():
    def log(idles, works):
        rows = np.column_stack([idles, works, np.full(len(idles), 10)]).ravel()
        return {"step": np.repeat(["idle", "work", "eject"] * len(idles), rows)}

    idles, works = np.tile([8, 20, 12, 5, 30, 15, 9, 60, 14, 150], 5), np.full(50, 30)
    model = qmodel.learn(log(idles, works))
    idles[20] = 400
    assert not qmodel.check(model, log(idles, works)).surprises
    works[30] = 80
    assert kinds(qmodel.check(model, log(idles, works))) == ["too long"]


def test_a_broken_rule_on_a_variable_in_no_system():
    def log(seed):
        x = np.random.default_rng(seed).random(4000)
        return {"x": x, "alarm": (x > 0.7) * 1} | worlds.dial(2, "click", seed, 4000)[0]

    model, faulty = qmodel.learn(log(0)), log(1)
    model.systems = [system for system in model.systems if system.variables == ["lamp"]]
    assert not qmodel.check(model, faulty).surprises
    faulty["alarm"][2000:2100] = 0
    checked = qmodel.check(model, faulty)
    assert kinds(checked) == ["broken rule"] and 2000 <= checked.surprises[0].alarm.row < 2100


def test_a_plan_from_a_log_follows_a_derived_variable():
    log = worlds.workshop(41, rows=6000)[0]
    model = qmodel.learn(log, derive={"twice": "2*level"})
    assert "twice" in model.systems[0].variables
    assert qmodel.plan(model, "pump = 1, level >= 40", start=log).chance > 0.9


STEPS = {"fill": 40, "dose": 4, "stir": 5, "heat": 50, "hold": 5, "drain": 30, "idle": 20}
BATCH = list(STEPS)


def plant(batches, seed):
    """A valve for each step, and two noisy quantities, which lag by more than a brief step."""
    random = np.random.default_rng(seed)
    order = np.concatenate(batches)
    step = np.repeat(order, [round(STEPS[name] * random.uniform(0.9, 1.1)) for name in order])
    log = {name: (step == name) * 1 for name in BATCH[:-1]}
    for name, cause, undoing in (("level", "fill", "drain"), ("warmth", "heat", "idle")):
        pushes = (log[cause] / STEPS[cause] - (step == undoing) / STEPS[undoing]) * 1.3
        values = list(accumulate(pushes, lambda value, push: min(max(value + push, 0), 1)))
        log[name] = values + random.normal(0, 0.015, len(step))
    return log


@pytest.fixture(scope="module")
def program():
    return qmodel.learn(plant([BATCH] * 50, 0))


def test_a_healthy_program_is_no_surprise(program):
    assert not qmodel.check(program, plant([BATCH] * 130, 1)).surprises


@pytest.mark.parametrize("times", [1, 5])
@pytest.mark.parametrize("place", range(len(BATCH) - 1))
@pytest.mark.parametrize("fault", ["skipped", "late"])
def test_a_step_out_of_order_is_one_report(program, fault, place, times):
    wrong = BATCH[:place] + BATCH[place + 1 :]
    if fault == "late":
        wrong.insert(place + 1, BATCH[place])
    checked = qmodel.check(program, plant([BATCH] * 3 + [wrong] * times + [BATCH] * 3, 2))
    [surprise] = checked.surprises
    assert 2.8 < surprise.alarm.row / sum(STEPS.values()) < 4.2


def test_two_faults_with_good_batches_between_are_two_reports(program):
    wrong = [step for step in BATCH if step != "hold"]
    checked = qmodel.check(program, plant([BATCH, wrong, BATCH, BATCH, wrong, BATCH], 3))
    assert kinds(checked) == ["unlikely transition"] * 2


def test_a_dead_sensor_is_one_report_though_it_also_breaks_rules(program):
    log = plant([BATCH] * 10, 4)
    log["level"][470:] = 0
    [surprise] = qmodel.check(program, log).surprises
    assert "broken rule" in {alarm.kind for alarm in (surprise.alarm, *surprise.echoes)}
