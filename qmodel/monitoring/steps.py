"""A system's course from state to state: how long each visit lasts, and what comes next."""

import math
from bisect import bisect_right
from collections import defaultdict, deque
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, pairwise

import numpy as np

from qmodel.model import words
from qmodel.model.model import Model, State, System, Transition
from qmodel.monitoring import conditions
from qmodel.monitoring.alarms import Alarm, Kind, Rows, is_settled
from qmodel.monitoring.intake import Intake
from qmodel.monitoring.tracking import Track
from qmodel.trace.trace import JOIN

Glimpses = tuple[frozenset[int], ...]
"""The brief states that a system may have been in, for each of a few moments in order."""
_ODD = 0.01
"""A row that had a smaller chance may have been a wrong turn."""
_SURE = 0.9
"""The tracker must have been so sure of a state for a way out of it to be judged."""
_FITTED = 10
"""Hidden values were fitted to the log, so its rare ways look rarer than a new log's, by this."""
_REMEMBERED = 500
"""Pieces. A system that takes more to settle has lost its way, which other alarms tell."""


@dataclass(slots=True)
class _Piece:
    """Rows with one state and one setting of the switches, and no action but before the first."""

    start: int
    """Counted in the rows that the tracker was given."""
    row: int
    state: int
    action: int
    switches: list[int]
    turn: bool
    """Whether it begins a run: by an action, or a change of state."""
    sure: float
    """How sure the tracker was of the state before."""


