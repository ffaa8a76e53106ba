"""What a column holds: numbers, categories, or dates and times."""

import re
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import duckdb
import numpy as np
from numpy.typing import NDArray

from qmodel.arrays import Floats
from qmodel.errors import QModelError, quoted
from qmodel.trace.dates import ISO, MOMENT, UNPADDED
from qmodel.trace.names import UNIT
from qmodel.trace.options import LogOptions, listed
from qmodel.trace.spelling import FALSE, MISSING, NO_NUMBER, TRUE, is_marked, tidy, unmarked
from qmodel.trace.table import TRIMMED, Cells, Column, Table, fault, literal

_FEW = 12
"""So many different numbers may be the labels of categories, as in 1, 2, 3, N and R."""
_GAP = "[ '’\xa0\u202f]"
_POWER = r"(?:[eE][-+]?\d+)?"
# Tried in order. The mark in 1,234 or 1.234 may be a decimal one or set off thousands.
_SHAPES = {
    "whole": rf"[-+]?(?:\d+{_POWER}|\d{{1,3}}(?:{_GAP}\d{{3}})+|(?i:inf|infinity|nan))",
    "1.234": r"[-+]?[1-9]\d{0,2}\.\d{3}",
    "1,234": r"[-+]?[1-9]\d{0,2},\d{3}",
    "point": rf"[-+]?(?:(?:\d+\.\d*|\.\d+){_POWER}|[1-9]\d?\d?(?:(?:,|{_GAP})\d{{3}})+(?:\.\d*)?)",
    "comma": rf"[-+]?(?:(?:\d+,\d*|,\d+){_POWER}|[1-9]\d?\d?(?:(?:\.|{_GAP})\d{{3}})+(?:,\d*)?)",
}
_KIND = f"""case
    when lower(cell) in ({literal(*NO_NUMBER)}) then 'missing'
    when lower(cell) in ({literal(*TRUE, *FALSE)}) then 'boolean'
    when starts_with(cell, '''') and not ends_with(cell, '''') then 'marked'
    {" ".join(f"when cell similar to {literal(s)} then '{kind}'" for kind, s in _SHAPES.items())}
    when cell similar to '.*[0-9].*' and cell similar to {literal(MOMENT)}
        then if(cell similar to {literal(UNPADDED)}, 'unpadded', 'moment')
    else 'word' end"""


class Tally(NamedTuple):
    """The cells of one kind, and the first of them."""

    distinct: int
    cells: int
    line: int
    example: str


@dataclass(frozen=True, eq=False)
class Numbers:
    values: Floats
    boolean: bool = False


@dataclass(frozen=True, eq=False)
class Text:
    """Cells that are not numbers. They are coded only if they are needed."""

    cells: Cells
    kind: Literal["words", "moments"]
    tally: Tally


def has_decimal_commas(cells: list[str], separator: str, options: LogOptions) -> bool:
    """Whether a file with these cells writes its numbers with decimal commas."""
    if options.decimal not in (None, "point", "comma"):
        raise QModelError("--decimal takes point or comma.")
    if options.decimal or not any("," in cell for cell in cells):
        return options.decimal == "comma"
    shapes = {next((k for k, s in _SHAPES.items() if re.fullmatch(s, c)), "") for c in cells}
    return "point" not in shapes and ("comma" in shapes or (separator == ";" and "1,234" in shapes))


def interpret(column: Column, table: Table, options: LogOptions) -> Numbers | Text:
    """The column's numbers, or what kind of text it holds. A doubtful one is an error."""
    missing = listed(options.missing)
    if not isinstance(column.data, Cells):
        return Numbers(_finite(column.data, missing), column.data.dtype.kind == "b")
    cells = column.data
    if missing:
        cells = cells.mapped(f"if(trim(cell) in ({literal(*missing)}), '', cell)")
    if (plain := _plain(cells, table.comma)) is not None:
        return Numbers(_finite(plain, missing))
    if tally := _iso(cells):
        return Text(cells, "moments", tally)
    kinds = _census(cells)
    if "word" in kinds and (
        found := re.fullmatch(rf"[-+]?[\d.,]+ ?({UNIT})", kinds["word"].example)
    ):
        bare = cells.trimmed().mapped(
            f"regexp_replace(cell, {literal(f' ?{re.escape(found[1])}$')}, '')"
        )
        if "word" not in (without := _census(bare)):
            cells, kinds, column.unit = bare, without, found[1]
            table.notes.append(f"{quoted(column.name)} in {found[1]}")
    kinds.pop("missing", None)

    numbers = [tally for kind, tally in kinds.items() if kind in _SHAPES]
    if kinds.keys() <= {*_SHAPES, "boolean"} and not (
        "boolean" in kinds and _total(numbers).distinct > 2 + 2 * kinds["boolean"].distinct
    ):
        values = _finite(_spelled(cells, _comma(column, table, kinds, options)), missing)
        if "boolean" not in kinds or np.isin(values[~np.isnan(values)], (0, 1)).all():
            return Numbers(values, "boolean" in kinds)
    every = _total(list(kinds.values()))
    if kinds.keys() - {"unpadded"} == {"moment"}:
        return Text(cells, "moments", every)
    if "marked" not in kinds:
        _refuse_stray(column, kinds, "numbers", set(_SHAPES))
        _refuse_stray(column, kinds, "dates or times", {"moment"})
    return Text(cells, "words", every)


