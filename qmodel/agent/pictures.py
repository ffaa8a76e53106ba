"""A rendered picture of each state, taken by playing the run again."""

import numpy as np

from qmodel.arrays import changes, runs
from qmodel.learning.assembly import Learned
from qmodel.trace.trace import Trace
from qmodel.worlds.blender import BlenderWorld

MOST_PICTURES = 80


def take_pictures(
    world: BlenderWorld, learned: Learned, trace: Trace, since: int
) -> dict[str, bytes]:
    """Pictures by state id. The world has played the trace's rows from `since` on."""
    wanted: dict[int, list[str]] = {}
    for system in learned.model.systems:
        state = learned.states[system.name][since:]
        starts, lengths = runs(changes(state))
        for number in np.unique(state):
            visits = np.flatnonzero(state[starts] == number)
            # An early visit, so that the replay is short, but not a fleeting one.
            visit = visits[np.argmax(lengths[visits] >= np.median(lengths[visits]))]
            row = since + int(starts[visit] + lengths[visit] // 2)
            if len(wanted) < MOST_PICTURES:
                wanted.setdefault(row, []).append(system.states[number].id)
    done: dict[int, list[str]] = {}
    for action in world.actions:
        for row in trace.actions.get(action, ()):
            done.setdefault(row, []).append(action)
    seeds = iter(list(world.seeds))
    pictures: dict[str, bytes] = {}
    for row in range(since, max(wanted, default=0) + 1):
        if trace.first[row]:
            world.reset(next(seeds))
        else:
            world.step(done.get(row, ()))
        if row in wanted:
            pictures |= dict.fromkeys(wanted[row], world.picture())
    return pictures
