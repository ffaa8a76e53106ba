"""From logs to a Trace."""

from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import Any

import duckdb
import numpy as np

from qmodel.arrays import changes
from qmodel.trace.options import LogOptions, Names
from qmodel.trace.trace import JOIN, Trace


def _named(patterns: Names, names: list[str]) -> list[str]:
    patterns = patterns.split(",") if isinstance(patterns, str) else patterns
    return [n for n in names if any(n == p.strip() or fnmatchcase(n, p.strip()) for p in patterns)]


def read_log(
    sources: Any,
    options: LogOptions = LogOptions(),  # noqa: B008
    *,
    keep: Collection[str] = (),
    categorical: Collection[str] = (),
) -> Trace:
    """Read a path, a frame, a dict of arrays or a Trace."""
    if isinstance(sources, list | tuple):
        (sources,) = sources
    if isinstance(sources, Trace):
        return sources
    if isinstance(sources, dict):
        table = {n: np.asarray(v) for n, v in sources.items()}
    else:
        found = duckdb.read_csv(str(sources), auto_type_candidates=["DOUBLE", "TIMESTAMP"])
        table = {n.strip(): v for n, v in found.fetchnumpy().items()}
    names = list(table)
    size = len(table[names[0]])
    clock = options.time or next((n for n in names if "time" in n.lower()), None)
    time = table.pop(clock) if clock else np.arange(size, dtype=float)
    if time.dtype.kind == "M":
        time = (time - time[0]) / np.timedelta64(1, "s")
    elif time[0] > 1e14:
        time = (time - time[0]) / 1e6
    first = changes(table.pop(options.episode or "episode", np.zeros(size)))
    acting = _named(options.actions, names) + _named("action,action.*", names)
    variables, categories, actions = {}, {}, {}
    for name, values in table.items():
        if name in _named(options.ignore, names):
            continue
        if options.only and name not in acting + _named(options.only, names):
            continue
        if values.dtype.kind not in "OU":
            numbers = np.ma.filled(values.astype(float), np.nan)
            variables[name] = np.where(np.isfinite(numbers), numbers, np.nan)
            continue
        labels, codes = np.unique(np.ma.filled(values, "").astype(str), return_inverse=True)
        if name in acting:
            for action in sorted({a for label in labels for a in label.split(JOIN) if a}):
                has = np.array([action in label.split(JOIN) for label in labels])
                actions[action] = np.flatnonzero(has[codes])
        else:
            variables[name], categories[name] = codes.astype(float), tuple(map(str, labels))
    controls = frozenset(acting) & set(variables)
    return Trace(
        time.astype(float), variables, first, categories, actions, controls, "s" if clock else "steps"
    )
