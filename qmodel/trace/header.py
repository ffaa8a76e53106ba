"""What stands around a CSV file's data: a title, the names and their units, and a footer."""

import re
from collections import Counter
from statistics import median_high

from qmodel.trace.names import ROLES, TIME_UNITS, UNIT, names_clock, split_unit
from qmodel.trace.spelling import is_marked, is_number, is_word

Rows = dict[int, list[str]]
"""The tidy cells of the rows that are not blank, by their number in the file."""

_UNIT = re.compile(rf"{UNIT}|\W*|\(.*\)|\[.*\]|{'|'.join(TIME_UNITS)}|bool|count|text|none")
_SUMMARY = re.compile(
    r"(?i)\W*(?:(?:grand |sub)?totals?|sum|summe|summary|gesamt|mean|average|avg|median|mittelwert"
    r"|min|max|minimum|maximum|count|std|stdev|(?:end of|exported|generated) .*)\W*"
)
_RULED = re.compile(r"[-=*_]{4,}")
_COUNTED = re.compile(r"\d+ [^\W\d]{4}[^\d]*")


def body(rows: Rows) -> list[list[str]]:
    """Rows that are surely data: the later half."""
    return list(rows.values())[len(rows) // 2 :][-200:]


def find_header(rows: Rows) -> int:
    """The number of the row of names, or 0 if the data has none."""
    numeric = _numeric(rows)
    width = median_high(_filled(row) for row in body(rows))
    top = next(iter(rows))
    if len(rows) == 1 or rows[top][:3] == list(ROLES):
        return top
    above = []
    for line, row in rows.items():
        cells = [row[at] for at in numeric if at < len(row)]
        if any(map(is_number, cells)) and not any(map(is_word, cells)) and len(row) >= width:
            break
        above.append(line)
    # R leaves out the name of the row names, and pandas leaves it empty.
    full = [line for line in above if _filled(rows[line]) >= max(width - 1, min(width, 2))]
    wordy = [line for line in full if _names_over(rows[line], numeric)]
    if wordy:
        line = wordy[-1]
        while line - 1 in wordy and _is_subheading(rows[line], rows[line - 1]):
            line -= 1
        return line
    if numeric and not above:
        counting = [cell for cell in rows[top] if cell]
        return top if len(counting) > 1 and counting == [*map(str, range(len(counting)))] else 0
    return _header_of_text(rows, full or above[-1:])


def find_units(rows: Rows, header: int) -> list[int]:
    """The rows between the names and the data."""
    numeric, found = _numeric(rows), []
    for line in range(header + 1, header + 3):
        row = rows.get(line, [])
        cells = [row[at] for at in numeric if at < len(row) and row[at]]
        if not cells or any(map(is_number, cells)) or line >= max(rows):
            break
        if not (_is_units(row) or (all(map(is_word, cells)) and len(cells) > 1)):
            break
        found.append(line)
    return found


def find_footer(last: Rows, names: list[str], data: Rows, missing: list[str]) -> int:
    """Where the `last` rows turn from values like those of `data` to remarks or sums, or 0."""
    numeric, footer = _numeric(data), 0
    seen = Counter(cell for row in (data | last).values() for cell in enumerate(row))
    for line, row in reversed(last.items()):
        at, label = next(cell for cell in enumerate(row) if cell[1])
        whole = all(place < len(row) and row[place] for place in numeric)
        # A word among measurements, in a row that is otherwise whole, may be a sensor's fault.
        misplaced = at in numeric and (not whole or _has_clock(names[at : at + 1]))
        prose = numeric and " " in label and all(map(is_word, filter(None, row[at + 1 :])))
        remark = len(names) > 1 and (misplaced or prose)
        wordy = (is_word(label) or _COUNTED.fullmatch(label)) and not is_marked(label)
        novel = wordy and seen[at, label] == 1 and label not in missing
        if not (_RULED.fullmatch(label) or (novel and (remark or _SUMMARY.fullmatch(label)))):
            break
        footer = line
    return footer


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _numeric(rows: Rows) -> list[int]:
    """The places of the columns that hold numbers, dates or times."""
    votes: Counter[int] = Counter()
    for row in body(rows)[-30:]:
        for at, cell in enumerate(row):
            votes[at] += is_number(cell) - is_word(cell)
    return [at for at, vote in votes.items() if vote > 0]


def _names_over(row: list[str], numeric: list[int]) -> bool:
    cells = [row[at] for at in numeric if at < len(row)]
    words = sum(map(is_word, cells))
    return words > 0 and (words > sum(map(is_number, cells)) or _has_clock(row[:1]))


def _has_clock(row: list[str]) -> bool:
    return any(names_clock(split_unit(cell)[0]) for cell in row)


def _is_units(row: list[str]) -> bool:
    cells = [cell for cell in row if cell]
    return 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) > len(cells)


def _is_subheading(row: list[str], above: list[str]) -> bool:
    if _filled(above) < _filled(row) or any(map(is_marked, row)):
        return False
    has_units = sum(bool(re.fullmatch(UNIT, cell)) for cell in row) > 1
    return _is_units(row) or (_has_clock(above) and (has_units or not _has_clock(row)))


def _header_of_text(rows: Rows, full: list[int]) -> int:
    """With no numbers to go by: the first full row, unless a later one is plainly the header."""
    seen = Counter(cell for row in rows.values() for cell in enumerate(row))
    header = full[0]
    for line in full[1:]:
        if len(rows) < 20 or any(seen[cell] > 1 for cell in enumerate(rows[line]) if cell[1]):
            break
        has_role = any(cell.lower() in ROLES for cell in rows[line])
        if has_role or line - 1 not in rows or len(rows[line]) > len(rows[header]) + 1:
            header = line
    return header
