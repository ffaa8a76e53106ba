"""Synthesised variables of several columns: linear relations, and distances from a point."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement

import numpy as np

from qmodel.arrays import Bools, Floats, Ints
from qmodel.perception.space import Interval
from qmodel.regions.naming import band, number
from qmodel.regions.noise import spaced
from qmodel.rules.columns import Column, Test, standard
from qmodel.rules.evidence import evidence
from qmodel.rules.outcome import Draft, Outcome, Question
from qmodel.rules.shapes import plus, shapes
from qmodel.trace.derived import evaluate, mentioned, quote, sources
from qmodel.trace.trace import Trace

MOST_PARTS = 6
"""The columns that a shape may use: enough for the distance between two points in space."""
FITTED_ROWS = 2000
TIGHT = 0.98
"""The correlation from which two variables are said to follow a line."""
MOST_LINES = 5
PRECISIONS = (0.03, 0.01, 0.003, 0.001, 0.0001)


def boundary(
    outcome: Outcome, drafts: list[Draft], near: Sequence[Column], bar: float
) -> Column | None:
    """A variable whose one cut tells an outcome clearly better than the rules in `drafts` do."""
    trace, own = outcome.trace, outcome.test.column
    parts = [c for c in near if not (c.discrete or c.rate or c.family & own.family)]
    parts = [column for column in parts if column.resting.mean() < 0.8]
    best = max(drafts, key=lambda draft: draft.score, default=None)
    if best is None:  # A switch may depend on two variables together, and on neither alone.
        best, promising = Draft(Question(outcome, False), (), 0.0), own.discrete and not own.control
    else:
        cut = any(test.cuts and test.column in parts for draft in drafts for test in draft.tests)
        promising = cut and any(test.column in parts for test in best.tests)
    if len(parts) < 2 or not promising:
        return None
    gate = Draft(best.question, tuple(t for t in best.tests if t.column.discrete), 0.0).rows
    for lag in dict.fromkeys([0, _lag(parts, outcome.holds, int(best.deadline / trace.step))]):
        rows = np.flatnonzero(gate[: len(trace) - lag])
        told = [draft.rows[rows] for draft in (best, *drafts)]
        if name := _parting(trace, parts, rows, outcome.holds[rows + lag], told, bar):
            return _synthesised(trace, name)
    return None


def _lag(parts: list[Column], label: Bools, guess: int) -> int:
    """The delay in rows, short or near the guess, at which a quadric explains the label best."""
    lags = [
        lag for lag in (*range(16), *range(max(guess - 4, 0), guess + 5)) if lag < len(label) / 4
    ]
    rows = _some(np.arange(len(label) - max(lags, default=0)))
    if len(rows) < 50 or guess not in lags:
        return 0
    table = standard([c.values[rows] for c in _telling(parts, rows, label[rows + guess])])
    terms = standard([*table, *(a * b for a, b in combinations_with_replacement(table, 2))])
    shared = terms @ standard([label[rows + lag] for lag in lags]).T
    weights = np.linalg.solve(terms @ terms.T + 1e-3 * np.eye(len(terms)), shared)
    return int(lags[np.argmax(np.round((weights * shared).sum(0), 4))])


def _parting(
    trace: Trace, parts: list[Column], rows: Ints, label: Bools, told: list[Bools], bar: float
) -> str | None:
    """The definition that parts these rows by their label far better than any of `told` does."""

    def errors(guess: Bools) -> int:
        return int(np.count_nonzero(guess != label))

    rarer = min(label.sum(), (~label).sum())
    boxes = [side for box in told for side in (box, ~box)]
    if rarer < 20 or min(map(errors, boxes)) < 0.02 * rarer:
        return None
    some = np.concatenate([_some(np.flatnonzero(side)) for side in (label, ~label)])
    chosen = _telling(parts, rows[some], label[some])
    table = np.array([column.values[rows] for column in chosen])
    some = some[np.isfinite(table[:, some]).all(0)]
    if len(some) < 40 or not table[:, some].std(1).all():
        return None
    box = min([*boxes, *(_best_side(values, label) for values in table)], key=errors)
    found, most = None, min(0.9 * errors(box), 0.5 * rarer)
    for shape in shapes([column.name for column in chosen], table[:, some], label[some]):
        texts = [shape.definition(precision) for precision in PRECISIONS]
        guesses = {text: _best_side(evaluate(trace, text)[rows], label) for text in texts}
        least = min(map(errors, guesses.values()))
        name, guess = next(entry for entry in guesses.items() if errors(entry[1]) <= 1.02 * least)
        exact = least < min(0.5 * errors(box), 0.1 * rarer)
        gained = sum(evidence(guess[side], label[side]) for side in (box, ~box) if side.any())
        if least < most and gained > bar and (exact or _unexplained_is_noise(guess != label)):
            found, most = name, 0.75 * least - 2  # A distance must be far better than a line.
    return found


def _unexplained_is_noise(wrong: Bools) -> bool:
    """Whether the errors come singly. In runs, they show that the shape is the wrong one."""
    return bool(np.count_nonzero(wrong[1:] & wrong[:-1]) < 0.35 * np.count_nonzero(wrong))


def _some(rows: Ints) -> Ints:
    return rows[spaced(len(rows), FITTED_ROWS)]


def _synthesised(trace: Trace, definition: str, marks: Sequence[Interval] = ()) -> Column:
    family = frozenset[str]().union(*(sources(trace, name) for name in mentioned(definition)))
    return Column(definition, evaluate(trace, definition), family, list(marks), synthesised=True)


def _telling(parts: list[Column], rows: Ints, label: Bools) -> list[Column]:
    """The columns whose bins differ most between the two labels, in the log's order."""

    def difference(column: Column) -> float:
        size = len(column.space) + 1
        yes, no = (np.bincount(column.bins[rows[s]], minlength=size) for s in (label, ~label))
        return float(np.abs(yes / max(yes.sum(), 1) - no / max(no.sum(), 1)).sum())

    best = sorted(parts, key=difference, reverse=True)[:MOST_PARTS]
    return [column for column in parts if column in best]


