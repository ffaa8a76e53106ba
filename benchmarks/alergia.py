"""`qmodel learn` beside AALpy's Alergia, on random walks over Markov decision processes.

    python -m benchmarks.alergia [MACHINE.dot...]

The bits lost are those a step on a fresh walk, beyond what the true machine needs. Alergia's model
is given a chance of 1 in 1,000 for what it has not seen, and then goes on from the commonest state
with that output. It runs with both of its usual settings, and the one that loses less counts.
qmodel is timed as a whole process, the peer on its search alone, in $PEER_PYTHON.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

import qmodel
from benchmarks.generated_worlds import Machine
from benchmarks.measure import PEER_PYTHON, QMODEL, run_capped, table
from qmodel.files import write_table

EPISODE = 20
PEER = """
import collections, csv, json, math, sys, time
from aalpy import run_Alergia

def read(path):
    episodes = []
    for row in csv.DictReader(open(path)):
        if row["action"]:
            episodes[-1].append((row["action"], row["output"]))
        else:
            episodes.append([row["output"]])
    return episodes

taught, fresh = read(sys.argv[1]), read(sys.argv[2])
began = time.perf_counter()
model = run_Alergia(taught, "mdp", eps=sys.argv[3] if sys.argv[3] == "auto" else 0.05)
seconds = time.perf_counter() - began

def follow(episodes, usual):
    for episode in episodes:
        state = model.initial_state
        for action, output in episode[1:]:
            ways = [way for way in state.transitions.get(action, ()) if way[0].output == output]
            state, chance = ways[0] if ways else (usual.get(output, model.initial_state), 0)
            yield state, chance

visits = collections.Counter(state for state, _ in follow(taught[:5000], {}))
usual = {state.output: state for state, _ in reversed(visits.most_common())}
bits = -sum(math.log2(0.999 * p + 0.001 / len(usual)) for _, p in follow(fresh, usual))
print(json.dumps([seconds, len(model.states), bits]))
"""


def learned(folder: Path, machine: Machine, steps: int, episode: int | None):
    """Learn from one walk, and give the run, the states, and the bits a step lost on another."""
    write_table(folder / "taught.csv", machine.walk(steps, episode)[0])
    fresh, needed = machine.walk(50_000, episode, seed=1)
    write_table(folder / "fresh.csv", fresh)
    run = run_capped([QMODEL, "learn", folder / "taught.csv", "-o", folder])
    if run.failure:
        sys.exit(f"qmodel failed: {run.failure}")
    checked = qmodel.check(folder, fresh)
    lost = (-np.log2(checked.track.probability).sum() - needed.sum()) / 50_000
    return run, len(checked.model.systems[0].states), lost, needed.sum()


def compare(folder: Path, machine: Machine, steps: int) -> list[str]:
    unbroken = learned(folder, machine, steps, None)[2]
    run, states, lost, needed = learned(folder, machine, steps, EPISODE)
    cells = [states, f"{lost:.4f}", f"{unbroken:.4f}", f"{run.seconds:.1f}", f"{run.megabytes:.0f}"]
    files = [folder / "taught.csv", folder / "fresh.csv"]
    peers = [run_capped([PEER_PYTHON, "-c", PEER, *files, eps], 180) for eps in ("0.05", "auto")]
    results = [(*json.loads(peer.output), peer.megabytes) for peer in peers if not peer.failure]
    if not results:
        return [*cells, peers[0].failure, *[""] * 5]
    seconds, states, bits, megabytes = min(results, key=lambda result: result[2])
    theirs = (bits - needed) / 50_000
    ratios = [f"{lost / theirs:.2f}", f"{seconds / run.seconds:.1f}×"]
    return [*cells, states, f"{theirs:.4f}", f"{seconds:.1f}", f"{megabytes:.0f}", *ratios]


def main(*paths: str) -> None:
    machines = {Path(path).stem: Machine.read(path) for path in paths}
    machines |= {f"random {n}": Machine.random(n, n // 5, 5, kind=1) for n in (50, 200)}
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for steps in (100_000, 1_000_000):
            for name, machine in machines.items():
                if steps == 100_000 or len(machine.outputs) >= 50:
                    cells = compare(Path(folder), machine, steps)
                    rows.append([name, len(machine.outputs), f"{steps:,}", *cells])
                    print(*rows[-1], sep=" | ", file=sys.stderr, flush=True)
    ours = ["qmodel: states", "bits lost", "in one unbroken walk", "s", "MB"]
    theirs = ["Alergia: states", "bits lost", "s", "MB", "loss ratio", "speed ratio"]
    print(table(["machine", "states", "steps", *ours, *theirs], rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
