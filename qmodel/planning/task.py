"""A goal, and the systems that bear on it, as one decision process."""

from collections.abc import Callable, Collection, Mapping
from functools import cache

from qmodel.errors import QModelError, suggest
from qmodel.model.model import Model, Quality, System
from qmodel.perception.space import Categories, Condition
from qmodel.planning.goal import Comparison, parse_goal
from qmodel.planning.machine import ABSENT, Machine, Spot, combined, race
from qmodel.planning.motion import span
from qmodel.trace.trace import JOIN

MOST_NODES = 30_000

Node = tuple[Spot, ...]
"""A spot in each of a task's machines."""
Belief = Mapping[Node, float]
Option = str | None
"""An action, or None to wait."""
Sight = Mapping[str, Quality | None]
"""What can be seen of each variable."""


def read_goal(model: Model, text: str) -> tuple[str | None, tuple[Comparison, ...]]:
    """A state's id, or else comparisons, each checked against the model."""
    text = text.strip()
    ids = [state.id for system in model.systems for state in system.states]
    if text in ids:
        return text, ()
    if any(state.id == text for s in model.systems for part in s.parts for state in part.states):
        raise QModelError(f"{text} is a state of a part. Name a state of a whole system.")
    if text[:1] == "s" and text[1:].isdigit():
        raise QModelError(f"The model has no state {text}. `qmodel show` lists its states.")
    comparisons = parse_goal(text)
    spaces = model.spaces | {name: sense.space for name, sense in model.senses.items()}
    for test in comparisons:
        if (name := test.variable) not in spaces:
            raise QModelError(f"The model has no variable {name!r}. {suggest(name, spaces)}")
        known = [v for r in spaces[name] if isinstance(r, Categories) for v in r.values]
        test.accepts(known[0] if known else 0.0)  # Raises for the wrong kind of value.
        if known and test.text not in known:
            raise QModelError(f"{name!r} has no value {test.text!r}. {suggest(test.text, known)}")
    return None, comparisons


