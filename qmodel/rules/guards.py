"""Guards: why a mode ends, and when an action works."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qmodel.arrays import Bools, Floats, Ints
from qmodel.perception.space import Condition, Interval
from qmodel.regions.codes import codes
from qmodel.regions.naming import point
from qmodel.regions.noise import spaced
from qmodel.rules.candidates import (
    Column,
    Test,
    Tests,
    plainly,
    quantiles,
    ranked,
    rounded,
    shortest,
)
from qmodel.rules.conjunction import (
    DOUBT,
    NOTHING,
    Cases,
    Found,
    Menu,
    Style,
    search,
    settle,
    sharpen,
    swapped,
)
from qmodel.rules.crossing import LAGS, Crossing, central, crossing, turns_between_rows
from qmodel.rules.synthesis import PART_BITS, defined_by, plus, synthesise
from qmodel.trace.derived import quote
from qmodel.trace.trace import ELAPSED, Trace

OF_TIME = Style(most_tests=4, thrift=0.03)
"""Every moving quantity tells a little of when a visit ends, so a further test must tell much."""
OF_ACTION = Style(most_tests=4, thrift=0.01)
"""A precondition that is left out makes plans fail, so tests are cheap."""
VISITS = 48
"""The most visits that are searched, of those that fired and again of the others."""
TRIES = 1000
"""The most tries of an action that are searched, of those that worked and again of the others."""
SPACING = 1.5
"""Before a visit's last rows, each row that is looked at lies so many times further back."""
COVERED = 0.7
"""The share of a transition's firings that its guard must account for."""
EARLY = 0.15
"""The share of a visit for which a time guard may hold before it fires."""
NEAR_MISS = 0.25
"""The weight of a visit's last rows as failures, since a crossing falls between two rows."""
LATE = 3
"""The rows by which a visit's stop may be late, so that its last rows are the next mode's."""
TAIL = 0.1
"""The share of the visits at either end that a spread leaves out, as they may be wrong."""
LEAP = 3.0
"""So many times its usual move, a quantity's step into the next mode is the transition's doing."""
SHARES = np.array([0, 0.04, 0.15, 0.5, 0.85, 0.96, 1])
"""A guard holds in nearly all successes, so cuts are tried at these quantiles of them."""
DIFFERENCES = 2
"""The variables, of those that keep closest pace with a tested one, that are subtracted from it."""


class Guard(NamedTuple):
    when: tuple[Condition, ...]
    """Up to four tests, all of which must hold."""
    derived: dict[str, str]
    """The definitions of the synthesised variables that the tests name."""
    bits: float
    """What it saves in describing all the visits or tries, after its own cost."""
    delay: float = 0.0
    """The time from the first row in which it holds to the one that shows the change."""


