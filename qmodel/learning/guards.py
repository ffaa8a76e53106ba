"""Why each transition happens: the rule that sets it off, and the jumps that it makes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from qmodel.arrays import Bools, Floats, Ints, changes, examples, grouped, joint, runs
from qmodel.learning.flows import find_jumps, fit_resets
from qmodel.learning.grouping import Group
from qmodel.learning.signals import Signal
from qmodel.learning.states import SKEW
from qmodel.model.flow import Flow, Reset
from qmodel.perception.space import Condition, Interval, Space
from qmodel.regions.naming import hull, number
from qmodel.rules.guards import Guard, GuardSearch
from qmodel.trace.trace import ELAPSED, Trace

MOST_SEARCHES = 40
"""For each system, the commonest transitions of time that are explained, and again of actions."""
_NEAR = 0.04
"""The share of a range within which two thresholds are one."""
_FEWEST = 2
"""Anything explains a single occasion."""

Edge = tuple[int, int, int]
"""A source state, an action or 0, and a target state."""


@dataclass
class Causes:
    guards: dict[Edge, Guard] = field(default_factory=dict)
    resets: dict[Edge, tuple[Reset, ...]] = field(default_factory=dict)
    loops: dict[int, Ints] = field(default_factory=dict)
    """For each state with a reset that leaves it as it is, the rows of those resets."""


class Labels(NamedTuple):
    """What each state belongs to."""

    setting: Ints
    """Of the switches or, where there are none, the mode."""
    stage: Ints
    """Its setting, with anything hidden."""
    step: Ints
    """Its mode, with anything hidden."""
    flows: Sequence[Mapping[str, Flow]]


def find_causes(trace: Trace, group: Group, state: Ints, labels: Labels, action: Ints) -> Causes:
    """A change of setting has one guard for all its states. Any other change has its own."""
    finder = _Finder(trace, group, state, labels, action)
    finder.explain_time(labels.step, switching=True)
    if labels.stage.max() < labels.step.max():
        finder.explain_time(labels.stage, switching=True, timers=False)
    if group.mode is None:
        finder.explain_time(np.arange(len(labels.step)), switching=False)
    finder.explain_actions()
    return finder.causes


class _Finder:
    def __init__(
        self, trace: Trace, group: Group, state: Ints, labels: Labels, action: Ints
    ) -> None:
        self.trace, self.state, self.labels, self.action = trace, state, labels, action
        own = [signal.name for signal in group.signals if signal.travels]
        self.anywhere = GuardSearch(trace, list(dict.fromkeys(own + group.causes + group.inputs)))
        self.blocking = GuardSearch(trace, own + group.causes + group.switches)
        self.outside = GuardSearch(trace, group.causes + group.switches)
        self.lawful, self.causes = group.mode is not None, Causes()
        self.jumps = {
            s.name: find_jumps(trace, s.name)
            for s in group.signals
            if s.travels and s.motion and s.motion.hold == 1
        }
        self.reach = SKEW + max(signal.blur for signal in group.signals)

    def explain_time(self, units: Ints, switching: bool, timers: bool = True) -> None:
        """Explain the ends of visits to these sets of states. Only a mode has a timer."""
        trace, state, (setting, _, step, _) = self.trace, self.state, self.labels
        unit = units[state]
        begins = changes(unit) | trace.first
        jumped = self._jumps_within(begins)
        starts, lengths = runs(begins | jumped)
        stops = starts + lengths
        timed = np.flatnonzero(np.append(~trace.first & (self.action == 0), False)[stops])
        old, new = state[stops[timed] - 1], state[stops[timed]]
        wanted = ((setting[old] != setting[new]) == switching) & (step[old] != step[new])
        timed = timed[wanted | jumped[stops[timed]]]
        for visits in commonest(joint(unit[starts[timed]], unit[stops[timed]]), timed):
            alike, at = np.flatnonzero(unit[starts] == unit[starts[visits[0]]]), stops[visits]
            resets = self._resets(at)
            if jumped[at[0]] and not resets:
                continue
            guard = self.anywhere.of_time(starts[alike], stops[alike], np.isin(alike, visits))
            timed_out = [t.region for t in guard.when if t.variable == ELAPSED] if guard else []
            if timed_out and not timers:
                continue
            if any(trace.step in region for region in timed_out):  # A row's wait is no timer.
                guard = None
            for source, target in _ends(state, at, jumped[at[0]]):
                self.causes.resets[source, 0, target] = resets
                self.causes.guards |= {(source, 0, target): guard} if guard else {}
                self.causes.loops |= {source: at} if source == target else {}

    def explain_actions(self) -> None:
        """Where a quantity is left in a state says nothing of an action, unless a switch does."""
        state, action, setting = self.state, self.action, self.labels.setting
        done = np.flatnonzero((action > 0) & ~self.trace.first)
        situation = joint(state[done - 1], action[done])
        outcome = joint(situation, state[done])
        unsure = np.bincount(outcome)[outcome] < np.bincount(situation)[situation]
        open_ = np.flatnonzero(unsure & (state[done] != state[done - 1]))
        for tries in commonest(joint(outcome[open_]), open_) if self.blocking.variables else ():
            rows, row = done[situation == situation[tries[0]]], done[tries[0]]
            search = self.blocking if np.ptp(setting[state[rows]]) else self.outside
            if guard := search.of_action(rows, state[rows] == state[row]):
                self.causes.guards[int(state[row - 1]), int(action[row]), int(state[row])] = guard

    def _jumps_within(self, begins: Bools) -> Bools:
        """Where quantities that follow laws of their own jump, and their mode goes on."""
        jumped = np.zeros(len(begins), bool)
        if self.lawful and self.jumps:
            rows = np.unique(np.concatenate(list(self.jumps.values())))
            rows = rows[np.diff(rows, prepend=-self.reach - 1) > self.reach]
            jumped[rows[~_near(rows, np.flatnonzero(begins), self.reach)]] = True
        return jumped

    def _resets(self, rows: Ints) -> tuple[Reset, ...]:
        """Only exact laws show a jump in a derivative. A jump in a value must be seen."""
        before, after = (self.labels.flows[self.state[rows[0] - back]] for back in (1, 0))
        seen = {n for n, at in self.jumps.items() if _near(rows, at, self.reach).mean() > 0.5}
        after = {name: flow for name, flow in after.items() if self.lawful or name in seen}
        resets = fit_resets(self.trace, before, after, rows)
        return tuple(one for one in resets if one.derivative or one.variable in seen)


def _near(rows: Ints, others: Ints, reach: int) -> Bools:
    """Whether each of the rows is within reach of one of the others."""
    return np.searchsorted(others, rows - reach) < np.searchsorted(others, rows + reach, "right")


def commonest(kinds: Ints, members: Ints) -> list[Ints]:
    found = [some for some in grouped(kinds, members) if len(some) >= _FEWEST]
    return sorted(found, key=len, reverse=True)[:MOST_SEARCHES]


def _ends(state: Ints, rows: Ints, jumps: bool) -> list[tuple[int, int]]:
    """The states that these rows lead from and to. A jump belongs to the usual pair around it."""
    reach = SKEW * jumps
    ends = state[np.maximum(rows - 1 - reach, 0)], state[np.minimum(rows + reach, len(state) - 1)]
    pair = joint(*ends)
    chosen = examples(pair)[[np.bincount(pair).argmax()] if jumps else slice(None)]
    return list(zip(*(end[chosen].tolist() for end in ends), strict=True))


def action_cuts(trace: Trace, signals: Sequence[Signal], action: Ints) -> list[Condition]:
    """The tests on a system's own quantities that tell what an action will do to its switches."""
    rows = np.flatnonzero((action > 0) & ~trace.first)
    switches = [signal.phase for signal in signals if not signal.measured]
    names = [signal.name for signal in signals if signal.travels]
    if not switches or not names or not len(rows):
        return []
    later = np.minimum(rows + SKEW, len(trace) - 1)
    worked = np.any([phase[later] != phase[rows - 1] for phase in switches], 0)
    situation = joint(action[rows], *(phase[rows - 1] for phase in switches))
    search = GuardSearch(trace, names)
    guards = (
        search.of_action(rows[s], worked[s]) for s in commonest(situation, np.arange(len(rows)))
    )
    return [test for guard in guards if guard for test in guard.when]


