"""Landmarks: the points and bands where a variable comes to rest, again and again."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from qmodel.arrays import Bools, Floats, Ints, changes, runs
from qmodel.perception.space import Categories, Interval, Space
from qmodel.regions.naming import band, cover, point
from qmodel.regions.noise import FEW, HALF, SAMPLE, noise, quantum, spaced, spread
from qmodel.trace.trace import Trace

BINS = 200
CONTRAST = 4
"""How much fuller than its surroundings a bin must be."""
SHARE = 0.02
"""The least share of the rows at a landmark; a quarter of it at a limit."""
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
    return _Occupancy(values.astype(float, copy=False), first).landmarks()


def codes(values: Floats) -> Floats | None:
    """The values of a variable that has only a few, or that leaps among some dozens."""
    if len(np.unique(spread(values))) > MOST_CODES:
        return None
    visited = values[changes(values) & np.isfinite(values)]
    levels = np.unique(visited)
    if len(levels) <= FEW:
        return levels
    if len(levels) > MOST_CODES or len(visited) < 3 * len(levels):
        return None
    leap = np.median(np.abs(np.diff(np.searchsorted(levels, visited[:SAMPLE]))))
    gaps = np.diff(levels)
    regular = len(levels) <= 2 * FEW or np.median(gaps) < 1.01 * gaps.min()
    return levels if regular and leap >= max(2, len(levels) / 6) else None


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


class _Occupancy:
    """A variable's histogram, and the peaks in it."""

    def __init__(self, values: Floats, first: Bools) -> None:
        self.values, self.first = values, first
        self.sigma, self.quantum = noise(values, first), quantum(values)
        self.low, self.high = _extent(values, max(self.sigma, self.quantum))
        self.range = self.high - self.low
        self.widest = max(0.151 * self.range, 10 * self.sigma, 7.1 * self.quantum)
        self.smoothing = min(9, max(1, int((60 * self.sigma / self.range) ** 2)))
        self.smooth = _mean(values - self.low, self.smoothing)
        self.bin = max(self.range / BINS, self.sigma / self.smoothing**0.5 / 2)
        if self.quantum > self.bin / 4:  # Else some bins would hold one more level than others.
            self.bin = math.ceil(self.bin / self.quantum - 1e-3) * self.quantum
        self.counted = self.bin <= 1.5 * self.quantum
        self.blur = self.sigma / self.smoothing**0.5 / self.bin
        self.size = int(self.range / self.bin + HALF) + 1
        places = np.floor(self.smooth / self.bin + HALF)
        self.places: Ints = np.clip(places, -1, self.size).astype(np.int16)
        self.counts = np.bincount(self.places + 1, minlength=self.size + 2)[1:-1]
        reach = max(12, self.size // 4)
        padded = np.pad(self.counts.astype(float), reach, constant_values=np.inf)
        around = np.sort(sliding_window_view(padded, 2 * reach + 1))
        rank = (0.35 * np.isfinite(around).sum(1)).astype(int)
        self.background = around[np.arange(self.size), rank]
        self.moved = changes(values)
        # A sample-and-hold signal stands still for this long without resting.
        self.hold = float(np.median(runs(self.moved)[1]))

    def landmarks(self) -> list[Interval]:
        peaks = [peak for stretch in self._stretches() if (peak := self._peak(*stretch))]
        stops = [0 if peak.limit else min(peak.stays, 3) for peak in peaks]
        found = [
            peak.region
            for peak, own in zip(peaks, stops, strict=True)
            if _is_landmark(peak, sum(stops) - own)
        ]
        if len(found) == 1 and self.range < 9 * self.sigma:
            return []  # Noise about one level.
        return _apart(found)

    def _stretches(self) -> list[tuple[int, int]]:
        """The first and last bin of each peak. Peaks that all but touch are one."""
        least = np.maximum(CONTRAST * self.background + 2, 0.6 * len(self.values) / BINS)
        # A peak reaches two bins further, over those half as full as it takes to begin one.
        peaked = self.counts > least
        for _ in range(2):
            beside = np.append(peaked[1:], False) | np.append(False, peaked[:-1])
            peaked |= beside & (self.counts > least / 2)
        full = np.flatnonzero(peaked)
        gap = max(2, 1.2 * self.sigma / self.bin) if self.size > 20 else 1
        groups = np.split(full, np.flatnonzero(np.diff(full) > gap) + 1)
        groups = [part for group in groups if len(group) for part in self._parted(group)]
        least_rows = SHARE / 4 * len(self.values)
        stretches = [(g[0], g[-1]) for g in groups if self.counts[g].sum() >= least_rows]
        sizes = [self.counts[start : stop + 1].sum() for start, stop in stretches]

        def stands_out(start: int, stop: int) -> bool:
            size, rest = self.counts[start : stop + 1].sum(), self.counts.copy()
            for (first, last), other in zip(stretches, sizes, strict=True):
                rest[first : last + 1] *= other < 0.4 * size
            # Beside the turning point of a swing, three times the width holds as many rows.
            width = stop - start + 1
            reach = min(int(max(3 * (width - 4 * self.blur), width)), self.size // 8 + 1)
            flanks = rest[max(start - reach, 0) : start], rest[stop + 1 : stop + reach + 1]
            return bool(size > 1.5 * max(flank.sum() for flank in flanks))

        return [stretch for stretch in stretches if stands_out(*stretch)]

    def _parted(self, bins: Ints) -> list[Ints]:
        """A stretch that is too wide for one band, parted at its deep valleys."""
        if (bins[-1] - bins[0] + 1) * self.bin <= self.widest:
            return [bins]
        counts = self.counts[bins]
        walls = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
        bins = bins[counts > walls / 5]
        return np.split(bins, np.flatnonzero(np.diff(bins) > 2) + 1)

    def _peak(self, start: int, stop: int) -> _Peak | None:
        inside = (self.places >= start) & (self.places <= stop)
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
        remembers = step[here].mean() < 0.81 * self.values[rows[here]].std()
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
        early, late = (self.places[begins_inside + lengths * n // 4] for n in (1, 3))
        long &= np.abs(late - early) <= max(0.35 * (stop - start + 1), 4 * self.blur, self.counted)
        visit = np.searchsorted(begins, begins_inside[long], "right")
        rows = np.bincount(visit, lengths[long])
        stayed = rows[rows > 3 * passing / max(visits, 1)]
        # Slowing down on the way is no stay beside those that last five times as long.
        usual = (stayed**2).sum() / max(stayed.sum(), 1)
        return int(np.sum(stayed > usual / 5)), int(stayed.sum())

    def _band(self, held: Floats, mode: float | None) -> Interval:
        """The band around a peak's values, with room for their noise."""
        low, centre, high = np.quantile(held, [0.002, 0.5, 0.998], method="nearest")
        if self.sigma:
            low, high = np.quantile(held, [0.05, 0.95]) + np.array([-1.5, 1.5]) * self.sigma
        # Beyond a limit there is only more noise.
        room = 2 * self.sigma + self.bin * (1 + self.size // 50 * self.counted)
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


def _extent(values: Floats, grain: float) -> tuple[float, float]:
    """The lowest and the highest value, but for outliers and for spikes that dwarf the rest."""
    moments = spaced(len(values) - 6) + np.arange(7)[:, None]
    (low, high), (floor, ceiling) = (
        np.quantile(sample, [0.001, 0.999], method="nearest")
        for sample in (spread(values), np.sort(values[moments], 0)[3])
    )
    if 9.1 * grain < ceiling - floor < (high - low) / 4.1:
        return floor, ceiling
    return (low, high) if low < high else (values.min(), values.max())


def _is_landmark(peak: _Peak, other_stops: int) -> bool:
    """Whether the variable stayed here more often than stopping anywhere would explain."""
    if peak.share >= (0.1 if peak.limit and (peak.stays > 1 or not other_stops) else 0.3):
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


def _mean(values: Floats, rows: int) -> Floats:
    """The centred running mean."""
    if rows == 1:
        return values
    padded = np.pad(values, (rows // 2, (rows - 1) // 2), "edge")
    return np.convolve(padded, np.full(rows, 1 / rows), "valid")
