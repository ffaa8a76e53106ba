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
    table,
    upcoming,
)

BRIEF = 0.3
"""A visit is brief if each variable keeps its phase for over 1 / BRIEF times as long."""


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
    weight: float = 1.0


def absorb(
    stretches: Stretches, aspects: Sequence[Aspect], kept: Ints | None, longest: float
) -> tuple[Ints, Bools]:
    """The state of each stretch, and whether the stretch is that state's own and no seam.

    A state is a combination of the aspects. One that is mostly brief, for no more than `longest`
    rows, or rare, is given to the neighbour that it is most like, among those alike in `kept`.
    """
    labels = joint(*(aspect.values for aspect in aspects))
    forced = stretches.first | (stretches.action > 0)
    if forced.all():
        return labels, forced
    span = np.full(len(labels), np.inf)
    for values, scale, _ in aspects:
        starts, sizes, rows = stretches.runs(values)
        whole = rows if scale is None else np.maximum(rows, scale[values[starts]])
        span = np.minimum(span, np.repeat(whole, sizes))
    starts, _, lengths = stretches.runs(labels)
    kind = labels[starts]
    passing = ~np.append(forced[starts[1:]], False) & (lengths <= longest)
    rows, visits = np.bincount(kind, lengths), np.bincount(kind)
    seam = np.bincount(kind, lengths * (passing & (lengths < BRIEF * span[starts]))) > rows / 2
    rare = (rows < 0.005 * rows.sum()) & (visits < max(0.015 * len(kind), 1 + (len(kind) > 30)))
    if np.isfinite(longest):
        rare &= np.bincount(kind, passing & ~forced[starts]) > visits / 2
    seam |= rare
    example = examples(labels)
    family = np.zeros(len(rows), int) if kept is None else kept[example]
    for member in np.unique(family):  # Whatever is kept needs a state to be in.
        if seam[family == member].all():
            seam[np.argmax(rows * (family == member))] = False
    own = ~seam[labels]
    if own.all():
        return labels, own

    def distance(one: Ints, other: Ints) -> Floats:
        apart = sum(
            w * (values[example[one]] != values[example[other]]) for values, _, w in aspects
        )
        return np.where(family[one] == family[other], apart, np.inf)

    # A neighbour counts if no action lies between. In a tie, a state begins at its first sign.
    spell, loose = np.append(np.cumsum(forced), -1), np.flatnonzero(~own)
    choices, distances = [], []
    for near in (upcoming(own)[loose], latest(own)[loose]):
        choices.append(labels[near % len(labels)])
        apart = distance(labels[loose], choices[-1])
        distances.append(np.where(spell[near] == spell[loose], apart, np.inf))
    chosen = np.where(distances[0] <= distances[1], *choices)
    placed = np.isfinite(np.minimum(*distances))
    if not placed.all():
        solid = np.flatnonzero(~seam)
        lost, which = np.unique(labels[loose][~placed], return_inverse=True)
        closeness = rows[solid] / rows.sum() / 2 - distance(lost[:, None], solid[None, :])
        chosen[~placed] = solid[closeness.argmax(1)][which]
    labels = labels.copy()
    labels[loose] = chosen
    return joint(labels), own


def commonest(labels: Ints, values: Ints, weights: Ints) -> Ints:
    """For each label, the value that it most often has."""
    return np.asarray(table(labels, values, weights).argmax(1))
