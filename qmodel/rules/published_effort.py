"""The limits that keep the published searches, which are exponential, from exploding.

Effort is counted in values visited. A small log, such as the paper's, is searched in full.
"""

import logging

from qmodel.errors import QModelError
from qmodel.trace.trace import Trace

MOST_VALUES = 200_000_000
"""Rows × columns."""
MOST_EFFORT = 10_000_000_000
"""Regions × related variables × rows: what the first specialisation alone visits."""
_OVERHEAD = 50_000
"""Finding a variable's clusters costs about as much as visiting this many rows."""
_RELATION_EFFORT = 100_000_000
_GENERATION_EFFORT = 1_000_000_000
_GENERATION_RULES = 20_000
_CURE = "Choose fewer columns with --only or --ignore, use fewer rows, or use --method regions."


def most_related(trace: Trace) -> int:
    """How many related variables each variable may keep."""
    columns = len(trace.variables)
    if len(trace) * columns > MOST_VALUES:
        raise QModelError(
            f"This method takes at most {MOST_VALUES:,} values, and the log has {len(trace):,} "
            f"rows of {columns:,} columns.\n{_CURE}"
        )
    return max(3, _RELATION_EFFORT // max(1, columns * (len(trace) + _OVERHEAD)))


def beam(trace: Trace, outcomes: int, links: int) -> int:
    """How many rules each outcome may keep of a generation.

    `links` counts the pairs of an outcome and a variable related to it.
    """
    if (effort := links * (len(trace) + _OVERHEAD)) > MOST_EFFORT:
        raise QModelError(
            f"This method would visit {effort:,} values to try {outcomes:,} regions against their "
            f"related variables, and its limit is {MOST_EFFORT:,}.\n{_CURE}"
        )
    affordable = _GENERATION_EFFORT // max(1, links * len(trace))
    return max(1, min(affordable, _GENERATION_RULES // max(1, outcomes)))


def disclose(limit: str) -> None:
    """Say that a limit has made the result differ from that of the full search."""
    logging.getLogger("qmodel").warning("The log is too rich to search in full: %s.", limit)
