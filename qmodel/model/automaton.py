"""A system as a plain hybrid automaton: locations with flows, and exits with guards and resets.

States that differ only in a phase that their flows bring about are one location. Where the learner
found no guard or no reset, what was measured in the states stands in for it.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from qmodel.model.flow import Factor, Flow, Reset, Term
from qmodel.model.model import BY_FLOW, Model, Quality, State, System, Transition
from qmodel.perception.space import Categories, Condition, Interval, Region, Value
from qmodel.trace.derived import quote

STAYED = "time in location"
"""The name under which a guard tests how long its location has lasted."""
NEAR = 0.05
"""The share of a quantity's range by which noise and lag blur the edge of a state."""
ROUNDING = 1e-9
"""The share of a quantity's range by which a sum of steps may miss a threshold that it meets."""
RUNAWAY = 1e6
"""So many of its ranges from anything seen, a quantity is stopped, long before it overflows."""

Setting = dict[str, Region | int | None]
"""The region of each switch, and the value of each hidden variable that an action turns."""


@dataclass(eq=False)
class Location:
    mode: object
    """What a timer counts from: the mode, with the hidden values."""
    setting: Setting
    flows: dict[str, Flow]
    """Of the quantities."""
    levels: dict[str, Value]
    """Of the switches."""
    states: list[State] = field(default_factory=list)
    guarded: list["Exit"] = field(default_factory=list)
    """The exits of time, in the order in which they are tested."""


@dataclass(frozen=True, eq=False)
class Exit:
    source: State
    target: Location
    count: int
    when: tuple[Condition, ...]
    delay: float
    resets: tuple[Reset, ...]
    lands: dict[str, float]
    """The values at which it puts some quantities."""


