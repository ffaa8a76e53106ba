"""The line or the distance that best parts two kinds of row, written as a definition."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from qmodel.arrays import Bools, Floats
from qmodel.regions.naming import number
from qmodel.trace.derived import quote

SLIGHT = 0.04
"""A term with less than this share of the greatest weight is left out."""


@dataclass(frozen=True)
class Shape:
    """A weighted sum of variables, or the length of a vector of such sums."""

    names: Sequence[str]
    means: Floats
    scales: Floats
    axes: Floats
    """A row for each sum: the weights of the standardised variables, and then a constant."""
    curved: bool

    def definition(self, precision: float) -> str:
        """With the shortest numbers that are off by at most this share of their scale."""
        sums = [self._sum(axis, precision) for axis in self.axes]
        if not self.curved:
            return sums[0][1]
        terms = []
        for weight, text, bare in sums:
            factor = number(weight / sums[0][0], precision * weight / sums[0][0])
            terms.append(text if factor == "1" else f"{factor}*{text if bare else f'({text})'}")
        return f"{'length' if len(terms) > 1 else 'abs'}({', '.join(terms)})"

    def _sum(self, axis: Floats, precision: float) -> tuple[float, str, bool]:
        """The weight of a sum's first variable, the sum over that weight, and if it is one name."""
        first, *others = np.flatnonzero(axis[:-1])
        weights = axis[:-1] / self.scales
        text = name = quote(self.names[first])
        constant = axis[-1] / weights[first] - self.means[first]
        for other in others:
            slope = weights[other] / weights[first]
            slope = float(number(slope, precision * abs(slope)))
            text += plus(slope, self.names[other])
            constant -= slope * self.means[other]
        constant = float(number(constant, precision * self.scales[first]))
        if self.curved and constant:
            text += f" {'-' if constant < 0 else '+'} {abs(constant):.15g}"
        return abs(weights[first]), text, text == name


def plus(slope: float, name: str) -> str:
    """A further term of a sum, such as ` - 0.6*c`."""
    factor = "" if abs(slope) == 1 else f"{abs(slope):.15g}*"
    return f" {'-' if slope < 0 else '+'} {factor}{quote(name)}"


def shapes(names: Sequence[str], table: Floats, label: Bools) -> Iterator[Shape]:
    """The best line through two of the table's rows, then the best distance in any of them."""
    means, scales = table.mean(1), table.std(1)
    table = (table - means[:, None]) / scales[:, None]
    for curved, axes in ((False, _line(table, label)), (True, _distance(table, label))):
        if np.count_nonzero(axes[:, :-1].any(0)) >= 2:
            yield Shape(names, means, scales, axes, curved)


def _line(table: Floats, label: Bools) -> Floats:
    pair = np.argsort(np.abs(_logistic(table, label)))[-2:]
    axis = np.zeros(len(table) + 1)
    axis[pair] = _logistic(table[pair], label)
    return np.asarray(axis * (np.abs(axis) > SLIGHT * np.abs(axis).max()))[None]


def _distance(table: Floats, label: Bools) -> Floats:
    """Fits a quadric, and completes its squares: each is one axis of a vector's length."""
    size = len(table)
    a, b = (places[:-1] for places in np.triu_indices(size + 1))
    table = np.vstack([table, np.ones(len(label))])
    terms, kept = table[a] * table[b], np.ones(len(a), bool)
    for _ in range(3):  # Fitted again without the slight terms, the rest come out exactly.
        form = np.zeros((size + 1, size + 1))
        form[a[kept], b[kept]] = _logistic(terms[kept], label)
        form = (form + form.T) / 2 * np.sign(np.trace(form))
        squares = np.diag(form)[:size]
        used = np.append(squares > SLIGHT * squares.max(), True)
        tied = form[a, b] ** 2 > SLIGHT * np.abs(form[a, a] * form[b, b])
        kept &= used[a] & used[b] & (tied | (b == size))
        if not kept.any():
            return np.zeros((0, size + 1))
    axes = []
    for place in range(size):
        if form[place, place] > max(SLIGHT * squares.max(), 0.1 * squares[place]):
            axis = form[place] / form[place, place] ** 0.5
            axis[:place] = 0
            form = form - np.outer(axis, axis)
            axes.append(axis)
    return np.reshape(axes, (-1, size + 1))


def _logistic(terms: Floats, label: Bools) -> Floats:
    """Each term's weight in a logistic regression, by Newton's method.

    Later rounds leave out the rows that are far on the wrong side, so stray labels do not tilt it.
    """
    terms = np.vstack([terms, np.ones(len(label))])
    weights, ridge = np.zeros(len(terms)), 1e-4 * np.eye(len(terms))
    for round_ in range(14):
        chance = 0.5 + 0.5 * np.tanh(weights @ terms / 2)
        trust = np.abs(label - chance) < (0.9 if round_ > 4 else 2)
        curvature = (terms * (trust * chance * (1 - chance))) @ terms.T + ridge
        weights += np.linalg.solve(curvature, terms @ (trust * (label - chance)) - ridge @ weights)
    return weights[:-1]
