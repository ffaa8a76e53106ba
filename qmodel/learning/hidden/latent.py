"""A hidden variable that actions turn: a toggle, a dial, a latch or a counter.

No window of recent history shows a toggle, which is the parity of all presses so far. So the
variable is fitted as a hidden Markov chain with a matrix for each input, by
expectation-maximisation from the mechanisms that fit best.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qmodel.arrays import Bools, Floats, Ints, examples, joint, sums, table
from qmodel.learning.hidden.events import START, STATE_BITS, Events
from qmodel.learning.hidden.mechanisms import SHORT_CYCLE, Guess, colourings, guesses, price_of
from qmodel.learning.score import code_length, plain_length
from qmodel.learning.transients import RARE

_SEARCHED, _MOST_EVENTS = 1500, 6000
"""The events with an uncertain outcome that are enough to search on, and the most of any kind."""
_STARTS = 3
"""The best guesses that are fitted."""
_ROUNDS, _REFITS, _SETTLED = 25, 4, 0.1
"""The most rounds from a guess and from a fit, and the bits that a round must gain."""
_FAILS, _STRAYS, _DRIFTS = 0.03, 1e-3, 1e-4
"""The prior chances that an action fails, that it leads anywhere, and that time turns the value."""
_SHOWS = 0.02
"""The chance that an action which failed still changes the visible state."""
_SMOOTHING = 0.2
"""The events that a context's overall chances are worth, at each value."""
_NEVER = 1e-9
"""The chance of a value in a visible state that is barred to it."""


class Latent(NamedTuple):
    value: Ints
    """After each event."""
    steps: Floats
    """For each input, the chance of each value after it, given the value before."""
    allowed: Bools
    """For each visible state, the values that it may have."""
    saved: float
    """In bits, after the price of the mechanism and of its states."""


def find_latent(events: Events, drivers: Sequence[Bools], price: float) -> Latent | None:
    """The best hidden variable, if any pays. Each of `drivers` marks the inputs with one action."""
    whole = _Fit(events, price, len(drivers[0]))
    size = min(int(np.searchsorted(np.cumsum(whole.unsure), _SEARCHED)), _MOST_EVENTS)
    fit = _Fit(events[:size], price, whole.inputs)
    naming = math.log2(len(drivers))
    if plain_length(fit.context[fit.unsure], fit.events.state[fit.unsure]) <= naming + fit.price:
        return None
    fits = []
    for _, steps, value, trusted in _starts(fit, drivers):
        same = np.eye(steps.shape[1])
        anywhere = np.ones((events.state.max() + 1, len(same)), bool)
        fits.append(fit.maximise(same[steps], same[value] * trusted[:, None], anywhere, _ROUNDS))
    fits = [latent for latent in fits if fit.states(latent.value)]
    best = max(fits, key=lambda latent: latent.saved, default=None)
    # Pruning can give back no more than the price of the states.
    if not best or best.saved + price * fit.states(best.value) <= naming:
        return None
    if (best := fit.pruned(best)).saved <= naming:
        return None
    if size == len(events):
        return best
    weights = np.zeros((len(events), best.steps.shape[1]))
    weights[np.arange(size), best.value] = 1
    return whole.maximise(best.steps, weights, best.allowed, _REFITS)


def _starts(fit: "_Fit", drivers: Sequence[Bools]) -> list[Guess]:
    """The best guesses, and the best of each short cycle, since long ones fit by chance."""
    ranked = guesses(fit.events, fit.context, fit.unsure, drivers)
    sizes = [guess.steps.shape[1] for guess in ranked]
    best = {*range(len(ranked))[:_STARTS], *(sizes.index(n) for n in sizes if n <= SHORT_CYCLE)}
    promising = (ranked[n] for n in sorted(best) if ranked[n].saved > 0)
    return [*colourings(fit.events, drivers), *promising]


