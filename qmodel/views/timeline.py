"""The numbers behind the report's timeline, in a size that does not grow with the trace."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from qmodel.arrays import Floats, Ints
from qmodel.model.words import one_line, shortened
from qmodel.perception.space import Space
from qmodel.trace.trace import Trace
from qmodel.views.series import Thinning, bands, extent, levels, time_axis

ALL_POINTS = 1_000_000
"""Shared by all the lanes, at two bytes each."""
FEWEST_POINTS, MOST_POINTS = 600, 100_000
MOST_ACTIONS = 12
"""In one lane, where each has a bit."""
MOST_CATEGORIES = 200
MISSING = 0xFFFF

Json = dict[str, Any]


class Timeline:
    """Makes lanes on one time axis. Arrays are bytes, which JSON holds in base 64."""

    def __init__(self, trace: Trace, lanes: int) -> None:
        self.trace = trace
        self._time, self._title = time_axis(trace)
        points = ALL_POINTS // (lanes + 4)  # A time takes the room of four values.
        self._thinning = Thinning(len(trace), min(max(points, FEWEST_POINTS), MOST_POINTS))

    def axis(self) -> Json:
        return {
            "title": self._title,
            "time": self._time[self._thinning.rows].astype("<f8").tobytes(),
            "step": self.trace.step,
            "bucket": self._thinning.bucket,
        }

    def variable(self, name: str, space: Space) -> Json:
        values = self._thinning.of(self.trace.variables[name])
        categories = self.trace.categories.get(name, ())
        ticks = levels(values, categories, 6)
        unit = f" ({self.trace.units[name]})" if name in self.trace.units else ""
        return _quantised(values) | {
            "name": name,
            "title": one_line(name + unit),
            "range": extent(values),
            "bands": [] if ticks else bands(space, values),
            "ticks": list(ticks.items()),
            "categories": [shortened(text, 40) for text in categories[:MOST_CATEGORIES]],
        }

    def states(self, track: Ints, listed: Sequence[bool]) -> bytes:
        """Each point's state, as its place among the listed states."""
        places = np.append(np.where(listed, np.cumsum(listed) - 1, MISSING), MISSING)
        return np.array(places[track[self._thinning.rows]], "<u2").tobytes()

    def actions(self, done: Mapping[str, Ints]) -> Json:
        """The commonest of these actions, as bits of the points where they were done."""
        names = sorted(sorted(done, key=lambda action: -len(done[action]))[:MOST_ACTIONS])
        bits = np.zeros(len(self._thinning.rows), "<u2")
        points = 1 if self._thinning.bucket == 1 else 2
        for bit, name in enumerate(names):
            bits[done[name] // self._thinning.bucket * points] |= 1 << bit
        return {"names": list(map(one_line, names)), "of": len(done), "bits": bits.tobytes()}

    def spans(self, spans: Ints, most: int) -> Json:
        """An even sample of these spans of rows: the row from 1, and the times of both ends."""
        some = spans[:: -(-len(spans) // most) or 1]
        table = np.column_stack([some[:, 0] + 1, self._time.take(some, mode="clip")])
        return {"count": len(spans), "spans": table.astype("<f8").tobytes()}


def _quantised(values: Floats) -> Json:
    """Sixteen bits a value, in a unit that is a power of ten so that short decimals stay exact."""
    bottom, top = extent(values)
    exponent = math.ceil(math.log10(max(top / 60_000 - bottom / 60_000, 1e-300)))
    origin = math.floor(bottom / 10.0**exponent)
    codes = np.nan_to_num(np.rint(values / 10.0**exponent - float(origin)), nan=MISSING)
    return {"codes": codes.astype("<u2").tobytes(), "origin": float(origin), "exponent": exponent}
