"""The default learner: from a trace and its quantity spaces to a few small machines."""

from collections.abc import Collection, Mapping

import numpy as np

from qmodel.arrays import Bools, Ints, changes, examples, in_order_of_appearance, joint, runs, table
from qmodel.rules.rule import RuleSet
from qmodel.systems.assembly import Learned, assemble
from qmodel.systems.continuity import mend, smoothest
from qmodel.systems.grouping import Group
from qmodel.systems.hidden import find_hidden
from qmodel.systems.labels import add_labels, system_name
from qmodel.systems.model import Hidden, Model, System
from qmodel.systems.names import is_anothers
from qmodel.systems.needs import add_needs
from qmodel.systems.parts import find_parts
from qmodel.systems.readings import Actions, by_row
from qmodel.systems.score import excess
from qmodel.systems.seams import Aspect, Stretches, absorb
from qmodel.systems.states import MOST_MODES, SKEW, Visible, aspects_of, find_states
from qmodel.systems.survey import survey
from qmodel.systems.tally import qualities, tally
from qmodel.trace.trace import Trace


def learn_model(trace: Trace, rules: RuleSet) -> Model:
    return learn_systems(trace, rules).model


def learn_systems(trace: Trace, rules: RuleSet) -> Learned:
    """The model, and the state that it gives to each row of the trace."""
    senses, actions, _, groups = survey(trace, rules)
    # An action with no effect in sight may be the one that works something hidden.
    unclaimed = actions.keys() - set().union(*(group.actions for group in groups))
    unclaimed = {action for action in unclaimed if not is_anothers(action)}
    systems: list[tuple[System, Ints]] = []
    for group in groups:
        taken = [system.name for system, _ in systems]
        systems.append(_learn_system(trace, group, actions, unclaimed, taken))
    systems = [(system, state) for system, state in systems if state.any()] or systems[:1]
    return assemble(trace, rules, senses, systems)


def _learn_system(
    trace: Trace, group: Group, actions: Actions, unclaimed: set[str], taken: Collection[str]
) -> tuple[System, Ints]:
    while True:
        action, names = by_row(actions, group.actions | unclaimed, len(trace))
        visible = find_states(group.courses, action)
        hidden = find_hidden(visible, names, group.outside)
        state, own, values = _with_hidden(visible, hidden, action)
        # It is of no use if it splits no state, or if no one can read the result.
        most = MOST_MODES if visible.measured else np.inf
        shown = table(state, np.repeat(visible.state, visible.stretches.length), own).argmax(1)
        if hidden and not len(set(shown)) < len(shown) <= most:
            state, own, values = _with_hidden(visible, hidden := {}, action)
        working = {name for variable in hidden for name in variable.actions}
        working |= _effective(changes(state), actions, group.actions, unclaimed, action == 0)
        if unclaimed <= working:
            break
        unclaimed = unclaimed & working

    readings = {course.name: course.reading for course in group.courses}
    states, transitions = tally(trace, state, action, names, readings)
    for course in group.courses:
        for one, quality in zip(states, qualities(trace, course, state, own), strict=True):
            one.values[course.name] = quality
    for number, one in enumerate(states):
        one.hidden = {variable.name: int(value[number]) for variable, value in values.items()}
    if visible.waiting.any():
        waits = table(state, np.repeat(visible.waiting, visible.stretches.length)).argmax(1)
        for one, done in zip(states, waits, strict=True):
            one.after = names[done]
    add_needs(transitions, group.outside, state, action, names)

    smooth = smoothest(trace, group.courses, states)
    # The smoothest variable is the most natural to speak of, unless another says far more.
    lead = max(
        filter(None, [smooth, *visible.measured[:1]]),
        key=lambda c: (
            len({(q.region, q.trend) for s in states if (q := s.values[c.name])})
            * (1.6 if c is smooth else 1)
        ),
        default=None,
    )
    busiest = max(group.courses, key=lambda c: (c.name not in trace.controls, len(c.zones)))
    system = System(
        name=system_name(list(readings), (lead or busiest).name, taken),
        variables=list(readings),
        states=states,
        transitions=transitions,
        hidden=list(hidden),
    )
    switches = [course.name for course in group.courses if not course.measured]
    for course in visible.measured:
        system.parts += find_parts(system, course.name, switches)
    if smooth:
        mend(system, trace, smooth, group.courses, state)
    senses = {course.name: course.sense for course in group.courses}
    add_labels(system, senses, lead and lead.name)
    for part in system.parts:
        add_labels(part, senses)
    return system, state


def _effective(
    moved: Bools, actions: Actions, own: set[str], others: set[str], quiet: Bools
) -> set[str]:
    """Those of the other actions at which the state changes more often than time explains."""
    alone = by_row(actions, own, len(moved))[0] == 0
    rate = float(moved[quiet].mean()) if quiet.mean() > 0.05 else 0.0
    tries = {name: moved[actions[name][alone[actions[name]]]] for name in others}
    return {name for name, done in tries.items() if excess(done.sum(), rate * len(done)) > 9}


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
        aspects = [*aspects_of(stretches, mode[start], visible.measured), Aspect(unseen)]
        longest = np.inf if visible.measured else SKEW
        merged, solid = absorb(stretches, state[start], aspects, unseen, longest)
        state, own = np.repeat(merged, length), own & np.repeat(solid, length)
    state = in_order_of_appearance(state)
    rows = examples(state)
    return state, own, {variable: value[rows] for variable, value in hidden.items()}
