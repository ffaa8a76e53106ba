"""What the other sensors say of each one: a linear relation for its value, and one for its rate.

The terms are chosen one at a time, by forward selection. Each relation is then tried on every part
of the log with weights from the other parts.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from qmodel.arrays import Floats, changes
from qmodel.model.flow import Factor, Flow, Term
from qmodel.monitoring.alarms import Rows
from qmodel.monitoring.residuals import WINDOW, centred

FOLDS = 4
_MOST_TERMS = 12
_MOST_SWITCHES = 8
"""Whose tables are kept at one time."""
_WORTH, _WORTH_IN_ROWS = 0.02, 100
"""A term must explain this share of what is left, and as much as so many rows have of it."""
_TIGHT = 0.5
"""A relation must leave no more than this share of the variance."""
_ACCURACY = 1e-3
"""No sensor is trusted to a smaller share of its reading, so no relation leans on last digits."""
_ROWS_A_TERM = 30
_MOST_VARIABLES = 200
_MOST_CELLS = 1_000_000
_NEARLY_ALWAYS = 0.95
_CROSSINGS = 12
"""A series that crosses its range less often has shown no level that it returns to."""


class Fit(NamedTuple):
    variable: str
    flow: Flow
    held_out: Floats
    """The residual of each row, by weights that were fitted without it."""


def crossings(values: Floats) -> int:
    """How often the values pass from the lowest third of their range to the highest, or back."""
    values = values[np.isfinite(values)]
    if not len(values):
        return 0
    if len(values) >= WINDOW**2:  # Where a slow swing leads, the noise on it crosses nothing.
        means = values[: len(values) // WINDOW * WINDOW].reshape(-1, WINDOW).mean(axis=1)
        values = means if means.var() > values.var() / 2 else values
    low, high = np.quantile(values[:: len(values) // 5000 + 1], [0.05, 0.95])
    if low == high:
        low, high = values.min(), values.max()
    third = (high - low) / 3
    outer = values[(values < low + third) | (values > high - third)]
    return max(int(np.count_nonzero(changes(outer > low + third))) - 1, 0)


def wanders(values: Floats) -> bool:
    """Two series that wander seem related by chance (Granger and Newbold, 1974)."""
    return crossings(values) < (2 if rests(values) else _CROSSINGS)


def rests(values: Floats) -> bool:
    """Whether it has one value nearly always, as a pump that stands by."""
    some = values[:: len(values) // 5000 + 1]
    return bool(np.mean(some == np.sort(some)[len(some) // 2]) > _NEARLY_ALWAYS)


def relations(
    rows: Rows, lines: Mapping[str, int], names: Sequence[str], alone: Sequence[str]
) -> Iterator[Fit]:
    """The relations among the named variables, and a level or a rate for those that are `alone`."""
    values = rows.values[[lines[name] for name in names]]
    waits = np.where(rows.wait > 0, rows.wait, np.nan)
    padded = np.hstack([values[:, :1], values])
    means, rates = centred(padded, np.append(np.nan, waits), 1)
    means[:, np.isnan(waits)] = np.nan
    steady = [not wanders(line) for line in values]
    # Of mere noise, the rate says nothing that the level does not; nor of a tight relation.
    moves = np.nan_to_num(np.diff(padded) ** 2).mean(axis=1)
    smooth = moves < (variances := np.nanvar(values, axis=1))
    # Where noise is much of what a variable does, its modes may follow a fault and hide it.
    noisy = moves > variances / 4
    # A switch may explain a quantity, but it has no residual to add up.
    varied = [
        np.nanmin(line) != 0 or np.any((line > 0) & (line < np.nanmax(line))) for line in values
    ]
    for line, name in enumerate(names):
        judged = (
            (varied[line] or rests(values[line])) if name in alone else varied[line] & noisy[line]
        )
        if steady[line] and judged:
            yield _constant(name, 0, values[line])
        elif name in alone and varied[line] and np.isfinite(rates[line]).any():
            yield _constant(name, 1, rates[line])

    some = [n for n, line in enumerate(values) if np.isfinite(line).mean() > 0.5]
    some = some[:_MOST_VARIABLES]
    if len(some) < 2 or not np.isfinite(waits).any():
        return
    errors = _ACCURACY * np.nanmax(np.abs(values), axis=1)
    usable = [line for line in some if steady[line]]
    switches = {names[line] for line in usable if not varied[line]}
    for fit in _levels(values[usable], [names[n] for n in usable], errors[usable], switches):
        line = names.index(fit.variable)
        smooth[line] &= np.nanmean(fit.held_out**2) > moves[line] / 10
        yield fit
    factors = [*((Factor(names[n], 1),) for n in some), *((Factor(names[n]),) for n in usable)]
    errors = np.append(errors[some] / np.nanmedian(waits) / 10, errors[usable])
    paces = _Table(np.vstack([rates[some], means[usable]]), factors, errors)
    for place, line in enumerate(some):
        if smooth[line] and varied[line]:
            yield from paces.explain(place, 1)


def _levels(values: Floats, names: list[str], errors: Floats, switches: set[str]) -> Iterator[Fit]:
    """A relation may change with the switch that says most, as a pump's pressure does."""
    plain: list[tuple[Factor, ...]] = [(Factor(name),) for name in names]
    table = _Table(values, plain, errors)

    @lru_cache(_MOST_SWITCHES)
    def switched(switch: str) -> _Table:
        on = values[names.index(switch)]
        products = [(*each, Factor(switch)) for each in plain]
        both = np.append(errors, errors * np.nanmax(on))
        return _Table(np.vstack([values, values * on]), plain + products, both)

    for place in (place for place, name in enumerate(names) if name not in switches):
        for fit in table.explain(place, 0):
            used = fit.flow.variables
            switch = next((name for name in used if name in switches), None)
            fits = [fit, *(switched(switch).explain(place, 0) if switch else ())]
            yield min(fits, key=lambda each: float(np.nanmean(each.held_out**2)))


