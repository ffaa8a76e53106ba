"""From all findings to one short page, and the cuts that it calls for."""

from bisect import bisect_left
from collections import Counter
from dataclasses import replace

import numpy as np

from qmodel.perception.space import Interval
from qmodel.rules.columns import Column, Test, includes, overlap
from qmodel.rules.finding import RELIABLE, Finding
from qmodel.rules.outcome import Draft, Outcome, Question
from qmodel.rules.polish import bounded, fit_deadline, is_sharp, with_region

SLIGHT = 0.15
"""Past 20 to 30 rules, those of so little worth are left out."""
FAIR = 0.75
"""The least probability of a rule on switches alone, which are often thrown back too soon."""
MOST_CUTS = 4
"""For one variable; half as many for one that has three landmarks."""


class Shortlist:
    """Takes findings in order of worth, and skips those that add nothing."""

    def __init__(self, bar: float) -> None:
        self.bar = bar
        self.findings: list[Finding] = []
        self.cuts: dict[Column, set[float]] = {}

    def fill(self, findings: list[Finding], variables: int) -> None:
        enough, most = np.clip(2 * variables, (20, 30), (30, 100))
        groups = map(_reliable_where_possible, _by_variable(findings))
        waiting = [finding for group in groups for finding in _unimplied(group)]
        told: Counter[object] = Counter()
        causes: dict[frozenset[str], frozenset[str]] = {}

        # What comes just before a change is more likely its cause than what comes long before.
        soonest: dict[Test, float] = {}
        for finding in waiting:
            if finding.causal and finding.explains > 0.4:
                test = finding.draft.outcome.test
                soonest[test] = min(soonest.get(test, np.inf), finding.draft.deadline)

        def priority(finding: Finding) -> float:
            test = finding.draft.outcome.test
            repeats = 0.93 ** told[test.column.family] * 0.75 ** told[test]
            # A variable's first rule names its cause. Others that go with that cause add little.
            if known := causes.get(test.column.family):
                repeats *= 0.7 ** sum(not t.column.family <= known for t in finding.draft.tests)
            slack = 4 * finding.draft.outcome.trace.step
            late = (finding.draft.deadline + slack) / (soonest.get(test, np.inf) + slack)
            repeats *= 0.4 if finding.soft else 1
            repeats *= 1 if finding.causal else 0.6
            return float(finding.worth * repeats / max(late, 1) ** 0.3)

        while waiting and len(self.findings) < most:
            waiting.remove(best := max(waiting, key=priority))
            if len(self.findings) >= enough and priority(best) < SLIGHT:
                break
            kept = self._with_shared_cuts(best)
            if kept and not any(_repeats(kept, other) for other in self.findings):
                self.findings.append(kept)
                outcome = kept.draft.outcome.test
                family = outcome.column.family
                told.update([outcome, family])
                causes.setdefault(
                    family, family.union(*(t.column.family for t in best.draft.tests))
                )
                for test in (*kept.draft.tests, outcome):
                    self.cuts.setdefault(test.column, set()).update(test.cuts)
        self.findings = _unimplied(self.findings)
        self.findings.sort(key=lambda finding: not finding.causal)

    def _with_shared_cuts(self, finding: Finding) -> Finding | None:
        """The finding on the cuts made so far, unless it has good reason for one of its own."""
        draft = finding.draft
        for place in range(-1, len(draft.tests)):
            for cut in _test(draft, place).cuts:
                column = _test(draft, place).column
                made = self.cuts.get(column, set())
                known = sorted(made | (column.edges - {-np.inf, np.inf}))
                if cut in made or not known:
                    continue
                beside = bisect_left(known, cut)
                options = [
                    _moved(draft, place, cut, to) for to in known[max(beside - 1, 0) : beside + 1]
                ]
                moved = max(options, key=lambda option: round(option.score / option.plainness, 6))
                room = len(made) < MOST_CUTS // (2 if len(column.landmarks) > 2 else 1)
                loss = 1 - moved.score / moved.plainness / max(draft.score / draft.plainness, 1e-9)
                second = not column.landmarks and len(made) < 2 and loss > 0.3
                if not (
                    room and loss > 0.1 and (second or (place >= 0 and is_sharp(draft, place, cut)))
                ):
                    draft = moved
        if draft is finding.draft:
            return finding
        changed = Finding(draft, finding.vouched)
        keeps = changed.probability >= min(RELIABLE, finding.probability - 0.03)
        return changed if keeps and changed.stands(self.bar) else None


def _test(draft: Draft, place: int) -> Test:
    return draft.outcome.test if place < 0 else draft.tests[place]


