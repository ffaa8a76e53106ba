"""A piecewise linear function, whose cells are cut where one line does not fit the outcomes."""

import heapq
import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from qmodel.arrays import Floats, Ints
from qmodel.regions.noise import spaced

_PARTS = 12
"""A cell's cut is sought between so many equal shares of its rows."""
_SAMPLE = 2400
_PRECISION = 1e-5
"""The share of the outcomes' variance that a cut must explain."""


class Cells(Struct, dict=True):
    cuts: list[tuple[int, int, float]]
    """(cell, variable, threshold). Cut n, from 1, makes cell n of the part above the threshold."""
    weights: list[list[list[float]]]
    """For each cell, the matrix that takes a row's terms to its outcomes."""

    def fits(self, variables: int, terms: int, outcomes: int) -> bool:
        """Whether it is whole, and has this shape."""
        return self._weights.shape == (len(self.cuts) + 1, terms, outcomes) and all(
            0 <= cell <= made and 0 <= variable < variables
            for made, (cell, variable, _) in enumerate(self.cuts)
        )

    def predict(self, points: Floats, terms: Floats) -> Floats:
        variable, threshold, child, cell, depth = self._tree
        node, rows = np.zeros(len(points), int), np.arange(len(points))
        for _ in range(depth):
            node = child[node] + (points[rows, variable[node]] > threshold[node])
        return np.asarray(np.einsum("rt,rto->ro", terms, self._weights[cell[node]]))

    @cached_property
    def _weights(self) -> Floats:
        return np.array(self.weights, float)

    @cached_property
    def _tree(self) -> tuple[Ints, Floats, Ints, Ints, int]:
        """The cuts as a binary tree, in which a leaf is its own lower child."""
        size = 2 * len(self.cuts) + 1
        variable, cell, depth = np.zeros((3, size), int)
        threshold, child, leaves = np.full(size, np.inf), np.arange(size), [0]
        for made, (parted, along, at) in enumerate(self.cuts, 1):
            node, lower, upper = leaves[parted], 2 * made - 1, 2 * made
            variable[node], threshold[node], child[node] = along, at, lower
            cell[[lower, upper]], depth[[lower, upper]] = (parted, made), depth[node] + 1
            leaves[parted] = lower
            leaves.append(upper)
        return variable, threshold, child, cell, int(depth.max())


class _Cut(NamedTuple):
    loss: float
    """The change in the squared error: the lower, the better."""
    variable: int
    threshold: float


def fit_cells(points: Floats, terms: Floats, outcomes: Floats, most: int) -> Cells:
    """At most `most` cells over the points, each with a linear map from terms to outcomes."""
    scale = outcomes.std(0) + 1e-12
    units = np.sqrt((terms**2).mean(0)) + 1e-12
    terms, errors = terms / units, outcomes / scale
    members: dict[int, Ints] = {}
    weights: dict[int, Floats] = {}
    cuts: list[tuple[int, int, float]] = []
    queue: list[tuple[_Cut, int]] = []

    def settle(cell: int, rows: Ints, inherited: Floats) -> None:
        # A cell corrects its parent, and so keeps the parent's word on what it has not seen.
        own = terms[rows]
        correction = _solve(own.T @ own, own.T @ errors[rows])
        errors[rows] -= own @ correction
        members[cell], weights[cell] = rows, inherited + correction
        some = rows[spaced(len(rows), _SAMPLE)]
        if cut := _best_cut(points[some], terms[some], errors[some]):
            heapq.heappush(queue, (cut._replace(loss=cut.loss * len(rows) / len(some)), cell))

    settle(0, np.arange(len(points)), np.zeros((terms.shape[1], errors.shape[1])))
    while queue and len(members) < most and -queue[0][0].loss > _PRECISION * len(points):
        (_, variable, threshold), cell = heapq.heappop(queue)
        rows, inherited = members[cell], weights[cell]
        above = points[rows, variable] > threshold
        cuts.append((cell, variable, threshold))
        settle(cell, rows[~above], inherited)
        settle(len(cuts), rows[above], inherited)
    matrices = np.array(list(weights.values())) * scale / units[:, None]
    return Cells(cuts, np.vectorize(lambda weight: float(f"{weight:.6g}"))(matrices).tolist())


def _best_cut(points: Floats, terms: Floats, errors: Floats) -> _Cut | None:
    """The cut after which two linear maps fit best, if they fit better than by chance."""
    size, width = len(points) // _PARTS, terms.shape[1]
    if len(points) < max(_PARTS, 8 * width):
        return None
    order = np.argsort(points.T, kind="stable")
    ends = size * np.arange(1, _PARTS)
    ordered = np.take_along_axis(points.T, order, 1)
    both = np.hstack([terms, errors])
    parts = both[order[:, : ends[-1]]].reshape(len(order), _PARTS - 1, size, -1)
    below = np.cumsum(parts[..., :width].swapaxes(2, 3) @ parts, 1)
    explained = np.zeros(below.shape[:2])
    for sums in (below, terms.T @ both - below):
        gram, moments = sums[..., :width], sums[..., width:]
        explained += (_solve(gram, moments) * moments).sum((2, 3))
    explained *= ordered[:, ends - 1] < ordered[:, -1:]
    explained *= np.minimum(ends, len(points) - ends) >= 3 * width
    variable, place = np.unravel_index(explained.argmax(), explained.shape)
    chance = width * math.log(len(points)) * (errors**2).sum() / len(points)
    if explained[variable, place] <= chance:
        return None
    threshold = float(ordered[variable, ends[place] - 1])
    return _Cut(-float(explained[variable, place]), int(variable), threshold)


def _solve(gram: Floats, moments: Floats) -> Floats:
    """Least squares, with a little ridge for the terms that do not vary."""
    return np.asarray(np.linalg.solve(gram + 1e-3 * np.eye(gram.shape[-1]), moments))
