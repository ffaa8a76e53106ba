"""Public logs of real machines, each against the classes that an engineer sees in it."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.score import measures
from benchmarks.score.task import Task, is_aside, joint_modes, score_states, split

SKAB_FILES = 16
FRIDGE = {"off": (0, 40), "on": (60, np.inf)}
DISHWASHER = {"off": (0, 10), "pump": (50, 300), "heater": (1000, np.inf)}
WASHING_MACHINE = {"off": (0, 3), "motor": (30, 800), "heater": (1000, np.inf)}
"""Bands of power, in watts. Rows between them are not scored. Tumbling and spinning overlap."""
GEARS = (7.7, 14.1, 22.1, 31.0, 41.0)
"""The peaks of the car's speed per 1,000 rpm."""
GEAR_WIDTH = 0.06
"""A share of the ratio, which takes in each peak. The other rows, clutch down, are not scored."""


def tasks(data):
    public = data / "public"
    for number in range(SKAB_FILES):
        path = public / "skab" / f"valve1-{number}.csv.gz"
        yield Task(f"skab/{number}", partial(skab, path), is_aside(number))
    for name, bands, training, later, aside in [
        ("fridge", FRIDGE, "[12]", "[34]", False),
        ("dishwasher", DISHWASHER, "[1-6]", "[7-9]", False),
        ("washing-machine", WASHING_MACHINE, "1", "[23]", True),
    ]:
        yield Task(f"meter/{name}", partial(meter, public / name, bands, training, later), aside)
    yield Task("meter/another-fridge", partial(another_fridge, public / "fridge"), aside=True)
    yield Task("meter/battery", partial(battery, public / "battery"))
    yield Task("machine/car", partial(car, public / "car" / "drive.csv.gz"))
    yield Task("machine/solar", partial(solar, public / "solar"))
    yield Task("machine/highrack", partial(highrack, public / "highrack.csv"))


def skab(path, line):
    """Segmentation: learn from the whole file without its labels, and follow the same rows."""
    log = pd.read_csv(path, sep=";").drop(columns="changepoint")
    anomaly = log.pop("anomaly").to_numpy()
    [modes] = joint_modes(line.learn(log), log)
    line.scores["covering"] = measures.covering(modes, anomaly)
    line.scores["AMI"] = measures.ami(modes, anomaly)


def meter(folder, bands, training, later, line):
    _score_power(line, [_days(folder, f"day{days}.csv.gz") for days in (training, later)], bands)


def another_fridge(folder, line):
    _score_power(line, split(_days(folder, "another-fridge.csv.gz")), FRIDGE)


def battery(folder, line):
    logs = [pd.read_csv(folder / f"{part}.csv.gz") for part in ("train", "test")]
    labels = [log.pop("State") for log in logs]
    # The test's last row says only that the cycler stopped.
    score_states(line, logs, {"balanced": [label.mask(label == "S") for label in labels]})


def car(path, line):
    log = pd.read_csv(path)
    bands = {gear: (gear * (1 - GEAR_WIDTH), gear * (1 + GEAR_WIDTH)) for gear in GEARS}
    gear = _band(1000 * log["speed"] / log["rpm"], bands)
    score_states(line, split(log), {"gear": split(gear)})


def solar(folder, line):
    """The pump's relay is in the log, so this asks only that some machine keeps it."""
    layout = {"sep": "\t", "decimal": ",", "encoding": "cp1252", "index_col": False}
    logs = [_days(folder, f"201706{days}.csv.gz", **layout) for days in ("1[5-9]", "2[01]")]
    logs = [log.drop(columns=["Systemzeit", "Systemdatum"]) for log in logs]  # further clocks
    score_states(line, logs, {"pump": [log["Drehzahl Relais 1 [ %]"] > 0 for log in logs]})


def highrack(path, line):
    """A belt's code gives its way. A lift's says only that it runs, so its position gives the way.

    The codes are in the log, so only a system that holds the drive's position counts.
    """
    log, truths, holding = pd.read_csv(path), {}, {}
    for control, position in zip(log.filter(like="_Ctrl"), log.filter(like="_Weg"), strict=True):
        code, drive = log[control], position.split("_")[2]
        net = log[position].diff().groupby((code != code.shift()).cumsum()).transform("sum")
        way = code if "Axis" in control else np.sign(net).where(code != code.mode()[0], 0)
        truths[drive], holding[drive] = split(way), [position]
    score_states(line, split(log), truths, holding, actions="*_Ctrl")


def _days(folder, pattern, **layout):
    """Several files as one log, with an episode for each."""
    paths = sorted(folder.glob(pattern))
    days = [pd.read_csv(path, **layout).assign(episode=n) for n, path in enumerate(paths)]
    return pd.concat(days, ignore_index=True)


def _band(values, bands):
    """The number of each value's band, or NaN."""
    return np.select([values.between(*band) for band in bands.values()], range(len(bands)), np.nan)


def _score_power(line, logs, bands):
    score_states(line, logs, {"balanced": [_band(log["power"], bands) for log in logs]})
