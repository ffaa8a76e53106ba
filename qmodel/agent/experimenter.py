"""Exploring a world in which time may pass with no action, and most actions do nothing."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from qmodel.agent.agenda import LONG, QUIET_ROWS, Agenda, Deeds, influence
from qmodel.agent.prospects import best
from qmodel.agent.records import Records
from qmodel.agent.teacher import Step
from qmodel.arrays import examples, joint
from qmodel.perception.triples import Observer
from qmodel.regions.dwell import dwell_space
from qmodel.rules.rule import RuleSet
from qmodel.systems.learn import learn_systems
from qmodel.systems.readings import alphabet, decode, encode, read
from qmodel.systems.survey import find_senses
from qmodel.systems.tracking import Tracker
from qmodel.trace.trace import Trace
from qmodel.worlds.world import Snapshot

ENOUGH = 0.12
"""No prize above this is left once each action that works was tried eight times in each state."""
_MOST_COMBINATIONS = 40
_LAG = 3
"""The rows that an effect takes to begin, before the time that it takes to be perceived."""
_REST = 15
"""The least rows for which a state at rest is shown before it is changed."""


class Outlook:
    """The model of a trace, followed live, with an agenda for each machine.

    A variable that some action seems to change, and that no system has yet, is a machine too.
    """

    def __init__(self, trace: Trace, actions: Sequence[str], recent: Sequence[Snapshot]) -> None:
        spaces = {name: dwell_space(trace, name) for name in trace.variables}
        model, states = learn_systems(trace, RuleSet(spaces=spaces, rules=[]))
        others = {name: space for name, space in spaces.items() if name not in model.senses}
        senses = find_senses(trace, others) | model.senses
        self.rows = len(trace)
        self.lag = _LAG + min(max((s.window for s in senses.values()), default=1), 2 * _LAG)
        deeds = Deeds.of(trace, actions)
        readings = {name: read(trace, name, sense) for name, sense in senses.items()}
        pull = {
            name: influence(seen, trace.first, deeds, self.lag) for name, seen in readings.items()
        }
        self._loose = {n: s for n, s in senses.items() if n in others and pull[n].any()}

        machines = []
        for system in model.systems:
            moving = [any(q and q.trend for q in state.values.values()) for state in system.states]
            influences = np.max([pull[name] for name in system.variables], 0)
            influences[np.isin(actions, system.actions)] = 1
            machines.append((states[system.name], np.array(moving), influences))
        for name, sense in self._loose.items():
            trends = decode(sense, np.arange(alphabet(sense)))[1]
            machines.append((readings[name], trends != 0, pull[name]))
        state = joint(np.zeros(len(trace), int), *(machine[0] for machine in machines))
        self._combinations: dict[tuple[int, ...], int] = {}
        if len(machines) != 1 and state.max() < _MOST_COMBINATIONS:
            rows = examples(state)
            seen = [tuple(int(machine[0][row]) for machine in machines) for row in rows]
            self._combinations = {states: place for place, states in enumerate(seen)}
            moving = [any(m[1][s] for m, s in zip(machines, states)) for states in seen] + [True]
            influences = np.max([np.zeros(len(actions)), *(m[2] for m in machines)], 0)
            machines.append((state, np.array(moving), influences))
        self.agendas = [Agenda(*machine, trace.first, deeds, self.lag) for machine in machines]

        self._tracker, self._observer = Tracker(model), Observer(self._loose)
        self.states: list[int] = []
        self.ages = np.zeros(len(machines), int)
        """The state that each machine is in, and for how many rows."""
        for row, snapshot in enumerate(recent, len(trace) - len(recent)):
            self.see(snapshot)
            if row == len(trace) - len(recent):  # What is hidden there, only the learner knows.
                for name, belief in self._tracker.beliefs.items():
                    belief *= 0.01
                    belief[states[name][row]] += 0.99

    def see(self, snapshot: Snapshot) -> None:
        first = snapshot.time == 0 or not self.states
        self._tracker.see(snapshot.values, snapshot.actions, first)
        states = [int(belief.argmax()) for belief in self._tracker.beliefs.values()]
        for name, (region, trend, _) in self._observer.see(snapshot.values, first).items():
            states.append(int(encode(self._loose[name], np.array(region), np.array(trend))))
        if self._combinations:
            states.append(self._combinations.get(tuple(states), len(self._combinations)))
        self.ages = (self.ages * (0 if first else np.equal(states, self.states))) + 1
        self.states = states


class Experimenter:
    """Goes for the best prize on any agenda, and learns again as the trace grows."""

    def __init__(
        self,
        actions: Sequence[str],
        recorded: Callable[[], Trace],
        random: np.random.Generator,
        budget: int,
    ) -> None:
        self.actions, self.recorded, self.random, self.budget = actions, recorded, random, budget
        trace = recorded()
        self.records = Records(trace, budget // 20)
        self.outlook = Outlook(trace, actions, [])
        self.recent: deque[Snapshot] = deque(maxlen=40)
        self.rows = len(trace) - 1
        self.news = 0
        """The last row in which a record was broken."""

    def see(self, snapshot: Snapshot) -> None:
        self.rows += 1
        self.recent.append(snapshot)
        self.outlook.see(snapshot)
        self.records.see(snapshot.values, snapshot.time == 0)
        if self.records.broken:
            self.news = self.rows

    def steps(self) -> Iterator[Step]:
        for step in self._experiments():
            yield step
            if self.records.runaway:
                yield None

    def _experiments(self) -> Iterator[Step]:
        yield from [()] * _REST
        while True:
            if self.news > self.outlook.rows:
                yield from self._watch()
            grown = self.rows / self.outlook.rows
            if grown > (1.03 if self.news > self.outlook.rows else 1.12):
                self._learn()
            worth, machine, option = self._choose()
            if worth < ENOUGH and self.rows > 1.02 * self.outlook.rows:
                self._learn()
                continue
            stable = max(agenda.news for agenda in self.outlook.agendas) < 0.8 * self.rows
            if worth < (ENOUGH if stable else ENOUGH / 2):
                return
            if option is None:
                yield None
                yield from [()] * self.outlook.lag
            elif option == len(self.actions):
                yield from self._wait(machine)
            else:
                yield from self._try(machine, option)

    def _learn(self) -> None:
        self.outlook = Outlook(self.recorded(), self.actions, self.recent)

    def _choose(self) -> tuple[float, int, int | None]:
        """The best prize in reach, the machine that has it, and what to do now; None resets."""
        outlook = self.outlook
        worths = np.array(
            [
                np.append(np.maximum(prize, ahead), afresh)
                for agenda, state in zip(outlook.agendas, outlook.states, strict=True)
                for prize, ahead, afresh in [agenda.worths(state)]
            ]
        )
        machine, option = divmod(best(worths.ravel(), self.random), worths.shape[1])
        return float(worths.max()), machine, option if option <= len(self.actions) else None

    def _watch(self) -> Iterator[Step]:
        """Let something new run its course. The longer it has run, the longer its pauses may be."""
        began = self.news
        while self.rows - self.news < max(_REST, (self.news - began) / 2):
            yield ()

    def _wait(self, machine: int) -> Iterator[Step]:
        agenda, state = self.outlook.agendas[machine], self.outlook.states[machine]
        yield from self._stay(machine, int(agenda.patience[state]))
        agenda.tried[state, -1] += 1

    def _stay(self, machine: int, rows: int) -> Iterator[Step]:
        state = self.outlook.states[machine]
        for _ in range(rows):
            yield ()
            if self.outlook.states[machine] != state:
                return

    def _try(self, machine: int, action: int) -> Iterator[Step]:
        outlook = self.outlook
        agenda, state = outlook.agendas[machine], outlook.states[machine]
        works = agenda.influences[action] > 0
        silent = np.flatnonzero(agenda.silent[state])
        if works and len(silent) and self.random.random() < 0.4:
            action = int(self.random.choice(silent))  # What follows it may then differ.
        # A process is interrupted anywhere along its way, and a rest only once it is plain.
        age = min(agenda.lasts[state], QUIET_ROWS) * self.random.uniform(0.1, 0.8)
        if not agenda.moving[state] or agenda.lasts[state] == np.inf:
            age = min(age, _REST * self.random.uniform(1, 2))
        if works:
            yield from self._stay(machine, int(age) - outlook.ages[machine])
            if outlook.states[machine] != state:
                agenda.tried[state, action] += 0.3  # It may be too brief to act in.
                return
        slow = not works and agenda.tried[:, action].sum() == 3
        for each, now in zip(outlook.agendas, outlook.states, strict=True):
            each.tried[now, action] += 1
        yield (self.actions[action],)
        yield from [()] * (outlook.lag * (LONG if slow else 1) - 1)
