"""What a model's types cannot say: that each name refers to something, and each number can be."""

import math
from collections.abc import Iterable, Iterator

from msgspec.structs import astuple

from qmodel.model.flow import Flow
from qmodel.model.model import Duration, Model, State, System
from qmodel.model.readings import alphabet
from qmodel.model.stepwise import stepwise_flows
from qmodel.perception.space import Categories, Interval, Region, Space
from qmodel.perception.triples import Sense
from qmodel.trace.trace import ACTION

_MOST = 10**12
"""No count of rows is greater."""
_HIGHEST = 8
"""No derivative and no power is higher."""
_LONGEST = 1e100
"""No time is longer, and sums and products of such numbers stay finite."""


def validate(model: Model) -> None:
    """Raise a ValueError that names the first part which makes no sense."""
    _require(model.format >= 1, "the format")
    _require(0 < model.step < _LONGEST and _are_counts([model.rows]), "the step or the rows")
    for name, space in model.spaces.items():
        _require(_is_space(space), f"the regions of {name!r}")
    for name, sense in model.senses.items():
        _require(_is_sense(sense), f"the sense of {name!r}")
    for number, rule in enumerate(model.rules, 1):
        sound = _are_shares([rule.probability, rule.base_rate]) and _are_counts([rule.support])
        _require(sound and 0 <= rule.deadline < _LONGEST, f"rule {number}")
    _require(model.senses.keys() >= set(model.controls), "the controls")
    _require(_are_distinct([system.name for system in model.systems]), "the systems' names")
    machines = list(_with_parts(model.systems))
    _require(_are_distinct([s.id for system in machines for s in system.states]), "the states' ids")
    for system in machines:
        _validate_system(system, model)
    for system in model.systems:
        seen = any(state.rows for state in system.states)
        _require(seen and bool(system.variables), f"the system {system.name!r}")
        _require(model.format == 1 or _has_modes(system), f"the modes of {system.name!r}")
    starts = {(system.name, state.id) for system in model.systems for state in system.states}
    _require(starts >= set(model.start.items()), "the start")
    _require(_are_limits(model), "the limits")
    _require(model.format == 1 or _can_step(model), "the flows of single steps, or the endings")


def _can_step(model: Model) -> bool:
    flows = stepwise_flows(model)
    terms = [term for flow in flows.values() for term in flow.terms]
    guards = [*model.endings, *(term.when for term in terms)]
    tested = {test.variable for when in guards for test in when} - {ACTION, *model.derived}
    return (
        all(
            flow.order == 1 and flow.within and flow.within[0] < flow.within[1]
            for flow in flows.values()
        )
        and all(f.variable in flows and f.power > 0 for term in terms for f in term.factors)
        and tested <= flows.keys()
    )


def _are_limits(model: Model) -> bool:
    limits, modes = model.limits, {n: s.modes for s in model.systems for n in s.variables}
    amounts = [limits.silence or 0]
    for sensor in limits.sensors.values():
        if not 0 <= sensor.decimals < 100 or (sensor.seen and sensor.is_text):
            return False
        amounts += [sensor.empty or 0, sensor.frozen or 0]
    for each in limits.residuals:
        own = [mode.flows.get(each.variable) for mode in modes.get(each.variable, ())]
        flows = [each.flow] if each.flow else own
        if not (
            0 < len(flows) == len(each.spreads) == len(each.allowances)
            and all(flow and _is_flow(flow) and flow.order <= 2 for flow in flows)
            and min(*each.spreads, each.limit, each.jump) > 0
        ):
            return False
    for stay in limits.stays.values():
        amounts += [stay.longest, *stay.strays.values(), *stay.overdue.values()]
    return min(amounts) >= 0


