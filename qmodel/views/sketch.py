"""What of a model is drawn: as many states and arrows as a reader can follow.

The same limits keep layout quick, since its cost grows much faster than the graph.
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from qmodel.model import words
from qmodel.model.model import Model, State, System, Transition

READABLE = 32
"""The most states of a machine that is shown whole."""
COMMONEST = 20
"""The states that are shown of a larger one."""
MOST_ARROWS = 50
ALL_STATES = 400
"""The states that the machines of one model share."""
SURE = 0.95
"""A lower chance is written on its arrow."""
UNLIKELY = 0.15
"""An arrow with a lower chance is left out where it would clutter, like one seen once."""


@dataclass(frozen=True)
class Arrow:
    """Parallel transitions, commonest first: all by actions, or all by time passing."""

    source: str
    target: str
    timed: bool
    transitions: list[Transition]
    both_ways: bool = False
    """The same actions lead back, and those transitions are here too."""

    @property
    def count(self) -> int:
        return sum(transition.count for transition in self.transitions)

    @property
    def rare(self) -> bool:
        return all(transition.anomaly for transition in self.transitions)

    @property
    def minor(self) -> bool:
        return self.rare or all(each.probability < UNLIKELY for each in self.transitions)

    def label(self, time_unit: str) -> list[str]:
        """A line for each of the commonest transitions."""
        lines = list(dict.fromkeys(_caption(each, time_unit) for each in self.transitions))
        return lines if len(lines) <= 3 else [*lines[:2], f"and {len(lines) - 2} more"]


@dataclass(frozen=True)
class Sketch:
    system: System
    whole: System
    """The system itself, or the one that it is a part of."""
    states: list[State]
    arrows: list[Arrow]
    notes: list[str]
    """What was left out."""

    @property
    def title(self) -> str:
        return title(self.system, self.whole)


def machines(model: Model) -> list[tuple[System, System]]:
    """Each system and then its parts, each with the system that it belongs to."""
    return [(machine, whole) for whole in model.systems for machine in (whole, *whole.parts)]


def title(system: System, whole: System) -> str:
    return system.name if system is whole else f"{whole.name}: {system.name}"


def commonest(system: System, most: int) -> tuple[list[State], str]:
    """The `most` states with the most rows, in their own order, and a note if any is left out."""
    if len(system.states) <= most:
        return system.states, ""
    kept = {state.id for state in sorted(system.states, key=lambda state: -state.rows)[:most]}
    states = [state for state in system.states if state.id in kept]
    share = sum(state.rows for state in states) / max(sum(s.rows for s in system.states), 1)
    note = f"The {most} commonest of {len(system.states):,} states ({words.percent(share)} of rows)"
    return states, note


def readable(system: System, most: int = READABLE) -> tuple[list[State], str]:
    return commonest(system, most if len(system.states) <= most else min(most, COMMONEST))


def fair_share(wants: Sequence[int], total: int) -> int:
    """The most that each may have, so that together they take no more than `total`."""
    return bisect(range(1, total + 1), total, key=lambda most: sum(min(n, most) for n in wants))


def sketches(model: Model) -> list[Sketch]:
    pairs = machines(model)
    share = fair_share([min(len(system.states), READABLE) for system, _ in pairs], ALL_STATES)
    return [_sketch(system, whole, min(max(share, 4), READABLE)) for system, whole in pairs]


def _sketch(system: System, whole: System, most: int) -> Sketch:
    states, note = readable(system, most)
    arrows = _merged(system, {state.id for state in states})
    kept = _clearest(arrows, len(states), min(MOST_ARROWS, 2 * most))
    notes = [note] if note else []
    if len(kept) < len(arrows):
        notes.append(f"{words.counted(len(arrows) - len(kept), 'rarer arrow')} left out")
    return Sketch(system, whole, states, _paired(kept), notes)


def _merged(system: System, ids: set[str]) -> list[Arrow]:
    """The arrows between these states, commonest first. An action that changes nothing has none."""
    parallel = defaultdict(list)
    for each in sorted(system.transitions, key=lambda transition: -transition.count):
        timed = each.action is None
        if each.source in ids and each.target in ids and (timed or each.source != each.target):
            parallel[each.source, each.target, timed].append(each)
    arrows = [Arrow(*ends, transitions) for ends, transitions in parallel.items()]
    return sorted(arrows, key=lambda arrow: -arrow.count)


def _clearest(arrows: list[Arrow], states: int, most: int) -> list[Arrow]:
    """Each state's commonest way in and out, then the commonest others while there is room."""
    ways: dict[tuple[str, str], int] = {}
    for place, arrow in enumerate(arrows):
        ways.setdefault(("out of", arrow.source), place)
        ways.setdefault(("into", arrow.target), place)
    kept = set(ways.values())
    for place, arrow in enumerate(arrows):
        if len(kept) < (min(most, 2 * states) if arrow.minor else most):
            kept.add(place)
    return [arrows[place] for place in sorted(kept)]


def _paired(arrows: list[Arrow]) -> list[Arrow]:
    """Two opposite arrows that would look alike, such as a toggle's, become one with two heads."""
    found: dict[object, Arrow] = {}
    for arrow in arrows:
        captions = frozenset(_caption(each, "s") for each in arrow.transitions)
        ends = arrow.source, arrow.target
        key = ends if arrow.timed else (frozenset(ends), captions, arrow.rare)
        if first := found.get(key):
            together = first.transitions + arrow.transitions
            found[key] = replace(first, transitions=together, both_ways=True)
        else:
            found[key] = arrow
    return list(found.values())


def _caption(transition: Transition, time_unit: str) -> str:
    parts = [] if transition.action is None else [transition.action]
    if transition.duration and transition.duration.typical:
        parts.append(words.duration_text(transition.duration.typical, time_unit))
    if transition.probability < SURE:
        parts.append(f"({words.percent(transition.probability)})")
    if transition.when:
        parts.append(f"when {words.listed(words.guard_texts(transition, time_unit), 2, ' and ')}")
    return " ".join(parts)
