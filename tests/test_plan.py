"""Plans, in models that are learned from simulated worlds."""

import json
import random
import subprocess
import sys

import pytest

import qmodel
from qmodel.errors import QModelError
from qmodel.model.storage import save_model, to_json
from qmodel.views.plans import plan_json, plan_text
from tests.simulated import Automaton, Basin, Scullery, log_of, model_of

FILL = "water.level >= 35, tap.on = 0"


def actions(steps):
    return [step.action for step in steps]


def test_a_threshold_need_not_be_a_learned_cut():
    plan = qmodel.plan(model_of(Basin), FILL)
    assert actions(plan.steps) == ["push tap", None, "push tap"]
    assert plan.steps[1].duration == pytest.approx(3.6, abs=0.3)
    assert plan.chance > 0.95
    assert "until water.level >= 35" in plan_text(plan)


def test_a_rise_is_stopped_early_by_what_is_still_on_its_way():
    plan = qmodel.plan(model_of(Basin), "water.level = 35, tap.on = 0")
    assert plan.steps[-2].until["water.level"].region.low == 35 - Basin.delay


def test_an_unknown_plug_is_found_out():
    plan = qmodel.plan(model_of(Basin), FILL, "water.level = 0, tap.on = 0")
    assert len(plan.start) == 2
    [fork] = [step for step in plan.steps if step.otherwise]
    [branch] = fork.otherwise
    lines = [actions(plan.steps), actions(branch.steps)]
    assert sorted(line.count("push button") for line in lines) == [0, 1]
    assert plan.chance > 0.95 and 0.3 < plan.straight_chance < 0.7


def test_a_log_tells_the_plug_at_its_end():
    world = Basin()
    script = ["push tap", *[None] * 20, "push button", *[None] * 30, "push tap", *[None] * 10]
    rows = [world.reset(), *(world.step([action] if action else []) for action in script)]
    plan = qmodel.plan(model_of(Basin), FILL, log_of(rows))
    assert actions(plan.steps).count("push button") == 1 and plan.straight_chance > 0.9


def test_a_goal_that_holds_needs_no_step():
    plan = qmodel.plan(model_of(Basin), "water.level < 20", "water.level = 10")
    assert not plan.steps and plan.chance == 1 and "holds already" in plan_text(plan)


def test_a_state_is_a_goal_and_a_start():
    model = model_of(Basin)
    full = next(s for s in model.systems[0].states if 60 in s.values["water.level"].region)
    assert qmodel.plan(model, full.id).steps[-1].states == (full.id,)
    assert "push button" in actions(qmodel.plan(model, "water.level = 0", full.id).steps)


def test_a_goal_spans_systems_and_leaves_the_others_alone():
    plan = qmodel.plan(model_of(Scullery), "plate.dirt = 0, plate.dipped = 0")
    assert sorted(filter(None, actions(plan.steps))) == ["dip plate", "lift plate", "push tap"]


def test_the_likeliest_way_is_taken_and_not_the_shortest():
    moves = {
        ("bank", "jump"): {"far": 0.5, "river": 0.5},
        ("bank", "walk"): {"bridge": 0.9, "river": 0.1},
        ("bridge", "walk"): {"far": 0.9, "river": 0.1},
    }
    plan = qmodel.plan(Automaton(moves, ["bank"]).learned(1500, 4), "place = far")
    assert actions(plan.steps) == ["walk", "walk"]
    assert plan.chance == pytest.approx(0.81, abs=0.04)
    assert "no way on is known" in plan_text(plan)


def test_an_action_that_only_informs_is_taken_before_a_risk():
    moves = {}
    for side, other in (("left", "right"), ("right", "left")):
        moves[f"hall/{side}", "listen"] = {f"roar {side}": 1}
        moves[f"roar {side}", "step back"] = {f"hall/{side}": 1}
        moves[f"hall/{side}", f"open {side}"] = {"eaten": 1}
        moves[f"hall/{side}", f"open {other}"] = {"gold": 1}
        moves["gold", "step back"] = moves["eaten", "listen"] = {"over": 1}
    moves["door", "enter"] = {"hall/left": 0.5, "hall/right": 0.5}
    plan = qmodel.plan(Automaton(moves, ["door"]).learned(1500, 14), "place = gold")
    assert actions(plan.steps)[:3] == ["enter", "listen", "step back"] and plan.chance > 0.9


def test_another_agents_actions_are_not_planned_with():
    moves = {("dark", "push lamp by cat"): {"lit": 1}, ("lit", "push lamp"): {"dark": 1}}
    model = Automaton(moves, ["dark"]).learned(20, 40)
    assert actions(qmodel.plan(model, "place = dark", "place = lit").steps) == ["push lamp"]
    with pytest.raises(QModelError, match="cannot be reached"):
        qmodel.plan(model, "place = lit")


def test_a_stochastic_machine_of_200_states():
    choices, names = random.Random(0), [f"p{number}" for number in range(200)]
    moves = {
        (name, action): dict(zip(choices.sample(names, 2), (0.9, 0.1), strict=True))
        for name in names
        for action in "abc"
    }
    plan = qmodel.plan(Automaton(moves, ["p0"]).learned(100, 1200), "place = p199")
    place, chance = "p0", 1.0
    for step in plan.steps:
        [onward] = step.until["place"].region.values
        place, chance = onward, chance * moves[place, step.action][onward]
    assert place == "p199" and plan.straight_chance == pytest.approx(chance, abs=0.15)


@pytest.mark.parametrize(
    ("goal", "start", "message"),
    [
        ("water.levl > 3", None, "no variable 'water.levl'. Did you mean 'water.level'"),
        ("water.level > high", None, "holds numbers"),
        ("s999", None, "no state s999"),
        ("fill it", None, "not a comparison"),
        ("water.level > 500", None, "cannot be reached.*only seen from 0 to 60"),
        ("water.level > 9, water.level < 3", None, "cannot be reached.*no value"),
        (FILL, "water.level = 500", "No state of"),
        (FILL, "tap.of = 1", "Did you mean 'tap.on'"),
    ],
)
def test_a_mistyped_goal_and_an_unreachable_one_say_which(goal, start, message):
    with pytest.raises(QModelError, match=message):
        qmodel.plan(model_of(Basin), goal, start)


def test_the_command_prints_the_plan_and_imports_nothing_heavy(tmp_path):
    save_model(model_of(Basin), tmp_path / "model.json")
    command = ["-X", "importtime", "-m", "qmodel", "plan", tmp_path, "--goal", FILL, "--json"]
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True)
    assert json.loads(done.stdout) == json.loads(to_json(plan_json(qmodel.plan(tmp_path, FILL))))
    assert [step["action"] for step in json.loads(done.stdout)["steps"]][::2] == ["push tap"] * 2
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported and not imported & {"scipy", "duckdb", "networkx", "matplotlib"}
