"""From a trace to the groups of variables that are each a system, and why the others are none."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from qmodel.arrays import Ints, joint
from qmodel.learning.calibration import calibrate
from qmodel.learning.dependencies import LESSON, Dependencies, Link
from qmodel.learning.grouping import Group, find_groups
from qmodel.learning.signals import Signal, follow
from qmodel.learning.undriven import keeps_levels, lawful, persists, stepped, swings
from qmodel.model.readings import Actions, actions_of, cleaned, setting
from qmodel.perception.space import Space
from qmodel.perception.triples import Sense
from qmodel.regions.dwell import profile
from qmodel.regions.informative import accumulates, informative
from qmodel.regions.noise import SAMPLE
from qmodel.rules.rule import RuleSet
from qmodel.trace.derived import mentioned
from qmodel.trace.timing import evened
from qmodel.trace.trace import Trace
from qmodel.trace.vocabulary import is_anothers

MOST_REGIONS = 5000
"""A column with more categories than this holds names or remarks, and makes no states."""
_MOST_INPUTS = 8
"""The variables of no system that are tried in guards and flows, with no link to speak for them."""
_MOST_LONE = 12
"""The variables that are each a system, in a log where nothing is linked."""


class Survey(NamedTuple):
    even: Trace
    """The trace with evenly timed rows, which the actions and the signals refer to."""
    rows: Ints | slice
    """Which of those rows stand for the trace's own."""
    senses: dict[str, Sense]
    actions: Actions
    signals: list[Signal]
    groups: list[Group]
    left_out: dict[str, str]
    """Why each other variable is in no system."""


def find_senses(trace: Trace, spaces: Mapping[str, Space]) -> dict[str, Sense]:
    """A sense for each variable that measures something."""
    even, _ = evened(trace)
    names = [name for name in informative(trace) if 0 < len(spaces.get(name, ())) <= MOST_REGIONS]
    return {name: calibrate(even, name, profile(trace, name), spaces[name]) for name in names}


def survey(trace: Trace, rules: RuleSet) -> Survey:
    (even, rows), senses = evened(trace), find_senses(trace, rules.spaces)
    even = cleaned(even, senses)
    left_out = dict.fromkeys(trace.variables, "constant, or only an id or a clock")
    actions = actions_of(even, {name: senses[name] for name in senses if name in trace.controls})
    acted = np.zeros(len(even), bool)
    for at in actions.values():
        acted[at] = True
    signals, noise = [], []
    for name, sense in senses.items():
        found = profile(trace, name)
        signal = follow(even, name, sense, found, acted)
        if signal.measured and not signal.travels and _is_count(signal):
            left_out[name] = "only counts up"
        elif signal.travels or (signal.phase.any() and len(found.sense.space) > 1):
            signals.append(signal)
        else:
            left_out[name] = "only noise about one level"
            noise += [replace(signal, phase=0 * signal.phase)] * signal.measured
    groups = _systems(even, signals, noise, actions, rules, left_out)
    for signal in (signal for group in groups for signal in group.signals):
        senses[signal.name] = signal.sense
        del left_out[signal.name]
    # A level that follows another system's switches is no cause, and they may be.
    instead = {
        signal.name: switches
        for group in groups
        if (switches := [signal.name for signal in group.signals if not signal.measured])
        for signal in group.signals
        if signal.measured and not signal.travels
    }
    tested = list(_rule_links(rules, senses, senses))
    spare = [s for s in signals if s.name in left_out and not (s.periodic or accumulates(s.values))]
    for group in groups:
        group.inputs = [signal.name for signal in spare[:_MOST_INPUTS]]
        named = [signal.name for signal in group.outside]
        named += [link.cause for link in tested if link.effect in group.names]
        named = [cause for name in named for cause in instead.get(name, [name])]
        group.causes = [name for name in dict.fromkeys(named) if name not in group.names]
        theirs = (s.name for other in groups for s in other.signals if not s.measured)
        group.switches = [name for name in theirs if name not in {*group.names, *group.causes}]
    return Survey(even, rows, senses, actions, signals, groups, left_out)


def _is_count(signal: Signal) -> bool:
    """Whether it only goes up, or down, by whole steps."""
    steps = np.diff(signal.values[: 5 * SAMPLE])
    return accumulates(signal.values) and not np.any(steps % 1 > 0)


