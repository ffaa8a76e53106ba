"""Writing files so that a fault never leaves half of one in place of a good one."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from qmodel.errors import QModelError
from qmodel.folders import scratch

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


def write_together(files: Iterable[tuple[Path, str | bytes | Iterable[bytes]]]) -> None:
    """Write all these files, and their folders if need be, or leave what was there.

    Even after a kill, the first is whole, and no old file of the set stands beside a new one.
    """
    with ExitStack() as stack:
        staged: list[_Staged] = []
        for path, data in files:
            data = data.encode() if isinstance(data, str) else data
            blocks = [data] if isinstance(data, bytes) else data
            with writing(path):
                if path.exists() and not path.is_file():
                    # A pipe or a device, such as /dev/stdout, is written to and never replaced.
                    with path.open("wb") as stream:
                        stream.writelines(blocks)
                else:
                    staged.append(_stage(Path(os.path.realpath(path)), blocks, stack))
        if staged:
            _commit(*staged)


class _Staged(NamedTuple):
    target: Path
    new: Path
    old: Path


def _stage(target: Path, blocks: Iterable[bytes], stack: ExitStack) -> _Staged:
    target.parent.mkdir(parents=True, exist_ok=True)
    folder = stack.enter_context(scratch(target.parent))
    staged = _Staged(target, folder / "new", folder / "old")
    with staged.new.open("xb") as file:
        if target.exists():
            staged.new.chmod(target.stat().st_mode)
        file.writelines(blocks)
        file.flush()
        os.fsync(file.fileno())
    return staged


def _commit(first: _Staged, *others: _Staged) -> None:
    try:
        for each in others:
            with writing(each.target), suppress(FileNotFoundError):
                each.target.replace(each.old)
        with writing(first.target):
            first.new.replace(first.target)
    finally:
        # The others follow the first, whether it was replaced or not.
        for each in others:
            with writing(each.target), suppress(FileNotFoundError):
                (each.old if first.new.exists() else each.new).replace(each.target)


def write_atomically(path: str | Path, data: str | bytes | Iterable[bytes]) -> None:
    """Write the whole file, and its folder if need be, or leave what was there."""
    write_together([(Path(path), data)])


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
    write_atomically(path, _lines(columns))


def _lines(columns: Mapping[str, NDArray[Any] | Sequence[str]]) -> Iterator[bytes]:
    yield (",".join(map(text_cell, columns)) + "\n").encode()
    for start in range(0, max(map(len, columns.values()), default=0), _ROWS_AT_ONCE):
        cells = [_cells(values[start : start + _ROWS_AT_ONCE]) for values in columns.values()]
        yield ("\n".join(map(",".join, zip(*cells, strict=True))) + "\n").encode()
