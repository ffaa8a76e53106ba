"""Flows of single steps, taken from many points at once."""

from collections.abc import Collection, Mapping, Sequence
from typing import TypeVar

import numpy as np

from qmodel.arrays import Bools, Floats, Ints
from qmodel.model.flow import Factor, Flow, Term
from qmodel.perception.space import Condition
from qmodel.trace.derived import derive, mentioned
from qmodel.trace.trace import ACTION, Trace

_BEYOND = 1.2
"""Little is known beyond the values seen, so a point goes only a tenth of their range further."""

T = TypeVar("T")
Guard = tuple[Condition, ...]


class Terms:
    """Computes these terms, but for their weights, with each test and power computed once."""

    def __init__(self, terms: Sequence[Term], actions: Sequence[str]) -> None:
        self._actions = actions
        self._tests, self._gates, self._gate = _indexed([term.when for term in terms])
        self._factors, self._products, self._product = _indexed([term.factors for term in terms])

    def __call__(self, columns: Mapping[str, Floats], action: Ints) -> Floats:
        """A line for each term."""
        tests = [
            np.array([each in test.region for each in self._actions])[action]
            if test.variable == ACTION
            else test.region.holds(columns[test.variable])
            for test in self._tests
        ]
        gates = np.array([*tests, np.ones(len(action), bool)])[self._gates].all(1)
        powers = [_power(columns[factor.variable], factor) for factor in self._factors]
        products = np.array([*powers, np.ones(len(action))])[self._products].prod(1)
        return np.asarray(products[self._product] * gates[self._gate])


def _power(values: Floats, factor: Factor) -> Floats:
    """NumPy's own is a hundred times slower."""
    result = values
    for _ in range(factor.power - 1):
        result = result * values
    return result


def _indexed(groups: Sequence[tuple[T, ...]]) -> tuple[list[T], Ints, Ints]:
    """The distinct members; each distinct group's places among them, padded with -1; and which
    of those each group is."""
    distinct = {group: n for n, group in enumerate(dict.fromkeys(groups))}
    members = {each: n for n, each in enumerate(dict.fromkeys(e for g in distinct for e in g))}
    table = np.full((len(distinct), max([1, *map(len, distinct)])), -1)
    for line, group in zip(table, distinct, strict=True):
        line[: len(group)] = [members[each] for each in group]
    return list(members), table, np.array([distinct[group] for group in groups], int)


class Dynamics:
    """A point has a value for each variable, from -1 at the least seen to 1 at the greatest."""

    def __init__(
        self,
        flows: Mapping[str, Flow],
        endings: Sequence[Guard],
        derived: Mapping[str, str],
        actions: Sequence[str],
        step: float,
    ) -> None:
        self.variables, self.actions = list(flows), list(actions)
        low, high = np.transpose([flow.within for flow in flows.values() if flow.within])
        self._middle, self.spans = (low + high) / 2, high - low
        keys = dict.fromkeys((t.factors, t.when) for flow in flows.values() for t in flow.terms)
        place = {key: number for number, key in enumerate(keys)}
        self._terms = Terms([Term(1, *key) for key in keys], actions)
        self._weights = np.zeros((len(keys), len(flows)))
        for column, flow in enumerate(flows.values()):
            for term in flow.terms:
                self._weights[place[term.factors, term.when], column] += term.weight
        self._weights *= step * 2 / self.spans
        self._endings = endings
        self._for_terms = _needed([when for _, when in keys], derived, flows)
        self._for_endings = _needed(endings, derived, flows)

    def scaled(self, values: Floats) -> Floats:
        return np.asarray(2 * (values - self._middle) / self.spans)

    def measured(self, points: Floats) -> Floats:
        return np.asarray(self._middle + points * self.spans / 2)

    def after(self, points: Floats, actions: Ints) -> Floats:
        """Where each point's action takes it. A polynomial says nothing of values never seen."""
        terms = self._terms(self._columns(np.clip(points, -1, 1), self._for_terms), actions)
        return np.asarray(np.clip(points + terms.T @ self._weights, -_BEYOND, _BEYOND))

    def ends(self, points: Floats) -> Bools:
        """Whether an episode ends at each."""
        ended, columns = np.zeros(len(points), bool), self._columns(points, self._for_endings)
        for when in self._endings:
            ended = ended | np.all([test.region.holds(columns[test.variable]) for test in when], 0)
        return ended

    def _columns(self, points: Floats, derived: Mapping[str, str]) -> dict[str, Floats]:
        columns = dict(zip(self.variables, self.measured(points).T.copy(), strict=True))
        return derive(Trace(points[:, 0], columns, np.zeros(len(points), bool)), derived).variables


def _needed(
    guards: Sequence[Guard], derived: Mapping[str, str], known: Collection[str]
) -> dict[str, str]:
    """The definitions that these guards need, beyond the variables that are known."""
    tested = {test.variable for when in guards for test in when}.difference(known)
    for name, definition in reversed(dict(derived).items()):
        tested |= mentioned(definition).difference(known) if name in tested else set()
    return {name: definition for name, definition in derived.items() if name in tested}
