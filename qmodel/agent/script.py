"""A teacher's script, and its text: one command a line, with blocks by indentation."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from qmodel.errors import QModelError
from qmodel.planning.goal import Comparison, parse_goal
from qmodel.trace.trace import JOIN

PATIENCE = 600.0
"""The seconds after which a `wait until` with no `within` is an error, so that none hangs."""
MAX_DEPTH = 50

_SECONDS = r"(\d+\.?\d*|\.\d+)(?: ?s)?"
_WAIT = re.compile(rf"wait\s+{_SECONDS}(?:\s+to\s+{_SECONDS})?(?:\s+unless\s+(.+))?", re.I)
_UNTIL = re.compile(rf"wait\s+until\s+(.+?)(?:\s+within\s+{_SECONDS})?", re.I)
_BLOCK = re.compile(r"(?:repeat\s+(\d{1,9})|(choose|shuffle|together|in order)):?", re.I)


@dataclass
class Do:
    line: int
    actions: tuple[str, ...]


@dataclass
class Wait:
    line: int
    shortest: float
    longest: float
    until: tuple[Comparison, ...] = ()
    """Ends the wait early."""
    required: bool = False
    """It is an error if `until` never comes."""


@dataclass
class Reset:
    line: int


@dataclass
class Block:
    line: int
    order: str = "in order"
    times: int = 1
    commands: list["Command"] = field(default_factory=list)


Command = Do | Wait | Reset | Block


@dataclass
class Script:
    name: str
    body: Block

    @classmethod
    def read(cls, path: Path | str) -> "Script":
        try:
            return cls.parse(Path(path).read_text("utf-8-sig"), str(path))
        except OSError as error:
            raise QModelError(f"Cannot read the script {path}: {error.strerror}.") from None
        except UnicodeError:
            raise QModelError(f"The script {path} is not UTF-8 text. Save it as UTF-8.") from None

    @classmethod
    def parse(cls, text: str, name: str = "the script") -> "Script":
        script = cls(name, Block(0))
        open_blocks = [script.body]
        indents: list[int] = []  # of each open block's commands, once the first has been seen
        for number, line in enumerate(text.expandtabs(4).splitlines(), 1):
            if not (words := re.sub(r"^\s*#.*|\s#(\s.*)?$", "", line).strip()):
                continue
            indent = len(line) - len(line.lstrip())
            if len(indents) < len(open_blocks):
                if indents and indent <= indents[-1]:
                    break
                indents.append(indent)
            while indent < indents[-1] and len(indents) > 1:
                del indents[-1], open_blocks[-1]
            if indent != indents[-1] or len(indents) > MAX_DEPTH:
                raise script.error(number, "Its indentation fits no block above it.")
            try:
                command = _command(number, words)
            except QModelError as error:
                raise script.error(number, str(error)) from None
            open_blocks[-1].commands.append(command)
            if isinstance(command, Block):
                open_blocks.append(command)
        if not script.body.commands:
            raise QModelError(f"There is no command in {name}. Add lines such as: wait 2")
        if not open_blocks[-1].commands:
            raise script.error(open_blocks[-1].line, "This block is empty. Indent its commands.")
        return script

    def error(self, line: int, message: str) -> QModelError:
        return QModelError(f"{self.name}, line {line}: {message}")

    def __iter__(self) -> Iterator[Command]:
        """Every command as written, with those inside blocks."""
        pending: list[Command] = [self.body]
        while pending:
            yield (command := pending.pop())
            if isinstance(command, Block):
                pending += reversed(command.commands)


def _command(line: int, words: str) -> Command:
    if match := re.fullmatch(r"do\s+(.+)", words, re.I):
        return Do(line, tuple(action.strip() for action in match[1].split(JOIN)))
    if match := _WAIT.fullmatch(words):
        shortest, longest = sorted([float(match[1]), float(match[2] or match[1])])
        return Wait(line, shortest, longest, parse_goal(match[3]) if match[3] else ())
    if match := _UNTIL.fullmatch(words):
        limit = float(match[2] or PATIENCE)
        return Wait(line, limit, limit, parse_goal(match[1]), required=not match[2])
    if match := _BLOCK.fullmatch(words):
        return Block(line, (match[2] or "in order").lower(), int(match[1] or 1))
    if words.lower() == "reset":
        return Reset(line)
    raise QModelError(
        f"{words!r} is not a command. Write do ACTION, wait SECONDS or wait until COMPARISON."
    )
