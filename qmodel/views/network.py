"""A model as a networkx graph."""

from __future__ import annotations

import networkx as nx
from msgspec.structs import asdict

from qmodel.model.model import Model


def to_networkx(model: Model) -> nx.MultiDiGraph[str]:
    """Every state by its id and every transition, with their fields as attributes.

    A node's `system` names its machine. Parts are left out: they retell their system.
    """
    graph: nx.MultiDiGraph[str] = nx.MultiDiGraph(time_unit=model.time_unit)
    for system in model.systems:
        for state in system.states:
            graph.add_node(state.id, system=system.name, **asdict(state))
        for transition in system.transitions:
            fields = asdict(transition)
            graph.add_edge(fields.pop("source"), fields.pop("target"), **fields)
    return graph
