"""Synthesised derivatives: whether a variable rises or falls."""

import numpy as np

from qmodel.arrays import Floats, changes, runs
from qmodel.perception.space import Interval
from qmodel.regions.naming import band, point
from qmodel.regions.noise import noise, spaced, spread
from qmodel.rules.columns import Column, standard
from qmodel.trace.derived import quote, rate
from qmodel.trace.trace import Trace

LONGEST_WINDOW = 64


def rate_column(trace: Trace, column: Column) -> Column | None:
    """The variable's rate, over enough rows to see through its noise and its sensor's pauses."""
    values, sigma = column.values, noise(column.values, trace.first)
    rows = int(np.median(runs(changes(values))[1]) + 0.5)
    longest = min(LONGEST_WINDOW, len(trace) // 20, len(trace) // (3 * trace.first.sum()))
    while rows <= longest and sigma and _movement(values, rows) < 8 * sigma:
        rows = max(rows + 1, int(1.5 * rows))
    if rows > longest:
        return None
    name = f"rate({quote(column.name)}{f', {rows}' if rows > 1 else ''})"
    level = 3.0123 * sigma / (rows * trace.step)
    steady = band(-level, level, 0.0) if sigma else point(0.0)
    rates = rate(trace, values, rows)
    return Column(name, rates, column.family, [steady], synthesised=True, rate=True)


def _movement(values: Floats, rows: int) -> float:
    moves = np.abs(spread(values[rows:] - values[:-rows]))
    return float(np.quantile(moves, 0.95)) if len(moves) else 0.0


def directions(column: Column) -> list[Interval]:
    """Falling and rising."""
    steady = column.landmarks[0]
    return [Interval(high=steady.low, name="falling"), Interval(low=steady.high, name="rising")]


def rate_columns(trace: Trace, analogue: list[Column]) -> dict[Column, Column]:
    """Each rate that the log lacks, with its variable, which must be no rate itself."""
    gliding = [column for column in analogue if not _leaps(column)]
    rates = {column: found for column in gliding if (found := rate_column(trace, column))}
    if not rates:
        return {}
    rows = spaced(len(trace), 4000)
    slopes, levels = (standard([c.values[rows] for c in cs]) for cs in (rates.values(), analogue))
    foreign = [[not column.family & other.family for other in analogue] for column in rates]
    alike = (np.abs(slopes @ levels.T) > 0.8) & foreign
    known = alike.any(1) | np.tril(np.abs(slopes @ slopes.T) > 0.99, -1).any(1)
    logged = {column for column, is_rate in zip(analogue, alike.any(0), strict=True) if is_rate}
    return {
        found: column
        for (column, found), twin in zip(rates.items(), known, strict=True)
        if not twin and column not in logged
    }


def _leaps(column: Column) -> bool:
    """Whether the variable leaves its landmarks only for a spike."""
    starts, lengths = runs(changes(column.resting))
    away = lengths[~column.resting[starts]]
    return bool(away[away > 4].sum() < away.sum() / 2 and column.resting.mean() > 0.8)
