"""Synthesised variables of several columns: linear relations, and distances from a point."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations

import numpy as np

from qmodel.arrays import Bools, Floats, Ints
from qmodel.perception.space import Interval
from qmodel.regions.naming import band, number
from qmodel.regions.noise import spaced
from qmodel.rules.columns import Column, Test, standard
from qmodel.rules.evidence import evidence
from qmodel.rules.outcome import Draft, Outcome, Question
from qmodel.trace.derived import evaluate, mentioned, quote, sources
from qmodel.trace.trace import Trace

MOST_PARTS = 4
"""The columns that are tried in twos and threes."""
FITTED_ROWS = 3000
TIGHT = 0.98
"""The correlation from which two variables are said to follow a line."""
MOST_LINES = 5

Wording = Callable[[float], str]
"""Writes a definition with its numbers rounded by at most this share of their scale."""


def boundary(
    outcome: Outcome, drafts: list[Draft], near: Sequence[Column], bar: float
) -> Column | None:
    """A variable whose one cut tells an outcome clearly better than the rules in `drafts` do."""
    best = max(drafts, key=lambda draft: draft.score)
    trace = outcome.trace
    parts = [c for c in near if not (c.discrete or c.rate or c.family & outcome.test.column.family)]
    parts = [column for column in parts if column.resting.mean() < 0.8]
    cut = any(test.cuts and test.column in parts for draft in drafts for test in draft.tests)
    if len(parts) < 2 or not cut or not any(test.column in parts for test in best.tests):
        return None
    gate = Draft(best.question, tuple(t for t in best.tests if t.column.discrete), 0.0).rows
    for lag in dict.fromkeys([0, int(best.deadline / trace.step)]):
        rows = np.flatnonzero(gate[: len(trace) - lag])
        label = outcome.holds[rows + lag]
        boxes = [side for draft in drafts for side in (draft.rows[rows], ~draft.rows[rows])]
        box = min(boxes, key=lambda told: np.count_nonzero(told != label))
        missed, rarer = np.count_nonzero(box != label), min(label.sum(), (~label).sum())
        if missed < 0.02 * rarer or rarer < 20:
            continue
        some = np.concatenate([_some(np.flatnonzero(side)) for side in (label, ~label)])
        chosen = _telling(parts, rows[some], label[some])
        names, table = [c.name for c in chosen], np.array([c.values[rows] for c in chosen])
        some = some[np.isfinite(table[:, some]).all(0)]
        if len(some) < 40 or not table[:, some].std(1).all():
            continue
        # A second variable must do better than the best cut through one.
        boxes = [box, *(_best_side(values, label) for values in table)]
        box = min(boxes, key=lambda told: np.count_nonzero(told != label))
        missed = np.count_nonzero(box != label)
        wording = _best_shape(names, table[:, some], label[some])
        if wording is None:
            continue
        tries = [wording(precision) for precision in (0.03, 0.01, 0.003, 0.001, 0.0001)]
        guesses = [_best_side(evaluate(trace, text)[rows], label) for text in tries]
        errors = np.array([np.count_nonzero(guess != label) for guess in guesses])
        place = int(np.argmax(errors <= 1.02 * errors.min()))
        guess, name = guesses[place], tries[place]
        gained = sum(evidence(guess[side], label[side]) for side in (box, ~box))
        if errors[place] < min(0.9 * missed, 0.5 * rarer) and gained > bar:
            exact = errors[place] < min(0.5 * missed, 0.1 * rarer)
            if exact or _unexplained_is_noise(guess != label):
                return _synthesised(trace, name)
    return None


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
        return float(np.abs(yes / yes.sum() - no / no.sum()).sum())

    best = sorted(parts, key=difference, reverse=True)[:MOST_PARTS]
    return [column for column in parts if column in best]


def _best_shape(names: list[str], table: Floats, label: Bools) -> Wording | None:
    """The line, ellipse or ellipsoid that parts the labels best; a later one must be far better."""
    means, scales = table.mean(1), table.std(1)
    table = (table - means[:, None]) / scales[:, None]
    best, least = None, np.inf
    for size, curved in ((2, False), (2, True), (3, True)):
        bar = 0.75 * least - 2
        for group in map(list, combinations(range(len(names)), size)):
            terms = np.concatenate([table[group], table[group] ** 2][: 1 + curved])
            weights, errors = _logistic(terms, label)
            squares = weights[size:]
            rounded = not curved or np.min(squares * squares[:, None]) > 0.01 * np.max(squares**2)
            if errors >= min(bar, least) or not rounded:
                continue
            parts, scale = [names[place] for place in group], scales[group]
            if curved:
                centre = means[group] - scale * weights[:size] / (2 * squares)
                best = partial(_distance, parts, centre, np.sqrt(np.abs(squares)) / scale, scale)
            elif np.abs(weights).min() > 0.03 * np.abs(weights).max():
                best = partial(_line, parts, weights[1] / scale[1] / (weights[0] / scale[0]))
            else:
                continue
            least = errors
    return best


def _logistic(terms: Floats, label: Bools) -> tuple[Floats, int]:
    """Logistic regression by Newton's method: each term's weight, and the rows that it gets wrong.

    Later rounds leave out the rows that are far on the wrong side, so stray labels do not tilt it.
    """
    terms = np.vstack([terms, np.ones(len(label))])
    weights, ridge = np.zeros(len(terms)), 1e-4 * np.eye(len(terms))
    for round_ in range(14):
        chance = 0.5 + 0.5 * np.tanh(weights @ terms / 2)
        trust = np.abs(label - chance) < (0.9 if round_ > 4 else 2)
        curvature = (terms * (trust * chance * (1 - chance))) @ terms.T + ridge
        weights += np.linalg.solve(curvature, terms @ (trust * (label - chance)) - ridge @ weights)
    return weights[:-1], int(np.count_nonzero((weights @ terms > 0) != label))


def _best_side(values: Floats, label: Bools) -> Bools:
    """The side of one cut through the values that agrees best with the label."""
    order = np.argsort(values)
    lead = np.cumsum(np.where(label[order], 1, -1))
    below, above = values <= values[order[lead.argmax()]], values > values[order[lead.argmin()]]
    return min(below, above, key=lambda side: np.count_nonzero(side != label))


def _times(factor: float, term: str, precision: float) -> str:
    text = number(factor, precision * factor)
    return term if text == "1" else f"{text}*{term}"


def _line(names: list[str], slope: float, precision: float) -> str:
    sign = "-" if slope < 0 else "+"
    return f"{quote(names[0])} {sign} {_times(abs(slope), quote(names[1]), precision)}"


def _distance(
    names: list[str], centre: Floats, factors: Floats, scales: Floats, precision: float
) -> str:
    terms = []
    for name, at, factor, scale in zip(names, centre, factors / factors[0], scales, strict=True):
        term, offset = quote(name), number(abs(at), precision * scale)
        if offset != "0":
            term = f"({term} {'-' if at > 0 else '+'} {offset})"
        scaled = _times(factor, term, precision)
        terms.append(term[1:-1] if scaled == term and offset != "0" else scaled)
    return f"length({', '.join(terms)})"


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
    if len(xs) < 50 or abs(np.prod(standard([xs, ys]), 0).sum()) < TIGHT:
        return None
    xs, ys = x.values[among], y.values[among]
    slope = float(np.mean((xs - xs.mean()) * (ys - ys.mean())) / xs.var())
    spread = max(float(np.std(ys - slope * xs)), 1e-5 * float(ys.std()))
    moved = (np.diff(xs) > 0, slope * np.diff(ys) > 0)
    if max(evidence(xs > xs.mean(), slope * (ys - ys.mean()) > 0), evidence(*moved)) < bar:
        return None
    name = _line([y.name, x.name], -slope, 0.1 * spread / float(ys.std()))
    rest = evaluate(trace, name)[among]
    centre = float(rest.mean())
    return _synthesised(trace, name, [band(centre - 3 * spread, centre + 3 * spread, centre)])
