"""What each variable's changes depend on, beyond chance: actions, and other variables.

A change is taken to come at a rate that depends on the variable's own phase and on that phase's
age. A cue is a set of rows: those in a phase of another variable, or those soon after that phase
began or after an action. It is a cause when a higher rate in its rows saves more bits than it
takes to pick it from all cues. Each cause found is allowed for before the next is sought.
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
from qmodel.trace.vocabulary import objects_of

_EVENTS = 1500
"""The changes of a variable that are enough to tell its causes."""
_KINDS = 12
LESSON = 30
_NEIGHBOURS = 40
_FAMILIAR = 5.0
"""The bits in favour of a cause on the same object, or on one that it touches."""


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
        bits: dict[tuple[str, bool], float] = defaultdict(float)
        for cues, saved in _causes(effect, [*self._done, *seen], self.variables, self._taught):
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
    end = at[_EVENTS] if len(at) > _EVENTS else rows
    return _gather(name, True, False, list(_after(at[:_EVENTS], end)))


def _variable_cues(signal: Signal) -> _Cues:
    views = [(signal.phase, *signal.runs)]
    if signal.measured and len(signal.zones) > 2:  # Anywhere but where it mostly is.
        away = signal.phase != np.bincount(signal.phase[:100_000]).argmax()
        views.append((away * 1, *runs(changes(away) | signal.first)))
    if len(signal.zones) < len(signal.sense.space):  # A cut may be what sets something off.
        views.append((signal.region + 1, *runs(changes(signal.region) | signal.first)))
    cues: list[tuple[Ints, Ints]] = []
    for kind, starts, lengths in views:
        starts, stops = starts[: 2 * _EVENTS], (starts + lengths)[: 2 * _EVENTS]
        visits = grouped(kind[starts], np.arange(len(starts)))
        for visit in sorted(filter(len, visits), key=len, reverse=True)[:_KINDS]:
            cues.append((starts[visit], stops[visit]))
            if len(onsets := starts[visit][~signal.first[starts[visit]]]):
                cues += _after(onsets, stops[-1])
    lag = signal.blur  # A noisy cause may seem to come after its effect.
    cues = [(np.maximum(starts - lag, 0), np.maximum(stops - lag, 0)) for starts, stops in cues]
    return _gather(signal.name, False, signal.periodic, cues)


def _causes(
    signal: Signal, sources: list[_Cues], effects: int, taught: int
) -> Iterator[tuple[_Cues, float]]:
    """The sources that bring on the variable's changes, each with the bits that it saves."""
    begins, lengths = (part[:_EVENTS] for part in signal.runs)
    rows = int(begins[-1] + lengths[-1])
    sources = [cues for cues in sources if len(cues.cue)]
    events = begins[~signal.first[begins]]
    if not sources or not len(events):
        return
    sizes = [int(cues.cue[-1]) + 1 for cues in sources]
    owner = np.repeat(np.arange(len(sources)), sizes)
    cue = np.concatenate([c.cue + n for c, n in zip(sources, np.cumsum([0, *sizes]), strict=False)])
    # A noisy effect may seem to come before its cause.
    starts = np.maximum(np.concatenate([cues.starts for cues in sources]) - signal.blur, 0)
    stops = np.clip(np.concatenate([cues.stops for cues in sources]) - signal.blur, 0, rows)
    cue, stops, starts = (part[starts < rows] for part in (cue, stops, starts))
    stretches = np.bincount(cue, minlength=len(owner))
    mine = objects_of(signal.name)
    familiar = np.array([bool(mine & objects_of(c.source, c.is_action)) for c in sources])[owner]
    price = math.log2(len(owner) * effects) + 6 - _FAMILIAR * familiar
    done = np.array([cues.is_action for cues in sources])[owner]
    # A short lesson proves nothing, but what changes only when the teacher acts is its point.
    lesson = taught > 0 and max(taught, len(events)) <= LESSON
    price[done & lesson] = 2 + max(taught, len(events)) / 6
    worked = False
    pooled, firsts = np.zeros(len(sources)), np.flatnonzero(changes(owner))
    favour = 1 + 0.15 * done
    periodic = np.array([cues.periodic for cues in sources])[owner] | signal.periodic

    age = np.arange(rows) - np.repeat(begins, lengths)
    situation = np.roll(joint(signal.phase[:rows], np.frexp(age + 1.0)[1]), 1)
    exposure = np.bincount(situation)

    def within(values: Floats | Bools) -> Floats:
        sums = np.concatenate([[0], np.cumsum(values)])
        return np.asarray(sums[stops] - sums[starts])

    kinds = sorted(filter(len, grouped(signal.phase[events], events)), key=len, reverse=True)
    for at in [
        *kinds[:_KINDS],
        *_set_offs(signal, events),
        *([events] if len(events) < 200 else []),
    ]:
        happened, total = np.zeros(rows, bool), len(at)
        happened[at] = True
        inside = within(happened)
        seen, hits = (np.bincount(cue, part, len(owner)) for part in (inside, inside > 0))
        # The rate in a situation leans on the overall rate until it has a few changes of its own.
        counts, overall = np.bincount(situation[at], minlength=len(exposure)), total / rows
        rate = (counts + 0.5 * (counts > 0) + 0.02) / (exposure + 0.5 / overall)
        expected = rate[situation] * ~signal.first[:rows]
        expected *= total / expected.sum()
        # Changes that come in bursts are fewer pieces of evidence than they seem.
        weight = hits / np.maximum(seen, 1) * ((hits >= 2) | lesson)
        weight *= ~periodic | ((hits >= 0.6 * stretches) & (seen >= 0.45 * total))
        for _ in range(4):
            due = np.clip(np.bincount(cue, within(expected), len(owner)), 1e-9, total - 1e-9)
            more, less = (seen + 1e-9) / due, (total - seen + 1e-9) / (total - due)
            saved = weight * (seen * np.log2(more) + (total - seen) * np.log2(less))
            saved *= (more > 3 * less) & (seen > 0.03 * total)
            best = int(np.argmax(np.where(saved > price, saved * favour - price, -np.inf)))
            if saved[best] <= price[best]:
                if at is not events:
                    pooled += np.maximum(np.maximum.reduceat(saved, firsts) - np.log2(sizes) - 2, 0)
                break
            yield sources[owner[best]], float(saved[best])
            worked |= done[best]
            edges = np.zeros(rows + 1, np.int8)
            edges[starts[cue == best]] += 1
            edges[stops[cue == best]] -= 1
            expected *= np.where(np.cumsum(edges[:-1]) > 0, more[best], less[best])
    # What is too little for any one kind of change may be enough over all kinds. And what the
    # teacher is seen to work is no stranger, so while its changes are few, less will do.
    needed = 4 if worked and len(events) < 80 else price[firsts] - np.log2(sizes) + 1 + 6 * lesson
    for source in np.flatnonzero(pooled > needed):
        yield sources[source], float(pooled[source])


