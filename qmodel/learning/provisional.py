"""The model of a live run so far, which grows with each snapshot.

It is LearnQModel, on the variables that focus has picked. Now and then the senses and the focus
are learned again, and it is rebuilt from the trace; the times between double, so a row's cost does
not grow. It invents no hidden variable: the saved model is learned from the whole trace.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from qmodel.arrays import Bools, Floats, Ints
from qmodel.learning.assembly import assemble
from qmodel.learning.grouping import Group
from qmodel.learning.plain import LearnQModel
from qmodel.learning.states import SKEW, find_states
from qmodel.learning.survey import survey
from qmodel.model.model import Model, System
from qmodel.model.readings import by_row, dwells
from qmodel.perception.space import Value
from qmodel.perception.triples import Perceiver, Sense, Triple
from qmodel.regions.dwell import dwell_space
from qmodel.regions.informative import informative
from qmodel.rules.rule import RuleSet
from qmodel.trace.trace import JOIN, Trace

_EARLY = 12
"""Before so many actions nothing is beyond chance, and all that changes is watched."""
_BLOCK = 64
"""The rows that are perceived at once, for a world that gives no triples."""
_DRIFT_ROWS = 32
"""The fewest rows in which a drift can be told from chance."""


class Provisional:
    def __init__(self, recorded: Callable[[], Trace]) -> None:
        """`recorded` gives the trace up to and with the last snapshot."""
        self._recorded = recorded
        self.senses: dict[str, Sense] = {}
        self.perceived = 0
        """How many snapshots came with their triples."""
        self._machines: list[tuple[LearnQModel, set[str]]] = []
        self._perceivers: dict[str, Perceiver] = {}
        self._waiting: list[tuple[Mapping[str, Value], Sequence[str], bool]] = []
        self._rows = self._built = 0
        self._done: Counter[str] = Counter()
        self._done_then: Counter[str] = Counter()
        self._constant: dict[str, Value] = {}
        """The variables that had never changed at the last rebuild, and so have no sense."""
        self._stirred = False
        self._next_look = _DRIFT_ROWS

    def see(
        self,
        values: Mapping[str, Value],
        triples: Mapping[str, Triple] | None,
        actions: Sequence[str],
        first: bool,
    ) -> bool:
        """Take in a snapshot. True means that `senses` has changed: tell the world."""
        self._rows += 1
        if actions:
            self._done.update(actions)
        self._stirred = self._stirred or not self._constant.items() <= values.items()
        if self._rows >= 1.25 * self._built + 20 and (
            self._rows >= 2 * self._built or self._news()
        ):
            self._rebuild(values)
            return True
        if not self.senses:
            return False
        if triples is None:
            self._waiting.append((values, actions, first))
            if len(self._waiting) == _BLOCK:
                self._catch_up()
            return False
        self.perceived += 1
        phases = {
            name: Triple(region, 0 if self._rests[name][region] else trend, 0)
            for name, (region, trend, _) in triples.items()
        }
        for machine, own in self._machines:
            machine.see(phases, JOIN.join(sorted(own.intersection(actions))) or None, first)
        return False

    @property
    def size(self) -> tuple[int, int]:
        """The states and the transitions."""
        machines = [machine for machine, _ in self._machines]
        return sum(len(m.states) for m in machines), sum(len(m.transitions) for m in machines)

    def is_complete(self, patience: float) -> bool:
        """Whether nothing was added for `patience` rows, and no variable is heading somewhere."""
        machines = [machine for machine, _ in self._machines]

        def is_quiet() -> bool:
            return self._rows - max((machine.added for machine in machines), default=0) > patience

        if self._stirred or self._rows < self._next_look or not is_quiet():
            return False
        self._catch_up()
        rested = min((machine.rested for machine in machines), default=self._rows)
        if rested < _DRIFT_ROWS or not is_quiet():  # In fewer rows, a move may not show.
            return False
        recent = min(rested, max(int(patience), _DRIFT_ROWS))
        self._next_look = self._rows + recent
        return not any(_drifts(values[-recent:]) for values in self._recorded().variables.values())

    def model(self) -> tuple[Model, list[str]]:
        """The model so far, and the label of the state that each system is in."""
        self._catch_up()
        trace = self._recorded()
        systems: list[tuple[System, Ints]] = []
        for machine, own in self._machines:
            actions = {name: at for name, at in trace.actions.items() if name in own}
            systems.append(
                machine.system(trace, self.senses, actions, (s.name for s, _ in systems))
            )
        spaces = {name: sense.space for name, sense in self.senses.items()}
        model, _ = assemble(trace, RuleSet(spaces=spaces, rules=[]), self.senses, systems)
        return model, [
            f"{system.name}: {system.states[state[-1]].label}" for system, state in systems
        ]

    @property
    def current(self) -> tuple[int, ...]:
        """Changes whenever the state of any system does."""
        return self._built, *(machine.current for machine, _ in self._machines)

    def _news(self) -> bool:
        """Whether a variable has begun to change, or the actions since the last rebuild count."""
        then = self._done_then
        if self._stirred or then.total() < min(_EARLY, self._done.total()):
            return True
        return any(then[a] < 4 and count > 2 * then[a] for a, count in self._done.items())

    def _rebuild(self, values: Mapping[str, Value]) -> None:
        trace = self._recorded()
        self._built, self._done_then, self._waiting = self._rows, self._done.copy(), []
        self._constant = {n: values[n] for n, v in trace.variables.items() if np.all(v == v[0])}
        self._stirred = False
        spaces = {name: dwell_space(trace, name) for name in informative(trace)}
        found = survey(trace, RuleSet(spaces=spaces, rules=[]))
        groups = found.groups
        # In a small world, what is not yet linked probably will be.
        early = _EARLY * (4 if len(groups) == 1 or len(found.signals) <= 3 else 1)
        if found.signals and sum(map(len, trace.actions.values())) < early:
            groups = [Group(found.signals, set(trace.actions))]
        self.senses, self._machines = {}, []
        for group in groups:
            action, _ = by_row(trace.actions, group.actions, len(trace))
            measured = find_states(group.signals, action, group.mode).measured
            senses = {c.name: c.sense for c in group.signals if c in measured or not c.measured}
            if senses := senses or {c.name: c.sense for c in group.signals[:1]}:
                lag = max(sense.lag for sense in senses.values())
                # Where each row brings an action, even a state of one row is real.
                skew = SKEW if np.mean(action > 0) < 0.25 else 0
                settle = lag + 1 if measured else skew
                self._machines.append((LearnQModel(senses, settle), group.actions))
                self.senses |= senses
        self._rests = {name: dwells(sense).tolist() for name, sense in self.senses.items()}
        self._perceivers = {name: Perceiver(sense) for name, sense in self.senses.items()}
        self._perceive(trace.variables, trace.categories, trace.actions, trace.first)

    def _catch_up(self) -> None:
        if not self._waiting:
            return
        rows, done, first = zip(*self._waiting, strict=True)
        self._waiting, variables, categories = [], {}, {}
        for name in self.senses:
            variables[name] = np.array([row[name] for row in rows])
            if variables[name].dtype.kind == "U":
                texts, variables[name] = np.unique(variables[name], return_inverse=True)
                categories[name] = tuple(texts.tolist())
        actions = {a: np.flatnonzero([a in row for row in done]) for a in set().union(*done)}
        self._perceive(variables, categories, actions, np.array(first))

    def _perceive(
        self,
        variables: Mapping[str, Floats],
        categories: Mapping[str, Sequence[str]],
        actions: Mapping[str, Ints],
        first: Bools,
    ) -> None:
        phases = {}
        for name, perceiver in self._perceivers.items():
            values = variables[name].astype(float)
            region, trend, _ = perceiver.scan(values, first, categories.get(name, ()))
            phases[name] = region, np.where(dwells(self.senses[name])[region], 0, trend), 0 * trend
        for machine, own in self._machines:
            done = {name: at for name, at in actions.items() if name in own}
            machine.see_all({name: phases[name] for name in machine.context}, done, first)


def _drifts(values: Floats) -> bool:
    """Whether values go with the time, beyond chance. A sense may miss a change so slow."""
    values = values[np.isfinite(values)]
    if not np.any(values != values[:1]):
        return False
    return bool(np.corrcoef(values, np.arange(len(values)))[0, 1] ** 2 * len(values) > 9)
