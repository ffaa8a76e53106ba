"""The visible states of a system: which distinctions are worth a state."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from qmodel.arrays import Bools, Floats, Ints, changes, examples, grouped, joint, runs, table
from qmodel.learning.delays import credit_delays
from qmodel.learning.score import conditional_entropy, entropy, reading_price, saving, visit_saving
from qmodel.learning.signals import Signal
from qmodel.learning.transients import Aspect, Stretches, absorb
from qmodel.regions.noise import SAMPLE

SKEW = 2
"""The rows by which signals that change together may be apart in a log."""
MOST_MODES = 28
MOST_STATES = 500
"""For a machine that takes an input in every row, where each combination is plainly a state."""
PROGRAM = 5
"""So many switches in one system are taken to be run by a program."""
_AHEAD = 0.7
"""What the square of the next state's entropy weighs, against a bit about a row's quantities.
A fork or two is what a machine is for, and phases in no order are worse than none."""
_QUANTITY_BITS = 0.25
"""What the first quantity must save in a row to split the modes. More must save the square."""
_FLEETING_BITS = 2.0
"""What it would cost if every visit were over in a row or two."""
_CUT_BITS = 8.0
"""The evidence that an action does another thing on either side of a mark."""
_MOSTLY = 0.7
"""The share of a motion's visits that must go on past a mark, for the mark not to matter."""
_FLASHING = 2.5
"""A flashing lamp changes so many times as often as a program's usual output."""
_SAMPLE = 12_000
"""The stretches on which variables are chosen."""


@dataclass(frozen=True)
class Visible:
    stretches: Stretches
    state: Ints
    own: Bools
    """Whether a stretch shows its state's own values, and is no transient that was given to it."""
    mode: Ints
    """The combination of the discrete variables."""
    waiting: Ints
    """The action whose slow effect is still to come, or 0."""
    measured: list[Signal]
    """The quantities whose phases tell states apart. The others only describe them."""


def find_states(signals: Sequence[Signal], action: Ints, given: Ints | None = None) -> Visible:
    """Combine the discrete variables into modes, then split those by the quantities that pay.

    The modes may also be `given`, for each row.
    """
    stretches = _stretches(signals, action, given)
    sample = stretches.head(_SAMPLE)

    discrete = _switches(sample, [signal for signal in signals if not signal.measured])
    if not discrete and given is None:  # Then the levels of a quantity are the settings.
        stepped = [signal for signal in signals if not signal.travels]
        discrete = sorted(
            stepped, key=lambda signal: -visit_saving(signal.values[:SAMPLE], signal.phase)
        )[:1]
    mode, own = _modes(stretches, discrete)
    if given is not None:
        mode = joint(given[stretches.start])
    quantities = [signal for signal in signals if signal.measured and signal not in discrete]
    measured = _quantities(sample, mode[:_SAMPLE], quantities, len(discrete))
    state = mode
    if measured:
        state, solid = _split(stretches, mode, measured)
        state, own = _join_legs(stretches, state, mode, quantities), own & solid
    lag = max((signal.blur for signal in measured), default=0)
    delayed, credited, waiting = credit_delays(stretches, state, lag)
    mode = mode[examples(state)][delayed]
    return Visible(stretches, joint(delayed, waiting), own & ~credited, mode, waiting, measured)


def unreadable(signals: Sequence[Signal], action: Ints) -> list[Signal]:
    """The switches that the modes of these signals have no room for."""
    switches = [signal for signal in signals if not signal.measured]
    kept = _switches(_stretches(switches, action).head(_SAMPLE), switches)
    return [signal for signal in switches if signal not in kept]


def _stretches(signals: Sequence[Signal], action: Ints, given: Ints | None = None) -> Stretches:
    first = signals[0].first
    begins = first | (action > 0) | (given is not None and changes(given))
    for signal in signals:
        begins[signal.runs[0]] = True
    start, length = runs(begins)
    return Stretches(start, length, first[start], action[start])


