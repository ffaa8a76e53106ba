"""Specialisation by generations, which the cluster and landmark methods share."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from qmodel.arrays import Bools, Floats, Ints
from qmodel.perception.space import Categories, Condition, Space, locate
from qmodel.rules.counting import holds, within
from qmodel.rules.published import Parameters
from qmodel.rules.published_effort import beam, disclose
from qmodel.rules.related import Cause
from qmodel.rules.rule import Rule
from qmodel.trace.trace import Trace


class Choice(NamedTuple):
    """Disjoint tests, of which a rule may add one."""

    conditions: list[Condition]
    place: Ints
    """Which of them holds in each row, or -1."""

    @classmethod
    def of(cls, trace: Trace, name: str, space: Space) -> "Choice":
        place = locate(space, trace.variables[name], trace.categories.get(name, ()))
        return cls([Condition(name, region) for region in space], place)


def category_space(trace: Trace, name: str, values: Floats, most: int) -> Space:
    """A region for each category among `values`, or for the commonest if there are too many."""
    counts = np.bincount(values[np.isfinite(values)].astype(int))
    common = np.sort(np.argsort(-counts, kind="stable")[:most])
    texts = [trace.categories[name][i] for i in common if counts[i]]
    return tuple(Categories((text,), text) for text in texts)


def specialise(
    trace: Trace,
    spaces: Mapping[str, Space],
    causes: Mapping[str, Sequence[Cause]],
    choice: Callable[[str, Bools], Choice],
    parameters: Parameters,
) -> list[Rule]:
    """All generations of rules for each region of each variable.

    `choice` gives the tests to try on a variable, given the rows where the outcome holds.
    """
    links = sum(len(space) * len(causes[name]) for name, space in spaces.items())
    width = beam(trace, sum(len(space) for name, space in spaces.items() if causes[name]), links)
    rules, cut_short = [], False
    for name, space in spaces.items():
        if np.fmin.reduce(trace.variables[name]) == np.fmax.reduce(trace.variables[name]):
            continue
        for region in space:
            outcome = Condition(name, region)
            now = holds(trace, [outcome])
            if not (rate := float(now.mean())):
                continue
            generation = [Rule((), outcome, 0.0, rate, len(trace), rate)]
            rules += generation
            choices = [
                choice(cause, now)
                if isinstance(cause, str)
                else Choice([cause], holds(trace, [cause]).astype(np.int8) - 1)
                for cause in causes[name]
            ]
            if not any(each.conditions for each in choices):
                continue
            family, known = _Family(trace, now, choices, parameters), Known(generation)
            while generation:
                children = filter(known.admit, family.children(generation))
                generation = list(islice(children, width))
                cut_short |= next(children, None) is not None
                rules += generation
    if cut_short:
        disclose(f"each region keeps its best {width} rules of a generation")
    return rules


class Known:
    """Pruning: a rule is no news if one with some of its tests says the same."""

    def __init__(self, rules: Iterable[Rule] = ()) -> None:
        self._tests: dict[object, list[frozenset[Condition]]] = defaultdict(list)
        for rule in rules:
            self.admit(rule)

    def admit(self, rule: Rule) -> bool:
        """Whether the rule is news; if so, it is known from now on."""
        tests = frozenset(rule.conditions)
        alike = self._tests[rule.outcome, rule.deadline, rule.probability]
        if news := not any(other <= tests for other in alike):
            alike.append(tests)
        return news


class _Family:
    """Counts all the children of a rule in one histogram of the rule's rows."""

    def __init__(
        self, trace: Trace, now: Bools, choices: Sequence[Choice], parameters: Parameters
    ) -> None:
        self.trace, self.parameters = trace, parameters
        soon = within(trace, now, parameters.deadline)
        self.deadlines = [(0.0, float(now.mean())), (parameters.deadline, float(soon.mean()))]
        self.tests = [test for choice in choices for test in choice.conditions]
        self.places = {test: place for place, test in enumerate(self.tests)}
        # A key tells a row's test (0 for none), and whether the outcome comes late, soon or now.
        timing = soon.astype(np.int32) + now
        keys, before = [], 0
        for choice in choices:
            test = np.where(choice.place < 0, 0, choice.place.astype(np.int32) + before + 1)
            keys.append(3 * test + timing)
            before += len(choice.conditions)
        self.keys = np.column_stack(keys)

    def children(self, parents: Sequence[Rule]) -> Iterator[Rule]:
        """The children with support and gain enough, the best first."""
        counts = np.array([self._count(parent) for parent in parents])
        support = counts.sum(axis=2, keepdims=True)
        successes = np.cumsum(counts[:, :, :0:-1], axis=2)
        probability = successes / np.maximum(support, 1)
        before = np.array([parent.probability for parent in parents])[:, None, None]
        good = (support >= self.parameters.support) & (probability - before >= self.parameters.gain)
        accuracy = successes - support * [rate for _, rate in self.deadlines]
        for parent, test, timing in np.argwhere(good)[np.argsort(-accuracy[good], kind="stable")]:
            deadline, base_rate = self.deadlines[timing]
            yield Rule(
                (*parents[parent].conditions, self.tests[test]),
                parents[parent].outcome,
                deadline,
                float(probability[parent, test, timing]),
                int(support[parent, test, 0]),
                base_rate,
            )

    def _count(self, parent: Rule) -> Ints:
        """For each test added to the parent's, the rows of each timing."""
        keys = self.keys.compress(holds(self.trace, parent.conditions), axis=0)
        counts = np.bincount(keys.ravel(), minlength=3 * len(self.tests) + 3).reshape(-1, 3)[1:]
        # The other tests on a variable that is tested already have no rows either.
        counts[[self.places[test] for test in parent.conditions]] = 0
        return counts


def ranked(rules: Iterable[Rule]) -> list[Rule]:
    """Best first by weighted relative accuracy; of equals, the simpler and the sooner."""
    return sorted(
        rules,
        key=lambda rule: (
            rule.support * (rule.base_rate - rule.probability),
            len(rule.conditions),
            rule.deadline,
        ),
    )
