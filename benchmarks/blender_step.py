"""A live step in Blender against a bare `frame_set`, and the cost of a step late in a long run.

Both sides play the same seeded frames several times, and each frame counts at its quickest, so
other work on the machine does not tilt the ratio.
"""

import resource
import time
from collections.abc import Callable
from itertools import cycle
from pathlib import Path

import bpy
import numpy as np

from benchmarks.measure import table
from blender_addon.headless import open_scene
from blender_addon.stage import Stage
from qmodel.bundled import bundled
from qmodel.perception.space import Interval
from qmodel.perception.triples import Sense
from qmodel.worlds.blender import BlenderWorld
from qmodel.worlds.world import World

FILLING, FRAMES, REPEATS = 110, 60, 9
PAUSE = 25
CHORES = (
    "push tap, move cup to dispenser, push tap, move cup to tray, push cup, push dial, "
    "move plate to sink, push button, move ball to air, drop ball, push button, push door, "
    "move plate to counter, push sauce, push dial, push door"
)
SENSES = {
    "tap.on": Sense((Interval.point(0), Interval.point(1))),
    "water.count": Sense(
        (Interval(high=1), Interval(1, 55, True), Interval(55, low_closed=True)), 5, 1, 2, 1
    ),
}


def scene(name: str) -> Path:
    return bundled("scenarios") / name / "scene.py"


def seconds(work: Callable[[], object], *others: int) -> tuple[float, float]:
    """Wall time, and the CPU time of this process and of those whose ids are given."""
    clocks = [time.CLOCK_PROCESS_CPUTIME_ID, *(~pid << 3 | 2 for pid in others)]  # Linux's ids
    cpu, start = sum(map(time.clock_gettime, clocks)), time.perf_counter()
    work()
    return time.perf_counter() - start, sum(map(time.clock_gettime, clocks)) - cpu


def fill(world: World, overflowing: bool) -> None:
    world.reset(0)
    for frame in range(FILLING):
        world.step(["push tap"] if frame == 0 or (frame == 90 and not overflowing) else [])


def bare_frames(stage: Stage) -> list[tuple[float, float]]:
    """The time in `frame_set` alone, while the rest of the add-on keeps the tap running."""
    times: list[tuple[float, float]] = []
    frame_set = stage.physics.step
    stage.physics.step = lambda: times.append(seconds(frame_set))
    for _ in range(FRAMES):
        stage.step()
    del stage.physics.step
    return times


def full_sink(stage: Stage, world: BlenderWorld, overflowing: bool) -> list[list[str]]:
    bare, live = [], []
    for _ in range(REPEATS):
        fill(stage, overflowing)
        bare.append(bare_frames(stage))
        fill(world, overflowing)
        live.append([seconds(world.step, world.pid) for _ in range(FRAMES)])
    bare_ms, live_ms = (np.min(times, axis=0).mean(axis=0) * 1000 for times in (bare, live))
    name = "overflowing" if overflowing else "standing"
    return [
        [name, clock, f"{alone:.2f}", f"{whole:.2f}", f"{whole / alone:.2f}×"]
        for clock, alone, whole in zip(["wall", "CPU"], bare_ms, live_ms, strict=True)
    ]


def long_run(name: str, actions: list[str], steps: int) -> list[str]:
    """The actions are done in turn, one every `PAUSE` steps, so each tenth holds the same work."""
    open_scene(scene(name))
    stage = Stage(bpy.context.scene)
    turns = cycle(actions)
    tenths, megabytes = [], []
    for _ in range(10):
        start = time.process_time()
        for step in range(steps // 10):
            stage.step([] if step % PAUSE else [next(turns)])
        tenths.append((time.process_time() - start) * 10_000 / steps)
        megabytes.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    grown = megabytes[-1] - megabytes[0]
    return [name, f"{steps:,}", f"{tenths[0]:.3f}", f"{tenths[-1]:.3f}", f"{grown:.1f}"]


def main() -> None:
    open_scene(scene("sink"))
    stage = Stage(bpy.context.scene)
    with BlenderWorld(scene("sink")) as world:
        world.watch(SENSES)
        rows = full_sink(stage, world, False) + full_sink(stage, world, True)
    print(
        table(["full sink", "clock", "frame_set, ms", "live step, ms", "ratio"], rows), end="\n\n"
    )
    rows = [
        long_run("ball", ["move ball to air"] * 4 + ["drop ball"] * 12, 100_000),
        long_run("kitchen", CHORES.split(", "), 12_000),
    ]
    print(table(["scene", "steps", "first tenth, ms", "last tenth, ms", "MB grown"], rows))


if __name__ == "__main__":
    main()
