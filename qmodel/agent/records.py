"""The extremes of each variable so far: while they are being broken, something new is going on."""

from collections import deque
from collections.abc import Mapping

import numpy as np

from qmodel.perception.space import Value
from qmodel.trace.trace import Trace

_NOTABLE = 0.003
"""The share of its range by which a variable must pass its record."""
_STRIDE, _STRIDES = 8, 6


class Records:
    def __init__(self, trace: Trace) -> None:
        self._texts = {name: set(texts) for name, texts in trace.categories.items()}
        self._ranges = {
            name: (float(np.fmin.reduce(values)), float(np.fmax.reduce(values)))
            for name, values in trace.variables.items()
            if name not in self._texts
        }
        self.clocks: set[str] = set()
        """The variables that never stop passing their records, and so are no news."""
        self._recent: deque[Mapping[str, Value]] = deque(maxlen=_STRIDE * _STRIDES + 1)
        self.broken: set[str] = set()
        """The variables that passed their records in the last row."""

    def see(self, values: Mapping[str, Value], first: bool) -> None:
        if first:
            self._recent.clear()
        self._recent.append(values)
        self.broken = {name for name in values if self._passes(name, values[name])} - self.clocks

    @property
    def runaway(self) -> bool:
        """Whether one of them has long been gaining pace, like a thing that fell off the world."""
        if len(self._recent) != self._recent.maxlen:
            return False
        for name in self._ranges.keys() & self.broken:
            strides = np.diff([float(row[name]) for row in list(self._recent)[::_STRIDE]])
            strides *= np.sign(strides[0])
            if np.all(strides[1:] > 1.02 * strides[:-1]):
                return True
        return False

    def _passes(self, name: str, value: Value) -> bool:
        if isinstance(value, str):
            known = value in self._texts.setdefault(name, set())
            self._texts[name].add(value)
            return not known
        low, high = self._ranges.get(name, (value, value))
        slack = _NOTABLE * (high - low)
        if not np.isfinite(value) or low - slack <= value <= high + slack:
            return False
        self._ranges[name] = min(value, low), max(value, high)
        return True