def _systems(
    trace: Trace,
    signals: list[Signal],
    noise: list[Signal],
    actions: Actions,
    rules: RuleSet,
    left_out: dict[str, str],
) -> list[Group]:
    """The groups that something drives, then the quantities that follow laws of their own."""

    def keep(groups: list[Group], kept: list[Group], reason: str) -> list[Group]:
        """Anything is better than no system at all."""
        left_out.update((name, reason) for group in groups for name in group.names)
        return kept or groups

    groups = _linked(trace, signals, actions, rules) if signals else []
    left_out.update(
        (signal.name, "nothing is seen to drive it, or to follow it") for signal in signals
    )
    driven = [
        g for g in groups if g.actions or (_has_settings(g) and len(g.signals) + len(g.outside) > 1)
    ]
    taken = {signal for group in driven for signal in group.signals}
    # Beside a machine, a meter that only counts up is no machine of its own.
    free = [s for s in signals if s not in taken and not (driven and accumulates(s.values))]
    found = driven + lawful(trace, [s for s in free if s.measured and not keeps_levels(s)])
    taken |= {signal for group in found for signal in group.signals}
    lone = [] if driven else [Group([s]) for s in free if not s.measured and persists(s)]
    quantities = [signal for signal in free if signal.measured and signal not in taken] + noise
    found += (lone + stepped(trace, quantities, strict=bool(found)))[:_MOST_LONE]
    # With no law in sight, rising and falling is still a machine.
    found = found or [group for group in groups if any(map(swings, group.signals))][:_MOST_LONE]
    ours = [g for g in found if not g.actions or not all(map(is_anothers, g.actions))]
    found = keep(found, ours, "only another agent works it")
    found = keep(found, [g for g in found if not _only_keeps_time(g)], "only keeps time")
    return sorted(found, key=lambda group: list(trace.variables).index(group.signals[0].name))


def _has_settings(group: Group) -> bool:
    """Whether some variable holds one value and then another, which may drive the rest."""
    return any(not signal.measured or keeps_levels(signal) for signal in group.signals)


def _only_keeps_time(group: Group) -> bool:
    """Clocks, or lights that blink in step. Not a thermostat, nor a program on timers."""
    if (
        group.actions
        or (group.mode is not None and group.mode.any())
        or any({1, -1} <= set(s.trend[s.typical > 2]) for s in group.signals)
    ):
        return False
    switches = [signal.phase[:SAMPLE] for signal in group.signals if not signal.measured]
    periodic = all(signal.periodic or not signal.phase.any() for signal in group.signals)
    return periodic and (not switches or joint(*switches).max() < 2)


def _linked(trace: Trace, signals: list[Signal], actions: Actions, rules: RuleSet) -> list[Group]:
    taught, names = sum(map(len, trace.actions.values())), {signal.name for signal in signals}
    dependencies = Dependencies(signals, actions, taught)
    controls = [signal for signal in signals if signal.name in trace.controls]
    settings = {setting(c.name, region.name): c.name for c in controls for region in c.sense.space}

    def causes(effects: Sequence[Signal], barred: Collection[Signal]) -> list[Link]:
        """A control's settings stand for the control, and are all that changes it."""
        return [
            link._replace(cause=settings[link.cause], is_action=False)
            if link.cause in settings
            else link
            for effect in effects
            if effect not in controls
            for link in dependencies.links(effect, barred)
        ]

    links = causes(signals, ()) + (
        _lesson_links(trace, signals) if 0 < taught <= LESSON / 2 else []
    )
    switches = {s.name for s in signals if not s.measured and persists(s)}
    links += [] if links else _rule_links(rules, switches | trace.controls, names)
    links += [Link(action, settings[action], True, 0) for action in actions if action in settings]
    return find_groups(signals, links, causes, actions)


def _lesson_links(trace: Trace, signals: Sequence[Signal]) -> list[Link]:
    """A few actions prove nothing. As in LearnQModel, what was still until then is their doing."""
    own = [at[0] for action, at in trace.actions.items() if len(at) and not is_anothers(action)]
    stirred = [
        signal.name
        for signal in signals
        if 1 < len(starts := signal.runs[0]) <= 2 * LESSON
        and starts[1] + signal.blur >= min(own, default=len(trace))
        and not signal.periodic
    ]
    return [Link(one, other, False, 2) for one, other in combinations(stirred[:_MOST_LONE], 2)]


def _rule_links(rules: RuleSet, causes: Collection[str], names: Collection[str]) -> Iterator[Link]:
    """A log with a handful of changes shows no cause. Its rules on what switches do may."""
    for rule in rules.rules:
        outcome = rule.outcome.variable
        effects = mentioned(rules.derived[outcome]) if outcome in rules.derived else {outcome}
        for cause, effect in product((test.variable for test in rule.conditions), sorted(effects)):
            if cause in causes and {cause, effect} <= {*names} and cause != effect:
                yield Link(cause, effect, False, 10 * rule.probability)
