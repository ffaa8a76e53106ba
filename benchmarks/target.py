"""`qmodel rules --target` beside pysubgroup's Apriori, on logs with one planted rule.

    python -m benchmarks.target [SEED]

qmodel is timed as a whole process, the peer on its search alone, with its default settings.
The peer's time and memory follow how many candidates it cannot prune, which depends on the rule.
$PEER_PYTHON is a Python with the packages of benchmarks/peers.txt.
"""

import compileall
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import PEER_PYTHON, QMODEL, run_capped, table

ROWS, COLUMNS = 100_000, 10
PEER_GIGABYTES = 10
# The share of each variable's range that passes, whether from an end, and the labels flipped.
CASES = {
    "one-sided": (0.42, True, 0.0),
    "one-sided, 5% label noise": (0.435, True, 0.05),
    "two-sided": (0.42, False, 0.0),
    "two-sided, 10% label noise": (0.45, False, 0.1),
    "small box, 25% label noise": (0.2, False, 0.25),
}
PEER = """
import json, sys, time
import pandas, pysubgroup as ps
log = pandas.read_csv(sys.argv[1])
tests = ps.create_selectors(log, nbins=10, intervals_only=False, ignore=["y"])
task = ps.SubgroupDiscoveryTask(log, ps.BinaryTarget("y", 1), tests, ps.WRAccQF(), depth=3)
wall, cpu = time.perf_counter(), time.process_time()
best = ps.Apriori().execute(task).results[0][0]
print(json.dumps([time.perf_counter() - wall, time.process_time() - cpu, best, len(tests)]))
"""


def plant(path: Path, random: np.random.Generator, width: float, end: bool, noise: float) -> float:
    """Write a log, and return the weighted relative accuracy of the rule planted in it."""
    values = random.random((ROWS, COLUMNS)).round(6)
    tested = values[:, random.choice(COLUMNS, 3, replace=False)]
    low = (1 - width) * (random.integers(2, size=3) if end else random.random(3))
    inside = ((tested >= low) & (tested <= low + width)).all(axis=1)
    labels = inside ^ (random.random(ROWS) < noise)
    header = ",".join([*(f"x{i}" for i in range(COLUMNS)), "y"])
    np.savetxt(path, np.column_stack([values, labels]), "%g", ",", header=header, comments="")
    return float(inside.mean() * (labels[inside].mean() - labels.mean()))


def compare(path: Path, planted: float) -> list[str]:
    runs = [run_capped([QMODEL, "rules", path, "--target", "y", "--json"]) for _ in range(3)]
    ours = sorted(runs, key=lambda run: run.seconds)[1]
    if ours.failure:
        sys.exit(f"qmodel failed: {ours.failure}")
    rules = json.loads(ours.output)["rules"]
    found = [r["support"] / ROWS * (r["probability"] - r["base_rate"]) for r in rules]
    cells = [f"{ours.seconds:.2f}", f"{ours.megabytes:.0f}", f"{max([0, *found]) / planted:.1%}"]
    peer = run_capped([PEER_PYTHON, "-c", PEER, path], seconds=180, gigabytes=PEER_GIGABYTES)
    if peer.failure:
        failure = "out of memory" if "MemoryError" in peer.failure else peer.failure
        return [*cells, failure, "", "", "", ""]
    seconds, cpu_seconds, best, thresholds = json.loads(peer.output.splitlines()[-1])
    assert thresholds == 180
    theirs = [f"{seconds:.1f}", f"{peer.megabytes:.0f}", f"{best / planted:.1%}"]
    return [
        *cells,
        *theirs,
        f"{seconds / ours.seconds:.0f}×",
        f"{cpu_seconds / ours.cpu_seconds:.0f}×",
    ]


def main(seed: str = "0") -> None:
    compileall.compile_dir(Path(__file__).parents[1] / "qmodel", quiet=1)  # As pip does.
    random, rows = np.random.default_rng(int(seed)), []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "planted.csv")
        for name, case in CASES.items():
            planted = plant(path, random, *case)
            rows.append([name, f"{planted:.4f}", *compare(path, planted)])
    each = [[f"{who} s", "MB", "share of that WRAcc"] for who in ("qmodel", "pysubgroup")]
    print(
        table(["planted rule", "its WRAcc", *each[0], *each[1], "speed ratio", "by CPU time"], rows)
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
