"""Dates and times of day, as seconds from the earliest."""

import re
from datetime import date

import numpy as np

from qmodel.arrays import Bools, Floats, Ints
from qmodel.errors import QModelError, quoted
from qmodel.trace.table import Cells, Column, Table, fault, literal

_DAY = 86_400
_EPOCH = date(1970, 1, 1).toordinal()
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*\.?"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)|\d+ days?"
    rf"|\d\d?[-/. ]+{_MONTH}[-/, ]+(?:\d{{4}}|\d\d)|{_MONTH} \d\d?,? \d{{4}}"
)
_HOUR = r"(?:[ t]([01]?\d|2[0-3])$)?"
_TIME = r"(\d+):([0-5]?\d)(?::([0-5]?\d|60))?(?:[.,:](\d+))? ?([ap]m)?"
_NAME = r"z|utc|gmt|(?-i:[A-Z]{2,4}T|MES?Z|MSK)"
_ZONE = rf"(?: ?({_NAME}))?(?: ?([-+])(\d\d?):?(\d\d)?(?: \(?(?:{_NAME})\)?|\[[\w/]+\])?)?"
MOMENT = rf"(?i)(?:({_DATE}){_HOUR})?[t ,_:-]*?(?:{_TIME}{_ZONE})?"
"""A date, a time of day, or both. `_PARTS` names its groups."""
UNPADDED = r"\d+:(?:\d(?:\D.*)?|\d\d:\d(?:\D.*)?)"
"""A time such as 9:5, which is a ratio or a label unless it stands among other times."""
ISO = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?Z?"
"""The commonest moment, which DuckDB reads by itself."""
_PARTS = ["date", "hour", "h", "m", "s", "fraction", "half", "zone", "sign", "zone_h", "zone_m"]
_WINTER = {"BST": "UTC", "WEST": "WET", "CEST": "CET", "EEST": "EET", "MESZ": "MEZ"}
"""The zone that each is an hour ahead of, as any xDT is of xST."""
_ORDERS = {"day-first": "dmy", "month-first": "mdy", "year-first": "ymd"}


def has_date(text: str) -> bool:
    return bool(re.match(_DATE, text, re.IGNORECASE))


def seconds(column: Column, cells: Cells, table: Table, order: str | None) -> Floats:
    """Each cell's moment, or NaN. Whole nanoseconds are kept until the origin is subtracted."""
    if order not in (None, *_ORDERS):
        raise QModelError(f"--dates takes {', '.join(_ORDERS)}.")
    if (nanos := _iso_nanos(cells)) is not None:
        table.origin = nanos.min() / 1e9
        return np.asarray((nanos - nanos.min()) / 1e9)
    cells = cells.trimmed()

    def part(name: str) -> str:
        return f"coalesce(try_cast(p.{name} as bigint), 0)"

    hour = f"if(p.half = '', {part('h')}, {part('h')} % 12 + 12 * (lower(p.half) = 'pm')::int)"
    hour = f"({hour} + {part('hour')})"
    zone = f"if(p.sign = '-', -60, 60) * (60 * {part('zone_h')} + {part('zone_m')})"
    # 12:34.5 is minutes and seconds, as a spreadsheet shows a short time.
    whole = (
        f"if(p.s = '' and p.fraction != '', 60 * {part('h')} + {part('m')}, "
        f"3600 * {hour} + 60 * {part('m')} + {part('s')}) - {zone}"
    )
    cells.db.execute(
        f"create or replace table moments as select line, p.date as cell, {whole} as whole, "
        f"{zone} as ahead, "
        "rpad(p.fraction, 9, '0')::integer as nanos, p.date != '' or p.h != '' as known, "
        "if(p.sign != '' or lower(p.zone) in ('z', 'utc', 'gmt'), 'UTC', p.zone) as zone from ("
        f"select line, regexp_extract(cell, {literal(f'^(?:{MOMENT})$')}, {_PARTS}) as p "
        f"from ({cells.source}))"
    )
    parts = Cells(cells.db, "from moments")
    dates, codes = parts.coded()
    known = parts.fetch("known")
    zones = Cells(cells.db, "select line, zone as cell from moments")
    summer = 3600 * _summer(column, *zones.coded(), table)
    time = parts.fetch("whole") - summer
    if any(dates):
        known &= np.array([bool(text) for text in dates])[codes]
        time += _DAY * _days(column, dates, codes, table, order)[codes]
    else:
        steps = np.diff(time[known], prepend=time[known][:1])
        if time.max() < _DAY and (midnights := np.round(steps / (1.5 * _DAY)).astype(int)).any():
            time[known] -= _DAY * np.cumsum(midnights)
            table.notes.append("the time of day passes midnight")
    earliest = time[known].min()
    nanos = (time - earliest) * 1e9 + parts.fetch("nanos")
    since = earliest - _DAY * _EPOCH * (earliest > _DAY * _EPOCH) + nanos[known].min() / 1e9
    table.origin = since + summer + parts.fetch("ahead")
    return np.where(known, (nanos - nanos[known].min()) / 1e9, np.nan)