def _set_offs(signal: Signal, events: Ints) -> Iterator[Ints]:
    """Where it begins to rise, and to fall, if that happens in several zones."""
    now, before = (signal.trend[signal.phase[events - back]] for back in (0, 1))
    for trend in (1, -1):
        at = events[(now == trend) & (before != trend)]
        if len(np.unique(signal.phase[at])) > 1:
            yield at


def _inputs(signal: Signal, actions: Actions) -> Iterator[tuple[str, float]]:
    """An action too common to stand out in time is a cause if it tells the next phase."""
    rows = min(len(signal.phase), 20_000)
    before, after = signal.phase[: rows - 1], signal.phase[1:rows]
    common = {name: at for name, at in actions.items() if len(at) > len(signal.phase) / 25}
    plain = plain_length(before, after) if common else 0
    for name, at in common.items():
        saved = plain - refined_length(before, np.isin(np.arange(1, rows), at[:rows]) * 1, after)
        if saved > 20 + rows / 400:
            yield name, saved


def _neighbours(signals: Sequence[Signal]) -> list[list[Signal]]:
    """For each variable, the others worth trying: in a wide log, those that change when it does."""
    if len(signals) <= _NEIGHBOURS:
        return [[other for other in signals if other is not signal] for signal in signals]
    rows, closeness = len(signals[0].phase), np.zeros((len(signals), len(signals)))
    for bins in (500, 8000):
        busy = np.array([np.bincount(c.runs[0] * bins // rows, minlength=bins) for c in signals])
        busy = busy - busy.mean(1, keepdims=True)
        busy /= np.linalg.norm(busy, axis=1, keepdims=True) + 1e-9
        closeness = np.maximum(closeness, busy @ busy.T * bins**0.5)
    np.fill_diagonal(closeness, -1)
    nearest = np.argsort(-closeness, kind="stable")[:, : max(8, _NEIGHBOURS**2 // len(signals))]
    return [[signals[place] for place in places] for places in nearest]
