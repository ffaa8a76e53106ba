"""Whether a test and an outcome go together, even in a log that has few independent stretches."""

import numpy as np

from qmodel.arrays import Bools
from qmodel.rules.evidence import evidence, information

_DISCOUNT = 3
"""A drifting signal remembers more than its last row, so news of it counts for less."""


def evidence_among(inside: Bools, success: Bools, among: Bools) -> float:
    """The nats of evidence that success is likelier inside, among some rows.

    Two slow signals may overlap by chance, but they seldom change at the same moments.
    """
    rows = np.flatnonzero(among)
    test, outcome = inside[rows], success[rows]
    overlap = evidence(test, outcome)
    if not overlap:
        return 0.0
    news = max(_news(test, outcome, success[rows - 1]), _news(outcome, test, inside[rows - 1]))
    return max(overlap, news / _DISCOUNT)


def _news(hint: Bools, now: Bools, before: Bools) -> float:
    """What `hint` tells of a signal `now`, beyond its value in the row `before`."""
    return sum(information(hint[rows], now[rows]) for rows in (before, ~before))
