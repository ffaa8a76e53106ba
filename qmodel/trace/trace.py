"""What was measured and what was done, row by row."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cache, cached_property
from typing import Literal, TypeVar

import numpy as np

from qmodel.arrays import Bools, Floats, Ints
from qmodel.trace.options import Reading

ACTION = "action"
"""The name under which a rule tests a row's actions."""
ELAPSED = "time in mode"
"""The name under which a guard tests how long its mode has lasted, in the unit of time."""
JOIN = " & "
"""What stands between two actions of one row."""
ENDINGS = TERMINATED, TRUNCATED, ENDED = "terminated", "truncated", "ended"
"""How a world ended an episode: because of its values, by cutting it short, or for either cause."""

TimeUnit = Literal["s", "steps"]
_YEAR_9999 = 2.5e11
T = TypeVar("T")


def _since(marks: dict[int, T], row: int) -> T | None:
    return marks.get(max((start for start in marks if start <= row), default=-1))


@dataclass(frozen=True, eq=False)
class Trace:
    """A log in memory. Nothing is learned across the start of an episode."""

    time: Floats
    """Never decreases within an episode."""
    variables: dict[str, Floats]
    """NaN is a missing value. Booleans are 0 and 1, and a category is its place in `categories`."""
    first: Bools
    """Where an episode begins; always at row 0."""
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The sorted values of each variable that holds text."""
    actions: dict[str, Ints] = field(default_factory=dict)
    """For each action, in order, the rows just before which it was done."""
    controls: frozenset[str] = frozenset()
    """The variables that are control signals: a change of their value is an action."""
    time_unit: TimeUnit = "s"
    notes: tuple[str, ...] = ()
    """One line for each log on how it was read."""
    units: dict[str, str] = field(default_factory=dict)
    """The units that the log gave, which are no part of a variable's name."""
    reading: Reading = field(default_factory=cache(Reading))
    """The options and roles with which it was read."""
    endings: dict[int, str] | None = None
    """The rows where the world ended an episode, and how. None if the log does not say."""
    files: dict[int, str] = field(default_factory=dict)
    """The first row of each log that it was read from, and that log's name."""
    origins: dict[int, float | None] = field(default_factory=dict)
    """From each of these rows on, the seconds since 1970 that the log's own clock shows at time 0,
    if it shows dates or times of day. A new log, and a change of zone, have a new origin."""

    def __len__(self) -> int:
        return len(self.time)

    @cached_property
    def episode(self) -> Ints:
        """Each row's episode, counted from 0."""
        return np.cumsum(self.first, dtype=np.int32) - 1

    @cached_property
    def acted(self) -> Bools:
        """The rows just before which something was done."""
        acted = np.zeros(len(self), bool)
        for rows in self.actions.values():
            acted[rows] = True
        return acted

    @cached_property
    def step(self) -> float:
        """The usual time from one row to the next."""
        gaps = np.diff(self.time)[~self.first[1:]]
        gaps = gaps[gaps > 0]
        return float(np.median(gaps)) if len(gaps) else 1.0

    def moment(self, row: int) -> datetime | None:
        """The row's date and time, as the log's own clock shows them, in no zone."""
        origin = _since(self.origins, row)
        if origin is None or not 0 <= (seconds := origin + self.time[row]) < _YEAR_9999:
            return None
        return datetime(1970, 1, 1) + timedelta(seconds=round(float(seconds), 3))

    def later(self, seconds: float) -> "Trace":
        """With its time counted from an earlier start. The dates stay as they are."""
        origins = {row: at if at is None else at - seconds for row, at in self.origins.items()}
        return replace(self, time=self.time + seconds, origins=origins)

    def file(self, row: int) -> str | None:
        return _since(self.files, row)

    def possible_endings(self) -> dict[int, str]:
        """`endings`. In a log that does not say, the world may have ended any but the last."""
        if self.endings is not None:
            return self.endings
        return dict.fromkeys(np.flatnonzero(self.first[1:]).tolist(), ENDED)

    def in_steps(self) -> "Trace":
        """With time counted in rows, as in a log that has no clock."""
        if self.time_unit == "steps":
            return self
        notes = tuple(f"{note}; time counted in rows, as in the model" for note in self.notes)
        time = np.arange(len(self), dtype=float)
        return replace(self, time=time, time_unit="steps", notes=notes, origins={})

    def rows(self, start: int, stop: int, anew: bool = True) -> "Trace":
        """The rows from `start` up to `stop`: a trace of their own, or else a block of this."""
        first = self.first[start:stop].copy()
        first[:1] |= anew
        done = {a: at[(at >= start) & (at < stop)] - start for a, at in self.actions.items()}
        return replace(
            self,
            time=self.time[start:stop],
            variables={name: values[start:stop] for name, values in self.variables.items()},
            first=first,
            actions={action: at for action, at in done.items() if len(at)},
            files={max(row - start, 0): name for row, name in self.files.items() if row < stop},
            origins={max(row - start, 0): at for row, at in self.origins.items() if row < stop},
            endings=self.endings
            and {row - start: how for row, how in self.endings.items() if start <= row < stop},
        )
