"""A pipe or a growing file, read block by block just as a whole file is.

The reader is given the feed's first lines, some of its latest, and then the new ones. So every
block has the header, and enough rows to show its separators, decimals and dates.
"""

import os
import select
import stat
import sys
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path

from qmodel.errors import QModelError
from qmodel.folders import scratch, scratch_file
from qmodel.trace.trace import Trace

STDIN = "-"
_POLL = 0.1
"""Seconds."""
_MOST_BYTES = 1 << 22
"""Of one block, and of one line."""
_KEPT, _MOST_KEPT = 50, 1000
"""The lines at the start and before the new ones that are read again, and the most of those."""
_TITLES = 10
"""The lines within which the first row must come."""
_NO_LINES = (b"\x1f\x8b", b"PAR1", b"\xff\xfe", b"\xfe\xff")


def blocks(source: str | Path, read: Callable[[Path], Trace]) -> Iterator[Trace | float]:
    """The new rows as they come; and meanwhile, now and then, the seconds since the last."""
    name = "standard input" if source == STDIN else str(source)
    with scratch() as folder, scratch_file(folder) as copy, closing(_lines(source)) as feed:

        def parse(lines: list[bytes]) -> Trace:
            copy.write_bytes(b"".join(lines))
            try:
                return replace(read(copy), files={0: name})
            except QModelError as error:
                raise QModelError(str(error).replace(str(copy), name)) from error

        lines: list[bytes] = []
        rows, shift, latest, came = 0, 0.0, 0.0, time.monotonic()
        for new in feed:
            if not new:
                yield time.monotonic() - came
                continue
            lines, came = lines + new, time.monotonic()
            try:
                trace = parse(lines)
            except QModelError:
                if rows or len(lines) > _TITLES:
                    raise
                continue
            if rows and (len(trace) < rows or trace.time[rows - 1] != latest):
                raise QModelError(
                    f"{name}: its rows are not in the order of their episodes and times, so it "
                    "cannot be followed. Check it without --follow."
                )
            if len(trace) > rows:
                yield trace.rows(rows, len(trace), anew=False).later(shift)
            rows, latest = len(trace), trace.time[-1]
            if len(lines) > _MOST_KEPT:
                lines = lines[:_KEPT] + lines[-_KEPT:]
                trace = parse(lines)
                rows, shift, latest = len(trace), shift + latest - trace.time[-1], trace.time[-1]
        if not rows:
            parse(lines)  # To say what is wrong with it.


def _lines(source: str | Path) -> Generator[list[bytes], None, None]:
    """The whole lines that have come, or none. A pipe ends; a file may always grow."""
    try:
        opened = nullcontext(sys.stdin.buffer) if source == STDIN else Path(source).open("rb")  # noqa: SIM115
    except OSError as error:
        raise QModelError(f"{source}: {error.strerror}. Give the path of a log file.") from error
    with opened as file:
        number, rest, size = file.fileno(), b"", 0
        grows = source != STDIN and stat.S_ISREG(os.fstat(number).st_mode)
        while True:
            data, ended = _waiting(number)
            if not size and data.startswith(_NO_LINES):
                raise QModelError(f"{source}: only lines of UTF-8 or a code page can be followed.")
            size += len(data)
            *whole, rest = (rest + data).split(b"\n")
            if len(rest) > _MOST_BYTES:
                raise QModelError(f"{source}: a line has no end. Give a log with a line a row.")
            if ended and not grows:
                yield [line + b"\n" for line in whole] + [rest] * bool(rest)
                return
            yield [line + b"\n" for line in whole]
            if ended and not data:
                _require_same(Path(source), number, size)
                time.sleep(_POLL)


def _waiting(number: int) -> tuple[bytes, bool]:
    """All that is there to read, and whether the end was reached."""
    data = bytearray()
    while len(data) < _MOST_BYTES and select.select([number], [], [], 0 if data else _POLL)[0]:
        if not (more := os.read(number, _MOST_BYTES)):
            return bytes(data), True
        data += more
    return bytes(data), False


def _require_same(path: Path, number: int, size: int) -> None:
    """Else a log that was rotated would pass for a quiet one."""
    if not (path.exists() and os.path.samestat(now := path.stat(), os.fstat(number))) or (
        now.st_size < size
    ):
        raise QModelError(
            f"{path} was cut short, moved or replaced.\n"
            "To follow a log that is rotated, pipe `tail -F -n +1` of it to `-`."
        )
