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
from qmodel.rules.counting import count, holds, waits, within
from qmodel.rules.rule import Rule, RuleSet
from qmodel.rules.target_boxes import BINS, Column, single_scores
from qmodel.rules.target_tests import best_tests, between
from qmodel.trace.trace import ACTION, Trace

MOST_RULES = 20
RULES_PER_REGION = 5
SAMPLE = 100_000
"""The most successes, and the most failures, that are searched. Rules are counted on all rows."""
_LEAST_SHARE = 0.05
"""Of the accuracy of a region's best rule, what a further one must add."""
_MOST_OVERLAP = 0.5
"""The share of a further rule's successes that better rules may have explained already."""
_DELAY_GAIN = 1.25
"""How much better than the best immediate rule a delayed one must be."""


def target_rules(trace: Trace, target: str) -> RuleSet:
    """The rules for the target's regions, best first by weighted relative accuracy."""
    names = [*trace.variables, *[ACTION] * bool(trace.actions)]
    if target not in names:
        raise QModelError(f"The log has no variable {target!r}. {suggest(target, names)}")
    search = _Search(trace, target)
    space, regions = search.regions()
    rules = []
    if search.columns:
        rules = search.rules(Condition(target, regions[0]))
        if len(regions) != 2 or any(isinstance(r, Interval) and not r.dwell for r in regions):
            rules += [rule for r in regions[1:] for rule in search.rules(Condition(target, r))]
        elif len(rules) != 1 or len(rules[0].conditions) == 1:
            # Of two values, the second has a rule only if that says more than the first's do.
            other = search.rules(Condition(target, regions[1]), most=1)
            rules += [rule for rule in other if all(_beats(rule, r, len(trace)) for r in rules)]
    rules = sorted(rules, key=accuracy, reverse=True)[:MOST_RULES]
    return RuleSet(spaces={target: space, **_spaces(trace, rules)}, rules=rules)


def accuracy(rule: Rule) -> float:
    """Weighted relative accuracy, times the log's rows."""
    return rule.support * (rule.probability - rule.base_rate)


def _beats(rule: Rule, other: Rule, rows: int) -> bool:
    """Whether a rule is the more accurate, both as it stands and in standard errors."""
    errors = [math.sqrt(r.support * (rows - r.support)) for r in (rule, other)]
    return accuracy(rule) > 1.01 * accuracy(other) * max(1, errors[0] / errors[1])


