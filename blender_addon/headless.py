"""What a Blender with no window does for qmodel: open a scene, then serve it or save it."""

import runpy
import signal
import traceback
from contextlib import suppress
from pathlib import Path

import bpy

from qmodel.errors import QModelError

from .server import Server
from .stage import Stage


def main(scene: str, task: str, destination: str = "") -> str:
    """Announce the task's outcome and go on until qmodel ends us. Returns only why it failed."""
    try:
        open_scene(Path(scene))
        if task == "save":
            bpy.ops.wm.save_as_mainfile(filepath=destination, compress=True)
            _announce(destination)
            signal.pause()
        server = Server(Stage(bpy.context.scene))
        _announce(server.address)
        while True:
            server.serve()
    except QModelError as error:
        return str(error)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == scene]
        return f"{scene}{''.join(lines[-1:])}: {type(error).__name__}: {error}"


def open_scene(scene: Path) -> None:
    """Open a .blend file without running its scripts, or call a scene.py's `build`."""
    if scene.suffix.lower() == ".blend":
        try:
            bpy.ops.wm.open_mainfile(filepath=str(scene), load_ui=False, use_scripts=False)
        except RuntimeError as error:
            raise QModelError(f"Blender cannot open {scene}. {error}") from None
        if bpy.context.mode != "OBJECT":  # A mesh saved while being edited would look empty.
            bpy.ops.object.mode_set(mode="OBJECT")
        return
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    script = runpy.run_path(str(scene))
    if "build" not in script:
        raise QModelError(f"{scene} has no function `build`. Define one that makes the scene.")
    script["build"]()


def _announce(text: str) -> None:
    with suppress(OSError):  # We end by being killed, which would leave this empty folder behind.
        Path(bpy.app.tempdir).rmdir()
    print("\nqmodel ready:", text, flush=True)
