"""One system as the planner sees it: what an action does, and what waiting brings."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import product
from typing import NamedTuple, TypeVar

from qmodel.model.model import Model, Quality, State, System, Transition
from qmodel.monitoring.tracking import Chain
from qmodel.perception.space import Condition, Value
from qmodel.planning.goal import Comparison
from qmodel.planning.motion import samples
from qmodel.planning.scale import Scale
from qmodel.trace.trace import JOIN
from qmodel.trace.vocabulary import is_anothers

T = TypeVar("T")

GUESSED = 0.8
"""The trust in what an action did in a state that looks alike, where it was never tried."""
UNTRIED = 0.5
"""With no such state, the chance that it does no harm."""


class Spot(NamedTuple):
    """A state, by its place in the system, and a value for each of the machine's scales."""

    state: int
    values: tuple[Value, ...]


ABSENT = Spot(-1, ())
"""Of a machine that is left out of account."""

Outcomes = dict[Spot, float]
"""The chances may sum to less than 1: the rest is something that was never seen."""


def combined(spreads: Iterable[Mapping[T, float]]) -> dict[tuple[T, ...], float]:
    """The joint chances of independent things."""
    return {
        tuple(thing for thing, _ in choice): chance
        for choice in product(*(spread.items() for spread in spreads))
        if (chance := math.prod(share for _, share in choice))
    }


class Machine:
    def __init__(self, model: Model, system: System, goal: Sequence[Comparison]) -> None:
        self.system, self.states, self._model = system, system.states, model
        self.scales = [
            Scale(model, system, name, tests)
            for name in system.variables
            if (tests := [test for test in goal if test.variable == name])
        ]
        moves = model.needs(system)
        done = {move.action for move in moves if move.action}
        self.actions = sorted(a for a in done if not any(map(is_anothers, a.split(JOIN))))
        """Those in which no other agent had a part."""
        self.chain = Chain(model, system)
        self.places = {state.id: place for place, state in enumerate(self.states)}
        self.exits: dict[tuple[int, str | None], list[Transition]] = defaultdict(list)
        for move in moves:
            self.exits[self.places[move.source], move.action].append(move)
        self.needs = list(dict.fromkeys(test for move in moves for test in move.when))
        self._shares = {test: _share(model, test) for test in self.needs}

    def spots(self, state: int, values: Mapping[str, Value]) -> Outcomes:
        """Where the machine may be in a state, given those of its values that are known."""
        spreads = [
            {values[scale.variable]: 1.0}
            if scale.variable in values
            else scale.values(self.states[state])
            for scale in self.scales
        ]
        return {Spot(state, each): chance for each, chance in combined(spreads).items()}

    def passes(self, spot: Spot) -> bool:
        return all(map(Scale.passes, self.scales, spot.values))

    def holds(self, spot: Spot, test: Condition) -> bool:
        """Whether a test on one of this system's variables does."""
        for scale, value in zip(self.scales, spot.values, strict=True):
            if scale.variable == test.variable:
                return value in test.region
        return _holds(self.states[spot.state], test)

    def sight(self, spot: Spot) -> dict[str, Quality | None]:
        state = self.states[spot.state]
        told = zip(self.scales, spot.values, strict=True)
        qualities = state.values | {s.variable: s.sight(state, value) for s, value in told}
        return {name: q and Quality(q.region, q.trend) for name, q in qualities.items()}

    def part_of(self, action: str) -> str | None:
        """What this system notices of an action that may be several at once."""
        return JOIN.join(a for a in action.split(JOIN) if a in self.chain.actions) or None

    def lag(self, spot: Spot, action: str) -> int:
        """The rows, after an action's own, until the goal's variables have all felt it."""
        source, moves = self.states[spot.state], self.exits.get((spot.state, self.part_of(action)))
        targets = [self.states[self.places[move.target]] for move in moves or () if move.action]
        lags = [scale.motion.lag(source, target) for scale in self.scales for target in targets]
        return round(max([1, *lags])) - 1

    def usual_stay(self, spot: Spot) -> float:
        """Which bounds how late the effect of the action that brought the state may show."""
        duration = self.states[spot.state].duration
        return duration.typical if duration else 0.0

    def longest_wait(self, spot: Spot) -> float:
        """The longest that time was seen to take to end the state, or that a trend would need."""
        state, moves = self.states[spot.state], self.exits.get((spot.state, None), ())
        seen_to_take = (move.duration.longest for move in moves if move.duration)
        return max([0.0, *seen_to_take, *(scale.motion.crossing(state) for scale in self.scales)])

    def act(self, spot: Spot, action: str, holding: Collection[Condition]) -> Outcomes:
        """`holding` are the tests on other systems' variables that hold now."""
        if (part := self.part_of(action)) is None:
            return {spot: 1.0}
        chances, tried = self.chain.moves(part)[spot.state], self.exits.get((spot.state, part))
        if not tried:
            guesses = {int(at): GUESSED * chances[at] for at in (chances > 0.3).nonzero()[0]}
            return self._follow(spot, guesses, True) or {spot: UNTRIED}
        known = sum(chances[at] for at in {self.places[move.target] for move in tried})
        allowed = [move for move in tried if _allowed(move, holding)]
        targets = self._targets([move for move in allowed if self._near(spot, move)] or allowed)
        return self._follow(spot, {at: known * p for at, p in targets.items()}, True) or {spot: 1.0}

    def wait(self, spot: Spot, holding: Collection[Condition]) -> tuple[float, Outcomes] | None:
        """The time until the next change, and that change; None if there will be none."""
        state = self.states[spot.state]
        exits = [move for move in self.exits.get((spot.state, None), ()) if _allowed(move, holding)]
        halts = [move for move in exits if move.when and self._halts(spot, move)]
        if halts:
            exits = halts
        elif onward := self._onward(spot):
            return onward
        if not exits or not _dependable(state, exits):
            return None
        time = sum(move.count * _time(move) for move in exits) / _count(exits)
        if not halts and any(scale.motion.runs_out(state) for scale in self.scales):
            values = zip(self.scales, spot.values, strict=True)
            times, ends = zip(*(scale.motion.finish(state, x) for scale, x in values), strict=True)
            time, spot = max(times), Spot(spot.state, ends)
        return max(time, self._model.step), self._follow(spot, self._targets(exits), False)

    def _onward(self, spot: Spot) -> tuple[float, Outcomes] | None:
        """The next marks of the state's trends, in a race."""
        state = self.states[spot.state]
        ways = []
        for at, scale in enumerate(self.scales):
            if onward := scale.onward(state, spot.values[at]):
                before, after = spot.values[:at], spot.values[at + 1 :]
                marks = {Spot(spot.state, (*before, x, *after)): p for x, p in onward[1].items()}
                ways.append((max(onward[0], self._model.step / 100), marks))
        return race(ways)

    def _near(self, spot: Spot, move: Transition) -> bool:
        source, target = self.states[spot.state], self.states[self.places[move.target]]
        values = zip(self.scales, spot.values, strict=True)
        return all(scale.motion.reaches(source, target, value) for scale, value in values)

    def _halts(self, spot: Spot, move: Transition) -> bool:
        """Whether a transition cuts a trend short, where it is, instead of ending it."""
        source, target = self.states[spot.state], self.states[self.places[move.target]]
        return any(
            old and new and old.trend and new.region == old.region
            for old, new in ((source.values[v], target.values.get(v)) for v in source.values)
        )

    def _targets(self, moves: Sequence[Transition]) -> dict[int, float]:
        """A transition that needs something rare is the likelier when that holds."""
        weights: dict[int, float] = defaultdict(float)
        for move in moves:
            rarity = math.prod(self._shares[test] for test in move.when)
            weights[self.places[move.target]] += move.count / rarity
        total = sum(weights.values())
        return {target: weight / total for target, weight in weights.items()}

    def _follow(self, spot: Spot, targets: Mapping[int, float], acted: bool) -> Outcomes:
        source, outcomes = self.states[spot.state], {}
        for target, chance in targets.items():
            spreads = (
                scale.carry(source, self.states[target], value, acted)
                for scale, value in zip(self.scales, spot.values, strict=True)
            )
            for values, share in combined(spreads).items():
                outcomes[Spot(target, values)] = float(chance * share)
        return outcomes


