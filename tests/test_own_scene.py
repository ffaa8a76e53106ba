"""A user's own .blend file: the manual's tutorial, and what qmodel must leave alone."""

import io
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from qmodel.errors import QModelError
from qmodel.worlds.blender import BlenderWorld
from qmodel.worlds.launch import save_blend

pytestmark = pytest.mark.blender

MANUAL = (Path(__file__).parents[1] / "docs" / "blender.md").read_text()
CUBES = re.findall(r"^\| (\w+) \| (.+) \| (.+) \| Add (\w+) \|$", MANUAL, re.M)
SCENE = "import bpy\ndef build():\n" + "".join(
    f"""
    bpy.ops.mesh.primitive_cube_add(location=({location}))
    bpy.context.object.name, bpy.context.object.scale = {name!r}, ({scale})
    bpy.ops.object.transform_apply(location=False, rotation=False)
    bpy.ops.rigidbody.object_add(type={kind.upper()!r})
"""
    for name, location, scale, kind in CUBES
)
# Each way in which a file can carry code would leave a mark beside it. It is saved in mid-edit.
SCRIPTS = """
    script = bpy.data.texts.new("greedy.py")
    script.write("open({mark!r}, 'w')")
    script.use_module = True
    bpy.ops.object.empty_add()
    bpy.context.object.driver_add("location", 0).driver.expression = "open({mark!r}, 'w') and 0"
    bpy.context.view_layer.objects.active = bpy.data.objects["crate"]
    bpy.ops.object.mode_set(mode="EDIT")
"""


def block(language):
    return MANUAL.split(f"```{language}\n")[1].split("```")[0]


def files(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*.*")}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    (folder / "scene.py").write_text(SCENE + SCRIPTS.format(mark=str(folder / "script.ran")))
    (folder / "teacher.txt").write_text(block("text"))
    save_blend(folder / "scene.py", folder / "crate.blend")
    (folder / "script.ran").unlink(missing_ok=True)  # Its author's Blender did run the driver.
    return folder


def test_the_tutorial_gives_a_graph_and_neither_changes_the_file_nor_runs_its_scripts(folder):
    before = files(folder)
    program, *arguments = shlex.split(block("sh"))
    subprocess.run([Path(sys.executable).with_name(program), *arguments], cwd=folder, check=True)
    out = folder / "out"
    assert {path: was for path, was in files(folder).items() if path.parent != out} == before
    systems = json.loads((out / "model.json").read_text())["systems"]
    actions = {arrow["action"] for system in systems for arrow in system["transitions"]}
    assert {"move crate to table", "drop crate", "push crate", None} <= actions
    assert "push crate" in (out / "model.svg").read_text() and (out / "report.html").exists()


def test_a_picture_shows_the_present_frame_and_changes_nothing(folder):
    def play(world, pictures=None):
        rows = [world.reset()]
        for i in range(90):
            rows.append(world.step({0: ["move crate to table"], 60: ["drop crate"]}.get(i, [])))
            if pictures is not None and i in (0, 61):
                pictures.append(np.array(Image.open(io.BytesIO(world.picture())), int))
        return rows

    before, pictures = files(folder), []
    with BlenderWorld(folder / "crate.blend") as world:
        assert play(world, pictures) == play(world)
    on_floor, on_table = pictures
    assert on_floor.shape == (270, 360, 3) and (abs(on_floor - on_table) > 30).mean() > 0.005
    assert files(folder) == before


@pytest.mark.parametrize(
    ("typo", "cure"),
    [("qmodel_toward=9", "qmodel_towards"), ("qmodel_changes_when='swich.on'", "switch.on")],
)
def test_a_mistyped_setting_is_named(tmp_path, typo, cure):
    (tmp_path / "scene.py").write_text(
        "from scenarios.parts import kit\n"
        "def build():\n"
        "    kit.physics(fps=10, substeps=1)\n"
        "    kit.rigid(kit.box('switch', (0, 0, 0), (1, 1, 1), on=0, qmodel_toggles='on'), 'BOX')\n"
        f"    kit.box('pot', (3, 0, 0), (1, 1, 1), heat=0.0, qmodel_changes='heat', {typo})\n"
    )
    with pytest.raises(QModelError, match=f"Did you mean '{cure}'"):
        BlenderWorld(tmp_path / "scene.py")
