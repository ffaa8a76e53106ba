"""The default method: landmarks, then the rules between them and the cuts that those call for."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from qmodel.arrays import Bools, Ints
from qmodel.perception.space import Categories, Condition, Interval, Region, Space
from qmodel.regions.dwell import codes, dwell_space
from qmodel.regions.informative import accumulates, informative
from qmodel.regions.naming import cover
from qmodel.rules.columns import Column, Test, action_columns
from qmodel.rules.counting import count
from qmodel.rules.drivers import responses
from qmodel.rules.finding import FEWEST_OCCASIONS, Finding
from qmodel.rules.grow import Grower, Menu
from qmodel.rules.neighbours import neighbours
from qmodel.rules.outcome import Draft, Outcome, Question
from qmodel.rules.polish import polish
from qmodel.rules.rates import directions, rate_columns
from qmodel.rules.relations import MOST_LINES, boundary, lines
from qmodel.rules.rule import RuleSet
from qmodel.rules.shortlist import Shortlist
from qmodel.rules.timers import timers
from qmodel.trace.derived import defined, derive, sources
from qmodel.trace.trace import ACTION, Trace

MOST_ROWS = 120_000
"""The rows that are searched. Rules are always counted on the whole log."""
ROUNDS = 3
"""The separate ways to one outcome that are sought."""


def find_rules(trace: Trace) -> RuleSet:
    """The regions of each variable that measures something, and a short list of rules."""
    spaces = {name: dwell_space(trace, name) for name in informative(trace)}
    size = sum(max(3, len(space) // 2 + 1) for space in spaces.values())
    view = excerpt(trace, max(20_000, min(MOST_ROWS, 4_000_000 // max(size, 1))))
    own = [_column(view, name, space) for name, space in spaces.items()]
    analogue = [column for column in own if not column.discrete]
    columns = [c for c in own if c.discrete or not accumulates(c.values)]
    columns += [c for c in rate_columns(view, analogue) if c.name not in trace.variables]
    if ACTION not in trace.variables:
        columns += action_columns(view)
    columns = [column for column in columns if column.tests]

    # The more rules are tried, the more evidence the best of them shows by chance.
    tried = sum(len(c.tests) for c in columns) * sum(len(_outcomes(c)) for c in columns)
    bar = 6 + math.log(1 + tried)
    findings: list[Finding] = []
    menus: dict[tuple[Column, ...], Menu] = {}
    for column, near in neighbours(view, columns).items():
        if tuple(near) not in menus:
            menus = {tuple(near): Menu(near)}
        findings += _explain_column(view, column, menus[tuple(near)], bar)
        findings += [Finding(draft, vouched=True) for draft in timers(view, column)]
        if column.rate:
            level = next(c for c in analogue if c.family == column.family).values
            drafts = responses(view, column, level, columns)
            findings += [f for d in drafts if (f := Finding(d, vouched=True)).stands(bar)]
    for draft in islice(lines(view, columns, bar), MOST_LINES):
        pair = draft.outcome.test.column.family
        findings = [f for f in findings if f.vouched or not pair <= _families(f.draft)]
        findings.append(Finding(draft, vouched=True))
    shortlist = Shortlist(bar)
    shortlist.fill(findings, min(100, max(30, 2 * len(spaces))))
    return _counted(trace, spaces, shortlist.findings)


def excerpt(trace: Trace, rows: int, blocks: int = 6) -> Trace:
    """At most `rows` of the trace: a few long stretches from end to end, each a new episode."""
    if len(trace) <= rows:
        return trace
    length = rows // blocks
    starts = np.linspace(0, len(trace) - length, blocks).astype(int)
    return take(trace, (starts[:, None] + np.arange(length)).ravel())


def take(trace: Trace, rows: Ints) -> Trace:
    """These rows, in order, with a new episode after each gap."""
    places = np.full(len(trace), -1, np.int32)
    places[rows] = np.arange(len(rows))
    done = {action: places[at] for action, at in trace.actions.items()}
    return replace(
        trace,
        time=trace.time[rows],
        variables={name: values[rows] for name, values in trace.variables.items()},
        first=trace.first[rows] | (np.diff(rows, prepend=-2) != 1),
        actions={action: at[at >= 0] for action, at in done.items() if np.any(at >= 0)},
    )


def _column(trace: Trace, name: str, space: Space) -> Column:
    values, categories = trace.variables[name].astype(float, copy=False), trace.categories.get(name)
    marks = [region for region in space if isinstance(region, Interval) and region.dwell]
    discrete = bool(categories) or (bool(marks) and codes(values) is not None)
    family = sources(trace, name)
    return Column(name, values, family, marks, categories or (), discrete, name in trace.controls)


def _outcomes(column: Column) -> list[Region]:
    """The regions of a column that rules may promise."""
    if column.family == {ACTION} and column.control:
        return []
    if column.rate:
        return list(directions(column))
    if column.categories:
        return list(column.space)
    if column.discrete:
        return list(column.landmarks)
    if column.landmarks:
        # A landmark, or the side of one. Passing between two on the way is no outcome.
        sides = [Interval(high=mark.low) for mark in column.landmarks]
        sides += [Interval(low=mark.high) for mark in column.landmarks]
        if len(column.landmarks) > 2:
            sides = sides[1 : len(column.landmarks) - 1] + sides[len(column.landmarks) + 1 : -1]
        return [*column.landmarks, *sides]
    cuts = column.quantiles(np.array([0.25, 0.75]))
    return [Interval(high=cuts[0]), Interval(cuts[-1], low_closed=True)] if cuts else []


def _explain_column(trace: Trace, column: Column, menu: Menu, bar: float) -> list[Finding]:
    """The rules for each of a column's outcomes, on a synthesised variable where that is better."""
    outcomes = [Outcome(trace, Test(column, region)) for region in _outcomes(column)]
    findings = [finding for outcome in outcomes for finding in _explain(menu, outcome, bar)]
    if column.rate or len(outcomes) > 8:
        return findings
    rarest = sorted(outcomes, key=lambda outcome: np.count_nonzero(outcome.holds))
    for outcome in rarest[: 1 if len(outcomes) == 2 else 2]:
        drafts = [f.draft for f in findings if f.draft.outcome is outcome or len(outcomes) == 2]
        if drafts and (made := boundary(outcome, drafts, menu.columns, bar)):
            menu = Menu([*(c for c in menu.columns if not c.family & made.family), made])
            return [finding for outcome in outcomes for finding in _explain(menu, outcome, bar)]
    return findings


