"""Fit a law to some points of an equation, and measure how briefly laws describe them all."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qmodel.arrays import Bools, Floats, Ints, changes, latest, upcoming
from qmodel.learning.equation import Equation, degree
from qmodel.learning.noise import usual_size
from qmodel.learning.regression import select
from qmodel.model.flow import Flow, Term
from qmodel.model.likelihood import TAILS, bounded, surprise

LAW_PRICE, TERM_PRICE, TIMING_PRICE = 10.0, 4.0, 3.0
"""Nats to state a law; each weight and factor in it; and the window in which a switch comes."""
DETAIL = 0.001
"""The share of a derivative that is not worth a term: it is too little to show in a simulation."""
FITTED = 1500
"""The most points that one fit uses."""
FEWEST_WINDOWS, MOST_WINDOWS = 30, 300
"""The evidence for a term. A trial is granted the one. Misfit is systematic, so it has no more."""
BODY = 0.7
"""The share of a window's reach that holds all but a few hundredths of its weight."""
CLEAR_SHARE = 0.25
"""The share of a law's points that have to be clear of switches at the window it is fitted at."""
BULK, BULK_ERROR = 0.8, 1.2816
"""The quantile of the residuals' sizes that gives their spread, and its value for normal errors."""
MARGIN = 1.2
"""Noise is measured roughly, so a spread up to this many times it is no misfit."""


@dataclass(frozen=True, eq=False)
class Law:
    """A flow in the making."""

    equation: Equation
    terms: tuple[Term, ...]
    window: int
    """The place, among the equation's windows, of the one that it was fitted at."""
    core: Ints
    """The points that it was fitted to."""
    misfit: float
    """The spread that noise does not account for."""
    residuals: Floats
    """For each window and point."""

    @cached_property
    def spreads(self) -> Floats:
        """For each window."""
        spreads: Floats = np.hypot(self.equation.floors, self.misfit)
        return spreads

    @cached_property
    def exact(self) -> bool:
        """Whether it leaves little but noise."""
        sizes = np.minimum(np.abs(self.residuals[self.window, self.core]), self.equation.clip)
        return bool(usual_size(sizes) < MARGIN * self.equation.floors[self.window])

    @property
    def price(self) -> float:
        return LAW_PRICE + sum(TERM_PRICE * (1 + degree(term.factors)) for term in self.terms)

    def flow(self) -> Flow:
        equation, spread = self.equation, float(self.spreads[self.window])
        rows = equation.widths[self.window] * equation.stride
        window = equation.step * rows if rows > 1 else 0.0
        return Flow(equation.order, self.terms, spread, window, equation.memory, equation.noise)


