"""The hidden mechanisms that are tried first: toggles, dials, latches and counters."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from qmodel.arrays import Bools, Ints, joint, walk
from qmodel.learning.hidden.events import START, Events
from qmodel.learning.score import plain_length, refined_length
from qmodel.learning.states import MOST_MODES

_MOST_VALUES, SHORT_CYCLE = 8, 4
"""Of a mechanism that one action works, and of one that two do."""
_MOST_PAIRED = 5
"""The actions that are tried in pairs."""
_TURNS = 16
"""A count of so many turns is more often in step than not, if one in 25 fails."""
_VALUE_BITS, _INPUT_BITS = 2.5, 6.0
"""The prices of a third or further value, and of twice as many inputs that turn it."""


class Guess(NamedTuple):
    saved: float
    steps: Ints
    """For each input and value, the next value."""
    value: Ints
    """After each event, if no action ever failed."""
    trusted: Bools
    """The events in which `value` is most likely to be in step with the truth."""


def guesses(events: Events, context: Ints, unsure: Bools, drivers: Sequence[Bools]) -> list[Guess]:
    """Each mechanism, best first, by what it saves on the `unsure` events.

    One failed action puts a count out of step for good, so it is also judged in short windows.
    """
    found = []
    context, outcome = context[unsure], events.state[unsure]
    plain: dict[bytes, float] = {}
    for steps in _mechanisms(events, drivers):
        turned = _turners(steps)[events.input]
        value = np.append(0, walk(steps.T, events.input[turned], 0))[np.cumsum(turned)]
        turns, options = np.cumsum(turned & ~events.first), []
        for window in (0 * turns, turns // _TURNS):
            local = joint(window[unsure], context)
            if (key := local.tobytes()) not in plain:
                plain[key] = plain_length(local, outcome)
            saved = plain[key] - refined_length(local, value[unsure], outcome) - price_of(steps)
            trusted = window == np.bincount(window[unsure]).argmax()
            options.append(Guess(saved, steps, value, trusted))
        found.append(max(options, key=lambda guess: guess.saved))
    return sorted(found, key=lambda guess: -guess.saved)


def colourings(events: Events, drivers: Sequence[Bools]) -> Iterator[Guess]:
    """Toggles that most visible states give away, for actions that only sometimes show.

    The states get two colours, so that the action's moves change the colour and all others keep
    it. Unlike a count of presses, that stays in step when an action fails.
    """
    before, size = np.roll(events.state, 1), int(events.state.max()) + 1
    moved = ~events.unmoved & ~events.first
    showing = [driver for driver in drivers if driver[events.input[moved]].any()]
    for driver in showing[-_MOST_PAIRED:] if size <= MOST_MODES else ():
        ties, signs = np.zeros((size, size)), np.where(driver[events.input], -1, 1)
        np.add.at(ties, (before[moved], events.state[moved]), signs[moved])
        colour = np.linalg.eigh(ties + ties.T)[1][:, -1] > 0
        steps = np.where(driver[:, None], [1, 0], [0, 1])
        yield Guess(0, steps, colour[events.state] * 1, np.ones(len(events), bool))


def price_of(steps: Ints) -> float:
    """The bits that a mechanism costs beyond a toggle."""
    inputs = max(np.count_nonzero(_turners(steps)[START + 1 :]), 1)
    return _VALUE_BITS * (steps.shape[1] - 2) + _INPUT_BITS * math.log2(inputs)


def _turners(steps: Ints) -> Bools:
    return np.asarray((steps != np.arange(steps.shape[1])).any(1))


def _mechanisms(events: Events, drivers: Sequence[Bools]) -> Iterator[Ints]:
    def mechanism(size: int, *effects: tuple[Bools, Ints | int]) -> Ints:
        steps = np.tile(np.arange(size), (len(drivers[0]), 1))
        for driver, effect in effects:
            steps[driver] = effect
        steps[START] = 0
        return steps

    for driver in drivers:
        # A cycle shows only once it has gone round twice.
        for size in range(2, min(_MOST_VALUES, driver[events.input].sum() // 2) + 1):
            yield mechanism(size, (driver, np.roll(np.arange(size), -1)))
    # Two actions may work one mechanism. Those that show least, which come first, are likeliest to.
    for one, other in combinations(drivers[:_MOST_PAIRED], 2):
        for size in range(2, SHORT_CYCLE + 1):
            up, down = np.arange(size) + 1, np.arange(size) - 1
            top = np.minimum(up, size - 1)
            yield mechanism(size, (one, up % size), (other, down % size))
            yield mechanism(size, (one, top), (other, np.maximum(down, 0)))
            for counts, clears in ((one, other), (other, one)):
                yield mechanism(size, (counts, up % size if size == 2 else top), (clears, 0))