def _families(draft: Draft) -> frozenset[str]:
    return draft.outcome.test.column.family.union(*(test.column.family for test in draft.tests))


def _explain(menu: Menu, outcome: Outcome, bar: float) -> Iterator[Finding]:
    """The rules for one outcome, each found among the rows that those before leave open."""
    if np.count_nonzero(outcome.onsets | (outcome.holds & outcome.trace.first)) < FEWEST_OCCASIONS:
        return
    grower = Grower(menu, outcome)
    for trigger in (False, True):
        question = Question(outcome, trigger)
        fresh: Bools = np.ones(len(outcome.holds), bool)
        for _ in range(ROUNDS):
            drafts = [d for d in grower.best(question, fresh) if Finding(d).evidence > bar / 2]
            found = [f for d in drafts if (f := Finding(polish(d))).stands(bar)]
            yield from found
            if not found:
                break
            told = found[0].draft.rows
            if trigger:
                told = np.isin(
                    outcome.occasion, outcome.occasion[told & (question.rows | outcome.onsets)]
                )
            fresh = fresh & ~told


def _counted(trace: Trace, spaces: dict[str, Space], findings: list[Finding]) -> RuleSet:
    """The findings as rules of the whole trace, and the spaces with their cuts."""
    tests = [test for f in findings for test in (*f.draft.tests, f.draft.outcome.test)]
    synthesised = {test.column.name: test.column.name for test in tests if test.column.synthesised}
    trace = derive(trace, synthesised)
    for column in dict.fromkeys(test.column for test in tests if not test.column.discrete):
        cuts = {cut for test in tests if test.column is column for cut in test.cuts}
        spaces[column.name] = cover(column.landmarks, cuts, column.scale)

    def named(test: Test) -> Condition:
        space = spaces.get(test.column.name, ())
        region = next((r for r in space if r == test.region), replace(test.region, name=""))
        return Condition(
            test.column.name, test.region if isinstance(region, Categories) else region
        )

    order = list(trace.variables)
    rules = []
    for draft in (finding.draft for finding in findings):
        conditions = sorted(
            map(named, draft.tests), key=lambda c: [*order, ACTION].index(c.variable)
        )
        rules.append(count(trace, conditions, named(draft.outcome.test), draft.deadline))
    return RuleSet(spaces=spaces, rules=rules, derived=dict(defined(trace)))
