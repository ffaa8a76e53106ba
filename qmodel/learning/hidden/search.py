"""Inventing the variables that explain why one visible state has different futures."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qmodel.arrays import Bools, Ints, changes, in_order_of_appearance, joint, table
from qmodel.learning.grouping import Group
from qmodel.learning.hidden.automaton import find_automaton
from qmodel.learning.hidden.events import START, STATE_BITS, Events, find_events
from qmodel.learning.hidden.latches import with_latches
from qmodel.learning.hidden.latent import find_latent
from qmodel.learning.hidden.observed import with_observed
from qmodel.learning.hidden.splitting import SAMPLE, find_split, split_saving
from qmodel.learning.states import MOST_MODES, SKEW, Visible, aspects_of
from qmodel.learning.survey import Survey
from qmodel.learning.transients import Aspect, absorb
from qmodel.model.model import Hidden
from qmodel.model.readings import actions_of

REMEMBERED = "how it got here"
_MOST_VARIABLES, _MOST_DRIVERS = 3, 60
"""The variables that actions turn, in one system, and the actions that are tried for them."""
_SILENT = 0.15
"""An action that shows nothing less often than this works what is seen, and now and then fails."""
_COMPARED = 20_000
"""The events on which the kinds of explanation are compared."""
_TURNED_BITS = 1.0
"""The price of a state that a mechanism sets apart. It is low, as the mechanism has its own."""
_COARSE_EVENTS = 250
"""Coarse zones leave traces like memory, so beside quantities each price is paid again for every
so many events."""


class Whole(NamedTuple):
    """A system's visible states and hidden variables together, row by row."""

    state: Ints
    own: Bools
    """Whether the row shows its state's own values."""
    hidden: dict[Hidden, Ints]
    automaton: bool = False
    """Whether inputs alone drive it, so that even one with no effect is part of its alphabet."""


def with_hidden(found: Survey, group: Group, visible: Visible, actions: Collection[str]) -> Whole:
    """The visible states, split by whatever hidden variables pay."""
    old = visible.stretches
    seen, own = np.repeat(visible.state, old.length), np.repeat(visible.own, old.length)
    plain = Whole(in_order_of_appearance(seen), own, {})
    if group.mode is not None:
        return plain
    events = find_events(old, visible.state, visible.mode)
    drivers = _drivers(found, group, events, actions)
    coarse = any(signal.measured for signal in group.signals)
    if hidden := _invented(events, drivers, coarse):  # Only then are guards worth their time.
        events = with_observed(found.even, group, events, _TURNED_BITS * _scale(events, coarse))
        hidden = _invented(events, drivers, coarse) if events.given.any() else hidden
    lengths = np.diff(events.row, append=len(seen))
    if actions and not coarse:
        known = np.all([signal.region >= 0 for signal in group.signals], 0)
        rival = joint(events.state, *hidden.values())
        if machine := find_automaton(events, known[events.row], rival, STATE_BITS):
            state, shown = (np.repeat(each, lengths) for each in machine)
            return Whole(state, own & known & (shown == seen), _numbered(shown, state), True)
    hidden = {name: np.repeat(value.astype(np.int16), lengths) for name, value in hidden.items()}
    state = joint(seen, *hidden.values())
    if any(variable.actions for variable in hidden):
        # The moment between turning it and seeing the effect is one more transient.
        new, origin = old.cut(changes(state))
        unseen = joint(*(value[new.start] for value in hidden.values()))
        aspects = [*aspects_of(new, visible.mode[origin], visible.measured), Aspect(unseen)]
        longest = np.inf if visible.measured else SKEW
        merged, kept = absorb(new, state[new.start], aspects, unseen, longest)
        state, own = np.repeat(merged, new.length), own & np.repeat(kept, new.length)
    # It is of no use if it splits no state, or if no one can read the result.
    shown = table(state, seen, own).argmax(1)
    useful = len(set(shown)) < len(shown) <= (MOST_MODES if visible.measured else np.inf)
    return Whole(in_order_of_appearance(state), own, hidden) if useful else plain


