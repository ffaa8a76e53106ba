"""Noisy codes: the levels of a variable that leaps among a few, too quickly to be seen to rest."""

import numpy as np

from qmodel.arrays import Floats, changes, runs
from qmodel.perception.space import Interval
from qmodel.regions.naming import band, point
from qmodel.regions.noise import SAMPLE

_BINS = 300
_MOST_LEVELS = 16


def noisy_levels(values: Floats) -> list[Interval]:
    """A band for each level, if nearly all values lie in a few clusters that are far apart."""
    values = values[:SAMPLE][np.isfinite(values[:SAMPLE])]
    if len(values) < 50:
        return []
    low, high = np.quantile(values, [0.001, 0.999])
    counts, edges = np.histogram(values, _BINS, (low, high))
    full = np.flatnonzero(counts > len(values) / 4000)
    gaps = np.flatnonzero(np.diff(full) > _BINS // 40)
    if not 0 < len(gaps) < _MOST_LEVELS:
        return []
    level = np.searchsorted((edges[full[gaps] + 1] + edges[full[gaps + 1]]) / 2, values)
    clusters = [values[level == number] for number in range(len(gaps) + 1)]
    centres = np.array([np.median(cluster) for cluster in clusters])
    widths = np.array([np.quantile(np.abs(c - np.median(c)), 0.95) for c in clusters])
    room = np.minimum(np.diff(centres, prepend=-np.inf), np.diff(centres, append=np.inf)) / 2
    starts, lengths = runs(changes(level))
    away = lengths[level[starts] != np.bincount(level).argmax()]
    if min(map(len, clusters)) < 8 or np.any(widths > 0.6 * room) or np.median(away) > 4:
        return []
    steps = np.diff(level[starts])
    if np.mean((steps[1:] * steps[:-1] > 0)[lengths[1:-1] <= 4]) > 0.6:
        return []  # The points of a ramp that is always sampled alike.
    reach = np.minimum(3 * widths, 0.95 * room)
    return [
        band(centre - far, centre + far, centre) if far else point(centre)
        for centre, far in zip(centres.tolist(), reach.tolist(), strict=True)
    ]
