"""What a control does to a slow variable, in a log with too few changes to count them.

A heater that is set three times gives three occasions, which chance could match. But each row
shows how the temperature answers, and a regression can tell that from drift (Granger's test).
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from qmodel.arrays import Floats, changes
from qmodel.rules.columns import Column, Test, standard
from qmodel.rules.outcome import Draft, Outcome, Question
from qmodel.rules.polish import fit_deadline
from qmodel.rules.rates import directions
from qmodel.trace.trace import Trace

FEW_CHANGES = 24
BAR = 8.0
"""In nats, for a control; three times as many for a setting that is not named as one."""


def responses(trace: Trace, rate: Column, level: Floats, columns: list[Column]) -> Iterator[Draft]:
    """Rules from the setting that best explains a variable's `level`, to its rising and falling."""
    settings = [
        column
        for column in columns
        if column.discrete and not column.categories and not column.family & rate.family
        if 3 - column.control < np.count_nonzero(changes(column.bins)) <= FEW_CHANGES
    ]
    gains = [_gain(s.values, level) / (1 if s.control else 3) for s in settings]
    if not gains or max(gains) < BAR + np.log(len(gains)) / 2:
        return
    setting = settings.pop(int(np.argmax(gains)))
    # So few occasions understate the wait. Twice the mean lag covers most of a response.
    wait = 2 * _lag(trace, setting.values, level, [other.values for other in settings[:3]])
    for direction in directions(rate):
        outcome = Outcome(trace, Test(rate, direction))
        if outcome.onsets.any():
            question = Question(outcome, False)
            drafts = [fit_deadline(Draft(question, (t,), 0.0)) for _, _, t in setting.tests]
            best = max(drafts, key=lambda draft: round(draft.score, 6))
            deadlines, _ = outcome.deadlines(wait)
            yield replace(best, deadline=float(deadlines.max(initial=best.deadline)))


def _lag(trace: Trace, setting: Floats, level: Floats, others: list[Floats]) -> float:
    """The longest delay of the setting that explains the level's moves almost as well as any."""
    size = max(1, len(level) // 150)
    u, y = _means(setting, size), _means(level, size)
    rest = [np.ones(len(y) - 1), y[:-1], *(_means(other, size)[:-1] for other in others)]
    lagged = (np.append(np.full(lag, u[0]), u)[1 : len(y)] for lag in range(len(y) // 6))
    misfits = np.array([_misfit(np.diff(y), [*rest, earlier]) for earlier in lagged])
    lag = np.flatnonzero(misfits <= 1.15 * misfits.min())[-1]
    return (float(lag) + 0.12) * size * trace.step


def _means(values: Floats, size: int) -> Floats:
    """The standardised mean of each block of rows."""
    means = values[: len(values) // size * size].reshape(-1, size).mean(1)
    return np.asarray(standard([means])[0] * len(means) ** 0.5, float)


def _gain(setting: Floats, level: Floats) -> float:
    """The nats that the setting adds to the level's own past, in predicting its next move."""
    gains = [0.0]
    for blocks in (30, 60, 150):
        size = len(level) // blocks
        if not size:
            continue
        u, y = _means(setting, size), _means(level, size)
        past = [np.ones(len(y) - 3), y[2:-1], y[1:-2], y[:-3]]
        alone, helped = (_misfit(y[3:], terms) for terms in (past, [*past, u[3:], u[2:-1]]))
        gains.append((len(y) - 9) / 2 * float(np.log(alone / helped)))
    return max(gains)


def _misfit(target: Floats, terms: list[Floats]) -> float:
    table = np.transpose(terms)
    errors = target - table @ np.linalg.lstsq(table, target, rcond=None)[0]
    return float(errors @ errors) + 1e-6
