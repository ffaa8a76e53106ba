"""Least squares with few terms: stepwise selection by the sweep operator (Goodnight, 1979)."""

import math

import numpy as np

from qmodel.arrays import Floats

MOST_TERMS = 12
"""More make no short equation. On the way to them there may be more."""
PATIENCE = 6
"""Terms added in vain before giving up: the five of a fourth-order law only pay together."""
_ROUNDING = 1e-11
"""The share of a sum of squares that rounding may leave."""


def select(moments: Floats, prices: Floats, floor: float, most: int) -> Floats:
    """The weights that make least the terms' prices plus the log of the residual's spread.

    `moments` holds the mean products of the terms and, last, of the target. A spread far under
    `floor` is worth no more than the floor. Up to `most` terms are added, then all are dropped.
    """
    scales = np.sqrt(np.maximum(moments.diagonal(), np.finfo(float).tiny))
    table = moments / scales / scales[:, None]
    pivots, links = table.diagonal()[:-1], table[-1, :-1]  # Views. A chosen term's pivot is < 0.
    best, paid, idle, adding = np.zeros(len(prices)), 0.0, 0, True
    least = record = math.log(moments[-1, -1] + floor**2) / 2
    while True:
        adding &= idle < PATIENCE and most > 0 and table[-1, -1] > _ROUNDING
        terms = (pivots > _ROUNDING if adding else pivots < -_ROUNDING).nonzero()[0]
        if not len(terms):
            if not adding:
                best *= scales[-1] / scales[:-1]
                return best
            adding = False
            continue
        left = np.maximum(table[-1, -1] - links[terms] ** 2 / pivots[terms], _ROUNDING)
        change = prices[terms] if adding else -prices[terms]
        at = (np.log(left) / 2 + change).argmin()
        _sweep(table, terms[at])
        paid, idle, most = paid + change[at], idle + 1, most - 1
        length = math.log(left[at] * scales[-1] ** 2 + floor**2) / 2 + paid
        if length < record:
            record, idle = length, 0
        if length < least and (chosen := pivots < -_ROUNDING).sum() <= MOST_TERMS:
            least, best = length, links * chosen


def _sweep(table: Floats, term: int) -> None:
    """Add the term to the regression, or take it out."""
    pivot, line = table[term, term], table[term].copy()
    table -= line[:, None] * (line / pivot)
    table[term] = table[:, term] = line / abs(pivot)
    table[term, term] = -1 / pivot
