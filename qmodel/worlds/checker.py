"""A conformance test for anything that claims to be a World."""

import random
from collections.abc import Callable

from qmodel.errors import QModelError
from qmodel.worlds.world import Snapshot, World

_UNKNOWN = "no such action"


def check_world(make_world: Callable[[], World], steps: int = 60) -> None:
    """Raise AssertionError, naming the broken promise, unless the world keeps the contract."""
    with make_world() as world:
        actions = list(world.actions)
        _require(len(set(actions)) == len(actions), "no action is listed twice")
        choices = random.Random(0)
        plan: list[tuple[str, ...]] = [
            (choices.choice(actions),) if actions and choices.random() < 0.3 else ()
            for _ in range(steps)
        ]
        played = _play(world, plan)
        _require(_play(world, plan) == played, "the same seed gives the same trace after a reset")
        _require(_play(world, plan, meddle=True) == played, "an unknown action changes nothing")
    try:
        world.close()
    except Exception as error:
        raise AssertionError("A World promises that closing twice does nothing.") from error
    with make_world() as twin:
        _require(_play(twin, plan) == played, "the same seed gives the same trace in a new world")


def _play(world: World, plan: list[tuple[str, ...]], meddle: bool = False) -> str:
    """The snapshots as text, in which NaN equals NaN."""
    snapshots: list[Snapshot] = [start := world.reset(1)]
    _require(start.time == 0, "an episode begins at time 0")
    _require(not start.values.keys() & start.truth.keys(), "the unobservable is not observed")
    for actions in plan:
        if snapshots[-1].ended:
            break
        actions = tuple(filter(snapshots[-1].allows, actions))
        _require(set(snapshots[-1].allowed or ()) <= set(world.actions), "it lists what it allows")
        if meddle:
            _require(_refuses(world, (*actions, _UNKNOWN)), "an unknown action is an error")
        snapshot = world.step(actions)
        _require(snapshot.time > snapshots[-1].time, "time grows with every step")
        _require(snapshot.values.keys() == start.values.keys(), "its variables stay the same")
        _require(set(actions) <= set(snapshot.actions), "a snapshot names what was just tried")
        snapshots.append(snapshot)
    return repr(snapshots)


def _refuses(world: World, actions: tuple[str, ...]) -> bool:
    try:
        world.step(actions)
    except QModelError:
        return True
    return False


def _require(kept: bool, promise: str) -> None:
    if not kept:
        raise AssertionError(f"A World promises that {promise}.")
