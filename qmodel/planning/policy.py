"""What to do in each belief: LAO* search, guided by the values with nothing hidden.

A belief's value is the chance of reaching the goal, a little discounted for each action and for
time, so that the shortest of the likeliest ways wins. Finding out a hidden value needs no rule
of its own: an option that splits a belief is worth more when the parts need different actions.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from functools import cache
from itertools import count
from statistics import median
from typing import NamedTuple, TypeVar

import numpy as np

from qmodel.planning.task import Belief, Node, Option, Task

T = TypeVar("T", bound=Hashable)

MOST_BELIEFS = 1000
"""That one search looks into. The rest are valued as if nothing in them were hidden."""
SURE = 0.9
"""The belief in a goal state that counts as being there."""
_EFFORT = 0.005
"""The share of value that an action costs. A usual stay in a state costs half as much."""
_GRAIN = 50

Key = tuple[tuple[Node, float], ...]
"""A belief, rounded so that it is met again, with its likeliest node first."""


class Edge(NamedTuple):
    chance: float
    time: float


def key_of(belief: Belief) -> Key:
    total, best = sum(belief.values()), max(belief.values())
    grains = {n: round(_GRAIN * p / total) or int(p == best) for n, p in belief.items()}
    total = sum(grains.values())
    shares = [(node, grain / total) for node, grain in grains.items() if grain]
    return tuple(sorted(shares, key=lambda pair: (-pair[1], pair[0])))


class Policy:
    def __init__(self, task: Task) -> None:
        self.task, model = task, task.model
        stays = [s.duration.typical for m in task.machines for s in m.states if s.duration]
        self._usual = max(median(stays or [0]), model.step)
        senses = [model.senses[name] for m in task.machines for name in m.system.variables]
        self.glance = model.step * max((sense.lag for sense in senses), default=1)
        """The time that it takes to see what is happening."""
        self._after, self._hope = cache(task.after), cache(self._estimate)
        self._worth: dict[Node, float] = {}
        self._edges: dict[Key, dict[Option, dict[Key, Edge]]] = {}
        self.choices: dict[Key, Option] = {}
        """The best option of each belief that was searched, and from which there is a way."""
        self._searched: set[Key] = set()

    def success(self, key: Key) -> float:
        """The belief that the goal holds, if that is enough to stop on, and else 0."""
        share = sum(p for node, p in key if self.task.reached(node))
        return share if share >= SURE else 0.0

    def outcomes(self, key: Key) -> dict[Key, Edge]:
        """Of a belief's chosen option."""
        return self._edges[key][self.choices[key]] if key in self.choices else {}

    def chance(self, root: Key) -> float:
        """Of reaching the goal from a searched belief, with no discount."""
        graph, ends, pending = {}, {}, [root]
        while pending:
            if (key := pending.pop()) not in graph and key not in ends:
                if outcomes := self.outcomes(key):
                    graph[key] = [{end: edge.chance for end, edge in outcomes.items()}]
                    pending += outcomes
                else:
                    ends[key] = self._hope(key) * (key not in self._searched) or self.success(key)
        return min(_solve(graph, ends)[root], 1.0)

    def search(self, root: Key) -> None:
        if root in self._searched:
            return
        graph: dict[Key, list[dict[Key, float]]] = {}
        values: dict[Key, float] = {}
        while True:
            size, choices = len(graph), self._walk(root, graph, values)
            if len(graph) == size:
                break
            tips = {end for ways in graph.values() for way in ways for end in way} - graph.keys()
            values = _solve(graph, {tip: self._hope(tip) for tip in tips})
        self._searched |= {root, *choices}
        self.choices |= {key: option for key, option in choices.items() if values[key] > 1e-9}

    def _survey(self, start: Node) -> None:
        """Find all that can be reached from a node, and what each is worth with nothing hidden."""
        task = self.task
        found = task.reachable(start, lambda node: node in self._worth or task.reached(node))
        graph = {
            node: [
                {end: chance * self._discount(option, time) for end, chance in ends.items()}
                for option, (time, ends) in options.items()
            ]
            for node, options in found.items()
            if options
        }
        ends = {node: self._worth.get(node, 1.0) for node in found if node not in graph}
        self._worth |= _solve(graph, ends)

    def _walk(
        self, root: Key, graph: dict[Key, list[dict[Key, float]]], values: Mapping[Key, float]
    ) -> dict[Key, Option]:
        """Follow the options that seem best, likeliest belief first, and grow the graph."""
        choices: dict[Key, Option] = {}
        order = count()
        heap = [(-1.0, next(order), root)]
        while heap:
            reach, _, key = heapq.heappop(heap)
            if key in choices or self.success(key) or not self._hope(key):
                continue
            if key not in graph:
                if len(graph) >= MOST_BELIEFS:
                    continue
                graph[key] = [
                    {end: e.chance * self._discount(option, e.time) for end, e in edges.items()}
                    for option, edges in self._expand(key).items()
                ]
            worths = [
                sum(
                    p * (values[end] if end in values else self._hope(end))
                    for end, p in way.items()
                )
                for way in graph[key]
            ]
            choices[key] = option = self.task.options[int(np.argmax(np.round(worths, 9)))]
            edges = self._edges[key][option]
            usual = max((edge.chance for edge in edges.values()), default=1)
            # The usual outcome loses no rank, so that at least one line is finished.
            for end, edge in edges.items():
                heapq.heappush(heap, (reach * edge.chance / usual, next(order), end))
        return choices

    def _expand(self, key: Key) -> dict[Option, dict[Key, Edge]]:
        if key not in self._edges:
            self._edges[key] = {option: self._split(key, option) for option in self.task.options}
        return self._edges[key]

    def _split(self, key: Key, option: Option) -> dict[Key, Edge]:
        """The beliefs after an option: one for each thing that may then be seen."""
        look, moves = self.task.look, [self._after(node, option) for node, _ in key]
        if option is None and len({look(node) for node, _ in key}) > 1:
            moves = [(self.glance, {node: 1.0}) for node, _ in key]
        # To be sure that nothing is coming, wait well past the time that it would take.
        in_vain = 2 * max(time for time, _ in moves) + self.glance if option is None else 0.0
        groups: dict[object, dict[Node, float]] = defaultdict(lambda: defaultdict(float))
        times: dict[object, float] = defaultdict(float)
        for (_, weight), (time, ends) in zip(key, moves, strict=True):
            for end, chance in ends.items():
                groups[look(end)][end] += weight * chance
                times[look(end)] += weight * chance * (time or in_vain)
        return {
            key_of(group): Edge(total, times[seen] / total)
            for seen, group in groups.items()
            if (total := sum(group.values()))
        }

    def _estimate(self, key: Key) -> float:
        """A belief's value if nothing were hidden, and each group of systems were alone."""
        total = 0.0
        for node, chance in key:
            for part in self.task.apart(node):
                if part not in self._worth:
                    self._survey(part)
                chance *= self._worth[part]
            total += chance
        return self.success(key) or total

    def _discount(self, option: Option, time: float) -> float:
        if option is not None:
            return 1 - _EFFORT
        # However slow a process is, it is better than a real risk.
        return 1 / (1 + _EFFORT / 2 * math.log1p(max(time / self._usual, 0.02)))


