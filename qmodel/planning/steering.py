"""Steering to a goal by flows of single steps: a beam search, begun again as the world strays."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from qmodel.arrays import Bools, Floats, Ints
from qmodel.model.dynamics import Dynamics
from qmodel.model.model import Model
from qmodel.model.stepwise import stepwise_flows
from qmodel.perception.space import Value
from qmodel.planning.goal import OPERATORS, Comparison

MOST_STEPS = 10_000
HORIZON = 300
"""The steps that a search looks ahead."""
_WIDTH = 300
_ASTRAY = 0.03
"""How far from its route a point may be, where each variable's range is 2."""
_MARGINS = 0.1, 0.04, 0
"""How far to keep from where episodes end: the first of these that leaves a way."""
_PATIENCE, _PROGRESS = 20, 0.01
"""It gives up after so many searches that find no way, and come no nearer by this much."""

Goal = tuple[Comparison, ...]


def dynamics_for(model: Model, goal: Goal, actions: Collection[str]) -> Dynamics | None:
    """The model's flows of single steps, if they can lead to the goal with these actions."""
    flows, known = stepwise_flows(model), sorted(model.actions)
    if goal and all(test.variable in flows for test in goal) and set(known) <= set(actions):
        return Dynamics(flows, model.endings, model.derived, known, model.step)
    return None


def steer(
    dynamics: Dynamics,
    goal: Goal,
    measure: Callable[[], Mapping[str, Value]],
    allows: Callable[[str], bool],
) -> Iterator[str]:
    """An action for each step, from the values that `measure` then gives, while a way is known."""
    random, worth = np.random.default_rng(0), partial(_nearness, goal, dynamics)
    ahead: list[tuple[int, Floats]] = []
    expected: Floats = np.zeros(len(dynamics.variables))
    nearest, fruitless = -np.inf, 0
    for _ in range(MOST_STEPS):
        point = dynamics.scaled(point_of(measure(), dynamics.variables))
        point = np.where(np.isfinite(point), point, expected)
        if not (allowed := mask_of(allows, dynamics.actions)).any():
            return
        if not ahead or not allowed[ahead[0][0]] or np.abs(point - expected).max() > _ASTRAY:
            for margin in _MARGINS:
                route = search(dynamics, point, allowed, worth, HORIZON, _WIDTH, random, margin)
                if route.worth >= 1:
                    break
            fruitless = 0 if route.worth > nearest + _PROGRESS else fruitless + 1
            nearest = max(nearest, min(route.worth, 0))
            if fruitless > _PATIENCE:
                return
            # Errors add up along a route, so only its first half is trusted.
            ahead = list(zip(route.actions, route.points, strict=True))[
                : len(route.points) // 2 + 1
            ]
        action, expected = ahead.pop(0)
        yield dynamics.actions[action]


def point_of(values: Mapping[str, Value], variables: list[str]) -> Floats:
    return np.array([values.get(name, np.nan) for name in variables], float)


def mask_of(allows: Callable[[str], bool], actions: list[str]) -> Bools:
    return np.array([allows(action) for action in actions])


def _nearness(goal: Goal, dynamics: Dynamics, points: Floats) -> Floats:
    """1 for each point that meets the goal; for any other, 0 less its distance."""
    values, met, distance = dynamics.measured(points), np.ones(len(points), bool), 0.0
    for comparison in goal:
        place = dynamics.variables.index(comparison.variable)
        passes = OPERATORS[comparison.operator](values[:, place], comparison.number)
        distance += ~passes * np.abs(values[:, place] - comparison.number) / dynamics.spans[place]
        met &= passes
    return np.asarray(met - distance)


class Route(NamedTuple):
    actions: list[int]
    points: list[Floats]
    """Where each action is expected to lead."""
    worth: float


def search(
    dynamics: Dynamics,
    start: Floats,
    allowed: Bools,
    worth: Callable[[Floats], Floats],
    steps: int,
    width: int,
    random: np.random.Generator,
    margin: float = 0,
) -> Route:
    """The route to the first point that is worth 1, or else to the one that is worth most.

    All the points that can be reached are followed at once, thinned at each step to `width`.
    The route keeps `margin` away from where episodes end, until its worth is within that of 0.
    It has only the actions that are `allowed` at the start, which is the best guess for later.
    """
    actions = np.flatnonzero(allowed)
    choices, points = len(actions), start[None]
    layers: list[tuple[Floats, Ints]] = []
    """For each step, where every action leads from every point, and which of those go on."""
    found = -np.inf, 0, 0
    for step in range(steps):
        reached = dynamics.after(points.repeat(choices, 0), np.tile(actions, len(points)))
        worths = worth(reached)
        if worths.max() > found[0]:
            found = float(worths.max()), step, int(worths.argmax())
        ends = dynamics.ends(reached)
        if margin:
            aside = random.choice([-margin, margin], len(start))  # Another diagonal at each step.
            grazes = dynamics.ends(reached - aside) | dynamics.ends(reached + aside)
            ends |= grazes & (worths < -margin)
        kept = np.flatnonzero(~ends)
        if len(kept) > width:
            kept = kept[_thin(reached[kept], worths[kept], width, random)]
        layers.append((reached, kept))
        points = reached[kept]
        if found[0] >= 1 or not len(kept):
            break
    most, last, place = found
    route = Route([], [], most)
    for step in range(last, -1, -1):
        route.points.insert(0, layers[step][0][place])
        route.actions.insert(0, int(actions[place % choices]))
        place = int(layers[step - 1][1][place // choices]) if step else 0
    return route


def _thin(points: Floats, worths: Floats, width: int, random: np.random.Generator) -> Ints:
    """Some points that span the rest: the outermost, the best, and those far from any other."""
    centred = points - points.mean(0)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(points))
    rounded = centred @ (axes / np.sqrt(variances + 1e-4 * variances[-1] + 1e-18))
    size = points.shape[1]
    outermost = (random.normal(size=(width // 4, size)) @ rounded.T).argmax(1)
    side = 4 / width ** (1 / size)
    cell = np.floor(rounded / side + random.random(size)) @ random.random(size)
    _, cell, crowd = np.unique(cell, return_inverse=True, return_counts=True)
    rank = random.random(len(points)) * crowd[cell]
    rank[outermost] = rank[np.argsort(worths)[-(width // 10) :]] = -1
    return np.argpartition(rank, width)[:width]
