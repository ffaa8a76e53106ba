"""Checking a whole log against a model: each fault as one surprise."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qmodel.arrays import Ints
from qmodel.model.logs import require_clock
from qmodel.model.model import Model
from qmodel.monitoring.alarms import Alarm
from qmodel.monitoring.changes import Change, changed
from qmodel.monitoring.monitor import Monitor
from qmodel.monitoring.tracking import Track
from qmodel.monitoring.visits import visits
from qmodel.trace.derived import derive, mentioned
from qmodel.trace.timing import parted
from qmodel.trace.trace import Trace

_BLOCK = 1 << 14
"""Rows: so many that Python's share is small, and so few that they stay in the cache."""


@dataclass(frozen=True)
class Surprise:
    """A fault: its first alarm, and those that followed before it was mended."""

    alarm: Alarm
    echoes: list[Alarm]


@dataclass(frozen=True)
class Check:
    model: Model
    log: Trace
    track: Track
    alarms: list[Alarm]
    unwatched: dict[str, str]
    """Why each column that could raise no alarm could not."""

    @cached_property
    def trace(self) -> Trace:
        """The log with its gaps parted, and the derived variables that it has the columns for."""
        trace = parted(self.log)
        for name, definition in self.model.derived.items():
            if mentioned(definition) <= trace.variables.keys():
                trace = derive(trace, {name: definition})
        return trace

    @cached_property
    def surprises(self) -> list[Surprise]:
        found: dict[int, Surprise] = {}
        for alarm in self.alarms:
            if alarm.opens:
                found[alarm.report] = Surprise(alarm, [])
            else:
                found[alarm.report].echoes.append(alarm)
        return list(found.values())

    @cached_property
    def changes(self) -> list[Change]:
        """The durations, rates and shares of time that differ clearly from learning."""
        return changed(self.model, self.trace, self.track)

    def columns(self) -> dict[str, NDArray[Any]]:
        """For each row: each system's likeliest state, the row's probability, and any alarm."""
        columns: dict[str, NDArray[Any]] = {"time": self.log.time}
        for system in self.model.systems:
            ids = np.array([state.id for state in system.states], object)
            columns[f"state.{system.name}"] = ids[self.track.states[system.name]]
        columns["probability"] = np.ones(len(self.log)) * self.track.probability
        columns["surprise"], columns["alarm"] = np.zeros((2, len(self.log)), np.int8)
        for alarm in self.alarms:
            # That the last row is the last is not known in that row.
            if alarm.kind != "unfinished" or alarm.began < alarm.row:
                columns["surprise"][alarm.row] = columns["alarm"][alarm.row : alarm.ended] = 1
        return columns

    def visits(self) -> dict[str, NDArray[Any]]:
        """For each visit to a state, decided with hindsight: its system, mode, rows and time."""
        return visits(self.model, self.trace, self.track)


def check_log(model: Model, trace: Trace) -> Check:
    require_clock(model, trace)
    monitor, alarms, numbers, tracks = Monitor(model), [], [], []
    for start in range(0, len(trace), _BLOCK):
        found, rows, track = monitor.take(trace.rows(start, start + _BLOCK, anew=False))
        alarms += found
        numbers.append(rows.number)
        tracks += [track] if track else []
    alarms += monitor.close()
    track = _joined(tracks, np.concatenate(numbers), len(trace))
    return Check(model, trace, track, alarms, monitor.unwatched)


def _joined(tracks: list[Track], numbers: Ints, rows: int) -> Track:
    """The blocks' tracks as one. A row that the tracker was not given repeats the one before."""
    held = np.diff(numbers, append=rows)

    def joined(blocks: list[NDArray[Any]], between: int | None = None) -> NDArray[Any]:
        values: NDArray[Any] = np.concatenate(blocks)
        if len(values) == rows or between is None:
            return values if len(values) == rows else values.repeat(held)
        whole = np.full(rows, between, values.dtype)
        whole[numbers] = values
        return whole

    last = tracks[-1]
    return Track(
        {name: joined([each.states[name] for each in tracks]) for name in last.states},
        {name: joined([each.confidence[name] for each in tracks]) for name in last.states},
        {name: joined([each.chances[name] for each in tracks], 1) for name in last.states},
        last.beliefs,
        {
            name: (joined([each.actions[name][0] for each in tracks], 0), names)
            for name, (_, names) in last.actions.items()
        },
        {name: joined([each.readings[name] for each in tracks]) for name in last.readings},
    )
