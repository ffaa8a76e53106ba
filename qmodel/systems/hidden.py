"""Inventing the variables that explain why one visible state has different futures."""

from collections.abc import Sequence

import numpy as np

from qmodel.arrays import Ints, examples, joint
from qmodel.systems.events import START, Events, find_events
from qmodel.systems.latent import find_latent
from qmodel.systems.model import Hidden
from qmodel.systems.splitting import SAMPLE, find_split
from qmodel.systems.states import Visible
from qmodel.trace.trace import JOIN

REMEMBERED = "how it got here"
_MOST_VARIABLES = 3
_STATE_BITS = 12.0
"""The least that a further state must save."""


def find_hidden(visible: Visible, actions: Sequence[str | None]) -> dict[Hidden, Ints]:
    """Each hidden variable, and its value in every row. Chance alone gives none."""
    events = find_events(visible.stretches, visible.state)
    turned = _turned(events, [None] * START + list(actions))
    sample = events.head(SAMPLE)
    # Quantities are cut coarsely, so the way into a zone always says a little about the way out.
    price = _STATE_BITS + (0.02 * len(sample) if visible.measured else 0)
    split = find_split(events, price)
    found = {hidden: value for hidden, (value, _) in turned.items()}
    # In a close race, the variable with a cause is the better answer.
    if split and split.saved > 1.1 * len(sample) * sum(rate for _, rate in turned.values()):
        lowest = np.full(events.state.max() + 1, len(events))
        np.minimum.at(lowest, events.state, split.state)
        value = split.state - lowest[events.state]
        found = {Hidden(REMEMBERED, int(value.max()) + 1): value}
    rows = visible.stretches.start[-1] + visible.stretches.length[-1]
    lengths = np.diff(events.row, append=rows)
    return {hidden: np.repeat(value.astype(np.int16), lengths) for hidden, value in found.items()}


def _turned(events: Events, inputs: Sequence[str | None]) -> dict[Hidden, tuple[Ints, float]]:
    """The variables that actions turn, each with the bits that it saves an event."""
    sets = [set(name.split(JOIN)) if name else set() for name in inputs]
    drivers = {a: np.array([a in done for done in sets]) for a in sorted(set().union(*sets))}
    found: dict[Hidden, tuple[Ints, float]] = {}
    known = np.zeros(len(events), int)
    while len(found) < _MOST_VARIABLES:
        latent = find_latent(events, known, list(drivers.values())[:60])
        if latent is None:
            break
        uses = np.bincount(events.input, minlength=len(inputs))
        turning = tuple(
            action
            for action, marks in drivers.items()
            if uses[marks & latent.turned_by].sum() > uses[marks].sum() / 2
        )
        value = np.argsort(np.argsort(examples(joint(latent.value))))[joint(latent.value)]
        size = int(value.max()) + 1
        name = f"{'toggled' if size == 2 else 'stepped'} by {' or '.join(turning)}"
        if size < 2 or not turning or any(hidden.name == name for hidden in found):
            break
        found[Hidden(name, size, turning)] = value, latent.saved / latent.searched
        known = joint(known, value)
    return found
