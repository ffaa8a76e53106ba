"""From all findings to one short page, and the cuts that it calls for."""

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from qmodel.rules.candidates import Column, Test
from qmodel.rules.conjunction import length, swapped
from qmodel.rules.finding import PLAINNESS, Finding, Outcome

FEWEST, MOST = 30, 100
"""The list has room for two rules a variable, within these limits."""
ALWAYS, SLIGHT = 20, 0.2
"""Past so many rules, those of so little merit are left out."""
RELIABLE, FAIR = 0.92, 0.75
"""The probability of a sure rule; and the least of one on switches, which are often thrown back."""
LEEWAY = 0.04
"""By so much a probability may fall for the sake of a simpler rule, or of a shared cut."""
SAME = 0.75
"""The share of their rows from which two rules are one."""
VOUCHED = 0.8
"""The merit of a rule that was not found by counting: that of a very good one that was."""
SURE_BITS = 20.0
"""The evidence at which a rule has half the merit of a certain one."""
SOFT, ASSOCIATION, SAME_VARIABLE, SAME_OUTCOME = 0.4, 0.6, 0.93, 0.75
"""What is left of the merit of a rule whose cut might as well lie elsewhere, of one that names no
cause, and for each rule that is listed already about its variable, and about its very outcome."""
MOST_CUTS = 4
"""For one variable; half as many for one that has three landmarks."""
SHARING = 0.9
"""A sharp cut gives way to one that is made already, if the rule keeps this share of its worth."""


def shortlist(findings: list[Finding], variables: int, bar: float) -> list[Finding]:
    """The findings in order of merit, causes first, without those that add nothing."""
    groups = defaultdict(list)
    for finding in findings:
        groups[finding.outcome.test.column].append(finding)
    waiting = {f: _merit(f) for group in groups.values() for f in _unimplied(_reliable(group))}
    listed: list[Finding] = []
    told: Counter[object] = Counter()
    cuts: defaultdict[Column, set[float]] = defaultdict(set)

    def priority(finding: Finding) -> float:
        test = finding.outcome.test
        return (
            waiting[finding]
            * SAME_VARIABLE ** told[test.column.family]
            * SAME_OUTCOME ** told[test]
        )

    while waiting and len(listed) < np.clip(2 * variables, FEWEST, MOST):
        best = max(waiting, key=priority)
        if len(listed) >= ALWAYS and priority(best) < SLIGHT:
            break
        del waiting[best]
        kept = _on_shared_cuts(best, cuts, bar)
        if kept and not any(_repeats(kept, other) for other in listed):
            listed.append(kept)
            told.update([kept.outcome.test, kept.outcome.test.column.family])
            for test in kept.parts:
                cuts[test.column].update(test.cuts)
    return sorted(_unimplied(listed), key=lambda finding: not finding.causal)


def _merit(finding: Finding) -> float:
    news, sure = VOUCHED, 1.0
    if not finding.vouched:
        news = (finding.explains * (1 - finding.base)) ** (1 / 2)
        sure = finding.evidence / (finding.evidence + SURE_BITS)
    merit = news * sure * finding.probability**2 * PLAINNESS ** length(finding.tests)
    # A rule about a control tells of whoever sets it.
    cause = finding.causal and not finding.outcome.test.column.control
    return float(merit * (SOFT if finding.soft else 1) * (1 if cause else ASSOCIATION))


def _reliable(findings: list[Finding]) -> list[Finding]:
    """Of one variable's rules, the sure ones, and those that tell what no sure one does."""
    best = max((f.explains for f in findings if f.probability >= RELIABLE), default=0.0)
    return [
        finding
        for finding in findings
        if finding.vouched
        or finding.explains > 2 * best
        or finding.probability
        >= (FAIR if all(t.column.discrete for t in finding.tests) else RELIABLE)
    ]


def _on_shared_cuts(finding: Finding, cuts: dict[Column, set[float]], bar: float) -> Finding | None:
    """The finding on the cuts made so far, unless it has good reason for one of its own."""
    shared = finding
    for place, cut in [(place, cut) for place, t in enumerate(finding.parts) for cut in t.cuts]:
        test = shared.parts[place]
        made, landmarks = cuts[test.column], test.column.landmarks
        known = sorted({*made, *test.column.marks.tolist()})
        if cut in made or not known:
            continue
        beside = bisect_left(known, cut)
        options = (
            _with(shared, test, test.moved(cut, to))
            for to in known[max(beside - 2, 0) : beside + 2]
        )
        moved = max(options, key=lambda option: option.worth)
        room = len(made) < MOST_CUTS // (2 if len(landmarks) > 2 else 1)
        needed = room and moved.worth < SHARING * shared.worth and not finding.soft
        if not (needed or (len(known) < 2 and moved.worth < shared.worth / 2)):
            shared = moved
    if shared is finding:
        return finding
    keeps = shared.probability >= min(RELIABLE, finding.probability - LEEWAY)
    return shared if keeps and shared.stands(bar) else None


def _with(finding: Finding, old: Test, new: Test) -> Finding:
    if old is finding.outcome.test:
        return replace(finding, outcome=Outcome(finding.outcome.trace, new)).timed()
    return replace(finding, tests=swapped(finding.tests, old, new)).timed()


def _unimplied(findings: list[Finding]) -> list[Finding]:
    return [f for f in findings if not any(_implies(g, f) and not _implies(f, g) for g in findings)]


def _implies(simple: Finding, other: Finding) -> bool:
    """Whether one rule asks no more than another and promises no less, or almost as soon."""
    latest = other.deadline * (2 if len(simple.tests) < len(other.tests) else 1)
    return (
        simple.outcome.test.is_within(other.outcome.test)
        and simple.deadline <= latest + (latest > other.deadline)
        and simple.probability >= min(other.probability - LEEWAY, RELIABLE)
        and all(any(narrow.is_within(wide) for narrow in other.tests) for wide in simple.tests)
    )


def _meet(a: Test, b: Test) -> bool:
    return a.column is b.column and a.low < b.high and b.low < a.high


def _repeats(new: Finding, old: Finding) -> bool:
    """Whether a finding tells again what an earlier one told, in other words or backwards."""
    ours, theirs = new.outcome.test, old.outcome.test
    if _meet(ours, theirs):
        if _implies(old, new):
            return True
        if ours != theirs and ours.region.dwell and new.probability >= FAIR:
            return False  # Where the variable ends up is news beside the way that it went.
        sooner = new.deadline < old.deadline
        rows = new.rows | old.rows if sooner else new.rows
        return np.count_nonzero(new.rows & old.rows) > SAME * np.count_nonzero(rows)
    families = [frozenset[str]().union(*(t.column.family for t in f.tests)) for f in (new, old)]
    turned = ours.column.family & families[1] and theirs.column.family & families[0]
    if not turned or ours.column.family & theirs.column.family:
        return False
    joint = any(len(test.column.family) > 1 for test in old.tests)
    if new.causal and new.deadline and new.probability >= RELIABLE and not joint:
        return False  # Feedback.
    if new.soft or len(new.tests) > 1 or any(t.column.synthesised for t in new.tests + old.tests):
        return True
    return any(_meet(ours, test) for test in old.tests) and _meet(new.tests[0], theirs)