def _modes(stretches: Stretches, discrete: Sequence[Signal]) -> tuple[Ints, Bools]:
    aspects = [Aspect(signal.phase[stretches.start], signal.scale) for signal in discrete]
    labels = joint(0 * stretches.start, *(aspect.values for aspect in aspects))
    return absorb(stretches, labels, aspects, None, SKEW)


def _split(stretches: Stretches, mode: Ints, measured: Sequence[Signal]) -> tuple[Ints, Bools]:
    aspects = aspects_of(stretches, mode, measured)
    return absorb(stretches, joint(*(aspect.values for aspect in aspects)), aspects, mode, np.inf)


def aspects_of(stretches: Stretches, mode: Ints, measured: Sequence[Signal]) -> list[Aspect]:
    phases = (
        Aspect(s.phase[stretches.start], s.scale, s.blur, _moves(stretches, s)) for s in measured
    )
    return [Aspect(mode), *phases]


def _moves(stretches: Stretches, signal: Signal) -> tuple[Floats, Floats] | None:
    if not signal.motion or signal.motion.hold > 1 or not signal.blur:
        return None
    ends = np.stack([stretches.start - ~stretches.first, stretches.start + stretches.length - 1])
    measured, fitted = (
        np.diff(at, axis=0)[0] for at in (signal.values[ends], signal.motion.segments.at(ends))
    )
    trend = signal.trend[signal.phase[stretches.start]] * np.isfinite(measured)
    return np.nan_to_num(measured) * trend, fitted * trend


def _join_legs(stretches: Stretches, state: Ints, mode: Ints, signals: Sequence[Signal]) -> Ints:
    """Make one state of two that are the same motion, before and after a mark that it passes."""
    trends = np.array(
        [
            table(state, c.trend[c.phase[stretches.start]] + 1, stretches.length).argmax(1) - 1
            for c in signals
        ]
    )
    kind = joint(mode[examples(state)], *(trends + 1))
    timed = np.flatnonzero(changes(state) & ~stretches.forced)
    done = np.flatnonzero((stretches.action > 0) & ~stretches.first)

    def acts_differently(one: int, other: int) -> bool:
        tries = done[np.isin(state[done - 1], (one, other))]
        return saving(stretches.action[tries], state[tries - 1], mode[tries]) > _CUT_BITS

    merged = np.arange(len(kind))
    for source, targets in enumerate(grouped(state[timed - 1], state[timed])):
        if len(targets) and trends[:, source].any():
            target = np.bincount(targets).argmax()
            alike = kind[source] == kind[target] and np.mean(targets == target) > _MOSTLY
            if alike and not acts_differently(source, int(target)):
                merged[merged == merged[source]] = merged[target]
    return joint(merged[state])


