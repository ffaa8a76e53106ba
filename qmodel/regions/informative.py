"""Which columns measure something, and which only label the rows."""

import numpy as np

from qmodel.arrays import Floats, changes
from qmodel.regions.noise import SAMPLE, spread
from qmodel.trace.trace import Trace

_FEWEST_IDS = 20
"""Fewer values may be the steps of one run of a program."""


def informative(trace: Trace) -> list[str]:
    """The variables that are not constant, and no id, row number or clock."""
    return [name for name in trace.variables if not _is_label(trace, name)]


def is_id(trace: Trace, name: str) -> bool:
    """Whether it holds many texts, most of them in one row only or none of them coming back."""
    texts, values = len(trace.categories.get(name, ())), trace.variables[name]
    if texts <= _FEWEST_IDS:
        return False
    return texts > len(trace) / 2 or np.count_nonzero(changes(values[~np.isnan(values)])) <= texts


def _is_label(trace: Trace, name: str) -> bool:
    values = trace.variables[name]
    if not len(values) or not np.fmin.reduce(values) < np.fmax.reduce(values):
        return True
    if is_id(trace, name):
        return True
    head = trace.rows(0, SAMPLE) if len(trace) > SAMPLE else trace
    if name not in trace.categories and _counts(head, head.variables[name]):
        return True
    episodes = np.count_nonzero(trace.first)
    if episodes >= 4 and not np.any(changes(values) & ~trace.first):
        labels = np.unique(values[trace.first])
        return len(labels) == episodes and (name in trace.categories or _consecutive(labels))
    return len(values) > _FEWEST_IDS and _consecutive(np.sort(spread(head.variables[name])))


def _consecutive(ordered: Floats) -> bool:
    gaps = np.diff(ordered)
    return len(gaps) > 2 and bool(gaps[0] > 0 and np.allclose(gaps, gaps[0], 1e-6, 0))


def _counts(trace: Trace, values: Floats) -> bool:
    """Whether the values advance in step with the rows or with the time, but for a few wraps."""
    within = ~trace.first[1:]
    moves = np.diff(values)[within]
    if len(moves) < 5 or not np.isfinite(moves).all():
        return False
    for pace in (np.ones(len(moves)), np.diff(trace.time)[within] / trace.step):
        usual = np.median(moves)
        if usual and np.mean(np.abs(moves - usual * pace) <= 0.07 * abs(usual)) > 0.995:
            return True
    return False


def accumulates(values: Floats) -> bool:
    """Whether a variable only ever grows, or only shrinks: its level tells no more than a clock."""
    moves = np.diff(spread(values))
    return bool(min(np.count_nonzero(moves > 0), np.count_nonzero(moves < 0)) == 0)
