"""Which variables and actions make up each system."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from qmodel.arrays import Ints, changes, joint
from qmodel.learning.dependencies import Link
from qmodel.learning.score import conditional_entropy, entropy, information, overlap, reading_price
from qmodel.learning.signals import Signal
from qmodel.learning.states import MOST_MODES, unreadable
from qmodel.model.readings import Actions, by_row
from qmodel.regions.noise import SAMPLE, spaced
from qmodel.trace.vocabulary import owner

Members = frozenset[Signal]
Causes = Callable[[Sequence[Signal], Collection[Signal]], list[Link]]
"""From some variables, and others that are barred, to the links that lead to the first."""

_DEVICE = 3
"""With so many quantities of its own, a group is a machine in its own right."""
_APART_BITS = 1.0
"""The bits a row that two such machines, or two that are worked apart, must share to be one."""
_SHARED_BITS = 0.1
"""The bits a row that any two groups must share. In one plant all things go a little together."""
_OUTSIDE = 3
"""The variables of other systems that are tried before anything hidden."""
_LEAST_BITS = 2.0
"""The weakest link that joins anything."""


@dataclass(eq=False)
class Group:
    signals: list[Signal]
    actions: set[str] = field(default_factory=set)
    """The actions that were seen to change its variables."""
    outside: list[Signal] = field(default_factory=list)
    """The variables of other systems that it most depends on."""
    causes: list[str] = field(default_factory=list)
    """Those, and the other variables that the rules about it test."""
    switches: list[str] = field(default_factory=list)
    """Those of other systems that are no known cause. Any of them may still block an action."""
    inputs: list[str] = field(default_factory=list)
    """The variables of no system, such as a set point, which its guards and flows may name."""
    mode: Ints | None = None
    """Where no switch is in sight: which flows the quantities follow in each row."""

    @property
    def names(self) -> set[str]:
        return {signal.name for signal in self.signals}


def find_groups(
    signals: Sequence[Signal], links: Iterable[Link], causes: Causes, actions: Actions
) -> list[Group]:
    """Each variable in one group, with those that it is linked to."""
    merger = _Merger(signals, links)
    merger.join_objects()
    merger.join_dependents(lambda group: all(signal.measured for signal in group))
    merger.join_alike()
    merger.join_dependents(lambda group: len(group) == 1)
    # Variables that change together explain each other, which hides what sets them all off.
    for members in list(merger.groups):
        if 1 < len(members) < len(signals):
            merger.add(causes(merger.ordered(members), members))
    merger.join_dependents(lambda group: len(group) == 1 or all(s.measured for s in group))
    merger.join_alike()
    merger.join_programs()
    merger.split_large(actions)
    groups = [merger.group(members) for members in merger.groups]
    return sorted(groups, key=lambda group: signals.index(group.signals[0]))


class _Merger:
    def __init__(self, signals: Sequence[Signal], links: Iterable[Link]) -> None:
        self.signals, self.rows = {s.name: s for s in signals}, spaced(len(signals[0].phase))
        self.groups = {frozenset([signal]): None for signal in signals}
        self.home = {signal: frozenset([signal]) for signal in signals}
        self.links: dict[Signal, list[Link]] = {signal: [] for signal in signals}
        """The causes of each variable."""
        self.bits: dict[Signal, dict[Signal, float]] = {s: defaultdict(float) for s in signals}
        """How strongly two variables are linked, either way."""
        self._spared: dict[Members, list[Signal]] = {}
        self._modes: dict[Members, Ints] = {}
        self._shares: dict[tuple[Members, Members], float] = {}
        self._gains: dict[tuple[Members, Members], float] = {}
        self.add(links)

    def add(self, links: Iterable[Link]) -> None:
        for link in links:
            effect = self.signals[link.effect]
            if link.is_action:  # Its other effects are linked too, the less the more there are.
                others = [o for ls in self.links.values() for o in ls if o.cause == link.cause]
                for other in others:
                    shared = min(link.bits, other.bits) / len(others) ** 2
                    self._link(effect, self.signals[other.effect], shared)
            else:
                self._link(effect, self.signals[link.cause], link.bits)
            self.links[effect].append(link)

    def _link(self, one: Signal, other: Signal, bits: float) -> None:
        self.bits[one][other] = self.bits[other][one] = self.bits[one][other] + bits

    def ordered(self, members: Members) -> list[Signal]:
        return [signal for signal in self.signals.values() if signal in members]

    def actions(self, members: Members) -> set[str]:
        return {link.cause for signal in members for link in self.links[signal] if link.is_action}

    def group(self, members: Members) -> Group:
        bits: dict[str, float] = defaultdict(float)
        for link in (link for signal in self.ordered(members) for link in self.links[signal]):
            if not link.is_action and self.signals[link.cause] not in members:
                bits[link.cause] += link.bits
        strongest = sorted(bits, key=bits.__getitem__, reverse=True)[:_OUTSIDE]
        outside = [self.signals[name] for name in strongest if bits[name] > bits[strongest[0]] / 4]
        outside += [signal for signal in self._spared.get(members, ()) if signal not in outside]
        return Group(self.ordered(members), self.actions(members), outside)

    def _merge(self, one: Members, other: Members) -> None:
        if one != other:
            del self.groups[one], self.groups[other]
            self.groups[one | other] = None
            self.home |= dict.fromkeys(one | other, one | other)

    def _ties(self, members: Members) -> dict[Members, float]:
        """The other groups that a group is linked to, and how strongly."""
        ties: dict[Members, float] = defaultdict(float)
        for signal in self.ordered(members):
            for other, bits in self.bits[signal].items():
                if other not in members:
                    ties[self.home[other]] += bits
        return ties

    def join_objects(self) -> None:
        """The linked properties of one object belong together."""
        for signal, others in self.bits.items():
            for other in others:
                if owner(signal.name) and owner(signal.name) == owner(other.name):
                    self._merge(self.home[signal], self.home[other])

    def join_dependents(self, depends: Callable[[Members], bool]) -> None:
        """Those that are no machine alone join the linked group that tells most about them."""
        while True:
            choices = [
                ((self._share(group, other), bits), group, other)
                for group in self.groups
                if depends(group)
                for other, bits in self._ties(group).items()
                if bits >= _LEAST_BITS and self._belongs(group, other)
            ]
            if not choices:
                return
            self._merge(*max(choices, key=lambda choice: choice[0])[1:])

    def _belongs(self, group: Members, other: Members) -> bool:
        """A switch that only answers to a group now and then is a machine of its own."""
        if all(signal.measured for signal in group):  # Unless actions work both on their own.
            return len(group) == 1 or not self.actions(group) or not any(s.measured for s in other)
        causes = {link.cause for signal in other for link in self.links[signal]}
        whole = joint(*(signal.gist[signal.phase[self.rows]] for signal in other))
        told = information(whole, self._mode(group)) > entropy(self._mode(group)) / 4
        worked = self.actions(group) & self.actions(other)
        return bool(told or worked or any(signal.name in causes for signal in group))

    def join_alike(self) -> None:
        """Merge linked groups, best first, while what they share pays for the larger machine."""
        while True:
            pairs = [(one, other) for one in self.groups for other in self._ties(one)]
            best = max(pairs, key=self._gain, default=None)
            if best is None or self._gain(best) <= _SHARED_BITS:
                return
            self._merge(*best)

    def join_programs(self) -> None:
        """Parts that nobody works are one program if each waits for the other, in a set order."""
        while pairs := [p for p in combinations(self.groups, 2) if self._hand_over(*p)]:
            self._merge(*max(pairs, key=self._gain))

    def split_large(self, actions: Actions) -> None:
        """A worked switch that makes too many modes to read is a machine of its own."""
        for members in list(self.groups):
            if sum(not signal.measured for signal in members) > 1:
                action, _ = by_row(actions, self.actions(members), len(next(iter(members)).phase))
                spare = [frozenset([s]) for s in unreadable(self.ordered(members), action)]
                spare = [one for one in spare if self.actions(one)]
                del self.groups[members]
                self.groups |= dict.fromkeys([members.difference(*spare), *spare])
                self._spared[members.difference(*spare)] = [s for one in spare for s in one]

    def _hand_over(self, one: Members, other: Members) -> bool:
        def waits(members: Members, source: Members) -> bool:
            causes = {link.cause for signal in members for link in self.links[signal]}
            return any(signal.name in causes and not signal.measured for signal in source)

        if self.actions(one | other) or not (waits(one, other) and waits(other, one)):
            return False
        modes = joint(*(signal.phase[:SAMPLE] for signal in one | other if not signal.measured))
        steps = modes[changes(modes)]
        orderly = conditional_entropy(steps[:-1], steps[1:]) < 1
        return orderly and _size(modes) <= 2 * MOST_MODES and not _are_devices(one, other)

    def _share(self, one: Members, other: Members) -> float:
        """The share of all that two groups' modes tell, which both tell."""
        if (one, other) not in self._shares:
            # Two switches that work one quantity need have nothing else in common.
            lone = not any(signal.measured for signal in one)
            parts = [frozenset([signal]) for signal in other] if lone else [other]
            ours, theirs = self._mode(one), map(self._mode, parts)
            self._shares[one, other] = round(max(overlap(ours, each) for each in theirs), 9)
        return self._shares[one, other]

    def _gain(self, pair: tuple[Members, Members]) -> float:
        if pair not in self._gains:
            one, other = map(self._mode, pair)
            gain = _cost(one) + _cost(other) - _cost(joint(one, other))
            # That two things are worked in step says more of who works them than of them.
            mine, theirs = map(self.actions, pair)
            grows = _size(joint(one, other)) > max(_size(one), _size(other)) + 1
            gain -= _APART_BITS * bool(mine - theirs and theirs - mine)
            gain -= _APART_BITS * (grows and _are_devices(*pair))
            self._gains[pair] = self._gains[pair[::-1]] = gain
        return self._gains[pair]

    def _mode(self, members: Members) -> Ints:
        """The combination of its switches, or else of all its phases, in a sample of the rows."""
        if members not in self._modes:
            signals = [signal for signal in members if not signal.measured] or list(members)
            self._modes[members] = joint(*(s.gist[s.phase[self.rows]] for s in signals))
        return self._modes[members]


def _are_devices(*groups: Members) -> bool:
    return all(sum(signal.measured for signal in group) >= _DEVICE for group in groups)


def _cost(modes: Ints) -> float:
    """The bits in a row, and the price of the states."""
    return round(entropy(modes), 9) + reading_price(_size(modes))


def _size(modes: Ints) -> int:
    """How many states cover all but the odd row."""
    covered = np.cumsum(np.sort(np.bincount(modes))[::-1])
    return int(np.searchsorted(covered, 0.95 * len(modes))) + 1
