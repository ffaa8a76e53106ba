"""A text file's plain copy: UTF-8, with one kind of line end."""

import codecs
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import chardet
import numpy as np

from qmodel.errors import QModelError
from qmodel.trace.table import check_size

# A header is too little to tell code pages apart: given more, the detector takes °C for Thai.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_EVIDENCE = 1 << 26
_BLOCK = 1 << 18
MAX_BYTES = 10 << 30


@dataclass
class TextCopy:
    path: Path
    encoding: str
    """The original's."""
    line_ends: int = 0
    ended: bool = True
    """Whether the last line has its end."""
    quotes: bool = False


def copy_text(
    stream: io.BufferedIOBase, path: Path, encoding: str | None, code_page: str | None
) -> TextCopy:
    """`code_page` is the encoding to take if none is given and the text is not Unicode."""
    head = stream.read(_EVIDENCE)
    if encoding is None:
        written = head.rstrip(b"\0")
        found = chardet.detect(written, max_bytes=_EVIDENCE, include_encodings=_ENCODINGS)
        encoding = found["encoding"]
        if code_page and encoding in (None, "Windows-1252"):
            encoding = code_page
    if encoding is None:
        raise QModelError(
            "It is a binary file. Export it as CSV, Parquet or JSON Lines.\n"
            "If it is text, name its encoding with --encoding."
        )
    copy = TextCopy(path, encoding)
    try:
        with path.open("wb") as file:
            for text in _decoded([io.BytesIO(head), stream], encoding):
                file.write(_counted(text.encode(), copy))
                check_size(copy.line_ends - 1, 1)
                if file.tell() > MAX_BYTES:
                    raise QModelError("It has more than 10 GB of text. Use a part of it.")
    except (LookupError, ValueError) as error:
        raise QModelError(
            f"It cannot be read as {encoding!r} past row {copy.line_ends}. "
            "Name its encoding with --encoding."
        ) from error
    return copy


def unalign(text: TextCopy, lines: list[str]) -> bool:
    """If these first lines are padded into columns, put a tab in each gap of the copy."""

    def alike(gap: str) -> int:
        """The most lines that have one same count of such gaps."""
        trimmed = lines if gap == " " else map(str.strip, lines)
        counts = Counter(len(re.findall(gap, line)) for line in trimmed if line.strip())
        return max((rows for gaps, rows in counts.items() if gaps), default=0)

    # Two spaces may stand around an empty cell, and one may be within a name or a date.
    gap = max(" ", "  +", " +", key=alike)
    if gap == " ":
        return False
    gaps = re.compile(f'("[^"]*")|{gap}')
    padded = text.path.rename(text.path.with_suffix(".padded"))
    with padded.open(encoding="utf-8") as old, text.path.open("w", encoding="utf-8") as new:
        for line in old:
            cells = gaps.sub(lambda found: found[1] or "\t", line.strip())
            new.write((cells or " ") + "\n" * line.endswith("\n"))
    padded.unlink()
    return True


def _decoded(streams: list[io.BufferedIOBase], encoding: str) -> Iterator[str]:
    """Blocks of text, without what a power cut leaves: NULs, and half a character at the end."""
    "".encode(encoding)  # Refuses a codec that is not for text, such as zlib.
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), True)
    for stream in streams:
        while block := stream.read(_BLOCK):
            yield decoder.decode(block).replace("\0", "")
    holds_carriage_return = decoder.getstate()[1] & 1
    yield "\n" * holds_carriage_return


def _counted(block: bytes, copy: TextCopy) -> bytes:
    """Count a block in, and put a space on each empty line, so that DuckDB numbers it too."""
    ends = np.frombuffer(block, np.uint8) == ord("\n")
    copy.line_ends += int(np.count_nonzero(ends))
    copy.quotes |= b'"' in block
    if (ends[1:] & ends[:-1]).any():
        block = block.replace(b"\n\n", b"\n \n").replace(b"\n\n", b"\n \n")
    if copy.ended and block.startswith(b"\n"):
        block = b" " + block
    copy.ended = block.endswith(b"\n") if block else copy.ended
    return block
