"""Writing files so that a fault never leaves half of one in place of a good one."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
from numpy.typing import NDArray

from qmodel.errors import QModelError

# A spreadsheet runs a cell that begins with one of these. An apostrophe before it makes it text.
FORMULA = ("=", "+", "-", "@", "\t", "\r")
_ROWS_AT_ONCE = 65_536


@contextmanager
def writing(path: str | Path) -> Iterator[None]:
    """Turn the system's refusal to write `path` into an error for the user."""
    try:
        yield
    except OSError as error:
        raise QModelError(
            f"Cannot write {path}: {error.strerror or error}. Make room, or write somewhere else."
        ) from error


@contextmanager
def _replacing(path: str | Path) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once it is whole."""
    with writing(path):
        if Path(path).exists() and not Path(path).is_file():
            # A pipe or a device, such as /dev/stdout, is written to and never replaced.
            with Path(path).open("wb") as stream:
                yield stream
            return
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{os.urandom(6).hex()}.partial")
        try:
            with partial.open("xb") as file:
                if target.exists():
                    partial.chmod(target.stat().st_mode)
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def write_atomically(path: str | Path, data: str | bytes) -> None:
    """Write the whole file, and its folder if need be, or leave what was there."""
    with _replacing(path) as file:
        file.write(data.encode() if isinstance(data, str) else data)


def text_cell(text: str) -> str:
    """A CSV cell that a spreadsheet shows as text."""
    if text.lstrip(" ").startswith(FORMULA):
        text = "'" + text
    if text != text.strip() or any(mark in text for mark in ',;|"\t\r\n'):
        return '"' + text.replace('"', '""') + '"'
    return text


def _cells(values: NDArray[Any] | Sequence[str]) -> Iterable[str]:
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        numbers = values.astype(np.uint8) if values.dtype.kind == "b" else values
        # msgspec writes the shortest exact digits ten times faster than repr, and NaN as null.
        return msgspec.json.encode(numbers.tolist())[1:-1].decode().replace("null", "").split(",")
    texts = values.tolist() if isinstance(values, np.ndarray) else values
    cells = {text: "" if text is None else text_cell(str(text)) for text in set(texts)}
    return map(cells.__getitem__, texts)


def write_table(path: str | Path, columns: Mapping[str, NDArray[Any] | Sequence[str]]) -> None:
    """Write columns of numbers or of text as CSV. NaN and None are empty cells."""
    size = max(map(len, columns.values()), default=0)
    with _replacing(path) as file:
        file.write((",".join(map(text_cell, columns)) + "\n").encode())
        for start in range(0, size, _ROWS_AT_ONCE):
            cells = [_cells(values[start : start + _ROWS_AT_ONCE]) for values in columns.values()]
            file.write(("\n".join(map(",".join, zip(*cells, strict=True))) + "\n").encode())
