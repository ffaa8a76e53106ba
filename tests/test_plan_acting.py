"""The actor, in simulated worlds."""

from dataclasses import replace

import pytest
from msgspec import structs

import qmodel
from qmodel.agent.actor import Actor
from qmodel.errors import QModelError
from qmodel.model.model import Duration
from qmodel.model.storage import save_model
from qmodel.planning.goal import met, parse_goal
from tests.simulated import Automaton, Basin, Guarded, Scullery, log_of, model_of, play

FILL = "water.level >= 50, tap.on = 0"


def pursue(world, model, goal, seed=0, lead=0, steps=None):
    """From where `lead` rows of unseen random play left the world."""
    actor = Actor(world, model, goal, steps)
    return actor, list(actor.pursue(iter(play(world, lead, seed)[-1:])))


def done(rows):
    return [action for row in rows[1:] for action in row.actions]


@pytest.mark.parametrize("clumsy", [0, 0.1])
@pytest.mark.parametrize("goal", [FILL, "water.level = 0", "water.level = 33, tap.on = 0"])
def test_it_stops_on_the_row_that_meets_the_goal(goal, clumsy):
    for seed in range(10):
        actor, rows = pursue(Basin(clumsy), model_of(Basin), goal, seed, lead=150)
        meeting = [met(parse_goal(goal), row.values) for row in rows]
        assert actor.reached and meeting == [False] * (len(rows) - 1) + [True], actor.notes
        assert len(done(rows)) <= 12


@pytest.mark.parametrize(
    "goal",
    [
        "plate.dirt = 0, plate.dipped = 0",
        "oven.heat >= 150, oven.on = 0",
        "oven.heat >= 150, plate.dirt = 0, water.level = 0",
    ],
)
def test_goals_that_span_systems(goal):
    for seed in range(3):
        actor, rows = pursue(Scullery(), model_of(Scullery), goal, seed, lead=50 * seed)
        assert actor.reached and met(parse_goal(goal), rows[-1].values), actor.notes


def test_it_plans_again_when_the_plug_is_pulled_behind_its_back():
    class Meddled(Basin):
        def tick(self, done):
            super().tick(done | {"push button"} if self.row == 30 else done)

    actor, rows = pursue(Meddled(), model_of(Basin), FILL)
    assert actor.reached and done(rows) == ["push tap", "push button", "push tap"]


def test_a_broken_action_is_avoided():
    moves = {
        ("down", "lift"): {"up": 1},
        ("down", "climb"): {"landing": 1},
        ("landing", "climb"): {"up": 1},
        ("up", "slide"): {"down": 1},
    }
    model = Automaton(moves, ["down"]).learned(20, 50)
    actor, rows = pursue(
        Automaton(moves | {("down", "lift"): {"down": 1}}, ["down"]), model, "place = up"
    )
    assert actor.reached and done(rows)[0] == "lift" and done(rows)[-2:] == ["climb", "climb"]


def test_an_overdue_wait_is_met_with_an_action_that_seemed_to_do_nothing():
    world = Automaton({("idle", "arm"): {"done": 1}, ("done", "clear"): {"idle": 1}}, ["idle"])
    model = world.learned(20, 50)
    [system] = model.systems
    arming = next(t for t in system.transitions if t.action == "arm" and t.source != t.target)
    system.transitions.append(structs.replace(arming, target=arming.source))
    arming.action, arming.duration = None, Duration(9, 9, 9)
    actor, rows = pursue(world, model, "place = done")
    assert actor.reached and done(rows) == ["arm"] and len(rows) > 9


def test_it_gives_up_in_a_world_that_never_rests():
    class Restless(Automaton):
        def _advance(self, actions):
            self.state = {"day": "night", "night": "day"}.get(self.state, self.state)
            return super()._advance(actions)

    world = Restless({("dusk", "go"): {"day": 1}}, ["dusk"])
    model, world.starts = world.learned(40, 10), ["day"]
    actor, rows = pursue(world, model, "place = dusk")
    assert not actor.reached and "nothing that was seen" in actor.notes[-1] and len(rows) < 50


class Dry(Basin):
    def tick(self, done):
        super().tick(done)
        self.level = 0


class Brief(Basin):
    def _advance(self, actions):
        return replace(super()._advance(actions), ended=self.row >= 20)


@pytest.mark.parametrize(
    ("world", "goal", "steps", "reason", "most"),
    [
        (Basin(dead=["push tap"]), FILL, None, "did not help", 150),
        (Dry(), FILL, None, "Gave up", 1500),
        (Basin(), FILL, 15, "steps were spent", 15),
        (Basin(), "water.level > 500", None, "only seen from 0 to 60", 100),
        (Brief(), FILL, None, "episode ended", 20),
        (Guarded(locked=10_000), FILL, None, "push tap was not allowed", 150),
    ],
)
def test_it_gives_up_and_says_why(world, goal, steps, reason, most):
    actor, rows = pursue(world, model_of(Basin), goal, steps=steps)
    assert not actor.reached and reason in actor.notes[-1] and len(rows) <= most + 1


def test_it_waits_for_an_action_to_be_allowed():
    actor, rows = pursue(Guarded(locked=12), model_of(Basin), FILL)
    assert actor.reached and rows[13].actions == ("push tap",)


def test_a_bad_goal_or_another_worlds_model_is_refused_before_any_row():
    with pytest.raises(QModelError, match="Did you mean"):
        Actor(Basin(), model_of(Basin), "water.levl > 3")
    with pytest.raises(QModelError, match=r"another world.*action"):
        Actor(Automaton({("a", "go"): {"a": 1}}, ["a"]), model_of(Basin), FILL)
    world = Basin()
    with pytest.raises(QModelError, match=r"another world.*variable"):
        next(Actor(world, model_of(Scullery), FILL).pursue(iter([world.reset()])))


def test_a_goal_on_a_derived_variable():
    model = qmodel.learn(log_of(play(Basin(), 8000, pause=80)), derive={"room": "60 - water.level"})
    actor, rows = pursue(Basin(), model, "room <= 20")
    assert actor.reached and rows[-1].values["water.level"] == 40


def test_a_run_writes_its_trace_and_leaves_the_model_alone(tmp_path):
    save_model(model_of(Basin), path := tmp_path / "model.json")
    before = path.read_bytes()
    run = qmodel.run(Basin(), tmp_path, model=path, goal=FILL)
    assert run.reached and path.read_bytes() == before
    assert qmodel.read(tmp_path / "trace.csv").variables["water.level"][-1] >= 50
