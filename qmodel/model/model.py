"""What is learned: a few small state machines, and the regions and rules that they stand on."""

from msgspec import Struct, field
from msgspec.structs import replace

from qmodel.model.flow import Flow, Reset
from qmodel.model.limits import Limits
from qmodel.perception.space import Categories, Condition, Region
from qmodel.perception.triples import Sense
from qmodel.rules.rule import RuleSet
from qmodel.trace.derived import mentioned
from qmodel.trace.options import Reading
from qmodel.trace.trace import JOIN, TimeUnit
from qmodel.trace.vocabulary import Action, Variable, action, variable

FORMAT = 2
BY_FLOW = "how it moves"
"""The name of a hidden variable that shows only in the flows."""


class Duration(Struct, frozen=True):
    """How long something took, in the model's unit of time."""

    typical: float
    """The median."""
    shortest: float
    longest: float


class Quality(Struct, frozen=True, omit_defaults=True):
    """A variable's qualitative value in a state."""

    region: Region
    """Spans several regions of the quantity space where their difference changes nothing."""
    trend: int = 0
    """1 increasing, 0 steady, -1 decreasing."""
    low: float | None = None
    high: float | None = None
    """The least and greatest values measured in the state, but for outliers."""
    rate: float = 0.0
    """The mean change in a unit of time, where there is a trend."""
    slack: int = 0
    """The most rows on end for which the variable was seen otherwise, by lag or by noise."""
    change: int = 0
    """The sign of the change since the last snapshot. Only the published learner keeps it."""


class Mode(Struct, kw_only=True):
    """A setting of a system's switches, seen or hidden, with a flow for each quantity."""

    id: str
    flows: dict[str, Flow] = {}


class State(Struct, kw_only=True):
    """A mode, and a qualitative phase within it."""

    id: str
    label: str
    mode: str = ""
    values: dict[str, Quality | None]
    """None is "don't know"."""
    hidden: dict[str, int] = {}
    """The value, from 0, of each of the system's hidden variables."""
    after: str | None = None
    """The action whose effect has yet to show, in a state that is the wait for it."""
    inferred: bool = False
    """Never seen: continuity says that it lies between two snapshots."""
    rows: int = 0
    visits: int = 0
    starts: int = 0
    """The episodes that began here."""
    duration: Duration | None = None
    """Of one visit, however it ended."""
    readings: dict[str, list[tuple[int, int, int]]] = {}
    """For each variable, (reading in the row before, reading, rows). Tracking uses these."""

    @property
    def look(self) -> tuple[object, ...]:
        """What can be seen of it: the same for states that only something hidden tells apart."""
        return tuple(q and (q.region, q.trend) for q in self.values.values())


class Transition(Struct, kw_only=True):
    source: str = field(name="from")
    target: str = field(name="to")
    action: str | None
    """None: time passes. An action that was seen to change nothing leads back to its source."""
    count: int
    probability: float = 1.0
    """Its share of the transitions from this state by the same action, or by time passing."""
    duration: Duration | None = None
    """The time that passed in the source state, for a transition with no action."""
    when: tuple[Condition, ...] = ()
    """Its guard: tests on any variables, the system's own included, or on the time in the mode."""
    delay: float = 0.0
    """From the guard's coming true to the change."""
    resets: tuple[Reset, ...] = ()
    anomaly: bool = False
    """Seen only once."""
    inferred: bool = False


class Hidden(Struct, frozen=True):
    """A variable that was invented to explain why the same situation has different futures."""

    name: str
    """What changes it, such as "toggled by push button"."""
    values: int
    actions: tuple[str, ...] = ()
    """Those that turn it. With none, its values only number the states that look alike."""


class Context(Struct, frozen=True):
    objects: tuple[str, ...] = ()
    holds: tuple[Condition, ...] = ()
    """The values of those objects' other properties, which held throughout."""


class System(Struct, kw_only=True):
    name: str
    variables: list[str]
    states: list[State]
    """State ids are unique across a model, parts included."""
    transitions: list[Transition]
    modes: list[Mode] = []
    context: Context = Context()
    hidden: list[Hidden] = []
    shortcuts: list[Transition] = []
    """The transitions of time as they were seen, where continuity has replaced or added to them."""
    parts: list["System"] = []
    """The processes that push one variable, such as inflow and outflow, each as a machine."""
    influences: dict[str, dict[str, float]] = {}
    """In a part: for each of its states, the rate that it adds to the variable that it pushes."""

    @property
    def observed(self) -> list[Transition]:
        """The transitions as they were seen, from one row to the next."""
        mended = {(t.source, t.target, None) for t in self.shortcuts}
        seen = (t for t in self.transitions if not t.inferred)
        return self.shortcuts + [t for t in seen if (t.source, t.target, t.action) not in mended]

    @property
    def actions(self) -> list[str]:
        return sorted({t.action for t in self.transitions if t.action is not None})

    @property
    def single_actions(self) -> set[str]:
        """Its actions, with those that were done at once taken apart."""
        return {single for action in self.actions for single in action.split(JOIN)}


class Model(RuleSet, kw_only=True):
    format: int = FORMAT
    systems: list[System]
    senses: dict[str, Sense]
    """How each variable of a system is perceived."""
    variables: dict[str, Variable] = {}
    actions: dict[str, Action] = {}
    """What the names of the systems' variables and actions stand for."""
    left_out: dict[str, str] = {}
    """Why each other variable of the log is in no system."""
    start: dict[str, str] = {}
    """For each system, the state in which the trace began."""
    controls: list[str] = []
    """The variables whose changes are actions, named "set VARIABLE to REGION"."""
    rows: int = 0
    step: float = 1.0
    """The usual time from one row to the next."""
    time_unit: TimeUnit = "s"
    endings: list[tuple[Condition, ...]] = []
    """Guards that each end an episode, for a model with flows of single steps."""
    reading: Reading = field(default_factory=Reading)
    """How its log was read, and so how others are."""
    limits: Limits = field(default_factory=Limits)
    """For checking. Without them only the states, their durations and the rules are checked."""

    def parse_names(self) -> None:
        self.variables = {n: variable(n) for system in self.systems for n in system.variables}
        done = sorted(set[str]().union(*(system.single_actions for system in self.systems)))
        self.actions = {name: action(name) for name in done}

    def needs(self, system: System) -> list[Transition]:
        """A system's transitions as they were seen, each with only its tests on other systems."""
        theirs = {name for other in self.systems if other is not system for name in other.variables}
        return [
            replace(each, when=tuple(test for test in each.when if test.variable in theirs))
            for each in system.observed
        ]

    def columns(self) -> tuple[list[str], list[str]]:
        """The variables that a log needs for its states to be followed, and all that hold text."""
        needed = dict.fromkeys(self.senses)
        for name, definition in reversed(self.derived.items()):
            if name in needed:
                needed |= dict.fromkeys(sorted(mentioned(definition)))
        spaces = self.spaces | {name: sense.space for name, sense in self.senses.items()}
        texts = [
            name for name, space in spaces.items() if space and isinstance(space[0], Categories)
        ]
        texts += [name for name, sensor in self.limits.sensors.items() if sensor.is_text]
        return [name for name in needed if name not in self.derived], texts
