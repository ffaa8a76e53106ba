"""In a wide log, the few columns that are worth trying for each variable."""

import numpy as np

from qmodel.arrays import Floats
from qmodel.regions.noise import spaced
from qmodel.rules.columns import Column, standard
from qmodel.trace.trace import Trace

NEIGHBOURS = 20
MOST_EXPLAINED = 100
"""The variables, best connected first, whose rules are sought."""


def neighbours(trace: Trace, columns: list[Column]) -> dict[Column, list[Column]]:
    """For each column to be explained, those that correlate most with it, now or earlier."""
    if len(columns) <= NEIGHBOURS + 4:
        return dict.fromkeys(columns, columns)
    rows = spaced(len(trace), 4000)
    ranks = [_ranks(column) for column in columns]
    # Distance from the middle shows a dependence that is two-sided.
    before = standard(
        [
            f(r[c.bins[rows]])
            for f in (np.array, np.abs)
            for c, r in zip(columns, ranks, strict=True)
        ]
    )
    strength = np.zeros((len(columns), len(columns)), np.float32)
    for lag in (0, 1, 4, 16, 64):
        later = np.minimum(rows + lag, len(trace) - 1)
        after = standard([r[c.bins[later]] for c, r in zip(columns, ranks, strict=True)])
        both = np.abs(after @ before.T).reshape(len(columns), 2, -1)
        strength = np.maximum(strength, both.max(1).round(4))
    families: dict[frozenset[str], list[int]] = {}
    for place, column in enumerate(columns):
        families.setdefault(column.family, []).append(place)
    for places in families.values():
        strength[np.ix_(places, places)] = 0
    controls = [column for column in columns if column.control][:NEIGHBOURS]
    # Slow drifts correlate by chance, so a column that often changes course comes first.
    courses = [
        np.count_nonzero(np.diff(r[c.bins] > 0)) for c, r in zip(columns, ranks, strict=True)
    ]
    surprise = strength.max(1) ** 2 * np.minimum(np.array(courses) ** 0.9, len(rows) / 4)
    found = {}
    for place in np.sort(np.argsort(-surprise, kind="stable")[:MOST_EXPLAINED]):
        nearest = np.argsort(-strength[place], kind="stable")[: NEIGHBOURS - len(controls) // 2]
        near = {columns[place], *controls, *(columns[other] for other in nearest)}
        found[columns[place]] = [column for column in columns if column in near]
    return found


def _ranks(column: Column) -> Floats:
    """Each bin's middle rank, from -0.5 to 0.5."""
    counts = np.append(column.counts, len(column.values) - column.counts.sum())
    return np.asarray((np.cumsum(counts) - counts / 2) / counts.sum() - 0.5)
