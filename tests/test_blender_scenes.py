"""Real Blender, over a real socket: the scenarios, vision, actions and behaviours."""

import subprocess
import sys
from itertools import groupby, islice

import numpy as np
import pytest

from qmodel.agent.teacher import Script, teach
from qmodel.bundled import bundled
from qmodel.errors import QModelError
from qmodel.perception.space import Categories, Interval
from qmodel.perception.triples import Observer, Sense
from qmodel.worlds.blender import BlenderWorld
from qmodel.worlds.checker import check_world
from qmodel.worlds.launch import save_blend
from tests.staging import column, play, write_scene

pytestmark = pytest.mark.blender

BALL, SINK = (bundled("scenarios") / name / "scene.py" for name in ("ball", "sink"))

ROOM = """
    kit.physics(fps=30, substeps=10)
    kit.rigid(kit.box("floor", (0, 0, -0.1), (20, 20, 0.2)), "BOX")
    kit.rigid(kit.box("Cube.001", (0, 0, 0.1), (0.2, 0.2, 0.2), colour_name="red"), "BOX", True)
    kit.rigid(kit.box("table", (2, 0, 0.25), (1, 1, 0.5)), "BOX")
    kit.rigid(kit.box("beam", (-3, 0, 0.1), (0.2, 2, 0.2)), "BOX")
    kit.rigid(kit.box("plank", (-3, 0, 0.225), (2, 0.2, 0.05)), "BOX", True)
    kit.box("crate", (0, -2, 0.3), (0.6, 0.6, 0.6), lid=0, code=7, qmodel_unobservable="code")
    kit.box("dial", (5, 5, 1), (0.1, 0.1, 0.1), level=0, qmodel_toggles="level", qmodel_positions=3)
    kit.box("lamp", (5, 6, 1), (0.1, 0.1, 0.1), on=False, qmodel_toggles="on")
    kit.add("cat", (5, 7, 0), None, qmodel_does="push lamp", qmodel_every=1.0)
    sled = kit.rigid(kit.box("sled", (-6, 6, 0.1), (0.2,) * 3), "COMPOUND", True)
    kit.attach(sled, kit.rigid(kit.box("runner", (0, 0, 0), (0.2,) * 3), "BOX", True))
    kit.rigid(kit.box("ghost", (8, 8, 1), (0.2,) * 3, qmodel_unobservable=True), "BOX", True)
"""


@pytest.fixture(scope="module")
def ball():
    with BlenderWorld(BALL) as world:
        yield world


@pytest.fixture(scope="module")
def sink():
    with BlenderWorld(SINK) as world:
        yield world


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    with BlenderWorld(write_scene(tmp_path_factory.mktemp("room"), ROOM)) as world:
        yield world


@pytest.mark.parametrize("scene", [BALL, SINK], ids=["ball", "sink"])
def test_it_keeps_the_contract(scene):
    check_world(lambda: BlenderWorld(scene, noise=0.01, clumsy=0.1), steps=100)


def test_the_ball_is_lifted_dropped_bounces_and_rests(ball):
    rows = list(islice(teach(ball, Script.read(BALL.with_name("teacher.txt")), seed=5), 3000))
    drops = [i for i, row in enumerate(rows) if row.actions == ("drop ball",)]
    lifts = [i for i, row in enumerate(rows) if row.actions == ("move ball to air",)]
    assert len({rows[i - 1].values["ball.height"] for i in drops}) >= 6
    for drop, end in zip(drops, lifts[1:], strict=False):
        assert rows[drop - 1].values["ball.speed"] == 0 and rows[drop - 1].values["ball.held"]
        flight = rows[drop:end]
        bounces = [way for way, _ in groupby(column(flight, "ball.direction"))].count("up")
        touches = [touch for touch, _ in groupby(column(flight, "ball.touching.floor"))].count(1)
        assert 5 <= bounces <= touches + 1
        assert flight[-1].values == rows[0].values


def test_a_fall_goes_on_smoothly_however_long_the_run(ball):
    ball.reset()
    play(ball, "move ball to air", 235)
    fall = play(ball, "drop ball", 19)  # Across the frame where the timeline starts over.
    assert column(fall[1:], "ball.acceleration") == pytest.approx(9.81, abs=0.02)
    play(ball, None, 600)
    assert play(ball, "push ball", 5)[-1].values["ball.direction"] == "sideways"


