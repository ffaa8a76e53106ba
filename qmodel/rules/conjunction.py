"""The one search, for the conjunction of tests that best tells successes from failures.

Tests are added one at a time, from several first ones, and one histogram scores every test that
could be next. Then the thresholds are made exact, and whatever does not pay for itself is dropped.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qmodel.arrays import Bools, Floats, Ints
from qmodel.rules.bits import AMPLE, TINY, evidence, saving
from qmodel.rules.candidates import Column, Test, Tests

LOOSE = 0.4
"""The share of its saving that a rule keeps, however many exceptions it has."""
DOUBT = 4.0
"""The bits that a test must save beyond its cost. Chance gets so far once in 2**4 times."""


class Style(NamedTuple):
    """What the reader of a kind of rule wants."""

    most_tests: int
    thrift: float
    """What each bit of a rule's own length costs beyond itself, as a share of the rule's saving or
    of the doubt that it leaves, whichever is less. So only an exact rule may be long."""
    exception: float = 0.0
    """The bits that a rule forfeits for each case in which it fails."""
    starts: int = 3
    """The first tests, each on another column, from which conjunctions are grown."""


@dataclass(frozen=True, eq=False)
class Cases:
    """What is to be explained, for each row of the columns.

    There may be several grades of success, such as deadlines, each of which includes those before.
    """

    grade: Ints
    """The first grade that the case meets; `grades` if none."""
    weights: Floats
    """The cases that it stands for; 0 leaves it out."""
    style: Style
    grades: int = 1
    serial: bool = True
    """The cases are a log's rows in order, and so repeat each other."""
    occasions: float = math.inf
    """The separate times that success came. All the successes of one share a vote."""

    @classmethod
    def of(cls, success: Bools, weights: ArrayLike, style: Style, serial: bool = True) -> "Cases":
        weights = np.broadcast_to(np.asarray(weights, float), len(success))
        return cls((~success).view(np.int8), weights, style, serial=serial)

    def among(self, rows: Bools) -> "Cases":
        return replace(self, weights=self.weights * rows)

    @cached_property
    def present(self) -> Bools:
        return self.weights > 0

    @cached_property
    def totals(self) -> Floats:
        """The successes at each grade, and then all cases."""
        return np.cumsum(np.bincount(self.grade, self.weights, self.grades + 1), dtype=float)

    def passing(self, tests: Sequence[Test], but: Test | None = None) -> Bools:
        return reduce(np.logical_and, (t.holds for t in tests if t is not but), self.present)

    def tally(self, rows: Bools) -> Floats:
        """The hits at each grade among these rows, and then the trials."""
        at = np.flatnonzero(rows)
        counts = np.bincount(self.grade.take(at), self.weights.take(at), self.grades + 1)
        return np.cumsum(counts, dtype=float)

    @cached_property
    def doubt(self) -> Floats:
        """At each grade, the bits that a perfect rule would save."""
        successes = self.totals[:-1]
        return saving(successes, successes, successes, self.totals[-1])

    @cached_property
    def vote(self) -> Floats:
        return np.minimum(self.occasions / (self.totals[:-1] + TINY), 1)

    def score(self, tallies: Floats, bits: Floats | float) -> tuple[Floats, Floats]:
        """The net saving of rules of such tallies and lengths, with exceptions and without."""
        hits, trials = tallies[:-1], tallies[-1]
        totals, doubt = (each.astype(tallies.dtype)[:, None] for each in (self.totals, self.doubt))
        saved = saving(hits, trials, totals[:-1], totals[-1])
        net = saved - np.minimum(saved, doubt - saved) * (1 - (1 - self.style.thrift) ** bits)
        sure = np.maximum(net - self.style.exception * (trials - hits), LOOSE * net)
        vote = self.vote.astype(tallies.dtype)[:, None]
        return sure * vote - bits, net * vote - bits

    def worths(self, tests: Tests) -> Floats:
        """At each grade, what a rule saves after all its costs."""
        return self.score(self.tally(self.passing(tests))[:, None], length(tests))[0][:, 0]

    def evidence(self, inside: Bools, among: Bools, enough: float = AMPLE) -> float:
        """The bits that telling the cases `inside` from the others saves, at the first grade."""
        if self.serial:
            return evidence(inside, self.grade == 0, among, enough)
        (hits, *_, trials), (successes, *_, cases) = self.tally(inside & among), self.tally(among)
        return float(saving(hits, trials, successes, cases))


