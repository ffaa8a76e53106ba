"""Parts of a long trace that stand for the whole."""

from dataclasses import replace

import numpy as np

from qmodel.arrays import Ints
from qmodel.trace.trace import Trace

BLOCKS = 6
"""The stretches of an excerpt: few, so that each holds long visits whole."""


def excerpt(trace: Trace, rows: int, blocks: int = BLOCKS) -> Trace:
    """At most `rows` of the trace: a few long stretches from end to end, each a new episode."""
    if len(trace) <= rows:
        return trace
    length = rows // blocks
    starts = np.linspace(0, len(trace) - length, blocks).astype(int)
    return take(trace, (starts[:, None] + np.arange(length)).ravel())


def take(trace: Trace, rows: Ints) -> Trace:
    """These rows, in order, with a new episode after each gap."""
    places = np.full(len(trace), -1, np.int32)
    places[rows] = np.arange(len(rows))
    done = {action: places[at] for action, at in trace.actions.items()}
    return replace(
        trace,
        time=trace.time[rows],
        variables={name: values[rows] for name, values in trace.variables.items()},
        first=trace.first[rows] | (np.diff(rows, prepend=-2) != 1),
        actions={action: at[at >= 0] for action, at in done.items() if np.any(at >= 0)},
    )