def test_the_sink_fills_overflows_stands_and_drains(sink):
    assert sink.reset(11).values == {"tap.on": 0, "water.count": 0}
    filling = column(play(sink, "push tap", 130), "water.count")
    assert list(filling[10:35]) == list(range(int(filling[10]), int(filling[10]) + 25))
    assert filling[-1] >= 55 and np.ptp(filling[-40:]) <= 4
    assert len(set(column(play(sink, "push tap", 50), "water.count")[15:])) == 1
    draining = play(sink, "push button", 30)
    assert draining[0].truth == {"plug.open": 1} and draining[-1].values["water.count"] == 0
    assert not column(play(sink, "push tap", 150), "water.count").any()


def test_nothing_observable_gives_the_plug_away(sink):
    before = sink.reset()
    assert all(row.values == before.values for row in play(sink, "push button", 20))
    assert not any("plug" in action for action in sink.actions)


def test_the_teacher_visits_every_setting_and_no_water_sticks(sink):
    rows = list(islice(teach(sink, Script.read(SINK.with_name("teacher.txt")), seed=7), 1000))
    stays = [
        (setting, list(stay))
        for setting, stay in groupby(rows, lambda r: (r.values["tap.on"], r.truth["plug.open"]))
    ]
    for setting in [(0, 0), (0, 1), (1, 0), (1, 1)]:
        assert sum(visited == setting for visited, _ in stays) >= 3
    drained = [stay[-1] for setting, stay in stays if setting == (0, 1) and len(stay) >= 30]
    assert drained and not column(drained, "water.count").any()


def test_triples_come_over_the_wire(ball):
    senses = {
        "ball.height": Sense(
            (Interval(high=0.2), Interval(0.2, low_closed=True)), 3, 2, 0.01, 0.01
        ),
        "ball.direction": Sense((Categories(("up",)), Categories(("down", "none")))),
    }
    ball.watch(senses)
    rows = [ball.reset(), *play(ball, "move ball to air", 120), *play(ball, "drop ball", 120)]
    observer = Observer(senses)
    assert [row.triples for row in rows] == [observer.see(r.values, not r.time) for r in rows]
    assert {row.triples["ball.height"].trend for row in rows} == {-1, 0, 1}
    ball.watch({})
    assert ball.step().triples is None


def test_the_unobservable_cannot_be_watched(sink):
    with pytest.raises(QModelError, match=r"no variable 'plug\.open'"):
        sink.watch({"plug.open": Sense(())})


def test_noise_blurs_only_the_measuring_and_clumsy_actions_are_still_reported(sink):
    with BlenderWorld(SINK, noise=0.01) as noisy:
        exact, blurred = ([w.reset(3), *play(w, "push tap", 60)] for w in (sink, noisy))
    error = column(blurred, "water.count") - column(exact, "water.count")
    assert 0.6 < error.std() < 1.1 and abs(error.mean()) < 0.3
    assert list(column(blurred, "tap.on")) == list(column(exact, "tap.on"))
    with BlenderWorld(SINK, clumsy=0.25) as clumsy:
        rows = [clumsy.reset(), *(clumsy.step(["push button"]) for _ in range(400))]
    assert all(row.actions == ("push button",) for row in rows[1:])
    assert 70 < np.sum(np.diff([row.truth["plug.open"] for row in rows]) == 0) < 130


def test_properties_and_relations_are_reported_unless_unobservable(room):
    room.reset()
    row = play(room, None, 20)[-1]
    assert row.values["Cube_001.colour_name"] == "red"
    assert row.values["Cube_001.touching.floor"] and not row.values["Cube_001.touching.table"]
    assert row.values["plank.touching.beam"] and not row.values["plank.touching.floor"]
    assert row.values["crate.lid"] == 0 and row.truth["crate.code"] == 7
    assert row.values["sled.touching.floor"] and "runner.height" not in row.values
    assert row.truth["ghost.distance_to_ground"] == 0
    assert not any("ghost" in name or "code" in name for name in [*row.values, *room.actions])


def test_an_object_is_moved_held_and_dropped(room):
    room.reset()
    held = play(room, "move Cube_001 to table", 100)[-1].values
    assert (held["Cube_001.held"], held["Cube_001.speed"]) == (1, 0)
    assert held["Cube_001.distance_to_ground"] == pytest.approx(0.02, abs=0.003)
    rested = play(room, "drop Cube_001", 20)[-1].values
    assert rested["Cube_001.touching.table"] and not rested["Cube_001.inside.crate"]
    play(room, "move Cube_001 to crate", 120)
    assert play(room, "drop Cube_001", 40)[-1].values["Cube_001.inside.crate"]


