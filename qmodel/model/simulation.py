"""Playing a model on from a log: each episode's variables, from their last filled cell."""

import math
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec import structs

from qmodel.arrays import Bools, Floats, Ints, changes, filled, latest, runs
from qmodel.errors import QModelError, quoted, some
from qmodel.model.automaton import Automaton, typical
from qmodel.model.integration import Layout
from qmodel.model.model import Model, State, System
from qmodel.model.player import Player
from qmodel.model.readings import actions_of, by_row, cleaned
from qmodel.model.stepwise import one_state, stepwise_flows
from qmodel.perception.space import Categories
from qmodel.trace.derived import derive, mentioned
from qmodel.trace.join import recoded
from qmodel.trace.sample import take
from qmodel.trace.trace import ACTION, ELAPSED, Trace

MOST_STEPS = 5_000_000
"""Between the rows, in all: about a minute's work."""
DIGITS = 10
"""Of a quantity's range, that are written. The rest is rounding."""
FAR = 0.25
"""The share of its range by which a quantity leaves what was seen, for that to be said."""
_BLOCK = 1 << 14

Decoder = Callable[[System, Trace], Ints]
"""Gives the place of the system's likeliest state in each row."""


class _Start(NamedTuple):
    row: int
    state: State | None
    began: int
    """The row at which its location did."""
    mode_began: int


def needs(model: Model) -> list[str]:
    """The log's variables that the systems hold, or that their flows and guards refer to."""
    return [name for name in _referred(model) if name not in model.derived]


def _in_flows(model: Model) -> list[str]:
    flows = (flow for s in model.systems for mode in s.modes for flow in mode.flows.values())
    return [name for flow in flows for name in flow.variables]


def _referred(model: Model) -> list[str]:
    tested = (test.variable for s in model.systems for t in s.observed for test in t.when)
    names = dict.fromkeys([*model.senses, *_in_flows(model), *tested])
    for name, definition in reversed(model.derived.items()):
        names |= dict.fromkeys(sorted(mentioned(definition)) if name in names else ())
    return [name for name in names if name != ELAPSED]


def simulate(model: Model, trace: Trace, decode: Decoder) -> Trace:
    """The trace with a value in every cell after each variable's last, and notes on it."""
    trace = _with_categories(model, trace)
    if not model.systems:
        raise QModelError("The model has no system to play. Learn it from a log that shows more.")
    referred = _referred(model)
    derived = {name: text for name, text in model.derived.items() if name in referred}
    run = _Run(*_as_one(model, cleaned(derive(trace, derived), model.senses)), decode)
    variables, held = {}, []
    for name, values in trace.variables.items():
        last = np.maximum(_last_rows(trace, values)[trace.episode], run.starts[trace.episode] - 1)
        blank = np.arange(len(trace)) > last
        if name in run.own:
            variables[name] = np.where(blank, run.result(name), values)
        else:
            kept = blank & (last >= run.starts[trace.episode])
            variables[name] = np.where(kept, values[last], values)
            held += [name] * bool(kept.any() and name not in trace.controls)
    notes = [f"The model does not play {some(held)}: held at the last value."] * bool(held)
    return replace(trace, variables=variables, notes=(*trace.notes, *notes, *run.notes()))


def _as_one(model: Model, trace: Trace) -> tuple[Model, Trace]:
    """Flows of single steps are taken all at once, with the action as a variable."""
    if not (flows := stepwise_flows(model)):
        return model, trace
    action, names = by_row(trace.actions, trace.actions, len(trace))
    variables = trace.variables | {ACTION: action.astype(float)}
    categories = trace.categories | {ACTION: tuple(name or "" for name in names)}
    whole = structs.replace(model, systems=[one_state(flows, model.rows)], controls=[])
    return whole, replace(trace, variables=variables, categories=categories)


