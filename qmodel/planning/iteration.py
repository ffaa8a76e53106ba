"""Value iteration over counted moves, by which an explorer heads for what it has tried least."""

import numpy as np

from qmodel.arrays import Floats, Ints


def action_values(moves: Ints, prize: Floats, discount: float) -> Floats:
    """For each state and action, the best prize that it leads on to, discounted for each move.

    `moves` has the rows (state, action, next state, count), and `prize` a value for each state
    and action. Only one prize is collected, so no way is made long to gather small ones.
    """
    source, action, target, count = moves.reshape(-1, 4).T
    pair = source * prize.shape[1] + action
    share = discount * count / np.bincount(pair, count, prize.size)[pair]
    own = value = prize.max(1)
    while True:
        ahead = np.bincount(pair, share * value[target], prize.size).reshape(prize.shape)
        value, last = np.maximum(own, ahead.max(1)), value
        if np.all(value - last <= 1e-4 * value):
            return ahead.astype(float)


def tries(moves: Ints, states: int, actions: int) -> Floats:
    """How often each action was taken in each state."""
    source, action, _, count = moves.reshape(-1, 4).T
    counts = np.bincount(source * actions + action, count, states * actions)
    return counts.reshape(states, actions).astype(float)


def best(values: Floats, random: np.random.Generator) -> int:
    """The place of the greatest value. Chance settles a tie."""
    return int(random.choice(np.flatnonzero(values >= values.max() * (1 - 1e-9))))
