"""A variable's histogram, in bins that suit its noise, and the stretches that stand out in it."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from qmodel.arrays import Bools, Floats, Ints
from qmodel.regions.noise import HALF, noise, quantum, spaced, spread

BINS = 200
CONTRAST = 4
"""How much fuller than its surroundings a bin must be."""
SHARE = 0.02
"""The least share of the rows at a landmark; a quarter of it at a limit."""


class Histogram:
    """Every length in it is a share of the variable's range, noise or quantum, so has no unit."""

    def __init__(self, values: Floats, first: Bools) -> None:
        self.values, self.first = values, first
        self.sigma = noise(values, first)
        self.low, self.high, self.quantum = _extent(values, self.sigma)
        self.range = self.high - self.low
        self.widest = max(0.151 * self.range, 10 * self.sigma, 7.1 * self.quantum)
        # Heavy noise is averaged over a few rows, so that neighbouring peaks stay apart.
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
        # A bin's background is a low quantile of the bins around it. Near an end they reach
        # further inwards, or a wide peak there would be its own background.
        width = min(2 * max(12, self.size // 4) + 1, self.size)
        lows = np.sort(sliding_window_view(self.counts.astype(float), width))[:, int(0.35 * width)]
        self.background = np.pad(lows, (width // 2, (width - 1) // 2), "edge")

    def stretches(self) -> list[tuple[int, int]]:
        """The first and last bin of each peak. Peaks that all but touch are one."""
        least = np.maximum(CONTRAST * self.background + 2, 0.6 * len(self.values) / BINS)
        # A peak reaches two bins further, over those half as full as it takes to begin one.
        peaked = self.counts > least
        # A count that splashes about its limit stops now here and now there, so it reaches on.
        for _ in range(5 if self.counted else 2):
            beside = np.convolve(peaked, np.ones(5 if self.counted else 3))[1 + self.counted :]
            peaked |= (beside[: self.size] > 0) & (self.counts > least / 2)
        full = np.flatnonzero(peaked)
        gap = max(2, 1.2 * self.sigma / self.bin, self.counted * min(self.size // 16, 4))
        gap = gap if self.size > 20 else 1
        groups = np.split(full, np.flatnonzero(np.diff(full) > gap) + 1)
        parts = [self._core(*part) for g in groups if len(g) for part in self._parted(g[0], g[-1])]
        least_rows = SHARE / 4 * len(self.values)
        stretches = [(a, b) for a, b in parts if self.counts[a : b + 1].sum() >= least_rows]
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

    def _core(self, start: int, stop: int) -> tuple[int, int]:
        """Of a count's stretch at a limit that is too wide for a band, the part with most of it."""
        counts, width = self.counts[start : stop + 1], int(self.widest / self.bin)
        at_limit = start <= 2 or stop >= self.size - 3
        if not (self.counted and at_limit and width < len(counts) <= 2 * width):
            return start, stop
        held = sliding_window_view(counts, width).sum(1)
        if held.max() < 0.75 * counts.sum():
            return start, stop
        return start + int(held.argmax()), start + int(held.argmax()) + width - 1

    def _parted(self, start: int, stop: int) -> list[tuple[int, int]]:
        """A stretch that is too wide for one band, parted at its deepest valleys."""
        counts = self.counts[start : stop + 1] + 1
        walls = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
        if len(counts) * self.bin <= (1 if self.counted else 0.85) * self.widest or not np.any(
            counts < walls / 3
        ):
            return [(start, stop)]
        valley = start + int(np.argmin(counts / walls))
        return self._parted(start, valley - 1) + self._parted(valley + 1, stop)


def _extent(values: Floats, sigma: float) -> tuple[float, float, float]:
    """The lowest value, the highest and the quantum, but for spikes that dwarf the rest."""
    moments = spaced(len(values) - 6) + np.arange(7)[:, None]
    (low, high), (floor, ceiling) = (
        np.quantile(sample, [0.001, 0.999], method="nearest")
        for sample in (spread(values), np.sort(values[moments], 0)[3])
    )
    if 9.1 * sigma < ceiling - floor < (high - low) / 4.1:
        finest = float(np.diff(np.unique(spread(values))).min())
        if 9.1 * finest < ceiling - floor:
            return floor, ceiling, finest
    if low == high:
        low, high = values.min(), values.max()
    return low, high, quantum(values)


def _mean(values: Floats, rows: int) -> Floats:
    """The centred running mean."""
    if rows == 1:
        return values
    padded = np.pad(values, (rows // 2, (rows - 1) // 2), "edge")
    return np.convolve(padded, np.full(rows, 1 / rows), "valid")
