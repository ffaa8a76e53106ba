"""Variables made of several columns, where one threshold on them explains more than plain tests."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from qmodel.arrays import Bools, Floats, Ints
from qmodel.regions.naming import number
from qmodel.regions.noise import spaced
from qmodel.rules.bits import TINY
from qmodel.rules.candidates import CUT_BITS, DIGIT_BITS, Column, Test, digits
from qmodel.rules.conjunction import Cases, Found, sharpen
from qmodel.trace.derived import evaluate, mentioned, quote
from qmodel.trace.trace import Trace

PART_BITS = 4.0
"""What each variable in a definition costs, beside the digits of its numbers."""
MOST_PARTS = 6
"""The variables in a quadric: enough for the distance between two points in space."""
FITTED = 2000
"""The most successes, and the most failures, to which a shape is fitted."""
PRECISIONS = (0.1, 0.03, 0.01, 0.003, 0.001, 0.0001)
"""The shares of their scale to which a definition's numbers are rounded, in turn."""
SLIGHT = 0.04
"""A term with less than this share of the greatest weight is left out."""
REFITS = 3
"""Fitted again without its slight terms, the rest of a quadric comes out exactly."""
ROUNDS, TRUSTING_ROUNDS = 14, 5
"""Of Newton's method: in all, and before it leaves out the cases far on the wrong side."""
ASTRAY = 0.9
"""The error in probability from which a case is taken for a stray label."""
RIDGE = 1e-4
"""Keeps the weights finite where the two kinds of case lie wholly apart."""


def synthesise(
    columns: Sequence[Column], cases: Cases, worth: float, quadric: bool = False
) -> Column | None:
    """The line or the distance whose one threshold is worth more than `worth`, if any is.

    A distance is `abs` of one variable or a disc in two, or else any `quadric` that closes.
    """
    success = cases.grade == 0
    kinds = [np.flatnonzero(cases.present & kind) for kind in (success, ~success)]
    if not columns or cases.doubt[0] - PART_BITS - CUT_BITS <= worth:
        return None
    rows = np.concatenate([kind[spaced(len(kind), FITTED)] for kind in kinds])
    best = None
    for shape in _shapes(columns, rows, success[rows], quadric):
        written = dict(shape.definition(precision) for precision in PRECISIONS)
        # If the exact shape does not pay even at the least price, no rounding of it will.
        if _tested([*written][-1], min(written.values()), shape.parts, cases).worth <= worth:
            continue
        for text, bits in written.items():
            found = _tested(text, bits, shape.parts, cases)
            if found.worth > worth:
                (test,), worth = found.tests, found.worth
                best = replace(test.column, cuts=np.array(test.cuts))
    return best


def _tested(definition: str, bits: float, parts: Sequence[Column], cases: Cases) -> Found:
    """The best threshold on a new variable."""
    column = defined_by(definition, parts, bits)
    success = cases.grade == 0
    yes, no = (np.nansum(column.values[k]) / max(k.sum(), 1) for k in (success, ~success))
    return sharpen((Test(column, low=yes) if yes > no else Test(column, high=yes),), cases)


def defined_by(definition: str, parts: Sequence[Column], bits: float = 0.0) -> Column:
    """A variable whose name is its definition."""
    named, rows = mentioned(definition), len(parts[0].values)
    table = Trace(np.zeros(rows), {part.name: part.values for part in parts}, np.zeros(rows, bool))
    family = frozenset[str]().union(*(part.family for part in parts if part.name in named))
    return Column(
        definition, evaluate(table, definition), bits=bits, family=family, synthesised=True
    )


def standard(series: Sequence[Floats | Bools] | Floats) -> Floats:
    """Rows whose dot products are correlations. A missing value counts as the mean."""
    table = np.array(series, float)
    known = np.isfinite(table)
    table[~known] = 0
    table -= known * (table.sum(1) / np.maximum(known.sum(1), 1))[:, None]
    table /= np.linalg.norm(table, axis=1, keepdims=True) + np.finfo(float).tiny
    return table


def interactions(table: Floats, label: Bools) -> Floats:
    """How the product of each two standard rows goes with the label: what neither shows alone."""
    return np.asarray(np.abs(table * standard([label]) @ table.T))


@dataclass(frozen=True)
class _Shape:
    """A weighted sum of variables, or the length of a vector of such sums."""

    parts: Sequence[Column]
    means: Floats
    scales: Floats
    axes: Floats
    """A row for each sum: the weights of the standardised variables, and then a constant."""
    curved: bool

    def definition(self, precision: float) -> tuple[str, float]:
        """With the shortest numbers that are off by at most this share, and its bits."""
        terms, numbers, unit = [], [], 0.0
        for axis in self.axes:
            weights = axis[:-1] / self.scales
            first, *others = np.flatnonzero(weights)
            slopes = [_round(weights[other] / weights[first], precision) for other in others]
            name = quote(self.parts[first].name)
            text = name + "".join(map(plus, slopes, (self.parts[o].name for o in others)))
            offset = axis[-1] / weights[first] - self.means[first] - self.means[others] @ slopes
            offset = float(number(offset, precision * self.scales[first])) * self.curved
            text += f" {'-' if offset < 0 else '+'} {abs(offset):.15g}" if offset else ""
            unit = unit or abs(weights[first])
            factor = _round(abs(weights[first]) / unit, precision)
            scaled = f"{factor:.15g}*{text if text == name else f'({text})'}"
            terms.append(text if factor == 1 else scaled)
            numbers += [offset, *(n for n in (*slopes, factor) if abs(n) != 1)]
        used = compress(self.parts, self.axes[:, :-1].any(0))
        bits = sum(PART_BITS + part.bits for part in used) + DIGIT_BITS * sum(map(digits, numbers))
        length = f"{'length' if len(terms) > 1 else 'abs'}({', '.join(terms)})"
        return length if self.curved else terms[0], float(bits)


