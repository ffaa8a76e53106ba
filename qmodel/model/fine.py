"""What each action does in one step, in a world that takes an action at every step.

A machine that a person can read is too coarse to steer there, so the model carries this beside it.
"""

import numpy as np
from msgspec import Struct

from qmodel.arrays import Bools, Floats, Ints, examples, joint, runs
from qmodel.model.cells import Cells, fit_cells
from qmodel.trace.trace import ENDED, TERMINATED, Trace

MOST_VARIABLES = 16
MOST_ACTIONS = 32
MOST_POINTS = 3000
MOST_ROWS = 100_000
_WEIGHTS = 8000
"""The most numbers that the cells may put in model.json."""


class Table(Struct, tag="table"):
    """For variables that keep coming back to the same values: every step, counted."""

    variables: list[str]
    actions: list[str]
    points: list[list[float]]
    moves: list[tuple[int, int, int, int]]
    """(point, action, next point, count)."""
    ends: list[int]
    """The points that end an episode. One that does not always do so is listed twice."""

    def __post_init__(self) -> None:
        places, actions = range(len(self.points)), range(len(self.actions))
        _require(bool(self.variables and self.moves) and all(end in places for end in self.ends))
        _require(all(len(point) == len(self.variables) for point in self.points))
        _require(
            all(s in places and a in actions and t in places and n > 0 for s, a, t, n in self.moves)
        )


class Flow(Struct, tag="flow"):
    """For quantities: how far a step moves them, and where an episode ends."""

    variables: list[str]
    actions: list[str]
    low: list[float]
    high: list[float]
    """The least and the greatest values seen."""
    change: Cells
    """Its terms are the scaled values, then 1 for the action taken and 0 for each other."""
    ending: Cells
    """The share of the rows in each cell that ended their episode."""

    def __post_init__(self) -> None:
        size = len(self.variables)
        _require(bool(self.actions) and 0 < size == len(self.low) == len(self.high))
        _require(all(low < high for low, high in zip(self.low, self.high, strict=True)))
        _require(self.change.fits(size, size + len(self.actions), size))
        _require(self.ending.fits(size, 1, 1))

    def scaled(self, values: Floats) -> Floats:
        """The points that the cells hold: -1 at `low` and 1 at `high`."""
        return _scaled(values, np.array(self.low), np.array(self.high))

    def measured(self, points: Floats) -> Floats:
        return np.asarray(self.low + (points + 1) / 2 * np.subtract(self.high, self.low))

    def after(self, points: Floats, actions: Ints) -> Floats:
        """Where each point's action takes it. Little is known beyond the values seen."""
        moved = self.change.predict(points, _terms(points, actions, len(self.actions)))
        return np.clip(points + moved, -1.2, 1.2)

    def ends(self, points: Floats) -> Bools:
        return self.ending.predict(points, np.ones((len(points), 1)))[:, 0] > 0.5


Fine = Table | Flow


def learn_fine(trace: Trace) -> Fine | None:
    """None unless nearly every row has one action, and the variables are a few numbers."""
    done = sum(map(len, trace.actions.values()))
    if done < max(1, 0.9 * np.count_nonzero(~trace.first)) or trace.categories:
        return None
    if not 0 < len(trace.variables) <= MOST_VARIABLES or len(trace.actions) > MOST_ACTIONS:
        return None
    ended = _terminal(trace)[-MOST_ROWS:]
    trace = trace.rows(max(0, len(trace) - MOST_ROWS), len(trace))
    names, actions = list(trace.variables), list(trace.actions)
    values = np.column_stack(list(trace.variables.values())).astype(float)
    action, taken = np.zeros((2, len(trace)), int)
    for number, at in enumerate(trace.actions.values()):
        action[at] = number
        taken[at] += 1
    known = np.isfinite(values).all(1)
    rows = np.flatnonzero((taken == 1) & ~trace.first & known & np.roll(known, 1))
    if not len(rows):
        return None
    values[~known] = values[rows[0]]

    levels = [np.unique(column, return_inverse=True)[1] for column in values.T]
    point = joint(*levels, ended)
    whole = not (values % 1).any()
    if point.max() < (MOST_POINTS if whole else min(MOST_POINTS, len(rows) / 5)):
        moves = list(map(tuple, counted(point[rows - 1], action[rows], point[rows])[0].tolist()))
        points = examples(point)
        ends = np.flatnonzero(ended[points]).tolist()
        return Table(names, actions, values[points].tolist(), moves, ends)

    low, high = values.min(0), values.max(0)
    high = np.where(low < high, high, low + np.abs(low) + 1)
    before, after = (_scaled(values[at], low, high) for at in (rows - 1, rows))
    terms = _terms(before, action[rows], len(actions))
    change = fit_cells(before, terms, after - before, _WEIGHTS // terms.shape[1] // len(names))
    # Nothing is ever seen beyond an ending, so each is taken to go on for a few steps.
    last = ended[rows]
    places = np.vstack([after, *(after[last] + n * (after - before)[last] for n in (0.5, 1, 2))])
    ends = np.append(last, np.ones(3 * last.sum()))
    ending = fit_cells(places, np.ones((len(places), 1)), ends[:, None], 100)
    return Flow(names, actions, low.tolist(), high.tolist(), change, ending)


def counted(source: Ints, action: Ints, target: Ints) -> tuple[Ints, Ints]:
    """The distinct moves as rows (source, action, target, count), and which each step made."""
    move = joint(source, action, target)
    at = examples(move)
    return np.column_stack([source[at], action[at], target[at], np.bincount(move)]), move


def _terminal(trace: Trace) -> Bools:
    """The rows whose values ended an episode.

    Where the cause is not told, an episode as long as the longest is taken to have run out of time.
    """
    lengths = runs(trace.first)[1]
    early = (lengths < lengths.max())[trace.episode]
    terminal = np.zeros(len(trace), bool)
    for row, how in trace.possible_endings().items():
        terminal[row] = how == TERMINATED or (how == ENDED and early[row])
    return terminal


def _scaled(values: Floats, low: Floats, high: Floats) -> Floats:
    return np.asarray(2 * (values - low) / (high - low) - 1)


def _terms(points: Floats, actions: Ints, choices: int) -> Floats:
    return np.hstack([points, np.eye(choices)[actions]])


def _require(whole: bool) -> None:
    if not whole:
        raise ValueError("the parts of the fine model do not match")
