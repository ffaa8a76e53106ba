"""The real game as a World, and what its two teachers show."""

import time
import tomllib
from itertools import islice

import numpy as np
import pytest

from qmodel.agent.teacher import Script, teach
from qmodel.bundled import bundled
from qmodel.errors import QModelError
from qmodel.rules.cluster import cluster_rules
from qmodel.trace.read import read_log
from qmodel.trace.record import Recorder
from qmodel.worlds.checker import check_world
from qmodel.worlds.openarena import KEYS, OpenArenaWorld

pytestmark = pytest.mark.game


def taught(name, seed, frames=None):
    folder = bundled("scenarios") / name
    options = tomllib.loads((folder / "scenario.toml").read_text())
    assert options.pop("world") == "openarena"
    with OpenArenaWorld(**options) as world:
        return list(islice(teach(world, Script.read(folder / "teacher.txt"), seed), frames))


def columns(snapshots):
    values = {name: np.array([s.values[name] for s in snapshots]) for name in snapshots[0].values}
    return {"time": np.array([s.time for s in snapshots]), **values}


@pytest.fixture(scope="module")
def walk():
    return taught("openarena", 41)


@pytest.fixture(scope="module")
def clustered(walk, tmp_path_factory):
    """The cluster method's result on the walk's whole log, with its actions and idle columns."""
    with Recorder(tmp_path_factory.mktemp("walk")) as recorder:
        for snapshot in walk:
            recorder.append(snapshot.time, not snapshot.time, snapshot.values, snapshot.actions)
    return cluster_rules(read_log(recorder.path))


def test_it_keeps_the_world_contract():
    check_world(OpenArenaWorld, steps=150)


def test_the_same_seed_gives_the_same_walk(walk):
    assert taught("openarena", 41, 1000) == walk[:1000]


def test_the_walk_is_a_minute_at_both_full_speeds_and_off_the_walls(walk):
    log = columns(walk)
    assert 3610 <= len(walk) < 4000
    assert np.allclose(np.diff(log["time"]), 0.017)
    assert (log["velocity"].min(), log["velocity"].max()) == (-320, 320)
    assert log["x"].min() > 1056 and log["x"].max() < 4064
    assert len(set(zip(log["in_forward"], log["in_back"], strict=True))) == 4
    assert set(log["health"]) == {100}


def test_acceleration_is_the_mean_of_five_changes(walk):
    log = columns(walk)
    means = np.convolve(np.diff(log["velocity"]), np.ones(5) / 5, "valid")
    assert np.allclose(log["acceleration"][5:], means)


def test_the_cluster_method_comes_near_the_papers_table(clustered):
    assert [r.low for r in clustered.spaces["velocity"] if r.dwell] == [-320, 0, 320]
    assert 100 <= len(clustered.rules) <= 400
    assert 0.60 <= np.mean([rule.probability for rule in clustered.rules]) <= 0.75


def sign(region):
    """A region as the paper writes it: a point, or a stretch on one side of 0."""
    if region.low == region.high:
        return region.low
    return "+" if region.low >= 0 else "-" if region.high <= 0 else None


@pytest.mark.parametrize(
    ("conditions", "outcome", "deadline", "published"),
    [
        ({"velocity": -320}, ("acceleration", 0), 0, 0.77),
        ({"in_back": 1, "acceleration": 0}, ("velocity", -320), 0, 0.86),
        ({"in_forward": 1, "velocity": 320}, ("acceleration", 0), 0.11, 0.92),
        ({"in_forward": 0, "in_back": 0, "velocity": "+"}, ("acceleration", "-"), 0.11, 1),
        ({"in_back": 1, "velocity": "+"}, ("acceleration", "-"), 0.11, 1),
        ({"velocity": 0}, ("acceleration", 0), 0.11, 1),
    ],
)
def test_the_cluster_method_finds_the_papers_rule(
    clustered, conditions, outcome, deadline, published
):
    # The search drops a condition that adds nothing, so a rule with fewer of them counts.
    found = [
        rule.probability
        for rule in clustered.rules
        if (rule.outcome.variable, sign(rule.outcome.region)) == outcome
        and rule.deadline == deadline
        and rule.conditions
        and {(c.variable, sign(c.region)) for c in rule.conditions} <= conditions.items()
    ]
    assert max(found, default=0) >= published - 0.05


def test_a_jump_works_only_on_the_ground_and_lands_in_0_7_seconds():
    snapshots = taught("openarena-jump", 41)
    log = columns(snapshots)
    presses = np.flatnonzero(["press jump" in s.actions for s in snapshots])
    grounded = log["on_ground"][presses] == 1
    assert grounded.sum() >= 20 and (~grounded).sum() >= 20
    assert np.array_equal(np.diff(log["velocity_z"])[presses] > 0, grounded)
    change = np.diff(log["on_ground"])
    assert np.array_equal(np.flatnonzero(change < 0), presses[grounded])
    flights = log["time"][1:][change > 0] - log["time"][presses[grounded]]
    assert np.allclose(flights, 0.7, atol=0.03)
    assert (log["velocity_side"].min(), log["velocity_side"].max()) == (-320, 320)
    speed = np.hypot(log["velocity"], log["velocity_side"])
    assert (speed[log["in_crouch"] == 1] == 80).any()


def test_a_key_shows_at_once_and_acts_in_the_next_frame():
    with OpenArenaWorld() as world:
        rest = world.reset().values
        assert world.step(["press forward"]).values == {**rest, "in_forward": 1}
        assert world.step().values["velocity"] > 0
        world.step(["release forward"])
        for key in KEYS:
            held = world.step([f"press {key}"]).values
            assert [k for k in KEYS if held[f"in_{k}"]] == [key]
            world.step([f"release {key}"])
        assert world.step().values["ammo"] == rest["ammo"] - 1
        held = world.step([f"press {key}" for key in KEYS]).values
        assert all(held[f"in_{key}"] for key in KEYS)


def test_a_slow_agent_does_not_change_the_motion():
    with OpenArenaWorld() as world:
        world.reset()
        world.step(["press forward"])
        for _ in range(20):
            world.step()
        for milliseconds in range(36, 58):  # The engine rounds a held key down after 41 and 55.
            time.sleep(milliseconds / 1000)
            assert world.step().values["velocity"] == 320


def test_the_episode_ends_when_the_player_dies_or_falls_off_the_map():
    with OpenArenaWorld(map="oa_bases7", start=[-1425, -48, 1001, 0]) as world:
        start = world.reset()
        world._game.frame(0, "kill")
        last = [world.step() for _ in range(5)][-1]
        assert last.ended and not start.ended
        assert world.reset(7) == start
        world.step(["press back"])
        assert any(world.step().ended for _ in range(400))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"map": "oa_thorr", "start": [0, 0, 0, 0]}, "Did you mean 'oa_thor'"),
        ({"map": "oa_thor +set net_enabled 1", "start": [0, 0, 0, 0]}, "has no map"),
        ({"map": "oa_bases7"}, "Say where to begin"),
        ({"start": [1, 2, 3]}, "bad option"),
        ({"start": ["1; quit", 2, 3, 4]}, "bad option"),
        ({"start": [float("nan"), 2, 3, 4]}, "bad option"),
        ({"level": "oa_thor"}, "level"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(QModelError, match=message), OpenArenaWorld(**options) as world:
        world.reset()