def _solve(graph: Mapping[T, list[dict[T, float]]], ends: Mapping[T, float]) -> dict[T, float]:
    """Value iteration. Each node has as many options, and each option weighs some nodes' values."""
    nodes = [*graph, *ends]
    place = {node: at for at, node in enumerate(nodes)}
    ways = [way for options in graph.values() for way in options]
    slot = np.repeat(np.arange(len(ways)), np.array([len(way) for way in ways], int))
    target = np.array([place[end] for way in ways for end in way], int)
    weight = np.array([share for way in ways for share in way.values()])
    values = np.array([0.0] * len(graph) + list(ends.values()))
    for _ in range(10_000 if graph else 0):
        worths = np.bincount(slot, weight * values[target], len(ways))
        best = worths.reshape(len(graph), -1).max(1)
        settled = (best - values[: len(graph)] <= 1e-8 * best).all()
        values[: len(graph)] = best
        if settled:
            break
    return dict(zip(nodes, values.tolist(), strict=True))


def routes(graph: Mapping[T, Mapping[T, float]], goals: Iterable[T]) -> dict[T, T | None]:
    """For each node that can reach a goal, the next on its likeliest way there (Dijkstra)."""
    sources = defaultdict(list)
    for node, ends in graph.items():
        for end, chance in ends.items():
            sources[end].append((node, 1e-6 - math.log(min(chance, 1))))
    found: dict[T, T | None] = {}
    order = count()
    heap: list[tuple[float, int, T, T | None]] = [(0.0, next(order), goal, None) for goal in goals]
    while heap:
        cost, _, node, onward = heapq.heappop(heap)
        if node not in found:
            found[node] = onward
            for source, step in sources[node]:
                heapq.heappush(heap, (cost + step, next(order), source, node))
    return found
