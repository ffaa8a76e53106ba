"""The course of one variable: the phases that it goes through, with flicker taken out."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qmodel.arrays import Bools, Floats, Ints, changes, filled, grouped, joint, latest, runs
from qmodel.model.readings import alphabet, decode, dwells, read
from qmodel.perception.space import Interval, Region
from qmodel.perception.triples import Sense
from qmodel.regions.noise import spaced
from qmodel.trace.trace import Trace


@dataclass(frozen=True, eq=False)
class Course:
    """A phase is a zone and a trend. A zone is a region, or all the regions between two rests."""

    name: str
    sense: Sense
    measured: bool
    """It is a quantity, where a discrete variable is a switch or a code."""
    reading: Ints
    phase: Ints
    zone: Ints
    trend: Ints
    """The zone and the trend of each phase."""
    zones: tuple[Region, ...]
    first: Bools
    sample: Floats
    """Its values in rows that are the same for every variable."""

    @cached_property
    def runs(self) -> tuple[Ints, Ints]:
        return runs(changes(self.phase) | self.first)

    def is_twin_of(self, other: "Course") -> bool:
        """Whether the two rise and fall together, as two sensors of one quantity do."""
        known = np.isfinite(self.sample + other.sample)
        ours, theirs = (c.sample[known] - c.sample[known].mean() for c in (self, other))
        return bool(abs(ours @ theirs) > 0.8 * np.linalg.norm(ours) * np.linalg.norm(theirs))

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
    def drifts(self) -> bool:
        """Whether it has no rest, and no move that lasts much longer than it takes to see."""
        rests = dwells(self.sense).any()
        moves = self.typical[self.trend != 0].max(initial=0) > 8 * self.sense.lag
        return self.measured and not rests and not moves

    @property
    def swings(self) -> bool:
        """Whether it takes its time both to rise and to fall, where a clock leaps back."""
        longest = (self.typical[self.trend == way].max(initial=0) for way in (1, -1))
        return bool(min(longest) > 1.5 * self.sense.lag)

    @property
    def rests(self) -> Bools:
        """Whether each phase is in a zone of rest."""
        return np.array([zone.dwell for zone in self.zones])[self.zone]

    @property
    def lag(self) -> Ints:
        """For each phase, the rows that it may take to see its end: none, for a clean rest."""
        return np.where(self.rests & (not self.sense.margin), 0, self.sense.lag)

    @cached_property
    def scale(self) -> Floats:
        """For each phase of a quantity, the rows beside which a part of it counts as brief."""
        moving = self.typical[self.trend != 0]
        least = np.median(moving[moving > 0]) if moving.any() else np.median(self.runs[1])
        # Away from any rest, standing still may be a mere hesitation in the longest move.
        least = np.where(self.rests, least, max(least, moving.max(initial=0)))
        # With no lag, even the shortest move is real, and only its own length is its measure.
        return np.where(self.trend != 0, self.typical * (self.sense.lag > 2), least)


def follow(
    trace: Trace, name: str, sense: Sense, measured: bool, acted: Bools, cuts: Collection[int] = ()
) -> Course:
    """The variable's course through the trace. `acted` marks the rows with an action."""
    reading = read(trace, name, sense)
    zones, zone_of = zones_of(sense, cuts)
    region, trend = decode(sense, np.arange(alphabet(sense)))
    phase_of = joint(zone_of[region], trend + 1)
    zone, trends = np.zeros((2, phase_of.max() + 1), int)
    zone[phase_of], trends[phase_of] = zone_of[region], trend
    phase = phase_of.astype(np.int16)[reading]
    known = (region >= 0)[reading]
    if known.any():
        phase = filled(phase, known)
    phase = _debounce(phase, trace.first, acted, sense if measured else None)
    sample = trace.variables[name][spaced(len(trace), 2000)]
    if sense.window:
        resting = np.array([one.dwell for one in zones])[zone]
        phase = _skip_pauses(phase, trace.first, trends != 0, resting, sense.lag)
    return Course(name, sense, measured, reading, phase, zone, trends, zones, trace.first, sample)