def race(ways: Sequence[tuple[float, Mapping[T, float]]]) -> tuple[float, dict[T, float]] | None:
    """The first of several changes, each with its usual time: the quicker, the likelier."""
    if not ways:
        return None
    first = 1 / sum(1 / time for time, _ in ways)
    outcomes: dict[T, float] = defaultdict(float)
    for time, ends in ways:
        for end, chance in ends.items():
            if chance:
                outcomes[end] += chance * first / time
    return first, outcomes


def _allowed(move: Transition, holding: Collection[Condition]) -> bool:
    return all(test in holding for test in move.when)


def _time(move: Transition) -> float:
    """A transition with a `when` was mostly seen waiting for that to hold."""
    if move.duration is None:
        return 0.0
    return move.duration.shortest if move.when else move.duration.typical


def _count(moves: Iterable[Transition]) -> int:
    return sum(move.count for move in moves)


def _dependable(state: State, exits: Sequence[Transition]) -> bool:
    """Whether waiting ends a state. Not if it seldom did, while other visits went on far longer."""
    if any(move.when for move in exits) or any(q and q.trend for q in state.values.values()):
        return True
    longest = max(move.duration.longest if move.duration else 0 for move in exits)
    outlasted = state.duration is not None and state.duration.longest > 2 * longest
    return not outlasted or _count(exits) >= state.visits / 3


def _holds(state: State, test: Condition) -> bool:
    if not (quality := state.values.get(test.variable)):
        return False
    values = samples(quality)
    return values[len(values) // 2] in test.region


def _share(model: Model, test: Condition) -> float:
    """Of the rows, those in which a test holds."""
    states = [s for system in model.systems for s in system.states if test.variable in s.values]
    held = sum(state.rows for state in states if _holds(state, test))
    return (held + 1) / (sum(state.rows for state in states) + 1)
