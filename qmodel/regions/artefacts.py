"""What a logger does to a quantity: sentinels, spikes, held samples, and angles that wrap."""

import math

import numpy as np

from qmodel.arrays import Bools, Floats, changes, filled, runs
from qmodel.regions.noise import SAMPLE, spread

_SENTINEL_GAP = 8
"""How many times the range of all other values lies between them and a sentinel."""
_TURNS = 360.0, 2 * math.pi


def sentinels(values: Floats) -> tuple[float, ...]:
    """Values such as -9999 that stand for no reading: exact, repeated, and far from all others."""
    levels, counts = np.unique(spread(values), return_counts=True)
    if len(levels) < 8:  # Among a few codes, none is an outlier.
        return ()
    inner = levels[-2] - levels[1]
    gaps = {0: levels[1] - levels[0], -1: levels[-1] - levels[-2]}
    return tuple(
        float(levels[end])
        for end, gap in gaps.items()
        if gap > _SENTINEL_GAP * inner and levels[end] and counts[end] < counts.sum() / 4
    )


def turn(values: Floats) -> tuple[float, float] | None:
    """For an angle that swings about its wrap: a whole turn, which begins where it never points."""
    values = values[:SAMPLE][np.isfinite(values[:SAMPLE])]
    for period in _TURNS:
        if len(values) > 2 and 0.95 * period < np.ptp(values) <= 1.001 * period:
            ordered = np.sort(values)
            gap = int(np.diff(ordered).argmax())
            end = float(ordered[gap : gap + 2].mean())
            turned = np.where(values > end, values - period, values)
            # Two levels a turn apart would become one, and be no angle.
            wide = np.ptp(turned) > 0.06 * period
            if wide and np.abs(np.diff(turned)).sum() < np.abs(np.diff(values)).sum() / 2:
                return end - period, end
    return None


def without_spikes(values: Floats) -> Floats:
    """The values with none missing, and none that for a row or two dwarfs all that lasts."""
    values = filled(values, np.isfinite(values))
    if len(values) < 5:
        return values
    windows = np.lib.stride_tricks.sliding_window_view(values, 5)
    lasting = np.median(windows[:: len(windows) // (5 * SAMPLE) + 1], 1)
    low, high = lasting.min(), lasting.max()
    usual = np.abs(values - (low + high) / 2) <= high - low
    return filled(values, usual) if low < high and usual.mean() > 0.95 else values


def hold(values: Floats) -> int:
    """The rows for which a count, or a slower sensor, stands still while on its way."""
    starts, lengths = runs(changes(values))
    steps = np.diff(values[starts])
    onward = np.minimum(np.abs(steps[1:]), np.abs(steps[:-1])) * (steps[1:] * steps[:-1] > 0)
    # Noise goes on the same way for a tenth of its movement, and a staircase for most of it.
    if onward.sum() <= np.abs(steps).sum() / 3:
        return 1
    return int(np.median(lengths[1:-1][onward > 0]))


def without_stairs(values: Floats, first: Bools, rows: int) -> Floats:
    """The mean of the last `rows` rows of the episode, which makes a ramp of such stairs."""
    if rows == 1:
        return values
    place = np.arange(len(values))
    back = np.maximum(place + 1 - rows, np.maximum.accumulate(place * first))
    sums = np.append(0, np.cumsum(values - values[0]))
    return np.asarray((sums[place + 1] - sums[back]) / (place + 1 - back) + values[0])
