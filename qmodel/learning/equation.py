"""One derivative of one quantity, set against the terms that might explain it."""

import copy
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from qmodel.arrays import Floats, Ints, changes, grouped
from qmodel.learning.noise import USUAL, View, jumps, roughness, usual_size, view
from qmodel.model import likelihood
from qmodel.model.flow import Factor
from qmodel.trace.sample import take
from qmodel.trace.trace import Trace

HIGHEST_ORDER = 4
"""That of two masses on springs, of which one is seen."""
POINTS = 20_000
"""The most instants at which an equation is written."""
STRETCHES = 40
"""The pieces in which they are taken from a long trace."""
CANDIDATES = 70
"""The most terms to choose from: all products of two among nine variables, or three among five."""
TOLERANCE = 0.01
"""The share of a derivative's usual size that is not worth a mode."""


class Equation:
    """The equation at a sample of instants, its points, each smoothed over a few windows.

    A table has a line for each term, then one for the derivative, and a column for each point.
    """

    def __init__(
        self, trace: Trace, name: str, others: Sequence[str], order: int, seen: View, strata: Ints
    ):
        self.name, self.order, self.noise, self.memory = name, order, seen.noise, seen.memory
        self.step = step = likelihood.mean_step(trace)
        self.stride = stride = likelihood.widths(seen.longest, seen.shortest)[0]
        self.widths = sorted({1, *likelihood.widths(round(seen.longest / stride), 1)})

        rows = stretches(strata, POINTS * stride)
        needed = {each: trace.variables[each] for each in (name, *others)}
        trace = take(replace(trace, variables=needed), rows)
        values, missing = likelihood.readings(trace, needed)
        self.rows, self.first = rows[::stride], changes(trace.episode[::stride])
        self.terms = sorted(_terms(values, name, others, order), key=degree)
        self.degrees = np.array([degree(term) for term in self.terms])

        breaks = trace.first | jumps(values[name], trace.first, seen.noise, order)
        for other in others:  # Its reset may move this quantity too, by too little to see.
            breaks |= jumps(values[other], trace.first, roughness(values[other]))
        doubt = likelihood.doubt(missing, breaks, order)
        lead, sound = likelihood.span(order, stride) // 2, doubt <= 1
        columns = (
            likelihood.product(values, term, order, step) * sound
            for term in (*self.terms, [Factor(name, order)])
        )
        table = np.array([likelihood.smooth(c, order, stride, lead)[::stride] for c in columns])
        doubt = likelihood.smooth(doubt, order, stride, lead, likelihood.BREAK)[::stride]
        self.tables = [self.smooth(table, width) for width in self.widths]
        doubts = np.array([self.smooth(doubt, width, likelihood.BREAK) for width in self.widths])
        self.known = doubts <= likelihood.MOST_MISSING

        sizes = np.abs(self.tables[-1][-1, self.known[-1]])
        sizes = sizes[sizes > 0] if sizes.any() else np.ones(1)
        self.size, self.clip = usual_size(sizes), float(np.quantile(sizes, USUAL))
        gains = [likelihood.gain(order, width * stride, step, seen.memory) for width in self.widths]
        self.noises = seen.noise * np.array(gains)
        self.floors = np.hypot(self.noises, TOLERANCE * self.size)

    def up_to(self, highest: float) -> "Equation":
        """With no terms of a higher degree."""
        kept = np.count_nonzero(self.degrees <= highest)
        simple = copy.copy(self)
        simple.terms, simple.degrees = self.terms[:kept], self.degrees[:kept]
        simple.tables = [table[[*range(kept), -1]] for table in self.tables]
        return simple

    def reach(self, width: int) -> int:
        """The points that a window of this width takes in on either side."""
        return (self.order + 1) * (width - 1) // 2

    def smooth(self, values: Floats, width: int, beyond: float = 0.0) -> Floats:
        return likelihood.smooth(values, self.order, width, self.reach(width), beyond)


def equations(trace: Trace, name: str, others: Sequence[str], strata: Ints) -> Iterator[Equation]:
    """That of the first order, and those of the higher ones that show through the noise."""
    known = np.isfinite(trace.variables[name])
    most = likelihood.MOST_MISSING * known.sum()
    others = [each for each in others if np.isnan(trace.variables[each][known]).sum() <= most]
    for order in range(1, HIGHEST_ORDER + 1):
        seen = view(trace, name, order)
        if order > 1 and not seen.shows:
            return
        yield Equation(trace, name, others, order, seen, strata)


def degree(term: Sequence[Factor]) -> int:
    """A division counts as one factor more."""
    return sum(factor.power if factor.power > 0 else 1 - factor.power for factor in term)


def stretches(strata: Ints, rows: int) -> Ints:
    """About this many rows, in stretches that are spread over each stratum."""
    if len(strata) <= rows:
        return np.arange(len(strata))
    stretch = np.arange(len(strata)) // (rows // STRETCHES)
    each = [some[changes(some)] for some in grouped(strata, stretch) if len(some)]
    count = max(STRETCHES // len(each), 2)
    chosen = [some[np.linspace(0, len(some) - 1, count).astype(int)] for some in each]
    return np.flatnonzero(np.isin(stretch, np.concatenate(chosen)))


def _terms(
    values: Mapping[str, Floats], name: str, others: Sequence[str], order: int
) -> list[tuple[Factor, ...]]:
    """A constant, the variables and their lower derivatives, then products while there is room."""
    if not order:
        return [(Factor(other),) for other in others]
    names = [name, *others]
    terms: list[tuple[Factor, ...]] = [(), *((Factor(each),) for each in names)]
    terms += [(Factor(name, power=power),) for power in (2, 3, 5)]  # 5 is for a sine.
    if values[name].min() > 0 or values[name].max() < 0:
        terms.append((Factor(name, power=-1),))
    if order > 1:
        terms += [(Factor(name, lower),) for lower in range(1, order)]
        terms += [(Factor(each, 1),) for each in others]
        terms += [(Factor(name, power=power), Factor(name, 1)) for power in (1, 2)]
    for count in (2, 3):
        products = map(Counter, combinations_with_replacement(names, count))
        more = [tuple(Factor(n, power=p) for n, p in each.items()) for each in products]
        if len(wider := list(dict.fromkeys(terms + more))) > CANDIDATES:
            break
        terms = wider
    return terms
