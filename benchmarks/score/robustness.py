"""The same tank and thermostat, logged in other ways. The machine should stay the same.

Each change takes a log and a random generator. Besides what the learner sees, a log has the true
class of each row, and the quantity's exact value.
"""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks import generated_worlds as worlds
from benchmarks.score.task import SEEDS, Task, is_aside, score_states, split

NOISE = 0.005
"""Of the unchanged log, as a share of the quantity's range."""
NAMES = {
    "tank": {"switch": "pump.on", "quantity": "tank.level"},
    "thermostat": {"switch": "heater", "quantity": "temperature"},
}
TAGS = {"switch": "Q3", "quantity": "AI7"}
"""Names that say nothing."""
FACTOR = 5


def unchanged(log, random):
    return log


def correlated(log, random, share=0.02, memory=0.9):
    from scipy.signal import lfilter

    noise = lfilter([np.sqrt(1 - memory**2)], [1, -memory], random.normal(size=len(log)))
    return log.assign(quantity=log["exact"] + share * np.ptp(log["exact"]) * noise)


def gauge(log, random, steps=8):
    low, step = log["exact"].min(), np.ptp(log["exact"]) / steps
    return log.assign(quantity=low + step * np.round((log["quantity"] - low) / step))


def sentinels(log, random, share=0.005):
    return log.assign(quantity=log["quantity"].mask(random.random(len(log)) < share, -9999))


def blanks(log, random, share=0.02):
    return log.assign(**{name: log[name].mask(random.random(len(log)) < share) for name in TAGS})


def finer(log, random):
    """A row's action and switch hold since the row before, so it is the last of its finer rows."""
    rows = np.arange(1, (len(log) - 1) * FACTOR + 1)
    fine = log.iloc[-(-rows // FACTOR)].reset_index(drop=True)
    for name in ("time", "exact"):
        fine[name] = np.interp(rows / FACTOR, np.arange(len(log)), log[name])
    if "action" in log:
        fine["action"] = fine["action"].where(rows % FACTOR == 1, "")
    return _measured(fine, random)


def coarser(log, random):
    coarse = log[FACTOR - 1 :: FACTOR].copy()
    if "action" in log:
        done = log["action"].to_numpy()[: len(coarse) * FACTOR].reshape(-1, FACTOR)
        coarse["action"] = [" & ".join(filter(None, actions)) for actions in done]
    return coarse


def on_change(log, random, deadband=0.02):
    """A row is written for an action, a switching, or a quantity that has left its deadband."""
    kept = ((log["switch"].diff() != 0) | (log.get("action", "") != "")).to_numpy(copy=True)
    last, width = np.inf, deadband * np.ptp(log["exact"])
    for row, value in enumerate(log["quantity"]):
        if kept[row] or abs(value - last) > width:
            kept[row], last = True, value
    return log[kept]


def renamed(log, random):
    return log.rename(columns=TAGS)


def duplicated(log, random):
    return log.assign(**{tag: log[name] for name, tag in TAGS.items()})


def first_half(log, random):
    return split(log, 1 / 2)[0]


def second_half(log, random):
    return split(log, 1 / 2)[1]


CHANGES = [unchanged, correlated, gauge, sentinels, blanks, finer, coarser, on_change]
CHANGES += [renamed, duplicated, first_half, second_half]


def tasks():
    for world in NAMES:
        for seed in SEEDS:
            for change in CHANGES:
                name = f"robust/{world}-{seed}/{change.__name__}"
                yield Task(name, partial(changed, world, seed, change), is_aside(seed))


def changed(world, seed, change, line):
    """The switch is in the log, so only a system that holds the quantity counts."""
    random = np.random.default_rng([seed, 11])
    logs = [change(_measured(_run(world, seed, run), random), random) for run in (0, 1)]
    truths = {"balanced": [log["truth"] for log in logs]}
    seen = [log.drop(columns=["truth", "exact"]).rename(columns=NAMES[world]) for log in logs]
    score_states(line, seen, truths, {"balanced": [NAMES[world]["quantity"], TAGS["quantity"]]})


def _run(world, seed, run):
    """The true classes are the settings of the switch and of the tank's hidden valve."""
    if world == "tank":
        log, valve = worlds.tank(seed, run, noise=0)
    else:
        log, valve = worlds.thermostat(2 * seed + run, noise=0)[0], 0
        del log["static"]  # It changes in every row, so none could be left out.
    switch, exact = (log.pop(name) for name in NAMES[world].values())
    return pd.DataFrame(log | {"switch": switch, "exact": exact, "truth": switch + 2 * valve})


def _measured(log, random):
    noise = NOISE * np.ptp(log["exact"]) * random.normal(size=len(log))
    return log.assign(quantity=log["exact"] + noise)
