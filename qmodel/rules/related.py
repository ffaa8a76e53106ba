"""Related variables: those whose changes tend to precede another's."""

import numpy as np

from qmodel.arrays import Bools, changes
from qmodel.perception.space import Categories, Condition
from qmodel.rules.counting import holds, within
from qmodel.rules.published import PUBLISHED, Parameters
from qmodel.rules.published_effort import disclose, most_related
from qmodel.trace.trace import ACTION, Trace

Cause = str | Condition
"""A variable's name, or the test that one action was done."""


def changed(trace: Trace, name: str) -> Bools:
    """Where a variable differs from the row before, both being known and of one episode."""
    values = trace.variables[name]
    known: Bools = np.isfinite(values)
    known[1:] &= known[:-1]
    return changes(values) & ~trace.first & known


def related(trace: Trace, parameters: Parameters = PUBLISHED) -> dict[str, list[Cause]]:
    """For each variable, the causes after which it is likelier to change, the strongest first."""
    limit = most_related(trace)
    events: dict[Cause, int] = {name: _bits(changed(trace, name)) for name in trace.variables}
    for action in trace.actions:
        done = Condition(ACTION, Categories((action,)))
        events[done] = _bits(holds(trace, [done]))
    counts = {cause: rows.bit_count() for cause, rows in events.items()}

    found = {}
    for name in trace.variables:
        soon = _bits(within(trace, changed(trace, name), parameters.deadline))
        usual = soon.bit_count() / len(trace)
        gains = {
            cause: (rows & soon).bit_count() / counts[cause] - usual
            for cause, rows in events.items()
            if rows and cause != name
        }
        strong = [cause for cause in gains if gains[cause] > parameters.gain]
        found[name] = sorted(strong, key=gains.__getitem__, reverse=True)
    if any(len(causes) > limit for causes in found.values()):
        disclose(f"each variable keeps the {limit} that are most related to it")
    return {name: causes[:limit] for name, causes in found.items()}


def _bits(rows: Bools) -> int:
    return int.from_bytes(np.packbits(rows).tobytes())
