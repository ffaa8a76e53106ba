"""Reach a goal in a live world. Every row is planned from afresh, so a surprise needs no cure."""

import math
from collections import Counter, deque
from collections.abc import Iterator, Mapping

import numpy as np

from qmodel.errors import QModelError
from qmodel.model.model import Model
from qmodel.model.stepwise import acts_at_every_step
from qmodel.monitoring.monitor import Monitor
from qmodel.perception.space import Value
from qmodel.planning.goal import met
from qmodel.planning.machine import Machine
from qmodel.planning.planner import Lines
from qmodel.planning.policy import SURE, Key, Policy, key_of
from qmodel.planning.start import tracked
from qmodel.planning.steering import dynamics_for, steer
from qmodel.planning.task import Node, Option, Task
from qmodel.trace.trace import JOIN, TRUNCATED, Trace
from qmodel.worlds.world import Snapshot, World

TRIES = 7
"""Of an action that should be enough, from one state, before it is taken to be broken."""
LONG_SHOT = 0.1
"""Once something is broken, a way round it that is this much less likely is not worth trying."""
MOST_NOTES = 40
_REMEMBERED = 200
"""The rows from which derived variables are computed."""


class GivenUp(Exception):
    """Why the goal is given up."""


class Actor:
    """`steps` bounds the rows after the opening; by default, many times those of the first plan."""

    def __init__(self, world: World, model: Model, goal: str, steps: int | None = None) -> None:
        self.world, self.model, self._budget = world, model, steps
        self.reached = False
        self.notes: list[str] = []
        self._policy = Policy(Task(model, goal, world.actions))
        wanted = [action for machine in self._task.machines for action in machine.actions]
        if wanted and self._task.options == [None]:
            raise _foreign(f"action {wanted[0]!r}")
        self._monitor, self._rows = Monitor(model), deque[Snapshot](maxlen=_REMEMBERED)
        self._tracker = self._monitor.tracker
        self._values: Mapping[str, Value] = {}
        self._tries: Counter[tuple[Node, Option]] = Counter()

    @property
    def _task(self) -> Task:
        return self._policy.task

    def pursue(self, opening: Iterator[Snapshot]) -> Iterator[Snapshot]:
        """The opening's snapshots, and then the actor's own, up to the one that meets the goal."""
        for snapshot in opening:
            self._see(snapshot)
            yield snapshot
        decisions, spent = self._decide(), 0
        try:
            while not self._met():
                if (now := self._rows[-1]).ended:
                    cut_short = now.ending == TRUNCATED
                    raise GivenUp(f"the episode {'was cut short' if cut_short else 'ended'}")
                if self._budget is not None and spent >= self._budget:
                    raise GivenUp("its steps were spent")
                option = next(decisions)
                self._see(self.world.step(option.split(JOIN) if option else ()))
                spent += 1
                yield self._rows[-1]
        except GivenUp as reason:
            self.notes.append(f"Gave up {self._task.text!r} after {spent:,} steps: {reason}.")
        else:
            self.reached = True
            self.notes.append(f"Reached {self._task.text!r} after {spent:,} steps.")

    def _decide(self) -> Iterator[Option]:
        """What to do in each row."""
        task = self._task
        if dynamics := dynamics_for(self.model, task.goal, self.world.actions):
            yield from steer(dynamics, task.goal, lambda: self._values, self._allows)
            raise GivenUp("no way to it is known from here")
        for test in task.aside:
            if not met((test,), self._values):
                raise GivenUp(f"no action was seen to change {test.variable}")
        if self._glance() > 1:
            yield from [None] * (self._glance() - len(self._rows))  # A trend takes rows to show.
        stepwise = acts_at_every_step(self.model)
        waiting_in, waited, lost = tuple[str, ...](), 0, 0
        while True:
            key = self._plan()
            node, option = key[0][0], self._policy.choices.get(key)
            lost = 0 if key in self._policy.choices else lost + 1
            # Not at once: the tracker may yet find its place, or an effect be late to show.
            there = self._policy.success(key)
            late = max(map(Machine.usual_stay, task.machines, node), default=0) if there else 0
            seen = stepwise and not any(machine.system.hidden for machine in task.machines)
            if lost > (0 if seen else 10 * self._glance() + late / self.model.step):
                raise GivenUp("the values fell short of it" if there else task.why_not(node))
            if option is not None and self._allows(option):
                waited = 0
                yield from self._try(key, option)
                continue
            waited, waiting_in = waited * (task.ids(node) == waiting_in) + 1, task.ids(node)
            overdue = waited > self._patience(node)
            # It may be allowed soon, but a world that acts at every step would not stay for that.
            if option is not None and (overdue or stepwise):
                waited = 0
                self._avoid(node, option, f"{option} was not allowed in {task.label(node)}")
            elif overdue:
                waited = 0
                yield from self._nudge(node)
            else:
                yield None

    def _allows(self, option: str) -> bool:
        return all(map(self._rows[-1].allows, option.split(JOIN)))

    def _plan(self) -> Key:
        key = key_of(tracked(self._task, self._tracker.beliefs, self._values))
        self._policy.search(key)
        if self._budget is None and key in self._policy.choices:
            steps = Lines(self._policy, key).steps(key)
            rows = sum(1 + step.duration / self.model.step for step in steps)
            self._budget = round(1000 + 30 * rows / self._luck(key))
        return key

    def _luck(self, key: Key) -> float:
        """The chance that the plan from here goes as it is likeliest to, but never tiny."""
        return max(math.prod(step.chance for step in Lines(self._policy, key).steps(key)), 0.02)

    def _try(self, key: Key, action: str) -> Iterator[Option]:
        node = key[0][0]
        self._tries[node, action] += 1
        if (tries := self._tries[node, action]) > TRIES and tries * self._luck(key) > TRIES:
            self._avoid(node, action, f"{action} did not help in {tries - 1} tries")
            return
        self._note(f"{action}{' again' * (tries > 1)}, in {self._task.label(node)}")
        yield action
        # Values that are still on their way would mislead the next plan.
        spots = zip(self._task.machines, node, strict=True)
        yield from [None] * max(machine.lag(spot, action) for machine, spot in spots)

    def _nudge(self, node: Node) -> Iterator[Option]:
        """A wait is overdue. What seemed to come by itself may be the late effect of an action."""
        task, before = self._task, self._task.ids(node)
        for action in filter(None, task.options):
            untried = not self._tries[node, action]
            if untried and self._allows(action) and task.harmless(node, action):
                self._tries[node, action] += 1
                self._note(f"{action}, as nothing came of waiting in {task.label(node)}")
                yield action
                yield from [None] * 2 * self._glance()
                if task.ids(self._plan()[0][0]) != before:
                    return
        self._avoid(node, None, f"nothing came of waiting in {task.label(node)}")

    def _avoid(self, node: Node, option: Option, reason: str) -> None:
        """Plan from now on as if the option did nothing here."""
        task, luck = self._task, self._luck(self._plan())
        broken = {(state, option) for state in task.ids(node)}
        if broken <= task.broken:
            raise GivenUp(reason)
        self._policy = Policy(Task(self.model, task.text, self.world.actions, task.broken | broken))
        if (key := self._plan()) not in self._policy.choices or self._luck(key) < LONG_SHOT * luck:
            raise GivenUp(f"{reason}, and no other way is known")
        self._note(f"{reason}; looking for another way")

    def _patience(self, node: Node) -> float:
        """The rows after which the states have lasted far longer than they ever did."""
        spots = zip(self._task.machines, node, strict=True)
        longest = max((machine.longest_wait(spot) for machine, spot in spots), default=0)
        return 3 * longest / self.model.step + 10 * self._glance()

    def _glance(self) -> int:
        return round(self._policy.glance / self.model.step)

    def _met(self) -> bool:
        if (goal := self._task.state) is None:
            return met(self._task.goal, self._values)
        machine = next(machine for machine in self._task.machines if goal in machine.places)
        return bool(self._tracker.beliefs[machine.system.name][machine.places[goal]] >= SURE)

    def _see(self, snapshot: Snapshot) -> None:
        if first := (snapshot.time == 0 or not self._rows):
            self._rows.clear()
            asked = [t.variable for t in self._task.goal if t.variable not in self.model.derived]
            for name in (*self.model.columns()[0], *asked):
                if name not in snapshot.values:
                    raise _foreign(f"variable {name!r}")
        self._rows.append(snapshot)
        self._values = snapshot.values
        used = {*self.model.senses, *(test.variable for test in self._task.goal)}
        if used & self.model.derived.keys():
            self._values = {**self._derived(), **snapshot.values}
        for alarm in self._monitor.see(snapshot.values, snapshot.actions, first, snapshot.time):
            if alarm.opens:
                self._note(alarm.text.removesuffix("."))

    def _derived(self) -> dict[str, float]:
        rows = self._rows
        numeric = [name for name, value in rows[-1].values.items() if not isinstance(value, str)]
        columns = {name: np.array([row.values[name] for row in rows], float) for name in numeric}
        recent = Trace(np.array([row.time for row in rows]), columns, np.arange(len(rows)) == 0)
        return {name: float(v[-1]) for name, v in self.model.extend(recent).variables.items()}

    def _note(self, text: str) -> None:
        if len(self.notes) < MOST_NOTES:
            self.notes.append(f"At {self._rows[-1].time:g} s: {text}.")
        elif len(self.notes) == MOST_NOTES:
            self.notes.append("The rest of its actions are in the trace.")


def _foreign(what: str) -> QModelError:
    return QModelError(
        f"The model is of another world: this one has no {what}. Give a model learned here."
    )
