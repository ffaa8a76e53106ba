"""From a Table to a Trace: which columns are time, episodes, actions and variables."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from qmodel.arrays import Bools, Floats, Ints, changes
from qmodel.errors import QModelError, counted, quoted, some
from qmodel.trace import names
from qmodel.trace.clock import Contents, arrange, episode_of_rows, is_whole, take_time
from qmodel.trace.options import LogOptions, Names, Reading, listed
from qmodel.trace.table import Column, Table
from qmodel.trace.trace import ACTION, ENDINGS, JOIN, Trace
from qmodel.trace.values import Numbers, Text, categories, interpret

MAX_CATEGORIES = 1_000
_LONG = 30
"""In fewer rows than this, a measurement may by chance look like a row number or an id."""


@dataclass(frozen=True)
class Wanted:
    """What the caller knows of the variables, and what the options have found so far."""

    keep: Collection[str]
    categorical: Collection[str]
    unmatched: dict[tuple[str, str], bool]
    """For each option's name or glob, whether no log has had such a column."""

    def find(self, table: Table, option: str, patterns: Names) -> list[Column]:
        found = table.matching(patterns)
        for pattern, columns in found.items():
            self.unmatched[option, pattern] = not columns and self.unmatched.get(
                (option, pattern), True
            )
        return [column for columns in found.values() for column in columns]


def to_trace(table: Table, options: LogOptions, wanted: Wanted) -> Trace:
    ignored = wanted.find(table, "ignore", options.ignore)
    only = wanted.find(table, "only", options.only)
    acting = wanted.find(table, "actions", options.actions)
    as_text = wanted.find(table, "text", options.text)
    as_text += [column for column in table.columns if column.name in wanted.categorical]
    kept = {*acting, *as_text, *(c for c in only if _is_named(c, table, options.only))}
    kept |= {column for column in table.columns if column.marked or column.name in wanted.keep}
    columns = [column for column in table.columns if column not in ignored]
    ending = _take_ending(columns, kept, options)
    free = [column for column in columns if column not in acting]
    time_column = _role(table, free, "time", options.time)
    episode_column = _role(table, free, "episode", options.episode)
    acting += [c for c in columns if _is_called(c, ACTION)]
    acting += [c for c in columns if c.name.lower().startswith(names.CONTROL)]
    if time_column and time_column not in columns:
        columns.append(time_column)

    contents: Contents = {}
    if time_column:
        contents[time_column] = interpret(time_column, table, options)
    searching = not time_column or not is_whole(contents[time_column])
    for column in columns:
        used = not options.only or column in only or column in acting
        if column in (time_column, episode_column, *as_text):
            continue
        try:
            if used or searching:
                contents[column] = interpret(column, table, options)
        except QModelError:
            # A column that is read only in search of the time may hold anything.
            if used or (not time_column and names.names_clock(column.name)):
                raise
    episodes = np.zeros(len(table.lines))
    if episode_column:
        episodes = episode_of_rows(categories(episode_column, options)[0])
    clocks = {c: v for c, v in contents.items() if c is time_column or c not in acting}
    clocks = {c: v for c, v in clocks.items() if c is time_column or c.name not in wanted.keep}
    untaken = dict(clocks)
    clock = take_time(table, untaken, time_column, episodes, options)
    rows, first = arrange(table, clock, episodes, options.sort)
    table.order = rows
    taken = {episode_column, *(clocks.keys() - untaken.keys())}
    del clocks, untaken

    variables, labels, units, controls = {}, {}, {}, set()
    done: dict[str, dict[str, Ints]] = {}
    recorded = [column.heading for column in table.columns[:3]] == list(names.ROLES)
    origins, top = _origins(table, rows), int(np.arange(len(table.lines))[rows][0])
    moment = clock and origins and clock[1][top] + (origins[0] or 0)
    leading = table.columns[0] if clock else None
    for column in columns:
        if column in taken or (options.only and column not in only and column not in acting):
            continue
        content, name = contents.pop(column, None), column.name
        if content and column not in kept and column not in acting:
            reason = _no_variable(column, content, rows, first, column is leading, recorded)
            if moment and _repeats_date(content, top, moment):
                reason = "clocks"
            if reason:
                table.leave_out(column, reason)
                continue
        discrete = column in acting and not name.lower().startswith(names.CONTROL)
        if isinstance(content, Numbers) and not (discrete and _holds_words(column, content)):
            variables[name] = content.values[rows]
        else:
            codes, texts = categories(column, options)
            if discrete and name not in wanted.categorical:
                done[name] = _actions(codes[rows], texts)
                continue
            variables[name], labels[name] = codes[rows], texts
        if column in acting:
            controls.add(name)
        if column.unit:
            units[name] = column.unit

    notes = [counted(len(first), "row"), counted(len(variables), "variable"), *table.notes]
    if first[1:].any():
        notes.append(counted(int(first.sum()), "episode"))
    for what, which in {"actions in": done, "controls": controls, "categories in": labels}.items():
        notes += [f"{what} {some(sorted(which))}"] * bool(which)
    notes += [f"left out as {why}: {some(which)}" for why, which in table.left_out.items()]
    held = Counter(action for actions in done.values() for action in actions)
    shared = {*table.learned.shared_actions, *(action for action, n in held.items() if n > 1)}
    reading = replace(
        Reading(**vars(options)),
        time=clock[0].name if clock else None,
        clock_unit=clock[0].unit if clock else "",
        dates=options.dates or table.dates,
        # In another log these may happen to hold only numbers, and pass for controls.
        text=[*listed(options.text), *(name for name in done if done[name])],
        shared_actions=sorted(shared),
    )
    return Trace(
        time=clock[1][rows] if clock else np.arange(len(first), dtype=float),
        variables=variables,
        first=first,
        categories=labels,
        actions=_merged(done, shared),
        controls=frozenset(controls),
        time_unit="s" if clock else "steps",
        notes=("; ".join(notes),),
        units=units,
        reading=reading,
        endings=ending and _endings(ending[0][rows], ending[1]),
        origins=origins,
    )


