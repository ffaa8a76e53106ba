"""Alarms: on labelled attacks and faults, on faults planted in real logs, and on healthy days."""

from functools import cache, partial

import numpy as np
import pandas as pd

import qmodel
from benchmarks.score import faults
from benchmarks.score.public import SKAB_FILES
from benchmarks.score.task import SEEDS, Task, is_aside

SKAB_TRAINING = 400
SOLAR = {"sep": "\t", "decimal": ",", "encoding": "cp1252", "index_col": False}
LOGS = {
    "fridge": ("fridge/day[12].csv.gz", ["day3", "day4"], {}),
    "dishwasher": ("dishwasher/day[1-6].csv.gz", ["day7", "day8", "day9"], {}),
    "battery": ("battery/train.csv.gz", ["test"], {"ignore": "State"}),
    "solar": ("solar/2017061[5-8].csv.gz", ["20170619", "20170620", "20170621"], {}),
    "permits": ("permits/train.csv.gz", ["test"], {"episode": "case"}),
}
"""The logs to learn from, the healthy ones to check, and how to read them."""
ATTACK_HOURS = 60
GRACE = 0.01
"""The share of a log, after a planted fault, in which its alarm may still come."""


def tasks(data):
    public = data / "public"
    yield Task("alarms/batadal/attacks", partial(attacks, public / "batadal"), aside=True)
    yield Task("alarms/batadal/planted", partial(planted_attacks, public / "batadal"))
    for number in range(SKAB_FILES):
        path = public / "skab" / f"valve1-{number}.csv.gz"
        yield Task(f"alarms/skab/{number}", partial(skab, path), is_aside(number))
    for name, (_, days, _) in LOGS.items():
        for day in days:
            aside = len(days) > 1 and day == days[-1]
            yield Task(f"alarms/healthy/{name}/{day}", partial(healthy, public, name, day), aside)
        for seed in SEEDS:
            work = partial(planted, public, name, seed)
            yield Task(f"alarms/planted/{name}/{seed}", work, is_aside(seed))


def attacks(folder, line):
    """The competition's files as they are."""
    model = line.learn(folder / "healthy-year.csv.gz", ignore="ATT_FLAG")
    attacked = pd.read_csv(folder / "attacks.csv.gz")["ATT_FLAG"].to_numpy() == 1
    _score_attacks(line, qmodel.check(model, folder / "attacks.csv.gz"), attacked)


def planted_attacks(folder, line):
    """The healthy year's last third, rounded, with sensors replayed, offset and scaled."""
    log = pd.read_csv(folder / "healthy-year.csv.gz").drop(columns="ATT_FLAG")
    training, later = log[:6000], log[6000:].round(2).reset_index(drop=True)
    attacked, clean = np.zeros(len(later), bool), later.copy()
    changes = [(f"L_T{tank}", lambda x: x.shift(100)) for tank in (1, 3, 7)]
    changes += [("L_T2", lambda x: x - 1), ("L_T4", lambda x: x + 0.7)]
    changes += [(name, lambda x: 0.9 * x) for name in ("F_PU7", "F_PU1")]
    for number, (name, change) in enumerate(changes, 1):
        rows = later.index[350 * number :][:ATTACK_HOURS]
        later.loc[rows, name], attacked[rows] = change(clean[name])[rows].round(2), True
    _score_attacks(line, qmodel.check(line.learn(training), later), attacked)


def _score_attacks(line, checked, attacked):
    """A false event is a run of alarm rows that touches no attack."""
    on = checked.columns()["alarm"] > 0
    spans = _spans(attacked)
    delays = [on[a:b].argmax() / (b - a) if on[a:b].any() else 1 for a, b in spans]
    rates = on[attacked].mean(), 1 - on[~attacked].mean()
    line.scores["S"] = (1 - np.mean(delays) + np.mean(rates)) / 2
    line.scores["found"] = sum(on[a:b].any() for a, b in spans) / len(spans)
    line.scores["false events"] = sum(not attacked[a:b].any() for a, b in _spans(on))
    line.notes.append(f"delay {np.mean(delays):.3f}, TPR {rates[0]:.3f}, TNR {rates[1]:.3f}")
    line.notes.append(f"{len(checked.surprises)} surprises")


def _spans(mask):
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()


def skab(path, line):
    log = pd.read_csv(path, sep=";").drop(columns="changepoint")
    faulty = log.pop("anomaly").to_numpy()[SKAB_TRAINING:] > 0
    on = qmodel.check(line.learn(log[:SKAB_TRAINING]), log[SKAB_TRAINING:]).columns()["alarm"] > 0
    counts = on & faulty, on & ~faulty, ~on & faulty, ~on & ~faulty
    line.scores |= {n: int(c.sum()) for n, c in zip(("TP", "FP", "FN", "TN"), counts, strict=True)}


@cache
def _model(public, name):
    pattern, _, reading = LOGS[name]
    return qmodel.learn(sorted(public.glob(pattern)), **reading)


def healthy(public, name, day, line):
    checked = qmodel.check(_model(public, name), public / name / f"{day}.csv.gz")
    line.scores["surprises"] = len(checked.surprises)
    line.notes += [f"{each.alarm.kind}: {each.alarm.variable}" for each in checked.surprises[:5]]


def planted(public, name, seed, line):
    """A fault is found if an alarm becomes sure during it, where the healthy log has none."""
    model, days = _model(public, name), LOGS[name][1]
    path = public / name / f"{days[-1] if is_aside(seed) else days[0]}.csv.gz"
    log = pd.read_csv(path, **SOLAR if name == "solar" else {})
    known = {(alarm.kind, alarm.time) for alarm in qmodel.check(model, log).alarms}
    found = {}
    for fault, (faulty, start, stop) in faults.plant(name, log, np.random.default_rng(seed)):
        alarms = [a for a in qmodel.check(model, faulty).alarms if (a.kind, a.time) not in known]
        found[fault] = any(start <= alarm.row <= stop + GRACE * len(log) for alarm in alarms)
    line.scores |= {"found": sum(found.values()), "planted": len(found)}
    line.notes += [f"missed {fault}" for fault, hit in found.items() if not hit]
