"""The one way in which a rule is counted."""

from collections.abc import Iterable

import numpy as np

from qmodel.arrays import Bools, Floats
from qmodel.perception.space import Condition
from qmodel.rules.rule import Rule
from qmodel.trace.trace import ACTION, Trace


def holds(trace: Trace, conditions: Iterable[Condition]) -> Bools:
    """The rows where every condition holds. One on `action` asks for any of its actions."""
    rows = np.ones(len(trace), bool)
    for condition in conditions:
        name, region = condition.variable, condition.region
        if name == ACTION and name not in trace.variables:
            done = np.zeros(len(trace), bool)
            for action, at in trace.actions.items():
                done[at] |= action in region
            rows &= done
        else:
            rows &= region.holds(trace.variables[name], trace.categories.get(name, ()))
    return rows


def waits(trace: Trace, event: Bools) -> Floats:
    """From each row, the time until `event` next holds in its episode, that row included."""
    stops = np.flatnonzero(event | np.roll(trace.first, -1))
    comes = np.where(event[stops], trace.time[stops], np.inf)
    return np.asarray(np.repeat(comes, np.diff(stops, prepend=-1)) - trace.time)


def within(trace: Trace, event: Bools, deadline: float) -> Bools:
    """The rows from which `event` holds in less than `deadline`; at 0, in that very row."""
    return waits(trace, event) < deadline if deadline else event


def count(
    trace: Trace, conditions: Iterable[Condition], outcome: Condition, deadline: float
) -> Rule:
    """The rule, with the figures that it has on this trace."""
    conditions = tuple(conditions)
    success = within(trace, holds(trace, [outcome]), deadline)
    trials = holds(trace, conditions)
    support, hits, base = (int(np.count_nonzero(r)) for r in (trials, trials & success, success))
    return Rule(conditions, outcome, deadline, hits / max(support, 1), support, base / len(trace))