def fit(equation: Equation, inside: Bools, trial: bool = False) -> Law | None:
    """A robust fit, at the longest window that enough of these points have to themselves."""
    points = np.arange(len(inside))
    depth = np.minimum(points - latest(~inside), upcoming(~inside) - points)
    margins = [BODY * equation.reach(width) + max(equation.order, 1) for width in equation.widths]
    clear = equation.known & (depth > np.array(margins)[:, None] * (not trial))
    counts = clear.sum(axis=1)
    if not counts[0]:
        return None
    window = int(np.flatnonzero(counts >= CLEAR_SHARE * counts[0])[-1])
    core = np.flatnonzero(clear[window])
    table = equation.tables[window][:, core[:: -(-len(core) // FITTED)]]
    windows = min(max(len(core) / equation.widths[window], FEWEST_WINDOWS * trial), MOST_WINDOWS)
    prices = TERM_PRICE * (1 + equation.degrees) / windows

    errors = np.abs(table[-1] - _quantile(table[-1], 0.5))
    spread = _quantile(errors, BULK)
    for power in (0.5, 1, 1):  # Huber's weights and then Student's, lest a transient be dropped.
        trust = (TAILS + (errors / max(spread, equation.floors[window])) ** 2) ** -power
        moments = (table * (trust / trust.sum())) @ table.T
        weights = select(moments, prices, DETAIL * equation.size, int(windows / 3) + 1)
        errors = np.abs(table[-1] - weights @ table[:-1])
        spread = _quantile(errors, BULK) / BULK_ERROR
    used = np.flatnonzero(weights)
    terms = tuple(Term(float(weights[at]), equation.terms[at]) for at in used)
    misfit = math.sqrt(max(spread**2 - (MARGIN * equation.noises[window]) ** 2, 0))
    residuals = np.array([each[-1] - weights[used] @ each[used] for each in equation.tables])
    return Law(equation, terms, window, core, misfit, residuals)


def costs(laws: Sequence[Law]) -> Floats:
    """Nats for each law and point, as `likelihood.costs` will give them."""
    spreads, total = np.array([law.spreads for law in laws]), np.zeros((len(laws), 1))
    for at, count in enumerate(_counts(laws[0].equation)):
        residuals = np.array([law.residuals[at] for law in laws])
        total = total + bounded(surprise(residuals, spreads[:, at, None])) * count
    return total


def errors(laws: Sequence[Law], labels: Ints) -> Floats:
    """The residual for each window and point, with the law changing where the label does."""
    equation = laws[0].equation
    left = np.array([law.residuals[0] for law in laws])[labels, np.arange(len(labels))]
    return np.array([equation.smooth(left, width) for width in equation.widths]) * equation.known


def length(laws: Sequence[Law], labels: Ints, given: bool = False) -> float:
    """The description length, in nats, of the laws, the points and, unless given, the labels."""
    equation, spreads = laws[0].equation, np.array([law.spreads for law in laws]).T
    counts, widening = _counts(equation), spreads / equation.floors[:, None]
    total = sum(law.price for law in laws)
    total += (surprise(errors(laws, labels) / spreads[:, labels], np.ones(1)) * counts).sum()
    each = np.log(widening)
    if not given:
        # A split of mere misfit narrows it too. As in a mixture, it has to pay for its labels.
        shares = np.maximum(np.bincount(labels, minlength=len(laws)), 1) / len(labels)
        each -= np.log(shares) * (1 - widening**-2)
        total += TIMING_PRICE * (changes(labels) & ~equation.first).sum()
    return float(total + (each * [np.bincount(labels, c, len(laws)) for c in counts]).sum())


def pool(
    equation: Equation, laws: Sequence[Law], labels: Ints, given: bool = False
) -> tuple[list[Law], Ints]:
    """Join each law with one of its two nearest, if that is as brief. Gives each label's law."""
    laws, place = list(laws), np.arange(len(laws))
    least = length(laws, labels, given) if len(laws) > 1 else 0
    for label in np.argsort(np.bincount(labels, minlength=len(laws))):
        own = place[label]
        distances = [np.abs(law.residuals[0, laws[own].core]).mean() for law in laws]
        for near in [at for at in np.argsort(distances) if at != own][:2]:
            joined = np.where(place == own, near, place)
            both = fit(equation, joined[labels] == near) or laws[near]
            fewer = [both if at == near else law for at, law in enumerate(laws) if at != own]
            joined -= joined > own
            if (shorter := length(fewer, joined[labels], given)) <= least:
                laws, place, least = fewer, joined, shorter
                break
    return laws, place


def unexplained(laws: Sequence[Law]) -> float:
    """The share of the derivative that the laws leave, away from switches and jumps."""
    left = whole = 0.0
    for law in laws:
        clip, target = law.equation.clip, law.equation.tables[law.window][-1]
        left += np.minimum(np.abs(law.residuals[law.window, law.core]), clip).sum()
        whole += np.minimum(np.abs(target[law.core]), clip).sum()
    return left / whole if whole else 1.0


def _counts(equation: Equation) -> Floats:
    """What each point counts for in each window, so that each window counts once."""
    counts: Floats = equation.known / np.array(equation.widths)[:, None]
    return counts


def _quantile(values: Floats, share: float) -> float:
    """Ten times as quick as numpy's, on few values."""
    place = round(share * (len(values) - 1))
    return float(np.partition(values, place)[place])
