"""Decoding in chunks finds a path as cheap as the textbook's."""

import numpy as np
import pytest

from qmodel.viterbi import decode


def least_total(costs, first, prices):
    totals = np.zeros(costs.shape[1])
    for cost, begins in zip(costs, first, strict=True):
        totals = cost + (totals.min() if begins else (totals[:, None] + prices).min(axis=0))
    return totals.min()


@pytest.mark.parametrize("rows", [1, 2, 7, 100, 1003])
@pytest.mark.parametrize("matrix", [False, True])
def test_the_path_is_the_cheapest(rows, matrix):
    random = np.random.default_rng(rows)
    costs = random.exponential(size=(rows, 4))
    costs[rows // 4 : rows // 2] = 0  # A gap in the log, longer than a chunk.
    first = (random.random(rows) < 0.005) | (np.arange(rows) == 0)
    prices = 3.0 * (1 - np.eye(4))
    if matrix:
        prices *= random.uniform(0.2, 3, (4, 4))
        prices[0, 1] = prices[2, 0] = np.inf
    path = decode(costs, first, prices if matrix else 3.0)
    total = costs[np.arange(rows), path].sum() + prices[path[:-1], path[1:]][~first[1:]].sum()
    assert total == pytest.approx(least_total(costs, first, prices))
