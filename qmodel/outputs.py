"""Checks on where a command is to write, made before it does any work."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from qmodel.errors import QModelError

_RECORDING = re.compile(r"(trace|truth)(-\d+)?\.csv|demonstration(-\d+)?\.txt")


def protect(inputs: object, *outputs: str | Path) -> None:
    """Refuse to write over an input, under whatever name, or over a run's recording."""
    given = inputs if isinstance(inputs, list | tuple) else [inputs]
    paths = [Path(one) for one in given if isinstance(one, str | os.PathLike)]
    for output in map(Path, outputs):
        kept = [*paths, *(path / "model.json" for path in paths)]
        target = Path(os.path.realpath(output))
        if _RECORDING.fullmatch(target.name) and target.with_name("truth.csv").exists():
            kept.append(target)
        for path in kept:
            with suppress(OSError):
                if output.is_file() and output.samefile(path):
                    raise QModelError(f"Writing {output} would lose {path}. Write somewhere else.")


def ending_of(path: str | Path, endings: Sequence[str]) -> str:
    """The kind of file that is asked for, which must be one of these."""
    if (ending := Path(path).suffix.lower().removeprefix(".")) not in endings:
        known = ", ".join(f".{ending}" for ending in endings)
        raise QModelError(f"Cannot tell what to write in {path}. End its name with one of {known}.")
    return ending
