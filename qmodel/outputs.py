"""Where a command may write. This is settled before it does any work."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from qmodel.errors import QModelError
from qmodel.files import write_atomically, writing
from qmodel.folders import lock

# What each kind of output is called, and what its beginning holds in every release.
_KINDS = {
    "json": ("a model", rb'\A[^{]{0,9}\{.*"(spaces|senses|controls)"\s*:'),
    "txt": ("a model in words", rb"\A[\d,]+ systems? and .* learned from "),
    "dot": ("a model's graph", rb"\Adigraph model \{"),
    "mmd": ("a model's diagram", rb'\AstateDiagram-v2\s*(state ".*" as m0 |\Z)'),
    "html": ("a model's report", rb"<title>qmodel report</title>"),
    "svg": ("an SVG picture", rb"\A<(\?xml|svg).*www.w3.org/(Graphics/SVG|2000/svg)"),
    "png": ("a PNG picture", rb"\A\x89PNG"),
    "pdf": ("a PDF picture", rb"\A%PDF"),
    "pddl": ("a model's PDDL", rb"\(:?domain qmodel\)"),
    "check rows": ("the rows of a check", rb"\Atime,[^\n]*\bprobability,surprise\b"),
    "visits": ("the visits of a check", rb"\Asystem,mode,state,first_row,"),
    "simulation": ("a table", rb"\A[^\n\0{<]*,[^\n]*\n"),
    "rule rows": ("the rows of a rule", rb"\Arow,episode,time,result,wait\b"),
}
_BEGINNING = 1 << 20
"""Bytes enough for the header of any table."""
_LOG_ENDINGS = re.compile(
    r"(?i)(?<=[^.])(\.(csv|tsv|tab|txt|dat|log|json|jsonl|ndjson|parquet|pq))?(\.gz)?$"
)


def protect(inputs: object, *outputs: str | Path, kind: str | None = None) -> None:
    """Refuse to write over an input, or over a file of another kind. By default the ending says."""
    given = inputs if isinstance(inputs, list | tuple) else [inputs]
    paths = [Path(one) for one in given if isinstance(one, str | os.PathLike)]
    for output in map(Path, outputs):
        with writing(output):
            if not output.is_file():
                continue
            with output.open("rb") as file:
                beginning = file.read(_BEGINNING)
        for path in paths:
            with suppress(OSError):
                if output.samefile(path):
                    raise QModelError(f"Writing {output} would lose {path}. Write somewhere else.")
        what, mark = _KINDS[kind or output.suffix.lower().removeprefix(".")]
        # A power cut may leave a new file as nothing but NULs.
        if beginning.strip(b"\0") and not re.search(mark, beginning, re.DOTALL):
            raise QModelError(
                f"Writing {output} would lose what it holds, which is not {what}.\n"
                "Write somewhere else, or remove it first."
            )


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Make an output folder, and keep other runs out. A false start leaves no folder behind."""
    with ExitStack() as held:
        with writing(folder):
            new = [each for each in (folder, *folder.parents) if not each.exists()]
            folder.mkdir(parents=True, exist_ok=True)
        if lock(folder, held) is False:
            raise QModelError(
                f"Another qmodel is writing in {folder}. Wait for it, or name another with -o."
            )
        try:
            yield
        finally:
            with suppress(OSError):
                for each in new:
                    each.rmdir()


def folder_for(log: str) -> Path:
    """The default output folder: the log's name, less only what tells its format."""
    return Path("out") / _LOG_ENDINGS.sub("", Path(log).name, count=1)


@contextmanager
def keeping(path: Path) -> Iterator[Path | None]:
    """Give the path of a numbered copy of the file, which stays if the block changes the file."""
    if not path.is_file():
        yield None
        return
    earlier = path.read_bytes()
    copies = (path.with_stem(f"{path.stem}-{number}") for number in count(1))
    copy = next(each for each in copies if not each.exists() or each.read_bytes() == earlier)
    if new := not copy.exists():
        write_atomically(copy, earlier)
    try:
        yield copy
    finally:
        if new and path.read_bytes() == earlier:
            copy.unlink()


def ending_of(path: str | Path, endings: Sequence[str]) -> str:
    """The kind of file that is asked for, which must be one of these."""
    if (ending := Path(path).suffix.lower().removeprefix(".")) not in endings:
        known = ", ".join(f".{ending}" for ending in endings)
        raise QModelError(f"Cannot tell what to write in {path}. End its name with one of {known}.")
    return ending
