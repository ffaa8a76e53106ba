"""A log's rows as the detectors need them, whatever its clock, sample rate and decimals."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np

from qmodel.arrays import Bools, Floats, Ints, latest
from qmodel.model import words
from qmodel.model.model import Model
from qmodel.monitoring.alarms import Alarm, Rows
from qmodel.perception.space import Categories
from qmodel.trace.derived import evaluate, mentioned
from qmodel.trace.timing import GAP
from qmodel.trace.trace import Trace

MOST_DECIMALS = 12
_FINER = 0.6
"""A wait under this share of the model's step shows a finer sample rate, and is no jitter."""
_HOUR = 3600
_SPRING = (3, 4, 9, 10)
"""The months in which clocks go forward, in either hemisphere. They do so before 4 at night."""
_NEW = "\0"
"""Stands for any category that learning did not see."""


class Intake:
    """`columns` are those that the log has, and `wanted` the derived variables that are used."""

    def __init__(self, model: Model, columns: Collection[str], wanted: Iterable[str]) -> None:
        self._model, self._limits = model, model.limits
        known = [*self._limits.sensors, *model.senses, *model.spaces]
        self.columns = [n for n in dict.fromkeys(known) if n in columns and n not in model.derived]
        self._derived = _definitions(model, self.columns, wanted)
        self.lines = {name: line for line, name in enumerate([*self.columns, *self._derived])}
        """Each variable's line in `Rows.values`."""
        self.categories = {n: texts for n in self.columns if (texts := _categories(model, n))}
        self._cleaned = [(n, s) for n, s in model.senses.items() if s.sentinels or s.turn]
        self._rounding = _Rounding(model, list(self.lines))
        written = " ".join(self._derived.values())
        spans = re.findall(r",\s*(\d+)\s*\)", written)
        self._memory = len(re.findall(r"rate\(|became\(", written)) + sum(map(int, spans))
        """The earlier rows that the derived variables may need."""
        self._past = np.empty((len(self.columns) + 2, 0))
        self.rows, self._time, self._wait, self._held = 0, 0.0, np.inf, 0.0

    def take(self, trace: Trace) -> tuple[Rows, list[Alarm]]:
        """All the rows, as yet without derived variables, and the alarms of the clock."""
        values = np.empty((len(self.lines), len(trace)))
        for line, name in zip(values, self.columns, strict=False):
            line[:] = self._column(trace, name)
        values[len(self.columns) :] = np.nan
        for name, sense in self._cleaned:
            if name in self.lines:
                values[self.lines[name]] = sense.clean(values[self.lines[name]])
        number = np.arange(self.rows, self.rows + len(trace))
        wait = trace.time - np.concatenate([[self._time], trace.time[:-1]])
        begins = trace.first | (wait < 0)
        begins[0] |= not self.rows
        wait[begins] = 0
        first, alarms = self._gaps(trace, wait, number)
        self.rows, self._time = self.rows + len(trace), trace.time[-1]
        block = self._trace(trace.time, values, begins | first, trace.actions)
        return Rows(block, values, number, wait, begins, self._rounding.see(values)), alarms

    def thinned(self, rows: Rows) -> Rows:
        """The rows at the model's own rate, by which trends are judged, with derived variables."""
        step, trace = self._model.step, rows.trace
        if self._limits.even and (self._held or rows.wait.min() < _FINER * step):
            ticks = np.floor(np.stack([trace.time - rows.wait, trace.time]) / step + 1e-6)
            keep = (rows.wait >= _FINER * step) | (ticks[0] != ticks[1]) | trace.first | trace.acted
            if self._held or not keep.all():
                rows = self._kept(rows, keep)
        if self._derived and len(rows):
            self._derive(rows)
        return rows

    def _kept(self, rows: Rows, keep: Bools) -> Rows:
        at, trace = np.flatnonzero(keep), rows.trace
        clock = self._held + np.cumsum(rows.wait)
        wait = np.diff(clock[at], prepend=0) * ~trace.first[at]
        self._held = clock[-1] - (clock[at[-1]] if len(at) else 0)
        actions = {name: np.searchsorted(at, done) for name, done in trace.actions.items()}
        values = rows.values[:, at]
        trace = self._trace(trace.time[at], values, trace.first[at], actions)
        rounding = None if rows.rounding is None else rows.rounding[:, at]
        return Rows(trace, values, rows.number[at], wait, rows.begins[at], rounding)

    def _trace(self, time: Floats, values: Floats, first: Bools, actions: dict[str, Ints]) -> Trace:
        variables = dict(zip(self.lines, values, strict=True))
        return Trace(time, variables, first, self.categories, actions)

    def _column(self, trace: Trace, name: str) -> Floats | float:
        values, texts = trace.variables.get(name), trace.categories.get(name)
        if values is None or name not in self.categories:
            return np.nan if values is None or texts else values
        if texts is None:  # Categories may look like numbers.
            numbers, codes = np.unique(values, return_inverse=True)
            texts = tuple(str(number).removesuffix(".0") for number in numbers.tolist())
            values = np.where(np.isnan(values), np.nan, codes)
        known = self.categories[name]
        places = [known.index(text if text in known else _NEW) for text in texts]
        return np.array([*places, np.nan])[np.where(np.isnan(values), -1, values).astype(np.intp)]

    def _derive(self, rows: Rows) -> None:
        trace, own = rows.trace, len(self.columns)
        if self._memory:
            now = np.vstack([trace.time, trace.first, rows.values[:own]])
            both = np.concatenate([self._past, now], axis=1)
            self._past = both[:, -self._memory :].copy()
            variables = dict(zip(self.columns, both[2:], strict=True))
            trace = replace(trace, time=both[0], first=both[1] > 0, variables=variables)
        for name, definition in self._derived.items():
            trace.variables[name] = values = evaluate(trace, definition)
            rows.values[self.lines[name]] = values[-len(rows) :]
            if trace is rows.trace:
                trace.variables[name] = rows.values[self.lines[name]]

    def _gaps(self, trace: Trace, wait: Floats, number: Ints) -> tuple[Bools | bool, list[Alarm]]:
        """The rows that follow a gap, whose waits are set to 0: what happened in it is unknown."""
        silence, step, alarms = self._limits.silence, self._model.step, []
        if self._model.time_unit == "s" and wait.max() >= _HOUR:
            for at in np.flatnonzero((wait >= _HOUR) & (wait <= _HOUR + 2 * step)).tolist():
                wait[at] -= _HOUR * _is_spring(trace, at, wait[at])
        gaps: Bools | bool = False
        if silence is not None and wait.max() > GAP * step:
            # A log with a slower clock has long waits throughout, and they are no gaps.
            before = np.concatenate([[self._wait], wait[:-1]])
            before = before[latest(np.concatenate([[True], wait[:-1] > 0]))]
            gaps = wait > GAP * np.maximum(before, step)
            for at in np.flatnonzero(gaps & (wait > silence)).tolist():
                if (trace.time[at], wait[at]) not in self._limits.outages:
                    alarms.append(silent(self._model, int(number[at]), wait[at]))
                    alarms[-1].ended = alarms[-1].row + 1
        if wait[-1] or wait.any():
            self._wait = wait[-1] or wait[wait > 0][-1]
        if gaps is not False:
            wait[gaps] = 0
        return gaps, alarms


