"""The rules for one variable: each of its outcomes, by each separate way that leads to it."""

from collections.abc import Iterator

import numpy as np

from qmodel.arrays import Bools
from qmodel.perception.space import Interval, Region
from qmodel.rules.columns import Column, Test
from qmodel.rules.finding import FEWEST_OCCASIONS, Finding
from qmodel.rules.grow import Grower, Menu
from qmodel.rules.outcome import Outcome, Question
from qmodel.rules.polish import polish
from qmodel.rules.rates import directions
from qmodel.rules.relations import boundary
from qmodel.trace.trace import ACTION, Trace

ROUNDS = 3
"""The separate ways to one outcome that are sought."""


def outcomes(column: Column) -> list[Region]:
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


def explain(trace: Trace, column: Column, menus: list[Menu], bar: float) -> list[Finding]:
    """The rules from each menu, with a variable synthesised from the first if that is better."""
    goals = [Outcome(trace, Test(column, region)) for region in outcomes(column)]
    findings = [f for menu in menus for goal in goals for f in _ways(menu, goal, bar)]
    if column.rate or len(goals) > 8:
        return findings
    near, two_sided = menus[0].columns, len(goals) == 2
    for rare in sorted(goals, key=lambda goal: np.count_nonzero(goal.holds))[: 2 - two_sided]:
        drafts = [f.draft for f in findings if f.draft.outcome is rare or two_sided]
        if made := boundary(rare, drafts, near, bar):
            menus = [Menu([*(c for c in near if not c.family & made.family), made]), *menus[1:]]
            return [f for menu in menus for goal in goals for f in _ways(menu, goal, bar)]
    return findings


def _ways(menu: Menu, outcome: Outcome, bar: float) -> Iterator[Finding]:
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
