"""What a user can say outright about a log."""

# ruff: noqa: RUF009 - `_option` is `field`

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

Names = str | Sequence[str]
"""Names or globs, as a list or joined by commas."""


def _option(default: object, text: str) -> Any:
    return field(default=default, metadata={"help": text})


@dataclass(frozen=True)
class LogOptions:
    """How to read a log. Each field is one option of the command line."""

    time: str | None = _option(None, "the time column")
    episode: str | None = _option(None, "the column whose every change begins an episode")
    actions: Names = _option((), "the action columns: names or globs, with commas")
    only: Names = _option((), "use only these variables: names or globs, with commas")
    ignore: Names = _option((), "leave out these columns: names or globs, with commas")
    text: Names = _option((), "read these columns as categories, whatever they look like")
    missing: Names = _option((), "words or numbers that mean no value, with commas")
    time_unit: str | None = _option(None, "what the time column counts: ns, us, ms, s, min, h or d")
    dates: str | None = _option(None, "how dates are written: day-first, month-first or year-first")
    sort: bool = _option(False, "sort each episode's rows by time")
    decimal: str | None = _option(None, "the decimal mark, where it is in doubt: point or comma")
    separator: str | None = _option(None, "what stands between cells: a character, tab or space")
    header: str | None = _option(None, "the row that holds the names, counted from 1; 0 for none")
    encoding: str | None = _option(None, "the encoding, if not Unicode or Windows-1252")


@dataclass(frozen=True)
class Reading(LogOptions):
    """How a log was read: its options, and the roles and order of dates that it showed itself.

    A model keeps this, to read the logs that it follows in the same way.
    """

    units: dict[str, str] = field(default_factory=dict)
    """Of the variables."""
    clock_unit: str = ""
    """What the log gave as its time column's unit, which `time_unit` may have overruled."""
    shared_actions: Sequence[str] = ()
    """The words that several action columns held, so that each action has its column's name."""

    def __post_init__(self) -> None:
        # One spelling, whether from the command line, from Python or from model.json.
        for each in fields(LogOptions):
            value = getattr(self, each.name)
            if each.default == ():
                value = tuple(listed(value))
            elif value is not None:
                value = bool(value) if each.default is False else str(value)
            object.__setattr__(self, each.name, value)
        object.__setattr__(self, "shared_actions", tuple(self.shared_actions))


def listed(names: Names) -> list[str]:
    """The items of an option, however they were joined."""
    texts = [names] if isinstance(names, str) else names
    return [item.strip() for text in texts for item in str(text).split(",") if item.strip()]
