"""Transients: the moments in which one variable has changed, and another not yet."""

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
RARE = 0.012
"""The reader's price for a state that quantities set apart, as a share of all visits and time."""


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

    def spans(self, labels: Ints) -> Ints:
        """For each stretch, the rows of the run of its label that it lies in."""
        _, sizes, rows = self.runs(labels)
        return np.repeat(rows, sizes)


class Aspect(NamedTuple):
    """One of the things that a state is made of, such as a variable's phase."""

    values: Ints
    """In each stretch."""
    scale: Floats | None = None
    """For each value, the fewest rows that a run of it counts as."""
    blur: int | None = None
    """For a quantity: the rows by which its changes may be off."""
    moves: tuple[Floats, Floats] | None = None
    """How far it went in each stretch, the way of its trend: as measured, and by its segments."""


def absorb(
    stretches: Stretches, labels: Ints, aspects: Sequence[Aspect], kept: Ints | None, longest: float
) -> tuple[Ints, Bools]:
    """The state of each stretch, and whether the stretch is that state's own and no transient.

    The `labels` are the states so far. One that is mostly brief, for no more than `longest`
    rows, or rare, is given to the neighbour that it is most like, among those alike in `kept`.
    """
    if stretches.forced.all():
        return labels, stretches.forced
    rows = np.bincount(labels, stretches.length)
    longest_first = np.argsort(-stretches.length, kind="stable")
    example = longest_first[examples(labels[longest_first])]
    family = np.zeros(len(rows), int) if kept is None else kept[example]
    transient = _find_transients(stretches, labels, family, aspects, longest)
    for member in np.unique(family):  # Whatever is kept needs a state to be in.
        if transient[family == member].all():
            transient[np.argmax(rows * (family == member))] = False

    def distance(one: Ints, other: Ints) -> Floats:
        """A wrong mode is worse than any wrong phase, and a near phase is better than a far."""
        apart = np.zeros(np.broadcast(one, other).shape)
        for values, _, blur, _ in aspects:
            gap = np.abs(values[example[one]] - values[example[other]])
            apart += (gap > 0) * (100 if blur is None else 1 + gap / 4)
        return np.where(family[one] == family[other], apart, np.inf)

    own = ~transient[labels]
    return (labels if own.all() else _give_away(stretches, labels, own, distance)), own


def _find_transients(
    stretches: Stretches, labels: Ints, family: Ints, aspects: Sequence[Aspect], longest: float
) -> Bools:
    """Which labels do not pay for being states.

    Each run of a variable's phase is one observation, however many rows it has. A visit describes
    the share of it that it spans, and costs BRIEF. A visit that an action cuts short might have
    lasted, and counts whole.
    """
    starts, _, lengths = stretches.runs(labels)
    kind, cut_short = labels[starts], np.append(stretches.forced[starts[1:]], False)
    spans, moves = (
        np.add.reduceat(_spans(stretches, some) * stretches.length, starts) / lengths
        for some in (aspects, [aspect for aspect in aspects if aspect.blur])
    )
    blur = max(aspect.blur or 0 for aspect in aspects) if aspects else 0
    rows = np.bincount(kind, lengths)
    lasting = np.round(rows / np.bincount(kind)) > longest
    described = np.where(cut_short | lasting[kind], 1, np.minimum(lengths / spans, 1))
    described *= (lengths > blur) | (lengths > moves / 2)  # A whole move is real, however quick.

    def share(amounts: Floats | Ints, whole: Ints) -> Floats:
        """Of the log, and of the label's family: what always happens in a rare mode is not rare."""
        totals = np.minimum(2 * np.bincount(family[kind], whole), whole.sum()) * whole.sum()
        return np.asarray(np.bincount(kind, amounts) / np.sqrt(totals[family]))

    worth = share(described - BRIEF, 0 * kind + 1) + share(lengths * (described > BRIEF), lengths)
    for measured, fitted in (aspect.moves for aspect in aspects if aspect.moves):
        # A segment may run on through a setting in which its quantity never moves.
        moving = np.bincount(labels, stretches.length * (fitted > 0)) > rows / 2
        worth[moving & (np.bincount(labels, measured) < np.bincount(labels, fitted) / 2)] = 0
    if np.isinf(longest):  # A single row shows no phase of a quantity.
        return np.asarray((worth <= RARE) | (rows == np.bincount(kind)))
    return np.asarray(worth <= 0)


def _spans(stretches: Stretches, aspects: Sequence[Aspect]) -> Floats:
    """For each stretch, the rows of the shortest of the aspects' runs that it lies in."""
    span = np.full(len(stretches.start), np.inf)
    for values, scale, *_ in aspects:
        least = 0 if scale is None else scale[values]
        span = np.minimum(span, np.maximum(stretches.spans(values), least))
    return span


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