def packed_seconds(numbers: Floats, table: Table) -> Floats:
    """The moments of numbers like 20240331235955, or NaN."""
    known = ~np.isnan(numbers)
    digits = np.where(known, numbers, np.nanmin(numbers)).astype(np.int64)
    month, day, hour, minute, second = (digits // 100**place % 100 for place in (4, 3, 2, 1, 0))
    months = (12 * (digits // 100**5 - 1970) + month - 1).astype("datetime64[M]")
    time = months.astype("datetime64[s]").astype(np.int64)
    time += _DAY * (day - 1) + 3600 * hour + 60 * minute + second
    table.origin = float(time.min())
    return np.where(known, time - time.min() + numbers % 1, np.nan)


def _iso_nanos(cells: Cells) -> Ints | None:
    """The quick way, if every cell is an ISO moment."""
    moment = f"if(cell similar to {literal(ISO)}, try_cast(cell as timestamp_ns), null)"
    nanos = cells.fetch(f"coalesce(epoch_ns({moment}), -1)")
    return nanos if nanos.min() >= 0 else None


def _summer(column: Column, zones: list[str], codes: Ints, table: Table) -> Bools:
    """The rows in summer time. Within one zone its offset is of no account, nor where it lies."""
    winter = np.array([_WINTER.get(zone, re.sub("DT$", "ST", zone)) for zone in zones])
    if len(set(winter) - {""}) > 1:
        named = np.flatnonzero((winter != "")[codes])
        row = named[np.argmax((winter != winter[codes[named[0]]])[codes[named]])]
        cause = "the zone changes, and a zone's name does not settle its offset"
        raise fault(column, table.lines[row], cause, "Write each as an offset, such as +01:00")
    return np.asarray(winter != zones)[codes]


def _day(text: str, order: str) -> int | None:
    """The number of the day, if the text is a date in this order."""
    numbers = re.findall(r"\d+", text)
    if len(numbers) < 2:
        return int(numbers[0]) if numbers else 0
    if month := re.search(_MONTH, text.lower()):
        numbers.insert(1, str(_MONTHS.index(month[0][:3]) + 1))
        order = "dmy"
    elif len(numbers[0]) == 4:
        order = "ymd"
    part = dict(zip(order, map(int, numbers), strict=True))
    try:
        return date(part["y"] + 2000 * (part["y"] < 100), part["m"], part["d"]).toordinal()
    except ValueError:
        return None


def _days(column: Column, dates: list[str], codes: Ints, table: Table, order: str | None) -> Ints:
    """The day of each date, in the one order that fits them all."""
    example = max(dates)
    orders = [order] if order else ["day-first", "month-first"]
    short_year = re.fullmatch(r"\d\d-\d\d-\d\d", example)
    if not order and (short_year or table.learned.dates == "year-first"):
        orders.append("year-first")
    readings = {name: [_day(text, _ORDERS[name]) for text in dates] for name in orders}
    fitting = {name: np.array(days) for name, days in readings.items() if None not in days}
    if not fitting:
        best = min(readings.values(), key=lambda days: days.count(None))
        row = int(np.argmax(np.array([day is None for day in best])[codes]))
        cause = f"{quoted(dates[codes[row]])} is not a date like the others"
        raise fault(column, table.lines[row], cause, "Mend it, or check --dates")
    if table.learned.dates in fitting:
        fitting = {table.learned.dates: fitting[table.learned.dates]}
    name, days = next(iter(fitting.items()))
    dated = np.array([bool(text) for text in dates])
    # The order is of no account where it changes no interval. No country writes 12.31.2024.
    if "." not in example and any(np.ptp((days - other)[dated]) for other in fitting.values()):
        row = int(np.argmax(dated[codes]))
        cause = f"{quoted(dates[codes[row]])} may have the day or the month first"
        raise fault(column, table.lines[row], cause, "Say --dates " + " or --dates ".join(fitting))
    if re.match(r"\d\d?[-/.]\d", example):
        alike = len(fitting) > 1 and "." not in example
        table.notes.append("day or month first gives the same times" if alike else f"dates {name}")
        table.dates = None if alike else name
        if alike and any((days != other).any() for other in fitting.values()):
            days = days - days[dated].min()  # So that no date is shown that may be wrong.
    return days
