"""The states that fell between two snapshots: a smooth variable skips no zone and no trend."""

from collections.abc import Iterator, Sequence
from copy import copy
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from qmodel.arrays import Floats, Ints, changes
from qmodel.learning.signals import Signal
from qmodel.learning.states import MOST_MODES
from qmodel.learning.tally import weighed
from qmodel.model.model import Duration, Quality, State, System, Transition
from qmodel.perception.space import Interval, Region
from qmodel.regions.naming import hull
from qmodel.trace.trace import Trace

_MOST_INFERRED = 6
_ROWS = 100_000
"""The rows that are enough to tell how a quantity steps."""
_LEAP = 2.5
"""So many times its usual step, a quantity has jumped."""
_CORNER = 1.5
"""So many times its usual bend, a turn is a corner."""
_USUAL = 0.02
"""The share of a state's exits under which a shortcut may be a misreading, and adds no state."""


class Place(NamedTuple):
    """Where a variable is in a state: from which zone to which, and its trend."""

    low: int
    high: int
    trend: int


def smoothest(trace: Trace, signals: Sequence[Signal], states: Sequence[State]) -> Signal | None:
    """The travelling variable with the fewest corners, if the states describe it."""

    def roughness(signal: Signal) -> float:
        values = trace.variables[signal.name][:_ROWS]
        return float(
            np.nansum(np.abs(np.diff(values, 2))) / (np.nansum(np.abs(np.diff(values))) or 1)
        )

    def described(signal: Signal) -> bool:
        known = [(quality, s.rows) for s in states if (quality := s.values[signal.name])]
        moves = any(quality.trend for quality, _ in known)
        return moves and sum(rows for _, rows in known) > 0.9 * len(trace)

    rough = {signal: roughness(signal) for signal in signals if signal.travels}
    rough = {s: r for s, r in rough.items() if {1, -1} <= set(s.trend)} or rough  # No meters.
    smooth = [signal for signal in rough if rough[signal] <= 1.3 * min(rough.values())]
    return next(filter(described, smooth), None)


def mend(
    system: System, trace: Trace, lead: Signal, signals: Sequence[Signal], state: Ints
) -> None:
    """Replace each shortcut of time by the path that the lead variable must have taken."""
    mender, steps = _Mender(system, lead, signals), _Steps(trace, lead)
    rows = np.flatnonzero(changes(state) & ~trace.first)
    settled = np.flatnonzero(~changes(state[:_ROWS]) & ~trace.first[:_ROWS])
    for shortcut in sorted(system.transitions, key=lambda t: -t.count):
        start, end = mender.places.get(shortcut.source), mender.places.get(shortcut.target)
        # Where the lead sets off a switch, it turns at a corner.
        guarded = [test.variable for test in shortcut.when] == [lead.name]
        ends = mender.states[shortcut.source], mender.states[shortcut.target]
        guarded &= mender.settings(ends[0]) != mender.settings(ends[1])
        if (
            shortcut.action is None
            and not guarded
            and start
            and end
            and (path := list(_path(start, end)))
        ):
            taken = (state[rows - 1] == int(shortcut.source)) & (
                state[rows] == int(shortcut.target)
            )
            if steps.are_smooth(rows[taken], path, settled[state[settled] == int(shortcut.source)]):
                usual = shortcut.count > 1 and shortcut.probability > _USUAL
                mender.replace(shortcut, path, usual and steps.show(rows[taken], path))
    system.transitions = weighed(system.transitions)


def _path(start: Place, end: Place) -> Iterator[Place]:
    """The places strictly between two, on the shortest way that skips nothing."""
    if start.trend * end.trend < 0 and start.low <= end.high and end.low <= start.high:
        yield Place(max(start.low, end.low), min(start.high, end.high), 0)
        return
    heading = (end.low > start.high) - (end.high < start.low)
    if not heading:
        return
    if start.trend == -heading:
        yield Place(start.low, start.high, 0)
        if end.trend != heading:
            yield Place(start.low, start.high, heading)
    elif end.trend == -heading:
        if start.trend != heading:
            yield Place(end.low, end.high, heading)
        yield Place(end.low, end.high, 0)
    elif not start.trend and not end.trend:
        low, high = (start.high, end.low) if heading > 0 else (end.high, start.low)
        if high - low > 1:
            yield Place(low + 1, high - 1, heading)


class _Steps:
    """What a variable's steps from row to row are usually like while it travels."""

    def __init__(self, trace: Trace, signal: Signal) -> None:
        self.values = trace.variables[signal.name]
        phase = signal.phase[:_ROWS]
        rows = np.flatnonzero((signal.trend[phase] != 0)[1:-1] & ~changes(phase)[2:]) + 1
        self.stride = np.quantile(self._size(rows, 1), 0.95) if len(rows) else 0
        # A step between two rows must stand out from the noise, to say anything of what it skipped.
        self.noisy = _LEAP * signal.sense.tolerance > self.stride * signal.sense.window / 2

    def _size(self, rows: Ints, order: int) -> Floats:
        return np.abs(self._difference(rows, order))

    def _difference(self, rows: Ints, order: int) -> Floats:
        """The first or second difference that ends at each row."""
        near = np.maximum(rows + np.arange(-order, 1)[:, None], 0)
        return np.asarray(np.nan_to_num(np.diff(self.values[near], order, axis=0)[0]))

    def show(self, rows: Ints, path: list[Place]) -> bool:
        """Whether it moved at these rows, if the path has it move, and did not just jitter."""
        moves = any(place.trend for place in path)
        moved = np.median(self._size(rows, 1)) > self.stride / _LEAP
        return not self.noisy and bool(moved or not moves)

    def are_smooth(self, rows: Ints, path: list[Place], before: Ints) -> bool:
        """Whether there is no jump at these rows, and at a mere turn no corner, as of a bounce."""
        step = np.median(np.maximum(self._size(rows, 1), self._size(rows - 1, 1)))
        if step > _LEAP * self.stride:
            return False
        if len(path) > 1 or path[0].trend:
            return True
        corner = np.median(np.maximum(self._size(rows, 2), self._size(rows - 1, 2)))
        # Noise and stairs bend it both ways alike. A force bends it one way, in row after row.
        bend = abs(np.median(self._difference(before, 2))) if len(before) else 0
        return bool(0 < corner <= _CORNER * bend)


