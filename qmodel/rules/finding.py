"""A rule of the default method in the making, and whether it deserves to be told."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from qmodel.arrays import Bools, Floats, Ints, changes
from qmodel.rules.bits import evidence, information
from qmodel.rules.candidates import Test, Tests
from qmodel.rules.conjunction import Cases, Style, length, swapped
from qmodel.rules.counting import waits
from qmodel.trace.trace import ACTION, Trace

SURE = Style(most_tests=3, thrift=0.02, exception=6.0, starts=2)
"""A listed rule should hold nearly always, so an exception costs what several hits save."""
LIKELY_ANYWAY = 0.92
"""The base rate past which a deadline is too long to be worth a rule."""
HORIZON = 0.2
"""The longest deadline, as a share of the log."""
DEADLINES = np.unique(np.append(0, np.round(np.geomspace(1, 130_000, 26)).astype(int)))
"""Those that a search tries, in usual steps, each about 1.6 times the last."""
HALF = 0.4871
"""Not quite half a row. Round clocks hit a half exactly, and then the unit would decide."""
PLAINNESS = 0.97
"""What is left of a rule's merit for each bit of its length."""
FEWEST_OCCASIONS = 4
OCCASION_BITS = 3.6
"""What one occasion can show beyond its rarity. However long it lasts, it is one coincidence."""
LIKELY, FEWER_FAILURES = 0.6, 0.55
"""A rule matters if it is so likely, with at most this share of the failures of its base rate."""
FAIRLY_LIKELY, MORE_HITS = 0.25, 4
"""It also matters if it is so likely, with so many times the hits of its base rate."""
CAUSE_BITS = 7.0
"""The evidence, in the rows that still wait for an outcome, that a rule tells what brings it on."""
NEAR_SHARE, NEAR_ROWS = 0.1, 8
"""The rows just beside a cut: this share of its smaller side, and at least so many."""


class Outcome:
    """A test, and how long each row waits for it."""

    def __init__(self, trace: Trace, test: Test) -> None:
        self.trace, self.test, self.holds = trace, test, test.holds
        self.onsets = self.holds & changes(self.holds) & ~trace.first

    @cached_property
    def waits(self) -> Floats:
        return waits(self.trace, self.holds)

    @cached_property
    def late(self) -> Ints:
        """The wait in usual steps: 0 where the outcome holds, and past all deadlines for never."""
        steps = np.clip(np.ceil(self.waits / self.trace.step - HALF), 1, len(self.holds))
        return np.asarray(steps.astype(int) * ~self.holds)

    @cached_property
    def longest(self) -> int:
        """The longest deadline that is worth a rule; -1 if the outcome is too common for any."""
        met = np.cumsum(np.bincount(self.late)[: int(HORIZON * len(self.late)) + 2])
        return int(np.searchsorted(met, LIKELY_ANYWAY * len(self.late), "right")) - 1

    @cached_property
    def occasion(self) -> Ints:
        """Numbers the rows so that those before an onset go with those after it."""
        return np.cumsum((~self.holds & changes(self.holds)) | self.trace.first, dtype=np.int32)

    def cases(self, onset: bool, deadlines: Ints) -> Cases:
        """When does it hold; or else, in the rows that wait for it, what brings on its `onset`?"""
        grade = np.searchsorted(deadlines, np.arange(deadlines[-1] + 2)).take(
            self.late, mode="clip"
        )
        if not onset:
            return Cases(grade, np.ones(len(grade)), SURE, len(deadlines))
        asked = ~self.holds if deadlines[0] else ~self.holds | self.onsets
        onsets = max(np.count_nonzero(self.onsets), 1)
        return Cases(grade, asked.astype(float), SURE, len(deadlines), occasions=onsets)

    def time_of(self, deadline: int) -> float:
        """A deadline in the log's unit, midway between two waits that occur."""
        step, met = self.trace.step, self.late <= deadline
        last = self.waits.max(where=met, initial=0.0)
        return (
            float(last + self.waits.min(where=~met, initial=last + step)) / 2 if deadline else 0.0
        )


def matters(probability: float, base: float) -> bool:
    closer = probability >= LIKELY and 1 - probability <= FEWER_FAILURES * (1 - base)
    return closer or probability >= max(FAIRLY_LIKELY, MORE_HITS * base)


