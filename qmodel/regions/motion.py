"""How a quantity moves, with hindsight: where it rises, falls and rests, or jumps."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from qmodel.arrays import Bools, Floats, Ints, weighted_quantile
from qmodel.regions.artefacts import hold, without_stairs
from qmodel.regions.noise import SAMPLE, quantum, spaced
from qmodel.regions.segments import Segments, segment

RESOLUTION = 0.004
"""The share of a quantity's range that a reader can tell apart: a pixel or so of a plot."""
SIGMAS = 4
"""A difference of so many standard deviations is no noise."""
_SLOW = 0.04
_NEAR = 0.1
"""Under the one share of the usual speed, and the other of the range, it is only settling."""
_LONGEST_STAIR = 10
"""The rows past which a noisy stair is a level of its own."""
_BY_DEGREES = 0.35
"""The share of its movement that a travelling quantity makes by degrees. A sawtooth makes half."""
_MOMENTUM = 0.05
"""The correlation of successive steps. It is 0 for a random walk, and less for any noise."""
_UNEXPLAINED = 0.5
"""The share of a quantity's deviation past which its segments have missed its motion."""


@dataclass(frozen=True, eq=False)
class Motion:
    segments: Segments
    begins: Bools
    """Whether each segment begins an episode."""
    range: float
    resolution: float
    noise: float
    """The standard deviation of the values about their segments."""
    flicker: float
    """How far it goes in a row and straight back, on average."""
    hold: int
    """The rows for which it stands still while on its way."""
    coarse: bool
    """Its rows are too far apart to lie on lines, so each is a segment."""
    bulge: Floats
    """How far the middle half of each segment lies above its outer quarters."""

    @classmethod
    def of(cls, values: Floats, first: Bools) -> "Motion":
        """The motion of values that are not all the same, and have none missing."""
        motion = cls._held(values, first, hold(values))
        if motion.travels or motion.hold > 1:
            return motion
        rows = hold(motion.segments.each_row(motion.segments.mean))  # Stairs that noise had hidden.
        stairs = cls._held(values, first, rows) if 1 < rows <= _LONGEST_STAIR else motion
        return stairs if stairs.travels else motion

    @classmethod
    def _held(cls, values: Floats, first: Bools, rows: int) -> "Motion":
        extent, steps = float(np.ptp(values)), np.diff(values)
        # Rounding leaves an even error, whose deviation is the quantum over √12. And a step that
        # the next row takes back is noise, or a last digit that flickers.
        undone = np.minimum(np.abs(steps[1:]), np.abs(steps[:-1])) * (steps[1:] * steps[:-1] < 0)
        flicker = float(undone.sum()) / len(values)
        resolution = max(RESOLUTION * extent, quantum(values) / 12**0.5, flicker)
        values = without_stairs(values, first, rows)
        segments = segment(values, first, resolution)
        errors = values - segments.fitted()
        # Noise never has momentum. What has it, and fits no lines, turns every few rows.
        momentum = steps[1:] @ steps[:-1] > _MOMENTUM * (steps @ steps)
        if coarse := bool(momentum and errors.std() > _UNEXPLAINED * values.std()):
            segments, errors = Segments.fit(values, np.arange(len(values))), 0 * values
        sums, start, length = np.append(0, np.cumsum(errors)), segments.start, segments.length
        middle = sums[start + length - length // 4] - sums[start + length // 4]
        noise = float(errors[spaced(len(errors))].std())
        bulge = 4 * middle / length
        return cls(segments, first[start], extent, resolution, noise, flicker, rows, coarse, bulge)

    @cached_property
    def jump(self) -> Floats:
        """How far each segment begins from where the last one ended."""
        mean, move = self.segments.mean, self.segments.move
        return np.where(self.begins, 0, mean - move / 2 - np.roll(mean + move / 2, 1))

    @cached_property
    def moves(self) -> Bools:
        """Which segments have a slope of their own, beyond the noise. Any two rows make a line."""
        far = np.abs(self.segments.move) > max(SIGMAS * self.noise, 2 * self.resolution)
        return np.asarray(far & (self.segments.length > 2))

    @cached_property
    def travels(self) -> bool:
        """Whether it gets about by degrees, and not by jumps."""
        segments = self.segments
        slope = np.where(self.moves | (segments.length == 2), segments.slope, 0)[:SAMPLE]
        # Each segment as its jump and up to four steps, of which the last stands for any others.
        count = np.clip(segments.length[:SAMPLE, None] - np.arange(5), 0, [1, 1, 1, 1, np.inf])
        steps = np.column_stack([self.jump[:SAMPLE], *[slope] * 4])[count > 0]
        count, onward = count[count > 0], 0.0
        for way in (np.pad(steps, 2), np.pad(-steps, 2)):  # What three steps on end all make.
            kept = sliding_window_view(sliding_window_view(way, 3).min(1), 3).max(1)
            onward += np.maximum(kept, 0) @ count
        return self.coarse or bool(onward > _BY_DEGREES * (np.abs(steps) @ count))

    @cached_property
    def speed(self) -> Floats:
        """The slow and the usual change in a row, while it moves."""
        slope = np.abs(self.jump if self.coarse else self.segments.slope[self.moves])
        lengths = 1 if self.coarse else self.segments.length[self.moves]
        return weighted_quantile(slope, slope * lengths, [0.1, 0.5])

    @cached_property
    def _reach(self) -> Floats:
        """How far each segment goes. A row or two are known by how far they are from the last."""
        return np.asarray(self.segments.move + self.jump * (self.segments.length <= 2))

    @cached_property
    def _trend(self) -> Ints:
        """Of each segment."""
        segments = self.segments
        brief = segments.length <= 2
        move = self._reach
        quick = np.abs(move) > _SLOW * self.speed[1] * segments.length
        moving = (np.abs(move) > _NEAR * self.range) & (self.moves | brief)
        moving |= quick & (np.abs(move) > SIGMAS * self.noise)
        return np.asarray(np.sign(move) * moving, np.int8)

    @cached_property
    def _turns(self) -> Bools:
        """The level segments that are only the top of a curve, and no rest between two moves."""
        trend, length = self._trend, self.segments.length
        before, after = (np.roll(trend * np.abs(self._reach) / length, shift) for shift in (1, -1))
        reach = sum(np.minimum(np.roll(length, shift), length) for shift in (1, -1)) / 2 + length
        curved = (before - after) / reach * length**2 / 16  # The bulge of a parabola.
        error = 2 * self.noise / np.sqrt(length)
        flat = np.abs(curved) - self.bulge * np.sign(curved) > np.maximum(
            np.abs(curved) * 0.6, 2 * error
        )
        within = ~self.begins & ~np.roll(self.begins, -1)
        return np.asarray((trend == 0) & (before * after < 0) & within & ~(flat & (length > 3)))

    @property
    def rests(self) -> Bools:
        """The segments in which it stands still."""
        return np.asarray((self._trend == 0) & ~self._turns)

    def trend(self) -> Ints:
        """In each row: 1 rising, 0 steady, -1 falling."""
        trend, length = self._trend, self.segments.length
        halves = [np.where(self._turns, np.roll(trend, shift), trend) for shift in (1, -1)]
        lengths = np.column_stack([length - length // 2, length // 2])
        return np.repeat(np.column_stack(halves).ravel(), lengths.ravel())
