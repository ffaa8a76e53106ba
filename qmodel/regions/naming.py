"""From landmarks and cuts to a named quantity space that covers the whole line."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

from qmodel.perception.space import Interval, Space


def number(value: float, precision: float = 0.0) -> str:
    """The shortest text for a number within `precision` of `value`."""
    if abs(value) <= precision:
        return "0"
    texts = (f"{float(f'{value:.{digits}g}'):.15g}" for digits in range(1, 16))
    precision = max(precision, 1e-14 * abs(value)) if precision else 1e-9 * abs(value)
    return next(text for text in texts if abs(float(text) - value) <= precision)


def point(value: float) -> Interval:
    return replace(Interval.point(value), name=number(value))


def band(low: float, high: float, centre: float) -> Interval:
    name = f"about {number(centre, (high - low) / 5)}"
    return Interval(low, high, True, True, name, dwell=True)


def cover(landmarks: Iterable[Interval], cuts: Iterable[float] = (), scale: float = 0.0) -> Space:
    """The landmarks and the intervals around them, split at the cuts, which belong upwards.

    Cuts are named to a thousandth of `scale`. A cut inside a landmark splits it too.
    """
    landmarks = sorted(landmarks, key=lambda region: region.low)
    # An edge is a value and a side: (x, False) lies just under x, and (x, True) just over it.
    labels = {(cut, False): number(cut, scale / 1000) for cut in cuts}
    for landmark in landmarks:
        label = landmark.name.removeprefix("about ")
        labels[landmark.low, not landmark.low_closed] = label
        labels[landmark.high, landmark.high_closed] = label
    edges = [(-math.inf, True), *sorted(labels), (math.inf, False)]
    regions = []
    for below, above in pairwise(edges):
        region = Interval(below[0], above[0], not below[1], above[1])
        home = [m for m in landmarks if m.low <= region.low and region.high <= m.high]
        if home and home[0] == region:
            region = home[0]
        else:
            name = _between(labels.get(below), labels.get(above))
            region = replace(region, name=name, dwell=bool(home))
        regions.append(region)
    return tuple(regions)


def hull(low: Interval, high: Interval) -> Interval:
    """The interval from one region up to another, named by their ends."""
    if low == high:
        return low
    start = re.sub("^(about|between|above) | and .*", "", low.name)
    end = re.sub("^(about|below|.* and) ", "", high.name)
    name = f"between {start} and {end}"
    if low.low == -math.inf:
        name = "any" if high.high == math.inf else f"{'up to' if high.dwell else 'below'} {end}"
    elif high.high == math.inf:
        name = f"{'from' if low.dwell else 'above'} {start}"
    rests = low.dwell and high.dwell and low.high == high.low
    return Interval(low.low, high.high, low.low_closed, high.high_closed, name, rests)


def _between(low: str | None, high: str | None) -> str:
    if low is None:
        return "any" if high is None else f"below {high}"
    return f"above {low}" if high is None else f"between {low} and {high}"
