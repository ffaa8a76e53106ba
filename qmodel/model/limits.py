"""What a check takes for normal. All of it is measured on the log that was learned from."""

from msgspec import Struct

from qmodel.model.flow import Flow


class Sensor(Struct, kw_only=True, omit_defaults=True):
    """One column of the log. A limit that is None is not watched."""

    seen: tuple[float, float] | None = None
    """Its least and greatest value."""
    margin: float | None = None
    """How far beyond those it may go."""
    decimals: int = 0
    pace: float = 0.0
    """Its usual move, when it moves."""
    frozen: float | None = None
    """The rows for which it may keep one value, other than its `rests`."""
    rests: tuple[float, ...] = ()
    empty: float | None = None
    """The rows for which it may have no value."""
    categories: tuple[str, ...] = ()
    closed: bool = False
    """Whether those are taken to be all. A column that was always empty has none, and is closed."""

    @property
    def is_text(self) -> bool:
        return self.closed or bool(self.categories)


class Residual(Struct, kw_only=True, omit_defaults=True):
    """What a flow leaves unexplained, which a CUSUM watches."""

    variable: str
    flow: Flow | None = None
    """A level, a rate or a relation between sensors. None is the flow of the system's mode."""
    spreads: tuple[float, ...]
    """The residual's usual size: once, or for each mode of the system."""
    allowances: tuple[float, ...]
    """For each of those, the share of it that may last."""
    limit: float = 0.0
    """On the sum, in spreads."""
    jump: float = 0.0
    """On a single row, in spreads."""


class Habit(Struct, frozen=True):
    """A mean, and its standard error."""

    mean: float
    error: float


class Habits(Struct, kw_only=True, omit_defaults=True):
    """What a state is usually like, to compare one period with another."""

    duration: Habit | None = None
    share: Habit | None = None
    rates: dict[str, Habit] = {}


class Stay(Struct, kw_only=True, omit_defaults=True):
    """One state, as the tracker sees it. This only ever widens what the state itself says."""

    longest: float = 0.0
    """The longest visit."""
    never: tuple[float, float] | None = None
    """The durations between which a visit is too short."""
    strays: dict[str, float] = {}
    """The most rows on end for which each variable was out of place."""
    overdue: dict[str, float] = {}
    """For the transition to each of these states, the most rows for which its guard held."""
    leaps: list[str] = []
    """The states that came next by no known way."""
    begins: bool = True
    ends: bool = True
    """Whether an episode may begin here, and end here."""
    habits: Habits | None = None


class Limits(Struct, kw_only=True):
    sensors: dict[str, Sensor] = {}
    residuals: list[Residual] = []
    stays: dict[str, Stay] = {}
    """By the state's id."""
    doubted: list[int] = []
    """The places of the rules that the log itself broke."""
    even: bool = False
    """Whether rows came at one rate."""
    silence: float | None = None
    """The longest wait for a row. None where rows come only when something happens."""
    outages: list[tuple[float, float]] = []
    """The longer waits of the log itself, by their ends and lengths, which are no news."""
