"""Seams: the moments between two states in which one variable has changed and another not yet."""

from collections.abc import Sequence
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


@dataclass(frozen=True)
class Stretches:
    """The rows of a trace, run together for as long as no variable changes and nothing is done."""

    start: Ints
    length: Ints
    first: Bools
    action: Ints
    """What was done just before it; 0 for nothing."""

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
    forced = stretches.first | (stretches.action > 0)
    if forced.all():
        return labels, forced
    span, changed = np.full(len(labels), np.inf), stretches.first.copy()
    for values, _, lag in aspects:
        changed |= changes(values) & (lag is None)
    change, stale = latest(changed), np.zeros(len(labels))
    for values, scale, lag in aspects:
        starts, sizes, rows = stretches.runs(values)
        whole = rows if scale is None else np.maximum(rows, scale[values[starts]])
        span = np.minimum(span, np.repeat(whole, sizes))
        if lag is not None:  # A phase from before the last discrete change may be over, unseen.
            old = np.repeat(starts - stretches.first[starts], sizes) < change
            stale = np.maximum(stale, lag[values] * old)
    starts, sizes, lengths = stretches.runs(labels)
    kind, span = labels[starts], np.maximum.reduceat(span, starts)
    passing = ~np.append(forced[starts[1:]], False) & (lengths <= longest)
    age = stretches.start[starts] + lengths - stretches.start[change[starts]]
    lagging = age <= 1.3 * stale[starts + sizes - 1]
    rows, visits = np.bincount(kind, lengths), np.bincount(kind)
    seam = np.bincount(kind, lengths * (lagging | passing & (lengths < BRIEF * span))) > rows / 2
    rare = (rows < 0.005 * rows.sum()) & (visits < 0.015 * len(kind))
    rare |= (rows < 0.015 * rows.sum()) & (visits == 1) & (len(kind) > 50)
    unforced = np.bincount(kind, passing & ~forced[starts]) > visits / 2
    fleeting = unforced & (rows <= 2.5 * visits) & (rows < 0.03 * rows.sum())
    if np.isfinite(longest):  # A step of a program may be rare or quick, but it leads one way.
        ways = joint(kind, np.roll(kind, -1))
        regular = np.bincount(kind, np.bincount(ways)[ways] > 0.8 * visits[kind]) > 0
        rare &= unforced
        fleeting &= (~regular | (rows < 0.01 * rows.sum())) & (len(aspects) > 1)
        steps = regular & (visits > 0.5 * np.median(visits[~seam])) if not seam.all() else regular
        if len(aspects) >= PROGRAM and np.count_nonzero(steps | ~(seam | rare | fleeting)) <= 24:
            seam, rare, fleeting = seam & ~steps, rare & ~steps, fleeting & ~steps
    seam |= rare | fleeting
    longest_first = np.argsort(-stretches.length, kind="stable")
    example = longest_first[examples(labels[longest_first])]
    family = np.zeros(len(rows), int) if kept is None else kept[example]
    for member in np.unique(family):  # Whatever is kept needs a state to be in.
        if seam[family == member].all():
            seam[np.argmax(rows * (family == member))] = False
    own = ~seam[labels]
    if own.all():
        return labels, own

    def distance(one: Ints, other: Ints) -> Floats:
        """A wrong mode is worse than any wrong phase, and a near phase is better than a far."""
        apart = np.zeros(np.broadcast(one, other).shape)
        for values, _, lag in aspects:
            gap = np.abs(values[example[one]] - values[example[other]])
            apart += (gap > 0) * (100 if lag is None else 1 + gap / 4)
        return np.where(family[one] == family[other], apart, np.inf)

    # A neighbour counts if no action lies between. In a tie, a state begins at its first sign.
    spell, loose = np.append(np.cumsum(forced), -1), np.flatnonzero(~own)
    choices, distances = [], []
    for near in (upcoming(own)[loose], latest(own)[loose]):
        choices.append(labels[near % len(labels)])
        apart = distance(labels[loose], choices[-1])
        distances.append(np.where(spell[near] == spell[loose], apart, np.inf))
    chosen = np.where(distances[0] <= distances[1], choices[0], choices[1])
    placed = np.isfinite(np.minimum(*distances))
    if not placed.all():
        # Cut off by actions, it goes where its like went, or else to the nearest state.
        solid = np.flatnonzero(~seam)
        lost, which = np.unique(labels[loose][~placed], return_inverse=True)
        closeness = rows[solid] / rows.sum() / 5 - distance(lost[:, None], solid[None, :])
        like = placed & np.isin(labels[loose], lost)
        went = np.searchsorted(lost, labels[loose][like]), np.searchsorted(solid, chosen[like])
        np.add.at(closeness, went, 1000)
        chosen[~placed] = solid[closeness.argmax(1)][which]
    labels = labels.copy()
    labels[loose] = chosen
    return joint(labels), own
