"""A trace as a model sees it: a reading of each variable in each row, and what was done."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from qmodel.arrays import Bools, Ints, changes, examples, grouped, joint
from qmodel.model.model import Quality
from qmodel.perception.space import Interval
from qmodel.perception.triples import Perceiver, Sense
from qmodel.trace.trace import JOIN, Trace

Actions = Mapping[str, Ints]
"""For each action, the rows just before which it was done."""
_BLOCK = 1 << 17


def alphabet(sense: Sense) -> int:
    """How many readings there are: each region, and none, with each trend if it has trends."""
    return (len(sense.space) + 1) * (3 if sense.window else 1)


def dwells(sense: Sense) -> Ints:
    """Whether each region is one where the variable rests. Place -1, no region, is not."""
    return np.array([region.dwell for region in sense.space] + [False])


def encode(sense: Sense, region: Ints, trend: Ints) -> Ints:
    """Regions and trends as readings. Within a band of rest, any trend is only jitter."""
    if not sense.window:
        return (region + 1).astype(np.int16)
    return np.asarray((region + 1) * 3 + np.where(dwells(sense)[region], 0, trend) + 1, np.int16)


def decode(sense: Sense, reading: Ints) -> tuple[Ints, Ints]:
    """The regions and the trends of readings."""
    if not sense.window:
        return reading - 1, np.zeros_like(reading)
    return reading // 3 - 1, reading % 3 - 1


def read(trace: Trace, name: str, sense: Sense) -> Ints:
    """The variable's reading in each row, from no later row."""
    values, categories = trace.variables[name], trace.categories.get(name, ())
    perceiver, readings = Perceiver(sense), np.empty(len(trace), np.int16)
    for start in range(0, len(trace), _BLOCK):
        block = slice(start, start + _BLOCK)
        region, trend, _ = perceiver.scan(values[block], trace.first[block], categories)
        readings[block] = encode(sense, region, trend)
    return readings


def cleaned(trace: Trace, senses: Mapping[str, Sense]) -> Trace:
    """The trace without its sentinels, and with each angle within its turn."""
    found = {n: s.clean(trace.variables[n]) for n, s in senses.items() if n in trace.variables}
    return replace(trace, variables=trace.variables | found)


def misfits(sense: Sense, qualities: Sequence[Quality | None]) -> Bools:
    """For each of the qualities, whether each reading is at odds with it."""
    region, trend = decode(sense, np.arange(alphabet(sense)))
    found = np.zeros((len(qualities), len(region)), bool)
    for line, quality in zip(found, qualities, strict=True):
        if quality:
            span = quality.region
            inside = [
                span.includes(r)
                if isinstance(span, Interval) and isinstance(r, Interval)
                else span == r
                for r in sense.space
            ]
            # No region is a missing number, which says nothing, or else a new category.
            fits = np.array([*inside, isinstance(span, Interval)])[region]
            line[:] = ~fits | ((trend != quality.trend) & (region >= 0))
    return found


def setting(control: str, region: str) -> str:
    """The action that moves a control signal into a region."""
    return f"set {control} to {region}"


def actions_of(trace: Trace, controls: Mapping[str, Sense]) -> dict[str, Ints]:
    """The trace's own actions, and each change of a control signal's region."""
    actions = dict(trace.actions)
    for name, sense in controls.items():
        region, _ = decode(sense, read(trace, name, sense))
        actions |= settings(name, sense, region, changes(region) & ~trace.first)
    return actions


def settings(control: str, sense: Sense, region: Ints, moved: Bools) -> dict[str, Ints]:
    """The actions that the moves of a control signal are, with their rows."""
    rows = np.flatnonzero(moved & (region >= 0))
    found = enumerate(grouped(region[rows], rows))
    return {setting(control, sense.space[place].name): at for place, at in found if len(at)}


def by_row(actions: Actions, chosen: Collection[str], rows: int) -> tuple[Ints, list[str | None]]:
    """Each row's set of the chosen actions, as a place in a list whose first is None."""
    names = [name for name in sorted(chosen) if name in actions]
    # The extra row in front does nothing, so that doing nothing is always number 0.
    done = np.zeros(rows + 1, np.int64)
    for number, name in enumerate(names, 1):
        at = actions[name] + 1
        done[at] = done[at] * (len(names) + 1) + number
        if done[at].max(initial=0) > 1 << 40:
            done = joint(done)
    done = joint(done)
    sets: list[list[str]] = [[] for _ in examples(done)]
    for name in names:
        for number in np.flatnonzero(np.bincount(done[actions[name] + 1])):
            sets[number].append(name)
    return done[1:].astype(np.int32), [JOIN.join(members) or None for members in sets]
