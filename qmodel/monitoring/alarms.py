"""The ways in which a log can depart from one system of a model. No alarm uses a later row."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import Literal

import numpy as np

from qmodel.arrays import Bools, Ints, changes, examples, joint, runs
from qmodel.model.model import Model, State, System, Transition
from qmodel.model.readings import decode, misfits
from qmodel.monitoring.tracking import Track
from qmodel.perception.space import Value
from qmodel.trace.trace import JOIN, Trace

Kind = Literal["unknown state", "unlikely transition", "no effect", "too long", "broken rule"]
Glimpses = tuple[frozenset[int], ...]
"""The brief states that a system may have been in, for each of a few moments in order."""
UNLIKELY = 0.03
"""The chance of something new, under which something new is a surprise."""
_HORIZON = 100_000
"""The rows after which a fault that is still there is reported again."""


@dataclass
class Alarm:
    kind: Kind
    began: int
    row: int
    """Where it became sure."""
    ended: int
    """The row after its last."""
    variables: frozenset[str]
    """What it is about: all of a system's, since a fault in one upsets the others."""
    system: str | None = None
    state: State | None = None
    """Where the system was, or should have been."""
    target: State | None = None
    action: str | None = None
    seen: tuple[str, Value, int] | None = None
    """The variable that is out of place, its value and its trend."""
    rule: int | None = None
    mended: int = 0
    """The row where what failed was next seen to work."""


