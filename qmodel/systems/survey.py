"""The first look at a trace: how to perceive each variable, and which ones belong together."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from qmodel.arrays import Floats
from qmodel.perception.space import Space
from qmodel.perception.triples import Sense
from qmodel.regions.informative import accumulates, informative
from qmodel.systems.calibration import calibrate, is_discrete
from qmodel.systems.course import Course, follow
from qmodel.systems.focus import Link, find_links
from qmodel.systems.grouping import Group, find_groups
from qmodel.systems.readings import Actions, actions_of, setting
from qmodel.trace.trace import Trace

MOST_REGIONS = 5000
"""A column with more categories than this holds names or remarks, and makes no states."""


class Survey(NamedTuple):
    senses: dict[str, Sense]
    actions: Actions
    courses: list[Course]
    groups: list[Group]


def find_senses(trace: Trace, spaces: Mapping[str, Space]) -> dict[str, Sense]:
    """A sense for each variable that measures something."""
    names = [name for name in informative(trace) if 0 < len(spaces.get(name, ())) <= MOST_REGIONS]
    return {name: calibrate(trace, name, spaces[name]) for name in names}


def survey(trace: Trace, spaces: Mapping[str, Space]) -> Survey:
    senses = find_senses(trace, spaces)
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
    # A control's settings stand for the control, and nothing causes them but the one who acts.
    settings = {setting(n, r.name): n for n, sense in controls.items() for r in sense.space}
    links = [
        Link(settings[link.cause], link.effect, False, link.bits)
        if link.cause in settings
        else link
        for link in find_links(courses, actions, trace.controls)
    ]
    groups = find_groups(courses, links, actions)
    for group in groups:
        names = group.names
        group.actions |= {a for a, control in settings.items() if control in names and a in actions}
    return Survey(senses, actions, courses, groups)


def _is_tally(values: Floats) -> bool:
    """Whether it counts things up, or down, in whole steps."""
    steps = np.abs(np.diff(values[:100_000]))
    steps = steps[steps > 0]
    return accumulates(values) and np.count_nonzero(steps % 1 == 0) >= 0.99 * len(steps)
