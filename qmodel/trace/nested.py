"""Parquet and JSON Lines, whose nested values become `object.property` columns."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from duckdb import DuckDBPyConnection

from qmodel.arrays import Ints
from qmodel.errors import QModelError
from qmodel.trace.table import MAX_COLUMNS, Cells, Column, Table, by_line, check_size, literal
from qmodel.trace.trace import ACTION, JOIN

_NUMERIC = ("double", "float", "decimal", "tinyint", "smallint", "integer", "bigint")


def read_parquet(db: DuckDBPyConnection, path: Path) -> Table:
    file = f"read_parquet({literal(str(path))}, hive_partitioning = false, file_row_number = true)"
    db.execute(
        "create view log as select file_row_number + 1 as line, "
        f"struct_pack(*columns(* exclude file_row_number)) as record from {file}"
    )
    [(size,)] = db.execute("select count(*) from log").fetchall()
    return _flattened(db, np.arange(1, size + 1), ["Parquet"])


def read_json_lines(db: DuckDBPyConnection, path: Path) -> Table:
    db.execute(
        "create table texts as from (select row_number() over () as line, text "
        f"from read_csv({literal(str(path))}, auto_detect = false, hive_partitioning = false, "
        "columns = {text: varchar}, delim = e'\\x01', quote = '', escape = '', parallel = false)) "
        "where ltrim(text, e' \\t') != ''"
    )
    notes = ["JSON Lines"]
    lines = by_line(db, "line", "from texts")
    is_object = "starts_with(ltrim(text, e' \\t'), '{') and json_valid(text)"
    [(bad,)] = db.execute(f"select min(line) from texts where not ({is_object})").fetchall()
    if bad == lines[-1] and len(lines) > 1:
        notes.append(f"left out the last row, {bad}, which is cut short")
        db.execute(f"delete from texts where line = {bad}")
        lines = lines[:-1]
    elif bad:
        raise QModelError(f"Row {bad} is not a JSON object. Put one whole object on each line.")
    # The first row of each shape, in order, so that the columns are in the file's order.
    [(shape,)] = db.execute(
        "select json_structure('[' || string_agg(text, ',' order by line) || ']') -> 0 from texts "
        "where line in (select min(line) from texts group by json_structure(text))"
    ).fetchall()
    # Each value is taken as text, so that it means what it would in a CSV file.
    shape = _as_text(json.loads(shape))
    if not isinstance(shape, dict):
        raise QModelError("Its objects are empty. Give a log with a key for each variable.")
    check_size(len(lines), len(shape))
    record = f"from_json(text, {literal(json.dumps(shape))})"
    db.execute(f"create table log as select line, {record} as record from texts; drop table texts")
    return _flattened(db, lines, notes)


def _as_text(shape: Any) -> Any:
    if isinstance(shape, dict) and shape:
        if len(set(map(str.lower, shape))) < len(shape):
            raise QModelError("It has keys that differ only in letter case. Export it as CSV.")
        return {key: _as_text(inner) for key, inner in shape.items()}
    return [_as_text(shape[0])] if isinstance(shape, list) else "varchar"


def _flattened(db: DuckDBPyConnection, lines: Ints, notes: list[str]) -> Table:
    leaves = []
    for leaf in _leaves(db, (), "record", db.sql("select record from log").types[0]):
        leaves.append(leaf)
        check_size(len(lines), len(leaves))
    columns = []
    for name, value, kind in leaves:
        if kind in _NUMERIC:
            value += "::double" * (kind == "decimal")
            columns.append(Column(name, by_line(db, value, "from log")))
        else:
            text = f"select line, coalesce({value}::varchar, '') as cell from log"
            columns.append(Column(name, Cells(db, text)))
    return Table(columns, lines, notes)


def _leaves(
    db: DuckDBPyConnection, path: tuple[str, ...], value: str, kind: Any
) -> Iterator[tuple[str, str, str]]:
    """The name, the SQL and the type of each single value within a value."""
    name = ".".join(path)
    if kind.id == "struct":
        for key, inner in kind.children:
            yield from _leaves(db, (*path, key), f"struct_extract({value}, {literal(key)})", inner)
    elif kind.id not in ("list", "array"):
        yield name, value, kind.id
    elif name.lower() == ACTION and not _holds_numbers(db, value):
        yield name, f"array_to_string({value}, {literal(JOIN)})", "varchar"
    else:
        [(size,)] = db.execute(f"select max(len({value})) from log").fetchall()
        for at in range(min(size or 0, MAX_COLUMNS + 1)):
            yield from _leaves(db, (*path, str(at)), f"{value}[{at + 1}]", kind.children[0][1])


def _holds_numbers(db: DuckDBPyConnection, value: str) -> bool:
    query = f"select bool_and(try_cast({value}[1] as double) is not null) from log"
    return bool(db.execute(f"{query} where len({value}) > 0").fetchall()[0][0])
