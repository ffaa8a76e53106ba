"""Where in a trace each state was visited and each transition was made."""

from collections.abc import Mapping

import numpy as np

from qmodel.arrays import Bools, Ints, changes, runs
from qmodel.systems.model import System, Transition


class Places:
    """One system's track, indexed by state and by pair of states."""

    def __init__(
        self, system: System, track: Ints, first: Bools, actions: Mapping[str, Ints]
    ) -> None:
        self._index = {state.id: place for place, state in enumerate(system.states)}
        self._actions = actions
        self._acted = np.zeros(len(track), bool)
        for action in actions.keys() & system.actions:
            self._acted[actions[action]] = True
        moved = changes(track)
        self._starts, self._lengths = runs(moved | first)
        self._visits = _Groups(track[self._starts])
        self._events = np.flatnonzero((moved | self._acted) & ~first)
        sources = track[self._events - 1].astype(np.int64)
        self._moves = _Groups(sources * len(self._index) + track[self._events])

    def visits(self, state: str) -> tuple[Ints, Ints]:
        """The first row of each visit, and the row after its last."""
        found = self._visits[self._index[state]]
        return self._starts[found], self._starts[found] + self._lengths[found]

    def rows(self, transition: Transition) -> Ints:
        """The first row after each time that the transition was made."""
        pair = self._index[transition.source] * len(self._index) + self._index[transition.target]
        rows = self._events[self._moves[pair]]
        if transition.action is None:
            return rows[~self._acted[rows]]
        done = self._actions.get(transition.action, rows[:0])
        by_action: Bools = np.searchsorted(done, rows) < np.searchsorted(done, rows, "right")
        return rows[by_action]


class _Groups:
    """For each key, the places that hold it, in order."""

    def __init__(self, keys: Ints) -> None:
        # Numbers of 16 bits are sorted by radix, in linear time.
        small = keys.astype(np.min_scalar_type(int(keys.max(initial=0))))
        self._order = np.argsort(small, kind="stable")
        self._keys = keys[self._order].astype(np.int64)

    def __getitem__(self, key: int) -> Ints:
        start, stop = np.searchsorted(self._keys, [key, key + 1])
        return self._order[start:stop]
