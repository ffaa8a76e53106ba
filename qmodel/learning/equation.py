"""One derivative of one quantity, set against the terms that might explain it."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from qmodel.arrays import Bools, Floats, Ints, changes, grouped, latest, upcoming
from qmodel.learning.noise import USUAL, View, jumps, usual_size
from qmodel.learning.regression import select
from qmodel.model import likelihood as lk
from qmodel.model.flow import Factor, Flow, Term
from qmodel.trace.sample import take
from qmodel.trace.trace import Trace

POINTS = 20_000
"""The most instants at which an equation is written."""
STRETCHES = 40
"""The pieces in which they are taken from a long trace."""
FITTED = 1500
"""The most of them that one fit uses."""
CANDIDATES = 70
"""The most terms to choose from: all products of two among nine variables, or three among five."""
TERM_PRICE = 5.0
"""Nats for each factor of a term, and for its weight."""
MOST_WINDOWS = 100
"""Misfit is systematic, so more windows than this are no more evidence for a term."""
REWEIGHTINGS = 3
"""Rounds of a robust fit."""
BULK, BULK_ERROR = 0.8, 1.2816
"""The quantile of the residuals' sizes that gives their spread, and its value for normal errors."""


@dataclass(frozen=True, eq=False)
class Law:
    """A flow in the making."""

    weights: Floats
    window: int
    """The place, among the equation's windows, of the one that it was fitted at."""
    misfit: float
    """The spread that noise does not account for."""
    residuals: Floats
    """For each window and point."""
    core: Ints
    """The points that it was fitted to."""


