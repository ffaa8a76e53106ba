"""What is left to try in one machine, and what each try is worth."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qmodel.agent.prospects import prospects, tries
from qmodel.arrays import Bools, Floats, Ints, changes, grouped, latest, runs
from qmodel.systems.fine import counted
from qmodel.trace.trace import Trace

DISCOUNT = 0.9
"""What is left of a prize that is one more action or wait away."""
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

    @classmethod
    def of(cls, trace: Trace, actions: Sequence[str], lag: int, long: int) -> "Deeds":
        done = [trace.actions.get(action, np.zeros(0, int)) for action in actions]
        row = np.concatenate([np.zeros(0, int), *done])
        action = np.repeat(np.arange(len(done)), [len(rows) for rows in done])
        order = np.argsort(row, kind="stable")
        order = order[~trace.first[row[order]]]
        breaks = np.append(np.union1d(row, np.flatnonzero(trace.first)), len(trace))
        until = breaks[np.searchsorted(breaks, row[order], "right")] - 1
        return cls(row[order], action[order], until, len(actions), lag, long)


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
        for one in np.unique(pair[hit]):
            source, action = divmod(one, deeds.choices)
            own = (pair == one) & (hit | (2 * watched >= window))
            done, hits = int(own.sum()), int(hit[own].sum())
            others = max(exits[source] - hits, 0)
            chance = watched[own].mean() * (others + 0.1) / rows[source]
            bits = -hits * math.log2(chance) - math.log2(math.comb(done, hits))
            if bits > 3 + math.log2(1 + others):
                found[action] = max(found[action], hits / (done + 0.5))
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

    def _time(self, state: Ints, first: Bools, deeds: Deeds) -> Ints:
        """Note how long the states last. Gives a row of each wait's outcome, in vain or not."""
        starts, lengths = runs(changes(state) | first)
        visited, lag = state[starts], deeds.lag
        stays = grouped(visited, lengths, len(self.moving))
        self._lasting = np.array([len(stay) < 3 or np.quantile(stay, 0.7) > lag for stay in stays])
        """Whether there is time to act in each state."""
        caused = first.copy()
        caused[deeds.row[self.influences[deeds.action] > 0]] = True
        timed = np.flatnonzero(starts - latest(caused)[starts] >= lag)
        undisturbed = grouped(visited[timed - 1], lengths[timed - 1], len(self.moving))
        self.lasts = np.array([np.median(stay) if len(stay) else np.inf for stay in undisturbed])
        """The rows that each state lasts when it is left alone."""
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
        moves, move = counted(state[row - 1], option, state[shown])
        self.tried = tries(moves, len(self.moving), deeds.choices + 1)
        works = np.append(self.influences > 0, True)[moves[:, 1]]
        self._moves = moves[works]
        late = row > 0.75 * len(state)
        news = works & (np.bincount(move, ~late, len(moves)) == 0)
        self.stable = bool(news.sum() <= 0.05 * np.count_nonzero(late & works[move]) + 1)
        """Whether the last quarter of the trace shows hardly a move that the rest does not."""
        usual = np.zeros_like(self.tried)
        np.maximum.at(usual, (moves[:, 0], moves[:, 1]), moves[:, 3])
        self._doubt = 1 - usual / np.maximum(self.tried, 1)
        unmoved = tries(moves[moves[:, 0] == moves[:, 2]], *self.tried.shape) > 0.8 * self.tried
        self.silent = unmoved[:, :-1] & (self.influences > 0.6)
        """Where an action that works elsewhere shows nothing. It may turn something hidden."""

    @property
    def effort(self) -> float:
        """The tries of the actions that work on it."""
        return float(self.tried[:, :-1].sum(0) @ (self.influences > 0))

    def worths(self, state: int) -> Floats:
        """The best prize that each option has or leads on to from here; and last, a reset."""
        prize = self._prizes()
        worths = np.maximum(prize, prospects(self._moves, prize, DISCOUNT))
        return np.append(worths[state], DISCOUNT**3 * worths.max(1)[self._start].mean())

    def _prizes(self) -> Floats:
        # Where outcomes differ, it takes more tries to find the cut that tells them apart.
        tried = self.tried / (1 + 3 * self._doubt)
        acting = self.influences / (1 + tried[:, :-1])
        # What has done nothing so far gets one try in each state, ever lower on the list, but it
        # is never left under a quarter of an even share.
        done = self.tried[:, :-1].sum(0)
        hope = np.where(4 * done * len(done) < done.sum(), 1, np.maximum(0.9 / (1 + done), 0.19))
        hope = np.outer(np.where(self.moving, 0.7, 1), hope) * (self.tried[:, :-1] == 0)
        hope = np.maximum(hope, 0.17 * np.outer(~self.moving, self.hasty))
        acting = np.maximum(acting, hope) * self._lasting[:, None]
        # A process is left alone as often as it is interrupted. One whose end is unknown is first.
        again = 1 / (1 + tried[:, -1] / max(np.count_nonzero(self.influences), 1))
        unfinished = np.where(self.moving, 1.1, 0.25) / (1 + 3 * self.tried[:, -1])
        return np.column_stack([acting, np.where(self.lasts < np.inf, again, unfinished)])
