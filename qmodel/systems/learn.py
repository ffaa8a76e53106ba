"""The default learner: from a trace and its quantity spaces to a few small machines."""

from collections.abc import Collection, Mapping

import numpy as np

from qmodel.arrays import Bools, Ints, changes, examples, joint, runs
from qmodel.rules.rule import RuleSet
from qmodel.systems.assembly import Learned, assemble
from qmodel.systems.continuity import mend
from qmodel.systems.grouping import Group
from qmodel.systems.hidden import find_hidden
from qmodel.systems.labels import add_labels, system_name
from qmodel.systems.model import Hidden, Model, System
from qmodel.systems.needs import add_needs
from qmodel.systems.parts import find_parts
from qmodel.systems.readings import Actions, by_row
from qmodel.systems.seams import Aspect, Stretches, absorb
from qmodel.systems.states import SKEW, Visible, find_states
from qmodel.systems.survey import survey
from qmodel.systems.tally import in_order_of_appearance, qualities, tally
from qmodel.trace.trace import Trace


def learn_model(trace: Trace, rules: RuleSet) -> Model:
    return learn_systems(trace, rules).model


def learn_systems(trace: Trace, rules: RuleSet) -> Learned:
    """The model, and the state that it gives to each row of the trace."""
    senses, actions, _, groups = survey(trace, rules.spaces)
    # An action with no effect in sight may be the one that works something hidden.
    unclaimed = actions.keys() - set().union(*(group.actions for group in groups))
    systems: list[tuple[System, Ints]] = []
    for group in groups:
        taken = [system.name for system, _ in systems]
        systems.append(_learn_system(trace, group, actions, unclaimed, taken))
    return assemble(trace, rules, senses, systems)


def _learn_system(
    trace: Trace, group: Group, actions: Actions, unclaimed: set[str], taken: Collection[str]
) -> tuple[System, Ints]:
    action, names = by_row(actions, group.actions | unclaimed, len(trace))
    visible = find_states(group.courses, action)
    hidden = find_hidden(visible, names)
    state, own, values = _with_hidden(visible, hidden, action)
    moved = changes(state)
    idle = {a for a in unclaimed if moved[actions[a]].mean() <= _chance(moved, action, actions[a])}
    if idle:
        action, names = by_row(actions, group.actions | unclaimed - idle, len(trace))

    readings = {course.name: course.reading for course in group.courses}
    states, transitions = tally(trace, state, action, names, readings)
    for course in group.courses:
        for one, quality in zip(states, qualities(trace, course, state, own), strict=True):
            one.values[course.name] = quality
    for number, one in enumerate(states):
        one.hidden = {variable.name: int(value[number]) for variable, value in values.items()}
    add_needs(transitions, group.outside, state, action, names)

    leads = [course.name for course in visible.measured]
    busiest = max(group.courses, key=lambda c: (c.name not in trace.controls, len(c.zones)))
    system = System(
        name=system_name(list(readings), [*leads, busiest.name][0], taken),
        variables=list(readings),
        states=states,
        transitions=transitions,
        hidden=list(hidden),
    )
    switches = [course.name for course in group.courses if not course.measured]
    system.parts = [part for lead in leads for part in find_parts(system, lead, switches)]
    mend(system, trace, group.courses, state)
    senses = {course.name: course.sense for course in group.courses}
    for machine in (system, *system.parts):
        add_labels(machine, senses, leads if machine is system else ())
    return system, state


def _chance(moved: Bools, action: Ints, rows: Ints) -> float:
    """The share of an action's rows in which the state might change with no help from it."""
    idle = action == 0
    rate = float(moved[idle].mean()) if idle.mean() > 0.05 else 0.0
    return rate + 3 * (rate / len(rows)) ** 0.5 + (1 / len(rows) if rate else 0)


def _with_hidden(
    visible: Visible, hidden: Mapping[Hidden, Ints], action: Ints
) -> tuple[Ints, Bools, dict[Hidden, Ints]]:
    """Each row's state, whether the row is that state's own, and each state's hidden values."""
    seen, own, mode = (
        np.repeat(part, visible.stretches.length)
        for part in (visible.state.astype(np.int32), visible.own, visible.mode.astype(np.int32))
    )
    state = joint(seen, *hidden.values()) if hidden else seen
    if any(variable.actions for variable in hidden):
        # The moment between turning it and seeing the effect is one more seam.
        first = np.zeros(len(state), bool)
        first[visible.stretches.start[visible.stretches.first]] = True
        start, length = runs(changes(state) | first | (action > 0))
        stretches = Stretches(start, length, first[start], action[start])
        unseen = joint(*(value[start] for value in hidden.values()))
        aspects = [Aspect(seen[start]), Aspect(mode[start], weight=10), Aspect(unseen)]
        merged, solid = absorb(stretches, aspects, unseen, np.inf if visible.measured else SKEW)
        state, own = np.repeat(merged, length), own & np.repeat(solid, length)
    state = in_order_of_appearance(state)
    rows = examples(state)
    return state, own, {variable: value[rows] for variable, value in hidden.items()}
