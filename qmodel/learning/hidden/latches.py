"""Hidden state that a program carries: which of two ways it came decides a later branch.

Any number of steps and loops may lie between the two, so no look at the next few events shows it.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from qmodel.arrays import Bools, Ints, examples, grouped, joint, latest, table
from qmodel.learning.hidden.events import TIME, Events
from qmodel.learning.score import plain_length, refined_length
from qmodel.learning.states import MOST_MODES

_FEWEST_PASSES = 4
_MOST_WAYS = 4
_STATE_BITS = 8.0


def with_latches(events: Events, outcome: Ints) -> Ints:
    """The state after each event, split by each latch that pays, while the machine stays small."""
    while events.state.max() < MOST_MODES and (state := _best(events, outcome)) is not None:
        events = replace(events, state=state)
    return events.state


def _best(events: Events, outcome: Ints) -> Ints | None:
    context, source = events.context, np.roll(events.state, 1)
    best, most, plain = None, 0.0, plain_length(context, outcome)
    for value, sets in _latches(events):
        held = np.roll(value, 1)
        if (saved := plain - refined_length(context, held, outcome)) <= most + _STATE_BITS:
            continue
        leaving = grouped(source, np.arange(len(events)))
        live = np.array([_decides(context[at], held[at], outcome[at]) for at in leaving])
        # It is worth keeping only on the way to a branch that it decides.
        onward = table(source, events.state, ~sets) > 0
        for _ in live:
            live |= onward @ live
        state = joint(events.state, value * live[events.state])
        cost = _STATE_BITS * (state.max() - events.state.max())
        if 0 < cost < saved - most and state.max() < MOST_MODES:
            best, most = state, saved - cost
    return best


def _decides(context: Ints, held: Ints, outcome: Ints) -> bool:
    """Whether the latch all but settles a branch. A mere leaning is the trace of some quantity."""
    return refined_length(context, held, outcome) < plain_length(context, outcome) / 4 - 1


def _latches(events: Events) -> Iterator[tuple[Ints, Bools]]:
    """For each two ways into one state: which was last taken, and the events that set that."""
    timed = (events.input == TIME) & ~events.unmoved
    way = joint(events.state, events.before(events.state) * timed)
    passes = np.bincount(way, timed)
    common = np.argsort(-passes, kind="stable")[: np.count_nonzero(passes >= _FEWEST_PASSES)]
    for ways in grouped(events.state[examples(way)[common]], common):
        for one, other in combinations(ways[:_MOST_WAYS], 2):
            sets = (way == one) | (way == other) | events.first
            yield (way == other)[latest(sets)] * 1, sets
