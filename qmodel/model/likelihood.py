"""How well each mode's flows explain each row.

A flow's equation is written for every row in finite differences, and what it leaves unexplained
is averaged over a few windows, each twice the last. Long windows see a slight difference between
two modes through the noise; short ones place a switch, and see a brief visit.
"""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from qmodel import viterbi
from qmodel.arrays import Bools, Floats, Ints
from qmodel.model.flow import Factor, Flow
from qmodel.model.model import Mode
from qmodel.trace.trace import Trace

SWITCH_PRICE = 10.0
"""Nats for a change of mode: odds of 20,000 to one, which noise alone seldom reaches."""
MOST_EVIDENCE = SWITCH_PRICE / 2
"""Nats that one window of a derivative can count against a mode, so that a jump buys no visit."""
TAILS = 4
"""The degrees of freedom of Student's t: the usual choice for robust regression."""
WINDOWS = 4
"""How many lengths of window are used."""
MOST_MISSING = 0.2
"""The share of a window that may be interpolated: less than one reading of a row's equation."""
BREAK = 1e6
"""A new episode counts as this many missing readings, so that no window reaches across it."""


def costs(trace: Trace, modes: Sequence[Mode], causal: bool = False) -> Floats:
    """Nats for each row and mode, from the quantities that have a flow in every mode.

    A row stands for the step that led to it. With `causal`, its costs use no later row.
    """
    total = np.zeros((len(modes), len(trace)))
    for name in modes[0].flows if modes else ():
        if all(name in mode.flows for mode in modes):
            flows = [mode.flows[name] for mode in modes]
            distinct = list(dict.fromkeys(flows))
            if name in trace.variables:
                each = _flow_costs(trace, name, distinct, causal)
                total += each[[distinct.index(flow) for flow in flows]]
    return total.T


def decode(costs: Floats, first: Bools, switch_price: float | Floats = SWITCH_PRICE) -> Ints:
    """The likeliest mode of each row, with hindsight."""
    return viterbi.decode(costs, first, switch_price)


def _flow_costs(trace: Trace, name: str, flows: Sequence[Flow], causal: bool) -> Floats:
    step, orders = mean_step(trace), np.array([flow.order for flow in flows])
    names = {name for flow in flows for name in flow.variables}
    values, missing = readings(trace, {name, *names})
    residuals = np.array([_residual(values, name, flow, step) for flow in flows])
    doubts = {order: doubt(missing, trace.first, order) for order in set(orders.tolist())}
    levels = not names and not orders.any()
    total = np.zeros(residuals.shape)
    windows = [round(flow.window / step) for flow in flows]
    for width in widths(max(windows), min(windows)):
        cost, known = np.empty(residuals.shape), np.ones(len(trace), bool)
        for order, doubted in doubts.items():
            some = np.flatnonzero(orders == order)
            lead = 0 if causal else span(order, width) // 2
            spreads = np.array([[spread_at(flows[each], width, step)] for each in some])
            cost[some] = surprise(smooth(residuals[some], order, width, lead), spreads)
            known &= smooth(doubted, order, width, lead, BREAK) <= MOST_MISSING
        total += (cost if levels else bounded(cost)) * (known / width)
    if not causal and orders.max() == 2:  # Its equation is centred on a row, not on a step.
        total[:, 1:] = (total[:, 1:] + total[:, :-1]) / 2
    if levels:  # Readings of a level that remember the last one tell less.
        memory = max(float(np.median([flow.memory for flow in flows])), 0)
        total *= (1 - memory) / (1 + memory)
    total[:, missing] = 0
    return total


def _residual(values: Mapping[str, Floats], name: str, flow: Flow, step: float) -> Floats:
    left = product(values, [Factor(name, flow.order)], flow.order, step)
    for term in flow.terms:
        left = left - term.weight * product(values, term.factors, flow.order, step)
    return left


def surprise(residuals: Floats, spreads: Floats) -> Floats:
    """Nats by Student's t, above those of no residual under the least of the spreads."""
    nats: Floats = (TAILS + 1) / 2 * np.log1p((residuals / spreads) ** 2 / TAILS)
    nats += np.log(spreads / spreads.min())
    return nats


def bounded(cost: Floats) -> Floats:
    """Costs for each mode and row, none far above the row's least."""
    return np.minimum(cost, cost.min(axis=0) + MOST_EVIDENCE)


