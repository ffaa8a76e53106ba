"""A model reads a new log as its own log was read."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import qmodel


def tank(rate=0.5, rows=1200):
    pressed = np.arange(rows) % 150 == 20
    pump, level = np.cumsum(pressed) % 2, [0.0]
    for on in pump[1:]:
        level.append(min(max(level[-1] + (rate if on else -0.5), 0), 10))
    done = np.where(pressed, "switch", "")
    return pd.DataFrame({"time": np.arange(rows) / 4, "action": done, "pump": pump, "level": level})


def saved(log, name="log.csv", **how):
    log.to_csv(name, index=False, **how)
    return name


def assert_same(one, other):
    for name in ("time", "first", "variables", "categories", "actions", "controls"):
        np.testing.assert_equal(getattr(one, name), getattr(other, name))


def dated(start, pattern):
    return [(start + timedelta(minutes=5 * row)).strftime(pattern) for row in range(len(LOG))]


LOG = tank()
FAULTY = LOG.level.astype(object).mask(LOG.index == 500, "ERR")
WAYS = {
    "time-unit": (LOG.assign(time=LOG.time / 60), {}, {"time_unit": "min"}),
    "a wrong unit": (LOG.rename(columns={"time": "time (s)"}), {}, {"time_unit": "ms"}),
    "time": (LOG.rename(columns={"time": "tau"}), {}, {"time": "tau"}),
    "actions": (LOG.rename(columns={"action": "command"}), {}, {"actions": "comm*"}),
    "controls": (LOG.drop(columns="action"), {}, {"actions": ["pump"]}),
    "episode": (LOG.assign(batch=LOG.index // 600), {}, {"episode": "batch"}),
    "ignore": (LOG.assign(spare=FAULTY), {}, {"ignore": "spare"}),
    "only": (LOG.assign(spare=FAULTY), {}, {"only": "pump,level"}),
    "missing": (LOG.assign(level=FAULTY), {}, {"missing": "ERR"}),
    "sort": (LOG.sample(frac=1, random_state=0), {}, {"sort": True}),
    "separator": (LOG, {"sep": "~"}, {"separator": "~"}),
    "header": (LOG.rename(columns={"pump": "7", "level": "8"})[["7", "8"]], {}, {"header": 1}),
    "decimal": (LOG.assign(level=[f"{x + 1:.3f}" for x in LOG.level]), {}, {"decimal": "comma"}),
    "encoding": (
        LOG.rename(columns={"level": "уровень"}),
        {"encoding": "cp1251"},
        {"encoding": "cp1251"},
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_an_option_is_given_once(way, command):
    log, how, options = WAYS[way]
    path = saved(log, **how)
    model = qmodel.learn(path, "model", **options)
    assert qmodel.load("model") == model
    checked, trace = qmodel.check("model", path), qmodel.read(path, **options)
    assert_same(checked.trace, model.extend(trace))
    assert not checked.surprises


@pytest.mark.parametrize("way", sorted(WAYS.keys() - {"header", "time-unit", "a wrong unit"}))
def test_a_log_that_needs_no_option_is_not_harmed_by_the_models(way, command):
    log, how, options = WAYS[way]
    model = qmodel.learn(saved(log, **how), **options)
    clean = LOG.rename(columns={"level": "уровень"}) if way == "encoding" else LOG
    trace = qmodel.check(model, saved(clean)).trace
    np.testing.assert_equal(trace.time, LOG.time.to_numpy())
    np.testing.assert_equal(trace.variables[clean.columns[-1]], LOG.level.to_numpy())


def test_minutes_stay_minutes_unless_the_user_or_the_log_says_otherwise(command):
    slow = tank(rate=0.1)
    command("learn", saved(LOG.assign(time=LOG.time / 60)), "--time-unit", "min")
    status, out, _ = command("check", "out/log", saved(slow.assign(time=slow.time / 60)))
    assert status == 1 and "too long" in out
    assert " in s" in command("check", "out/log", saved(LOG), "--time-unit", "s").err
    assert " in s" in command("check", "out/log", saved(LOG), "--time-unit", "").err
    stated = LOG.rename(columns={"time": "time (s)"})
    assert qmodel.check("out/log", stated).trace.step == 0.25


def test_plan_and_export_read_their_start_likewise(command):
    log = LOG.rename(columns={"action": "command"}).assign(level=FAULTY)
    command("learn", saved(log), "--actions", "command", "--missing", "ERR")
    start = "--goal", "level = 0", "--from", saved(log[:700], "now.csv")
    assert "switch" in command("plan", "out/log", *start).out
    assert command("export", "out/log", "--pddl", "pddl", *start).status == 0


def test_another_unit_is_refused_by_name(command, refused):
    command("learn", saved(LOG.rename(columns={"level": "level (m)"})))
    feet = saved(LOG.rename(columns={"level": "level [ft]"}), "feet.csv")
    start = "--goal", "level = 0", "--from", feet
    for use in ("check", feet), ("plan", *start), ("export", "--pddl", "pddl", *start):
        assert "'level' is in 'ft' in this log, and in 'm'" in refused(use[0], "out/log", *use[1:])
    with pytest.raises(qmodel.QModelError, match="'ft'"):
        qmodel.check("out/log", qmodel.read(feet))
    assert command("check", "out/log", saved(LOG)).status == 0


def test_seconds_are_never_compared_with_steps():
    unclocked = LOG.drop(columns="time")
    assert not qmodel.check(qmodel.learn(unclocked), LOG.assign(time=LOG.time * 60)).surprises
    with pytest.raises(qmodel.QModelError, match="no time column"):
        qmodel.check(qmodel.learn(LOG), unclocked)


def test_the_order_of_dates_is_kept_for_a_log_that_leaves_it_open():
    model = qmodel.learn(LOG.assign(time=dated(datetime(2024, 3, 20), "%d/%m/%Y %H:%M")))
    for start, pattern in (datetime(2024, 4, 2), "%d/%m"), (datetime(2024, 4, 20), "%m/%d"):
        trace = qmodel.check(model, LOG.assign(time=dated(start, pattern + "/%Y %H:%M"))).trace
        assert set(np.diff(trace.time)) == {300}


def test_a_date_column_goes_with_the_time_of_day_whatever_is_left_out():
    start = datetime(2024, 3, 20)
    log = LOG.assign(time=dated(start, "%H:%M"), day=dated(start, "%Y-%m-%d")).drop(range(9, 600))
    assert qmodel.read(log, only="level").time[-1] == 300 * (len(LOG) - 1)


def test_actions_keep_their_names_in_a_log_with_fewer_of_them():
    log = LOG.assign(action=LOG.action.mask(LOG.index == 900, "7"), fan=np.roll(LOG.action, 70))
    model = qmodel.learn(log, actions="fan")
    assert list(qmodel.check(model, log[:50]).trace.actions) == ["action switch"]
    assert list(qmodel.check(model, log[890:910]).trace.actions) == ["7"]


def test_the_models_header_is_named_when_it_misleads(command, refused):
    Path("log.csv").write_text("Tank 2\n" + LOG.to_csv(index=False))
    command("learn", "log.csv", "--header", 2)
    assert "--header 2" in refused("check", "out/log", saved(LOG))
    assert command("check", "out/log", "log.csv", "--header", "").status == 0
