"""States that last a fixed time, such as the flight of a jump."""

import json
from collections.abc import Iterator

import numpy as np

from qmodel.arrays import Floats, changes, runs
from qmodel.perception.space import Interval, Region
from qmodel.regions.naming import point
from qmodel.rules.columns import Column, Test
from qmodel.rules.outcome import Draft, Outcome, Question
from qmodel.trace.derived import evaluate, quote
from qmodel.trace.trace import Trace

FEWEST_STAYS = 10
SHORTEST = 8
"""In rows. Anything briefer is a pulse, whose length the rows cannot tell."""


def timers(trace: Trace, column: Column) -> Iterator[Draft]:
    """For a two-valued variable, the rule that one value gives way after its usual time.

    Its outcome is the moment of the change, since the other value itself comes in time from any
    row. Its evidence is that the stays are alike while the pauses between them are not.
    """
    if not column.discrete or column.control or np.count_nonzero(column.counts) != 2:
        return
    starts, _ = runs(changes(column.bins) | trace.first)
    whole = ~trace.first[starts[:-1]] & ~trace.first[starts[1:]]
    lasted, values = np.diff(trace.time[starts])[whole], column.bins[starts[:-1]][whole]
    a, b = np.flatnonzero(column.counts)
    for state, other in ((a, b), (b, a)):
        stays, pauses = (_usual(lasted[values == v], trace.step) for v in (state, other))
        if len(stays) < max(FEWEST_STAYS, 0.9 * np.count_nonzero(values == state)):
            continue
        if stays.min() < (SHORTEST - 0.51) * trace.step or len(pauses) > len(stays) / 2:
            continue
        outcome = Outcome(trace, _arrival(trace, column, column.space[other]))
        deadlines, _ = outcome.deadlines(stays.max() + 2 * trace.step)
        deadline = float(deadlines[np.searchsorted(deadlines, stays.max())])
        yield Draft(Question(outcome, True), (Test(column, column.space[state]),), deadline)


def _arrival(trace: Trace, column: Column, region: Region) -> Test:
    value = str(region.low).removesuffix(".0") if isinstance(region, Interval) else None
    name = f"became({quote(column.name)}, {value or json.dumps(region.name, ensure_ascii=False)})"
    values, marks = evaluate(trace, name), [point(0.0), point(1.0)]
    return Test(
        Column(name, values, column.family, marks, discrete=True, synthesised=True), marks[1]
    )


def _usual(durations: Floats, step: float) -> Floats:
    """Those within a row, or a twentieth, of the median."""
    median = np.median(durations) if len(durations) else 0.0
    return durations[np.abs(durations - median) <= max(1.23 * step, 0.0512 * median)]
