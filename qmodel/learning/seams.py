"""Seams: the moments between two states in which one variable has changed and another not yet."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qmodel.arrays import (
    Bools,
    Floats,
    Ints,
    changes,
    examples,
    joint,
    latest,
    runs,
    upcoming,
)

BRIEF = 0.3
"""A visit is brief if each variable keeps its phase for over 1 / BRIEF times as long."""
PROGRAM = 5
"""So many switches in one system are taken to be run by a program."""
_MOST_STEPS = 24


@dataclass(frozen=True)
class Stretches:
    """The rows of a trace, run together for as long as no variable changes and nothing is done."""

    start: Ints
    length: Ints
    first: Bools
    action: Ints
    """What was done just before it; 0 for nothing."""

    @property
    def forced(self) -> Bools:
        """Where an action or an episode's start, and not time, begins a stretch."""
        return self.first | (self.action > 0)

    def head(self, size: int) -> "Stretches":
        return Stretches(*(part[:size] for part in vars(self).values()))

    def cut(self, begins: Bools) -> tuple["Stretches", Ints]:
        """These stretches, cut at further rows too, and which one each piece is from."""
        old = np.zeros(len(begins), bool)
        old[self.start] = True
        start, length = runs(old | begins)
        whole = old[start]
        origin = np.cumsum(whole) - 1
        return Stretches(
            start, length, self.first[origin] & whole, self.action[origin] * whole
        ), origin

    def runs(self, labels: Ints) -> tuple[Ints, Ints, Ints]:
        """The first stretch of each run of a label, its number of stretches, and its rows."""
        starts, sizes = runs(changes(labels) | self.first)
        return starts, sizes, np.add.reduceat(self.length, starts)


class Aspect(NamedTuple):
    """One of the things that a state is made of, such as a variable's phase."""

    values: Ints
    """In each stretch."""
    scale: Floats | None = None
    """For each value, the fewest rows that a run of it counts as."""
    lag: Ints | None = None
    """For a quantity: the rows that it may take to see the end of each value."""


def absorb(
    stretches: Stretches, labels: Ints, aspects: Sequence[Aspect], kept: Ints | None, longest: float
) -> tuple[Ints, Bools]:
    """The state of each stretch, and whether the stretch is that state's own and no seam.

    The `labels` are the states so far. One that is mostly brief, for no more than `longest`
    rows, or rare, is given to the neighbour that it is most like, among those alike in `kept`.
    """
    if stretches.forced.all():
        return labels, stretches.forced
    seam = _find_seams(stretches, labels, aspects, longest)
    rows = np.bincount(labels, stretches.length)
    longest_first = np.argsort(-stretches.length, kind="stable")
    example = longest_first[examples(labels[longest_first])]
    family = np.zeros(len(rows), int) if kept is None else kept[example]
    for member in np.unique(family):  # Whatever is kept needs a state to be in.
        if seam[family == member].all():
            seam[np.argmax(rows * (family == member))] = False

    def distance(one: Ints, other: Ints) -> Floats:
        """A wrong mode is worse than any wrong phase, and a near phase is better than a far."""
        apart = np.zeros(np.broadcast(one, other).shape)
        for values, _, lag in aspects:
            gap = np.abs(values[example[one]] - values[example[other]])
            apart += (gap > 0) * (100 if lag is None else 1 + gap / 4)
        return np.where(family[one] == family[other], apart, np.inf)

    own = ~seam[labels]
    return (labels if own.all() else _give_away(stretches, labels, own, distance)), own


