"""The processes that push one variable, such as inflow and outflow, as machines of their own."""

from collections import Counter
from collections.abc import Mapping
from itertools import product

import numpy as np

from qmodel.learning.tally import weighed
from qmodel.model.model import Quality, State, System, Transition

_MOST_VALUES = 6
Setting = Quality | int | None


def find_parts(system: System, variable: str, switches: list[str]) -> list[System]:
    """A part for each switch or hidden variable, if two or more add their rates to `variable`.

    In a zone of rest the variable is held by a limit, so only the other states show the rates.
    """
    free = [
        (state, quality)
        for state in system.states
        if (quality := state.values[variable]) and state.rows and not quality.region.dwell
    ]
    factors = [*switches, *(hidden.name for hidden in system.hidden if hidden.actions)]
    settings = {f: list(dict.fromkeys(_setting(s, f) for s, _ in free)) for f in factors}
    least = 0.03 * sum(state.rows for state, _ in free)
    settings = {
        factor: values
        for factor, values in settings.items()
        if 1 < len(values) <= _MOST_VALUES
        and None not in values
        and all(sum(s.rows for s, _ in free if _setting(s, factor) == v) > least for v in values)
    }
    rates = np.array([quality.rate for _, quality in free])
    weights = np.sqrt([state.rows for state, _ in free])

    def fit(chosen: list[str]) -> tuple[dict[tuple[str, Setting], float], float]:
        terms = [(factor, value) for factor in chosen for value in settings[factor]]
        design = np.array([[_setting(s, f) == value for f, value in terms] for s, _ in free], float)
        pushes = np.linalg.lstsq(design * weights[:, None], rates * weights, rcond=None)[0]
        error = np.linalg.norm((design @ pushes - rates) * weights)
        return dict(zip(terms, pushes, strict=True)), float(error / np.linalg.norm(rates * weights))

    if len(settings) < 2 or not rates.any():
        return []
    chosen = list(settings)
    for factor in reversed(list(settings)):  # One that the fit does not miss is no process.
        rest = [other for other in chosen if other != factor]
        if rest and fit(rest)[1] < fit(chosen)[1] + 0.05:
            chosen = rest
    pushes, error = fit(chosen)
    if len(chosen) < 2 or error > 0.45:
        return []
    # Only sums are measured. The settings whose sum is nearest to nothing are taken to be idle.
    idle = min(
        product(*([(factor, value) for value in settings[factor]] for factor in chosen)),
        key=lambda terms: abs(sum(pushes[term] for term in terms)),
    )
    if not any(sum(_setting(s, factor) != base for factor, base in idle) > 1 for s, _ in free):
        return []  # They are steps, one after another, and never push at once.
    rest_rate = sum(pushes[term] for term in idle) / len(idle)
    if abs(rest_rate) < 0.05 * np.abs(rates).max():
        rest_rate = 0.0
    parts = []
    for factor, base in idle:
        rate = {v: pushes[factor, v] - pushes[factor, base] + rest_rate for v in settings[factor]}
        parts.append(_part(system, factor, variable, rate))
    return parts


def recombine(parts: list[System]) -> dict[tuple[str, ...], dict[str, float]]:
    """For each combination of the parts' states, the rate of each variable that they push."""
    combined = {}
    for states in product(*(part.states for part in parts)):
        rates: dict[str, float] = {}
        for part, state in zip(parts, states, strict=True):
            for variable, rate in part.influences[state.id].items():
                rates[variable] = rates.get(variable, 0) + rate
        combined[tuple(state.id for state in states)] = rates
    return combined


def _setting(state: State, factor: str) -> Setting:
    if factor in state.hidden:
        return state.hidden[factor]
    return Quality(quality.region) if (quality := state.values[factor]) else None


def _part(system: System, factor: str, variable: str, rates: Mapping[Setting, float]) -> System:
    """The system as it looks when only one factor is watched."""
    ids = {setting: str(number) for number, setting in enumerate(rates)}
    place = {state.id: ids.get(_setting(state, factor)) for state in system.states}
    states = [
        State(
            id=id_,
            label="",
            values={factor: setting} if isinstance(setting, Quality) else {},
            hidden={factor: setting} if isinstance(setting, int) else {},
            rows=sum(state.rows for state in system.states if place[state.id] == id_),
        )
        for setting, id_ in ids.items()
    ]
    counts: Counter[tuple[str, str, str | None]] = Counter()
    for transition in system.transitions:
        source, target = place[transition.source], place[transition.target]
        if source and target:
            counts[source, target, transition.action] += transition.count
    for state in states:
        entries = (n for (source, target, _), n in counts.items() if source != target == state.id)
        state.visits = max(sum(entries), 1)
    moving = {action for source, target, action in counts if source != target}
    transitions = [
        Transition(source=source, target=target, action=action, count=count)
        for (source, target, action), count in counts.items()
        if source != target or (action and action in moving)
    ]
    way = "raising" if max(rates.values(), key=abs) > 0 else "lowering"
    hidden = [one for one in system.hidden if one.name == factor]
    return System(
        name=f"{way} {variable}, {'' if hidden else 'set by '}{factor}",
        variables=[] if hidden else [factor],
        states=states,
        transitions=weighed(transitions),
        hidden=hidden,
        influences={id_: {variable: float(rates[setting])} for setting, id_ in ids.items()},
    )
