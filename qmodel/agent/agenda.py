"""What is left to try in one machine, and what each try is worth."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qmodel.arrays import Bools, Floats, Ints, changes, examples, grouped, latest, runs
from qmodel.learning.stepwise import counted
from qmodel.planning.iteration import action_values, tries
from qmodel.trace.trace import Trace

DISCOUNT = 0.9
"""What is left of a prize that is one more action or wait away."""
FADE = 0.55
"""What is left of a prize after one more try."""
PUZZLE = 30
"""The most tries that go to an action whose outcomes differ."""
GRACE = 40
"""The tries that may show no new state before any prize fades for that."""
QUIET_ROWS = 250
"""How long a state at rest is watched for something to happen by itself."""


class Deeds(NamedTuple):
    """Each time that one of the listed actions was done, in order."""

    row: Ints
    action: Ints
    until: Ints
    """The last row before the next action or episode."""
    choices: int
    lag: int
    """The rows that an effect takes to begin, and then to be perceived."""
    long: int
    """The rows for which a late effect is awaited."""
    brief: int
    """A state that is over by itself within so many rows is watched, and not interrupted."""

    @classmethod
    def of(cls, trace: Trace, actions: Sequence[str], lag: int, long: int, brief: int) -> "Deeds":
        done = [trace.actions.get(action, np.zeros(0, int)) for action in actions]
        row = np.concatenate([np.zeros(0, int), *done])
        action = np.repeat(np.arange(len(done)), [len(rows) for rows in done])
        order = np.argsort(row, kind="stable")
        order = order[~trace.first[row[order]]]
        breaks = np.append(np.union1d(row, np.flatnonzero(trace.first)), len(trace))
        until = breaks[np.searchsorted(breaks, row[order], "right")] - 1
        return cls(row[order], action[order], until, len(actions), lag, long, brief)


def influence(reading: Ints, first: Bools, deeds: Deeds) -> Floats:
    """For each action, how surely it changes this variable, from 0 to 1.

    One change that chance hardly explains is enough to raise it, and tries that fail to repeat the
    change lower it again. The learner wants more proof, which this is there to get.
    """
    found = np.zeros(deeds.choices)
    changed = changes(reading) & ~first
    so_far, rows = np.cumsum(changed), np.bincount(reading)
    exits = np.bincount(reading[np.flatnonzero(changed) - 1], minlength=len(rows))
    before = reading[deeds.row - 1]
    pair = before.astype(int) * deeds.choices + deeds.action
    for window in (deeds.lag, deeds.long):
        last = np.minimum(deeds.row + window - 1, deeds.until)
        hit, watched = so_far[last] > so_far[deeds.row - 1], last - deeds.row + 1
        if window == deeds.lag:  # What another action mostly does at once is not down to chance.
            sure = hit & (2 * np.bincount(pair, hit) > np.bincount(pair))[pair]
        for one in np.unique(pair[hit]):
            source, action = divmod(one, deeds.choices)
            own = (pair == one) & (hit | (2 * watched >= window))
            done, hits = int(own.sum()), int(hit[own].sum())
            others = max(exits[source] - np.count_nonzero(hit & own | sure & (before == source)), 0)
            chance = watched[own].mean() * (others + 0.1) / rows[source]
            bits = -hits * math.log2(chance) - math.log2(math.comb(done, hits))
            if bits > 3 + math.log2(1 + others):
                found[action] = max(found[action], 0.4, min(1.5 * hits / (done + 1), 1))
            elif hits == done and bits > 0.5 and watched[own].min() == deeds.long:
                found[action] = max(found[action], 0.4)  # Late, but it has never failed yet.
    return found


class Machine(NamedTuple):
    state: Ints
    """In each row."""
    moving: Bools
    """For each state, whether something is rising or falling there."""
    influences: Floats
    """For each action, how surely it changes the machine."""


class Agenda:
    """One machine's tries. Its options are the actions, and after them, waiting."""

    def __init__(self, machine: Machine, first: Bools, deeds: Deeds) -> None:
        state, self.moving, self.influences = machine
        self._start = state[first]
        self.hasty = np.ones(deeds.choices, bool)
        """The actions that were never given time to show a late effect."""
        self.hasty[deeds.action[deeds.until - deeds.row + 1 >= deeds.long]] = False
        self._count(state, deeds, self._time(state, first, deeds))
        self.vain = np.zeros_like(self.tried)
        """The tries on end that changed nothing, since the moves were counted."""

    def _time(self, state: Ints, first: Bools, deeds: Deeds) -> Ints:
        """Note how long the states last. Gives a row of each wait's outcome, in vain or not."""
        starts, lengths = runs(changes(state) | first)
        visited, lag = state[starts], deeds.lag
        caused = first.copy()
        caused[deeds.row[self.influences[deeds.action] > 0]] = True
        timed = np.flatnonzero(starts - latest(caused)[starts] >= lag)
        undisturbed = grouped(visited[timed - 1], lengths[timed - 1], len(self.moving))
        self.lasts = np.array([np.median(stay) if len(stay) else np.inf for stay in undisturbed])
        """The rows that each state lasts when it is left alone."""
        stays = grouped(visited, lengths, len(self.moving))
        self._visits = np.array([len(stay) for stay in stays])
        lasting = [len(stay) < 3 or stay.max() > lag for stay in stays]
        self._lasting = lasting & (self.lasts > deeds.brief)
        """Whether there is time to act in each state."""
        most = np.where(self.moving & (self.lasts < np.inf), np.inf, QUIET_ROWS)
        self.patience = np.minimum(2 * self.lasts + 4 * lag, most)
        """The rows after which a wait has been in vain."""
        self.waste = np.where(self.moving, 1, np.ceil(self.patience / 30))
        """How many tries such a wait counts for. A long one at rest is dear."""
        vain = lengths // self.patience[visited] * self.waste[visited]
        return np.append(starts[timed], np.repeat(starts + 1, vain.astype(int)))

    def _count(self, state: Ints, deeds: Deeds, waits: Ints) -> None:
        """Note what came of each action and wait."""
        row = np.append(deeds.row, waits)
        option = np.append(deeds.action, np.full(len(waits), deeds.choices))
        shown = np.append(np.minimum(deeds.row + deeds.lag - 1, deeds.until), waits)
        moves, _ = counted(state[row - 1], option, state[shown])
        self.tried = tries(moves, len(self.moving), deeds.choices + 1)
        works = self.influences > 0
        self._moves = moves[np.append(works, True)[moves[:, 1]]]
        # More rows always let a learner cut finer, but such states turn out to have been there
        # from early on. One that is really new has its first row late.
        newest = examples(state)[np.flatnonzero(self._lasting & (self._visits > 2))].max(initial=0)
        since = np.bincount(deeds.action[deeds.row > newest], minlength=deeds.choices) * works
        visits, working = self._visits * self._lasting, max(np.count_nonzero(works), 1)
        common = max(visits.sum() ** 2 / max(visits @ visits, 1), 1)  # Rare states hardly count.
        spent = np.maximum(since - GRACE / working, 0) / common
        self._stale = spent.sum() / working
        """The tries that have shown no new state, for each action in each state."""
        self._spent = np.maximum(spent, self._stale - 2)
        """The same for each action, since one that was found late still deserves its turn."""
        usual = np.zeros_like(self.tried)
        np.maximum.at(usual, (moves[:, 0], moves[:, 1]), moves[:, 3])
        self._odd = (self.tried - usual)[:, :-1]
        """The tries whose outcome was not the usual one."""
        unmoved = tries(moves[moves[:, 0] == moves[:, 2]], *self.tried.shape) > 0.8 * self.tried
        self._shows = ((self.tried > 0) & ~unmoved)[:, :-1] & works
        self.prompt = self._shows.any(0) & (self.influences > 0.5)
        """The actions that show their effect at once, where they have one."""
        self.silent = unmoved[:, :-1] & self.prompt
        """Where an action that works elsewhere shows nothing. It may turn something hidden."""

    @property
    def effort(self) -> float:
        """The tries of the actions that work on it."""
        return float(self.tried[:, :-1].sum(0) @ (self.influences > 0))

    def worths(self, state: int) -> Floats:
        """The best prize that each option has or leads on to from here; and last, a reset."""
        prize = self._prizes()
        worths = np.maximum(prize, action_values(self._moves, prize, DISCOUNT))
        here = worths[state] * 0.5 ** self.vain[state]
        return np.append(here, DISCOUNT**3 * worths.max(1)[self._start].mean())

    def _prizes(self) -> Floats:
        acting = np.maximum(self._repeats(), self._hopes()) * self._lasting[:, None]
        # A process is left alone as often as it is interrupted. One whose end is unknown is first.
        waits, working = self.tried[:, -1], max(np.count_nonzero(self.influences), 1)
        again = FADE ** np.maximum(waits / working, self._stale)
        unfinished = np.where(self.moving, 1.1, 0.25) / (1 + 3 * np.maximum(waits, self._stale))
        return np.column_stack([acting, np.where(self.lasts < np.inf, again, unfinished)])

    def _repeats(self) -> Floats:
        """The prizes of the actions that work."""
        tried = np.maximum(self.tried[:, :-1], self._spent)
        # Where outcomes differ, it takes more tries to find what tells them apart. That is most
        # often found at rest, where another action may have turned something hidden.
        suspect = np.where(self.silent.any(1) & ~self.moving, 2.5, 0.75)[:, None]
        left = 1 - np.maximum(tried, 7 * self._spent) / PUZZLE
        puzzle = suspect * (self._odd + 0.9) / (tried + 2) * left
        prize = np.where(self.silent, FADE ** (3 * tried), np.maximum(FADE**tried, puzzle))
        # An effect that is hard to come by must still be seen often enough to be learned.
        rare = self._shows * (1 - (self._shows * tried).sum(0) / 8)
        return np.asarray(self.influences * np.maximum(prize, rare))

    def _hopes(self) -> Floats:
        """Any action gets one try in each state, ever lower on the list.

        None is left under a quarter of an even share, and where episodes begin counts for less.
        """
        done = self.tried[:, :-1].sum(0)
        hope = np.where(4 * done * len(done) < done.sum(), 1, 0.9 / (1 + done))
        place = np.ones(len(self.moving))
        place[self._start] = 0.6
        # Once nothing else is left, it is worth a longer way to a state that often comes up.
        least = np.where((self._stale > 1) & (self._visits > 2), 0.4, 0.24)[:, None]
        hope = np.maximum(np.outer(place, hope), least) * np.where(self.moving, 0.7, 1)[:, None]
        hope *= self.tried[:, :-1] == 0
        hope = np.maximum(hope, 0.17 * np.outer(~self.moving, self.hasty))
        return np.asarray(np.minimum(hope, FADE ** (self._stale - 2)))
