"""The kitchen's mechanisms in real Blender, and the behaviours that they are made of."""

from itertools import islice

import numpy as np
import pytest

from qmodel.agent.teacher import Script, teach
from qmodel.bundled import bundled
from qmodel.errors import QModelError
from qmodel.worlds.blender import BlenderWorld
from qmodel.worlds.checker import check_world
from qmodel.worlds.launch import save_blend
from tests.staging import column, play, write_scene

pytestmark = pytest.mark.blender

SCENARIOS = bundled("scenarios")


@pytest.fixture(scope="module")
def blend(tmp_path_factory):
    """Every mechanism is tried in a saved file, which has no script."""
    path = tmp_path_factory.mktemp("kitchen") / "kitchen.blend"
    save_blend(SCENARIOS / "kitchen" / "scene.py", path)
    return path


@pytest.fixture(scope="module")
def opened(blend):
    with BlenderWorld(blend) as world:
        yield world


@pytest.fixture
def kitchen(opened):
    opened.reset(1)
    return opened


def after(world, action, steps, name):
    return play(world, action, steps)[-1].values[name]


def test_it_keeps_the_contract(blend):
    check_world(lambda: BlenderWorld(blend, noise=0.01, clumsy=0.1), steps=60)


def test_each_blender_that_builds_the_scene_gives_the_same_trace():
    def lesson():
        script = Script.read(SCENARIOS / "kitchen" / "teacher.txt")
        with BlenderWorld(SCENARIOS / "kitchen" / "scene.py") as world:
            return list(islice(teach(world, script, seed=5), 400))

    assert lesson() == lesson() == lesson()


def test_a_reset_undoes_everything(kitchen):
    def busy():
        rows = [kitchen.reset(4), *play(kitchen, "move cup to dispenser", 20)]
        rows.append(kitchen.step(["push door", "push cup", "push dial", "move plate to sink"]))
        return rows + play(kitchen, None, 12)  # It ends with the cup still tipped.

    assert busy() == busy()


def test_the_oven_heats_only_while_on_and_shut(kitchen):
    heating = column(play(kitchen, "push dial", 130), "oven.temperature")
    assert np.diff(heating[:120]) == pytest.approx(1.5) and set(heating[119:]) == {200}
    assert after(kitchen, "push door", 40, "oven.temperature") == 120
    assert after(kitchen, "push door", 10, "oven.temperature") == 135
    assert after(kitchen, "push dial", 10, "oven.temperature") == 123
    assert after(kitchen, None, 100, "oven.temperature") == 20


def test_the_plate_gets_clean_only_in_the_sink_with_water(kitchen):
    dry = play(kitchen, "move plate to sink", 20)[-1].values
    assert (dry["plate.inside.sink"], dry["plate.dirt"]) == (1, 1)
    assert 0 < after(kitchen, "push tap", 10, "plate.dirt") < 1
    outside = play(kitchen, "move plate to counter", 20)[5:]
    assert column(outside, "water.count").all() and not column(outside, "plate.inside.sink").any()
    assert len(set(column(outside, "plate.dirt"))) == 1
    kitchen.step(["push tap"])
    assert after(kitchen, "move plate to sink", 30, "plate.dirt") == 0
    assert after(kitchen, "push sauce", 1, "plate.dirt") == 0
    assert after(kitchen, "push button", 25, "water.count") == 0  # The plate blocks no drain.
    play(kitchen, "move plate to counter", 12)
    assert after(kitchen, "push sauce", 1, "plate.dirt") == 1


def test_the_cup_is_filled_carried_and_tipped(kitchen):
    for _ in range(3):  # The third time needs spilt juice to have been used again.
        assert after(kitchen, "move cup to dispenser", 45, "cup.juice") == 10
        carried = play(kitchen, "move cup to tray", 15)
        assert set(column(carried, "cup.juice")) == {10}
        assert not carried[-1].values["cup.inside.dispenser"]
        tipped = play(kitchen, "push cup", 35)
        assert list(column(tipped, "cup.tipped")) == [1] * 20 + [0] * 15
        assert tipped[0].values["cup.juice"] == 10 and tipped[-1].values["cup.juice"] == 0


def test_the_cat_touches_only_the_lamp_and_the_radio(kitchen):
    rows = play(kitchen, None, 300)
    assert {a for row in rows for a in row.actions} == {"push lamp by cat", "push radio by cat"}
    changed = {name for name in rows[0].values if len(set(column(rows, name))) > 1}
    assert changed == {"lamp.on", "radio.on"}


def test_the_teacher_works_everything_at_once_though_noisy_and_clumsy(blend):
    with BlenderWorld(blend, noise=0.01, clumsy=0.1) as world:
        rows = list(islice(teach(world, Script.read(SCENARIOS / "kitchen" / "teacher.txt")), 450))
    handled = {action.split()[1] for row in rows for action in row.actions}
    assert handled >= {"tap", "button", "plate", "sauce", "dial", "door", "ball", "cup"}
    assert len(rows[0].values) == 15 and list(rows[0].truth) == ["plug.open"]


@pytest.mark.parametrize(
    ("name", "variables"),
    [
        ("oven", {"dial.on", "door.open", "oven.temperature"}),
        ("dishes", {"tap.on", "water.count", "plate.dirt", "plate.inside.sink"}),
        ("cup", {"cup.juice", "cup.tipped", "cup.inside.dispenser"}),
    ],
)
def test_each_mechanism_is_a_scenario(name, variables):
    with BlenderWorld(SCENARIOS / name / "scene.py") as world:
        rows = list(islice(teach(world, Script.read(SCENARIOS / name / "teacher.txt")), 200))
    assert set(rows[0].values) == variables
    assert any(row.values != rows[0].values for row in rows)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("heat=0, qmodel_changes='heat'", "qmodel_changes of pot must name a .* Float"),
        ("on=0, qmodel_sets='on', qmodel_sets_when='pot.on >> 1'", "has 'pot.on >> 1'"),
        ("qmodel_measures='sped'", "lists sped"),
    ],
    ids=["whole", "condition", "measure"],
)
def test_a_faulty_setting_is_named(tmp_path, settings, message):
    scene = f"""
        kit.physics(fps=10, substeps=1)
        kit.rigid(kit.box("pot", (0, 0, 0), (1, 1, 1), {settings}), "BOX", active=True)
    """
    with pytest.raises(QModelError, match=message):
        BlenderWorld(write_scene(tmp_path, scene))
