"""Checking a log against a model: each fault as one surprise."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qmodel.arrays import changes, runs
from qmodel.model.model import Model
from qmodel.monitoring.alarms import Alarm, Watch
from qmodel.monitoring.tracking import Track, track
from qmodel.monitoring.visits import visits
from qmodel.rules.counting import holds, waits
from qmodel.trace.derived import derive, mentioned, sources
from qmodel.trace.timing import parted
from qmodel.trace.trace import ACTION, Trace

_GAP = 10
"""The rows within which two alarms about one system are one fault."""


@dataclass(frozen=True)
class Surprise:
    """A fault: its first alarm, and those that followed before it was mended."""

    alarm: Alarm
    echoes: list[Alarm]


@dataclass(frozen=True)
class Check:
    model: Model
    trace: Trace
    track: Track
    surprises: list[Surprise]

    def columns(self) -> dict[str, NDArray[Any]]:
        """For each row: each system's likeliest state, the row's probability, and any surprise."""
        columns: dict[str, NDArray[Any]] = {"time": self.trace.time}
        for system in self.model.systems:
            ids = np.array([state.id for state in system.states], object)
            columns[f"state.{system.name}"] = ids[self.track.states[system.name]]
        columns["probability"] = np.ones(len(self.trace)) * self.track.probability
        columns["surprise"] = np.zeros(len(self.trace), np.int8)
        for surprise in self.surprises:
            columns["surprise"][[alarm.row for alarm in (surprise.alarm, *surprise.echoes)]] = 1
        return columns

    def visits(self) -> dict[str, NDArray[Any]]:
        """For each visit to a state, decided with hindsight: its system, mode, rows and time."""
        return visits(self.model, self.trace, self.track)


def check_log(model: Model, trace: Trace) -> Check:
    trace = parted(trace)
    for name, definition in model.derived.items():  # A rule may use a column that this log lacks.
        if mentioned(definition) <= trace.variables.keys():
            trace = derive(trace, {name: definition})
    followed = track(model, trace)
    alarms = [
        alarm
        for system in model.systems
        for alarm in Watch(model, system, trace, followed).alarms()
    ]
    alarms += [a for place in range(len(model.rules)) for a in _breaches(model, trace, place)]
    surprises: list[Surprise] = []
    open_: list[tuple[Surprise, int]] = []
    for alarm in sorted(alarms, key=lambda alarm: (alarm.row, alarm.rule is not None)):
        open_ = [(s, until) for s, until in open_ if until + _GAP >= alarm.began]
        for place, (surprise, until) in enumerate(open_):
            if surprise.alarm.variables & alarm.variables:
                surprise.echoes.append(alarm)
                open_[place] = surprise, max(until, alarm.ended, alarm.mended)
                break
        else:
            surprises.append(Surprise(alarm, []))
            open_.append((surprises[-1], max(alarm.ended, alarm.mended)))
    return Check(model, trace, followed, surprises)


def _breaches(model: Model, trace: Trace, place: int) -> Iterator[Alarm]:
    """Where a rule that all but always held fails for longer than it did in the whole trace."""
    rule = model.rules[place]
    names = {test.variable for test in (*rule.conditions, rule.outcome)} - {ACTION}
    if rule.probability < 0.995 or rule.support < 40 or not names <= trace.variables.keys():
        return
    # A deadline is learned from the longest wait so far, so a slightly longer one is no fault.
    deadline = 2 * rule.deadline + 2 * trace.step if rule.deadline else 0
    tried = holds(trace, rule.conditions)
    failed = tried & (waits(trace, holds(trace, [rule.outcome])) > deadline)
    failed &= np.isfinite(trace.variables.get(rule.outcome.variable, trace.time))
    rows = np.flatnonzero(tried)
    starts, lengths = runs(changes(failed[rows]) | changes(trace.episode[rows]))
    acted = any(test.variable == ACTION for test in rule.conditions)
    allowed = round(rule.support * (1 - rule.probability)) + (
        int(rule.support < 300) if acted else 3
    )
    breach = failed[rows[starts]] & (lengths > allowed)
    ends = np.append(np.flatnonzero(trace.first)[1:], len(trace))
    variables = frozenset().union(*(sources(trace, name) for name in names))
    variables = variables.union(*(s.variables for s in model.systems if variables & {*s.variables}))
    for start, stop in zip(starts[breach], (starts + lengths)[breach], strict=True):
        began, last = int(rows[start]), int(rows[start + allowed])
        end = ends[trace.episode[last]]
        row = last + int(np.searchsorted(trace.time[last:end], trace.time[last] + deadline))
        if row < end:
            ended = max(int(rows[stop - 1]), row) + 1
            mended = int(rows[stop]) if stop < len(rows) else len(trace)
            yield Alarm("broken rule", began, row, ended, variables, rule=place, mended=mended)
