"""Steering to a goal with the fine model, one action at a step."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial

import numpy as np

from qmodel.arrays import Bools, Floats
from qmodel.model.fine import Fine, Flow, Table
from qmodel.model.model import Model
from qmodel.perception.space import Value
from qmodel.planning.goal import OPERATORS, Comparison
from qmodel.planning.prospects import best, prospects, search

MOST_STEPS = 10_000
HORIZON = 300
"""The steps that a search looks ahead."""
_WIDTH = 300
_ASTRAY = 0.03
"""How far from its route a point may be, where each variable's range is 2."""
_BERTHS = 0.1, 0.04, 0
"""How far to keep from where episodes end: the first of these that leaves a way."""

Goal = tuple[Comparison, ...]
Pilot = Callable[[Floats, Bools], int | None]
"""From the measured values to one of the allowed actions, or to None where no way is known."""


def suits(model: Model, goal: Goal, actions: Collection[str]) -> bool:
    """Whether the fine model is the better guide to the goal, in a world with these actions."""
    fine = model.fine
    if fine is None or not goal or not set(fine.actions) <= set(actions):
        return False
    # A machine with more states than the table has points knows of something hidden.
    states = max((len(system.states) for system in model.systems), default=0)
    if isinstance(fine, Table) and states > len(fine.points):
        return False
    return all(comparison.variable in fine.variables for comparison in goal)


def steer(
    fine: Fine,
    goal: Goal,
    measure: Callable[[], Mapping[str, Value]],
    allows: Callable[[str], bool],
) -> Iterator[str]:
    """An action for each step, from the values that `measure` then gives, while a way is known."""
    random = np.random.default_rng(0)
    pilot = _policy(fine, goal, random) if isinstance(fine, Table) else _Router(fine, goal, random)
    for _ in range(MOST_STEPS):
        point, allowed = point_of(measure(), fine.variables), mask_of(allows, fine.actions)
        if not allowed.any() or (action := pilot(point, allowed)) is None:
            return
        yield fine.actions[action]


def point_of(values: Mapping[str, Value], variables: list[str]) -> Floats:
    return np.array([values.get(name, np.nan) for name in variables], float)


def mask_of(allows: Callable[[str], bool], actions: list[str]) -> Bools:
    return np.array([allows(action) for action in actions])


def places_of(table: Table) -> dict[tuple[float, ...], int]:
    """The place of each point from which an episode goes on."""
    ends = set(table.ends)
    return {tuple(point): at for at, point in enumerate(table.points) if at not in ends}


def _nearness(goal: Goal, variables: list[str], spans: Floats, values: Floats) -> Floats:
    """1 for each row of values that meets the goal; for any other, 0 less its distance."""
    met, distance = np.ones(len(values), bool), np.zeros(len(values))
    for comparison in goal:
        place = variables.index(comparison.variable)
        passes = OPERATORS[comparison.operator](values[:, place], comparison.number)
        distance += ~passes * np.abs(values[:, place] - comparison.number) / spans[place]
        met &= passes
    return np.asarray(met - distance)


def _policy(table: Table, goal: Goal, random: np.random.Generator) -> Pilot:
    """At each point, the action with the best chance of the goal, and of reaching it soon."""
    points, places = np.array(table.points), places_of(table)
    met = _nearness(goal, table.variables, np.ones(len(table.variables)), points) == 1
    prize = np.outer(met, np.ones(len(table.actions)))
    ahead = prospects(np.array(table.moves), prize, 0.99)

    def pilot(values: Floats, allowed: Bools) -> int | None:
        if (place := places.get(tuple(values))) is None:
            return int(random.choice(np.flatnonzero(allowed))) if met.any() else None
        chances = ahead[place] * allowed
        return best(chances, random) if chances.any() else None

    return pilot


class _Router:
    """Follows a route through a flow, and searches again when it strays or the route runs out."""

    def __init__(self, flow: Flow, goal: Goal, random: np.random.Generator) -> None:
        self.flow, self.random = flow, random
        self.nearness = partial(_nearness, goal, flow.variables, np.subtract(flow.high, flow.low))
        self.route: list[tuple[int, Floats]] = []
        self.expected: Floats = np.zeros(len(flow.variables))
        self.nearest, self.fruitless = -np.inf, 0

    def __call__(self, values: Floats, allowed: Bools) -> int | None:
        point = self.flow.scaled(values)
        point = np.where(np.isfinite(point), point, self.expected)
        blocked = not self.route or not allowed[self.route[0][0]]
        if blocked or np.abs(point - self.expected).max() > _ASTRAY:
            for berth in _BERTHS:
                route = search(
                    self.flow, point, allowed, self._worth, HORIZON, _WIDTH, self.random, berth
                )
                if route.worth >= 1:
                    break
            hopeful = route.worth >= 1 or route.worth > self.nearest + 0.01
            self.fruitless = 0 if hopeful else self.fruitless + 1
            self.nearest = max(self.nearest, min(route.worth, 0))
            if self.fruitless > 20:
                return None
            # Errors add up along a route, so only its first half is trusted.
            self.route = list(zip(route.actions, route.points, strict=True))
            del self.route[len(self.route) // 2 + 1 :]
        action, self.expected = self.route.pop(0)
        return action

    def _worth(self, points: Floats) -> Floats:
        return self.nearness(self.flow.measured(points))
