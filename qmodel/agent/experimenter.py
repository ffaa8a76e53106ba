"""Exploring a world in which time may pass with no action, and most actions do nothing."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from qmodel.agent.agenda import QUIET_ROWS, Agenda
from qmodel.agent.knowledge import Knowledge
from qmodel.agent.records import Records
from qmodel.agent.teacher import Step
from qmodel.planning.iteration import best
from qmodel.trace.trace import Trace
from qmodel.worlds.world import Snapshot

ENOUGH = 0.15
"""No prize above this is left once each action that works was tried four times in each state."""
SLIPS = (1, 0, 1, 0, 2)
"""How many actions that show nothing go before each try in turn."""


class Experimenter:
    """Goes for the best prize on any agenda, and learns again as the trace grows."""

    def __init__(
        self,
        actions: Sequence[str],
        recorded: Callable[[], Trace],
        random: np.random.Generator,
        budget: int,
    ) -> None:
        self.actions, self.recorded, self.random = actions, recorded, random
        trace = recorded()
        self.records = Records(trace)
        self.longest_watch = max(budget // 6, QUIET_ROWS)
        self.recent: deque[Snapshot] = deque(maxlen=40)
        self.rows = len(trace) - 1
        self.rest = int(np.clip(1 / trace.step, 15, 100))
        """The rows for which a start, or the end of something new, is shown: about a second."""
        self.long = int(np.clip(budget / 10 / max(len(actions), 1), 3, 3 * self.rest))
        self.brief = self.rest * 2 // 5
        self.pause = max(self.brief, 15)
        """The least rows at rest before a try, so that each effect has one cause."""
        self.knowledge = Knowledge(trace, actions, [], self.long, self.brief)
        self.resets = self.news = 0
        """The resets that it chose, and the last row in which a record was broken."""

    def see(self, snapshot: Snapshot) -> None:
        self.rows += 1
        self.recent.append(snapshot)
        self.knowledge.see(snapshot)
        self.records.see(snapshot.values, snapshot.time == 0)
        if self.records.broken:
            self.news = self.rows

    def steps(self) -> Iterator[Step]:
        for step in self._experiments():
            yield step
            if self.records.runaway:
                yield None

    def _experiments(self) -> Iterator[Step]:
        yield from [()] * self.rest
        while True:
            if self.news > self.knowledge.rows:
                yield from self._watch()
            if self.rows > self.knowledge.rows * (
                1.03 if self.news > self.knowledge.rows else 1.12
            ):
                self._learn()
            worth, machine, option = self._choose()
            if worth < ENOUGH and self.rows > 1.02 * self.knowledge.rows:
                self._learn()
                continue
            if worth < ENOUGH:
                return
            if option is None:
                self.resets += 1
                yield None
                yield from [()] * self.rest
            elif option == len(self.actions):
                yield from self._wait(machine)
            else:
                yield from self._try(machine, option)

    def _learn(self) -> None:
        self.knowledge = Knowledge(
            self.recorded(), self.actions, self.recent, self.long, self.brief
        )

    def _choose(self) -> tuple[float, int, int | None]:
        """The best prize in reach, the machine that has it, and what to do now; None resets."""
        knowledge = self.knowledge
        worths = np.array(list(map(Agenda.worths, knowledge.agendas, knowledge.states)))
        worths[:, -1] *= 0.97**self.resets  # No count would ever tell of a reset in vain.
        # Of the machines with enough left to try, one that has had much attention gives way.
        ranks = worths / np.array([[np.sqrt(1 + a.effort / 20)] for a in knowledge.agendas])
        ranks *= worths >= min(ENOUGH, worths.max())
        machine, option = divmod(best(ranks.ravel(), self.random), worths.shape[1])
        return float(worths.max()), machine, option if option <= len(self.actions) else None

    def _watch(self) -> Iterator[Step]:
        """Let something new run its course. The longer it has run, the longer its pauses may be."""
        began = self.news
        while self.rows - self.news < max(self.rest, min((self.news - began) / 2, QUIET_ROWS)):
            if self.rows - began > self.longest_watch:
                self.records.clocks |= self.records.broken
            yield ()

    def _wait(self, machine: int) -> Iterator[Step]:
        agenda, state = self.knowledge.agendas[machine], self.knowledge.states[machine]
        yield from self._stay(machine, int(agenda.patience[state]))
        in_vain = self.knowledge.states[machine] == state
        agenda.tried[state, -1] += agenda.waste[state] if in_vain else 1
        # Or else waiting at rest would seem to lead on to every prize that is there already.
        agenda.vain[state, -1] += in_vain and not agenda.moving[state]

    def _stay(self, machine: int, rows: int) -> Iterator[Step]:
        state = self.knowledge.states[machine]
        for _ in range(rows):
            yield ()
            if self.knowledge.states[machine] != state:
                return

    def _try(self, machine: int, action: int) -> Iterator[Step]:
        knowledge = self.knowledge
        agenda, state = knowledge.agendas[machine], knowledge.states[machine]
        if agenda.influences[action]:
            # A process is interrupted anywhere along its way, and a rest only once it is plain.
            age = min(agenda.lasts[state], QUIET_ROWS) * self.random.uniform(0.35, 0.8)
            if not agenda.moving[state] or agenda.lasts[state] == np.inf:
                age = min(age, self.pause * self.random.uniform(1, 2))
            yield from self._stay(machine, int(age) - knowledge.ages[machine])
            # With and without what may turn something hidden, so that the outcomes can be compared.
            silent = np.flatnonzero(agenda.silent[state])
            if len(silent) and action not in silent:
                for _ in range(SLIPS[int(agenda.tried[state, action]) % len(SLIPS)]):
                    if knowledge.states[machine] == state:
                        yield from self._do(machine, int(self.random.choice(silent)))
                        yield from self._stay(machine, self.pause)
            if knowledge.states[machine] != state:
                agenda.tried[state, action] += 0.3  # It may be too brief to act in.
                return
        yield from self._do(machine, action)

    def _do(self, machine: int, action: int) -> Iterator[Step]:
        knowledge = self.knowledge
        agenda, before = knowledge.agendas[machine], knowledge.states
        # Once its quick tries have shown nothing, an idle action is given time for a late effect.
        slow = agenda.hasty[action] and agenda.tried[before[machine], action] > 0
        # One that is not allowed counts as tried in vain, or its prize would beckon for ever.
        yield tuple(filter(self.recent[-1].allows, [self.actions[action]]))
        yield from [()] * (max(knowledge.lag, self.long * slow) - 1)
        late = agenda.influences[action] and not agenda.prompt[action]
        if late and knowledge.states[machine] == before[machine]:
            yield from self._stay(machine, int(self.long * self.random.uniform(0.3, 1)))
        for each, was, now in zip(knowledge.agendas, before, knowledge.states, strict=True):
            each.tried[was, action] += 1
            each.vain[was, action] = (each.vain[was, action] + 1) * (was == now)
            each.hasty[action] &= not slow
