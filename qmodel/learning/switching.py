"""Find the laws that one equation switches among."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from qmodel.arrays import Bools, Ints, changes, joint, runs
from qmodel.learning.equation import Equation, Law
from qmodel.model.likelihood import decode

MOST_LAWS = 8
"""For one quantity. More are pieces of something that no short equation describes."""
ROUNDS = 6
"""Of fitting and decoding in turn."""
SETTLED = 0.002
"""The share of points that may still change their label."""
TRIES = 3
"""The proposals that may fail in a row."""
STRAY = 3.0
"""The spreads beyond which a residual is not noise."""


class Switching(NamedTuple):
    laws: list[Law]
    labels: Ints
    length: float


def search(equation: Equation, seeds: Iterable[Ints]) -> Switching | None:
    """Start from the best of the seeds, and add laws while the description length falls."""
    starts = [_settle(equation, seed) for seed in (np.zeros(len(equation.rows), int), *seeds)]
    best = min(filter(None, starts), key=lambda each: each.length, default=None)
    if best is None:
        return None
    for _ in range(2 * MOST_LAWS):
        if len(best.laws) >= MOST_LAWS:
            break
        tried = (_settle(equation, each) for each in islice(_proposals(equation, best), TRIES))
        enough = best.length - SETTLED * len(best.labels) - 10
        if not (better := next((each for each in tried if each and each.length < enough), None)):
            break
        best = better
    return _join_pieces(equation, _drop_idle(equation, best))


def _decode(equation: Equation, laws: Sequence[Law]) -> Switching:
    labels = decode(equation.costs(laws).T, equation.first)
    used, labels = [laws[at] for at in np.flatnonzero(np.bincount(labels))], joint(labels)
    return Switching(used, labels, equation.length(used, labels))


def _settle(equation: Equation, labels: Ints) -> Switching | None:
    """Fit and decode in turn while that pays, then pool the laws that have come to agree."""
    best = None
    for _ in range(ROUNDS):
        laws = [law for each in range(labels.max() + 1) if (law := equation.fit(labels == each))]
        if not laws:
            break
        found = _decode(equation, laws)
        if best and found.length >= best.length:
            break
        best, moved, labels = found, np.mean(found.labels != labels), found.labels
        if moved < SETTLED:
            break
    if best and len(laws := equation.pool(best.laws, best.labels)[0]) < len(best.laws):
        return _decode(equation, laws)
    return best


def _proposals(equation: Equation, found: Switching) -> Iterator[Ints]:
    """Labels with a new law for some of the points that fit badly, the most promising first."""
    errors = equation.errors(found.laws, found.labels)
    spreads = np.array([equation.spreads(law) for law in found.laws]).T[:, found.labels]
    excess = np.log1p((errors[-1] / (STRAY * equation.floors[-1])) ** 2)
    masks: list[Bools] = []
    for window in {0, len(errors) - 1}:
        strays = errors[window] / spreads[window] / STRAY
        masks += [strays > 1, strays < -1]
    for label, law in enumerate(found.laws):
        if not equation.exact(law):
            masks += [(found.labels == label) & (side * errors[-1] > 0) for side in (1, -1)]
    starts, lengths = runs(changes(found.labels) | changes(excess > np.log(2)) | equation.first)
    shortest = 2 * (equation.reach(equation.widths[-1]) + equation.order) + 2
    bad = np.flatnonzero((excess[starts] > np.log(2)) & (lengths > shortest))
    total = np.cumsum(lengths[bad])
    points = np.arange(len(excess))
    for run in np.unique(
        bad[np.searchsorted(total, total[-1] * np.linspace(0.1, 0.9, 5))] if len(bad) else []
    ):
        masks.append((points >= starts[run]) & (points < starts[run] + lengths[run]))

    gains = []
    for law in filter(None, map(equation.fit, masks)):
        if law:
            costs = equation.costs([*found.laws, law])
            gain = costs[found.labels, points] - costs[-1]
            blocks = np.add.reduceat(gain, points[:: 2 * shortest])
            gains.append((np.maximum(blocks - 5, 0).sum(), law))
    for gain, law in sorted(gains, key=lambda each: -each[0]):
        if gain > 20:
            yield _decode(equation, [*found.laws, law]).labels


def _drop_idle(equation: Equation, found: Switching) -> Switching:
    for law in sorted(found.laws, key=lambda law: len(law.core)):
        if others := [other for other in found.laws if other is not law]:
            found = min(_decode(equation, others), found, key=lambda each: each.length)
    return found


def _join_pieces(equation: Equation, found: Switching) -> Switching:
    """A switch is a discontinuity. Laws that agree where they hand over are pieces of one curve."""
    laws, labels = found.laws, found.labels
    at = np.flatnonzero(changes(labels) & ~equation.first)
    mode = np.arange(len(laws))
    for one, other in combinations(range(len(laws)), 2):
        here = at[np.isin(labels[at], (one, other)) & np.isin(labels[at - 1], (one, other))]
        if len(here):
            gap = np.abs(laws[one].residuals[-1] - laws[other].residuals[-1])
            spread = max(equation.spreads(laws[each])[-1] for each in (one, other))
            if np.median(gap[here]) < STRAY * spread:
                mode[mode == mode[other]] = mode[one]
    if len(set(mode)) == len(laws):
        return found
    labels = joint(mode[labels])
    joined = [law for each in range(labels.max() + 1) if (law := equation.fit(labels == each))]
    return _decode(equation, joined)
