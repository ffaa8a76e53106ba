"""Learning with no teacher: the agent chooses its own experiments."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from qmodel.agent.experimenter import Experimenter
from qmodel.agent.roaming import Roamer
from qmodel.trace.trace import Trace
from qmodel.worlds.world import Snapshot, World

STEPS = 30_000
"""The default budget."""


def explore(
    world: World, recorded: Callable[[], Trace], seed: int = 0, steps: int | None = None
) -> Iterator[Snapshot]:
    """Reset the world and experiment, until the model is stable or there are `steps` snapshots.

    The caller records each snapshot before it asks for the next. `recorded` gives all the rows so
    far, with any of a teacher or an earlier run: what they show is not tried again.
    """
    budget = steps or STEPS
    return islice(_snapshots(world, recorded, seed, budget), budget)


def _snapshots(
    world: World, recorded: Callable[[], Trace], seed: int, budget: int
) -> Iterator[Snapshot]:
    random = np.random.default_rng(seed)
    yield (now := world.reset(seed))
    if not now.ended:
        yield (now := world.step())
    # A world that answers a wait with one of our own actions cannot be left alone.
    if set(now.actions) & set(world.actions):
        agent: Roamer | Experimenter = Roamer(world.actions, recorded, random)
    else:
        agent = Experimenter(world.actions, recorded, random, budget)
    steps = agent.steps()
    while True:
        agent.see(now)
        try:
            step = None if now.ended else next(steps)
        except StopIteration:
            return
        now = world.reset(int(random.integers(2**31))) if step is None else world.step(step)
        yield now
