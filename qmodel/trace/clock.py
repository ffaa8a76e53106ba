"""Which column is the time, what it counts, and how it orders the rows into episodes."""

import numpy as np

from qmodel.arrays import Bools, Floats, Ints, changes, latest, runs
from qmodel.errors import QModelError, counted, quoted
from qmodel.trace import dates
from qmodel.trace.names import TIME_UNITS, mentions_time, names_clock, time_unit
from qmodel.trace.options import LogOptions
from qmodel.trace.table import Cells, Column, Table, fault, literal
from qmodel.trace.values import Numbers, Text

Contents = dict[Column, Numbers | Text]

# A count that is this large, and has no unit, is one since 1970: of these, it is 1973 or later.
_EPOCHS = {"ns": 1e17, "us": 1e14, "ms": 1e11}
_SPREADSHEET_1970 = 25_569
_PERIODS = (0.1, 0.2, 0.25, 0.5, 1, 2, 3, 4, 5, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1800, 3600)
_SURELY = ("timestamp", "datetime", "date_time", "date time", "time_stamp", "time stamp")


def take_time(
    table: Table, contents: Contents, named: Column | None, episodes: Floats, options: LogOptions
) -> tuple[Column, Floats] | None:
    """The time column and its seconds. It is taken out of `contents`."""
    candidates = [named] if named else [c for c in contents if _may_be_time(c, contents[c])]
    candidates.sort(key=lambda column: not names_clock(column.name))
    for column in candidates:
        content = contents[column]
        if isinstance(content, Text) and content.kind == "words":
            cause = f"{quoted(content.tally.example)} is not a time"
            cure = f"Name the time column with --time, or say --ignore {quoted(column.name)}"
            raise fault(column, content.tally.line, cause, cure)
        notes = len(table.notes)
        used, time = _seconds(column, table, contents, options)
        forward, back, restarts = _moves(time, episodes)
        written = isinstance(content, Text)
        if named or (options.sort and (written or names_clock(column.name))):
            fits = True
        elif written or names_clock(column.name):
            sure = column.name.lower() in _SURELY or (written and mentions_time(column.name))
            ordered = _is_ordered(forward, back, restarts) or _is_ordered(back, forward, 0)
            fits = ordered or (sure and forward + back > 0)
        else:
            fits = not back and forward > len(time) / 2
        if fits:
            for each in used:
                del contents[each]
            return column, time
        del table.notes[notes:]
        table.origin = None
    table.notes.append("no time column, so a row is one step")
    return None


def _may_be_time(column: Column, content: Numbers | Text) -> bool:
    if column.marked or isinstance(content, Text):
        return not column.marked and isinstance(content, Text) and content.kind == "moments"
    return mentions_time(column.name) and (
        not column.unit or bool(time_unit("", column.unit)) or column.name.lower() in _SURELY
    )


def _seconds(
    column: Column, table: Table, contents: Contents, options: LogOptions
) -> tuple[list[Column], Floats]:
    """A clock's seconds, and the columns that they come from."""
    content = contents[column]
    if isinstance(content, Numbers):
        return [column], _counted(column, content.values, table, options)
    used, cells = [column], content.cells
    if halves := _date_and_time(column, contents):
        used = list(halves)
        day, hour = (text.cells.trimmed().source for text in halves.values())
        both = f"select a.line, a.cell || ' ' || b.cell as cell from ({day}) a"
        cells = Cells(cells.db, f"{both} join ({hour}) b using (line)")
    table.notes.append(f"time from {' and '.join(quoted(each.heading) for each in used)}")
    return used, dates.seconds(used[0], cells, table, options.dates)


def _shape(moments: Text) -> tuple[bool, bool]:
    """Whether they have a date, and whether a time of day."""
    return dates.has_date(moments.tally.example), ":" in moments.tally.example


def is_whole(clock: Numbers | Text) -> bool:
    """Whether it needs no other column, as a date may need a time of day."""
    return isinstance(clock, Numbers) or all(_shape(clock))


def _date_and_time(column: Column, contents: Contents) -> dict[Column, Text] | None:
    """A column of dates and one of times of day, if `column` is one of such a pair."""
    halves: dict[tuple[bool, bool], dict[Column, Text]] = {}
    for other, text in contents.items():
        if isinstance(text, Text) and text.kind == "moments":
            shape = _shape(text)
            if shape not in halves or other is column:
                halves[shape] = {other: text}
    pair = halves.get((True, False), {}) | halves.get((False, True), {})
    return pair if len(pair) == 2 and column in pair else None


