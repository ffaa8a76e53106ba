"""The generated worlds and the recorded sink: how well states tell what the log does not show."""

from functools import partial
from itertools import accumulate, product

import numpy as np
import pandas as pd

from benchmarks import generated_worlds as worlds
from benchmarks.score.task import SEEDS, Task, best_balanced, follow, is_aside, score_states, split


def tasks(data):
    for seed in SEEDS:
        for name, work in {
            "valve/toggled": partial(hidden, partial(worlds.tank, seed)),
            "valve/latched": partial(hidden, partial(worlds.tank, seed, latch=True)),
            "valve/clumsy": partial(hidden, partial(worlds.tank, seed, fail=0.05)),
            "workshop/kind": workshop,
            "programmed/kind": partial(hidden, partial(worlds.programmed, seed, rows=12_000)),
            "washer/run": partial(hidden, worlds.washer),
            "lift/run": partial(hidden, worlds.lift),
        }.items():
            yield Task(f"world/{name}-{seed}", partial(work, seed), is_aside(seed))
    dials = product((2, 3, 4), ("flash", "lamp", "odds", "back"))
    for seed, (size, shows) in enumerate(dials, SEEDS[0]):
        work = partial(hidden, partial(worlds.dial, size, shows), seed)
        yield Task(f"world/dial/{size}-{shows}", work, is_aside(seed))
    yield Task("world/sink/recorded", partial(sink, data / "blender"))


def hidden(world, seed, line):
    logs, truths = zip(*(world(seed=2 * seed + run) for run in (0, 1)), strict=True)
    score_states(line, logs, {"balanced": truths})


def workshop(kind, line):
    """The tank is empty, filling, full or draining; the heater is on or off."""
    logs = [worlds.workshop(kind, run)[0] for run in (0, 1)]
    _, _, fill, drain, *_ = worlds.workshop_constants(kind)

    def phases(pump):
        flows = np.where(pump, fill, -drain)
        levels = accumulate(flows, lambda level, flow: min(max(level + flow, 0), 1), initial=0)
        return pump + 2 * np.isin(list(levels)[1:], (0, 1))

    truths = {
        "tank": [phases(log["pump"]) for log in logs],
        "heater": [log["heater"] for log in logs],
    }
    score_states(line, logs, truths, {"tank": ["level"], "heater": ["temperature"]})


def sink(folder, line):
    """The plug is worked too seldom to spare any rows, so only the states' reading is held out."""
    log, truth = pd.read_csv(folder / "sink.csv"), pd.read_csv(folder / "sink-truth.csv")
    model = line.learn(log)
    states = split(pd.DataFrame(follow(model, log), index=log.index))
    _, line.scores["plug"] = best_balanced(model, states, split(truth["plug.open"]))
