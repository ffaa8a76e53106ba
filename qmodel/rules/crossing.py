"""The threshold that a quantity crossed, from its last rows before each of several switchings."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qmodel.arrays import Bools, Floats
from qmodel.rules.candidates import DIGIT_BITS, digits, shortest

LAGS = 12
"""The rows before a switching in which the crossing is sought."""
DISSENT = 0.125
"""The share of the switchings that may come early, and again late, for a crossing to be sharp."""
DISSENT_BITS = 5.0
"""For the square root of their number: of a dozen lags, chance favours one by about a root."""
LAG_BITS = 2.0
"""For each doubling of a lag: Elias's code for a whole number."""
STRAY = 0.03
"""The share of the switchings that may lie beyond an edge."""
QUARTILE = 0.25
BETWEEN = 0.15
"""A move is neither of two others if it differs from each by this share of their difference."""
SLACK = 0.01
"""The share of a quantity's way through a visit by which a blurred threshold may be rounded."""


class Crossing(NamedTuple):
    level: float
    lag: int = 0
    """The rows from the crossing to the switching."""
    closed: bool | None = None
    """Whether reaching the level is enough, if the log tells."""


def crossing(values: Floats, armed: Bools, after: Floats, lag: int) -> Crossing:
    """The level that rising values crossed, where they were `armed` by a guard's other tests.

    Each line runs back in time from a switching, and `after` is the row that follows it.
    The values at `lag` are known to be untouched by the switching.
    """
    if turns_between_rows(values, after):
        # No row shows the level, but the visits that were seen closest to it mark its edge.
        _, edge = central(values[:, 1], STRAY)
        step = median(values[:, 1] - values[:, 2])
        return Crossing(shortest(edge, edge + 2 * step * (STRAY + 1 / len(values))))
    step = median(values[:, lag] - values[:, lag + 1])
    low, high = central(values[:, lag] + (lag - 1 / 2) * step, QUARTILE)
    slack = SLACK * median(np.fmax.reduce(values, axis=1) - np.fmin.reduce(values, axis=1))
    blurred = Crossing(shortest(low - slack, high + slack))
    readings = _readings(values, armed, blurred)
    return min(readings, key=lambda reading: _bits(reading, blurred), default=(0, blurred))[1]


def turns_between_rows(values: Floats, after: Floats) -> bool:
    """Whether the move into the switching's row is partly the old mode's and partly the new's."""
    moves = np.diff([*values[:, 2::-1].T, after], axis=0)
    old, mixed, new = map(median, moves[:, np.isfinite(moves).all(0)])
    coarse = np.ptp(central(values[:, 1], QUARTILE)) < old
    return bool(coarse and new < old / 2 and BETWEEN < (mixed - new) / (old - new) < 1 - BETWEEN)


def _readings(values: Floats, armed: Bools, blurred: Crossing) -> Iterator[tuple[int, Crossing]]:
    """At each lag, the level that is over all that came before and was reached, and its dissent."""
    passed = np.where(armed & np.isfinite(values), values, -np.inf)
    highest = np.maximum.accumulate(passed[:, ::-1], axis=1)[:, ::-1]
    for lag in range(LAGS - 1):
        known = np.isfinite(values[:, lag]) & np.isfinite(highest[:, lag + 1])
        above, below = np.sort(values[known, lag]), np.sort(highest[known, lag + 1])[::-1]
        dissent = np.count_nonzero(below >= above)
        if len(above) <= len(values) / 2:
            return
        if dissent <= DISSENT * len(above):
            # The dissent is a count, and so uncertain by its square root.
            rank = dissent + int(2 * math.sqrt(dissent))
            level = shortest(float(below[rank]), float(above[rank]))
            ties = np.mean(above == level) - np.mean(below == level)
            yield dissent, Crossing(level, lag, bool(ties > 0) if abs(ties) > QUARTILE else None)
        elif lag <= 1:
            yield dissent, blurred


def _bits(reading: tuple[int, Crossing], prompt: Crossing) -> float:
    """On a steady ramp some lag always gives a rounder number, so that is no evidence for a lag."""
    dissent, found = reading
    written = max(digits(found.level), digits(prompt.level) * (found.lag > 1), 1)
    return (
        DISSENT_BITS * math.sqrt(dissent)
        + DIGIT_BITS * written
        + LAG_BITS * math.log2(1 + found.lag)
    )


def central(values: Floats, tail: float) -> tuple[float, float]:
    """The least and the greatest known value, but for this share at each end."""
    ordered = np.sort(values[np.isfinite(values)])
    if not len(ordered):
        return 0.0, 0.0
    skipped = int(tail * (len(ordered) - 1))
    return float(ordered[skipped]), float(ordered[-1 - skipped])


def median(values: Floats) -> float:
    return sum(central(values, 1 / 2)) / 2