class Steps:
    def __init__(self, model: Model, system: System, intake: Intake) -> None:
        self._model, self._system, self._states = model, system, system.states
        self._stays = [conditions.stay(model, state) for state in system.states]
        self._usual, self._settle = (
            conditions.usual_rows(system),
            conditions.settling(model, system),
        )
        self._odds = {
            n: conditions.odds(model, system, n) for n in conditions.switches(model, system)
        }
        self._plain = [self._usual >= conditions.slack(model, system, n) + 2 for n in self._odds]
        place = {state.id: number for number, state in enumerate(system.states)}
        self._ways: dict[tuple[int, str | None], dict[int, int]] = defaultdict(dict)
        for t in system.observed:
            self._ways[place[t.source], t.action][place[t.target]] = t.count
        self._longest, self._rare = self._limits(), _rare(system)
        self._events = all(state.rows < 2 * state.visits for state in system.states if state.rows)
        self._once = self._never_repeated()
        paces = conditions.paces(model, system)
        self._lines, self._paces = [intake.lines[name] for name in paces], list(paces.values())
        self._by_quantities = conditions.told_by_quantities(model, system)
        self._is_unlikely = lru_cache(10_000)(self._judge)
        self._pieces = deque[_Piece](maxlen=_REMEMBERED)
        self._names: list[str | None] = [None]
        self._seen, self._clock, self._sure, self._odd = 0, 0.0, 0.0, -1
        self._run = self._settled = self._visit = _Piece(0, 0, -1, 0, [], True, 0)
        """Where these began: the present run, the last that lasted, and the present visit."""
        self._entered, self._whole, self._overstay = 0.0, False, list[Alarm]()
        self._visits: dict[int, list[tuple[int, int]]] = defaultdict(list)
        """For each state, the end and the start of its latest ordinary visits."""

    def see(self, rows: Rows, track: Track) -> list[Alarm]:
        name, found = self._system.name, list[Alarm]()
        state, sure, first = track.states[name], track.confidence[name], rows.trace.first
        action, self._names = track.actions[name]
        keys = np.array([state, action, first, *(track.readings[n] for n in self._odds)])
        starts = np.zeros(1, int)
        if len(rows) > 1:
            new = (keys[:, 1:] != keys[:, :-1]).any(axis=0) | first[1:] | (action[1:] > 0)
            starts = np.flatnonzero(np.concatenate([[True], new]))
        clock = np.cumsum(np.concatenate([[self._clock], rows.wait]))[1:]
        odd = (np.flatnonzero(track.chances[name] < _ODD) + self._seen).tolist()
        for visits in self._visits.values():
            del visits[:-8]
        listed = starts.tolist()
        for start, stop, (now, done, anew, *switches) in zip(
            listed, [*listed[1:], len(rows)], keys.T[starts].tolist(), strict=True
        ):
            turn = bool(anew or done or now != self._run.state)
            if turn or switches != self._pieces[-1].switches:
                before = float(sure[start - 1]) if start else self._sure
                row = int(rows.number[start])
                piece = _Piece(self._seen + start, row, now, done, switches, turn, before)
                if anew or now != self._run.state:
                    found += self._leave(piece, rows, start, clock[start])
                self._pieces.append(piece)
                self._run = piece if turn else self._run
            at = self._run.start + self._settle - self._seen
            if start <= at < stop:
                count = bisect_right(odd, self._seen + at)
                found += self._arrive(rows, at, odd[count - 1] if count else self._odd)
                self._settled = self._run
            if self._once[now] and start <= (at := self._visit.start + 1 - self._seen) < stop:
                found.append(self._repeated(int(rows.number[at])))
            if clock[stop - 1] - self._entered > self._longest[now] and not self._overstay:
                lasted = clock[start:stop] - self._entered
                lag = (self._settle + 2) * np.maximum(rows.wait[start:stop], self._model.step)
                if (late := lasted > self._longest[now] + lag).any():
                    at = int(late.argmax())
                    self._overstay = [self._too_long(int(rows.number[start + at]), lasted[at])]
                    found += self._overstay
        self._seen, self._clock, self._sure = self._seen + len(rows), clock[-1], sure[-1]
        self._odd = odd[-1] if odd else self._odd
        return [alarm for alarm in found if not self._is_blurred(alarm, rows)]

    def close(self, row: int) -> list[Alarm]:
        """The log is over. In a log of events, so is its last episode."""
        return self._unfinished(row, row) if self._events else []

    def worked(self, state: State, row: int) -> int:
        """Where the last ordinary visit to the state that was over before this row began."""
        visits = self._visits[self._states.index(state)]
        return max((start for end, start in visits if end < row), default=-1)

    def _alarm(self, kind: Kind, began: int, row: int, state: int, seen: str, meant: str) -> Alarm:
        name = self._system.variables[0] if len(self._system.variables) == 1 else self._system.name
        return Alarm(
            kind, began, row, name, seen, meant, row + 1, self._system.name, self._states[state]
        )

    def _is_blurred(self, alarm: Alarm, rows: Rows) -> bool:
        """Whether rounding hides the trends that tell its state from others."""
        if rows.rounding is None or not alarm.state or alarm.state.id not in self._by_quantities:
            return False
        units = rows.rounding[self._lines, np.searchsorted(rows.number, alarm.row)]
        return bool((units > self._paces).any())

    def _never_repeated(self) -> list[bool]:
        """In a log of events, the common states whose event never came twice on end."""
        looks = {state.id: state.look for state in self._states}
        twice = {state.look for state in self._states if state.rows > state.visits}
        twice |= {
            looks[t.source] for t in self._system.observed if looks[t.source] == looks[t.target]
        }
        return [
            self._events
            and not (self._system.actions or state.look in twice)
            and is_settled(0, state.visits)
            and state.visits**2 > self._rare
            for state in self._states
        ]

    def _repeated(self, row: int) -> Alarm:
        state = self._visit.state
        seen, meant = f"{self._label(state)} came twice", self._sequels(state, None)
        return self._alarm("unlikely transition", row, row, state, seen, meant)

    def _label(self, state: int) -> str:
        return f'"{self._states[state].label}"'

    def _leave(self, piece: _Piece, rows: Rows, at: int, clock: float) -> list[Alarm]:
        """End a visit, and begin the next."""
        visit, lasted, found = self._visit, clock - self._entered, []
        for alarm in self._overstay:
            alarm.ended = piece.row
        if anew := bool(rows.trace.first[at]):
            self._pieces.clear()
            if rows.begins[at]:
                found += self._unfinished(piece.row - 1, piece.row) + self._misplaced_start(piece)
        elif piece.start - visit.start >= self._usual[visit.state] / 2:
            self._visits[visit.state].append((piece.row + self._settle, visit.row))
        never = self._stays[visit.state].never
        if never and self._whole and not (anew or piece.action):
            lag = max(rows.wait[at] - self._model.step, 0) * (self._settle + 1)
            if never[0] < lasted < never[1] - lag and piece.start - visit.start > self._settle:
                seen = f"{self._label(visit.state)} lasted {self._time(lasted)}"
                usual = self._states[visit.state].duration
                meant = f"about {self._time(usual.typical)}" if usual else "longer"
                found.append(
                    self._alarm("too short", visit.row, piece.row, visit.state, seen, meant)
                )
        self._visit, self._entered, self._whole, self._overstay = piece, clock, not anew, []
        return found

    def _unfinished(self, last: int, row: int) -> list[Alarm]:
        state = self._visit.state
        if state < 0 or self._stays[state].ends:
            return []
        seen = f"the episode ended in {self._label(state)}"
        return [self._alarm("unfinished", last, row, state, seen, self._sequels(state, None))]

    def _misplaced_start(self, piece: _Piece) -> list[Alarm]:
        if self._stays[piece.state].begins:
            return []
        usual = max(range(len(self._states)), key=lambda state: self._states[state].starts)
        seen, meant = f"the episode began in {self._label(piece.state)}", self._label(usual)
        return [self._alarm("unlikely start", piece.row, piece.row, piece.state, seen, meant)]

    def _time(self, time: float) -> str:
        return words.duration_text(time, self._model.time_unit)

    def _usually(self, state: int) -> str:
        duration = self._states[state].duration
        return words.spread_text(duration, self._model.time_unit) if duration else "longer"

    def _sequels(self, state: int, action: str | None) -> str:
        ways = self._ways[state, action]
        likeliest = sorted(ways, key=lambda way: -ways[way])
        labels = list(dict.fromkeys(map(self._label, likeliest)))
        return words.listed(labels, 2, " or ") or "no change"

    def _too_long(self, row: int, lasted: float) -> Alarm:
        state = self._visit.state
        seen = f"{self._label(state)} has lasted {self._time(lasted)}"
        alarm = self._alarm("too long", self._visit.row, row, state, seen, self._usually(state))
        alarm.ended = None
        return alarm

    def _limits(self) -> list[float]:
        """How long each state may last."""
        exits: dict[str, list[Transition]] = defaultdict(list)
        for t in self._model.needs(self._system):
            exits[t.source] += [t] if t.duration else []
        limits = [
            max(_limit(state, exits[state.id]), conditions.MARGIN * stay.longest)
            for state, stay in zip(self._states, self._stays, strict=True)
        ]
        # Where time leads on to a state that looks the same, a visit may end unseen.
        looks, most = [state.look for state in self._states], dict[object, float]()
        for place, look in enumerate(looks):
            if any(looks[sequel] == look for sequel in self._ways[place, None]):
                limits[place] = math.inf
            most[look] = max(most.get(look, 0), limits[place])
        # The tracker may mistake a state for one that looks the same.
        if any(not hidden.actions for hidden in self._system.hidden):
            return [most[look] for look in looks]
        return limits

    def _arrive(self, rows: Rows, at: int, odd: int) -> list[Alarm]:
        """A run has lasted. Did a way that the model has lead here from the last one that did?"""
        source, target = self._settled.state, self._run.state
        if odd <= self._settled.start or not self._pieces[0].start <= self._settled.start:
            return []
        pieces = [each for each in self._pieces if each.start >= self._settled.start]
        turns = [place for place, each in enumerate(pieces) if each.turn]
        if len(turns) < 2 or (left := pieces[turns[1]]).start > odd or left.sure <= _SURE:
            return []
        # There must be a step of the tracker's that was never seen. Rather than take one, it may
        # hurry through a state whose switches never showed.
        steps = [(pieces[place - 1], pieces[place]) for place in turns[1:]]
        known = all(
            new.state in self._ways[old.state, self._names[new.action]] for old, new in steps
        )
        hurried = any(
            self._belied(new) & self._belied(old) for (_, new), (old, _) in pairwise(steps)
        )
        done = tuple(self._names[new.action] for _, new in steps if new.action)
        if (known and not hurried) or self._states[target].id in self._stays[source].leaps:
            return []
        stride = rows.wait[at] / self._model.step
        if not self._is_unlikely(source, done, target, self._glimpses(left.start, stride)):
            return []
        action, row = JOIN.join(filter(None, done)), int(rows.number[at])
        kind: Kind = "unlikely transition"
        seen = f"from {self._label(source)} to {self._label(target)} "
        seen += f"on {action}" if action else "with no action"
        if done and source == target:
            kind, seen = "no effect", f"{action} changed nothing in {self._label(source)}"
        meant = self._sequels(source, done[0] if done else None)
        alarm = self._alarm(kind, left.row, row, source, seen, meant)
        alarm.target, alarm.lingers = self._states[target], 2 * self._usual[target]
        return [alarm]

    def _belied(self, piece: _Piece) -> set[int]:
        """The switches that are at odds with its state."""
        tables = zip(self._odds.values(), piece.switches, strict=True)
        return {n for n, (odds, reading) in enumerate(tables) if odds[piece.state, reading]}

    def _glimpses(self, start: int, stride: float) -> Glimpses:
        """Quantities lag, so the tracker may miss a brief state. Its switches still show it.

        A log with a slower clock, `stride` rows for one, may miss it altogether.
        """
        unseen = self._usual <= 2 * stride if stride >= 2 and self._model.limits.even else False
        if not self._settle and unseen is False:
            return ()
        pieces, each = list(self._pieces), []
        since = bisect_right(pieces, start - self._settle - 1, key=lambda piece: piece.start)
        for piece in pieces[max(since - 1, 0) :]:
            possible = self._usual <= 2 * self._settle * max(stride, 1)
            for odds, plain, now in zip(
                self._odds.values(), self._plain, piece.switches, strict=True
            ):
                possible &= ~(plain & odds[:, now])
            each.append(frozenset(np.flatnonzero(possible | unseen).tolist()))
        return tuple(states for states, _ in groupby(each))

    def _judge(
        self, source: int, done: tuple[str | None, ...], target: int, glimpses: Glimpses
    ) -> bool:
        """Whether no way leads there, from states whose ways out are well known."""

        def drift(states: set[int]) -> set[int]:
            for brief in glimpses:
                for _ in range(3):
                    passed = states & (brief | {source})
                    states = states.union(*(self._ways[state, None] for state in passed))
            return states

        if not done and self._states[source].visits * self._states[target].visits <= self._rare:
            return False
        if len(done) > 1 and self._settle:
            return False  # Actions that come faster than their effects can be seen.
        reached = {source}
        for action in done or [None]:
            reached = drift(reached) if done else reached
            ways = [self._ways[state, action] for state in reached]
            counts = [count for way in ways for count in way.values()]
            tries = sum(counts) if action else self._states[source].visits
            if not is_settled(counts.count(1), tries):
                return False
            reached = set().union(*ways)
        reached = drift(reached)
        if done and self._settle:  # What the action began may have run its course.
            reached = reached.union(*(self._ways[state, None] for state in reached))
        return target not in reached and (bool(done) or target != source)


