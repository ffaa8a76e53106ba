"""Regions and rules that keep up with a stream of rows, in bounded memory."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from qmodel.errors import QModelError
from qmodel.perception.space import Value
from qmodel.regions.dwell import dwell_space
from qmodel.regions.noise import GOLDEN
from qmodel.rules.counting import count
from qmodel.rules.rule import RuleSet
from qmodel.rules.search import find_rules
from qmodel.trace.join import join
from qmodel.trace.trace import Trace

STRETCHES = 10
RENEWAL = 0.2
"""The share of the remembered rows that must be new for another search."""

_Row = tuple[float, bool, dict[str, Value], frozenset[str]]


class OnlineRules:
    """Learns from one row at a time, and remembers at most `memory` of them.

    The memory is the latest stretch of rows and nine more, spread evenly over the stream. Every
    row updates the rules' figures, and the regions and rules themselves are sought anew when a
    fifth of the memory is new. So a row costs the same however many came before it.

    >>> learner = OnlineRules()
    >>> for row in range(2000):
    ...     pressed = row * row % 101 == 1
    ...     learner.learn_one(row, {"bell": pressed}, ["press"] if pressed else [])
    >>> rule = learner.found().rules[0]
    >>> rule.conditions[0].region.name, rule.outcome.variable, rule.probability
    ('press', 'bell', 1.0)
    """

    def __init__(self, memory: int = 50_000, controls: Iterable[str] = ()) -> None:
        if memory < 1000:
            raise QModelError(f"A memory of {memory} rows is too small. Give at least 1000.")
        self._length, self._controls = memory // STRETCHES, frozenset(controls)
        self._stretches: dict[int, Trace] = {}
        self._latest: list[_Row] = []
        self._is_text: dict[str, bool] = {}
        self._time = math.inf
        self._rows = self._searched = 0
        self._found = RuleSet(spaces={}, rules=[])

    def learn_one(
        self,
        time: float,
        values: Mapping[str, Value | None],
        actions: Iterable[str] = (),
        first: bool = False,
    ) -> None:
        """Take a row. `first` begins an episode, as does a time before the last one."""
        if not math.isfinite(time):
            raise QModelError(f"Row {self._rows + 1} has no time. Give a finite number.")
        known = {name: v for name, v in values.items() if v is not None and v == v}
        for name, value in known.items():
            text = isinstance(value, str)
            if self._is_text.setdefault(name, text) != text:
                raise QModelError(f"{name!r} holds both numbers and text. Give it one kind.")
        if len(self._latest) == self._length:
            self._remember()
        done = frozenset([actions] if isinstance(actions, str) else actions)
        self._latest.append((time, first or time < self._time, known, done))
        self._time = time
        self._rows += 1

    def found(self) -> RuleSet:
        """The regions and rules so far, with their figures on `remembered()`."""
        if not self._is_text:
            return self._found
        trace, old = self.remembered(), self._found
        if self._rows - self._searched >= RENEWAL * len(trace):
            self._found, self._searched = find_rules(trace), self._rows
            return self._found
        words = {name: dwell_space(trace, name) for name in trace.categories if name in old.spaces}
        full = old.extend(trace)
        rules = [count(full, rule.conditions, rule.outcome, rule.deadline) for rule in old.rules]
        return RuleSet(spaces=old.spaces | words, rules=rules, derived=old.derived)

    def remembered(self) -> Trace:
        """The rows in memory. An episode begins after each gap."""
        stretches = self._stretches | {self._number: self._as_trace(self._latest)}
        firsts = [stretch.first.copy() for stretch in stretches.values()]
        for number, first in zip(stretches, firsts, strict=True):
            first[:1] |= number - 1 not in stretches
        trace = join(list(stretches.values()), [f"stretch {number}" for number in stretches])
        return replace(trace, first=np.concatenate(firsts))

    @property
    def _number(self) -> int:
        return (self._rows - 1) // self._length

    def _remember(self) -> None:
        self._stretches[self._number], self._latest = self._as_trace(self._latest), []
        if len(self._stretches) == STRETCHES:
            # The numbers with the least multiples of the golden ratio lie evenly apart.
            del self._stretches[max(self._stretches, key=lambda number: number * GOLDEN % 1)]

    def _as_trace(self, rows: list[_Row]) -> Trace:
        variables, categories = {}, {}
        for name, text in self._is_text.items():
            cells = [values.get(name, math.nan) for _, _, values, _ in rows]
            if text:
                categories[name] = tuple(sorted({cell for cell in cells if isinstance(cell, str)}))
                codes: dict[Value, int] = {word: at for at, word in enumerate(categories[name])}
                cells = [codes.get(cell, math.nan) for cell in cells]
            numbers = np.array(cells, float)
            variables[name] = np.where(np.isfinite(numbers), numbers, np.nan)
        done = defaultdict(list)
        for row, (*_, actions) in enumerate(rows):
            for action in actions:
                done[action].append(row)
        return Trace(
            time=np.array([row[0] for row in rows], float),
            variables=variables,
            first=np.array([row[1] for row in rows], bool),
            categories=categories,
            actions={action: np.array(done[action]) for action in sorted(done)},
            controls=self._controls,
        )
