"""Actions that take a while to show: the change that follows is theirs, and not time's."""

from typing import NamedTuple

import numpy as np

from qmodel.arrays import Bools, Ints, changes, grouped, joint
from qmodel.learning.score import excess
from qmodel.learning.transients import BRIEF, Stretches

_BITS = 8.0
"""The evidence that changes follow an action, and do not just come in their own time."""
_TIMES = 4
"""How many times likelier it must make them, for most of them to be its doing."""
_SHARES, _MARGIN = (0.3, 0.6, 0.9), 1.5
"""The delays that are tried: these quantiles of the waits, each with room for a slower one."""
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
    tried, (starts, _, lengths) = np.flatnonzero(silent), stretches.runs(state)
    exits, rows = np.bincount(states, timed), np.bincount(states, wait)
    for tries in grouped(joint(states[tried], actions[tried]), tried) if timed[tried].any() else ():
        source = states[tries[0]]
        caused = tries[_caused(wait[tries], timed[tries], exits[source], rows[source])]
        if len(caused):
            lasts = np.median(lengths[np.isin(state[starts], states[caused + 1])])
            if np.median(wait[caused]) <= max(_MOMENT, 2 * lag, BRIEF * lasts):
                short[caused] = True
            else:
                long[caused] = actions[caused]
    states = np.where(short, np.roll(states, -1), states)
    return Delayed(states[event], short[event], long[event])


def _caused(wait: Ints, changed: Bools, exits: float, rows: float) -> Bools:
    """Which waits end in a change too soon for chance, in a state with so many exits and rows."""
    caused, most = np.zeros(len(wait), bool), _BITS
    for delay in np.quantile(wait[changed], _SHARES) if changed.sum() > 1 else ():
        within = _MARGIN * (delay + 1)
        hits, exposed = changed & (wait <= within), np.minimum(wait, within).sum()
        # The rate at other times, with half a change added since there may be none.
        expected = exposed * (exits - hits.sum() + 0.5) / (rows - exposed + 1)
        bits = excess(hits.sum(), max(expected, exposed * exits / rows / _TIMES))
        if bits > most and hits.sum() > _TIMES * expected:
            caused, most = hits, bits
    return caused
