"""Which state and mode a system is in, row by row, and why it moves on."""

from dataclasses import dataclass, replace

import numpy as np

from qmodel.arrays import (
    Bools,
    Ints,
    changes,
    examples,
    filled,
    in_order_of_appearance,
    joint,
    runs,
    table,
)
from qmodel.learning.flows import fit_flows
from qmodel.learning.grouping import Group
from qmodel.learning.guards import Causes, Labels, action_cuts, find_causes, thresholds, with_cuts
from qmodel.learning.hidden.search import Whole, with_hidden
from qmodel.learning.modes import split_states
from qmodel.learning.score import excess
from qmodel.learning.signals import aligned, follow
from qmodel.learning.states import Visible, find_states
from qmodel.learning.survey import Survey
from qmodel.model.flow import Flow
from qmodel.model.model import BY_FLOW, Hidden
from qmodel.model.readings import Actions, by_row

_ALIKE = 0.9
"""The share of a state's visits that is as good as all."""
_EFFECT_BITS = 9.0
"""The evidence that an action with no link to a system still changes its state."""


@dataclass(frozen=True)
class Structure:
    """All of it is over the survey's evenly timed rows."""

    group: Group
    visible: Visible
    whole: Whole
    actions: set[str]
    mode: Ints
    """For each state."""
    flows: list[dict[str, Flow]]
    """For each mode."""
    causes: Causes


def find_structure(found: Survey, group: Group, unclaimed: set[str]) -> Structure:
    """An `unclaimed` action has no effect in sight, and may work something hidden."""
    trace, actions = found.even, found.actions
    group = _aligned(
        _with_action_cuts(found, group), [actions[a] for a in sorted(group.actions | unclaimed)]
    )
    while True:  # Again without the actions that turn out to do nothing here.
        action, _ = by_row(actions, group.actions | unclaimed, len(trace))
        visible = find_states(group.signals, action, group.mode)
        whole = with_hidden(found, group, visible, group.actions | unclaimed)
        working = {name for variable in whole.hidden for name in variable.actions}
        quiet = (action == 0) & ~trace.first
        working |= _effective(changes(whole.state), actions, group.actions, unclaimed, quiet)
        if unclaimed <= working or whole.automaton:
            break
        unclaimed = unclaimed & working
    whole = _in_the_log(_with_hidden_flows(found, group, visible, whole), found.rows)
    setting = _usual(whole, np.repeat(visible.mode, visible.stretches.length))
    mode, flows = _modes(found, group, visible, whole, setting)
    hidden = [value[examples(whole.state)] for value in whole.hidden.values()]
    stage, step = joint(setting, *hidden), joint(mode, *hidden)
    causes = find_causes(
        trace,
        group,
        whole.state,
        Labels(setting, stage, step, [flows[each] for each in mode]),
        action,
    )
    return Structure(group, visible, whole, group.actions | unclaimed, mode, flows, causes)


def _with_action_cuts(found: Survey, group: Group) -> Group:
    """Where a quantity decides what an action does, the states on either side of that differ."""
    action, _ = by_row(found.actions, group.actions, len(found.even))
    tests, signals = action_cuts(found.even, group.signals, action), []
    for signal in group.signals:
        if cuts := thresholds(tests, signal.name):
            space, edges = with_cuts(signal.sense.space, cuts, found.even.variables[signal.name])
            sense = replace(signal.sense, space=space)
            signal = follow(found.even, signal.name, sense, signal.profile, action > 0, edges)
        signals.append(signal)
    return replace(group, signals=signals)


def _aligned(group: Group, actions: list[Ints]) -> Group:
    """A quantity's changes are placed roughly, and those of actions and switches exactly."""
    switches = [signal.runs[0] for signal in group.signals if not signal.measured]
    causes = actions + switches + ([] if group.mode is None else [runs(changes(group.mode))[0]])
    signals = [aligned(signal, causes) if signal.travels else signal for signal in group.signals]
    return replace(group, signals=signals)


