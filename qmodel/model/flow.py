"""How a quantity goes on in a mode: a level, a rate or a short equation."""

from msgspec import Struct

from qmodel.perception.space import Condition


class Factor(Struct, frozen=True, omit_defaults=True):
    variable: str
    derivative: int = 0
    power: int = 1


class Term(Struct, frozen=True, omit_defaults=True):
    weight: float
    factors: tuple[Factor, ...] = ()
    """Their product. With none, the term is a constant."""
    when: tuple[Condition, ...] = ()
    """It counts only where these tests hold. One on `action` makes the action an input."""


class Flow(Struct, frozen=True, omit_defaults=True):
    """A derivative of the quantity, by the model's unit of time, is the sum of the terms."""

    order: int
    """Which derivative. With 0 the terms give the value itself: a level, or a relation."""
    terms: tuple[Term, ...]
    spread: float
    """The standard deviation of what the terms leave unexplained, in the derivative's unit."""
    window: float = 0.0
    """The time over which values are averaged to see it through the noise; 0 for single rows."""
    memory: float = 0.0
    """The correlation of a reading's error from one row to the next."""
    noise: float = 0.0
    """The standard deviation of a reading's error, which longer windows average away."""
    within: tuple[float, float] | None = None
    """Only for a flow of single steps, whose terms are of the values before the step: the least
    and the greatest value seen."""

    @property
    def variables(self) -> list[str]:
        """Those that its terms multiply, in order."""
        return [factor.variable for term in self.terms for factor in term.factors]


class Reset(Struct, frozen=True):
    """A jump at a transition: a value, or a derivative, becomes gain × itself + offset."""

    variable: str
    derivative: int
    gain: float
    offset: float
