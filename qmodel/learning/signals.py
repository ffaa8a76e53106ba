"""A variable as the phases that it goes through, decided with hindsight."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from qmodel.arrays import (
    Bools,
    Floats,
    Ints,
    changes,
    filled,
    grouped,
    joint,
    latest,
    runs,
    upcoming,
    weighted_quantile,
)
from qmodel.learning.score import excess
from qmodel.perception.space import Interval, Region, locate
from qmodel.perception.triples import Sense
from qmodel.regions.artefacts import without_spikes
from qmodel.regions.dwell import Profile
from qmodel.regions.motion import SIGMAS, Motion
from qmodel.regions.naming import hull
from qmodel.regions.noise import quantum, spaced
from qmodel.trace.trace import Trace
from qmodel.viterbi import decode

_WRONG_ROWS = 2
"""The most rows on end for which a switch may be misread."""
_FLICKER = 6
"""A trip there and back is flicker if a usual stay lasts so many times as long."""
_CAUSE_BITS = 4.0
"""The evidence that changes keep time with a cause."""
_OVERSHOOT = 0.08
"""The share of its range by which a quantity may overshoot a limit."""
_BETWEEN = 0.02
"""The share of the time that makes a level of the stretch between two landmarks."""
_OUTLIER_NATS = 12.0
"""The most that one row can tell against a level. It is more than a switch there and back costs
only if switches are common, so a lone row makes a visit only where such visits are usual."""


@dataclass(frozen=True, eq=False)
class Signal:
    """A phase is a zone and a trend. A zone is a region, or all the regions between two rests."""

    name: str
    sense: Sense
    profile: Profile
    values: Floats
    region: Ints
    """In each row: the place of its value in the quantity space, or -1."""
    phase: Ints
    zone: Ints
    trend: Ints
    """The zone and the trend of each phase."""
    zones: tuple[Region, ...]
    first: Bools
    blur: int = 0
    """The rows by which the beginning of a phase may be off."""

    @property
    def motion(self) -> Motion | None:
        return self.profile.motion

    @property
    def measured(self) -> bool:
        """Whether it is a quantity, and no switch or code."""
        return self.motion is not None

    @property
    def travels(self) -> bool:
        return self.sense.window > 0

    @cached_property
    def runs(self) -> tuple[Ints, Ints]:
        return runs(changes(self.phase) | self.first)

    @cached_property
    def typical(self) -> Floats:
        """For each phase, how many rows it lasts."""
        starts, lengths = self.runs
        return typical_lengths(self.phase[starts], lengths, len(self.zone))

    @cached_property
    def periodic(self) -> bool:
        """Whether it keeps time by itself. Two metronomes fall into step with no cause between."""
        starts, lengths = (part[1:-1][:2000] for part in self.runs)
        expected = self.typical[self.phase[starts]]
        punctual = np.abs(lengths - expected) <= (expected > 3) + expected / 50
        return len(starts) > 6 and bool(punctual.mean() > 0.9)

    @property
    def rests(self) -> Bools:
        """Whether each phase stands still at a landmark."""
        dwells = np.array([zone.dwell for zone in self.zones])
        return np.asarray(dwells[self.zone] & (self.trend == 0))

    @property
    def gist(self) -> Ints:
        """What is worth knowing of each phase: which way it moves, or else where it stands."""
        return np.where(self.trend, self.trend + 1, self.zone + 3)

    @property
    def levels(self) -> Floats:
        """The middle of each phase's zone, for a quantity that jumps among levels."""
        zones = [zone for zone in self.zones if isinstance(zone, Interval)]
        marks = [(zone.low, zone.high) for zone in zones if zone.dwell] or [(0, 0)]
        ends = np.clip([(zone.low, zone.high) for zone in zones], np.min(marks), np.max(marks))
        return np.asarray(ends.mean(1)[self.zone])

    @cached_property
    def scale(self) -> Floats:
        """For each phase, the rows beside which a part of it counts as brief."""
        if not self.travels:
            return self.typical
        moving = self.typical[self.trend != 0]
        # Away from any landmark, standing still may be a mere hesitation in the longest move.
        still = np.where(self.rests, np.median(moving) if len(moving) else 0, moving.max(initial=0))
        return np.where(self.trend != 0, self.typical * (self.blur > 0), still)


