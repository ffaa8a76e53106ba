"""`learn`, `rules`, `show` and `check` on logs, ordinary and odd."""

import csv
import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import qmodel
from tests.simulated import Basin, log_of, play
from tests.test_record import room_for


def saved(log, path):
    pd.DataFrame(log).to_csv(path, index=False)
    return path


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


@pytest.fixture(scope="module")
def basin(tmp_path_factory):
    """An output folder, which also holds its log and another, fresh one."""
    folder = tmp_path_factory.mktemp("basin")
    saved(log_of(play(Basin(), 600, seed=1)), folder / "fresh.csv")
    qmodel.learn(saved(log_of(play(Basin(), 8000)), folder / "log.csv"), folder)
    return folder


@pytest.mark.parametrize("method", ["regions", "cluster", "landmark"])
def test_learn_and_rules_agree_and_print_the_documented_json(method, basin, command, tmp_path):
    log = basin / "fresh.csv"
    assert command("learn", log, "--method", method).status == 0
    model = json.loads((tmp_path / "out" / "fresh" / "model.json").read_text())
    rules = json.loads(command("rules", log, "--method", method, "--json").out)
    assert (model["format"], model["spaces"], model["rules"]) == (
        2,
        rules["spaces"],
        rules["rules"],
    )
    assert rules["rules"][0].keys() >= {"if", "then", "deadline", "probability", "support"}
    assert rules["spaces"]["water.level"][0].keys() >= {"low", "high", "low_closed", "high_closed"}
    (system,) = model["systems"]
    assert system["variables"] == ["tap.on", "water.level"]
    assert system["states"][0].keys() >= {"id", "label"}
    assert system["transitions"][0].keys() >= {"from", "to", "action", "count"}
    assert {t["action"] for t in system["transitions"]} == {"push tap", "push button", None}


@pytest.mark.parametrize("method", ["regions", "cluster", "landmark"])
def test_counts_may_be_numpys_own_numbers(method, basin, command, monkeypatch):
    count = np.count_nonzero  # From NumPy 2.3 on, it gives no Python int.
    monkeypatch.setattr(np, "count_nonzero", lambda *given, **how: np.int64(count(*given, **how)))
    log = basin / "fresh.csv"
    assert json.loads(command("rules", log, "--method", method, "--json").out)["rules"]
    model = qmodel.learn(log, "out", method=method)
    assert {type(rule.support) for rule in model.rules} == {int}
    assert command("check", "out", log, "--json").status == 0


@pytest.mark.parametrize(
    ("ending", "mark"),
    [
        ("txt", b"push tap"),
        ("dot", b"digraph"),
        ("svg", b"<svg"),
        ("PNG", b"\x89PNG"),
        ("pdf", b"%PDF"),
        ("html", b"<html"),
        ("mmd", b"stateDiagram"),
    ],
)
def test_show_writes_what_the_ending_names(ending, mark, basin, command, tmp_path):
    assert command("show", basin, "-o", f"new/graph.{ending}").status == 0
    assert mark in (tmp_path / "new" / f"graph.{ending}").read_bytes()


def test_check_gives_a_row_for_each_row_from_no_later_one(basin, command):
    status, _, _ = command("check", basin, basin / "fresh.csv", "--rows", "rows.csv")
    rows, (system,) = rows_of("rows.csv"), qmodel.load(basin).systems
    assert status == 0 and len(rows) == 601
    assert {row["state.water"] for row in rows} <= {state.id for state in system.states}
    assert {row["surprise"] for row in rows} == {"0"}
    chances = [float(row["probability"]) for row in rows]
    assert 0 < min(chances) <= max(chances) <= 1 and np.mean(np.log2(chances)) > -0.3

    head = qmodel.check(basin, pd.read_csv(basin / "fresh.csv")[:333]).columns()
    assert list(head["state.water"]) == [row["state.water"] for row in rows[:333]]
    assert head["probability"] == pytest.approx(chances[:333])


def test_a_surprise_is_marked_where_it_happens_and_exits_1(basin, command):
    log = pd.read_csv(basin / "fresh.csv")
    log.loc[300:, "tap.on"] = 1 - log["tap.on"][300:]
    status, out, _ = command("check", basin, saved(log, "odd.csv"), "--rows", "rows.csv", "--json")
    marked = [number for number, row in enumerate(rows_of("rows.csv")) if row["surprise"] == "1"]
    assert status == 1 and json.loads(out)["surprises"] and 300 <= marked[0] < 310


def test_the_probabilities_of_all_possible_observations_sum_to_one():
    places = ["hall", "hall", "den", "loft", "loft", "den"]
    model = qmodel.learn({"place": places * 30, "lit": [0, 0, 1, 1, 1, 1] * 30})
    assert {name for system in model.systems for name in system.variables} == {"place", "lit"}

    def chance(place, lit):
        log = {"place": [*places, place], "lit": [0, 0, 1, 1, 1, 1, lit]}
        return qmodel.check(model, log).columns()["probability"][-1]

    # All values that were never seen count as one more. A number in no region is left out.
    lits = -1, 0, 0.5, 1, 2
    chances = [chance(place, lit) for place in ("hall", "den", "loft", "roof") for lit in lits]
    assert min(chances) > 0 and max(chances) == chance("hall", 0)
    assert sum(chances) == pytest.approx(1, abs=1e-4)


