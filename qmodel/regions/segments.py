"""A signal as straight segments, merged from the bottom up (Keogh et al., 2001).

A segment is summarised by sums, so a merge costs the same however long it is. How finely to cut
is decided by description length, with residuals that may be correlated from row to row.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from qmodel.arrays import Bools, Floats, Ints, changes, runs
from qmodel.regions.noise import GOLDEN

MOST_MEMORY = 0.95
"""The highest correlation between rows that is taken for noise, and not for motion."""
_BLOCK = 1 << 16
"""The rows that are segmented at once, few enough to stay in the processor's cache."""
_JUDGED = 30_000
"""The rows on which the fineness is chosen."""


@dataclass(frozen=True)
class Segments:
    start: Ints
    length: Ints
    mean: Floats
    slope: Floats
    """The change from one row to the next."""

    @classmethod
    def fit(cls, values: Floats, start: Ints) -> "Segments":
        """The least-squares line from each start to the next."""
        length = np.diff(start, append=len(values))
        moment = np.add.reduceat(values * _from_middle(length), start)
        slope = moment / np.maximum(_inertia(length), 0.5)
        return cls(start, length, np.add.reduceat(values, start) / length, slope)

    @property
    def move(self) -> Floats:
        """How far each goes, from its first row to its last."""
        return np.asarray(self.slope * (self.length - 1))

    def each_row(self, values: Floats) -> Floats:
        return np.repeat(values, self.length)

    def at(self, rows: Ints) -> Floats:
        place = np.searchsorted(self.start, rows, "right") - 1
        middle = self.start[place] + (self.length[place] - 1) / 2
        return np.asarray(self.mean[place] + self.slope[place] * (rows - middle))

    def fitted(self) -> Floats:
        return self.each_row(self.mean) + self.each_row(self.slope) * _from_middle(self.length)


def segment(values: Floats, first: Bools, resolution: float) -> Segments:
    """The segments of values with none missing. Detail finer than `resolution` is not worth one."""
    middle = max(len(values) - _JUDGED, 0) // 2
    judged = slice(middle, middle + _JUDGED)
    penalty = _penalty(values[judged], first[judged], resolution)
    starts = []
    for low, high in pairwise([*range(0, len(values), _BLOCK), len(values)]):
        block, fixed = values[low:high], first[low:high]
        start = _merge(Segments.fit(block, runs(changes(block) | fixed)[0]), fixed, penalty).start
        starts.append(low + _sharpen(block, fixed, start, penalty))
    whole = Segments.fit(values, np.concatenate(starts))
    return _merge(whole, first, penalty) if len(starts) > 1 else whole


def _penalty(values: Floats, first: Bools, resolution: float) -> float:
    """The squared error that a further segment must save, for the shortest description."""
    segments = Segments.fit(values, runs(changes(values) | first)[0])
    penalty = best = 4 * resolution**2
    least, scale = math.inf, max(float(np.ptp(values)), resolution)
    while True:
        segments = _merge(segments, first, penalty)
        errors, count = values - segments.fitted(), len(segments.start)
        variance = errors @ errors / len(errors) + resolution**2
        covariance = errors[1:] @ errors[:-1] / len(errors)
        memory = min(max(covariance / variance, 0), MOST_MEMORY)
        innovation = variance * (1 + memory**2) - 2 * memory * covariance
        # A segment is described by its length, and by its ends as exactly as the noise allows.
        each = math.log(math.e * len(values) / count) + math.log(1 + scale**2 / variance) / 2 + 1
        length = len(values) / 2 * math.log(innovation) + count * each
        if length < least - 1:
            least, best = length, penalty
        if count <= 1 + np.count_nonzero(first[1:]):
            return best
        penalty *= 3


def _merge(segments: Segments, first: Bools, penalty: float) -> Segments:
    """Merge neighbours, the cheapest first, while that adds less squared error than `penalty`."""
    start, size, mean = segments.start, segments.length.astype(float), segments.mean.copy()
    moment = segments.slope * _inertia(size)
    while len(start) > 1:
        both, rise = size[:-1] + size[1:], np.diff(mean)
        reduced = size[:-1] * size[1:] / both
        moments = moment[:-1] + moment[1:] + reduced * rise * both / 2
        explained = moment**2 / np.maximum(_inertia(size), 0.5)
        cost = reduced * rise**2 + explained[:-1] + explained[1:] - moments**2 / _inertia(both)
        # Along an exact line all costs are equal, and only one pair a round would be the least.
        cost += 1e-6 * penalty * (np.arange(len(cost)) * GOLDEN % 1)
        cost[first[start[1:]]] = np.inf
        beside = np.minimum(np.append(cost[1:], np.inf), np.append(np.inf, cost[:-1]))
        left = np.flatnonzero((cost < beside) & (cost < penalty))
        if not len(left):
            break
        mean[left] += rise[left] * size[left + 1] / both[left]
        size[left], moment[left] = both[left], moments[left]
        kept = np.delete(np.arange(len(start)), left + 1)
        start, size, mean, moment = start[kept], size[kept], mean[kept], moment[kept]
    return Segments(start, size.astype(int), mean, moment / np.maximum(_inertia(size), 0.5))


def _sharpen(values: Floats, first: Bools, start: Ints, penalty: float) -> Ints:
    """Early merges leave boundaries a little off. Move each to its best row, and merge again."""
    for _ in range(2):
        for parity in (0, 1):
            held = first[start] | (np.arange(len(start)) % 2 == parity) | (start == 0)
            pairs = Segments.fit(values, start[held])
            split = _best_splits(values - pairs.fitted(), pairs, 1e-6 * penalty)
            start = start.copy()
            start[~held] = split[np.cumsum(held)[~held] - 1]
        start = _merge(Segments.fit(values, start), first, penalty).start
    return start


def _best_splits(errors: Floats, segments: Segments, tie: float) -> Ints:
    """In each segment, the row at which two lines would best meet. A corner goes to the first."""
    offset = _from_middle(segments.length)
    whole = segments.each_row(segments.length.astype(float))
    left = offset + (whole + 1) / 2
    right = whole - left
    # The errors of a fitted line sum to 0, as do their moments: the sums restart by themselves,
    # and those of the right part are minus those of the left.
    total, moment = np.cumsum(errors), np.cumsum(errors * offset)
    explained = total**2 * whole / np.maximum(left * right, 1) + tie * left / whole
    explained += (moment + total * right / 2) ** 2 / np.maximum(_inertia(left), 0.5)
    explained += (moment - total * left / 2) ** 2 / np.maximum(_inertia(right), 0.5)
    explained[right == 0] = -1
    best = explained == segments.each_row(np.maximum.reduceat(explained, segments.start))
    after = np.where(best, np.arange(len(errors)) + 1, 0)
    return np.asarray(np.maximum.reduceat(after, segments.start))


def _from_middle(length: Ints) -> Floats:
    """For each row of segments with these lengths, how far it lies from the middle of its own."""
    middles = np.repeat(np.cumsum(length) - (length + 1) / 2, length)
    return np.asarray(np.arange(length.sum()) - middles)


def _inertia(length: Floats | Ints) -> Floats:
    """The sum of the squared distances of so many rows from their middle."""
    return np.asarray(length * (length * 1.0 * length - 1) / 12)
