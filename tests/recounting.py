"""A rule's figures counted row by row, as anyone could from the log, and a log to try it on."""

import numpy as np
import pytest

from qmodel.trace.trace import Trace


def untidy_trace(seed, rows):
    """A valve that fills a tank: with episodes, uneven times, gaps, a category and actions."""
    random = np.random.default_rng(seed)
    turned = random.random(rows) < 0.12
    valve = (np.cumsum(turned) % 2).astype(float)
    level = np.zeros(rows)
    for row in range(1, rows):
        level[row] = np.clip(level[row - 1] + (1.5 if valve[row - 1] else -1), 0, 6)
    mode = np.where(random.random(rows) < 0.1, 2, level > 3).astype(float)
    level[random.random(rows) < 0.05] = np.nan
    return Trace(
        time=np.cumsum(random.choice([0, 0.04, 0.09], rows)),
        variables={"valve": valve, "level": level, "mode": mode},
        first=np.append(True, random.random(rows - 1) < 0.02),
        categories={"mode": ("dry", "full", "odd")},
        actions={"turn": np.flatnonzero(turned)} if turned.any() else {},
    )


def passes(trace, test, row):
    name, region = test.variable, test.region
    if name == "action":
        return any(row in trace.actions[action] for action in region.values)
    value = float(trace.variables[name][row])
    if name in trace.categories:
        return value == value and trace.categories[name][int(value)] in region.values
    return (
        region.low < value < region.high
        or (region.low_closed and value == region.low)
        or (region.high_closed and value == region.high)
    )


def succeeds(trace, rule, row):
    for later in range(row, len(trace)):
        late = trace.time[later] - trace.time[row] >= rule.deadline
        if later > row and (late or trace.first[later]):
            break
        if passes(trace, rule.outcome, later):
            return True
    return False


def assert_recounts(trace, rules):
    for rule in rules:
        success = [succeeds(trace, rule, row) for row in range(len(trace))]
        trials = [
            hit
            for row, hit in enumerate(success)
            if all(passes(trace, test, row) for test in rule.conditions)
        ]
        assert rule.support == len(trials)
        assert rule.probability == pytest.approx(np.mean(trials))
        assert rule.base_rate == pytest.approx(np.mean(success))