def follow(
    trace: Trace,
    name: str,
    sense: Sense,
    profile: Profile,
    acted: Bools,
    cuts: Collection[float] = (),
) -> Signal:
    """A variable of an evenly timed trace as a signal. `acted` marks the rows with an action.

    Only these `cuts` of its space begin a zone.
    """
    values, first, motion = trace.variables[name], trace.first, profile.motion
    if motion and cuts:  # Noise would cross them back and forth.
        near = np.abs(values[:, None] - np.array(cuts)).min(1) < SIGMAS * motion.noise
        values = np.where(near, motion.segments.fitted(), values)
    region = locate(sense.space, values, trace.categories.get(name, ()))
    zones, zone_of = zones_of(sense, {*cuts, *(mark.low for mark in profile.landmarks)})
    zone, trend, blur = zone_of[filled(region, region >= 0)], np.zeros(len(first), np.int8), 0
    if not motion:
        zone = _debounced(zone, first, acted)
    elif sense.window:
        zone = _without_overshoot(values, zone, zones, motion)
        zone, trend = _travel(zone, zones, motion, _trend(values, first, sense, motion))
        blur = max(round(SIGMAS * motion.noise / (motion.speed[1] or 1)), sense.margin > 0)
        blur += motion.hold * (motion.hold > 1)
    else:
        zone = _levels(without_spikes(values), zone, zones, first, motion)
    phase = joint(zone, trend + 1).astype(np.int16)
    of_phase = np.zeros((2, phase.max() + 1), int)
    of_phase[0, phase], of_phase[1, phase] = zone, trend
    return Signal(
        name,
        sense,
        profile,
        trace.variables[name],
        region,
        phase,
        of_phase[0],
        of_phase[1],
        zones,
        first,
        blur,
    )


def aligned(signal: Signal, causes: Iterable[Ints]) -> Signal:
    """The signal with its changes moved onto the rows of a cause that they are all but at.

    A cause counts if more changes lie that near it than chance explains.
    """
    starts, rows, reach = signal.runs[0], len(signal.phase), signal.blur + 1
    loose = ~signal.first[starts]
    moved, gap = starts.copy(), np.full(len(starts), reach + 1)
    for at in filter(len, causes):
        later = np.minimum(np.searchsorted(at, starts), len(at) - 1)
        around = at[[np.maximum(later - 1, 0), later]]
        nearest = np.where(np.abs(around[0] - starts) <= np.abs(around[1] - starts), *around)
        # An effect may really come a row late, but never early.
        off = np.where(loose, np.abs(nearest - starts) + (nearest < starts), rows)
        chance = loose.sum() * min(len(at) * 2 * reach / rows, 1)
        if excess(np.count_nonzero(off <= reach), chance) > _CAUSE_BITS:
            moved, gap = np.where(off < gap, nearest, moved), np.minimum(off, gap)
    episode = np.cumsum(signal.first)
    moved = np.maximum.accumulate(np.where(episode[moved] == episode[starts], moved, starts))
    return replace(signal, phase=np.repeat(signal.phase[starts], np.diff(moved, append=rows)))


def as_levels(trace: Trace, signal: Signal) -> Signal:
    """A quantity taken to jump among its landmarks, each way between being part of the nearer."""
    sense = replace(signal.sense, window=0, smoothing=1, tolerance=0.0, margin=0.0)
    return (
        follow(trace, signal.name, sense, signal.profile, trace.acted) if signal.travels else signal
    )


def zones_of(sense: Sense, edges: Collection[float]) -> tuple[tuple[Region, ...], Ints]:
    """The zones, and the zone of each region. Of the cuts, only these `edges` begin a zone."""
    zones: list[Region] = []
    places = []
    for region in sense.space:
        last = zones[-1] if zones else None
        if (
            isinstance(region, Interval)
            and isinstance(last, Interval)
            and region.low not in edges
            and region.dwell == last.dwell
            and (region.low == last.high or not region.dwell)
        ):
            zones[-1] = hull(last, region)
        else:
            zones.append(region)
        places.append(len(zones) - 1)
    if not sense.window and not any(zone.dwell for zone in zones):
        return sense.space, np.array([*range(len(places)), 0], np.int16)
    return tuple(zones), np.array([*places, 0], np.int16)


def typical_lengths(kinds: Ints, lengths: Ints, size: int = 0) -> Floats:
    """For each kind of run, the length of the one that its median row lies in."""
    return np.array([weighted_quantile(some, some, 0.5) for some in grouped(kinds, lengths, size)])


def _without_overshoot(
    values: Floats, zone: Ints, zones: tuple[Region, ...], motion: Motion
) -> Ints:
    """To go a little past the outermost landmark, and never further, is to be at it."""
    for outer, inner in ((0, 1), (len(zones) - 1, len(zones) - 2)) if len(zones) > 2 else ():
        past, mark = zone == outer, zones[inner]
        if past.any() and isinstance(mark, Interval) and mark.dwell:
            beyond = np.fmax(mark.low - values[past], values[past] - mark.high)
            if not np.any(beyond > _OVERSHOOT * motion.range):
                zone = np.where(past, inner, zone)
    return zone


