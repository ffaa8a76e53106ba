"""Array types, and the few run-length idioms that every layer uses."""

import math
from itertools import accumulate
from operator import getitem, itemgetter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.signedinteger[Any]]
Bools = NDArray[np.bool_]


def changes(values: NDArray[Any]) -> Bools:
    """Where a value differs from the one before it. The first one does."""
    changed = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=changed[1:])
    return changed


def latest(mask: Bools) -> Ints:
    """For each row, the last row up to it where `mask` holds, or -1."""
    return np.maximum.accumulate(np.where(mask, np.arange(len(mask)), -1))


def runs(begins: Bools) -> tuple[Ints, Ints]:
    """The first row and the length of each run, given the rows where one begins."""
    starts = np.flatnonzero(begins)
    return starts, np.diff(starts, append=len(begins))


def upcoming(mask: Bools) -> Ints:
    """For each row, the first row from it on where `mask` holds, or the number of rows."""
    return len(mask) - 1 - latest(mask[::-1])[::-1]


def joint(*codes: NDArray[Any]) -> Ints:
    """Number the combinations of whole numbers, none negative, that occur: from 0, in order."""
    numbers, size = np.zeros(len(codes[0]), np.int64), 1
    for place, code in enumerate(codes, 1):
        radix = int(code.max(initial=0)) + 1
        numbers, size = numbers * radix + code, size * radix
        if place == len(codes) or size > 1 << 24:
            if size <= 4 * len(numbers) + 4096:
                numbers = (np.cumsum(np.bincount(numbers, minlength=size) > 0) - 1)[numbers]
            else:
                numbers = np.unique(numbers, return_inverse=True)[1]
            size = len(numbers)
    return numbers


def examples(numbers: Ints) -> Ints:
    """For each number from 0 to the greatest, the first row that has it."""
    rows = np.zeros(int(numbers.max(initial=-1)) + 1, np.int64)
    rows[numbers[::-1]] = np.arange(len(numbers) - 1, -1, -1)
    return rows


def table(rows: Ints, columns: Ints, weights: NDArray[Any] | None = None) -> Floats:
    """How often each pair of whole numbers occurs, or the sum of its weights."""
    height, width = int(rows.max(initial=0)) + 1, int(columns.max(initial=0)) + 1
    cells = rows.astype(np.int64) * width + columns
    return np.bincount(cells, weights, height * width).reshape(height, width).astype(float)


def grouped(numbers: Ints, values: NDArray[Any], size: int = 0) -> list[NDArray[Any]]:
    """For each number from 0, the values in the rows that have it."""
    counts = np.bincount(numbers, minlength=size)
    order = np.argsort(numbers.astype(np.min_scalar_type(len(counts))), kind="stable")
    return np.split(values[order], np.cumsum(counts)[:-1]) if len(counts) else []


def in_order_of_appearance(labels: Ints) -> Ints:
    """The labels numbered again, from 0, by their first row."""
    labels = joint(labels)
    return np.argsort(np.argsort(examples(labels))).astype(np.int32)[labels]


def walk(moves: Ints, symbols: Ints, start: int) -> Ints:
    """The state of a machine after each symbol, where `moves[state, symbol]` is its next."""
    # Each state is the list of its next states, then its number, so no step runs any Python.
    states: list[list[Any]] = [[] for _ in moves]
    for number, line in enumerate(moves.tolist()):
        states[number] += [*map(states.__getitem__, line), number]
    path = accumulate(symbols.tolist(), getitem, initial=states[start])
    return np.fromiter(map(itemgetter(-1), path), np.int64, len(symbols) + 1)[1:]


def sums(numbers: Ints, values: NDArray[Any], size: int = 0) -> Floats:
    """For each number from 0, the sum of the values, or arrays, in the rows that have it."""
    columns = values.reshape(len(values), math.prod(values.shape[1:])).T
    totals = np.array([np.bincount(numbers, column, size) for column in columns], float)
    return totals.T.reshape(-1, *values.shape[1:])


def previous(codes: Ints, first: Bools) -> Ints:
    """The code of the row before each, from 1; 0 where an episode begins."""
    return np.where(first, 0, np.roll(codes, 1) + 1)


def filled(values: NDArray[Any], known: Bools) -> NDArray[Any]:
    """The values, with the last known one in each gap, and the first in a gap at the start."""
    return values if known.all() else values[np.maximum(latest(known), known.argmax())]


def weighted_quantile(values: NDArray[Any], weights: NDArray[Any], shares: ArrayLike) -> Floats:
    """The values at which these shares of the weight are reached; 0 if there are none."""
    if not len(values):
        return np.zeros(np.shape(shares))
    order = np.argsort(values, kind="stable")
    reached = np.cumsum(weights[order])
    return np.asarray(values[order[np.searchsorted(reached, np.multiply(shares, reached[-1]))]])