class Equation:
    """The equation at a sample of instants, its points, each smoothed over a few windows."""

    def __init__(
        self,
        trace: Trace,
        name: str,
        others: Sequence[str],
        order: int,
        view: View,
        tolerance: float,
        strata: Ints,
    ):
        """`tolerance` is the share of the derivative's usual size that is not worth explaining."""
        self.name, self.order, self.noise, self.step = name, order, view.noise, lk.mean_step(trace)
        self.stride = stride = max(view.width // 2 ** (lk.WINDOWS - 1), 1)
        self.widths = lk.widths(round(view.width / stride))
        rows = _sample(strata, POINTS * stride)
        trace = take(
            replace(trace, variables={n: trace.variables[n] for n in {name, *others}}), rows
        )
        values, missing = lk.readings(trace, trace.variables)
        self.terms = _terms(values, name, others, order)
        self.prices = TERM_PRICE * np.array([1 + sum(map(_size, term)) for term in self.terms])
        columns = [*self.terms, (Factor(name, order),)]
        table = np.array([lk.product(values, term, order, self.step) for term in columns])
        doubt = lk.doubt(missing, trace.first | jumps(values[name], trace.first, view.noise), order)
        table[:, doubt > 1] = 0
        lead = lk.span(order, stride) // 2
        table = lk.smooth(table, order, stride, lead)[:, ::stride]
        doubt = lk.smooth(doubt, order, stride, lead, lk.BREAK)[::stride]

        self.rows, self.first = rows[::stride], changes(trace.episode[::stride])
        self.tables = [self.smooth(table, width) for width in self.widths]
        self.known = (
            np.array([self.smooth(doubt, w, lk.BREAK) for w in self.widths]) <= lk.MOST_MISSING
        )
        self.noises = np.array(
            [view.noise * lk.gain(order, w * stride, self.step) for w in self.widths]
        )
        sizes = np.abs(self.tables[-1][-1, self.known[-1]])
        sizes = sizes[sizes > 0] if sizes.any() else np.ones(1)
        self.clip, self.floor = float(np.quantile(sizes, USUAL)), tolerance * usual_size(sizes)
        self.floors = np.hypot(self.noises, self.floor)

    def reach(self, width: int) -> int:
        """The points that a window of this width takes in on either side."""
        return (self.order + 1) * (width - 1) // 2

    def smooth(self, values: Floats, width: int, beyond: float = 0.0) -> Floats:
        return lk.smooth(values, self.order, width, self.reach(width), beyond)

    def fit(self, inside: Bools) -> Law | None:
        """A robust fit, at the longest window that keeps half of these points clear of others."""
        points = np.arange(len(inside))
        depth = np.minimum(points - latest(~inside), upcoming(~inside) - points)
        cores = [
            np.flatnonzero(known & (depth > self.reach(width) + self.order))
            for known, width in zip(self.known, self.widths, strict=True)
        ]
        if not len(cores[0]):
            return None
        window = max(at for at, core in enumerate(cores) if 2 * len(core) >= len(cores[0]))
        core = cores[window]
        table = self.tables[window][:, core[:: -(-len(core) // FITTED)]]
        floor = self.floors[window]
        prices = self.prices / min(len(core) / self.widths[window], MOST_WINDOWS)

        errors = table[-1] - _quantile(table[-1], 0.5)
        spread = _quantile(np.abs(errors), USUAL) / 2
        for _ in range(REWEIGHTINGS):
            trust = 1 / (lk.TAILS + (errors / max(spread, floor)) ** 2) ** 2
            weights = select((table * (trust / trust.sum())) @ table.T, prices, self.floor)
            errors = table[-1] - weights @ table[:-1]
            spread = _quantile(np.abs(errors), BULK) / BULK_ERROR
        used = np.flatnonzero(weights)
        residuals = np.array([each[-1] - weights[used] @ each[used] for each in self.tables])
        misfit = math.sqrt(max(spread**2 - self.noises[window] ** 2, 0))
        return Law(weights, window, misfit, residuals, core)

    def spreads(self, law: Law) -> Floats:
        """For each window."""
        return np.hypot(self.floors, law.misfit)

    def costs(self, laws: Sequence[Law]) -> Floats:
        """Nats for each law and point, as `likelihood.costs` will give them."""
        spreads = np.array([self.spreads(law) for law in laws])
        total = np.zeros((len(laws), len(self.rows)))
        for at, width in enumerate(self.widths):
            cost = lk.surprise(np.array([law.residuals[at] for law in laws]), spreads[:, at, None])
            total += lk.bounded(cost) * (self.known[at] / width)
        return total

    def errors(self, laws: Sequence[Law], labels: Ints) -> Floats:
        """The residual for each window and point, with the law changing where the label does."""
        left = np.array([law.residuals[0] for law in laws])[labels, np.arange(len(labels))]
        return np.array([self.smooth(left, width) for width in self.widths]) * self.known

    def length(self, laws: Sequence[Law], labels: Ints) -> float:
        """The description length, in nats, of the points, their labels and the laws."""
        spreads = np.array([self.spreads(law) for law in laws]).T
        weights = self.known / np.array(self.widths)[:, None]
        scaled = self.errors(laws, labels) / spreads[:, labels]
        total = (lk.surprise(scaled, np.ones(1)) * weights).sum()
        # A split of mere misfit narrows it too. As in a mixture, it has to pay for its labels.
        shares = np.maximum(np.bincount(labels, minlength=len(laws)), 1) / len(labels)
        widening = spreads / self.floors[:, None]
        each = np.log(widening) - np.log(shares) * (1 - widening**-2)
        total += (each[:, labels] * weights).sum()
        total += lk.SWITCH_PRICE * (changes(labels) & ~self.first).sum()
        return float(
            total + sum(lk.SWITCH_PRICE + self.prices @ (law.weights != 0) for law in laws)
        )

    def pool(self, laws: Sequence[Law], labels: Ints) -> tuple[list[Law], Ints]:
        """Join the labels that one law explains as briefly. Gives the laws, and each label's."""
        laws, place = list(laws), np.arange(len(laws))
        least, sizes = self.length(laws, labels), np.bincount(labels, minlength=len(laws))
        for label in np.argsort(sizes):
            if len(laws) == 1:
                break
            own = place[label]
            distances = [np.abs(law.residuals[0, laws[own].core]).mean() for law in laws]
            near = np.argmin(np.where(np.arange(len(laws)) == own, np.inf, distances))
            joined = np.where(place == own, near, place)
            if law := self.fit(joined[labels] == near):
                fewer = [law if at == near else old for at, old in enumerate(laws) if at != own]
                joined -= joined > own
                if (length := self.length(fewer, joined[labels])) <= least:
                    laws, place, least = fewer, joined, length
        return laws, place

    def unexplained(self, laws: Sequence[Law]) -> float:
        """The share of the derivative that the laws leave, away from switches and jumps."""
        left = whole = 0.0
        for law in laws:
            left += np.minimum(np.abs(law.residuals[law.window, law.core]), self.clip).sum()
            whole += np.minimum(np.abs(self.tables[law.window][-1, law.core]), self.clip).sum()
        return left / whole if whole else 0.0

    def exact(self, law: Law) -> bool:
        """Whether it leaves little but noise."""
        errors = np.minimum(np.abs(law.residuals[law.window, law.core]), self.clip)
        return bool(usual_size(errors) < 1.2 * self.floors[law.window])

    def flow(self, law: Law) -> Flow:
        width, spread = self.widths[law.window], float(self.spreads(law)[law.window])
        errors = np.clip(law.residuals[law.window] / spread, -lk.TAILS, lk.TAILS)
        pairs = law.core[np.isin(law.core + width, law.core)]
        memory = (
            errors[pairs]
            @ errors[pairs + width]
            / max(errors[pairs] @ errors[pairs], len(pairs), 1)
        )
        terms = tuple(Term(float(w), t) for w, t in zip(law.weights, self.terms, strict=True) if w)
        window = width * self.stride * self.step if width * self.stride > 1 else 0.0
        return Flow(self.order, terms, spread, window, float(memory), self.noise)


def _terms(
    values: Mapping[str, Floats], name: str, others: Sequence[str], order: int
) -> list[tuple[Factor, ...]]:
    """A constant, the variables and their lower derivatives, then products while there is room."""
    names = [name, *others]
    terms: list[tuple[Factor, ...]] = [(), *((Factor(each),) for each in names)]
    terms += [(Factor(name, lower),) for lower in range(1, order)]
    terms += [(Factor(name, power=power),) for power in (2, 3)]
    if values[name].min() > 0 or values[name].max() < 0:
        terms.append((Factor(name, power=-1),))
    if order > 1:
        terms += [(Factor(each, 1),) for each in others]
        terms += [(Factor(name, power=power), Factor(name, 1)) for power in (1, 2)]
    for degree in (2, 3):
        products = map(Counter, combinations_with_replacement(names, degree))
        more = [tuple(Factor(n, power=p) for n, p in each.items()) for each in products]
        if len(wider := list(dict.fromkeys(terms + more))) > CANDIDATES:
            break
        terms = wider
    return terms


def _size(factor: Factor) -> int:
    return factor.power if factor.power > 0 else 1 - factor.power


def _sample(strata: Ints, rows: int) -> Ints:
    """About this many rows, in stretches that are spread over each stratum."""
    if len(strata) <= rows:
        return np.arange(len(strata))
    stretch = np.arange(len(strata)) // (rows // STRETCHES)
    each = [some[changes(some)] for some in grouped(strata, stretch) if len(some)]
    count = max(STRETCHES // len(each), 2)
    chosen = [some[np.linspace(0, len(some) - 1, count).astype(int)] for some in each]
    return np.flatnonzero(np.isin(stretch, np.concatenate(chosen)))


def _quantile(values: Floats, share: float) -> float:
    """Ten times as quick as numpy's, on few values."""
    place = round(share * (len(values) - 1))
    return float(np.partition(values, place)[place])