def test_the_live_tracker_agrees_with_check(basin):
    snapshots = play(Basin(), 200, seed=1)
    tracker = qmodel.Tracker(qmodel.load(basin))
    chances = [tracker.see(row.values, row.actions)["water"] for row in snapshots]
    assert chances == pytest.approx(qmodel.check(basin, log_of(snapshots)).columns()["probability"])


def tiny(size):
    rows = np.arange(size)
    done = ["" if row % 3 else "push lamp" for row in rows]
    return {"time": rows / 4, "lamp.on": rows // 3 % 2, "level": rows**2 % 7 / 2, "action": done}


ODD = {
    "1 row": tiny(1),
    "2 rows": tiny(2),
    "10 rows": tiny(10),
    "constant": {"a": [1] * 30, "b": ["same"] * 30},
    "all missing": {"time": list(range(30)), "a": [math.nan] * 30},
    "half missing": {"a": [math.nan] * 30, "b": [0, 1, 1] * 10},
    "one column": {"x": [0, 0, 1, 1, 1] * 8},
    "text only": {"mode": ["a", "a", "b", "c"] * 10, "side": ["u", "v"] * 20},
    "a row an episode": {"episode": list(range(20)), "x": [0, 1] * 10},
    "only a control": {"action.u": [0, 0, 1, 1] * 10},
    "hostile": {
        '<b>"x"\\': [0, 0, 1, 1] * 20,
        "=1+1": ["<script>alert(1)", "<script>alert(1)", "@a", "-x"] * 20,
        "a -> b {}\x1b[31m": [0.0, 1.5, 3.0, 1.5, 0.0] * 16,
        "action": ["=x", "", "</script>", ""] * 20,
    },
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ODD)
def test_an_odd_log_gives_one_model_from_a_file_a_frame_or_a_dict(name, command, tmp_path):
    log = ODD[name]
    path = saved(log, "odd.csv")
    answers = [
        command("learn", path),
        command("rules", path),
        command("check", "out/odd", path, "--rows", "rows.csv"),
    ]
    assert [answer.status for answer in answers] == [0, 0, 0]
    assert all(answer.out.strip() and "\x1b" not in answer.out + answer.err for answer in answers)
    assert "<script>alert" not in (tmp_path / "out" / "odd" / "report.html").read_text()
    model = qmodel.load("out/odd")
    assert model.rows == len(rows_of("rows.csv")) == len(next(iter(log.values())))
    for twin in log, pd.DataFrame(log), pl.DataFrame(log):
        assert qmodel.learn(twin) == model
        assert qmodel.find_rules(twin).rules == model.rules
        assert not qmodel.check(model, twin).surprises
    for options in {"plain": True}, {"method": "cluster"}, {"method": "landmark"}:
        qmodel.learn(log, "other", **options)
        assert len(qmodel.check("other", log).columns()["probability"]) == model.rows


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("learn lost.csv", "lost.csv"),
        ("learn empty.csv", "empty"),
        ("learn log.csv -o log.csv", "Cannot write"),
        ("learn log.csv --deadline 1", "--method cluster"),
        ("rules log.csv --target levl", "level"),
        ("rules log.csv --rule 2", "--rows"),
        ("show lost", "Cannot read the model lost"),
        ("show log.csv", "not a model"),
        ("show {model} -o graph.gif", ".svg"),
        ("check {model} log.csv", "lacks 'tap.on', 'water.level'"),
        ("export {model}", "--pddl"),
        ("lern log.csv", "invalid choice"),
    ],
)
def test_an_error_names_its_cause(arguments, cause, basin, refused, tmp_path):
    saved(tiny(30), "log.csv")
    (tmp_path / "empty.csv").touch()
    assert cause in refused(*(word.format(model=basin) for word in arguments.split()))


@pytest.mark.parametrize(
    "arguments",
    [
        "learn run/model.dot -o run",
        "rules log.csv --rows log.csv",
        "rules log.csv --rows link.csv",
        "rules log.csv --rows run/trace.csv",
        "check run log.csv --rows ./run/../log.csv",
        "check run log.csv --rows run/model.json",
        "check run log.csv --rows run/truth.csv",
        "check run log.csv --rows run/trace-1.csv",
        "show run -o run/demonstration.txt",
        "export run --mermaid run/model.json",
        "run sink --teacher run/report.html -o run",
    ],
)
def test_no_output_overwrites_an_input_or_a_recording(arguments, basin, refused, tmp_path):
    (run := tmp_path / "run").mkdir()
    (run / "model.json").write_bytes((basin / "model.json").read_bytes())
    for path in "log.csv", "run/model.dot", "run/trace.csv", "run/trace-1.csv", "run/truth.csv":
        (tmp_path / path).write_bytes((basin / "fresh.csv").read_bytes())
    for name in "demonstration.txt", "report.html":
        (run / name).write_text("wait 1")
    (tmp_path / "link.csv").symlink_to("log.csv")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    assert "would lose" in refused(*arguments.split())
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_a_full_disk_leaves_the_good_model(basin, command, refused, tmp_path):
    command("learn", basin / "fresh.csv", "-o", "out")
    log = saved(tiny(30), "log.csv")
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    with room_for(1000):
        message = refused("learn", log, "-o", "out")
    assert "Cannot write out/model.json" in message
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before
