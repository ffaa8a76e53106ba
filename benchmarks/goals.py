"""Goals in the live sink and kitchen, and the time of `qmodel plan`.

    python -m benchmarks.goals [sink] [dish] [time] [--runs 20] [--keep DIR]

Each model is learned from its scenario's teacher. Every run begins where random actions left the
world, and the actor is shown only the last row of that, so the plug's state is unknown to it.
"""

import argparse
import random
import sys
import tempfile
from pathlib import Path

import qmodel
from benchmarks.measure import QMODEL, run_capped, table
from qmodel.agent.actor import Actor
from qmodel.planning.goal import met, parse_goal
from qmodel.worlds.catalogue import find_scenario

FILL, EMPTY = "water.count >= 50, tap.on = 0", "water.count = 0, tap.on = 0"
HALF = "water.count >= 29, water.count <= 31, tap.on = 0"
DISH = "plate.dirt = 0"
SINK = ("push tap", "push button")
CASES = {
    "sink": [("sink", goal, clumsy) for goal in (FILL, EMPTY, HALF) for clumsy in (0, 0.1)],
    "dish": [("dishes", DISH, 0), ("kitchen", DISH, 0)],
}


def model_of(scenario, folder):
    """From the teacher's trace, which is recorded unless the folder has it."""
    out = folder / scenario
    if not (out / "trace.csv").is_file():
        return qmodel.run(scenario, out).model
    return qmodel.learn(out / "trace.csv", out)


def random_start(world, goal, seed):
    """The last row of some random play in the sink, in which the goal does not hold."""
    choices, row = random.Random(seed), world.reset(seed)
    left = choices.randint(2, 5)
    while left > 0 or met(goal, row.values):
        row, left = world.step([choices.choice(SINK)]), left - 1
        for _ in range(choices.randint(3, 40)):
            row = world.step()
    return row


def trial(scenario, goal, clumsy, model, runs):
    reached, open_plugs, seconds, actions = 0, 0, 0.0, 0
    with find_scenario(scenario, clumsy=clumsy).open() as world:
        for seed in range(1000, 1000 + runs):
            start = random_start(world, parse_goal(goal), seed)
            actor = Actor(world, model, goal, None)
            rows = list(actor.pursue(iter([start])))
            success = met(parse_goal(goal), rows[-1].values)
            if not success:
                print(f"{scenario}, seed {seed}:", *actor.notes, sep="\n  ", file=sys.stderr)
            reached += success
            open_plugs += bool(start.truth["plug.open"])
            seconds += rows[-1].time - start.time
            actions += sum(action in world.actions for row in rows[1:] for action in row.actions)
    means = f"{seconds / runs:.1f} s", f"{actions / runs:.1f}"
    return scenario, f"`{goal}`", f"{clumsy:.0%}", f"{reached} of {runs}", open_plugs, *means


def plan_time(folder):
    """CPU time of the whole command, against only importing the libraries that it needs."""
    commands = {
        "import numpy, msgspec": [sys.executable, "-c", "import numpy, msgspec"],
        "qmodel plan, sink": [QMODEL, "plan", folder / "sink", "--goal", FILL],
    }
    times = {}
    for name, command in commands.items():
        runs = [run_capped(command) for _ in range(7)]
        if runs[0].failure:
            sys.exit(runs[0].failure)
        times[name] = min(run.cpu_seconds for run in runs)
    floor = times["import numpy, msgspec"]
    return [(name, f"{time:.2f} s", f"{time / floor:.2f}") for name, time in times.items()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*CASES, "time"], help="sink, dish or time")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--keep", type=Path, help="a folder in which the teachers' traces are kept")
    options = parser.parse_args()
    cases = [case for part in options.parts if part != "time" for case in CASES[part]]
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        models = {name: model_of(name, folder) for name in {"sink", *(case[0] for case in cases)}}
        if cases:
            header = "world", "goal", "actions fail", "reached", "began open", "time", "actions"
            print(table(header, (trial(*case, models[case[0]], options.runs) for case in cases)))
        if "time" in options.parts:
            print("\n" + table(("command", "CPU time", "ratio"), plan_time(folder)))


if __name__ == "__main__":
    main()
