"""A hidden variable that actions turn: a toggle, a dial, a latch or a counter.

No window of recent history shows a toggle, which is the parity of all presses so far. So the
variable is fitted as a hidden Markov chain with a matrix for each input, by
expectation-maximisation from the mechanisms that fit best.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qmodel.arrays import Bools, Floats, Ints, examples, joint, sums
from qmodel.learning.hidden.events import START, Events
from qmodel.learning.hidden.mechanisms import Guess, colourings, guesses, price_of
from qmodel.learning.score import code_length, plain_length

_SEARCHED = 1500
"""The events with an uncertain outcome that are enough to search on."""
_LEAST_BITS = 10
"""With less than this left to explain, no variable could pay for itself."""


@dataclass(frozen=True)
class Latent:
    value: Ints
    """After each event."""
    steps: Floats
    """For each input, the chance of each value after it, given the value before."""
    saved: float
    """In bits."""

    @property
    def turned_by(self) -> Bools:
        """Which inputs change it more often than not, from some value."""
        turns = np.asarray(np.einsum("aii->ai", self.steps).min(1) < 0.5)
        turns[: START + 1] = False
        return turns


def find_latent(
    events: Events, known: Ints, drivers: Sequence[Bools], price: float
) -> Latent | None:
    """The best hidden variable, if any pays. Each of `drivers` marks the inputs with one action.

    `known` is what else explains the events. Further states cost `price` bits an event.
    """
    if not drivers:
        return None
    whole = _Fit(events, joint(events.context, known), len(drivers[0]))
    size = min(int(np.searchsorted(np.cumsum(whole.unsure), _SEARCHED)), 4 * _SEARCHED)
    fit = _Fit(events[:size], joint(whole.context[:size]), whole.inputs)
    # Where an episode begins may be uncertain too, but no action explains that.
    if plain_length(fit.context[fit.unsure], fit.events.state[fit.unsure]) < _LEAST_BITS:
        return None
    if (best := _search(fit, known[:size], drivers, price)) is None:
        return None
    if size == len(events):
        return best
    weights = np.zeros((len(events), best.steps.shape[1]))
    weights[np.arange(size), best.value] = 1
    return whole.maximise(best.steps, weights, 2)


def _search(fit: "_Fit", known: Ints, drivers: Sequence[Bools], price: float) -> Latent | None:
    """Fit from each promising start, the simplest first, and keep the one that nets most bits."""
    best = None
    # Real events are not quite independent, so anything explains a little of their doubt.
    needed = math.log2(len(drivers)) + 2 + 0.06 * min(fit.plain, 120)
    for _, steps, value, trusted in sorted(_starts(fit, drivers), key=lambda s: price_of(s.steps)):
        same = np.eye(steps.shape[1])
        latent = fit.maximise(same[steps], same[value] * trusted[:, None], 25)
        if latent.saved > max(needed - 12, needed / 2 - 5):
            latent = fit.thinned(latent)
        # More values must do clearly better, since they also soak up what is merely coarse.
        larger = best and price_of(steps) > price_of(best.steps.argmax(2))
        bits = _net(fit.events, latent, known, price)
        if bits > needed + (0.08 * latent.saved + 5 if larger else 0):
            best, needed = latent, bits
    return best


def _net(events: Events, latent: Latent, known: Ints, price: float) -> float:
    """The bits that a variable saves, less those for its states."""
    # One that turns only now and then is likely a larger one with some values run together.
    common = np.flatnonzero(np.bincount(events.input[events.input > START]) >= 30)
    blurred = bool(np.any(latent.steps[common].max(2) < 0.75))
    saved = latent.saved * (1 - 0.25 * blurred)

    further = _states(events, joint(known, latent.value)) - _states(events, known)
    # An action that often seems to do nothing is the natural suspect.
    silent = events.unmoved[latent.turned_by[events.input]]
    if further <= 2 and silent.sum() > len(silent) / 8:
        saved += min(saved, 5)
    # Where each state is rare, even values dealt out at random save most of a bit for each.
    return saved - further / 2 - max(further - 2, 0) * (1 + price * len(events))


def _starts(fit: "_Fit", drivers: Sequence[Bools]) -> list[Guess]:
    """The best guesses, and the best of each short cycle, since long ones fit by chance."""
    ranked = guesses(fit.events, fit.context, fit.unsure, drivers)
    chosen, rest = ranked[:3], ranked[3:]
    for values, most in ((2, 2), (3, 1), (4, 1)):
        chosen += [guess for guess in rest if guess.steps.shape[1] == values][:most]
    least = max(-3, ranked[0].saved / 4 - 10) if ranked else 0
    return [*colourings(fit.events, drivers), *(guess for guess in chosen if guess.saved >= least)]


def _states(events: Events, hidden: Ints) -> int:
    """How many pairs of a visible state and a hidden value are more than a passing moment."""
    rows = np.bincount(joint(events.state, hidden)[:-1], np.diff(events.row))
    return np.count_nonzero(rows > 0.15 * rows.sum() / max(events.state.max(), 10))


class _Fit:
    def __init__(self, events: Events, context: Ints, inputs: int) -> None:
        self.events, self.context, self.inputs = events, context, inputs
        self.cell = joint(context, events.state)
        self.line = context[examples(self.cell)]
        counts = np.bincount(self.cell).astype(float)
        self.share = counts / np.bincount(self.line, counts)[self.line]
        self.unsure = (self.share < 1)[self.cell] & ~events.first
        self.plain = code_length(counts, sums(self.line, counts), self.share)
        self.if_failed = 0.9 * events.unmoved + 0.1 * self.share[self.cell]
        """The chance of each outcome after an action that failed, which as a rule shows nothing."""

    def maximise(self, prior: Floats, weights: Floats, rounds: int, sparse: bool = False) -> Latent:
        """Fit from a guess at the steps, and at the chance of each value after each event.

        `sparse` pulls each visible state towards the values that it already has.
        """
        values = weights.shape[1]
        prior = prior * (1 - 1e-3 * values) + 1e-3
        prior[START] = 1 / values
        fails = (prior.argmax(2) != np.arange(values))[:, :, None] & np.eye(values, dtype=bool)
        fails[START] = False
        steps = prior = np.where(fails.any(2, keepdims=True), 0.97 * prior + 0.03 * fails, prior)
        failed, worked, last = fails[self.events.input], weights, math.inf
        for _ in range(rounds):
            counts, chances = self._emissions(worked)
            shown = np.where(failed, self.if_failed[:, None, None], chances[self.cell][:, None])
            if sparse:
                seen = sums(self.events.state, weights) + 0.01
                shown *= (seen / seen.sum(1, keepdims=True))[self.events.state][:, None]
            pairs, bits = self._expect(steps[self.events.input] * shown)
            weights, worked = np.einsum("eij->ej", pairs), np.einsum("eij,eij->ej", pairs, ~failed)
            passes = sums(self.events.input, pairs, self.inputs)
            passes[START] = passes[START].mean(0)
            steps = (passes + prior) / (passes.sum(2, keepdims=True) + 1)
            steps[:START] = np.eye(values) * (1 - 1e-4 * values) + 1e-4  # Time turns nothing.
            if last - bits < 0.05:
                break
            last = bits
        # The bits for the outcomes and the steps with learned chances, less those of hindsight.
        counts, passes = counts.round(), passes.round()
        lines = sums(self.line, counts)
        learning = code_length(counts, lines, self.share[:, None]) + _hindsight(counts, chances)
        learning += code_length(passes[START:], passes[START:].sum(2), prior[START:])
        learning += _hindsight(passes[START:], steps[START:])
        return Latent(
            weights.argmax(1), steps, self.plain - bits - learning - price_of(steps.argmax(2))
        )

    def thinned(self, latent: Latent) -> Latent:
        """The fit with fewer states, if nearly as good.

        Between one failed action and the next, a fit can run out of step through states that mirror
        the real ones. Those predict as well, so only their number tells against them.
        """
        same, steps = np.eye(latent.steps.shape[1]), latent.steps.argmax(2)
        sparse = self.maximise(same[steps], same[latent.value], 8, sparse=True)
        sparse = self.maximise(same[steps], same[sparse.value], 3)
        fewer = joint(self.events.state, latent.value).max()
        fewer -= joint(self.events.state, sparse.value).max()
        return sparse if sparse.saved + 3 * (fewer + 1) > latent.saved else latent

    def _emissions(self, weights: Floats) -> tuple[Floats, Floats]:
        """How often each outcome came at each value, and its chance there."""
        counts = sums(self.cell, weights)
        lines = sums(self.line, counts)
        return counts, (counts + 0.2 * self.share[:, None]) / (lines[self.line] + 0.2)

    def _expect(self, matrices: Floats) -> tuple[Floats, float]:
        """Forward-backward: the chance of each pair of values around each event, and the bits."""
        matrices[self.events.first] = matrices[self.events.first].mean(1, keepdims=True)
        ahead = _sweep(matrices)
        ones = np.ones_like(matrices[:1])
        behind = _sweep(np.concatenate([ones, matrices[:0:-1].transpose(0, 2, 1)]))[::-1]
        matrices *= np.roll(ahead, 1, 0)[:, :, None]
        bits = float(-np.log2(np.einsum("eij->e", matrices)).sum())
        matrices *= behind[:, None, :]
        matrices /= np.einsum("eij->e", matrices)[:, None, None]
        return matrices, bits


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
