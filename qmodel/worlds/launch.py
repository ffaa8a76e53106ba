"""Starts Blender, with no window, on a scene."""

import importlib.util
import os
import shutil
import sys
from contextlib import ExitStack
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import zmq

from qmodel.bundled import bundled, cache
from qmodel.errors import QModelError
from qmodel.files import writing
from qmodel.worlds.process import Child

STARTUP = 120.0
"""Seconds that Blender may take to open a scene."""


def launch(scene: Path, *task: str) -> tuple[Child, str]:
    """Run a task of the add-on's headless.py. Gives the process, and what the task announced."""
    if not scene.is_file():
        raise QModelError(f"There is no scene at {scene}. Give a .blend file or a scene.py.")
    if scene.suffix.lower() not in (".py", ".blend"):
        raise QModelError(f"{scene} is no scene. Give a .blend file or a scene.py.")
    child, outcome, text = _start(scene, task)
    if outcome == "needs pyzmq":
        _fetch_pyzmq(python=text)
        child, outcome, text = _start(scene, task)
    if outcome == "needs pyzmq":
        raise QModelError(f"pyzmq does not load in Blender's Python {text}. Use another Blender.")
    if outcome == "failed":
        raise QModelError(text)
    return child, text


def _start(scene: Path, task: tuple[str, ...]) -> tuple[Child, str, str]:
    """The process, which lives on only if it is ready, its outcome and its words."""
    # An installed Blender has a Python of its own, which borrows qmodel and pyzmq from ours.
    borrowed = (str(Path(__file__).parents[2]), str(Path(zmq.__file__).parents[1]))
    child = Child(
        "Blender",
        [*_blender(), bundled("blender_addon") / "bootstrap.py", "--", scene.resolve(), *task],
        env={
            "QMODEL_BORROWED": os.pathsep.join(borrowed),
            "QMODEL_PYZMQ": str(cache("pyzmq")),
            "OPENBLAS_NUM_THREADS": "1",
        },
    )
    with ExitStack() as unready:
        unready.callback(child.close)
        outcome, text = child.expect(r"^qmodel (ready|failed|needs pyzmq): (.*)", STARTUP).groups()
        if outcome == "ready":
            unready.pop_all()
    return child, outcome, text


def _fetch_pyzmq(python: str) -> None:
    """Once, for a Blender whose Python cannot load ours."""
    from qmodel.worlds.extension import pyzmq_wheel

    home = cache("pyzmq") / python
    with writing(home):
        home.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=home.parent) as partial:
            ZipFile(BytesIO(pyzmq_wheel(python)[1])).extractall(Path(partial, python))
            shutil.rmtree(home, ignore_errors=True)
            Path(partial, python).rename(home)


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