def _round(value: float, share: float) -> float:
    """A factor of 1 goes unwritten, and so is the shortest."""
    near_one = abs(abs(value) - 1) <= share
    return float(np.sign(value) if near_one else number(value, share * abs(value)))


def plus(slope: float, name: str) -> str:
    """A further term of a sum, such as ` - 0.6*c`."""
    factor = "" if abs(slope) == 1 else f"{abs(slope):.15g}*"
    return f" {'-' if slope < 0 else '+'} {factor}{quote(name)}"


def _shapes(columns: Sequence[Column], rows: Ints, label: Bools, quadric: bool) -> Iterator[_Shape]:
    """The line through the best pair of columns, and distances in those that curve most."""
    table = standard([column.values[rows] for column in columns])
    alone, alike = table @ standard([label])[0], table @ table.T
    # The variance of the label that a regression on each two columns explains.
    shared = alone**2 + alone[:, None] ** 2 - 2 * np.outer(alone, alone) * alike
    pair = divmod(int(np.argmax(shared / (1 + RIDGE - alike**2))), len(alike))
    order = np.argsort(-interactions(table, label).max(1), kind="stable").tolist()
    fits = [(order[:MOST_PARTS], _quadric)] if quadric else [(order[:n], _ball) for n in (1, 2)]
    for places, fit in [(list(pair), _line), *fits]:
        parts = [columns[place] for place in sorted(set(places))]
        values = np.array([part.values[rows] for part in parts])
        known = np.isfinite(values).all(0)
        values, kinds = values[:, known], label[known]
        if kinds.all() or not kinds.any() or not np.ptp(values, axis=1).all():
            continue
        means, scales = values.mean(1), values.std(1)
        axes = fit((values - means[:, None]) / scales[:, None], kinds, scales)
        if np.count_nonzero(axes[:, :-1].any(0)) >= min(2, len(places)):
            yield _Shape(parts, means, scales, axes, fit is not _line)


def _line(table: Floats, label: Bools, scales: Floats) -> Floats:
    axis = np.append(_logistic(table, label), 0)
    return np.array([axis * (np.abs(axis) > SLIGHT * np.abs(axis).max())])


def _ball(table: Floats, label: Bools, scales: Floats) -> Floats:
    """Round in the variables' own unit, so that a short arc is enough to place its centre."""
    scales = scales / scales.max()
    square, *slopes = _logistic(np.vstack([scales**2 @ table**2, table]), label)
    return np.column_stack([np.diag(scales), np.array(slopes) / (2 * square * scales + TINY)])


def _quadric(table: Floats, label: Bools, scales: Floats) -> Floats:
    """Fits a quadric, and completes its squares: each is one axis of a vector's length."""
    size = len(table)
    a, b = (places[:-1] for places in np.triu_indices(size + 1))
    table = np.vstack([table, np.ones(len(label))])
    terms, kept = table[a] * table[b], np.ones(len(a), bool)
    for _ in range(REFITS):
        form = np.zeros((size + 1, size + 1))
        form[a[kept], b[kept]] = _logistic(terms[kept], label)
        form = (form + form.T) / 2 * np.sign(np.trace(form))
        squares = np.diag(form)[:size]
        used = np.append(squares > SLIGHT * squares.max(), True)
        tied = form[a, b] ** 2 > SLIGHT * np.abs(form[a, a] * form[b, b])
        fitted, kept = kept, kept & used[a] & used[b] & (tied | (b == size))
        if not kept.any() or np.array_equal(kept, fitted):
            break
    axes = []
    for place in np.flatnonzero(used[:size]):
        if form[place, place] > 2 * SLIGHT * squares.max():
            axis = form[place] / form[place, place] ** 0.5
            axis[:place] = 0
            form = form - np.outer(axis, axis)
            axes.append(axis)
    return np.reshape(axes, (-1, size + 1))


def _logistic(terms: Floats, label: Bools) -> Floats:
    """Each term's weight in a logistic regression, in which both kinds of case weigh alike."""
    terms = np.vstack([terms, np.ones(len(label))])
    balance = np.where(label, 1 / (label.mean() + TINY), 1 / (1 - label.mean() + TINY)) / 2
    weights, ridge = np.zeros(len(terms)), RIDGE * np.eye(len(terms))
    for round_ in range(ROUNDS):
        chance = (1 + np.tanh(weights @ terms / 2)) / 2
        trust = balance * ((np.abs(label - chance) < ASTRAY) | (round_ < TRUSTING_ROUNDS))
        curvature = (terms * (trust * chance * (1 - chance))) @ terms.T + ridge
        weights += np.linalg.solve(curvature, terms @ (trust * (label - chance)) - ridge @ weights)
    return weights[:-1]
