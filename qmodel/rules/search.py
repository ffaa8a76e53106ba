"""The default method: landmarks, then the rules between them and the cuts that those call for."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

import numpy as np
from msgspec import structs

from qmodel.perception.space import Condition, Interval, Space
from qmodel.regions.dwell import dwell_space
from qmodel.regions.informative import informative
from qmodel.regions.naming import cover
from qmodel.regions.noise import spread
from qmodel.rules.candidates import Test
from qmodel.rules.columns import actions_of, columns_of, neighbours
from qmodel.rules.conjunction import DOUBT
from qmodel.rules.counting import count
from qmodel.rules.explain import Explainer, outcomes
from qmodel.rules.finding import Finding, matters
from qmodel.rules.rule import RuleSet
from qmodel.rules.shortlist import shortlist
from qmodel.rules.vouched import lines, responses, timers
from qmodel.trace.derived import defined, derive
from qmodel.trace.sample import excerpt
from qmodel.trace.trace import ACTION, Trace

FEWEST_ROWS, MOST_ROWS = 20_000, 200_000
"""The rows of a long log that are searched. Rules are always counted on the whole log."""
WHOLE_ROWS, SHARE, EFFORT = 50_000, 0.2, 2_000_000
"""Within those limits: so many rows or this share, and at most this many rows times regions."""
FITS = 400
"""The rough rules that are made exact, in all: several times as many as the list can hold."""


def find_rules(trace: Trace) -> RuleSet:
    """The regions of each variable that measures something, and a short list of rules."""
    spaces = {name: dwell_space(trace, name) for name in informative(trace)}
    regions = sum(len(space) + 2 for space in spaces.values())
    rows = min(EFFORT // max(regions, 1), max(SHARE * len(trace), WHOLE_ROWS))
    view = excerpt(trace, int(np.clip(rows, FEWEST_ROWS, MOST_ROWS)))
    columns, rates = columns_of(view, spaces)
    actions, throws = actions_of(view, columns)
    columns += actions

    # The more rules are tried, the more evidence the best of them shows by chance.
    tried = sum(len(c.prices) for c in columns) * sum(len(outcomes(c)) for c in columns)
    bar = 2 * DOUBT + math.log2(1 + tried)
    explainer = lru_cache(1)(lambda near: Explainer(view, near, throws, bar))
    findings: list[Finding] = []
    for column, near in neighbours(columns).items():
        findings += explainer(tuple(near)).explain(column, FITS // len(columns))
        vouched = list(timers(view, column))
        if column in rates:
            vouched += responses(view, column, rates[column].values, near)
        findings += [finding for finding in vouched if finding.stands(bar)]
    for line in lines(view, columns, bar):
        pair = line.outcome.test.column.family
        findings = [*(f for f in findings if f.vouched or not pair <= _families(f)), line]
    return _counted(trace, spaces, shortlist(findings, len(spaces), bar))


def _families(finding: Finding) -> frozenset[str]:
    return frozenset[str]().union(*(test.column.family for test in finding.parts))


def _counted(trace: Trace, spaces: dict[str, Space], findings: list[Finding]) -> RuleSet:
    """The findings that hold on the whole trace as its rules, and the spaces with their cuts."""
    full = derive(trace, _synthesised(test for finding in findings for test in finding.parts))
    rules, tests = [], list[Test]()
    for finding in findings:
        *conditions, outcome = (test.condition for test in finding.parts)
        rule = count(full, conditions, outcome, finding.outcome.time_of(finding.deadline))
        # A rule that an excerpt suggested may fail on the rest.
        if finding.vouched or matters(rule.probability, rule.base_rate):
            rules.append(rule)
            tests += finding.parts
    for column in dict.fromkeys(test.column for test in tests):
        if column.synthesised or not column.discrete:
            cuts = {cut for test in tests if test.column is column for cut in test.cuts}
            spaces[column.name] = cover(
                column.landmarks, cuts, float(np.ptp(spread(column.values)))
            )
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
