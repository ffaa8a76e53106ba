"""The modes of quantities that travel."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import networkx as nx
import numpy as np

from qmodel.arrays import Ints, changes, in_order_of_appearance, joint
from qmodel.learning.equation import Equation
from qmodel.learning.flows import HIGHER, LAWFUL, ORDERS, fit_flows
from qmodel.learning.noise import view
from qmodel.learning.switching import search
from qmodel.model.flow import Flow
from qmodel.model.likelihood import costs, decode, mean_step
from qmodel.model.model import Mode
from qmodel.trace.trace import Trace

TOLERANCE = 0.01
"""The share of a derivative that is not worth a mode."""


class Dynamics(NamedTuple):
    variables: list[str]
    mode: Ints
    """A mode from 0 for every row."""


class _Alone(NamedTuple):
    flows: list[Flow]
    mode: Ints


def find_modes(
    trace: Trace, trends: Mapping[str, Ints], inputs: Sequence[str] = ()
) -> list[Dynamics]:
    """The groups of quantities that follow laws, each with its modes."""
    names = [name for name in trends if view(trace, name, 1).shows]
    found: dict[str, _Alone] = {}
    for name in names:
        others = [other for other in (*names, *inputs) if other != name]
        seeds = [
            joint(trends[name] + 1),
            *(each.mode for each in found.values() if each.mode.any()),
        ]
        if alone := _alone(trace, name, others, seeds[:3]):
            found[name] = alone
    graph: nx.Graph[str] = nx.Graph()
    graph.add_nodes_from(found)
    for name, alone in found.items():
        named = {f.variable for flow in alone.flows for term in flow.terms for f in term.factors}
        graph.add_edges_from(
            (name, other)
            for other in found
            if other in named or _together(trace, alone, found[other])
        )
    groups = [[name for name in found if name in part] for part in nx.connected_components(graph)]
    return [
        Dynamics(g, _jointly(trace, g, inputs, joint(*(found[n].mode for n in g)))) for g in groups
    ]


def _alone(trace: Trace, name: str, others: Sequence[str], seeds: Sequence[Ints]) -> _Alone | None:
    flows, least = [], LAWFUL / HIGHER
    for order in ORDERS:
        seen = view(trace, name, order)
        if not seen.shows:
            break
        equation = Equation(trace, name, others, order, seen, TOLERANCE, np.zeros(len(trace), int))
        found = search(equation, [seed[equation.rows] for seed in seeds])
        if found and (left := equation.unexplained(found.laws)) < HIGHER * least:
            flows, least = [equation.flow(law) for law in found.laws], left
            if all(map(equation.exact, found.laws)):
                break
    if not flows:
        return None
    modes = [Mode(id="", flows={name: flow}) for flow in flows]
    return _Alone(flows, decode(costs(trace, modes), trace.first))


def _together(trace: Trace, one: _Alone, other: _Alone) -> bool:
    ours, theirs = (np.flatnonzero(changes(each.mode) & ~trace.first) for each in (one, other))
    if not len(ours) or not len(theirs):
        return False
    slack = 2 + max(flow.window for flow in one.flows + other.flows) / mean_step(trace) / 2
    near = np.searchsorted(theirs, ours + slack, "right") > np.searchsorted(theirs, ours - slack)
    chance = min(len(theirs) * 2 * slack / len(trace), 1)
    return bool(near.mean() > (1 + chance) / 2)


def _jointly(trace: Trace, names: Sequence[str], inputs: Sequence[str], mode: Ints) -> Ints:
    """Decode all the quantities at once, among the combinations of their laws that pay."""
    for _ in range(2):
        if not mode.any():
            break
        flows = fit_flows(trace, names, (), inputs, mode)
        distinct = {tuple(each.values()): Mode(id="", flows=each) for each in flows}
        cost = costs(trace, list(distinct.values()))
        mode = joint(decode(cost, trace.first))
    return in_order_of_appearance(mode)


def split_states(trace: Trace, names: Sequence[str], state: Ints) -> Ints:
    return np.zeros(len(trace), np.int64)
