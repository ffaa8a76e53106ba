"""Where values gather: the levels that are jumped among, and the crowds among stops."""

from collections.abc import Iterator

import numpy as np

from qmodel.arrays import Bools, Floats, weighted_quantile
from qmodel.regions.noise import FEW

_BINS = 256
"""Twice as fine as the resolution, at which no two levels can be told apart."""
LEVEL_PRICE = 0.04
"""The nats for each value that a further level must save. It is the reader's price, so that a
longer log has no more levels, and a rare level stays only if it stands far apart."""
WIDEST = 0.15
"""The share of its range that a landmark of a travelling quantity may span."""
_CROWD_NATS = 3.0
"""The evidence for a crowd, beyond the cost of its place: odds of 20 to 1."""
_CONTRAST = 4.0
"""How many times as dense as stopping anywhere a crowd is. Half of that does at a limit, and
for stops that only noise sets apart."""
_LEAST_SPAN = 0.5
"""Stopping anywhere is within the span of the stops, but at least this share of the range."""
_HOME = 0.3
"""The share of all time that makes a landmark of even one stay. At a limit a third of it does,
and within the range even a crowd needs a thirtieth."""


def level_edges(values: Floats, resolution: float) -> Floats:
    """The boundaries between the levels, each in the middle of the gap that it lies in.

    The values are coded as a mixture of Gaussians, none narrower than `resolution`. Halving an even
    spread then saves nothing, so only a valley or a peak makes a boundary. In one dimension the
    best clusters are intervals, which dynamic programming finds exactly (Fisher, 1958).
    """
    low, high = values.min(), values.max()
    scaled = (values - low) / (high - low or 1)
    place = np.minimum(scaled * _BINS, _BINS - 1).astype(int)
    full = np.flatnonzero(np.bincount(place))
    sums = [np.append(0, np.cumsum(np.bincount(place, scaled**n)[full])) for n in range(3)]
    count, total, squares = (np.subtract.outer(part, part) for part in sums)
    count = np.maximum(count, 1)
    variance = np.abs(squares / count - (total / count) ** 2)
    variance += (resolution / (high - low or 1)) ** 2
    cost = count * (np.log(variance) / 2 - np.log(count)) / len(values) + LEVEL_PRICE
    least, begins = np.zeros(len(full) + 1), np.zeros(len(full) + 1, int)
    for end in range(1, len(full) + 1):
        options = least[:end] + cost[end, :end]
        begins[end] = options.argmin()
        least[end] = options[begins[end]]
    edges, end = [], len(full)
    while end := begins[end]:
        edges.append((values[place == full[end - 1]].max() + values[place == full[end]].min()) / 2)
    return np.array(edges[::-1])


def crowds(places: Floats, times: Floats, resolution: float) -> Iterator[Bools]:
    """The stops in each interval that has more than stopping anywhere would explain, best first.

    Places and the resolution are shares of the range. Each stop lasts for a share
    of all time. This is Kulldorff's scan statistic (1997).
    """
    bins = np.clip(places * _BINS, 0, _BINS - 1).astype(int)
    left = np.ones(len(bins), bool)
    while left.any():
        full = np.unique(bins[left])
        low, high = np.nonzero(np.triu(np.subtract.outer(full, full) >= -WIDEST * _BINS))
        sums = np.cumsum([np.bincount(bins, each * left)[full] for each in (1, times)], 1)
        count, time = sums[:, high] - np.pad(sums, ((0, 0), (1, 0)))[:, low]
        span = (full[high] - full[low]) / _BINS
        width = span + 12**0.5 * resolution
        margin = np.minimum(full[low], _BINS - 1 - full[high]) / _BINS
        # Noise reaches 4 σ beyond a limit, and σ is twice the resolution.
        limit = margin <= np.maximum(8 * resolution, width)
        bulk = np.ptp(weighted_quantile(places[left], times[left], [0.1, 0.9])) / 0.8
        expected = width * (left.sum() + 1) / np.clip(bulk, _LEAST_SPAN, 1)
        dense = count > _CONTRAST / (1 + (limit | (span < width / 2))) * expected
        # Two crowds with an empty stretch between them are not one.
        gaps = np.maximum.accumulate(np.triu(np.diff(full, prepend=0) + 0 * full[:, None], 1), 1)
        dense &= (gaps[low, high] / _BINS < np.maximum(span / 2, 4 * resolution)) | (count < FEW)
        nats = (count * np.log(count / expected) - count + expected) * dense
        nats += np.log(width) * ~limit - _CROWD_NATS
        nats *= limit | (time > _HOME / 30)
        if nats.max() <= 0:
            nats = (time > np.maximum(_HOME / (1 + 2 * limit), 2 * span)) * time / width
            if not nats.any():
                return
        best = nats.argmax()
        crowd = left & (full[low[best]] <= bins) & (bins <= full[high[best]])
        yield crowd
        left &= ~crowd
