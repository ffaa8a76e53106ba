"""The extension, installed from its zip into real Blender, with a person at its buttons."""

import ast
import io
import os
import subprocess
import sys
import sysconfig
import time
from contextlib import closing
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import pytest
import zmq
from PIL import Image

from qmodel.agent.person import demonstrate
from qmodel.agent.teacher import Script, teach
from qmodel.bundled import bundled
from qmodel.errors import QModelError
from qmodel.worlds.blender import BlenderWorld
from qmodel.worlds.extension import build_extension
from qmodel.worlds.link import load_keys
from qmodel.worlds.wire import Finished

pytestmark = pytest.mark.blender

BALL = bundled("scenarios") / "ball" / "scene.py"
ADDON = "bl_ext.user_default.qmodel"
# The bpy module has no event loop, so this one calls the timer, and takes the person's commands.
BLENDER = f"""
import os, runpy, select, sys, bpy, numpy
from bpy import ops
sys.modules["qmodel"] = None  # A user's Blender has neither this nor pyzmq.
sys.path.remove({sysconfig.get_path("platlib")!r})
ops.extensions.package_install_files(filepath=sys.argv[1], repo="user_default")
from {ADDON} import graph, operators, panel, session
replies = open(int(sys.argv[2]), "w", buffering=1)
while True:
    if bpy.app.timers.is_registered(session.poll):
        session.poll()
    if select.select([sys.stdin], [], [], 0.001)[0]:
        if not (line := sys.stdin.readline()):
            os._exit(0)
        *statements, last = line.split("; ")
        try:
            exec("; ".join(statements))
            print(repr(eval(last)), file=replies)
        except Exception as error:
            print(repr(str(error)), file=replies)
"""


@pytest.fixture(scope="module")
def zips(tmp_path_factory):
    return build_extension(tmp_path_factory.mktemp("zips"))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("blender")


@pytest.fixture(scope="module")
def blender(zips, home):
    """Runs a line in Blender, and gives its last expression's value, or its error's text."""
    read, write = os.pipe()
    command = [sys.executable, "-c", BLENDER, zips[sys.version_info >= (3, 13)], str(write)]
    env = os.environ | {"BLENDER_USER_RESOURCES": str(home)}
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, env=env, pass_fds=[write]) as process,
        os.fdopen(read) as replies,
    ):
        os.close(write)

        def run(line):
            process.stdin.write(f"{line}\n".encode())
            process.stdin.flush()
            return ast.literal_eval(replies.readline())

        yield run


@pytest.fixture
def press(blender):
    def press(button, **settings):
        assert blender(f"ops.qmodel.{button}(**{settings})") == {"FINISHED"}

    return press


@pytest.fixture
def address(blender, press):
    """Of the ball's scene, being served."""
    blender("ops.wm.read_homefile(use_empty=True)")
    assert blender(f"runpy.run_path({str(BALL)!r})['build']()") is None
    blender("ball = bpy.data.objects['ball']; bpy.context.view_layer.objects.active = ball; 0")
    blender("chosen = operators.preferences(); chosen.address = 'tcp://127.0.0.1:*'; 0")
    press("start")
    yield blender("session.current.address")
    blender("session.stop(); chosen = operators.preferences(); 0")
    blender("chosen.key_folder = ''; chosen.address = 'tcp://127.0.0.1:*'; 0")


def png(width, height):
    Image.new("RGB", (width, height), "white").save(data := io.BytesIO(), "PNG")
    return data.getvalue()


def rows(snapshots):
    return [(row.time, row.values, row.actions) for row in snapshots]


def test_blenders_validator_accepts_each_zip(zips):
    validator = next(Path(find_spec("bpy").origin).parent.glob("*/scripts/*/bl_pkg/cli/*_ext.py"))
    assert len(zips) == 2
    for path in zips:
        subprocess.run([sys.executable, validator, "validate", path], check=True)


def test_it_runs_on_its_own_pyzmq_and_breaks_none_of_blenders_policies(blender, home):
    assert blender("sys.modules['zmq'].__file__").startswith(str(home))
    assert blender("import addon_utils; addon_utils._extensions_warnings_get()") == {}


def test_a_lesson_runs_in_real_time_and_replays_with_no_window(address, blender, press, tmp_path):
    (script := tmp_path / "lesson.txt").write_text("earlier")
    clicks = {3: "move ball to air", 4: "hold ball", 5: "move ball to air", 30: "drop ball"}
    clicks |= {40: "push ball", 55: "move ball to air"}
    graphs, taught = [png(900, 300)], []
    with BlenderWorld(address) as world:
        assert world.attended and blender("ops.qmodel.act.poll()") is False
        began = time.monotonic()
        lesson = demonstrate(world, script, lambda: "at rest", lambda: graphs and graphs.pop(), 7)
        for i, row in enumerate(lesson):
            taught.append(row)
            if i in clicks:
                press("act", action=clicks[i])
            elif i == 45:  # As a kill would find it.
                so_far = Script.read(script)
            elif i == 50:
                press("start_over")
            elif i == 170:
                assert blender("session.current.state") == "at rest"
                assert blender("tuple(graph.image().preview.image_size)") == (512, 171)
                press("finish")
        assert world.reset(7) == taught[0]  # The report's pictures come from a replay.
    assert time.monotonic() - began > 169 / 60
    assert [action for row in taught for action in row.actions] == list(clicks.values())
    assert [row.time for row in taught].count(0) == 2 and len(taught) == 171
    assert blender("ball.matrix_world.translation.z, ball.rigid_body.kinematic") == (
        pytest.approx(0.1),
        False,
    )
    assert (tmp_path / "lesson-1.txt").read_text() == "earlier"
    with BlenderWorld(BALL) as world:
        assert not world.attended
        assert rows(teach(world, Script.read(script), 7)) == rows(taught)
        assert rows(teach(world, so_far, 7)) == rows(taught[:46])


