"""A live OpenArena step against the bare lock-step pipe: `python -m benchmarks.openarena_step`."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice

from benchmarks.measure import table
from qmodel.agent.teacher import Script, teach
from qmodel.bundled import bundled
from qmodel.learning.provisional import Provisional
from qmodel.trace.record import Recorder
from qmodel.worlds.openarena import OpenArenaWorld
from qmodel.worlds.openarena_engine import LockStep

FRAMES = 500
ROUNDS = 7
"""The ways take turns, so that a busy machine slows them alike. All fit in one walk."""


def bare_pipe(game: LockStep) -> Iterator[object]:
    """One write and one blocking read a frame, with no deadline and no parsing."""
    os.set_blocking(game.rows, True)
    while True:
        os.write(game.keys, b"0\n")
        yield os.read(game.rows, 4096)


def stepping(world: OpenArenaWorld) -> Iterator[object]:
    world.reset()
    while True:
        yield world.step()


def learning(world: OpenArenaWorld) -> Iterator[object]:
    """What `qmodel run` does: teach, record, and keep the provisional model up to date."""
    script = Script.read(bundled("scenarios") / "openarena" / "teacher.txt")
    with tempfile.TemporaryDirectory() as folder, Recorder(folder) as recorder:
        provisional = Provisional(recorder.trace)
        for row in teach(world, script):
            recorder.append(row.time, not row.time, row.values, row.actions)
            yield provisional.see(row.values, row.triples, row.actions, not row.time)


def main() -> None:
    live: dict[str, Callable[[OpenArenaWorld], Iterator[object]]] = {
        "World.step": stepping,
        "taught, recorded and learned from": learning,
    }
    worlds = {name: OpenArenaWorld() for name in live}
    with closing(LockStep("oa_thor")) as game:
        ways = {"bare pipe": bare_pipe(game), **{n: live[n](w) for n, w in worlds.items()}}
        wall: dict[str, list[float]] = {name: [] for name in ways}
        cpu = dict.fromkeys(ways, 0.0)
        for steps in ways.values():
            next(steps)
        for _ in range(ROUNDS):
            for name, steps in ways.items():
                began, used = time.perf_counter(), time.process_time()
                count = len(list(islice(steps, FRAMES)))
                wall[name].append((time.perf_counter() - began) / count * 1000)
                cpu[name] += (time.process_time() - used) / count / ROUNDS * 1000
    for world in worlds.values():
        world.close()
    # The mean, since the provisional model is rebuilt in a few rounds only.
    mean = {name: statistics.mean(times) for name, times in wall.items()}
    rows = [
        (name, f"{ms:.3f}", f"{ms / mean['bare pipe']:.2f}×", f"{cpu[name]:.3f}")
        for name, ms in mean.items()
    ]
    print(table(["step", "ms", "against the bare pipe", "our CPU, ms"], rows))


if __name__ == "__main__":
    main()
