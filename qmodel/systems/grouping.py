"""Which variables and actions make up each system."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from qmodel.arrays import Ints, joint
from qmodel.regions.noise import spaced
from qmodel.systems.course import Course
from qmodel.systems.focus import Link
from qmodel.systems.names import is_anothers, owner
from qmodel.systems.readings import Actions
from qmodel.systems.score import entropy, reading_price


@dataclass(eq=False)
class Group:
    courses: list[Course]
    actions: set[str] = field(default_factory=set)
    """The actions that were seen to change its variables."""
    outside: list[Course] = field(default_factory=list)
    """The variables of other systems that it depends on."""

    @property
    def names(self) -> set[str]:
        return {course.name for course in self.courses}


def find_groups(courses: Sequence[Course], links: Sequence[Link], actions: Actions) -> list[Group]:
    """The linked variables, split into groups that are each shorter to describe alone."""
    if not courses:
        return []
    merger = _Merger(courses, links)
    merger.join_objects()
    merger.join_alike()
    merger.join_lone()
    merger.join_alike()
    order = {course: place for place, course in enumerate(courses)}
    groups = [Group(sorted(members, key=order.__getitem__)) for members in merger.groups]
    groups.sort(key=lambda group: order[group.courses[0]])
    for group in groups:
        names = group.names
        causes = [link for link in links if link.effect in names]
        group.actions = {link.cause for link in causes if link.is_action}
        outside = {link.cause for link in causes if not link.is_action} - names
        group.outside = [course for course in courses if course.name in outside]
    linked = [group for group in groups if len(group.courses) > 1 or group.actions or group.outside]
    ours = [g for g in linked if not g.actions or not all(map(is_anothers, g.actions))]
    if chosen := ours or linked:
        return chosen
    # With nothing linked, the lone variables are all that there is to describe.
    changing = [group for group in groups if len(group.courses[0].runs[0]) > 1] or groups
    discrete = [group for group in changing if not group.courses[0].measured]
    return (discrete if actions and discrete else changing)[:12]


class _Merger:
    def __init__(self, courses: Sequence[Course], links: Sequence[Link]) -> None:
        rows = spaced(len(courses[0].phase))
        self.groups = {frozenset([course]): joint(course.phase[rows]) for course in courses}
        """Each group, and its joint phase in a sample of the rows."""
        self.bits: dict[Course, dict[Course, float]] = {course: {} for course in courses}
        named = {course.name: course for course in courses}
        for link in links:
            if link.is_action:
                siblings = [o for o in links if o.is_action and o.cause == link.cause and o != link]
                for other in siblings[:30]:
                    self._link(named[link.effect], named[other.effect], 1e-3)
            else:
                self._link(named[link.cause], named[link.effect], link.bits)
        self.gains: dict[tuple[frozenset[Course], frozenset[Course]], float] = {}

    def _link(self, one: Course, other: Course, bits: float) -> None:
        self.bits[one][other] = self.bits[other][one] = self.bits[one].get(other, 0) + bits

    def _group_of(self, course: Course) -> frozenset[Course]:
        return next(group for group in self.groups if course in group)

    def _merge(self, one: frozenset[Course], other: frozenset[Course]) -> None:
        if one != other:
            self.groups[one | other] = joint(self.groups.pop(one), self.groups.pop(other))

    def join_objects(self) -> None:
        """The linked properties of one object belong together."""
        for course, others in self.bits.items():
            for other in others:
                if owner(course.name) and owner(course.name) == owner(other.name):
                    self._merge(self._group_of(course), self._group_of(other))

    def join_alike(self) -> None:
        """Merge linked groups, best first, while what they share pays for the larger machine."""
        while True:
            home = {course: group for group in self.groups for course in group}
            pairs = dict.fromkeys(
                (home[course], home[other])
                for course, others in self.bits.items()
                for other in others
                if course.name < other.name and home[course] != home[other]
            )
            for pair in pairs.keys() - self.gains.keys():
                one, other = self.groups[pair[0]], self.groups[pair[1]]
                self.gains[pair] = _cost(one) + _cost(other) - _cost(joint(one, other))
            best = max(pairs, key=self.gains.__getitem__, default=None)
            if best is None or self.gains[best] <= 0.01:
                return
            self._merge(*best)

    def join_lone(self) -> None:
        """A variable that is linked, and still alone, goes where its links are strongest."""
        lone = [course for group in self.groups if len(group) == 1 for course in group]
        for course in sorted(lone, key=lambda c: -max(self.bits[c].values(), default=0)):
            bits: dict[frozenset[Course], float] = {}
            for other, saved in self.bits[course].items():
                group = self._group_of(other)
                bits[group] = bits.get(group, 0) + saved
            best = max(bits, key=bits.__getitem__, default=None)
            if best and bits[best] >= 1 and frozenset([course]) in self.groups:
                self._merge(frozenset([course]), best)


def _cost(phases: Ints) -> float:
    """The bits in a row, and the price of the states that cover all but the odd one."""
    covered = np.cumsum(np.sort(np.bincount(phases))[::-1])
    return entropy(phases) + reading_price(int(np.searchsorted(covered, 0.93 * len(phases))) + 1)
