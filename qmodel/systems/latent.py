"""A hidden variable that actions turn: a toggle, a dial or a counter.

No window of recent history shows a toggle, which is the parity of all presses so far. So the
variable is fitted as a hidden Markov chain with a matrix for each input, by
expectation-maximisation. It starts from "this action steps it round n positions", for the actions
and the n at which the surprises of the visible machine repeat.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from qmodel.arrays import Bools, Floats, Ints, examples, joint, table
from qmodel.systems.events import START, Events
from qmodel.systems.score import code_length

MOST_VALUES = 8
_SAMPLE = 3000
"""The events that the search is made on."""


@dataclass(frozen=True)
class Latent:
    value: Ints
    """After each event."""
    steps: Floats
    """For each input, the chance of each value after it, given the value before."""
    saved: float
    searched: int
    """The bits that it saves, and on how many events."""

    @property
    def turned_by(self) -> Bools:
        """Which inputs change it more often than not, from some value."""
        turns = np.asarray(np.einsum("aii->ai", self.steps).min(1) < 0.5)
        turns[: START + 1] = False
        return turns


def find_latent(events: Events, known: Ints, drivers: Sequence[Bools]) -> Latent | None:
    """The best hidden variable, if any pays. Each of `drivers` marks the inputs with one action.

    `known` is the value of the hidden variables found so far.
    """
    context = joint(events.context, known)
    # Where most events are certain, it takes more of them to show as many surprises.
    size = _SAMPLE * (4 if _Fit(events.head(_SAMPLE), context[:_SAMPLE]).plain < 500 else 1)
    fit = _Fit(events.head(size), joint(context[:size]), len(drivers[0]) if drivers else 0)
    if fit.plain < 10:
        return None
    starts = sorted(fit.periods(drivers), key=lambda start: -start[0])
    # In a short history an echo is faint, and a fit is cheap.
    tried = starts[:8] if len(fit.events) < 1000 else [s for s in starts[:4] if s[0] > 3]
    price = math.log2(1 + len(starts)) + 4
    found = [fit.turned(driver, values) for _, driver, values in tried]
    best = max(found, key=lambda latent: latent.saved, default=None)
    if best is None or best.saved < price:
        return None
    best = fit.with_other_drivers(best, drivers)
    if len(events) > len(fit.events):
        return _Fit(events, context, fit.inputs).extend(best)
    return best


class _Fit:
    def __init__(self, events: Events, context: Ints, inputs: int = 0) -> None:
        self.events, self.context, self.inputs = events, context, inputs
        self.cell = joint(context, events.state)
        self.line = context[examples(self.cell)]
        counts = np.bincount(self.cell)
        self.share = counts / np.bincount(self.line, counts)[self.line]
        self.plain = float(-(counts * np.log2(self.share)).sum())

    def periods(self, drivers: Sequence[Bools]) -> Iterator[tuple[float, Bools, int]]:
        """How strongly the surprises repeat at every nth use of an action, in deviations."""
        unsure = np.flatnonzero(self.share < 1)
        unsure = unsure[np.argsort(-np.bincount(self.cell)[unsure], kind="stable")[:100]]
        for driver in drivers:
            uses = np.cumsum(driver[self.events.input])
            if uses[-1] < 4:
                continue
            expected = table(uses, self.context)[:, self.line[unsure]] * self.share[unsure]
            surprise = table(uses, self.cell)[:, unsure] - expected
            echoes = [
                (surprise[lag:] * surprise[:-lag]).sum(1) for lag in range(1, MOST_VALUES + 1)
            ]
            for values in range(2, min(MOST_VALUES, uses[-1] // 3) + 1):
                signs = np.where(np.arange(1, values + 1) == values, 1, -1 / (values - 1))
                total = sum(sign * echo.sum() for sign, echo in zip(signs, echoes, strict=False))
                spread = sum(s * s * (e * e).sum() for s, e in zip(signs, echoes, strict=False))
                if spread > 0 and echoes[values - 1].sum() > 0:
                    yield float(total / spread**0.5), driver, values

    def turned(self, driver: Bools, values: int) -> Latent:
        """The fit that begins with `driver` stepping the variable round its values."""
        uses = np.cumsum(driver[self.events.input])
        uses -= np.maximum.accumulate(uses * self.events.first)
        same = np.eye(values)
        steps = np.where(driver[:, None, None], np.roll(same, 1, 1), same)
        return self._maximise(steps, same[uses % values], 40)

    def with_other_drivers(self, best: Latent, drivers: Sequence[Bools]) -> Latent:
        """Try each other action as one more step, up or down: EM cannot make such a leap."""
        same = np.eye(best.steps.shape[1])
        for driver in drivers[:10]:
            if not (driver & best.turned_by).any():
                cycle = best.steps[best.turned_by][:1]
                for step in (*cycle, *cycle.transpose(0, 2, 1))[: len(same) - 1]:
                    steps = np.where(driver[:, None, None], step, best.steps)
                    other = self._maximise(same[steps.argmax(2)], same[best.value], 6)
                    best = other if other.saved > best.saved + 8 else best
        return best

    def extend(self, latent: Latent) -> Latent:
        """The values in all the events, given those in the first."""
        weights = np.zeros((len(self.cell), latent.steps.shape[1]))
        weights[np.arange(len(latent.value)), latent.value] = 1
        for _ in range(2):
            weights = self._expect(latent.steps, self._emissions(weights)[1])[0]
        return Latent(weights.argmax(1), latent.steps, latent.saved, latent.searched)

    def _maximise(self, prior: Floats, weights: Floats, rounds: int) -> Latent:
        values = weights.shape[1]
        prior = prior * (1 - 1e-3 * values) + 1e-3
        prior[START] = 1 / values
        moves = (prior.argmax(2) != np.arange(values)).any(1)[:, None, None]
        steps = np.where(moves, 0.94 * prior + 0.06 * np.eye(values), prior)
        last = math.inf
        for _ in range(rounds):
            counts, chances = self._emissions(weights)
            weights, passes, bits = self._expect(steps, chances)
            steps = (passes + prior) / (passes.sum(2, keepdims=True) + 1)
            steps[:START] = np.eye(values) * (1 - 1e-4 * values) + 1e-4  # Time turns nothing.
            if last - bits < 0.2:
                break
            last = bits
        # The bits for the outcomes and the steps with learned chances, less those of hindsight.
        lines = np.zeros((self.line.max() + 1, values))
        np.add.at(lines, self.line, counts)
        learning = code_length(counts, lines, self.share[:, None]) + _hindsight(counts, chances)
        learning += code_length(passes[START:], passes[START:].sum(2), prior[START:])
        learning += _hindsight(passes[START:], steps[START:])
        total = np.bincount(self.cell).astype(float)
        plain = code_length(total, np.bincount(self.line, total), self.share)
        saved = plain - bits - learning - 3 * values
        return Latent(weights.argmax(1), steps, saved, len(weights))

    def _emissions(self, weights: Floats) -> tuple[Floats, Floats]:
        """How often each outcome came at each value, and its chance there."""
        counts = np.stack([np.bincount(self.cell, column) for column in weights.T], 1)
        lines = np.stack([np.bincount(self.line, column) for column in counts.T], 1)
        return counts, (counts + 0.2 * self.share[:, None]) / (lines[self.line] + 0.2)

    def _expect(self, steps: Floats, chances: Floats) -> tuple[Floats, Floats, float]:
        """Forward-backward: each value's chance after each event, the steps taken, the bits."""
        matrices = steps[self.events.input] * chances[self.cell][:, None, :]
        matrices[self.events.first] = matrices[self.events.first].mean(1, keepdims=True)
        ahead = _sweep(matrices)
        ones = np.ones_like(matrices[:1])
        behind = _sweep(np.concatenate([ones, matrices[:0:-1].transpose(0, 2, 1)]))[::-1]
        matrices *= np.roll(ahead, 1, 0)[:, :, None]
        bits = float(-np.log2(np.einsum("eij->e", matrices)).sum())
        matrices *= behind[:, None, :]
        matrices /= np.einsum("eij->e", matrices)[:, None, None]
        flat = matrices.reshape(len(matrices), -1)
        passes = np.stack([np.bincount(self.events.input, cell, self.inputs) for cell in flat.T], 1)
        passes = passes.reshape(steps.shape)
        passes[START] = passes[START].sum(0) / len(passes[START])
        return np.einsum("eij->ej", matrices), passes, bits


def _hindsight(counts: Floats, chances: Floats) -> float:
    return float((counts * np.log2(chances)).sum())


def _sweep(matrices: Floats) -> Floats:
    """The first row of each running product, scaled to sum to 1, in log₂ n array steps."""
    rows = np.empty(matrices.shape[:2])
    rows[0] = matrices[0, 0]
    if len(matrices) > 1:
        pairs = matrices[:-1:2] @ matrices[1::2]
        rows[1::2] = _sweep(pairs / np.einsum("eij->e", pairs)[:, None, None])
        rows[2::2] = np.einsum("ei,eij->ej", rows[1:-1:2], matrices[2::2])
    return np.asarray(rows / np.einsum("ei->e", rows)[:, None])
