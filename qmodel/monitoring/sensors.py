"""Each column by itself: out of its range, a new category, frozen, or empty."""

import numpy as np

from qmodel.arrays import Floats
from qmodel.model import words
from qmodel.model.model import Model
from qmodel.monitoring.alarms import Alarm, Kind, Rows, Timer, or_never
from qmodel.monitoring.intake import Intake
from qmodel.trace.trace import Trace

_COARSE = 0.25
"""Rounded to more than this share of its usual move, a live sensor may seem to stand still."""


class Sensors:
    def __init__(self, model: Model, intake: Intake) -> None:
        self._model = model
        self.names = [name for name in intake.columns if name in model.limits.sensors]
        self._sensors = sensors = [model.limits.sensors[name] for name in self.names]
        bounds = np.full((len(sensors), 2), [-np.inf, np.inf])
        rests = np.full((max([0, *(len(s.rests) for s in sensors)]), len(sensors), 1), np.nan)
        for line, sensor in enumerate(sensors):
            if sensor.closed:
                bounds[line] = 0, len(sensor.categories) - 1
            elif sensor.seen and sensor.margin is not None:
                bounds[line] = sensor.seen[0] - sensor.margin, sensor.seen[1] + sensor.margin
            rests[: len(sensor.rests), line, 0] = sensor.rests
        self._low, self._high, self._rests = bounds[:, :1], bounds[:, 1:], rests
        self._live = np.array([s.frozen is not None for s in sensors], bool)[:, None]
        self._pace = np.array([_COARSE * s.pace for s in sensors])[:, None]
        self._limits = np.array(
            [[0, or_never(s.empty), or_never(s.frozen)] for s in sensors], float
        ).T.ravel()
        self._timer = Timer(len(self._limits), model.step)
        self._last: Floats = np.full((len(sensors), 1), np.nan)
        self._moved = np.zeros((len(sensors), 1), bool)

    def see(self, rows: Rows, source: Trace) -> list[Alarm]:
        values = rows.values[: len(self.names)]  # The intake puts them first.
        same = values == np.concatenate([self._last, values[:, :-1]], axis=1)
        frozen, low, high = same & self._live, self._low, self._high
        if frozen.any():
            frozen &= ~(values == self._rests).any(axis=0)
        if rows.rounding is not None:
            unit = rows.rounding[: len(self.names)]
            low, high = low - unit / 2, high + unit / 2
            # A log that is frozen from its first row shows few decimals too.
            moved = np.logical_or.accumulate(~same & (rows.number > 0) & (unit > 0), axis=1)
            moved |= self._moved
            frozen &= ~((unit > self._pace) & (moved & (unit > 0)).any(axis=0))
            self._moved = moved[:, -1:]
        self._last = values[:, -1:].copy()
        holds = np.concatenate([(values < low) | (values > high), np.isnan(values), frozen])

        def alarm(condition: int, began: int, at: int) -> Alarm:
            test, line = divmod(condition, len(self.names))
            row, name = int(rows.number[at]), self.names[line]
            told = self._describe(test, line, values[line, at], row - began + 1, source, at)
            return Alarm(told[0], began, row, name, f"{name} {told[1]}", told[2])

        return self._timer.see(rows, holds, self._limits, alarm, anew=np.zeros(1, bool))

    def _describe(
        self, test: int, line: int, value: float, rows: int, source: Trace, at: int
    ) -> tuple[Kind, str, str]:
        name, sensor, lasted = self.names[line], self._sensors[line], words.counted(rows, "row")
        if test == 1:
            return "no values", f"has had no value for {lasted}", "a reading"
        if test == 2:
            return "frozen", f"has stayed at {value:.6g} for {lasted}", "it to move"
        if not sensor.seen:
            texts, value = source.categories.get(name), source.variables[name][at]
            known = words.listed(sensor.categories, 4, " or ") or "no value"
            return "new category", f"is {texts[int(value)] if texts else f'{value:g}'}", known
        low, high = sensor.seen
        if low == high:
            return "changed constant", f"is {value:.12g}", f"{low:.12g}, as always"
        return "out of range", f"is {value:.6g}", f"{low:.6g} to {high:.6g}"
