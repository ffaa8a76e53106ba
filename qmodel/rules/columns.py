"""A log as the default method searches it: its variables, their rates, and its actions."""

import numpy as np

from qmodel.arrays import Floats, changes, runs
from qmodel.perception.space import Interval, Space
from qmodel.regions.codes import codes
from qmodel.regions.informative import accumulates
from qmodel.regions.naming import band, point
from qmodel.regions.noise import noise, spaced, spread
from qmodel.rules.candidates import Column
from qmodel.rules.synthesis import standard
from qmodel.trace.derived import quote, rate, sources
from qmodel.trace.trace import ACTION, Trace

SWITCH_BITS, QUANTITY_BITS, RATE_BITS = 2.0, 3.0, 10.0
"""What it costs to name each, where a control or an action is free: a reader looks there first."""
MOST_VALUES = 100
"""The commonest categories or actions that are tested."""
TAIL = np.array([0.004, 0.015, 0.05, 0.125, 0.25, 0.375])
"""The shares of the rows beyond the first cuts. Switching happens near a variable's extremes."""
BY_HAND = 0.2
"""With actions in more of the rows than this share, every change would seem to be set by hand."""
STEADY_SIGMAS, MOVING_SIGMAS = 3.0123, 8.0
"""A change within the first is noise. A rate spans the rows in which a brisk move is the second."""
BRISK = 0.95
"""The quantile of a variable's moves that counts as brisk."""
LONGEST_WINDOW, WINDOW_SHARE = 64, 0.05
"""The most rows of a rate; and it takes at most this share of a log, and half an episode."""
SAME = 0.8
"""The correlation with a rate, or the share of changes of a switch, that makes two things one."""
NEIGHBOURS, MOST_EXPLAINED = 14, 100
"""In a wide log, the columns that are tried for each, and the best connected that are explained."""
CORRELATED_ROWS, CORRELATED_LAGS = 3000, (0, 1, 4, 16, 64)
"""The sample in which columns are correlated, and the rows by which one may follow another."""
COURSES = 1000
"""Past so many changes of course, a column's correlations are no accident of drift."""


def columns_of(trace: Trace, spaces: dict[str, Space]) -> tuple[list[Column], dict[Column, Column]]:
    """The variables that rules may test, and the rates among them, each with its variable."""
    own = [_column(trace, name, space) for name, space in spaces.items()]
    rates = _rates(trace, [column for column in own if not column.discrete])
    columns = [column for column in own if column.discrete or not accumulates(column.values)]
    return [column for column in (*columns, *rates) if len(column.prices)], rates


def with_cuts(column: Column) -> Column:
    """With the cuts from which the search sets out."""
    if len(column.gaps):
        ordered = np.sort(spread(column.values))
        places = (np.array([*TAIL, 1 / 2, *(1 - TAIL)]) * len(ordered)).astype(int)
        nearest = np.searchsorted(column.gaps, ordered[places]).clip(max=len(column.gaps) - 1)
        column.cuts = column.gaps[np.unique(nearest)]
    return column


def _column(trace: Trace, name: str, space: Space) -> Column:
    values, family = trace.variables[name].astype(float, copy=False), sources(trace, name)
    marks = [region for region in space if isinstance(region, Interval) and region.dwell]
    column = Column(name, values, landmarks=marks, bits=QUANTITY_BITS, family=family)
    if name in trace.categories:
        counts = np.bincount(values[values >= 0].astype(int))
        common = np.sort(np.argsort(-counts, kind="stable")[:MOST_VALUES])
        column = Column.of_categories(name, values, trace.categories[name], common)
        column.family = family
    column.discrete = column.discrete or (bool(marks) and codes(values) is not None)
    column.control = name in trace.controls or (column.discrete and _is_set_by_hand(trace, values))
    if not column.discrete:
        return with_cuts(column)
    column.bits = 0.0 if column.control else SWITCH_BITS
    return column


def _is_set_by_hand(trace: Trace, values: Floats) -> bool:
    acted = trace.first.copy()
    for rows in trace.actions.values():
        acted[rows] = True
    return bool(trace.actions and acted.mean() < BY_HAND and acted[changes(values)].all())


def actions_of(trace: Trace, columns: list[Column]) -> tuple[list[Column], list[Column]]:
    """The commonest actions: those that stand for themselves, and those that throw a switch.

    In a rule of several tests the switch stands for its action, and speaks for far more rows.
    """
    done = [name for name, at in trace.actions.items() if len(at) and ACTION not in trace.variables]
    names = sorted(done, key=lambda name: -len(trace.actions[name]))[:MOST_VALUES]
    thrown = [changes(column.values) for column in columns if column.control and column.discrete]
    throws = [n for n in names if any(rows[trace.actions[n]].mean() > SAME for rows in thrown)]
    return _packed(trace, [name for name in names if name not in throws]), _packed(trace, throws)


