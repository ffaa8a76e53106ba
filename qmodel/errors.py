"""The error that users see."""

from collections.abc import Iterable


class QModelError(Exception):
    """A fault outside qmodel's code. Its message is a line or two: the cause, then the cure."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The cure for a mistyped name: the closest known one, or else the first few."""
    import difflib

    known = list(known)
    if close := difflib.get_close_matches(name, known, 1):
        return f"Did you mean {close[0]!r}?"
    more = f" and {len(known) - 12} more" if len(known) > 12 else ""
    return f"Choose from {', '.join(map(repr, known[:12]))}{more}." if known else "There are none."
