"""A system's history as a list of events: each an input, and the visible state that followed."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from qmodel.arrays import Bools, Ints, changes, grouped, joint, previous
from qmodel.learning.transients import Stretches

TIME, LATE, START = 0, 1, 2
"""The inputs that are no action. Action n, from 1, is input START + n."""
STATE_BITS = 12.0
"""The price of a state that is not seen, being the best of thousands that could be made up."""
_OVERDUE = 3
"""So many times the median wait, a change that has not come is an event of its own."""


@dataclass(frozen=True)
class Events:
    row: Ints
    input: Ints
    state: Ints
    mode: Ints
    given: Ints
    """What other variables and guards tell of it."""

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, some: slice) -> "Events":
        return Events(*(getattr(self, column.name)[some] for column in fields(self)))

    @property
    def first(self) -> Bools:
        return np.asarray(self.input == START)

    @property
    def unmoved(self) -> Bools:
        return np.asarray(self.state == np.roll(self.state, 1))

    @cached_property
    def outcome(self) -> Ints:
        """The state; but of time passing only the mode, as a zone's end is nothing hidden."""
        return np.where(self.input > START, self.state, self.mode)

    def before(self, labels: Ints) -> Ints:
        """The label of the event before each, from 1; 0 where an episode begins."""
        return previous(labels, self.first)

    @cached_property
    def context(self) -> Ints:
        """All that is known of each event beforehand."""
        return joint(self.before(self.state), self.input, self.given)


def find_events(stretches: Stretches, state: Ints, mode: Ints) -> Events:
    """The starts, actions and changes, and the times when a change that was due did not come."""
    at = np.flatnonzero(stretches.forced | changes(state))
    row, action = stretches.start[at], stretches.action[at]
    kind = np.where(stretches.first[at], START, np.where(action > 0, START + action, TIME))
    wait = np.diff(row, append=stretches.start[-1] + stretches.length[-1])
    timed = np.append(kind[1:] == TIME, False)
    waits = grouped(state[at[timed]], wait[timed], int(state.max()) + 1)
    due = np.array([_OVERDUE * int(np.median(w)) + 1 if len(w) else wait.max() for w in waits])
    stays = np.flatnonzero(wait > due[state[at]])
    kind[stays[timed[stays]] + 1] = LATE
    row = np.insert(row, stays + 1, row[stays] + due[state[at[stays]]])
    kind, at = np.insert(kind, stays + 1, TIME), np.insert(at, stays + 1, at[stays])
    return Events(row, kind, state[at], mode[at], 0 * row)
