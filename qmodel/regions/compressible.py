"""The compressible distribution of Słowiński and Guerin: a histogram that needs no bins."""

import math
from bisect import bisect_right
from copy import deepcopy
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qmodel.arrays import Floats, Ints, changes, runs
from qmodel.errors import QModelError
from qmodel.perception.space import Interval

_BLOCK = 1024
"""How many runs of equal samples are looked up at once."""


class Entry(NamedTuple):
    region: Interval
    samples: int


class CompressibleDistribution:
    """A stream of numbers, summed up in at most `size` sorted, disjoint entries.

    A value that many samples share keeps an entry of its own; the rest merge into intervals.

    >>> seen = CompressibleDistribution()
    >>> seen.extend([0] * 50 + [1, 2, 3, 4] + [5] * 50)
    >>> [(region.low, region.high, samples) for region, samples in seen.clusters()]
    [(0.0, 0.0, 50), (1.0, 5.0, 4), (5.0, 5.0, 50)]
    """

    def __init__(self, size: int = 64) -> None:
        if size < 3:
            raise QModelError(f"A distribution needs room for at least 3 entries, not {size}.")
        self.size = size
        # An entry is the point `low` where that equals `high`, and otherwise [low, high).
        self._lows: list[float] = []
        self._highs: list[float] = []
        self._counts: list[int] = []
        # What it costs to merge each entry with the next, but for the `_stale` ones.
        self._scores: list[float] = []
        self._stale: set[int] = set()

    @property
    def entries(self) -> list[Entry]:
        return [
            Entry(Interval.point(low) if low == high else Interval(low, high, True), count)
            for low, high, count in zip(self._lows, self._highs, self._counts, strict=True)
        ]

    def add(self, value: float, count: int = 1) -> None:
        """Count a sample, `count` times over. A missing one is passed by."""
        if not math.isfinite(value):
            return
        at = bisect_right(self._lows, value) - 1
        if at >= 0 and (value < self._highs[at] or value == self._lows[at]):
            self._counts[at] += count
            self._stale.add(at)
        elif len(self._lows) < self.size:
            self._rescore()
            self._splice(at + 1, at + 1, float(value), float(value), count)
        else:
            self._merge(self._cheapest())
            self.add(value, count)

    def extend(self, values: ArrayLike) -> None:
        """`add` each of the values in order, only faster."""
        samples = np.asarray(values, float)
        samples = samples[np.isfinite(samples)]
        starts, lengths = runs(changes(samples))
        for start in range(0, len(starts), _BLOCK):
            block, counts = samples[starts[start : start + _BLOCK]], lengths[start : start + _BLOCK]
            held = self._add_held(block, counts)
            for value, count in zip(block[held:].tolist(), counts[held:].tolist(), strict=True):
                self.add(value, count)

    def clusters(self, threshold: float = 0.05, keep_points: bool = False) -> list[Entry]:
        """What remains once all neighbours of a like height are merged. The stream may go on.

        With `keep_points`, a value that alone has `threshold` of the samples is never merged.
        """
        rest, total = deepcopy(self), sum(self._counts)
        kept = {
            low
            for low, high, count in zip(self._lows, self._highs, self._counts, strict=True)
            if keep_points and low == high and count >= threshold * total
        }
        while total and rest._scores[at := rest._cheapest()] / total < threshold:
            if kept.isdisjoint(rest._lows[at : at + 2]):
                rest._merge(at)
            else:
                rest._scores[at] = math.inf
        return rest.entries

    def _add_held(self, values: Floats, counts: Ints) -> int:
        """Count the values up to the first that needs a new entry, and tell how many those are."""
        if not self._lows:
            return 0
        lows, highs = np.array(self._lows), np.array(self._highs)
        at = np.searchsorted(lows, values, "right") - 1
        inside = (at >= 0) & ((values < highs[at]) | (values == lows[at]))
        held = len(values) if inside.all() else int(inside.argmin())
        added = np.bincount(at[:held], counts[:held], len(lows)).astype(np.int64)
        self._counts = (added + self._counts).tolist()
        self._stale.update(np.flatnonzero(added).tolist())
        return held

    def _cheapest(self) -> int:
        self._rescore()
        return self._scores.index(min(self._scores))

    def _merge(self, at: int) -> None:
        """Join an entry and the next. If that one is single, reach up to the entry after it."""
        single = self._lows[at + 1] == self._highs[at + 1]
        high = self._lows[at + 2] if single else self._highs[at + 1]
        self._splice(at, at + 2, self._lows[at], high, self._counts[at] + self._counts[at + 1])

    def _splice(self, start: int, stop: int, low: float, high: float, count: int) -> None:
        self._lows[start:stop] = [low]
        self._highs[start:stop] = [high]
        self._counts[start:stop] = [count]
        self._scores[start:stop] = [math.inf]
        self._stale.add(start)
        if start and start == len(self._lows) - 1:
            self._stale.add(start - 1)  # No longer the last, so it may now be merged.

    def _rescore(self) -> None:
        lows, highs, counts, last = self._lows, self._highs, self._counts, len(self._lows) - 1
        for at in self._stale:
            height = counts[at] / (highs[at] - lows[at] or 1)
            for other in (at - 1, at + 1):
                if 0 <= other <= last:
                    gap = abs(height - counts[other] / (highs[other] - lows[other] or 1))
                    # The last entry, if single, has none after it to reach up to.
                    stuck = last in (at, other) and lows[last] == highs[last]
                    self._scores[at if at < other else other] = math.inf if stuck else gap
        self._stale.clear()
