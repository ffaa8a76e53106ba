"""The monitor: each kind of fault, what is no fault, blocks of any size, and live feeds."""

import gc
import json
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import qmodel
from qmodel.model.model import BY_FLOW
from qmodel.model.storage import save_model
from qmodel.views.surprises import check_json, check_text

START = "2025-02-03"


def plant(seed, rows=3000, step=60, drain=0.1, top=8, start=START):
    """A pump that keeps a tank between two levels, with the sensors that stand around it."""
    random, level, on, states = np.random.default_rng(seed), 5.0, 0, []
    for _ in range(rows):
        on = 1 if level < 2 else 0 if level > top else on
        states.append((on, level))
        level += (0.2 if on else -drain) * random.uniform(0.95, 1.05) * step / 60
    pump, level = np.array(states).T
    demand = random.normal(0, 1, rows)
    return pd.DataFrame(
        {
            "time": pd.date_range(start, periods=rows, freq=f"{step}s").astype(str),
            "pump": pump,
            "level": level + random.normal(0, 0.01, rows),
            "bearing": random.normal(40, 0.5, rows),
            "inlet": 30 + 3 * demand + random.normal(0, 0.1, rows),
            "outlet": 20 + 2 * demand + random.normal(0, 0.1, rows),
            "meter": 1000 * seed + np.cumsum(random.uniform(1, 2, rows)) * step / 60,
            "version": 1.5,
            "program": "auto",
        }
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("plant") / "model.json"
    save_model(qmodel.learn(plant(0)), path)
    return qmodel.load(path)


def changed(log, name, change, start=1000, stop=1100):
    log.loc[start : stop - 1, name] = change(log[name][start:stop])
    return log


FAULTS = {
    "out of range": ("bearing", lambda x: x + 200),
    "drifting": ("bearing", lambda x: x + 1),
    "broken relation": ("outlet", lambda x: x + 1),
    "frozen": ("bearing", lambda x: x.iloc[0]),
    "no values": ("level", lambda x: np.nan),
    "changed constant": ("version", lambda x: 1.6),
    "new category": ("program", lambda x: "FAULT"),
    "too fast": ("meter", lambda x: x + np.arange(len(x)) * 3),
}


@pytest.mark.parametrize("kind", FAULTS)
def test_a_fault_is_one_report_that_ends(model, kind):
    checked = qmodel.check(model, changed(plant(1), *FAULTS[kind]))
    [surprise] = check_json(checked)["surprises"]
    assert kind in [alarm["kind"] for alarm in surprise["alarms"]]
    assert FAULTS[kind][0] in surprise["text"] and 1000 < surprise["row"] < 1030
    on = checked.columns()["alarm"]
    assert on[1030:1100].all() and not on[:1000].any() and not on[1150:].any()


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        ("too fast", {"drain": 1}),
        ("too slow", {"drain": 0.03}),
        ("too long", {"drain": 0.03}),
        ("too short", {"top": 4}),
        ("no switch", {"top": 9.5}),
    ],
)
def test_a_machine_that_runs_otherwise(model, kind, fault):
    checked = qmodel.check(model, plant(1, **fault))
    assert kind in {alarm.kind for alarm in checked.alarms}
    assert len(checked.surprises) == 1


def test_a_fault_hides_no_other(model):
    log = changed(changed(plant(1), *FAULTS["out of range"]), *FAULTS["frozen"], 1400, 1500)
    log = changed(log, *FAULTS["new category"], 1050, 1060)
    found = [surprise.alarm.variable for surprise in qmodel.check(model, log).surprises]
    assert found == ["bearing", "program", "bearing"]


def summer(log):
    hour = pd.to_timedelta((log["time"] >= "2025-03-30 02").astype(int), "h")
    return log.assign(time=(pd.to_datetime(log["time"]) + hour).astype(str))


