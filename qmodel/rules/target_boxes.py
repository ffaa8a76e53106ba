"""The conjunction of tests with the greatest weighted relative accuracy, to the nearest bin.

That accuracy is a sum over the rule's rows, in which a success weighs 1 / successes and a failure
-1 / failures. So the best range of one variable is the heaviest stretch of its histogram, and a
box is improved by finding that anew for each of its tests, until none moves. Noise can
outweigh a small box, so the clearest box is sought too: the most standard errors above nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from math import comb

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qmodel.arrays import Bools, Floats, Ints

BINS = 64
MOST_TESTS = 5
MOST_COLUMNS = 64
"""Only the columns that tell most on their own are combined."""
_MOST_IN_TRIPLES = 16
_STARTS = 3
"""From single columns, from pairs and from triples, each."""
_ROUNDS = 4
_TINY = 1e-30
_FROM, _TO = np.triu_indices(BINS + 1, 1)

Box = dict[int, bytes]
"""For some columns, which bins pass."""
Tests = frozenset[tuple[int, bytes]]
"""A box's items, under which its figures are remembered."""
Step = Callable[[Tests], tuple[float, int, bytes]]
"""The best test to add to a box: the score that it gives, its column and its bins."""


@dataclass(frozen=True, eq=False)
class Column:
    """A variable or an action, in the rows that are searched."""

    name: str
    values: Floats
    categories: tuple[str, ...]
    bins: NDArray[np.uint8]
    """Equally full where ties allow. A missing value is in bin `BINS`, which never passes."""

    @classmethod
    def of(cls, name: str, values: Floats, categories: tuple[str, ...] = ()) -> "Column":
        known = np.isfinite(values)
        bins = np.full(len(values), BINS, np.uint8)
        present = values if known.all() else values[known]
        if categories:
            bins[known] = present * max(1, BINS // len(categories)) % BINS
        elif len(present):
            ordered = np.sort(present[:: len(present) // 8192 | 1])
            edges = ordered[np.arange(1, BINS) * len(ordered) // BINS]
            # A value that fills several bins gets one to itself.
            edges[1:] = np.where(np.diff(edges) == 0, np.nextafter(edges[1:], np.inf), edges[1:])
            # Three times as fast as a binary search, whose every branch is a surprise.
            bins[known] = sum((present >= edge).view(np.uint8) for edge in edges)
        return cls(name, values, categories, bins)


def heaviest(weights: Floats) -> tuple[Floats, Ints, Ints]:
    """For each line of weights, the greatest sum of a stretch, and its start and stop."""
    sums = np.zeros((len(weights), weights.shape[1] + 1))
    np.cumsum(weights, axis=1, out=sums[:, 1:])
    rise = sums - np.minimum.accumulate(sums, axis=1)
    stop = rise.argmax(axis=1)
    start = np.where(np.arange(sums.shape[1]) <= stop[:, None], sums, np.inf).argmin(axis=1)
    return rise.max(axis=1), start, stop


def single_scores(histograms: Floats, categorical: ArrayLike) -> Floats:
    """The weight of the best test on each column, given the weight in each of its bins."""
    subsets = np.maximum(histograms[:, :BINS], 0).sum(axis=1)
    return np.where(categorical, subsets, heaviest(histograms[:, :BINS])[0])


def clarity(weights: Floats) -> float:
    """The sum of the weights, in standard errors."""
    return float(weights.sum() / np.sqrt(weights @ weights + _TINY))


def best_boxes(columns: list[Column], weights: Floats) -> list[dict[Column, Bools]]:
    """The heaviest box and the clearest, each as the rows that pass on each of its columns."""
    if len(columns) > MOST_COLUMNS:
        histograms = np.array([np.bincount(c.bins, weights, BINS + 1) for c in columns], float)
        scores = single_scores(histograms, [bool(c.categories) for c in columns])
        columns = [columns[i] for i in np.argsort(-scores)[:MOST_COLUMNS]]
    search = _Search(columns, weights)
    starts = search.starts()
    clear = search.best(starts, cache(search.clearest))
    heavy = search.best([clear, *starts[:_STARTS]], cache(search.heaviest))
    return [{columns[c]: search.passes(c, box[c]) for c in box} for box in (heavy, clear)]


class _Search:
    def __init__(self, columns: list[Column], weights: Floats) -> None:
        self.columns, self.weights = columns, weights
        self.categorical = np.array([bool(column.categories) for column in columns])
        # A row has one of three weights, so counting rows is enough, and faster than weighing.
        self.kinds = np.array([weights.min(), 0, weights.max()])
        kind = (np.sign(weights) + 1).astype(np.int16)
        offsets = np.arange(len(columns), dtype=np.int16) * (BINS + 1)
        bins = np.column_stack([column.bins for column in columns])
        self.keys = (bins + offsets) * 3 + kind[:, None]
        self._passes: dict[tuple[int, bytes], Bools] = {}
        self._histograms: dict[Tests, Ints] = {}

    def passes(self, column: int, bins: bytes) -> Bools:
        if (column, bins) not in self._passes:
            self._passes[column, bins] = np.frombuffer(bins, bool).take(self.columns[column].bins)
        return self._passes[column, bins]

    def starts(self) -> list[Box]:
        """The best single tests, and the best cells in grids of two and of three columns.

        The cells find what no column shows on its own.
        """
        weights = self._within(frozenset()) @ self.kinds
        order = np.argsort(-single_scores(weights, self.categorical)).tolist()
        singles = [{column: self._test(weights[column], column)} for column in order[:_STARTS]]
        pairs = self._cells(order, size=2, side=8, effort=4_000_000)
        triples = self._cells(order[:_MOST_IN_TRIPLES], size=3, side=4, effort=1_000_000)
        return singles + pairs + triples

    def best(self, starts: list[Box], step: Step) -> Box:
        """The best box that is reached from any of the starts."""
        return max((self._climb(box, step) for box in starts), key=lambda found: found[0])[1]

    def heaviest(self, box: Tests) -> tuple[float, int, bytes]:
        weights = self._within(box) @ self.kinds
        scores = single_scores(weights, self.categorical)
        scores[list(dict(box))] = 0
        column = int(scores.argmax())
        return scores[column], column, self._test(weights[column], column)

    def clearest(self, box: Tests) -> tuple[float, int, bytes]:
        counts = self._within(box)[:, :BINS]
        moments = np.stack([counts @ self.kinds, counts @ self.kinds**2])
        # With the categories in order of their rates, the best set of them is a stretch too.
        rates = moments[0] / (counts.sum(axis=2) + 1)
        order = np.where(self.categorical[:, None], np.argsort(rates), np.arange(BINS))
        sums = np.zeros((2, len(order), BINS + 1))
        np.cumsum(np.take_along_axis(moments, order[None], axis=2), axis=2, out=sums[:, :, 1:])
        weights, squares = sums.take(_TO, axis=2) - sums.take(_FROM, axis=2)
        scores = weights / np.sqrt(squares + _TINY)
        scores[list(dict(box))] = 0
        column, best = divmod(int(scores.argmax()), len(_TO))
        passing = np.zeros(BINS + 1, bool)
        passing[order[column, _FROM[best] : _TO[best]]] = True
        return scores[column, best], column, passing.tobytes()

    def _climb(self, box: Box, step: Step) -> tuple[float, Box]:
        """Replace each test by the best that the others allow, and add one, while that gains."""
        score = 0.0
        for _ in range(_ROUNDS):
            before = box
            for dropped in [None] * (len(box) < MOST_TESTS) + list(box):
                rest = {column: bins for column, bins in box.items() if column != dropped}
                better, column, bins = step(frozenset(rest.items()))
                if better > score * (1.001 if dropped is not None else 1.01):
                    score, box = better, {**rest, column: bins}
            if box is before:
                break
        return score, box

    def _within(self, box: Tests) -> Ints:
        """The box's rows of each kind, in each bin of each column."""
        if box not in self._histograms:
            keys = self.keys
            if box:
                keys = keys.compress(np.all([self.passes(*test) for test in box], axis=0), axis=0)
            counts = np.bincount(keys.ravel(), minlength=len(self.columns) * (BINS + 1) * 3)
            self._histograms[box] = counts.reshape(-1, BINS + 1, 3)
        return self._histograms[box]

    def _test(self, weights: Floats, column: int) -> bytes:
        """The heaviest bins of a column."""
        if self.categorical[column]:
            return np.append(weights[:BINS] > 0, False).tobytes()
        _, start, stop = heaviest(weights[None, :BINS])
        return _stretch(int(start[0]), int(stop[0]))

    def _cells(self, columns: list[int], size: int, side: int, effort: int) -> list[Box]:
        """The cells that stand out most, of grids with `side` cells along `size` columns."""
        if len(columns) < size:
            return []
        # The rarer kind of row tells more, so each kind has half of the sample.
        most = max(2000, effort // comb(len(columns), size) // 2)
        kinds = [np.flatnonzero(sign * self.weights > 0) for sign in (-1, 1)]
        kinds = [rows[:: len(rows) // most + 1] for rows in kinds]
        rows, width = np.concatenate(kinds), BINS // side
        success = (self.weights[rows] > 0).astype(np.uint8)
        coarse = {column: self.columns[column].bins[rows] // width for column in columns}
        grids, shape = list(combinations(columns, size)), (side + 1,) * size
        counts = np.empty((len(grids), 2 * (side + 1) ** size))
        for counted, grid in zip(counts, grids, strict=True):
            keys = success
            for column in grid:
                keys = keys * np.uint8(side + 1) + coarse[column]
            counted[:] = np.bincount(keys, minlength=len(counted))
        counts = counts.reshape(len(grids), 2, *shape)[(..., *[slice(side)] * size)]
        total = counts.sum(axis=1)
        excess = (counts[:, 1] - success.mean() * total) / np.sqrt(total + 1)
        boxes = []
        for best in np.argsort(-excess.reshape(len(grids), -1).max(axis=1))[:_STARTS]:
            cell = [
                int(at) * width for at in np.unravel_index(excess[best].argmax(), [side] * size)
            ]
            boxes.append(
                {c: _stretch(at, at + width) for c, at in zip(grids[best], cell, strict=True)}
            )
        return boxes


def _stretch(start: int, stop: int) -> bytes:
    return (b"\0" * start + b"\1" * (stop - start)).ljust(BINS + 1, b"\0")
