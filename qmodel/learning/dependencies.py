"""What each variable's changes depend on, beyond chance: actions, and other variables.

A change is taken to come at a hazard rate that depends on the variable's own phase and on that
phase's age. A cue is a set of rows: those in a phase of another variable, or those soon after that
phase began or after an action. It is a cause when a higher rate in its rows saves more bits than
it takes to pick it from all cues. Each cause found is allowed for before the next is sought.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qmodel.arrays import Bools, Floats, Ints, changes, grouped, joint, runs
from qmodel.learning.score import plain_length, refined_length
from qmodel.learning.signals import Signal
from qmodel.model.readings import Actions
from qmodel.regions.noise import SAMPLE
from qmodel.trace.vocabulary import objects_of

LESSON = 30
"""With no more actions and changes than this, a trace is a lesson: too short to prove anything."""
_CHANGES = 1500
"""The changes of a variable that are enough to tell its causes."""
_FEW_CHANGES = 200
"""With fewer, changes of all kinds are also taken together."""
_PHASES = 12
"""The commonest phases of a variable, which are tried as causes and as effects."""
_CAUSES = 4
"""The most that are sought for one kind of change."""
_NEIGHBOURS = 40
"""With more variables, each is tried only against those that change when it does."""
_LINK_BITS = 6.0
"""The evidence for a link, beyond the cost of picking it: odds of 64 to 1."""
_FAMILIAR_BITS = 5.0
"""In favour of a cause on the same object, or on one that it touches."""
_ACTION_FAVOUR = 1.15
"""An action and the switch that it throws explain the same. This makes it the action."""
_RATIO = 3.0
"""How many times a cause raises the hazard. Less is only a habit of the plant or the teacher."""
_COVERED = 0.03
"""The share of a kind of change that a cause must account for."""
_COMMON = 0.04
"""An action in this share of the rows is too common to stand out in time."""
_INPUT_BITS = 20.0, 0.0025
"""What such an action must save: in all, and for each row, since rows are not quite independent."""
_TIME_SCALES = 500, 8000
"""The numbers of bins over which the times of two variables' changes are compared."""
_TRUSTED = 80, 4.0
"""Under so many changes, a variable that the teacher works needs only these bits for a link."""


class Link(NamedTuple):
    cause: str
    effect: str
    is_action: bool
    bits: float


@dataclass(frozen=True)
class _Cues:
    """The cues of one source, each a set of stretches of rows."""

    source: str
    is_action: bool
    periodic: bool
    starts: Ints
    stops: Ints
    cue: Ints


class Dependencies:
    def __init__(self, signals: Sequence[Signal], actions: Actions, taught: int) -> None:
        """`taught` counts the actions that a teacher did."""
        self._taught = taught
        self.actions, self.variables = actions, len(signals)
        self._done = [_action_cues(name, at, len(signals[0].phase)) for name, at in actions.items()]
        self._seen = {signal: _variable_cues(signal) for signal in signals}
        self._neighbours = dict(zip(signals, _neighbours(signals), strict=True))

    def links(self, effect: Signal, barred: Collection[Signal] = ()) -> list[Link]:
        """The causes of a variable, but for the `barred` ones."""
        seen = (self._seen[other] for other in self._neighbours[effect] if other not in barred)
        sources = [cues for cues in (*self._done, *seen) if len(cues.cue)]
        bits: dict[tuple[str, bool], float] = defaultdict(float)
        if sources and not effect.first[effect.runs[0][:_CHANGES]].all():
            for cues, saved in _Hazard(effect, sources, self.variables, self._taught).causes():
                bits[cues.source, cues.is_action] += saved
        for action, saved in _inputs(effect, self.actions):
            bits[action, True] += saved
        return [Link(cause, effect.name, done, saved) for (cause, done), saved in bits.items()]


def _after(onsets: Ints, rows: int) -> Iterator[tuple[Ints, Ints]]:
    """The rows within 1, 3, 9, … of an onset, while those are still few."""
    following = np.append(onsets[1:], rows)
    lag, gap = 1, np.mean(following - onsets)
    while lag == 1 or lag < gap / 2:
        yield onsets, np.minimum(onsets + lag, following)
        lag *= 3


def _gather(source: str, action: bool, periodic: bool, cues: list[tuple[Ints, Ints]]) -> _Cues:
    none = [np.zeros(0, int)]
    starts, stops = (np.concatenate([cue[end] for cue in cues] or none) for end in (0, 1))
    numbers = np.repeat(np.arange(len(cues)), [len(cue[0]) for cue in cues])
    return _Cues(source, action, periodic, starts, stops, numbers)


