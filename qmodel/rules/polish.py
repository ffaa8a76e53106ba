"""From a rough rule to an exact one: its cuts, its deadline, and only the tests that it needs."""

from dataclasses import replace

import numpy as np

from qmodel.arrays import Bools, Floats, Ints
from qmodel.perception.space import Interval
from qmodel.rules.columns import Test
from qmodel.rules.evidence import evidence
from qmodel.rules.outcome import LIKELY_ANYWAY, SURE, Draft, Outcome, Question


def polish(draft: Draft) -> Draft:
    draft = prune(draft)
    if draft.outcome.test.cuts and not draft.deadline:
        draft = _move_outcome(draft)
    for final in (False, True):
        for place in range(len(draft.tests)):
            draft = _move_cuts(draft, place, final)
        draft = fit_deadline(draft)
    return _patient(fit_deadline(_same_row(prune(draft))))


def without(draft: Draft, place: int) -> Draft:
    return replace(draft, tests=draft.tests[:place] + draft.tests[place + 1 :])


def with_region(draft: Draft, place: int, region: Interval) -> Draft:
    tests = list(draft.tests)
    tests[place] = Test(tests[place].column, region)
    return replace(draft, tests=tuple(tests))


def prune(draft: Draft) -> Draft:
    """Without the tests that chance could have chosen, or that do not pay for themselves."""
    while len(draft.tests) > 1:
        options = []
        for place, test in enumerate(draft.tests):
            rest = without(draft, place)
            among = rest.rows & draft.question.rows
            bar = 12.0 if test.cuts else 5.0 if test.column.discrete else 7.0
            left_out = draft.met[among & ~draft.rows]
            if (
                not test.cuts
                and rest.score < draft.score / 2
                and left_out.sum() < len(left_out) / 2
            ):
                bar /= 3  # Chance shaves a few failures off a rule; it does not make the rule.
            if rest.score >= draft.score or evidence(draft.rows[among], draft.met[among]) < bar:
                options.append(rest)
        if not options:
            break
        rest = max(options, key=lambda option: round(option.score, 6))
        # A rule that only chance made sure is taken as it is.
        draft = fit_deadline(replace(rest, strict=rest.strict and rest.score > 0))
    return draft


def fit_deadline(draft: Draft) -> Draft:
    """With the best deadline, midway between two waits that occur."""
    outcome, step = draft.outcome, draft.outcome.trace.step
    own = outcome.waits_of(draft.rows & draft.question.rows)
    deadlines, gaps = outcome.deadlines(outcome.ladder[-1])
    # Among equals, take a gap between frames over one that is only the clock's jitter.
    deadlines, clear = (
        np.append(0.0, deadlines),
        np.append(1, np.where(gaps > 0.21 * step, 1, 0.98)),
    )
    scores = draft.scores(np.searchsorted(own, deadlines), len(own), deadlines) * clear
    return replace(draft, deadline=float(deadlines[np.argmax(np.round(scores, 6))]))


def _patient(draft: Draft) -> Draft:
    """With up to twice the deadline, if the rule's failures are mostly just late."""
    outcome = draft.outcome
    deadlines, _ = outcome.deadlines(2 * draft.deadline + 1.1 * outcome.trace.step)
    own = outcome.waits_of(draft.rows)
    hits = np.searchsorted(own, np.append(deadlines, draft.deadline))
    if not draft.deadline or hits.max() - hits[-1] <= max(
        0.03 * len(own), (len(own) - hits[-1]) / 2
    ):
        return draft
    deadline = float(deadlines[np.argmax(hits >= hits.max() - 0.0101 * len(own))])
    longer = replace(draft, deadline=deadline)
    return longer if longer.met.mean() <= LIKELY_ANYWAY else draft


def _move_cuts(draft: Draft, place: int, final: bool) -> Draft:
    """With the best cuts for one test: at first together with the deadline, at last exactly."""
    for side in ("low", "high"):
        test = draft.tests[place]
        if isinstance(test.region, Interval) and getattr(test.region, side) in test.cuts:
            draft = _move_cut(draft, place, side == "low", draft.question.rows, final)
    return draft