def _best_side(values: Floats, label: Bools) -> Bools:
    """The side of one cut through the values that agrees best with the label."""
    order = np.argsort(values)
    lead = np.cumsum(np.where(label[order], 1, -1))
    below, above = values <= values[order[lead.argmax()]], values > values[order[lead.argmin()]]
    return np.asarray(min(below, above, key=lambda side: np.count_nonzero(side != label)))


def lines(trace: Trace, columns: list[Column], bar: float) -> Iterator[Draft]:
    """Rules that two variables keep to a line: always, or while a third has some value."""
    parts = [column for column in columns if not (column.discrete or column.synthesised)]
    modes = [
        t for c in columns if c.discrete and len(c.tests) <= 8 for a, b, t in c.tests if a == b
    ]
    everywhere = np.ones(len(trace), bool)
    seen: set[frozenset[Column]] = set()
    for tests in [(), *((mode,) for mode in modes[:16])] if len(parts) > 1 else []:
        among = tests[0].holds() if tests else everywhere
        rows = _some(np.flatnonzero(among))
        if len(rows) < 50:
            continue
        table = standard([column.values[rows] for column in parts])
        for a, b in np.argwhere(np.triu(np.abs(table @ table.T) > TIGHT, 1))[: 4 * MOST_LINES]:
            x, y = parts[a], parts[b]
            if x.family & y.family or frozenset([x, y]) in seen:
                continue
            if column := _residual(trace, y, x, among, bar):
                outcome = Outcome(trace, Test(column, column.landmarks[0]))
                if not tests or outcome.holds[~among].mean() < 0.5:
                    yield Draft(Question(outcome, False), tests, 0.0)
                if not tests:
                    seen.add(frozenset([x, y]))


def _residual(trace: Trace, y: Column, x: Column, among: Bools, bar: float) -> Column | None:
    """`y - slope*x` and the band that it keeps to, unless two clusters or drift made the line."""
    among = among & np.isfinite(x.values) & np.isfinite(y.values)
    moving = among & ~x.resting & ~y.resting
    xs, ys = x.values[moving], y.values[moving]
    if len(xs) < max(50, among.sum() / 5) or abs(np.prod(standard([xs, ys]), 0).sum()) < TIGHT:
        return None
    xs, ys = x.values[among], y.values[among]
    slope = float(np.mean((xs - xs.mean()) * (ys - ys.mean())) / xs.var())
    spread = max(float(np.std(ys - slope * xs)), 1e-5 * float(ys.std()))
    moved = (np.diff(xs) > 0, slope * np.diff(ys) > 0)
    if max(evidence(xs > xs.mean(), slope * (ys - ys.mean()) > 0), evidence(*moved)) < bar:
        return None
    slope = float(number(slope, 0.1 * spread / float(xs.std())))
    name = quote(y.name) + plus(-slope, x.name)
    rest = evaluate(trace, name)[among]
    centre = float(rest.mean())
    return _synthesised(trace, name, [band(centre - 3 * spread, centre + 3 * spread, centre)])
