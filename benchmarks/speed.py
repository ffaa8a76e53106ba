"""The time and memory of each command, through the command line and through Python.

    python -m benchmarks.speed [--large]

A command is a whole process, with reading and writing. The Python call is given arrays, and its
imports are done. --large adds ten million rows.
"""

import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np

import qmodel
from benchmarks import generated_worlds as worlds
from benchmarks.measure import QMODEL, run_capped, table
from qmodel.api import METHODS
from qmodel.files import write_table

KIND = 200


def noisy(rows, variables=8):
    """The workshop, with more sensors that show only noise."""
    log, random = worlds.workshop(KIND, rows=min(rows, 1_000_000))[0], np.random.default_rng(0)
    log = {name: np.resize(column, rows) for name, column in log.items() if name != "time"}
    log |= {f"static {n}": random.normal(size=rows) for n in range(variables - 7)}
    return {name: c.round(3) if c.dtype.kind == "f" else c for name, c in log.items()}


def wide(machines, rows=10_000):
    """So many workshops side by side, of seven columns each."""
    log, done = {}, np.full(rows, "", object)
    for n in range(machines):
        one = worlds.workshop(KIND + n, rows=rows)[0]
        for row in np.flatnonzero(one["action"] != ""):
            done[row] += f"{' & ' * bool(done[row])}{one['action'][row]}{n}"
        log |= {f"{name}{n}": one[name].round(3) for name in list(one)[2:]}
    return {"action": done.astype(str), **log}


def command(*arguments, seconds=60):
    run = run_capped([QMODEL, *arguments], seconds)
    return run.failure if run.failure not in ("", "exit status 1") and not run.output else run


def cell(run) -> str:
    return run if isinstance(run, str) else f"{run.seconds:.1f} s, {run.megabytes:.0f} MB"


def timed(work) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def commands(folder: Path, large: bool) -> str:
    machine = worlds.Machine.random(100, 20, 4, KIND)
    logs = {
        "2,000 × 8, noisy": lambda: noisy(2000),
        "100,000 × 8, noisy": lambda: noisy(100_000),
        "1,000,000 × 8, noisy": lambda: noisy(1_000_000),
        "10,000 × 49": lambda: wide(7),
        "10,000 × 490": lambda: wide(70),
        "30,000 × 20, programmed": lambda: worlds.programmed(KIND)[0],
        "200,000 × 1, categorical": lambda: machine.walk(200_000)[0],
        "the same in episodes of 5": lambda: machine.walk(200_000, 5)[0],
    }
    rows, path = [], folder / "log.csv"
    for name, make in logs.items():
        write_table(path, log := make())
        runs = [command("rules", path, "--method", method) for method in METHODS]
        runs.append(command("learn", path, "-o", folder))
        learning = timed(lambda log=log: qmodel.learn(log))
        if runs[-1].failure:  # The folder still holds the last log's model.
            qmodel.learn(log, folder)
        runs.append(command("check", folder, path))
        checking = timed(lambda log=log: qmodel.check(folder, log))
        systems = len(qmodel.load(folder).systems)
        rows.append([name, *map(cell, runs), f"{learning:.1f} s", f"{checking:.1f} s", systems])
        print(*rows[-1], sep=" | ", file=sys.stderr, flush=True)
    if large:
        write_table(path, noisy(10_000_000, 10))
        learning = cell(command("learn", path, "-o", folder, seconds=900))
        rows.append(["10,000,000 × 10, noisy", "", "", "", learning, "", "", "", ""])
    header = ["log", "rules", "cluster", "landmark", "learn", "check"]
    return table([*header, "learn()", "check()", "systems"], rows)


def start_up(folder: Path) -> str:
    qmodel.learn(worlds.tank(KIND)[0], folder)
    cases = {
        "--help": (["--help"], "argparse, dataclasses, typing"),
        "show": (["show", folder], "argparse, numpy, msgspec"),
        "show -o model.svg": (
            ["show", folder, "-o", folder / "a.svg"],
            "numpy, msgspec, graphviz, pygraphviz",
        ),
        "plan": (["plan", folder, "--goal", "pump.on = 1"], "argparse, numpy, msgspec"),
    }
    rows = []
    for name, (arguments, libraries) in cases.items():
        ours, bare = (
            min(run_capped(line).seconds for _ in range(9))
            for line in ([QMODEL, *arguments], [sys.executable, "-c", f"import {libraries}"])
        )
        rows.append([name, f"{ours:.3f}", libraries, f"{bare:.3f}", f"{ours / bare:.1f}×"])
    return table(["command", "s", "against importing", "s", "ratio"], rows)


def streaming() -> str:
    log = worlds.workshop(KIND, rows=60_000)[0]
    model = qmodel.learn({name: column[:20_000] for name, column in log.items()})
    times, actions, *columns = (column.tolist() for column in log.values())
    snapshots = [
        (now, dict(zip(list(log)[2:], values, strict=True)), [action] if action else [])
        for now, action, *values in zip(times, actions, *columns, strict=True)
    ]
    tracker, online, rows = qmodel.Tracker(model), qmodel.OnlineRules(memory=10_000), []
    takers = {"Tracker": lambda _, *row: tracker.see(*row), "OnlineRules": online.learn_one}
    for name, take in takers.items():
        stream = (take(*snapshot) for snapshot in snapshots)
        costs = [timed(lambda s=stream: list(islice(s, 20_000))) / 0.02 for _ in range(3)]
        rows.append([name, *(f"{cost:.0f}" for cost in costs), f"{costs[2] / costs[0]:.2f}×"])
    return table(["µs a row", "first 20,000", "second", "third", "ratio"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        print(start_up(Path(name)), end="\n\n", flush=True)
        print(streaming(), end="\n\n", flush=True)
        print(commands(Path(name), "--large" in sys.argv))
