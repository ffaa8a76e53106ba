"""The processes that push one variable, such as inflow and outflow, as machines of their own."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from qmodel.arrays import Bools, Floats, Ints, changes, joint, runs
from qmodel.learning.grouping import Group
from qmodel.learning.laws import DETAIL
from qmodel.learning.signals import Signal
from qmodel.learning.survey import Survey
from qmodel.learning.tally import weighed
from qmodel.model.likelihood import mean_step
from qmodel.model.model import Quality, State, System, Transition
from qmodel.trace.trace import Trace

Setting = Quality | int | None
Settings = dict[str, Setting]
_PLAIN_BITS = 0.5
"""What the simpler account is worth to a reader, in each visit: half of the errors' variance."""


def find_parts(
    system: System, found: Survey, group: Group, signal: Signal, state: Ints
) -> list[System]:
    """A part for each switch or hidden variable, if two or more add their rates to the signal's.

    They do if a rate for each is shorter to say than a rate for each of their combinations.
    """
    visits = _Visits(system, found.even, signal, state)
    factors = [one.name for one in group.signals if not one.measured]
    factors += [hidden.name for hidden in system.hidden if hidden.actions]
    settings = {factor: visits.settings(factor) for factor in factors}
    idle = {f: values[0] for f, values in settings.items() if values[1:] and None not in values}

    def terms(idle: Settings) -> dict[tuple[str, Setting], Bools]:
        return {(f, v): visits.under(f, v) for f in idle for v in settings[f] if v != idle[f]}

    def bits(idle: Settings, drift: bool = True) -> float:
        return visits.fit(terms(idle).values(), drift)[0]

    if len(idle) < 2:
        return []
    for other in found.signals:
        if not other.measured and other.name not in group.names:
            visits.allow_for(other.phase > 0, terms(idle).values())
    while len(idle) > 1:  # One that the fit does not miss is no process.
        fewer = min(({f: idle[f] for f in idle if f != out} for out in idle), key=bits)
        if bits(fewer) > bits(idle):
            break
        idle = fewer
    else:
        return []
    # Only sums are measured. Idle are the first settings whose sum is as good as nothing, if any.
    plain = _PLAIN_BITS * len(visits.took)
    each = [idle, *({f: _setting(one, f) for f in idle} for one in system.states)]
    still = next((one for one in each if bits(one, False) < bits(idle) + plain), None)
    pushing = terms(still or idle)
    added, rates = visits.fit(pushing.values(), not still)
    combination, moving = joint(*pushing.values()), np.any([*pushing.values()], 0) | (not still)
    apart, _ = visits.fit((combination == n for n in np.unique(combination)), False)
    # Steps that come one after another, and never push at once, need as many rates either way.
    if len(np.unique(combination[moving])) <= len(pushing) + (not still) or apart + plain < added:
        return []
    pushes = dict(zip(pushing, rates, strict=False))
    drift = 0 if still else rates[len(pushing)] / len(idle)
    return [
        _part(system, f, signal.name, {v: pushes.get((f, v), 0) + drift for v in settings[f]})
        for f in idle
    ]


class _Visits:
    """How far a quantity went in each visit to a state, but for where a limit held it."""

    def __init__(self, system: System, trace: Trace, signal: Signal, state: Ints) -> None:
        free = ~signal.rests[signal.phase] & np.isfinite(signal.values)
        # The step that arrives at a limit is cut short, so it is left out too.
        free &= np.roll(free, -1) & np.isfinite(np.roll(signal.values, 1)) & ~trace.first
        starts, lengths = runs(changes(state) | changes(free))
        first, last = starts[free[starts]], (starts + lengths - 1)[free[starts]]
        self.moved = signal.values[last] - signal.values[first - 1]
        self.took = (last - first + 1) * mean_step(trace)
        self.others: list[Ints] = []
        """For each switch of another system that pushes it too, how long that was on."""
        self._first, self._last = first, last
        self.states, self.state = system.states, state[first]

    def settings(self, factor: str) -> list[Setting]:
        """Those that were seen, with any that is off first."""
        seen = dict.fromkeys(_setting(self.states[n], factor) for n in np.unique(self.state))
        return sorted(seen, key=lambda one: not (isinstance(one, Quality) and 0 in one.region))

    def under(self, factor: str, setting: Setting) -> Bools:
        holds = np.array([_setting(one, factor) == setting for one in self.states])
        return np.asarray(holds[self.state])

    def allow_for(self, on: Bools, terms: Collection[Bools]) -> None:
        """Keep another system's switch in every later fit, if it pays in this one."""
        without, rows = self.fit(terms, True)[0], np.cumsum(on)
        self.others.append(rows[self._last] - rows[self._first - 1])
        if self.fit(terms, True)[0] >= without:
            self.others.pop()

    def fit(self, terms: Iterable[Bools], drift: bool) -> tuple[float, Floats]:
        """The bits by Schwarz's criterion; the rate that each term adds, and then any drift."""
        design = np.transpose([*(t * self.took for t in terms), *[self.took] * drift, *self.others])
        weights, size = self.took**-0.5, len(self.took)  # A rate counts for as long as it held.
        rates = np.linalg.lstsq(design * weights[:, None], self.moved * weights, rcond=None)[0]
        squares = (self.moved - design @ rates) ** 2 + (DETAIL * self.moved) ** 2
        left = np.mean(squares / self.took)
        return (size * math.log2(left or 1) + len(rates) * math.log2(size)) / 2, rates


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