HEALTHY = {
    "another day": lambda: plant(2),
    "fewer decimals": lambda: plant(2).round(1),
    "finer rows": lambda: plant(2, step=12),
    "coarser rows": lambda: plant(2, 9000)[::5],
    "summer time": lambda: summer(plant(2, start="2025-03-29")),
    "a few blanks": lambda: changed(plant(2), "level", lambda x: np.nan, 500, 503),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_what_is_no_fault(model, name):
    assert check_text(qmodel.check(model, HEALTHY[name]())).startswith("No surprise")


def test_a_gap_is_told_as_one_and_lengthens_no_limit():
    def gapped(seed, rows):
        return plant(seed).drop(range(1000, 1000 + rows))

    model = qmodel.learn(gapped(0, 600))
    assert not qmodel.check(model, gapped(0, 600)).surprises
    [alarm] = qmodel.check(model, gapped(1, 299)).alarms
    assert (alarm.kind, alarm.seen, alarm.row) == ("no rows", "no rows for 5 h", 1000)
    assert "too long" in {alarm.kind for alarm in qmodel.check(model, plant(1, drain=0.03)).alarms}


def test_every_column_is_watched_or_named(model):
    checked = qmodel.check(model, plant(1).drop(columns="bearing").assign(noise=0.5))
    assert checked.unwatched == {"bearing": "not in this log", "noise": "not in the model"}
    assert "Unwatched (not in the model): noise." in check_text(checked)
    noise = qmodel.learn({"a": np.random.default_rng(0).normal(size=500)})
    with pytest.raises(qmodel.QModelError, match="no column in common"):
        qmodel.check(noise, plant(1))


def test_what_has_changed(model):
    assert not qmodel.check(model, plant(1)).changes
    changes = qmodel.check(model, plant(1, drain=0.088)).changes
    found = {c.kind: c.seen / c.learned for c in changes if "falling" in c.state.label}
    assert found["duration"] == pytest.approx(1 / 0.88, abs=0.02)
    assert found["rate"] == pytest.approx(0.88, abs=0.02)


def cases(courses):
    steps = [(number, step) for number, course in enumerate(courses) for step in course.split()]
    return pd.DataFrame(steps, columns=["episode", "step"])


@pytest.mark.parametrize(
    ("kind", "course"),
    [
        ("unlikely start", "check pay ship"),
        ("unlikely transition", "order pay ship"),
        ("unlikely transition", "order check pay check pay ship"),
        ("unfinished", "order check pay"),
    ],
)
@pytest.mark.parametrize("after", [0, 3])
def test_a_wrong_course_in_a_log_of_events(kind, course, after):
    good = ["order check pay ship", "order check refuse"]
    model = qmodel.learn(cases(good * 60))
    checked = qmodel.check(model, cases([*good, course, *good * after]))
    assert [surprise.alarm.kind for surprise in checked.surprises] == [kind]


def troubled(step=60):
    log = plant(3, 1500, step, top=9).round(2).drop(range(1300, 1400)).reset_index(drop=True)
    for place, fault in enumerate(FAULTS.values()):
        log = changed(log, *fault, 100 + 140 * place, 160 + 140 * place)
    return log


def told(alarms):
    return [(a.kind, a.variable, a.began, a.row, a.ended, a.report, a.date) for a in alarms]


@pytest.mark.parametrize("step", [60, 20])
@pytest.mark.parametrize("size", [1, 7, 400])
def test_blocks_of_any_size_give_the_same_alarms(model, size, step):
    trace, monitor, alarms, on = qmodel.read(troubled(step)), qmodel.Monitor(model), [], []
    for start in range(0, len(trace), size):
        alarms += monitor.follow(trace.rows(start, start + size))
        on.append(bool(monitor.active))
    checked = qmodel.check(model, trace)
    assert len({alarm.kind for alarm in alarms}) > 7 and told(alarms) == told(checked.alarms)
    assert on[:-1] == list(checked.columns()["alarm"][size - 1 :: size] > 0)[: len(on) - 1]


@pytest.mark.parametrize("batch", [1, 64])
def test_rows_and_frames_give_them_too(model, batch):
    log, by_row, by_frame = troubled(), qmodel.Monitor(model, batch), qmodel.Monitor(model)
    rows = [(datetime.fromisoformat(row.pop("time")), row) for row in log.to_dict("records")]
    singly = [alarm for time, row in rows for alarm in by_row.see(row, time=time)] + by_row.close()
    framed = [alarm for part in (log[:777], log[777:]) for alarm in by_frame.follow(part)]
    assert told(singly) == told(framed) == told(qmodel.check(model, log).alarms)


def test_a_missing_category_is_the_same_in_a_row_as_in_a_block():
    steps = np.tile(np.repeat(["fill", "heat", "drain"], 10), 40)
    model, blank = qmodel.learn({"step": steps}), np.arange(len(steps)) % 7 == 3
    trace, tracker = qmodel.read({"step": np.where(blank, "", steps)}), qmodel.Tracker(model)
    chances = [
        tracker.see({"step": np.nan if b else s})["step"] for s, b in zip(steps, blank, strict=True)
    ]
    assert chances == pytest.approx(qmodel.check(model, trace).track.probability)


def test_its_memory_does_not_grow(model):
    trace, monitor, sizes = qmodel.read(troubled()), qmodel.Monitor(model), []
    for turn in range(60):
        monitor.follow(trace, first=True)
        if turn in (29, 59):
            gc.collect()
            sizes.append(sys.getallocatedblocks())
    assert sizes[1] - sizes[0] < 500


def test_a_feed_that_falls_silent_is_told_once(model):
    monitor, log = qmodel.Monitor(model), plant(1)
    assert not monitor.follow(log[:100]) + monitor.wait(300)
    assert [alarm.kind for alarm in monitor.wait(700) + monitor.wait(800)] == ["no rows"]
    assert monitor.active and not monitor.follow(log[200:300]) and not monitor.active


def test_the_tracker_tells_states_that_differ_only_in_their_flows():
    def log(seed):
        random = np.random.default_rng(seed)
        fast = np.repeat(np.arange(60) % 2, random.integers(40, 90, 60))
        return {"x": np.cumsum(np.where(fast, 1.0, 0.5)) + random.normal(0, 0.05, len(fast))}, fast

    model, (fresh, fast) = qmodel.learn(log(0)[0]), log(1)
    [system], tracker = model.systems, qmodel.Tracker(model)
    states = qmodel.check(model, fresh).track.states[system.name]
    told = np.array([state.hidden[BY_FLOW] for state in system.states])[states]
    assert abs(np.corrcoef(told, fast)[0, 1]) > 0.9
    for value, state in zip(fresh["x"][:300], states, strict=False):
        tracker.see({"x": value})
        assert tracker.beliefs[system.name].argmax() == state


def test_a_format_1_model_is_checked_by_its_states():
    stored = Path(__file__).parent / "stored" / "format-1"
    log = pd.read_csv(stored / "trace.csv")
    log.loc[len(log) // 2 :, "water.count"] = 0
    assert qmodel.check(stored, log).surprises[0].alarm.row >= len(log) // 2


@pytest.mark.parametrize("source", ["-", "log.csv"])
def test_an_open_feed_gives_the_surprises_of_the_file(model, tmp_path, source):
    save_model(model, tmp_path / "model.json")
    lines = troubled().to_csv(index=False).encode().splitlines(keepends=True)
    (path := tmp_path / "log.csv").write_bytes(b"".join(lines))
    expected = check_json(qmodel.check(model, path))["surprises"]
    path.write_bytes(b"")
    line = [sys.executable, "-m", "qmodel", "check", "model.json", source, "--follow", "--json"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(line, cwd=tmp_path, **pipes) as child, path.open("ab") as file:
        feed, sent = child.stdin if source == "-" else file, 0
        try:
            for surprise in expected:  # Each is printed with no row after its own.
                feed.write(b"".join(lines[sent : (sent := surprise["row"] + 1)]))
                feed.flush()
                found = json.loads(child.stdout.readline())
                assert found == {key: surprise[key] for key in found} | {"file": found["file"]}
            child.stdin.close()
            assert source != "-" or child.wait() == 1
        finally:
            child.kill()
    assert len(expected) > 5 and expected[-1]["date"].startswith("2025-02-0")


@pytest.mark.parametrize(
    ("cells", "date"),
    [
        (["28/01/14 22", "28/01/14 23"], "2014-01-28 23:00:00"),
        (["2024-03-31 01:59:00+01:00", "2024-03-31 03:00:00+02:00"], "2024-03-31 03:00:00"),
        (["01/06/2025 09:00", "01/06/2025 10:00"], "10:00:00"),
        (["9:59", "10:0"], "10:00:00"),
        (["1700000000000", "1700000000250"], "2023-11-14 22:13:20.250"),
        (["20240331235955", "20240401000005"], "2024-04-01 00:00:05"),
        (["1.5", "2.5"], None),
    ],
)
def test_an_alarm_has_the_logs_own_date_and_file(tmp_path, cells, date):
    model = qmodel.learn({"time": np.arange(50) * 3600, "x": np.ones(50)})
    (path := tmp_path / "today.csv").write_text(f"time,x\n{cells[0]},1\n{cells[1]},2\n")
    [alarm] = qmodel.check(model, [{"time": [0], "x": [1]}, path]).alarms
    assert (alarm.date, alarm.file) == (date, str(path))


def gauged_twice(seed, overrun=False):
    random, level, on, rows = np.random.default_rng(seed), 50.0, 0, []
    for row in range(3000):
        on = 1 if level < 20 else 0 if level > 80 and not (overrun and 1500 < row < 1700) else on
        rows.append((row, on, level + random.normal(0, 0.2), level / 2 + random.normal(0, 0.1)))
        level = min(level + (1.5 if on else -0.8), 100)
    return pd.DataFrame(rows, columns=["time", "pump", "level", "pressure"])


def test_quantities_do_not_outvote_a_switch():
    model = qmodel.learn(gauged_twice(1))
    coarse = qmodel.check(model, gauged_twice(5)[::3])
    assert not coarse.surprises and not coarse.changes
    [surprise] = qmodel.check(model, gauged_twice(4, overrun=True)).surprises
    assert surprise.alarm.kind == "no switch"


def oven(seed):
    random, heat, rows = np.random.default_rng(seed), 25.0, []
    for on in np.repeat(np.arange(30) % 2, random.integers(60, 140, 30)):
        heat += (25 + 35 * on - heat) / 20
        rows.append((on, round(heat + random.normal(0, 0.2), 1)))
    log = pd.DataFrame(rows, columns=["burner", "heat"])
    log["gas"] = 50 + np.cumsum(log["burner"] * random.normal(0.2, 0.006, len(log))).round(2)
    return log


def test_rounding_that_hides_trends_is_not_blamed_on_the_states():
    log = oven(5).round()
    checked = qmodel.check(qmodel.learn(oven(1)), log[log["burner"].argmax() :])
    assert not checked.surprises and not checked.changes


def washer(seed):
    random, amps = np.random.default_rng(seed), {"idle": 0.2, "fill": 1, "wash": 5, "spin": 9}
    phase = np.repeat(list(amps) * 25, random.integers(15, 30, 100))
    read = np.round([amps[each] for each in phase] + random.normal(0, 0.05, len(phase)), 2)
    return pd.DataFrame({"phase": phase, "amps": read})


@pytest.mark.parametrize("row", [0, 5])
def test_a_reading_in_the_tail_of_a_levels_noise_is_no_alarm(row):
    log = washer(2)
    log.loc[log.index[log["phase"] == "spin"][row], "amps"] = 8.77
    assert not qmodel.check(qmodel.learn(washer(1)), log).surprises


def test_a_level_that_is_off_is_set_against_the_nearest():
    log = washer(2)[["amps"]]
    log["amps"] += 2 * (log["amps"] > 8)
    alarms = qmodel.check(qmodel.learn(washer(1)[["amps"]]), log).alarms
    assert {round(float(a.expected)) for a in alarms if a.kind == "drifting"} == {9}


def orders(first, twice=None):
    steps = ["opened", "repaired", "tested", "closed"]
    rows = [
        (f"order {case}", step)
        for case in range(first, first + 100)
        for step in sorted(steps + ["tested"] * (case == twice), key=steps.index)
    ]
    return pd.DataFrame(rows, columns=["case", "step"])


def test_a_repeated_event_is_an_extra_step():
    model = qmodel.learn(orders(0), episode="case")
    [surprise] = qmodel.check(model, orders(100, twice=150)).surprises
    assert surprise.alarm.row == 203 and "twice" in surprise.alarm.text


def test_ids_make_no_states_and_new_ones_no_alarm():
    model = qmodel.learn(orders(0))
    assert "case" in model.left_out and not qmodel.check(model, orders(100)).surprises
