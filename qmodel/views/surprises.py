"""What a check found, in words and as JSON."""

from typing import Any

from qmodel.model import words
from qmodel.model.model import Model
from qmodel.monitoring.alarms import Alarm
from qmodel.monitoring.changes import Change
from qmodel.monitoring.surprises import Check, Surprise
from qmodel.views.text import printable

MOST_LISTED = 100
MOST_CHANGES = 20
_MOST_PARTS = 4
"""Of one surprise, in words."""


def check_text(check: Check) -> str:
    lines = [count_text(len(check.surprises), len(check.log))]
    for surprise in check.surprises[:MOST_LISTED]:
        lines += surprise_lines(surprise, check.model)
    if (more := len(check.surprises) - MOST_LISTED) > 0:
        lines.append(f"And {more:,} more. --json lists them all.")
    if check.changes:
        lines += ["", "What has changed:"]
        lines += [f"  {change_text(each, check.model)}" for each in check.changes[:MOST_CHANGES]]
        if (more := len(check.changes) - MOST_CHANGES) > 0:
            lines.append(f"  And {more:,} more.")
    if check.unwatched:
        lines += ["", *unwatched_lines(check.unwatched)]
    return printable("\n".join(map(words.one_line, lines)))


def count_text(surprises: int, rows: int) -> str:
    found = words.counted(surprises, "surprise") if surprises else "No surprise"
    return f"{found} in {words.counted(rows, 'row')}."


def alarm_line(alarm: Alarm, model: Model) -> str:
    time = alarm.date or (f"{alarm.time:.12g} s" if model.time_unit == "s" else "")
    place = ", ".join(filter(None, [time, f"row {alarm.row + 1:,}"]))
    file = f" ({alarm.file})" if alarm.file not in (None, "log") else ""
    return words.one_line(f"At {place}{file}: {alarm.text}")


def surprise_lines(surprise: Surprise, model: Model) -> list[str]:
    """Its first alarm; then, if it has several, each in the order in which they began."""
    ended, parts = _ended(surprise), _parts(surprise)
    end = "It is still on at the end." if ended is None else f"It ends at row {ended:,}."
    lines = [alarm_line(surprise.alarm, model) + f" {end}" * (ended != surprise.alarm.row + 1)]
    for alarm in parts[:_MOST_PARTS] if len(parts) > 1 else ():
        lines.append(f"  From row {alarm.began + 1:,}: {alarm.text}")
    if len(parts) > _MOST_PARTS:
        names = list(dict.fromkeys(alarm.variable for alarm in parts[_MOST_PARTS:]))
        lines.append(f"  Later alarms are about {words.listed(names, 8)}.")
    return [words.one_line(line) for line in lines]


def unwatched_lines(unwatched: dict[str, str]) -> list[str]:
    return [
        words.one_line(
            f"Unwatched ({why}): {', '.join(n for n in unwatched if unwatched[n] == why)}."
        )
        for why in dict.fromkeys(unwatched.values())
    ]


def change_text(change: Change, model: Model) -> str:
    state, unit, ratio = f'"{change.state.label}"', model.time_unit, change.seen / change.learned
    both, by, more = (change.seen, change.learned), f"{abs(ratio - 1):.0%}", ratio > 1
    if change.kind == "share":
        return "{} takes {} of the time, against {}.".format(state, *map(words.percent, both))
    if change.kind == "duration":
        now, before = (words.duration_text(time, unit) for time in both)
        return f"{state} takes {by} {'longer' if more else 'less time'}: {now}, against {before}."
    now, before = (f"{words.rounded(rate)}/{'s' if unit == 's' else 'step'}" for rate in both)
    how = "the other way" if ratio < 0 else f"{by} {'faster' if more else 'slower'}"
    return f"In {state}, {change.variable} moves {how}: {now}, against {before}."


def check_json(check: Check) -> dict[str, Any]:
    """Rows count from 1."""
    surprises = [
        alarm_json(surprise.alarm)
        | {
            "last_row": max(alarm.row for alarm in (surprise.alarm, *surprise.echoes)) + 1,
            "end_row": _ended(surprise),
            "alarms": list(map(alarm_json, _parts(surprise))),
        }
        for surprise in check.surprises
    ]
    changes = [
        vars(change) | {"state": change.state.id, "text": change_text(change, check.model)}
        for change in check.changes
    ]
    found = {"surprises": surprises, "changes": changes, "unwatched": check.unwatched}
    return {"rows": len(check.log)} | found


def alarm_json(alarm: Alarm) -> dict[str, Any]:
    return {
        "time": alarm.time,
        "date": alarm.date,
        "file": alarm.file,
        "row": alarm.row + 1,
        "first_row": alarm.began + 1,
        "kind": alarm.kind,
        "system": alarm.system,
        "state": alarm.state and alarm.state.id,
        "variable": alarm.variable or None,
        "seen": alarm.seen,
        "expected": alarm.expected,
        "text": alarm.text,
    }


def _ended(surprise: Surprise) -> int | None:
    """Its last row, from 1."""
    ends = [alarm.ended for alarm in (surprise.alarm, *surprise.echoes)]
    return None if None in ends else max(filter(None, ends))


def _parts(surprise: Surprise) -> list[Alarm]:
    """The first alarm of each kind about each variable, with the first to deviate first."""
    firsts: dict[object, Alarm] = {}
    for alarm in (surprise.alarm, *surprise.echoes):
        firsts.setdefault((alarm.kind, alarm.variable), alarm)
    return sorted(firsts.values(), key=lambda alarm: alarm.began)
