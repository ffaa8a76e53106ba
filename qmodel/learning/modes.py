"""The modes of quantities that travel."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import networkx as nx
import numpy as np

from qmodel.arrays import Ints, changes, examples, in_order_of_appearance, joint
from qmodel.learning.equation import Equation, equations, stretches
from qmodel.learning.flows import DWELLS, fit_flows, fit_laws
from qmodel.learning.laws import unexplained
from qmodel.learning.noise import view
from qmodel.learning.ratios import find_ratios
from qmodel.learning.switching import BETTER, CRISP, LAWFUL, STRAY, Switching, search, start
from qmodel.model.flow import Flow
from qmodel.model.likelihood import costs, decode, mean_step
from qmodel.model.model import Mode
from qmodel.trace.sample import take
from qmodel.trace.trace import Trace

ROWS = 200_000
"""The most that are searched. All are labelled."""
MOST = 2 / 3
"""The share of a group's quantities, or of the rows, that speaks for all."""
KINKED = 0.25
"""The share of kinks among their switches that confirms exact laws. Others need the complement."""
VISITS = 3
"""How often a hidden law has to come back, to be no accident."""


class Dynamics(NamedTuple):
    variables: list[str]
    mode: Ints
    """A mode from 0 for every row."""


class _Alone(NamedTuple):
    """The flows of one quantity, and which of them each row follows."""

    name: str
    flows: list[Flow]
    mode: Ints
    exact: bool


def find_modes(
    trace: Trace, trends: Mapping[str, Ints], inputs: Sequence[str] = ()
) -> list[Dynamics]:
    """The groups of quantities that follow laws, each with its modes.

    `trends` holds each quantity's rough direction in each row. `inputs` may stand in equations.
    A quantity with no law is in a group only if it stands in another's.
    """
    rows = stretches(np.zeros(len(trace), int), ROWS)
    part = trace if len(rows) == len(trace) else take(trace, rows)
    ratios = {name: find_ratios(part, name, list(trends)) for name in trends}
    geared = {
        name
        for each in filter(None, ratios.values())
        for name in (each.laws[0].equation.name, each.laws[0].equation.terms[0][0].variable)
    }
    smooth = [name for name in trends if view(part, name, 1).shows and name not in geared]
    found: dict[str, _Alone] = {}
    for name in trends:
        if name in smooth:
            seeds = [each.mode for each in found.values() if each.mode.any()][:2]
            others = [other for other in (*smooth, *inputs) if other != name]
            laws = _laws(part, name, others, [*seeds, trends[name][rows] + 1])
        else:
            laws = ratios[name]
        if laws and not _by_episode(laws):
            found[name] = _label(part, name, laws)

    links: nx.Graph[str] = nx.Graph()
    for name, alone in found.items():
        named = {name for flow in alone.flows for name in flow.variables}
        for other in trends:
            if other in {name, *named} or (other in found and _together(part, alone, found[other])):
                links.add_edge(name, other)
    groups = []
    for linked in nx.connected_components(links):
        names = [name for name in trends if name in linked]
        modes = _combined([found[name] for name in names if name in found])
        if len(modes) > 1 and set(names) <= set(smooth):  # Some may prove the same.
            mode = joint(decode(costs(part, modes), part.first))
            distinct = {tuple(f.values()): f for f in fit_flows(part, names, (), inputs, mode)}
            modes = [Mode(id="", flows=flows) for flows in distinct.values()]
        mode = decode(costs(trace, modes), trace.first)
        groups.append(Dynamics(names, in_order_of_appearance(mode)))
    return groups


def _laws(
    trace: Trace, name: str, others: Sequence[str], seeds: Sequence[Ints]
) -> Switching | None:
    """Those of the lowest order, unless a higher one needs fewer or is much the better."""
    best = None
    for equation in equations(trace, name, others, np.zeros(len(trace), int)):
        if best and _kinks(best, equation) > (KINKED if best.exact else 1 - KINKED):
            break
        if not best and equation.order > 2 and equation.widths[-1] > 1:
            break  # Through noise, what no second derivative begins to explain only drifts.
        # Each wave can pass for a rise and a fall, so it takes four laws to hide two modes.
        if best and best.exact and len(best.laws) < 4:
            found = start(equation)
        else:
            found = search(equation, [seed[equation.rows] for seed in seeds])
        crisp = best and best.unexplained < CRISP
        if found and _lawful(found) and (not best or _supersedes(found, best)):
            best = found
        if best and (crisp or (len(best.laws) == 1 and best.unexplained < CRISP)):
            break
    return best


