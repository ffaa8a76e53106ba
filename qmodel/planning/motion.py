"""How one variable moves in a system's states: how fast, how far, and how long after an action."""

import math
from collections import Counter

import numpy as np

from qmodel.model.model import Model, Quality, State, System
from qmodel.model.readings import decode
from qmodel.perception.space import Categories, Interval, Region, Value


def inside(value: float, region: Region) -> float:
    """The value of a numeric region that is nearest to this one."""
    assert isinstance(region, Interval)
    low, high = region.low, region.high
    low = low if region.low_closed or math.isinf(low) else math.nextafter(low, high)
    high = high if region.high_closed or math.isinf(high) else math.nextafter(high, low)
    return min(max(value, low), high)


def span(quality: Quality) -> tuple[float, float]:
    """The least and greatest values of a numeric quality, both inside its region."""
    low = -math.inf if quality.low is None else quality.low
    high = math.inf if quality.high is None else quality.high
    return inside(low, quality.region), inside(high, quality.region)


def samples(quality: Quality) -> list[Value]:
    """Values spread evenly over a quality."""
    if isinstance(quality.region, Categories):
        return list(quality.region.values)
    ends = [end for end in span(quality) if math.isfinite(end)] or [0.0]
    return list(np.linspace(ends[0], ends[-1], 9).tolist())


class Motion:
    """What is still on its way when a trend is stopped shows in one of two ways: as a `lag` in
    the next state, or as a brief state in which the trend goes on, which has a `drift`.
    """

    def __init__(self, model: Model, system: System, variable: str) -> None:
        self.variable, self.sense, self._step = variable, model.senses[variable], model.step
        states = {state.id: state for state in system.states}
        self.moves = [(states[t.source], t, states[t.target]) for t in model.needs(system)]
        self.qualities = [q for state in system.states if (q := state.values.get(variable))]
        measured = [end for q in self.qualities for end in (q.low, q.high) if end is not None]
        self.unit = float(bool(measured) and all(end % 1 == 0 for end in measured))
        """1 for a variable that takes whole numbers, and else 0."""
        self._entries: Counter[tuple[str, int]] = Counter()
        self._drifts: dict[str, float] = {}
        for source, move, target in sorted(self.moves, key=lambda found: found[1].count):
            if (trend := self.trend(source)) and trend != self.trend(target):
                self._entries[target.id, trend] += move.count
            if trend and move.duration and not move.when:  # The commonest comes last, and stays.
                self._drifts[source.id] = trend * self._brief(source, target, move.duration.typical)

    def trend(self, state: State) -> int:
        quality = state.values.get(self.variable)
        return quality.trend if quality else 0

    def speed(self, state: State) -> float:
        """Of a trend. A plain model has no rates, so there it is a region in a usual stay."""
        quality = state.values[self.variable]
        assert quality
        stay = max(state.duration.typical if state.duration else 0, self._step)
        return abs(quality.rate) or (_width(quality) or 1) / stay

    def stride(self, state: State) -> float:
        """The change from one row to the next."""
        trend = self.trend(state)
        return trend * self.speed(state) * self._step if trend else 0.0

    def crossing(self, state: State) -> float:
        """The time that the state's trend takes from end to end."""
        quality = state.values.get(self.variable)
        return _width(quality) / self.speed(state) if quality and quality.trend else 0.0

    def drift(self, state: State) -> float:
        """How far the variable goes in a state that lasts for a set time."""
        return self._drifts.get(state.id, 0.0)

    def runs_out(self, state: State) -> bool:
        """Whether the state lasts until its trend comes to an end, and not for a set time."""
        return bool(self.trend(state)) and not self.drift(state)

    def lag(self, source: State, target: State) -> float:
        """The rows for which the variable goes on as it did, after the state has changed.

        They are the target's rows with the old trend, less those that perceiving it explains.
        """
        trend = self.trend(source)
        if not (entries := self._entries[target.id, trend]):
            return 0.0
        _, now, rows = np.array(target.readings.get(self.variable, []), int).reshape(-1, 3).T
        late = float(rows[decode(self.sense, now)[1] == trend].sum()) / entries
        return max(late + 2 - self.sense.lag, 0)

    def coasting(self, source: State, target: State) -> list[float]:
        """Equally likely changes with an action, which comes up to a row after it is due."""
        old, new, lag = self.stride(source), self.stride(target), self.lag(source, target)
        late = math.copysign(max(abs(old) - self.unit, 0), old)
        return [old * lag + new * max(1 - lag, 0) + late * at / 6 for at in (1, 3, 5)]

    def reaches(self, source: State, target: State, value: Value) -> bool:
        """Whether an action can bring the target from here: a smooth variable does not leap."""
        new = target.values.get(self.variable)
        if isinstance(value, str) or not new or not self.sense.window:
            return True
        rows = self.lag(source, target) + self.sense.window + 1
        stride = max(abs(self.stride(source)), abs(self.stride(target)))
        return abs(inside(value, new.region) - value) <= rows * stride + self.sense.tolerance

    def finish(self, state: State, value: Value) -> tuple[float, Value]:
        """The time that a trend which runs out still takes, and the value where it does."""
        quality = state.values.get(self.variable)
        if not quality or isinstance(value, str) or not self.runs_out(state):
            return 0.0, value
        end = span(quality)[quality.trend > 0]
        left = (end - value) * quality.trend
        return (left / self.speed(state), end) if 0 < left < math.inf else (0.0, value)

    def rounded(self, value: float) -> float:
        return float(round(value)) if self.unit else float(f"{value:.6g}")

    def _brief(self, source: State, target: State, time: float) -> float:
        """The distance that a trend goes, if it stops short wherever it began; and else 0."""
        old, new = source.values[self.variable], target.values.get(self.variable)
        assert old
        (low, high), far = span(old), self.speed(source) * time
        stops_anywhere = not new or span(new)[0] <= (low + high) / 2 <= span(new)[1]
        return far if stops_anywhere and far < _width(old) / 2 else 0.0


def _width(quality: Quality) -> float:
    """0 if it is not known."""
    low, high = span(quality)
    return high - low if high - low < math.inf else 0.0
