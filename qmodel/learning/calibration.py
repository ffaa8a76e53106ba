"""How to perceive a variable: the window and tolerance that show its trends and not its noise."""

import math
from dataclasses import replace

import numpy as np

from qmodel.arrays import Bools, Floats, Ints, changes, filled, runs
from qmodel.model.readings import dwells
from qmodel.perception.space import Interval, Space
from qmodel.perception.triples import Perceiver, Sense, sticky
from qmodel.regions.dwell import codes
from qmodel.regions.levels import noisy_levels
from qmodel.regions.noise import noise, quantum, spread
from qmodel.trace.trace import Trace

LEVELS = 16
"""A variable's pace is timed as it crosses so many levels of its range."""
_ROWS = 60_000
"""Enough to judge all but a slow variable."""
_MOST_RESTS = 6


def is_discrete(trace: Trace, name: str) -> bool:
    values = trace.variables[name]
    return name in trace.categories or codes(values) is not None or bool(noisy_levels(values))


def calibrate(trace: Trace, name: str, space: Space) -> Sense:
    """The sense that suits the variable, in this quantity space."""
    if is_discrete(trace, name):
        return Sense(space)
    values, first = trace.variables[name], trace.first
    values = filled(values, np.isfinite(values))
    sigma, sample = noise(values, first), spread(values)
    low, high = np.quantile(sample, [0.001, 0.999])
    sense = Sense(space, margin=min(2 * sigma, 0.7 * _depth(space, sample)))
    step = max((high - low) / LEVELS, 6 * sigma, quantum(values))
    if name in trace.controls or not step:
        return sense
    for rows in (_ROWS, 8 * _ROWS, len(values)):  # A slow variable needs more of the log.
        ticks, moves = _ticks((values[:rows] - low) / step, first[:rows])
        if len(ticks) > 200 or rows >= len(values):
            break
    values, first = values[:rows], first[:rows]
    onward = (moves[1:] * moves[:-1] > 0) & (np.diff(np.cumsum(first)[ticks]) == 0)
    if not onward.any() or onward.mean() < 0.4:
        return sense  # It jumps, and does not travel.
    sense = replace(sense, space=_without_stairs(space))
    pace = step / float(np.quantile((np.diff(ticks) / np.abs(moves[1:]))[onward], 0.8))
    begins, counts = runs(changes(np.sign(moves)))
    leg = float(np.average(np.abs(np.add.reduceat(moves, begins)), weights=counts)) * step / pace

    # The window must be long enough for that pace to show through noise, or between updates.
    window = max(math.ceil((9.5 * sigma / pace) ** (2 / 3)), _hold(values))
    while True:
        smoothing = window if sigma else 1
        tolerance = max(4.5 * sigma * (2 / smoothing) ** 0.5, pace * window / 20)
        sense = replace(sense, window=window, smoothing=smoothing, tolerance=tolerance)
        if 8 * window > leg or not _flickers(sense, values, first, ticks):
            return sense
        window, sigma = 2 * window, max(1.2 * sigma, pace * window / 8)


def _depth(space: Space, values: Floats) -> float:
    """The least that a rest lies inside its band. With a wider margin it would never be entered."""
    depths = [math.inf]
    for band in (region for region in space if isinstance(region, Interval) and region.dwell):
        if len(inside := values[(band.low <= values) & (values <= band.high)]):
            depths += [np.median(inside) - band.low, band.high - np.median(inside)]
    return float(min(depths))


def _without_stairs(space: Space) -> Space:
    """Of many landmarks only the outermost are rests: a state for each stair would say nothing."""
    marks = [region for region in space if isinstance(region, Interval) and region.dwell]
    stairs = {mark: replace(mark, dwell=False) for mark in marks[1:-1] if len(marks) > _MOST_RESTS}
    return tuple(stairs.get(r, r) if isinstance(r, Interval) else r for r in space)


def _ticks(scaled: Floats, first: Bools) -> tuple[Ints, Ints]:
    """The rows where the values reach a new whole number, and how many they moved by."""
    below = np.floor(scaled).astype(np.int32)
    level = sticky(below, below, np.ceil(scaled).astype(np.int32), first, below[0])
    ticks = np.flatnonzero(changes(level) & ~first)
    return ticks, level[ticks] - level[ticks - 1]


def _hold(values: Floats) -> int:
    """The rows for which a count, or a sampled signal, may stand still while on its way."""
    steps = np.diff(values)
    moved = np.flatnonzero(steps)
    gaps = np.diff(moved)[steps[moved[1:]] * steps[moved[:-1]] > 0]
    if not len(gaps):
        return 1
    longest = float(np.quantile(gaps[gaps <= 4 * np.median(gaps)], 0.9))
    return 1 if longest <= 1 else math.ceil(1.5 * longest)


def _flickers(sense: Sense, values: Floats, first: Bools, ticks: Ints) -> bool:
    """Whether many of this sense's trends are over within its own window, and lead nowhere."""
    region, trend, _ = Perceiver(sense).scan(values, first)
    starts, lengths = runs(changes(np.where(dwells(sense)[region], 0, trend)))
    idle = np.searchsorted(ticks, starts) == np.searchsorted(ticks, starts + lengths)
    return bool(np.mean(idle & (lengths <= sense.window + 1)) > 0.4)
