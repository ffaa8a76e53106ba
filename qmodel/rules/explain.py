"""The rules for one variable: each of its outcomes, by each separate way that leads to it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qmodel.arrays import Bools, Ints
from qmodel.regions.noise import spaced, spread
from qmodel.rules.candidates import Column, Test
from qmodel.rules.columns import with_cuts
from qmodel.rules.conjunction import NOTHING, Cases, Menu, grow, length, search, settle, sharpen
from qmodel.rules.finding import DEADLINES, FEWEST_OCCASIONS, PLAINNESS, SURE, Finding, Outcome
from qmodel.rules.synthesis import FITTED, interactions, standard, synthesise
from qmodel.trace.trace import ACTION, Trace

PLAIN = SURE._replace(exception=0.0)
"""For fitting a threshold where no rule is claimed yet."""
WAYS = 3
"""The separate ways to one outcome that are sought."""
STRATUM, END_STRATUM = 200, 1000
"""The rows that are searched of each length of wait; and of those with none, or with no end."""
EXACT = 0.9
"""The share of a switch's onsets that must come in the very row of a crossing, to be told so."""
SHAPE_LAGS, MOST_SHAPED = 16, 8
"""The rows by which a switch may follow a shape, and the most values of a variable that may."""


def outcomes(column: Column) -> list[Test]:
    """What rules may promise of a column."""
    starts, ends = column.marks[::2].tolist(), column.marks[1::2].tolist()
    if column.name == ACTION and column.control:
        return []
    if not starts:
        quartiles = np.searchsorted(column.gaps, np.quantile(spread(column.values), [1 / 4, 3 / 4]))
        low, high = column.gaps.take(quartiles, mode="clip").tolist()
        return [Test(column, high=low), Test(column, low=high)]
    at = [Test(column, *ends) for ends in zip(starts, ends, strict=True)]
    # The side of a landmark. Passing between two on the way is no outcome.
    inner = slice(1, -1) if len(starts) > 2 else slice(None)
    sides = [Test(column, high=end) for end in starts[inner]]
    sides += [Test(column, low=end) for end in ends[inner]]
    return at if column.discrete else sides if column.synthesised else at + sides


class _Draft(NamedTuple):
    promise: float
    finding: Finding
    sample: Cases | None
    deadlines: Ints
    """Of the sample's grades."""


