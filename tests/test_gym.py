"""Gymnasium worlds, the single steps that are learned in them, and steering by those."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import qmodel
from qmodel import QModelError
from qmodel.learning.stepwise import Steps
from qmodel.model.stepwise import stepwise_flows
from qmodel.model.storage import save_model
from qmodel.model.words import flow_text
from qmodel.worlds.checker import check_world
from qmodel.worlds.gym import GymWorld
from tests.simulated import Basin, log_of, play

STORED = Path(__file__).parent / "stored" / "format-1"
# Its version differs between releases of Gymnasium.
CLIFF = max(name for name in gymnasium.registry if name.startswith("CliffWalking-v"))
ACROSS = "observation.0 > 0.85, observation.1 > 0.45, observation.1 < 0.55"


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


class Gale(Pond):
    """No pond, but a wind that blows the walker back from all of the middle but its lower edge."""

    def step(self, action):
        at, *_ = super().step(action)
        self.at = at - [0.06 * (0.4 < at[0] < 0.6 and at[1] > 0.25), 0]
        return self.at, 0, False, False, {}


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


for kind in (Odd, Camera, Pond, Gale, Corridor, Strict, Shaky):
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
    (system,) = run.model.systems
    left = {each.source for each in system.transitions}
    assert [5 in s.values["observation.0"].region for s in system.states if s.id not in left] == [
        True
    ]
    trace = qmodel.read(tmp_path / "trace.csv")
    table = Steps.of(trace).table()
    assert table.points[table.ends].tolist() == [[5]] and len(system.states) == 6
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
    qmodel.run(Untold("Lake-v0"), tmp_path, explore=True, steps=1000)
    for ignore in (), "episode_end":
        table = Steps.of(qmodel.read(tmp_path / "trace.csv", ignore=ignore)).table()
        ends = set(table.points[table.ends, 0])
        assert ends and ends <= {5, 7, 11, 12, 15}  # The holes, and the goal.


@pytest.mark.parametrize(
    ("name", "flows", "goal", "rows"),
    [("Strict-v0", False, "> 11", 10), ("Shaky-v0", True, "> 7.5", 9)],
)
def test_no_masked_action_is_taken_and_a_rarely_allowed_one_is_found(
    tmp_path, name, flows, goal, rows
):
    run = qmodel.run(f"gym:{name}", tmp_path, explore=True, steps=600)
    assert bool(stepwise_flows(run.model)) == flows and "action 2" in run.model.actions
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


def test_a_world_that_is_mostly_left_alone_has_no_single_steps():
    assert Steps.of(qmodel.read(log_of(play(Basin(), 500)))) is None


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
    return qmodel.run(f"gym:{CLIFF}", folder, explore=True, steps=1500)


def test_the_car_reaches_the_flag(car):
    assert car.rows <= 50_000 and "fine" not in json.loads((car.folder / "model.json").read_text())
    assert sum(e.reached for e in episodes("MountainCar-v0", car, "observation.0 >= 0.5", 10)) >= 9


def test_the_saved_model_is_learned_from_the_trace_alone(car):
    flows, endings, _ = Steps.of(qmodel.read(car.folder / "trace.csv")).flows()
    saved = qmodel.load(car.folder)
    assert (flows, endings) == (stepwise_flows(saved), saved.endings)


def test_the_action_is_an_input_of_the_flows_and_the_flag_is_a_guard(car):
    pushes = {
        test.region.name: term.weight
        for term in stepwise_flows(car.model)["observation.1"].terms
        for test in term.when
        if len(term.when) == 1 and test.variable == "action"
    }
    assert pushes.get("action 2", 0) - pushes.get("action 0", 0) == pytest.approx(0.002, 0.01)
    assert "[do action " in flow_text("v", stepwise_flows(car.model)["observation.1"])
    ((flag,),) = car.model.endings
    assert flag.variable == "observation.0" and flag.region.low == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("stored", [False, True])
def test_the_flows_that_steer_also_simulate(car, stored):
    true = qmodel.read(car.folder / "trace.csv").rows(0, 80)
    start = {n: np.where(true.first, v, np.nan) for n, v in true.variables.items()}
    played = qmodel.simulate(
        STORED / "car.json" if stored else car.model, replace(true, variables=start)
    )
    assert played["observation.0"] == pytest.approx(true.variables["observation.0"], abs=0.03)
    assert np.ptp(played["observation.0"]) > 0.2


def test_the_cliff_is_walked_by_the_shortest_way(cliff):
    assert len(qmodel.plan(cliff.model, "observation.0 = 47").steps) == 13
    assert not qmodel.check(cliff.model, cliff.folder / "trace.csv").surprises
    (walk,) = episodes(CLIFF, cliff, "observation.0 = 47", 1)
    assert walk.reached and walk.rows == 14
    (fall,) = episodes(CLIFF, cliff, "observation.0 = 40", 1)
    assert not fall.reached and fall.rows == 1


@pytest.mark.parametrize("name", ["Pond-v0", "Gale-v0"])
def test_it_steers_round_what_ends_an_episode_or_bars_the_way(tmp_path, name):
    run = qmodel.run(f"gym:{name}", tmp_path, explore=True, steps=6000)
    assert sum(e.reached for e in episodes(name, run, ACROSS, 5)) >= 4


@pytest.mark.parametrize(
    ("file", "name", "goal"),
    [
        ("car.json", "MountainCar-v0", "observation.0 >= 0.5"),
        ("cliff.json", CLIFF, "observation.0 = 47"),
    ],
)
def test_a_model_of_format_1_keeps_its_states_and_still_steers(tmp_path, file, name, goal):
    old, model = json.loads((STORED / file).read_text()), qmodel.load(STORED / file)
    labels = [(state["id"], state["label"]) for state in old["systems"][0]["states"]]
    assert [(state.id, state.label) for state in model.systems[0].states] == labels
    save_model(model, tmp_path / "model.json")
    assert qmodel.load(tmp_path) == model and labels[0][1] in qmodel.show(model)
    run = qmodel.run(f"gym:{name}", tmp_path / "goal", model=STORED / file, goal=goal)
    assert run.reached and not qmodel.check(model, run.folder / "trace.csv").surprises


def first_flow(model):
    return model["systems"][0]["modes"][0]["flows"]["observation.0"]


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        ("car.json", lambda model: model["fine"]["change"]["weights"].pop()),
        ("car.json", lambda model: model["fine"]["change"]["weights"][0][0].pop()),
        ("car.json", lambda model: model["fine"]["change"]["cuts"].__setitem__(0, [5, 0, 0.0])),
        ("car.json", lambda model: model["fine"].update(high=model["fine"]["low"])),
        ("cliff.json", lambda model: model["fine"]["points"].pop()),
        ("cliff.json", lambda model: model["fine"]["actions"].pop()),
        (None, lambda model: first_flow(model).update(within=[1, 1])),
        (None, lambda model: first_flow(model).pop("within")),
        (None, lambda model: model["endings"][0][0].update(variable="nothing")),
    ],
)
def test_damaged_steps_are_refused(car, tmp_path, file, damage):
    model = json.loads((STORED / file if file else car.folder / "model.json").read_text())
    damage(model)
    (tmp_path / "model.json").write_text(json.dumps(model))
    with pytest.raises(QModelError, match="damaged"):
        qmodel.load(tmp_path)