def _moved(draft: Draft, place: int, cut: float, to: float) -> Draft:
    test = _test(draft, place)
    assert isinstance(test.region, Interval)
    low = cut == test.region.low
    options = [bounded(test, low, to)]
    if to in test.column.edges:  # The whole landmark is in, or out.
        marks = test.column.landmarks
        starts, ends = (any(getattr(m, end) == to for m in marks) for end in ("low", "high"))
        sides = [True] * starts + [False] * ends
        options = [
            replace(options[0], low_closed=under)
            if low
            else replace(options[0], high_closed=not under)
            for under in sides
        ]
    if place < 0:
        outcomes = [Outcome(draft.outcome.trace, Test(test.column, r)) for r in options]
        drafts = [replace(draft, question=Question(o, draft.question.trigger)) for o in outcomes]
    else:
        drafts = [with_region(draft, place, region) for region in options]
    return max(map(fit_deadline, drafts), key=lambda option: round(option.score, 6))


def _reliable_where_possible(findings: list[Finding]) -> list[Finding]:
    """Of one variable's rules, the sure ones, and those that tell what no sure one does."""
    sure = [finding for finding in findings if finding.probability >= RELIABLE]
    best = max((finding.explains for finding in sure), default=0.0)

    def is_news(finding: Finding) -> bool:
        draft = finding.draft
        if finding.probability < FAIR or not all(test.column.discrete for test in draft.tests):
            return finding.explains > 2 * best
        rivals = [f.draft for f in sure if _within(f.draft.outcome.test, draft.outcome.test)]
        shared = (np.count_nonzero(draft.rows & rival.rows) for rival in rivals)
        return max(shared, default=0) < np.count_nonzero(draft.rows) / 2

    return [f for f in findings if f in sure or f.vouched or is_news(f)]


def _by_variable(findings: list[Finding]) -> list[list[Finding]]:
    groups: dict[Column, list[Finding]] = {}
    for finding in findings:
        groups.setdefault(finding.draft.outcome.test.column, []).append(finding)
    return list(groups.values())


def _unimplied(findings: list[Finding]) -> list[Finding]:
    return [f for f in findings if not any(_implies(g, f) and not _implies(f, g) for g in findings)]


def _implies(simple: Finding, other: Finding) -> bool:
    """Whether one rule asks no more than another and promises no less, or almost as soon."""
    a, b = simple.draft, other.draft
    latest = b.deadline * 1.000001
    if len(a.tests) < len(b.tests):
        latest = max(2.01 * b.deadline, b.deadline + 6.1 * b.outcome.trace.step * b.from_a_start)
    return (
        _within(a.outcome.test, b.outcome.test)
        and a.deadline <= latest
        and simple.probability >= min(other.probability - 0.05, RELIABLE)
        and all(any(_within(narrow, wide) for narrow in b.tests) for wide in a.tests)
    )


def _within(narrow: Test, wide: Test) -> bool:
    return narrow.column.name == wide.column.name and includes(wide.region, narrow.region)


def _meet(a: Test, b: Test) -> bool:
    return a.column is b.column and overlap(a.region, b.region) is not None


def _is_joint(draft: Draft) -> bool:
    """Whether a test ties several of the log's columns together."""
    return any(len(test.column.family) > 1 for test in draft.tests)


def _repeats(new: Finding, old: Finding) -> bool:
    """Whether a finding tells again what an earlier one told, in other words or backwards."""
    a, b = new.draft, old.draft
    if _meet(a.outcome.test, b.outcome.test):
        if _implies(old, new):
            return True
        ends = a.outcome.test.region in a.outcome.test.column.landmarks
        if ends and a.outcome.test != b.outcome.test and new.probability >= RELIABLE:
            return False  # Where the variable ends up is news beside the way that it went.
        both = np.count_nonzero(a.rows & b.rows)
        if both > 0.7 * np.count_nonzero(a.rows | b.rows):
            return True
        later = a.deadline >= b.deadline or any(test.column.synthesised for test in a.tests)
        same = {test.column for test in a.tests} == {test.column for test in b.tests}
        return (later or same) and both > 0.8 * np.count_nonzero(a.rows)
    turned = any(a.outcome.test.column.family & test.column.family for test in b.tests) and any(
        b.outcome.test.column.family & test.column.family for test in a.tests
    )
    if not turned or a.outcome.test.column.family & b.outcome.test.column.family:
        return False
    if new.causal and a.deadline and new.probability >= RELIABLE and not _is_joint(b):
        return False  # Feedback.
    if new.soft or len(a.tests) > 1 or any(t.column.synthesised for t in (*a.tests, *b.tests)):
        return True
    return any(_meet(a.outcome.test, t) for t in b.tests) and _meet(a.tests[0], b.outcome.test)