class Explainer:
    """Explains columns by some of `near`, with rules that save `bar` bits."""

    def __init__(
        self, trace: Trace, near: Sequence[Column], throws: Sequence[Column], bar: float
    ) -> None:
        self.trace, self.menu, self.throws, self.bar = trace, Menu(near), throws, bar
        self.acted = np.zeros(len(trace), bool)
        for rows in trace.actions.values():
            self.acted[rows] = True
        switches = [column for column in near if column.discrete and column.name != ACTION]
        self.switches = Menu(switches) if 0 < len(switches) < len(near) else None

    def explain(self, column: Column, most: int) -> list[Finding]:
        """Of the column's `most` promising rules, those that stand."""
        goals, explainer = [Outcome(self.trace, test) for test in outcomes(column)], self
        if column.discrete and not column.control and len(goals) <= MOST_SHAPED:
            rare = sorted(goals, key=lambda goal: np.count_nonzero(goal.holds))
            if made := next(filter(None, map(self._shape, rare[: 1 + (len(goals) > 2)])), None):
                near = [other for other in self.menu.columns if not other.family & made.family]
                explainer = Explainer(self.trace, [*near, with_cuts(made)], self.throws, self.bar)
        rough = [draft for goal in goals for draft in explainer._rules(goal)]
        rough.sort(key=lambda draft: -draft.promise)
        exact = map(explainer._exact, rough[: max(most, len(goals))])
        return [replace(finding) for finding in exact if finding]

    def _rules(self, outcome: Outcome) -> Iterator[_Draft]:
        """Switches and actions get a turn of their own, since what they cause may tell more."""
        times = np.count_nonzero(outcome.onsets | (outcome.holds & self.trace.first))
        if times < FEWEST_OCCASIONS or outcome.longest < 0:
            return
        menu, own = self.menu, outcome.test.column
        foreign = menu.where(lambda column: not column.family & own.family)
        # Where a variable stands may matter to what moves it. Its own derivatives do not.
        lows, highs = menu.ranges
        apart = (highs <= outcome.test.low) | (lows >= outcome.test.high)
        context = menu.where(lambda column: not column.synthesised) & menu.marked
        context &= apart | menu.where(lambda column: column is not own)
        later = foreign | (context & own.synthesised)
        trigger = foreign | (context & _has_steps(own))
        yield from (found := list(self._ways(outcome, False, menu, foreign, later)))
        yield from self._ways(outcome, True, menu, trigger, foreign | context)
        if (actions := menu.where(lambda column: column.name == ACTION) & foreign).any():
            yield from self._ways(outcome, False, menu, actions, later)
        by_switches = found and all(test.column.discrete for test in found[0].finding.tests)
        if self.switches and not by_switches:
            allowed = self.switches.where(lambda column: not column.family & own.family)
            yield from self._ways(outcome, False, self.switches, allowed, allowed)
        if self.throws:
            yield from self._ways(outcome, False, Menu(self.throws), True, False)

    def _ways(
        self, outcome: Outcome, onset: bool, menu: Menu, first: Bools | bool, later: Bools | bool
    ) -> Iterator[_Draft]:
        """The best rule, then the best for the occasions that it leaves open, and so on."""
        deadlines = DEADLINES[int(onset) : np.searchsorted(DEADLINES, outcome.longest, "right")]
        if not len(deadlines) or not np.any(first):
            return
        cases = _sampled(outcome.cases(onset, deadlines), self.acted)
        untold, doubt = np.ones(len(self.trace), bool), cases.doubt * cases.vote
        for _ in range(WAYS):
            worth, tests, grade = next(iter(grow(menu, cases, first, later)), NOTHING)
            finding = Finding(outcome, onset, tests, int(deadlines[grade]))
            # Exact cuts and deadlines seldom double a rule's evidence.
            if not tests or finding.evidence < self.bar / 2:
                return
            # An action holds in few rows, so its share of the doubt says little.
            acts = tests[0].column.name == ACTION
            share = 1 / 2 if acts else worth / doubt[grade]
            # There may be hundreds of drafts, so none keeps arrays that it will not need.
            sample = cases if any(test.cuts for test in tests) else None
            yield _Draft(share * PLAINNESS ** length(tests), replace(finding), sample, deadlines)
            hits = finding.rows & finding.met & (~outcome.holds if onset else True)
            untold &= ~np.isin(outcome.occasion, outcome.occasion[hits])
            if np.count_nonzero(outcome.onsets & untold) < FEWEST_OCCASIONS:
                return
            cases = cases.among(untold if onset else ~finding.rows)

    def _exact(self, draft: _Draft) -> Finding | None:
        """The rule with its cuts and its deadline fitted on every row, if it stands."""
        finding, outcome, onset = draft.finding, draft.finding.outcome, draft.finding.onset
        if draft.sample:
            _, tests, grade = sharpen(finding.tests, draft.sample)
            finding = Finding(outcome, onset, tests, int(draft.deadlines[grade]))
        finding = finding.timed()
        if outcome.test.cuts and not finding.deadline:
            (test,) = sharpen((outcome.test,), Cases.of(finding.rows, 1, PLAIN)).tests
            finding = replace(finding, outcome=Outcome(self.trace, test))
        tests = settle(finding.tests, finding.cases, len(self.menu.columns)).tests
        finding = finding if tests == finding.tests else replace(finding, tests=tests).timed()
        if onset and sum(len(test.cuts) for test in tests) == 1:
            # A switch may act in the very row that crosses its threshold.
            now = outcome.cases(True, DEADLINES[:1])
            hits, trials = now.tally(now.passing(sharp := sharpen(tests, now).tests))
            if 2 * hits - trials >= EXACT * now.totals[0]:
                finding = Finding(outcome, True, sharp)
        own = outcome.test.column
        news = _has_steps(own) or any(not test.column.family & own.family for test in tests)
        return finding if tests and news and finding.stands(self.bar) else None

    def _shape(self, outcome: Outcome) -> Column | None:
        """A variable whose one threshold tells the outcome far better than plain tests do."""
        own = outcome.test.column.family
        plain = [column for column in self.menu.columns if not column.family & own]
        parts = [column for column in plain if not (column.discrete or column.synthesised)]
        rows = spaced(max(len(self.trace) - SHAPE_LAGS, 0), FITTED)
        if len(parts) < 2 or len(rows) < SHAPE_LAGS * FEWEST_OCCASIONS:
            return None
        table = standard([column.values[rows] for column in parts])
        table = np.vstack([table, np.full(len(rows), len(rows) ** -0.5)])
        fits = (interactions(table, outcome.holds[rows + lag]) for lag in range(SHAPE_LAGS))
        lag = int(np.argmax([np.sum(fit**2) for fit in fits]))
        cases = _sampled(Cases.of(np.roll(outcome.holds, -lag), 1, PLAIN), self.acted, FITTED)
        found = search(Menu(plain), replace(cases, serial=False))
        gated = cases.among(cases.passing([test for test in found.tests if test.column.discrete]))
        worth = max(gated.worths(found.tests).item(), gated.doubt[0] / 2)
        return synthesise(parts, gated, worth, quadric=True)


def _has_steps(column: Column) -> bool:
    """Whether it is news that one of a variable's values follows another."""
    return column.discrete and len(column.prices) > 2


def _sampled(cases: Cases, acted: Bools, most: int = END_STRATUM) -> Cases:
    """Some rows of each grade, with and without an action, each weighing for those left out."""
    stratum = 2 * cases.grade + acted
    counts = np.bincount(stratum, cases.weights, 2 * cases.grades + 2)
    quota = np.repeat([most, *[STRATUM] * (cases.grades - 1), most], 2)
    stride = np.maximum(counts / quota, 1)
    luck = np.random.default_rng(0).random(len(stratum), np.float32)
    drawn = np.flatnonzero(luck < (1 / stride).astype(np.float32).take(stratum))
    weights = np.zeros(len(stratum))
    weights[drawn] = cases.weights[drawn] * stride[stratum[drawn]]
    return replace(cases, weights=weights)
