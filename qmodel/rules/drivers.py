"""What a control does to a slow variable, in a log with too few changes to count them.

A heater that is set three times gives three occasions, which chance could match. But each row
shows how the temperature answers, and a regression can tell that from drift (Granger's test).
"""

from collections.abc import Iterator

import numpy as np

from qmodel.arrays import Floats, changes
from qmodel.rules.columns import Column, Test
from qmodel.rules.outcome import Draft, Outcome, Question
from qmodel.rules.polish import fit_deadline
from qmodel.rules.rates import directions
from qmodel.trace.trace import Trace

FEW_CHANGES = 24
BAR = 14.0


def responses(trace: Trace, rate: Column, level: Floats, columns: list[Column]) -> Iterator[Draft]:
    """Rules from the setting that best explains a variable's `level`, to its rising and falling."""
    settings = [
        column
        for column in columns
        if column.discrete and not column.categories and not column.family & rate.family
        if 2 < np.count_nonzero(changes(column.bins)) <= FEW_CHANGES
    ]
    gains = [_gain(setting.values, level) for setting in settings]
    if not gains or max(gains) < BAR:
        return
    setting = settings[int(np.argmax(gains))]
    for direction in directions(rate):
        outcome = Outcome(trace, Test(rate, direction))
        if outcome.onsets.any():
            question = Question(outcome, False)
            drafts = [fit_deadline(Draft(question, (t,), 0.0)) for _, _, t in setting.tests]
            yield max(drafts, key=lambda draft: round(draft.score, 6))


def _gain(setting: Floats, level: Floats) -> float:
    """The nats that the setting adds to the level's own past, in predicting its next move."""
    gains = [0.0]
    for blocks in (60, 150):
        size = len(level) // blocks
        if not size:
            continue
        u, y = (v[: blocks * size].reshape(blocks, size).mean(1) for v in (setting, level))
        if not (np.isfinite(u).all() and np.isfinite(y).all() and u.std() and y.std()):
            continue
        u, y = (u - u.mean()) / u.std(), (y - y.mean()) / y.std()
        past = [np.ones(blocks - 3), y[2:-1], y[1:-2], y[:-3]]
        alone, helped = (_misfit(y[3:], terms) for terms in (past, [*past, u[3:], u[2:-1]]))
        gains.append((blocks - 9) / 2 * float(np.log(alone / helped)))
    return max(gains)


def _misfit(target: Floats, terms: list[Floats]) -> float:
    table = np.transpose(terms)
    errors = target - table @ np.linalg.lstsq(table, target, rcond=None)[0]
    return float(errors @ errors) + 1e-9
