"""A trace thinned for drawing, with one time axis and the shading of its regions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qmodel.arrays import Floats, Ints
from qmodel.model.words import shortened
from qmodel.perception.space import Interval, Space
from qmodel.trace.trace import Trace

PASSING, LANDMARK = ("#e3edf8", "#f7fafd"), "#f6d9a8"
"""The shades of regions: those that a variable passes through alternate."""


@dataclass(frozen=True)
class Band:
    """The part of a region that a plot shows."""

    low: float
    high: float
    name: str
    colour: str
    landmark: bool


class Thinning:
    """At most `most` points for any number of rows: two for each bucket of rows, if need be."""

    def __init__(self, rows: int, most: int) -> None:
        self.bucket = 1 if rows <= most else -(-rows // (most // 2))
        self._starts = np.arange(0, rows, self.bucket)
        ends = np.minimum(self._starts + self.bucket, rows) - 1
        self.rows: Ints = self._starts if self.bucket == 1 else _paired(self._starts, ends)
        """The row at which each point is drawn."""

    def of(self, values: Floats) -> Floats:
        """Each bucket's least and greatest value, so that no spike is lost."""
        values = np.where(np.isinf(values), np.nan, values)
        if self.bucket == 1:
            return values
        low, high = (extreme.reduceat(values, self._starts) for extreme in (np.fmin, np.fmax))
        falls = values[self.rows[::2]] > values[self.rows[1::2]]
        return np.where(falls.repeat(2), _paired(high, low), _paired(low, high))


def time_axis(trace: Trace) -> tuple[Floats, str]:
    """A time for each row that never goes back, and its title."""
    gaps = np.diff(trace.time, prepend=trace.time[0])
    back = gaps < 0
    # A date, counted from 1970, makes an unreadable axis.
    if not back.any() and abs(trace.time[0]) < 1e8:
        return trace.time, f"time ({trace.time_unit})"
    gaps[back] = trace.step
    episodes = ", episodes end to end" if back.any() else ""
    return np.cumsum(gaps), f"time since the first row ({trace.time_unit}{episodes})"


def extent(values: Floats) -> tuple[float, float]:
    """The range of an axis for these values, with a margin."""
    least, most = np.nan_to_num([np.fmin.reduce(values), np.fmax.reduce(values)]).tolist()
    margin = most / 8 - least / 8 or abs(least) / 100 or 1
    return least - margin, most + margin


def bands(space: Space, values: Floats) -> list[Band]:
    """The regions that the values reach, with landmarks last so that they are drawn on top."""
    bottom, top = extent(values)
    least, most = np.fmin.reduce(values), np.fmax.reduce(values)
    reached = [
        region
        for region in space
        if isinstance(region, Interval)
        and (region.high > least or least in region)
        and (region.low < most or most in region)
    ]
    passing = [region for region in reached if not region.dwell]
    shades = [(region, PASSING[place % 2]) for place, region in enumerate(passing)]
    shades += [(region, LANDMARK) for region in reached if region.dwell]
    return [
        Band(
            max(each.low, bottom), min(each.high, top), shortened(each.name, 28), shade, each.dwell
        )
        for each, shade in shades
    ]


def levels(values: Floats, categories: tuple[str, ...], most: int) -> dict[int, str]:
    """The named ticks of a category or a switch, which need no shading; none for a quantity."""
    if not categories and np.isin(values[~np.isnan(values)], [0, 1]).all():
        return {0: "0", 1: "1"}
    places = range(0, len(categories), -(-len(categories) // most) or 1)
    return {place: shortened(categories[place], 15) for place in places}


def _paired(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    return np.column_stack([first, second]).ravel()