def test_what_is_marked_unobservable_is_hidden_from_the_next_run(address, blender, press):
    assert {"speed", "touching"} <= set(blender("panel.aspects(bpy.context.scene, ball)"))
    for aspect in ("speed", "height", "touching", "height"):
        press("toggle_observable", aspect=aspect)
    with BlenderWorld(address) as world:
        row = world.reset()
        assert blender("ops.qmodel.toggle_observable.poll()") is False
        press("finish")
    assert {"ball.speed", "ball.touching.floor"} <= row.truth.keys() and "ball.height" in row.values
    press("toggle_observable")
    with BlenderWorld(address) as world:
        assert not any("ball" in name for name in [*world.reset().values, *world.actions])


@pytest.mark.parametrize(
    "meddling",
    [
        "bpy.context.scene.frame_set(100)",
        "ball.location.x = 1; 0",
        "bpy.data.objects.remove(ball)",
        "ops.rigidbody.object_remove()",
        "ops.wm.read_homefile(use_empty=True)",
    ],
)
def test_meddling_ends_the_run_and_the_server_goes_on(address, blender, meddling):
    with BlenderWorld(address) as world:
        world.step(["hold ball"])
        blender(meddling)
        with pytest.raises(Finished, match="ended in Blender"):
            world.step()
    assert (
        blender("any(o.rigid_body and o.rigid_body.kinematic for o in bpy.data.objects)") is False
    )


def test_saving_in_mid_run_saves_the_scene_as_it_was(address, blender, tmp_path):
    with BlenderWorld(address) as world:
        start = world.reset()
        list(islice(teach(world, Script.parse("do move ball to air\nwait 1")), 20))
        world.show("", png(9, 9))
        blender(f"ops.wm.save_as_mainfile(filepath={str(tmp_path / 'saved.blend')!r})")
    blender("ops.wm.revert_mainfile()")
    assert blender("graph.image()") is None
    with BlenderWorld(address) as world:
        assert world.reset() == start


def test_a_graph_that_is_no_png_is_refused(address):
    with BlenderWorld(address) as world:
        huge = png(1, 1)[:16] + b"\x7f" * 8
        for graph, reason in [(b"GIF", "a PNG"), (huge, "at most"), (png(9, 9)[:30], "damaged")]:
            with pytest.raises(QModelError, match=reason):
                world.show("", graph)
        assert world.reset().time == 0


def test_keys_made_at_the_button_let_qmodel_in(address, blender, press, tmp_path):
    press("stop")
    blender(f"chosen.key_folder = {str(tmp_path)!r}; 0")
    press("make_keys")
    press("start")
    with BlenderWorld(blender("session.current.address"), keys=load_keys(tmp_path)) as world:
        assert world.reset().time == 0


def test_beyond_loopback_it_serves_only_while_blender_may_be_online(
    address, blender, press, tmp_path
):
    def online(allowed):
        setting = f"bpy.context.preferences.system.use_online_access = {allowed}"
        assert blender(f"{setting}; bpy.app.online_access") is allowed

    online(False)
    assert blender("session.current.address") == address
    press("stop")
    # An interface's name counts as beyond loopback, and this one opens nothing to the network.
    blender(f"chosen.key_folder = {str(tmp_path)!r}; chosen.address = 'tcp://lo:*'; 0")
    press("make_keys")
    assert "Allow Online Access" in blender("ops.qmodel.start()")
    online(True)
    press("start")
    online(False)
    assert blender("session.current, bpy.app.timers.is_registered(session.poll)") == (None, False)


def test_a_scene_with_no_bodies_is_refused_in_words(blender):
    blender("ops.wm.read_homefile(use_empty=True)")
    assert "no rigid bodies" in blender("ops.qmodel.start()")
    assert blender("session.current") is None


def test_disabling_leaves_no_socket_timer_or_handler(address, blender, home):
    handlers = "[h for h in bpy.app.handlers if isinstance(h, list)]"
    left = (
        f"sum('qmodel' in f.__module__ for h in {handlers} for f in h), "
        "bpy.app.timers.is_registered(session.poll), hasattr(bpy.types, 'QMODEL_PT_serving')"
    )
    with BlenderWorld(address) as world:
        world.step(["hold ball"])
        assert blender(left) == (4, True, True)
        assert blender(f"ops.preferences.addon_disable(module={ADDON!r})") == {"FINISHED"}
    assert blender(left) == (0, False, False) and blender("ball.rigid_body.kinematic") is False
    with zmq.Context() as context, closing(context.socket(zmq.ROUTER)) as socket:
        socket.linger = 0
        socket.bind(address)
    repository = str(home / "extensions" / "user_default")
    blender(f"ops.extensions.package_uninstall(repo_directory={repository!r}, pkg_id='qmodel')")
    assert not list(home.glob("extensions/*/qmodel"))