def mean_step(trace: Trace) -> float:
    gaps = np.diff(trace.time)[~trace.first[1:]]
    return float(gaps.mean()) if gaps.any() else 1.0


def readings(trace: Trace, names: Iterable[str]) -> tuple[dict[str, Floats], Bools]:
    """The variables with their gaps interpolated, and the rows where any was missing."""
    values, missing = {}, np.zeros(len(trace), bool)
    for name in names:
        column = trace.variables.get(name, np.full(len(trace), np.nan)).astype(float)
        gaps = ~np.isfinite(column)
        if gaps.any():
            known = np.flatnonzero(~gaps)
            column[gaps] = (
                np.interp(np.flatnonzero(gaps), known, column[known]) if len(known) else 1
            )
        values[name], missing = column, missing | gaps
    return values, missing


def product(
    values: Mapping[str, Floats], factors: Iterable[Factor], order: int, step: float
) -> Floats:
    """A term of an equation of this order, from each row and the `order` rows before it."""
    result = np.ones(len(next(iter(values.values()))))
    for factor in factors:
        base = _stencil(values[factor.variable], factor.derivative, order) / step**factor.derivative
        for _ in range(abs(factor.power)):
            result *= base if factor.power > 0 else 1 / np.where(base, base, np.inf)
    return result


def _stencil(values: Floats, differences: int, order: int) -> Floats:
    """Differences, then means, of neighbours: every term is centred on the same instant."""
    for level in range(order):
        before = np.concatenate([values[:1], values[:-1]])
        values = values - before if level < differences else (values + before) / 2
    return values


def doubt(missing: Bools, breaks: Bools, order: int) -> Floats:
    """The share of each row's equation that rests on missing readings."""
    across = _stencil(breaks * BREAK, 0, order - 1) if order else 0
    return _stencil(missing.astype(float), 0, order) + across


def widths(longest: int, shortest: float) -> list[int]:
    """The windows, in rows, from short to long: `WINDOWS` of them, or more to reach `shortest`."""
    count = max(WINDOWS, 1 + round(math.log2(max(longest, 1) / max(shortest, 1))))
    return sorted({max(round(longest / 2**halved), 1) for halved in range(count)})


def span(order: int, width: int) -> int:
    """The rows from the first reading that a smoothed equation uses to its last."""
    return order + (order + 1) * (width - 1)


def smooth(values: Floats, order: int, width: int, lead: int, beyond: float = 0.0) -> Floats:
    """Running means along the last axis, taken `order` + 1 times, that end `lead` rows ahead.

    So a difference of readings becomes the same difference of their window means.
    """
    padding = (span(order, width) - order, lead)
    if not any(padding):
        return values
    rows = values.shape[-1]
    padded = np.full((*values.shape[:-1], rows + sum(padding)), beyond)
    padded[..., padding[0] : padding[0] + rows] = values
    for _ in range(order + 1 if width > 1 else 0):
        sums = np.cumsum(padded, axis=-1)
        padded = sums[..., width - 1 :].copy()
        padded[..., 1:] -= sums[..., :-width]
        padded /= width
    return padded[..., lead:]


def gain(order: int, width: float, step: float, memory: float = 0.0) -> float:
    """The standard deviation of a smoothed derivative of noise of 1.

    With `memory`, the noise has that correlation from row to row, and so have the windows' means.
    """
    variance = math.comb(2 * order, order) / width
    if 0 < memory < 1:
        kept = memory**width
        shared = memory * (1 - kept) / ((1 - memory) * width) ** 2
        variance *= (1 + memory) / (1 - memory) - 2 * shared * width
        for apart in range(1, order + 1):
            weight = 2 * (-1) ** apart * math.comb(2 * order, order + apart)
            variance += weight * shared * (1 - kept) * kept ** (apart - 1)
    return math.sqrt(max(variance, 0)) / (width * step) ** order


def spread_at(flow: Flow, width: int, step: float) -> float:
    """The flow's spread over another window: noise grows as it shortens, and misfit stays."""
    own, other = (
        flow.noise * gain(flow.order, rows, step, flow.memory)
        for rows in (max(flow.window / step, 1), width)
    )
    return math.sqrt(max(flow.spread**2 - own**2, 0) + other**2)
