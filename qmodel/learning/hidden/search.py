"""Inventing the variables that explain why one visible state has different futures."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qmodel.arrays import Bools, Ints, changes, examples, in_order_of_appearance, joint, table
from qmodel.learning.grouping import Group
from qmodel.learning.hidden.events import START, Events, find_events
from qmodel.learning.hidden.latches import with_latches
from qmodel.learning.hidden.latent import find_latent
from qmodel.learning.hidden.splitting import SAMPLE, find_split
from qmodel.learning.score import plain_length, refined_length, saving
from qmodel.learning.signals import Signal
from qmodel.learning.states import MOST_MODES, SKEW, Visible, aspects_of
from qmodel.learning.transients import Aspect, absorb
from qmodel.model.model import Hidden
from qmodel.model.readings import setting
from qmodel.trace.trace import JOIN

REMEMBERED = "how it got here"
_MOST_VARIABLES = 3
_COMPARED = 20_000
"""The events on which the two kinds of explanation are compared."""
_STATE_BITS = 12.0
"""The least that a further state must save."""


class Whole(NamedTuple):
    """A system's visible states and hidden variables together, row by row."""

    state: Ints
    own: Bools
    """Whether the row shows its state's own values."""
    hidden: dict[Hidden, Ints]


def with_hidden(visible: Visible, actions: Sequence[str | None], group: Group) -> Whole:
    """The visible states, split by whatever hidden variables pay."""
    old = visible.stretches
    seen, own = np.repeat(visible.state, old.length), np.repeat(visible.own, old.length)
    if hidden := group.mode is None and _find_hidden(visible, actions, group):
        state, solid = joint(seen, *hidden.values()), own
        if any(variable.actions for variable in hidden):
            # The moment between turning it and seeing the effect is one more seam.
            new, origin = old.cut(changes(state))
            unseen = joint(*(value[new.start] for value in hidden.values()))
            aspects = [*aspects_of(new, visible.mode[origin], visible.measured), Aspect(unseen)]
            longest = np.inf if visible.measured else SKEW
            merged, kept = absorb(new, state[new.start], aspects, unseen, longest)
            state, solid = np.repeat(merged, new.length), own & np.repeat(kept, new.length)
        # It is of no use if it splits no state, or if no one can read the result.
        shown = table(state, seen, solid).argmax(1)
        if len(set(shown)) < len(shown) <= (MOST_MODES if visible.measured else np.inf):
            return Whole(in_order_of_appearance(state), solid, hidden)
    return Whole(in_order_of_appearance(seen), own, {})


def _find_hidden(
    visible: Visible, actions: Sequence[str | None], group: Group
) -> dict[Hidden, Ints]:
    """Each hidden variable, and its value in every row. What other systems explain is none."""
    events = find_events(visible.stretches, visible.state)
    # A knob's setting is in plain sight, and turns nothing.
    knobs = tuple(setting(signal.name, "") for signal in group.signals if signal.measured)
    inputs = [None] * START + [None if a and a.startswith(knobs) else a for a in actions]
    sample = events[:_COMPARED]
    # What quantities explain only roughly leaves traces that look like memory, so beside them a
    # further state must save a share of a bit for each event.
    price = 0.015 * bool(knobs)
    # A quantity is cut coarsely, so the way into a zone always says a little about when it is
    # left. That is nothing hidden: of time passing, only a change of mode is asked about.
    mode = visible.mode[examples(visible.state)][events.state]
    outcome = np.where(events.input > START, events.state, mode)
    split = find_split(events, outcome, _STATE_BITS + 3 * price * min(len(events), SAMPLE))
    if split and price and not _settles(events, split.state, outcome):
        split = None
    # Where history has already split a large machine, a toggle would add little, and slowly.
    large = split and events.state.max() >= MOST_MODES
    found, saved = ({}, 0.0) if large else _turned(sample, inputs, group.outside, price)
    if split and found:
        before = sample.before(split.state[: len(sample)])
        rival = saving(sample.context, before, outcome[: len(sample)]) - split.cost
        # In a close race, the variable with a cause is the better answer.
        split = split if rival > 1.02 * saved + _STATE_BITS else None
    if split or not found:
        state = with_latches(replace(events, state=split.state) if split else events, outcome)
        lowest = np.full(events.state.max() + 1, len(events))
        np.minimum.at(lowest, events.state, state)
        value = state - lowest[events.state]
        found = {Hidden(REMEMBERED, int(value.max()) + 1): value} if value.any() else {}
    elif len(events) > len(sample):
        found, _ = _turned(events, inputs, group.outside, price)
    rows = visible.stretches.start[-1] + visible.stretches.length[-1]
    lengths = np.diff(events.row, append=rows)
    return {hidden: np.repeat(value.astype(np.int16), lengths) for hidden, value in found.items()}


def _settles(events: Events, state: Ints, outcome: Ints) -> bool:
    """Whether a split ends most of the doubt about what follows the states that it splits."""
    splits = np.bincount(events.state[examples(state)])[events.state] > 1
    after = np.roll(splits, 1) & ~events.first
    context, detail, outcome = events.context[after], events.before(state)[after], outcome[after]
    return refined_length(context, detail, outcome) < plain_length(context, outcome) / 2


def _turned(
    events: Events, inputs: Sequence[str | None], outside: Sequence[Signal], price: float
) -> tuple[dict[Hidden, Ints], float]:
    """The variables that actions turn, and the bits that they save."""
    sets = [set(name.split(JOIN)) if name else set() for name in inputs]
    drivers = {a: np.array([a in done for done in sets]) for a in sorted(set().union(*sets))}
    found: dict[Hidden, Ints] = {}
    known, saved, context = 0 * events.row, 0.0, events.context
    for signal in outside:
        both = joint(known, signal.zone[signal.phase[events.row]])
        without, given = (refined_length(context, one, events.state) for one in (known, both))
        known = both if given < 0.85 * without else known
    while len(found) < _MOST_VARIABLES:
        latent = find_latent(events, known, list(drivers.values())[:60], price)
        if latent is None or (found and latent.saved < 0.15 * saved + 25):
            break
        uses = np.bincount(events.input, minlength=len(inputs))
        turns = np.bincount(events.input, changes(latent.value), len(inputs)) * latent.turned_by
        turning = tuple(
            action
            for action, marks in drivers.items()
            if uses[marks & latent.turned_by].sum() > uses[marks].sum() / 2
            and turns[marks].sum() > 2
        )
        value = in_order_of_appearance(latent.value)
        size = int(value.max()) + 1
        steps = latent.steps[turns > 2].argmax(2)
        cyclic = all(len(set(step)) == len(step) for step in steps)
        verb = "set" if not cyclic else "toggled" if size == 2 else "stepped"
        name = f"{verb} by {' and '.join(turning)}"
        if found and joint(events.state, *found.values(), value).max() >= MOST_MODES:
            break
        if size < 2 or not turning or any(hidden.name == name for hidden in found):
            break
        found[Hidden(name, size, turning)] = value
        known, saved = joint(known, value), saved + latent.saved
    return found, saved
