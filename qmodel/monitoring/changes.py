"""What has changed: durations, rates and shares of time, against those of learning."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from qmodel.arrays import Bools, Floats, Ints, changes, grouped, runs
from qmodel.model.limits import Habit, Habits
from qmodel.model.model import Model, State, System
from qmodel.monitoring.conditions import paces, told_by_quantities
from qmodel.monitoring.intake import is_rounded
from qmodel.monitoring.tracking import Track
from qmodel.trace.trace import Trace

Kind = Literal["duration", "share", "rate"]
_FEWEST = 5
"""Visits, for a mean with an error."""
_BATCHES = 10
"""Neighbouring visits are alike, so the error is that of so many batches' means."""
_CLEAR = 4.0
"""Standard errors: with a few batches, chance reaches this about once in a thousand."""
_WORTH = 0.05
"""A smaller change, as a share, is not worth a line."""


@dataclass(frozen=True)
class Change:
    kind: Kind
    system: str
    state: State
    variable: str | None
    learned: float
    seen: float


class Visits(NamedTuple):
    state: Ints
    start: Ints
    stop: Ints
    """The first row after it, or its last if its episode ends there."""
    lasted: Floats
    whole: Bools
    """Whether both its ends were seen."""


def visits_of(trace: Trace, state: Ints) -> Visits:
    start, rows = runs(changes(state) | trace.first)
    cut = np.append(trace.first, True)[start + rows]
    stop = start + rows - cut
    lasted = trace.time[stop] - trace.time[start]
    return Visits(state[start], start, stop, lasted, ~cut & ~trace.first[start])


def habits(system: System, trace: Trace, track: Ints) -> list[Habits]:
    visits, found = visits_of(trace, track), []
    places = grouped(visits.state, np.arange(len(visits.state)), len(system.states))
    for number, (state, own) in enumerate(zip(system.states, places, strict=True)):
        own = own[visits.whole[own] & (visits.lasted[own] > 0)]
        found.append(usual := Habits())
        if len(own) < _FEWEST:
            continue
        usual.duration = _ratio(visits.lasted[own], np.ones(len(own)))
        # From one visit to the next is a cycle, of which the state takes a share.
        since = np.cumsum(visits.lasted) - visits.lasted
        spent = np.cumsum(visits.lasted * (visits.state == number))
        spent -= visits.lasted * (visits.state == number)
        usual.share = _ratio(np.diff(spent[own]), np.diff(since[own]))
        for name, quality in state.values.items():
            if quality and quality.trend and name in trace.variables:
                # The middle of a visit, since the tracker is late at both ends.
                edge = (visits.stop[own] - visits.start[own] + 3) // 4
                ends = visits.start[own] + edge, visits.stop[own] - edge
                moved, took = (v[ends[1]] - v[ends[0]] for v in (trace.variables[name], trace.time))
                known = np.isfinite(moved) & (took > 0)
                if np.count_nonzero(known) >= _FEWEST:
                    usual.rates[name] = _ratio(moved[known], took[known])
    return found


def _ratio(amounts: Floats, weights: Floats) -> Habit:
    """One sum over the other, with the error that the batches' departures from it show."""
    starts = np.unique(np.linspace(0, len(amounts), _BATCHES, endpoint=False).astype(int))
    mean = amounts.sum() / weights.sum()
    departures = np.add.reduceat(amounts - mean * weights, starts)
    error = math.hypot(*departures) * math.sqrt(len(starts) / (len(starts) - 1)) / weights.sum()
    return Habit(float(f"{mean:.6g}"), float(f"{error:.3g}"))


def changed(model: Model, trace: Trace, track: Track) -> list[Change]:
    """The greatest first."""
    found = []
    for system in model.systems:
        now = habits(system, trace, track.states[system.name])
        blurred = told_by_quantities(model, system) if _hides_trends(model, system, trace) else ()
        for state, new in zip(system.states, now, strict=True):
            if not (stay := model.limits.stays.get(state.id)) or not (old := stay.habits):
                continue
            if state.id in blurred:
                continue
            # A clock of another rate blurs a duration by a row.
            blur = abs(trace.step - model.step) if model.limits.even else 0
            pairs: list[tuple[Kind, str | None, Habit | None, Habit | None, float]] = [
                ("duration", None, old.duration, new.duration, blur),
                ("share", None, old.share, new.share, 0),
            ]
            pairs += [("rate", n, rate, new.rates.get(n), 0) for n, rate in old.rates.items()]
            for kind, name, was, is_, least in pairs:
                if was and is_ and _differ(was, is_, least):
                    found.append(Change(kind, system.name, state, name, was.mean, is_.mean))
    return sorted(found, key=lambda change: -abs(change.seen / change.learned - 1))


def _hides_trends(model: Model, system: System, trace: Trace) -> bool:
    """Whether a quantity has fewer decimals than in learning, and too few for its pace."""
    for name, pace in paces(model, system).items():
        decimals = min(model.limits.sensors[name].decimals, math.ceil(-math.log10(pace or 1))) - 1
        if decimals >= 0 and is_rounded(trace.variables[name], decimals).all():
            return True
    return False


def _differ(was: Habit, now: Habit, least: float) -> bool:
    clear = _CLEAR * math.hypot(was.error, now.error)
    return bool(was.mean) and abs(now.mean - was.mean) > max(clear, _WORTH * abs(was.mean), least)
