"""Influences that add up, and those that do not."""

import numpy as np
import pytest

import qmodel
from benchmarks import generated_worlds as worlds


def test_parts_recombine_to_the_whole():
    [system] = qmodel.learn(worlds.tank(31, noise=0.005)[0]).systems
    inflow, outflow = system.parts
    assert (inflow.actions, outflow.actions) == (["switch pump"], ["press button"])
    assert inflow.name.startswith("raising") and outflow.name.startswith("lowering")
    free = [s for s in system.states if not s.values["tank.level"].region.dwell and s.rows]
    fastest = max(abs(state.values["tank.level"].rate) for state in free)
    assert len(free) >= 4
    for state in free:
        pump = state.values["pump.on"].region
        one = next(s.id for s in inflow.states if s.values["pump.on"].region == pump)
        other = next(s.id for s in outflow.states if s.hidden == state.hidden)
        rate = state.values["tank.level"].rate
        added = inflow.influences[one]["tank.level"] + outflow.influences[other]["tank.level"]
        assert added == pytest.approx(rate, abs=0.15 * fastest)


def test_steps_that_never_push_at_once_are_no_parts():
    lengths = np.random.default_rng(0).integers(20, 30, 240)
    step = np.repeat(np.arange(240) % 4, lengths)
    level = np.zeros(len(step))
    for row in range(1, len(step)):
        level[row] = max(level[row - 1] + [2, 1, 0, -6][step[row]], 0)
    outputs = {name: (step == n) * 1 for n, name in [(0, "coarse"), (1, "fine"), (3, "dump")]}
    [system] = qmodel.learn(outputs | {"level": level}).systems
    assert "level" in system.variables and not system.parts


def basin(rate, switches, seed):
    """A level between 0 and 10, with its `rate` a second given by which switches are on."""
    random, on, level, rows = np.random.default_rng(seed), np.zeros(switches, int), 0.0, []
    for pushed in np.where(random.random(5000) < 0.03, random.integers(switches, size=5000), -1):
        on = on ^ (np.arange(switches) == pushed)
        level = min(max(level + rate(on) / 10, 0), 10)
        rows.append((f"push tap{pushed}" * bool(pushed >= 0), level, *on))
    names = ["action", "tank.level", *(f"tap{n}.on" for n in range(switches))]
    log = dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))
    model = qmodel.learn(log | {"time": np.arange(5000) / 10})
    return next(system for system in model.systems if "tank.level" in system.variables)


@pytest.mark.parametrize("rates", [[1, -2.5], [1, 2, -3], [1, 2, -2.5, -1.2]])
def test_taps_add_up(rates):
    parts = basin(lambda on: on @ rates, len(rates), seed=len(rates)).parts
    assert [part.variables for part in parts] == [[f"tap{n}.on"] for n in range(len(rates))]
    found = [[each["tank.level"] for each in part.influences.values()] for part in parts]
    assert np.array(found) == pytest.approx(np.array([[0, rate] for rate in rates]), abs=0.05)


def test_influences_that_do_not_add_up_are_no_parts_and_each_mode_keeps_its_rate():
    rates = np.array([[-1.2, -2], [1.5, -2]])  # An open door also cuts the heating.
    system = basin(lambda on: rates[tuple(on)], 2, seed=0)
    assert not system.parts
    flows = [mode.flows["tank.level"] for mode in system.modes]
    assert {round(t.weight, 1) for flow in flows for t in flow.terms} == {-2, -1.2, 1.5}
