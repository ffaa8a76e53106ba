"""Measured values to qualitative triples: ⟨region, trend, change⟩."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from qmodel.arrays import Bools, Floats, Ints, latest
from qmodel.perception.space import Region, Space, Value, locate


class Triple(NamedTuple):
    region: int
    """A place in the variable's quantity space; -1 for a value that has none."""
    trend: int
    """1 while increasing, 0 while steady, -1 while decreasing."""
    change: int
    """The sign of the change since the last snapshot."""


@dataclass(frozen=True)
class Sense:
    """How one variable is perceived. All of it is learned from the trace."""

    space: Space
    window: int = 0
    """The rows over which a trend is judged; 0 for a variable that only jumps."""
    smoothing: int = 1
    """The rows that are averaged first."""
    tolerance: float = 0.0
    """How far the variable must move within the window to have a trend."""
    margin: float = 0.0
    """How far past its region's edge the variable must go to have left it."""
    sentinels: tuple[float, ...] = ()
    """The values that stand for no reading."""
    turn: tuple[float, float] | None = None
    """For an angle: the ends of the whole turn that its values are brought into."""

    def clean(self, values: Floats) -> Floats:
        """The values as the regions mean them."""
        if self.sentinels:
            values = np.where(np.isin(values, self.sentinels), np.nan, values)
        if self.turn:
            low, high = self.turn
            values = values - (high - low) * np.floor((values - low) / (high - low))
        return values

    @property
    def lags(self) -> bool:
        """Whether a change may be perceived late. If not, the variable is a switch."""
        return bool(self.window or self.margin)

    @property
    def lag(self) -> int:
        """The rows that it may take to perceive a change of trend."""
        return self.window + self.smoothing

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Sense":
        return cls(
            tuple(map(Region.from_json, data["space"])),
            int(data["window"]),
            int(data["smoothing"]),
            float(data["tolerance"]),
            float(data["margin"]),
            tuple(map(float, data.get("sentinels", ()))),
            (float(turn[0]), float(turn[1])) if (turn := data.get("turn")) else None,
        )


class Perceiver:
    """Perceives one variable, from no later row, so blocks of any size give the same triples."""

    def __init__(self, sense: Sense) -> None:
        self.sense = sense
        self._last = Triple(-1, 0, 0)
        self._tail: Floats = np.empty(0)
        self._value: Value | None = None
        self._still, self._is_text = 0, False

    def see(self, value: Value, first: bool = False) -> Triple:
        """The triple of the next row; `first` if that begins an episode."""
        if value != value and not first and self._is_text:  # A missing category repeats the last.
            return self._last
        still = self._still + 1 if value == self._value and not first else 0
        if still <= self.sense.lag + 1:  # In most rows of most variables there is no work.
            number, categories = (0.0, [value]) if isinstance(value, str) else (value, [])
            self.scan(np.array([number], float), np.array([first]), categories)
        self._value, self._still = value, still
        return self._last

    def scan(
        self, values: Floats, first: Bools, categories: Sequence[str] = ()
    ) -> tuple[Ints, Ints, Ints]:
        """The regions, trends and changes of the next rows. A missing value repeats the last."""
        sense, known, self._value = self.sense, len(self._tail), None
        self._is_text = bool(categories)
        values = np.concatenate([self._tail, sense.clean(values)])
        first = np.concatenate([np.zeros(known, bool), first])
        first[0] = True
        missing = ~np.isfinite(values)
        if missing.any():
            values = values[latest(~missing | first)]
        rows = np.arange(known, len(values))
        began = latest(first)[known:]
        self._tail = values[max(began[-1], len(values) - sense.lag) :]

        new, first = values[known:], first[known:]
        region = locate(sense.space, new, categories)
        if sense.margin:
            lowest = locate(sense.space, new - sense.margin)
            highest = locate(sense.space, new + sense.margin)
            region = sticky(region, lowest, highest, first, self._last.region)
        trend = change = np.zeros(len(new), np.int8)
        if not categories:
            change = _sign(new - values[np.maximum(rows - 1, began)], 0)
        if sense.window:
            moved = self._moved(values, rows, began)
            strong, weak = _sign(moved, sense.tolerance), _sign(moved, sense.tolerance / 4)
            lowest, highest = np.minimum(strong, weak), np.maximum(strong, weak)
            trend = sticky(strong, lowest, highest, first, self._last.trend)
        self._last = Triple(int(region[-1]), int(trend[-1]), int(change[-1]))
        return region, trend, change

    def _moved(self, values: Floats, rows: Ints, began: Ints) -> Floats:
        """How far the smoothed value has come within the window."""
        before = np.maximum(rows - self.sense.window, began)
        if self.sense.smoothing == 1:
            return np.asarray(values[rows] - values[before])
        sums = np.concatenate([[0], np.nancumsum(values - np.nan_to_num(values[0]))])

        def level(at: Ints) -> Floats:
            start = np.maximum(at + 1 - self.sense.smoothing, began)
            return np.asarray((sums[at + 1] - sums[start]) / (at + 1 - start))

        # An average of too few rows is too noisy to show a trend.
        return np.where(before + 1 - began >= self.sense.smoothing, level(rows) - level(before), 0)


def _sign(values: Floats, tolerance: float) -> Ints:
    return (values > tolerance).astype(np.int8) - (values < -tolerance)


def sticky(plain: Ints, lowest: Ints, highest: Ints, first: Bools, last: int) -> Ints:
    """Hysteresis: each row keeps the value before it, moved into its own lowest..highest."""
    low, high = np.where(first, plain, lowest), np.where(first, plain, highest)
    low[0] = high[0] = min(max(last, low[0]), high[0])
    # Two clamps in a row are one clamp, so each pass doubles the rows that a row has looked back.
    reach, unsettled = 1, np.flatnonzero(low != high)
    while len(unsettled):
        bounds = low[unsettled], high[unsettled]
        earlier = unsettled - reach
        low[unsettled], high[unsettled] = (np.clip(end[earlier], *bounds) for end in (low, high))
        reach, unsettled = 2 * reach, unsettled[low[unsettled] != high[unsettled]]
    return low


class Observer:
    """Perceives whole snapshots, one at a time."""

    def __init__(self, senses: Mapping[str, Sense]) -> None:
        self._perceivers = {name: Perceiver(sense) for name, sense in senses.items()}

    def see(self, values: Mapping[str, Value], first: bool = False) -> dict[str, Triple]:
        return {
            name: perceiver.see(values.get(name, np.nan), first)
            for name, perceiver in self._perceivers.items()
        }