def _action_cues(name: str, at: Ints, rows: int) -> _Cues:
    end = at[_CHANGES] if len(at) > _CHANGES else rows
    return _gather(name, True, False, list(_after(at[:_CHANGES], end)))


def _variable_cues(signal: Signal) -> _Cues:
    views = [signal.phase]
    if signal.measured and len(signal.zones) > 2:  # Anywhere but where it mostly is.
        views.append((signal.phase != np.bincount(signal.phase).argmax()) * 1)
    if len(signal.zones) < len(signal.sense.space):  # A rule's cut may be what sets something off.
        views.append(signal.region + 1)
    cues: list[tuple[Ints, Ints]] = []
    for kind in views:
        starts, lengths = (part[: 2 * _CHANGES] for part in runs(changes(kind) | signal.first))
        stops = starts + lengths
        visits = grouped(kind[starts], np.arange(len(starts)))
        for visit in sorted(filter(len, visits), key=len, reverse=True)[:_PHASES]:
            cues.append((starts[visit], stops[visit]))
            if len(onsets := starts[visit][~signal.first[starts[visit]]]):
                cues += _after(onsets, stops[-1])
    # A noisy cause may seem to come after its effect.
    early = [(starts - signal.blur, stops - signal.blur) for starts, stops in cues]
    return _gather(signal.name, False, signal.periodic, early)


class _Hazard:
    """One variable's changes, against all the cues of some sources."""

    def __init__(self, signal: Signal, sources: list[_Cues], effects: int, taught: int) -> None:
        begins, lengths = (part[:_CHANGES] for part in signal.runs)
        self.signal, self.sources, self.rows = signal, sources, int(begins[-1] + lengths[-1])
        self.changes = begins[~signal.first[begins]]
        self.sizes = np.array([cues.cue[-1] + 1 for cues in sources])
        self.firsts = np.cumsum(self.sizes) - self.sizes
        self.source = np.repeat(np.arange(len(sources)), self.sizes)
        cue = np.concatenate([c.cue + n for c, n in zip(sources, self.firsts, strict=True)])
        # A noisy effect may seem to come before its cause.
        starts, stops = (
            np.clip(np.concatenate(ends) - signal.blur, 0, self.rows)
            for ends in zip(*((cues.starts, cues.stops) for cues in sources), strict=True)
        )
        self.cue, self.starts, self.stops = (x[starts < self.rows] for x in (cue, starts, stops))
        self.done = np.array([cues.is_action for cues in sources])[self.source]
        self.periodic = np.array([cues.periodic for cues in sources])[self.source] | signal.periodic

        mine = objects_of(signal.name)
        familiar = np.array([bool(mine & objects_of(c.source, c.is_action)) for c in sources])
        choice = math.log2(len(self.source) * effects) + _LINK_BITS
        self.price: Floats = choice - _FAMILIAR_BITS * familiar[self.source]
        # What changes only when the teacher acts is the point of a lesson, so that link is cheap.
        self.lesson = taught > 0 and max(taught, len(self.changes)) <= LESSON
        self.price[self.done & self.lesson] = 2 + max(taught, len(self.changes)) / _LINK_BITS

        age = np.arange(self.rows) - np.repeat(begins, lengths)
        self.situation = np.roll(joint(signal.phase[: self.rows], np.frexp(age + 1.0)[1]), 1)

    def causes(self) -> Iterator[tuple[_Cues, float]]:
        """The sources that bring on the changes, each with the bits that it saves."""
        pooled, worked = np.zeros(len(self.sources)), False
        for at in self._kinds():
            found, unspent = self._explain(at)
            for cue, saved in found:
                worked |= self.done[cue]
                yield self.sources[self.source[cue]], saved
            if at is not self.changes:
                best = np.maximum.reduceat(unspent, self.firsts) - np.log2(self.sizes)
                pooled += np.maximum(best - 2, 0)
        # What is too little for any one kind of change may be enough over all kinds. And what the
        # teacher is seen to work is no stranger, so while its changes are few, less will do.
        needed = self.price[self.firsts] - np.log2(self.sizes) + 1 + _LINK_BITS * self.lesson
        trusted = worked and len(self.changes) < _TRUSTED[0]
        for source in np.flatnonzero(pooled > (_TRUSTED[1] if trusted else needed)):
            yield self.sources[source], float(pooled[source])

    def _kinds(self) -> Iterator[Ints]:
        """The changes into each phase; into a rise or a fall, in whatever zone; and all of them."""
        signal, at = self.signal, self.changes
        into = sorted(filter(len, grouped(signal.phase[at], at)), key=len, reverse=True)
        yield from into[:_PHASES]
        now, before = (signal.trend[signal.phase[at - back]] for back in (0, 1))
        for trend in (1, -1):
            if len(np.unique(signal.phase[onsets := at[(now == trend) & (before != trend)]])) > 1:
                yield onsets
        if len(at) < _FEW_CHANGES:
            yield at

    def _explain(self, at: Ints) -> tuple[list[tuple[int, float]], Floats]:
        """The cues that pay for these changes, and what each other cue would then have saved."""
        happened, total = np.zeros(self.rows, bool), len(at)
        happened[at] = True
        inside = self._within(happened)
        seen, hits = self._per_cue(inside), self._per_cue(inside > 0)
        # Changes that come in bursts are fewer pieces of evidence than they seem.
        weight = hits / np.maximum(seen, 1) * ((hits >= 2) | self.lesson)
        # Two metronomes fall into step now and then. A cause is in step most of the time.
        mostly = (hits >= 0.6 * self._per_cue(np.ones(len(self.cue)))) & (seen >= 0.45 * total)
        weight *= ~self.periodic | mostly
        expected, found = self._baseline(at), list[tuple[int, float]]()
        for _ in range(_CAUSES):
            due = np.clip(self._per_cue(self._within(expected)), 1e-9, total - 1e-9)
            more, less = (seen + 1e-9) / due, (total - seen + 1e-9) / (total - due)
            saved = weight * (seen * np.log2(more) + (total - seen) * np.log2(less))
            saved *= (more > _RATIO * less) & (seen > _COVERED * total)
            net = saved * np.where(self.done, _ACTION_FAVOUR, 1) - self.price
            best = int(np.argmax(np.where(saved > self.price, net, -np.inf)))
            if saved[best] <= self.price[best]:
                return found, saved
            found.append((best, float(saved[best])))
            edges = np.zeros(self.rows + 1, np.int32)
            np.add.at(edges, self.starts[self.cue == best], 1)
            np.add.at(edges, self.stops[self.cue == best], -1)
            expected *= np.where(np.cumsum(edges[:-1]) > 0, more[best], less[best])
        return found, np.zeros(len(self.source))

    def _baseline(self, at: Ints) -> Floats:
        """The hazard in each row. A situation leans on the overall rate until it has changes."""
        exposure = np.bincount(self.situation)
        counts = np.bincount(self.situation[at], minlength=len(exposure))
        # Half a change is Jeffreys' prior. Where none ever came, one is far less likely.
        rate = (counts + 0.5 * (counts > 0) + 0.02) / (exposure + 0.5 * self.rows / len(at))
        expected = rate[self.situation] * ~self.signal.first[: self.rows]
        return np.asarray(expected * len(at) / expected.sum())

    def _within(self, values: Floats | Bools) -> Floats:
        sums = np.concatenate([[0], np.cumsum(values)])
        return np.asarray(sums[self.stops] - sums[self.starts])

    def _per_cue(self, values: Floats | Bools) -> Floats:
        return np.bincount(self.cue, values, len(self.source)).astype(float)


