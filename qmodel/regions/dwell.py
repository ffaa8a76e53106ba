"""Landmarks: the points and bands where a variable comes to rest, again and again."""

import math
from dataclasses import dataclass, replace

import numpy as np

from qmodel.arrays import Bools, Floats, changes, grouped, runs
from qmodel.perception.space import Categories, Interval, Space
from qmodel.regions.histogram import BINS, SHARE, Histogram
from qmodel.regions.levels import noisy_levels
from qmodel.regions.naming import band, cover, point
from qmodel.regions.noise import FEW, HALF, SAMPLE, spaced, spread
from qmodel.trace.trace import Trace

MOST_CODES = 64


def dwell_space(trace: Trace, name: str) -> Space:
    """The variable's landmarks and the intervals around them, or its categories."""
    if name in trace.categories:
        return tuple(Categories((value,), value) for value in trace.categories[name])
    return cover(landmarks(trace.variables[name], trace.first))


def landmarks(values: Floats, first: Bools) -> list[Interval]:
    """Where a numeric variable dwells, from low to high."""
    known = np.isfinite(values)
    if not known.all():
        values, first = values[known], changes(np.cumsum(first)[known])
    levels = codes(values)
    if levels is not None:
        return [point(float(level)) for level in levels]
    return noisy_levels(values) or _Occupancy(values.astype(float, copy=False), first).landmarks()


def codes(values: Floats) -> Floats | None:
    """The values of a variable that has only a few, or some dozens that are no quantity."""
    if len(np.unique(spread(values))) > MOST_CODES:
        return None
    visited = values[changes(values) & np.isfinite(values)]
    levels: Floats = np.unique(visited)
    if len(levels) <= FEW:
        return levels
    if len(levels) > MOST_CODES or len(visited) < 3 * len(levels):
        return None
    leap = np.median(np.abs(np.diff(np.searchsorted(levels, visited[:SAMPLE]))))
    gaps = np.diff(levels)
    regular = len(levels) <= 2 * FEW or np.median(gaps) < 1.01 * gaps.min()
    leaps = regular and leap >= max(2, len(levels) / 6)
    return levels if leaps or _numbers_steps(values, levels) else None


def _numbers_steps(values: Floats, levels: Floats) -> bool:
    """Whether each value is kept for a time of its own. A quantity passes neighbours alike."""
    starts, lengths = runs(changes(values[: 10 * SAMPLE]))
    known = np.isfinite(values[starts])
    stays = grouped(np.searchsorted(levels, values[starts][known]), lengths[known])
    usual = np.log([np.median(some) + 4 for some in stays if len(some) > 2])
    return len(usual) > FEW and bool(np.quantile(np.abs(np.diff(usual)), 0.7) > 0.3)


@dataclass(frozen=True)
class _Peak:
    """A stretch of the histogram that stands out."""

    region: Interval
    width: float
    """As a share of the range."""
    share: float
    stays: int
    """The separate visits on which the variable stayed, and did not just pass."""
    limit: bool


