"""A travelling quantity's noise, the window over which its motion shows, and its jumps."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from qmodel.arrays import Bools, Floats, Ints, changes, runs
from qmodel.model.likelihood import gain, readings, smooth
from qmodel.regions.artefacts import without_spikes
from qmodel.regions.motion import SIGMAS, Motion
from qmodel.regions.noise import FEW, SAMPLE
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
LEG = 3
"""The windows that have to fit between two turns. A derivative takes two of them."""
TAKEN = 6
"""The independent errors that a segment takes up: its level, its slope, and its choice of ends."""
MEDIAN_ERROR = 0.6745
"""The median size of a standard normal error."""


class View(NamedTuple):
    """How to look at one derivative of a quantity."""

    noise: float
    """The standard deviation of a reading's error."""
    shortest: int
    longest: int
    """The windows, in rows, at which its fastest changes just show and its usual ones are clear."""
    shows: bool
    memory: float = 0.0
    """The correlation of that error from one row to the next."""
    swings: bool = False
    """Whether it is seen only by its segments. Then its "noise" may be motion that has no law."""


_views: WeakKeyDictionary[Trace, dict[str, list[View]]] = WeakKeyDictionary()
"""Every search and fit on a trace asks for them."""


def view(trace: Trace, name: str, order: int) -> View:
    """Differences find the least noise on any curve, but take a turn in their window for noise.

    So where they need a window that reaches from turn to turn, the segments know better.
    """
    if name not in (known := _views.setdefault(trace, {})):
        seen = _by_differences(trace, name, 1)
        blurred = seen.noise > 0 and (seen.longest > LEG or not seen.shows)
        others = _by_segments(trace, name) if blurred else []
        better = others and (not seen.shows or seen.longest > (LEG - 1) * others[0].longest)
        known[name] = others if better else [seen]
    views = known[name]
    while len(views) < order:
        views.append(_by_differences(trace, name, len(views) + 1))
    return views[order - 1]


def _by_segments(trace: Trace, name: str) -> list[View]:
    """Of the rate and the acceleration, for a quantity that swings by far more than its noise."""
    trace = excerpt(trace, SAMPLE, 1)
    values = without_spikes(readings(trace, [name])[0][name])
    if not np.ptp(values) or not (motion := Motion.of(values, trace.first)).travels:
        return []
    trend, segments = motion.trend(), motion.segments
    moving = np.flatnonzero(trend)
    starts, lengths = runs(changes(trend[moving]))
    if len(starts) < FEW or motion.coarse:
        return []
    begin, end = moving[starts], moving[starts + lengths - 1]
    if np.median(np.abs(segments.at(end) - segments.at(begin))) < 2 * SIGMAS * motion.noise:
        return []
    leg = min(float(np.median(np.diff(begin)[way::2])) for way in (0, 1))  # Up or down.
    widths = np.geomspace(1, max(leg / LEG, 1)).round().astype(int)
    noise, memory = _errors(values, motion)

    def seen(order: int, sizes: Floats) -> View:
        errors = noise * np.array([gain(order, width, 1, memory) for width in widths])
        usual, fastest = usual_size(sizes), np.quantile(sizes, FASTEST)
        shortest, longest = (
            int(widths[errors < most].min(initial=widths[-1]))
            for most in (fastest * SHOWS / CLEAR, usual / CLEAR)
        )
        shows = order == 1 or usual > SHOWS * errors[-1]
        return View(noise, shortest, longest, shows, memory, swings=True)

    slopes = segments.each_row(segments.slope)
    bends = smooth(np.diff(slopes) * ~trace.first[1:], 2, widths[-1], 0)
    return [seen(1, np.abs(slopes[moving])), seen(2, np.abs(bends))]


def _errors(values: Floats, motion: Motion) -> tuple[float, float]:
    """The size and the memory of the errors about the segments, with those of any stairs."""
    steps = np.abs(np.diff(values))
    stairs = float(np.median(steps[steps > 0])) ** 2 / 12 * (motion.hold > 1)
    fresh = float(np.diff(values - motion.segments.fitted()).var()) / 2
    if not fresh:
        return 0.0, 0.0
    # The lines were fitted to the noise too, and took the more of it the longer it remembers.
    independent = motion.segments.length.mean() * fresh / (2 * motion.noise**2 + fresh)
    variance = motion.noise**2 * (1 + min(TAKEN / independent, 2)) + stairs
    return variance**0.5, max(1 - fresh / variance, 0) if variance else 0.0


def _by_differences(trace: Trace, name: str, order: int) -> View:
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
