"""Whether the arrows say at what levels a switch goes on and off.

Each figure is the worse of the two thresholds' errors, as a share of the gap between the true ones.
"""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.score import measures
from benchmarks.score.task import SEEDS, Task, follow, is_aside

PUMPS = {"PU2": "L_T1", "PU4": "L_T3", "PU7": "L_T4", "PU8": "L_T5", "PU10": "L_T7"}
"""BATADAL's pumps and their tanks. Each of the others starts fewer than ten times in the year."""


def tasks(data):
    for lag in ("prompt", "sensor-lag", "actuator-lag"):
        for seed in SEEDS:
            name = f"thresholds/thermostat/{lag}-{seed}"
            yield Task(name, partial(thermostat, lag, seed), is_aside(seed))
    path = data / "public" / "batadal" / "healthy-year.csv.gz"
    yield Task("thresholds/batadal", partial(batadal, path))


def thermostat(lag, seed, line, rows=15_000):
    """The log has the temperature that the controller reads. A lag makes it overshoot."""
    random = np.random.default_rng([seed, 10])
    low, gap, pace = random.uniform([16, 1.5, 0.002], [21, 4, 0.005])
    # A lag overshoots by a fifth of the gap or so, so that the extremes are no answer.
    sensing, heating = (
        20 * pace / gap if lag == one else 1 for one in ("sensor-lag", "actuator-lag")
    )
    heater, heat, room, sensed, log = 0, 0.0, low, low, []
    for drift, error in random.normal(0, [0.005, 0.03], (rows, 2)).tolist():
        heater = 1 if sensed < low else 0 if sensed > low + gap else heater
        heat += heating * (heater - heat)
        room += pace * (25 * heat + 8 - room) + drift
        sensed += sensing * (room - sensed)
        log.append((len(log), heater, sensed + error))
    log = pd.DataFrame(log, columns=["time", "heater", "temperature"])
    _score(line, log, {"heater": ("heater", "temperature", low, low + gap)})


def batadal(path, line):
    """A pump starts at the lowest level seen with it off, and stops at the highest with it on."""
    log, loops = pd.read_csv(path).drop(columns="ATT_FLAG"), {}
    log["DATETIME"] = pd.to_datetime(log["DATETIME"], format="%d/%m/%y %H")
    for pump, tank in PUMPS.items():
        on = log[f"S_{pump}"] == 1
        loops[pump] = f"S_{pump}", tank, log[tank][~on].min(), log[tank][on].max()
    _score(line, log, loops)


def threshold(model, states, on, variable, starting: bool) -> float:
    """The bound on `variable` that most switchings pass, in the system whose arrows bound most.

    A switch starts under an upper bound, and stops over a lower one. NaN if the arrows that have
    such a bound stand for less than half of the switchings.
    """

    def bounds(system):
        is_on = measures.commonest(states[system.name], on)
        for arrow in system.transitions:
            # A state between two rows is in none, and may stand on either side of the switching.
            ends = is_on.get(str(arrow.source)), is_on.get(str(arrow.target))
            if ends in [(not starting, starting), (not starting, None), (None, starting)]:
                regions = [test.region for test in arrow.when if str(test.variable) == variable]
                sides = [region.high if starting else region.low for region in regions]
                yield from [side for side in sides if np.isfinite(side)][:1] * arrow.count

    found = max((list(bounds(system)) for system in model.systems), key=len, default=[])
    switchings = np.sum((on[1:] == starting) & (on[:-1] != starting))
    return float(np.median(found)) if found and len(found) >= switchings / 2 else np.nan


def _score(line, log, loops):
    line.scores = dict.fromkeys(loops, np.nan)
    model = line.learn(log)
    states = follow(model, log)
    for name, (switch, variable, low, high) in loops.items():
        on = log[switch].to_numpy() == 1
        start, stop = (threshold(model, states, on, variable, way) for way in (True, False))
        line.scores[name] = np.max(np.abs([start - low, stop - high])) / (high - low)
        found = f"{start:.2f} to {stop:.2f}".replace("nan", "?")
        line.notes.append(f"{name} {found} for {low:.2f} to {high:.2f}")
