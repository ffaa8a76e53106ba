"""What kind of variable each column is, and its landmarks: where it stays, again and again."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from weakref import WeakKeyDictionary

import numpy as np

from qmodel.arrays import Bools, Floats, Ints, changes, grouped
from qmodel.perception.space import Categories, Interval, Space
from qmodel.perception.triples import Sense
from qmodel.regions.artefacts import sentinels, turn, without_spikes
from qmodel.regions.codes import codes, is_rounded
from qmodel.regions.informative import accumulates
from qmodel.regions.levels import WIDEST, crowds, level_edges
from qmodel.regions.motion import RESOLUTION, SIGMAS, Motion
from qmodel.regions.naming import band, cover, point
from qmodel.regions.noise import FEW, quantum, spaced, spread
from qmodel.trace.timing import evened
from qmodel.trace.trace import Trace

_STAYS = 2000
"""The rests that are enough to tell the landmarks."""
_STEPS = 3.1
"""Rests within three of a quantity's least steps are at one landmark."""
_PASSING = 0.004
"""With less than this share of the time, a level between two others is only the way between."""
_BULK = 0.003, 0.997
"""The quantiles of its values that a landmark holds."""


@dataclass(frozen=True, eq=False)
class Profile:
    sense: Sense
    """Its space has the landmarks. Nothing is yet said of trends."""
    motion: Motion | None = None
    """Of a quantity, over the evenly timed rows. A switch, a code or a category has none."""

    @property
    def landmarks(self) -> list[Interval]:
        return [r for r in self.sense.space if isinstance(r, Interval) and r.dwell]


_profiles: WeakKeyDictionary[Trace, dict[str, Profile]] = WeakKeyDictionary()
"""Both the rule search and the learner ask for them."""


def dwell_space(trace: Trace, name: str) -> Space:
    """The variable's landmarks and the intervals around them, or its categories."""
    return profile(trace, name).sense.space


def profile(trace: Trace, name: str) -> Profile:
    known = _profiles.setdefault(trace, {})
    if name not in known:
        known[name] = _profile(evened(trace)[0], name)
    return known[name]


def _profile(trace: Trace, name: str) -> Profile:
    if name in trace.categories:
        return Profile(Sense(tuple(Categories((text,), text) for text in trace.categories[name])))
    values = trace.variables[name].astype(float, copy=False)
    levels = codes(values)
    if levels is not None and not is_rounded(levels, np.searchsorted(levels, values), trace.acted):
        return Profile(Sense(cover(map(point, levels.tolist()))))
    sense = Sense((), sentinels=sentinels(values))
    sense = replace(sense, turn=turn(sense.clean(values)))
    values = without_spikes(sense.clean(values))
    if not np.ptp(values):
        return Profile(replace(sense, space=cover([point(float(values[0]))])))
    motion = Motion.of(values, trace.first)
    marks = _rests(values, motion) if motion.travels else _levels(values, motion, trace.acted)
    return Profile(replace(sense, space=cover(_apart(marks))), motion)


def _levels(values: Floats, motion: Motion, acted: Bools) -> list[Interval]:
    """A band for each of the levels that a quantity jumps among."""
    rows = spaced(len(values))
    edges = level_edges(values[rows], RESOLUTION * motion.range)
    place = np.searchsorted(edges, values)
    centres = np.array([np.median(some) for some in grouped(place[rows], values[rows])])
    scatter = np.abs(values[rows] - centres[place[rows]]).mean()
    if (
        not len(edges)
        or 2 * SIGMAS * scatter > np.diff(centres).min()
        or (is_rounded(centres, place, acted))
    ):  # Single rows do not tell the levels apart, and the means of segments may.
        means = motion.segments.each_row(motion.segments.mean)
        edges = level_edges(means[rows], max(RESOLUTION * motion.range, motion.noise / 3))
        if len(edges) > 1:  # One step may hide in the noise. A stair of such steps is a drift.
            edges = level_edges(means[rows], max(RESOLUTION * motion.range, motion.noise))
        place = np.searchsorted(edges, means)
    if not len(edges):
        return []
    bounds = pairwise([-math.inf, *edges.tolist(), math.inf])
    held = grouped(place[rows], values[rows])
    bands = [_band(some, motion, *ends) for some, ends in zip(held, bounds, strict=True)]
    lasts = [len(some) > _PASSING * len(rows) for some in held]
    between = zip(bands[1:-1], lasts[1:-1], strict=True)
    return [
        bands[0],
        *(one for one, kept in between if kept and _is_narrow(one, motion)),
        bands[-1],
    ]