def _effective(
    moved: Bools, actions: Actions, own: set[str], others: set[str], quiet: Bools
) -> set[str]:
    """Those of the other actions at which the state changes more often than time explains."""
    if not others:
        return set()
    alone = by_row(actions, own, len(moved))[0] == 0
    rate = float(moved[quiet].mean()) if quiet.mean() > 0.05 else 0.0
    tries = {name: moved[actions[name][alone[actions[name]]]] for name in others}
    return {name for name, at in tries.items() if excess(at.sum(), rate * len(at)) > _EFFECT_BITS}


def _with_hidden_flows(found: Survey, group: Group, visible: Visible, whole: Whole) -> Whole:
    """States that look alike and differ in their flows get a hidden variable that says which."""
    if group.mode is None:
        travelling = [signal for signal in visible.measured or group.signals if signal.travels]
        seen = joint(whole.state, *(s.phase for s in group.outside if not s.measured))
        flow = split_states(found.even, [signal.name for signal in travelling[:1]], seen)
        look, state = whole.state, joint(whole.state, _without_stages(flow, whole.state, found))
    else:
        state = whole.state
        look = joint(*(table(state, s.gist[s.phase]).argmax(1)[state] for s in group.signals))
    lowest = np.full(look.max() + 1, state.max())
    number = joint(look, state)
    np.minimum.at(lowest, look, number)
    if not (value := number - lowest[look]).any():
        return whole
    return Whole(state, whole.own, whole.hidden | {Hidden(BY_FLOW, int(value.max()) + 1): value})


def _without_stages(flow: Ints, state: Ints, found: Survey) -> Ints:
    """The hidden value, but for states whose visits all begin alike: theirs is only a stage."""
    starts, lengths = runs(changes(state) | found.even.first)
    begun = table(state[starts], flow[starts + lengths // 8])
    return np.asarray(flow * (begun.max(1) < _ALIKE * begun.sum(1))[state])


def _in_the_log(whole: Whole, rows: Ints | slice) -> Whole:
    """Without any state that falls between the log's own rows."""
    seen = (np.bincount(whole.state[rows], minlength=whole.state.max() + 1) > 0)[whole.state]
    hidden = {variable: filled(value, seen) for variable, value in whole.hidden.items()}
    return Whole(in_order_of_appearance(filled(whole.state, seen)), whole.own & seen, hidden)


def _usual(whole: Whole, labels: Ints) -> Ints:
    """The commonest label in each state's own rows."""
    return np.asarray(table(whole.state, labels, whole.own + 1e-6).argmax(1))


def _modes(
    found: Survey, group: Group, visible: Visible, whole: Whole, setting: Ints
) -> tuple[Ints, list[dict[str, Flow]]]:
    """The mode of each state: its setting, and which flows the leading quantities follow."""
    state, quantities = whole.state, [signal for signal in group.signals if signal.measured]
    lawful = group.mode is not None and any(signal.travels for signal in quantities)
    travelling = [signal.name for signal in quantities if signal.travels or lawful]
    levels = [signal.name for signal in quantities if signal.name not in travelling]
    named = dict.fromkeys([*(signal.name for signal in group.outside), *group.inputs])
    inputs = [name for name in named if name not in found.even.categories]

    def fit(mode: Ints) -> list[dict[str, Flow]]:
        return fit_flows(found.even, travelling, levels, inputs, mode[state])

    turned = [
        _usual(whole, value) for h, value in whole.hidden.items() if h.actions or h.name == BY_FLOW
    ]
    if group.mode is not None:
        return (mode := in_order_of_appearance(setting)), fit(mode)
    gists = (_usual(whole, signal.gist[signal.phase]) for signal in visible.measured)
    fine = in_order_of_appearance(joint(setting, *turned, *gists))
    flows, known = fit(fine), dict[object, int]()
    leading = [tuple(each[signal.name] for signal in visible.measured) for each in flows]
    law = np.array([known.setdefault(each, len(known)) for each in leading])
    mode = in_order_of_appearance(joint(setting, *turned, law[fine]))
    return mode, flows if mode.max() == fine.max() else fit(mode)
