"""A quantity that has no law of its own, but is one of a few multiples of another."""

from collections.abc import Sequence

import numpy as np

from qmodel.arrays import Ints
from qmodel.learning.equation import POINTS, TOLERANCE, Equation
from qmodel.learning.laws import Law, unexplained
from qmodel.learning.noise import View, view
from qmodel.learning.switching import BETTER, CRISP, Switching, start
from qmodel.trace.sample import excerpt
from qmodel.trace.trace import Trace

STEADY_RATIO = 0.3
"""The share of a quantity's changes that its ratio to another has to halve, to be worth a look."""


def proportion(trace: Trace, name: str, others: Sequence[str], strata: Ints) -> Equation | None:
    """The quantity as a multiple of another, if their ratio is often much steadier than it is.

    Of two such quantities, the multiple is the one that is more often zero.
    """
    if (seen := view(trace, name, 1)).shows and not seen.swings:
        return None
    columns = excerpt(trace, POINTS).variables
    for other in others:
        ours, theirs = columns[name], columns[other]
        if (np.sum(ours == 0), name) > (np.sum(theirs == 0), other):
            with np.errstate(all="ignore"):
                own, ratio = (np.abs(np.diff(np.log(each))) for each in (ours, ours / theirs))
                moving = np.isfinite(own + ratio) & (own > 0)
            if np.sum(ratio[moving] < own[moving] / 2) > STEADY_RATIO * moving.sum():
                return Equation(trace, name, [other], 0, View(0.0, 1, 1, True), strata)
    return None


def find_ratios(trace: Trace, name: str, others: Sequence[str]) -> Switching | None:
    """The quantity as one of several crisp multiples of another, as in a gearbox."""
    equation = proportion(trace, name, others, np.zeros(len(trace), int))
    found = start(equation, [_peaks(equation)]) if equation else None
    return found if found and are_gears(found.laws) else None


def are_gears(laws: Sequence[Law]) -> bool:
    return sum(unexplained([law]) < CRISP for law in laws) > 1


def _peaks(equation: Equation) -> Ints:
    """A label for each of the commonest ratios, one for zero, and one for all the rest."""
    base, multiple = equation.tables[0]
    positive = (base > 0) & (CRISP * multiple > equation.floors[0])  # Or no ratio could be crisp.
    logs = np.log(multiple[positive] / base[positive])
    bins = ((logs - logs.min(initial=0)) / CRISP).astype(int) + 1
    counts = np.bincount(bins, minlength=bins.max(initial=0) + 3)
    beside, valley = (np.maximum(np.roll(counts, by), np.roll(counts, -by)) for by in (1, 2))
    peak = (counts >= beside) & (BETTER * counts > valley) & (counts > TOLERANCE * len(bins))
    place = np.where(peak, 1 + np.cumsum(peak), 0)
    labels: Ints = (multiple == 0).astype(int)
    labels[positive] = place[bins]
    return labels
