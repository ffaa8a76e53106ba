"""Starts Blender, with no window, on a scene."""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

import zmq

from qmodel.bundled import bundled
from qmodel.errors import QModelError
from qmodel.worlds.process import Child

STARTUP = 120.0
"""Seconds that Blender may take to open a scene."""


def launch(scene: Path, *task: str) -> tuple[Child, str]:
    """Run a task of the add-on's headless.py. Gives the process, and what the task announced."""
    if not scene.is_file():
        raise QModelError(f"There is no scene at {scene}. Give a .blend file or a scene.py.")
    if scene.suffix.lower() not in (".py", ".blend"):
        raise QModelError(f"{scene} is no scene. Give a .blend file or a scene.py.")
    script = bundled("blender_addon") / "bootstrap.py"
    # An installed Blender has a Python of its own, which borrows qmodel and pyzmq from ours.
    borrowed = os.pathsep.join(
        str(home) for home in (Path(__file__).parents[2], Path(zmq.__file__).parents[1])
    )
    child = Child(
        "Blender",
        [*_blender(), script, "--", scene.resolve(), *task],
        env={"QMODEL_BORROWED": borrowed, "OPENBLAS_NUM_THREADS": "1"},
    )
    try:
        outcome, text = child.expect(r"qmodel (ready|failed): (.*)", STARTUP).groups()
        if outcome == "failed":
            raise QModelError(text)
    except BaseException:
        child.close()
        raise
    return child, text


def save_blend(scene: Path, destination: Path) -> None:
    """Save what a scene.py builds as a new .blend file, which then works with no script."""
    if destination.exists():
        raise QModelError(f"{destination} exists. Choose another name.")
    child, _ = launch(scene, "save", str(destination.resolve()))
    child.close()


def _blender() -> list[str]:
    """The command that runs the script named after it."""
    chosen = os.environ.get("QMODEL_BLENDER")
    if not chosen and importlib.util.find_spec("bpy"):
        return [sys.executable, "-P"]
    if program := shutil.which(chosen or "blender"):
        return [program, "--background", "--factory-startup", "--disable-autoexec", "--python"]
    if chosen:
        raise QModelError(
            f"QMODEL_BLENDER names {chosen}, which is no program. Correct or unset it."
        )
    raise QModelError(
        "Blender was not found: put it on PATH or in QMODEL_BLENDER, "
        "or on Python 3.11 or 3.13 run `pip install 'qmodel[blender]'`."
    )
