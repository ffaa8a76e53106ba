"""What should soon be over and is not: a value out of place, a guard that holds, a broken rule."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from qmodel.arrays import Bools, Floats, Ints
from qmodel.model import words
from qmodel.model.limits import Stay
from qmodel.model.model import Model, State, System, Transition
from qmodel.model.readings import decode, misfits
from qmodel.monitoring.alarms import Alarm, Rows, Timer
from qmodel.monitoring.intake import Intake
from qmodel.monitoring.tracking import Track
from qmodel.perception.space import Condition, Interval, Region
from qmodel.rules.counting import holds
from qmodel.rules.rule import Rule
from qmodel.trace.derived import mentioned
from qmodel.trace.trace import ACTION, ELAPSED

MARGIN = 1.5
"""So many times the longest in learning, a wait is too long."""
RECORD = 3.0
"""A record of a long-tailed wait or error is seldom beaten by this factor."""
_FEWEST_FIRINGS = 5
"""A guard that was seen to fire less often may be chance, and one near that is in doubt."""
_STRAY_ROWS = 2
"""Noise may always take a reading out of its level for so long."""
_SURE, _FEWEST_ROWS = 0.995, 40
"""A rule is watched if it held in this share of at least so many rows."""


def usual_rows(system: System) -> Floats:
    """The rows of a visit to each state."""
    return np.array([state.rows / max(state.visits, 1) for state in system.states])


def slack(model: Model, system: System, name: str) -> Floats:
    """In each state, the rows for which the variable may be out of place."""
    sense = model.senses[name]
    rows = np.array([(q.slack if (q := s.values[name]) else 0) for s in system.states], float)
    if sense.lags:
        # A variable that is out of place for much of a visit does not define the state.
        vague = (rows > usual_rows(system) / len(system.variables)) & (rows > 2 * sense.lag)
        rows = np.maximum(rows, np.quantile(rows, 0.8))
        return np.where(vague, np.inf, np.floor(MARGIN * rows + sense.lag + 3))
    rows = np.maximum(rows, min(rows.max(), 2))  # A wrong row can fall in any state.
    return np.asarray(np.ceil(MARGIN * rows))


def settling(model: Model, system: System) -> int:
    """The rows for which the tracker may be in the wrong state, when all is well."""
    senses = {name: model.senses[name] for name in system.variables}
    lags = [sense.lag + 1 for sense in senses.values() if sense.lags]
    glitches = [slack(model, system, n).min() for n, sense in senses.items() if not sense.window]
    return int(max(min(lags, default=0), min(max(glitches, default=0), 3)))


def odds(model: Model, system: System, name: str) -> Bools:
    """For each state, whether each reading of the variable is at odds with it."""
    return misfits(model.senses[name], [state.values[name] for state in system.states])


def switches(model: Model, system: System) -> list[str]:
    """The variables that are perceived with no lag."""
    return [n for n in system.variables if not model.senses[n].lags]


def paces(model: Model, system: System) -> dict[str, float]:
    """The usual move of each quantity that has trends. Rounding to more than that hides them."""
    sensors, names = model.limits.sensors, (n for n in system.variables if model.senses[n].window)
    return {name: sensors[name].pace for name in names if name in sensors}


def told_by_quantities(model: Model, system: System) -> set[str]:
    """The states that share the setting of their switches with another."""
    names = switches(model, system)
    settings = {s.id: [(q := s.values[n]) and q.region for n in names] for s in system.states}
    counts = Counter(map(tuple, settings.values()))
    return {state for state, setting in settings.items() if counts[tuple(setting)] > 1}


def stay(model: Model, state: State) -> Stay:
    return model.limits.stays.get(state.id) or Stay()


def _is_spread(region: Region) -> bool:
    return isinstance(region, Interval) and region.dwell and region.low < region.high


class Misfits:
    """A variable that stays where neither the likeliest state nor its sequels ever have it."""

    def __init__(self, model: Model, system: System, intake: Intake) -> None:
        self._model, self._system = model, system
        self._odds = {name: odds(model, system, name) for name in system.variables}
        self._lines = [intake.lines[name] for name in system.variables]
        strays = [[stay(model, s).strays.get(n, 0) for s in system.states] for n in self._odds]
        slacks = [slack(model, system, name) for name in system.variables]
        self.limits = np.maximum(slacks, np.ceil(MARGIN * np.array(strays)))
        # The tracker may be late in following a switch.
        self.limits = np.maximum(self.limits, settling(model, system))
        noisy = [any(map(_is_spread, model.senses[name].space)) for name in system.variables]
        self.limits = np.maximum(self.limits, _STRAY_ROWS * np.array(noisy)[:, None])
        self.timer = Timer(len(self._odds), model.step)
        self._place = {state.id: number for number, state in enumerate(system.states)}
        self._entered: tuple[int, str | None, list[int]] = -1, None, []
        """The last change of state: its row, its action, and the readings before it."""
        self._state, self._readings = -1, [-1] * len(self._odds)

    def see(self, rows: Rows, track: Track) -> list[Alarm]:
        state, readings = track.states[self._system.name], [track.readings[n] for n in self._odds]
        wrong = np.array([o[state, r] for o, r in zip(self._odds.values(), readings, strict=True)])
        if rows.rounding is not None:  # A narrow region may be lost in rounding.
            wrong &= rows.rounding[self._lines] == 0
        if wrong.any():
            wrong &= ~np.isnan(rows.values[self._lines])
        anew = (state != np.concatenate([[self._state], state[:-1]])) | rows.trace.first

        def entry(at: int) -> tuple[int, str | None, list[int]]:
            if not anew[: at + 1].any():
                return self._entered
            at -= int(anew[at::-1].argmax())
            action, names = track.actions[self._system.name]
            before = [int(reading[at - 1]) for reading in readings] if at else self._readings
            return int(rows.number[at]), None if rows.trace.first[at] else names[action[at]], before

        def alarm(line: int, began: int, at: int) -> Alarm | None:
            now = [int(reading[at]) for reading in readings]
            return self._alarm(rows, line, began, at, int(state[at]), now, entry(at))

        found = self.timer.see(rows, wrong, self.limits, alarm, state, anew)
        self._entered = entry(len(rows) - 1)
        self._state, self._readings = state[-1], [int(reading[-1]) for reading in readings]
        return found

    def _alarm(
        self,
        rows: Rows,
        line: int,
        began: int,
        at: int,
        place: int,
        readings: list[int],
        entry: tuple[int, str | None, list[int]],
    ) -> Alarm | None:
        system, name, row = self._system, self._system.variables[line], int(rows.number[at])
        state = system.states[place]
        misfit = {n: o[:, r] for (n, o), r in zip(self._odds.items(), readings, strict=True)}
        sequels = [t.target for t in system.observed if t.source == state.id and not t.action]
        if not np.any(list(misfit.values()), 0)[[self._place[each] for each in sequels]].all():
            return None
        trend = int(decode(self._model.senses[name], np.array(readings[line]))[1])
        shown = shown_value(rows, name, at) + {1: " and rising", -1: " and falling", 0: ""}[trend]
        meant = f'{words.quality_text(name, state.values[name])}, as in "{state.label}"'
        alarm = Alarm("unknown state", began, row, name, f"{name} is {shown}", meant)
        entered, action, before = entry
        if action and entered == began and before[line] == readings[line]:
            alarm.kind, alarm.seen = "no effect", f"after {action}, {name} is still {shown}"
        return alarm


def shown_value(rows: Rows, name: str, at: int) -> str:
    value, texts = rows.trace.variables[name][at], rows.trace.categories.get(name)
    if not texts or np.isnan(value):
        return words.rounded(value)
    return texts[int(value)] if value < len(texts) - 1 else "something new"


class Conjunctions:
    """Where each of several sets of tests holds, in a few steps for all of them."""

    def __init__(self, sets: Sequence[Sequence[Condition]], intake: Intake) -> None:
        tests = list(dict.fromkeys(test for tests in sets for test in tests))
        spans = {test: test.region for test in tests if isinstance(test.region, Interval)}
        spans = {test: span for test, span in spans.items() if test.variable in intake.lines}
        self._others = [test for test in tests if test not in spans]
        self._lines = np.array([intake.lines[test.variable] for test in spans], int)
        lows = [s.low if s.low_closed else np.nextafter(s.low, np.inf) for s in spans.values()]
        highs = [s.high if s.high_closed else np.nextafter(s.high, -np.inf) for s in spans.values()]
        self._low, self._high = np.array(lows)[:, None], np.array(highs)[:, None]
        place = {test: number for number, test in enumerate([*spans, *self._others])}
        self._members = np.full((max([1, *map(len, sets)]), len(sets)), len(place))
        for members, each in zip(self._members.T, sets, strict=True):
            members[: len(each)] = [place[test] for test in each]

    def see(self, rows: Rows) -> Bools:
        values = rows.values[self._lines]
        found = np.ones((len(values) + len(self._others) + 1, len(rows)), bool)
        found[: len(values)] = (values >= self._low) & (values <= self._high)
        for line, test in enumerate(self._others, len(values)):
            found[line] = holds(rows.trace, [test])
        return np.asarray(found[self._members].all(axis=0))


def guarded(system: System) -> list[Transition]:
    """The transitions of time that a test on the variables sets off. A timer is a duration."""
    return [
        each
        for each in system.observed
        if each.when and not each.action and each.source != each.target
        if each.count >= _FEWEST_FIRINGS and all(test.variable != ELAPSED for test in each.when)
    ]


class Guards:
    """A guard that holds, and goes on holding, while the system stays where it is."""

    def __init__(self, model: Model, system: System, intake: Intake) -> None:
        states = {state.id: state for state in system.states}
        self._name = system.name
        self.moves = [
            each
            for each in guarded(system)
            if all(test.variable in intake.lines for test in each.when)
            and each.target in stay(model, states[each.source]).overdue
        ]
        self._states, self._tests = states, Conjunctions([t.when for t in self.moves], intake)
        self._sources = np.array([list(states).index(t.source) for t in self.moves])[:, None]
        waits = [stay(model, states[t.source]).overdue[t.target] for t in self.moves]
        # A guard that fires at once is sharp. One that may wait has a long tail.
        waits = [max(MARGIN * wait, RECORD * (wait - 1)) for wait in waits]
        doubt = 1 + 2 * _FEWEST_FIRINGS / np.array([t.count for t in self.moves])
        self._limits = (np.array(waits) + settling(model, system) / 2 + 1) * doubt
        self.timer = Timer(len(self.moves), model.step)

    def see(self, rows: Rows, track: Track) -> list[Alarm]:
        if not self.moves:
            return []

        def alarm(line: int, began: int, at: int) -> Alarm:
            move, row = self.moves[line], int(rows.number[at])
            source, target = self._states[move.source], self._states[move.target]
            name = move.when[0].variable
            seen = f'still "{source.label}" with {name} at {shown_value(rows, name, at)}'
            meant = f'"{target.label}" when {words.conditions_text(move.when)}'
            return Alarm("no switch", began, row, name, seen, meant)

        waiting = self._tests.see(rows) & (track.states[self._name] == self._sources)
        return self.timer.see(rows, waiting, self._limits, alarm)


def is_sure(rule: Rule) -> bool:
    return rule.probability >= _SURE and rule.support >= _FEWEST_ROWS


def tested(rule: Rule) -> set[str]:
    return {test.variable for test in (*rule.conditions, rule.outcome)} - {ACTION}


class Rules:
    """A rule that all but always held, failing for longer than it did in the whole of learning."""

    def __init__(self, model: Model, intake: Intake) -> None:
        self._model = model
        self._places = [
            place
            for place, rule in enumerate(model.rules)
            if is_sure(rule) and tested(rule) <= intake.lines.keys()
            if place not in model.limits.doubted
        ]
        rules = [model.rules[place] for place in self._places]
        self.names = [_sources(model, tested(rule)) for rule in rules]
        self._uses = np.array([[name in each for name in intake.lines] for each in self.names])
        sets = [*(rule.conditions for rule in rules), *([_eased(model, rule)] for rule in rules)]
        self._tests = Conjunctions(sets, intake)
        self._outcomes = [intake.lines.get(rule.outcome.variable, 0) for rule in rules]
        self._allowed = np.array([_allowed(rule) for rule in rules])[:, None]
        # A deadline is learned from the longest wait so far, so a slightly longer one is no fault.
        self._limits = np.array([r.deadline and 2 * r.deadline / model.step + 2 for r in rules])
        self._late = self._limits[:, None] > 0
        self._timer = Timer(len(rules), model.step)
        self._failures: Ints = np.zeros((len(rules), 1), np.int32)
        self._worked = np.full(len(rules), -1)

    def see(self, rows: Rows) -> list[Alarm]:
        if not self._places:
            return []
        found = self._tests.see(rows)
        tried, came = found[: len(self._places)], found[len(self._places) :]
        worked = came & (tried | self._late)
        unknown = np.isnan(rows.values[self._outcomes])
        if rows.rounding is not None:
            unknown |= self._uses @ (rows.rounding > 0)
        failed = tried & ~came & ~unknown
        broken = np.zeros(failed.shape, bool)
        for line in np.flatnonzero(failed.any(axis=1) | (self._failures[:, 0] > 0)):
            count = np.cumsum(failed[line]) + self._failures[line]
            over = worked[line] | unknown[line] | rows.trace.first
            count -= np.maximum.accumulate((count - failed[line]) * over)
            broken[line] = (count > self._allowed[line]) & (failed[line] | self._late[line])
            self._failures[line] = count[-1]

        def alarm(line: int, began: int, at: int) -> Alarm:
            place, since = self._places[line], np.flatnonzero(tried[line, :at] & came[line, :at])
            rule, unit = self._model.rules[place], self._model.time_unit
            name = rule.outcome.variable
            seen = f"{name} is {shown_value(rows, name, at)}" if name != ACTION else "not done"
            meant = f"that {'if ' * bool(rule.conditions)}{words.claim_text(rule, unit)}"
            alarm = Alarm("broken rule", began, int(rows.number[at]), name, seen, meant, rule=place)
            alarm.variables = self.names[line]
            alarm.worked = int(rows.number[since[-1]] if len(since) else self._worked[line])
            return alarm

        alarms = self._timer.see(rows, broken, self._limits, alarm)
        held = tried & came
        last = rows.number[len(rows) - 1 - held[:, ::-1].argmax(axis=1)]
        self._worked = np.where(held.any(axis=1), last, self._worked)
        return alarms


def _eased(model: Model, rule: Rule) -> Condition:
    """A value that is to be reached in time may be missed by one usual move."""
    name, region = rule.outcome.variable, rule.outcome.region
    sense, sensor = model.senses.get(name), model.limits.sensors.get(name)
    if rule.deadline and sense and sense.window and sensor and isinstance(region, Interval):
        region = replace(region, low=region.low - sensor.pace, high=region.high + sensor.pace)
    return Condition(name, region)


def _allowed(rule: Rule) -> int:
    """The rows on end in which it may fail."""
    acted = any(test.variable == ACTION for test in rule.conditions)
    return round(rule.support * (1 - rule.probability)) + (int(rule.support < 300) if acted else 3)


def _sources(model: Model, names: Collection[str]) -> frozenset[str]:
    """The variables, and all that they are derived from."""
    parts = (_sources(model, mentioned(model.derived[n])) for n in names if n in model.derived)
    return frozenset(names).union(*parts)
