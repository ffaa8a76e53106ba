"""Whether a test and an outcome go together, even in a log that has few independent stretches."""

import math

import numpy as np

from qmodel.arrays import Bools, Ints, changes, latest
from qmodel.rules.evidence import evidence, information

_DISCOUNT = 3
"""A drifting signal remembers more than we allow for, so news of it counts for less."""
_SHORT = 2000
"""The rows up to which that discount is enough for a signal's last value alone."""
_AMPLE = 100.0
"""More nats than a rule needs."""


def evidence_among(inside: Bools, success: Bools, among: Bools) -> float:
    """The nats of evidence that success is likelier inside, among some rows.

    Two slow signals may overlap by chance, but they seldom change at the same moments.
    """
    rows = np.flatnonzero(among)
    test, outcome = inside[rows], success[rows]
    overlap = evidence(test, outcome)
    slow = information(test, outcome) > _DISCOUNT * overlap
    if overlap > _AMPLE or not slow:
        return overlap
    news = max(_news(inside, success, rows), _news(success, inside, rows))
    return max(overlap, news / _DISCOUNT)


def _news(hint: Bools, signal: Bools, rows: Ints) -> float:
    """What `hint` tells of a signal, beyond the signal's own past.

    A random walk crosses a threshold about √rows times, in bursts, and any slow hint that happens
    to mark the bursts seems to foretell each crossing. So the past must either include the time
    since the last change, or that growth must be divided out.
    """

    def beyond(past: Ints) -> float:
        before = past[rows - 1]
        alike = (rows[before == each] for each in np.flatnonzero(np.bincount(before)))
        return sum(information(hint[some], signal[some]) for some in alike)

    _, octave = np.frexp(np.arange(len(signal)) - latest(changes(signal)))
    growth = math.sqrt(max(1, len(signal) / _SHORT))
    return max(beyond(2 * octave + signal), beyond(signal.astype(np.int8)) / growth)
