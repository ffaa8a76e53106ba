"""Variables computed from others, in a small language that is parsed and never executed."""

import ast
import json
import keyword
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import lru_cache

import numpy as np

from qmodel.arrays import Floats
from qmodel.errors import QModelError
from qmodel.trace.trace import ACTION, Trace

LONGEST = 1000
"""The most characters in a definition."""
_SYNTAX = (
    "Write numbers, variables, + - * /, rate(x), rate(x, ROWS), abs(x), length(x, y, ...) and "
    "became(x, VALUE), with odd names in double quotes."
)
_OPERATORS: dict[type[ast.AST], Callable[..., Floats]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}


@dataclass(frozen=True, eq=False)
class DerivedTrace(Trace):
    derived: dict[str, str] = field(default_factory=dict)
    """The definition of each variable that is not the log's own."""


def defined(trace: Trace) -> dict[str, str]:
    """The trace's derived variables and their definitions."""
    return trace.derived if isinstance(trace, DerivedTrace) else {}


def quote(name: str) -> str:
    """A variable's name as a definition must write it."""
    words = name.split(".")
    plain = name.isascii() and all(w.isidentifier() and not keyword.iskeyword(w) for w in words)
    return name if plain else json.dumps(name, ensure_ascii=False)


def definitions(texts: Iterable[str]) -> dict[str, str]:
    """Names and definitions from texts such as `speed=length(vx, vy)`."""
    found: dict[str, str] = {}
    for text in texts:
        match = re.fullmatch(r"\s*([^=]*[^=\s])\s*=\s*(\S.*?)\s*", text, re.DOTALL)
        if not match:
            raise QModelError(f"{text!r} defines no variable. Write NAME=EXPR, as in gap=a-b.")
        if match[1] in found:
            raise QModelError(f"{match[1]!r} is defined twice. Give each variable its own name.")
        found[match[1]] = match[2]
    return found


def derive(trace: Trace, named: Mapping[str, str]) -> Trace:
    """The trace with these variables added, in order. Those that it has already are kept."""
    for name, definition in named.items():
        if defined(trace).get(name) == definition:
            continue
        if name in trace.variables or name == ACTION:
            raise QModelError(f"The name {name!r} is taken. Give the derived variable another.")
        parts = {part.name: getattr(trace, part.name) for part in fields(trace)}
        parts["variables"] = {**trace.variables, name: evaluate(trace, definition)}
        parts["derived"] = {**defined(trace), name: definition}
        trace = DerivedTrace(**parts)
    return trace


def evaluate(trace: Trace, definition: str) -> Floats:
    """The definition's value in each row: missing where a part is, or where it is not finite."""
    try:
        with np.errstate(all="ignore"):
            values = _value(trace, parse(definition))
    except (OverflowError, RecursionError):
        raise QModelError(f"{definition!r} is too large to compute. Simplify it.") from None
    return np.where(np.isfinite(values), values, np.nan)


def sources(trace: Trace, name: str) -> frozenset[str]:
    """The log's own columns that a variable comes from."""
    if name not in defined(trace):
        return frozenset([name])
    return frozenset[str]().union(*(sources(trace, n) for n in mentioned(defined(trace)[name])))


def mentioned(definition: str) -> set[str]:
    """The variables that a definition names."""
    nodes, found = [parse(definition)], set()
    while nodes:
        node = nodes.pop()
        if (name := name_of(node)) is not None:
            found.add(name)
        elif isinstance(node, ast.Call):
            nodes += node.args[:1] if name_of(node.func) == "became" else node.args
        else:
            nodes += ast.iter_child_nodes(node)
    return found


def rate(trace: Trace, values: Floats, rows: int = 1) -> Floats:
    """The change since `rows` rows ago, over the time since then, within an episode."""
    rates = np.full(len(trace), np.nan)
    elapsed = trace.time[rows:] - trace.time[:-rows]
    known = (trace.episode[rows:] == trace.episode[:-rows]) & (elapsed > 0)
    np.divide(values[rows:] - values[:-rows], elapsed, out=rates[rows:], where=known)
    return rates


def _became(trace: Trace, variable: ast.AST, value: ast.AST) -> Floats:
    """1 where a variable takes a value, after another in the row before, and else 0."""
    if (name := name_of(variable) or "") in trace.categories:
        values = trace.variables[name]
        has = np.isin(values, np.flatnonzero([c == name_of(value) for c in trace.categories[name]]))
    else:
        values = _value(trace, variable)
        has = values == _value(trace, value)
    return np.asarray(has & np.roll(~has & np.isfinite(values), 1) & ~trace.first, float)


@lru_cache(1024)
def parse(definition: str) -> ast.AST:
    if len(definition) > LONGEST:
        raise QModelError(f"A definition is over {LONGEST} characters long. Split it in two.")
    try:
        return ast.parse(definition.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise QModelError(f"Cannot read the definition {definition!r}.\n{_SYNTAX}") from None


def name_of(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name) | ast.Constant(str(name)):
            return name
        case ast.Attribute(owner, member) if (prefix := name_of(owner)) is not None:
            return f"{prefix}.{member}"
    return None


def _value(trace: Trace, node: ast.AST) -> Floats:
    if (name := name_of(node)) is not None:
        if name not in trace.variables or name in trace.categories:
            raise QModelError(f"The log has no numeric variable {name!r}.\n{_SYNTAX}")
        return trace.variables[name].astype(float, copy=False)
    match node:
        case ast.Constant(int(number) | float(number)):
            return np.broadcast_to(float(number), len(trace))
        case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
            return _OPERATORS[type(operator)](_value(trace, operand))
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return _OPERATORS[type(operator)](_value(trace, left), _value(trace, right))
        case ast.Call(ast.Name("abs"), [part], []):
            return np.abs(_value(trace, part))
        case ast.Call(ast.Name("length"), [_, *_] as parts, []):
            return np.asarray(np.sqrt(sum(_value(trace, part) ** 2 for part in parts)))
        case ast.Call(ast.Name("became"), [variable, value], []):
            return _became(trace, variable, value)
        case ast.Call(ast.Name("rate"), [part], []):
            return rate(trace, _value(trace, part))
        case ast.Call(ast.Name("rate"), [part, ast.Constant(int(rows))], []) if rows > 0:
            return rate(trace, _value(trace, part), rows)
    raise QModelError(f"Cannot compute {ast.unparse(node)!r}.\n{_SYNTAX}")