class Automaton:
    def __init__(self, model: Model, system: System) -> None:
        self.system, self._step = system, model.step
        self.states = {state.id: state for state in system.states if not state.inferred}
        self._flows = _flows(system, self.states.values())
        every = [pair for flows in self._flows.values() for pair in flows.items()]
        moving = {name for name, flow in every if flow.order or not _is_constant(flow)}
        self.quantities = [name for name in system.variables if name in moving]
        self.switches = [name for name in system.variables if name not in moving]
        self.ranges = {name: self._range(name) for name in self.quantities}
        """The least and greatest values measured."""
        self.spans = {name: (high - low) or 1.0 for name, (low, high) in self.ranges.items()}
        self.limits = {name: self._limits(name) for name in self.quantities}

        known: dict[object, Location] = {}
        self.location = {id_: self._locate(state, known) for id_, state in self.states.items()}
        self.locations = list(known.values())
        for name in self.switches:
            levels = [each.levels.get(name) for each in self.locations]
            numbers = [level for level in levels if isinstance(level, float | int)] or [0]
            self.spans[name] = max(numbers) - min(numbers) or 1.0
        self.outcomes: dict[str, list[Exit]] = defaultdict(list)
        """The exits by each action."""
        timed: dict[Location, list[Transition]] = defaultdict(list)
        for each in sorted(system.observed, key=lambda each: -each.count):
            if {each.source, each.target} <= self.states.keys():
                if each.action is None:
                    timed[self.location[each.source]].append(each)
                else:
                    self.outcomes[each.action].append(self._exit(each, each.when))
        for location, transitions in timed.items():
            location.guarded = list(self._of_time(location, transitions))

    def _range(self, name: str) -> tuple[float, float]:
        found = [q for state in self.states.values() if (q := state.values[name])]
        ends = [end for q in found for end in (q.low, q.high) if end is not None]
        return min(ends, default=0.0), max(ends, default=0.0)

    def _limits(self, name: str) -> tuple[float, float]:
        """The values at which the quantity stops dead, and beyond which it was never seen."""
        (least, greatest), low, high = self.ranges[name], -math.inf, math.inf
        near = NEAR * self.spans[name]
        for state in self.states.values():
            if (rest := self._rest(state, name)) and (
                rest.low == rest.high or _is_constant(self._flows[state.id][name])
            ):
                low = max(low, _middle(rest)) if rest.low - near <= least else low
                high = min(high, _middle(rest)) if rest.high + near >= greatest else high
        return (low, high) if low < high else (-math.inf, math.inf)

    def _rest(self, state: State, name: str) -> Interval | None:
        """The landmark at which the quantity stays in this state."""
        if (quality := state.values[name]) and not quality.trend:
            region = quality.region
            if (
                isinstance(region, Interval)
                and region.dwell
                and region.high - region.low < math.inf
            ):
                return region
        return None

    def _is_still(self, state: State, name: str) -> bool:
        return not self._flows[state.id][name].terms

    def _locate(self, state: State, known: dict[object, Location]) -> Location:
        flows = self._flows[state.id]
        regions = {name: q.region if q else None for name, q in state.values.items()}
        hidden = {name: value for name, value in state.hidden.items() if name != BY_FLOW}
        setting: Setting = {name: regions[name] for name in self.switches}
        setting |= {h.name: state.hidden[h.name] for h in self.system.hidden if h.actions}
        mode = state.mode, *hidden.values()
        still = [regions[name] for name in self.quantities if self._is_still(state, name)]
        key = mode, state.after, *setting.values(), *still, *flows.values()
        if key not in known:
            levels = {
                name: sum(t.weight for t in flows[name].terms)
                if name in flows
                else typical(quality)
                for name in self.switches
                if (quality := state.values[name])
            }
            known[key] = Location(mode, setting, {n: flows[n] for n in self.quantities}, levels)
        known[key].states.append(state)
        return known[key]

    def _of_time(self, location: Location, transitions: list[Transition]) -> Iterator[Exit]:
        """Those with guards, those that a quantity's way explains, and then the usual one."""
        phases = [t for t in transitions if self.location[t.target] is location and not t.resets]
        leaving = [t for t in transitions if t not in phases]
        yield from (self._exit(t, t.when) for t in leaving if t.when)
        unexplained = []
        for each in (t for t in leaving if not t.when):
            if reached := self._reached(each):
                yield replace(self._exit(each, reached), delay=self._step)
            else:
                unexplained.append(each)
        visits = sum(state.visits for state in location.states) - sum(t.count for t in phases)
        if unexplained and 2 * sum(t.count for t in unexplained) >= visits:
            usual = unexplained[0]
            lasts = sum(s.visits * s.duration.typical for s in location.states if s.duration)
            lasts = (
                usual.duration.typical if usual.duration and not phases else lasts / max(visits, 1)
            )
            timer = Condition(STAYED, Interval(lasts - self._step / 2))
            yield from (self._exit(usual, (test,)) for test in (*self._turns(usual), timer))

    def _moves(self, transition: Transition) -> Iterator[tuple[str, Quality, Quality]]:
        """Each quantity that was measured in both states, with what it is like in them."""
        source, target = self.states[transition.source], self.states[transition.target]
        for name in self.quantities:
            if (old := source.values[name]) and (new := target.values[name]):
                yield name, old, new

    def _reached(self, transition: Transition) -> tuple[Condition, ...]:
        """The test that a moving quantity has come to its region in the next state."""
        for name, old, new in self._moves(transition):
            here, there = old.region, new.region
            if not (old.trend and isinstance(here, Interval) and isinstance(there, Interval)):
                continue
            edge = there.low if old.trend > 0 else there.high
            if (here.high <= edge) if old.trend > 0 else (here.low >= edge):
                # A steady rate reaches the middle of a band, which an approach may never do.
                steady = _is_constant(self._flows[transition.source][name])
                rest = self._rest(self.states[transition.target], name)
                return (_passed(name, _middle(rest) if rest and steady else edge, old.trend),)
        return ()

    def _turns(self, transition: Transition) -> Iterator[Condition]:
        """A quantity that turns back at a transition goes no further than it ever went."""
        for name, old, new in self._moves(transition):
            end = old.high if old.trend > 0 else old.low
            if old.trend * new.trend < 0 and end is not None and not transition.resets:
                yield _passed(name, end, old.trend)

    def _exit(self, transition: Transition, when: tuple[Condition, ...]) -> Exit:
        source, target = self.states[transition.source], self.states[transition.target]
        tested = {test.variable: test.region for test in when if not transition.action}
        reset = {each.variable for each in transition.resets if not each.derivative}
        lands = {}
        for name, old, new in self._moves(transition):
            wall, still = tested.get(name), self._is_still(target, name)
            if name in reset:
                continue
            if wall and still and (rest := self._rest(target, name)):
                lands[name] = _middle(rest)
            elif (way := self._leap(name, old, new)) and (still or way * new.trend < 0):
                lands[name] = float(typical(new))
            elif old.trend and transition.resets and isinstance(wall, Interval):
                edge = wall.low if old.trend > 0 else wall.high
                if old.trend * new.trend < 0 and math.isfinite(edge):  # A bounce.
                    lands[name] = edge
                    when += (_passed(f"rate({quote(name)})", 0, old.trend),)
        when = tuple(map(self._attainable, when))
        location, count = self.location[target.id], transition.count
        return Exit(source, location, count, when, transition.delay, transition.resets, lands)

    def _leap(self, name: str, old: Quality, new: Quality) -> int:
        """The direction of a gap between two states that no step of the flows would cross."""
        if old.region.dwell and new.region.dwell and old.region != new.region and not old.trend:
            return 1 if float(typical(new)) > float(typical(old)) else -1
        if old.low is None or old.high is None or new.low is None or new.high is None:
            return 0
        reach = NEAR * self.spans[name] + 2 * self._step * abs(old.rate)
        return (new.low - old.high > reach) - (old.low - new.high > reach)

    def _attainable(self, test: Condition) -> Condition:
        """Noise may put a threshold beyond a limit, and rounding may keep a sum from one."""
        if not isinstance(region := test.region, Interval):
            return test
        low, high = self.limits.get(test.variable, (-math.inf, math.inf))
        slack = ROUNDING * self.spans.get(test.variable, 0)
        start = region.low + (-slack if region.low_closed else slack)
        end = region.high + (slack if region.high_closed else -slack)
        region = replace(region, low=min(start, high - slack), high=max(end, low + slack))
        return Condition(test.variable, region)

    def bounds(self, name: str, flow: Flow) -> tuple[float, float]:
        """Its limits. A flow that may feed on itself is trusted for only one more range."""
        feeds = any(
            term.weight > 0 or term.factors != (Factor(name, factor.derivative),)
            for term in flow.terms
            for factor in term.factors
            if factor.variable == name
        )
        (low, high), (least, greatest) = self.limits[name], self.ranges[name]
        far = self.spans[name] * (1 if feeds else RUNAWAY)
        return flow.within or (max(low, least - far), min(high, greatest + far))

    def distance(self, state: State, values: Mapping[str, float], step: float = 0.0) -> float:
        """How far these numbers are outside the state's regions, as shares of their ranges.

        With a step, the edges are blurred, since a motion is first seen a step after it begins.
        """
        total = 0.0
        for name, value in values.items():
            if (quality := state.values[name]) and isinstance(region := quality.region, Interval):
                blur = max(NEAR * self.spans[name], abs(quality.rate) * step) if step else 0
                outside = max(region.low - value, value - region.high)
                total += max(outside - blur, 0) / self.spans[name]
        return total


