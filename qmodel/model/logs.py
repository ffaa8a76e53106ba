"""Reading a log for a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from qmodel.errors import QModelError
from qmodel.model.model import Model
from qmodel.trace.trace import Trace

if TYPE_CHECKING:
    from qmodel.trace.rewriting import Original


def require_clock(model: Model, trace: Trace) -> None:
    if trace.time_unit != model.time_unit and len(trace) > 1:
        raise QModelError(
            "The log has no time column, and the model's durations are in seconds.\n"
            "Name the column with --time, or learn from a log without one."
        )


def read_for(
    model: Model,
    log: object,
    reading: Mapping[str, Any],
    also: Sequence[str] = (),
    originals: list[Original] | None = None,
) -> Trace:
    """The log, read as the one that the model was learned from was."""
    from qmodel.trace.read import read_log
    from qmodel.trace.recall import overridden

    needed, texts = model.columns()
    options, learned = overridden(model.reading, reading)
    keep = dict.fromkeys([*needed, *also])
    trace = read_log(
        log, options, keep=keep, categorical=texts, learned=learned, originals=originals
    )
    return trace.in_steps() if model.time_unit == "steps" else trace
