"""Flows and guards, compiled to functions of one list of numbers.

A row costs a few microseconds this way, and tens of them with arrays. The generated source holds
only numbers and places in the list, never a text from the model or the log.
"""

import ast
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from qmodel.model.automaton import STAYED
from qmodel.model.flow import Flow, Term
from qmodel.perception.space import Categories, Condition, Interval
from qmodel.trace.derived import name_of, parse
from qmodel.trace.trace import ELAPSED

Values = list[float]
Step = Callable[[Values, float], None]
"""Moves the values on by a time."""
Test = Callable[[Values, float, float], bool]
"""Of the values, the time in the mode and the time in the location."""


class Layout:
    """Where each variable is in the list. Its derivatives follow it."""

    def __init__(
        self,
        names: Iterable[str],
        order: int,
        categories: Mapping[str, Sequence[str]],
        derived: Mapping[str, str],
    ) -> None:
        self.depth, self.categories, self._derived = max(order, 1) + 1, categories, derived
        self.place = {name: number * self.depth for number, name in enumerate(names)}

    def step(self, flows: Mapping[str, Flow], bounds: Mapping[str, tuple[float, float]]) -> Step:
        """The classical Runge-Kutta step. Any other variable is an input, taken at mid-step."""
        if any(flow.within for flow in flows.values()):
            return self._single_step(flows, bounds)
        factors = {f for flow in flows.values() for term in flow.terms for f in term.factors}
        own = [self.place[name] + k for name in flows for k in range(self.depth)]
        inputs = {self.place[f.variable] + f.derivative for f in factors}.difference(own)
        moved = [self.place[name] + k for name, flow in flows.items() for k in range(flow.order)]
        laws = [
            f"v{self.place[name] + flow.order} = {' + '.join(map(self._product, flow.terms)) or 0}"
            for name, flow in sorted(flows.items(), key=lambda pair: pair[1].order)
        ]
        lines = [f"v{i} = s{i} = y[{i}]" for i in own]
        lines += [
            f"v{i} = y[{i}]" + f" - h / 2 * y[{i + 1}]" * (not i % self.depth) for i in inputs
        ]
        for stage, share in zip("abcd", (0.5, 0.5, 1, None), strict=True):
            lines += laws + [f"{stage}{i} = v{i + 1}" for i in moved]
            lines += [f"v{i} = s{i} + {share} * h * {stage}{i}" for i in moved if share]
        lines += [f"v{i} = s{i} + h * ((a{i} + 2 * (b{i} + c{i}) + d{i}) / 6)" for i in moved]
        for name, flow in flows.items():
            at, (low, high) = self.place[name], bounds[name]
            lines += [
                f"y[{at + k}] = " + (f"v{at + k}" if k <= flow.order else "0.0")
                for k in range(self.depth)
            ]
            lines.append(f"if not {low} <= v{at} <= {high}: stop(y, {at}, s{at}, {low}, {high})")
        step: Step = self._compiled("y, h", lines)
        return step

    def _single_step(
        self, flows: Mapping[str, Flow], bounds: Mapping[str, tuple[float, float]]
    ) -> Step:
        """Euler's step, which is what such flows were fitted to."""
        lines = [f"v{at} = y[{at}]" for at in self.place.values()]
        for name, flow in flows.items():
            # Term by term, since there may be more than one expression can hold.
            terms = (f"if {self._all(t.when)}: d += {self._product(t)}" for t in flow.terms)
            lines += ["d = 0.0", *terms, f"d{self.place[name]} = d"]
        for name in flows:
            at, (low, high) = self.place[name], bounds[name]
            lines += [f"y[{at}] += h * d{at}", f"stop(y, {at}, v{at}, {low}, {high})"]
        step: Step = self._compiled("y, h", lines)
        return step

    def test(self, when: Iterable[Condition]) -> Test:
        test: Test = self._compiled("y, mode, location", [f"return {self._all(when)}"])
        return test

    def _compiled(self, parameters: str, lines: list[str]) -> Any:
        known = {"inf": math.inf, "nan": math.nan, "hypot": math.hypot, "stop": self._stop}
        exec("\n ".join([f"def compiled({parameters}):", *lines, "pass"]), known)
        return known["compiled"]

    def _stop(self, values: Values, at: int, before: float, low: float, high: float) -> None:
        """Rest at a bound. What began beyond one goes no further."""
        value = before if math.isnan(values[at]) else values[at]
        if (bounded := min(max(value, min(low, before)), max(high, before))) != values[at]:
            values[at : at + self.depth] = [bounded] + [0.0] * (self.depth - 1)

    def _product(self, term: Term) -> str:
        text = str(float(term.weight))
        for factor in term.factors:
            value = f"v{self.place[factor.variable] + factor.derivative}"
            text += f" * {value}" * factor.power + f" / ({value} or inf)" * -factor.power
        return text

    def _all(self, when: Iterable[Condition]) -> str:
        return " and ".join(map(self._holds, when)) or "True"

    def _holds(self, test: Condition) -> str:
        value, region = self._value(ast.Constant(test.variable)), test.region
        if isinstance(region, Categories):
            texts = self.categories.get(test.variable, ())
            return f"{value} in {tuple(n for n, text in enumerate(texts) if text in region)}"
        assert isinstance(region, Interval)
        above, below = (
            "<=" if closed else "<" for closed in (region.low_closed, region.high_closed)
        )
        return f"{float(region.low)} {above} {value} {below} {float(region.high)}"

    def _value(self, node: ast.AST) -> str:
        """A variable or a definition. What needs earlier rows is missing, so that no test holds."""
        if (name := name_of(node)) is not None:
            if name in self.place:
                return f"y[{self.place[name]}]"
            clocks = {ELAPSED: "mode", STAYED: "location"}
            return clocks.get(name) or self._value(parse(self._derived.get(name, name)))
        match node:
            case ast.Constant(int(number) | float(number)):
                return str(float(number))
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, part):
                return f"({'-' * isinstance(sign, ast.USub)}{self._value(part)})"
            case ast.BinOp(left, ast.Div(), right):
                return f"({self._value(left)} / ({self._value(right)} or nan))"
            case ast.BinOp(left, operator, right) if type(operator) in _SIGNS:
                return f"({self._value(left)} {_SIGNS[type(operator)]} {self._value(right)})"
            case ast.Call(ast.Name("abs" | "length"), parts):
                return f"hypot({', '.join(map(self._value, parts))})"
            case ast.Call(ast.Name("rate"), [part, *_]) if (name := name_of(part)) in self.place:
                return f"y[{self.place[name] + 1}]"
        return "nan"


_SIGNS: dict[type[ast.AST], str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*"}
