"""What an exploring agent knows between one learning and the next."""

from collections.abc import Sequence

import numpy as np

from qmodel.agent.agenda import Agenda, Deeds, Machine, influence
from qmodel.arrays import Floats, Ints, examples, filled, joint
from qmodel.learning.learn import learn_systems
from qmodel.learning.survey import find_senses
from qmodel.model.model import System
from qmodel.model.readings import alphabet, decode, encode, read
from qmodel.monitoring.tracking import Tracker
from qmodel.perception.triples import Observer
from qmodel.regions.dwell import dwell_space
from qmodel.rules.rule import RuleSet
from qmodel.trace.trace import Trace
from qmodel.worlds.world import Snapshot

_MOST_COMBINATIONS = 40


class Knowledge:
    """The model of a trace, followed live, with an agenda for each machine.

    The machines are the model's systems; each variable that an action seems to change and that no
    system has yet; and, while that is small, all of these together, since one may need another.
    """

    def __init__(
        self,
        trace: Trace,
        actions: Sequence[str],
        recent: Sequence[Snapshot],
        long: int,
        brief: int,
    ) -> None:
        """`recent` are the snapshots of the trace's last rows. The rest is as in Deeds."""
        spaces = {name: dwell_space(trace, name) for name in trace.variables}
        model, states = learn_systems(trace, RuleSet(spaces=spaces, rules=[]))
        others = {name: space for name, space in spaces.items() if name not in model.senses}
        senses = find_senses(trace, others) | model.senses
        self.rows = len(trace)
        self.lag = 2 + min(max((s.lag for s in senses.values()), default=1), 10)
        deeds = Deeds.of(trace, actions, self.lag, long, brief)
        readings = {name: read(trace, name, sense) for name, sense in senses.items()}
        effects = {name: influence(readings[name], trace.first, deeds) for name in senses}
        for name in (name for name, sense in senses.items() if sense.window):
            # In so short a trace a sense may be poor, but a large move is plain without one.
            effects[name] = np.maximum(
                effects[name], influence(_eighths(trace, name), trace.first, deeds)
            )
        self._loose = {
            name: senses[name] for name in senses if name in others and effects[name].any()
        }

        machines = [_machine(s, states[s.name], actions, effects) for s in model.systems]
        for machine in machines:  # What fails in most states may still be sure in one.
            machine.influences[:] = np.maximum(
                machine.influences, influence(machine.state, trace.first, deeds)
            )
        for name, sense in self._loose.items():
            trends = decode(sense, np.arange(alphabet(sense)))[1]
            machines.append(Machine(readings[name], trends != 0, effects[name]))
        whole, self._combinations = _product(machines, len(trace), len(actions))
        if len(machines) == 1 or len(self._combinations) > _MOST_COMBINATIONS:
            self._combinations = {}
        else:
            machines.append(whole)
        self.agendas = [Agenda(machine, trace.first, deeds) for machine in machines]

        self._tracker, self._observer = Tracker(model), Observer(self._loose)
        self.states: list[int] = []
        self.ages = np.zeros(len(machines), int)
        """The state that each machine is in, and for how many rows."""
        for row, snapshot in enumerate(recent, len(trace) - len(recent)):
            self.see(snapshot)
            if snapshot is recent[0]:  # What is hidden there, only the learner knows.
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
        self.ages = self.ages * (0 if first else np.equal(states, self.states)) + 1
        self.states = states


def _eighths(trace: Trace, name: str) -> Ints:
    """The eighth of its range that the variable is in."""
    values = filled(trace.variables[name], np.isfinite(trace.variables[name]))
    return np.digitize(values, np.linspace(values.min(), values.max(), 9)[1:-1])


def _machine(
    system: System, state: Ints, actions: Sequence[str], effects: dict[str, Floats]
) -> Machine:
    moving = [any(q and q.trend for q in one.values.values()) for one in system.states]
    influences = np.max([effects[name] for name in system.variables], 0)
    for t in system.transitions:
        if t.action in actions and t.source != t.target and t.count > 2 and t.probability > 0.5:
            influences[actions.index(t.action)] = 1
    return Machine(state, np.array(moving), influences)


def _product(
    machines: list[Machine], rows: int, actions: int
) -> tuple[Machine, dict[tuple[int, ...], int]]:
    """The machines as one, and its state for each combination seen. Its last is for any other."""
    state = joint(np.zeros(rows, int), *(machine.state for machine in machines))
    at = examples(state)
    places = {tuple(int(m.state[row]) for m in machines): n for n, row in enumerate(at)}
    moving = [any(m.moving[m.state[row]] for m in machines) for row in at]
    influences = np.max([np.zeros(actions), *(machine.influences for machine in machines)], 0)
    return Machine(state, np.array([*moving, False]), influences), places
