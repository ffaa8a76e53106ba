"""The default learner: from a trace and its quantity spaces to a few small machines."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from qmodel.arrays import Ints, examples, table
from qmodel.learning.assembly import Learned, assemble
from qmodel.learning.continuity import mend, smoothest
from qmodel.learning.guards import thresholds, with_cuts
from qmodel.learning.labels import add_labels, system_name
from qmodel.learning.parts import find_parts
from qmodel.learning.signals import Signal
from qmodel.learning.states import PROGRAM
from qmodel.learning.structure import Structure, find_structure
from qmodel.learning.survey import Survey, survey
from qmodel.learning.tally import narrow, qualities, tally, weighed
from qmodel.model.model import Mode, Model, State, System, Transition
from qmodel.model.readings import actions_of, by_row, cleaned, read
from qmodel.perception.triples import Sense
from qmodel.rules.rule import RuleSet
from qmodel.trace.derived import mentioned
from qmodel.trace.timing import parted
from qmodel.trace.trace import Trace
from qmodel.trace.vocabulary import is_anothers

_SMOOTH = 1.6
"""How many times as many states a rougher quantity must tell apart, to be the one spoken of."""


def learn_systems(trace: Trace, rules: RuleSet) -> Learned:
    """The model, and the state that it gives to each row of the trace."""
    found = survey(trace, rules)
    unclaimed = found.actions.keys() - set().union(*(group.actions for group in found.groups))
    unclaimed = {action for action in unclaimed if not is_anothers(action)}
    structures = [find_structure(found, group, unclaimed) for group in found.groups]
    structures = [
        one for one in structures if one.whole.state.any() or one.causes.loops
    ] or structures[:1]

    senses, edges = _cut(found, structures)
    log = cleaned(parted(trace), senses)
    systems: list[tuple[System, Ints]] = []
    for structure in structures:
        taken = [system.name for system, _ in systems]
        systems.append(_system(log, found, structure, senses, edges, taken))
    derived = {
        n: d for s in structures for g in s.causes.guards.values() for n, d in g.derived.items()
    }
    learned = assemble(trace, rules, senses, systems)
    learned.model.derived = learned.model.derived | derived
    placed = {name for system, _ in systems for name in system.variables}
    unplaced = (name for name in trace.variables if name not in placed)
    learned.model.left_out = {n: found.left_out.get(n, "always in one state") for n in unplaced}
    for name in _named(learned.model) & learned.model.left_out.keys():
        learned.model.left_out[name] = "an input, which guards or flows name"
    return learned


def _named(model: Model) -> set[str]:
    flows = (flow for s in model.systems for mode in s.modes for flow in mode.flows.values())
    names = {name for flow in flows for name in flow.variables}
    names |= {test.variable for s in model.systems for t in s.transitions for test in t.when}
    return names.union(*(mentioned(model.derived[name]) for name in names & model.derived.keys()))


def _cut(
    found: Survey, structures: Sequence[Structure]
) -> tuple[dict[str, Sense], dict[str, list[float]]]:
    """The senses with the guards' thresholds in their spaces, and the edges that those are."""
    signals = [signal for structure in structures for signal in structure.group.signals]
    senses, edges = found.senses | {signal.name: signal.sense for signal in signals}, {}
    tests = [t for one in structures for guard in one.causes.guards.values() for t in guard.when]
    for name in (signal.name for signal in signals if signal.travels):
        cuts = thresholds(tests, name)
        space, edges[name] = with_cuts(senses[name].space, cuts, found.even.variables[name])
        senses[name] = replace(senses[name], space=space)
    return senses, edges


def _system(
    log: Trace,
    found: Survey,
    structure: Structure,
    senses: Mapping[str, Sense],
    edges: Mapping[str, list[float]],
    taken: Collection[str],
) -> tuple[System, Ints]:
    """The machine with its counts, which are of the log's own rows, and its words."""
    signals, visible = structure.group.signals, structure.visible
    state = structure.whole.state[found.rows]
    done = actions_of(log, {name: found.senses[name] for name in senses if name in log.controls})
    readings = {signal.name: read(log, signal.name, senses[signal.name]) for signal in signals}
    states, transitions = tally(log, state, *by_row(done, structure.actions, len(log)), readings)
    _, names = by_row(found.actions, structure.actions, len(found.even))
    _describe(states, found.even, structure, names)
    smooth = smoothest(found.even, visible.measured or signals, states)
    lead = _lead(
        states, smooth, [s for s in visible.measured if s.travels or structure.group.mode is None]
    )
    busiest = max(signals, key=lambda s: (s.name not in log.controls, len(s.zones)))
    system = System(
        name=system_name(list(readings), (lead or busiest).name, taken),
        variables=list(readings),
        states=states,
        transitions=_explained(transitions, structure, names),
        modes=[Mode(id=str(number), flows=flows) for number, flows in enumerate(structure.flows)],
        hidden=list(structure.whole.hidden),
    )
    switches = [signal.name for signal in signals if not signal.measured]
    for signal in visible.measured:
        system.parts += find_parts(system, found, structure.group, signal, structure.whole.state)
    if smooth:
        mend(system, found.even, smooth, signals, structure.whole.state)
    for name, reading in readings.items():
        narrow(states, name, senses[name], edges.get(name, []), log, state, reading)
    # Among many switches, it is they that say where the machine is.
    add_labels(
        system, senses, lead.name if lead and len(switches) < PROGRAM else None, log.time_unit
    )
    for part in system.parts:
        add_labels(part, senses)
    return system, state


def _describe(
    states: list[State], even: Trace, structure: Structure, actions: list[str | None]
) -> None:
    """Give each state its mode and its values."""
    whole, visible = structure.whole, structure.visible
    for signal in structure.group.signals:
        found = qualities(even, signal, whole.state, whole.own)
        for state, quality in zip(states, found, strict=True):
            state.values[signal.name] = quality
    for state, mode, row in zip(states, structure.mode, examples(whole.state), strict=True):
        state.mode = str(mode)
        state.hidden = {hidden.name: int(value[row]) for hidden, value in whole.hidden.items()}
    if visible.waiting.any():
        waits = table(whole.state, np.repeat(visible.waiting, visible.stretches.length)).argmax(1)
        for state, action in zip(states, waits, strict=True):
            state.after = actions[action]


def _explained(
    transitions: list[Transition], structure: Structure, actions: list[str | None]
) -> list[Transition]:
    """The transitions with their guards and resets."""
    causes = structure.causes
    for state, rows in causes.loops.items():
        loop = Transition(source=str(state), target=str(state), action=None, count=len(rows))
        transitions.append(loop)
    numbers = {action: number for number, action in enumerate(actions)}
    for transition in transitions:
        edge = int(transition.source), numbers.get(transition.action, -1), int(transition.target)
        transition.resets = causes.resets.get(edge, ())
        if guard := causes.guards.get(edge):
            transition.when, transition.delay = guard.when, guard.delay
    return weighed(transitions)


def _lead(states: list[State], smooth: Signal | None, measured: list[Signal]) -> Signal | None:
    """The quantity to speak of: the smoothest, unless another tells far more states apart."""

    def told(signal: Signal) -> float:
        phases = {(q.region, q.trend) for state in states if (q := state.values[signal.name])}
        return len(phases) * (_SMOOTH if signal is smooth else 1)

    return max(filter(None, [smooth, *measured[:1]]), key=told, default=None)
