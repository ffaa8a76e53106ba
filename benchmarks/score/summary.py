"""The lines under the table: each kind of work against its target. A crash counts as a miss."""

from collections import Counter
from fnmatch import fnmatchcase
from functools import partial

import numpy as np

SIMULATION_ERROR = 0.03
THRESHOLD_ERROR = 0.1
BALANCED = 0.95
MOST_STATES, MOST_BATTERY_STATES = 6, 8
SAME_SCORE = 0.02
"""How much of the balanced score a changed log may lose: a row or so at each change of class."""


def mean(names, lines):
    means = (np.nan_to_num([line.scores.get(name, 0) for line in lines]).mean() for name in names)
    return ", ".join(f"{one:.3f}" for one in means) + f" over {len(lines)}"


def simulated(lines):
    errors = [line.scores["simulate"] for line in lines if "simulate" in line.scores]
    return _count([error < SIMULATION_ERROR for error in errors])


def meters(lines):
    good = [
        min(_scores(line)) >= BALANCED
        and line.states <= (MOST_BATTERY_STATES if "battery" in line.name else MOST_STATES)
        for line in lines
    ]
    return f"{worst(lines)}; {_count(good)} on target"


def thresholds(lines):
    errors = [error for line in lines for error in line.scores.values() or [np.nan]]
    return _count([error <= THRESHOLD_ERROR for error in errors])


def worst(lines):
    scores, states = [s for line in lines for s in _scores(line)], [line.states for line in lines]
    return f"{min(scores):.3f} at worst, mean {np.mean(scores):.3f}, up to {max(states)} states"


def robust(lines):
    """A change is compared only if its unchanged log was run too."""
    named, same, failed = {line.name: line for line in lines}, [], Counter()
    for line in lines:
        world, _, change = line.name.rpartition("/")
        if (before := named.get(f"{world}/unchanged", line)) is not line:
            lost = min(_scores(before)) - min(_scores(line))
            same.append(not line.crashed and line.states == before.states and lost <= SAME_SCORE)
            failed[change] += not same[-1]
    missed = ", ".join(f"{change} ({count})" for change, count in (+failed).items())
    return _count(same) + f"; not {missed}" * bool(missed)


def attacks(lines):
    [scores] = [line.scores for line in lines]
    return "{found:.0%} found, {false events} false events, S {S:.3f}".format_map(scores or _NONE)


def detection(lines):
    hits, false, missed, quiet = (_total(lines, name) for name in ("TP", "FP", "FN", "TN"))
    return f"{2 * hits / (2 * hits + false + missed or 1):.3f}, {false / (false + quiet or 1):.1%}"


def planted(lines):
    return f"{_total(lines, 'found')} of {_total(lines, 'planted')}"


def healthy(lines):
    counts = [line.scores.get("surprises", np.inf) for line in lines]
    return f"{sum(counts)} in {len(lines)} logs, at most {max(counts)}"


_NONE = {"found": 0, "false events": 0, "S": 0}
WORLDS = ("valve", "dial", "workshop", "programmed", "washer", "lift", "sink")
ROWS = [
    ("Hybrid automata, clean: one to one", "hybrid/clean/*", partial(mean, ["one to one"]), "0.97"),
    ("The same at 1% noise", "hybrid/noisy/*", partial(mean, ["one to one"]), "0.93"),
    ("simulate: error under 3% of the range", "hybrid/clean/*", simulated, "five in six"),
    ("SKAB: covering, AMI", "skab/*", partial(mean, ["covering", "AMI"]), "0.85, 0.64"),
    ("Plug meters and battery: balanced", "meter/*", meters, "0.95 in 6 states (battery: 8)"),
    ("Thermostats: thresholds within a tenth", "thresholds/thermostat/*", thresholds, "all"),
    ("BATADAL's pumps: the same", "thresholds/batadal", thresholds, "all"),
    *((f"{n}: balanced", f"machine/{n}", worst, "") for n in ("car", "solar", "highrack")),
    ("Changed logs: the same states and score", "robust/*", robust, "all"),
    *((f"{name}: balanced", f"world/{name}/*", worst, "") for name in WORLDS),
    ("BATADAL's attacks", "alarms/batadal/attacks", attacks, "all, at most 1, 0.92"),
    ("Attacks planted in its healthy year", "alarms/batadal/planted", attacks, ""),
    ("SKAB's alarms: F1, false alarms", "alarms/skab/*", detection, "0.80, at most 10%"),
    ("Planted faults found", "alarms/planted/*", planted, "all"),
    ("Healthy days: surprises", "alarms/healthy/*", healthy, "at most 1 a log"),
]
"""The work, its tasks, how they are summed up, and the target."""


def summary(lines):
    for work, pattern, sum_up, target in ROWS:
        if some := [line for line in lines if fnmatchcase(line.name, pattern)]:
            yield f"{work:42}{sum_up(some)}" + f"  [target: {target}]" * bool(target)
    seconds, crashes = sum(line.seconds for line in lines), sum(line.crashed for line in lines)
    yield f"{len(lines)} tasks, {crashes} crashed; learning took {seconds:.0f} s of CPU"


def _scores(line):
    return [0] if line.crashed else list(line.scores.values())


def _total(lines, name):
    return sum(line.scores.get(name, 0) for line in lines)


def _count(hits):
    return f"{sum(hits)} of {len(hits)}"
