"""Array types, and the few run-length idioms that every layer uses."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.signedinteger[Any]]
Bools = NDArray[np.bool_]


def changes(values: NDArray[Any]) -> Bools:
    """Where a value differs from the one before it. The first one does."""
    changed = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=changed[1:])
    return changed


def latest(mask: Bools) -> Ints:
    """For each row, the last row up to it where `mask` holds, or -1."""
    return np.maximum.accumulate(np.where(mask, np.arange(len(mask)), -1))


def runs(begins: Bools) -> tuple[Ints, Ints]:
    """The first row and the length of each run, given the rows where one begins."""
    starts = np.flatnonzero(begins)
    return starts, np.diff(starts, append=len(begins))
