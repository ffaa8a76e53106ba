"""Numbers that name something, and measure nothing: switches, settings and step numbers."""

import numpy as np

from qmodel.arrays import Bools, Floats, Ints, changes, grouped, runs
from qmodel.regions.noise import FEW, SAMPLE, spread

MOST_CODES = 64


def codes(values: Floats) -> Floats | None:
    """The values of a variable that has only a few, or some dozens that it takes in no order."""
    if len(np.unique(spread(values))) > MOST_CODES:
        return None
    starts, lengths = runs(changes(values))
    known = np.isfinite(values[starts])
    levels, visited = np.unique(values[starts][known], return_inverse=True)
    if len(levels) <= FEW:
        return np.asarray(levels)
    if len(levels) > MOST_CODES or len(visited) < 3 * len(levels):
        return None
    gaps = np.diff(levels)
    regular = len(levels) <= 2 * FEW or np.median(gaps) < 1.01 * gaps.min()
    leaps = np.median(np.abs(np.diff(visited[:SAMPLE]))) >= max(2, len(levels) / FEW)
    own_times = _keeps_own_times(visited[:SAMPLE], lengths[known][:SAMPLE])
    return np.asarray(levels) if (regular and leaps) or own_times else None


def _keeps_own_times(visited: Ints, lengths: Ints) -> bool:
    """Whether each value is kept for a time of its own. A quantity passes neighbours alike."""
    # A few rows are added to each stay, so that one row against two is no great difference.
    usual = np.log([np.median(stays) + 4 for stays in grouped(visited, lengths) if len(stays) > 2])
    return len(usual) > FEW and bool(np.quantile(np.abs(np.diff(usual)), 0.7) > 0.3)


def is_rounded(levels: Floats, place: Ints, acted: Bools) -> bool:
    """Whether a few evenly spaced levels are a quantity's: a coarse gauge, or a last digit."""
    gaps, (starts, lengths) = np.diff(levels), runs(changes(place))
    if len(gaps) < 2 or np.ptp(gaps) > gaps.mean() / 4 or acted[starts].mean() > 0.5:
        return False
    steps, counts = np.diff(place[starts]), np.bincount(place)[: len(levels)]
    if np.median(lengths) <= 3:  # Noise flickers between neighbours, or about a middle.
        bell = 0 < counts.argmax() < len(gaps) and np.all(np.diff(np.sign(np.diff(counts))) <= 0)
        if bell or np.mean(np.abs(steps) == 1) > 0.75:
            return True
    # A gauge passes through its levels in both directions. A program's step number goes one way.
    return bool(len(gaps) > 3 and min(np.mean(steps == 1), np.mean(steps == -1)) > 0.4)
