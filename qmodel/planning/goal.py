"""Comparisons joined by commas, as in a goal or a teacher's `wait until`."""

import math
import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass

from qmodel.errors import QModelError, suggest
from qmodel.perception.space import Value

OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}
_SPELLINGS = {"==": "=", "≤": "<=", "≥": ">=", "≠": "!="}
_SWITCH = {"true": 1.0, "on": 1.0, "false": 0.0, "off": 0.0}
_BARE = r"""[^\s<>=!≤≥≠,"'](?:[^<>=!≤≥≠,]*[^\s<>=!≤≥≠,])?"""
_WORDS = rf"""\s*(?:"([^"]*)"|'([^']*)'|({_BARE}))\s*"""
_COMPARISON = re.compile(rf"{_WORDS}(<=|>=|==|!=|[<>=≤≥≠]){_WORDS}(?:,|\Z)")


@dataclass(frozen=True)
class Comparison:
    variable: str
    operator: str
    text: str
    """The value as typed; whether it is a number depends on the variable."""

    def __str__(self) -> str:
        return f"{_quoted(self.variable)} {self.operator} {_quoted(self.text)}"

    @property
    def number(self) -> float:
        try:
            number = float(_SWITCH.get(self.text.lower(), self.text.replace("−", "-")))
        except ValueError:
            number = math.nan
        if math.isnan(number):
            raise QModelError(f"{self.variable!r} holds numbers, and {self.text!r} is not one.")
        return number

    def accepts(self, value: Value) -> bool:
        """Whether the variable's value passes. A missing value never does."""
        if not isinstance(value, str):
            return bool(OPERATORS[self.operator](value, self.number)) and not math.isnan(value)
        if self.operator not in ("=", "!="):
            raise QModelError(f"{self.variable!r} holds text, so compare it with = or !=.")
        return bool(OPERATORS[self.operator](value, self.text))


def parse_goal(text: str) -> tuple[Comparison, ...]:
    """Read `water.count >= 30, tap.on = 0`. Quotes keep a comma or a sign in a name or value."""
    goal: list[Comparison] = []
    at, text = 0, text.strip()
    while at < len(text) or not goal:
        if not (match := _COMPARISON.match(text, at)):
            raise QModelError(
                f"{text[at:].strip()!r} is not a comparison. Write one like: level >= 30, pump = 0"
            )
        variable, sign, value = (part for part in match.groups() if part is not None)
        goal.append(Comparison(variable, _SPELLINGS.get(sign, sign), value))
        at = match.end()
    return tuple(goal)


def _quoted(text: str) -> str:
    if re.fullmatch(_BARE, text):
        return text
    return f"'{text}'" if '"' in text else f'"{text}"'


def met(goal: tuple[Comparison, ...], values: Mapping[str, Value]) -> bool:
    """Whether the measured values pass every comparison."""
    passed = True
    for comparison in goal:
        if (name := comparison.variable) not in values:
            raise QModelError(f"There is no variable {name!r}. {suggest(name, values)}")
        passed &= comparison.accepts(values[name])
    return passed