def _lawful(found: Switching) -> bool:
    """Whether it leaves little or, under heavy noise, explains most or tells rates apart."""
    rates = len(found.laws) > 1 and found.laws[0].equation.order == 1
    return found.unexplained < (BETTER if found.exact else LAWFUL) or (rates and found.faint)


def _by_episode(found: Switching) -> bool:
    """Whether the laws mostly differ only among episodes, as those of an input do."""
    met = found.labels[np.concatenate([found.switches, found.switches - 1])]
    return len(found.laws) > 1 and bool(np.isin(found.labels, met).mean() < MOST)


def _supersedes(higher: Switching, lower: Switching) -> bool:
    fewer = len(higher.laws) / len(lower.laws)
    if lower.exact:
        return higher.exact and fewer <= BETTER
    return higher.unexplained * min(fewer, 1) < BETTER * lower.unexplained


def _kinks(found: Switching, higher: Equation) -> float:
    """The share of the switches where the next derivative spikes. At a wave's turns it does not."""
    at = np.searchsorted(higher.rows, found.laws[0].equation.rows[found.switches])[:, None]
    sizes = np.where(higher.known[0], np.abs(higher.tables[-1][-1]), np.inf)
    apart = higher.reach(higher.widths[-1]) + higher.order + 1
    here = sizes.take(at + np.arange(-1, 2), mode="clip").max(axis=1)
    beside = sizes.take(at + np.array([-apart, apart]), mode="clip").max(axis=1)
    return float(np.sum(here > STRAY * np.maximum(beside, higher.floors[-1])) / max(len(at), 1))


def _label(trace: Trace, name: str, found: Switching) -> _Alone:
    flows = [law.flow() for law in found.laws]
    modes = [Mode(id="", flows={name: flow}) for flow in flows]
    return _Alone(name, flows, decode(costs(trace, modes), trace.first), found.exact)


def _together(trace: Trace, one: _Alone, other: _Alone) -> bool:
    """Whether most switches of one are the other's too, beyond those that chance makes so."""
    ours, theirs = (np.flatnonzero(changes(each.mode) & ~trace.first) for each in (one, other))
    slack = 2 + max(flow.window for flow in one.flows + other.flows) / mean_step(trace) / 2
    near = np.searchsorted(theirs, ours + slack, "right") > np.searchsorted(theirs, ours - slack)
    chance = len(theirs) * 2 * slack / len(trace)
    return bool(near.sum() > len(ours) * (1 + chance) / 2)


def _combined(each: Sequence[_Alone]) -> list[Mode]:
    """The combinations of the quantities' flows that occur."""
    switching = [alone for alone in each if alone.mode.any()] or each[:1]
    # Where most quantities have exact laws, the further modes of the rest are their misfit.
    sure = [alone for alone in switching if alone.exact]
    voices = sure if len(sure) > MOST * len(each) else switching
    return [
        Mode(id="", flows={alone.name: alone.flows[alone.mode[row]] for alone in voices})
        for row in examples(joint(*(alone.mode for alone in voices)))
    ]


def split_states(trace: Trace, names: Sequence[str], state: Ints) -> Ints:
    """For each row, from 0, which of the crisp flows that its state hides it follows."""
    hidden = np.zeros(len(trace), np.int64)
    for name in (name for name in names if view(trace, name, 1).shows):
        others = [other for other in names if other != name]
        for at, law in enumerate(fit_laws(trace, name, others, state)):
            if law and not law.exact:
                rows = np.flatnonzero(state == at)
                part = take(trace, rows)
                found = _laws(part, name, others, [])
                if found and len(found.laws) > 1 and _crisp(found):
                    hidden[rows] = joint(hidden[rows], _label(part, name, found).mode)
    return hidden


def _crisp(found: Switching) -> bool:
    visits = np.bincount(found.labels[changes(found.labels) | found.laws[0].equation.first])
    common = visits.min() >= VISITS and np.bincount(found.labels).min() > DWELLS * len(found.labels)
    return common and all(unexplained([law]) < CRISP for law in found.laws)
