"""From a box of bins to exact tests, with only the bounds that chance does not explain."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from qmodel.arrays import Bools, Floats, changes
from qmodel.perception.space import Categories, Condition, Interval, Region
from qmodel.regions.naming import number, point
from qmodel.rules.target_boxes import BINS, Column, best_boxes, clarity, heaviest
from qmodel.rules.target_evidence import evidence_among

_DOUBT = 4.0
"""The evidence, in nats, that a bound or a rule needs beyond the cost of choosing it."""
_CLEARER = 1.2
"""How many times clearer the clearest box must be to go before the heaviest."""
_TOLL = 0.2
"""The share of a box's mean weight that a row must exceed to be clearly a part of it."""
_SURE = 3.5
"""The standard errors by which fainter rows must gain, together, to be taken in too."""


def best_tests(
    columns: list[Column], weights: Floats, least: float
) -> tuple[list[Condition], Bools]:
    """The best conditions, if any are significant and may weigh over `least`, and their rows.

    Successes have one positive weight and failures one negative; rows of weight 0 are left out.
    """
    heavy, clear = (_Tests(box, weights, len(columns)) for box in best_boxes(columns, weights))
    if weights[heavy.passing()].sum() < least / 2:  # Exact bounds would not double it.
        return [], weights != 0
    best = heavy if heavy.settle() else None
    if best is None or clear.clarity() > _CLEARER * best.clarity():
        best = clear if clear.settle() else best
    if best is None:
        return [], weights != 0
    tests = [Condition(column.name, _tidy(column, r)) for column, r in best.regions.items()]
    return tests, best.passing()


def between(below: float, above: float) -> float:
    """A short number that is over `below` and not over `above`."""
    if below + 1 == above and above.is_integer():
        return above
    short = float(number(below / 2 + above / 2, (above - below) / 3))
    return short if below < short <= above else above


class _Tests:
    def __init__(self, rows: Mapping[Column, Bools], weights: Floats, columns: int) -> None:
        self.rows, self.weights, self.columns = dict(rows), weights, columns
        self.open = weights != 0
        self.regions: dict[Column, Region] = {}

    def passing(self, but: Column | None = None) -> Bools:
        rows = [rows for column, rows in self.rows.items() if column is not but]
        return np.asarray(np.all([self.open, *rows], axis=0))

    def clarity(self) -> float:
        return clarity(self.weights[self.passing()])

    def settle(self) -> bool:
        """Make the bounds exact and drop the needless ones. Tell if the rest is significant."""
        for column in [*self.rows] * 2:
            self.fit(column, None)
        while self.drop_weakest():
            for column, region in list(self.regions.items()):
                self.fit(column, region)
        nats = evidence_among(self.passing(), self.weights > 0, self.open)
        return nats >= 1.5 * _DOUBT + sum(cost for *_, cost in self.bounds())

    def fit(self, column: Column, like: Region | None) -> None:
        """Find the column's best region given the others, with no bound that `like` lacks."""
        rows = np.flatnonzero(self.passing(but=column) & (column.bins < BINS))
        rows = rows[np.argsort(column.values[rows])]
        values, weights = column.values[rows], self.weights[rows]
        inside = self.passing()[rows]
        toll = _TOLL * max(0.0, weights[inside].sum()) / max(1, np.count_nonzero(inside))
        if column.categories:
            tight, loose = (
                _best_categories(values, each, column.categories)
                for each in (weights - toll, weights)
            )
        else:
            tight, loose = (_best_interval(values, w, like) for w in (weights - toll, weights))
        # Rows at the base rate weigh nothing on average, so an untolled bound drifts through them.
        extra = loose.holds(values, column.categories) & ~tight.holds(values, column.categories)
        self._set(column, loose if clarity(weights[extra]) > _SURE else tight)

    def bounds(self) -> Iterator[tuple[Column, Region, float]]:
        """Each bound's column, its region without the bound, and what the bound costs in nats."""
        for column, region in self.regions.items():
            cost = math.log(self.columns)
            if isinstance(region, Categories):
                choices = math.comb(len(column.categories), len(region.values))
                yield column, Interval(), cost + math.log(choices)
            elif isinstance(region, Interval):
                cost += math.log(np.count_nonzero(np.bincount(column.bins)[:BINS]))
                if region.low > -math.inf:
                    yield column, replace(region, low=-math.inf, low_closed=False), cost
                if region.high < math.inf:
                    yield column, replace(region, high=math.inf), cost

    def drop_weakest(self) -> bool:
        """Drop the bound with the least evidence, unless all have enough."""
        margins = []
        for column, wider, cost in self.bounds():
            rows = self.passing(but=column)
            if wider != Interval():
                rows &= wider.holds(column.values)
            nats = evidence_among(self.rows[column], self.weights > 0, rows)
            margins.append((nats - cost, column, wider))
        if not margins or (weakest := min(margins, key=lambda margin: margin[0]))[0] >= _DOUBT:
            return False
        self._set(*weakest[1:])
        return True

    def _set(self, column: Column, region: Region) -> None:
        if region == Interval():
            self.rows.pop(column, None)
            self.regions.pop(column, None)
        else:
            self.rows[column] = region.holds(column.values, column.categories)
            self.regions[column] = region


def _best_interval(values: Floats, weights: Floats, like: Region | None) -> Interval:
    """The heaviest interval of some sorted values."""
    if not len(values):
        return Interval()
    starts = np.flatnonzero(changes(values))
    levels, sums = values[starts], np.add.reduceat(weights, starts)
    if isinstance(like, Interval):
        anchor = np.abs(sums).sum()  # So much weight at an end keeps the stretch there.
        sums[0] += anchor * (like.low == -math.inf)
        sums[-1] += anchor * (like.high == math.inf)
    weight, (start,), (stop,) = heaviest(sums[None])
    if weight[0] <= 0:
        return Interval()
    low = between(*levels[start - 1 : start + 1].tolist()) if start else -math.inf
    high = between(*levels[stop - 1 : stop + 1].tolist()) if stop < len(levels) else math.inf
    return Interval(low, high, low_closed=bool(start))


def _best_categories(values: Floats, weights: Floats, categories: tuple[str, ...]) -> Region:
    places = values.astype(int)
    sums, squares = (np.bincount(places, by) for by in (weights, weights**2))
    # Of many categories, some gain a little by chance.
    chance = 2 * math.log(max(1, len(categories) / 8)) * squares
    chosen = np.flatnonzero(sums > np.sqrt(chance))
    return Categories(tuple(categories[place] for place in chosen)) if len(chosen) else Interval()


def _tidy(column: Column, region: Region) -> Region:
    """An interval that holds a single value, as that point."""
    if isinstance(region, Interval):
        values = column.values[region.holds(column.values)]
        if values.min() == values.max():
            return point(float(values[0]))
    return region