def categories(column: Column, options: LogOptions) -> tuple[Floats, tuple[str, ...]]:
    """Each row's place among the column's sorted texts, or NaN, and those texts."""
    missing = listed(options.missing)
    if isinstance(column.data, Cells):
        cells, codes = column.data.coded()
    else:
        numbers, codes = np.unique(column.data, return_inverse=True)
        cells = [str(number).removesuffix(".0") for number in numbers.tolist()]
    texts = [
        None if not is_marked(cell) and cell in (*MISSING, *missing) else unmarked(cell)
        for cell in map(tidy, cells)
    ]
    labels = sorted({text for text in texts if text is not None})
    place: dict[str | None, float] = {text: at for at, text in enumerate(labels)}
    return np.array([place.get(text, np.nan) for text in texts], float)[codes], tuple(labels)


def _finite(data: NDArray[Any], missing: list[str]) -> Floats:
    """A copy in which whatever is no measurement is NaN."""
    values: Floats = data.astype(float)
    codes = [float(word) for word in missing if re.fullmatch(r"-?\d+(\.\d+)?", word)]
    values[np.isinf(values) | np.isin(values, codes)] = np.nan
    return values


def _plain(cells: Cells, comma: bool) -> Floats | None:
    """The quick way, for a column of nothing but ordinary numbers and gaps."""
    # DuckDB would read the label 1_2 as twelve.
    odd = "contains(cell, '_')" + " or contains(cell, '.')" * comma
    number = "replace(cell, ',', '.')" if comma else "cell"
    try:
        return cells.fetch(
            f"coalesce(if({odd}, null, try_cast({number} as double)), "
            f"if(cell in ({literal(*MISSING)}), 'nan'::double, error(cell)))"
        )
    except duckdb.InvalidInputException:
        return None


def _iso(cells: Cells) -> Tally | None:
    """The quick way, for a column of nothing but ISO dates with times."""
    if cells.query(f"from cells where cell not similar to {literal(ISO)} limit 1").fetchall():
        return None
    query = "select count(*), count(*), min(line), arg_min(cell, line) from cells"
    return Tally(*cells.query(query).fetchall()[0])


def _census(cells: Cells) -> dict[str, Tally]:
    distinct = f"select cell, min(line) as line, count(*) as n from ({cells.source}) group by cell"
    rows = cells.db.execute(
        f"select {_KIND} as kind, count(*), sum(n), min(line), arg_min(cell, line) "
        f"from (select {TRIMMED} as cell, line, n from ({distinct})) group by kind"
    ).fetchall()
    return {kind: Tally(*tally) for kind, *tally in rows}


def _total(tallies: list[Tally]) -> Tally:
    line, example = min(((tally.line, tally.example) for tally in tallies), default=(0, ""))
    return Tally(sum(t.distinct for t in tallies), sum(t.cells for t in tallies), line, example)


def _comma(column: Column, table: Table, kinds: dict[str, Tally], options: LogOptions) -> bool:
    """Whether 1,234 is a little more than one in this column, and 1.234 more than a thousand."""
    if ("comma" in kinds) != ("point" in kinds):
        if "comma" in kinds and not table.comma:
            table.notes.append(f"decimal commas in {quoted(column.name)}")
        return "comma" in kinds
    doubtful = kinds.get("1.234" if table.comma else "1,234")
    if doubtful and not options.decimal and not (table.comma and "1,234" in kinds):
        cause = f"{quoted(doubtful.example)} may be a fraction or a number of thousands"
        raise fault(column, doubtful.line, cause, "Say --decimal comma or --decimal point")
    return options.decimal == "comma" if options.decimal else table.comma


def _spelled(cells: Cells, comma: bool) -> Floats:
    """Numbers however they are spelled, and booleans."""
    with_comma = ["comma", *["1.234", "1,234"] * comma]
    point = f"if({_KIND} in ({literal(*with_comma)}), translate(cell, ',.', '.'), cell)"
    return cells.trimmed().fetch(
        f"case when lower(cell) in ({literal(*TRUE)}) then 1 "
        f"when lower(cell) in ({literal(*FALSE)}) then 0 "
        f"else coalesce(try_cast(regexp_replace({point}, {literal(f',|{_GAP}')}, '', 'g') "
        "as double), 'nan'::double) end"
    )


def _refuse_stray(column: Column, kinds: dict[str, Tally], what: str, usual: set[str]) -> None:
    """Refuse a column that would be numbers, or dates, but for a few words."""
    most = _total([tally for kind, tally in kinds.items() if kind in usual])
    stray = _total([tally for kind, tally in kinds.items() if kind not in usual])
    rare = stray.cells <= max(2, most.cells // 20)
    # Labels may be whole numbers, but are seldom fractions.
    fractions = bool(usual & kinds.keys() - {"whole"})
    outnumbered = stray.cells < most.cells and (rare or fractions)
    if stray.cells and (outnumbered or most.distinct > max(_FEW, stray.distinct)):
        word, name = quoted(stray.example), quoted(column.name)
        raise fault(
            column,
            stray.line,
            f"{word} stands among {what}",
            f"Say --missing {word} if it means no value, --text {name} for categories, "
            f"or --ignore {name}",
        )
