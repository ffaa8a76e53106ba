"""Where in a trace each state was visited and each transition was made."""

import numpy as np

from qmodel.arrays import Bools, Ints, changes, examples, grouped, joint, runs
from qmodel.model.model import State, System, Transition
from qmodel.model.readings import Actions, by_row


class Places:
    """One machine's track, indexed by state and by transition. -1 in a track is no state."""

    def __init__(self, system: System, track: Ints, first: Bools, actions: Actions) -> None:
        ids = [None, *(state.id for state in system.states)]
        moved, state = changes(track), track + 1
        starts, lengths = runs(moved | first)
        spans = grouped(state[starts], np.column_stack([starts, starts + lengths]), len(ids))
        self._visits = dict(zip(ids, spans, strict=True))

        action, names = by_row(actions, actions.keys(), len(track))
        rows = np.flatnonzero((moved | (action > 0)) & ~first)
        kind = joint(state[rows - 1], action[rows], state[rows])
        self._made = {
            (ids[state[row - 1]], names[action[row]], ids[state[row]]): made
            for row, made in zip(rows[examples(kind)], grouped(kind, rows), strict=True)
        }

    def visits(self, state: State) -> Ints:
        """For each visit, its first row and the row after its last."""
        return self._visits[state.id]

    def made(self, transition: Transition) -> Ints:
        """For each time that the transition was made, the first row after it, twice."""
        rows = self._made.get((transition.source, transition.action, transition.target), ())
        return np.asarray(rows, int).repeat(2).reshape(-1, 2)


def part_track(whole: System, part: System, track: Ints) -> Ints:
    """A part's state in each row: the one whose values the state of the whole shares."""

    def place(state: State) -> int:
        shared = (
            number
            for number, own in enumerate(part.states)
            if own.values.items() <= state.values.items()
            and own.hidden.items() <= state.hidden.items()
        )
        return next(shared, -1)

    return np.array([place(state) for state in whole.states], np.int32).take(track)
