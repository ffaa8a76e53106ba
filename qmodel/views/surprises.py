"""What a check found, in words and as JSON."""

from typing import Any

from qmodel.model import words
from qmodel.monitoring.alarms import Alarm
from qmodel.monitoring.surprises import Check
from qmodel.views.text import printable

MOST_LISTED = 100


def check_text(check: Check) -> str:
    found = check_json(check)["surprises"]
    rows = words.counted(len(check.trace), "row")
    lines = [f"{words.counted(len(found), 'surprise') if found else 'No surprise'} in {rows}."]
    for surprise in found[:MOST_LISTED]:
        time = f"{surprise['time']:.12g} s, " if check.trace.time_unit == "s" else ""
        again = surprise["last_row"] - surprise["row"]
        more = f" It shows again until row {surprise['last_row']:,}." if again else ""
        lines.append(words.one_line(f"At {time}row {surprise['row']:,}: {surprise['text']}{more}"))
    if len(found) > MOST_LISTED:
        lines.append(f"And {len(found) - MOST_LISTED:,} more. --json lists them all.")
    return printable("\n".join(lines))


def check_json(check: Check) -> dict[str, Any]:
    """Rows count from 1."""
    surprises = [
        {
            "time": float(check.trace.time[surprise.alarm.row]),
            "row": surprise.alarm.row + 1,
            "first_row": surprise.alarm.began + 1,
            "last_row": max(alarm.row for alarm in (surprise.alarm, *surprise.echoes)) + 1,
            "kind": surprise.alarm.kind,
            "system": surprise.alarm.system,
            "state": surprise.alarm.state and surprise.alarm.state.id,
            "text": _sentence(surprise.alarm, check),
        }
        for surprise in check.surprises
    ]
    return {"rows": len(check.trace), "surprises": surprises}


def _sentence(alarm: Alarm, check: Check) -> str:
    unit, state = check.model.time_unit, alarm.state
    if state is None:
        assert alarm.rule is not None
        claim = words.claim_text(check.model.rules[alarm.rule], unit)
        return f"broken rule {alarm.rule + 1}: {claim}."
    start = f"{alarm.kind} in {alarm.system}:"
    waited = words.duration_text(check.trace.time[alarm.row] - check.trace.time[alarm.began], unit)
    if alarm.seen:
        name, value, trend = alarm.seen
        shown = value if isinstance(value, str) else words.rounded(value)
        if alarm.action:
            return (
                f'{start} {alarm.action} should have led to "{state.label}", '
                f"but after {waited} {name} is still {shown}."
            )
        moving = {1: " and rising", -1: " and falling", 0: ""}[trend]
        return f'{start} {name} is {shown}{moving}, which does not fit "{state.label}".'
    if alarm.kind == "too long":
        assert state.duration
        longest = words.duration_text(state.duration.longest, unit)
        return f'{start} "{state.label}" has lasted {waited}, and never before over {longest}.'
    if alarm.kind == "no effect":
        return f'{start} {alarm.action} changed nothing in "{state.label}", where it always has.'
    assert alarm.target
    cause = f"on {alarm.action}" if alarm.action else "with no action"
    return f'{start} from "{state.label}" to "{alarm.target.label}" {cause}.'
