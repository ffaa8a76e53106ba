"""The hidden mechanisms that are tried first: toggles, dials, latches and counters."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from qmodel.arrays import Bools, Ints, joint, walk
from qmodel.learning.hidden.events import START, Events
from qmodel.learning.score import plain_length, refined_length

MOST_VALUES = 8
_MOST_PAIRED = 5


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
        size, turners = steps.shape[1], (steps != np.arange(steps.shape[1])).any(1)
        turned = turners[events.input]
        value = np.append(0, walk(steps.T, events.input[turned], 0))[np.cumsum(turned)]
        turns = np.cumsum(turned & ~events.first)
        if turns[-1] < 3 * size - 2:
            continue
        options = []
        for window in (0 * turns, turns // (12 if size < 5 else 24)):
            local = joint(window[unsure], context)
            if (key := local.tobytes()) not in plain:
                plain[key] = plain_length(local, outcome)
            saved = plain[key] - refined_length(local, value[unsure], outcome)
            saved -= price_of(steps)
            options.append(
                Guess(saved, steps, value, window == np.bincount(window[unsure]).argmax())
            )
        found.append(max(options, key=lambda guess: guess.saved))
    return sorted(found, key=lambda guess: -guess.saved)


def colourings(events: Events, drivers: Sequence[Bools]) -> Iterator[Guess]:
    """Toggles that most visible states give away, for actions that only sometimes show.

    The states get two colours, so that the action's moves change the colour and all others keep
    it. Unlike a count of presses, that stays in step when an action fails.
    """
    before, size = np.roll(events.state, 1), int(events.state.max()) + 1
    moved = ~events.unmoved & ~events.first
    shown = [(moved[done := driver[events.input]].sum(), done.sum(), driver) for driver in drivers]
    partly = [(moves, driver) for moves, uses, driver in shown if 3 < moves < 0.85 * uses]
    for _, driver in sorted(partly, key=lambda pair: -pair[0])[: 2 * (size < 100)]:
        ties, signs = np.zeros((size, size)), np.where(driver[events.input], -1, 1)
        np.add.at(ties, (before[moved], events.state[moved]), signs[moved])
        colour = np.linalg.eigh(ties + ties.T)[1][:, -1] > 0
        steps = np.where(driver[:, None], [1, 0], [0, 1])
        yield Guess(0, steps, colour[events.state] * 1, np.ones(len(events), bool))


def price_of(steps: Ints) -> float:
    """The bits that a mechanism costs beyond a toggle: for more values, and more inputs."""
    effects = steps[START + 1 :]
    turning = (effects != np.arange(steps.shape[1])).any(1)
    return 2.5 * (steps.shape[1] - 2) + 6 * math.log2(max(np.count_nonzero(turning), 1))


def _mechanisms(events: Events, drivers: Sequence[Bools]) -> Iterator[Ints]:
    def mechanism(size: int, *effects: tuple[Bools, Ints | int]) -> Ints:
        steps = np.tile(np.arange(size), (len(drivers[0]), 1))
        for driver, effect in effects:
            steps[driver] = effect
        steps[START] = 0
        return steps

    def shows(driver: Bools) -> float:
        done = driver[events.input]
        return float(np.count_nonzero(~events.unmoved[done]) / (done.sum() + 1))

    drivers = [driver for driver in drivers if driver[events.input].sum() > 2]
    for driver in drivers:
        for size in range(2, MOST_VALUES + 1):
            yield mechanism(size, (driver, np.roll(np.arange(size), -1)))
    # Two actions may work one mechanism. Those that show least are the likeliest to.
    for one, other in combinations(sorted(drivers, key=shows)[:_MOST_PAIRED], 2):
        for size in (2, 3, 4):
            up, down = np.arange(size) + 1, np.arange(size) - 1
            top = np.minimum(up, size - 1)
            yield mechanism(size, (one, up % size), (other, down % size))
            yield mechanism(size, (one, top), (other, np.maximum(down, 0)))
            for counts, clears in ((one, other), (other, one)):
                yield mechanism(size, (counts, up % size if size == 2 else top), (clears, 0))