def _switches(sample: Stretches, discrete: list[Signal]) -> list[Signal]:
    """The discrete variables, less flashing lamps and those that make too many modes to read."""
    most = MOST_STATES if np.mean(sample.length * (sample.action > 0) == 1) > 0.9 else MOST_MODES

    def size(chosen: list[Signal]) -> int:
        return int(_modes(sample, chosen)[0].max()) + 1

    if most == MOST_MODES and len(discrete) > PROGRAM:
        usual = float(np.median([len(signal.runs[0]) for signal in discrete]))
        discrete = [signal for signal in discrete if not _flashes(signal, usual)]
    while len(discrete) > 1 and (now := size(discrete)) > most:
        fewer = [[other for other in discrete if other is not signal] for signal in discrete]
        sizes = [size(chosen) for chosen in fewer] if len(discrete) < 40 else []
        if sizes and min(sizes) < now:
            discrete = fewer[int(np.argmin(sizes))]
        else:  # None is to blame alone, so the most restless go.
            calm = sorted(discrete, key=lambda signal: len(signal.runs[0]))
            discrete = calm[: len(calm) * 3 // 4]
    return discrete


def _flashes(signal: Signal, usual: float) -> bool:
    """Whether it goes on and off far more than the `usual` number of times, and evenly."""
    starts, lengths = signal.runs
    even = np.abs(lengths - np.median(lengths)) <= np.median(lengths) // 5
    switch = len(np.unique(signal.phase[starts])) == 2
    return switch and len(starts) > _FLASHING * usual and bool(even.mean() > 2 / 3)


def _program_price(states: int) -> float:
    """A program's states form a chain, so each costs its reader no more than the last."""
    return states / 60 + 10 * (states > MOST_MODES)


def _quantities(
    sample: Stretches, mode: Ints, measured: list[Signal], switches: int
) -> list[Signal]:
    """Add quantities, the best first, while they shorten the description of a row."""
    if not measured:
        return []
    program = switches >= PROGRAM
    # Sensors repeat each other, so their bits add up like errors, and not in full.
    sensors = math.sqrt(len(measured))
    phases = {signal: signal.phase[sample.start] for signal in measured}
    # Beside switches it is enough to know which way a quantity goes. Alone, also where it rests.
    told = {s: (s.trend + 1 if switches else s.gist)[phases[s]] for s in measured}
    # Each rise, fall or rest is one observation, however long, if it lasts long enough to place.
    weights = {
        s: sample.length / np.maximum(sample.spans(told[s]), 4 * (SKEW + s.blur)) for s in measured
    }

    def unexplained(signal: Signal, state: Ints) -> float:
        """A level matters by how far it lies from the others, up to one bit."""
        if signal.travels:
            both = joint(state, told[signal])
            return entropy(both, weights[signal]) - entropy(state, weights[signal])
        return _scatter(signal.levels[phases[signal]], state, sample.length)

    @cache
    def cost(chosen: tuple[Signal, ...]) -> tuple[float, float, float]:
        """The bits for a row and for what comes next, the reader's price, and that of blips."""
        state = _split(sample, mode, chosen)[0]
        bits = sum(unexplained(signal, state) for signal in measured) / sensors
        moved = np.flatnonzero(changes(state) & ~sample.first)
        ahead = conditional_entropy(joint(state[moved - 1], sample.action[moved]), state[moved])
        # Phases that come in no order while the setting stays are not that setting's doing.
        within = moved[~changes(mode)[moved] & (sample.action[moved] == 0)]
        wander = conditional_entropy(state[within - 1], state[within]) if switches else 0
        price = (_program_price if program else reading_price)(int(state.max()) + 1)
        # A state that is over in a row or two cannot be seen, nor acted on.
        fleeting = np.mean(sample.runs(state)[2] <= SKEW)
        bits += _AHEAD * (ahead**2 + 2 * wander**2) + float(fleeting) * (not sample.action.any())
        return bits, price, _FLEETING_BITS * float(fleeting)

    def net(chosen: list[Signal]) -> float:
        """With a price for each quantity, which grows with their number."""
        bits, *prices = cost(tuple(chosen))
        price = sum(prices)
        if len(chosen) == 1 and chosen[0].travels and not program:
            # What the switches drive is the point of a machine, however many states that takes.
            # And what an action drives is let off its own price, which its rivals share.
            price = sum(cost(())[1:]) - _QUANTITY_BITS * bool(sample.action.any()) / sensors
        return bits + price + _QUANTITY_BITS * len(chosen) ** 2

    chosen: list[Signal] = []
    candidates = list(measured)
    while candidates := [
        s for s in candidates if net([*chosen, s]) < net(chosen) or not (chosen or mode.any())
    ]:
        chosen.append(min(candidates, key=lambda signal: sum(cost((*chosen, signal))[:2])))
        candidates.remove(chosen[-1])
    # A later one may tell all that an earlier one did.
    return min([chosen, chosen[1:] or chosen], key=net)


def _scatter(values: Floats, state: Ints, weights: Ints) -> float:
    """The share of the values' variance that the states leave."""
    means = np.bincount(state, values * weights) / np.maximum(np.bincount(state, weights), 1)
    whole = weights @ (values - np.average(values, weights=weights)) ** 2
    return float(weights @ (values - means[state]) ** 2 / (whole or 1))
