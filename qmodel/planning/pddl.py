"""A model as a classical planning domain, and a goal as a problem.

Each system is in one state, and each PDDL action is a transition's likeliest outcome. The comment
above an action is the teacher's script that carries it out. Users' names appear only
in comments; every identifier is made here.
"""

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import product

from qmodel.errors import QModelError
from qmodel.model import words
from qmodel.model.model import Model
from qmodel.perception.space import Categories, Condition, Interval, Region
from qmodel.planning.goal import Comparison
from qmodel.planning.machine import Outcomes, Spot
from qmodel.planning.policy import key_of, routes
from qmodel.planning.start import starting, unreachable
from qmodel.planning.task import Node, Option, Task
from qmodel.trace.trace import Trace

MOST_ACTIONS = 100_000
_FILLER = "no-system"
"""The one fact where there is no system. Parsers reject an empty list of predicates."""


@dataclass(frozen=True)
class _Move:
    """Of one machine, by its place in the task."""

    machine: int
    source: Spot
    target: Spot
    time: float
    needs: tuple[Condition, ...]
    """Of the tests that bear on the move, those that must hold..."""
    barred: tuple[Condition, ...]
    """...and those that must not."""


def to_pddl(
    model: Model, goal: str | None = None, start: str | Trace | None = None
) -> dict[str, str]:
    """The text of domain.pddl and, with a goal, of problem.pddl."""
    if goal is None and start is not None:
        raise QModelError("--from says where a problem begins. Add --goal.")
    task = Task(model, goal)
    node = key_of(starting(task, start))[0][0]
    domain = _Domain(task, node, set() if goal is None else _way(task, node))
    files = {"domain.pddl": domain.text()}
    return files if goal is None else files | {"problem.pddl": domain.problem(node)}


def _way(task: Task, start: Node) -> set[tuple[int, Spot, Spot]]:
    """The moves of the likeliest way to the goal, which may need an outcome that is not usual."""
    moves: set[tuple[int, Spot, Spot]] = set()
    for node in task.apart(start):
        graph: dict[Node, dict[Node, float]] = {}
        for at, options in task.reachable(node, task.reached).items():
            outcomes = [pair for _, ends in options.values() for pair in ends.items()]
            graph[at] = dict(sorted(outcomes, key=lambda pair: pair[1]))
        onward = routes(graph, filter(task.reached, graph))
        if node not in onward:
            raise unreachable(task, task.why_not(start))
        while after := onward[node]:
            moves |= set(zip(range(len(node)), node, after, strict=True))
            node = after
    return moves


