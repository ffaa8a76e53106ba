"""Rows that a program gives one by one, as a trace."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qmodel.errors import QModelError
from qmodel.trace.trace import Trace


class Row(NamedTuple):
    values: dict[str, float | str | None]
    actions: tuple[str, ...]
    first: bool
    time: float
    origin: float | None


def as_trace(rows: Sequence[Row]) -> Trace:
    """A value that is None, empty or left out is missing."""
    names = dict.fromkeys(name for row in rows for name in row.values)
    columns, categories = [], {}
    for name in names:
        column = [row.values.get(name) for row in rows]
        if any(isinstance(value, str) for value in column):
            cells = [None if v in (None, "") or v != v else str(v) for v in column]
            categories[name] = texts = tuple(sorted(set(filter(None, cells))))
            column = [texts.index(cell) if cell else None for cell in cells]
        columns.append(column)
    try:
        table = np.array([[row.time for row in rows], *columns], float)
    except (TypeError, ValueError) as error:
        raise QModelError(f"A row has neither a number nor a text: {error}. Mend it.") from None
    table[np.isinf(table)] = np.nan
    actions: dict[str, list[int]] = {}
    for place, row in enumerate(rows):
        for action in set(filter(None, row.actions)):
            actions.setdefault(action, []).append(place)
    return Trace(
        table[0],
        dict(zip(names, table[1:], strict=True)),
        np.array([row.first for row in rows], bool),
        categories,
        {action: np.array(places) for action, places in actions.items()},
        origins={place: row.origin for place, row in enumerate(rows)},
    )
