"""The visits of a log to a model's states, decided with hindsight."""

from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from qmodel.arrays import Ints, changes, previous, runs
from qmodel.model.likelihood import costs
from qmodel.model.model import Model, System
from qmodel.model.readings import cleaned
from qmodel.monitoring.motion import by_state
from qmodel.monitoring.tracking import Chain, Track, symbols
from qmodel.monitoring.tracking import track as follow
from qmodel.trace.timing import evened
from qmodel.trace.trace import Trace
from qmodel.viterbi import decode

_MOST_STATES = 64
"""Viterbi's work grows with the square of the states. A larger machine takes an action in every
row, each of which shows its state at once, so the tracker's answer stands."""
_NEVER = 1e-300
"""The chance of a state that no row is ever in."""


def visits(model: Model, trace: Trace, track: Track) -> dict[str, NDArray[Any]]:
    """The columns of `--visits`: a row for each visit, system by system."""
    columns: dict[str, list[NDArray[Any]]] = {}
    files = np.array(["", *trace.files.values()], object)
    ended = np.where(
        np.append(trace.first[1:], True), trace.time + trace.step, np.roll(trace.time, -1)
    )
    for system in model.systems:
        state = likeliest(model, system, trace, track)
        starts, lengths = runs(changes(state) | trace.first)
        found = {
            "system": np.full(len(starts), system.name, object),
            "mode": np.array([one.mode for one in system.states], object)[state[starts]],
            "state": np.array([one.id for one in system.states], object)[state[starts]],
            "first_row": starts + 1,
            "last_row": starts + lengths,
            "file": files[np.searchsorted(list(trace.files), starts, "right")],
            "start": trace.time[starts],
            "duration": np.round(ended[starts + lengths - 1] - trace.time[starts], 9),
        }
        for name, column in found.items():
            columns.setdefault(name, []).append(column)
    return {name: np.concatenate(columns.get(name) or [np.zeros(0)]) for name in COLUMNS}


COLUMNS = "system", "mode", "state", "first_row", "last_row", "file", "start", "duration"


def likeliest(model: Model, system: System, trace: Trace, track: Track) -> Ints:
    """The likeliest sequence of states, by their readings, their flows and the transitions."""
    if len(system.states) > _MOST_STATES:
        return track.states[system.name]
    chain, (action, names) = Chain(model, system), track.actions[system.name]
    readings = [track.readings[name] for name in system.variables]
    earlier = [previous(reading, trace.first) for reading in readings]
    symbol, meanings = symbols(action, names, earlier, readings)
    nats = -np.log([chain.emission(before, now) for _, before, now in meanings])[symbol]
    nats[trace.first] -= np.log(chain.start + _NEVER)
    even, rows = evened(cleaned(trace, model.senses))
    nats += by_state(system, costs(even, system.modes)[rows])
    return decode(
        nats, trace.first, -np.log([chain.moves(name) + _NEVER for name in names]), action
    )


def likeliest_alone(model: Model, system: System, trace: Trace) -> Ints:
    """`likeliest`, without following the other systems."""
    return likeliest(model, system, trace, follow(replace(model, systems=[system]), trace))