class Watch:
    """One system's course through a log."""

    def __init__(self, model: Model, system: System, trace: Trace, track: Track) -> None:
        self.system, self.trace, self.states = system, trace, system.states
        self.moves = model.needs(system)
        self.state, self.sure = track.states[system.name], track.confidence[system.name]
        self.chance, self.readings = track.chances[system.name], track.readings
        self.action, self.names = track.actions[system.name]
        self.senses = {name: model.senses[name] for name in system.variables}
        self.odds = {
            name: misfits(sense, [state.values[name] for state in self.states])
            for name, sense in self.senses.items()
        }
        self.misfit = {
            name: odds[self.state, self.readings[name]] & ~np.isnan(trace.variables[name])
            for name, odds in self.odds.items()
        }
        self.usual = np.array([state.rows / max(state.visits, 1) for state in self.states])
        """The rows of a visit to each state."""
        self.slack = {name: self._slack(name) for name in self.senses}
        lags = [sense.lag + 1 for sense in self.senses.values() if sense.window or sense.margin]
        self.switches = [n for n, s in self.senses.items() if not (s.window or s.margin)]
        glitches = [slack.min() for n, slack in self.slack.items() if not self.senses[n].window]
        self.settle = int(max(min(lags, default=0), min(max(glitches, default=0), 3)))
        """The rows for which the tracker may be in the wrong state, when all is well."""
        place = {state.id: number for number, state in enumerate(self.states)}
        self.ways: dict[tuple[int, str | None], dict[int, int]] = defaultdict(dict)
        for t in system.observed:
            self.ways[place[t.source], t.action][place[t.target]] = t.count

    def alarms(self) -> list[Alarm]:
        return [*self._misplaced(), *self._wrong_turns(), *self._overstays()]

    def _slack(self, name: str) -> Ints:
        """In each state, the rows for which the variable may be out of place."""
        sense = self.senses[name]
        slack = np.array([(q.slack if (q := s.values[name]) else 0) for s in self.states])
        if sense.window or sense.margin:
            # A variable that is out of place for much of a visit does not define the state.
            vague = (slack > self.usual / len(self.senses)) & (slack > 2 * sense.lag)
            slack = np.maximum(slack, np.quantile(slack, 0.8))
            return np.where(vague, len(self.trace), 1.5 * slack + sense.lag + 3).astype(int)
        slack = np.maximum(slack, min(slack.max(), 2))  # A wrong row can fall in any state.
        return np.asarray(slack + (slack + 1) // 2)

    def _alarm(self, kind: Kind, began: int, row: int, ended: int, state: int) -> Alarm:
        variables = frozenset(self.system.variables)
        return Alarm(kind, began, row, ended, variables, self.system.name, self.states[state])

    def _misplaced(self) -> Iterator[Alarm]:
        """A variable that stays where neither the likeliest state nor its sequels ever have it."""
        for name, misfit in self.misfit.items():
            reading = self.readings[name]
            starts, lengths = runs(changes(misfit) | changes(self.state) | self.trace.first)
            slack = self.slack[name][self.state[starts]]
            late = misfit[starts] & (lengths > slack)
            for began, rows, wait in np.column_stack([starts, lengths, slack])[late].tolist():
                row, state = began + wait, int(self.state[began])
                if wait < self.settle and self._fitting(self.switches, row).any():
                    row = began + self.settle  # The tracker may be late in following them.
                    if rows <= self.settle:
                        continue
                value, texts = self.trace.variables[name][row], self.trace.categories.get(name)
                sequels = list(self.ways[state, None])
                if np.isnan(value) or self._fitting(self.senses, row)[sequels].any():
                    continue
                alarm = self._alarm("unknown state", began, row, began + rows, state)
                shown = texts[int(value)] if texts else float(value)
                alarm.seen = name, shown, int(decode(self.senses[name], reading[row])[1])
                unmoved = not self.trace.first[began] and reading[row] == reading[began - 1]
                if self.action[began] and unmoved:
                    alarm.kind, alarm.action = "no effect", self.names[self.action[began]]
                alarm.mended = self._next(state, alarm.ended)
                if sequels:  # A step that went wrong may also end wrongly.
                    over = self.state[row : row + 2 * int(self.usual[state]) + 1] != state
                    alarm.mended = max(alarm.mended, row + int(over.argmax()))
                yield alarm

    def _fitting(self, names: Iterable[str], row: int) -> Bools:
        """Which states these variables' readings fit."""
        return np.asarray(~np.any([self.odds[n][:, self.readings[n][row]] for n in names], 0))

    def _wrong_turns(self) -> Iterator[Alarm]:
        """From one settled state to the next by no way that the model has."""
        starts, lengths = runs(changes(self.state) | self.trace.first | (self.action > 0))
        settled = np.flatnonzero(lengths > self.settle)
        one, other = settled[:-1], settled[1:]
        left, arrived = starts[one] + lengths[one], starts[other]
        known = self.trace.episode[left - 1] == self.trace.episode[arrived]
        known &= self.sure[left - 1] > 0.9
        # There must be a row that was unlikely, and a step of the tracker's that was never seen.
        odd = np.append(0, np.cumsum(self.chance < 0.01))
        # Rather than take such a step, it may hurry through a state whose switches never showed.
        belied = [
            self.misfit[n][starts] & self.misfit[n][starts + lengths - 1] for n in self.switches
        ]
        hurried = np.any(belied, 0) & (lengths <= self.settle)
        new = np.append(0, np.cumsum(hurried | ~self._is_known(starts)))
        known &= (odd[arrived + self.settle + 1] > odd[left]) & (new[other + 1] > new[one + 1])
        is_unlikely = cache(self._is_unlikely)
        for start, stop in np.column_stack([left, arrived])[known].tolist():
            source, target = int(self.state[start - 1]), int(self.state[stop])
            done = tuple(filter(None, self.action[start : stop + 1].tolist()))
            if is_unlikely(source, done, target, self._glimpses(start, stop)):
                kind: Kind = "no effect" if done and source == target else "unlikely transition"
                alarm = self._alarm(kind, start, stop + self.settle, stop + self.settle + 1, source)
                alarm.target = self.states[target]
                alarm.action = JOIN.join(str(self.names[number]) for number in done) or None
                ways = self.ways[source, self.names[done[0] if done else 0]]
                usual = [way for way, count in ways.items() if count > sum(ways.values()) / 4]
                alarm.mended = max((self._next(way, stop) for way in usual), default=0)
                yield alarm

    def _is_known(self, rows: Ints) -> Bools:
        """Whether the tracker's step into each of the rows is a transition of the model."""
        steps = self.state[rows - 1], self.action[rows], self.state[rows]
        kind = joint(*steps)
        listed = np.column_stack(steps)[examples(kind)].tolist()
        return np.array([to in self.ways[of, self.names[done]] for of, done, to in listed])[kind]

    def _glimpses(self, start: int, stop: int) -> Glimpses:
        """Quantities lag, so the tracker may miss a brief state. Its switches still show it."""
        if not self.settle:
            return ()
        rows = slice(max(start - self.settle - 1, 0), stop + self.settle + 1)
        possible = np.tile(self.usual <= 2 * self.settle, (len(self.state[rows]), 1))
        for name in self.switches:
            plain = self.usual >= self.slack[name] + 2
            possible &= ~(plain & self.odds[name].T[self.readings[name][rows]])
        each = (frozenset(np.flatnonzero(states).tolist()) for states in possible)
        return tuple(states for states, _ in groupby(each))

    def _is_unlikely(
        self, source: int, done: tuple[int, ...], target: int, glimpses: Glimpses
    ) -> bool:
        """Whether no way leads there, from states whose ways out are well known."""

        def drift(states: set[int]) -> set[int]:
            for brief in glimpses:
                for _ in range(3):
                    passed = states & (brief | {source})
                    states = states.union(*(self.ways[state, None] for state in passed))
            return states

        if len(done) > 1 and self.settle:
            return False  # Actions that come faster than their effects can be seen.
        reached = {source}
        for action in [self.names[number] for number in done] or [None]:
            reached = drift(reached) if done else reached
            ways = [self.ways[state, action] for state in reached]
            counts = [count for way in ways for count in way.values()]
            tries = sum(counts) if action else self.states[source].visits
            if (counts.count(1) + 0.25) / (tries + 1) > UNLIKELY:
                return False
            reached = set().union(*ways)
        reached = drift(reached)
        if done and self.settle:  # What the action began may have run its course.
            reached = reached.union(*(self.ways[state, None] for state in reached))
        return target not in reached and (bool(done) or target != source)

    def _overstays(self) -> Iterator[Alarm]:
        """A state that time always ends, lasting far longer than it ever did."""
        timed = [t for t in self.moves if t.duration]
        limits = np.array([_limit(s, [t for t in timed if t.source == s.id]) for s in self.states])
        # Where time leads on to a state that looks the same, a visit may end unseen.
        looks = [state.look for state in self.states]
        for place, look in enumerate(looks):
            if any(looks[sequel] == look for sequel in self.ways[place, None]):
                limits[place] = np.inf
        # The tracker may mistake a state for one that looks the same.
        if any(not hidden.actions for hidden in self.system.hidden):
            limits = np.array([limits[[other == look for other in looks]].max() for look in looks])
        limits += (self.settle + 2) * self.trace.step
        time = self.trace.time
        starts, lengths = runs(changes(self.state) | self.trace.first)
        over = time[starts + lengths - 1] - time[starts] > limits[self.state[starts]]
        for start, stop in zip(
            starts[over].tolist(), (starts + lengths)[over].tolist(), strict=True
        ):
            late = time[start:stop] - time[start] > limits[self.state[start]]
            alarm = self._alarm(
                "too long", start, start + int(late.argmax()), stop, self.state[start]
            )
            same = (self.state[starts] == self.state[start]) & (starts > start)
            share = lengths / self.usual[self.state[start]]
            on_time = starts[same & (share > 0.8) & (share < 1.3)]
            alarm.mended = int(on_time[2]) if len(on_time) > 2 else len(time)
            yield alarm

    def _next(self, state: int, row: int) -> int:
        """The first row from `row` on where the system is in the state, and all is in place."""
        ahead = slice(row, row + _HORIZON)
        holds = self.state[ahead] == state
        for name, misfit in self.misfit.items():
            holds &= ~misfit[ahead] | (self.slack[name][state] >= len(self.trace))
        starts, lengths = runs(changes(holds))
        found = starts[holds[starts] & (lengths >= min(self.settle + 1, self.usual[state] / 2))]
        return row + int(found[0] if len(found) else _HORIZON)


def _limit(state: State, exits: list[Transition]) -> float:
    """How long the state may last, given the ways in which time ends it."""
    count, waits = sum(t.count for t in exits), [t.duration for t in exits if t.duration]
    if not state.duration or count < max(3, state.visits / 4) or any(t.when for t in exits):
        return np.inf
    longest, typical = max(wait.longest for wait in waits), max(wait.typical for wait in waits)
    if state.duration.longest > 1.2 * longest:
        return np.inf
    if not typical:
        return 2 * longest
    spread = 1 - state.duration.typical / state.duration.longest
    # A wait for a person or a part has a long tail, and its record soon falls.
    tail = math.pow(longest / typical, 0.6)
    return state.duration.longest * max(1.5 + 3 * spread / math.sqrt(count), tail)
