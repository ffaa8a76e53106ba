"""What a column's name says: its unit, and whether it may be a clock or a row number."""

import re
from collections.abc import Container

ROLES = ("time", "episode", "action")
EPISODE_END = "episode_end"
"""The column that says, in an episode's last row, how it ended."""
CONTROL = "action."
"""How the name of a control signal begins."""

TIME_UNITS = {
    spelling: nanoseconds
    for nanoseconds, spellings in {
        1: "ns nsec nanos nanosecond nanoseconds",
        10**3: "us µs μs usec micros microsecond microseconds",
        10**6: "ms msec millis millisecond milliseconds",
        10**9: "s sec secs second seconds",
        60 * 10**9: "min mins minute minutes",
        3600 * 10**9: "h hr hrs hour hours",
        86400 * 10**9: "d day days",
    }.items()
    for spelling in spellings.split()
}
"""The nanoseconds in each unit."""

_SIMPLE = (
    r"(?:[nuµμmcdhkMG]?(?:m|s|g|l|L|A|V|W|J|N|Pa|Hz|Wh|Ah|Nm|VA|bar|rad|mol|Ω|[oO]hm|B)"
    r"|°[CFK]?|deg ?[CFK]?|[CFKh%‰℃]|%?RH|sec|min|rpm|RPM|psi|pp[mb]|dB|lx|ft|lb|mph|px)"
    r"(?:\^?[23²³])?"
)
UNIT = rf"{_SIMPLE}(?:[/·*]{_SIMPLE})*"
"""The common units of measure, as a pattern."""

_BRACKETED = re.compile(r"(.*?\S)(\s*)(?:\(([^()]*)\)|\[([^\[\]]*)\])")
_CLOCK = re.compile(r"time|timestamp|stamp|date|datetime|clock|elapsed|uptime|epoch|utc|zeit|datum")
_CLOCK_ALONE = re.compile(r"t|ts|uhrzeit|temps|tiempo|created|at|when")
_QUALIFIER = re.compile(r"unix|local|sim|simulation|game|log|sample|system|wall|rel|abs|iso|in")
_SERIAL = re.compile(
    r"rows?|rownum|rowid|index|idx|line|record|rec|seq|sequence|serial|samples?|frame|ticks?|step"
    r"|timestep|scan|no|nr|num|number|counter|iter|iteration|obs|entry|unnamed|column|zeile"
)
_IDENTITY = re.compile(r"id|uid|uuid|guid|hash|key")


def split_unit(heading: str) -> tuple[str, str]:
    """`speed (m/s)` is `speed` in `m/s`. The brackets of `v[0]` and `sin(x)` hold no unit."""
    if found := _BRACKETED.fullmatch(heading):
        unit = (found[3] or found[4] or "").strip()
        if not unit.isdigit() and (found[2] or unit in TIME_UNITS or re.fullmatch(UNIT, unit)):
            return found[1], unit
    return heading, ""


def variable_name(heading: str, variables: Container[str]) -> str:
    """The variable that a user means, who may name it with its unit, as it stands in the log."""
    short = split_unit(heading)[0]
    return short if heading not in variables and short in variables else heading


def _words(name: str) -> list[str]:
    """`TimeUS`, `time_us` and `time.us` all have the words time and us."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def mentions_time(name: str) -> bool:
    """Whether it may be a clock, like `cycle_time`, if its values are those of one."""
    return names_clock(name) or any(map(_CLOCK.fullmatch, _words(name)))


def names_clock(name: str) -> bool:
    """Whether it says nothing but time, like `t`, `timestamp_ms` and `Elapsed Time`."""
    words = [word for word in _words(name) if not _QUALIFIER.fullmatch(word)]
    # T is a temperature, s a distance and h a height.
    if len(name) == 1 or not words or re.search(r"\d", name):
        return name == "t"
    rest = [word for word in words if word not in TIME_UNITS]
    if not rest:
        return len(words) == 1 and (len(name) > 3 or name in ("ms", "sec"))
    return all(_CLOCK.fullmatch(word) or _CLOCK_ALONE.fullmatch(word) for word in rest)


def time_unit(name: str, unit: str) -> str | None:
    """The unit of time that a clock's heading gives."""
    return next((word for word in _words(unit) + _words(name)[-1:] if word in TIME_UNITS), None)


def names_identity(name: str) -> bool:
    """Whether it ends like `id` and `request_uuid`."""
    return any(map(_IDENTITY.fullmatch, _words(name)[-1:]))


def names_row_number(name: str) -> bool:
    """Whether it is like `#`, `n`, `index` and `Sample No.`."""
    words = _words(name)
    return (
        not words
        or name in ("i", "k", "n", "N", "X")
        or bool(_SERIAL.fullmatch(words[-1]))
        or words in (["row", "count"], ["sample", "count"], ["frame", "count"])
        or names_identity(name)
    )
