"""One variable of a goal, as the planner follows it: a few marks on its line.

A goal's threshold need not be a learned cut, so a state alone cannot say whether the goal holds.
The planner keeps a value beside the state, and moves it from mark to mark at the state's rate.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from qmodel.agent.goal import Comparison
from qmodel.perception.space import Categories, Interval, Region, Value
from qmodel.systems.model import Model, Quality, State, System, Transition
from qmodel.systems.readings import decode

Spread = Mapping[Value, float]
"""The chance of each value."""


def seen(system: System) -> list[Transition]:
    """The transitions that a row can show. Those through inferred states are too quick for it."""
    return system.observed


def span(quality: Quality) -> tuple[float, float]:
    """The least and greatest values of a numeric quality, both inside its region."""
    low = -math.inf if quality.low is None else quality.low
    high = math.inf if quality.high is None else quality.high
    return _inside(low, quality.region), _inside(high, quality.region)


def samples(quality: Quality) -> list[Value]:
    """Values spread evenly over a quality."""
    if isinstance(quality.region, Categories):
        return list(quality.region.values)
    ends = [end for end in span(quality) if math.isfinite(end)] or [0.0]
    return list(np.linspace(ends[0], ends[-1], 9).tolist())


class Scale:
    def __init__(
        self, model: Model, system: System, variable: str, tests: Sequence[Comparison]
    ) -> None:
        self.variable, self.tests = variable, tests
        self._sense, self._step = model.senses[variable], model.step
        self.numeric = not any(isinstance(region, Categories) for region in self._sense.space)
        self._states = {state.id: state for state in system.states}
        self._moves = seen(system)
        self.qualities = [q for state in system.states if (q := state.values.get(variable))]
        self.marks: list[float] = []
        self._lags: dict[tuple[str, int], float] = {}
        self._drifts: dict[str, float] = {}
        if not self.numeric:
            return
        measured = [end for q in self.qualities for end in (q.low, q.high) if end is not None]
        self._unit = float(bool(measured) and all(end % 1 == 0 for end in measured))
        self._band = _band(tests)
        self._learn_delays()
        ends = [end for q in self.qualities for end in span(q) if math.isfinite(end)] or [0.0]
        coarse = map(self._rounded, np.linspace(min(ends), max(ends), 5).tolist())
        anywhere, edges = {*coarse, *self._stopping_points()}, self._edges()
        self._posts = {1: anywhere | set(edges.values()), -1: anywhere | set(edges)}
        """Where a trend may be acted on, by its direction: never just short of a threshold."""
        self.marks = sorted(self._posts[1] | self._posts[-1])

    def passes(self, value: Value) -> bool:
        return all(self._cell(value))

    def trend(self, state: State) -> int:
        quality = state.values.get(self.variable)
        return quality.trend if quality and self.numeric else 0

    def lag(self, source: State, target: State) -> float:
        """The rows for which the variable goes on as it did, after the state has changed."""
        return self._lags.get((target.id, self.trend(source)), 0.0)

    def values(self, state: State) -> Spread:
        """Where the variable may be in a state, when nothing else is known."""
        weights: Counter[Value] = Counter()
        for quality, rows in self._seen_in(state):
            inner = [mark for mark in self.marks if span(quality)[0] < mark < span(quality)[1]]
            for value in [*samples(quality), *inner]:
                weights[self.snap(state, value)] += rows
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
            return self.snap(state, value)
        value = _inside(value, quality.region)
        if not (trend := quality.trend):
            return self.snap(state, value)
        behind = [trend * post for post in self._posts[trend] if trend * post <= trend * value]
        return _inside(trend * max(behind), quality.region) if behind else self.snap(state, value)

    def snap(self, state: State, value: Value) -> Value:
        """The nearest mark in the state that is on the same side of every threshold."""
        if isinstance(value, str):
            return value
        quality, near = state.values.get(self.variable), self.marks
        if quality:
            near = [
                mark for mark in (*near, *span(quality)) if _inside(mark, quality.region) == mark
            ]
        cell = self._cell(value)
        alike = [mark for mark in near if math.isfinite(mark) and self._cell(mark) == cell]
        return min(alike, key=lambda mark: abs(mark - value), default=value)

    def onward(self, state: State, value: Value) -> tuple[float, Spread] | None:
        """The time to the next mark of a trend, and that mark; None after the last."""
        trend, quality = self.trend(state), state.values.get(self.variable)
        if not trend or not quality or isinstance(value, str) or state.id in self._drifts:
            return None
        end = span(quality)[trend > 0]
        marks = sorted(self._posts[trend])[::trend]
        ahead = [mark for mark in marks if value * trend < mark * trend <= end * trend]
        if not ahead:
            return None
        speed, beyond = self._speed(state), [mark for mark in ahead if not self.passes(mark)]
        time = abs(ahead[0] - value) / speed
        if self.passes(value) or not self.passes(ahead[0]) or not beyond:
            return time, {ahead[0]: 1.0}
        # A goal narrower than one row's change may fall between two rows.
        caught = (self._band.high - self._band.low + self._unit) / (speed * self._step)
        caught = min(max(caught, 0.02), 1)
        return time, {ahead[0]: caught, beyond[0]: 1 - caught}

    def finish(self, state: State, value: Value) -> tuple[float, Value]:
        """The time that a trend which runs out still takes, and the value where it does."""
        trend, quality = self.trend(state), state.values.get(self.variable)
        if not quality or isinstance(value, str) or not self.runs_out(state):
            return 0.0, value
        end = span(quality)[trend > 0]
        left = (end - value) * trend
        return (left / self._speed(state), end) if 0 < left < math.inf else (0.0, value)

    def crossing(self, state: State) -> float:
        """The time that the state's trend takes from end to end."""
        if not self.trend(state) or not (quality := state.values[self.variable]):
            return 0.0
        low, high = span(quality)
        return (high - low) / self._speed(state) if high - low < math.inf else 0.0

    def runs_out(self, state: State) -> bool:
        """Whether the state lasts as long as its trend has marks ahead, and not for a set time."""
        return bool(self.trend(state)) and state.id not in self._drifts

    def reaches(self, source: State, target: State, value: Value) -> bool:
        """Whether an action can bring the target from here: a smooth variable does not leap."""
        new = target.values.get(self.variable)
        if isinstance(value, str) or not new or not self._sense.window:
            return True
        rows = self.lag(source, target) + self._sense.window + 1
        stride = max(abs(self._stride(source)), abs(self._stride(target)))
        return abs(_inside(value, new.region) - value) <= rows * stride + self._sense.tolerance

    def carry(self, source: State, target: State, value: Value, acted: bool) -> Spread:
        """The value after a transition."""
        old, new = source.values.get(self.variable), target.values.get(self.variable)
        if source is target or (not new and self._sense.window):
            return {value: 1.0}
        if isinstance(value, str) or not new or not self._sense.window:
            return {value: 1.0} if new and value in new.region else self.values(target)
        if _dwells(new.region) and not (old and old.region == new.region and value in new.region):
            return self.values(target)
        shifts = self._coasting(source, target) if acted else [self._drifts.get(source.id, 0.0)]
        weights: Counter[Value] = Counter()
        for shift in shifts:
            moved = _inside(self._rounded(value + shift) if shift else value, new.region)
            if not acted and not new.trend:  # It has settled, where it was seen to.
                moved = min(max(moved, span(new)[0]), span(new)[1])
            weights[self.snap(target, moved) if shift else moved] += 1
        return {value: weight / len(shifts) for value, weight in weights.items()}

    def sight(self, state: State, value: Value) -> Quality | None:
        """What a watcher would say of the variable."""
        quality, trend = state.values.get(self.variable), self.trend(state)
        if isinstance(value, str):
            return Quality(Categories((value,)))
        if quality and trend and value in self._posts[trend] and value != span(quality)[trend < 0]:
            behind = math.nextafter(value, -trend * math.inf)
            strict = any(test.number == behind for test in self.tests)
            edge = behind if strict else value
            past = (
                Interval(edge, low_closed=not strict),
                Interval(high=edge, high_closed=not strict),
            )
            return Quality(past[trend < 0], trend)
        if self.passes(value) and not (quality and all(map(self.passes, samples(quality)))):
            return Quality(self._band, trend) if self._band != Interval() else quality
        return quality

    def _cell(self, value: Value) -> tuple[bool, ...]:
        return tuple(test.accepts(value) for test in self.tests)

    def _rounded(self, value: float) -> float:
        return float(round(value)) if self._unit else float(f"{value:.6g}")

    def _seen_in(self, state: State) -> list[tuple[Quality, int]]:
        if quality := state.values.get(self.variable):
            return [(quality, 1)]
        readings = state.readings.get(self.variable, [])
        places, _ = decode(self._sense, np.array([now for _, now, _ in readings], int))
        found = zip(places, readings, strict=True)
        known = [(Quality(self._sense.space[at]), rows) for at, (*_, rows) in found if at >= 0]
        return known or [(quality, 1) for quality in self.qualities]

    def _speed(self, state: State) -> float:
        quality = state.values[self.variable]
        assert quality
        width = span(quality)[1] - span(quality)[0]
        stay = max(state.duration.typical if state.duration else 0, self._step)
        return abs(quality.rate) or (width if 0 < width < math.inf else 1) / stay

    def _edges(self) -> dict[float, float]:
        """For the value just below each threshold, the one just above."""
        edges = {}
        for number in (test.number for test in self.tests if math.isfinite(test.number)):
            near = [math.nextafter(number, -math.inf), number, math.nextafter(number, math.inf)]
            if self._unit:
                near = [round(number) + offset for offset in (-1.0, 0.0, 1.0)]
            for pair in (near[:2], near[1:]):
                if self._cell(pair[0]) != self._cell(pair[1]):
                    edges[pair[0]] = pair[1]
        return edges

    def _learn_delays(self) -> None:
        """What is still on its way when a trend is stopped.

        It shows as a brief state in which the trend goes on, or as rows of the next state that
        are still read with the old trend, beyond those that the trend's own window explains.
        """
        entries: Counter[tuple[str, int]] = Counter()
        usual: dict[str, Transition] = {}
        for move in sorted(self._moves, key=lambda move: move.count):
            trend = self.trend(self._states[move.source])
            if trend and trend != self.trend(self._states[move.target]):
                entries[move.target, trend] += move.count
            if trend and move.duration and not move.when:
                usual[move.source] = move
        for (entered, trend), count in entries.items():
            readings = np.array(self._states[entered].readings.get(self.variable, []), int)
            _, now, rows = readings.reshape(-1, 3).T
            late = rows[decode(self._sense, now)[1] == trend].sum() / count
            self._lags[entered, trend] = max(
                late + 2 - self._sense.window - self._sense.smoothing, 0
            )
        for move in usual.values():
            source, target = self._states[move.source], self._states[move.target]
            old, new = source.values[self.variable], target.values.get(self.variable)
            assert old and move.duration
            (low, high), far = span(old), self._speed(source) * move.duration.typical
            stops_anywhere = not new or span(new)[0] <= (low + high) / 2 <= span(new)[1]
            if stops_anywhere and far < (high - low) / 2:
                self._drifts[source.id] = far * old.trend

    def _coasting(self, source: State, target: State) -> list[float]:
        """How far a trend may go on after an action, which comes up to a row after its mark."""
        old, new, lag = self._stride(source), self._stride(target), self.lag(source, target)
        late = math.copysign(max(abs(old) - self._unit, 0), old)
        return [old * lag + new * max(1 - lag, 0) + late * at / 6 for at in (1, 3, 5)]

    def _stride(self, state: State) -> float:
        """The change from one row to the next."""
        trend = self.trend(state)
        return trend * self._speed(state) * self._step if trend else 0.0

    def _stopping_points(self) -> set[float]:
        """Where to act so as to come to rest in the middle of a goal that has two sides.

        Also a little inside the goal, for an action that turns the trend back at once.
        """
        low, high = self._band.low, self._band.high
        margin = 2 * max(abs(self._stride(state)) for state in self._states.values())
        stops = {self._rounded(x) for x in (low + margin, high - margin) if low < x < high}
        for move in self._moves if high - low < math.inf else ():
            source, target = self._states[move.source], self._states[move.target]
            if move.action and self.trend(source) and not self.runs_out(target):
                coast = self._coasting(source, target)[1] + self._drifts.get(target.id, 0)
                stops.add(self._rounded((low + high) / 2 - coast))
        return stops


def _dwells(region: Region) -> bool:
    return isinstance(region, Interval) and region.dwell


def _inside(value: float, region: Region) -> float:
    """The value of a numeric region that is nearest to this one."""
    assert isinstance(region, Interval)
    low, high = region.low, region.high
    low = low if region.low_closed or math.isinf(low) else math.nextafter(low, high)
    high = high if region.high_closed or math.isinf(high) else math.nextafter(high, low)
    return min(max(value, low), high)


def _band(tests: Sequence[Comparison]) -> Interval:
    """The least interval that holds every value that passes."""
    lows = [(t.number, t.operator == ">") for t in tests if t.operator in (">", ">=", "=")]
    highs = [(t.number, t.operator != "<") for t in tests if t.operator in ("<", "<=", "=")]
    low, low_open = max(lows, default=(-math.inf, True))
    high, high_closed = min(highs, default=(math.inf, False))
    return Interval(low, high, not low_open, high_closed)
