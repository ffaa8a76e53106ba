"""Gymnasium worlds, the fine model that is learned in them, and steering with it."""

import json
import sys
from dataclasses import replace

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


class Corridor(gymnasium.Env):
    """Cells 0 to 5, with a pit in the last. Its time limit is its own, and differs every time."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Discrete(6)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.at, self.left = 0, self.np_random.integers(2, 6)
        return self.at, {}

    def step(self, action):
        self.at, self.left = max(self.at + (-1, 1)[action], 0), self.left - 1
        return self.at, 0, self.at == 5, self.left == 0, {}


class Strict(gymnasium.Env):
    """A walk from 0 to 8, where a masked action is an error. Only from 8 can one jump, to 12."""

    action_space = spaces.Discrete(3)
    observation_space = spaces.Box(-1, 13, (1,), float)
    jitter = 0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.at = 0
        return self._seen(), {"action_mask": self._mask()}

    def step(self, action):
        assert self._mask()[action], "a masked action"
        self.at += (-1, 1, 4)[action]
        return self._seen(), 0, False, False, {"action_mask": self._mask()}

    def _seen(self):
        return np.array([self.at + self.jitter * self.np_random.normal()])

    def _mask(self):
        return np.array([0 < self.at <= 8, self.at < 8, self.at == 8], np.int8)


class Shaky(Strict):
    jitter = 0.02


for kind in (Odd, Camera, Pond, Corridor, Strict, Shaky):
    gymnasium.register(f"{kind.__name__}-v0", kind, max_episode_steps=120)


@pytest.mark.parametrize(
    "name", ["MountainCar-v0", "FrozenLake-v1", "CartPole-v1", "Blackjack-v1", "Strict-v0"]
)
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


MAZE = """
import gymnasium
from gymnasium.envs.toy_text import FrozenLakeEnv

class Maze(FrozenLakeEnv):
    def step(self, action):
        import maze_parts
        return super().step(action)

gymnasium.register("own/Maze-v0", Maze)
"""


def test_a_module_in_the_current_folder_is_found(command, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", path := [folder for folder in sys.path if folder])
    (tmp_path / "my_module.py").write_text(MAZE)
    (tmp_path / "maze_parts.py").touch()
    assert command("run", "gym:my_module:own/Maze-v0", "--steps", 50).status == 0
    assert [folder.name for folder in (tmp_path / "out").iterdir()] == ["my_module-own-Maze-v0"]
    assert str(tmp_path) not in path


def test_only_what_terminated_an_episode_is_an_end(tmp_path):
    run = qmodel.run("gym:Corridor-v0", tmp_path, explore=True, steps=1500)
    table = run.model.fine
    assert [table.points[end] for end in table.ends] == [[5]] and len(table.points) == 6
    trace = qmodel.read(tmp_path / "trace.csv")
    cells = trace.variables["observation.0"]
    assert {(how, cells[row] == 5) for row, how in trace.endings.items()} == {
        ("terminated", True),
        ("truncated", False),
    }


def test_where_the_cause_is_not_told_the_longest_episodes_ran_out_of_time(tmp_path):
    class Untold(GymWorld):
        def _advance(self, actions):
            return replace(super()._advance(actions), terminated=False, truncated=False)

    gymnasium.register("Lake-v0", "gymnasium.envs.toy_text:FrozenLakeEnv", max_episode_steps=6)
    table = qmodel.run(Untold("Lake-v0"), tmp_path, explore=True, steps=1000).model.fine
    for fine in table, learn_fine(qmodel.read(tmp_path / "trace.csv", ignore="episode_end")):
        ends = {fine.points[end][0] for end in fine.ends}
        assert ends and ends <= {5, 7, 11, 12, 15}  # The holes, and the goal.


@pytest.mark.parametrize(
    ("name", "kind", "goal", "rows"),
    [("Strict-v0", Table, "> 11", 10), ("Shaky-v0", Flow, "> 7.5", 9)],
)
def test_no_masked_action_is_taken_and_a_rarely_allowed_one_is_found(
    tmp_path, name, kind, goal, rows
):
    run = qmodel.run(f"gym:{name}", tmp_path, explore=True, steps=600)
    assert isinstance(run.model.fine, kind) and "action 2" in run.model.fine.actions
    # A table knows where the jump was made. A flow would make it at once, but for the mask.
    (walk,) = episodes(name, run, f"observation.0 {goal}", 1)
    assert walk.reached and walk.rows == rows


@pytest.mark.parametrize(
    ("space", "mask", "allowed"),
    [
        (spaces.Discrete(3, start=5), [True, False, True], ["5", "7"]),
        (spaces.MultiDiscrete([2, 3]), (np.array([0, 1]), np.array([1, 0, 1])), ["1 0", "1 2"]),
        (spaces.MultiDiscrete([2, 3]), np.array([0, 1, 1, 0, 1]), ["1 0", "1 2"]),
        (spaces.MultiBinary(3), np.array([0, 2, 1]), ["0 0 1", "0 1 1"]),
        (spaces.Discrete(2), [0, 0], []),
        (spaces.Discrete(2), [1, 1, 1], None),
    ],
)
def test_masks_are_read_as_gymnasium_writes_them(monkeypatch, space, mask, allowed):
    monkeypatch.setattr(Strict, "action_space", space)
    monkeypatch.setattr(Strict, "_mask", lambda self: mask)
    with GymWorld("Strict-v0") as world:
        if allowed is None:
            with pytest.raises(QModelError, match="action_mask does not fit"):
                world.reset()
        else:
            start = world.reset()
            assert start.allowed == tuple(f"action {choice}" for choice in allowed)
            assert start.terminated == (not allowed)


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
