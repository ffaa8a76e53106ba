"""Flows of single steps: a short polynomial for each variable, and terms for where it fails."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement, product

import numpy as np

from qmodel.arrays import Bools, Floats, Ints
from qmodel.learning.regression import select
from qmodel.model.dynamics import Guard, Terms
from qmodel.model.flow import Factor, Flow, Term
from qmodel.perception.space import Categories, Condition, Interval, Region
from qmodel.rules.counting import holds
from qmodel.rules.guards import GuardSearch
from qmodel.trace.derived import derive
from qmodel.trace.trace import ACTION, Trace

PRODUCTS = 220
"""The most products of variables to choose from: all of up to four among six variables."""
HIGHEST = 7
"""The degree that follows a whole period of a sine to within a thousandth."""
LARGEST_DIGITS = 70
"""Of a term's value. Selection multiplies four, and floats end at 308 digits."""
PRICE = 0.02
"""Nats a row: a term must take this share off the error."""
TOLERANCE = 0.005
"""The share of a change's usual size that is not worth a term."""
OUTLIER = 6.0
"""Median errors, or four standard deviations. A step so far off met something, such as a wall."""
CORE = 2.5
"""Median errors. A plane finds the usual steps first, since a polynomial would bend to the rest."""
REFITS = 4
PURE = 0.95
"""The share of the steps under a guard that must be of its kind, for it to be narrow enough."""
MOST_GUARDS = 6
"""For one kind of step."""


class Fitter:
    """`values` has a column for each variable, and a line for each step, from before it."""

    def __init__(self, names: list[str], values: Floats, actions: list[str], action: Ints) -> None:
        self.names, self.values, self.actions, self.action = names, values, actions, action
        self.derived: dict[str, str] = {}
        """The definitions of the variables that the terms' tests name."""
        self._terms, self._simple = _candidates(names, actions, np.abs(values).max())
        columns = dict(zip(names, values.T.copy(), strict=True))
        self._table = Terms(self._terms, actions)(columns, action)
        self._products = self._table @ self._table.T

    def flow(self, rates: Floats, within: tuple[float, float]) -> Flow:
        floor = TOLERANCE * float(rates.std() or abs(rates[0]) or 1)
        usual = np.ones(len(rates), bool)
        for count, medians in [(self._simple, CORE)] * REFITS + [
            (len(self._terms), OUTLIER)
        ] * REFITS:
            odd = self._table[:count, ~usual]
            products = self._products[:count, :count] - odd @ odd.T
            weights = _weights(self._table[:count], products, rates * usual, usual.sum(), floor)
            errors = rates - weights[chosen := weights.nonzero()[0]] @ self._table[chosen]
            error = math.hypot(np.median(np.abs(errors)), floor)
            usual = np.abs(errors) < medians * error
        terms = self._weighted(weights, ())
        for sign in (1, -1):
            for when, held in self._guards(sign * errors > OUTLIER * error):
                table = self._table[: self._simple, held]
                weights = _weights(table, table @ table.T, errors[held], held.sum(), error)
                errors[held] -= weights @ table
                terms += self._weighted(weights, when)
        return Flow(1, terms, math.hypot(errors.std(), floor), within=within)

    def _weighted(self, weights: Floats, when: Guard) -> tuple[Term, ...]:
        pairs = zip(weights.tolist(), self._terms, strict=False)
        return tuple(Term(w, term.factors, _both(term.when, when)) for w, term in pairs if w)

    def _guards(self, odd: Bools) -> Iterator[tuple[Guard, Bools]]:
        table = np.column_stack([self.values, self.action])
        return covering([*self.names, ACTION], table, odd, self.derived, self.actions)


def covering(
    names: list[str],
    table: Floats,
    wanted: Bools,
    derived: dict[str, str],
    actions: Sequence[str] = (),
) -> Iterator[tuple[Guard, Bools]]:
    """Guards for the wanted lines, one after another, and where each holds. Adds to `derived`."""
    # The search for an action's guard reads the row before each of those that it is given.
    columns = dict(zip(names, np.vstack([table, table[-1]]).T, strict=True))
    blank = np.zeros(len(table) + 1)
    cases = Trace(blank, columns, blank > 0, {ACTION: tuple(actions)} if actions else {})
    search, left = GuardSearch(cases, names), np.ones(len(table), bool)
    for _ in range(MOST_GUARDS):
        when, held, named = Guard(), np.ones(len(table), bool), dict[str, str]()
        # It sees a sample, so a guard for something rare is too wide, and is narrowed in turn.
        while len(rows := np.flatnonzero(held & left)) and (not when or wanted[rows].mean() < PURE):
            if not (guard := search.of_action(rows + 1, wanted[rows])):
                break
            narrower = held & holds(derive(cases, guard.derived), guard.when)[:-1]
            if narrower[rows].all():
                break
            when, held, named = _both(when, guard.when), narrower, named | guard.derived
        if not when or 2 * wanted[rows].sum() <= len(rows):
            return
        derived |= named
        left &= ~held
        yield when, held


def _both(wide: Guard, narrow: Guard) -> Guard:
    """Their tests, without those that another makes needless."""
    needless = {
        old
        for old, new in product(wide, narrow)
        if old == new or (old.variable == new.variable and _includes(old.region, new.region))
    }
    return (*(test for test in wide if test not in needless), *narrow)


def _includes(wide: Region, narrow: Region) -> bool:
    return isinstance(wide, Interval) and isinstance(narrow, Interval) and wide.includes(narrow)


def _weights(table: Floats, products: Floats, rates: Floats, rows: int, floor: float) -> Floats:
    moments = np.pad(products, (0, 1))
    moments[-1] = moments[:, -1] = np.append(table @ rates, rates @ rates)
    prices = np.full(len(table), PRICE + math.log(rows) / rows)
    return select(moments / rows, prices, floor, len(table))


def _candidates(names: list[str], actions: list[str], largest: float) -> tuple[list[Term], int]:
    """The terms to choose from, and how many of the first make a plane for each action."""
    products: list[tuple[Factor, ...]] = [()]
    for degree in range(1, HIGHEST + 1):
        more = list(map(Counter, combinations_with_replacement(names, degree)))
        if len(products) + len(more) > PRODUCTS or largest > 10 ** (LARGEST_DIGITS / degree):
            break
        products += [tuple(Factor(name, power=n) for name, n in each.items()) for each in more]
    tests = [(Condition(ACTION, Categories((each,), each)),) for each in actions]
    linear, others = products[: 1 + len(names)], products[1 + len(names) :]
    simple = [Term(1, factors) for factors in linear] + [Term(1, (), when) for when in tests]
    scaled = [Term(1, factors, when) for factors in linear[1:] for when in tests]
    return [*simple, *scaled, *(Term(1, factors) for factors in others)], len(simple)