class _Occupancy(Histogram):
    """Tells the peaks where the variable stays from those where it passes."""

    def __init__(self, values: Floats, first: Bools) -> None:
        super().__init__(values, first)
        self.moved = changes(values)
        # A sample-and-hold signal stands still for this long without resting.
        self.hold = float(np.median(runs(self.moved)[1]))

    def landmarks(self) -> list[Interval]:
        peaks = [peak for stretch in self.stretches() for peak in self._peaks(*stretch)]
        # One stay within the band of many is one more of those, however long it lasted.
        usual = [peak.region for peak in peaks if peak.stays > 2]
        peaks = [p for p in peaks if p.stays > 1 or not any(r.includes(p.region) for r in usual)]
        stops = [0 if peak.limit else min(peak.stays, 3) for peak in peaks]
        found = [
            peak.region
            for peak, own in zip(peaks, stops, strict=True)
            if _is_landmark(peak, sum(stops) - own)
        ]
        if len(found) == 1 and self.range < 9 * self.sigma:
            return []  # Noise about one level.
        return _apart(found)

    def _peaks(self, start: int, stop: int) -> list[_Peak]:
        """A stretch's one peak, or one for each exact value that it all but consists of."""
        inside = (self.places >= start) & (self.places <= stop)
        levels, counts = np.unique(spread(self.values[inside]), return_counts=True)
        common = counts > 0.151 * counts.sum()
        # Values a step or two apart are one reading that flickers.
        apart = np.all(np.diff(levels[common]) > 4.1 * self.quantum)
        parts = [inside]
        if common.sum() > 1 and apart and counts[common].sum() > 0.81 * counts.sum():
            exact = [self.values == level for level in levels[common]]
            parts = exact if all(self.moved[rows].mean() < 0.1 for rows in exact) else parts
        return [peak for part in parts if (peak := self._peak(part, start, stop))]

    def _peak(self, inside: Bools, start: int, stop: int) -> _Peak | None:
        held = spread(self.values[inside])
        levels, counts = np.unique(held, return_counts=True)
        mode = float(levels[counts.argmax()])
        exact = self.values == mode
        passing = float(self.background[start : stop + 1].sum())
        # Other values widen a point if the variable stands on them too, not if it swings by.
        lingering = self._stays(inside & ~exact, start, stop, passing)[1]
        lingering = min(lingering, 2 * np.count_nonzero(inside & ~exact & ~self.moved))
        alone = lingering < (0.1 if self.counted else 0.3) * np.count_nonzero(inside)
        if not self.sigma and counts.max() > len(held) / 3 and alone:
            region, inside, passing = point(mode), exact, passing / (stop - start + 1)
            width = self.quantum if self.counted else 0.0
        else:
            region = self._band(held, mode if counts.max() > len(held) / 3 else None)
            width = (stop - start + 1) * self.bin
            if width > self.widest:
                return None
        if self._wanders(inside):
            return None
        stays, rows = self._stays(inside, start, stop, passing)
        margin = self.bin + 2 * self.sigma
        limit = region.low <= self.low + margin or region.high >= self.high - margin
        if not stays and inside.mean() > 0.2:  # A home between settings that last as long.
            lengths = runs(changes(inside))[1][int(not inside[0]) :: 2]
            stays, rows = int(np.sum(lengths >= 3)), int(lengths[lengths >= 3].sum())
        if rows < 0.4 * np.count_nonzero(inside) and region.low < region.high:
            return None
        return _Peak(region, width / self.range, rows / len(inside), stays, bool(limit))

    def _wanders(self, inside: Bools) -> bool:
        """Whether the variable strays from here as a random walk does, and as from anywhere."""
        rows = spaced(len(inside) - 16)
        here = inside[rows] & inside[rows + 1]
        if not (self.sigma and here.any()):
            return False
        step, stray = (np.abs(self.values[rows + lag] - self.values[rows]) for lag in (1, 16))
        levels = self.values[rows[here]]
        remembers = np.median(step[here]) < 0.81 * np.median(np.abs(levels - np.median(levels)))
        usual = max(2.1 * step[here].mean(), 0.61 * np.quantile(stray, 0.6))
        return bool(remembers and np.quantile(stray[here], 0.6) > usual)

    def _stays(self, inside: Bools, start: int, stop: int, passing: float) -> tuple[int, int]:
        """How many visits stayed, and for how many rows. A visit ends by going well away."""
        margin = max(1, self.size // 25)
        near = (self.places >= start - margin) & (self.places <= stop + margin)
        begins, lengths = runs(changes(near) | self.first)
        visits = np.count_nonzero(near[begins])
        begins_inside, lengths = runs(changes(inside) | self.first)
        long = inside[begins_inside] & (lengths >= max(4, 5.1 * self.hold))
        # A slow crossing moves half the peak's width between its first quarter and its last.
        early, late = (self.smooth[begins_inside + lengths * n // 4] / self.bin for n in (1, 3))
        still = max(0.351 * (stop - start + 1), 4 * self.blur, 1.01 * self.counted)
        long &= np.abs(late - early) <= still
        visit = np.searchsorted(begins, begins_inside[long], "right")
        rows = np.bincount(visit, lengths[long])
        stayed = rows[rows > 3 * passing / max(visits, 1)]
        # Slowing down on the way is no stay beside those that last five times as long.
        # One freak among many, such as being stuck, does not set the measure.
        others = np.sort(stayed)[: -1 if len(stayed) > 5 else None]
        usual = (others**2).sum() / max(others.sum(), 1)
        return int(np.sum(stayed > usual / 5)), int(stayed.sum())

    def _band(self, held: Floats, mode: float | None) -> Interval:
        """The band around a peak's values, with room for their noise."""
        low, centre, high = np.quantile(held, [0.002, 0.5, 0.998], method="nearest")
        if self.sigma:
            low, high = np.quantile(held, [0.05, 0.95]) + np.array([-1.5, 1.5]) * self.sigma
        elif not self.counted:  # A level that is approached is never quite reached.
            low, high = low - 0.03 * (high - low), high + 0.03 * (high - low)
        # Beyond a limit there is only more noise.
        room = 2 * self.sigma + self.bin * (1 + min(self.size // 30, 4) * self.counted)
        if low - room <= self.low:
            low = min(low, self.low) - room
        if high + room >= self.high:
            high = max(high, self.high) + room
        low, high = self._between_values(low, -1), self._between_values(high, 1)
        return band(low, high, float(centre) if mode is None else mode)

    def _between_values(self, edge: float, side: int) -> float:
        """The edge moved outwards, to where no rounding can carry a value across it."""
        levels = np.unique(side * spread(self.values))
        slack = 1e-3 * self.quantum
        place = int(np.searchsorted(levels, side * edge + slack))
        inner = levels[place - 1] if place else side * edge
        if side * edge - inner > self.quantum:
            return float(edge + side * HALF * self.quantum)
        return float(side * (inner + self.quantum / 2))


def _is_landmark(peak: _Peak, other_stops: int) -> bool:
    """Whether the variable stayed here more often than stopping anywhere would explain."""
    if peak.share >= (0.1 if peak.limit and (peak.stays > 1 or other_stops < 3) else 0.3):
        return True
    if not peak.limit and peak.share < 1.3 * peak.width:
        return False
    # Some stop has to be the farthest, so at a limit the first one is no evidence.
    stays = peak.stays - peak.limit
    expected = (other_stops + (0 if peak.limit else 3)) * peak.width
    chance = math.exp(min(stays * math.log(expected + 1e-12) - math.lgamma(max(stays, 0) + 1), 0))
    if peak.limit:
        return stays >= 1 and peak.share >= SHARE / 4 and chance < 0.03
    places = 1 / max(peak.width, 1 / BINS)
    often = peak.share >= 0.08
    least = SHARE if peak.region.low == peak.region.high else 2 * SHARE
    return stays >= 3 and peak.share >= least and chance * places < (0.05 if often else 5e-4)


def _apart(regions: list[Interval]) -> list[Interval]:
    """Bands that overlap, cut back to meet halfway."""
    for place in range(1, len(regions)):
        below, above = regions[place - 1], regions[place]
        if below.high >= above.low:
            middle = min(max((below.high + above.low) / 2, below.low), above.high)
            if below.low == below.high or above.low == above.high:
                middle = below.low if below.low == below.high else above.low
            owned = below.low == middle
            regions[place - 1] = replace(below, high=middle, high_closed=owned)
            regions[place] = replace(above, low=middle, low_closed=not owned)
    return regions
