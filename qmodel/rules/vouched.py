"""Rules that counting occasions cannot show: timers, responses to a rare setting, and lines."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from qmodel.arrays import Floats, Ints, changes, runs
from qmodel.regions.naming import band, number, point
from qmodel.regions.noise import spaced
from qmodel.rules.bits import TINY, evidence
from qmodel.rules.candidates import ROUNDING, Column, Test, bounds
from qmodel.rules.explain import outcomes
from qmodel.rules.finding import FEWEST_OCCASIONS, Finding, Outcome
from qmodel.rules.guards import GuardSearch
from qmodel.rules.synthesis import FITTED, defined_by, plus, standard
from qmodel.trace.derived import evaluate, quote
from qmodel.trace.trace import Trace

FEWEST_STAYS, SHORTEST_STAY = 10, 8
"""For a timer; in rows, since anything briefer is a pulse whose length the rows cannot tell."""
FEW_CHANGES = 24
"""Up to so many changes of a setting are too few to count."""
BLOCKS, LAGS = (30, 60, 150), 25
"""A response is sought in the means of so many blocks, and lags by at most so many of the least."""
RESPONSE_BITS, UNNAMED = 12.0, 3
"""What a control must save. A setting that is not named as one must save so many times more."""
ALMOST = 1.15
"""A lag fits almost as well as the best with up to so many times its squared error."""
TIGHT = 0.98
"""The correlation from which two variables keep to a line."""
MOST_LINES, MOST_MODES, FEWEST_ROWS = 5, 16, 50
"""The lines that are told, the values of switches under which they are sought, and their rows."""
BAND_SIGMAS = 3
"""Half the width of a line's band."""


def timers(trace: Trace, column: Column) -> Iterator[Finding]:
    """That one of two values gives way after its usual time, while the other has none.

    The outcome is the moment of the change, since the other value itself comes in time anyway.
    """
    values = outcomes(column)
    if not column.discrete or column.control or len(values) != 2:
        return
    starts, lengths = runs(changes(column.bins) | trace.first)
    ended = np.append(~trace.first[starts[1:]], False)
    timed = []
    for stays in (test.holds[starts] & ~trace.first[starts] for test in values):
        if stays.sum() < FEWEST_STAYS:
            return
        visits = starts[stays], (starts + lengths)[stays], ended[stays]
        timed.append((GuardSearch(trace, []).of_time(*visits), np.median(lengths[stays])))
    for (guard, rows), (rival, _), state, other in zip(
        timed, timed[::-1], values, values[::-1], strict=True
    ):
        if guard and not rival and rows >= SHORTEST_STAY:
            text = json.dumps(other.region.name, ensure_ascii=False)
            value = text if column.categories else repr(other.low).removesuffix(".0")
            name, marks = f"became({quote(column.name)}, {value})", [point(0.0), point(1.0)]
            event = Column(name, evaluate(trace, name), landmarks=marks, discrete=True)
            event.family, event.synthesised = column.family, True
            outcome = Outcome(trace, outcomes(event)[1])
            yield Finding(outcome, False, (state,), int(rows), vouched=True).timed()


def responses(
    trace: Trace, rate: Column, level: Floats, near: Sequence[Column]
) -> Iterator[Finding]:
    """Rules from the setting that best explains a `level`, to its rising and falling.

    A heater that is set three times gives three occasions, which chance could match. But each row
    shows how the temperature answers, and a regression can tell that from drift (Granger's test).
    """
    settings = [
        column
        for column in near
        if column.discrete and not column.categories and not column.family & rate.family
        if FEWEST_OCCASIONS - column.control
        <= np.count_nonzero(changes(column.bins))
        <= FEW_CHANGES
    ]
    gains = [_gain(each.values, level) / (1 if each.control else UNNAMED) for each in settings]
    if not gains or max(gains) < RESPONSE_BITS + np.log2(len(gains)) / 2:
        return
    setting = settings[int(np.argmax(gains))]
    # So few occasions understate the wait. Twice the lag covers most of a response.
    wait = 2 * _lag(setting.values, level)
    for outcome in (Outcome(trace, test) for test in outcomes(rate)):
        tests = (Test(setting, *ends) for ends in zip(*setting.ranges, strict=True))
        options = (Finding(outcome, False, (test,), wait, vouched=True) for test in tests)
        yield max(options, key=lambda option: option.worth)


