"""The one measure of evidence: the bits that a rule saves in describing an outcome."""

import math

import numpy as np
from numpy.typing import ArrayLike

from qmodel.arrays import Bools, Floats, changes, runs

TINY = 1e-12
"""Keeps a logarithm or a quotient finite where a count is 0."""
LAG_GROWTH = 1.7
"""From one lag of an autocorrelation to the next. They fade smoothly, so a few lags do."""
NEWS = 1 / 3
"""The share of its bits that news keeps: a drifting signal remembers more than its code does."""
AMPLE = 64.0
"""More bits than any rule needs."""


def saving(hits: ArrayLike, trials: ArrayLike, successes: ArrayLike, cases: ArrayLike) -> Floats:
    """The bits saved by coding a rule's trials apart from the other cases; 0 unless they do better.

    This is the log-likelihood ratio of the 2×2 table.
    """
    hits, trials, successes, cases = map(np.asarray, (hits, trials, successes, cases))
    base, others = successes / (cases + TINY), cases - trials
    cells = (
        (hits, trials * base),
        (trials - hits, trials * (1 - base)),
        (successes - hits, others * base),
        (others - successes + hits, others * (1 - base)),
    )
    bits = sum(seen * np.log2((abs(seen) + TINY) / (abs(due) + TINY)) for seen, due in cells)
    return np.asarray(bits * (hits > trials * base))


def information(cause: Bools, effect: Bools) -> float:
    """The saving if every row were a case of its own."""
    hits, trials, successes = map(np.count_nonzero, (cause & effect, cause, effect))
    return float(saving(hits, trials, successes, len(cause)))


def evidence(
    cause: Bools, effect: Bools, among: Bools | None = None, enough: float = AMPLE
) -> float:
    """The saving among some rows of a log, in which neighbouring rows repeat each other.

    One code counts each stretch of repeating rows once. If that does not save `enough`, another is
    tried: slow signals may well overlap by chance, but seldom change at the same moments.
    """
    rows = slice(None) if among is None or among.all() else among
    a, b = cause[rows], effect[rows]
    plain = information(a, b)
    bits = plain / _memory(a, b) if plain > 0 else 0.0
    for hint, signal in ((cause, effect), (effect, cause)):
        if bits < min(enough, NEWS * plain):
            bits = max(bits, NEWS * _news(hint, signal, rows))
    return bits


def _memory(a: Bools, b: Bools) -> float:
    """Bartlett's sum of the products of two autocorrelations, up to where one dies out."""
    total, lag, before, product = 0.0, 1, 0, 1.0
    shares = [np.count_nonzero(series) / len(series) for series in (a, b)]
    while product > 0:
        alike = [_autocorrelation(s, share, lag) for s, share in zip((a, b), shares, strict=True)]
        # Under its own standard error, a correlation has died out.
        both = alike[0] * alike[1] if min(alike) > math.sqrt(total / len(a)) / 2 else 0.0
        total += (product + both) * (lag - before)
        before, lag, product = lag, max(lag + 1, int(LAG_GROWTH * lag)), both
    return max(total, 1.0)


def _autocorrelation(series: Bools, share: float, lag: int) -> float:
    if lag >= len(series) / 2:
        return 0.0
    flips = np.count_nonzero(series[lag:] != series[:-lag]) / (len(series) - lag)
    return 1 - flips / (2 * share * (1 - share) + TINY)


def _news(hint: Bools, signal: Bools, rows: Bools | slice) -> float:
    """What `hint` saves in coding a signal from its last value and how long it has had that.

    A random walk crosses a threshold in bursts. Without the time since the last change, any slow
    hint that happened to mark the bursts would seem to foretell each crossing.
    """
    starts, lengths = runs(changes(signal))
    _, octaves = np.frexp(np.arange(lengths.max()))
    past = 2 * octaves.take(np.arange(len(signal)) - starts.repeat(lengths)) + signal
    cells = 4 * np.roll(past, 1) + (2 * hint.view(np.int8) + signal)
    counts = np.bincount(cells[rows], minlength=8 * (octaves[-1] + 1)).reshape(-1, 2, 2)
    trials, successes = counts[:, 1].sum(1), counts[:, :, 1].sum(1)
    return float(saving(counts[:, 1, 1], trials, successes, counts.sum((1, 2))).sum())
