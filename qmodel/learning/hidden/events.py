"""A system's history as a list of events: each an input, and the visible state that followed."""

from dataclasses import dataclass

import numpy as np

from qmodel.arrays import Bools, Ints, changes, grouped, joint, previous
from qmodel.learning.transients import Stretches

TIME, LATE, START = 0, 1, 2
"""The inputs that are no action. Action n, from 1, is input START + n."""


@dataclass(frozen=True)
class Events:
    row: Ints
    input: Ints
    state: Ints

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, some: slice) -> "Events":
        return Events(self.row[some], self.input[some], self.state[some])

    @property
    def first(self) -> Bools:
        return np.asarray(self.input == START)

    @property
    def unmoved(self) -> Bools:
        return np.asarray(self.state == np.roll(self.state, 1))

    def before(self, labels: Ints) -> Ints:
        """The label of the event before each, from 1; 0 where an episode begins."""
        return previous(labels, self.first)

    @property
    def context(self) -> Ints:
        """What is plainly known of each event: the visible state that it left, and its input."""
        return joint(self.before(self.state), self.input)


def find_events(stretches: Stretches, state: Ints) -> Events:
    """The starts, actions and changes, and the times when a change that was due did not come."""
    at = np.flatnonzero(stretches.forced | changes(state))
    row, state, action = stretches.start[at], state[at], stretches.action[at]
    kind = np.where(stretches.first[at], START, np.where(action > 0, START + action, TIME))
    wait = np.diff(row, append=stretches.start[-1] + stretches.length[-1])
    timed = np.append(kind[1:] == TIME, False)
    waits = grouped(state[timed], wait[timed], int(state.max()) + 1)
    due = np.array([3 * int(np.median(some)) + 1 if len(some) else wait.max() for some in waits])
    stays = np.flatnonzero(wait > due[state])
    kind[stays[timed[stays]] + 1] = LATE
    return Events(
        np.insert(row, stays + 1, row[stays] + due[state[stays]]),
        np.insert(kind, stays + 1, TIME),
        np.insert(state, stays + 1, state[stays]),
    )
