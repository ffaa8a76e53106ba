"""How much of a variable's movement is only its sensor's noise or rounding."""

from functools import lru_cache

import numpy as np

from qmodel.arrays import Bools, Floats, Ints

SAMPLE = 20_000
"""The rows that are enough to tell a distribution."""
NEGLIGIBLE = 1e-5
"""The share of a variable's range under which a difference is taken for rounding."""
FEW = 6
"""Up to so many values are codes, however they follow each other."""
GOLDEN = (5**0.5 - 1) / 2
HALF = 0.4871
"""Not quite a half. Round data hit round thresholds exactly, and then the unit would decide."""


@lru_cache(16)
def spaced(rows: int, most: int = SAMPLE) -> Ints:
    """At most `most` of the rows, in order, spaced so that they keep step with no cycle."""
    places = np.arange(min(rows, most))
    if rows > most:
        places = ((places + places * GOLDEN % 1) * (rows / most)).astype(int)
    places.flags.writeable = False  # Every caller gets the same array.
    return places


def spread(values: Floats) -> Floats:
    """A sample of the known values."""
    values = values[spaced(len(values))]
    return np.asarray(values[np.isfinite(values)], float)


def quantum(values: Floats) -> float:
    """The usual gap between neighbouring values: 1 for a count, next to 0 for a real number."""
    levels = np.unique(spread(values))
    gaps = np.diff(levels)
    return float(np.quantile(gaps, 0.25, method="lower")) if len(gaps) else 0.0


def noise(values: Floats, first: Bools) -> float:
    """The standard deviation of the sensor's noise; 0 for a clean signal.

    Third differences cancel steps (in the median), ramps and curves, and leave the noise. Rows
    that stand exactly still are left out, since a limit that clips the value clips its noise too.
    """
    rows = spaced(max(len(values) - 6, 0)) + np.arange(7)[:, None]
    windows = values[rows].astype(float)
    windows = windows[:, np.isfinite(windows).all(0) & ~first[rows[1:]].any(0)]
    moves = np.count_nonzero(np.diff(windows[:4], axis=0), axis=0)
    restless = np.count_nonzero(moves == 3)
    if restless < max(12, 0.02 * len(moves), 0.15 * np.count_nonzero(moves)):
        return 0.0
    if len(np.unique(windows[0])) <= FEW:
        return 0.0
    standing, windows = np.unique(windows[0, moves == 0]), windows[:, moves >= 2]
    near, far = _roughness(windows[:4]), _roughness(windows[::2])
    # Noise is as rough over two rows as over one; a curve is eight times rougher.
    if far > 2 * near or near <= max(NEGLIGIBLE * np.ptp(windows), 0.501 * quantum(values)):
        return 0.0
    # Motion that is sampled coarsely is rough too. But noise never runs true, or stops dead.
    if near > 30 * quantum(values):
        true = np.abs(np.diff(windows[:4], 3, axis=0)) < 0.1 * near
        if true.mean() > 0.12 or (len(standing) > 4 and np.mean(moves == 0) > 0.15):
            return 0.0
    # Where most rows leap, the noise shows only in the smallest steps.
    steps = np.abs(windows[1] - windows[0])
    calm = float(np.quantile(steps[steps > 0], 0.2)) / 0.358
    return calm if quantum(values) < calm < near / 5 else near


def _roughness(windows: Floats) -> float:
    """The σ of the white noise that would give these third differences, outliers aside."""
    sizes = np.abs(np.diff(windows, 3, axis=0)[0]) / 20**0.5
    return float(np.sqrt(np.mean(sizes[sizes <= 4.7 * np.median(sizes)] ** 2)))
