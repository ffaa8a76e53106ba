"""How sure it is that two things go together, given that neighbouring rows repeat each other."""

import math

import numpy as np

from qmodel.arrays import Bools


def information(cause: Bools, effect: Bools) -> float:
    """The log-likelihood ratio of a 2×2 table, in nats; 0 unless the cause favours the effect."""
    rows, trials, successes = len(cause), np.count_nonzero(cause), np.count_nonzero(effect)
    hits = np.count_nonzero(cause & effect)
    if hits * rows <= trials * successes:
        return 0.0
    apart = entropy(hits, trials) + entropy(successes - hits, rows - trials)
    return entropy(successes, rows) - apart


def entropy(hits: int, rows: int) -> float:
    """The nats that it takes to say which of the rows are the hits."""
    return -sum(part * math.log(part / rows) for part in (hits, rows - hits) if part)


def evidence(cause: Bools, effect: Bools) -> float:
    """The information, counting once each stretch of rows that only repeat each other."""
    gain = information(cause, effect)
    return gain / _memory(cause, effect) if gain else 0.0


def _memory(a: Bools, b: Bools) -> float:
    """Bartlett's sum of the products of two autocorrelations, up to where one dies out."""
    total, lag, before, product = 0.0, 1, 0, 1.0
    shares = [np.count_nonzero(series) / len(series) for series in (a, b)]
    while product > 0:
        alike = [_autocorrelation(s, share, lag) for s, share in zip((a, b), shares, strict=True)]
        # Under its own standard error, a correlation has died out.
        both = alike[0] * alike[1] if min(alike) > (total / len(a)) ** 0.5 / 2 else 0.0
        total += (product + both) * (lag - before)
        before, lag, product = lag, max(lag + 1, int(1.7 * lag)), both
    return max(total, 1.0)


def _autocorrelation(series: Bools, share: float, lag: int) -> float:
    if lag >= len(series) / 2:
        return 0.0
    flips = np.count_nonzero(series[lag:] != series[:-lag]) / (len(series) - lag)
    return 1 - flips / (2 * share * (1 - share))