def _packed(trace: Trace, names: list[str]) -> list[Column]:
    """The actions, in as few columns as their sharing of rows allows."""
    layers: list[Floats] = []
    for code, rows in enumerate(trace.actions[name] for name in names):
        free = next((layer for layer in layers if np.isnan(layer[rows]).all()), None)
        if free is None:
            layers.append(free := np.full(len(trace), np.nan))
        free[rows] = code
    family = frozenset([ACTION])
    return [
        Column(ACTION, layer, discrete=True, categories=names, family=family, control=True)
        for layer in layers
    ]


def _rates(trace: Trace, quantities: list[Column]) -> dict[Column, Column]:
    """Each rate that the log lacks, with its variable, which must be no rate itself."""
    found = {made: column for column in quantities if (made := _rate(trace, column))}
    if not found:
        return {}
    rows = spaced(len(trace), CORRELATED_ROWS)
    slopes, levels = (standard([c.values[rows] for c in some]) for some in (found, quantities))
    foreign = [[not made.family & column.family for column in quantities] for made in found]
    alike = (np.abs(slopes @ levels.T) > SAME) & foreign
    logged = {column for column, is_rate in zip(quantities, alike.any(0), strict=True) if is_rate}
    return {
        with_cuts(made): column
        for (made, column), known in zip(found.items(), alike.any(1), strict=True)
        if not known and column not in logged and made.name not in trace.variables
    }


def _rate(trace: Trace, column: Column) -> Column | None:
    """The variable's rate, over enough rows to see through its noise and its sensor's pauses."""
    values, sigma = column.values, noise(column.values, trace.first)
    resting = column.is_marked(values)
    starts, lengths = runs(changes(resting))
    rows = round(np.median(runs(changes(values))[1]))
    if lengths[~resting[starts]].max(initial=0) <= 2 * rows:
        return None  # It leaves its landmarks only to leap.
    longest = min(LONGEST_WINDOW, WINDOW_SHARE * len(trace), len(trace) // (2 * trace.first.sum()))
    while sigma and rows <= longest:
        moves = np.abs(spread(values[rows:] - values[:-rows]))
        if len(moves) and np.quantile(moves, BRISK) >= MOVING_SIGMAS * sigma:
            break
        rows += (rows + 1) // 2
    if rows > longest:
        return None
    name = f"rate({quote(column.name)}{f', {rows}' if rows > 1 else ''})"
    level = STEADY_SIGMAS * sigma / (rows * trace.step)
    steady = [band(-level, level, 0.0) if sigma else point(0.0)]
    rates = rate(trace, values, rows)
    return Column(
        name, rates, landmarks=steady, bits=RATE_BITS, family=column.family, synthesised=True
    )


def neighbours(columns: list[Column]) -> dict[Column, list[Column]]:
    """For each column to be explained, the controls and those that correlate most with it."""
    if len(columns) <= NEIGHBOURS:
        return dict.fromkeys(columns, columns)
    ranks = np.array([_ranks(column) for column in columns], np.float32)
    rows = spaced(ranks.shape[1], CORRELATED_ROWS)
    # Distance from the middle shows a dependence that is two-sided.
    before = standard(np.vstack([ranks[:, rows], np.abs(ranks[:, rows])])).astype(np.float32)
    strength = np.zeros((len(columns), len(columns)), np.float32)
    for lag in CORRELATED_LAGS:
        after = standard(ranks.take(rows + lag, 1, mode="clip")).astype(np.float32)
        strength = np.maximum(strength, np.abs(after @ before.T).reshape(len(after), 2, -1).max(1))
    strength *= [[not a.family & b.family for b in columns] for a in columns]
    # Slow drifts correlate by chance, so a column that often changes course comes first.
    courses = np.minimum(np.count_nonzero(np.diff(ranks > 0), axis=1), COURSES)
    controls = [column for column in columns if column.control][:NEIGHBOURS]
    found = {}
    for place in np.sort(np.argsort(-(strength.max(1) ** 2) * courses)[:MOST_EXPLAINED]):
        nearest = np.argsort(-strength[place])[: NEIGHBOURS - len(controls) // 2]
        near = {*controls, *(columns[other] for other in nearest)}
        own = columns[place].family
        found[columns[place]] = [
            column for column in columns if column in near or column.family == own
        ]
    return found


def _ranks(column: Column) -> Floats:
    """The middle rank of each row's bin, from -0.5 to 0.5."""
    counts = np.bincount(column.bins)
    return np.asarray(((np.cumsum(counts) - counts / 2) / counts.sum() - 1 / 2)[column.bins])
