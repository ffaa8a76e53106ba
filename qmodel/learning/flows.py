"""Fit a flow to each quantity in each mode."""

from collections.abc import Sequence

import numpy as np

from qmodel.arrays import Floats, Ints, grouped
from qmodel.learning.equation import Equation
from qmodel.learning.noise import find_jumps, view
from qmodel.learning.resets import fit_resets
from qmodel.model.flow import Flow, Term
from qmodel.model.likelihood import TAILS
from qmodel.trace.trace import Trace

__all__ = ["find_jumps", "fit_flows", "fit_resets"]

TOLERANCE = 0.001
"""The share of a derivative that is not worth a term: it is too little to show in a simulation."""
ORDERS = (1, 2, 3)
"""The derivatives that are tried."""
HIGHER = 0.5
"""A higher order has to leave less than this share of what a lower one left unexplained."""
LAWFUL = 0.25
"""The share of a derivative that a law may leave unexplained."""


def fit_flows(
    trace: Trace,
    travelling: Sequence[str],
    levels: Sequence[str],
    inputs: Sequence[str],
    mode: Ints,
) -> list[dict[str, Flow]]:
    """For each mode, the simplest flow of each quantity. Modes that agree on one share it."""
    flows = {name: _levels(trace.variables[name], mode) for name in levels}
    for name in travelling:
        others = [other for other in (*travelling, *inputs) if other != name]
        flows[name] = _equations(trace, name, others, mode)
    return [{name: each[at] for name, each in flows.items()} for at in range(mode.max() + 1)]


def _levels(values: Floats, mode: Ints) -> list[Flow]:
    known = np.isfinite(values)
    floor = TOLERANCE * (float(values[known].std()) if known.any() else 0) or TOLERANCE
    flows = []
    for some in grouped(mode[known], values[known], mode.max() + 1):
        some = some if len(some) else values[known] if known.any() else np.zeros(1)
        level = float(np.median(some))
        limit = TAILS * np.abs(some - level).mean()
        errors = np.clip(some - level, -limit, limit)
        variance = float(errors @ errors) / len(some) + floor**2
        memory = float(errors[1:] @ errors[:-1]) / len(some) / variance
        flows.append(Flow(0, (Term(level),), variance**0.5, memory=memory))
    return flows


def _equations(trace: Trace, name: str, others: Sequence[str], mode: Ints) -> list[Flow]:
    best: list[Flow] = []
    least = np.inf
    for order in ORDERS:
        seen = view(trace, name, order)
        if best and not seen.shows:
            break
        equation = Equation(trace, name, others, order, seen, TOLERANCE, mode)
        labels = mode[equation.rows]
        fits = [equation.fit(labels == each) for each in range(mode.max() + 1)]
        laws = [law for law in fits if law]
        if not laws:
            break
        place = np.maximum(np.cumsum([law is not None for law in fits]) - 1, 0)
        laws, pooled = equation.pool(laws, place[labels])
        left = equation.unexplained(laws)
        if not best or left < min(HIGHER * least, LAWFUL):
            flows = [equation.flow(law) for law in laws]
            best, least = [flows[each] for each in pooled[place]], left
            if all(map(equation.exact, laws)):
                break
    return best or [Flow(1, (), 1.0)] * (mode.max() + 1)
