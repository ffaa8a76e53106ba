"""Find the laws that one equation switches among."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from qmodel.arrays import Ints, changes, joint
from qmodel.learning.equation import Equation
from qmodel.learning.laws import DETAIL, Law, costs, errors, fit, length, pool, unexplained
from qmodel.model.likelihood import SWITCH_PRICE, decode, smooth

MOST_LAWS = 8
"""For one quantity. More are pieces of something that no short equation describes."""
ROUNDS = 6
"""The most rounds of fitting and decoding in turn."""
SETTLED = 0.002
"""The share of points that may still change their label."""
TRIES = 3
"""The proposals for a new law that may fail in a row."""
STRAY = 3.0
"""The spreads beyond which a residual is not noise."""
TRIALS = (0.75, 1.5, 4) * 4
"""The lengths of the stretches that are tried as a new law, in spans of the longest window."""
CRISP = 0.06
"""The share of a derivative that crisp laws leave: `STRAY` times the longest window's noise."""
LAWFUL = 0.2
"""The share of a derivative that a law may leave unexplained."""
BETTER = 0.5
"""More laws, or a richer kind, have to leave less than this share of what simpler ones left."""
RARE = 10
"""The windows that a law of brief visits needs in all."""
DEARER = 1.5
"""How many times the price of two exact laws one may cost that takes their place."""
GAP = 15.0
"""The most spreads by which two pieces of one curve differ where they meet, each at its worst."""


class Switching(NamedTuple):
    laws: list[Law]
    labels: Ints
    length: float

    @property
    def exact(self) -> bool:
        return all(law.exact for law in self.laws)

    @property
    def faint(self) -> bool:
        """Whether it leaves little but noise, and that too much for any law to be crisp.

        Then the share that is unexplained says nothing, and only description length can judge.
        """
        equation = self.laws[0].equation
        misfit = np.array([law.misfit for law in self.laws])[self.labels].mean()
        noise, size = equation.noises[-1], equation.size
        return bool(noise > CRISP * size and misfit < max(noise, LAWFUL * size))

    @property
    def unexplained(self) -> float:
        """Any spread narrows when it is cut up, so misfit counts once for each effective law."""
        shares = np.bincount(self.labels) / len(self.labels)
        inexact = shares @ [not law.exact for law in self.laws]
        return float(unexplained(self.laws) * (1 + inexact * np.expm1(-shares @ np.log(shares))))

    @property
    def switches(self) -> Ints:
        return np.flatnonzero(changes(self.labels) & ~self.laws[0].equation.first)


def search(equation: Equation, seeds: Sequence[Ints]) -> Switching | None:
    """The laws with the shortest description, among linear ones and among all.

    Linear laws get a search of their own, since one polynomial can nearly pass for several.
    """
    linear = equation.up_to(1)
    if not (simple := start(linear, seeds)):
        return None
    if simple.exact:
        return _join_pieces(equation, grow(linear, simple))
    rich = first = start(equation, seeds) or simple
    simple = grow(linear, simple, len(rich.laws) + 1 if rich.unexplained < CRISP else MOST_LAWS)
    hopeful = min(simple.unexplained, rich.unexplained) < BETTER  # Or it only drifts.
    if hopeful and (not simple.exact or len(simple.laws) > len(rich.laws)):
        rich = grow(equation, _shortest(rich, _settle(equation, simple.labels)))
    best = _join_pieces(equation, _shortest(simple, rich))
    if best.exact or best.faint or len(best.laws) < len(first.laws):
        return best
    return best if best.unexplained < BETTER * first.unexplained else first


def start(equation: Equation, seeds: Iterable[Ints] = ()) -> Switching | None:
    """The best of one law, and of what the seeds settle into."""
    best = _settle(equation, np.zeros(len(equation.rows), int))
    for seed in seeds:
        if best and (not best.exact or best.unexplained > LAWFUL) and seed.any():
            best = _shortest(best, _settle(equation, seed))
    return best


def grow(equation: Equation, best: Switching, most: int = MOST_LAWS) -> Switching:
    """Add laws while that pays and leads anywhere, then drop those that no longer pay."""
    while len(best.laws) < most:
        tried = (_settle(equation, each) for each in islice(_proposals(equation, best), TRIES))
        if not (better := next((each for each in tried if each and _improves(each, best)), None)):
            break
        best = better
    for law in sorted(best.laws, key=lambda law: len(law.core)):
        if others := [other for other in best.laws if other is not law]:
            fewer = _decode(others)
            small = _share(law, best) < BETTER / len(best.laws)
            best = fewer if small and _smear(law, fewer) else _shortest(fewer, best)
    return best


def _share(law: Law, found: Switching) -> float:
    return float(np.mean(found.labels == found.laws.index(law))) if law in found.laws else 0.0


