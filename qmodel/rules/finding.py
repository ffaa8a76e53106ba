"""Whether a rule deserves to be told, and how much."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qmodel.arrays import Bools, changes
from qmodel.rules.evidence import entropy, evidence, information
from qmodel.rules.outcome import LIKELY_ANYWAY, Draft
from qmodel.rules.polish import is_sharp
from qmodel.trace.trace import ACTION

RELIABLE = 0.92
FEWEST_OCCASIONS = 4
CUT = 3.5
"""The nats that a rule can gain by chance from placing one cut freely."""


def matters(probability: float, base: float) -> bool:
    """Whether a rule about halves the failures of its base rate, or has four times the hits."""
    closer = probability >= 0.6 and 1 - probability <= 0.55 * (1 - base)
    return closer or probability >= max(0.25, 4 * base)


@dataclass(frozen=True, eq=False)
class Finding:
    """A draft, and the figures by which it is judged."""

    draft: Draft
    vouched: bool = False
    """Another test than counting has shown that the rule is no accident."""

    @cached_property
    def probability(self) -> float:
        draft = self.draft
        return np.count_nonzero(draft.rows & draft.met) / max(np.count_nonzero(draft.rows), 1)

    @cached_property
    def occasions(self) -> int:
        """The separate times that the rule came true."""
        draft = self.draft
        occasions = draft.outcome.occasion[draft.rows & draft.met & draft.question.rows]
        return int(np.count_nonzero(changes(occasions)))

    @cached_property
    def evidence(self) -> float:
        """In nats, beyond what the outcome's own variable tells."""
        draft, family = self.draft, self.draft.outcome.test.column.family
        among = draft.question.rows
        own = [test for test in draft.tests if test.column.family & family]
        for test in own if len(own) < len(draft.tests) else []:
            among = among & test.holds()
        if not among.any():
            return 0.0
        cause, effect = draft.rows[among], draft.met[among]
        rarer = min(np.count_nonzero(cause), np.count_nonzero(effect)) / len(cause)
        # However long an occasion lasts, it is one coincidence.
        most = self.occasions * (2.5 - np.log(max(rarer, 1e-12)))
        return max(min(evidence(cause, effect), float(most)), self._timing())

    def _timing(self) -> float:
        """The evidence that the outcome begins just when the conditions do."""
        draft, outcome = self.draft, self.draft.outcome
        if any(test.cuts or not test.column.discrete for test in draft.tests):
            return 0.0
        if any(test.column.family & outcome.test.column.family for test in draft.tests):
            return 0.0
        among = (~outcome.holds | outcome.onsets) & ~outcome.trace.first
        return evidence((draft.rows & changes(draft.rows))[among], draft.met[among])

    @cached_property
    def causal(self) -> bool:
        """Whether the rule tells what brings the outcome on, not only what goes with it."""
        draft, outcome = self.draft, self.draft.outcome
        if self.vouched:
            return bool(draft.deadline) or outcome.test.column.rate
        if not draft.deadline:
            acts = any(test.column.control or test.cuts for test in draft.tests)
            began = np.count_nonzero(draft.rows & changes(draft.rows) & outcome.onsets)
            return acts and began > 0.3 * np.count_nonzero(draft.rows & changes(draft.rows))
        cause, effect = draft.rows[~outcome.holds], draft.met[~outcome.holds]
        return evidence(cause, effect) > 5 and np.mean(effect[cause]) >= self.probability / 2

    @cached_property
    def soft(self) -> bool:
        """Whether it has a cut that might as well lie a little higher or lower."""
        draft = self.draft
        cuts = [(place, cut) for place, test in enumerate(draft.tests) for cut in test.cuts]
        return bool(draft.outcome.test.cuts) or not all(is_sharp(draft, *cut) for cut in cuts)

    @cached_property
    def explains(self) -> float:
        """The share of the doubt about the outcome that the rule removes."""
        if self.vouched:
            return 0.7
        among: Bools = self.draft.question.rows
        cause, effect = self.draft.rows[among], self.draft.met[among]
        share = information(cause, effect) / max(entropy(int(effect.sum()), len(effect)), 1e-9)
        if self.draft.question.trigger or self.draft.pulse:
            onsets = np.count_nonzero(self.draft.outcome.onsets)
            share = max(share, self.occasions / max(onsets, 1) * float(1 - effect.mean()))
        return min(share, 1.0)

    @cached_property
    def worth(self) -> float:
        sure = 1.0 if self.vouched else self.evidence / (self.evidence + 15)
        draft = self.draft
        plain = draft.plainness**1.5 * (0.6 if draft.outcome.test.column.control else 1)
        if all(test.column.control for test in draft.tests):
            plain *= 1.5
        rare = 1.0 if self.vouched else 1 - float(np.mean(draft.met))
        return round(float((self.explains * rare) ** 0.5 * sure * self.probability**2 * plain), 6)

    def stands(self, bar: float) -> bool:
        """Whether it beats its base rate by a margin that matters, and by `bar` nats."""
        if not self.draft.rows.any():
            return False
        base = np.count_nonzero(self.draft.met) / len(self.draft.met)
        useful = base <= LIKELY_ANYWAY and matters(self.probability, base) and self._goes_that_way()
        if self.vouched or not useful:
            return useful
        # What merely holds when an action is done tells of the teacher's habits, not of the world.
        if any(test.column.name == ACTION for test in self.draft.tests) and not self.causal:
            return False
        bar += CUT * sum(len(test.cuts) for test in self.draft.tests)
        return self.occasions >= FEWEST_OCCASIONS and self.evidence >= bar

    def _goes_that_way(self) -> bool:
        """A variable that only jitters both rises and falls soon. That is no direction."""
        draft, column = self.draft, self.draft.outcome.test.column
        if not column.rate:
            return True
        along = draft.outcome.holds
        against = ~along & ~column.landmarks[0].holds(column.values) & ~np.isnan(column.values)
        rows, lag = np.flatnonzero(draft.rows), int(draft.deadline / draft.outcome.trace.step)
        later = [np.minimum(rows + ahead, len(along) - 1) for ahead in (0, lag // 2, lag)]
        return any(along[at].sum() > max(2 * against[at].sum(), len(at) / 4) for at in later)
