"""The states that fell between two snapshots: a smooth variable skips no zone and no trend."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from qmodel.arrays import Ints, changes
from qmodel.perception.space import Interval
from qmodel.systems.course import Course
from qmodel.systems.model import Duration, Quality, State, System, Transition
from qmodel.systems.tally import weighed
from qmodel.trace.trace import Trace

Phase = tuple[int, int]
"""A zone and a trend."""
_MOST_INFERRED = 6


def mend(system: System, trace: Trace, courses: Sequence[Course], state: Ints) -> None:
    """Replace each shortcut of time by the path that the smoothest variable must have taken."""
    smooth = [_Smooth(trace, course, system.states) for course in courses if course.sense.window]
    smooth = [one for one in smooth if len(one.phases) > 0.7 * len(system.states)]
    if not smooth:
        return
    lead = min(smooth, key=lambda one: one.roughness)
    rows = np.flatnonzero(changes(state) & ~trace.first)
    mender = _Mender(system, lead, courses)
    for shortcut in sorted(system.transitions, key=lambda t: -t.count):
        ends = lead.phases.get(shortcut.source), lead.phases.get(shortcut.target)
        if shortcut.action is None and ends[0] and ends[1] and (path := [*_path(*ends)]):  # type: ignore[arg-type]
            at = rows[
                (state[rows - 1] == int(shortcut.source)) & (state[rows] == int(shortcut.target))
            ]
            if lead.passes_smoothly(at, turning=len(path) == 1 and path[0][1] == 0):
                mender.replace(shortcut, path)
    system.transitions = weighed(system.transitions)


def _path(start: Phase, end: Phase) -> Iterator[Phase]:
    """The phases strictly between two, on the shortest way that skips nothing."""
    (zone, trend), (goal, arrival) = start, end
    heading = int(np.sign(goal - zone)) or arrival
    if trend and heading == -trend:
        yield zone, 0
        if goal != zone:
            yield zone, heading
    for passed in range(zone + heading, goal, heading) if goal != zone else ():
        yield passed, heading
    if goal != zone and arrival == -heading:
        yield goal, heading
        yield goal, 0


class _Smooth:
    """A variable that travels, and what its usual steps are like."""

    def __init__(self, trace: Trace, course: Course, states: Sequence[State]) -> None:
        self.course, self.values = course, trace.variables[course.name]
        self.phases: dict[str, Phase] = {
            state.id: (course.zones.index(quality.region), quality.trend)
            for state in states
            if (quality := state.values[course.name]) and quality.region in course.zones
        }
        moving = course.trend[course.phase[:100_000]] != 0
        rows = np.flatnonzero(moving[1:-1] & ~changes(course.phase[: len(moving)])[2:]) + 1
        steps, bends = self._steps(rows), self._bends(rows)
        self.stride = float(np.quantile(steps, 0.95)) if len(rows) else 0.0
        self.bend = float(np.median(bends)) if len(rows) else 0.0
        everywhere = np.arange(1, len(moving) - 1)
        self.roughness = self._bends(everywhere).sum() / (self._steps(everywhere).sum() + 1e-300)

    def _steps(self, rows: Ints) -> Ints:
        return np.nan_to_num(np.abs(self.values[rows] - self.values[rows - 1]))  # type: ignore[no-any-return]

    def _bends(self, rows: Ints) -> Ints:
        rows = np.clip(rows, 1, len(self.values) - 2)
        bends = self.values[rows + 1] - 2 * self.values[rows] + self.values[rows - 1]
        return np.nan_to_num(np.abs(bends))  # type: ignore[no-any-return]

    def passes_smoothly(self, rows: Ints, turning: bool) -> bool:
        """Whether there is no jump at these rows, and at a turn no corner, as of a bounce."""
        near = [np.clip(rows + shift, 1, len(self.values) - 1) for shift in (-2, -1, 0)]
        if np.median(np.max([self._steps(at) for at in near], 0)) > 2.5 * self.stride:
            return False
        if not turning:
            return True
        corner = np.median(np.max([self._bends(at) for at in near[1:]], 0))
        return self.course.sense.smoothing == 1 and 0 < corner <= 1.6 * self.bend


class _Mender:
    def __init__(self, system: System, lead: _Smooth, courses: Sequence[Course]) -> None:
        self.system, self.lead, self.courses = system, lead, courses
        self.states = {state.id: state for state in system.states}
        self.edges = {(t.source, t.target): t for t in system.transitions if t.action is None}

    def replace(self, shortcut: Transition, path: list[Phase]) -> None:
        if sum(state.inferred for state in self.system.states) + len(path) > _MOST_INFERRED:
            return
        source, target = self.states[shortcut.source], self.states[shortcut.target]
        zones = self.lead.course.zones
        # A leg of the way may be a known state. A moment, such as a turn, is one only in place.
        known = [
            self._leg(phase, source, target) if phase[1] and not zones[phase[0]].dwell else None  # type: ignore[attr-defined]
            for phase in path
        ]
        way = [source]
        for place, phase in enumerate(path):
            after = next((state for state in known[place + 1 :] if state), target)
            way.append(known[place] or self._moment(phase, way[-1], after))
        self.system.transitions.remove(shortcut)
        self.system.shortcuts.append(shortcut)
        del self.edges[source.id, target.id]
        for one, other in pairwise([*way, target]):
            edge = self.edges.get((one.id, other.id))
            if edge is None:
                instant = Duration(0, 0, 0) if one.inferred else one.duration
                edge = self.edges[one.id, other.id] = Transition(
                    source=one.id,
                    target=other.id,
                    action=None,
                    count=0,
                    duration=shortcut.duration if one is source else instant,
                    when=shortcut.when if one is source else (),
                    inferred=True,
                )
                self.system.transitions.append(edge)
            edge.count += shortcut.count * edge.inferred

    def _leg(self, phase: Phase, source: State, target: State) -> State | None:
        """The commonest state in this phase that has what both ends of the shortcut share."""
        shared = {
            course.name: _plain(source.values[course.name])
            for course in self.courses
            if not course.measured
            and _plain(source.values[course.name]) == _plain(target.values[course.name])
        }
        fitting = [
            state
            for state in self._in(phase)
            if state.hidden == source.hidden
            and all(_plain(state.values[name]) == value for name, value in shared.items())
        ]
        return max(fitting, key=lambda state: state.rows, default=None)

    def _in(self, phase: Phase) -> list[State]:
        return [self.states[id_] for id_, other in self.lead.phases.items() if other == phase]

    def _moment(self, phase: Phase, before: State, after: State) -> State:
        """The state in this phase between two others, made if there is none."""
        for state in self._in(phase):
            if (before.id, state.id) in self.edges and (state.id, after.id) in self.edges:
                return state
        values = {
            c.name: _between(c, before.values[c.name], after.values[c.name]) for c in self.courses
        }
        values[self.lead.course.name] = Quality(self.lead.course.zones[phase[0]], phase[1])
        state = State(
            id=str(len(self.states)), label="", values=values, hidden=before.hidden, inferred=True
        )
        self.system.states.append(state)
        self.states[state.id], self.lead.phases[state.id] = state, phase
        return state


def _plain(quality: Quality | None) -> Quality | None:
    return quality and Quality(quality.region, quality.trend)


def _between(course: Course, before: Quality | None, after: Quality | None) -> Quality | None:
    """What another variable is like at that moment: unchanged, or in the zone that it passes."""
    if not (before and after):
        return None
    if before.region == after.region:
        return Quality(before.region, before.trend if before.trend == after.trend else 0)
    if course.sense.window and before.region in course.zones and after.region in course.zones:
        low, high = sorted(course.zones.index(quality.region) for quality in (before, after))
        if high - low == 2 and isinstance(middle := course.zones[low + 1], Interval):
            return Quality(middle, before.trend if before.trend == after.trend else 0)
    return None
