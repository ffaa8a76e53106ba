"""The error that users see."""


class QModelError(Exception):
    """A fault outside qmodel's code. Its message is a line or two: the cause, then the cure."""
