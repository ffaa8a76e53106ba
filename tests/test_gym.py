"""Gymnasium worlds, the fine model that is learned in them, and steering with it."""

import json

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import qmodel
from qmodel import QModelError
from qmodel.model.cells import fit_cells
from qmodel.model.fine import Flow, Table, learn_fine
from qmodel.worlds.checker import check_world
from qmodel.worlds.gym import GymWorld
from tests.simulated import Basin, log_of, play


class Odd(gymnasium.Env):
    action_space = spaces.MultiDiscrete([2, 2], start=[0, -1])
    observation_space = spaces.Dict(b=spaces.Discrete(3), a=spaces.Box(-1, 1, (2,)))

    def reset(self, seed=None, options=None):
        return {"b": 2, "a": np.array([0.1, 0], np.float32)}, {}

    def step(self, action):
        if action[0]:
            raise RuntimeError("the axle\nbroke")
        return {"b": 0, "a": action.astype(np.float32)}, 0, True, False, {}


class Camera(Odd):
    observation_space = spaces.Box(0, 255, (64, 64, 3), np.uint8)


class Pond(gymnasium.Env):
    """A walk across a square, with a pond in the middle that ends the episode."""

    action_space = spaces.Discrete(4)
    observation_space = spaces.Box(0, 1, (2,), float)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.at = self.np_random.uniform([0, 0.4], [0.1, 0.6])
        return self.at, {}

    def step(self, action):
        move = 0.04 * np.array([(1, 0), (-1, 0), (0, 1), (0, -1)][action])
        self.at = np.clip(self.at + move + self.np_random.normal(0, 0.003, 2), 0, 1)
        return self.at, 0, bool(np.linalg.norm(self.at - 0.5) < 0.25), False, {}


for kind in (Odd, Camera, Pond):
    gymnasium.register(f"{kind.__name__}-v0", kind, max_episode_steps=120)


@pytest.mark.parametrize("name", ["MountainCar-v0", "FrozenLake-v1", "CartPole-v1", "Blackjack-v1"])
def test_it_is_a_world(name):
    check_world(lambda: GymWorld(name))


def test_nested_spaces_are_flattened_and_a_wait_repeats_the_last_action():
    with GymWorld("Odd-v0") as world:
        assert world.actions == ("action 0 -1", "action 0 0", "action 1 -1", "action 1 0")
        assert list(world.reset().values.values()) == [0.1, 0, 2]
        assert world.step(["action 0 -1"]).values["observation.1"] == -1
    with GymWorld("MountainCar-v0") as world:
        world.reset()
        world.step(["action 2"])
        assert world.step().actions == ("action 2",)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("MountainCat-v0", "MountainCar"), ("Pendulum-v1", "discrete"), ("Camera-v0", "vector")],
)
def test_an_unfit_environment_is_refused(name, cause):
    with pytest.raises(QModelError, match=cause):
        GymWorld(name)


def test_a_step_that_cannot_be_taken_says_why():
    with GymWorld("Odd-v0") as world:
        world.reset()
        with pytest.raises(QModelError, match="one action"):
            world.step(world.actions[:2])
        with pytest.raises(QModelError, match="the axle broke"):
            world.step(["action 1 0"])
        assert world.step().ended
        with pytest.raises(QModelError, match="Reset"):
            world.step()


def test_cells_are_cut_where_outcomes_differ_and_not_for_noise():
    random = np.random.default_rng(0)
    points = random.uniform(-1, 1, (4000, 2))
    terms, noise = np.column_stack([points, np.ones(4000)]), random.normal(0, 0.01, (4000, 1))
    assert not fit_cells(points, terms, points[:, :1] + noise, 50).cuts
    bent = np.abs(points[:, 1:] - 0.3)
    cells = fit_cells(points, terms, bent + noise, 50)
    assert 0 < len(cells.cuts) < 8 and all(variable == 1 for _, variable, _ in cells.cuts)
    assert np.abs(cells.predict(points, terms) - bent).mean() < 0.004


def test_a_world_that_is_mostly_left_alone_has_no_fine_model():
    assert learn_fine(qmodel.read(log_of(play(Basin(), 500)))) is None


def episodes(name, run, goal, count):
    folder = run.folder / "goal"
    return [
        qmodel.run(f"gym:{name}", folder, model=run.folder, goal=goal, seed=seed)
        for seed in range(100, 100 + count)
    ]


@pytest.fixture(scope="module")
def car(tmp_path_factory):
    return qmodel.run("gym:MountainCar-v0", tmp_path_factory.mktemp("car"), explore=True)


@pytest.fixture(scope="module")
def cliff(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cliff")
    return qmodel.run("gym:CliffWalking-v1", folder, explore=True, steps=1500)


def test_the_car_reaches_the_flag(car):
    assert car.rows <= 50_000 and isinstance(car.model.fine, Flow)
    assert sum(e.reached for e in episodes("MountainCar-v0", car, "observation.0 >= 0.5", 10)) >= 9


def test_the_saved_model_is_learned_from_the_trace_alone(car):
    assert learn_fine(qmodel.read(car.folder / "trace.csv")) == qmodel.load(car.folder).fine


def test_the_cliff_is_walked_by_the_shortest_way(cliff):
    assert isinstance(cliff.model.fine, Table)
    (walk,) = episodes("CliffWalking-v1", cliff, "observation.0 = 47", 1)
    assert walk.reached and walk.rows == 14
    (fall,) = episodes("CliffWalking-v1", cliff, "observation.0 = 40", 1)
    assert not fall.reached and fall.rows == 1


def test_it_steers_round_what_ends_an_episode(tmp_path):
    run = qmodel.run("gym:Pond-v0", tmp_path, explore=True, steps=6000)
    goal = "observation.0 > 0.85, observation.1 > 0.45, observation.1 < 0.55"
    assert sum(e.reached for e in episodes("Pond-v0", run, goal, 5)) >= 4


@pytest.mark.parametrize(
    ("run", "damage"),
    [
        ("car", lambda fine: fine["change"]["weights"].pop()),
        ("car", lambda fine: fine["change"]["weights"][0][0].pop()),
        ("car", lambda fine: fine["change"]["cuts"].__setitem__(0, [5, 0, 0.0])),
        ("car", lambda fine: fine.update(high=fine["low"])),
        ("cliff", lambda fine: fine["points"].pop()),
        ("cliff", lambda fine: fine["actions"].pop()),
    ],
)
def test_a_damaged_fine_model_is_refused(request, tmp_path, run, damage):
    model = json.loads((request.getfixturevalue(run).folder / "model.json").read_text())
    damage(model["fine"])
    (tmp_path / "model.json").write_text(json.dumps(model))
    with pytest.raises(QModelError, match="damaged"):
        qmodel.load(tmp_path)