def _smear(law: Law, rest: Switching) -> bool:
    """Whether its visits are brief, and rare or, at their own scale, like the other laws."""
    left = [errors(rest.laws, rest.labels), *(other.residuals for other in rest.laws)]
    sizes = np.abs([each[law.window, law.core] for each in left]).min(axis=0)
    brief = law.window < len(law.spreads) - 1
    rare = len(law.core) < RARE * law.equation.widths[law.window]
    return brief and (rare or bool(np.median(sizes) < STRAY * law.spreads[law.window]))


def _shortest(one: Switching, other: Switching | None) -> Switching:
    return other if other and other.length < one.length else one


def _improves(new: Switching, old: Switching) -> bool:
    promising = sum(not law.exact for law in new.laws) <= 2 or new.unexplained < old.unexplained
    return promising and new.length < old.length - SWITCH_PRICE - SETTLED * len(old.labels)


def _decode(laws: Sequence[Law]) -> Switching:
    labels = decode(costs(laws).T, laws[0].equation.first)
    used, labels = [laws[at] for at in np.flatnonzero(np.bincount(labels))], joint(labels)
    return Switching(used, labels, length(used, labels))


def _settle(equation: Equation, labels: Ints) -> Switching | None:
    """Fit and decode in turn while that pays, then pool the laws that have come to agree."""
    best = None
    for _ in range(ROUNDS):
        laws = [law for each in range(labels.max() + 1) if (law := fit(equation, labels == each))]
        found = _decode(laws) if laws else None
        if not found or (best and found.length >= best.length):
            break
        best, moved, labels = found, np.mean(found.labels != labels), found.labels
        if moved < SETTLED:
            break
    if best and len(laws := pool(equation, best.laws, best.labels)[0]) < len(best.laws):
        return _decode(laws)
    return best


def _proposals(equation: Equation, found: Switching) -> Iterator[Ints]:
    """Labels with one law more, the most promising first."""
    laws, labels, _ = found
    points = np.arange(len(labels))
    span = 2 * (equation.reach(equation.widths[-1]) + equation.order + 1)
    gains = []
    for law in filter(None, _new_laws(equation, found, span)):
        cost = costs([*laws, law])
        gain = cost[labels, points] - cost[-1]
        visits = (np.add.reduceat(gain, points[::size]) for size in (4, span // 2, 2 * span))
        gains.append((max(np.maximum(each - SWITCH_PRICE, 0).sum() for each in visits), law))
    for gain, law in sorted(gains, key=lambda each: -each[0]):
        if gain > SWITCH_PRICE:
            yield _decode([*laws, law]).labels


def _new_laws(equation: Equation, found: Switching, span: int) -> Iterator[Law | None]:
    """For outliers of either sign, either side of an inexact law, and stretches of misfit."""
    laws, labels, _ = found
    left, spreads = errors(laws, labels), np.array([law.spreads for law in laws]).T[:, labels]
    for signed in (left, -left):
        for window in {0, len(left) - 1}:
            yield fit(equation, signed[window] > STRAY * spreads[window])
        for label in (label for label, law in enumerate(laws) if not law.exact):
            yield fit(equation, (labels == label) & (signed[-1] > 0))
    excess = np.log(np.maximum(np.abs(left[-1]) / (STRAY * equation.floors[-1]), 1))
    total = np.cumsum(smooth(excess, 0, span, span // 2))
    for at, spans in enumerate(TRIALS if total[-1] else ()):
        centre = np.searchsorted(total, total[-1] * (at + 0.5) / len(TRIALS))
        yield fit(equation, np.abs(np.arange(len(labels)) - centre) < spans * span / 2, trial=True)


def _join_pieces(equation: Equation, found: Switching) -> Switching:
    """A switch is a discontinuity. Laws that agree where they hand over are pieces of one curve.

    But they stay apart if no one law comes near both: a mode may end at its equilibrium.
    """
    laws, labels, at = found.laws, found.labels, found.switches
    for pair in () if found.faint else combinations(range(len(laws)), 2):
        one, other = two = [laws[each] for each in pair]
        here = at[np.isin(labels[at], pair) & np.isin(labels[at - 1], pair)]
        gaps = np.abs(one.residuals[-1, here] - other.residuals[-1, here])
        spread = max(equation.noises[-1], one.misfit, other.misfit, DETAIL * equation.size)
        alone = not np.isin(pair, labels[np.concatenate([at, at - 1])]).all()
        meet = gaps.mean() < GAP * spread if len(here) else alone
        if meet and (both := fit(equation, np.isin(labels, pair))):
            dear = one.exact and other.exact and both.price > DEARER * (one.price + other.price)
            if not dear and unexplained([both]) < unexplained(two) + CRISP / 2:
                fewer = _decode([both, *(law for law in laws if law not in two)])
                return _join_pieces(equation, fewer)
    return found
