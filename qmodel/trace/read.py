"""From logs to a Trace."""

import os
from collections.abc import Collection
from dataclasses import replace

from qmodel.errors import QModelError, quoted, some
from qmodel.trace.join import join
from qmodel.trace.options import LogOptions, Reading
from qmodel.trace.recall import require_units, with_roles
from qmodel.trace.rewriting import Original
from qmodel.trace.roles import Wanted, to_trace
from qmodel.trace.sources import open_table
from qmodel.trace.trace import Trace

__all__ = ["LogOptions", "read_log"]


def read_log(
    sources: object,
    options: LogOptions = LogOptions(),  # noqa: B008 - frozen
    *,
    keep: Collection[str] = (),
    categorical: Collection[str] = (),
    learned: Reading = Reading(),  # noqa: B008 - frozen
    originals: list[Original] | None = None,
) -> Trace:
    """Read a path, a pandas or polars frame, a dict of arrays or a Trace, or a list of these.

    Each source begins a new episode, and a Trace is taken as it is. To follow a log with a model,
    name the model's variables in `keep`: they must be there, and stay even if they look like
    row numbers or clocks. Those in `categorical` are read as text even if they look like numbers.
    `learned` is how the model's own log was read. Each log, as it stood, is added to `originals`.
    """
    several = list(sources) if isinstance(sources, list | tuple) else [sources]
    if not several:
        raise QModelError("There is no log to read. Give at least one.")
    wanted = Wanted(keep, categorical, {})
    traces, labels, headings = [], [], []
    for place, source in enumerate(several, 1):
        label = f"log {place}" if len(several) > 1 else "log"
        if isinstance(source, str | os.PathLike):
            label = os.fsdecode(source)
            label = label if label.isprintable() else repr(label)
        try:
            if isinstance(source, Trace):
                trace = source
            else:
                with open_table(source, options, learned) as table:
                    trace = to_trace(table, with_roles(options, table), wanted)
                    headings += [column.heading for column in table.columns]
                    if originals is not None:
                        originals.append(Original.of_table(table, trace))
                trace = replace(trace, notes=(f"{label}: {trace.notes[0]}",), files={0: label})
            require_units(trace.units, learned)
        except QModelError as error:
            raise QModelError(f"{label}: {error}") from error
        traces.append(trace)
        labels.append(label)
    for (option, pattern), unmatched in wanted.unmatched.items():
        if unmatched:
            columns = some(list(dict.fromkeys(headings)))
            raise QModelError(f"--{option}: no column matches {quoted(pattern)}. Try {columns}.")
    trace = join(traces, labels)
    if lacking := [name for name in keep if name not in trace.variables]:
        header = f" (read with --header {learned.header})" if learned.header else ""
        raise QModelError(
            f"The log lacks {some(lacking)}, which the model needs.\n"
            f"Give a log like the one it was learned from{header}. "
            f"This has {some(list(trace.variables))}."
        )
    if not trace.variables:
        raise QModelError(
            f"There is no variable to learn from. Name the variables with --only.\n{trace.notes[0]}"
            if trace.notes
            else "The trace has no variable to learn from."
        )
    return trace
