"""model.json: it reads back exactly, old ones open, and damaged ones are refused."""

import json
import random
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import qmodel
from qmodel.model.storage import save_model

STORED = Path(__file__).parent / "stored" / "format-1"
"""A short run of the sink. It is never made again: every release must open it as it is."""
GOAL = "water.count >= 30"


def uses(model):
    return [
        ("show", model),
        ("check", model, STORED / "trace.csv"),
        ("plan", model, "--goal", GOAL),
        ("export", model, "--pddl", "pddl"),
    ]


def test_a_format_1_run_still_opens(command):
    answers = [command(*use) for use in uses(STORED)]
    assert [answer.status for answer in answers] == [0] * 4
    assert "toggled by push button" in answers[0].out and "push tap" in answers[2].out
    (system,) = qmodel.learn(STORED / "trace.csv").systems
    assert system.variables == ["tap.on", "water.count"]


@settings(max_examples=25)
@given(
    names=st.lists(st.text(min_size=1, max_size=6), min_size=3, max_size=3, unique=True),
    scale=st.sampled_from([1e-12, 0.1, 1, 1e15]),
    seed=st.integers(0, 1000),
    plain=st.booleans(),
)
def test_a_model_reads_back_exactly(tmp_path_factory, names, scale, seed, plain):
    chance = np.random.default_rng(seed)
    pushed = chance.random(200) < 0.08
    on = np.cumsum(pushed) % 2
    level = np.clip(np.cumsum(2.0 * on - 1), -9, 9) * scale
    level[chance.integers(200, size=3)] = np.nan
    log = {
        f"a{names[0]}z": np.where(on, f"x{names[1]}x", f"y{names[2]}y"),
        f"b{names[0]}z": level,
        "action": np.where(pushed, "push", ""),
    }
    model = qmodel.learn(log, plain=plain)
    path = tmp_path_factory.getbasetemp() / "model.json"
    save_model(model, path)
    text, opened = path.read_bytes(), qmodel.load(path)
    save_model(opened, path)
    assert opened == model and path.read_bytes() == text
    assert json.loads(text, parse_constant=pytest.fail)["format"] == 2


def changed(place, value):
    """The stored model's JSON with one part replaced, or without it if the value is `...`."""
    model = json.loads((STORED / "model.json").read_text())
    whole = reduce(getitem, place[:-1], model)
    if value is ...:
        del whole[place[-1]]
    else:
        whole[place[-1]] = value
    return json.dumps(model).encode()


STATE, MOVE = ("systems", 0, "states", 0), ("systems", 0, "transitions", 0)
DAMAGE = {
    "empty": lambda: b"",
    "binary": lambda: bytes(range(256)),
    "cut short": lambda: (STORED / "model.json").read_bytes()[:2000],
    "a list": lambda: b"[]",
    "endless": lambda: b'{"format": 1, "notes": ' + b"[" * 100_000,
    "no systems": lambda: changed(["systems"], ...),
    "no step": lambda: changed(["step"], 0),
    "a lost sense": lambda: changed(["senses", "tap.on"], ...),
    "no regions": lambda: changed(["senses", "tap.on", "space"], []),
    "a lost state": lambda: changed(STATE, ...),
    "a lost value": lambda: changed([*STATE, "values", "tap.on"], ...),
    "a lost hidden value": lambda: changed([*STATE, "hidden"], {}),
    "a region of text": lambda: changed([*STATE, "values", "tap.on", "region"], {"values": ["a"]}),
    "a count of text": lambda: changed([*MOVE, "count"], "3"),
    "over certain": lambda: changed([*MOVE, "probability"], 2),
    "an unknown start": lambda: changed(["start", "water"], "s99"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_every_command_refuses_a_damaged_model(damage, refused, tmp_path):
    (tmp_path / "model.json").write_bytes(DAMAGE[damage]())
    assert all("model.json is damaged" in refused(*use) for use in uses("model.json"))


def test_a_newer_format_is_named_whatever_it_holds(refused, tmp_path):
    (tmp_path / "model.json").write_text('{"format": 3, "worlds": []}')
    assert all("format 3" in refused(*use) for use in uses("model.json"))


def places(part, place=()):
    inside = part if isinstance(part, dict) else dict(enumerate(part[:2]))
    for key, value in inside.items():
        yield (*place, key)
        if isinstance(value, dict | list):
            yield from places(value, (*place, key))


@pytest.mark.filterwarnings("error")
def test_with_any_part_changed_a_model_is_used_or_refused(tmp_path):
    chance, path, opened = random.Random(0), tmp_path / "model.json", 0
    trace = qmodel.read(STORED / "trace.csv").rows(0, 200)
    for place in chance.sample(list(places(json.loads((STORED / "model.json").read_text()))), 200):
        path.write_bytes(changed(place, chance.choice([..., None, -1, 0, 10**30, "", [], {}])))
        with suppress(qmodel.QModelError):
            model = qmodel.load(path)
            opened += 1
            qmodel.show(model)
            qmodel.check(model, trace)
            qmodel.export(model, pddl=tmp_path, goal=GOAL)
            qmodel.plan(model, GOAL)
    assert 20 < opened < 150
