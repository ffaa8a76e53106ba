"""Faults to plant in real logs. Each gives the faulty log, and the fault's first and last row."""

import numpy as np
import pandas as pd

COLLECTOR, STORE = "Temperatur Sensor 1 [ °C]", "Temperatur Sensor 2 [ °C]"
PUMP = "Drehzahl Relais 1 [ %]"


def plant(name, log, random):
    return {"battery": battery, "solar": solar, "permits": permits}.get(name, meter)(log, random)


def meter(log, random):
    high = log["power"] > min(log["power"].max() / 2, 1000 if log["power"].max() > 1000 else 60)
    start, stop = _visit(high, random)
    middle = (start + stop) // 2
    rows = stop - start
    yield "five times the power", _changed(log, "power", start, stop, lambda x: 5 * x)
    yield "drift", _changed(log, "power", start, stop, lambda x: x * np.linspace(1, 1.6, len(x)))
    yield "too long", _replayed(log, start, stop, np.resize(np.arange(start + 5, stop), 4 * rows))
    yield "too short", _replayed(log, start, stop, np.arange(start, start + rows // 4))
    yield "frozen", _changed(log, "power", middle, middle + 600, lambda x: x.iloc[0])
    yield from _outages(log, "power", middle, 200)


def battery(log, random):
    start, stop = _visit(log["Amps"] > 1, random)
    middle, rows = (start + stop) // 2, stop - start
    yield "out of range", _changed(log, "Volts", middle, middle + 3, lambda x: x + 1.5)
    yield "weak current", _changed(log, "Amps", middle, stop, lambda x: 0.9 * x)
    yield "too fast", _retimed(log, start, stop, 1 / 3)
    yield "too slow", _retimed(log, start, stop, 3)
    yield "frozen", _changed(log, "Volts", middle, stop, lambda x: x.iloc[0])
    more, _, end = _replayed(log, stop - 1, stop, np.arange(stop - rows // 5, stop))
    past = _changed(more, "Volts", stop - 1, end, lambda x: x - x.iloc[0] + x.iloc[-1])
    yield "no switch", past
    yield "missing step", _replayed(log, *_visit(log["Amps"] == 0, random), np.arange(0))
    yield from _outages(log, "Amps", middle, 100)


def solar(log, random):
    start, stop = _visit(log[PUMP] > 0, random)
    middle = random.integers(start, (start + stop) // 2)
    yield "out of range", _changed(log, STORE, middle, middle + 30, lambda x: x + 90)
    yield "offset", _changed(log, STORE, middle, middle + 120, lambda x: x + 10)
    yield "drift", _changed(log, STORE, middle, middle + 60, lambda x: x + np.arange(len(x)) / 2)
    yield "frozen", _changed(log, COLLECTOR, middle, middle + 240, lambda x: x.iloc[0])
    yield "dead pump", _changed(log, PUMP, start, stop, lambda x: 0)
    yield "error mask", _changed(log, "Fehlermaske", middle, middle + 5, lambda x: 4)
    yield from _outages(log, COLLECTOR, middle, 60)


def permits(log, random):
    """In a case of the commonest course."""
    courses = log.groupby("case", sort=False)["activity"].transform("|".join)
    starts = np.flatnonzero((courses == courses.mode()[0]) & (log["case"] != log["case"].shift()))
    start = random.choice(starts[:-1])
    rows = np.flatnonzero(log["case"] == log["case"][start])
    for fault, order in {
        "missing step": np.delete(rows, 1),
        "extra step": np.insert(rows, 3, start),
        "wrong order": rows[[0, 2, 1, *range(3, len(rows))]],
        "missing start": rows[1:],
        "unfinished": rows[:2],
    }.items():
        case = log.iloc[order].assign(timestamp=np.sort(log["timestamp"].iloc[order]))
        faulty = pd.concat([log[:start], case, log[rows[-1] + 1 :]], ignore_index=True)
        yield fault, (faulty, start, start + len(order))
    yield "new category", _changed(log, "activity", start + 2, start + 3, lambda x: "T99 Bribe")


def _outages(log, name, start, rows):
    yield "empty", _changed(log, name, start, start + rows, lambda x: np.nan)
    yield "no rows", (log.drop(log.index[start : start + rows]), start, start)


def _visit(holds, random):
    """One of the longer runs of rows where it holds, away from the log's ends."""
    spans = np.flatnonzero(np.diff(holds, prepend=False, append=False)).reshape(-1, 2)
    spans = spans[(spans[:, 0] > 0) & (spans[:, 1] < len(holds))]
    return random.choice(spans[np.diff(spans)[:, 0] >= np.diff(spans).max() / 2]).tolist()


def _changed(log, name, start, stop, change):
    log = log.astype({name: float}) if log[name].dtype.kind == "i" else log.copy()
    log.loc[start : stop - 1, name] = change(log[name][start:stop])
    return log, start, stop


def _replayed(log, start, stop, rows):
    """With these rows, each after its own wait, in place of those from start to stop."""
    order = np.concatenate([np.arange(start), rows, np.arange(stop, len(log))])
    return _timed(log.iloc[order], _waits(log)[order]), start, start + len(rows)


def _retimed(log, start, stop, factor):
    waits = _waits(log)
    waits[start:stop] *= factor
    return _timed(log, waits), start, stop


def _waits(log):
    time = log["time"]
    if time.dtype.kind != "f":
        time = (pd.to_datetime(time) - pd.to_datetime(time[0])).dt.total_seconds()
    return np.diff(time, prepend=time[0])


def _timed(log, waits):
    return log.assign(time=np.cumsum(waits)).reset_index(drop=True)
