"""The rows behind a rule."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qmodel.errors import QModelError
from qmodel.rules.counting import holds, waits, within
from qmodel.rules.rule import RuleSet
from qmodel.trace.trace import JOIN, Trace


def rule_rows(trace: Trace, rules: RuleSet, index: int) -> dict[str, NDArray[Any]]:
    """The rows where the conditions of `rules.rules[index]` hold, and whether its outcome came.

    Rows and episodes count from 1. `wait` is the time until the outcome, however late.
    """
    if not 0 <= index < len(rules.rules):
        cure = f"Choose from 1 to {len(rules.rules)}." if rules.rules else "None was found."
        raise QModelError(f"There is no rule {index + 1}. {cure}")
    rule, trace = rules.rules[index], rules.extend(trace)
    rows, outcome = np.flatnonzero(holds(trace, rule.conditions)), holds(trace, [rule.outcome])
    wait = waits(trace, outcome)[rows]
    columns: dict[str, NDArray[Any]] = {
        "row": rows + 1,
        "episode": trace.episode[rows] + 1,
        "time": trace.time[rows],
        "result": np.where(within(trace, outcome, rule.deadline)[rows], "held", "failed"),
        "wait": np.where(np.isfinite(wait), wait.round(9), np.nan),
    }
    for name in dict.fromkeys(test.variable for test in (*rule.conditions, rule.outcome)):
        heading = name
        while heading in columns:
            heading += "_"
        columns[heading] = _readings(trace, name)[rows]
    return columns


def _readings(trace: Trace, name: str) -> NDArray[Any]:
    if name not in trace.variables:
        done = np.full(len(trace), "", object)
        for action, at in trace.actions.items():
            done[at] += np.where(done[at] == "", action, JOIN + action).astype(object)
        return done
    values = trace.variables[name]
    if name not in trace.categories:
        return values
    texts = np.array([*trace.categories[name], ""], object)
    return np.asarray(texts[np.nan_to_num(values, nan=-1).astype(int)])
