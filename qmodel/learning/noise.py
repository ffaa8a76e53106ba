"""A travelling quantity's noise, the window over which its motion shows, and its jumps."""

from typing import NamedTuple

import numpy as np

from qmodel.arrays import Bools, Floats, Ints
from qmodel.model.likelihood import gain, readings
from qmodel.trace.sample import excerpt
from qmodel.trace.trace import Trace

ROWS = 100_000
"""Enough to measure noise on."""
ROUGH = 4
"""The least order of the differences that are taken for noise. They are blind to any cubic."""
FEWEST_WINDOWS = 30
"""Fewer tell a random walk from a smooth motion too seldom."""
SHOWS = 4.0
"""The signal to noise at which a derivative shows. A random walk stays under 2 at any window."""
CLEAR = 50.0
"""The signal to noise that the longest window aims at."""
FASTEST = 0.995
"""The quantile of the changes that stands for the fastest mode. A briefer one goes unseen."""
USUAL = 0.95
"""The quantile above which changes may be jumps, and are clipped."""
JUMP = 6.0
"""How many times the noise, and the changes around it, a change must be to count as a jump."""
MEDIAN_ERROR = 0.6745
"""The median size of a standard normal error."""


class View(NamedTuple):
    """How to look at one derivative of a quantity."""

    noise: float
    """The white noise in each reading that would be as rough."""
    shortest: int
    longest: int
    """The windows, in rows, at which its fastest changes just show and its usual ones are clear."""
    shows: bool


def view(trace: Trace, name: str, order: int) -> View:
    """Double the window until the derivative shows, and extrapolate to where it is clear.

    Noise is measured at that window, so it includes what is correlated, rounded or repeated.
    """
    trace = excerpt(trace, ROWS)
    means = np.where(trace.first, np.nan, readings(trace, [name])[0][name])
    high = max(ROUGH, 2 * order)
    noises: list[float] = []
    ratios: list[float] = []
    while not ratios or ratios[-1] < SHOWS:
        width, rough = 2 ** len(ratios), np.abs(np.diff(means, high))
        signal = np.abs(np.diff(means, order))[(high - order) // 2 :][: len(rough)]
        moving = np.isfinite(rough + signal) & (signal > 0)
        if moving.sum() < (FEWEST_WINDOWS if ratios else 1):
            break
        error = max(np.median(rough[moving]) / MEDIAN_ERROR, np.spacing(signal[moving].max()))
        noises.append(float(error / gain(high, width, 1 / width)))
        ratios.append(usual_size(signal[moving]) / (noises[-1] * gain(order, width, 1 / width)))
        peak = np.quantile(signal[moving], FASTEST) / usual_size(signal[moving])
        means = (means[:-1:2] + means[1::2]) / 2
    if not ratios:
        return View(0.0, 1, 1, False)
    if ratios[-1] < SHOWS:
        halves = int(np.argmax(np.array(ratios) > max(ratios) / 2))
        return View(noises[halves], 2**halves, 2**halves, False)
    shortest, longest = (
        max(round(2 ** (len(ratios) - 1) * (wanted / ratios[-1]) ** (1 / (order + 0.5))), 1)
        for wanted in (CLEAR / SHOWS / peak, CLEAR)
    )
    return View(noises[-1], shortest, longest, True)


def roughness(values: Floats) -> float:
    """The noise from one row to the next."""
    rough = np.abs(np.diff(values, ROUGH))
    return float(np.median(rough)) / MEDIAN_ERROR / gain(ROUGH, 1, 1) if len(rough) else 0.0


def usual_size(sizes: Floats) -> float:
    """Their mean, but for jumps."""
    return float(np.minimum(sizes, np.quantile(sizes, USUAL)).mean())


def find_jumps(trace: Trace, name: str) -> Ints:
    """The rows that a travelling quantity reaches by a jump."""
    values = readings(trace, [name])[0][name]
    return np.flatnonzero(jumps(values, trace.first, view(trace, name, 1).noise))


def jumps(values: Floats, first: Bools, noise: float, order: int = 1) -> Bools:
    """Where the value jumps or, in an equation of a higher order, a derivative below it does."""
    jumped, change = np.zeros(len(values), bool), values
    for level in range(1, order + 1):
        change = np.where(first, 0, np.diff(change, prepend=change[:1]))
        rows = np.flatnonzero(change)  # A repeated reading says nothing of the speed.
        sizes = np.abs(change[rows])
        big = np.flatnonzero(sizes > JUMP * noise * gain(level, 1, 1))
        around = np.median(sizes.take(big[:, None] + np.arange(-2, 3), mode="wrap"), axis=1)
        jumped[rows[big[sizes[big] > JUMP * around]]] = True
    return jumped