class Found(NamedTuple):
    worth: float
    tests: Tests
    grade: int = 0


NOTHING = Found(0.0, ())


def length(tests: Tests) -> float:
    return sum(test.bits for test in tests)


class Menu:
    """The tests of some columns, as stretches of one long histogram."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns
        self.offsets = np.cumsum([0, *(len(column.edges) for column in columns)])
        self.owner = np.repeat(np.arange(len(columns)), [len(c.prices) for c in columns])
        self.prices = np.concatenate([column.prices for column in columns], dtype=np.float32)
        self.ranges = np.hstack([column.ranges for column in columns])
        places = np.hstack([np.searchsorted(c.edges, c.ranges) for c in columns])
        self.start, self.stop = places + self.offsets[self.owner]
        self.cells = np.column_stack([c.bins for c in columns]) + self.offsets[:-1].astype(np.int32)

    def where(self, asked: Callable[[Column], object]) -> Bools:
        """The tests on the columns of some kind."""
        return np.array([bool(asked(column)) for column in self.columns])[self.owner]

    @cached_property
    def marked(self) -> Bools:
        """The tests that have no cut of their own."""
        return np.concatenate([~np.isin(c.ranges, c.cuts).any(0) for c in self.columns])

    def test(self, place: int) -> Test:
        return Test(self.columns[self.owner[place]], *self.ranges[:, place].tolist())

    def tallies(self, cases: Cases, rows: Ints) -> Floats:
        """For each test, a column with its hits at each grade among these rows, and its trials."""
        width = self.offsets[-1] + 1
        cells = self.cells.take(rows, 0) + (cases.grade[rows].astype(int) * width + 1)[:, None]
        own = cases.weights[rows]
        weights = None if (own == 1).all() else own.repeat(len(self.columns))
        counts = np.bincount(cells.ravel(), weights, (cases.grades + 1) * width)
        below = counts.reshape(-1, width).cumsum(1).cumsum(0)
        # Single precision is enough to choose a test, and its logarithms are much quicker.
        return np.asarray(below.take(self.stop, 1) - below.take(self.start, 1), np.float32)


def grow(
    menu: Menu,
    cases: Cases,
    first: Bools | bool = True,
    later: Bools | bool = True,
    starts: Sequence[Tests] = (),
) -> list[Found]:
    """A conjunction from each of the best `first` tests and of `starts`; the best first."""

    def scores(tests: Tests, allowed: Bools | bool) -> tuple[Floats, Floats]:
        tallies = menu.tallies(cases, np.flatnonzero(cases.passing(tests)))
        sure, loose = cases.score(tallies, menu.prices + length(tests))
        return sure * allowed, loose * allowed

    def best(tests: Tests, table: Floats) -> Found:
        place = int(table.max(0).argmax())
        grade = int(table[:, place].argmax())
        return Found(float(table[grade, place]), _joined(tests, menu.test(place)), grade)

    def longer(tests: Tests, before: float) -> Iterator[Found]:
        if len(tests) == cases.style.most_tests:
            return
        sure, loose = scores(tests, later)
        yield best(tests, sure)
        # Later tests may yet remove exceptions, so those count by half on the way.
        onward = best(tests, sure + loose)
        if onward.worth > before and onward.tests != tests:
            yield from longer(onward.tests, onward.worth)

    if not len(menu.prices):
        return []
    (sure, loose), found = scores((), first), []
    for _ in range(cases.style.starts):
        if (root := best((), loose)).worth > 0:
            own = menu.owner == menu.columns.index(root.tests[0].column)
            found.append(max([best((), sure * own), *longer(root.tests, 0)], key=_worth))
            loose = loose * ~own
    found += [max(longer(tests, -math.inf), key=_worth) for tests in starts]
    distinct: dict[frozenset[Column], Found] = {}
    for each in sorted(found, key=_worth, reverse=True):
        distinct.setdefault(frozenset(test.column for test in each.tests), each)
    return [each for each in distinct.values() if each.worth > 0]


def _worth(found: Found) -> float:
    return found.worth


def _joined(tests: Tests, new: Test) -> Tests:
    for old in tests:
        if old.column is new.column:
            both = Test(old.column, max(old.low, new.low), min(old.high, new.high))
            return swapped(tests, old, both)
    return (*tests, new)


def swapped(tests: Tests, old: Test, new: Test) -> Tests:
    """With one test in place of another. One that has no bound left is dropped."""
    changed = (new if test == old else test for test in tests)
    return tuple(test for test in changed if test != Test(test.column))


def sharpen(tests: Tests, cases: Cases) -> Found:
    """With each free threshold in the best gap between two values, given the other bounds."""
    for place in range(len(tests)):
        for cut in tests[place].cuts:
            test = tests[place]
            rows = np.flatnonzero(cases.passing(swapped(tests, test, test.moved(cut, None))))
            to = _best_gap(test.column, rows, cases, cut == test.low)
            tests = tests if to is None else swapped(tests, test, test.moved(cut, to))
    worths = cases.worths(tests)
    return Found(float(worths.max()), tests, int(worths.argmax()))


def _best_gap(column: Column, rows: Ints, cases: Cases, low: bool) -> float | None:
    rows = rows[np.isfinite(column.values[rows])]
    rows = rows[np.argsort(column.values[rows])]
    places = np.searchsorted(column.gaps, column.values[rows], "right")
    last = np.flatnonzero(np.diff(places))
    if not len(last):
        return None
    met = cases.grade[rows] <= np.arange(cases.grades + 1)[:, None]
    below = np.cumsum(met * cases.weights[rows], axis=1)
    worths, _ = cases.score(below[:, -1:] - below[:, last] if low else below[:, last], 0)
    at = last[worths.max(0).argmax()]
    return float(column.gaps[(places[at] + places[at + 1] - 1) // 2])


def settle(tests: Tests, cases: Cases, columns: int) -> Found:
    """With exact thresholds, and only the bounds that pay for being chosen from so many columns."""
    found = sharpen(tests, cases)
    if sum(len(test.cuts) for test in tests) > 1:
        found = sharpen(found.tests, cases)
    while found.tests:
        inside = cases.passing(found.tests)
        options = (Found(float(cases.worths(rest).max()), rest) for rest in _simpler(found.tests))
        for worth, rest, _ in sorted(options, key=_worth, reverse=True):
            cost = length(found.tests) - length(rest) + math.log2(columns) + DOUBT
            if worth >= found.worth or cases.evidence(inside, cases.passing(rest), cost) < cost:
                found = sharpen(rest, cases)
                break
        else:
            return found
    return NOTHING


def _simpler(tests: Tests) -> Iterator[Tests]:
    """Without each test in turn, and without each free end of a band."""
    for test in tests:
        wider = dict.fromkeys([Test(test.column), *(test.moved(cut, None) for cut in test.cuts)])
        yield from (swapped(tests, test, each) for each in wider)


def search(
    menu: Menu, cases: Cases, allowed: Bools | bool = True, starts: Sequence[Tests] = ()
) -> Found:
    """The best conjunction that pays, or NOTHING."""
    grown = grow(menu, cases, allowed, allowed, starts)
    return max([NOTHING, *(settle(f.tests, cases, len(menu.columns)) for f in grown)], key=_worth)