def thresholds(tests: Iterable[Condition], name: str) -> list[float]:
    """Where these tests cut one variable."""
    regions = (test.region for test in tests if test.variable == name)
    ends = {end for r in regions if isinstance(r, Interval) for end in (r.low, r.high)}
    return sorted(end for end in ends if np.isfinite(end))


def with_cuts(space: Space, cuts: Iterable[float], values: Floats) -> tuple[Space, list[float]]:
    """The space with these cuts, which belong upwards, and those of them that it needed.

    A cut beside a landmark or another of them is not needed. One beside a rule's takes its place.
    """
    near, made = _NEAR * float(np.nanmax(values) - np.nanmin(values)), list[float]()
    regions = [region for region in space if isinstance(region, Interval)]
    for cut in cuts:
        taken = [(r.low, r.high) for r in regions if r.dwell] + [(one, one) for one in made]
        around = [n for n, r in enumerate(regions) if r.low - near <= cut <= r.high + near]
        if around and not any(low - near <= cut <= high + near for low, high in taken):
            mark = Interval(cut, cut, True, False, number(cut))
            halves = hull(regions[around[0]], mark), hull(mark, regions[around[-1]])
            regions[around[0] : around[-1] + 1] = halves
            made.append(cut)
    return (tuple(regions) if made else space), made
