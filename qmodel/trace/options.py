"""What a user can say outright about a log."""

from collections.abc import Sequence
from dataclasses import dataclass, field

Names = str | Sequence[str]
"""Names or globs, as a list or joined by commas."""


@dataclass(frozen=True)
class LogOptions:
    """How to read a log. Each field is one option of the command line."""

    time: str | None = field(default=None, metadata={"help": "the time column"})
    episode: str | None = field(default=None, metadata={"help": "the episode column"})
    actions: Names = field(default=(), metadata={"help": "the action columns (names or globs)"})
    only: Names = field(default=(), metadata={"help": "use only these variables (names or globs)"})
    ignore: Names = field(default=(), metadata={"help": "leave out these columns (names or globs)"})
