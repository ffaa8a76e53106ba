"""Bringing a model of an earlier format up to the present one."""

from dataclasses import replace

import msgspec
import numpy as np
from msgspec import Struct

from qmodel.model.flow import Factor, Flow, Term
from qmodel.model.model import FORMAT, Mode, Model
from qmodel.model.stepwise import Table, add_flows, add_table, tell_apart
from qmodel.perception.space import Categories, Condition, Interval
from qmodel.trace.trace import ACTION


class _Table(Struct, tag="table"):
    variables: list[str]
    actions: list[str]
    points: list[list[float]]
    moves: list[tuple[int, int, int, int]]
    ends: list[int]


class _Cells(Struct):
    cuts: list[tuple[int, int, float]]
    """(cell, variable, threshold). Cut n, from 1, makes cell n of the part above the threshold."""
    weights: list[list[list[float]]]
    """For each cell, the matrix that takes a row's terms to its outcomes."""


class _Flow(Struct, tag="flow"):
    """Its cells hold values that are scaled to -1 at `low` and 1 at `high`."""

    variables: list[str]
    actions: list[str]
    low: list[float]
    high: list[float]
    change: _Cells
    """In a step. Its terms are the values, then 1 for the action taken and 0 for each other."""
    ending: _Cells
    """The share of the rows in each cell that ended their episode."""


class _Format1(Struct):
    fine: _Table | _Flow | None = None
    """What it kept beside its systems, for steering."""


def migrate(model: Model, text: str) -> None:
    """Format 1 lacks modes and the typed names, and has flows only where it was to steer."""
    if model.format == 1:
        _add_modes(model)
        model.parse_names()
        try:
            match msgspec.json.decode(text, type=_Format1).fine:
                case _Table() as table:
                    _add_table(model, table)
                case _Flow() as flow:
                    _add_flows(model, flow)
        except (IndexError, OverflowError) as error:
            raise ValueError("the parts of `fine` do not match") from error
    model.format = FORMAT


def _add_modes(model: Model) -> None:
    for system in model.systems:
        modes: dict[object, str] = {}
        for state in system.states:
            motion = [
                quality and (quality.trend if model.senses[name].window else quality.region)
                for name, quality in state.values.items()
            ]
            state.mode = modes.setdefault((*motion, *state.hidden.values()), f"m{state.id}")
        system.modes = [Mode(id=id_) for id_ in modes.values()]


def _add_table(model: Model, old: _Table) -> None:
    moves, ends = np.array(old.moves, int), np.zeros(len(old.points), bool)
    ends[old.ends] = True
    left, reached = np.zeros((2, len(ends)), int)
    np.add.at(left, moves[:, 0], moves[:, 3])
    np.add.at(reached, moves[:, 2], moves[:, 3])
    starts = np.maximum(left - reached, 0)  # It does not say, but so many are certain.
    table = Table(old.variables, old.actions, np.array(old.points), moves, ends, starts)
    if not any(tell_apart([system], table) for system in model.systems):
        add_table(model, table)


def _add_flows(model: Model, old: _Flow) -> None:
    """Each cell's linear map becomes terms that count only within it."""
    size, ranges = len(old.variables), list(zip(old.low, old.high, strict=True))
    if not all(low < high for low, high in ranges):
        raise ValueError("a range of `fine` is empty")
    middle, half = np.add(old.high, old.low) / 2, np.subtract(old.high, old.low) / 2
    factors = [(Factor(name),) for name in old.variables]
    tests = [Condition(ACTION, Categories((action,), action)) for action in old.actions]
    terms: list[list[Term]] = [[] for _ in old.variables]
    for cell, matrix in zip(_boxes(old, old.change), old.change.weights, strict=True):
        rates = np.array(matrix) * half / model.step
        slopes = rates[:size] / half[:, None]
        offsets = rates[size:] - middle @ slopes
        for own, slope, offset in zip(terms, slopes.T.tolist(), offsets.T.tolist(), strict=True):
            own += (Term(w, factor, cell) for w, factor in zip(slope, factors, strict=True))
            own += (Term(w, (), (*cell, test)) for w, test in zip(offset, tests, strict=True))
    flows = zip(old.variables, terms, ranges, strict=True)
    add_flows(
        model, {n: Flow(1, tuple(own), 1.0, within=ends) for n, own, ends in flows}, old.actions
    )
    shares = zip(_boxes(old, old.ending), old.ending.weights, strict=True)
    model.endings = [cell for cell, share in shares if share[0][0] > 0.5]


def _boxes(old: _Flow, cells: _Cells) -> list[tuple[Condition, ...]]:
    boxes: list[dict[str, Interval]] = [{}]
    for cell, at, scaled in cells.cuts:
        name, box = old.variables[at], boxes[cell]
        cut = old.low[at] + (scaled + 1) / 2 * (old.high[at] - old.low[at])
        boxes.append(box | {name: replace(box.get(name, Interval()), low=cut)})
        box[name] = replace(box.get(name, Interval()), high=cut, high_closed=True)
    return [tuple(Condition(*test) for test in box.items()) for box in boxes]
