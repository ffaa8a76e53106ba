"""The cheapest sequence of modes, by Viterbi's algorithm."""

import math

import numpy as np

from qmodel.arrays import Bools, Floats, Ints

_SAME = 1e-6
"""Nats. Totals that differ by less are equal but for rounding."""


def decode(costs: Floats, first: Bools, price: float | Floats, which: Ints | None = None) -> Ints:
    """The mode of each row that makes least the sum of `costs[row, mode]` and of the switches.

    `price` is that of any switch, or `price[old, new]`, where infinity forbids one. With
    `which`, a row has `price[which[row], old, new]`. An episode begins in any mode for nothing.

    The rows are cut into chunks that are worked side by side. A chunk is worked again whenever
    the one before it ends otherwise than it assumed, so the result is exact.
    """
    rows, modes = costs.shape
    if modes == 1 or rows == 0:
        return np.zeros(rows, np.int64)
    length = math.isqrt(rows)
    chunks = -(-rows // length)
    padding = (0, chunks * length - rows)
    cost = np.pad(costs, (padding, (0, 0))).reshape(chunks, length, modes).transpose(1, 2, 0).copy()
    free = np.pad(first, padding, constant_values=True).reshape(chunks, length).T
    matrix = np.pad(0 * first if which is None else which, padding).reshape(chunks, length).T
    if isinstance(price, np.ndarray):
        price = price.reshape(-1, modes, modes).transpose(1, 2, 0)

    before = np.empty((length, modes, chunks), np.min_scalar_type(modes))
    totals = np.zeros((modes, chunks + 1))  # At the start of each chunk, and at the very end.
    stale = np.arange(chunks)
    while len(stale):
        some = slice(None) if len(stale) == chunks else stale
        ends, before[..., some] = _forward(
            totals[:, stale], cost[..., some], free[:, some], price, matrix[:, some]
        )
        moved = ~np.isclose(ends, totals[:, stale + 1], rtol=0, atol=_SAME).all(axis=0)
        totals[:, stale + 1] = ends
        stale = stale[moved & (stale + 1 < chunks)] + 1
    return _backward(before, int(totals[:, -1].argmin()))[:rows]


def _forward(
    totals: Floats, costs: Floats, free: Bools, price: float | Floats, matrix: Ints
) -> tuple[Floats, Ints]:
    """The totals at the chunks' ends, less their least, and the best mode before each step."""
    before = np.empty(costs.shape, np.min_scalar_type(len(totals)))
    same = np.arange(len(totals))[:, None]
    for step, cost in enumerate(costs):
        best = totals.argmin(axis=0)
        if isinstance(price, np.ndarray):
            ways = totals[:, None] + (price[:, :, matrix[step]] if price.shape[2] > 1 else price)
            before[step] = np.where(free[step], best, ways.argmin(axis=0))
            totals = np.where(free[step], 0, ways.min(axis=0)) + cost
        else:
            switch = np.where(free[step], 0, price)
            before[step] = np.where(totals > switch, best, same)
            totals = np.minimum(totals, switch) + cost
        totals -= totals.min(axis=0)
    return totals, before


def _backward(before: Ints, last: int) -> Ints:
    """Follow each chunk back from every mode that it could end in, then join the chunks."""
    length, modes, chunks = before.shape
    each = np.arange(chunks)
    paths = np.empty_like(before)
    mode = np.arange(modes)[:, None]
    for step in reversed(range(length)):
        paths[step] = mode
        mode = before[step][mode, each]
    ends = [last]
    for entered_from in mode.T[:0:-1].tolist():
        ends.append(entered_from[ends[-1]])
    return paths[:, ends[::-1], each].T.ravel().astype(np.int64)
