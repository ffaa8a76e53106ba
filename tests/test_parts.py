"""Influences that add up, and those that do not."""

import numpy as np
import pytest

import qmodel
from benchmarks import generated_worlds as worlds
from qmodel.learning.parts import recombine


def test_parts_recombine_to_the_whole():
    [system] = qmodel.learn(worlds.tank(31, noise=0.005)[0]).systems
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
