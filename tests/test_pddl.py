"""The exported PDDL, solved by Fast Downward, and its plans played as teachers' scripts."""

import re
import subprocess
import sys

import numpy as np
import pytest
from unified_planning.io import PDDLReader
from unified_planning.shortcuts import OneshotPlanner, get_environment

import qmodel
from qmodel.agent.actor import Actor
from qmodel.agent.teacher import Script, teach
from qmodel.errors import QModelError
from qmodel.planning.goal import met, parse_goal
from qmodel.planning.pddl import to_pddl
from qmodel.worlds.catalogue import find_scenario
from tests.example_model import HOSTILE
from tests.simulated import Automaton, Basin, Scullery, log_of, model_of

get_environment().credits_stream = None
NOISE = np.random.default_rng(0).normal(size=200)
LAMP = {"lamp": np.arange(200) // 20 % 2}


@pytest.fixture(autouse=True)
def planner_finds_its_modules(monkeypatch):
    """Fast Downward is a script that imports from its own folder."""
    monkeypatch.delenv("PYTHONSAFEPATH", raising=False)


def solved(folder, model, goal, start=None):
    """The script of Fast Downward's plan: the comments above its actions."""
    domain, problem = qmodel.export(model, pddl=folder, goal=goal, start=start)
    with OneshotPlanner(name="fast-downward") as planner:
        plan = planner.solve(PDDLReader().parse_problem(str(domain), str(problem))).plan
    found = re.findall(r"((?:  ; .*\n)+)  \(:action (\S+)", domain.read_text("utf-8"))
    scripts = {name: comment.replace("  ; ", "") for comment, name in found}
    return "".join(scripts[step.action.name] for step in plan.actions)


def reaches(world, script, goal):
    return met(parse_goal(goal), list(teach(world, Script.parse(script)))[-1].values)


@pytest.mark.blender
def test_the_plan_reaches_the_goal_in_the_live_sink(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # Fast Downward writes its scratch files here.
    scenario, fill = find_scenario("sink"), "water.count >= 40, tap.on = 0"
    with scenario.open() as world:
        model = qmodel.learn(log_of(list(teach(world, Script.read(scenario.teacher)))))
        filling = solved(tmp_path, model, fill)
        assert reaches(world, filling, fill)
        emptying = solved(
            tmp_path,
            model,
            "water.count = 0",
            log_of(list(teach(world, Script.parse(filling + "wait 2")))),
        )
        assert reaches(world, filling + "wait 2\n" + emptying, "water.count = 0")

        *_, unplugged = teach(world, Script.parse("do push button\nwait 1"))
        *_, last = Actor(world, model, fill).pursue(iter([unplugged]))
        assert met(parse_goal(fill), last.values)


@pytest.mark.parametrize(
    ("kind", "goal"),
    [(Basin, "water.level = 33, tap.on = 0"), (Scullery, "plate.dirt = 0, plate.dipped = 0")],
)
def test_thresholds_and_needs(tmp_path, monkeypatch, kind, goal):
    monkeypatch.chdir(tmp_path)
    assert reaches(kind(), solved(tmp_path, model_of(kind), goal), goal)


def test_names_stay_text_and_an_unusual_outcome_is_kept_if_needed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    action, place = "go) (:action evil ; é", "a\n(:goal (and))" + HOSTILE[0]
    moves = {("start", action): {place: 1}, (place, "42"): {"start": 0.8, "end": 0.2}}
    model = Automaton(moves, ["start"]).learned(100, 12)
    assert solved(tmp_path, model, "place = end").splitlines()[::2] == [f"do {action}", "do 42"]


def test_a_domain_alone_covers_every_system():
    files = to_pddl(model_of(Scullery))
    assert list(files) == ["domain.pddl"]
    names = {
        action.name for action in PDDLReader().parse_problem_string(files["domain.pddl"]).actions
    }
    assert {name.rpartition("-")[0] for name in names} == {
        "wait",
        *(f"do-{action.replace(' ', '-')}" for action in Scullery.actions),
    }


@pytest.mark.parametrize(
    ("log", "systems", "goal", "start"),
    [
        ({"x": NOISE}, 0, "x > 0", "x > 0"),
        (LAMP | {"x": NOISE}, 1, "x > 0", "x > 0"),
        (LAMP | {"episode": np.arange(200) // 20}, 1, "lamp = 0", None),
    ],
    ids=["no system", "none that bears on the goal", "no transition"],
)
def test_with_nothing_to_do_it_is_still_pddl(tmp_path, monkeypatch, log, systems, goal, start):
    monkeypatch.chdir(tmp_path)
    model = qmodel.learn(log)
    assert len(model.systems) == systems
    assert PDDLReader().parse_problem_string(to_pddl(model)["domain.pddl"]).fluents
    assert solved(tmp_path, model, goal, start) == ""
    # Above, Fast Downward reads only what unified-planning has written again.
    translate = [sys.executable, "-m", "fast_downward.translate", "domain.pddl", "problem.pddl"]
    subprocess.run(translate, check=True)


def test_an_unreachable_goal_is_refused():
    with pytest.raises(QModelError, match="cannot be reached"):
        to_pddl(model_of(Basin), "water.level > 500")