class _Mender:
    def __init__(self, system: System, lead: Signal, signals: Sequence[Signal]) -> None:
        self.system, self.lead, self.signals = system, lead, signals
        self.zones = [zone for zone in lead.zones if isinstance(zone, Interval)]
        self.room = min(len(system.states) + _MOST_INFERRED, MOST_MODES + 2)
        self.states = {state.id: state for state in system.states}
        self.edges = {(t.source, t.target): t for t in system.transitions if t.action is None}
        self.places: dict[str, Place] = {}
        for state in system.states:
            if (quality := state.values[lead.name]) and isinstance(
                span := quality.region, Interval
            ):
                inside = [n for n, zone in enumerate(self.zones) if span.includes(zone)]
                self.places[state.id] = Place(inside[0], inside[-1], quality.trend)

    def replace(self, shortcut: Transition, path: list[Place], sure: bool) -> None:
        """Unless it is `sure`, only a path through known states will do."""
        new = sum(not any(self._at(place)) for place in path)
        if len(self.system.states) + len(path) > self.room or (new and not sure):
            return
        source, target = self.states[shortcut.source], self.states[shortcut.target]
        legs = [self._leg(place, source, target) if place.trend else None for place in path]
        # A missing leg may be a state in which the lead is not known. And if the lead is seen to
        # move that way only under other settings, it is likelier that the settings were misread.
        for place, leg in zip(path, legs, strict=True):
            unknown = len(self.places) < len(self.states)
            if place.trend and not leg and (unknown or any(self._at(place))):
                return
        way = [source]
        for number, place in enumerate(path):
            after = next(filter(None, legs[number + 1 :]), target)
            state = legs[number] or self._moment(place, way[-1], after)
            way += [state] * (state is not way[-1] and state is not target)
        if len(way) == 1:
            return
        self.system.transitions.remove(shortcut)
        self._note(self.edges.pop((source.id, target.id)))
        for one, other in pairwise([*way, target]):
            if (one.id, other.id) not in self.edges:
                duration = shortcut.duration if one is source else one.duration
                self.edges[one.id, other.id] = Transition(
                    source=one.id,
                    target=other.id,
                    action=None,
                    count=0,
                    duration=duration or Duration(0, 0, 0),
                    when=shortcut.when if one is source else (),
                    resets=shortcut.resets if one is source else (),
                    inferred=True,
                )
                self.system.transitions.append(self.edges[one.id, other.id])
            edge = self.edges[one.id, other.id]
            self._note(edge)
            edge.count += shortcut.count

    def _note(self, edge: Transition) -> None:
        """Keep a transition as it was seen, before its first change."""
        noted = {(t.source, t.target) for t in self.system.shortcuts}
        if not edge.inferred and (edge.source, edge.target) not in noted:
            self.system.shortcuts.append(copy(edge))

    def _at(self, place: Place) -> Iterator[State]:
        for id_, (low, high, trend) in self.places.items():
            if trend == place.trend and low <= place.high and place.low <= high:
                yield self.states[id_]

    def settings(self, state: State) -> set[tuple[str, Region]]:
        switches = (signal.name for signal in self.signals if not signal.measured)
        return {(name, quality.region) for name in switches if (quality := state.values[name])}

    def _leg(self, place: Place, source: State, target: State) -> State | None:
        """The commonest state that moves this way, with the switches that both ends share."""
        shared = self.settings(source) & self.settings(target)
        fitting = [
            s for s in self._at(place) if s.hidden == source.hidden and shared <= self.settings(s)
        ]
        return max(fitting, key=lambda state: state.rows, default=None)

    def _moment(self, place: Place, before: State, after: State) -> State:
        """The state at this place between two others, made if there is none."""
        for state in self._at(place):
            reached = state.inferred or (before.id, state.id) in self.edges
            if reached and (state.id, after.id) in self.edges:
                return state
        values = {
            signal.name: _between(signal, before.values[signal.name], after.values[signal.name])
            for signal in self.signals
        }
        region = hull(self.zones[place.low], self.zones[place.high])
        values[self.lead.name] = Quality(region, place.trend)
        state = State(
            id=str(len(self.states)),
            label="",
            mode=before.mode,
            values=values,
            hidden=before.hidden,
            inferred=True,
        )
        self.system.states.append(state)
        self.states[state.id], self.places[state.id] = state, place
        return state


def _between(signal: Signal, before: Quality | None, after: Quality | None) -> Quality | None:
    """What another variable is like at that moment: unchanged, or in the zone that it passes."""
    if not (before and after):
        return None
    trend = before.trend if before.trend == after.trend else 0
    if before.region == after.region:
        return Quality(before.region, trend)
    if isinstance(one := before.region, Interval) and isinstance(other := after.region, Interval):
        low, high = sorted((one, other), key=lambda region: region.low)
        gap = Interval(low.high, high.low, not low.high_closed, not high.low_closed)
        if signal.sense.window and gap in signal.zones:
            return Quality(signal.zones[signal.zones.index(gap)], trend)
    return None
