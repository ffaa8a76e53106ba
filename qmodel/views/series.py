"""A trace thinned for drawing: one time axis, and the range of each bucket of rows."""

from dataclasses import dataclass

import numpy as np

from qmodel.arrays import Floats, Ints
from qmodel.perception.space import Interval, Space
from qmodel.trace.trace import Trace

PASSING, DWELLING = ("#e3edf8", "#f7fafd"), "#f6d9a8"
"""The shades of regions: those that a variable passes through alternate."""


@dataclass(frozen=True)
class Band:
    """The part of a region that a plot shows."""

    low: float
    high: float
    name: str
    colour: str
    landmark: bool


def time_axis(trace: Trace) -> tuple[Floats, str]:
    """A time for each row that never goes back, and its title."""
    gaps = np.diff(trace.time, prepend=trace.time[0])
    if (gaps >= 0).all() and abs(trace.time[0]) < 1e8:
        return trace.time, f"time ({trace.time_unit})"
    gaps[gaps < 0] = trace.step
    episodes = ", episodes end to end" if trace.first[1:].any() else ""
    return np.cumsum(gaps), f"time since the first row ({trace.time_unit}{episodes})"


def buckets(rows: int, most: int) -> Ints:
    """The first rows of at most `most` equal runs of rows."""
    return np.arange(0, rows, -(-rows // most))


def envelope(values: Floats, starts: Ints) -> tuple[Floats, Floats]:
    """Each bucket's least and greatest value, so that thinning loses no spike."""
    values = np.where(np.isinf(values), np.nan, values)
    return np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)


def extent(low: Floats, high: Floats) -> tuple[float, float]:
    """The range of an envelope, which always has some height."""
    least, most = np.nan_to_num([np.fmin.reduce(low), np.fmax.reduce(high)]).tolist()
    room = 0 if least < most else abs(least) / 100 or 1
    return least - room, most + room


def bands(space: Space, least: float, most: float) -> list[Band]:
    """The regions that reach into a range, with landmarks last so that they are drawn on top."""
    room = (most - least) / 10
    seen = [
        region
        for region in space
        if isinstance(region, Interval)
        and (region.dwell or (region.low < most and region.high > least))
        and region.low <= most
        and region.high >= least
    ]
    passing = [region for region in seen if not region.dwell]
    shades = [(region, PASSING[place % 2]) for place, region in enumerate(passing)]
    shades += [(region, DWELLING) for region in seen if region.dwell]
    return [
        Band(
            max(region.low, least - room),
            min(region.high, most + room),
            region.name,
            colour,
            region.dwell,
        )
        for region, colour in shades
    ]
