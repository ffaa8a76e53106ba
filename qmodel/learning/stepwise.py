"""Learning what each action does in one step, in a world that takes an action at every step."""

import numpy as np

from qmodel.arrays import Bools, Ints, examples, filled, joint, runs
from qmodel.learning.assembly import Learned
from qmodel.learning.single_steps import Fitter, covering
from qmodel.model.dynamics import Dynamics, Guard
from qmodel.model.flow import Flow
from qmodel.model.stepwise import NEARLY_ALL, Table, add_flows, add_table, tell_apart
from qmodel.regions.noise import spaced
from qmodel.trace.trace import ENDED, TERMINATED, Trace

MOST_VARIABLES = 16
MOST_ACTIONS = 32
MOST_POINTS = 3000
RECURRING = 5
"""The rows that each point must have on average, for values to recur."""
ROWS = 20_000
"""The most steps to which flows are fitted."""
ONWARD = 0.5, 1, 2
"""Nothing is ever seen beyond an ending, so each is taken to go on for these numbers of steps."""


class Steps:
    """The rows that one action led to, from a row whose values are known too."""

    def __init__(self, trace: Trace) -> None:
        self.trace, self.variables, self.actions = trace, [*trace.variables], [*trace.actions]
        values = np.column_stack(list(trace.variables.values())).astype(float)
        self.action, taken = np.zeros((2, len(trace)), int)
        for number, at in enumerate(trace.actions.values()):
            self.action[at] = number
            taken[at] += 1
        known = np.isfinite(values).all(1)
        self.rows = np.flatnonzero((taken == 1) & ~trace.first & known & np.roll(known, 1))
        self.values, self.ended = filled(values, known), _terminal(trace)
        levels = (np.unique(column, return_inverse=True)[1] for column in self.values.T)
        self.point = joint(*levels, self.ended)

    @classmethod
    def of(cls, trace: Trace) -> "Steps | None":
        """None unless nearly every row has one action, and the variables are a few numbers."""
        done = sum(map(len, trace.actions.values()))
        if done < max(1, NEARLY_ALL * np.count_nonzero(~trace.first)) or trace.categories:
            return None
        if not 0 < len(trace.variables) <= MOST_VARIABLES or len(trace.actions) > MOST_ACTIONS:
            return None
        return steps if len((steps := cls(trace)).rows) else None

    def table(self, whole: bool = True) -> Table | None:
        """None unless the values recur. With `whole`, whole numbers are trusted to do so."""
        point, rows = self.point, self.rows
        sure = whole and not (self.values % 1).any()
        if point.max() >= (MOST_POINTS if sure else min(MOST_POINTS, len(rows) / RECURRING)):
            return None
        moves, _ = counted(point[rows - 1], self.action[rows], point[rows])
        at, starts = examples(point), np.bincount(point, self.trace.first).astype(int)
        return Table(self.variables, self.actions, self.values[at], moves, self.ended[at], starts)

    def flows(self) -> tuple[dict[str, Flow], list[Guard], dict[str, str]]:
        """Each variable's, the guards that end an episode, and the variables that these derive."""
        rows, values, flows = self.rows[spaced(len(self.rows), ROWS)], self.values, {}
        fitter = Fitter(self.variables, values[rows - 1], self.actions, self.action[rows])
        for name, column in zip(self.variables, values.T, strict=True):
            low, high = float(column.min()), float(column.max())
            rates = (column[rows] - column[rows - 1]) / self.trace.step
            flows[name] = fitter.flow(rates, (low, high if low < high else low + abs(low) + 1))
        last = self.rows[self.ended[self.rows]]
        beyond = [values[last] + steps * (values[last] - values[last - 1]) for steps in ONWARD]
        table = np.vstack([values[self.rows], *beyond])
        ended = np.append(self.ended[self.rows], np.ones(len(table) - len(self.rows), bool))
        endings = [when for when, _ in covering(self.variables, table, ended, fitter.derived)]
        return flows, endings, fitter.derived

    def dynamics(self) -> Dynamics:
        return Dynamics(*self.flows(), self.actions, self.trace.step)


def with_steps(learned: Learned, trace: Trace, keep: bool = False) -> Learned:
    """The model, able to steer. With `keep`, a machine that is too coarse for that stays too."""
    (model, states), recorded = learned, trace.endings is not None
    if not (steps := Steps.of(trace)):
        return learned
    if table := steps.table(whole=recorded):
        # Separate machines may not know what one needs of another, and a live world will test them.
        rivals = [[system] for system in model.systems] if recorded else [model.systems]
        if any(tell_apart(systems, table) for systems in rivals):
            return learned
        if not keep:
            model.systems, model.senses, model.start, states = [], {}, {}, {}
        return Learned(model, states | {add_table(model, table).name: steps.point})
    if recorded or not any(each.actions for system in model.systems for each in system.hidden):
        flows, model.endings, derived = steps.flows()
        add_flows(model, flows, steps.actions)
        model.derived = model.derived | derived
    return Learned(model, {s.name: states.get(s.name, 0 * steps.point) for s in model.systems})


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