def _move_cut(draft: Draft, place: int, low: bool, among: Bools, final: bool) -> Draft:
    outcome, column = draft.outcome, draft.tests[place].column
    opened = with_region(draft, place, bounded(draft.tests[place], low, -np.inf if low else np.inf))
    rows: Ints = np.flatnonzero(opened.rows & among)
    weights: Floats = np.ones(len(rows))
    deadlines = np.array([draft.deadline])
    if not final:
        rows = outcome.sample[0][(opened.rows & among)[outcome.sample[0]]]
        weights = outcome.sample[1][outcome.rungs[rows]]
        deadlines = outcome.ladder[: np.searchsorted(outcome.ladder, draft.deadline) + 2]
    order = np.argsort(column.values[rows])
    rows, weights = rows[order], weights[order]
    below, cuts = column.gaps(column.values[rows])
    if not len(cuts):
        return draft
    if not final:
        stride = 1 + len(cuts) // 400
        below, cuts = below[::stride], cuts[::stride]
    met = (outcome.waits[rows, None] < np.append(deadlines, np.nan)) * weights[:, None]
    met[:, -1] = weights
    sums = np.cumsum(met, 0)
    kept = sums[-1] - sums[below - 1] if low else sums[below - 1]
    scores = np.round(draft.scores(kept[:, :-1], kept[:, -1:], deadlines), 6)
    best, rung = divmod(int(scores.argmax()), len(deadlines))
    cut = _clear_of_values(column.values, float(cuts[best]), column.scale)
    moved = with_region(draft, place, bounded(draft.tests[place], low, cut))
    moved = replace(moved, deadline=float(deadlines[rung]))
    if among is not draft.question.rows:
        return moved
    return opened if opened.score >= moved.score and opened.tests[place].cuts else moved


def _clear_of_values(values: Floats, cut: float, scale: float) -> float:
    """The cut, moved to the middle of its gap among all rows, not only the rule's."""
    cut += 1e-7 * scale
    return float(values[values <= cut].max() + values[values > cut].min()) / 2


def bounded(test: Test, low: bool, cut: float) -> Interval:
    """The test's interval with a new lower or upper bound. A cut belongs to the side above it."""
    region = test.region
    assert isinstance(region, Interval)
    if low:
        return Interval(cut, region.high, bool(np.isfinite(cut)), region.high_closed)
    return Interval(region.low, cut, region.low_closed, False)


def _same_row(draft: Draft) -> Draft:
    """A switch that acts in the very row that crosses its threshold, seen from that row."""
    outcome = draft.outcome
    if not draft.question.trigger:
        return draft
    if [len(test.cuts) for test in draft.tests if test.cuts] != [1]:
        return draft
    place, test = next(entry for entry in enumerate(draft.tests) if entry[1].cuts)
    assert isinstance(test.region, Interval)
    among = ~outcome.holds | outcome.onsets
    now = replace(draft, question=Question(outcome, False), deadline=0.0, pulse=True)
    now = _move_cut(now, place, test.region.low in test.cuts, among, True)
    explained = np.count_nonzero(now.rows & outcome.onsets)
    early = np.count_nonzero(now.rows & ~outcome.holds)
    return now if explained - early >= 0.9 * np.count_nonzero(outcome.onsets) else draft


def _move_outcome(draft: Draft) -> Draft:
    """With the best cut for an outcome on a variable that has no landmark to go by."""
    test, trace = draft.outcome.test, draft.outcome.trace
    assert isinstance(test.region, Interval)
    low = test.region.low in test.cuts
    reached = test.column.values
    below, cuts = test.column.gaps(test.column.sample)
    own = np.sort(reached[draft.rows & np.isfinite(reached)])
    hits, base = np.searchsorted(own, cuts), below / len(test.column.sample)
    if low:
        hits, base = len(own) - hits, 1 - base
    scores = hits * np.log(SURE / base) + (len(own) - hits) * np.log((1 - SURE) / (1 - base))
    scores[base > 0.8] = 0
    if not len(scores) or scores.max() <= 0:
        return draft
    cut = _clear_of_values(reached, float(cuts[np.round(scores, 6).argmax()]), test.column.scale)
    outcome = Outcome(trace, Test(test.column, bounded(test, low, cut)))
    return replace(draft, question=Question(outcome, draft.question.trigger))


def is_sharp(draft: Draft, place: int, cut: float) -> bool:
    """Whether the outcome's chance steps at the cut, and does not merely slope through it."""
    test = draft.tests[place]
    assert isinstance(test.region, Interval)
    low = cut == test.region.low
    opened = with_region(draft, place, bounded(test, low, -np.inf if low else np.inf))
    among = draft.question.rows
    if draft.pulse and not draft.deadline:
        among = ~draft.outcome.holds | draft.outcome.onsets
    rows = opened.rows & among
    distance, met = (test.column.values[rows] - cut) * (1 if low else -1), draft.met[rows]
    inside = distance > 0
    near = max(8, min(inside.sum(), (~inside).sum()) // 10)
    if min(inside.sum(), (~inside).sum()) < near:
        return False
    shares = []
    for side in (inside, ~inside):
        away = np.abs(distance[side])
        shares.append(met[side][away <= 1.000001 * np.partition(away, near - 1)[near - 1]].mean())
    return bool(shares[0] - shares[1] > 0.5 * (met[inside].mean() - met[~inside].mean()))
