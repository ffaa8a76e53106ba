"""One variable of a goal, as the planner follows it: a few marks on its line.

A goal's threshold need not be a learned cut, so a state alone cannot say whether the goal holds.
The planner keeps a value beside the state, and moves it from mark to mark at the state's rate.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from qmodel.model.model import Model, Quality, State, System
from qmodel.model.readings import decode
from qmodel.perception.space import Categories, Interval, Value
from qmodel.planning.goal import Comparison
from qmodel.planning.motion import Motion, inside, samples, span

Spread = Mapping[Value, float]
"""The chance of each value."""


class Scale:
    """A categorical variable has no marks: its values are its categories."""

    def __init__(
        self, model: Model, system: System, variable: str, tests: Sequence[Comparison]
    ) -> None:
        self.variable, self.tests = variable, tests
        self.motion = motion = Motion(model, system, variable)
        self.marks: list[float] = []
        if any(isinstance(region, Categories) for region in motion.sense.space):
            return
        self._band = _band(tests)
        ends = [end for q in motion.qualities for end in span(q) if math.isfinite(end)] or [0.0]
        coarse = map(motion.rounded, np.linspace(min(ends), max(ends), 5).tolist())
        anywhere, edges = {*coarse, *self._stopping_points()}, self._edges()
        self._posts = {1: anywhere | set(edges.values()), -1: anywhere | set(edges)}
        """Where a trend may be acted on, by its direction: never just short of a threshold."""
        self.marks = sorted(self._posts[1] | self._posts[-1])

    def passes(self, value: Value) -> bool:
        return all(self._cell(value))

    def values(self, state: State) -> Spread:
        """Where the variable may be in a state, when nothing else is known."""
        weights: Counter[Value] = Counter()
        for quality, rows in self._seen_in(state):
            inner = [mark for mark in self.marks if span(quality)[0] < mark < span(quality)[1]]
            for value in [*samples(quality), *inner]:
                weights[self._snap(state, value)] += rows
        return {value: weight / weights.total() for value, weight in weights.items()}

    def fits(self, state: State) -> list[Value]:
        """The values of a state that pass, those that it was seen to have first."""
        quality = state.values.get(self.variable)
        allowed = [mark for mark in self.marks if not quality or mark in quality.region]
        return [value for value in (*self.values(state), *allowed) if self.passes(value)]

    def place(self, state: State, value: Value) -> Value:
        """A measured value as a mark: in a trend, the last one that it has passed."""
        quality = state.values.get(self.variable)
        if isinstance(value, str) or not quality:
            return self._snap(state, value)
        value, trend = inside(value, quality.region), quality.trend
        behind = [trend * x for x in self._posts.get(trend, ()) if trend * x <= trend * value]
        return inside(trend * max(behind), quality.region) if behind else self._snap(state, value)

    def onward(self, state: State, value: Value) -> tuple[float, Spread] | None:
        """The time to the next mark of a trend, and that mark; None after the last."""
        quality, motion = state.values.get(self.variable), self.motion
        if not quality or isinstance(value, str) or not motion.runs_out(state):
            return None
        trend, end = quality.trend, span(quality)[quality.trend > 0]
        marks = sorted(self._posts[trend])[::trend]
        if not (ahead := [mark for mark in marks if value * trend < mark * trend <= end * trend]):
            return None
        time = abs(ahead[0] - value) / motion.speed(state)
        beyond = [mark for mark in ahead if not self.passes(mark)]
        if self.passes(value) or not self.passes(ahead[0]) or not beyond:
            return time, {ahead[0]: 1.0}
        # A goal narrower than one row's change may fall between two rows.
        caught = (self._band.high - self._band.low + motion.unit) / abs(motion.stride(state))
        caught = min(max(caught, 0.02), 1)
        return time, {ahead[0]: caught, beyond[0]: 1 - caught}

    def carry(self, source: State, target: State, value: Value, acted: bool) -> Spread:
        """The value after a transition."""
        old, new = source.values.get(self.variable), target.values.get(self.variable)
        motion, smooth = self.motion, self.motion.sense.window > 0
        if source is target or (smooth and not new):
            return {value: 1.0}
        if isinstance(value, str) or not new or not smooth:
            return {value: 1.0} if new and value in new.region else self.values(target)
        stays = old and old.region == new.region and value in new.region
        if isinstance(new.region, Interval) and new.region.dwell and not stays:
            return self.values(target)
        shifts = motion.coasting(source, target) if acted else [motion.drift(source)]
        weights: Counter[Value] = Counter()
        for shift in shifts:
            moved = inside(motion.rounded(value + shift) if shift else value, new.region)
            if not acted and not new.trend:  # It has settled, where it was seen to.
                moved = min(max(moved, span(new)[0]), span(new)[1])
            weights[self._snap(target, moved) if shift else moved] += 1
        return {value: weight / len(shifts) for value, weight in weights.items()}

    def sight(self, state: State, value: Value) -> Quality | None:
        """What a watcher would say of the variable."""
        quality, trend = state.values.get(self.variable), self.motion.trend(state)
        if isinstance(value, str):
            return Quality(Categories((value,)))
        if quality and trend and value in self._posts[trend] and value != span(quality)[trend < 0]:
            behind = math.nextafter(value, -trend * math.inf)
            closed = all(test.number != behind for test in self.tests)
            edge = value if closed else behind
            past = Interval(edge, low_closed=closed), Interval(high=edge, high_closed=closed)
            return Quality(past[trend < 0], trend)
        if self.passes(value) and not (quality and all(map(self.passes, samples(quality)))):
            return Quality(self._band, trend) if self._band != Interval() else quality
        return quality

    def _cell(self, value: Value) -> tuple[bool, ...]:
        return tuple(test.accepts(value) for test in self.tests)

    def _snap(self, state: State, value: Value) -> Value:
        """The nearest mark in the state that is on the same side of every threshold."""
        if isinstance(value, str):
            return value
        quality, near, cell = state.values.get(self.variable), self.marks, self._cell(value)
        if quality:
            near = [
                mark for mark in (*near, *span(quality)) if inside(mark, quality.region) == mark
            ]
        alike = [mark for mark in near if math.isfinite(mark) and self._cell(mark) == cell]
        return min(alike, key=lambda mark: abs(mark - value), default=value)

    def _seen_in(self, state: State) -> list[tuple[Quality, int]]:
        """The state's quality, or for "don't know" each region read there, with its rows."""
        if quality := state.values.get(self.variable):
            return [(quality, 1)]
        sense, readings = self.motion.sense, state.readings.get(self.variable, [])
        places, _ = decode(sense, np.array([now for _, now, _ in readings], int))
        found = zip(places, readings, strict=True)
        known = [(Quality(sense.space[at]), rows) for at, (*_, rows) in found if at >= 0]
        return known or [(quality, 1) for quality in self.motion.qualities]

    def _edges(self) -> dict[float, float]:
        """For the value just below each threshold, the one just above."""
        edges: dict[float, float] = {}
        for number in (test.number for test in self.tests if math.isfinite(test.number)):
            near = [math.nextafter(number, -math.inf), number, math.nextafter(number, math.inf)]
            if self.motion.unit:
                near = [round(number) + offset for offset in (-1.0, 0.0, 1.0)]
            edges |= {a: b for a, b in pairwise(near) if self._cell(a) != self._cell(b)}
        return edges

    def _stopping_points(self) -> set[float]:
        """Where to act so as to come to rest in the middle of a goal that has two sides.

        Also a little inside the goal, for an action that turns the trend back at once.
        """
        motion, low, high = self.motion, self._band.low, self._band.high
        margin = 2 * max((abs(motion.stride(source)) for source, *_ in motion.moves), default=0)
        stops = [x for x in (low + margin, high - margin) if low < x < high]
        for source, move, target in motion.moves if high - low < math.inf else ():
            if move.action and motion.trend(source) and not motion.runs_out(target):
                coast = motion.coasting(source, target)[1] + motion.drift(target)
                stops.append((low + high) / 2 - coast)
        return {motion.rounded(stop) for stop in stops if math.isfinite(stop)}


def _band(tests: Sequence[Comparison]) -> Interval:
    """The least interval that holds every value that passes."""
    lows = [(t.number, t.operator == ">") for t in tests if t.operator in (">", ">=", "=")]
    highs = [(t.number, t.operator != "<") for t in tests if t.operator in ("<", "<=", "=")]
    low, low_open = max(lows, default=(-math.inf, True))
    high, high_closed = min(highs, default=(math.inf, False))
    return Interval(low, high, not low_open, high_closed)
