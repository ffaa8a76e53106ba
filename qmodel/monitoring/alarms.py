"""What the detectors share: the rows that they are given, the alarm, and a timer."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from qmodel.arrays import Bools, Floats, Ints
from qmodel.model.model import State
from qmodel.trace.trace import Trace

Kind = Literal[
    "out of range",
    "changed constant",
    "new category",
    "frozen",
    "no values",
    "no rows",
    "too fast",
    "too slow",
    "drifting",
    "broken relation",
    "unknown state",
    "no effect",
    "no switch",
    "broken rule",
    "too long",
    "too short",
    "unlikely transition",
    "unlikely start",
    "unfinished",
]
"""The plainest first: of alarms that come together, it gives the headline."""
UNLIKELY = 0.03
"""The chance of something new, under which something new is a surprise."""


def is_settled(singles: float, tries: float) -> bool:
    """Whether a new outcome is unlikely, by Good and Turing's share of those seen only once."""
    return (singles + 0.25) / (tries + 1) <= UNLIKELY


@dataclass
class Alarm:
    """Rows count from 0, from the first that the monitor was given."""

    kind: Kind
    began: int
    """Where the deviation began."""
    row: int
    """Where it became sure."""
    variable: str
    seen: str
    expected: str
    ended: int | None = None
    """The row after its last. None while it is on."""
    system: str | None = None
    state: State | None = None
    """Where the system was."""
    target: State | None = None
    """Where it went, by an unlikely transition."""
    rule: int | None = None
    variables: frozenset[str] = frozenset()
    """All that it is about: its system's too, since a fault in one upsets the others."""
    worked: int | None = None
    """Where the state or the rule that failed had last been seen to work, if that can be seen."""
    lingers: float = 0
    """The rows after its end in which its effects may yet show."""
    time: float = 0.0
    date: str | None = None
    """Of `row`, by the log's own clock."""
    file: str | None = None
    report: int = 0
    """The number of its surprise. Alarms that belong together have the same."""
    opens: bool = True
    """Whether it is the first of its surprise."""

    @property
    def text(self) -> str:
        what = self.kind if self.rule is None else f"{self.kind} {self.rule + 1}"
        named = self.seen.startswith(f"{self.variable} ")
        where = f" in {self.system}" if self.system and not named else ""
        return f"{what}{where}: {self.seen}; expected {self.expected}."


@dataclass
class Rows:
    """The next rows of a log."""

    trace: Trace
    """With the model's variables and categories. An episode also begins after a gap."""
    values: Floats
    """The same values, with a line for each variable."""
    number: Ints
    wait: Floats
    """The time since the row before; 0 where an episode begins."""
    begins: Bools
    """Where the log itself begins an episode."""
    rounding: Floats | None
    """For each value, the unit that it is rounded to if that is coarser than in learning, or 0."""

    def __len__(self) -> int:
        return len(self.number)


class Timer:
    """For each of several conditions, an alarm while it has held for too many rows on end."""

    def __init__(self, conditions: int, step: float) -> None:
        self._step = step
        self._held = np.zeros(conditions)
        self._began = np.zeros(conditions, np.int64)
        self._holds = np.zeros((conditions, 1), bool)
        self._on: dict[int, Alarm | None] = {}
        self.runs: tuple[Ints, Ints, Floats] = self._began[:0], self._began[:0], self._held[:0]
        """Of the last block, for setting limits: each run's condition, last row and length."""

    def see(
        self,
        rows: Rows,
        holds: Bools,
        limits: Floats,
        alarm: Callable[[int, int, int], Alarm | None],
        state: Ints | None = None,
        anew: Bools | None = None,
    ) -> list[Alarm]:
        """`alarm` is given the condition, the row where it began, and the place where it is sure.

        With `state`, the limits are by condition and state. A run starts again at `anew`.
        """
        before, self._holds = self._holds, holds[:, -1:]
        if not (self._on or holds.any()):
            return []
        goes_on = np.concatenate([before, holds[:, :-1]], axis=1) & holds
        goes_on &= ~(rows.trace.first if anew is None else anew)
        for condition in [each for each in self._on if not goes_on[each, 0]]:
            self._end(condition, rows.number[0])
        last = holds.copy()
        last[:, :-1] &= ~goes_on[:, 1:]
        first = holds ^ goes_on
        first[:, 0] = holds[:, 0]
        which, start = np.divmod(np.flatnonzero(first), len(rows))
        end = np.flatnonzero(last) % len(rows)
        # Rows that come sooner than in learning count for less. Rounding keeps the sums exact.
        clock = np.cumsum(np.rint(np.minimum(rows.wait / self._step, 1) * 1024) / 1024)
        weight = np.diff(clock, prepend=0) if len(rows) > 1 else clock
        old = goes_on[which, start]
        zero = clock[start] - np.where(old, self._held[which] + weight[start], 1)
        began = np.where(old, self._began[which], rows.number[start])
        length = clock[end] - zero
        limit = limits[which] if state is None else limits[which, state[start]]
        found = []
        for run in np.flatnonzero(length > limit).tolist():
            condition = int(which[run])
            if condition not in self._on:
                at = max(np.searchsorted(clock, zero[run] + limit[run], "right"), start[run])
                self._on[condition] = made = alarm(condition, int(began[run]), int(at))
                found += [made] if made else []
            if end[run] + 1 < len(rows):
                self._end(condition, rows.number[end[run] + 1])
        self._held[which], self._began[which] = length, began
        self.runs = which, end, length
        return found

    def _end(self, condition: int, row: int) -> None:
        if alarm := self._on.pop(condition):
            alarm.ended = int(row)


def or_never(limit: float | None) -> float:
    return math.inf if limit is None else limit
