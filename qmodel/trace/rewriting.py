"""A log written again: its own headings, rows and cells, with new values in its variables."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qmodel.arrays import Ints
from qmodel.errors import QModelError
from qmodel.trace.options import LogOptions
from qmodel.trace.table import Cells, Column, Table
from qmodel.trace.trace import ACTION, JOIN, Trace
from qmodel.trace.values import Numbers, interpret

_EXACT = 2**53
"""A float holds every whole number below this."""


class Columns(dict[str, NDArray[Any]]):
    """A log's columns by their headings."""

    notes: tuple[str, ...] = ()

    def for_writing(self) -> dict[str, NDArray[Any]]:
        """With no decimal point in a column of whole numbers."""
        return {name: c.astype(np.int64) if _is_whole(c) else c for name, c in self.items()}


class Original(NamedTuple):
    """A log as it stood, before its rows were put in order and its columns given roles."""

    cells: dict[str, NDArray[Any]]
    headings: dict[str, str]
    """By the name of each variable."""
    order: Ints | slice
    """Its row for each of the trace's."""

    @classmethod
    def of_table(cls, table: Table, trace: Trace) -> "Original":
        cells, headings = {}, {}
        for column in table.columns:
            heading = column.name if column.heading in cells else column.heading
            cells[heading] = _cells(column, table, trace)
            headings[column.name] = heading
        return cls(cells, headings, table.order)

    @classmethod
    def of_trace(cls, trace: Trace) -> "Original":
        done = np.full(len(trace), "", object)
        for action, rows in trace.actions.items():
            done[rows] = [JOIN.join(filter(None, [other, action])) for other in done[rows]]
        cells: dict[str, NDArray[Any]] = {"time": trace.time} if trace.time_unit == "s" else {}
        cells |= {"episode": trace.episode, ACTION: done} | trace.variables
        return cls(cells, {name: name for name in trace.variables}, slice(None))

    def with_values(self, trace: Trace) -> Columns:
        columns = Columns(self.cells)
        for name, values in trace.variables.items():
            cells = self.cells[self.headings[name]]
            if name in trace.categories:
                texts = np.array([*trace.categories[name], ""], object)
                values = texts[np.nan_to_num(values, nan=-1).astype(int)]
            if len(cells) == len(values):
                cells = np.empty_like(values)
            else:  # A row with no time keeps what it had.
                cells = cells.astype(object if name in trace.categories else float)
            cells[self.order] = values
            columns[self.headings[name]] = cells
        columns.notes = trace.notes
        return columns


def _is_whole(cells: NDArray[Any]) -> bool:
    return cells.dtype.kind == "f" and bool(
        ((abs(cells) < _EXACT) & (cells == cells.round())).all()
    )


def _cells(column: Column, table: Table, trace: Trace) -> NDArray[Any]:
    """Numbers where they say all that the text does, and else the text."""
    if not isinstance(column.data, Cells):
        return column.data.copy()
    options: LogOptions = trace.reading
    measured = column.name in trace.variables and column.name not in trace.categories
    if measured and isinstance(content := interpret(column, table, options), Numbers):
        return content.values
    texts = column.data.fetch("cell").astype(object)
    if column.data.fetch("cell similar to '0[0-9].*'").any():  # A code, such as 007.
        return texts
    with suppress(ValueError, OverflowError):
        wholes = texts.astype(np.int64)
        return wholes if (wholes.astype(str).astype(object) == texts).all() else texts
    with suppress(QModelError):
        unit, content = column.unit, interpret(column, table, LogOptions(decimal=options.decimal))
        if isinstance(content, Numbers) and not content.boolean and column.unit == unit:
            size = np.abs(content.values[np.isfinite(content.values)])
            return content.values if len(size) and size.max() < _EXACT else texts
    return texts
