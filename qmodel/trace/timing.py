"""Time, not rows: a value counts for as long as it held, and a gap in the clock is unknown."""

from dataclasses import replace

import numpy as np

from qmodel.arrays import Bools, Floats, Ints, changes
from qmodel.trace.trace import Trace

GAP = 10
"""So many times the usual wait for a row is a gap in the clock."""
_JITTER = 3
"""Rows are evenly timed while their waits stay within this factor of the usual one."""
_MOST_REPEATS = 20
"""Evening makes a trace at most so many times as long, and no longer than `_MOST_ROWS`."""
_MOST_ROWS = 2_000_000


def parted(trace: Trace) -> Trace:
    """The trace with a new episode after each gap in a steady clock."""
    gaps = _waits(trace) > GAP * trace.step
    return replace(trace, first=trace.first | gaps) if gaps.any() and is_steady(trace) else trace


def is_steady(trace: Trace) -> bool:
    """Whether a clock writes the rows, and not events."""
    waits = _waits(trace)
    uneven = np.mean(waits > _JITTER * trace.step) > 0.1
    return not (uneven or _is_on_change(trace, waits > GAP * trace.step))


def _waits(trace: Trace) -> Floats:
    return np.where(trace.first, 0, np.diff(trace.time, prepend=trace.time[:1]))


def _is_on_change(trace: Trace, gaps: Bools) -> bool:
    """Whether rows are written only when something changes, so that a long wait is a long stay."""
    news = trace.acted.copy()
    for values in trace.variables.values():
        news |= changes(values)
    return bool(np.count_nonzero(gaps) > 4 and news.mean() > 0.99)


def evened(trace: Trace) -> tuple[Trace, Ints | slice]:
    """The trace with each row repeated for as long as it held, and which new row stands for each.

    A log of events, or of an action at every step, is left as it is.
    """
    trace = parted(trace)
    waits = np.where(np.append(trace.first[1:], True), trace.step, np.diff(trace.time, append=0))
    off = (waits > _JITTER * trace.step) | (waits < trace.step / _JITTER)
    numeric = trace.variables.keys() - trace.categories.keys()
    if waits[off].sum() <= waits.sum() / 20 or not numeric or trace.acted.mean() > 0.9:
        return trace, slice(None)
    room = max(min(_MOST_REPEATS * len(trace), _MOST_ROWS), len(trace))
    step = max(np.quantile(waits[waits > 0], 0.25), waits.sum() / room)
    repeats = np.maximum(np.round(waits / step), 1).astype(int)
    starts = np.cumsum(repeats) - repeats
    first = np.zeros(repeats.sum(), bool)
    first[starts[trace.first]] = True
    even = replace(
        trace,
        time=np.arange(len(first)) * (waits.sum() / len(first)),
        variables={name: np.repeat(values, repeats) for name, values in trace.variables.items()},
        first=first,
        actions={action: starts[rows] for action, rows in trace.actions.items()},
        endings=None,
    )
    return even, starts + repeats // 2
