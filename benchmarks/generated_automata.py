"""Hybrid automata of many kinds, to learn modes and flows from.

Each is a function of the mode, the time and the state that gives the state's derivative, and one
that gives the next mode. All episodes are integrated side by side.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy import choose, cos, select, sin, where

from qmodel.trace.trace import Trace


class Automaton(NamedTuple):
    seen: str
    """The names of the first variables of the state. The others are hidden."""
    starts: list[tuple[float, float]]
    flow: Callable
    switch: Callable = lambda m, t, *state: m
    step: float = 0.01
    rows: int = 1500
    reset: Callable = lambda *state: state
    input: Callable | None = None


def relay(mode, on, off):
    return select([on, off], [1, 0], mode)


def cycle(mode, *ends):
    """Each mode passes to the next when its own condition holds."""
    return (mode + choose(mode, ends)) % len(ends)


def square(time):
    return np.sign(sin(1.3 * time))


AUTOMATA = {
    "thermostat": Automaton(
        "x",
        [(15, 22)],
        lambda m, t, x: [0.4 * (10 + 20 * m - x)],
        lambda m, t, x: relay(m, x < 18, x > 22),
    ),
    "two-stage heater": Automaton(
        "x",
        [(12, 18)],
        lambda m, t, x: [choose(m, [9, 7.5, 3]) - 0.3 * x],
        lambda m, t, x: cycle(m, x > 19, x > 22, x < 16),
        step=0.02,
    ),
    "rooms": Automaton(
        "a b c",
        [(16, 20)] * 3,
        lambda m, t, a, b, c: [
            0.3 * (b - a) - 0.10 * (a - 8) + 6 * (m == 0),
            0.3 * (a + c - 2 * b) - 0.05 * (b - 8) + 7 * (m == 1),
            0.3 * (b - c) - 0.15 * (c - 8) + 8 * (m == 2),
        ],
        lambda m, t, a, b, c: cycle(m, a > 21, b > 21, c > 21, a + b + c < 51),
    ),
    "nerve": Automaton(
        "v",
        [(-75, -65)],
        lambda m, t, v: [choose(m, [0.6, 90, -0.5, -6])],
        lambda m, t, v: cycle(m, v > -55, v > 30, v < 10, v < -75),
        step=0.1,
        rows=3000,
    ),
    "converter": Automaton(
        "i v",
        [(0, 2), (2, 8)],
        lambda m, t, i, v: [choose(m, [24 - v - i, -v - i, 0 * i]) * 400, (i - v / 8) * 450],
        lambda m, t, i, v: cycle(m, v > 12, i <= 0, v < 10),
        step=2e-5,
    ),
    "switched spring": Automaton(
        "x",
        [(2, 5), (-3, 3)],
        lambda m, t, x, v: [v, choose(m, [-9 * x - 0.3 * v, -20 * x - 0.6 * v + 3])],
        lambda m, t, x, v: relay(m, x < -0.4, x > 0.4),
        rows=1000,
    ),
    "servo": Automaton(
        "x",
        [(-1, 1), (-1, 1)],
        lambda m, t, x, v: [v, 16 * (choose(m, [2, -1, 0.5]) - x) - choose(m, [2, 3, 1]) * v],
        lambda m, t, x, v: (t // 3.1).astype(int) % 3,
        rows=2000,
    ),
    "two masses": Automaton(
        "x y",
        [(1, 3), (-2, 2), (-1, 1), (-1, 1)],
        lambda m, t, x, y, v, w: [
            v,
            w,
            -choose(m, [4, 7]) * x - 0.2 * v + y,
            -choose(m, [10, 5]) * y - 0.1 * w + x + 2 * m,
        ],
        lambda m, t, x, y, v, w: relay(m, x > 0.8, x < -0.5),
    ),
    "soft floor": Automaton(
        "x",
        [(1, 3), (-1, 1)],
        lambda m, t, x, v: [v, -9.8 - m * 80 * x],
        lambda m, t, x, v: (x < 0).astype(int),
        rows=800,
    ),
    "pendulum": Automaton("x", [(1.5, 3), (-1, 0)], lambda m, t, x, v: [v, -6 * sin(x) - 0.1 * v]),
    "van der Pol": Automaton(
        "x", [(-2, 2), (1, 2)], lambda m, t, x, v: [v, 2 * (1 - x * x) * v - x], step=0.02
    ),
    "switched van der Pol": Automaton(
        "x y",
        [(-2, 2), (1, 2)],
        lambda m, t, x, y: [y, choose(m, [0.5, 1.5]) * (1 - x * x) * y - choose(m, [1, 2]) * x],
        lambda m, t, x, y: relay(m, x > 1.5, x < -1.5),
        step=0.02,
    ),
    "bouncing height": Automaton(
        "x",
        [(3, 6), (-1, 1)],
        lambda m, t, x, v: [v, -9.8 + 0 * v],
        rows=800,
        reset=lambda x, v: [np.abs(x), where(x < 0, -0.85 * v, v)],
    ),
    "sawtooth": Automaton(
        "x", [(0, 1)], lambda m, t, x: [2 - x], reset=lambda x: [where(x > 1.5, 0, x)]
    ),
    "glider": Automaton(
        "speed angle x y",
        [(2, 3), (-0.3, 0.3), (0, 1), (8, 10)],
        lambda m, t, s, a, x, y: [
            -sin(a) - 0.05 * s * s + 0.9 * m,
            (0.25 * s * s - cos(a)) / s,
            s * cos(a),
            s * sin(a),
        ],
        lambda m, t, s, a, x, y: relay(m, s < 1.6, s > 2.1),
    ),
    "docking": Automaton(
        "x y vx vy",
        [(-950, -850), (-450, -350), (0, 1), (0, 1)],
        lambda m, t, x, y, v, w: [
            v,
            w,
            -choose(m, [0.02, 0.15]) * x - choose(m, [0.6, 1.5]) * v + 0.01 * w,
            -choose(m, [0.025, 0.15]) * y - choose(m, [0.6, 1.5]) * w - 0.01 * v,
        ],
        lambda m, t, x, y, v, w: (x > -200).astype(int),
        step=0.05,
    ),
    "Torricelli": Automaton(
        "h",
        [(1, 4)],
        lambda m, t, h: [3 * m - np.sqrt(np.abs(h))],
        lambda m, t, h: relay(m, h < 0.05, h > 5),
        step=0.02,
    ),
    "driven": Automaton(
        "x",
        [(-1, 1)],
        lambda m, t, x: [choose(m, [2, 0.7]) * square(t) - choose(m, [0.5, 1]) * x + 0.3 * m],
        lambda m, t, x: relay(m, x > 1.8, x < 0),
        input=square,
    ),
    "forced": Automaton(
        "x force",
        [(-1, 1), (1, 2), (-1, 1), (0, 0), (1, 4)],
        lambda m, t, x, f, v, g, stiffness: [
            v,
            g,
            4 * f - choose(m, [5, 12]) * x - choose(m, [0.5, 1]) * v + 2 * m,
            -stiffness * f,
            0 * f,
        ],
        lambda m, t, x, *others: relay(m, x > 0.6, x < -0.3),
    ),
    "third order": Automaton(
        "x",
        [(-1, 1)] * 3,
        lambda m, t, x, v, a: [v, a, 8 * (2 * m - 1) - 2 * x - 5 * v - 3 * a],
        lambda m, t, x, v, a: relay(m, x < -1, x > 1),
    ),
    "harvest": Automaton(
        "prey hunters",
        [(1, 3), (0.5, 1.5)],
        lambda m, t, x, y: [x * (1.2 - y - 0.4 * m), y * (0.6 * x - 1 - 0.3 * m)],
        lambda m, t, x, y: relay(m, x > 2.4, x < 1.5),
    ),
    "brief": Automaton(
        "x",
        [(0, 1)],
        lambda m, t, x: [choose(m, [-0.8 * x, 30 - 2 * x])],
        lambda m, t, x: relay(m, x < 1, x > 3),
    ),
}


def run(automaton, episodes=15, seed=0):
    """A trace with the seen variables, any input as `u`, and the true `mode`."""
    flow, step, rows = automaton.flow, automaton.step, automaton.rows
    random = np.random.default_rng(seed)
    state = np.array([random.uniform(*bounds, episodes) for bounds in automaton.starts])
    mode = automaton.switch(np.zeros(episodes, int), np.zeros(episodes), *state)
    states, modes = [], []
    for row in range(rows):
        time, slopes = np.full(episodes, row * step), [0]
        for part in (0, step / 2, step / 2, step):  # Runge and Kutta's classic method.
            slopes.append(np.array(flow(mode, time + part, *(state + part * slopes[-1]))))
        state = state + step / 6 * (slopes[1] + 2 * slopes[2] + 2 * slopes[3] + slopes[4])
        states.append(state)
        modes.append(mode)
        mode = automaton.switch(mode, time + step, *state)
        state = np.array(automaton.reset(*state))
    time = np.tile(np.arange(1, rows + 1) * step, episodes)
    columns = np.array(states).transpose(1, 2, 0).reshape(len(state), -1)
    variables = dict(zip(automaton.seen.split(), columns, strict=False))
    if automaton.input:
        variables["u"] = automaton.input(time)
    variables["mode"] = np.array(modes, float).T.ravel()
    return Trace(time, variables, np.arange(len(time)) % rows == 0)


def noisy(trace, share, seed=0):
    """With white noise, of this share of its standard deviation, on each seen variable."""
    random = np.random.default_rng(seed)
    variables = {
        name: values
        + (name not in ("u", "mode")) * random.normal(0, share * values.std(), len(trace))
        for name, values in trace.variables.items()
    }
    return replace(trace, variables=variables)
