"""Putting systems together as a model: contexts, and ids that are unique across it."""

from collections.abc import Collection, Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from qmodel.arrays import Ints
from qmodel.model.model import Context, Model, System
from qmodel.perception.space import Categories, Condition
from qmodel.perception.triples import Sense
from qmodel.regions.naming import point
from qmodel.rules.rule import RuleSet
from qmodel.trace.trace import Trace
from qmodel.trace.vocabulary import owner


class Learned(NamedTuple):
    model: Model
    states: dict[str, Ints]
    """For each system, the place in its `states` of each row's state."""


def assemble(
    trace: Trace,
    rules: RuleSet,
    senses: Mapping[str, Sense],
    systems: Sequence[tuple[System, Ints]],
) -> Learned:
    """The model of these systems, each given with the state of every row."""
    numbers, modes = count(), count()
    machines = [system for system, _ in systems]
    for system in [*machines, *(part for whole in machines for part in whole.parts)]:
        ids = {state.id: f"s{next(numbers)}" for state in system.states}
        for state in system.states:
            state.id = ids[state.id]
        for transition in system.transitions + system.shortcuts:
            transition.source, transition.target = ids[transition.source], ids[transition.target]
        system.influences = {ids[id_]: rates for id_, rates in system.influences.items()}
    for system in machines:
        ids = {mode.id: f"m{next(modes)}" for mode in system.modes}
        for mode in system.modes:
            mode.id = ids[mode.id]
        for state in system.states:
            state.mode = ids[state.mode]
        system.context = _context(trace, system.variables)
    used = {name for system in machines for name in system.variables} | trace.controls
    cut = {n: sense.space for n, sense in senses.items() if sense.space != rules.spaces[n]}
    model = Model(
        spaces=rules.spaces | cut,
        rules=rules.rules,
        derived=rules.derived,
        systems=machines,
        senses={name: sense for name, sense in senses.items() if name in used},
        start={system.name: system.states[state[0]].id for system, state in systems},
        controls=sorted(trace.controls & senses.keys()),
        rows=len(trace),
        step=float(f"{trace.step:.9g}"),
        time_unit=trace.time_unit,
    )
    model.parse_names()
    return Learned(model, {system.name: state for system, state in systems})


def _context(trace: Trace, variables: Collection[str]) -> Context:
    objects = tuple(dict.fromkeys(filter(None, map(owner, variables))))
    holds = []
    for name, values in trace.variables.items():
        if owner(name) in objects and name not in variables and np.all(values == values[0]):
            if name in trace.categories:
                text = trace.categories[name][int(values[0])]
                holds.append(Condition(name, Categories((text,), text)))
            else:
                holds.append(Condition(name, point(float(values[0]))))
    return Context(objects, tuple(holds))