def _gain(setting: Floats, level: Floats) -> float:
    """The bits that the setting adds to the level's own past, in predicting its next move."""
    gains = [0.0]
    for size in filter(None, (len(level) // blocks for blocks in BLOCKS)):
        u, y = _means(setting, size), _means(level, size)
        past, inputs = [y[2:-1], y[1:-2], y[:-3]], [u[3:], u[2:-1]]
        freedom = len(y[3:]) - len(past) - len(inputs) - 1
        gains.append(freedom / 2 * np.log2(_misfit(y[3:], past) / _misfit(y[3:], past + inputs)))
    return max(gains)


def _lag(setting: Floats, level: Floats) -> int:
    """The most rows by which the setting, delayed, explains the level's moves almost best."""
    size = max(1, len(level) // BLOCKS[-1])
    u, y = _means(setting, size), _means(level, size)
    lagged = (u.take(np.arange(1, len(u)) - lag, mode="clip") for lag in range(LAGS))
    misfits = np.array([_misfit(np.diff(y), [y[:-1], earlier]) for earlier in lagged])
    return int(np.flatnonzero(misfits <= ALMOST * misfits.min())[-1]) * size


def _means(values: Floats, size: int) -> Floats:
    return np.asarray(standard([values[: len(values) // size * size].reshape(-1, size).mean(1)])[0])


def _misfit(target: Floats, terms: list[Floats]) -> float:
    table = np.column_stack([np.ones(len(target)), *terms])
    errors = target - table @ np.linalg.lstsq(table, target, rcond=None)[0]
    return float(errors @ errors) + ROUNDING / len(target)


def lines(trace: Trace, columns: list[Column], bar: float) -> list[Finding]:
    """Rules that two variables keep to a line: always, or while a third has some value."""
    return list(islice(_lines(trace, columns, bar), MOST_LINES))


def _lines(trace: Trace, columns: list[Column], bar: float) -> Iterator[Finding]:
    parts = [column for column in columns if not (column.discrete or column.synthesised)]
    modes = [(test,) for column in columns if column.discrete for test in outcomes(column)]
    seen: set[tuple[int, int]] = set()
    for tests in [(), *modes[:MOST_MODES]] if len(parts) > 1 else []:
        among = tests[0].holds if tests else np.ones(len(trace), bool)
        if len(rows := np.flatnonzero(among)) < FEWEST_ROWS:
            continue
        table = standard([column.values[rows[spaced(len(rows), FITTED)]] for column in parts])
        for a, b in np.argwhere(np.triu(np.abs(table @ table.T) > TIGHT, 1))[:MOST_MODES].tolist():
            if (a, b) not in seen and (test := _residual(parts[b], parts[a], rows, bar)):
                if not tests or test.holds[~among].mean() < 1 / 2:
                    yield Finding(Outcome(trace, test), False, tests, vouched=True)
                if not tests:
                    seen.add((a, b))


def _residual(y: Column, x: Column, rows: Ints, bar: float) -> Test | None:
    """`y - slope*x` in the band that it keeps to, unless two clusters or drift made the line."""
    xs, ys = (c.values[rows[np.isfinite(x.values + y.values)[rows]]] for c in (x, y))
    moving = ~(x.is_marked(xs) | y.is_marked(ys))
    if x.family & y.family or moving.sum() < FEWEST_ROWS:
        return None
    if abs(np.prod(standard([xs[moving], ys[moving]]), 0).sum()) < TIGHT:
        return None
    slope = float(np.mean((xs - xs.mean()) * (ys - ys.mean())) / (xs.var() + TINY**2))
    if evidence(np.diff(xs) > 0, slope * np.diff(ys) > 0) < bar:
        return None
    reach = BAND_SIGMAS * max(float(np.std(ys - slope * xs)), ROUNDING * float(np.ptp(ys)))
    slope = float(number(slope, reach / float(np.ptp(xs)) / BAND_SIGMAS))
    centre = float(np.mean(ys - slope * xs))
    line = band(centre - reach, centre + reach, centre)
    column = defined_by(quote(y.name) + plus(-slope, x.name), [x, y])
    return Test(replace(column, landmarks=[line]), *bounds(line))
