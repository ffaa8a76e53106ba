"""Which variables and actions make up each system."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from qmodel.arrays import Ints, changes, joint
from qmodel.learning.course import Course
from qmodel.learning.focus import Link
from qmodel.learning.score import doubt, entropy, reading_price
from qmodel.learning.states import MOST_MODES
from qmodel.regions.noise import SAMPLE, spaced
from qmodel.trace.objects import is_anothers, owner, words

Members = frozenset[Course]
_MOST_LONE = 12
_DEVICE = 3
"""With so many quantities of its own, a device is a machine in its own right."""


@dataclass(eq=False)
class Group:
    courses: list[Course]
    actions: set[str] = field(default_factory=set)
    """The actions that were seen to change its variables."""
    outside: list[Course] = field(default_factory=list)
    """The variables of other systems that it most depends on."""

    @property
    def names(self) -> set[str]:
        return {course.name for course in self.courses}


def find_groups(
    courses: Sequence[Course],
    causes: Callable[[Sequence[Course], Collection[Course]], list[Link]],
    hints: Iterable[Link],
) -> list[Group]:
    """The linked variables, in groups.

    `causes` links some variables to all but some others. `hints` are used if it finds nothing.
    """
    if not courses:
        return []
    links = causes(courses, ())
    evident = any(link.bits for link in links)
    merger = _Merger(courses, links if evident else [*links, *hints])
    merger.join_objects()
    merger.join_alike(lambda group: not any(course.measured for course in group))
    merger.join_dependents()
    # Variables that change together explain each other, which hides what sets them all off.
    for members in list(merger.groups):
        if 1 < len(members) < len(courses):
            merger.add(causes(merger.ordered(members), members))
    merger.join_dependents()
    merger.join_alike(lambda group: True)
    merger.join_programs()

    groups = [merger.group(members) for members in merger.groups]
    groups.sort(key=lambda group: courses.index(group.courses[0]))
    if not evident:  # Whatever does more than drift is all that there is to describe.
        changing = [g for g in groups if len(g.courses) > 1 or not g.courses[0].drifts]
        changing = [
            g for g in changing if len(g.courses) > 1 or not g.courses[0].periodic
        ] or changing
        return sorted(changing, key=lambda g: all(c.measured for c in g.courses))[:_MOST_LONE]
    linked = [group for group in groups if len(group.courses) > 1 or group.actions or group.outside]
    ours = [g for g in linked if not g.actions or not all(map(is_anothers, g.actions))]
    return [group for group in ours if not _only_keeps_time(group)] or ours or linked


def _only_keeps_time(group: Group) -> bool:
    """Clocks, or lights that blink in step. Not a thermostat, nor a program on timers."""
    switches = [course.phase[:SAMPLE] for course in group.courses if not course.measured]
    periodic = all(course.periodic for course in group.courses)
    if switches and any(course.swings for course in group.courses):
        return False
    return periodic and not group.actions and (not switches or joint(*switches).max() < 2)


class _Merger:
    def __init__(self, courses: Sequence[Course], links: Iterable[Link]) -> None:
        self.courses, self.rows = {c.name: c for c in courses}, spaced(len(courses[0].phase))
        self.groups = {frozenset([course]): None for course in courses}
        self.home = {course: frozenset([course]) for course in courses}
        self.links: dict[Course, list[Link]] = {course: [] for course in courses}
        """The causes of each variable."""
        self.bits: dict[Course, dict[Course, float]] = {c: defaultdict(float) for c in courses}
        """How strongly two variables are linked, either way."""
        self._modes: dict[Members, Ints] = {}
        self._information: dict[tuple[Members, Members], float] = {}
        self._gains: dict[tuple[Members, Members], float] = {}
        self.add(links)

    def add(self, links: Iterable[Link]) -> None:
        for link in links:
            effect = self.courses[link.effect]
            if link.is_action:  # Its other effects are linked too, the less the more there are.
                others = [o for ls in self.links.values() for o in ls if o.cause == link.cause]
                for other in others[:30]:
                    shared = min(link.bits, other.bits) / len(others) ** 2
                    self._link(effect, self.courses[other.effect], shared)
            else:
                self._link(effect, self.courses[link.cause], link.bits)
            self.links[effect].append(link)

    def _link(self, one: Course, other: Course, bits: float) -> None:
        self.bits[one][other] = self.bits[other][one] = self.bits[one][other] + bits

    def ordered(self, members: Members) -> list[Course]:
        return [course for course in self.courses.values() if course in members]

    def actions(self, members: Members) -> set[str]:
        return {link.cause for course in members for link in self.links[course] if link.is_action}

    def group(self, members: Members) -> Group:
        bits: dict[str, float] = defaultdict(float)
        for link in (link for course in self.ordered(members) for link in self.links[course]):
            if not link.is_action and self.courses[link.cause] not in members:
                bits[link.cause] += link.bits
        strongest = sorted(bits, key=bits.__getitem__, reverse=True)[:3]
        outside = [self.courses[name] for name in strongest if bits[name] > bits[strongest[0]] / 4]
        return Group(self.ordered(members), self.actions(members), outside)

    def _merge(self, one: Members, other: Members) -> None:
        if one != other:
            del self.groups[one], self.groups[other]
            self.groups[one | other] = None
            self.home |= dict.fromkeys(one | other, one | other)

    def _ties(self, members: Members) -> dict[Members, float]:
        """The other groups that a group is linked to, and how strongly."""
        ties: dict[Members, float] = defaultdict(float)
        for course in self.ordered(members):
            for other, bits in self.bits[course].items():
                if other not in members:
                    ties[self.home[other]] += bits
        return ties

    def join_objects(self) -> None:
        """The linked properties of one object belong together, as do the columns of one device."""
        for course, others in self.bits.items():
            for other in others:
                if owner(course.name) and owner(course.name) == owner(other.name):
                    self._merge(self.home[course], self.home[other])
        named: dict[str, list[Course]] = defaultdict(list)
        for course in self.courses.values():
            for word in sorted(words(course.name)) if not owner(course.name) else ():
                named[word].append(course)

        def inside(course: Course, device: list[Course]) -> float:
            return sum(self.bits[course].get(other, 0) for other in device)

        def closeness(device: list[Course]) -> float:
            within = sum(inside(course, device) for course in device)
            beyond = (
                bits
                for c in device
                for o, bits in self.bits[c].items()
                if o not in device and not c.is_twin_of(o)
            )
            return within / (within + sum(beyond) + 1)

        # A word names a device, and not a kind of sensor, if its columns mostly link up.
        devices = [d for d in named.values() if _DEVICE < len(d) <= len(self.courses) / 3]
        for device in sorted(devices, key=closeness, reverse=True):
            if closeness(device) > 0.05 and all(len(self.home[course]) == 1 for course in device):
                linked = [course for course in device if self.bits[course]]
                for course in linked:
                    self._merge(self.home[linked[0]], self.home[course])

    def join_dependents(self) -> None:
        """A lone variable, or quantities with nothing to drive them, go where their links lead."""
        while True:
            choices = [
                (bits * (0.02 + self._shared(group, other)), group, other)
                for group in self.groups
                if len(group) == 1 or (all(c.measured for c in group) and not self.actions(group))
                for other, bits in self._ties(group).items()
                if bits >= 2
            ]
            if not choices:
                return
            self._merge(*max(choices, key=lambda c: (len(c[1]) <= _DEVICE, c[0]))[1:])

    def join_alike(self, eligible: Callable[[Members], bool]) -> None:
        """Merge linked groups, best first, while what they share pays for the larger machine."""
        while True:
            groups = [group for group in self.groups if eligible(group)]
            pairs = [(one, other) for one in groups for other in self._ties(one) if eligible(other)]
            best = max(pairs, key=self._gain, default=None)
            if best is None or self._gain(best) <= 0.01:
                return
            self._merge(*best)

    def join_programs(self) -> None:
        """Parts that nobody works are one program if each waits for the other, in a set order."""
        while pairs := [p for p in combinations(self.groups, 2) if self._hand_over(*p)]:
            self._merge(*max(pairs, key=self._gain))

    def _hand_over(self, one: Members, other: Members) -> bool:
        def waits(members: Members, source: Members) -> bool:
            causes = {link.cause for course in members for link in self.links[course]}
            return any(course.name in causes and not course.measured for course in source)

        if self.actions(one | other) or not (waits(one, other) and waits(other, one)):
            return False
        modes = joint(*(course.phase[:SAMPLE] for course in one | other if not course.measured))
        steps = modes[changes(modes)]
        orderly = doubt(steps[:-1], steps[1:]) < 1
        return orderly and _size(modes) <= 2 * MOST_MODES and not _are_devices(one, other)

    def _shared(self, one: Members, other: Members) -> float:
        """The bits that either group's mode tells of the other's."""
        if (one, other) not in self._information:
            ours, theirs = self._mode(one), self._mode(other)
            shared = entropy(ours) + entropy(theirs) - entropy(joint(ours, theirs))
            self._information[one, other] = round(shared, 9)
        return self._information[one, other]

    def _gain(self, pair: tuple[Members, Members]) -> float:
        if pair not in self._gains:
            one, other = map(self._mode, pair)
            gain = _cost(one) + _cost(other) - _cost(joint(one, other))
            # That two things are worked in step says more of who works them than of them.
            mine, theirs = map(self.actions, pair)
            gain -= bool(mine - theirs and theirs - mine) + _are_devices(*pair)
            self._gains[pair] = self._gains[pair[::-1]] = gain
        return self._gains[pair]

    def _mode(self, members: Members) -> Ints:
        """The combination of its discrete variables, or else of all, in a sample of the rows."""
        if members not in self._modes:
            courses = [c for c in members if not c.measured] or list(members)
            self._modes[members] = joint(*(course.phase[self.rows] for course in courses))
        return self._modes[members]


def _are_devices(*groups: Members) -> bool:
    return all(sum(course.measured for course in group) >= _DEVICE for group in groups)


def _cost(modes: Ints) -> float:
    """The bits in a row, and the price of the states."""
    return round(entropy(modes), 9) + reading_price(_size(modes))


def _size(modes: Ints) -> int:
    """How many states cover all but the odd row."""
    covered = np.cumsum(np.sort(np.bincount(modes))[::-1])
    return int(np.searchsorted(covered, 0.95 * len(modes))) + 1