def _constant(name: str, order: int, values: Floats) -> Fit:
    known = np.isfinite(values)
    fold = np.arange(len(values)) * FOLDS // len(values)
    sums, counts = (np.bincount(fold[known], each, FOLDS) for each in (values[known], None))
    others = (sums.sum() - sums) / np.maximum(counts.sum() - counts, 1)
    flow = Flow(order, (Term(float(sums.sum() / counts.sum())),), 1.0)
    return Fit(name, flow, values - others[fold])


class _Table:
    """Series, scaled, with the sums of their products in each part of the log."""

    def __init__(
        self, series: Floats, factors: Sequence[tuple[Factor, ...]], errors: Floats
    ) -> None:
        self._factors, known = factors, np.isfinite(series)
        counts = np.maximum(known.sum(axis=1, keepdims=True), 1)
        self._means = np.where(known, series, 0).sum(axis=1, keepdims=True) / counts
        centre = np.where(known, series - self._means, 0)
        self._scales = np.sqrt((centre**2).sum(axis=1, keepdims=True) / counts)
        self._scales[self._scales == 0] = 1
        self._series = np.where(known, centre / self._scales, np.nan)
        self._parts = np.array_split(np.arange(series.shape[1]), FOLDS)
        stride = series.size // _MOST_CELLS + 1
        samples = [self._series[:, part[::stride]] for part in self._parts]
        whole = [each[:, np.isfinite(each).all(axis=0)] for each in samples]
        if 2 * sum(each.size for each in whole) < sum(each.size for each in samples):
            whole = [np.nan_to_num(each) for each in samples]
        self._rows = sum(each.shape[1] for each in whole)
        ridge = np.diag((errors / self._scales[:, 0]) ** 2 + 1e-9)
        self._sums = np.array([each @ each.T + ridge * (each.shape[1] + 1) for each in whole])

    def explain(self, target: int, order: int) -> Iterator[Fit]:
        name, total = self._factors[target][0].variable, self._sums.sum(axis=0)
        allowed = np.array([factors[0].variable != name for factors in self._factors])
        chosen: list[int] = []
        left, with_target, basis = total.diagonal().copy(), total[target].copy(), list[Floats]()
        while len(chosen) < min(_MOST_TERMS, self._rows // _ROWS_A_TERM):
            gains = np.where(allowed & (left > 1e-9 * self._rows), with_target**2 / left, 0)
            best = int(gains.argmax())
            if not gains[best] > max(_WORTH, _WORTH_IN_ROWS / self._rows) * left[target]:
                break
            basis.append((total[best] - sum(b * b[best] for b in basis)) / np.sqrt(left[best]))
            left, with_target = left - basis[-1] ** 2, with_target - basis[-1] * basis[-1][target]
            chosen.append(best)
            allowed[best] = False
        if not chosen:
            return

        def weights(sums: Floats) -> Floats:
            return np.linalg.solve(sums[np.ix_(chosen, chosen)], sums[chosen, target])

        held_out, others = self._series[target].copy(), self._series[chosen]
        for part, sums in zip(self._parts, self._sums, strict=True):
            held_out[part] -= weights(total - sums) @ others[:, part]
        if wanders(held_out) or not np.nanmean(held_out**2) < _TIGHT:
            return
        slopes = weights(total) * self._scales[target] / self._scales[chosen, 0]
        terms = [Term(float(w), self._factors[n]) for n, w in zip(chosen, slopes, strict=True)]
        constant = Term(float(self._means[target, 0] - slopes @ self._means[chosen, 0]))
        yield Fit(name, Flow(order, (constant, *terms), 1.0), held_out * self._scales[target])
