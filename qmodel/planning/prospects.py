"""Looking ahead: by value iteration over counted moves, and by search through a flow."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qmodel.arrays import Bools, Floats, Ints
from qmodel.model.fine import Flow


def prospects(moves: Ints, prize: Floats, discount: float) -> Floats:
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


class Route(NamedTuple):
    actions: list[int]
    points: list[Floats]
    """Where each action is expected to lead."""
    worth: float


def search(
    flow: Flow,
    start: Floats,
    allowed: Bools,
    worth: Callable[[Floats], Floats],
    steps: int,
    width: int,
    random: np.random.Generator,
    berth: float = 0,
) -> Route:
    """The route to the first point that is worth 1, or else to the one that is worth most.

    All the points that can be reached are followed at once, thinned at each step to `width`.
    The route keeps `berth` away from where episodes end, until its worth is within that of 0.
    It has only the actions that are `allowed` at the start, which is the best guess for later.
    """
    actions = np.flatnonzero(allowed)
    choices, points = len(actions), start[None]
    layers: list[tuple[Floats, Ints]] = []
    """For each step, where every action leads from every point, and which of those go on."""
    found = -np.inf, 0, 0
    for step in range(steps):
        reached = flow.after(points.repeat(choices, 0), np.tile(actions, len(points)))
        worths = worth(reached)
        if worths.max() > found[0]:
            found = float(worths.max()), step, int(worths.argmax())
        ends = flow.ends(reached)
        if berth:
            aside = random.choice([-berth, berth], len(start))  # Another diagonal at each step.
            grazes = flow.ends(reached - aside) | flow.ends(reached + aside)
            ends |= grazes & (worths < -berth)
        kept = np.flatnonzero(~ends)
        if len(kept) > width:
            kept = kept[_thin(reached[kept], worths[kept], width, random)]
        layers.append((reached, kept))
        points = reached[kept]
        if found[0] >= 1 or not len(kept):
            break
    most, last, place = found
    route = Route([], [], most)
    for step in range(last, -1, -1):
        route.points.insert(0, layers[step][0][place])
        route.actions.insert(0, int(actions[place % choices]))
        place = int(layers[step - 1][1][place // choices]) if step else 0
    return route


def _thin(points: Floats, worths: Floats, width: int, random: np.random.Generator) -> Ints:
    """Some points that span the rest: the outermost, the best, and those far from any other."""
    centred = points - points.mean(0)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(points))
    rounded = centred @ (axes / np.sqrt(variances + 1e-4 * variances[-1] + 1e-18))
    size = points.shape[1]
    outermost = (random.normal(size=(width // 4, size)) @ rounded.T).argmax(1)
    side = 4 / width ** (1 / size)
    cell = np.floor(rounded / side + random.random(size)) @ random.random(size)
    _, cell, crowd = np.unique(cell, return_inverse=True, return_counts=True)
    rank = random.random(len(points)) * crowd[cell]
    rank[outermost] = rank[np.argsort(worths)[-(width // 10) :]] = -1
    return np.argpartition(rank, width)[:width]
