"""A plan for a person to read: the likeliest line through the policy, and its main branches."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

from qmodel.model.model import Model
from qmodel.planning.policy import Edge, Key, Policy, key_of, routes
from qmodel.planning.start import starting, unreachable
from qmodel.planning.task import Option, Sight, Task
from qmodel.trace.trace import TimeUnit, Trace

MOST_BRANCHES = 3
LEAST_BRANCH = 0.03


@dataclass(frozen=True)
class Step:
    action: Option
    """None is a wait."""
    duration: float
    """Of a wait, or the time to see how an action turned out; in the model's unit of time."""
    until: Sight
    """What shows that the step has turned out this way. Nothing, for a wait in vain."""
    chance: float
    """That the step turns out this way."""
    states: tuple[str, ...]
    """The ids of the likeliest states after it."""
    otherwise: tuple["Branch", ...] = ()


@dataclass(frozen=True)
class Branch:
    instead: Step
    """Another way in which the step may turn out."""
    steps: tuple[Step, ...]
    resume: int | None
    """The place in the plan's steps at which to go on; None if there is nothing more to do."""
    lost: bool
    """No way to the goal is known from here."""


@dataclass(frozen=True)
class Plan:
    goal: str
    start: tuple[tuple[str, float], ...]
    """The label of each state that the plan may begin in, and its chance."""
    steps: tuple[Step, ...]
    chance: float
    """Of success, when every other turn is met by its branch, or by planning again."""
    time_unit: TimeUnit

    @property
    def straight_chance(self) -> float:
        """That every step turns out as listed."""
        return math.prod(step.chance for step in self.steps)

    @property
    def duration(self) -> float:
        return sum(step.duration for step in self.steps)


def find_plan(model: Model, goal: str, start: str | Trace | None = None) -> Plan:
    task = Task(model, goal)
    policy, root = Policy(task), key_of(starting(task, start))
    policy.search(root)
    lines = Lines(policy, root)
    if not lines.leads(root):
        raise unreachable(task, task.why_not(root[0][0]))
    labels: dict[str, float] = defaultdict(float)
    for node, chance in root:
        labels[task.label(node)] += chance
    steps = lines.with_branches(root)
    return Plan(task.text, tuple(labels.items()), steps, policy.chance(root), model.time_unit)


class Lines:
    """The policy's likeliest line from each belief. Waits that follow each other are one step."""

    def __init__(self, policy: Policy, root: Key) -> None:
        self._policy, self._task = policy, policy.task
        self._ends: dict[Key, dict[Key, Edge]] = {}
        pending = [root]
        while pending:
            if (key := pending.pop()) not in self._ends:
                self._ends[key] = self._outcomes(key)
                pending += self._ends[key]
        graph = {key: {k: e.chance for k, e in ends.items()} for key, ends in self._ends.items()}
        self._next = routes(graph, filter(policy.success, graph))
        self._sight = cache(self._shared_sight)
        # Beliefs from which the same is to be done get the same number. Goals come first.
        numbers: dict[object, int] = {}
        self._rest: dict[Key | None, int] = {None: -1}
        for key, onward in self._next.items():
            todo = onward and (policy.choices[key], self._rest[onward])
            self._rest[key] = numbers.setdefault(todo, len(numbers))

    def leads(self, key: Key) -> bool:
        return key in self._next

    def steps(self, key: Key) -> list[Step]:
        return [self._turns(at)[self._rest[self._next[at]]][0] for at in self._line(key)]

    def with_branches(self, root: Key) -> tuple[Step, ...]:
        line, steps = list(self._line(root)), []
        places = {self._rest[key]: place for place, key in enumerate(line)}
        for key in line:
            turns = self._turns(key)
            usual, _ = turns.pop(self._rest[self._next[key]])
            others = sorted(turns.values(), key=lambda turn: -turn[0].chance)[:MOST_BRANCHES]
            branches = [self._branch(*turn, places) for turn in others]
            likely = tuple(b for b in branches if b.instead.chance >= LEAST_BRANCH)
            steps.append(replace(usual, otherwise=likely))
        return tuple(steps)

    def _branch(self, instead: Step, key: Key, places: dict[int, int]) -> Branch:
        steps = self.steps(key)
        for done, at in enumerate(self._line(key)):
            if self._rest[at] in places:
                return Branch(instead, tuple(steps[:done]), places[self._rest[at]], False)
        return Branch(instead, tuple(steps), None, not self.leads(key))

    def _line(self, key: Key) -> Iterator[Key]:
        while onward := self._next.get(key):
            yield key
            key = onward

    def _turns(self, key: Key) -> dict[int, tuple[Step, Key]]:
        """The ways in which a step may turn out, told apart only by what is to be done next."""
        groups: dict[int, dict[Key, Edge]] = defaultdict(dict)
        for end, edge in sorted(self._ends[key].items(), key=lambda pair: -pair[1].chance):
            groups[self._rest.get(end, -1)][end] = edge
        action, senses = self._policy.choices[key], self._task.model.senses
        firsts = [next(iter(group)) for group in groups.values()]
        # An action's outcomes are told from each other, and a wait's from what was before it.
        rivals = firsts if action and len(groups) > 1 else [key]
        turns = {}
        for first, (rest, group) in zip(firsts, groups.items(), strict=True):
            chance = sum(edge.chance for edge in group.values())
            time = sum(edge.chance * edge.time for edge in group.values()) / chance
            news = self._news(first, rivals)
            usual = [end for end, edge in group.items() if edge.chance > chance / 10]
            shared = {name: news[name] for name in news.keys() - self._news(first, usual).keys()}
            if rivals is firsts and any(senses[name].window for name in news):
                time = 2 * self._policy.glance
            until, ids = dict(sorted((shared or news).items())), self._task.ids(first[0][0])
            turns[rest] = Step(action, time, until, min(chance, 1), ids), first
        return turns

    def _news(self, key: Key, rivals: list[Key]) -> Sight:
        """What is seen in a belief, and not in all of its rivals."""
        return {
            name: quality
            for name, quality in self._sight(key).items()
            if quality and any(self._sight(rival).get(name) != quality for rival in rivals)
        }

    def _shared_sight(self, key: Key) -> Sight:
        first, *others = (self._task.sight(node) for node, _ in key)
        return {name: q for name, q in first.items() if all(o[name] == q for o in others)}

    def _outcomes(self, key: Key) -> dict[Key, Edge]:
        """Where the belief's option leads; for a wait, where the waiting is over."""
        policy = self._policy
        if policy.choices.get(key, "") is not None:
            return policy.outcomes(key)
        # Each belief has its chance, and that chance times the time taken to get there.
        waiting, over = {key: (1.0, 0.0)}, dict[Key, tuple[float, float]]()
        for _ in range(2000):
            current, waiting = waiting, {}
            for at, (chance, spent) in current.items():
                for end, (share, time) in policy.outcomes(at).items():
                    into = waiting if policy.choices.get(end, "") is None else over
                    had, took = into.get(end, (0.0, 0.0))
                    into[end] = had + chance * share, took + share * (spent + chance * time)
            if sum(chance for chance, _ in waiting.values()) < 1e-4 * bool(over) or not waiting:
                break
        return {end: Edge(p, spent / p) for end, (p, spent) in over.items() if p}
