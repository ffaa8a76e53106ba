"""The error that users see, and the parts of its messages."""

from collections.abc import Iterable, Sequence


class QModelError(Exception):
    """A fault outside qmodel's code. Its message is a line or two: the cause, then the cure."""


def quoted(text: str) -> str:
    """A user's text in a message: short, on one line, and harmless to a terminal."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def some(texts: Sequence[str]) -> str:
    """The first few of a user's names, for a message."""
    more = f" and {len(texts) - 12} more" if len(texts) > 12 else ""
    return ", ".join(map(quoted, texts[:12])) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def suggest(name: str, known: Iterable[str]) -> str:
    """The cure for a mistyped name: the closest known one, or else the first few."""
    import difflib

    known = list(known)
    if close := difflib.get_close_matches(name, known, 1):
        return f"Did you mean {close[0]!r}?"
    more = f" and {len(known) - 12} more" if len(known) > 12 else ""
    return f"Choose from {', '.join(map(repr, known[:12]))}{more}." if known else "There are none."
