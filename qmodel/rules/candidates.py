"""What a rule may be made of: variables, the tests on them, and what each test costs to state."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from qmodel.arrays import Bools, Floats, Ints
from qmodel.perception.space import Categories, Condition, Interval, Region
from qmodel.regions.naming import number, point

CUT_BITS = 5.0
"""What a threshold costs that is no landmark: about what placing it freely gains by chance."""
DIGIT_BITS = math.log2(10)
BAND_ENDS = 8
"""A band is first tried between so many of a variable's cuts. Its ends are then made exact."""
FEW_EDGES = 32
"""Up to so many bins, comparing with each edge beats a binary search and its mispredictions."""
CLEARANCE = 0.1
"""A rounded threshold keeps this share of its gap from the value below, which it must exclude."""
ROUNDING = 1.1e-6
"""The share of a variable's range within which two values are one, as in single precision."""


@dataclass(eq=False)
class Column:
    """A variable in the cases that are searched."""

    name: str
    values: Floats
    cuts: Floats = field(default_factory=lambda: np.zeros(0))
    """The thresholds from which the search sets out, in order."""
    landmarks: Sequence[Interval] = ()
    discrete: bool = False
    """The landmarks are all the values that it has."""
    categories: Sequence[str] = ()
    sets: bool = False
    """The categories are in order of their success, so the best set of them is a range."""
    bits: float = 0.0
    """What it costs to name. A dearer variable has to explain more."""
    family: frozenset[str] = frozenset()
    """The log's own columns that it comes from."""
    control: bool = False
    synthesised: bool = False

    @classmethod
    def of_categories(cls, name: str, values: Floats, texts: Sequence[str], kept: Ints) -> "Column":
        """With only the categories that are `kept`, numbered in that order."""
        places = np.full(len(texts) + 1, np.nan)
        places[kept] = np.arange(len(kept))
        codes = places[np.nan_to_num(values, nan=-1).astype(int)]
        return cls(name, codes, discrete=True, categories=[texts[code] for code in kept])

    @cached_property
    def marks(self) -> Floats:
        """Where each landmark or category begins and ends. Like any range, it lacks its end."""
        if self.categories:
            return np.arange(len(self.categories) + 1.0).repeat(2)[1:-1]
        return np.array([bounds(landmark) for landmark in self.landmarks]).ravel()

    @cached_property
    def edges(self) -> Floats:
        """Of the bins. The last one, from infinity on, is for a missing value."""
        return np.array(sorted({*self.marks.tolist(), *self.cuts.tolist(), -np.inf, np.inf}))

    @cached_property
    def bins(self) -> Ints:
        if len(self.edges) > FEW_EDGES:
            return np.searchsorted(self.edges[1:], self.values, "right").astype(np.int32)
        over = (self.values < self.edges[1:, None]).sum(0, np.int8)
        return np.asarray(len(self.edges) - 1 - over, np.int32)

    @cached_property
    def ranges(self) -> tuple[Floats, Floats]:
        """The low and the high end of each test that the search begins with."""
        marks, ends = self.marks, self.cuts[:: len(self.cuts) // BAND_ENDS + 1]
        if self.discrete:
            ordered = self.sets or (len(self.landmarks) > 2 and not self.categories)
            own = marks[::2], marks[1::2]
            above, below = (marks[2:-2:2], marks[3:-1:2]) if ordered else (marks[:0], marks[:0])
        else:
            first, last = np.nonzero(ends[:, None] < ends)
            own = np.append(marks[:-1], ends[first]), np.append(marks[1:], ends[last])
            above = below = np.append(marks, self.cuts)
        lows = np.concatenate([own[0], above, np.full(len(below), -np.inf)])
        return lows, np.concatenate([own[1], np.full(len(above), np.inf), below])

    @cached_property
    def prices(self) -> Floats:
        return self.price(*self.ranges)

    def price(self, lows: Floats, highs: Floats) -> Floats:
        """The bits that it takes to state each of these tests."""
        ends, choices = np.array([lows, highs]), math.log2(max(len(self.marks) / 2, 2))
        if self.sets:
            size = np.diff(ends.clip(0, len(self.categories)), axis=0)[0]
            return np.asarray(self.bits + choices * np.minimum(size, len(self.categories) - size))
        marked = (ends[..., None] == self.marks).any(-1)
        free = np.isfinite(ends) & ~marked
        return np.asarray(self.bits + CUT_BITS * free.sum(0) + choices * marked.any(0))

    @cached_property
    def gaps(self) -> Floats:
        """Every place for a threshold: midway between two values, and clear of the landmarks."""
        ordered = np.sort(self.values[np.isfinite(self.values)])
        at = np.flatnonzero(np.diff(ordered) > ROUNDING * (ordered[-1:] - ordered[:1]))
        below, above = (np.searchsorted(self.marks, ordered[i], "right") for i in (at, at + 1))
        at = at[(below == above) & (below % 2 == 0)]
        return np.asarray((ordered[at] + ordered[at + 1]) / 2)

    def is_marked(self, values: Floats) -> Bools:
        """Which of some values lie at a landmark."""
        return np.asarray(np.searchsorted(self.marks, values, "right") % 2 == 1)


@dataclass(frozen=True)
class Test:
    """That a column is at least `low` and under `high`."""

    __test__ = False

    column: Column
    low: float = -math.inf
    high: float = math.inf

    @cached_property
    def holds(self) -> Bools:
        return (self.column.values >= self.low) & (self.column.values < self.high)

    @cached_property
    def bits(self) -> float:
        return float(self.column.price(np.array([self.low]), np.array([self.high]))[0])

    @cached_property
    def cuts(self) -> tuple[float, ...]:
        """The bounds that are no landmark's."""
        ends = (end for end in (self.low, self.high) if math.isfinite(end))
        return tuple(end for end in ends if end not in self.column.marks)

    def is_within(self, other: "Test") -> bool:
        return self.column is other.column and other.low <= self.low and self.high <= other.high

    def moved(self, end: float, to: float | None) -> "Test":
        """With one of its two ends elsewhere, or with no bound there."""
        if end == self.low:
            return Test(self.column, -math.inf if to is None else to, self.high)
        return Test(self.column, self.low, math.inf if to is None else to)

    @cached_property
    def region(self) -> Region:
        column = self.column
        if column.categories:
            names = [c for code, c in enumerate(column.categories) if self.low <= code < self.high]
            return Categories(tuple(sorted(names)), names[0] if len(names) == 1 else "")
        for landmark in column.landmarks:
            if bounds(landmark) == (self.low, self.high):
                return landmark
        # A bound just over a landmark's edge is that edge, closed the other way.
        over = {_over(end): end for mark in column.landmarks for end in (mark.low, mark.high)}
        low, high = (over.get(end, end) for end in (self.low, self.high))
        return Interval(low, high, low == self.low > -math.inf, high != self.high)

    @property
    def condition(self) -> Condition:
        return Condition(self.column.name, self.region)


Tests = tuple[Test, ...]
"""A conjunction, with one test for each of its columns."""


def bounds(region: Interval) -> tuple[float, float]:
    """The same values, as a range that has its low end and lacks its high one."""
    low = region.low if region.low_closed or math.isinf(region.low) else _over(region.low)
    return low, _over(region.high) if region.high_closed else region.high


def _over(value: float) -> float:
    return math.nextafter(value, math.inf)


def quantiles(sample: Floats, shares: Floats) -> Floats:
    """Cuts with about these shares of a sample below them, the outer ones just enclosing it."""
    ordered = np.sort(sample[np.isfinite(sample)])
    cuts = ordered[np.round(shares * (len(ordered) - 1)).astype(int)] if len(ordered) else ordered
    cuts[len(cuts) // 2 :] = np.nextafter(cuts[len(cuts) // 2 :], np.inf)
    return np.asarray(np.unique(cuts))


def ranked(name: str, values: Floats, categories: Sequence[str], success: Bools) -> Column:
    """A column of categories, renumbered from the least successful to the most."""
    known = np.isfinite(values)
    codes = values[known].astype(int)
    wins, counts = (np.bincount(codes, by, len(categories)) for by in (success[known], None))
    # One case at the base rate keeps a rare category from either end.
    order = np.argsort((wins + success.mean()) / (counts + 1), kind="stable")
    column = Column.of_categories(name, values, categories, order[counts[order] > 0])
    return replace(column, sets=True)


def digits(value: float) -> int:
    """The significant digits of a number."""
    return len(f"{value:.14e}".partition("e")[0].replace(".", "").strip("-0"))


def shortest(low: float, high: float) -> float:
    """The number with the fewest digits from `low` to `high`, and of equals the most central."""
    middle = float(number(low / 2 + high / 2, (high - low) / 2))
    return min((min(max(middle, low), high), high, low), key=digits)


def rounded(test: Test, among: Bools) -> Test:
    """With the shortest numbers that tell these cases apart as it does."""
    values = test.column.values
    for cut in test.cuts:
        below, above = values[among & (values < cut)], values[among & (values >= cut)]
        if len(below) and len(above):
            low, high = float(below.max()), float(above.min())
            test = test.moved(cut, shortest(low + (high - low) * CLEARANCE, high))
    return test


def plainly(test: Test, among: Bools) -> Condition:
    """The test in short numbers, or as a point if it holds a single value."""
    if test.cuts and not np.ptp(inside := test.column.values[test.holds]):
        return Condition(test.column.name, point(float(inside[0])))
    return rounded(test, among).condition
