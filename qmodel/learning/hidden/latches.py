"""Hidden state that a program carries: which of two ways it came decides a later branch.

Any number of steps and loops may lie between the two, so no look at the next few events shows it.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from qmodel.arrays import Bools, Ints, examples, grouped, joint, latest, table
from qmodel.learning.hidden.events import TIME, Events
from qmodel.learning.score import saving
from qmodel.learning.states import MOST_MODES

_MOST_WAYS = 4
"""The commonest ways into a state, which are paired."""


def with_latches(events: Events, price: float) -> Ints:
    """The state after each event, split by each latch that pays, while the machine stays small."""
    while events.state.max() < MOST_MODES and (state := _best(events, price)) is not None:
        events = replace(events, state=state)
    return events.state


def _best(events: Events, price: float) -> Ints | None:
    context, source, outcome = events.context, np.roll(events.state, 1), events.outcome
    best, most, leaving = None, 0.0, grouped(source, np.arange(len(events)))
    for value, sets in _latches(events):
        held = np.roll(value, 1)
        if saving(context, held, outcome) <= most + price:
            continue
        saved = np.array([saving(context[at], held[at], outcome[at]) for at in leaving])
        # It is kept only on the way to a branch at which it pays.
        live, onward = saved > price, table(source, events.state, ~sets) > 0
        for _ in live:
            live |= onward @ live
        state = joint(events.state, value * live[events.state])
        net = saved @ live - price * (state.max() - events.state.max())
        if net > most and events.state.max() < state.max() < MOST_MODES:
            best, most = state, net
    return best


def _latches(events: Events) -> Iterator[tuple[Ints, Bools]]:
    """For each two ways into one state: which was last taken, and the events that set that."""
    timed = (events.input == TIME) & ~events.unmoved
    way = joint(events.state, events.before(events.state) * timed)
    passes = np.bincount(way, timed)
    common = np.argsort(-passes, kind="stable")[: np.count_nonzero(passes > 1)]
    for ways in grouped(events.state[examples(way)[common]], common):
        for one, other in combinations(ways[:_MOST_WAYS], 2):
            sets = (way == one) | (way == other) | events.first
            yield (way == other)[latest(sets)] * 1, sets