def _counted(column: Column, values: Floats, table: Table, options: LogOptions) -> Floats:
    """Seconds from a count of some unit. Seconds themselves stay exactly as they are written."""
    known = ~np.isnan(values)
    size = float(np.median(values[known][:999])) if known.any() else 0.0
    dated = "date" in column.name.lower()
    stated, learned = time_unit(column.name, column.unit), table.learned
    # The model's option yields to a unit in the heading, unless it overruled this very heading.
    same = (column.name, column.unit) == (learned.time, learned.clock_unit)
    option = options.time_unit or (learned.time_unit if same or not stated else None)
    if not option and (1.9e13 < size < 2.1e13 or (dated and 1.9e7 < size < 2.1e7)):
        table.notes.append(f"time from {quoted(column.heading)} as year, month and day in digits")
        return dates.packed_seconds(values * (10**6 if size < 1e8 else 1), table)
    epoch = next((unit for unit, least in _EPOCHS.items() if size >= least), None)
    # A spreadsheet counts days from 1899, and keeps them to about a millisecond.
    serial = 20_000 < size < 80_000 and (dated or _steps_in_days(values[known][:999]))
    unit = option or stated or epoch or "sd"[serial]
    if unit not in TIME_UNITS:
        raise QModelError("--time-unit takes ns, us, ms, s, min, h or d.")
    table.notes.append(f"time from {quoted(column.heading)} in {unit}")
    scale = TIME_UNITS[unit]
    if epoch or (unit == "s" and size > 1e9):
        table.origin = float(np.nanmin(values)) * scale / 1e9 if scale < 10**9 else 0.0
    elif serial and scale > 10**9:
        table.origin = (float(np.nanmin(values)) - _SPREADSHEET_1970) * scale / 1e9
    if scale >= 10**9:
        time = values * (scale // 10**9)
        return np.round(time - np.nanmin(time), 3) if serial and scale > 10**9 else time
    if epoch and 2**53 < size < 2**63 and (wholes := _wholes(column)) is not None:
        values = np.where(known, wholes - wholes[known].min(), np.nan)
    elif epoch:
        values = values - np.nanmin(values)
    return values / (10**9 // scale)


def _steps_in_days(values: Floats) -> bool:
    """Whether a clock's step is an odd fraction as seconds, and a logger's usual period as days."""
    steps = np.abs(np.diff(values))
    if not steps.any():
        return False
    # The mean, since a few decimals of a day round each step up or down.
    step = steps[steps < 2.5 * np.median(steps[steps > 0])].mean()
    return bool(np.isclose(step * 86_400, _PERIODS, rtol=0.015).any())


def _wholes(column: Column) -> Ints | None:
    """Counts too large for a float to hold exactly."""
    if not isinstance(column.data, Cells):
        return column.data.astype(np.int64) if column.data.dtype.kind in "iu" else None
    digits = f"regexp_replace(cell, {literal('[.,]0*$')}, '')"
    wholes = column.data.trimmed().fetch(
        f"coalesce(try_cast({digits} as bigint), if(cell similar to '.*\\d.*', -1, 0))"
    )
    return None if (wholes < 0).any() else wholes


def _moves(time: Floats, episodes: Floats) -> tuple[int, int, int]:
    """How often, within episodes, a clock steps forward, back, and back to where it began."""
    known = ~np.isnan(time)
    time = time[known]
    steps = np.where(changes(episodes[known])[1:], 0, np.diff(time))
    forward, back = steps[steps > 0], time[1:][steps < 0]
    restarts = (
        (back <= time.min() + 2 * np.median(forward)).sum() if len(back) and len(forward) else 0
    )
    return len(forward), len(back), int(restarts)


def _is_ordered(forward: int, back: int, restarts: int) -> bool:
    return forward > 2 * back and back - restarts <= max(min(5, forward // 4), forward // 50)


def episode_of_rows(codes: Floats) -> Floats:
    """An episode column's codes, where an empty cell goes on with the episode above."""
    filled: Floats = np.nan_to_num(codes, nan=-1)
    return filled.take(np.maximum(latest(~np.isnan(codes)), 0))


def arrange(
    table: Table, clock: tuple[Column, Floats] | None, episodes: Floats, sort: bool
) -> tuple[Ints | slice, Bools]:
    """The rows in the order of their time, and where in that order episodes begin."""
    rows = np.arange(len(episodes))
    starts, lengths = runs(changes(episodes))
    interleaved = np.median(lengths) <= 2 and len(starts) > 2 * len(np.unique(episodes[starts]))
    if interleaved or sort:
        _, firsts, which = np.unique(episodes, return_index=True, return_inverse=True)
        rows = np.argsort(firsts[which], kind="stable")
        if len(starts) > len(firsts):
            table.notes.append("gathered the rows of each episode")
    if clock is None:
        return _slice_if_all(rows, table), changes(episodes[rows])
    column, time = clock
    if (lacking := np.isnan(time)).any():
        line = table.lines[np.argmax(lacking)]
        if lacking.mean() > 0.5:
            cure = f"Name the time column with --time, or say --ignore {quoted(column.name)}"
            raise fault(column, line, "there is no time here, nor in most rows", cure)
        table.notes.append(
            f"left out {counted(int(lacking.sum()), 'row')} with no time (first: {line})"
        )
        rows = rows[~lacking[rows]]
    forward, back, restarts = _moves(time[rows], episodes[rows])
    if sort:
        rows = rows[np.lexsort((time[rows], np.cumsum(changes(episodes[rows]))))]
        table.notes.append("sorted by time")
    elif _is_ordered(
        back, forward, _moves(time[rows[::-1]], episodes[rows[::-1]])[2] if back else 0
    ):
        rows = rows[::-1]
        table.notes.append("newest first, so reversed")
    first = changes(episodes[rows])
    resets = np.flatnonzero((np.diff(time[rows]) < 0) & ~first[1:]) + 1
    if len(resets):
        line = table.lines[rows[resets[0]]]
        if len(resets) == back and back > 1 and not _is_ordered(forward, back, restarts):
            cause = f"the times are in no order, stepping back here and {back - 1:,} more times"
            cure = "Say --sort to sort the rows, or name the right column with --episode or --time"
            raise fault(column, line, cause, cure)
        first[resets] = True
        table.notes.append(
            f"the clock steps back {counted(len(resets), 'time')} (first: row {line}), "
            "starting a new episode"
        )
    return _slice_if_all(rows, table), first


def _slice_if_all(rows: Ints, table: Table) -> Ints | slice:
    """Most logs are in order already, and a slice spares a copy of each column."""
    return slice(None) if len(rows) == len(table.lines) and (np.diff(rows) == 1).all() else rows