def _origins(table: Table, rows: Ints | slice) -> dict[int, float | None]:
    if table.origin is None:
        return {}
    origin = np.broadcast_to(table.origin, len(table.lines))[rows]
    return {int(row): float(origin[row]) for row in np.flatnonzero(changes(origin))}


def _repeats_date(content: Numbers | Text, row: int, moment: float) -> bool:
    """Whether the column has that row's date as one number, such as 20240331."""
    day = str(np.datetime64(int(moment), "s").astype("M8[D]")).replace("-", "")
    return isinstance(content, Numbers) and content.values[row] == float(day)


def _take_ending(
    columns: list[Column], kept: Collection[Column], options: LogOptions
) -> tuple[Floats, tuple[str, ...]] | None:
    """Remove the column that says how episodes ended, if there is one, and give its categories."""
    for column in columns:
        if column.heading == names.EPISODE_END and column not in kept:
            codes, texts = categories(column, options)
            if set(texts) <= set(ENDINGS):
                columns.remove(column)
                return codes, texts
    return None


def _endings(codes: Floats, texts: tuple[str, ...]) -> dict[int, str]:
    return {row: texts[int(codes[row])] for row in np.flatnonzero(~np.isnan(codes)).tolist()}


def _is_named(column: Column, table: Table, patterns: Names) -> bool:
    """Whether an option names the column itself, rather than by a glob."""
    return any(column in table.named(pattern) for pattern in table.matching(patterns))


def _is_called(column: Column, role: str) -> bool:
    return names.split_unit(column.heading)[0].lower() == role


def _role(table: Table, free: list[Column], role: str, option: str | None) -> Column | None:
    """The column that an option names, or else the one that is called by the role's name."""
    if not option:
        called = [c for c in free if _is_called(c, role)]
        return called[0] if called else None
    if not (found := table.named(option)):
        columns = some([column.heading for column in table.columns])
        raise QModelError(f"--{role}: there is no column {quoted(option)}. It has {columns}.")
    return found[0]


def _holds_words(column: Column, numbers: Numbers) -> bool:
    """Whether an action column that could be read as numbers is one of discrete actions."""
    empty = bool(np.isnan(numbers.values).all())
    spelled = numbers.boolean and not isinstance(column.data, np.ndarray)
    return empty or (spelled and _is_called(column, ACTION))


def _no_variable(
    column: Column,
    content: Numbers | Text,
    rows: Ints | slice,
    first: Bools,
    leading: bool,
    recorded: bool,
) -> str | None:
    """Why the column says nothing of the world, if so. Both its name and its values must agree."""
    name = column.name
    if isinstance(content, Text):
        if content.kind == "moments":
            return "clocks"
        distinct, filled = content.tally.distinct, content.tally.cells
        unique = distinct > max(2, 0.9 * filled)
        if unique and names.names_row_number(name):
            return "ids"
        endless = (unique and filled >= _LONG) or distinct > MAX_CATEGORIES
        return "ids or free text" if endless and not recorded else None
    clock, serial = names.mentions_time(name), names.names_row_number(name)
    if not (clock or serial or leading):
        return None
    values = content.values[rows]
    steps = np.diff(values)[~first[1:]]
    steps = steps[~np.isnan(steps)]
    if len(steps) < 2:
        return None
    long, rising = len(steps) >= _LONG, np.mean(steps > 0)
    if clock and rising and np.mean(steps < 0) <= 0.01:
        regular = rising > 0.9 and (long or names.names_clock(name))
        if regular or np.nanmax(values) > 1e9 or (long and names.names_clock(name)):
            return "clocks"
    if column.unit or np.nanmax(values % 1):
        return None
    by_one = np.all(steps == 1) or np.all(steps == -1)
    if (by_one and (serial or long)) or (serial and long and rising > 0.98):
        return "row numbers"
    if names.names_identity(name) and long and len(np.unique(values)) > 0.9 * len(values):
        return "ids"
    return None


def _actions(codes: Floats, texts: tuple[str, ...]) -> dict[str, Ints]:
    """The rows of each action, given each row's place among the texts of a column."""
    rows = np.flatnonzero(~np.isnan(codes))
    places = codes[rows].astype(np.min_scalar_type(len(texts)))
    ends = np.cumsum(np.bincount(places, minlength=len(texts)))
    groups = np.split(rows[np.argsort(places, kind="stable")], ends)
    found: dict[str, list[Ints]] = {}
    for text, group in zip(texts, groups, strict=False):
        parts = [part.strip() for part in text.split(JOIN)] if JOIN in text else [text]
        for action in set(parts) - {""} if len(group) else ():
            found.setdefault(action, []).append(group)
    return {a: at[0] if len(at) == 1 else np.sort(np.concatenate(at)) for a, at in found.items()}


def _merged(done: dict[str, dict[str, Ints]], shared: Collection[str]) -> dict[str, Ints]:
    """The actions of all columns. A word that several columns hold is told apart by their names."""
    merged = {}
    for name, actions in done.items():
        for action, rows in actions.items():
            merged[f"{name} {action}" if action in shared else action] = rows
    return dict(sorted(merged.items()))
