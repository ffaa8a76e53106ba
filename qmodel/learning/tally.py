"""From the state of each row to a machine: states with their values, and counted transitions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from qmodel.arrays import (
    Bools,
    Floats,
    Ints,
    changes,
    examples,
    grouped,
    joint,
    previous,
    runs,
    table,
)
from qmodel.learning.signals import Signal
from qmodel.model.model import Duration, Quality, State, Transition
from qmodel.model.readings import decode, misfits
from qmodel.perception.space import Interval
from qmodel.perception.triples import Sense
from qmodel.regions.naming import hull
from qmodel.trace.trace import Trace

_USUAL = 0.15
"""The share of a state's rows that makes a zone one of the state's."""
_PAST = 0.05
"""The share of a state's rows that may lie past a threshold that bounds it."""
_MOSTLY = 0.55
"""The share of a state's rows that must have one trend. With less it is "don't know"."""


def tally(
    trace: Trace,
    state: Ints,
    action: Ints,
    actions: Sequence[str | None],
    readings: Mapping[str, Ints],
) -> tuple[list[State], list[Transition]]:
    """The states, with ids from "0" and no values or labels yet, and the transitions."""
    starts, lengths = runs(changes(state) | trace.first)
    ends = np.minimum(starts + lengths, len(trace) - 1)
    cut_off = trace.first[ends] | (starts + lengths == len(trace))
    last = trace.time[starts + lengths - 1] + trace.step
    stayed = np.where(cut_off, last, trace.time[ends]) - trace.time[starts]
    rows = np.bincount(state)
    began = np.bincount(state[trace.first], minlength=len(rows))
    states = [
        State(
            id=str(number),
            label="",
            values={},
            rows=int(rows[number]),
            visits=len(times),
            starts=int(began[number]),
            duration=_duration(times),
        )
        for number, times in enumerate(grouped(state[starts], stayed))
    ]
    for name, reading in readings.items():
        before = previous(reading, trace.first)
        for number, earlier, now, count in zip(*_count(state, before, reading), strict=True):
            states[number].readings.setdefault(name, []).append((earlier - 1, now, count))

    done = np.flatnonzero((action > 0) & ~trace.first)
    counted = zip(*_count(state[done - 1], action[done], state[done]), strict=True)
    transitions = [
        Transition(source=str(source), target=str(target), action=actions[did], count=count)
        for source, did, target, count in counted
    ]
    timed = ~cut_off & (action[ends] == 0)
    sources, targets = state[starts[timed]], state[ends[timed]]
    edge = joint(sources, targets)
    for at, times in zip(examples(edge), grouped(edge, stayed[timed]), strict=True):
        transitions.append(
            Transition(
                source=str(sources[at]),
                target=str(targets[at]),
                action=None,
                count=len(times),
                duration=_duration(times),
            )
        )
    return states, weighed(transitions)


def weighed(transitions: list[Transition]) -> list[Transition]:
    """The transitions in order, each with its probability, and flagged if seen only once."""
    totals: dict[tuple[str, str | None], int] = defaultdict(int)
    for transition in transitions:
        totals[transition.source, transition.action] += transition.count
    for transition in transitions:
        transition.probability = transition.count / totals[transition.source, transition.action]
        transition.anomaly = transition.count == 1 and not transition.inferred
    return sorted(transitions, key=lambda t: (int(t.source), t.action or "", -t.count))


def qualities(trace: Trace, signal: Signal, state: Ints, own: Bools) -> list[Quality | None]:
    """What the variable is like in each state, judged by the rows that are the state's own."""
    found: list[Quality | None] = []
    for counts in table(state, signal.phase, own + 1e-6):
        shares = counts / counts.sum()
        zones = np.bincount(signal.zone[: len(shares)], shares)
        trends = np.bincount(signal.trend[: len(shares)] + 1, shares)
        usual = np.flatnonzero(zones >= min(_USUAL, zones.max()))
        low, high = signal.zones[usual[0]], signal.zones[usual[-1]]
        if trends.max() < _MOSTLY or (len(usual) > 1 and not signal.sense.window):
            found.append(None)
        else:
            region = (
                hull(low, high) if isinstance(low, Interval) and isinstance(high, Interval) else low
            )
            found.append(Quality(region, int(trends.argmax()) - 1))
    if not signal.measured:
        return found
    values = trace.variables[signal.name]
    starts, lengths = runs(changes(state) | trace.first)
    shown = np.where(own, values, np.nan)
    lows, highs = np.fmin.reduceat(shown, starts), np.fmax.reduceat(shown, starts)
    entered, ends = starts - ~trace.first[starts], starts + lengths - 1
    moved = np.bincount(state[starts], np.nan_to_num(values[ends] - values[entered]))
    took = np.bincount(state[starts], trace.time[ends] - trace.time[entered])
    for number, visits in enumerate(grouped(state[starts], np.arange(len(starts)))):
        visits = visits[np.isfinite(lows[visits])]
        if (quality := found[number]) and len(visits):
            low_end = float(np.quantile(lows[visits], 0.03, method="lower"))
            high_end = float(np.quantile(highs[visits], 0.97, method="higher"))
            rate = float(moved[number] / took[number]) if quality.trend and took[number] else 0.0
            found[number] = replace(quality, low=low_end, high=high_end, rate=rate)
    return found


def narrow(
    states: Sequence[State],
    name: str,
    sense: Sense,
    edges: Sequence[float],
    trace: Trace,
    state: Ints,
    reading: Ints,
) -> None:
    """Bound a variable in each state by the guards' thresholds, and note how long it strays."""
    found = [one.values[name] for one in states]
    regions = [region for region in sense.space if isinstance(region, Interval)]
    if edges:
        counts = table(state, decode(sense, reading)[0] + 1)[:, 1:]
        below = np.cumsum(counts, 1) / np.maximum(counts.sum(1, keepdims=True), 1)
        for number, shares in enumerate(below):
            if (quality := found[number]) and isinstance(span := quality.region, Interval):
                inside = [n for n, region in enumerate(regions) if span.includes(region)]
                share = np.append(0, np.pad(shares, (0, len(regions)), "edge"))
                cuts = [n for n in inside[1:] if regions[n].low in edges]
                low = max([inside[0], *(n for n in cuts if share[n] < _PAST)])
                high = min([inside[-1], *(n - 1 for n in cuts if n > low and 1 - share[n] < _PAST)])
                if (low, high) != (inside[0], inside[-1]):
                    found[number] = replace(quality, region=hull(regions[low], regions[high]))
    misfit = misfits(sense, found)[state, reading] & ~np.isnan(trace.variables[name])
    starts, lengths = runs(changes(misfit) | changes(state) | trace.first)
    slack = np.zeros(len(found), int)
    np.maximum.at(slack, state[starts[misfit[starts]]], lengths[misfit[starts]])
    for one, quality, rows in zip(states, found, slack.tolist(), strict=True):
        one.values[name] = quality and replace(quality, slack=rows)


def _count(*codes: Ints) -> list[list[int]]:
    """The combinations that occur, as one list for each of the codes, and then their counts."""
    numbers = joint(*codes)
    rows = examples(numbers)
    return [*(code[rows].tolist() for code in codes), np.bincount(numbers).tolist()]


def _duration(times: Floats) -> Duration:
    return Duration(
        *(float(f"{time:.9g}") for time in (np.median(times), times.min(), times.max()))
    )
