"""What the systems hold of a world that takes an action at every step.

Values that keep recurring are a machine with a state for each. Quantities have flows of single
steps, in which the action is an input.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from qmodel.arrays import Bools, Floats, Ints
from qmodel.model.flow import Flow
from qmodel.model.model import Duration, Hidden, Mode, Model, Quality, State, System, Transition
from qmodel.perception.space import Interval
from qmodel.perception.triples import Sense
from qmodel.regions.naming import cover, point
from qmodel.trace.derived import quote
from qmodel.trace.vocabulary import action

NEARLY_ALL = 0.9
"""The share of the steps that have an action, in a world that takes one at every step."""
_ENDED = Hidden("the episode has ended", 2)


class Table(NamedTuple):
    """Every step, counted."""

    variables: list[str]
    actions: list[str]
    points: Floats
    """A line of values for each. One that only sometimes ends an episode is listed twice."""
    moves: Ints
    """Lines of (point, action, next point, count)."""
    ends: Bools
    starts: Ints
    """For each point, the episodes that began there."""


def acts_at_every_step(model: Model) -> bool:
    return any(
        sum(each.count for each in system.transitions if each.action)
        >= NEARLY_ALL * sum(state.rows - state.starts for state in system.states)
        > 0
        for system in model.systems
    )


def stepwise_flows(model: Model) -> dict[str, Flow]:
    """They are the same in every mode."""
    flows = (pair for system in model.systems for pair in system.modes[0].flows.items())
    return {name: flow for name, flow in flows if flow.within}


def add_flows(model: Model, flows: Mapping[str, Flow], actions: Sequence[str]) -> None:
    """Put these in place of the systems' own. The variables in no system become one."""
    for system in model.systems:
        switches = [name for name in system.variables if not model.senses[name].window]
        modes: dict[object, str] = {}
        for state in system.states:
            regions = (quality and quality.region for quality in map(state.values.get, switches))
            state.mode = modes.setdefault((*regions, *state.hidden.values()), state.mode)
        own = {name: flows[name] for name in system.variables if name in flows}
        system.modes = [Mode(id=id_, flows=own) for id_ in dict.fromkeys(modes.values())]
    placed = {name for system in model.systems for name in system.variables}
    if others := {name: flow for name, flow in flows.items() if name not in placed}:
        model.senses |= dict.fromkeys(others, Sense((Interval(name="any"),)))
        _append(model, one_state(others, model.rows))
    model.actions = {name: action(name) for name in actions}


def one_state(flows: Mapping[str, Flow], rows: int) -> System:
    """A system that is nothing but its flows."""
    state = State(id="0", label="anywhere", mode="0", values={}, rows=rows, visits=1, starts=1)
    for name, flow in flows.items():
        state.values[name] = Quality(Interval(name="any"), 0, *(flow.within or ()))
        state.readings[name] = [(-1, 1, 1), (1, 1, rows - 1)]
    modes = [Mode(id="0", flows=dict(flows))]
    return System(name=min(flows), variables=[*flows], states=[state], transitions=[], modes=modes)


def tell_apart(systems: Sequence[System], table: Table) -> bool:
    """Whether their states give the value of each variable, or else know of something hidden."""
    exact = {
        name
        for system in systems
        for name in system.variables
        if all(_is_point(state.values[name]) for state in system.states if state.rows)
    }
    varying = {n for n, v in zip(table.variables, table.points.T, strict=True) if np.ptp(v)}
    most = max((len(system.states) for system in systems), default=0)
    enough = len(systems) > 1 or most >= len(np.unique(table.points, axis=0))
    return (varying <= exact and enough) or most > len(table.points)


def _is_point(quality: Quality | None) -> bool:
    return bool(quality and isinstance(at := quality.region, Interval) and at.low == at.high)


def add_table(model: Model, table: Table) -> System:
    """Add a machine with a state for each point. Any others go on under aliases of the variables.

    A variable has one quantity space, and theirs is coarser.
    """
    for system in model.systems:
        _alias(model, system)
    source, _, target, count = table.moves.T
    starts, size = table.starts, len(table.points)
    rows = (np.bincount(target, count, size) + starts).astype(int)
    visits = (np.bincount(target, count * (source != target), size) + starts).astype(int)
    twice = len(np.unique(table.points, axis=0)) < size
    states = [
        State(id=str(n), label="", mode=str(n), values={}, rows=row, visits=visit, starts=start)
        for n, (row, visit, start) in enumerate(np.column_stack([rows, visits, starts]).tolist())
    ]
    for name, values in zip(table.variables, table.points.T, strict=True):
        levels, level = np.unique(values, return_inverse=True)
        model.senses[name] = Sense(space := cover(map(point, levels.tolist())))
        reading = (2 * level + 2).tolist()  # Each landmark has a region below it.
        seen = Counter({(n, -1): began for n, began in enumerate(starts.tolist()) if began})
        for before, _, after, times in table.moves.tolist():
            seen[after, reading[before]] += times
        for (at, before), times in seen.items():
            states[at].readings.setdefault(name, []).append((before, reading[at], times))
        for state, place in zip(states, reading, strict=True):
            state.values[name] = Quality(space[place - 1])
            state.label += ", " * bool(state.label) + f"{name} = {space[place - 1].name}"
    for state, ended in zip(states, table.ends.tolist(), strict=True):
        state.hidden = {_ENDED.name: int(ended)} if twice else {}
        state.label += ", ended" * ended
        usual = model.step * state.rows / max(state.visits, 1)
        state.duration = Duration(usual, model.step, model.step * max(state.rows, 1))
    pair = source * len(table.actions) + table.moves[:, 1]
    shares = (count / np.bincount(pair, count)[pair]).tolist()
    transitions = [
        Transition(source=str(s), target=str(t), action=table.actions[a], count=n, probability=p)
        for (s, a, t, n), p in zip(table.moves.tolist(), shares, strict=True)
    ]
    system = System(
        name=table.variables[0],
        variables=list(table.variables),
        states=states,
        transitions=transitions,
        modes=[Mode(id=state.mode) for state in states],
        hidden=[_ENDED] * twice,
    )
    _append(model, system)
    return system


def _alias(model: Model, system: System) -> None:
    aliases = {name: f"roughly {name}" for name in system.variables}
    model.derived = model.derived | {alias: quote(name) for name, alias in aliases.items()}
    model.senses |= {alias: model.senses[name] for name, alias in aliases.items()}
    model.spaces |= {alias: model.senses[name].space for name, alias in aliases.items()}
    system.variables = list(aliases.values())
    system.modes = [replace(mode, flows={}) for mode in system.modes]
    for state in system.states:
        state.values = {aliases[name]: quality for name, quality in state.values.items()}
        state.readings = {aliases[name]: seen for name, seen in state.readings.items()}


def _append(model: Model, system: System) -> None:
    """Add a system whose states and modes are numbered from 0, under ids and a name of its own."""
    every = [each for whole in model.systems for each in (whole, *whole.parts)]
    taken = sum(len(each.states) for each in every)
    ids = {state.id: f"s{taken + number}" for number, state in enumerate(system.states)}
    for state, mode in zip(system.states, system.modes, strict=True):
        state.id = ids[state.id]
        state.mode = mode.id = f"m{state.id[1:]}"
    for each in system.transitions:
        each.source, each.target = ids[each.source], ids[each.target]
    system.name += " in full" * any(system.name == each.name for each in every)
    model.systems.append(system)
    model.start[system.name] = max(system.states, key=lambda state: state.starts).id
    model.left_out = {n: why for n, why in model.left_out.items() if n not in system.variables}
    model.parse_names()
