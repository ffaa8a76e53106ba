"""How to perceive a variable from no later row, so that its trends show and its noise does not."""

import math
from dataclasses import replace

import numpy as np

from qmodel.arrays import Floats
from qmodel.perception.space import Interval, Space
from qmodel.perception.triples import Sense
from qmodel.regions.artefacts import without_spikes
from qmodel.regions.dwell import Profile
from qmodel.regions.motion import SIGMAS, Motion
from qmodel.regions.noise import SAMPLE, noise
from qmodel.trace.trace import Trace

_MOST_RESTS = 6
"""Of more landmarks only the outermost are rests: a state for each stair would say nothing."""
_CREEP = 0.05
"""The share of its slow pace under which even a clean quantity has no trend."""


def calibrate(trace: Trace, name: str, profile: Profile, space: Space) -> Sense:
    """The sense that suits a variable of an evenly timed trace, in this quantity space."""
    sense, motion = replace(profile.sense, space=space), profile.motion
    if not motion or not motion.travels or name in trace.controls:
        return sense
    values = without_spikes(sense.clean(trace.variables[name]))
    noisy = bool(noise(values, trace.first)) and not motion.coarse
    errors = (values - motion.segments.fitted())[:SAMPLE] * noisy
    window, tolerance = _window(errors, motion)
    return replace(
        sense,
        space=_without_stairs(space),
        window=window,
        smoothing=window if noisy else 1,
        tolerance=tolerance,
        margin=min(2 * float(errors.std()), _depth(space)),
    )


def _window(errors: Floats, motion: Motion) -> tuple[int, float]:
    """The fewest rows over which the slow pace is well beyond the noise, and that noise."""
    sums, pace = np.cumsum(errors), float(motion.speed[0])
    window = 1 if motion.hold == 1 else 2 * motion.hold
    while True:
        moved = np.diff(sums[::window], 2) / window
        tolerance = SIGMAS * float(moved.std()) if len(moved) else 0.0
        if pace * window >= 1.5 * tolerance or 8 * window > len(errors):
            return window, max(tolerance, _CREEP * pace * window)
        window = math.ceil(1.3 * window)


def _depth(space: Space) -> float:
    """How far a margin may reach into the narrowest band, which must still be entered."""
    bands = (region for region in space if isinstance(region, Interval) and region.dwell)
    return min(((band.high - band.low) / 4 for band in bands), default=math.inf)


def _without_stairs(space: Space) -> Space:
    marks = [region for region in space if isinstance(region, Interval) and region.dwell]
    stairs = {mark: replace(mark, dwell=False) for mark in marks[1:-1] if len(marks) > _MOST_RESTS}
    return tuple(stairs.get(r, r) if isinstance(r, Interval) else r for r in space)
