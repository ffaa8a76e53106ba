"""An outcome to be explained, and how the rules for it are scored."""

import math
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy.typing import ArrayLike

from qmodel.arrays import Bools, Floats, Ints, changes
from qmodel.regions.noise import HALF
from qmodel.rules.columns import Test
from qmodel.rules.counting import waits
from qmodel.trace.trace import Trace

SURE = 0.995
"""The probability that a strict score expects of a rule."""
LIKELY_ANYWAY = 0.92
"""The base rate past which a deadline is too long to be worth a rule."""
STRATUM = 600
"""The rows of each length of wait that the search looks at."""


class Outcome:
    """A test, and how long each row waits for it."""

    def __init__(self, trace: Trace, test: Test) -> None:
        self.trace, self.test = trace, test
        self.holds = test.holds()

    @cached_property
    def waits(self) -> Floats:
        # A later row at the same time is reached by any deadline but 0.
        return np.where(self.holds, -1.0, waits(self.trace, self.holds))

    @cached_property
    def onsets(self) -> Bools:
        return self.holds & changes(self.holds) & ~self.trace.first

    @cached_property
    def occasion(self) -> Ints:
        """Numbers the rows so that those before an onset go with those after it."""
        return np.cumsum((~self.holds & changes(self.holds)) | self.trace.first, dtype=np.int32)

    @cached_property
    def ladder(self) -> Floats:
        """The deadlines to try: 0, one row, and on by halves as long as they tell anything."""
        rows = np.unique(np.round(1.45 ** np.arange(40)))
        ladder = (rows[rows <= max(1, len(self.holds) / 5)] + HALF) * self.trace.step
        ordered = self.ordered_waits
        finite = ordered[: np.searchsorted(ordered, np.inf)]
        useful = np.searchsorted(ordered, ladder) <= 0.97 * len(ordered)
        useful[1:] &= ladder[:-1] < (finite[-1] if len(finite) else 0)
        return np.concatenate([[0.0], ladder[: useful.sum() + 1]])

    @cached_property
    def _order(self) -> Ints:
        return np.argsort(self.waits)

    @cached_property
    def ordered_waits(self) -> Floats:
        return self.waits[self._order]

    def waits_of(self, rows: Bools) -> Floats:
        """These rows' waits, the shortest first."""
        return self.ordered_waits.compress(rows.take(self._order))

    @cached_property
    def rungs(self) -> Ints:
        """The first deadline of the ladder that each row meets; one past the last for none."""
        return np.searchsorted(self.ladder, self.waits, "right")

    @cached_property
    def sample(self) -> tuple[Ints, Floats]:
        """Some rows of each rung, so that rare onsets are seen, and the weight of each rung's."""
        counts = np.bincount(self.rungs, minlength=len(self.ladder) + 1)
        quota = np.full(len(counts), STRATUM)
        quota[[0, -1]] *= 4
        luck = np.random.default_rng(0).random(len(self.rungs), np.float32)
        rows = np.flatnonzero(luck < (quota / np.maximum(counts, 1))[self.rungs])
        return rows, counts / np.maximum(np.bincount(self.rungs[rows], minlength=len(counts)), 1)

    def deadlines(self, longest: float) -> tuple[Floats, Floats]:
        """Deadlines that lie midway between two waits which occur, and the gap around each."""
        waits, gaps = self._gaps
        reach = np.searchsorted(waits, longest)
        return waits[:reach] + gaps[:reach] / 2, gaps[:reach]

    @cached_property
    def _gaps(self) -> tuple[Floats, Floats]:
        ordered, step = self.ordered_waits, self.trace.step
        ordered = ordered[np.searchsorted(ordered, 0) : np.searchsorted(ordered, np.inf)]
        gaps = np.minimum(np.diff(ordered, append=np.inf), step)
        # An uneven clock gives every row a wait of its own. Two deadlines a row are enough.
        wide = np.flatnonzero(gaps > 1.1e-3 * step)
        slots = np.floor(ordered[wide] / (HALF * step))
        order = np.lexsort((-np.round(gaps[wide] / step, 4), slots))
        wide = wide[order[changes(slots[order])]]
        return ordered[wide], gaps[wide]

    def met(self, deadline: float) -> Bools:
        return self.waits < deadline


