"""Least squares with few terms: stepwise selection by the sweep operator (Goodnight, 1979)."""

import math

import numpy as np

from qmodel.arrays import Floats

MOST_TERMS = 12
"""Terms tried at once. Those that the later ones make needless are then dropped."""
_ROUNDING = 1e-11
"""The share of a sum of squares that rounding may leave."""


def select(moments: Floats, prices: Floats, floor: float) -> Floats:
    """The weights that make least the terms' prices plus the log of the residual's spread.

    `moments` holds the mean products of the terms and, last, of the target. A spread far under
    `floor` is worth no more than the floor.
    """
    scales = np.sqrt(np.maximum(moments.diagonal(), np.finfo(float).tiny))
    table = moments / scales / scales[:, None]
    chosen = np.zeros(len(prices), bool)
    least, best = math.inf, np.zeros(len(prices))

    def toggle(term: int | None) -> None:
        nonlocal least, best
        if term is not None:
            pivot, line = table[term, term], table[term].copy()
            table[:] -= np.outer(line, line / pivot)
            table[term] = table[:, term] = line / abs(pivot)
            table[term, term] = -1 / pivot
            chosen[term] ^= True
        left = max(table[-1, -1], _ROUNDING) * scales[-1] ** 2
        if (length := math.log(left + floor**2) / 2 + prices @ chosen) < least:
            least, best = length, table[-1, :-1] * chosen

    toggle(None)
    for _ in range(MOST_TERMS):
        free = np.flatnonzero(table.diagonal()[:-1] > _ROUNDING)
        if not len(free) or table[-1, -1] < _ROUNDING:
            break
        left = table[-1, -1] - table[-1, free] ** 2 / table[free, free]
        toggle(free[np.argmin(np.log(np.maximum(left, _ROUNDING)) / 2 + prices[free])])
    while len(held := np.flatnonzero(chosen)):
        left = table[-1, -1] - table[-1, held] ** 2 / table[held, held]
        toggle(held[np.argmin(np.log(np.maximum(left, _ROUNDING)) / 2 - prices[held])])
    weights: Floats = best * scales[-1] / scales[:-1]
    return weights
