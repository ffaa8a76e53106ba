"""A text file's plain copy: UTF-8, with one kind of line end."""

import codecs
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise
from pathlib import Path

import chardet
import numpy as np

from qmodel.errors import QModelError
from qmodel.trace.table import check_size

# A header is too little to tell code pages apart: given more, the detector takes °C for Thai.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "cp1252"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
)
_EVIDENCE = 1 << 26
_BLOCK = 1 << 18
MAX_BYTES = 10 << 30

# A power cut leaves NULs where data never reached the disk. UTF-32 itself has up to five on end.
_HOLE = b"\0" * 6
_HOLE_AND_EDGES = re.compile(rb"[\x80-\xff]{0,64}\0{6,}[\x80-\xbf]{0,3}")
_SECTOR = 512
_LONG_HOLE = re.compile(f"\0{{{_SECTOR},}}")
# Less than a disk's sector, at the end of a cell, is how C pads a string.
_PADDING = re.compile(rf'(?<!\0)\0{{1,{_SECTOR - 1}}}(?=[,;\t|"\n])')


@dataclass
class TextCopy:
    path: Path
    encoding: str
    """The original's."""
    line_ends: int = 0
    ended: bool = True
    """Whether the last line has its end."""
    quotes: bool = False
    nuls: bool = False
    torn: list[int] = field(default_factory=list)
    """The lines that lost a part of a row to a run of NULs."""


def copy_text(
    stream: io.BufferedIOBase, path: Path, encoding: str | None, code_page: str | None
) -> TextCopy:
    """`code_page` is the encoding to take if none is given and the text is not Unicode."""
    head = stream.read(_EVIDENCE)
    if encoding is None:
        found = chardet.detect(
            _without_holes(head), max_bytes=_EVIDENCE, include_encodings=_ENCODINGS
        )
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
    if copy.nuls:
        _rewrite(path, lambda lines: _mended(lines, copy))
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

    def tabbed(line: str) -> str:
        cells = gaps.sub(lambda found: found[1] or "\t", line.strip())
        return (cells or " ") + "\n" * line.endswith("\n")

    _rewrite(text.path, lambda lines: map(tabbed, lines))
    return True


def _rewrite(path: Path, change: Callable[[Iterable[str]], Iterable[str]]) -> None:
    """Change a file's lines in place. None may grow, so the writing never passes the reading."""
    with path.open(encoding="utf-8") as old, path.open("r+b") as new:
        new.writelines(map(str.encode, change(old)))
        new.truncate()


def _without_holes(data: bytes) -> bytes:
    """Wide characters stay aligned, and the halves of others at a hole's edges go with it."""
    if _HOLE not in data:
        return data
    return _HOLE_AND_EDGES.sub(lambda found: b"\0" * (len(found[0]) % 4), data)


def _skip_at_hole(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    # A character has at most three more bytes.
    if _HOLE in error.object[max(error.start - len(_HOLE) - 3, 0) : error.end + len(_HOLE)]:
        return "", error.end
    raise error


codecs.register_error("qmodel.hole", _skip_at_hole)


def _mended(lines: Iterable[str], copy: TextCopy) -> Iterator[str]:
    """The lines without NULs. What stands on the two sides of a hole is never made one row.

    Before it is the start of a lost row. After it is the end of one, or a row that looks whole.
    """
    before = ""
    for number, (line, after) in enumerate(pairwise(chain(lines, [""])), 1):
        if "\0" in line:
            *lost, line = _PADDING.sub("", line).rstrip("\0").split("\0")
            if lost and before and _shape(line) not in (_shape(before), _shape(after)):
                lost, line = [line], "\n" * line.endswith("\n")
            copy.torn += [number] * any(map(str.strip, lost))
            copy.ended = copy.ended or not (after or line)
            line = " \n" if line == "\n" else line
        before = line if line.strip() else before
        yield line


def _shape(line: str) -> list[object]:
    """What the rows of a log have in common, and a row loses with its beginning."""
    start = re.match(r"(\d*)(\W?)", line)
    assert start
    return [len(start[1]), start[2], *map(line.count, ",;\t|{")]


def _decoded(streams: list[io.BufferedIOBase], encoding: str) -> Iterator[str]:
    """Blocks of text, without the half of a character that a power cut may leave."""
    "".encode(encoding)  # Refuses a codec that is not for text, such as zlib.
    characters = codecs.getincrementaldecoder(encoding)("qmodel.hole")
    decoder = io.IncrementalNewlineDecoder(characters, True)
    for stream in streams:
        while block := stream.read(_BLOCK):
            text = decoder.decode(block)
            yield _LONG_HOLE.sub("\0" * _SECTOR, text) if "\0" in text else text
    holds_carriage_return = decoder.getstate()[1] & 1
    yield "\n" * holds_carriage_return


def _counted(block: bytes, copy: TextCopy) -> bytes:
    """Count a block in, and put a space on each empty line, so that DuckDB numbers it too."""
    ends = np.frombuffer(block, np.uint8) == ord("\n")
    copy.line_ends += int(np.count_nonzero(ends))
    copy.quotes |= b'"' in block
    copy.nuls |= b"\0" in block
    if (ends[1:] & ends[:-1]).any():
        block = block.replace(b"\n\n", b"\n \n").replace(b"\n\n", b"\n \n")
    if copy.ended and block.startswith(b"\n"):
        block = b" " + block
    copy.ended = block.endswith(b"\n") if block else copy.ended
    return block