class GuardSearch:
    """Finds guards on some of a trace's variables. Of two that fit alike, the earlier wins."""

    def __init__(self, trace: Trace, variables: Sequence[str]) -> None:
        self.trace, self.variables = trace, list(variables)
        self._codes = {
            name: [point(float(level)) for level in levels]
            for name in variables
            if name not in trace.categories and (levels := codes(trace.variables[name])) is not None
        }

    def of_action(self, rows: Ints, worked: Bools) -> Guard | None:
        """What held in the row before, where the action that was done just before `rows` worked."""
        known = ~self.trace.first[rows]
        rows, worked = rows[known], worked[known]
        if worked.all() or not worked.any():
            return None
        some = _some(worked, TRIES)
        cases = Cases.of(worked[some], 1, OF_ACTION)
        columns = self._columns(self._table(rows[some] - 1), worked[some])
        if not columns:
            return None
        found = search(Menu(columns), cases)
        if made := _synthesised(columns, found, cases):
            found = max(found, search(Menu([*columns, *made]), cases), key=lambda f: f.worth)
        when = [plainly(test, cases.passing(found.tests, but=test)) for test in found.tests]
        return _guard(when, found.tests, cases, worked.sum())

    def of_time(self, starts: Ints, stops: Ints, fired: Bools) -> Guard | None:
        """What comes true just as the visits that `fired` end, and not before nor in the others.

        A visit has the rows from its start up to its stop, which is the next mode's first row.
        """
        real = stops > starts
        starts, stops, fired = starts[real], stops[real], fired[real]
        if np.count_nonzero(fired) < 2:  # Any threshold fits one visit.
            return None
        visits = _Visits(self.trace, starts, stops, fired)
        columns = self._columns(self._undisturbed(visits), visits.ends(0) | visits.ends(1))
        usable, found, lag, _ = _explained(visits, columns)
        if not usable:
            return None
        exact = [visits.exact(test, found.tests, lag) for test in found.tests]
        delay = visits.time_of(max((rows for _, rows in exact), default=0))
        when = [condition for condition, _ in exact]
        return _guard(when, found.tests, visits.cases(lag), fired.sum(), delay)

    def _table(self, rows: Ints) -> Floats:
        columns = [self.trace.variables[name][rows] for name in self.variables]
        return np.array(columns, float).reshape(len(self.variables), len(rows))

    def _undisturbed(self, visits: "_Visits") -> Floats:
        """The variables in the visits' rows. One that leaps at the stop goes on by its trend.

        Otherwise a reset would hide a crossing, and a pump's flow would explain its start.
        """
        table = self._table(visits.rows)
        stop, inner = np.flatnonzero(visits.back == 0), np.flatnonzero(visits.back > 0)
        last, before = (self._table(visits.earlier(stop, rows)) for rows in (1, 2))
        leaps = np.abs(table[:, stop] - last)[:, visits.ends(0)[stop]]
        inner = inner[spaced(len(inner), TRIES // 2)]
        moves = np.abs(table[:, inner] - self._table(visits.earlier(inner, 1)))
        usual = _medians(np.where(moves > 0, moves, np.nan))
        switches = self._codes.keys() | self.trace.categories.keys() | self.trace.controls
        quantities = np.array([name not in switches for name in self.variables], bool)
        leaping = quantities & (_medians(leaps) > LEAP * usual)
        table[np.ix_(leaping, stop)] = (2 * last - before)[leaping]
        return table

    def _columns(self, table: Floats, success: Bools) -> list[Column]:
        columns = []
        for place, (name, values) in enumerate(zip(self.variables, table, strict=True)):
            if not np.fmin.reduce(values) < np.fmax.reduce(values):
                continue
            if name in self.trace.categories:
                column = ranked(name, values, self.trace.categories[name], success)
            elif name in self._codes:
                column = Column(name, values, landmarks=self._codes[name], discrete=True)
            else:
                column = Column(name, values, quantiles(values[success], SHARES))
            column.bits = math.log2(1 + place)
            columns.append(column)
        return columns


class _Visits:
    """A fair sample of visits, and of their rows: all the last ones, and ever fewer before."""

    def __init__(self, trace: Trace, starts: Ints, stops: Ints, fired: Bools) -> None:
        some = _some(fired, VISITS)
        self.trace, self.fired = trace, fired[some]
        self.starts, self.stops = starts[some], stops[some]
        lengths = (self.stops - self.starts)[:, None]
        further = math.ceil(math.log(max(lengths.max() / LAGS, 1), SPACING)) + 2
        rungs = np.append(np.arange(-1, LAGS), LAGS * SPACING ** np.arange(further)).astype(int)
        # One row, drawn at random, stands for all those from its rung to the next.
        sizes, first = np.diff(np.minimum(rungs, lengths + 1)), np.append(trace.first, [True] * 2)
        sizes[:, 1] = ~first[self.stops]
        sizes[:, 0] = ~first[self.stops] & ~first[self.stops + 1]
        back = rungs[:-1] + (np.random.default_rng(0).random(sizes.shape) * sizes).astype(int)
        self.rungs, self.taken = rungs, sizes > 0
        self.visit, self.back = np.nonzero(self.taken)[0], back[self.taken]
        self.rows = self.stops[self.visit] - self.back
        # The sample keeps the log's proportion of visits that fired.
        self.others = (~fired).sum() / max((~self.fired).sum(), 1) * self.fired.sum() / fired.sum()
        self.weights = sizes[self.taken] * np.where(self.fired[self.visit], 1, self.others)

    def ends(self, lag: int) -> Bools:
        return np.asarray((self.back == lag) & self.fired[self.visit])

    def cases(self, lag: int) -> Cases:
        """Each row is a chance to fire, so the saving is on the code of the visits' lengths."""
        near = (self.back <= lag + 1) & ~self.ends(lag)
        weights = self.weights * (self.back >= lag) * np.where(near, NEAR_MISS, 1)
        return Cases.of(self.ends(lag), weights, OF_TIME, serial=False)

    def earlier(self, cases: Ints, rows: int) -> Ints:
        return np.asarray(np.maximum(self.rows[cases] - rows, self.starts[self.visit[cases]]))

    def elapsed(self) -> Floats:
        return np.asarray(self.trace.time[self.rows] - self.trace.time[self.starts[self.visit]])

    def time_of(self, lag: int) -> float:
        stops, time = self.stops[self.fired], self.trace.time
        return float(np.median(time[stops] - time[np.maximum(stops - lag, 0)]))

    def grid(self, values: Floats | Bools) -> Floats:
        """A line for each visit that fired, from the row after its stop backwards."""
        grid = np.full(self.taken.shape, np.nan)
        grid[self.taken] = values
        return grid[self.fired]

    def are_timed_by(self, tests: Tests, lag: int) -> bool:
        """Whether a simulation that fired as soon as the tests held would mostly be about right."""
        cases, lengths = self.cases(lag), self.stops - self.starts
        held = cases.weights * cases.passing(tests)
        hit, early = (np.bincount(self.visit, held * (cases.grade == g)) for g in (0, 1))
        prompt = early <= EARLY * np.maximum(lengths, np.median(lengths[self.fired]))
        # A visit counts by the bits that its length takes, so brief ones cannot outvote the rest.
        counts = np.log2(1 + lengths) * np.where(self.fired, 1, ~prompt * self.others)
        return bool(tests and counts @ (hit * prompt) >= COVERED * counts.sum())

    def end_alike(self, test: Test) -> bool:
        """Whether a quantity agrees at the visits' ends as well as its noise and the rows allow.

        If a timer ended them, it would carry offsets that its last climb lacks.
        """
        values = self.grid(test.column.values)[:, 2:]
        rows = EARLY * np.median((self.stops - self.starts)[self.fired])
        rung = max(int(np.searchsorted(self.rungs[2:], rows)), 1)
        ends, climbs = values[:, 0], values[:, 0] - values[:, rung]
        step = central(np.abs(ends - values[:, 1]), TAIL)[1]
        return bool(np.ptp(central(ends, TAIL)) <= step + np.ptp(central(climbs, TAIL)))

    def coarse(self, tests: Tests, lag: int, columns: int) -> Found | None:
        """If a threshold is met between rows, the rule without tests that only guess the row."""
        cases = self.cases(lag)
        for test in (test for test in tests if len(test.cuts) == 1):
            grid = self.grid(test.column.values) * (1 if test.low in test.cuts else -1)
            if turns_between_rows(grid[:, 1:], grid[:, 0]):
                rivals = cases.among(test.holds & (~self.fired[self.visit] | self.ends(lag)))
                rest = settle(tuple(each for each in tests if each != test), rivals, columns)
                return sharpen((test, *rest.tests), cases)
        return None

    def exact(self, test: Test, tests: Tests, lag: int) -> tuple[Condition, int]:
        """The test with the thresholds that were crossed, and the rows by which the change lags."""
        region, found = rounded(test, self.cases(lag).passing(tests, but=test)).region, Crossing(0)
        # Going back from each stop, the row before the last stretch in which the guard held.
        held = self.grid(np.all([each.holds for each in tests], axis=0))[:, 1:] == 1
        last = (~held[:, 1:] & np.maximum.accumulate(held, axis=1)[:, :-1]).argmax(1) + 1
        for cut in test.cuts:
            assert isinstance(region, Interval)
            sign, rest = (1 if cut == test.low else -1), swapped(tests, test, test.moved(cut, None))
            grid = sign * self.grid(test.column.values)
            crossed = grid[np.arange(len(last)), last + 1] < sign * cut
            if crossed.mean() < TAIL:
                continue  # The bound only lets another one fire.
            after, values = grid[crossed, 0], grid[crossed, 1:]
            if test.column.name == ELAPSED:
                found = Crossing(shortest(*central(values[:, 0], 2 * TAIL)))
            else:
                armed = np.all([self.back >= 0, *(each.holds for each in rest)], axis=0)
                found = crossing(values, self.grid(armed)[crossed, 1:] == 1, after, lag)
                found = self._reachable(found, test.column.name, sign)
            if sign > 0:
                region = replace(region, low=found.level, low_closed=found.closed is not False)
            else:
                region = replace(region, high=0 - found.level, high_closed=found.closed is True)
        return Condition(test.column.name, region), found.lag

    def _reachable(self, found: Crossing, name: str, sign: int) -> Crossing:
        """A quantity that comes to rest at its limit passes no level beyond it."""
        if name not in self.trace.variables:
            return found
        values = self.trace.variables[name]
        after = np.minimum(self.stops[self.fired] + 1, len(values) - 1)
        limit = float(np.nanmax(values) if sign > 0 else np.nanmin(values))
        rests = np.mean(values[after] == limit) > 1 / 2 and found.level >= sign * limit
        return Crossing(sign * limit, found.lag, True) if rests else found


def _some(success: Bools, most: int) -> Ints:
    """At most so many successes, and so many failures, in order."""
    kinds = (np.flatnonzero(kind) for kind in (success, ~success))
    return np.sort(np.concatenate([kind[spaced(len(kind), most)] for kind in kinds]))


def _medians(table: Floats) -> Floats:
    """Of the known values in each line; 0 if it has none."""
    middle = np.maximum(np.isfinite(table).sum(1) - 1, 0) // 2
    return np.asarray(np.nan_to_num(np.sort(table, axis=1)[np.arange(len(table)), middle]))


class _Reading(NamedTuple):
    usable: bool
    found: Found
    lag: int
    """The rows before a visit's stop at which the tests are read."""
    coarse: bool = False


def _explained(visits: _Visits, columns: list[Column]) -> _Reading:
    """The best guard that times the visits. Relations and the timer come after plain tests."""

    def better(best: _Reading, menu: Menu, lag: int, allowed: Bools | bool = True) -> _Reading:
        found = search(menu, visits.cases(lag), allowed)
        new = _Reading(visits.are_timed_by(found.tests, lag), found, lag)
        if coarse := visits.coarse(found.tests, lag, len(menu.columns)):
            new = _Reading(True, coarse, lag, True)
        return max(best, new, key=lambda reading: (reading.usable, reading.found.worth))

    best = _Reading(False, NOTHING, 0)
    if columns:
        # A switch shows in the row of its cause, or in the next.
        plain = Menu(columns)
        best = better(better(best, plain, 1), plain, 0)
        first = best
        for lag in () if best.coarse else (1, 0):
            if made := _synthesised(plain.columns, first.found, visits.cases(lag)):
                best = better(best, Menu(columns := [*plain.columns, *made]), lag)
        if not best.usable:
            best = better(best, plain, LATE)
    thresholds = (test for test in best.found.tests if test.cuts and best.usable)
    if not best.coarse and not any(map(visits.end_alike, thresholds)):
        elapsed, bits = visits.elapsed(), math.log2(1 + len(columns))
        timer = Column(ELAPSED, elapsed, quantiles(elapsed[visits.ends(0)], SHARES), bits=bits)
        timed = Menu([*columns, timer])
        # A time that has passed stays passed.
        best = better(best, timed, 0, (timed.owner < len(columns)) | np.isinf(timed.ranges[1]))
    return best


def _synthesised(columns: Sequence[Column], plain: Found, cases: Cases) -> list[Column]:
    """What might replace a rule's first threshold: a shape, or a difference from its variable."""
    first = [test for test in plain.tests if test.cuts][:1]
    gated = cases.among(cases.passing(plain.tests, *first))
    quantities = [column for column in columns if not column.discrete]
    made = [synthesise(quantities, gated, gated.worths(tuple(first)).item())]
    for column in (test.column for test in first):
        # A difference may pay only beside other tests, which a fitted shape cannot wait for.
        success = cases.grade == 0
        others = quantities + [each for each in columns if len(each.landmarks) > 2]  # Set points.
        ends = np.array([column.values[success] - other.values[success] for other in others])
        spreads = _medians(np.abs(ends - _medians(ends)[:, None]))
        for other in (others[place] for place in np.argsort(spreads)[: DIFFERENCES + 1]):
            if other is not column:
                a, b = sorted([column, other], key=columns.index)
                name = quote(a.name) + plus(-1, b.name)
                new = defined_by(name, [a, b], 2 * PART_BITS + a.bits + b.bits)
                made.append(replace(new, cuts=quantiles(new.values[success], SHARES)))
    return [column for column in made if column]


def _guard(
    when: Sequence[Condition], tests: Tests, cases: Cases, successes: int, delay: float = 0.0
) -> Guard | None:
    """The guard, if it pays. A threshold can be made to fit any one success, so that is free."""
    if not tests:
        return None
    each = cases.evidence(cases.passing(tests), cases.present) / cases.totals[0]
    cost = sum(test.bits + each * len(test.cuts) for test in tests)
    if each * cases.totals[0] < cost + DOUBT:
        return None
    derived = {test.column.name: test.column.name for test in tests if test.column.synthesised}
    return Guard(tuple(when), derived, float(each * successes - cost), delay)
