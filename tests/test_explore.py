"""The explorer, in small worlds that each hide their workings in another way."""

import os
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import qmodel
from benchmarks.exploring import Examiner, at_random
from qmodel.agent.explorer import STEPS, explore
from qmodel.monitoring.tracking import track
from qmodel.trace.record import Recorder
from qmodel.worlds.world import Snapshot
from tests.simulated import Basin, Guarded, Simulated, log_of, play

IDLE = tuple(f"{verb} {thing}" for verb in ("hold", "drop", "pull") for thing in "abcd")


class Sink(Basin):
    actions = (*IDLE, *Basin.actions)


class Safe(Simulated):
    """Each action works only after the one before, and the last cannot be undone."""

    actions = (*IDLE, "turn key", "pull door", "push alarm")

    def begin(self):
        self.key = self.door = self.alarm = False

    def tick(self, done):
        self.key ^= "turn key" in done and not self.door and not self.alarm
        self.door ^= "pull door" in done and self.key and not self.alarm
        self.alarm |= "push alarm" in done and self.door

    def values(self):
        return {"safe.key": 1.0 * self.key, "safe.door": 1.0 * self.door, "bell": 1.0 * self.alarm}


class Kiln(Simulated):
    """Takes 400 rows to heat up, beside a lamp that goes on and off by itself."""

    actions = (*IDLE, "push kiln")

    def begin(self):
        self.on, self.heat, self.lamp = False, 20.0, False

    def tick(self, done):
        self.on ^= "push kiln" in done
        self.heat = min(max(self.heat + (2 if self.on else -4), 20), 820)
        self.lamp ^= self.random.random() < 0.02

    def values(self):
        heat = self.heat + self.random.gauss(0, 0.5)
        return {"kiln.on": 1.0 * self.on, "kiln.heat": heat, "lamp.on": 1.0 * self.lamp}


class Doorbell(Simulated):
    """The light changes 15 rows after the push."""

    actions = (*IDLE, "push bell")

    def begin(self):
        self.light, self.due = "dark", set()

    def tick(self, done):
        if "push bell" in done:
            self.due.add(self.row + 15)
        if self.row in self.due:
            self.light = "lit" if self.light == "dark" else "dark"

    def values(self):
        return {"light": self.light}


class Ledge(Simulated):
    """A stone that is pushed off falls for ever."""

    actions = (*IDLE, "push stone")

    def begin(self):
        self.fallen = 0

    def tick(self, done):
        self.fallen += bool(self.fallen or "push stone" in done)

    def values(self):
        return {"stone.height": 1 - 0.05 * self.fallen**2}


