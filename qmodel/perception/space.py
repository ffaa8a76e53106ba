"""Regions of a variable, tests on them, and the quantity spaces that they make up."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qmodel.arrays import Bools, Floats, Ints

Value = float | str
"""One measurement: a number, NaN if missing, or a category."""


class Region:
    """A set of a variable's values: an Interval or some Categories."""

    name: str
    dwell: bool = False

    def __contains__(self, value: Value) -> bool:
        raise NotImplementedError

    def holds(self, values: Floats, categories: Sequence[str] = ()) -> Bools:
        """Which of a trace's `values` lie here. A missing value lies nowhere."""
        raise NotImplementedError

    @staticmethod
    def from_json(data: Mapping[str, Any]) -> "Region":
        name = str(data.get("name", ""))
        if "values" in data:
            return Categories(tuple(map(str, data["values"])), name)
        return Interval(
            -math.inf if data["low"] is None else float(data["low"]),
            math.inf if data["high"] is None else float(data["high"]),
            bool(data["low_closed"]),
            bool(data["high_closed"]),
            name,
            bool(data.get("dwell")),
        )


@dataclass(frozen=True)
class Interval(Region):
    low: float = -math.inf
    high: float = math.inf
    low_closed: bool = False
    high_closed: bool = False
    name: str = field(default="", compare=False)
    dwell: bool = field(default=False, compare=False)
    """The variable comes to rest here: a landmark, widened to a band by any noise."""

    @classmethod
    def point(cls, value: float) -> "Interval":
        return cls(value, value, True, True, dwell=True)

    def __contains__(self, value: Value) -> bool:
        return not isinstance(value, str) and bool(self.holds(np.array([value]))[0])

    def includes(self, other: "Interval") -> bool:
        from_low = (self.low, not self.low_closed) <= (other.low, not other.low_closed)
        return from_low and (other.high, other.high_closed) <= (self.high, self.high_closed)

    def holds(self, values: Floats, categories: Sequence[str] = ()) -> Bools:
        above = values >= self.low if self.low_closed else values > self.low
        below = values <= self.high if self.high_closed else values < self.high
        return above & below


@dataclass(frozen=True)
class Categories(Region):
    values: tuple[str, ...]
    name: str = field(default="", compare=False)

    def __contains__(self, value: Value) -> bool:
        return value in self.values

    def holds(self, values: Floats, categories: Sequence[str] = ()) -> Bools:
        return np.isin(values, [i for i, text in enumerate(categories) if text in self.values])


@dataclass(frozen=True)
class Condition:
    """The test that a variable lies in a region."""

    variable: str
    region: Region


Space = tuple[Region, ...]
"""A quantity space: disjoint intervals from low to high, or one region for each category."""


def locate(space: Space, values: Floats, categories: Sequence[str] = ()) -> Ints:
    """The place in `space` of each value's region; -1 where it is missing or has none."""
    found = np.full(len(values), -1, np.int16)
    for place, region in enumerate(space):
        found[region.holds(values, categories)] = place
    return found
