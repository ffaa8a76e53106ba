"""One system as it is played: where it is, and what moves it on."""

import math
from collections.abc import Collection, Iterable, Sequence
from functools import cache

from qmodel.model.automaton import (
    ROUNDING,
    Automaton,
    Exit,
    Location,
    Setting,
    likeliest_setting,
)
from qmodel.model.integration import Layout, Step, Test, Values
from qmodel.model.model import State
from qmodel.perception.space import Categories, Interval, Region
from qmodel.trace.trace import JOIN

_HALVINGS = 10
"""They place a crossing to a thousandth of a step."""


class Player:
    """All players share one list of values, and each writes only its `played` variables."""

    def __init__(self, automaton: Automaton, layout: Layout, values: Values, step: float) -> None:
        self.automaton, self.layout, self.values, self.step = automaton, layout, values, step
        self.played = frozenset[str]()
        self.location = automaton.locations[0]
        self.untried: set[str] = set()
        """The actions that were done where the model does not know what they do."""
        self._tests, self._steps = cache(layout.test), cache(self._compile)
        self._given: list[tuple[str, int]] = []
        """The switches that are not played, and their places."""
        self._shown: list[float] = []
        self._guards: list[tuple[Test, Exit]] = []
        self._due: tuple[float, Exit] | None = None
        self._mode_began = self._began = 0.0

    def begin(
        self, state: State | None, known: Collection[str], began: float, mode_began: float
    ) -> None:
        """Start in this state, or else as like the usual start as the `known` variables allow."""
        automaton = self.automaton
        self.played = frozenset(automaton.system.variables).difference(known)
        self._given = [(n, self.layout.place[n]) for n in automaton.switches if n in known]
        usual = max(automaton.states.values(), key=lambda state: state.starts)
        self.location = automaton.location[(state or usual).id]
        if not state or self._conflicts(self.location):
            self.location = self._settle(self.location.setting, (), self.played)
        self._began, self._mode_began, self._due = began, mode_began, None

    def play(self, names: Iterable[str]) -> None:
        """From now on, these of its variables are its own to write."""
        self.played = frozenset(names).intersection(self.automaton.system.variables)
        switches = self.automaton.switches
        self._given = [(n, self.layout.place[n]) for n in switches if n not in self.played]
        self._prepare()

    def tick(self, time: float, wait: float, action: str | None) -> None:
        """The step of length `wait` that ends at `time`, with the action at its start."""
        values = self.values
        if action:
            self._do(action, time)
        if self._due and time - wait / 2 >= self._due[0]:
            self._fire(self._due[1], time)
        if self._given and self._shown != [values[at] for _, at in self._given]:
            self._follow(time)
        if self._due or not self._guards:
            self._flow(values, wait)
            return
        before = values.copy()
        self._flow(values, wait)
        clocks = time - self._mode_began + ROUNDING * wait, time - self._began
        for holds, exit_ in self._guards:
            if holds(values, *clocks):
                if exit_.delay > self.step / 2:
                    # A row stands for the step that led to it, so the change is a step earlier.
                    self._due = time + exit_.delay - self.step, exit_
                    return
                left = 0.0
                # A switch shows in the row of its cause, and moves nothing until the next.
                if exit_.target.levels == self.location.levels:
                    left = wait - self._crossing(before, holds, clocks, wait)
                self._fire(exit_, time)
                if left:
                    self._flow(values, left)
                return

    def _crossing(self, before: Values, holds: Test, clocks: Sequence[float], wait: float) -> float:
        """Go back to the moment of this step at which the guard came true, and give its time."""
        early, late = 0.0, 0.0 if holds(before, *clocks) else wait
        for _ in range(_HALVINGS if late else 0):
            self._flow(trial := before.copy(), middle := (early + late) / 2)
            early, late = (early, middle) if holds(trial, *clocks) else (middle, late)
        self.values[:] = before
        self._flow(self.values, late)
        return late

    def _fire(self, exit_: Exit, time: float) -> None:
        """Of the exits with this guard, take the one that the quantities fit."""
        rivals = [each for _, each in self._guards if each.when == exit_.when] or [exit_]
        self._take(min(rivals, key=lambda each: self._misfit(each.target, _jumps(each))), time)

    def _do(self, action: str, time: float) -> None:
        automaton, here = self.automaton, self.location
        exits = automaton.outcomes.get(action, [])
        alike = [e for e in exits if automaton.location[e.source.id].setting == here.setting]
        if alike:
            self._act(alike, time)
        elif JOIN in action:
            for single in action.split(JOIN):
                self._do(single, time)
        elif exits and not self._generalise(exits, time):
            self.untried.add(action)

    def _act(self, exits: list[Exit], time: float) -> None:
        """The likeliest outcome, from the state that is most like the present."""
        quantities, located = self._quantities(()), self.automaton.location
        ranks = [
            (
                self._conflicts(each.target),
                not self._holds(each, time),
                located[each.source.id] is not self.location,
                self.automaton.distance(each.source, quantities),
            )
            for each in exits
        ]
        least = min(ranks)
        exits = [each for each, rank in zip(exits, ranks, strict=True) if rank == least]
        if least[1]:
            return
        setting = likeliest_setting([each for each in exits if each.when] or exits)
        exits = [each for each in exits if each.target.setting == setting]
        self._move(self._settle(setting, exits), exits, time)

    def _generalise(self, exits: list[Exit], time: float) -> bool:
        """Change the switches as the action does in the nearest setting where it was tried."""
        here, located = self.location.setting, self.automaton.location
        tried = [(located[each.source.id].setting, each) for each in exits]
        nearest = min((old for old, _ in tried), key=lambda old: _differences(old, here))
        new = likeliest_setting(each for old, each in tried if old == nearest)
        setting = here | {name: value for name, value in new.items() if value != nearest[name]}
        if known := any(each.setting == setting for each in self.automaton.locations):
            self._move(self._settle(setting, ()), (), time)
        return known

    def _follow(self, time: float) -> None:
        """A given switch has changed, and the location must agree with it."""
        if self._conflicts(self.location):
            every = [e for exits in self.automaton.outcomes.values() for e in exits]
            exits = [e for e in every if self.automaton.location[e.source.id] is self.location]
            exits = [e for e in exits + self.location.guarded if not self._conflicts(e.target)]
            setting = likeliest_setting(exits) if exits else self.location.setting
            self._move(self._settle(setting, exits), exits, time)
        self._prepare()

    def _settle(
        self, setting: Setting, exits: Sequence[Exit], unknown: Collection[str] = ()
    ) -> Location:
        """The location that best fits the given switches, the setting, and the quantities."""

        def rank(location: Location) -> tuple[float, ...]:
            into = [each for each in exits if each.target is location]
            return (
                self._misfit(location, {*unknown, *(_jumps(into[0]) if into else ())}),
                not any(each.when for each in into),
                -sum(each.count for each in into),
                location is not self.location,
                -sum(state.rows for state in location.states),
            )

        every = self.automaton.locations
        ranks = [(self._conflicts(each), _differences(each.setting, setting)) for each in every]
        least = min(ranks)
        return min((each for each, r in zip(every, ranks, strict=True) if r == least), key=rank)

    def _move(self, location: Location, exits: Sequence[Exit], time: float) -> None:
        exit_ = next((each for each in exits if each.target is location), None)
        if exit_ and (location is not self.location or _jumps(exit_)):
            self._take(exit_, time)
        elif location is not self.location:
            self._enter(location, time)

    def _take(self, exit_: Exit, time: float) -> None:
        values, place = self.values, self.layout.place
        for reset in exit_.resets:
            self._mode_began, at = time, place.get(reset.variable, 0) + reset.derivative
            if reset.variable in self.played:
                value = reset.gain * values[at] + reset.offset
                values[at] = value if math.isfinite(value) else values[at]
        for name in exit_.lands.keys() & self.played:
            values[place[name]] = exit_.lands[name]
        self._enter(exit_.target, time)

    def _enter(self, location: Location, time: float) -> None:
        if location.mode != self.location.mode:
            self._mode_began = time
        self.location, self._began, self._due = location, time, None
        self._prepare()

    def _prepare(self) -> None:
        location, layout = self.location, self.layout
        for name in location.levels.keys() & self.played:
            level = location.levels[name]
            code = layout.categories[name].index(level) if isinstance(level, str) else level
            self.values[layout.place[name]] = code
        self._flow = self._steps(location, self.played)
        self._shown = [self.values[at] for _, at in self._given]
        least = self._conflicts(location)
        open_ = (each for each in location.guarded if self._conflicts(each.target) <= least)
        self._guards = [(self._tests(each.when), each) for each in open_]

    def _compile(self, location: Location, played: frozenset[str]) -> Step:
        flows = {name: flow for name, flow in location.flows.items() if name in played}
        return self.layout.step(flows, {n: self.automaton.bounds(n, f) for n, f in flows.items()})

    def _holds(self, exit_: Exit, time: float) -> bool:
        return self._tests(exit_.when)(self.values, time - self._mode_began, time - self._began)

    def _conflicts(self, location: Location) -> float:
        """How far the given switches are from the location's."""
        if not self._given:
            return 0
        return sum(self._off(n, location.setting[n], self.values[at]) for n, at in self._given)

    def _off(self, name: str, region: Region | int | None, value: float) -> float:
        if isinstance(region, Categories):
            return self.layout.categories[name][int(value)] not in region
        if isinstance(region, Interval):
            return max(region.low - value, value - region.high, 0) / self.automaton.spans[name]
        return 0

    def _quantities(self, unknown: Collection[str]) -> dict[str, float]:
        names = (name for name in self.automaton.quantities if name not in unknown)
        return {name: self.values[self.layout.place[name]] for name in names}

    def _misfit(self, location: Location, unknown: Collection[str]) -> float:
        quantities = self._quantities(unknown)
        return min(self.automaton.distance(s, quantities, self.step) for s in location.states)


def _jumps(exit_: Exit) -> set[str]:
    return {*exit_.lands, *(reset.variable for reset in exit_.resets)}


def _differences(one: Setting, other: Setting) -> int:
    return sum(value != other[name] for name, value in one.items())
