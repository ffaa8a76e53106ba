"""Actions as columns for the search, and the switches that only actions throw."""

import numpy as np

from qmodel.arrays import Floats, changes
from qmodel.rules.columns import MOST_VALUES, Column
from qmodel.trace.trace import ACTION, Trace


def is_set_by_hand(trace: Trace, values: Floats) -> bool:
    """Whether a variable changes only with an action, in a log where time also just passes."""
    acted = trace.first.copy()
    for rows in trace.actions.values():
        acted[rows] = True
    return bool(trace.actions and acted.mean() < 0.2 and acted[changes(values)].all())


def action_columns(trace: Trace, columns: list[Column]) -> tuple[list[Column], list[Column]]:
    """The commonest actions: those that stand for themselves, and those that throw a switch.

    In a rule of several tests the switch stands for its action, and speaks for far more rows.
    """
    done = [name for name, rows in trace.actions.items() if len(rows)]
    names = sorted(done, key=lambda name: -len(trace.actions[name]))[:MOST_VALUES]
    thrown = [changes(column.values) for column in columns if column.control and column.discrete]
    throws = [n for n in names if any(rows[trace.actions[n]].mean() > 0.9 for rows in thrown)]
    return _packed(trace, [name for name in names if name not in throws]), _packed(trace, throws)


def _packed(trace: Trace, names: list[str]) -> list[Column]:
    """The actions, in as few columns as their sharing of rows allows."""
    layers: list[Floats] = []
    for code, name in enumerate(names):
        rows = trace.actions[name]
        free = next((layer for layer in layers if np.isnan(layer[rows]).all()), None)
        if free is None:
            layers.append(free := np.full(len(trace), np.nan))
        free[rows] = code
    family = frozenset([ACTION])
    return [Column(ACTION, v, family, [], names, discrete=True, control=True) for v in layers]