def _trend(values: Floats, first: Bools, sense: Sense, motion: Motion) -> Ints:
    """The trend by the segments. Without noise, two rows that agree know better."""
    trend = motion.trend()
    if sense.smoothing > 1 or sense.margin or motion.hold > 1:
        return trend
    steps = np.where(first, np.nan, np.diff(values, prepend=values[0]))
    # A rounded reading also stands still while its quantity creeps.
    creeps = np.abs(motion.segments.each_row(motion.segments.slope)) < 0.75 * quantum(values)
    clear = np.where(steps == 0, ~creeps, np.abs(steps) > motion.speed[0] / 2)
    way = np.where(clear, np.sign(steps), np.nan)
    agreed = (way == np.roll(way, 1)) | (way == np.roll(way, -1))
    trend = np.where(agreed, way, trend).astype(np.int8)
    return np.where(first & ~np.roll(first, -1), np.roll(trend, -1), trend)


def _travel(
    zone: Ints, zones: tuple[Region, ...], motion: Motion, trend: Ints
) -> tuple[Ints, Ints]:
    """Each row's zone and trend. To pass through a landmark is not to be at it."""
    segments = motion.segments
    resting = np.array([one.dwell for one in zones])
    at_rest = locate(zones, segments.mean)
    at_rest = np.where(at_rest < 0, zone[segments.start], at_rest)
    # A clean rest at a point may have a row of the last move in its segment.
    middle = zone[segments.start + segments.length // 2]
    at_rest = np.where(resting[middle] & ~resting[at_rest], middle, at_rest)
    at_rest = np.repeat(at_rest, segments.length)
    # A stay at a landmark that is far longer than passing through takes is a rest, though too
    # short for a segment of its own.
    starts, lengths = runs(changes(zone))
    widths = np.array([z.high - z.low if isinstance(z, Interval) and z.dwell else 0 for z in zones])
    passing = widths[zone[starts]] / (motion.speed[0] or 1) + motion.hold
    missed = (
        resting[zone[starts]] & (lengths > 3 * passing) & np.logical_and.reduceat(trend, starts)
    )
    trend = trend * ~np.repeat(missed, lengths)
    leg = np.append(np.cumsum(changes(trend)), 0)
    free = ~resting[zone] & (trend != 0)
    before, after = latest(free), upcoming(free)
    near = np.where(leg[before] == leg[:-1], before, after)
    moving = (trend != 0) & (leg[near] == leg[:-1])
    still = np.where((trend == 0) & np.repeat(motion.rests, segments.length), at_rest, zone)
    return np.where(moving, zone[near % len(zone)], still), trend * moving


def _levels(
    values: Floats, zone: Ints, zones: tuple[Region, ...], first: Bools, motion: Motion
) -> Ints:
    """The level that each row is likeliest at, where levels last and noise is heavy-tailed."""
    rows = spaced(len(values))
    held = grouped(zone[rows], values[rows], len(zones))
    levels = [
        place
        for place, one in enumerate(zones)
        if len(held[place]) > (0 if one.dwell else _BETWEEN * len(rows))
    ]
    if len(levels) < 2:
        return zone
    centres = np.array([held[place].mean() for place in levels])
    spreads = np.array([held[place].std() for place in levels]) + motion.resolution / 2
    told = np.diff(centres).min() > 2 * SIGMAS * spreads.max()  # Then each row tells its level.
    spreads = spreads if told else np.maximum(spreads, motion.noise)
    squares = ((values[:, None] - centres) / spreads) ** 2 / 2 + np.log(spreads)
    costs = np.minimum(squares - squares.min(1, keepdims=True), _OUTLIER_NATS)
    switches = np.count_nonzero(changes(costs.argmin(1)))
    switches = switches if told else min(switches, len(motion.segments.start))
    return np.array(levels)[decode(costs, first, 2 * math.log(len(values) / switches))]


def _debounced(zone: Ints, first: Bools, acted: Bools) -> Ints:
    """A switch without its wrong rows: brief trips, there and back, that chance cannot explain."""
    if acted.mean() > 0.9:
        return zone  # Where nearly every row has an action, one row is a whole visit.
    starts, lengths = runs(changes(zone) | first)
    kind = zone[starts]
    typical = typical_lengths(kind, lengths)[kind]
    ends = np.minimum(starts + lengths, len(zone) - 1)
    flicker = (np.roll(kind, 1) == np.roll(kind, -1)) & ~first[starts] & ~first[ends]
    flicker[-1] = False
    flicker &= (lengths <= _WRONG_ROWS) & (_FLICKER * lengths <= typical)
    flicker &= ~(acted[starts] & acted[ends])
    # Wrong rows make far more runs of a row or two than chance makes of three or four.
    longer = (lengths > _WRONG_ROWS) & (lengths <= 2 * _WRONG_ROWS) & (typical >= _FLICKER)
    if np.count_nonzero(flicker) < 2.5 * np.count_nonzero(longer):
        return zone
    if flicker.any() and acted[starts[flicker]].mean() > 3 * acted.mean():
        flicker &= ~acted[starts]  # These follow actions too often to be wrong rows.
    return np.repeat(kind[latest(~flicker)], lengths)