@dataclass(frozen=True, eq=False)
class Question:
    """What is asked about an outcome: when does it hold, or what brings it on?"""

    outcome: Outcome
    trigger: bool
    """Only rows that still wait for the outcome count, and each onset counts once."""

    @cached_property
    def rows(self) -> Bools:
        holds = self.outcome.holds
        return ~holds if self.trigger else np.ones(len(holds), bool)

    @cached_property
    def _sizes(self) -> tuple[int, int, int]:
        held = np.count_nonzero(self.outcome.holds)
        return held, held if self.trigger else 0, max(np.count_nonzero(self.outcome.onsets), 1)

    def scores(
        self, hits: ArrayLike, trials: ArrayLike, deadlines: Floats, pulse: ArrayLike = False
    ) -> tuple[Floats, Floats]:
        """The strict and the loose score of rules, in nats; deadlines are the last axis.

        Both compare a rule's rows with the base rate. The strict one expects the rule to be
        almost sure, and the loose one takes its probability as it is. Rows that lead to the same
        onset share one vote, except those of a `pulse`, such as an action, which stand alone.
        """
        held, left_out, onsets = self._sizes
        ordered = self.outcome.ordered_waits
        met = np.searchsorted(ordered, deadlines)
        base = np.clip((met - left_out) / max(len(ordered) - left_out, 1), 1e-9, SURE - 1e-3)
        base, hits = base.astype(np.float32), np.asarray(hits, np.float32)  # For quick logarithms.
        trials = np.maximum(np.asarray(trials, np.float32), 1e-9)
        misses = trials - hits
        share = np.minimum(np.maximum(hits / trials, base), 1 - 1e-6)
        strict = hits * np.log(SURE / base) + misses * np.log((1 - SURE) / (1 - base))
        loose = hits * np.log(share / base) + misses * np.log((1 - share) / (1 - base))
        vote = onsets / np.maximum(met - held if self.trigger else held, onsets)
        if np.any(pulse):
            vote = np.maximum(vote, onsets / np.maximum(hits, onsets) * np.asarray(pulse))
        useful = (met <= LIKELY_ANYWAY * len(ordered)) | (self.trigger & (base < 0.3))
        vote = (vote * (useful * np.where(deadlines > 0, 0.97, 1))).astype(np.float32)
        return strict * vote, loose * vote


@dataclass(frozen=True, eq=False)
class Draft:
    """A rule in the making."""

    question: Question
    tests: tuple[Test, ...]
    deadline: float
    strict: bool = True
    pulse: bool = False

    @property
    def outcome(self) -> Outcome:
        return self.question.outcome

    @property
    def from_a_start(self) -> bool:
        """Whether it asks where the outcome's own variable stands."""
        return any(test.column is self.outcome.test.column for test in self.tests)

    @cached_property
    def rows(self) -> Bools:
        everywhere = np.ones(len(self.outcome.holds), bool)
        return reduce(np.logical_and, (test.holds() for test in self.tests), everywhere)

    @cached_property
    def met(self) -> Bools:
        return self.outcome.met(self.deadline)

    @cached_property
    def plainness(self) -> float:
        return plainness(self.tests)

    def scores(self, hits: ArrayLike, trials: ArrayLike, deadlines: Floats) -> Floats:
        return self.question.scores(hits, trials, deadlines, self.pulse)[not self.strict]

    @cached_property
    def score(self) -> float:
        rows = self.rows & self.question.rows
        hits, trials = np.count_nonzero(rows & self.met), np.count_nonzero(rows)
        return float(self.scores(hits, trials, np.array([self.deadline]))[0]) * self.plainness


def plainness(tests: tuple[Test, ...]) -> float:
    return math.prod(0.97 * test.plainness for test in tests)
