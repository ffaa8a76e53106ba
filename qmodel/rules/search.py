"""The default method: landmarks, then the rules between them and the cuts that those call for."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from itertools import islice

from msgspec import structs

from qmodel.perception.space import Condition, Interval, Space
from qmodel.regions.codes import codes
from qmodel.regions.dwell import dwell_space
from qmodel.regions.informative import accumulates, informative
from qmodel.regions.naming import cover
from qmodel.rules.actions import action_columns, is_set_by_hand
from qmodel.rules.columns import Column, Test
from qmodel.rules.counting import count
from qmodel.rules.drivers import responses
from qmodel.rules.explain import explain, outcomes
from qmodel.rules.finding import Finding, matters
from qmodel.rules.grow import Menu
from qmodel.rules.neighbours import neighbours
from qmodel.rules.outcome import Draft
from qmodel.rules.rates import rate_columns
from qmodel.rules.relations import MOST_LINES, lines
from qmodel.rules.rule import RuleSet
from qmodel.rules.shortlist import Shortlist
from qmodel.rules.timers import timers
from qmodel.trace.derived import defined, derive, sources
from qmodel.trace.sample import excerpt
from qmodel.trace.trace import ACTION, Trace

FEWEST_ROWS, MOST_ROWS = 20_000, 200_000
"""The rows of a long log that are searched. Rules are always counted on the whole log."""


def find_rules(trace: Trace) -> RuleSet:
    """The regions of each variable that measures something, and a short list of rules."""
    spaces = {name: dwell_space(trace, name) for name in informative(trace)}
    view = excerpt(trace, _affordable(len(trace), spaces))
    own = [_column(view, name, space) for name, space in spaces.items()]
    actions, throws = action_columns(view, own) if ACTION not in trace.variables else ([], [])
    rates = rate_columns(view, [column for column in own if not column.discrete])
    columns = [c for c in own if c.discrete or not accumulates(c.values)]
    columns += [rate for rate in rates if rate.name not in trace.variables] + actions
    columns = [column for column in columns if column.tests]

    # The more rules are tried, the more evidence the best of them shows by chance.
    tests = sum(len(column.tests) for column in columns + throws)
    bar = 6 + math.log(1 + tests * sum(len(outcomes(column)) for column in columns))
    findings: list[Finding] = []
    menu = lru_cache(2)(Menu)
    for column, near in neighbours(view, columns).items():
        findings += explain(view, column, [menu(tuple(cs)) for cs in (near, throws) if cs], bar)
        drafts = list(timers(view, column))
        if column in rates:
            drafts += responses(view, column, rates[column].values, near)
        findings += [f for d in drafts if (f := Finding(d, vouched=True)).stands(bar)]
    for draft in islice(lines(view, columns, bar), MOST_LINES):
        pair = draft.outcome.test.column.family
        findings = [f for f in findings if f.vouched or not pair <= _families(f.draft)]
        findings.append(Finding(draft, vouched=True))
    shortlist = Shortlist(bar)
    shortlist.fill(findings, len(spaces))
    return _counted(trace, spaces, shortlist.findings)


def _affordable(rows: int, spaces: dict[str, Space]) -> int:
    """The rows to search: more of a longer log, and fewer where there is much to explain."""
    outcomes = sum(max(3, len(space)) for space in spaces.values())
    budget = min(MOST_ROWS, max(rows // 5, 50_000), 6_000_000 // max(outcomes, 1))
    widest = max(map(len, spaces.values()), default=1)
    return max(FEWEST_ROWS, min(budget, 1_000_000 // widest))


def _column(trace: Trace, name: str, space: Space) -> Column:
    values, categories = trace.variables[name].astype(float, copy=False), trace.categories.get(name)
    marks = [region for region in space if isinstance(region, Interval) and region.dwell]
    discrete = bool(categories) or (bool(marks) and codes(values) is not None)
    control = name in trace.controls or (discrete and is_set_by_hand(trace, values))
    return Column(name, values, sources(trace, name), marks, categories or (), discrete, control)


def _tests(draft: Draft) -> list[Test]:
    return [*draft.tests, draft.outcome.test]


def _families(draft: Draft) -> frozenset[str]:
    return frozenset[str]().union(*(test.column.family for test in _tests(draft)))


def _counted(trace: Trace, spaces: dict[str, Space], findings: list[Finding]) -> RuleSet:
    """The findings that hold on the whole trace as its rules, and the spaces with their cuts."""
    full = derive(trace, _synthesised(test for f in findings for test in _tests(f.draft)))
    rules, tests = [], []
    for finding in findings:
        *conditions, outcome = (test.condition for test in _tests(finding.draft))
        rule = count(full, conditions, outcome, finding.draft.deadline)
        # A rule that an excerpt suggested may fail on the rest.
        if finding.vouched or matters(rule.probability, rule.base_rate):
            rules.append(rule)
            tests += _tests(finding.draft)
    for column in dict.fromkeys(test.column for test in tests):
        if column.synthesised or not column.discrete:
            cuts = {cut for test in tests if test.column is column for cut in test.cuts}
            spaces[column.name] = cover(column.landmarks, cuts, column.scale)
    order = [*full.variables, ACTION]
    for place, rule in enumerate(rules):
        conditions = sorted(rule.conditions, key=lambda test: order.index(test.variable))
        *conditions, outcome = (_named(test, spaces) for test in (*conditions, rule.outcome))
        rules[place] = structs.replace(rule, conditions=tuple(conditions), outcome=outcome)
    return RuleSet(spaces=spaces, rules=rules, derived=defined(trace) | _synthesised(tests))


def _synthesised(tests: Iterable[Test]) -> dict[str, str]:
    """A synthesised variable is named by its definition."""
    return {test.column.name: test.column.name for test in tests if test.column.synthesised}


def _named(test: Condition, spaces: dict[str, Space]) -> Condition:
    """With its region's name, if it is one region of the space, and else with none."""
    if not isinstance(test.region, Interval):
        return test
    same = (region for region in spaces.get(test.variable, ()) if region == test.region)
    return Condition(test.variable, next(same, replace(test.region, name="")))
