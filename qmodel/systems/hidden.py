"""Inventing the variables that explain why one visible state has different futures."""

from collections.abc import Sequence

import numpy as np

from qmodel.arrays import Ints, examples, in_order_of_appearance, joint
from qmodel.systems.course import Course
from qmodel.systems.events import START, Events, find_events
from qmodel.systems.latent import find_latent
from qmodel.systems.model import Hidden
from qmodel.systems.score import refined_length
from qmodel.systems.splitting import SAMPLE, find_split
from qmodel.systems.states import Visible
from qmodel.trace.trace import JOIN

REMEMBERED = "how it got here"
_MOST_VARIABLES = 3
_COMPARED = 20_000
"""The events on which the two kinds of explanation are compared."""
_STATE_BITS = 12.0
"""The least that a further state must save."""


def find_hidden(
    visible: Visible, actions: Sequence[str | None], outside: Sequence[Course]
) -> dict[Hidden, Ints]:
    """Each hidden variable, and its value in every row. Chance gives none, nor does what the
    variables `outside` the system explain.
    """
    events = find_events(visible.stretches, visible.state)
    inputs, sample = [None] * START + list(actions), events.head(_COMPARED)
    price = 0.015 * bool(visible.measured)
    found, saved = _turned(sample, inputs, outside, price)
    # A quantity is cut coarsely, so the way into a zone always says a little about when it is
    # left. That is nothing hidden: of time passing, only a change of mode is asked about.
    mode = visible.mode[examples(visible.state)][events.state]
    outcome = np.where(events.input > START, events.state, mode)
    split = find_split(events, outcome, _STATE_BITS + 3 * price * min(len(events), SAMPLE))
    if split and found:
        context, outcome = sample.context, outcome[: len(sample)]
        rival = refined_length(context, 0 * context, outcome) - split.cost
        rival -= refined_length(context, sample.before(split.state[: len(sample)]), outcome)
        # In a close race, the variable with a cause is the better answer.
        split = split if rival > 1.02 * saved + _STATE_BITS else None
    if split:
        lowest = np.full(events.state.max() + 1, len(events))
        np.minimum.at(lowest, events.state, split.state)
        value = split.state - lowest[events.state]
        found = {Hidden(REMEMBERED, int(value.max()) + 1): value}
    elif found and len(events) > len(sample):
        found, _ = _turned(events, inputs, outside, price)
    rows = visible.stretches.start[-1] + visible.stretches.length[-1]
    lengths = np.diff(events.row, append=rows)
    return {hidden: np.repeat(value.astype(np.int16), lengths) for hidden, value in found.items()}


def _turned(
    events: Events, inputs: Sequence[str | None], outside: Sequence[Course], price: float
) -> tuple[dict[Hidden, Ints], float]:
    """The variables that actions turn, and the bits that they save."""
    sets = [set(name.split(JOIN)) if name else set() for name in inputs]
    drivers = {a: np.array([a in done for done in sets]) for a in sorted(set().union(*sets))}
    found: dict[Hidden, Ints] = {}
    known, saved, context = 0 * events.row, 0.0, events.context
    for course in outside:
        both = joint(known, course.zone[course.phase[events.row]])
        without, given = (refined_length(context, one, events.state) for one in (known, both))
        known = both if given < 0.85 * without else known
    while len(found) < _MOST_VARIABLES:
        latent = find_latent(events, known, list(drivers.values())[:60], price)
        if latent is None or (found and latent.saved < 0.15 * saved + 25):
            break
        uses = np.bincount(events.input, minlength=len(inputs))
        turning = tuple(
            action
            for action, marks in drivers.items()
            if uses[marks & latent.turned_by].sum() > uses[marks].sum() / 2
        )
        value = in_order_of_appearance(latent.value)
        size = int(value.max()) + 1
        steps = latent.steps[latent.turned_by].argmax(2)
        cyclic = all(len(set(step)) == len(step) for step in steps)
        verb = "set" if not cyclic else "toggled" if size == 2 else "stepped"
        name = f"{verb} by {' and '.join(turning)}"
        if size < 2 or not turning or any(hidden.name == name for hidden in found):
            break
        found[Hidden(name, size, turning)] = value
        known, saved = joint(known, value), saved + latent.saved
    return found, saved
