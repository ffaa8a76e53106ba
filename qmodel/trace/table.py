"""A log's columns, before they are given a meaning."""

from collections import Counter
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from duckdb import DuckDBPyConnection
from numpy.typing import NDArray

from qmodel.arrays import Floats, Ints
from qmodel.errors import QModelError, quoted
from qmodel.trace.names import split_unit
from qmodel.trace.options import Names, Reading, listed
from qmodel.trace.spelling import is_marked, tidy, unmarked

MAX_ROWS = 20_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 250_000_000
TRIMMED = "replace(trim(cell, ' \t\r\n\xa0'), '−', '-')"
"""SQL for a cell without the spaces around it, and with a plain minus sign."""


def check_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise QModelError(f"It has more than {MAX_COLUMNS:,} columns. Export fewer of them.")
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise QModelError(
            f"It has more than {MAX_ROWS:,} rows or {MAX_CELLS:,} cells. Use a part of it."
        )


def literal(*texts: str) -> str:
    """Texts as SQL strings, joined by commas."""
    return ", ".join("'" + text.replace("'", "''").replace("\0", "") + "'" for text in texts)


def by_line(db: DuckDBPyConnection, expression: str, source: str) -> NDArray[Any]:
    """An expression's value in each row of a source, in the order of its column `line`.

    DuckDB promises no order unless it sorts. Mostly the rows are in order, which is quicker to see.
    """
    query = f"select line::integer as line, {expression} as value from ({source})"
    found = db.execute(query).fetchnumpy()
    lines, values = np.asarray(found["line"]), np.asanyarray(found["value"])
    return values if (lines[1:] > lines[:-1]).all() else values[np.argsort(lines, kind="stable")]


@dataclass(frozen=True)
class Cells:
    """A column of text, which stays in DuckDB because Python's strings are slow and large."""

    db: DuckDBPyConnection
    source: str
    """A query for the columns `line` and `cell`."""

    def query(self, sql: str) -> DuckDBPyConnection:
        """Run a query on the table `cells`."""
        return self.db.execute(f"with cells as not materialized ({self.source}) {sql}")

    def fetch(self, expression: str) -> NDArray[Any]:
        """An expression's value in each row."""
        return np.asarray(by_line(self.db, expression, self.source))

    def mapped(self, expression: str) -> "Cells":
        return Cells(self.db, f"select line, {expression} as cell from ({self.source})")

    def trimmed(self) -> "Cells":
        return self.mapped(TRIMMED)

    def coded(self) -> tuple[list[str], Ints]:
        """The distinct texts, and each row's place among them."""
        distinct = f"select distinct cell from ({self.source})"
        self.db.execute(f"drop type if exists label; create type label as enum ({distinct})")
        [(labels,)] = self.db.execute("select enum_range(null::label)").fetchall()
        return labels, self.fetch("enum_code(cell::label)::integer")


@dataclass(eq=False)
class Column:
    heading: str
    """As it stands in the file."""
    data: Cells | NDArray[Any]
    """Text, or numbers that came as numbers."""
    unit: str = ""
    name: str = ""
    """The variable's name, which the table gives."""

    def __post_init__(self) -> None:
        if isinstance(self.data, np.ma.MaskedArray):
            self.data = np.where(self.data.mask, np.nan, self.data.data)

    @property
    def marked(self) -> bool:
        """Whether the heading says that this is a variable, whatever its name suggests."""
        return is_marked(self.heading)


@dataclass(eq=False)
class Table:
    columns: list[Column]
    lines: Ints
    """Each row's number, as its user counts."""
    notes: list[str]
    """What to tell the user about how it was read."""
    comma: bool = False
    """Whether its numbers have decimal commas."""
    left_out: dict[str, list[str]] = field(default_factory=dict)
    """The columns that are not variables, under the reason why."""
    learned: Reading = field(default_factory=Reading)
    """How the log of the model that will follow this one was read."""
    dates: str | None = None
    """The order of day and month, once the time column has shown it."""
    origin: Floats | float | None = None
    """What to add to each row's time to get the date that it shows, in seconds since 1970."""
    order: Ints | slice = field(default_factory=lambda: slice(None))
    """Its row for each row of the trace, once that is made."""

    def __post_init__(self) -> None:
        if not len(self.lines) or not self.columns:
            raise QModelError("It has no rows of data. Give a log with a row for each snapshot.")
        check_size(len(self.lines), len(self.columns))
        for place, column in enumerate(self.columns, 1):
            column.heading = tidy(column.heading) or f"column{place}"
        short = Counter(split_unit(column.heading)[0] for column in self.columns)
        taken: set[str] = set()
        for column in sorted(self.columns, key=lambda column: not column.marked):
            name, unit = (unmarked(column.heading), "")
            if not column.marked:
                name, unit = split_unit(name)
                name = name if short[name] == 1 else column.heading
            column.name, column.unit, copy = name, unit or column.unit, 1
            while column.name in taken or (copy > 1 and column.name in short):
                copy += 1
                column.name = f"{name}_{copy}"
            if copy > 1:
                self.notes.append(f"another {quoted(name)} is called {quoted(column.name)}")
            taken.add(column.name)

    def named(self, name: str) -> list[Column]:
        """The column of this name, with or without its unit; failing that, in any letter case."""
        name = tidy(name)
        exact = [c for c in self.columns if name in (c.name, c.heading)]
        return exact or [c for c in self.columns if name.lower() == c.name.lower()]

    def matching(self, patterns: Names) -> dict[str, list[Column]]:
        """The columns that each name or glob stands for. A name may itself have commas."""
        items, found = listed(patterns), {}
        by_parts = {tuple(listed(text)): c for c in self.columns for text in (c.name, c.heading)}
        while items:
            size = next((n for n in range(len(items), 1, -1) if tuple(items[:n]) in by_parts), 1)
            found[",".join(items[:size])] = (
                [by_parts[tuple(items[:size])]]
                if size > 1
                else self.named(items[0]) or self._globbed(items[0])
            )
            del items[:size]
        return found

    def _globbed(self, glob: str) -> list[Column]:
        return [c for c in self.columns if any(fnmatchcase(n, glob) for n in (c.name, c.heading))]

    def leave_out(self, column: Column, reason: str) -> None:
        self.left_out.setdefault(reason, []).append(column.name)


def fault(column: Column, line: int, cause: str, cure: str) -> QModelError:
    return QModelError(f"Column {quoted(column.heading)}, row {line}: {cause}.\n{cure}.")
