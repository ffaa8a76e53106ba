"""Fit a flow to each quantity in each mode."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qmodel.arrays import Bools, Floats, Ints, grouped
from qmodel.learning.equation import TOLERANCE, Equation, equations
from qmodel.learning.laws import DETAIL, Law, fit, pool, unexplained
from qmodel.learning.noise import JUMP, find_jumps, view
from qmodel.learning.ratios import are_gears, proportion
from qmodel.learning.resets import fit_resets
from qmodel.learning.switching import BETTER, CRISP, LAWFUL
from qmodel.model.flow import Flow, Term
from qmodel.model.likelihood import TAILS, gain, mean_step
from qmodel.trace.trace import Trace

__all__ = ["find_jumps", "fit_flows", "fit_resets"]

DWELLS = 0.1
"""The share of a mode's rows that has to be at one value, and off it, for that to be a limit."""


@dataclass(frozen=True)
class _Fit:
    laws: list[Law | None]
    """For each mode, unless it has too few rows."""
    order: int

    @property
    def distinct(self) -> list[Law]:
        return [law for law in dict.fromkeys(self.laws) if law]

    @cached_property
    def unexplained(self) -> float:
        return unexplained(self.distinct)

    @cached_property
    def exact(self) -> bool:
        return bool(self.distinct) and all(law.exact for law in self.distinct)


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
        laws = fit_laws(trace, name, [n for n in (*travelling, *inputs) if n != name], mode)
        made = {law: law.flow() for law in set(laws) if law}
        flows[name] = [
            made[law] if law else _rough_rate(trace, name, np.flatnonzero(mode == at))
            for at, law in enumerate(laws)
        ]
    # What another quantity is a multiple of has no law, so it says nothing of the mode.
    multiples = [flow for each in flows.values() for flow in each if not flow.order]
    bases = {name for flow in multiples for name in flow.variables}
    for name in bases.intersection(travelling):
        flows[name] = [fit_flows(trace, [name], (), (), 0 * mode)[0][name]] * (mode.max() + 1)
    return [{name: each[at] for name, each in flows.items()} for at in range(mode.max() + 1)]


def fit_laws(trace: Trace, name: str, others: Sequence[str], mode: Ints) -> list[Law | None]:
    """For each mode, a law of the simplest kind that is not much worse than a richer one."""
    seen, modes = view(trace, name, 1), mode.max() + 1
    if ratio := proportion(trace, name, others, mode):
        multiples = _pooled(_fit(ratio, mode), mode)
        if not seen.shows or are_gears(multiples.distinct):
            return multiples.laws
    best = _simplest(trace, name, others, mode)
    if not best.exact and (held := _held(trace.variables[name], mode, seen.noise)).any():
        moving = _simplest(trace, name, others, np.where(held, modes, mode))
        best = moving if moving.unexplained < best.unexplained else best
    return best.laws[:modes]


def _simplest(trace: Trace, name: str, others: Sequence[str], mode: Ints) -> _Fit:
    """Try rates, linear equations and polynomial ones, then the same at each higher order."""
    rates = best = None
    for equation in equations(trace, name, others, mode):
        for highest in (0, 1, np.inf):
            found = _fit(equation.up_to(highest), mode)
            if not best or _supersedes(
                found, best, highest
            ):  # Pooling is slow, and fits no better.
                found = _pooled(found, mode)
                best = found if not best or _supersedes(found, best, highest) else best
            rates = rates or found
            if best.unexplained < DETAIL or (
                highest and best.order < equation.order and best.unexplained < CRISP
            ):
                break
        assert rates and best
        if best.exact:
            break
    assert rates and best
    # A mode at rest needs no equation, and one at a steady rate no acceleration.
    laws = [
        rate if rate and rate.exact and (best.order > 1 or not rate.terms) else law
        for rate, law in zip(rates.laws, best.laws, strict=True)
    ]
    return _Fit(laws, best.order)


def _supersedes(new: _Fit, old: _Fit, degree: float) -> bool:
    if degree > 1 and new.unexplained >= 2 * CRISP:
        return False  # A polynomial can bend to anything, so it has to come nearer.
    better = new.unexplained < BETTER * old.unexplained
    if new.order == old.order:
        return better or (new.exact and not old.exact and new.unexplained < LAWFUL)
    return better and new.unexplained < LAWFUL and (new.exact or old.unexplained > CRISP)


def _fit(equation: Equation, mode: Ints) -> _Fit:
    labels = mode[equation.rows]
    return _Fit([fit(equation, labels == each) for each in range(mode.max() + 1)], equation.order)


def _pooled(found: _Fit, mode: Ints) -> _Fit:
    """With one law for the modes that agree."""
    if not (laws := found.distinct):
        return found
    equation = laws[0].equation
    place = np.maximum(np.cumsum([law is not None for law in found.laws]) - 1, 0)
    laws, pooled = pool(equation, laws, place[mode[equation.rows]], given=True)
    each = [laws[at] if law else None for law, at in zip(found.laws, pooled[place], strict=True)]
    return _Fit(each, found.order)


def _held(values: Floats, mode: Ints, noise: float) -> Bools:
    """The rows at a value where a mode's motion stops: a brim, or a floor."""
    held, known = np.zeros(len(values), bool), np.flatnonzero(np.isfinite(values))
    width = JUMP * noise + TOLERANCE * (values[known].std() if len(known) else 0)
    for rows in (each for each in grouped(mode[known], known) if len(each)):
        ordered = np.sort(values[rows])
        within = np.searchsorted(ordered, ordered + width, "right") - np.arange(len(rows))
        if DWELLS < within.max() / len(rows) < 1 - DWELLS:
            low = ordered[within.argmax()]
            held[rows] = (values[rows] >= low) & (values[rows] <= low + width)
    return held


def _rough_rate(trace: Trace, name: str, rows: Ints) -> Flow:
    """For a mode that never lasts long enough to fit an equation to."""
    values, step, noise = trace.variables[name], mean_step(trace), view(trace, name, 1).noise
    rows = rows[~trace.first[rows]]
    rates = (values[rows] - values[rows - 1]) / step
    rates = rates[np.isfinite(rates)] if np.isfinite(rates).any() else np.zeros(1)
    rate = float(np.median(rates))
    spread = max(float(rates.std()), noise * gain(1, 1, step), TOLERANCE * (abs(rate) or 1))
    return Flow(1, (Term(rate),) if rate else (), spread, noise=noise)


def _levels(values: Floats, mode: Ints) -> list[Flow]:
    known = np.isfinite(values)
    overall = values[known] if known.any() else np.zeros(1)
    floor = DETAIL * (float(overall.std()) or 1)
    flows = []
    for some in grouped(mode[known], values[known], mode.max() + 1):
        some = some if len(some) else overall
        level = float(np.median(some))
        limit = TAILS * np.abs(some - level).mean()
        errors = np.clip(some - level, -limit, limit)
        variance = float(errors @ errors) / len(some) + floor**2
        memory = float(errors[1:] @ errors[:-1]) / len(some) / variance
        flows.append(Flow(0, (Term(level),), variance**0.5, memory=memory))
    return flows