def zones_of(sense: Sense, cuts: Collection[int] = ()) -> tuple[tuple[Region, ...], Ints]:
    """The zones, and the zone of each region.

    A cut that was made for a rule begins no zone, unless the region above it is one of `cuts`.
    """
    rests = dwells(sense)
    zones: list[Region] = []
    places = []
    for place, region in enumerate(sense.space):
        last = zones[-1] if zones else None
        alike = place and rests[place] == rests[place - 1] and place not in cuts
        own = rests[place] and region.name.startswith("about")
        if (
            isinstance(region, Interval)
            and isinstance(last, Interval)
            and alike
            and not own
            and (region.low == last.high if rests[place] else sense.window)
        ):
            zones[-1] = hull(last, region)
        else:
            zones.append(region)
        places.append(len(zones) - 1)
    return tuple(zones), np.array([*places, 0])


def hull(low: Interval, high: Interval) -> Interval:
    """The interval from one region up to another, named by their ends."""
    if low == high:
        return low
    start = re.sub("^(about|between|above) | and .*", "", low.name)
    end = re.sub("^(about|below|.* and) ", "", high.name)
    name = f"between {start} and {end}"
    if low.low == -np.inf:
        name = "any" if high.high == np.inf else f"{'up to' if high.dwell else 'below'} {end}"
    elif high.high == np.inf:
        name = f"{'from' if low.dwell else 'above'} {start}"
    rests = low.dwell and high.dwell and low.high == high.low
    return Interval(low.low, high.high, low.low_closed, high.high_closed, name, rests)


def typical_lengths(kinds: Ints, lengths: Ints, size: int = 0) -> Floats:
    """For each kind of run, the length of the one that its median row lies in."""

    def median(some: Ints) -> float:
        some = np.sort(some)
        return float(some[np.searchsorted(np.cumsum(some), some.sum() / 2)]) if len(some) else 0.0

    return np.array([median(some) for some in grouped(kinds, lengths, size)])


def _skip_pauses(phase: Ints, first: Bools, moving: Bools, resting: Bools, lag: int) -> Ints:
    """The phases without the moments in which a move has begun and its trend has yet to show."""
    starts, lengths = runs(changes(phase) | first)
    kind = phase[starts]
    after = np.where(np.append(first[starts[1:]], True), kind, np.roll(kind, -1))
    pause = ~(moving | resting)[kind] & moving[after] & (lengths <= lag)
    # With next to no lag a pause is real, but no trend can show yet where an episode begins.
    pause &= (lag > 2) | first[starts]
    return np.repeat(np.where(pause, after, kind), lengths)


def _debounce(phase: Ints, first: Bools, acted: Bools, sense: Sense | None) -> Ints:
    """The phases without the brief trips, there and back, to one that usually lasts longer."""
    if acted.mean() > 0.9 and not sense:
        return phase  # Where nearly every row has an action, one row is a whole visit.
    starts, lengths = runs(changes(phase) | first)
    kind = phase[starts]
    typical = typical_lengths(kind, lengths)[kind]
    ends = np.minimum(starts + lengths, len(phase) - 1)
    flicker = (np.roll(kind, 1) == np.roll(kind, -1)) & ~first[starts] & ~first[ends]
    flicker[-1] = False
    if sense:
        flicker &= (lengths <= 2 * sense.lag) & (lengths < 0.15 * typical)
    else:
        flicker &= (lengths <= 2) & (lengths <= typical / 6) & ~(acted[starts] & acted[ends])
        # Wrong rows make far more runs of a row or two than chance makes of three or four.
        if np.count_nonzero(flicker) < 2.5 * np.count_nonzero(
            np.isin(lengths, (3, 4)) & (typical >= 6)
        ):
            return phase
        if flicker.any() and acted[starts[flicker]].mean() > 3 * acted.mean():
            flicker &= ~acted[starts]  # These follow actions too often to be wrong rows.
    return np.repeat(kind[latest(~flicker)], lengths)