class _Domain:
    def __init__(self, task: Task, start: Node, way: Collection[tuple[int, Spot, Spot]]) -> None:
        self._task, self._way = task, way
        self._tests = {test: f"test-{number}" for number, test in enumerate(task.needs)}
        self._names: dict[tuple[int, Spot], str] = {}
        self._moves: dict[Option, dict[int, list[_Move]]] = {option: {} for option in task.options}
        for at, machine in enumerate(task.machines):
            everywhere = (machine.spots(state, {}) for state in range(len(machine.states)))
            pending = [start[at], *(spot for spots in everywhere for spot in spots)][::-1]
            while pending:
                if (at, spot := pending.pop()) not in self._names:
                    mark = f"-{len(self._names)}" if machine.scales else ""
                    self._names[at, spot] = f"state-{_slug(machine.states[spot.state].id)}{mark}"
                    for option in task.options:
                        if option is None or machine.part_of(option):
                            moves = list(self._from(at, spot, option))
                            self._moves[option].setdefault(at, []).extend(moves)
                            pending += (move.target for move in moves)

    def text(self) -> str:
        machines = self._task.machines
        lines = [
            "(define (domain qmodel)",
            "  (:requirements :strips :negative-preconditions)",
            "  (:predicates",
        ]
        for (at, spot), name in self._names.items():
            seen = (words.quality_text(*pair) for pair in machines[at].sight(spot).items())
            lines.append(
                _noted(f"({name})", f"{machines[at].states[spot.state].label}: {', '.join(seen)}")
            )
        lines += (_noted(f"({name})", words.condition_text(t)) for t, name in self._tests.items())
        for at, machine in enumerate(machines):
            if tests := [test for scale in machine.scales for test in scale.tests]:
                lines.append(_noted(f"(met-{at})", ", ".join(map(str, tests))))
        if not machines:
            lines.append(_noted(f"({_FILLER})", "There is no system to describe."))
        lines.append("  )")
        for number, (option, moves) in enumerate(self._actions()):
            if number >= MOST_ACTIONS:
                raise QModelError(f"The domain has over {MOST_ACTIONS:,} actions. Add a --goal.")
            lines += self._action(number, option, moves)
        return "\n".join([*lines, ")", ""])

    def problem(self, start: Node) -> str:
        task, machines = self._task, list(enumerate(self._task.machines))
        wanted = [f"met-{at}" for at, machine in machines if machine.scales]
        wanted += (
            name
            for (at, spot), name in self._names.items()
            if task.machines[at].states[spot.state].id == task.state
        )
        facts = [fact for at, spot in enumerate(start) for fact in self._facts(at, spot)]
        if not machines:
            facts = wanted = [_FILLER]
        lines = [
            f"; Goal: {words.one_line(task.text)}",
            f"; From: {words.one_line(task.label(start))}",
            "(define (problem goal)",
            "  (:domain qmodel)",
            f"  (:init {' '.join(f'({fact})' for fact in facts)})",
            f"  (:goal {_all(wanted, ())}))",
        ]
        return "\n".join([*lines, ""])

    def _from(self, at: int, spot: Spot, option: Option) -> Iterator[_Move]:
        """A move for each `when` that the state's transitions have, and one for none of them."""
        machine = self._task.machines[at]
        exits = machine.exits.get((spot.state, option and machine.part_of(option)), [])
        bearing = tuple(dict.fromkeys(t for move in exits for t in move.when if t in self._tests))
        for when in dict.fromkeys([(), *(move.when for move in exits)]):
            if option is None:
                time, outcomes = machine.wait(spot, when) or (0.0, Outcomes())
            else:
                time, outcomes = 0.0, machine.act(spot, option, when)
            usual = max(outcomes, key=outcomes.__getitem__, default=None)
            needs = tuple(test for test in when if test in self._tests)
            for target in outcomes:
                if (target == usual and (exits or not option)) or (at, spot, target) in self._way:
                    yield _Move(at, spot, target, time, needs, () if when else bearing)

    def _actions(self) -> Iterator[tuple[Option, tuple[_Move, ...]]]:
        """An action moves every system that feels it. Each system waits by itself."""
        for option, machines in self._moves.items():
            each = [(move,) for moves in machines.values() for move in moves]
            for moves in product(*machines.values()) if option else each:
                if any(move.source != move.target for move in moves):
                    yield option, moves

    def _action(self, number: int, option: Option, moves: tuple[_Move, ...]) -> list[str]:
        before = [fact for move in moves for fact in self._facts(move.machine, move.source)]
        after = [fact for move in moves for fact in self._facts(move.machine, move.target)]
        needs = [self._names[move.machine, move.source] for move in moves]
        needs += (self._tests[test] for move in moves for test in move.needs)
        barred = [self._tests[test] for move in moves for test in move.barred]
        gained = [fact for fact in after if fact not in before]
        return [
            "",
            *(f"  ; {words.one_line(line)}" for line in self._script(option, moves)),
            f"  (:action {f'do-{_slug(option)}' if option else 'wait'}-{number}",
            "    :parameters ()",
            f"    :precondition {_all(needs, barred)}",
            f"    :effect {_all(gained, [fact for fact in before if fact not in after])})",
        ]

    def _facts(self, at: int, spot: Spot) -> list[str]:
        machine, needs = self._task.machines[at], self._task.needs
        held = [
            name for t, name in self._tests.items() if needs[t] == at and machine.holds(spot, t)
        ]
        met = [f"met-{at}"] if machine.scales and machine.passes(spot) else []
        return [self._names[at, spot], *held, *met]

    def _script(self, option: Option, moves: tuple[_Move, ...]) -> list[str]:
        """The action, and a wait until what can be measured of the change has come."""
        tests, longest = list[Comparison](), 0.0
        for move in moves:
            machine = self._task.machines[move.machine]
            before = machine.sight(move.source)
            for name, new in machine.sight(move.target).items():
                if new and new.region != ((old := before[name]) and old.region):
                    tests += _comparisons(name, new.region, (old and old.trend) or new.trend)
            delay = machine.usual_stay(move.target) if option else machine.longest_wait(move.source)
            longest = max(longest, delay, move.time)
        done = [f"do {option}"] if option else []
        if not tests:
            return done or [f"wait {_seconds(moves[0].time)}"]
        limit = _seconds(2 * longest + 10 * self._task.model.step)
        return [*done, f"wait until {', '.join(map(str, tests))} within {limit}"]


def _comparisons(name: str, region: Region, trend: int) -> Iterator[Comparison]:
    """That a variable is in a region. One that comes by a trend need only pass the near edge."""
    if isinstance(region, Categories) and len(region.values) == 1:
        yield Comparison(name, "=", region.values[0])
    elif isinstance(region, Interval) and region.low == region.high:
        yield Comparison(name, "=", f"{region.low:.15g}")
    elif isinstance(region, Interval):
        if math.isfinite(region.low) and trend >= 0:
            yield Comparison(name, ">=" if region.low_closed else ">", f"{region.low:.15g}")
        if math.isfinite(region.high) and trend <= 0:
            yield Comparison(name, "<=" if region.high_closed else "<", f"{region.high:.15g}")


def _seconds(time: float) -> str:
    return f"{time:.4f}".rstrip("0").rstrip(".")


def _slug(text: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", text.lower()))[:40] or "x"


def _noted(predicate: str, note: str) -> str:
    return f"    {predicate} ; {words.one_line(note)}"


def _all(true: Collection[str], false: Collection[str]) -> str:
    literals = [f"({fact})" for fact in true] + [f"(not ({fact}))" for fact in false]
    return f"(and {' '.join(literals)})"
