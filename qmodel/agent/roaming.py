"""Exploring a world that takes an action at every step."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from qmodel.agent.teacher import Step
from qmodel.arrays import Floats, Ints
from qmodel.learning.stepwise import Steps, counted
from qmodel.model.dynamics import Dynamics
from qmodel.model.stepwise import Table
from qmodel.perception.space import Value
from qmodel.planning.iteration import action_values, best, tries
from qmodel.planning.steering import mask_of, point_of, search
from qmodel.trace.trace import Trace
from qmodel.worlds.world import Snapshot

_LEAST_ROWS = 10_000
"""Before this, a lull in what is new may be bad luck."""
_FEW_MOVES, _FEW_BOXES = 0.002, 0.05
"""The shares of a table's moves, and of the boxes visited, that count as next to nothing new."""
_LONGEST_EPISODE = 2000
"""A world with no time limit may have traps that do not end the episode."""
_BOXES = 20_000
"""Visits are counted on a grid of about so many boxes."""
_SLOTS = 1_000_003
"""With many variables there are more boxes, which then share these."""
_HORIZON, _WIDTH = 100, 48
_ASTRAY = 0.15

Choices = Iterator[str]


class Roamer:
    """Heads for what it has tried least, in rounds, and learns again after each."""

    def __init__(
        self, actions: Sequence[str], recorded: Callable[[], Trace], random: np.random.Generator
    ) -> None:
        self.actions, self.recorded, self.random = actions, recorded, random
        self.now, self.age = Snapshot(0, {}), 0
        self.masked: dict[frozenset[tuple[str, Value]], Snapshot] = {}
        """By its values, the last snapshot that said which actions it allows."""

    def see(self, snapshot: Snapshot) -> None:
        self.now, self.age = snapshot, self.age + 1 if snapshot.time else 0
        if snapshot.allowed is not None:
            self.masked[frozenset(snapshot.values.items())] = snapshot

    def steps(self) -> Iterator[Step]:
        """An allowed action for each step. What is learned has only those that were tried."""
        untried, rounds = list(self.actions), self._rounds()
        while True:
            allowed = self.actions if self.now.allowed is None else self.now.allowed
            if self.age >= _LONGEST_EPISODE or not allowed:
                yield None
            elif action := next(filter(self.now.allows, untried), None):
                untried.remove(action)
                yield (action,)
            elif action := next(rounds, None):
                yield (
                    action if action in allowed else allowed[self.random.integers(len(allowed))],
                )
            else:
                return

    def _rounds(self) -> Choices:
        """Until a third of the trace has shown next to nothing new."""
        while True:
            trace = self.recorded()
            if not (steps := Steps.of(trace)):
                stale, rows, round_ = False, len(trace), self._at_random(len(trace))
            elif table := steps.table():
                _, move = counted(
                    steps.point[steps.rows - 1], steps.action[steps.rows], steps.point[steps.rows]
                )
                stale, rows = _novelty(move) < _FEW_MOVES, max(20, len(trace) // 100)
                round_ = self._through_table(table)
            else:
                dynamics = steps.dynamics()
                boxes = _boxes(dynamics.scaled(steps.values))
                stale, rows = _novelty(boxes) < _FEW_BOXES, max(200, len(trace) // 4)
                round_ = self._through_flows(dynamics, np.bincount(boxes, minlength=_SLOTS))
            if len(trace) > _LEAST_ROWS and stale:
                return
            for _, action in zip(range(rows), round_, strict=False):
                yield action

    def _at_random(self, steps: int) -> Choices:
        """Each action is held for a while, since a quick jumble of them goes nowhere."""
        action, fickle = self.actions[0], self.random.uniform(0.1, 1)
        for step in range(steps):
            if not step or self.random.random() < fickle:
                action = self.actions[self.random.integers(len(self.actions))]
            yield action

    def _through_table(self, table: Table) -> Choices:
        moves, going_on = table.moves, np.flatnonzero(~table.ends).tolist()
        places = {tuple(table.points[at].tolist()): at for at in going_on}
        tried = tries(moves, len(table.points), len(table.actions))
        prize = (1 + 3 * tried) ** -0.5
        prize[table.ends] = 0
        for point, place in places.items() if self.masked else ():
            if seen := self.masked.get(frozenset(zip(table.variables, point, strict=True))):
                prize[place] *= mask_of(seen.allows, table.actions)
        ahead = action_values(moves, prize, 0.97)
        while True:
            point = tuple(point_of(self.now.values, table.variables))
            if (place := places.setdefault(point, len(tried))) == len(tried):
                tried, ahead = (np.pad(part, ((0, 1), (0, 0))) for part in (tried, ahead))
            worths = np.maximum((1 + 3 * tried[place]) ** -0.5, ahead[place])
            action = best(worths * mask_of(self.now.allows, table.actions), self.random)
            tried[place, action] += 1
            ahead[place, action] *= 0.97  # Its prize may be gone by now: do not circle for it.
            yield table.actions[action]

    def _through_flows(self, dynamics: Dynamics, visits: Ints) -> Choices:
        def worth(points: Floats) -> Floats:
            return np.asarray((1 + visits[_boxes(points)] + 30 * dynamics.ends(points)) ** -0.5)

        def here() -> Floats:
            return np.nan_to_num(dynamics.scaled(point_of(self.now.values, dynamics.variables)))

        while True:
            aim = worth if self.random.random() < 0.8 else self._record(len(dynamics.variables))
            allowed = mask_of(self.now.allows, dynamics.actions)
            if not allowed.any():
                yield from self._at_random(1)
                continue
            route = search(dynamics, here(), allowed, aim, _HORIZON, _WIDTH, self.random)
            for action, expected in zip(route.actions, route.points, strict=True):
                yield dynamics.actions[action]
                point = here()
                visits[_boxes(point[None])] += 1
                if np.abs(point - expected).max() > _ASTRAY:
                    break
            visits[_boxes(route.points[-1][None])] += 1  # Even if it was not reached.
            if self.now.time:
                yield from self._at_random(int(self.random.integers(1, 8)))

    def _record(self, variables: int) -> Callable[[Floats], Floats]:
        """The worth of taking one variable beyond its least or its greatest value so far."""
        variable, side = self.random.integers(variables), self.random.choice([-1, 1])
        return lambda points: side * points[:, variable] / 1.15


def _boxes(points: Floats) -> Ints:
    size = points.shape[1]
    side = int(np.clip(_BOXES ** (1 / size), 3, 30))
    box = np.clip(np.floor((points + 1) / 2.0001 * side), -1, side).astype(int) + 1
    return np.asarray(box @ (side + 2) ** np.arange(size) % _SLOTS)


def _novelty(seen: Ints) -> float:
    """The share of the things seen that only the last third shows."""
    return 1 - len(np.unique(seen[: 2 * len(seen) // 3])) / len(np.unique(seen))