def _drivers(
    found: Survey, group: Group, events: Events, actions: Collection[str]
) -> dict[str, Bools]:
    """The actions that may turn something, those that show least first, each with its inputs."""
    knobs = {s.name: found.senses[s.name] for s in group.signals if s.measured}
    knobs = {name: sense for name, sense in knobs.items() if name in found.even.controls}
    settings = actions_of(found.even, knobs).keys() - found.even.actions.keys()  # In plain sight.
    at = {a: np.searchsorted(events.row, found.actions[a]) for a in sorted({*actions} - settings)}
    unmoved, inputs = events.unmoved, np.arange(events.input.max() + 1)
    silent = {action: unmoved[done].mean() for action, done in at.items() if len(done)}
    quiet = sorted((a for a in silent if silent[a] > _SILENT), key=lambda a: -silent[a])
    return {
        a: np.isin(inputs, events.input[at[a]]) & (inputs > START) for a in quiet[:_MOST_DRIVERS]
    }


def _invented(events: Events, drivers: Mapping[str, Bools], coarse: bool) -> dict[Hidden, Ints]:
    """The variables that actions turn or the one that history reveals, whichever saves more."""
    sample = events[:_COMPARED]
    price, each = (STATE_BITS * _scale(some, coarse) for some in (events[:SAMPLE], sample))
    state = find_split(events, price)
    rival = split_saving(sample, state[:_COMPARED], each)
    # Where history has already split a large machine, a toggle would add little, and slowly.
    if drivers and (rival <= 0 or events.state.max() < MOST_MODES):
        turned, saved = _turned(sample, drivers, coarse)
        # Its states may be more than history needs. In a close race, a cause is the better answer.
        saved = min(saved, split_saving(sample, joint(sample.state, *turned.values()), each))
        if turned and (rival <= 0 or saved + each > rival):
            return turned if len(events) == len(sample) else _turned(events, drivers, coarse)[0]
    state = with_latches(replace(events, state=state), price)
    return _numbered(events.state, state)


def _scale(events: Events, coarse: bool) -> float:
    return 1 + coarse * len(events) / _COARSE_EVENTS


def _numbered(look: Ints, state: Ints) -> dict[Hidden, Ints]:
    """The variable that tells apart the states that look alike, if any do."""
    number, lowest = joint(look, state), np.full(look.max() + 1, len(state))
    np.minimum.at(lowest, look, number)
    value = number - lowest[look]
    return {Hidden(REMEMBERED, int(value.max()) + 1): value} if value.any() else {}


def _turned(
    events: Events, drivers: Mapping[str, Bools], coarse: bool
) -> tuple[dict[Hidden, Ints], float]:
    """The variables that actions turn, and the bits that they save."""
    found: dict[Hidden, Ints] = {}
    saved, price = 0.0, _TURNED_BITS * _scale(events, coarse)
    while len(found) < _MOST_VARIABLES and (
        latent := find_latent(events, list(drivers.values()), price)
    ):
        steps, value = latent.steps.argmax(2), in_order_of_appearance(latent.value)
        turns = (steps != np.arange(steps.shape[1])).any(1)[events.input]
        # An action turns it if it does so whatever else is done at the same time, as a rule.
        uses = {action: drivers[action][events.input] for action in sorted(drivers)}
        turning = tuple(a for a, done in uses.items() if 2 * turns[done].sum() > done.sum())
        crowded = found and joint(events.state, value).max() >= MOST_MODES
        if crowded or not turning or any(hidden.actions == turning for hidden in found):
            break
        size, used = int(value.max()) + 1, np.unique(events.input[changes(value) & ~events.first])
        cyclic = all(len(set(step)) == len(step) for step in steps[used])
        verb = "set" if not cyclic else "toggled" if size == 2 else "stepped"
        found[Hidden(f"{verb} by {' and '.join(turning)}", size, turning)] = value
        events = replace(events, state=joint(events.state, value), given=joint(events.given, value))
        saved += latent.saved
    return found, saved