class _Fit:
    def __init__(self, events: Events, price: float, inputs: int) -> None:
        self.events, self.price, self.inputs, self.context = events, price, inputs, events.context
        self.cell = joint(self.context, events.state)
        self.line = self.context[examples(self.cell)]
        counts = np.bincount(self.cell).astype(float)
        self.share = counts / np.bincount(self.line, counts)[self.line]
        # Where an episode begins may be uncertain too, but no action explains that.
        self.unsure = (self.share < 1)[self.cell] & ~events.first
        self.plain = code_length(counts, sums(self.line, counts), self.share)
        self.if_failed = (1 - _SHOWS) * events.unmoved + _SHOWS * self.share[self.cell]
        self.rows = np.diff(events.row, append=events.row[-1] + 1)
        # A far briefer stay than usual is only the lag from an action to its effect, and is let by.
        self.if_barred = _NEVER ** np.minimum(self.rows / self.rows.mean(), 1) ** 2

    def maximise(self, prior: Floats, weights: Floats, allowed: Bools, rounds: int) -> Latent:
        """Fit from a guess at the steps, and at the chance of each value after each event."""
        values, inputs = weights.shape[1], self.events.input
        prior = prior * (1 - _STRAYS * values) + _STRAYS
        prior[START] = 1 / values
        fails = (prior.argmax(2) != np.arange(values))[:, :, None] & np.eye(values, dtype=bool)
        fails[START] = False
        steps = prior = prior + _FAILS * (fails - prior * fails.any(2, keepdims=True))
        failed = fails[inputs]
        possible = np.where(allowed[self.events.state], 1, self.if_barred[:, None])[:, None]
        worked, last = weights * possible[:, 0], math.inf
        for _ in range(rounds):
            counts = sums(self.cell, worked)
            lines = sums(self.line, counts)[self.line]
            chances = (counts + _SMOOTHING * self.share[:, None]) / (lines + _SMOOTHING)
            shown = np.where(failed, self.if_failed[:, None, None], chances[self.cell][:, None])
            pairs, bits = self._expect(steps[inputs] * shown * possible)
            weights, worked = np.einsum("eij->ej", pairs), np.einsum("eij,eij->ej", pairs, ~failed)
            passes = sums(inputs, pairs, self.inputs)
            passes[START] = passes[START].mean(0)
            steps = (passes + prior) / (passes.sum(2, keepdims=True) + 1)
            steps[:START] = np.eye(values) * (1 - _DRIFTS * values) + _DRIFTS
            if last - bits < _SETTLED:
                break
            last = bits
        # The bits for the outcomes and the steps with learned chances, less those of hindsight.
        counts, passes, value = counts.round(), passes[START:].round(), weights.argmax(1)
        bits += code_length(counts, sums(self.line, counts), self.share[:, None])
        bits += code_length(passes, passes.sum(2), prior[START:])
        bits += (counts * np.log2(chances)).sum() + (passes * np.log2(steps[START:])).sum()
        bits += price_of(steps.argmax(2)) + self.price * self.states(value)
        return Latent(value, steps, allowed, self.plain - bits)

    def pruned(self, latent: Latent) -> Latent:
        """The fit without each rare pair of a visible state and a value that does not pay.

        Between one failed action and the next, a fit can run out of step through states that mirror
        the real ones. Those predict as well, so only their price tells against them.
        """
        same, fit = np.eye(latent.steps.shape[1]), latent
        seen = sums(self.events.state, same[latent.value], len(latent.allowed))
        rare = np.argwhere((seen > 0) & (2 * seen < seen.max(1, keepdims=True)))
        for pair in sorted(map(tuple, rare), key=seen.__getitem__):
            allowed = fit.allowed & (seen > 0)
            allowed[pair] = False
            fewer = self.maximise(same[fit.steps.argmax(2)], same[fit.value], allowed, _REFITS)
            fit = fewer if fewer.saved > fit.saved - STATE_BITS else fit
        return fit._replace(saved=max(fit.saved, latent.saved))

    def states(self, value: Ints) -> int:
        """The states that a variable adds, but for those that are only a passing moment."""
        rows = table(self.events.state, value, self.rows)
        return int(np.maximum((rows > RARE * rows.sum()).sum(1) - 1, 0).sum())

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


def _sweep(matrices: Floats) -> Floats:
    """The first row of each running product, scaled to sum to 1, in log₂ n array steps."""
    rows = np.empty(matrices.shape[:2])
    rows[0] = matrices[0, 0]
    if len(matrices) > 1:
        pairs = matrices[:-1:2] @ matrices[1::2]
        rows[1::2] = _sweep(pairs / np.einsum("eij->e", pairs)[:, None, None])
        rows[2::2] = np.einsum("ei,eij->ej", rows[1:-1:2], matrices[2::2])
    return np.asarray(rows / np.einsum("ei->e", rows)[:, None])