def _with_categories(model: Model, trace: Trace) -> Trace:
    """The trace, able to hold each category that the model knows."""
    variables, categories = dict(trace.variables), dict(trace.categories)
    for system in model.systems:
        for name in categories.keys() & set(system.variables):
            regions = (quality.region for s in system.states if (quality := s.values[name]))
            known = {text for r in regions if isinstance(r, Categories) for text in r.values}
            categories[name] = tuple(sorted(known.union(trace.categories[name])))
            variables[name] = recoded(variables[name], trace.categories[name], categories[name])
    return replace(trace, variables=variables, categories=categories)


def _last_rows(trace: Trace, values: Floats) -> Ints:
    """For each episode, the last row that has a value, or -1."""
    starts, lengths = runs(trace.first)
    last = latest(np.isfinite(values))[starts + lengths - 1]
    return np.where(last >= starts, last, -1)


def _since(kinds: Sequence[object], state: Ints, first: Bools) -> Ints:
    """For each row, the one since which its states have been of one kind."""
    return latest(changes(np.array([kinds.index(kind) for kind in kinds])[state]) | first)


class _Run:
    """Plays every episode as it is made."""

    def __init__(self, model: Model, trace: Trace, decode: Decoder) -> None:
        self.model, self.trace = model, trace
        self.starts, lengths = runs(trace.first)
        self.ends = self.starts + lengths - 1
        self.own = {name for s in model.systems for name in s.variables} - {*model.controls}
        names = list(dict.fromkeys([*model.senses, *_in_flows(model), *needs(model)]))
        names += [ACTION] * (ACTION in trace.categories)
        flows = [f for s in model.systems for mode in s.modes for f in mode.flows.values()]
        depths = [f.order for f in flows]
        depths += [r.derivative for s in model.systems for t in s.observed for r in t.resets]
        self.layout = Layout(names, max(depths, default=1), trace.categories, model.derived)
        self.values = [0.0] * (len(names) * self.layout.depth)
        automata = [Automaton(model, system) for system in model.systems]
        self.players = [Player(each, self.layout, self.values, model.step) for each in automata]
        self.last = {name: _last_rows(trace, trace.variables[name]) for name in names}
        for name in (name for name in names if name not in self.own):
            if (self.last[name] < 0).any():
                raise QModelError(
                    f"{quoted(name)} has no value in an episode, and the model cannot play it.\n"
                    "Fill in its first cell, or its whole column."
                )
            self.last[name] = self.ends
        self.table = np.column_stack([self._gapless(name) for name in names])
        """A column for each variable of the layout: what is given, and then what was played."""
        self.done = actions_of(trace, {name: model.senses[name] for name in model.controls})
        self.actions = [by_row(self.done, s.single_actions, len(trace)) for s in model.systems]

        begins = [self._begins(system) for system in model.systems]
        self.waits = np.diff(trace.time, prepend=trace.time[0]) * ~trace.first
        steps = np.maximum(np.round(self.waits / model.step), 1)
        steps[np.arange(len(trace)) <= np.min([self.ends, *begins], 0)[trace.episode]] = 1
        if steps.sum() - len(trace) > MOST_STEPS:
            raise QModelError(
                f"The log spans {steps.sum():,.0f} of the model's steps of {model.step:g}, "
                "which is too many to play.\nShorten it, or check the unit of its time."
            )
        self.steps = steps.astype(int)
        starts = [self._starts(*pair, decode) for pair in zip(automata, begins, strict=True)]
        for episode in range(len(self.starts)):
            playing = {n: each[episode] for n, each in enumerate(starts) if episode in each}
            self._episode(episode, playing)

    def result(self, name: str) -> Floats:
        values = self.table[:, self.layout.place[name] // self.layout.depth]
        spans = [p.automaton.spans[name] for p in self.players if name in p.automaton.ranges]
        values = np.round(values, DIGITS - math.ceil(math.log10(spans[0]))) + 0 if spans else values
        return replace(self.model.senses[name], sentinels=()).clean(values)

    def notes(self) -> Iterator[str]:
        if unknown := sorted(self.trace.actions.keys() - self.model.actions.keys()):
            yield f"The model knows no effect of {some(unknown)}."
        for player in self.players:
            automaton = player.automaton
            if player.untried:
                yield (
                    f"{quoted(automaton.system.name)} was never seen to take "
                    f"{some(sorted(player.untried))} in such a state, and was left as it was."
                )
            for name, (low, high) in automaton.ranges.items():
                values, far = self.result(name), FAR * automaton.spans[name]
                played = np.arange(len(values)) > self.last[name][self.trace.episode]
                if (beyond := played & ((values < low - far) | (values > high + far))).any():
                    yield (
                        f"From row {beyond.argmax() + 1:,}, {quoted(name)} is far outside "
                        f"what the model has seen, {low:.4g} to {high:.4g}."
                    )

    def _is_smooth(self, name: str) -> bool:
        """Whether a variable moves between two rows, rather than at the second."""
        if name in self.own:
            return any(name in player.automaton.quantities for player in self.players)
        stepped = any(region.dwell for region in self.model.spaces.get(name, ()))
        return not (stepped or name in self.trace.categories or name in self.trace.controls)

    def _gapless(self, name: str) -> Floats:
        values, smooth = self.trace.variables[name].astype(float), self._is_smooth(name)
        gaps = np.add.reduceat(~np.isfinite(values), self.starts)
        for start, end in zip(self.starts[gaps > 0], self.ends[gaps > 0] + 1, strict=True):
            part, time = values[start:end], self.trace.time[start:end]
            if not (known := np.isfinite(part)).any():
                part[:] = 0
            elif smooth:
                part[~known] = np.interp(time[~known], time[known], part[known])
            else:
                part[:] = filled(part, known)
        return values

    def _begins(self, system: System) -> Ints:
        """For each episode, the last row up to which all of the system's variables are given."""
        return np.maximum(np.min([self.last[name] for name in system.variables], 0), self.starts)

    def _starts(self, automaton: Automaton, begins: Ints, decode: Decoder) -> dict[int, _Start]:
        """For each episode in which the system is played, where the given rows leave it."""
        trace, system = self.trace, automaton.system
        played = np.min([self.last[name] for name in system.variables], 0) < self.ends
        found = {
            episode: _Start(row, None, row, row)
            for episode, row in enumerate(begins.tolist())
            if played[episode]
        }
        # A single row has no trends, so it would pass for a state of rest.
        told = np.where(played & (begins > self.starts), begins, -1)
        rows = np.flatnonzero(np.arange(len(trace)) <= told[trace.episode])
        if len(rows) and len(system.states) + len(system.transitions) > 1:
            state = decode(system, part := take(trace, rows))
            located = [automaton.location.get(s.id, automaton.locations[0]) for s in system.states]
            location = rows[_since(located, state, part.first)]
            mode = rows[_since([each.mode for each in located], state, part.first)]
            for at in np.flatnonzero(np.append(part.first[1:], True)):
                last = automaton.states.get(system.states[state[at]].id)
                found[trace.episode[rows[at]]] = _Start(rows[at], last, location[at], mode[at])
        return found

    def _episode(self, episode: int, starts: Mapping[int, _Start]) -> None:
        """From one row after which a variable begins to be played, to the next."""
        first, end, time = int(self.starts[episode]), int(self.ends[episode]), self.trace.time
        last = {name: int(rows[episode]) for name, rows in self.last.items()}
        cuts = sorted({max(row, first) for row in last.values()} | {end})
        for row, stop in pairwise([*cuts, end] if starts else []):
            for column, (name, at) in enumerate(self.layout.place.items()):
                if last[name] >= row or row == first:
                    self.values[at : at + self.layout.depth] = [0.0] * self.layout.depth
                    self.values[at] = float(self.table[row, column])
            active = [number for number, start in starts.items() if start.row <= row]
            for number in active:
                player, start = self.players[number], starts[number]
                if start.row == row:
                    known = [name for name in last if last[name] >= row]
                    clocks = float(time[start.began]), float(time[start.mode_began])
                    player.begin(start.state, known, *clocks)
                for name in player.automaton.quantities:
                    if max(last[name], first) == row and row < end:
                        self._launch(player, name, start.mode_began, last[name])
                player.play(name for name in self.own if last[name] <= row)
            blank = [column for column, name in enumerate(last) if last[name] < row == first]
            self.table[row, blank] = np.take(self.values[:: self.layout.depth], blank)
            given = [name for name in last if last[name] > row]
            for block in range(row + 1, stop + 1, _BLOCK):
                self._play(np.arange(block, min(block + _BLOCK, stop + 1)), given, active)

    def _launch(self, player: Player, name: str, since: int, row: int) -> None:
        """A quantity's value and derivatives at its last row, by a polynomial through the noise."""
        flow, at = player.location.flows[name], self.layout.place[name]
        quality = max(player.location.states, key=lambda s: (s.starts, s.rows)).values[name]
        if row < 0:
            self.values[at] = float(typical(quality)) if quality else 0.0
        if row < 0 or self.trace.first[row]:
            self.values[at + 1] = quality.rate if quality else 0.0
            return
        if flow.within:
            return
        width = max(round(flow.window / self.model.step), 1)
        fewest, first = flow.order + 2, self.starts[self.trace.episode[row]]
        count = max(min(fewest + (flow.order + 1) * (width - 1), row - since + 1), flow.order + 1)
        rows = np.arange(max(row + 1 - count, first), row + 1)
        ago = (self.trace.time[rows] - self.trace.time[row]) / self.model.step
        degree = min(flow.order + (width == 1), len(set(ago)) - 1)
        powers = np.vander(ago, degree + 1, increasing=True)
        weights = np.linalg.lstsq(powers, self.table[rows, at // self.layout.depth], None)[0]
        # At rest, the last reading is as good as any. In motion, its noise would shift all to come.
        for k in range(0 if flow.terms else 1, min(flow.order, degree + 1)):
            self.values[at + k] = float(weights[k]) * math.factorial(k) / self.model.step**k

    def _play(self, rows: Ints, given: Sequence[str], active: Sequence[int]) -> None:
        values, depth, played = self.values, self.layout.depth, array("d")
        places = [self.layout.place[name] for name in given]
        slots = [*places, *(at + 1 for at in places)]
        ticks = [(self.players[n].tick, *self._done(n, rows)) for n in active]
        for place, time, wait, inputs in self._ticks(rows, given):
            for slot, value in zip(slots, inputs, strict=False):
                values[slot] = value
            for tick, done, names in ticks:
                tick(time, wait, names[done[place]])
            if place >= 0:
                played.extend(values[::depth])
        own = [column for column, name in enumerate(self.layout.place) if name not in given]
        self.table[rows[:, None], own] = np.frombuffer(played).reshape(len(rows), -1)[:, own]

    def _done(self, player: int, rows: Ints) -> tuple[list[int], list[str | None]]:
        """Each row's action, and last none, for the steps between rows."""
        action, names = self.actions[player]
        return [*action[rows].tolist(), 0], names

    def _ticks(
        self, rows: Ints, given: Sequence[str]
    ) -> Iterator[tuple[int, float, float, list[float]]]:
        """Each step's place among the rows or -1, its end and length, and the inputs and rates."""
        columns = [self.layout.place[name] // self.layout.depth for name in given]
        smooth, ends = (
            np.array([self._is_smooth(n) for n in given], bool),
            np.cumsum(self.steps[rows]),
        )
        for block in range(0, ends[-1], _BLOCK):
            step = np.arange(block, min(block + _BLOCK, ends[-1])) + 1
            place = np.searchsorted(ends, step)
            row, left = rows[place], ends[place] - step
            wait = self.waits[row] / self.steps[row]
            old, new = self.table[np.ix_(row - 1, columns)], self.table[np.ix_(row, columns)]
            rates = smooth * (new - old) / np.where(wait, self.waits[row], np.inf)[:, None]
            inputs = np.where(
                smooth | (left == 0)[:, None], new - rates * (left * wait)[:, None], old
            )
            lists = np.where(left, -1, place), self.trace.time[row] - left * wait, wait
            yield from zip(*(a.tolist() for a in (*lists, np.hstack([inputs, rates]))), strict=True)
