"""Reading a log as a model's log was read.

What the user says now comes first, then what the new log shows for itself, and then the model.
"""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from qmodel.errors import QModelError, quoted
from qmodel.trace.options import LogOptions, Reading
from qmodel.trace.table import Table

_ALWAYS = ("missing", "sort", "header", "decimal")
"""The options that a log cannot rule out. The others are weighed where they are used."""


def overridden(learned: Reading, given: Mapping[str, Any]) -> tuple[LogOptions, Reading]:
    """The given options, and the model's without those. An empty one just cancels the model's."""
    defaults: dict[str, Any] = {field.name: field.default for field in fields(LogOptions)}
    given = {name: value for name, value in given.items() if value is not None}
    options = {name: getattr(learned, name) for name in _ALWAYS if name not in given}
    options |= {name: value for name, value in given.items() if value != ""}
    return LogOptions(**options), replace(learned, **{name: defaults[name] for name in given})


def with_roles(options: LogOptions, table: Table) -> LogOptions:
    """The options, and the roles that the model gave to those of its columns that are here."""
    learned, recalled = table.learned, dict[str, Any]()
    for option in ("actions", "only", "ignore", "text"):
        if not getattr(options, option):
            found = table.matching(getattr(learned, option))
            recalled[option] = [pattern for pattern, columns in found.items() if columns]
    others = [options.time or (), options.episode or (), options.ignore, options.actions]
    taken = [c for names in others for found in table.matching(names).values() for c in found]
    for role in ("time", "episode"):
        name = getattr(learned, role)
        if name and not getattr(options, role) and set(table.named(name)) - set(taken):
            recalled[role] = name
    return replace(options, **recalled)


def require_units(units: Mapping[str, str], learned: Reading) -> None:
    """A variable for which either log gives no unit is taken on trust."""
    for name, unit in units.items():
        if (known := learned.units.get(name, unit)) != unit:
            raise QModelError(
                f"{quoted(name)} is in {quoted(unit)} in this log, and in {quoted(known)} in the "
                f"model.\nGive it in {quoted(known)}, or learn a model from logs in {quoted(unit)}."
            )