def _find_seams(
    stretches: Stretches, labels: Ints, aspects: Sequence[Aspect], longest: float
) -> Bools:
    """Which labels are no states: the brief, the rare and the fleeting."""
    starts, sizes, lengths = stretches.runs(labels)
    kind, forced = labels[starts], stretches.forced[starts]
    rows, visits = np.bincount(kind, lengths), np.bincount(kind)
    share = rows / rows.sum()
    passing = ~np.append(forced[1:], False) & (lengths <= longest)
    spans = np.add.reduceat(_spans(stretches, aspects) * stretches.length, starts) / lengths
    short = passing & (lengths < BRIEF * spans)
    lagging = _lagging(stretches, aspects)[starts + sizes - 1]
    brief = np.bincount(kind, lengths * (short | lagging)) > rows / 2
    rare = (share < 0.005) & (visits < 0.015 * len(kind))
    rare |= (share < 0.015) & (visits == 1) & (len(kind) > 50)
    unforced = np.bincount(kind, passing & ~forced) > visits / 2
    fleeting = unforced & (rows <= 2.5 * visits) & (share < 0.03)
    if np.isinf(longest):
        # One long stall among many brief ones makes no state of them.
        stalls = (np.bincount(kind, short | lagging) > 0.7 * visits) & (share < 0.03)
        return np.asarray(brief | rare | fleeting | stalls)
    # Among modes, a step of a program may be rare or quick too, but it always leads one way.
    ways = joint(kind, np.roll(kind, -1))
    regular = np.bincount(kind, np.bincount(ways)[ways] > 0.8 * visits[kind]) > 0
    fleeting &= (~regular | (share < 0.01)) & (len(aspects) > 1)
    seam: Bools = brief | (rare & unforced) | fleeting
    if len(aspects) < PROGRAM or brief.all():
        return seam
    steps = regular & (visits > 0.5 * np.median(visits[~brief]))
    steps &= rows / visits > 0.15 * np.median((rows / visits)[~brief])  # Or a sensor only lags.
    return seam & ~steps if np.count_nonzero(steps | ~seam) <= _MOST_STEPS else seam


def _spans(stretches: Stretches, aspects: Sequence[Aspect]) -> Floats:
    """For each stretch, the rows of the shortest of the aspects' runs that it lies in."""
    span = np.full(len(stretches.start), np.inf)
    for values, scale, _ in aspects:
        starts, sizes, rows = stretches.runs(values)
        whole = rows if scale is None else np.maximum(rows, scale[values[starts]])
        span = np.minimum(span, np.repeat(whole, sizes))
    return span


def _lagging(stretches: Stretches, aspects: Sequence[Aspect]) -> Bools:
    """Where a phase from before the last discrete change may be over, and not yet seen to be."""
    changed = stretches.first.copy()
    for values, _, lag in aspects:
        changed |= changes(values) & (lag is None)
    change = latest(changed)
    age = stretches.start + stretches.length - stretches.start[change]
    lagging = np.zeros(len(age), bool)
    for values, _, lag in aspects:
        if lag is not None:
            began = latest(changes(values) | stretches.first)
            lagging |= (began - stretches.first[began] < change) & (age <= 1.3 * lag[values])
    return lagging


def _give_away(
    stretches: Stretches, labels: Ints, own: Bools, distance: Callable[[Ints, Ints], Floats]
) -> Ints:
    """The labels, with each stretch that is no state's own given to a neighbour."""
    # A neighbour counts if no action lies between. In a tie, a state begins at its first sign.
    spell, loose = np.append(np.cumsum(stretches.forced), -1), np.flatnonzero(~own)
    choices, distances = [], []
    for near in (upcoming(own)[loose], latest(own)[loose]):
        choices.append(labels[near % len(labels)])
        apart = distance(labels[loose], choices[-1])
        distances.append(np.where(spell[near] == spell[loose], apart, np.inf))
    chosen = np.where(distances[0] <= distances[1], choices[0], choices[1])
    placed = np.isfinite(np.minimum(*distances))
    if not placed.all():  # Cut off by actions, it goes where its like went, or to the nearest.
        rows = np.bincount(labels, stretches.length * own)
        solid = np.sort(np.argsort(-rows, kind="stable")[: min(np.count_nonzero(rows), 500)])
        lost, which = np.unique(labels[loose][~placed], return_inverse=True)
        closeness = rows[solid] / rows.sum() / 5 - distance(lost[:, None], solid[None, :])
        like = placed & np.isin(labels[loose], lost) & np.isin(chosen, solid)
        went = np.searchsorted(lost, labels[loose][like]), np.searchsorted(solid, chosen[like])
        np.add.at(closeness, went, 1000)
        chosen[~placed] = solid[closeness.argmax(1)][which]
    labels = labels.copy()
    labels[loose] = chosen
    return joint(labels)
