"""The rule type that every method shares."""

from msgspec import Struct, field

from qmodel.perception.space import Condition, Space
from qmodel.trace.derived import derive
from qmodel.trace.trace import Trace


class Rule(Struct, frozen=True):
    """Where all of `conditions` hold, `outcome` holds within `deadline`."""

    conditions: tuple[Condition, ...] = field(name="if")
    outcome: Condition = field(name="then")
    deadline: float
    """In the trace's unit of time. 0 means the same row."""
    probability: float
    support: int
    """The rows where the conditions hold; `probability` is a share of these."""
    base_rate: float
    """The share of all rows from which the outcome follows within the same deadline."""


class RuleSet(Struct, kw_only=True):
    """Each variable's regions, and the rules between them, best first."""

    spaces: dict[str, Space]
    rules: list[Rule]
    derived: dict[str, str] = {}
    """The definitions of the variables that are not the log's own, each after those it uses."""

    def extend(self, trace: Trace) -> Trace:
        """The trace with the derived variables, on which every rule can be counted."""
        return derive(trace, self.derived)
