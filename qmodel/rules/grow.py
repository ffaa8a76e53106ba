"""Growing conjunctions: one histogram scores every test at every deadline."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from qmodel.arrays import Bools, Floats, Ints
from qmodel.rules.columns import Column, Test, overlap
from qmodel.rules.outcome import Draft, Outcome, Question, plainness

BEAM = 3
MOST_TESTS = 3
HINT = 1.5
"""The loose score, in nats, that makes a first test worth growing."""
SWITCHES = 8
"""Up to so many tests on switches are all grown, since two may matter only together."""


class Menu:
    """The tests of some columns, as stretches of one long histogram."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns
        self.offsets = np.cumsum([0, *(len(column.space) + 1 for column in columns)])
        entries = [(place, *entry) for place, c in enumerate(columns) for entry in c.tests]
        self.tests: list[Test] = [entry[3] for entry in entries]
        self.owner, first, last = np.array([e[:3] for e in entries], int).reshape(-1, 3).T
        self.start = self.offsets[self.owner] + first
        self.stop = self.offsets[self.owner] + last + 1
        self.plainness = np.array([0.97 * test.plainness for test in self.tests])
        self.switch = np.array([c.discrete and len(c.tests) == 2 for c in columns], bool)[
            self.owner
        ]
        self.control = np.array([column.control for column in columns], bool)[self.owner]

    @cached_property
    def pulse(self) -> Bools:
        """The tests that hold only for a moment at a time."""
        found = []
        for column in self.columns:
            stayed = np.zeros(len(column.space) + 1, int)
            if column.discrete:
                bins = column.bins
                stayed = np.bincount(bins[1:][bins[1:] == bins[:-1]], minlength=len(stayed))
            rare = column.discrete & (column.counts < 0.2 * len(column.values))
            brief = rare & (stayed[:-1] < 0.8 * column.counts)
            found += [a == b and brief[a] for a, b, _ in column.tests]
        return np.array(found, bool)


class Grower:
    """Looks for the best rules for one outcome, on a sample of the rows."""

    def __init__(self, menu: Menu, outcome: Outcome) -> None:
        self.menu, self.outcome = menu, outcome
        self.rows, weights = outcome.sample
        self.by_deadline = (np.tri(len(weights)) * weights).astype(np.float32)
        """Turns the sample's rows on each rung into the log's rows up to each rung."""
        rungs = outcome.rungs[self.rows, None]
        bins = np.stack([column.bins[self.rows] for column in menu.columns], 1)
        self.cells = bins + menu.offsets[:-1] + 1 + rungs * (menu.offsets[-1] + 1)
        own, region = outcome.test.column, outcome.test.region
        related = np.array([bool(column.family & own.family) for column in menu.columns])
        self.foreign = ~related[menu.owner]
        # Where the variable stands may matter to what moves it; its own derivatives do not.
        self.context = np.zeros(len(menu.tests), bool)
        for place in np.flatnonzero(~self.foreign):
            test = menu.tests[place]
            if not test.cuts and not test.column.synthesised:
                self.context[place] = test.column is not own or not overlap(test.region, region)
        self.sequence = self.context & (own.discrete and len(own.tests) > 2)

    def best(self, question: Question, fresh: Bools) -> list[Draft]:
        """The best strict rule on the `fresh` rows, and its controlled and loose rivals."""
        menu = self.menu
        places = np.flatnonzero((fresh & question.rows)[self.rows])
        scores = self._scores(question, places, menu.pulse[:, None])
        allowed = self.foreign | (self.sequence & question.trigger)
        promise = scores[1].max(1) * menu.plainness * allowed
        roots: list[int] = []
        for pool in [allowed] * BEAM + [menu.control]:
            unused = pool & ~np.isin(menu.owner, menu.owner[roots]) if roots else pool
            root = int(np.argmax(np.round(promise * unused, 6)))
            if unused[root] and promise[root] > max(HINT, 0.1 * promise.max()):
                roots.append(root)
        switches = np.flatnonzero(menu.switch & self.foreign)
        if len(switches) <= SWITCHES and not question.trigger:
            roots += [int(place) for place in switches if place not in roots]
        found: list[tuple[float, Draft]] = []
        for root in roots:
            column = allowed & (menu.owner == menu.owner[root])
            found += self._records(question, (), scores, column, menu.pulse)
            found += self._grow(question, root, places)
        found.sort(key=lambda entry: -round(entry[0], 6))
        strict = [entry for entry in found if entry[1].strict and entry[0] > HINT]
        loose = [entry for entry in found if not entry[1].strict][:1]
        controlled = [e for e in strict if all(test.column.control for test in e[1].tests)]
        controlled.sort(key=lambda entry: -round(entry[0], 6) * 0.6 ** len(entry[1].tests))
        if strict and loose and strict[0][0] > 0.4 * loose[0][0]:
            loose = []
        return list(dict.fromkeys(draft for _, draft in strict[:1] + controlled[:1] + loose))

    def _grow(self, question: Question, place: int, places: Ints) -> list[tuple[float, Draft]]:
        menu, found = self.menu, []
        pulse = np.full(len(menu.tests), menu.pulse[place])
        tests: tuple[Test, ...] = ()
        allowed = self.foreign | (
            self.context & (question.trigger or self.outcome.test.column.rate)
        )
        while len(tests) < MOST_TESTS - 1:
            tests += (menu.tests[place],)
            owner = menu.owner[place]
            bins = menu.columns[owner].bins[self.rows[places]] + menu.offsets[owner]
            places = places[(bins >= menu.start[place]) & (bins < menu.stop[place])]
            allowed = allowed & (menu.owner != owner)
            if not allowed.any():
                break
            scores = self._scores(question, places, pulse[0])
            found += self._records(question, tests, scores, allowed, pulse)
            # Halfway between the two scores leads on to rules that are both wide and sure.
            promise = (np.maximum(scores[0], 0) + scores[1]).max(1) * menu.plainness * allowed
            place = int(np.argmax(np.round(promise, 6)))
            if promise[place] <= 0:
                break
        return found

    def _records(
        self,
        question: Question,
        tests: tuple[Test, ...],
        scores: tuple[Floats, Floats],
        allowed: Bools,
        pulse: Bools,
    ) -> list[tuple[float, Draft]]:
        """The best rule by each score that adds one allowed test to `tests`, if any scores."""
        records = []
        for strict, table in zip((True, False), scores, strict=True):
            worth = np.round(table.max(1) * self.menu.plainness * allowed, 6)
            if worth[place := int(worth.argmax())] <= 0:
                continue
            rung = table[place].argmax()
            grown, deadline = (*tests, self.menu.tests[place]), float(self.outcome.ladder[rung])
            draft = Draft(question, grown, deadline, strict, bool(pulse[place]))
            records.append((float(worth[place]) * plainness(tests), draft))
        return records

    def _scores(self, question: Question, places: Ints, pulse: Bools) -> tuple[Floats, Floats]:
        """Both scores of each test at each deadline, among these rows of the sample."""
        menu, shape = self.menu, (len(self.by_deadline), self.menu.offsets[-1] + 1)
        counts = np.bincount(self.cells.take(places, 0).ravel(), minlength=shape[0] * shape[1])
        below = counts.reshape(shape).cumsum(1, np.float32)
        # Tests far outnumber deadlines, so they lie side by side in memory, where numpy is quick.
        met = (self.by_deadline @ (below.take(menu.stop, 1) - below.take(menu.start, 1))).T
        return question.scores(met[:, :-1], met[:, -1:], self.outcome.ladder, pulse)
