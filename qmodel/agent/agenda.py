"""What is left to try in one machine, and what each try is worth."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from qmodel.agent.prospects import prospects, tries
from qmodel.arrays import Bools, Floats, Ints, changes, examples, grouped, joint, latest, runs
from qmodel.trace.trace import Trace

DISCOUNT = 0.9
"""What is left of a prize that is one more action or wait away."""
LONG = 6
"""An action's effect may take so many times the usual lag to show."""
QUIET_ROWS = 250
"""How long a state at rest is watched for something to happen by itself."""


class Deeds(NamedTuple):
    """Each time that one of the listed actions was done, in order."""

    row: Ints
    action: Ints
    until: Ints
    """The last row before the next action or episode."""
    choices: int

    @classmethod
    def of(cls, trace: Trace, actions: Sequence[str]) -> "Deeds":
        done = [trace.actions.get(action, np.zeros(0, int)) for action in actions]
        row = np.concatenate([np.zeros(0, int), *done])
        action = np.repeat(np.arange(len(done)), [len(rows) for rows in done])
        order = np.argsort(row, kind="stable")
        order = order[~trace.first[row[order]]]
        breaks = np.append(np.union1d(row, np.flatnonzero(trace.first)), len(trace))
        until = breaks[np.searchsorted(breaks, row[order], "right")] - 1
        return cls(row[order], action[order], until, len(actions))


def influence(reading: Ints, first: Bools, deeds: Deeds, lag: int) -> Floats:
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
    for window in (lag, LONG * lag):
        last = np.minimum(deeds.row + window - 1, deeds.until)
        hit = so_far[last] > so_far[deeds.row - 1]
        for one in np.unique(pair[hit]):
            (source, action), own = divmod(one, deeds.choices), pair == one
            done, hits = int(own.sum()), int(hit[own].sum())
            others = max(exits[source] - hits, 0)
            chance = np.mean(last[own] - deeds.row[own] + 1) * (others + 0.1) / rows[source]
            bits = -hits * math.log2(chance) - math.log2(math.comb(done, hits))
            if bits > 3 + math.log2(1 + others):
                found[action] = max(found[action], hits / (done + 0.5))
    return found


class Agenda:
    """One machine's tries. Its options are the actions, and after them, waiting."""

    def __init__(
        self,
        state: Ints,
        moving: Bools,
        influences: Floats,
        first: Bools,
        deeds: Deeds,
        lag: int,
    ) -> None:
        self.moving, self.wait, self.lag = moving, deeds.choices, lag
        self.influences = influences
        self.start = state[first]
        starts, lengths = runs(changes(state) | first)

        acted = np.zeros(len(state), bool)
        acted[deeds.row[influences[deeds.action] > 0]] = True
        timed = np.flatnonzero(~first[starts] & (starts - latest(acted | first)[starts] >= lag))
        natural = grouped(state[starts[timed] - 1], lengths[timed - 1], len(moving))
        self.lasts = np.array([np.median(stay) if len(stay) else np.inf for stay in natural])
        """The rows that each state lasts when it is left alone."""

        self.patience = np.where(self.lasts < np.inf, 2 * self.lasts + 4 * lag, QUIET_ROWS)
        self.patience[~moving] = np.minimum(self.patience[~moving], QUIET_ROWS)
        """The rows after which a wait has been in vain."""
        vain = np.repeat(starts, (lengths // self.patience[state[starts]]).astype(int))

        waits = np.append(starts[timed], vain + 1)
        row, option = np.append(deeds.row, waits), np.append(deeds.action, 0 * waits + self.wait)
        outcome = state[np.append(np.minimum(deeds.row + lag - 1, deeds.until), waits)]
        move = joint(state[row - 1], option, outcome)
        at = examples(move)
        self.moves = np.column_stack(
            [state[row[at] - 1], option[at], outcome[at], np.bincount(move)]
        )
        self.tried = tries(self.moves, len(moving), self.wait + 1)
        works = np.append(influences > 0, True)[self.moves[:, 1]]
        self.news = int(row[at][works].max(initial=0))
        """The last row with a move that was not seen before."""
        self.moves = self.moves[works]
        usual = np.zeros_like(self.tried)
        np.maximum.at(usual, tuple(self.moves[:, :2].T), self.moves[:, 3])
        self._doubt = 1 - usual / np.maximum(self.tried, 1)
        stays = self.moves[self.moves[:, 0] == self.moves[:, 2]]
        self.silent = (tries(stays, *self.tried.shape) > 0.8 * self.tried)[:, :-1] & (
            influences > 0.6
        )
        """Where an action that works elsewhere shows nothing. It may turn something hidden."""

    def worths(self, state: int) -> tuple[Floats, Floats, float]:
        """The prize of each option here, that of what it leads on to, and that after a reset."""
        prize = self._prizes()
        ahead = prospects(self.moves, prize, DISCOUNT)
        afresh = np.maximum(prize, ahead).max(1)[self.start].mean()
        return prize[state], ahead[state], DISCOUNT**3 * float(afresh)

    def _prizes(self) -> Floats:
        # Where outcomes differ, it takes more tries to find the cut that tells them apart.
        prize = np.append(self.influences, 1) / (1 + self.tried / (1 + 3 * self._doubt))
        # What has never done anything gets one try in each state, ever lower on the list.
        done = self.tried[:, :-1]
        hope = np.maximum(0.9 / (1 + done.sum(0)), 0.19) * (done == 0)
        prize[:, :-1] = np.maximum(prize[:, :-1], hope * np.where(self.moving, 0.7, 1)[:, None])
        unfinished = np.where(self.moving, 1.1, 0.25) / (1 + 3 * self.tried[:, -1])
        prize[:, -1] = np.where(self.lasts < np.inf, prize[:, -1], unfinished)
        return np.asarray(prize)
