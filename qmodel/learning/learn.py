"""The default learner: from a trace and its quantity spaces to a few small machines."""

from collections.abc import Collection

import numpy as np

from qmodel.arrays import Bools, Ints, changes, examples, table
from qmodel.learning.assembly import Learned, assemble
from qmodel.learning.continuity import mend, smoothest
from qmodel.learning.course import Course
from qmodel.learning.cuts import keep_cuts
from qmodel.learning.grouping import Group
from qmodel.learning.hidden.search import Whole, with_hidden
from qmodel.learning.labels import add_labels, system_name
from qmodel.learning.needs import add_needs
from qmodel.learning.parts import find_parts
from qmodel.learning.score import excess
from qmodel.learning.seams import PROGRAM
from qmodel.learning.states import Visible, find_states
from qmodel.learning.survey import survey
from qmodel.learning.tally import qualities, tally
from qmodel.model.model import State, System
from qmodel.model.readings import Actions, by_row
from qmodel.rules.rule import RuleSet
from qmodel.trace.objects import is_anothers
from qmodel.trace.trace import Trace


def learn_systems(trace: Trace, rules: RuleSet) -> Learned:
    """The model, and the state that it gives to each row of the trace."""
    senses, actions, _, groups = survey(trace, rules)
    # An action with no effect in sight may be the one that works something hidden.
    unclaimed = actions.keys() - set().union(*(group.actions for group in groups))
    unclaimed = {action for action in unclaimed if not is_anothers(action)}
    systems: list[tuple[System, Ints]] = []
    for group in groups:
        action, _ = by_row(actions, group.actions, len(trace))
        group.courses = keep_cuts(trace, group.courses, action)
        senses |= {course.name: course.sense for course in group.courses}
        taken = [system.name for system, _ in systems]
        systems.append(_learn_system(trace, group, actions, unclaimed, taken))
    systems = [(system, state) for system, state in systems if state.any()] or systems[:1]
    return assemble(trace, rules, senses, systems)


def _learn_system(
    trace: Trace, group: Group, actions: Actions, unclaimed: set[str], taken: Collection[str]
) -> tuple[System, Ints]:
    while True:  # Again without the actions that turn out to do nothing here.
        action, names = by_row(actions, group.actions | unclaimed, len(trace))
        visible = find_states(group.courses, action)
        whole = with_hidden(visible, names, group)
        working = {name for variable in whole.hidden for name in variable.actions}
        working |= _effective(changes(whole.state), actions, group.actions, unclaimed, action == 0)
        if unclaimed <= working:
            break
        unclaimed = unclaimed & working

    readings = {course.name: course.reading for course in group.courses}
    states, transitions = tally(trace, whole.state, action, names, readings)
    _describe(states, trace, group, visible, whole, names)
    add_needs(transitions, group.outside, whole.state, action, names)
    smooth = smoothest(trace, group.courses, states)
    lead = _lead(states, smooth, visible.measured)
    busiest = max(group.courses, key=lambda c: (c.name not in trace.controls, len(c.zones)))
    system = System(
        name=system_name(list(readings), (lead or busiest).name, taken),
        variables=list(readings),
        states=states,
        transitions=transitions,
        hidden=list(whole.hidden),
    )
    switches = [course.name for course in group.courses if not course.measured]
    for course in visible.measured:
        system.parts += find_parts(system, course.name, switches)
    if smooth:
        mend(system, trace, smooth, group.courses, whole.state)
    senses = {course.name: course.sense for course in group.courses}
    # Among many switches, it is they that say where the machine is.
    add_labels(system, senses, lead.name if lead and len(switches) < PROGRAM else None)
    for part in system.parts:
        add_labels(part, senses)
    return system, whole.state


def _effective(
    moved: Bools, actions: Actions, own: set[str], others: set[str], quiet: Bools
) -> set[str]:
    """Those of the other actions at which the state changes more often than time explains."""
    if not others:
        return set()
    alone = by_row(actions, own, len(moved))[0] == 0
    rate = float(moved[quiet].mean()) if quiet.mean() > 0.05 else 0.0
    tries = {name: moved[actions[name][alone[actions[name]]]] for name in others}
    return {name for name, done in tries.items() if excess(done.sum(), rate * len(done)) > 9}


def _describe(
    states: list[State],
    trace: Trace,
    group: Group,
    visible: Visible,
    whole: Whole,
    actions: list[str | None],
) -> None:
    """Give each state its values."""
    for course in group.courses:
        found = qualities(trace, course, whole.state, whole.own)
        for state, quality in zip(states, found, strict=True):
            state.values[course.name] = quality
    for state, row in zip(states, examples(whole.state), strict=True):
        state.hidden = {hidden.name: int(value[row]) for hidden, value in whole.hidden.items()}
    if visible.waiting.any():
        waits = table(whole.state, np.repeat(visible.waiting, visible.stretches.length)).argmax(1)
        for state, action in zip(states, waits, strict=True):
            state.after = actions[action]


def _lead(states: list[State], smooth: Course | None, measured: list[Course]) -> Course | None:
    """The quantity to speak of: the smoothest, unless another tells far more states apart."""

    def told(course: Course) -> float:
        phases = {(q.region, q.trend) for state in states if (q := state.values[course.name])}
        return len(phases) * (1.6 if course is smooth else 1)

    return max(filter(None, [smooth, *measured[:1]]), key=told, default=None)
