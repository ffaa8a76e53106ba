"""Clarke's LearnQModel, one snapshot at a time. With its defaults it is the published algorithm."""

from collections.abc import Iterable, Mapping

import numpy as np

from qmodel.arrays import Bools, Ints, changes, runs
from qmodel.learning.assembly import Learned, assemble
from qmodel.learning.labels import add_labels, system_name
from qmodel.learning.survey import find_senses
from qmodel.learning.tally import tally
from qmodel.model.model import Mode, Quality, System
from qmodel.model.readings import Actions, actions_of, by_row, read
from qmodel.perception.triples import Perceiver, Sense, Triple
from qmodel.rules.rule import RuleSet
from qmodel.trace.trace import Trace
from qmodel.trace.vocabulary import owner


class LearnQModel:
    """One system. Its context is given, or else grows by the objects that change at an action.

    A state counts once it has lasted over `settle` rows, and then from its first sign.
    """

    def __init__(self, context: Iterable[str] = (), settle: int = 0) -> None:
        self.context = list(context)
        self._grows, self._settle = not self.context, settle
        self.states: dict[tuple[Triple, ...], int] = {}
        """A state from before the context grew is shorter: the rest is "don't know"."""
        self.transitions: set[tuple[int, str | None, int]] = set()
        self.current = -1
        self.rows = self.added = 0
        """The rows seen, and how many had been seen when a state or transition was last added."""
        self._last: Mapping[str, Triple] = {}
        self._entries: dict[int, int] = {}
        self._seen: tuple[Triple, ...] = ()
        self._seen_since = self._unsettled_since = 0
        self._action: str | None = None

    def see(
        self, triples: Mapping[str, Triple], action: str | None, first: bool, rows: int = 1
    ) -> None:
        """Take in a snapshot, which may stand for several rows that are all alike."""
        if action and self._grows and not first:
            changed = {owner(name) or name for name in triples if triples[name] != self._last[name]}
            joining = [name for name in triples if (owner(name) or name) in changed]
            self.context += [name for name in joining if name not in self.context]
        self._last = triples
        state = tuple(triples[name] for name in self.context)
        if action or first or self.states.get(self._seen) == self.current:
            self._unsettled_since, self._action = self.rows, action
        if state != self._seen:
            self._seen, self._seen_since = state, self.rows
        self.rows += rows
        known = self.states.get(state)
        settled = first or self.rows - self._seen_since > self._settle
        if settled and (known != self.current or action):
            target = self.states.setdefault(state, len(self.states))
            edge = self.current, self._action, target
            if known is None or not (first or edge in self.transitions):
                self.added = self.rows
            if not first:
                self.transitions.add(edge)
            self.current = self._entries[self._unsettled_since] = target

    @property
    def rested(self) -> int:
        """For how many rows nothing has changed; 0 while a variable has a trend."""
        return 0 if any(triple.trend for triple in self._seen) else self.rows - self._seen_since

    def see_all(
        self, triples: Mapping[str, tuple[Ints, Ints, Ints]], actions: Actions, first: Bools
    ) -> None:
        """Take in many rows, with the same result as one at a time."""
        action, names = by_row(actions, actions, len(first))
        begins = first | (action > 0)
        begins |= np.roll(begins, 1)
        for part in (part for triple in triples.values() for part in triple):
            begins |= changes(part)
        begins[0] = True
        starts, lengths = runs(begins)
        columns = [map(Triple, *(part[starts].tolist() for part in t)) for t in triples.values()]
        for row, rows, *seen in zip(starts, lengths.tolist(), *columns, strict=True):
            self.see(dict(zip(triples, seen, strict=True)), names[action[row]], first[row], rows)

    def system(
        self, trace: Trace, senses: Mapping[str, Sense], actions: Actions, taken: Iterable[str] = ()
    ) -> tuple[System, Ints]:
        """The machine so far, with its counts, and the state of each row that it has seen."""
        lengths = np.diff(list(self._entries), append=len(trace))
        state = np.repeat(list(self._entries.values()), lengths)
        used, state = np.unique(state, return_inverse=True)
        readings = {name: read(trace, name, senses[name]) for name in self.context}
        states, transitions = tally(trace, state, *by_row(actions, actions, len(trace)), readings)
        triples = list(self.states)
        for one, number in zip(states, used, strict=True):
            one.mode, one.values = one.id, dict.fromkeys(self.context)
            for name, (place, trend, change) in zip(self.context, triples[number], strict=False):
                if place >= 0:
                    one.values[name] = Quality(senses[name].space[place], trend, change=change)
        lead = next((name for name in self.context if senses[name].window), None)
        system = System(
            name=system_name(self.context, lead or self.context[0], list(taken)),
            variables=list(self.context),
            states=states,
            transitions=transitions,
            modes=[Mode(id=one.mode) for one in states],
        )
        add_labels(system, senses, lead)
        return system, state


def learn_plain(trace: Trace, rules: RuleSet) -> Learned:
    """The published learner on a whole trace: one system, and a state for each set of triples."""
    senses = find_senses(trace, rules.spaces)
    actions = actions_of(trace, {name: senses[name] for name in senses if name in trace.controls})
    triples = {
        name: Perceiver(sense).scan(
            trace.variables[name], trace.first, trace.categories.get(name, ())
        )
        for name, sense in senses.items()
    }
    learner = LearnQModel(() if actions else senses)  # With no action, a context would never form.
    learner.see_all(triples, actions, trace.first)
    systems = [learner.system(trace, senses, actions)] if learner.context else []
    return assemble(trace, rules, senses, systems)
