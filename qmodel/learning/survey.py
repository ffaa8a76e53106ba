"""The first look at a trace: how to perceive each variable, and which ones belong together."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from qmodel.arrays import Floats
from qmodel.learning.calibration import calibrate, is_discrete
from qmodel.learning.course import Course, follow
from qmodel.learning.focus import Focus, Link
from qmodel.learning.grouping import Group, find_groups
from qmodel.model.readings import Actions, actions_of, setting
from qmodel.perception.space import Space
from qmodel.perception.triples import Sense
from qmodel.regions.informative import accumulates, informative
from qmodel.rules.rule import RuleSet
from qmodel.trace.derived import mentioned
from qmodel.trace.objects import is_anothers
from qmodel.trace.trace import Trace

MOST_REGIONS = 5000
"""A column with more categories than this holds names or remarks, and makes no states."""
_SHORT_LESSON = 15


class Survey(NamedTuple):
    senses: dict[str, Sense]
    actions: Actions
    courses: list[Course]
    groups: list[Group]


def find_senses(trace: Trace, spaces: Mapping[str, Space]) -> dict[str, Sense]:
    """A sense for each variable that measures something."""
    names = [name for name in informative(trace) if 0 < len(spaces.get(name, ())) <= MOST_REGIONS]
    return {name: calibrate(trace, name, spaces[name]) for name in names}


def survey(trace: Trace, rules: RuleSet) -> Survey:
    senses = find_senses(trace, rules.spaces)
    controls = {name: sense for name, sense in senses.items() if name in trace.controls}
    actions = actions_of(trace, controls)
    acted = np.zeros(len(trace), bool)
    for rows in actions.values():
        acted[rows] = True
    courses = [
        follow(trace, name, sense, measured, acted)
        for name, sense in senses.items()
        if not (measured := not is_discrete(trace, name)) or not _is_tally(trace.variables[name])
    ]
    if not courses:
        return Survey(senses, actions, [], [])
    taught = sum(map(len, trace.actions.values()))
    focus, names = Focus(courses, actions, taught), {course.name for course in courses}
    settings = {setting(n, r.name): n for n in controls.keys() & names for r in controls[n].space}

    def causes(effects: Sequence[Course], barred: Collection[Course]) -> list[Link]:
        """A control's settings stand for the control, and are all that changes it."""
        links = [link for e in effects if e.name not in controls for link in focus.links(e, barred)]
        links = [
            link._replace(cause=settings[link.cause], is_action=False)
            if link.cause in settings
            else link
            for link in links
        ]
        if not barred:
            links += [Link(a, settings[a], True, 0) for a in actions if a in settings]
            links += _lesson_links(trace, courses) if 0 < taught <= _SHORT_LESSON else []
        return links

    groups = find_groups(courses, causes, _rule_links(rules, names))
    return Survey(senses, actions, courses, groups)


def _lesson_links(trace: Trace, courses: Sequence[Course]) -> list[Link]:
    """A few actions prove nothing. As in LearnQModel, what was still until then is their doing."""
    own = [at[0] for action, at in trace.actions.items() if len(at) and not is_anothers(action)]
    stirred = [
        course.name
        for course in courses
        if 1 < len(starts := course.runs[0]) <= 4 * _SHORT_LESSON
        and starts[1] >= min(own, default=len(trace))
        and not course.periodic
    ]
    return [Link(one, other, False, 2) for one, other in combinations(stirred[:12], 2)]


def _rule_links(rules: RuleSet, names: Collection[str]) -> Iterator[Link]:
    """A log with a handful of changes shows no cause. Its rules, on rates and levels, may."""
    for rule in rules.rules:
        outcome = rule.outcome.variable
        effects = mentioned(rules.derived[outcome]) if outcome in rules.derived else {outcome}
        for cause, effect in product((test.variable for test in rule.conditions), sorted(effects)):
            if cause in names and effect in names and cause != effect:
                yield Link(cause, effect, False, 10 * rule.probability)


def _is_tally(values: Floats) -> bool:
    """Whether it counts things up, or down, in whole steps."""
    steps = np.abs(np.diff(values[:100_000]))
    steps = steps[steps > 0]
    return accumulates(values) and np.count_nonzero(steps % 1 == 0) >= 0.99 * len(steps)