def _validate_system(system: System, model: Model) -> None:
    ids = {state.id for state in system.states}
    known = model.senses.keys() >= set(system.variables) and _are_distinct(system.variables)
    _require(known, f"the variables of {system.name!r}")
    _require(bool(ids) and ids >= system.influences.keys(), f"the states of {system.name!r}")
    for state in system.states:
        _require(_is_state(state, system, model), f"the state {state.id!r}")
    for t in system.transitions + system.shortcuts:
        sound = t.count > 0 and _are_counts([t.count]) and _are_shares([t.probability])
        sound = sound and ids >= {t.source, t.target} and _is_duration(t.duration)
        sound = sound and all(0 <= reset.derivative <= _HIGHEST for reset in t.resets)
        _require(sound, f"the transition from {t.source!r} to {t.target!r}")


def _has_modes(system: System) -> bool:
    ids = [mode.id for mode in system.modes]
    flows = [flow for mode in system.modes for flow in mode.flows.values()]
    return (
        _are_distinct(ids)
        and all(state.mode in ids for state in system.states)
        and all(mode.flows.keys() == system.modes[0].flows.keys() for mode in system.modes)
        and all(mode.flows.keys() <= set(system.variables) for mode in system.modes)
        and all(map(_is_flow, flows))
    )


def _is_flow(flow: Flow) -> bool:
    factors = [factor for term in flow.terms for factor in term.factors]
    return (
        0 <= flow.order <= _HIGHEST
        and 0 < flow.spread < math.inf
        and all(0 <= amount < _LONGEST for amount in (flow.window, flow.noise))
        and abs(flow.memory) <= 1
        and all(0 <= f.derivative <= flow.order and abs(f.power) <= _HIGHEST for f in factors)
    )


def _is_state(state: State, system: System, model: Model) -> bool:
    qualities = {name: quality for name, quality in state.values.items() if quality}
    return (
        state.values.keys() == set(system.variables) >= state.readings.keys()
        and state.hidden.keys() == {hidden.name for hidden in system.hidden}
        and all(0 <= state.hidden[hidden.name] < hidden.values <= _MOST for hidden in system.hidden)
        and _are_counts([state.rows, state.visits, state.starts])
        and _is_duration(state.duration)
        and all(
            _is_space((quality.region, model.senses[name].space[0]))
            and {quality.trend, quality.change} <= {-1, 0, 1}
            and _are_counts([quality.slack])
            for name, quality in qualities.items()
        )
        and all(
            -1 <= before < (size := alphabet(model.senses[name]))
            and 0 <= now < size
            and _are_counts([rows])
            for name, readings in state.readings.items()
            for before, now, rows in readings
        )
    )


def _is_sense(sense: Sense) -> bool:
    sizes = _are_counts([sense.window, sense.smoothing - 1])
    spans = all(0 <= span < math.inf for span in (sense.tolerance, sense.margin))
    turns = not sense.turn or 0 < sense.turn[1] - sense.turn[0] < math.inf
    return sizes and turns and spans and bool(sense.space) and _is_space(sense.space)


def _is_space(space: Space) -> bool:
    return len(set(map(type, space))) < 2 and all(map(_is_region, space))


def _is_region(region: Region) -> bool:
    if isinstance(region, Interval):
        return region.low <= region.high
    return isinstance(region, Categories) and bool(region.values)


def _is_duration(duration: Duration | None) -> bool:
    return not duration or all(0 <= time < _LONGEST for time in astuple(duration))


def _are_counts(numbers: Iterable[int]) -> bool:
    return all(0 <= number <= _MOST for number in numbers)


def _are_shares(numbers: Iterable[float]) -> bool:
    return all(0 <= number <= 1 for number in numbers)


def _are_distinct(names: list[str]) -> bool:
    return len(set(names)) == len(names)


def _with_parts(systems: Iterable[System]) -> Iterator[System]:
    for system in systems:
        yield system
        yield from _with_parts(system.parts)


def _require(sound: bool, part: str) -> None:
    if not sound:
        raise ValueError(f"{part} cannot be right")
