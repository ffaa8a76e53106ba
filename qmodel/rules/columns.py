"""Variables as the search sees them: binned, each with the tests that are worth trying."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

import numpy as np

from qmodel.arrays import Bools, Floats, Ints
from qmodel.perception.space import Categories, Condition, Interval, Region, Space, locate
from qmodel.regions.naming import cover
from qmodel.regions.noise import spread

MOST_VALUES = 100
"""The commonest categories or actions that are tested."""
_TAIL = [0.004, 0.012, 0.03, 0.07, 0.125, 0.19, 0.25, 0.31, 0.375, 0.44]
QUANTILES = np.array([*_TAIL, 0.5, *(1 - share for share in reversed(_TAIL))])


@dataclass(eq=False)
class Column:
    """One variable, or some actions that never share a row."""

    name: str
    values: Floats
    family: frozenset[str]
    """The log's columns that it comes from. A rule must say something about another family."""
    landmarks: list[Interval] = field(default_factory=list)
    categories: Sequence[str] = ()
    discrete: bool = False
    control: bool = False
    synthesised: bool = False
    rate: bool = False

    @cached_property
    def edges(self) -> frozenset[float]:
        """The bounds that a test may use without cutting the variable anew."""
        ends = (end for mark in self.landmarks for end in (mark.low, mark.high))
        return frozenset([-np.inf, np.inf, *ends])

    @cached_property
    def resting(self) -> Bools:
        """The rows at a landmark."""
        return locate(tuple(self.landmarks), self.values) >= 0

    @cached_property
    def sample(self) -> Floats:
        return np.sort(spread(self.values))

    @cached_property
    def scale(self) -> float:
        return float(np.ptp(self.sample)) if len(self.sample) else 0.0

    def gaps(self, ordered: Floats) -> tuple[Ints, Floats]:
        """Where sorted values may be cut: how many lie below each cut, and the cuts.

        A cut lies midway between two values, clear of rounding and of the landmarks.
        """
        below = np.flatnonzero(np.diff(ordered) > 1.1e-6 * self.scale)
        cuts = (ordered[below] + ordered[below + 1]) / 2
        clear = np.ones(len(cuts), bool)
        for mark in self.landmarks:
            clear &= (ordered[below + 1] < mark.low) | (ordered[below] > mark.high)
        return below[clear] + 1, cuts[clear]

    def quantiles(self, shares: Floats) -> list[float]:
        """Cuts with about these shares of the rows below them."""
        below, cuts = self.gaps(self.sample)
        if not len(cuts):
            return []
        places = np.searchsorted(below, shares * len(self.sample)).clip(0, len(cuts) - 1)
        return [float(cut) for cut in cuts[np.unique(places)]]

    @cached_property
    def space(self) -> Space:
        """The bins."""
        if self.categories:
            counts = np.bincount(self.values[self.values >= 0].astype(int))
            common = np.sort(np.argsort(-counts, kind="stable")[:MOST_VALUES])
            common = common[counts[common] > 0]
            return tuple(Categories((self.categories[i],), self.categories[i]) for i in common)
        return cover(self.landmarks, [] if self.discrete else self.quantiles(QUANTILES))

    @cached_property
    def bins(self) -> Ints:
        """Each row's bin; one past the last for a missing value."""
        missing = len(self.space)
        if self.categories:
            places = {region.name: place for place, region in enumerate(self.space)}
            table = np.array([*(places.get(c, missing) for c in self.categories), missing])
            return np.asarray(table[np.nan_to_num(self.values, nan=-1).astype(int)], np.int16)
        lows = [r.low if r.low_closed else np.nextafter(r.low, np.inf) for r in self.intervals]
        # NaN sorts after the infinite edge.
        return np.searchsorted([*lows[1:], np.inf], self.values, "right").astype(np.int16)

    @cached_property
    def intervals(self) -> list[Interval]:
        return [region for region in self.space if isinstance(region, Interval)]

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.bins, minlength=len(self.space) + 1)[:-1]

    @cached_property
    def tests(self) -> list[tuple[int, int, "Test"]]:
        """Each test with its first and last bin: the simplest one for each set of rows."""
        if self.categories:
            return [(i, i, Test(self, region)) for i, region in enumerate(self.space)]
        bins, last = self.intervals, len(self.space) - 1
        marked = [i for i in range(1, last + 1) if bins[i].low in self.edges]
        spans = [(i, i) for i in range(last + 1) if bins[i].dwell]
        if not self.discrete:
            spans += combinations(marked[:12], 2)
            spans = [(a, b if a == b else b - 1) for a, b in spans]
        for ends in (marked, range(1, last + 1)):
            spans += [(i, last) for i in ends if bins[i].dwell or not self.discrete]
            spans += [(0, i - 1) for i in ends if bins[i - 1].dwell or not self.discrete]
        if not self.discrete:
            spans += [(a, b - 1) for a, b in combinations(range(4, last - 2, 2), 2)]
        rows = [0, *np.cumsum(self.counts).tolist()]
        tests: dict[tuple[int, int], tuple[int, int, Test]] = {}
        for a, b in spans:
            if 0 < rows[b + 1] - rows[a] < rows[-1] and (rows[a], rows[b + 1]) not in tests:
                region = bins[a] if a == b else span(bins[a], bins[b])
                tests[rows[a], rows[b + 1]] = a, b, Test(self, region)
        return list(tests.values())


@dataclass(frozen=True)
class Test:
    """A condition on a column."""

    __test__ = False

    column: Column
    region: Region

    @property
    def condition(self) -> Condition:
        return Condition(self.column.name, self.region)

    @cached_property
    def cuts(self) -> tuple[float, ...]:
        """The bounds that are no landmark's."""
        if not isinstance(self.region, Interval):
            return ()
        return tuple(b for b in (self.region.low, self.region.high) if b not in self.column.edges)

    @cached_property
    def plainness(self) -> float:
        """What is left of a rule's score after paying for this test."""
        column = self.column
        kind = 1.0 if column.control else 0.93 if column.discrete else 0.91
        cut = 0.75 if column.landmarks else 0.97
        return kind * cut ** len(self.cuts) * (0.75 if column.synthesised else 1)

    def holds(self) -> Bools:
        return self.region.holds(self.column.values, self.column.categories)


def span(first: Interval, last: Interval) -> Interval:
    """From the start of one interval to the end of another."""
    return Interval(first.low, last.high, first.low_closed, last.high_closed)


def includes(outer: Region, inner: Region) -> bool:
    if isinstance(outer, Interval) and isinstance(inner, Interval):
        low = (outer.low, not outer.low_closed) <= (inner.low, not inner.low_closed)
        return low and (inner.high, inner.high_closed) <= (outer.high, outer.high_closed)
    return outer == inner


def overlap(a: Region, b: Region) -> Region | None:
    """What two regions of one variable share."""
    if not (isinstance(a, Interval) and isinstance(b, Interval)):
        return a if a == b else None
    both = span(
        max(a, b, key=lambda r: (r.low, not r.low_closed)),
        min(a, b, key=lambda r: (r.high, r.high_closed)),
    )
    return both if (both.low, not both.low_closed) < (both.high, both.high_closed) else None


def standard(series: Sequence[Floats | Bools]) -> Floats:
    """Rows whose dot products are correlations. A missing value counts as the mean."""
    table = np.array(series, float)
    known = np.isfinite(table)
    table[~known] = 0
    table -= known * (table.sum(1) / np.maximum(known.sum(1), 1))[:, None]
    table /= np.maximum(np.linalg.norm(table, axis=1), 1e-300)[:, None]
    return table.astype(np.float32)
