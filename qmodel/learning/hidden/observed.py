"""What visible variables tell of the events, which leaves that much less for a hidden one."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from qmodel.arrays import Ints, changes, joint, latest, runs
from qmodel.learning.grouping import Group
from qmodel.learning.guards import commonest
from qmodel.learning.hidden.events import START, Events
from qmodel.learning.score import saving
from qmodel.rules.counting import holds
from qmodel.rules.guards import GuardSearch
from qmodel.trace.derived import evaluate
from qmodel.trace.trace import ELAPSED, Trace


def with_observed(trace: Trace, group: Group, events: Events, price: float) -> Events:
    """The events, given each guard and outside variable that saves over `price` bits."""
    zones = (signal.zone[signal.phase[events.row]] for signal in group.outside)
    for told in (*_guards(trace, group, events), *zones):
        if saving(events.context, told, events.state) > price:
            events = replace(events, given=joint(events.given, told))
    return events


def _guards(trace: Trace, group: Group, events: Events) -> Iterator[Ints]:
    """For each uncertain transition with a guard: the events like its own in which that held."""
    own = [signal.name for signal in group.signals if signal.travels]
    context, edge = events.context, joint(events.context, events.state)
    uncertain = np.bincount(edge)[edge] < np.bincount(context)[context]
    moves = np.flatnonzero(uncertain & ~events.unmoved & ~events.first)
    visits, lengths = runs(changes(events.state) | events.first)
    starts, stops = events.row[visits], np.append(events.row[visits[1:]], len(trace))
    began = np.roll(np.repeat(trace.time[starts], stops - starts), 1)
    trace = replace(trace, variables=trace.variables | {ELAPSED: trace.time - began})
    for some in commonest(joint(edge[moves]), moves):
        alike, one = context == context[some[0]], some[0]
        if events.input[one] > START:
            search = GuardSearch(trace, own + group.causes + group.switches)
            guard = search.of_action(events.row[alike], edge[alike] == edge[one])
        else:
            # A quantity's own threshold fits any change of its phase, and explains none.
            search = GuardSearch(
                trace, own * bool(events.mode[one] != events.mode[one - 1]) + group.causes
            )
            stays = events.state[visits] == events.state[one - 1]
            fired = np.isin(visits + lengths, moves[edge[moves] == edge[one]])
            guard = search.of_time(
                starts[stays], np.minimum(stops[stays], len(trace) - 1), fired[stays]
            )
        if guard:
            made = {name: evaluate(trace, text) for name, text in guard.derived.items()}
            held = holds(replace(trace, variables=trace.variables | made), guard.when)
            # An action needs it in the row before. Time may also take it from this row, or late.
            last = latest(held)[events.row - (events.input > START)]
            yield 1 * alike * (last >= events.row - 1 - round(guard.delay / trace.step))