def _rare(system: System) -> float:
    """The product of two states' visits up to which a new way between them is to be expected.

    Each way that was seen once would have been a false alarm, had its part of the log been held
    out. The limit lets all of them pass but one, short of the ways between the commonest states.
    """
    visits = {state.id: state.visits for state in system.states}
    once = (t for t in system.observed if t.count == 1 and not t.action)
    products = sorted([-1, -1, *(visits[t.source] * visits[t.target] for t in once)])
    return min(_FITTED * products[-2], max(visits.values()) ** 2 / 10)


def _limit(state: State, exits: list[Transition]) -> float:
    """How long the state may last, given the ways in which time ends it."""
    count, waits = sum(t.count for t in exits), [t.duration for t in exits if t.duration]
    if not state.duration or count < max(3, state.visits / 4) or any(t.when for t in exits):
        return math.inf
    longest, typical = max(wait.longest for wait in waits), max(wait.typical for wait in waits)
    if state.duration.longest > 1.2 * longest:
        return math.inf
    if not typical:
        return 2 * longest
    spread = 1 - state.duration.typical / state.duration.longest
    # A wait for a person or a part has a long tail, and its record soon falls.
    tail = math.pow(longest / typical, 0.6)
    return state.duration.longest * max(conditions.MARGIN + 3 * spread / math.sqrt(count), tail)
