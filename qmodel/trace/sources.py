"""From a file, a frame or a dict of arrays to a Table."""

import gzip
import json
import os
import re
import shutil
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from duckdb import DuckDBPyConnection

from qmodel.errors import QModelError, counted, quoted
from qmodel.folders import scratch, scratch_file
from qmodel.trace.delimited import read_delimited
from qmodel.trace.nested import read_json_lines, read_parquet
from qmodel.trace.options import LogOptions, Reading
from qmodel.trace.table import Cells, Column, Table, check_size, literal
from qmodel.trace.text import copy_text

_DOCUMENT = re.compile(r"\s*(\[\s*\{|<\?xml|<!DOCTYPE|<html)")
_JSON_LINE = re.compile(r'\A\s*\{|^\{".*\}$', re.MULTILINE)


@contextmanager
def open_table(source: object, options: LogOptions, learned: Reading) -> Iterator[Table]:
    """The source's columns, which can be read until the block ends."""
    try:
        with scratch() as folder, scratch_file(folder) as copy:
            # Past this much memory DuckDB keeps the cells in the folder, leaving room to learn.
            config: dict[str, Any] = {"temp_directory": str(folder), "memory_limit": "1GB"}
            config |= {"autoinstall_known_extensions": False, "threads": 2}
            config |= {"preserve_insertion_order": True}  # Rows are numbered as they are loaded.
            with duckdb.connect(config=config) as db:
                db.execute("set enable_progress_bar = false")
                if isinstance(source, str | os.PathLike):
                    table = _read_file(db, Path(source), copy, options, learned)
                else:
                    table = _read_frame(db, source)
                table.learned = learned
                yield table
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise QModelError("Its gzip data is damaged. Unpack what is left with zcat.") from error
    except (OSError, duckdb.IOException, duckdb.OutOfMemoryException) as error:
        raise QModelError(
            f"Reading it failed: {str(error).splitlines()[0]}.\n"
            "Check that the temporary folder has room, or name another in TMPDIR."
        ) from error
    except duckdb.Error as error:
        reason = str(error).splitlines()[0][:200]
        raise QModelError(f"It is damaged, or is not a table: {reason!r}.") from error
    except RuntimeError as error:
        if str(error) == "Query interrupted":  # How DuckDB passes on Ctrl-C.
            raise KeyboardInterrupt from None
        raise


def _read_file(
    db: DuckDBPyConnection, path: Path, copy: Path, options: LogOptions, learned: Reading
) -> Table:
    """DuckDB gets a plain copy, so it never takes a name for a glob or a URL, a pipe can be read,
    and a log that is still being written holds still."""
    try:
        file = path.open("rb")
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise QModelError(f"{reason}. Give the path of a log file.") from error
    with file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        if stream.peek(4).startswith(b"PAR1"):
            with copy.open("wb") as plain:
                shutil.copyfileobj(stream, plain)
            return read_parquet(db, copy)
        text = copy_text(stream, copy, options.encoding, learned.encoding)
    with copy.open(encoding="utf-8") as file_copy:
        start = file_copy.read(1 << 16)
    if not start.strip():
        raise QModelError("It is empty. Give a log with a header and a row for each snapshot.")
    if _DOCUMENT.match(start):
        raise QModelError("It is a document. Export it as CSV, Parquet or JSON Lines.")
    is_json = _JSON_LINE.search(start)
    table = read_json_lines(db, copy) if is_json else read_delimited(db, text, options, learned)
    os.truncate(copy, 0)
    if text.encoding == "Windows-1252" and not (options.encoding or learned.encoding):
        # Every code page looks like this one, and only the user can tell if the words are right.
        word = max(re.findall(r"\w*[^\0-\x7f]\w*", start), key=len, default="")
        doubt = f"if {quoted(word) if word else 'a word'} is garbled, say --encoding"
        table.notes.insert(1, f"taken for Windows-1252 ({doubt}, such as cp1251)")
    elif not text.encoding.lower().startswith(("utf-8", "ascii")):
        table.notes.insert(1, text.encoding)
    if text.torn:
        torn = counted(len(text.torn), "row")
        table.notes.append(f"left out what NUL bytes tore, in {torn} (first: {text.torn[0]})")
    return table


def _series(frame: Any) -> list[tuple[Any, Any]]:
    """The named columns of a dict, or of a pandas or polars frame, known by their methods."""
    if isinstance(frame, Mapping):
        return list(frame.items())
    if hasattr(type(frame), "collect"):
        frame = frame.collect()
    if hasattr(type(frame), "get_columns"):
        return [(series.name, series) for series in frame.get_columns()]
    if not hasattr(type(frame), "itertuples"):
        raise QModelError("It is no log. Give a path, a data frame or a dict of arrays.")
    index = [(name, frame.index.get_level_values(i)) for i, name in enumerate(frame.index.names)]
    return [
        ("index" if name is None else name, level)
        for name, level in index
        if (name is not None or level.dtype.kind in "mM") and name not in frame.columns
    ] + list(frame.items())


def _read_frame(db: DuckDBPyConnection, frame: object) -> Table:
    columns: list[Column] = []
    size = 0
    for key, series in _series(frame):
        name = ".".join(map(str, key)) if isinstance(key, tuple) else str(key)
        mixed = isinstance(series, list | tuple) and not all(map(np.isreal, series[:1]))
        values = series.to_numpy() if hasattr(series, "to_numpy") else series
        values = np.fromiter(values, object) if mixed else np.asanyarray(values)
        if values.ndim != 1 or (columns and len(values) != size):
            raise QModelError(f"Column {name!r} does not have one value for each row. Mend it.")
        size = len(values)
        check_size(size, len(columns) + 1)
        if values.dtype.kind in "biuf":
            columns.append(Column(name, values))
        elif values.dtype.kind == "m":
            columns.append(Column(name, values / np.timedelta64(1, "s"), unit="s"))
        else:
            texts = (values if values.dtype.kind == "O" else values.astype(str)).tolist()
            table = f"column{len(columns)}"
            # One JSON text, since DuckDB would import pandas to take an array or a parameter.
            cells = literal(json.dumps(texts, default=str))
            db.execute(
                f"create table {table} as select unnest(range(1, {size} + 1)) as line, "
                f"""unnest(from_json({cells}, '["varchar"]')) as cell"""
            )
            columns.append(Column(name, Cells(db, f"from {table}").mapped("coalesce(cell, '')")))
    return Table(columns, np.arange(1, size + 1), [])