def typical(quality: Quality) -> Value:
    """Where a variable is as a state begins."""
    region = quality.region
    if isinstance(region, Categories):
        return region.values[0]
    assert isinstance(region, Interval)
    if quality.low is None or quality.high is None or (region.dwell and not quality.trend):
        return _middle(region)
    return [quality.high, (quality.low + quality.high) / 2, quality.low][quality.trend + 1]


def likeliest_setting(exits: Iterable[Exit]) -> Setting:
    counts, settings = Counter[object](), {}
    for each in exits:
        settings[key := tuple(each.target.setting.values())] = each.target.setting
        counts[key] += each.count
    return max(settings.items(), key=lambda item: counts[item[0]])[1]


def _flows(system: System, states: Iterable[State]) -> dict[str, dict[str, Flow]]:
    """For each state, its mode's flows. A quantity that has none, as in format 1, has its rate."""
    modes, found = {mode.id: mode.flows for mode in system.modes}, {}
    moving = {
        n for s in system.states for n, quality in s.values.items() if quality and quality.rate
    }
    for state in states:
        rates = {n: quality and quality.rate for n, quality in state.values.items() if n in moving}
        flows = {n: Flow(1, (Term(rate),) if rate else (), 1.0) for n, rate in rates.items()}
        found[state.id] = flows | modes[state.mode]
    return found


def _is_constant(flow: Flow) -> bool:
    return not any(term.factors for term in flow.terms)


def _middle(region: Interval) -> float:
    ends = [end for end in (region.low, region.high) if math.isfinite(end)]
    return sum(ends) / max(len(ends), 1)


def _passed(name: str, level: float, trend: int) -> Condition:
    rising, falling = Interval(level, low_closed=True), Interval(high=level, high_closed=True)
    return Condition(name, rising if trend > 0 else falling)