@dataclass(frozen=True, eq=False)
class Finding:
    outcome: Outcome
    onset: bool
    tests: Tests
    deadline: int = 0
    """In usual steps."""
    vouched: bool = False
    """Other evidence than counting has shown that the rule is no accident."""

    @property
    def parts(self) -> Tests:
        return (*self.tests, self.outcome.test)

    @cached_property
    def cases(self) -> Cases:
        return self.outcome.cases(self.onset, np.array([self.deadline]))

    @cached_property
    def rows(self) -> Bools:
        return np.asarray(np.all([np.ones_like(self.met), *(t.holds for t in self.tests)], axis=0))

    @cached_property
    def met(self) -> Bools:
        return self.outcome.late <= self.deadline

    @cached_property
    def probability(self) -> float:
        return np.count_nonzero(self.rows & self.met) / max(np.count_nonzero(self.rows), 1)

    @cached_property
    def base(self) -> float:
        return np.count_nonzero(self.met) / len(self.met)

    @cached_property
    def worth(self) -> float:
        return float(self.cases.worths(self.tests)[0])

    def timed(self) -> "Finding":
        """With the best deadline, of up to about twice its own."""
        if self.onset and not self.deadline:
            return self
        longest = max(min(2 * self.deadline + 2, self.outcome.longest), self.onset)
        deadlines = np.arange(int(self.onset), longest + 1)
        worths = self.outcome.cases(self.onset, deadlines).worths(self.tests)
        best = int(deadlines[worths.argmax()])
        return self if best == self.deadline else replace(self, deadline=best)

    @cached_property
    def occasions(self) -> int:
        """The separate times that the rule came true."""
        hits = self.rows & self.met & self.cases.present
        return int(np.count_nonzero(changes(self.outcome.occasion[hits])))

    @cached_property
    def evidence(self) -> float:
        """In bits, beyond what the outcome's own variable tells."""
        own = [test for test in self.tests if test.column.family & self.outcome.test.column.family]
        among = self.cases.passing(own if len(own) < len(self.tests) else [])
        if not (rarer := min(np.count_nonzero(rows & among) for rows in (self.rows, self.met))):
            return 0.0
        most = self.occasions * (OCCASION_BITS + np.log2(np.count_nonzero(among) / rarer))
        return min(evidence(self.rows, self.met, among), float(most))

    @cached_property
    def explains(self) -> float:
        """The share of the doubt about the outcome, or of its onsets, that the rule removes."""
        cause, effect = self.rows[self.cases.present], self.met[self.cases.present]
        share = information(cause, effect) / max(information(effect, effect), 1)
        if self.onset or any(test.column.name == ACTION for test in self.tests):
            onsets = max(np.count_nonzero(self.outcome.onsets), self.occasions, 1)
            share = max(share, self.occasions / onsets * float(1 - effect.mean()))
        return share

    @cached_property
    def causal(self) -> bool:
        """Whether the rule tells what brings the outcome on, not only what goes with it."""
        if self.vouched:
            return bool(self.deadline)
        if self.deadline:
            waiting = ~self.outcome.holds
            strong = evidence(self.rows, self.met, waiting, CAUSE_BITS) > CAUSE_BITS
            return strong and np.mean(self.met[self.rows & waiting]) >= self.probability / 2
        begins = self.rows & changes(self.rows)
        acts = any(test.column.control or test.cuts for test in self.tests)
        return acts and np.mean(self.outcome.onsets[begins]) > FAIRLY_LIKELY

    @cached_property
    def soft(self) -> bool:
        """Whether it has a cut that might as well lie a little higher or lower."""
        sharp = all(self._is_sharp(test, cut) for test in self.tests for cut in test.cuts)
        return bool(self.outcome.test.cuts) or not sharp

    def _is_sharp(self, test: Test, cut: float) -> bool:
        """Whether the outcome's chance steps at a cut, and does not merely slope through it."""
        rows = self.cases.passing(swapped(self.tests, test, test.moved(cut, None)))
        rows = rows & np.isfinite(test.column.values)
        inside, met = test.holds[rows], self.met[rows]
        away, smaller = np.abs(test.column.values[rows] - cut), min(inside.sum(), (~inside).sum())
        if smaller < (near := max(NEAR_ROWS, int(NEAR_SHARE * smaller))):
            return False
        close = [
            met[s][np.argsort(away[s], kind="stable")[:near]].mean() for s in (inside, ~inside)
        ]
        return bool(close[0] - close[1] > (met[inside].mean() - met[~inside].mean()) / 2)

    def stands(self, bar: float) -> bool:
        """Whether it beats its base rate by a margin that matters, and saves `bar` bits net."""
        useful = self.base <= LIKELY_ANYWAY and matters(self.probability, self.base)
        useful = useful and self._goes_that_way()
        if self.vouched or not useful:
            return useful
        # What merely holds when an action is done tells of the teacher's habits, not of the world.
        if any(test.column.name == ACTION for test in self.tests) and not self.causal:
            return False
        return self.occasions >= FEWEST_OCCASIONS and self.evidence >= bar + length(self.tests)

    def _goes_that_way(self) -> bool:
        """A variable that only jitters both rises and falls soon. That is no direction."""
        column, along = self.outcome.test.column, self.outcome.holds
        if not column.synthesised or column.discrete:
            return True
        against = ~along & ~column.is_marked(column.values)
        rows = np.flatnonzero(self.rows)
        later = (np.minimum(rows + self.deadline * half // 2, len(along) - 1) for half in range(3))
        return any(along[at].mean() > max(2 * against[at].mean(), FAIRLY_LIKELY) for at in later)
