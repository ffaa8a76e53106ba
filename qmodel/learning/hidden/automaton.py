"""A machine that its inputs alone drive, where some outputs are wrong or missing.

One candidate is the usual moves of the states that history reveals. Where many outputs are missing,
history reveals little, so another comes from red-blue state merging (Lang, Pearlmutter and Price,
1998), in which the evidence is the outputs' likelihood and a wrong one forbids no merge.
"""

import numpy as np

from qmodel.arrays import (
    Bools,
    Floats,
    Ints,
    in_order_of_appearance,
    joint,
    latest,
    sums,
    table,
    walk,
)
from qmodel.learning.hidden.events import START, Events
from qmodel.learning.hidden.splitting import SAMPLE
from qmodel.learning.score import entropy, refined_length

_MOST_STATES = 100
"""A search that needs more has made a wrong merge, or the machine is of another kind."""
_DENSE = 0.95
"""With this share of the outputs known, history reveals the states, and sooner than merging."""
_DIGITS = 6
"""Trials whose bits agree to so many decimals tie, but for rounding."""
_LONGEST, _WORDS = 40, 20_000
"""The most inputs in a word, and the words that are enough to search on."""


def find_automaton(
    events: Events, known: Bools, rival: Ints, price: float
) -> tuple[Ints, Ints] | None:
    """The state and its own output after each event, if that is shorter to say than the `rival`."""
    head, some = events[:SAMPLE], np.flatnonzero(known[:SAMPLE])
    label, outputs, best = events.state[some], len(np.unique(events.state[some])), None
    if outputs < 2:
        return None

    def machine_bits(state: Ints) -> float:
        edges = joint(head.before(state[:SAMPLE]), head.input, state[:SAMPLE]).max() + 1
        return float(edges * np.log2(state.max() + 1) + price * (state.max() + 1))

    least = refined_length(head.context[some], head.before(rival[:SAMPLE])[some], label)
    least += machine_bits(rival)
    sparse = known.mean() < _DENSE
    for moves in (_usual(events, rival), *([_merged(events, some)] if sparse else [])):
        # Time changes nothing, and nor does an input that was never tried.
        stays = (moves < 0) | (np.arange(moves.shape[1]) < START)
        moves = np.where(stays, np.arange(len(moves))[:, None], moves)
        state = in_order_of_appearance(walk(moves, events.input, 0))
        shown = np.pad(table(state[some], label).argmax(1), (0, state.max()))[state]
        wrong = shown[some] != label
        bits = len(some) * entropy(wrong * 1) + wrong.sum() * np.log2(outputs - 1)
        bits += machine_bits(state)
        # An output that is no state's own is no mistake for another, but a matter of chance.
        if (
            bits < least
            and (wrong.any() or not known.all())
            and len(np.unique(shown[some])) == outputs
        ):
            least, best = bits, (state, shown)
    return best


def _usual(events: Events, state: Ints) -> Ints:
    """For each state and input, the state that it most often leads to, or -1."""
    edge = joint(before := events.before(state), events.input)
    moves = np.full((state.max() + 2, events.input.max() + 1), -1)
    moves[before, events.input] = table(edge, state).argmax(1)[edge]
    moves[:, START] = moves[0, START]
    return moves[1:]


def _merged(events: Events, known: Ints) -> Ints:
    """The same, with the commonest edge that has no target yet given the best, again and again."""
    steps = events.input >= START
    depth = np.cumsum(steps) - np.cumsum(steps)[latest(events.first)]
    known = known[depth[known] <= _LONGEST][:_WORDS]
    moves, size = np.full((_MOST_STATES, events.input.max() + 1), -1), 1
    moves[:, START], state, left = 0, 0 * known, depth[known]
    if not left.any():
        return moves
    words = _Words(events.input[steps], np.cumsum(steps)[known] - 1, left, events.state[known])
    while size < _MOST_STATES and len(waiting := np.flatnonzero(left)):
        edge = state[waiting] * words.inputs + words.letter[left[waiting], waiting]
        commonest = int(np.bincount(edge).argmax())
        # Each state is tried as its target, all at once. A new one comes first, and so wins a tie.
        some, trials = waiting[edge == commonest], np.tile(moves.ravel(), (size + 1, 1))
        trials[:, commonest] = np.arange(size, -1, -1)
        reached = words.read(trials, some, state[some], left[some])
        best = int(words.bits(some, state, left, *reached).argmin())
        moves, size = trials[best].reshape(moves.shape), size + (best == 0)
        state[some], left[some] = (each[best] for each in reached)
    return moves


class _Words:
    """Each known output, with the inputs that led to it."""

    def __init__(self, inputs: Ints, ends: Ints, lengths: Ints, label: Ints) -> None:
        self.inputs, self.labels = int(inputs.max()) + 1, np.eye(label.max() + 1)[label]
        self.letter = inputs[np.clip(ends - np.arange(-1, lengths.max())[:, None], 0, ends)]
        """For each number of inputs that are left to read of a word, the next."""
        self.suffix = np.zeros_like(self.letter)
        """Likewise a number for all that is left."""
        for left in range(1, len(self.letter)):
            rest = joint(self.suffix[left - 1] - self.suffix[left - 1].min(), self.letter[left])
            self.suffix[left] = rest + self.suffix[left - 1].max() + 1
        counts = sums(joint(self.suffix[lengths, np.arange(len(ends))]), self.labels)
        # Words that recur show how often outputs are wrong. With none, a third is assumed.
        wrong = (len(ends) - counts.max(1).sum() + 1) / (len(ends) - len(counts) + 3)
        self.odds = np.log2((1 - wrong) / wrong * max(counts.shape[1] - 1, 1))
        """The bits by which a state's own output is likelier than a given wrong one."""

    def read(self, trials: Ints, some: Ints, state: Ints, left: Ints) -> tuple[Ints, Ints]:
        """For each table of moves, the state where each word stops, and its inputs still left."""
        trial, word = np.repeat(np.arange(len(trials)), len(some)), np.tile(some, len(trials))
        state, left = np.tile(state, len(trials)), np.tile(left, len(trials))
        going = np.arange(len(word))
        while len(going):
            edge = state[going] * self.inputs + self.letter[left[going], word[going]]
            target = trials[trial[going], edge]
            going = going[known := (target >= 0) & (left[going] > 0)]
            state[going], left[going] = target[known], left[going] - 1
        return state.reshape(len(trials), -1), left.reshape(len(trials), -1)

    def bits(self, some: Ints, state: Ints, left: Ints, reached: Ints, rest: Ints) -> Floats:
        """For each trial, what these words add to the others. Words that end alike share a node."""
        others = np.delete(np.arange(len(state)), some)
        suffix = np.append(self.suffix[left[others], others], self.suffix[rest, some])
        node = joint(suffix, np.append(state[others], reached))
        old = sums(node[: len(others)], self.labels[others], node.max() + 1)
        trial = np.repeat(np.arange(len(rest)), len(some))
        pairs, pair = np.unique(node[len(others) :] * len(rest) + trial, return_inverse=True)
        old, new = old[pairs // len(rest)], sums(pair, np.tile(self.labels[some], (len(rest), 1)))
        return np.round(
            np.bincount(pairs % len(rest), self._bits(old + new) - self._bits(old)), _DIGITS
        )

    def _bits(self, counts: Floats) -> Floats:
        """For the outputs at each node, whichever is its own, less what all trials share."""
        shares = np.log2((self.labels.sum(0) + 1) / len(self.labels))
        return np.asarray(-np.logaddexp2.reduce(counts * self.odds + shares, axis=1))