class Task:
    """With no goal, it takes in every system. `actions` are those that may be used, if not all.

    `broken` are the options that have stopped working, each with the id of a state where it has.
    """

    def __init__(
        self,
        model: Model,
        goal: str | None,
        actions: Collection[str] | None = None,
        broken: frozenset[tuple[str, Option]] = frozenset(),
    ) -> None:
        self.model, self.text, self.broken = model, (goal or "").strip(), broken
        self.state, self.goal = (None, ()) if goal is None else read_goal(model, goal)
        systems = model.systems if goal is None else self._bearing()
        self.machines = [Machine(model, system, self.goal) for system in systems]
        followed = {name for system in systems for name in system.variables}
        self.aside = tuple(test for test in self.goal if test.variable not in followed)
        """The comparisons on variables of no system, which no plan can change."""
        self.options: list[Option] = [None]
        for action in sorted({action for machine in self.machines for action in machine.actions}):
            if actions is None or set(action.split(JOIN)) <= set(actions):
                self.options.append(action)
        self.needs = {
            test: at
            for machine in self.machines
            for test in machine.needs
            for at, other in enumerate(self.machines)
            if test.variable in other.system.variables
        }
        """The tests of every `when`, and the machine that each is about."""
        self._granted = {t for m in self.machines for t in m.needs if t not in self.needs}
        self._groups = [{at} for at in range(len(self.machines))]
        for at, machine in enumerate(self.machines):
            linked = {at, *(self.needs[test] for test in machine.needs if test in self.needs)}
            joined = linked.union(*(group for group in self._groups if group & linked))
            self._groups = [group for group in self._groups if not group & linked] + [joined]
        self._act, self._wait = cache(Machine.act), cache(Machine.wait)
        self._holds, self._passes = cache(Machine.holds), cache(Machine.passes)
        self.look = cache(self._look)

    def reached(self, node: Node) -> bool:
        if self.state:
            return self.state in self.ids(node)
        return all(map(self._passes, self.machines, node))

    def apart(self, node: Node) -> list[Node]:
        """A node for each group of machines that needs no other, with the others absent."""
        return [
            tuple(spot if at in group else ABSENT for at, spot in enumerate(node))
            for group in self._groups
        ]

    def harmless(self, node: Node, action: str) -> bool:
        """Whether an action was seen here, and never to change anything."""
        spots = zip(self.machines, node, strict=True)
        tried = [m.exits.get((s.state, part)) for m, s in spots if (part := m.part_of(action))]
        return all(moves and all(t.source == t.target for t in moves) for moves in tried)

    def ids(self, node: Node) -> tuple[str, ...]:
        return tuple(m.states[spot.state].id for m, spot in zip(self.machines, node, strict=True))

    def label(self, node: Node) -> str:
        spots = zip(self.machines, node, strict=True)
        return "; ".join(machine.states[spot.state].label for machine, spot in spots)

    def sight(self, node: Node) -> Sight:
        sights = map(Machine.sight, self.machines, node)
        return {name: quality for sight in sights for name, quality in sight.items()}

    def after(self, node: Node, option: Option) -> tuple[float, Belief]:
        """The time that an option takes, and where it leads. A wait that brings nothing takes 0."""
        holding = self._holding(node)
        spots = [
            (
                machine,
                spot,
                spot == ABSENT or (machine.states[spot.state].id, option) in self.broken,
            )
            for machine, spot in zip(self.machines, node, strict=True)
        ]
        if option is not None:
            return 0.0, combined(
                {spot: 1.0} if still else self._act(machine, spot, option, holding)
                for machine, spot, still in spots
            )
        ways = [
            (way[0], {(*node[:at], end, *node[at + 1 :]): p for end, p in way[1].items()})
            for at, (machine, spot, still) in enumerate(spots)
            if not still and (way := self._wait(machine, spot, holding))
        ]
        return race(ways) or (0.0, {node: 1.0})

    def reachable(
        self, start: Node, is_end: Callable[[Node], bool]
    ) -> dict[Node, dict[Option, tuple[float, Belief]]]:
        """What each option does in each node that can be reached. An end has no options."""
        found: dict[Node, dict[Option, tuple[float, Belief]]] = {}
        pending = [start]
        while pending:
            if (node := pending.pop()) in found:
                continue
            if len(found) >= MOST_NODES:
                raise QModelError(
                    f"This goal involves over {MOST_NODES:,} combinations of states. "
                    "Split it into goals about fewer variables, and reach them in turn."
                )
            found[node] = {} if is_end(node) else {o: self.after(node, o) for o in self.options}
            pending += (end for _, ends in found[node].values() for end in ends)
        return found

    def why_not(self, node: Node) -> str:
        """Why there is no plan from here."""
        for scale in (scale for machine in self.machines for scale in machine.scales):
            if scale.marks and not any(map(scale.passes, scale.marks)):
                return f"no value of {scale.variable} passes all of its comparisons"
            ends = [end for q in scale.motion.qualities if q.low is not None for end in span(q)]
            low, high = min(ends, default=0), max(ends, default=0)
            if ends and not any(scale.passes(x) for x in (*ends, *scale.marks) if low <= x <= high):
                return f"{scale.variable} was only seen from {low:g} to {high:g}"
        return f"nothing that was seen leads there from {self.label(node)}"

    def _holding(self, node: Node) -> frozenset[Condition]:
        present = ((test, at) for test, at in self.needs.items() if node[at] != ABSENT)
        held = (test for test, at in present if self._holds(self.machines[at], node[at], test))
        return frozenset([*held, *self._granted])

    def _look(self, node: Node) -> object:
        """The same for nodes that differ only in what is hidden."""
        return tuple(
            (spot.values, *(q and (q.region, q.trend, q.change) for q in state.values.values()))
            for machine, spot in zip(self.machines, node, strict=True)
            for state in [machine.states[spot.state]]
        )

    def _bearing(self) -> list[System]:
        """The goal's own systems, and all that their transitions need."""
        names, found = {test.variable for test in self.goal}, list[System]()
        while more := [
            system
            for system in self.model.systems
            if system not in found
            and (names & set(system.variables) or any(s.id == self.state for s in system.states))
        ]:
            found += more
            names |= {
                test.variable for s in more for move in self.model.needs(s) for test in move.when
            }
        return found
