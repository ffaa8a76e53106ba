"""Actions that take a while to show: the change that follows is theirs, and not time's."""

from typing import NamedTuple

import numpy as np

from qmodel.arrays import Bools, Ints, changes, grouped, joint
from qmodel.learning.score import excess
from qmodel.learning.transients import BRIEF, Stretches

_BITS = 8.0
_MOMENT = 5
"""So many rows are never a wait worth a state."""


class Delayed(NamedTuple):
    state: Ints
    """With each short wait given to the state that ends it."""
    credited: Bools
    waiting: Ints
    """In a long wait: the action whose effect is to come. Otherwise 0."""


def credit_delays(stretches: Stretches, state: Ints, lag: int) -> Delayed:
    """Find the waits between an action that shows nothing and the change that it brings on."""
    eventful = stretches.forced | changes(state)
    at, event = np.flatnonzero(eventful), np.cumsum(eventful) - 1
    states, actions = state[at], stretches.action[at]
    wait = np.add.reduceat(stretches.length, at)
    timed = np.append((actions[1:] == 0) & ~stretches.first[at[1:]], False)
    silent = (actions > 0) & ~changes(states) & ~stretches.first[at]
    short, long = np.zeros(len(at), bool), np.zeros(len(at), int)
    if timed[silent].any():
        starts, _, lengths = stretches.runs(state)
        lasts = np.array([np.median(some) for some in grouped(state[starts], lengths)])
        exits, rows = np.bincount(states, timed), np.bincount(states, wait)
        tried = np.flatnonzero(silent)
        for tries in grouped(joint(states[tried], actions[tried]), tried):
            if timed[tries].sum() < 2:
                continue
            source, best, caused = states[tries[0]], _BITS, tries[:0]
            for delay in np.unique(np.quantile(wait[tries][timed[tries]], [0.3, 0.6, 0.9])):
                within = 1.5 * delay + 2
                hits = tries[timed[tries] & (wait[tries] <= within)]
                exposed = np.minimum(wait[tries], within).sum()
                rate = (exits[source] - len(hits) + 0.5) / (rows[source] - exposed + 1)
                bits = excess(len(hits), exposed * max(rate, 0.25 * exits[source] / rows[source]))
                if bits > best * 0.9 and bits > _BITS and len(hits) > 4 * rate * exposed:
                    best, caused = max(best, bits), hits
            if len(caused):
                brief = max(_MOMENT, 2 * lag, BRIEF * np.median(lasts[states[caused + 1]]))
                if np.median(wait[caused]) <= brief:
                    short[caused] = True
                else:
                    long[caused] = actions[caused]
    states = np.where(short, np.roll(states, -1), states)
    return Delayed(states[event], short[event], long[event])
