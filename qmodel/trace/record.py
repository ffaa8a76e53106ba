"""Writing a run's trace.csv and truth.csv, so that no fault loses a recorded row."""

import math
from array import array
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Self

import numpy as np

from qmodel.errors import QModelError, quoted, some
from qmodel.files import writing
from qmodel.trace.join import recoded
from qmodel.trace.names import CONTROL, EPISODE_END, ROLES
from qmodel.trace.read import read_log
from qmodel.trace.spelling import spell, spell_name
from qmodel.trace.trace import JOIN, Trace

TRACE, TRUTH = "trace.csv", "truth.csv"
Values = Mapping[str, float | str]
_spell = lru_cache(maxsize=4096)(spell)


def _cell(value: float | str) -> str:
    if isinstance(value, str):
        return _spell(value)
    return repr(float(value)).removesuffix(".0") if value == value else ""


class _Sheet:
    """A CSV file that grows by whole lines, with no buffer between it and the system."""

    def __init__(self, path: Path, roles: Sequence[str]) -> None:
        self.path, self.roles = path, roles
        self.file = path.open("a+b", buffering=0)
        self.size = self.file.seek(0, 2)
        self.names: list[str] = []

    def lines(self) -> list[bytes]:
        """The lines that were written to their end."""
        return self.path.read_bytes().split(b"\n")[:-1]

    def header(self, values: Values, lines: list[bytes]) -> str:
        """Take the names from a first row, in the order of any earlier run's header."""
        cells = {spell_name(name): name for name in values}
        earlier = lines[0].decode(errors="replace").rstrip("\r") + "," if lines else ""
        order = sorted(cells, key=lambda cell: earlier.find(f",{cell},"))
        header = ",".join([*self.roles, *order])
        if lines and earlier != header + ",":
            raise QModelError(
                f"{self.path} has other variables than this world's: {some(list(values))}.\n"
                "Resume with the world that recorded it, or record into another folder."
            )
        self.names = [cells[cell] for cell in order]
        return "" if lines else header + "\n"

    def write(self, text: str) -> int:
        """Append the text, and return its size. A full disk first takes a part, then refuses."""
        data = text.encode()
        written = 0
        while written < len(data):
            written += self.file.write(data[written:])
        return written

    def cut(self, size: int) -> None:
        self.file.truncate(size)
        self.size = size


