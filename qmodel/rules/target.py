"""The few rules that best predict one variable from the others."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from qmodel.arrays import Bools, Floats, Ints
from qmodel.errors import QModelError, suggest
from qmodel.perception.space import Categories, Condition, Interval, Region, Space
from qmodel.regions.dwell import dwell_space
from qmodel.regions.naming import cover
from qmodel.regions.noise import spaced, spread
from qmodel.rules.candidates import Column, Test, Tests, plainly, quantiles, ranked, rounded
from qmodel.rules.conjunction import NOTHING, Cases, Found, Menu, Style, grow, search, sharpen
from qmodel.rules.counting import count, holds, within
from qmodel.rules.finding import DEADLINES, Outcome
from qmodel.rules.rule import Rule, RuleSet
from qmodel.trace.trace import ACTION, Trace

SUBGROUP = Style(most_tests=5, thrift=0.001)
"""The most accurate rule is wanted, however long."""
SINGLE = SUBGROUP._replace(most_tests=1, starts=1)
MOST_RULES, RULES_PER_REGION = 20, 5
SAMPLE = 100_000
"""The most successes, and the most failures, that are searched. Rules are counted on all rows."""
MOST_COLUMNS, MOST_IN_TRIPLES = 64, 16
"""Of the columns that tell most alone: those that are combined, and those tried blind in threes."""
BLIND_ROWS = 8000
"""The rows in which such an effect is sought."""
SHARES = np.array([0.001, 0.02, *np.arange(1, 10) / 10, 0.98, 0.999])
"""The quantiles at which a column, or a target that rests nowhere, is first cut."""
LEAST_SHARE = 0.05
"""Of the accuracy of a region's best rule, what a further one must add."""
DELAY_GAIN, LONGEST_DELAY = 1.25, 0.05
"""How much more accurate a delayed rule must be, and the share of the log that it may wait."""


def target_rules(trace: Trace, target: str) -> RuleSet:
    """The rules for the target's regions, best first by weighted relative accuracy."""
    names = [*trace.variables, *[ACTION] * bool(trace.actions)]
    if target not in names:
        raise QModelError(f"The log has no variable {target!r}. {suggest(target, names)}")
    search = _Search(trace, target)
    space, regions = search.regions()
    rules = search.rules(regions[0])
    if len(regions) != 2 or any(isinstance(r, Interval) and not r.dwell for r in regions):
        rules += [rule for region in regions[1:] for rule in search.rules(region)]
    elif len(rules) != 1 or len(rules[0].conditions) == 1:
        # Of two values, the second has a rule only if that says more than the first's do.
        other = search.rules(regions[1], most=1)
        rules += [rule for rule in other if all(_beats(rule, r, len(trace)) for r in rules)]
    rules = sorted(rules, key=accuracy, reverse=True)[:MOST_RULES]
    return RuleSet(spaces={target: space, **_spaces(trace, rules)}, rules=rules)


def accuracy(rule: Rule) -> float:
    """Weighted relative accuracy, times the log's rows."""
    return rule.support * (rule.probability - rule.base_rate)


def _beats(rule: Rule, other: Rule, rows: int) -> bool:
    """Whether a rule is clearly the more accurate, both as it stands and in standard errors."""
    errors = [math.sqrt(r.support * (rows - r.support)) for r in (rule, other)]
    return accuracy(rule) > (1 + LEAST_SHARE) * accuracy(other) * max(1, errors[0] / errors[1])