class _Search:
    def __init__(self, trace: Trace, target: str) -> None:
        self.trace, self.target = trace, target
        self.values = trace.variables.get(target, np.zeros(len(trace)))
        self.known = np.isfinite(self.values)
        self.rows = _sample(self.known)

    @cached_property
    def columns(self) -> list[Column]:
        return self._columns(self.rows)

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
                space = self._high_and_low()
                sizes = self._sizes(space)
        regions = sorted(sizes, key=sizes.__getitem__, reverse=True)[:MOST_RULES][::-1]
        return space, sorted(regions, key=lambda region: region != Interval.point(1))

    def rules(self, outcome: Condition, most: int = RULES_PER_REGION) -> list[Rule]:
        """The outcome's rules: immediate ones, unless waiting makes for much better."""
        rules = list(islice(self._cover(outcome, 0.0), most))
        wait = waits(self.trace, holds(self.trace, [outcome]))
        frames = [0, *2 ** np.arange(int(math.log2(len(self.trace) / 20 + 1)))]
        deadlines = (np.array(frames) + 0.5) * self.trace.step
        scores = self._clearness(wait, deadlines)
        for rule in rules[:1]:
            spread = math.sqrt(rule.base_rate * (1 - rule.base_rate))
            scores[0] = max(scores[0], accuracy(rule) / len(self.trace) / spread)
        place = int(scores.argmax())
        if place and (first := next(self._cover(outcome, float(deadlines[place])), None)):
            deadline = _sharpest(wait, holds(self.trace, first.conditions), self.trace.step / 100)
            delayed = list(islice(self._cover(outcome, deadline or 0.0), most))
            if delayed and (not rules or accuracy(delayed[0]) > _DELAY_GAIN * accuracy(rules[0])):
                return delayed
        return rules

    def _cover(self, outcome: Condition, deadline: float) -> Iterator[Rule]:
        """Sequential covering: the best rule, then the best for the rows that it leaves."""
        success = within(self.trace, holds(self.trace, [outcome]), deadline)
        rows, columns = self.rows, self.columns
        if len(rows) < self.known.sum():
            rows = np.union1d(_sample(self.known & success), _sample(self.known & ~success))
            columns = self._columns(rows)
        hit = success[rows]
        if hit.all() or not hit.any():
            return
        weights = np.where(hit, 1 / hit.sum(), -1 / np.count_nonzero(~hit))
        least = 0.0
        while weights.min() < 0 < weights.max():
            conditions, inside = best_tests(columns, weights, least)
            if not conditions or (gain := weights[inside].sum()) <= least:
                return
            rule = count(self.trace, conditions, outcome, deadline)
            explained = hit & holds(self.trace, conditions)[rows]
            if accuracy(rule) <= 0 or np.mean(weights[explained] == 0) > _MOST_OVERLAP:
                return
            yield rule
            least = max(least, _LEAST_SHARE * gain)
            weights[inside] = 0

    def _high_and_low(self) -> Space:
        """The target cut where the other variables tell its two sides apart best."""
        values = self.values[self.rows]
        shares = [0.02, 0.05, *np.arange(1, 10) / 10, 0.95, 0.98]
        cuts = np.unique(np.quantile(values, shares, method="higher"))
        cuts = np.append(cuts[cuts > values.min()], np.nanmax(self.values))
        cut = float(cuts[self._clearness(self.values, cuts).argmax()])
        if not self.columns:
            return cover([], [cut])
        sides = [Condition(self.target, side) for side in cover([], [cut])]
        if found := [rule for side in sides for rule in islice(self._cover(side, 0.0), 1)]:
            inside = holds(self.trace, max(found, key=accuracy).conditions)
            sharper = _sharpest(self.values[self.known], inside[self.known])
            cut = cut if sharper is None else sharper
        return cover([], [cut], float(np.ptp(values)))

    def _clearness(self, measure: Floats, cuts: Floats) -> Floats:
        """For each cut in `measure`, the best single test's accuracy over the outcome's spread."""
        grades = len(cuts) + 1
        grade = np.searchsorted(cuts, measure[self.rows], "right").astype(np.int16)
        under = np.cumsum(np.bincount(grade, minlength=grades))[:-1] / len(grade)
        spread = np.sqrt(under * (1 - under) + 1e-9)
        best = np.zeros(len(cuts))
        for column in self.columns:
            counts = np.bincount(grade * (BINS + 1) + column.bins, minlength=grades * (BINS + 1))
            below = np.cumsum(counts.reshape(grades, -1), axis=0)
            excess = below[:-1] - under[:, None] * below[-1]
            for side in (excess, -excess):
                best = np.maximum(best, single_scores(side, bool(column.categories)) / spread)
        return best / len(grade)

    def _sizes(self, space: Space) -> dict[Region, int]:
        """The rows in each region that has any."""
        trace, target = self.trace, self.target
        if target in trace.categories:
            counts = np.bincount(self.values[self.known].astype(int), minlength=len(space)).tolist()
        else:
            counts = [int(holds(trace, [Condition(target, region)]).sum()) for region in space]
        return {region: rows for region, rows in zip(space, counts, strict=True) if rows}

    def _columns(self, rows: Ints) -> list[Column]:
        trace = self.trace
        chosen = slice(None) if len(rows) == len(trace) else rows
        columns = [
            Column.of(name, values[chosen], trace.categories.get(name, ()))
            for name, values in trace.variables.items()
            if name != self.target
        ]
        for action, done in trace.actions.items() if self.target != ACTION else ():
            columns.append(Column.of(ACTION, np.where(np.isin(rows, done), 0, np.nan), (action,)))
        return columns


def _sample(chosen: Bools) -> Ints:
    """Some of the chosen rows, in order. They are drawn at random, since logs have periods."""
    rows = np.flatnonzero(chosen)
    if len(rows) <= SAMPLE:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, SAMPLE, replace=False))


def _sharpest(measure: Floats, inside: Bools, tolerance: float = 0.0) -> float | None:
    """The cut in `measure` at which the rows inside differ most from the rest."""
    order = np.argsort(measure)
    ordered = measure[order]
    excess = np.abs(np.cumsum(inside[order] - inside.mean()))[:-1]
    gaps = np.flatnonzero((ordered[1:] > ordered[:-1] + tolerance) & np.isfinite(ordered[1:]))
    if not len(gaps):
        return None
    at = gaps[excess[gaps].argmax()]
    below, above = ordered[at : at + 2].tolist()
    return between(below + tolerance / 4, above - tolerance / 4)


def _spaces(trace: Trace, rules: Sequence[Rule]) -> dict[str, Space]:
    """The tested variables, cut wherever a rule cuts them."""
    tested: dict[str, set[Interval]] = {}
    for condition in (condition for rule in rules for condition in rule.conditions):
        if condition.variable in trace.variables:
            intervals = tested.setdefault(condition.variable, set())
            if isinstance(condition.region, Interval):
                intervals.add(condition.region)
    spaces = {}
    for name, intervals in tested.items():
        points = [region for region in intervals if region.dwell]
        cuts = {end for r in intervals if not r.dwell for end in (r.low, r.high)}
        space = cover(points, filter(math.isfinite, cuts))
        spaces[name] = dwell_space(trace, name) if name in trace.categories else space
    return spaces