def silent(model: Model, row: int, wait: float) -> Alarm:
    lasted, usual = (words.duration_text(time, model.time_unit) for time in (wait, model.step))
    return Alarm("no rows", row, row, "", f"no rows for {lasted}", f"one every {usual}")


def _is_spring(trace: Trace, row: int, wait: float) -> bool:
    """Whether the hour that is missing before this row is the change to summer time."""
    if wait >= 2 * _HOUR or (moment := trace.moment(row)) is None:
        return False
    return moment.month in _SPRING and 1 <= moment.hour <= 4


def _categories(model: Model, name: str) -> tuple[str, ...]:
    if sensor := model.limits.sensors.get(name):
        return (*sensor.categories, _NEW) if sensor.is_text else ()
    space = model.senses[name].space if name in model.senses else model.spaces[name]
    texts = [text for each in space if isinstance(each, Categories) for text in each.values]
    return (*texts, _NEW) if texts else ()


def _definitions(model: Model, columns: Iterable[str], wanted: Iterable[str]) -> dict[str, str]:
    """Those that are wanted, and those that they use, as far as the log has their columns."""
    used, known, found = set(wanted), set(columns), {}
    for name, definition in reversed(model.derived.items()):
        used |= mentioned(definition) if name in used else set()
    for name, definition in model.derived.items():
        if name in used and mentioned(definition) <= known:
            found[name] = definition
            known.add(name)
    return found


def is_rounded(values: Floats, decimals: Ints | int) -> Bools:
    scaled = values * 10.0**decimals
    return np.asarray(~(np.abs(scaled - np.rint(scaled)) > 1e-6))


class _Rounding:
    """The decimals that each column has shown so far, while they are fewer than in learning."""

    def __init__(self, model: Model, names: list[str]) -> None:
        sensors = [model.limits.sensors.get(name) for name in names]
        self._learned = np.array([sensor.decimals if sensor else 0 for sensor in sensors], int)
        self._shown = np.full(len(names), -1)
        """-1 until a value other than 0, which says nothing of decimals."""
        self._open = np.flatnonzero(self._learned)

    def see(self, values: Floats) -> Floats | None:
        if not len(self._open):
            return None
        some, known = values[self._open], self._shown[self._open, None]
        shown = np.broadcast_to(known, some.shape)
        news = np.where(known < 0, np.abs(some) > 0, ~is_rounded(some, known)).any(axis=1)
        if news.any():
            shown = shown.copy()
            for line in np.flatnonzero(news):
                shown[line] = self._follow(self._open[line], some[line])
        units = np.where((shown >= 0) & (shown < self._learned[self._open, None]), 0.1**shown, 0)
        lines = self._open
        self._open = lines[self._shown[lines] < self._learned[lines]]
        if not units.any():
            return None
        rounding = np.zeros(values.shape)
        rounding[lines] = units
        return rounding

    def _follow(self, line: int, values: Floats) -> Ints:
        shown, row = np.full(len(values), self._shown[line]), 0
        while (now := self._shown[line]) < self._learned[line]:
            finer = np.abs(values[row:]) > 0 if now < 0 else ~is_rounded(values[row:], now)
            if not finer.any():
                break
            row += int(finer.argmax())
            shown[row:] = self._shown[line] = now + 1
        return shown
