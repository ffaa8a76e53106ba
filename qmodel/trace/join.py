"""Several traces as one, each beginning a new episode."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qmodel.arrays import Floats, Ints
from qmodel.errors import QModelError, quoted, some
from qmodel.trace.options import Reading
from qmodel.trace.table import check_size
from qmodel.trace.trace import Trace


def join(traces: Sequence[Trace], labels: Sequence[str]) -> Trace:
    """A variable that a trace lacks is missing in its rows. The labels are for messages."""
    if len(traces) == 1:
        return traces[0]
    names = list(dict.fromkeys(name for trace in traces for name in trace.variables))
    check_size(sum(map(len, traces)), len(names))
    notes: list[str] = []
    units: dict[str, str] = {}
    actions: dict[str, list[Ints]] = {}
    endings: dict[int, str] = {}
    files: dict[int, str] = {}
    origins: dict[int, float | None] = {}
    told, start = any(trace.endings is not None for trace in traces), 0
    for trace, label in zip(traces, labels, strict=True):
        if trace.time_unit != traces[0].time_unit:
            raise QModelError(
                f"Only one of {labels[0]} and {label} has a time column.\n"
                "Name it with --time, or leave it out with --ignore to count rows."
            )
        if traces[0].variables.keys().isdisjoint(trace.variables):
            raise QModelError(f"{labels[0]} and {label} share no variable. Read them one by one.")
        for name, unit in trace.units.items():
            if units.setdefault(name, unit) != unit:
                raise QModelError(
                    f"{label}: {quoted(name)} is in {quoted(unit)}, and in {quoted(units[name])} "
                    "in an earlier log. Give it one unit, or leave it out with --ignore."
                )
        lacking = [name for name in names if name not in trace.variables]
        notes += [note + f"; has no {some(lacking)}" * bool(lacking) for note in trace.notes]
        for action, rows in trace.actions.items():
            actions.setdefault(action, []).append(rows + start)
        files |= {row + start: name for row, name in trace.files.items()}
        origins |= {row + start: at for row, at in ({0: None} | trace.origins).items()}
        if told:
            endings |= {row + start: how for row, how in trace.possible_endings().items()}
        start += len(trace)
    categories = {
        name: tuple(sorted({text for trace in traces for text in trace.categories.get(name, ())}))
        for name in names
        if any(name in trace.categories for trace in traces)
    }
    variables = {}
    for name in names:
        parts = zip(traces, labels, strict=True)
        variables[name] = np.concatenate([_values(*part, name, categories) for part in parts])
    return Trace(
        time=np.concatenate([trace.time for trace in traces]),
        variables=variables,
        first=np.concatenate([trace.first for trace in traces]),
        categories=categories,
        actions={action: np.concatenate(actions[action]) for action in sorted(actions)},
        controls=frozenset().union(*(trace.controls for trace in traces)),
        time_unit=traces[0].time_unit,
        notes=tuple(notes),
        units=units,
        reading=_reading([trace.reading for trace in traces]),
        endings=endings if told else None,
        files=files,
        origins=origins,
    )


def _reading(readings: Sequence[Reading]) -> Reading:
    """The first log's, with what only the others showed."""
    return replace(
        readings[0],
        dates=next((each.dates for each in readings if each.dates), None),
        text=max((each.text for each in readings), key=len),
        shared_actions=sorted({word for each in readings for word in each.shared_actions}),
    )


def recoded(codes: Floats, old: Sequence[str], new: Sequence[str]) -> Floats:
    """Places among the `old` categories, as places among the `new`."""
    place = {text: at for at, text in enumerate(new)}
    places = np.array([*(place[text] for text in old), np.nan])
    return places[np.nan_to_num(codes, nan=len(old)).astype(np.intp)]


def _values(trace: Trace, label: str, name: str, categories: dict[str, tuple[str, ...]]) -> Floats:
    if name not in trace.variables:
        return np.full(len(trace), np.nan)
    values = trace.variables[name]
    if name in trace.categories:
        return recoded(values, trace.categories[name], categories[name])
    if name in categories and not np.isnan(values).all():
        raise QModelError(
            f"{label}: {quoted(name)} holds numbers or booleans here, and text in another log.\n"
            f"Say --text {quoted(name)} for categories, or --missing for words that mean no value."
        )
    return values