def _inputs(signal: Signal, actions: Actions) -> Iterator[tuple[str, float]]:
    """An action too common to stand out in time is a cause if it tells the next phase."""
    rows = min(len(signal.phase), SAMPLE)
    before, after = signal.phase[: rows - 1], signal.phase[1:rows]
    common = {name: at for name, at in actions.items() if len(at) > _COMMON * len(signal.phase)}
    plain = plain_length(before, after) if common else 0
    for name, at in common.items():
        saved = plain - refined_length(before, np.isin(np.arange(1, rows), at[:rows]) * 1, after)
        if saved > _INPUT_BITS[0] + _INPUT_BITS[1] * rows:
            yield name, saved


def _neighbours(signals: Sequence[Signal]) -> list[list[Signal]]:
    """For each variable, the others worth trying: in a wide log, those that change when it does."""
    if len(signals) <= _NEIGHBOURS:
        return [[other for other in signals if other is not signal] for signal in signals]
    rows, closeness = len(signals[0].phase), np.zeros((len(signals), len(signals)))
    for bins in _TIME_SCALES:
        busy = np.array([np.bincount(s.runs[0] * bins // rows, minlength=bins) for s in signals])
        busy = busy - busy.mean(1, keepdims=True)
        busy /= np.linalg.norm(busy, axis=1, keepdims=True) + 1e-9
        closeness = np.maximum(closeness, busy @ busy.T * bins**0.5)
    np.fill_diagonal(closeness, -1)
    most = max(2 * _CAUSES, _NEIGHBOURS**2 // len(signals))
    nearest = np.argsort(-closeness, kind="stable")[:, :most]
    return [[signals[place] for place in places] for places in nearest]
