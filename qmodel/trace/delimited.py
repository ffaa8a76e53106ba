"""CSV and its kin: which rows are data, and which name belongs to which column."""

import csv
import re
from itertools import islice
from statistics import median_high

from duckdb import DuckDBPyConnection

from qmodel.errors import QModelError, counted, quoted
from qmodel.trace.header import Rows, body, find_footer, find_header, find_units
from qmodel.trace.names import names_clock
from qmodel.trace.options import LogOptions, Reading, listed
from qmodel.trace.spelling import tidy
from qmodel.trace.table import Cells, Column, Table, by_line, check_size, literal
from qmodel.trace.text import TextCopy, unalign
from qmodel.trace.trace import ACTION
from qmodel.trace.values import has_decimal_commas

# In order of preference: a comma may be a decimal mark, and a space a part of a date.
_SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "space"}
_HEAD = 400
_FOOT = 30
_LONGEST = 1 << 18
_QUOTED = re.compile(r'(?<![^\s,;|])(?:"[^"]*")+')  # An inch mark, as in 5", opens no quote.


def read_delimited(
    db: DuckDBPyConnection, text: TextCopy, options: LogOptions, learned: Reading
) -> Table:
    lines = _head(text)
    separator = _separator(lines, options.separator, learned.separator)
    notes = [f"{_SEPARATORS.get(separator, quoted(separator))}-separated"]
    if aligned := separator == " " and unalign(text, lines):
        separator, lines, notes = "\t", _head(text), ["aligned by spaces"]
    places = _split(db, text, lines, separator)
    rows = _rows(db, 0, min(_HEAD, 50 + 20_000 // len(places)))
    if not rows:
        raise QModelError("Its first rows are empty. Give a log that begins with a header.")
    header = _header(rows, options.header)
    units = find_units(rows, header) if header else []
    start = max([header, *units]) + 1
    data = {line: row for line, row in rows.items() if line >= start}
    if not data:
        raise QModelError("It has a header and no rows. Give a log with a row for each snapshot.")
    if not header:
        notes.append("no header")
    elif header != min(rows):
        notes.append(f"header in row {header}")
    if units:
        notes.append(f"units in row {units[0]}")

    width = median_high(map(len, body(data)))
    names = rows[header] if header else [""] * width
    if len(names) > len(places) - 2:
        raise QModelError("Its quotes leave its cells in doubt. Quote whole cells, or none.")
    _drop_rows(db, places, names, start, notes)
    [(end,)] = db.execute("select coalesce(max(line), 0) from log").fetchall()
    last = _rows(db, max(end - _FOOT, min(data)), end)
    if footer := find_footer(last, names, data, listed(options.missing)):
        _delete(db, f"line >= {footer}")
        notes.append(f"left out the footer, from row {footer}")
    if names[0] == "#" and len(names) == width + 1:
        names = names[1:]
    names = [re.sub(r"^#\s+", "", names[0]), *names[1:]]
    row_names = len(names) == width - 1 and _has_row_names(db, names, data)
    if row_names:
        notes.append("left out the row names")
    used = places[row_names : row_names + len(names)]
    _check_widths(db, places, row_names + len(names), text.ended or footer > 0, notes)
    if aligned and (line := _first(db, f"{used[-1]} is null")):
        raise QModelError(
            f"Row {line} has fewer cells than the header, and spaces do not show which it lacks.\n"
            "Write NA in the empty cells, and quote the names that hold a space."
        )
    if len(names) == 1 and any(mark in names[0] for mark in "\t;|") and not options.separator:
        raise QModelError("Its rows differ in their separators. Name the right one: --separator.")

    below = [cell.strip("()[]-") for cell in rows[units[0]]] if units else []
    columns = [
        Column(
            name,
            Cells(db, f"select rowid + 1 as line, coalesce({place}, '') as cell from split"),
            unit,
        )
        for name, place, unit in zip(names, used, below + [""] * len(names), strict=False)
        if name or _first(db, f"trim({place}) != ''")
    ]
    comma = has_decimal_commas([cell for row in body(data) for cell in row], separator, options)
    numbers = by_line(db, "line::integer", "from log")
    return Table(columns, numbers, notes + ["decimal commas"] * comma, comma)


def _head(text: TextCopy) -> list[str]:
    """The first lines, with each quoted cell as one letter."""
    with text.path.open(encoding="utf-8") as file:
        head = "".join(islice(iter(lambda: file.readline(_LONGEST), ""), _HEAD))
    return _QUOTED.sub("q", head).replace("'", "").split("\n")


def _rows(db: DuckDBPyConnection, after: int, last: int) -> Rows:
    query = f"select rowid + 1, * from split where rowid >= {after} and rowid < {last}"
    found = sorted(db.execute(query).fetchall())
    rows = {line: [tidy(cell) for cell in cells if cell is not None] for line, *cells in found}
    return {line: row for line, row in rows.items() if any(row)}


def _split(db: DuckDBPyConnection, text: TextCopy, lines: list[str], separator: str) -> list[str]:
    """Make the view `log` of every row's cells, as text, and return their columns."""
    counts = [line.count(separator) for line in lines]
    check_size(0, max(counts))
    # Two spare columns show a row that is too long. A cell that a short row lacks is null.
    places = [f"c{at}" for at in range(max(counts) + 3)]
    # Threads cannot share out short rows where a quoted cell may hold a line end.
    db.execute(
        f"create table split as from read_csv({literal(str(text.path))}, auto_detect = false, "
        f"columns = {dict.fromkeys(places, 'varchar')}, delim = {literal(separator)}, "
        """quote = '"', escape = '"', nullstr = e'\\n\\n', allow_quoted_nulls = false, """
        f"null_padding = true, strict_mode = false, parallel = {not text.quotes}, "
        "hive_partitioning = false, buffer_size = 4194304);"
        "create view log as select rowid + 1 as line, * from split"
    )
    if text.quotes and not _first(db, f"line = {text.line_ends + (not text.ended)}"):
        _check_quotes(db, places, separator, median_high(counts))
    return places


def _check_quotes(db: DuckDBPyConnection, places: list[str], separator: str, usual: int) -> None:
    """Refuse a quote that has swallowed a row, which has the `usual` count of separators."""
    mark = rf"\x{{{ord(separator):x}}}"
    row = literal(rf"\n(?:[^\n{mark}]*{mark}){{{min(max(usual, 1), 999)}}}")
    if line := _first(db, f"regexp_matches(concat_ws('', {', '.join(places)}), {row})"):
        raise QModelError(f"Row {line} opens a quote and does not close it. Mend that row.")


def _mark(option: str) -> str:
    by_name = {name: mark for mark, name in _SEPARATORS.items()} | {"\\t": "\t"}
    if len(mark := by_name.get(option, option)) != 1 or mark in '"\r\n\0':
        raise QModelError("--separator takes one character, or the word tab or space.")
    return mark


def _separator(lines: list[str], option: str | None, learned: str | None) -> str:
    if option:
        return _mark(option)
    # A title, a footer or a line cut short would mislead the sniffer, so it sees the rows between.
    whole = [line for line in lines[:-1] or lines if line.strip(" \t;|,")]
    sample = "\n".join(whole[len(whole) // 2 : len(whole) * 3 // 4 + 1][-40:]).replace('"', "")
    if learned and _mark(learned) in sample:
        return _mark(learned)
    spaced = all(" " in line for line in whole)
    sniffer = csv.Sniffer()
    sniffer.preferred = [mark for mark in "\t;|," if mark in sample] or [" " if spaced else ","]
    try:
        return sniffer.sniff(sample, "".join(sniffer.preferred)).delimiter
    except csv.Error:  # One column, or rows of different lengths.
        return sniffer.preferred[0]


def _header(rows: Rows, option: str | None) -> int:
    if option is None:
        return find_header(rows)
    if not str(option).isdecimal() or int(option) not in (0, *rows):
        raise QModelError(f"--header takes 0, or a row from 1 to {max(rows)} that is not blank.")
    return int(option)


def _first(db: DuckDBPyConnection, condition: str) -> int:
    """The first row where a condition holds, or 0."""
    return int(db.execute(f"select min(line) from log where {condition}").fetchall()[0][0] or 0)


def _delete(db: DuckDBPyConnection, condition: str) -> int:
    """Drop the rows where a condition holds, and count them."""
    query = f"delete from split where rowid + 1 in (select line from log where {condition})"
    return int(db.execute(query).fetchall()[0][0])


def _blank(places: list[str]) -> str:
    # Trimming is slow, so most rows are settled by their first character.
    cells = f"trim(concat({', '.join(places)}), ' \t\xa0\x1a')"
    first = places[0]
    return f"({first} is null or {first} < '!' or {first} >= '~') and {cells} = ''"


def _drop_rows(
    db: DuckDBPyConnection, places: list[str], names: list[str], start: int, notes: list[str]
) -> None:
    _delete(db, f"line < {start}")
    dropped = {"blank row": _blank(places)}
    if len(names) > 1:
        dropped["comment"] = "c1 is null and starts_with(c0, '#')"
    if any(names) and len(names) > 1:
        dropped["repeated header"] = " and ".join(
            f"{place} in ({literal(name, ' ' + name, name + ' ', chr(0xFEFF) + name)})"
            for place, name in zip(places, names[:2], strict=False)
        )
    for what, condition in dropped.items():
        if count := _delete(db, condition):
            notes.append(f"skipped {counted(count, what)}")


def _has_row_names(db: DuckDBPyConnection, names: list[str], data: Rows) -> bool:
    """Whether rows one longer than the header start with a name, as in R, or end in a separator."""
    if any(re.fullmatch(r"-?\d*\.\d+", row[0]) for row in data.values()):
        return False
    last = f"c{len(names)}"
    [(unique, filled, numbered, clocked)] = db.execute(
        f"select count(distinct c0) = count(*), bool_or(trim({last}) != ''), "
        "min(try_cast(c0 as bigint)) = 1, "
        "count(distinct c1) = count(*) and bool_and(c1 similar to ' *[0-9].*') "
        f"from log where {last} is not null"
    ).fetchall()
    # The last column is empty either way in a log of time passing, with no action done.
    idle = numbered and clocked and names_clock(names[0]) and names[-1].lower() == ACTION
    return bool(unique and (filled or idle))


def _check_widths(
    db: DuckDBPyConnection, places: list[str], width: int, ended: bool, notes: list[str]
) -> None:
    """Refuse a row that is too long, tell of short ones, and drop a last row cut short."""
    if line := _first(db, f"c{width} is not null and not ({_blank(places[width:])})"):
        raise QModelError(
            f"Row {line} has more cells than the header's {width}.\n"
            "Quote the cells that hold a separator, or say --separator or --header."
        )
    end = places[width - 1]
    [(last, rows, short)] = db.execute(
        f"select max(line), count(*), count(*) - count({end}) from log"
    ).fetchall()
    if rows > 1:
        [(cell,)] = db.execute(f"select {end} from log where line = {last}").fetchall()
        if (cell is None and (short == 1 or not ended)) or (
            not ended and _is_cut(db, end, tidy(cell), last)
        ):
            _delete(db, f"line = {last}")
            notes.append(f"left out the last row, {last}, which is cut short")
            short -= cell is None
    if short:
        line = _first(db, f"{end} is null")
        notes.append(f"{counted(short, 'short row')} (first: {line}) ending in missing values")


def _is_cut(db: DuckDBPyConnection, place: str, cell: str, line: int) -> bool:
    """Whether the file's last cell is unlike any other, and the mere beginning of a value."""
    if number := re.fullmatch(r"-?\d+[.,]?(\d*)", cell):
        # A number looks cut only among others that all have the same, greater count of decimals.
        decimals = f"len(regexp_extract({place}, '[.,](\\d+)', 1))"
        [(fewest, most, count)] = db.execute(
            f"select min({decimals}), max({decimals}), count(*) from log "
            f"where line between {line - _HEAD} and {line - 1} and {place} != ''"
        ).fetchall()
        return bool(count >= 20 and len(number[1]) < fewest == most)
    if _first(db, f"line < {line} and trim({place}) = {literal(cell)}"):
        return False
    begun = f"line < {line} and starts_with(trim({place}), {literal(cell)})"
    return bool(re.fullmatch(r"[-+]|-?[\d.,]+[eE][-+]?", cell) or _first(db, begun))