class _Search:
    def __init__(self, trace: Trace, target: str) -> None:
        self.trace, self.target = trace, target
        self.values = trace.variables.get(target, np.zeros(len(trace)))
        self.known = np.isfinite(self.values)
        self.rows = _sample(self.known)

    def regions(self) -> tuple[Space, list[Region]]:
        """The target's space, and the regions to predict: of two, first the 1 or the rarer."""
        trace, target = self.trace, self.target
        if target not in trace.variables:
            space: Space = tuple(Categories((action,), action) for action in trace.actions)
        elif not np.fmin.reduce(self.values) < np.fmax.reduce(self.values):
            raise QModelError(f"{target!r} never changes in this log. Choose another target.")
        else:
            space = dwell_space(trace, target)
        sizes = self._sizes(space)
        if not any(isinstance(region, Categories) for region in space):
            resting = sum(sizes[r] for r in sizes if isinstance(r, Interval) and r.dwell)
            if len(sizes) < 2 or resting < self.known.sum() / 2:
                sizes = self._sizes(space := self._high_and_low())
        regions = sorted(sizes, key=sizes.__getitem__, reverse=True)[:MOST_RULES][::-1]
        return space, sorted(regions, key=lambda region: region != Interval.point(1))

    def rules(self, region: Region, most: int = RULES_PER_REGION) -> list[Rule]:
        """A region's rules: immediate ones, unless waiting makes for much better."""
        then = Condition(self.target, region)
        rules = list(islice(self._cover(then, 0.0), most))
        outcome = Outcome(self.trace, Test(Column("", 1.0 * holds(self.trace, [then])), low=1))
        longest = int(min(LONGEST_DELAY * len(self.trace) + 1, outcome.longest))
        if longest > 0:
            deadlines = DEADLINES[: np.searchsorted(DEADLINES, longest, "right")]
            grades = np.searchsorted(deadlines, outcome.late[self.rows])
            if (found := self._best_single(grades, len(deadlines))).grade:
                late = np.minimum(outcome.late[self.rows], longest + 1)
                worths = Cases(late, np.ones(len(late)), SINGLE, longest + 1).worths(found.tests)
                delayed = list(
                    islice(self._cover(then, outcome.time_of(int(worths.argmax()))), most)
                )
                best = max(map(accuracy, rules), default=0.0)
                return delayed if any(accuracy(r) > DELAY_GAIN * best for r in delayed) else rules
        return rules

    def _cover(self, then: Condition, deadline: float) -> Iterator[Rule]:
        """Sequential covering: the best rule, then the best for the rows that it leaves."""
        success, rows = within(self.trace, holds(self.trace, [then]), deadline), self.rows
        if len(rows) < self.known.sum():
            rows = np.union1d(_sample(self.known & success), _sample(self.known & ~success))
        success, least = success[rows], 0.0
        if not (menu := self._menu(rows, success)):
            return
        cases = Cases.of(success, 1, SUBGROUP)
        while cases.doubt[0] > 0:
            if not (tests := search(menu, cases, starts=_blind_starts(menu, cases)).tests):
                return
            (hits, trials), (successes, total) = cases.tally(cases.passing(tests)), cases.totals
            when = [plainly(test, cases.passing(tests, but=test)) for test in tests]
            rule, gain = count(self.trace, when, then, deadline), hits - trials * successes / total
            fresh = hits > np.count_nonzero(holds(self.trace, when)[rows] & success) / 2
            if gain <= least or accuracy(rule) <= 0 or not fresh:
                return
            yield rule
            least, cases = max(least, LEAST_SHARE * gain), cases.among(~cases.passing(tests))

    def _high_and_low(self) -> Space:
        """The target cut where the other variables tell its two sides apart best."""
        column = _quantity(self.target, self.values[self.rows])
        inner = (column.cuts > column.values.min()) & (column.cuts < column.values.max())
        cuts = np.append(column.cuts[inner], column.values.max())
        found = self._best_single(np.searchsorted(cuts, column.values, "right"), len(cuts))
        low = Test(column, high=float(cuts[found.grade if found.tests else len(cuts) // 2]))
        if found.tests:
            cases = Cases.of(found.tests[0].holds, 1, SINGLE)
            low = rounded(sharpen((low,), cases).tests[0], cases.present)
        return cover([], [low.high], float(np.ptp(column.values)))

    def _best_single(self, grade: Ints, grades: int) -> Found:
        """The one test, and the grade, that go together best in the sampled rows."""
        menu = self._menu(self.rows, grade < (grades + 1) // 2)
        cases = Cases(grade, np.ones(len(grade)), SINGLE, grades)
        return next(iter(grow(menu, cases) if menu else ()), NOTHING)

    def _sizes(self, space: Space) -> dict[Region, int]:
        """The rows in each region that has any."""
        trace, target = self.trace, self.target
        if target in trace.categories:
            counts = np.bincount(self.values[self.known].astype(int), minlength=len(space)).tolist()
        else:
            counts = [int(holds(trace, [Condition(target, region)]).sum()) for region in space]
        return {region: rows for region, rows in zip(space, counts, strict=True) if rows}

    @cached_property
    def _numbers(self) -> list[Column]:
        return self._numbers_in(self.rows)

    def _numbers_in(self, rows: Ints) -> list[Column]:
        trace, others = self.trace, {self.target, *self.trace.categories}
        columns = [_quantity(n, v[rows]) for n, v in trace.variables.items() if n not in others]
        for action, at in trace.actions.items() if self.target != ACTION else ():
            done = np.where(np.isin(rows, at), 0, np.nan)
            columns.append(Column(ACTION, done, discrete=True, categories=[action]))
        return columns

    def _menu(self, rows: Ints, success: Bools) -> Menu | None:
        columns = [*(self._numbers if rows is self.rows else self._numbers_in(rows))]
        for name, texts in self.trace.categories.items():
            if name != self.target:
                columns.append(ranked(name, self.trace.variables[name][rows], texts, success))
        columns = [column for column in columns if len(column.prices)]
        if len(columns) > MOST_IN_TRIPLES:
            cases = Cases.of(success, 1, SINGLE)
            columns.sort(
                key=lambda column: -max(grow(Menu([column]), cases), default=NOTHING).worth
            )
        return Menu(columns[:MOST_COLUMNS]) if columns else None


def _quantity(name: str, values: Floats) -> Column:
    return Column(name, values, quantiles(spread(values), SHARES))


def _blind_starts(menu: Menu, cases: Cases) -> list[Tests]:
    """Halves of the two or three columns whose effect most shows only together, as in a parity."""
    rows = np.flatnonzero(cases.present)
    rows = rows[spaced(len(rows), BLIND_ROWS)]
    halves = [Test(c, low=float(np.median(c.edges[1:-1]))) for c in menu.columns]
    signs = np.array([2.0 * test.holds[rows] - 1 for test in halves], np.float32)
    signs -= signs.mean(1, keepdims=True)
    label = (cases.grade[rows] == 0) - np.float32(cases.totals[0] / cases.totals[1])
    pairs, few = np.triu(np.abs(signs * label @ signs.T), 1), signs[:MOST_IN_TRIPLES]
    triples = np.array([np.triu(np.abs(few * (label * third) @ few.T), 1) for third in few])
    best = (np.unravel_index(table.argmax(), table.shape) for table in (pairs, triples))
    return [tuple(halves[place] for place in dict.fromkeys(places[:-1])) for places in best]


def _sample(chosen: Bools) -> Ints:
    """Some of the chosen rows, in order. They are drawn at random, since logs have periods."""
    rows = np.flatnonzero(chosen)
    if len(rows) <= SAMPLE:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, SAMPLE, replace=False))


def _spaces(trace: Trace, rules: Sequence[Rule]) -> dict[str, Space]:
    """The tested variables, cut wherever a rule cuts them."""
    tests = [test for rule in rules for test in rule.conditions if test.variable in trace.variables]
    spaces = {}
    for name in dict.fromkeys(test.variable for test in tests):
        regions = {t.region for t in tests if t.variable == name and isinstance(t.region, Interval)}
        cuts = {end for r in regions if not r.dwell for end in (r.low, r.high)}
        space = cover([r for r in regions if r.dwell], filter(math.isfinite, cuts))
        spaces[name] = dwell_space(trace, name) if name in trace.categories else space
    return spaces
