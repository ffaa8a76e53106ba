"""The monitor: rows in, alarms out, in bounded memory. Blocks of any size give the same alarms."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any, get_args

import numpy as np

from qmodel.errors import QModelError, some
from qmodel.model.logs import read_for, require_clock
from qmodel.model.model import Model
from qmodel.monitoring.alarms import Alarm, Kind, Rows, or_never
from qmodel.monitoring.conditions import Guards, Misfits, Rules, guarded, is_sure, tested
from qmodel.monitoring.intake import Intake, silent
from qmodel.monitoring.reports import Reports
from qmodel.monitoring.residuals import Residuals, mentioned
from qmodel.monitoring.sensors import Sensors
from qmodel.monitoring.steps import Steps
from qmodel.monitoring.tracking import Track, Tracker
from qmodel.perception.space import Value
from qmodel.trace.snapshots import Row, as_trace
from qmodel.trace.trace import Trace

_BUFFERED = 60.0
"""The seconds for which a writer may hold its rows back."""


class Monitor:
    """Watches a machine, a row or a block of rows at a time. The first shows the columns.

    With `batch`, single rows are checked so many at a time: faster, and that much later.
    """

    def __init__(self, model: Model, batch: int = 1) -> None:
        self.model, self.tracker = model, Tracker(model)
        self._batch, self._queue, self._time = batch, list[Row](), -model.step
        self.rows = 0
        """How many it has seen."""
        self.unwatched: dict[str, str] = {}
        """Why each column that raises no alarm does not."""
        self._detectors: Detectors | None = None
        self._reports, self._on = Reports(), list[Alarm]()
        self._last: Trace | None = None
        self._origin: float | None = None
        self._silent = False

    @property
    def active(self) -> list[Alarm]:
        """The alarms that are on in the latest row."""
        return [alarm for alarm in self._on if alarm.ended is None or alarm.ended >= self.rows]

    def see(
        self,
        values: Mapping[str, Value | None],
        actions: Iterable[str] = (),
        first: bool = False,
        time: float | datetime | None = None,
    ) -> list[Alarm]:
        """The alarms that this row makes sure. By default it comes one step after the last."""
        origin = None
        if isinstance(time, datetime):
            shown = (time.replace(tzinfo=None) - datetime(1970, 1, 1)).total_seconds()
            time = time.timestamp() if time.tzinfo else shown
            origin = round(shown - time)
        self._time = self._time + self.model.step if time is None else time
        self._queue.append(Row(dict(values), tuple(actions), first, self._time, origin))
        return self._flush() if len(self._queue) >= self._batch else []

    def _flush(self) -> list[Alarm]:
        queue, self._queue = self._queue, []
        return self.take(as_trace(queue))[0] if queue else []

    def follow(self, log: object, first: bool = False, **reading: Any) -> list[Alarm]:
        """The alarms that the next rows make sure. Unless `first`, they go on with the episode."""
        trace = read_for(self.model, log, reading)
        require_clock(self.model, trace)
        if (origin := trace.origins.get(0)) is not None:  # A block counts from its first date.
            self._origin = origin if self._origin is None else self._origin
            trace = trace.later(origin - self._origin)
        return self._flush() + self.take(replace(trace, first=np.append(first, trace.first[1:])))[0]

    def wait(self, seconds: float) -> list[Alarm]:
        """Say for how long no row has come. This gives one alarm, once that is too long."""
        alarms, silence = self._flush(), or_never(self.model.limits.silence)
        if self._silent or not self._last or seconds <= max(silence, _BUFFERED):
            return alarms
        self._silent = True
        return alarms + self._told([silent(self.model, self.rows - 1, seconds)], *self._latest())

    def close(self) -> list[Alarm]:
        """Say that the log is over. Its last episode may be unfinished."""
        alarms = self._flush()
        if not self._detectors:
            return alarms
        ends = [a for steps in self._detectors.steps.values() for a in steps.close(self.rows - 1)]
        return alarms + self._told(ends, *self._latest())

    def take(self, trace: Trace) -> tuple[list[Alarm], Rows, Track | None]:
        """The alarms of a block as it is; and the rows that the tracker was given, and its view."""
        if self.model.time_unit == "steps":
            trace = replace(trace, time=np.arange(self.rows, self.rows + len(trace), dtype=float))
        if not self._detectors:
            self._detectors = Detectors(self.model, trace.variables)
            self.unwatched = self._detectors.unwatched(trace.variables)
        with np.errstate(all="ignore"):
            alarms, rows, track = self._detectors.see(trace, self.tracker)
        if self._silent:  # This gap has been told.
            self._silent = False
            alarms = [a for a in alarms if a.kind != "no rows" or a.row > self.rows]
            for alarm in self._on:
                alarm.ended = self.rows + 1 if alarm.kind == "no rows" else alarm.ended
        start, self.rows = self.rows, self.rows + len(trace)
        self._last, self._time = trace, trace.time[-1]
        return self._told(alarms, trace, start) if alarms else alarms, rows, track

    def _latest(self) -> tuple[Trace, int]:
        assert self._last
        return self._last, self.rows - len(self._last)

    def _told(self, alarms: list[Alarm], trace: Trace, start: int) -> list[Alarm]:
        """In order, each with its time, its file and its report."""
        rank = get_args(Kind).index
        alarms.sort(key=lambda a: (a.row, a.began, rank(a.kind), a.rule or 0, a.variable, a.text))
        for alarm in alarms:
            at = alarm.row - start
            alarm.time, alarm.file, alarm.date = (
                float(trace.time[at]),
                trace.file(at),
                date(trace, at),
            )
            self._reports.add(alarm)
        self._on = [*self.active, *alarms]
        return alarms


def date(trace: Trace, row: int) -> str | None:
    """The row's date and time by the log's own clock, or only the time if it has no dates."""
    if (moment := trace.moment(row)) is None:
        return None
    text = moment.isoformat(" ", "milliseconds" if moment.microsecond else "seconds")
    return text if moment.year > 1970 else text.partition(" ")[2]


def intake_for(model: Model, columns: Collection[str]) -> Intake:
    wanted = set(model.senses).union(*(tested(rule) for rule in model.rules if is_sure(rule)))
    for system in model.systems:
        wanted |= {test.variable for move in guarded(system) for test in move.when}
        wanted = wanted.union(*(mentioned(*f) for mode in system.modes for f in mode.flows.items()))
    return Intake(model, columns, wanted)


class Detectors:
    """All that watches a log with these columns."""

    def __init__(self, model: Model, columns: Collection[str]) -> None:
        self._model, self._intake = model, intake_for(model, columns)
        intake = self._intake
        if lacking := [name for name in model.columns()[0] if name not in columns]:
            raise QModelError(f"The log lacks {some(lacking)}, which the model needs. Give them.")
        self._sensors, self._rules = Sensors(model, intake), Rules(model, intake)
        self._residuals = Residuals(model, model.limits.residuals, intake.lines)
        self.steps = {system.name: Steps(model, system, intake) for system in model.systems}
        self._misfits = {system.name: Misfits(model, system, intake) for system in model.systems}
        self._guards = {system.name: Guards(model, system, intake) for system in model.systems}
        self._owners = {name: system for system in model.systems for name in system.variables}
        self._states = dict.fromkeys(self.steps, 0)
        self._watched = {*self._sensors.names, *self._owners}.union(*self._rules.names)
        if not self._watched:
            known = list(model.limits.sensors or model.spaces)
            shared = any(name in columns for name in known)
            raise QModelError(
                "There is nothing to check: the model has no system, limit or sure rule for "
                "these columns. Learn it again."
                if shared or not known
                else f"The log has no column in common with the model, which has {some(known)}.\n"
                f"Give a log like the one it was learned from. This has {some(list(columns))}."
            )

    def unwatched(self, columns: Collection[str]) -> dict[str, str]:
        model = self._model
        known = {*model.limits.sensors, *model.spaces, *model.left_out}
        found = {name: "not in this log" for name in model.limits.sensors if name not in columns}
        for name in columns:
            if name not in self._watched and name not in model.derived:
                found[name] = (
                    "the model has no limits for it" if name in known else "not in the model"
                )
        return found

    def see(self, trace: Trace, tracker: Tracker) -> tuple[list[Alarm], Rows, Track | None]:
        rows, alarms = self._intake.take(trace)
        alarms += self._sensors.see(rows, trace)
        rows, track = self._intake.thinned(rows), None
        if len(rows):
            track = tracker.follow(rows.trace, rows.wait)
            alarms += self._residuals.see(rows, track) + self._rules.see(rows)
            for name, steps in self.steps.items():
                own = self._misfits[name].see(rows, track) + self._guards[name].see(rows, track)
                for alarm in own:
                    alarm.system = name
                alarms += own + steps.see(rows, track)
        for alarm in alarms:
            self._place(alarm, rows, track)
        if track:
            self._states = {name: state[-1] for name, state in track.states.items()}
        return alarms, rows, track

    def _place(self, alarm: Alarm, rows: Rows, track: Track | None) -> None:
        """Give an alarm its system and state, and all the variables that it may upset."""
        systems = {system.name: system for system in self._model.systems}
        system = systems.get(alarm.system or "") or self._owners.get(alarm.variable)
        names = {alarm.variable, *alarm.variables, *(system.variables if system else ())}
        for residual in self._residuals.watched:
            if residual.flow and residual.variable == alarm.variable:
                names |= mentioned(residual.variable, residual.flow)
        others = (self._owners[name].variables for name in names & self._owners.keys())
        alarm.variables = frozenset(names.union(*others))
        if system:
            at = int(np.searchsorted(rows.number, alarm.row, "right")) - 1
            place = (
                track.states[system.name][at] if track and at >= 0 else self._states[system.name]
            )
            alarm.system, alarm.state = system.name, alarm.state or system.states[place]
            alarm.worked = self.steps[system.name].worked(alarm.state, alarm.row)
