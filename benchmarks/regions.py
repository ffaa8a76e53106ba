"""What the default method finds in walking logs and in generated ones, and at what cost.

python -m benchmarks.regions [WALKING_LOG WALKING_LOG...]

Without logs, the walks are generated. Each walk's rules are recounted on the next one.
"""

import sys
import time
from dataclasses import replace
from itertools import islice

import numpy as np

from benchmarks import generated_logs as logs
from benchmarks.measure import table
from benchmarks.paper_table import VARIABLES
from qmodel.rules.cluster import cluster_rules
from qmodel.rules.online import OnlineRules
from qmodel.rules.search import find_rules
from qmodel.trace.read import read_log
from qmodel.trace.trace import Trace

SEEDS = range(1000, 1005)
METHODS = {"regions": find_rules, "cluster": cluster_rules}


def read_walk(path: str) -> Trace:
    trace = read_log([path])
    return replace(trace, variables={name: trace.variables[name] for name in VARIABLES}, actions={})


def walking(walks: list[Trace]) -> str:
    rows = []
    for place, (walk, other) in enumerate(zip(walks, walks[1:] + walks[:1], strict=True), 1):
        for name, method in METHODS.items():
            found = method(walk)
            again = logs.recounted(found, other)
            passed = sum(logs.finds_speeds(method, walk, *v) for v in logs.VARIANTS.values())
            beating = sum(rule.probability > rule.base_rate for rule in again)
            mean = f"{np.mean([rule.probability for rule in again]):.3f}"
            topics = ", ".join(sorted(logs.walking_topics(found)))
            figures = [len(again), mean, beating, len(logs.plain(found)), topics]
            rows.append([place, name, f"{passed} of {len(logs.VARIANTS)}", *figures])
    header = ["walk", "method", "variants with the three speeds", "rules", "mean P on the next"]
    return table([*header, "beat their base rate there", "plain rules", "topics"], rows)


def planted() -> str:
    def shape(truth, **options):
        traces = [logs.planted(truth, seed, **options) for seed in SEEDS]
        return [logs.agreement(find_rules(trace), trace, truth) > 0.95 for trace in traces]

    def thermostat(seed, **options):
        cuts = np.array(logs.cuts(find_rules(logs.thermostat(seed, **options)), "temperature"))
        return all(np.any(np.abs(cuts - switch) < 0.1) for switch in (19, 22))

    def delay(seed, rows):
        rules = logs.about(find_rules(logs.lamp(seed, rows)), "lamp")
        return any(rows < rule.deadline < rows + 1 and rule.probability == 1 for rule in rules)

    late = {"memory": 0.9, "lag": 5}
    results = {name: shape(truth) for name, truth in logs.SHAPES.items()}
    results |= {f"{name}, 3% wrong": shape(t, flips=0.03) for name, t in logs.SHAPES.items()}
    results |= {f"{name}, 5 rows late": shape(t, **late) for name, t in logs.SHAPES.items()}
    for sigma in (0, 0.3):
        results[f"thermostat, σ = {sigma}"] = [thermostat(seed, noise=sigma) for seed in SEEDS]
    for rows in (1, 60, 600):
        results[f"delay of {rows} rows"] = [delay(seed, rows) for seed in SEEDS]
    results["no rule in noise"] = [not find_rules(logs.noise(s)).rules for s in range(1000, 1100)]
    return table(["planted", "found"], [[k, f"{sum(v)} of {len(v)}"] for k, v in results.items()])


def online() -> str:
    trace, learner, rows = logs.walk(SEEDS[0], 400_000), OnlineRules(), []
    stream = logs.stream(trace)
    for stop in range(100_000, len(trace) + 1, 100_000):
        start = time.process_time()
        for _ in range(100):
            for row in islice(stream, 1000):
                learner.learn_one(*row)
            found = learner.found()
        cost = (time.process_time() - start) * 10
        seen = trace.rows(0, stop)
        alike = logs.likeness(found, find_rules(seen), seen)
        rows.append([f"{stop:,}", f"{len(learner.remembered()):,}", f"{cost:.0f}", f"{alike:.0%}"])
    header = ["rows", "remembered", "µs a row, read every 1,000", "of the batch rules found"]
    return table(header, rows)


def tanks(rows: int, columns: int) -> Trace:
    every = (logs.tank(seed, rows).variables.items() for seed in range(columns // 3 + 1))
    named = ((f"{name}{at}", values) for at, items in enumerate(every) for name, values in items)
    return logs.log(0.1, **dict(islice(named, columns)))


def dice(rows: int, sides: int) -> Trace:
    """One categorical variable, and an action in each row."""
    rng = np.random.default_rng(0)
    done = rng.integers(0, 9, rows)
    actions = {f"turn {step}": np.flatnonzero(done == step) for step in range(9)}
    words = {"face": tuple(f"side {side:02}" for side in range(sides))}
    return replace(logs.log(actions=actions, face=np.cumsum(done) % sides), categories=words)


def speed() -> str:
    cases = {
        "100,000 rows × 8, noisy tanks": lambda: tanks(100_000, 8),
        "1,000,000 × 8": lambda: tanks(1_000_000, 8),
        "5,000 × 500": lambda: tanks(5000, 500),
        "1,000,000 × 1 of 7 categories": lambda: dice(1_000_000, 7),
        "1,000,000 × 1 of 50 categories": lambda: dice(1_000_000, 50),
    }
    rows = []
    for name, make in cases.items():
        trace, start = make(), time.process_time()
        find_rules(trace)
        rows.append([name, time.process_time() - start])
    figures = [[name, f"{cost:.2f}", f"{cost / rows[0][1]:.1f}"] for name, cost in rows]
    return table(["log", "CPU seconds", "times the first"], figures)


if __name__ == "__main__":
    if len(sys.argv) == 2:
        sys.exit(__doc__)
    walks = [read_walk(path) for path in sys.argv[1:]] or [logs.walk(seed) for seed in SEEDS]
    print(walking(walks), planted(), online(), speed(), sep="\n\n")