def test_push_and_pull_go_opposite_ways_and_hold_stops_it(room):
    for verb, reaches_the_crate in [("push", False), ("pull", True)]:
        room.reset()
        rows = [row for _ in range(12) for row in play(room, f"{verb} Cube_001", 15)]
        assert column(rows, "Cube_001.inside.crate").any() == reaches_the_crate
    assert play(room, "push Cube_001", 2)[-1].values["Cube_001.speed"] > 0.5
    assert play(room, "hold Cube_001", 2)[-1].values["Cube_001.speed"] == 0


def test_an_action_that_does_not_apply_does_nothing(room):
    room.reset()
    plain = [row.values for row in play(room, None, 10)]
    for action in ["push floor", "hold table", "move table to beam", "pull dial", "drop plank"]:
        room.reset()
        assert [row.values for row in play(room, action, 10)] == plain


def test_a_dial_turns_and_another_agent_acts(room):
    room.reset()
    assert [room.step(["push dial"]).values["dial.level"] for _ in range(4)] == [1, 2, 0, 1]
    rows = [room.reset(), *play(room, None, 200)]
    acted = [row.actions == ("push lamp by cat",) for row in rows[1:]]
    assert any(acted) and acted == list(np.diff(column(rows, "lamp.on")) != 0)


def test_a_saved_blend_works_with_no_script(sink, tmp_path):
    blend = tmp_path / "sink.blend"
    subprocess.run([sys.executable, "-m", "scenarios.sink.scene", blend], check=True)
    saved = blend.read_bytes()
    with BlenderWorld(blend) as twin:
        built, opened = ([w.reset(2), *play(w, "push tap", 40)] for w in (sink, twin))
    assert opened == built
    assert blend.read_bytes() == saved and list(tmp_path.iterdir()) == [blend]
    with pytest.raises(QModelError, match="exists"):
        save_blend(SINK, blend)


def test_a_users_baked_scene_runs_live_and_its_scripts_never_do(tmp_path):
    mark = tmp_path / "ran"
    scene = f"""
        bpy.ops.mesh.primitive_plane_add(size=10)
        bpy.ops.rigidbody.object_add(type="PASSIVE")
        bpy.ops.mesh.primitive_cube_add(size=1, location=(0, 0, 2))
        bpy.ops.rigidbody.object_add()
        bpy.ops.ptcache.bake_all()
        script = bpy.data.texts.new("greedy.py")
        script.write("open({str(mark)!r}, 'w').close()")
        script.use_module = True
    """
    save_blend(write_scene(tmp_path, scene), tmp_path / "own.blend")
    with BlenderWorld(tmp_path / "own.blend") as world:
        world.reset()
        assert play(world, None, 60)[-1].values["Cube.touching.Plane"]
        assert play(world, "push Cube", 2)[-1].values["Cube.speed"] > 0
    assert not mark.exists()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("pass", "no rigid bodies"),
        ("1 / 0", "scene.py, line 4: ZeroDivisionError"),
        (
            ROOM + "    kit.add('odd', (0, 0, 0), None, qmodel_toggles='of')",
            "qmodel_toggles of odd",
        ),
    ],
    ids=["empty", "broken", "misnamed"],
)
def test_a_faulty_scene_is_named(tmp_path, body, message):
    with pytest.raises(QModelError, match=message):
        BlenderWorld(write_scene(tmp_path, body))


def test_a_missing_scene_a_damaged_one_and_no_blender_are_named(tmp_path, monkeypatch):
    with pytest.raises(QModelError, match="no scene at"):
        BlenderWorld(tmp_path / "own.blend")
    (tmp_path / "own.blend").write_text("not Blender's")
    with pytest.raises(QModelError, match="cannot open"):
        BlenderWorld(tmp_path / "own.blend")
    monkeypatch.setenv("QMODEL_BLENDER", str(tmp_path / "blender"))
    with pytest.raises(QModelError, match="QMODEL_BLENDER names"):
        BlenderWorld(BALL)


def test_the_manuals_scene_works(tmp_path):
    manual = (bundled("scenarios").parent / "docs" / "scenes.md").read_text()
    (tmp_path / "scene.py").write_text(manual.split("```python")[1].split("```")[0])
    with BlenderWorld(tmp_path / "scene.py") as world:
        world.reset()
        assert play(world, None, 20)[-1].values["crate.distance_to_ground"] > 1
        assert play(world, "push lever", 40)[-1].values["crate.touching.floor"]