class Metered(Sink):
    def values(self):
        return super().values() | {"meter.reading": float(self.row // 7)}


class Brief(Sink):
    """Its episodes end after 150 rows."""

    def _advance(self, actions):
        assert self.row < 150
        now = super()._advance(actions)
        return Snapshot(now.time, now.values, now.actions, ended=self.row == 150)


def explored(world, folder, seed=0, steps=None, resume=False):
    with Recorder(folder, resume) as recorder:
        for now in explore(world, recorder.trace, seed, steps):
            recorder.append(now.time, now.time == 0, now.values, now.actions)
        return recorder.trace()


def done(trace, actions):
    return sum(len(trace.actions.get(action, ())) for action in actions)


@pytest.fixture(scope="module")
def sink(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sink")
    return folder, explored(Sink(), folder)


def test_it_finds_the_hidden_plug_and_stops_by_itself(sink):
    model = qmodel.learn(sink[1])
    assert len(sink[1]) < STEPS / 3
    fresh = qmodel.read(log_of(play(Basin(), 3000, seed=5)))
    plug = np.cumsum(np.isin(np.arange(len(fresh)), fresh.actions["push button"])) % 2
    (system,) = model.systems
    values = np.array([state.hidden[system.hidden[0].name] for state in system.states])
    assert np.mean(values[track(model, fresh).states[system.name]] == plug) > 0.95


def test_it_tries_everything_but_far_more_often_what_works(sink):
    assert sink[1].actions.keys() == set(Sink.actions)
    idle = max(done(sink[1], [action]) for action in IDLE)
    assert all(done(sink[1], [action]) > 2 * idle for action in Basin.actions)


def test_it_needs_under_half_the_actions_of_random_choice(tmp_path):
    lesson = play(Basin(), 3000, seed=5)
    plug = np.cumsum(["push button" in row.actions for row in lesson]) % 2
    examiner, needed = Examiner(qmodel.read(log_of(lesson)), plug), np.zeros(2)
    for seed, chance in product(range(4), (0, 1)):
        with Recorder(tmp_path) as recorder:
            agent = at_random(Sink(), seed, 20) if chance else explore(Sink(), recorder.trace, seed)
            actions, rows = examiner.actions_needed(agent, recorder)
        assert rows
        needed[chance] += actions
    assert needed[0] <= needed[1] / 2


@pytest.mark.blender
def test_it_stops_although_more_rows_would_give_more_states(tmp_path):
    run = qmodel.run("ball", tmp_path, explore=True, seed=4)
    assert run.rows < STEPS
    assert {"drop ball", "hold ball", "move ball to air"} <= set(run.model.systems[0].actions)


def test_a_seed_gives_the_same_run_in_every_process(tmp_path):
    code = "import sys, tests.test_explore as t; t.explored(t.Sink(), sys.argv[1], steps=1500)"
    for salt in "12":
        subprocess.run(
            [sys.executable, "-c", code, tmp_path / salt],
            cwd=Path(__file__).parents[1],
            env=os.environ | {"PYTHONHASHSEED": salt},
            check=True,
        )
    assert (tmp_path / "1/trace.csv").read_text() == (tmp_path / "2/trace.csv").read_text()


def test_it_does_not_repeat_an_earlier_run(sink):
    folder, before = sink
    assert len(explored(Sink(), folder, seed=1, resume=True)) < 1.4 * len(before)


def test_it_retries_idle_actions_in_new_states_and_resets_at_a_dead_end(tmp_path):
    trace = explored(Safe(), tmp_path)
    assert np.count_nonzero(np.diff(trace.variables["bell"]) > 0) >= 3
    assert len(trace) < STEPS / 3


def test_it_waits_for_a_slow_process_through_noise(tmp_path):
    heat = explored(Kiln(), tmp_path, steps=6000).variables["kiln.heat"]
    at_an_end = np.sign(heat[np.abs(heat - 420) > 395] - 420)
    assert np.count_nonzero(np.diff(at_an_end)) >= 4


def test_it_finds_a_late_effect(tmp_path):
    trace = explored(Doorbell(), tmp_path, steps=5000)
    assert qmodel.learn(trace).systems[0].actions == ["push bell"]


def test_it_resets_when_a_thing_falls_off_the_world(tmp_path):
    trace = explored(Ledge(), tmp_path, steps=4000)
    assert -2000 < trace.variables["stone.height"].min() < -10
    assert trace.first.sum() > 3


def test_it_does_not_watch_a_meter_for_ever(tmp_path):
    assert done(explored(Metered(), tmp_path, steps=2400), Basin.actions) > 10


def test_it_keeps_to_episodes_its_budget_and_its_seed(tmp_path):
    one, _ = (explored(Brief(), tmp_path / name, seed=3, steps=700) for name in "ab")
    assert len(one) == 700 and one.first.sum() >= 5
    assert (tmp_path / "a/trace.csv").read_text() == (tmp_path / "b/trace.csv").read_text()
    assert [len(explored(Sink(), tmp_path / "c", steps=n)) for n in (1, 2, 3)] == [1, 2, 3]


@pytest.mark.parametrize("actions", [(), IDLE])
def test_it_soon_leaves_a_world_where_nothing_works(tmp_path, actions):
    world = Sink()
    world.actions = actions
    assert len(explored(world, tmp_path)) < 1000


def test_a_teacher_and_the_explorer_make_one_model(tmp_path):
    (tmp_path / "lesson.txt").write_text("repeat 4\n    wait 8\n    do push tap\n")
    taught = qmodel.run(Sink(), tmp_path / "run", teacher=tmp_path / "lesson.txt")
    both = qmodel.run(Sink(), resume=taught.folder, explore=True, steps=2500)
    assert taught.rows < both.rows == both.model.rows <= taught.rows + 2500
    assert "push button" not in taught.model.systems[0].actions
    assert {"push button", "push tap"} <= set(both.model.systems[0].actions)


@pytest.mark.blender
def test_the_live_sink_is_explored(tmp_path):
    run = qmodel.run("sink", tmp_path, explore=True, steps=900)
    trace = qmodel.read(run.folder / "trace.csv")
    assert len(trace.actions) == 16
    assert trace.variables["water.count"].max() > 50


def test_it_tries_only_what_is_allowed_and_still_comes_to_an_end(tmp_path):
    trace = explored(Guarded(locked=40), tmp_path)
    assert len(trace) < STEPS / 2 and trace.variables["water.level"].max() == 60
    assert trace.actions.keys() == set(Basin.actions)