class Recorder:
    """Appends rows to a folder's trace.csv and truth.csv, and keeps them in memory.

    Each row is with the operating system when `append` returns. The truth goes first, so a kill
    may leave truth.csv one row ahead, and never behind.
    """

    moved: Path | None
    """Where an earlier trace.csv was moved, to make way for this one."""

    def __init__(self, folder: str | Path, resume: bool = False) -> None:
        folder = Path(folder)
        self.path, self.moved = folder / TRACE, None
        if resume and not self.path.is_file():
            raise QModelError(f"There is no {self.path} to resume. Give an earlier run's folder.")
        self._numbers = array("d")
        """Row after row: the time, 1 where an episode begins, then the variables."""
        self._codes: dict[str, dict[str, int]] = {}
        self._numeric: set[str] = set()
        self._actions: dict[str, array[int]] = {}
        self._endings: dict[int, str] | None = {}
        """None in a resumed trace that has no column for them."""
        self._rows, self._episode, self._time = 0, -1, math.inf
        self._begun = False
        with writing(self.path):
            folder.mkdir(parents=True, exist_ok=True)
            if not resume:
                self.moved = _move_aside(folder)
            self._trace = _Sheet(self.path, (*ROLES, EPISODE_END))
            self._truth = _Sheet(folder / TRUTH, ROLES[:1])
            try:
                if resume:
                    self._resume()
            except BaseException:
                self.close()
                raise

    def _resume(self) -> None:
        lines = self._trace.lines()
        if lines and not lines[0].startswith(",".join(ROLES).encode()):
            raise QModelError(f"{self.path} was not recorded by a run. Give a run's folder.")
        if lines and not lines[0].startswith(",".join([*self._trace.roles, ""]).encode()):
            self._trace.roles, self._endings = ROLES, None
        self._trace.cut(sum(len(line) + 1 for line in lines))
        if len(lines) < 2:
            return
        earlier = read_log(self.path)
        self._rows, self._trace.names = len(earlier), list(earlier.variables)
        self._endings = earlier.endings
        episode = lines[-1].split(b",")[1:2]
        self._episode = int(episode[0]) if episode and episode[0].isdigit() else len(lines)
        table = np.column_stack([earlier.time, earlier.first, *earlier.variables.values()])
        self._numbers.frombytes(table.tobytes())
        for name, values in earlier.variables.items():
            if name in earlier.categories:
                self._codes[name] = {text: at for at, text in enumerate(earlier.categories[name])}
            elif not np.isnan(values).all():
                self._numeric.add(name)
        self._actions = {action: array("q", at.tolist()) for action, at in earlier.actions.items()}

    def _begin(self, values: Values, truth: Values) -> tuple[str, str]:
        """What must go before the first row in each file, to have them go on row for row."""
        lines = self._trace.lines()
        truths = self._truth.lines()[: len(lines)]
        known = self._trace.names
        headers = self._trace.header(values, lines), self._truth.header(truth, truths)
        if known and known != self._trace.names:
            raise QModelError(f"{self.path} has been changed. Record into another folder.")
        self._truth.cut(sum(len(line) + 1 for line in truths))
        times = (line.split(b",")[0].decode() for line in lines[max(len(truths), 1) :])
        return headers[0], headers[1] + "".join(t + "," * len(truth) + "\n" for t in times)

    def append(
        self,
        time: float,
        first: bool,
        values: Values,
        actions: Sequence[str] = (),
        truth: Values | None = None,
        ending: str = "",
    ) -> None:
        """Record a row. `first` begins an episode, as does a time before the last one.

        `ending` is one of ENDINGS, if the world ended the episode here.
        """
        truth = truth or {}
        head = truth_head = ""
        if not self._begun:
            with writing(self.path):
                head, truth_head = self._begin(values, truth)
        first = first or time < self._time
        row, hidden = _ordered(values, self._trace.names), _ordered(truth, self._truth.names)
        numbers = [time, first, *map(self._number, self._trace.names, row)]
        stamp, done = repr(float(time)), _spell(JOIN.join(actions)) if actions else ""
        roles = [stamp, str(self._episode + first), done, ending][: len(self._trace.roles)]
        line = ",".join([*roles, *map(_cell, row)])
        try:
            truth_size = self._truth.write(
                f"{truth_head}{','.join([stamp, *map(_cell, hidden)])}\n"
            )
            size = self._trace.write(f"{head}{line}\n")
            self._numbers.extend(numbers)
            for action in dict.fromkeys(actions):
                self._actions.setdefault(action, array("q")).append(self._rows)
        except BaseException:
            # After a full disk or Ctrl-C, the files and the memory all end at the last whole row.
            self._undo()
            with writing(self.path):
                raise
        if ending and self._endings is not None:
            self._endings[self._rows] = ending
        self._truth.size += truth_size
        self._trace.size += size
        self._rows, self._episode, self._time = self._rows + 1, self._episode + first, time
        self._begun = True

    def _undo(self) -> None:
        del self._numbers[self._rows * (2 + len(self._trace.names)) :]
        for sheet in (self._trace, self._truth):
            with suppress(OSError):
                sheet.cut(sheet.size)
        for rows in self._actions.values():
            if rows and rows[-1] == self._rows:
                rows.pop()

    def _number(self, name: str, value: float | str) -> float:
        if isinstance(value, str):
            if name not in self._numeric:
                codes = self._codes.setdefault(name, {})
                return codes.setdefault(value, len(codes))
        elif not math.isfinite(value):
            return math.nan
        elif name not in self._codes:
            self._numeric.add(name)
            return value
        raise QModelError(f"{quoted(name)} is both a number and text. Have the world give one.")

    def __len__(self) -> int:
        return self._rows

    def trace(self) -> Trace:
        """The rows so far, as `read_log` would give them."""
        names = self._trace.names
        width = 2 + len(names)
        table = np.frombuffer(self._numbers, count=self._rows * width).reshape(-1, width)
        time, first, *columns = table.T.copy()
        variables = dict(zip(names, columns, strict=True))
        categories = {name: tuple(sorted(codes)) for name, codes in self._codes.items()}
        for name, texts in categories.items():
            variables[name] = recoded(variables[name], list(self._codes[name]), texts)
        actions = {action: np.array(at) for action, at in sorted(self._actions.items()) if at}
        controls = frozenset(name for name in names if name.lower().startswith(CONTROL))
        endings = None if self._endings is None else dict(self._endings)
        return Trace(time, variables, first > 0, categories, actions, controls, endings=endings)

    def close(self) -> None:
        self._trace.file.close()
        self._truth.file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _ordered(values: Values, names: list[str]) -> list[float | str]:
    try:
        if len(values) == len(names):
            return [values[name] for name in names]
    except KeyError:
        pass
    changed = some(sorted(values.keys() ^ set(names)))
    raise QModelError(
        f"The world's variables changed during the run: {changed}. "
        "Have it give the same ones in every snapshot."
    )


def _move_aside(folder: Path) -> Path | None:
    """Give an earlier recording the first free number, and return its trace's new path."""
    paths = [folder / TRACE, folder / TRUTH]
    earlier = [path for path in paths if path.is_file() and path.stat().st_size]
    for number in count(1):
        moved = {path: path.with_stem(f"{path.stem}-{number}") for path in paths}
        if not any(path.exists() or path.is_symlink() for path in moved.values()):
            break
    for path in earlier:
        path.rename(moved[path])
    return moved[paths[0]] if paths[0] in earlier else None
