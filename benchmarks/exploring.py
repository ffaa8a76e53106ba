"""How well an agent learns with no teacher.

    python -m benchmarks.exploring sink [--seeds 3]    the explorer against random choice
    python -m benchmarks.exploring gym [--seeds 3]     explore, then steer to a goal

The sink is the live one. A model is good when it tells the plug in 95% of a teacher's rows and
is surprised by at most 1% of them. A run's actions are counted up to the first of three good
models in a row, with a model learned each time that they have grown by a fifth.
"""

import argparse
import random
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import qmodel
from benchmarks.measure import table
from qmodel.agent.explorer import explore
from qmodel.model.model import Model
from qmodel.monitoring.tracking import track
from qmodel.trace.record import Recorder
from qmodel.trace.trace import Trace
from qmodel.worlds.catalogue import find_scenario
from qmodel.worlds.world import Snapshot, World

GOALS = {
    "MountainCar-v0": "observation.0 >= 0.5",
    "FrozenLake-v1": "observation.0 = 15",
    "CartPole-v1": "observation.0 >= 1",
    "Acrobot-v1": "observation.0 <= -0.5",
    "CliffWalking-v1": "observation.0 = 47",
}
EPISODES = 10
MOST_ACTIONS = 1500


class Examiner:
    """Scores models of the sink on a teacher's run."""

    def __init__(self, trace: Trace, plug: np.ndarray) -> None:
        self.trace, self.plug = trace, plug

    def score(self, model: Model) -> tuple[float, float]:
        """The shares of the rows in which it tells the plug, and at which it is surprised."""
        told, states = 0.0, track(model, self.trace).states
        for system in model.systems:
            for hidden in system.hidden:
                value = np.array([s.hidden[hidden.name] for s in system.states])[
                    states[system.name]
                ]
                right = float(np.mean((value > 0) == self.plug))
                told = max(told, right, 1 - right)
        return told, float(np.mean(qmodel.check(model, self.trace).columns()["surprise"]))

    def passes(self, trace: Trace) -> bool:
        told, surprised = self.score(qmodel.learn(trace))
        return told >= 0.95 and surprised <= 0.01

    def actions_needed(self, snapshots: Iterator[Snapshot], recorder: Recorder) -> tuple[int, int]:
        """The actions and the rows up to the first of three good models; no rows if none came."""
        done, due, good = 0, 30, []
        for snapshot in snapshots:
            if snapshot.actions and done >= due:
                due = round(1.2 * due)
                good = [*good, (done, len(recorder))] if self.passes(recorder.trace()) else []
            if len(good) == 3 or done >= MOST_ACTIONS:
                break
            done += len(snapshot.actions)
            recorder.append(snapshot.time, not snapshot.time, snapshot.values, snapshot.actions)
        return good[0] if good else (done, 0)


def at_random(world: World, seed: int, pause: float) -> Iterator[Snapshot]:
    """Any of the actions, about once in `pause` rows."""
    choices = random.Random(seed)
    yield world.reset(seed)
    while True:
        yield world.step([choices.choice(world.actions)] if choices.random() < 1 / pause else [])


def sink(seeds: range, folder: Path) -> str:
    taught = qmodel.run("sink", folder / "teacher", seed=99).folder
    plug = np.loadtxt(taught / "truth.csv", delimiter=",", skiprows=1, usecols=1)
    examiner, rows = Examiner(qmodel.read(taught / "trace.csv"), plug), []
    totals = np.zeros(3)
    for seed in seeds:
        run = qmodel.run("sink", folder / "explored", explore=True, seed=seed)
        whole = qmodel.read(run.folder / "trace.csv")
        done = sum(map(len, whole.actions.values()))
        needed = []
        for pause in (None, 4, len(whole) / done):
            with find_scenario("sink").open() as world, Recorder(folder / "scratch") as recorder:
                agent = (
                    at_random(world, seed, pause) if pause else explore(world, recorder.trace, seed)
                )
                needed.append(examiner.actions_needed(agent, recorder))
        totals += [actions for actions, _ in needed]
        cells = (f"{actions} / {at}" if at else f"over {actions}" for actions, at in needed)
        shares = (f"{share:.1%}" for share in examiner.score(run.model))
        rows.append([seed, f"{done} / {run.rows}", *shares, *cells])
    means = [f"{total / len(seeds):.0f} ({total / totals[0]:.1f}×)" for total in totals]
    rows.append(["mean", "", "", "", *means])
    header = ["seed", "whole run: actions / rows", "plug told", "surprised", "explorer needs"]
    return table([*header, "random, every 4 rows", "random, at the explorer's pace"], rows)


def gym(seeds: range, folder: Path, names: list[str]) -> str:
    rows = []
    for name in names:
        for seed in seeds:
            began = time.process_time()
            run = qmodel.run(f"gym:{name}", folder / "explored", explore=True, seed=seed)
            seconds, goal = time.process_time() - began, GOALS[name]
            episodes = [
                qmodel.run(f"gym:{name}", folder / "goal", model=run.folder, goal=goal, seed=start)
                for start in range(1000 + EPISODES * seed, 1000 + EPISODES * (seed + 1))
            ]
            lengths = [episode.rows - 1 for episode in episodes if episode.reached]
            reached = (
                f"{len(lengths)} of {EPISODES}",
                f"{np.median(lengths):.0f}" if lengths else "",
            )
            rows.append([name, seed, run.rows, f"{seconds:.0f}", goal, *reached])
    return table(["world", "seed", "steps", "CPU s", "goal", "reached", "median steps"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", choices=["sink", "gym"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--only", nargs="+", choices=GOALS, default=list(GOALS))
    asked = parser.parse_args()
    seeds = range(asked.first, asked.first + asked.seeds)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        print(sink(seeds, folder) if asked.worlds == "sink" else gym(seeds, folder, asked.only))


if __name__ == "__main__":
    main()
