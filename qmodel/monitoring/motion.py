"""What the flows say of the state, for states that differ only in how they move."""

import numpy as np

from qmodel.arrays import Floats
from qmodel.model.likelihood import costs, span
from qmodel.model.model import BY_FLOW, Model, System
from qmodel.trace.trace import Trace

_BESIDE_SWITCHES = 2.0
"""The most nats a row that flows can tell against a state, where a switch may say otherwise."""
_MOST = 50.0
"""Nats. A row rules no state out altogether."""
_JITTER = 1.5
"""A row says nothing of the flows if its wait is further from the model's than this factor."""


def shows_in_flows(system: System) -> bool:
    flows = [flow for flow in system.modes[0].flows.values() if not flow.within]
    return any(hidden.name == BY_FLOW for hidden in system.hidden) and bool(flows)


def by_state(system: System, nats: Floats) -> Floats:
    """Nats for each row and mode, as nats for each row and state."""
    nats = nats - nats.min(1, keepdims=True)
    if system.modes[0].flows.keys() < set(system.variables):
        nats = np.minimum(nats, _BESIDE_SWITCHES)
    place = {mode.id: number for number, mode in enumerate(system.modes)}
    # States that only actions or history tell apart move alike, whatever their fits say.
    modes: dict[object, list[int]] = {}
    looks = [(state.look, state.hidden.get(BY_FLOW)) for state in system.states]
    for state, look in zip(system.states, looks, strict=True):
        modes.setdefault(look, []).append(place[state.mode])
    return np.column_stack([nats[:, modes[look]].min(1) for look in looks])


class Motion:
    """The likelihood of the flows, block by block, from no later row."""

    def __init__(self, model: Model, system: System) -> None:
        self._system, self._step = system, model.step
        flows = [flow for mode in system.modes for flow in mode.flows.values()]
        named = (name for flow in flows for name in flow.variables)
        self._names = sorted({*system.modes[0].flows, *named})
        widest = max(round(flow.window / model.step) for flow in flows) + 1
        self._memory = span(max(flow.order for flow in flows), widest) + 2
        self._past = np.zeros((len(self._names) + 1, 1))
        self._past[-1] = 1

    def weights(self, trace: Trace, wait: Floats | None) -> Floats:
        """For each row and state, the likelihood as a share of the row's best."""
        missing = np.full(len(trace), np.nan)
        values = np.array([trace.variables.get(name, missing) for name in self._names])
        # A blank parts the rows like a new episode, since filling it would take a later row.
        blank = np.isnan(values).any(axis=0)
        parted = trace.first + 2 * blank
        if wait is not None:
            parted |= (wait > _JITTER * self._step) | (wait < self._step / _JITTER)
        both = np.hstack([self._past, np.vstack([np.where(blank, 1, values), parted])])
        self._past = both[:, -self._memory :].copy()
        first = (both[-1] > 0) | np.append(True, both[-1, :-1] > 1)
        time = self._step * np.arange(len(first))
        rows = Trace(time, dict(zip(self._names, both, strict=False)), first)
        nats = costs(rows, self._system.modes, causal=True)[-len(trace) :] * ~blank[:, None]
        return np.asarray(np.exp(-np.minimum(by_state(self._system, nats), _MOST)))