def _rests(values: Floats, motion: Motion) -> list[Interval]:
    """A band or a point for each place where a travelling quantity comes to rest."""
    segments, resolution = motion.segments, max(motion.resolution, motion.noise / 2)
    at = np.flatnonzero(motion.rests & (segments.length > max(2, 2 * motion.hold)))
    if len(at) > FEW and accumulates(values):
        return []  # A meter never comes back to where it stood.
    # A stay may settle or wobble in several segments, and its longest one stands for it.
    rise = np.diff(segments.mean, prepend=0)
    leaps = np.maximum(np.abs(motion.jump), np.abs(rise)) > SIGMAS * max(
        motion.noise, motion.resolution
    )
    stay = np.cumsum(~motion.rests | leaps | motion.begins)[at]
    longest = np.lexsort((-segments.length[at], stay))
    rests, at = at, at[longest[changes(stay)]]
    times = segments.length[at] / len(values) * max(len(at) / _STAYS, 1)
    at, times = (each[spaced(len(at), _STAYS)] for each in (at, times))
    place = (segments.mean - values.min()) / motion.range
    found = crowds(place[at], times, resolution / motion.range)
    # A count splashes about its limit by a few steps, and stops now here and now there.
    reach = min(_STEPS * max(quantum(values), resolution) / motion.range, WIDEST / 3)
    reach = max(reach, motion.noise / motion.range)
    marks = []
    for low, high in _widened(
        sorted((place[at[c]].min(), place[at[c]].max()) for c in found), reach
    ):
        near = rests[(low <= place[rests]) & (place[rests] <= high)]
        # The ends of a rest may still belong to the moves on either side.
        trim = np.maximum(segments.length[near] // 8, motion.hold)
        held = values[_ranges(segments.start[near] + trim, segments.length[near] - 2 * trim)]
        marks += _points(held, _STEPS * quantum(values)) or [_band(spread(held), motion)]
    return [mark for mark in marks if _is_narrow(mark, motion)]


def _is_narrow(mark: Interval, motion: Motion) -> bool:
    """Whether a band holds no more than a level, its room and its noise."""
    return mark.high - mark.low <= 4 / 3 * WIDEST * motion.range + 3 * SIGMAS * motion.flicker


def _widened(spans: list[tuple[float, float]], reach: float) -> list[tuple[float, float]]:
    """Sorted spans, run together where they are within reach, and then with that much room."""
    joined = spans[:1]
    for low, high in spans[1:]:
        if low - joined[-1][1] <= 2 * reach and high - joined[-1][0] <= max(WIDEST, 2 * reach):
            joined[-1] = joined[-1][0], max(high, joined[-1][1])
        else:
            joined.append((low, high))
    rooms = (np.clip((WIDEST - high + low) / 2, 0, reach) for low, high in joined)
    return [(low - room, high + room) for (low, high), room in zip(joined, rooms, strict=True)]


def _ranges(starts: Ints, lengths: Ints) -> Ints:
    """All the rows of these stretches."""
    return np.asarray(
        np.arange(lengths.sum()) + np.repeat(starts - np.cumsum(lengths) + lengths, lengths)
    )


def _points(held: Floats, apart: float) -> list[Interval]:
    """The few exact values that rests consist of, if they do, and those are well apart."""
    levels, counts = np.unique(held, return_counts=True)
    common = counts > 0.15 * len(held)
    exact = counts[common].sum() > 0.9 * len(held) and np.all(np.diff(levels[common]) > apart)
    return [point(level) for level in levels[common].tolist()] if exact else []


def _band(
    held: Floats, motion: Motion, floor: float = -math.inf, top: float = math.inf
) -> Interval:
    """The band around these values, with room for more like them, between a floor and a top."""
    low, high = np.quantile(held, _BULK, method="nearest").tolist()
    centre = float(np.quantile(held, 0.5, method="nearest"))
    if low == high:
        return point(low)
    room = max((high - low) / 6, min(2 * motion.resolution, high - low))
    return band(max(low - room, floor), min(high + room, top), centre)


def _apart(marks: list[Interval]) -> list[Interval]:
    """Bands that overlap, cut back to meet halfway. A point keeps its value."""
    marks = sorted(set(marks), key=lambda mark: (mark.low, mark.high))
    for place in range(1, len(marks)):
        below, above = marks[place - 1], marks[place]
        if below.high >= above.low:
            middle = min(max((below.high + above.low) / 2, below.low), above.high)
            middle = above.low if above.low == above.high else middle
            owned = below.low == middle
            marks[place - 1] = replace(below, high=middle, high_closed=owned)
            marks[place] = replace(above, low=middle, low_closed=not owned)
    return marks
