"""A live step in Blender against a bare `frame_set`, and the cost of a step late in a long run.

Both sides play the same seeded frames several times, and each frame counts at its quickest, so
other work on the machine does not tilt the ratio. That also leaves out the provisional model's rare
rebuilds. A live step is vision, ZeroMQ, recording and the provisional model.
"""

import resource
import time
from collections.abc import Callable, Sequence
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import bpy
import numpy as np

from benchmarks.measure import table
from blender_addon.headless import open_scene
from blender_addon.stage import Stage
from qmodel.agent.teacher import Script, teach
from qmodel.bundled import bundled
from qmodel.learning.provisional import Provisional
from qmodel.trace.record import Recorder
from qmodel.worlds.blender import BlenderWorld
from qmodel.worlds.world import Snapshot

FILLING, FRAMES, REPEATS = 110, 60, 9
PAUSE = 25
CHORES = (
    "push tap, move cup to dispenser, push tap, move cup to tray, push cup, push dial, "
    "move plate to sink, push button, move ball to air, drop ball, push button, push door, "
    "move plate to counter, push sauce, push dial, push door"
)


def scene(name: str) -> Path:
    return bundled("scenarios") / name / "scene.py"


def seconds(work: Callable[[], object], *others: int) -> tuple[float, float]:
    """Wall time, and the CPU time of this process and of those whose ids are given."""
    clocks = [time.CLOCK_PROCESS_CPUTIME_ID, *(~pid << 3 | 2 for pid in others)]  # Linux's ids
    cpu, start = sum(map(time.clock_gettime, clocks)), time.perf_counter()
    work()
    return time.perf_counter() - start, sum(map(time.clock_gettime, clocks)) - cpu


class Live:
    """A world whose every snapshot is recorded and learned from, as in `qmodel run`."""

    def __init__(self, world: BlenderWorld, recorder: Recorder) -> None:
        self.world, self.recorder, self.provisional = world, recorder, Provisional(recorder.trace)

    def reset(self, seed: int) -> None:
        self.see(self.world.reset(seed))

    def step(self, actions: Sequence[str] = ()) -> None:
        self.see(self.world.step(actions))

    def see(self, row: Snapshot) -> None:
        self.recorder.append(row.time, not row.time, row.values, row.actions, row.truth)
        if self.provisional.see(row.values, row.triples, row.actions, not row.time):
            self.world.watch(self.provisional.senses)


def fill(world: Stage | Live, overflowing: bool) -> None:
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


def full_sink(stage: Stage, run: Live, overflowing: bool) -> list[list[str]]:
    bare, live = [], []
    for _ in range(REPEATS):
        fill(stage, overflowing)
        bare.append(bare_frames(stage))
        fill(run, overflowing)
        live.append([seconds(run.step, run.world.pid) for _ in range(FRAMES)])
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
    with BlenderWorld(scene("sink")) as world, TemporaryDirectory() as folder:
        run = Live(world, Recorder(folder))
        for row in teach(world, Script.read(scene("sink").with_name("teacher.txt"))):
            run.see(row)  # So that there is a whole model to keep up.
        rows = full_sink(stage, run, False) + full_sink(stage, run, True)
        run.recorder.close()
    print("Perceived in Blender:", ", ".join(run.provisional.senses), end="\n\n")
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
