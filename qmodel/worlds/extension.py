"""Builds the add-on as a Blender extension."""

import io
import platform
import re
import subprocess
import sys
import zipfile
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import qmodel
from qmodel.bundled import bundled
from qmodel.errors import QModelError
from qmodel.files import write_atomically

BLENDERS = {"3.11": "4.2-to-5.0", "3.13": "5.1-and-later"}
"""Each Python that Blender comes with. Blender refuses a zip that has pyzmq for both."""
_SHARED = (
    "arrays.py",
    "errors.py",
    "perception/space.py",
    "perception/triples.py",
    "worlds/keys.py",
    "worlds/wire.py",
    "worlds/world.py",
)
"""The modules of qmodel that the add-on imports."""
_HEADLESS = ("bootstrap.py", "headless.py")


def build_extension(folder: Path) -> list[Path]:
    """Write a zip for each line of Blender, for this platform. pip fetches their pyzmq."""
    zips = {
        folder / f"qmodel-for-blender-{blenders}.zip": _zip(*pyzmq_wheel(python))
        for python, blenders in BLENDERS.items()
    }
    for path, data in zips.items():
        write_atomically(path, data)
    return list(zips)


def pyzmq_wheel(python: str) -> tuple[str, bytes]:
    """The name and content of our version of pyzmq, as built for another Python."""
    with TemporaryDirectory() as folder:
        pip = subprocess.run(
            [
                *(sys.executable, "-P", "-m", "pip", "download", f"pyzmq=={version('pyzmq')}"),
                *("--python-version", python, "--only-binary", ":all:", "--no-deps"),
                *("--dest", folder, "--retries", "1", "--no-input", "--disable-pip-version-check"),
            ],
            capture_output=True,
            errors="replace",
        )
        if pip.returncode:
            reason = pip.stderr.strip().rpartition("\n")[2].removeprefix("ERROR: ")
            raise QModelError(
                f"pip could not fetch pyzmq for Blender's Python {python}: {reason}\n"
                "Check the network, or pip's settings."
            )
        wheel = next(Path(folder).glob("*.whl"))
        return wheel.name, wheel.read_bytes()


def _zip(wheel_name: str, wheel: bytes) -> bytes:
    addon, package = bundled("blender_addon"), Path(qmodel.__file__).parent
    modules = {path.name: path for path in addon.glob("*.py") if path.name not in _HEADLESS}
    modules |= {f"qmodel/{name}": package / name for name in _SHARED}
    generated = (
        f'version = "{version("qmodel")}"\n'
        f'platforms = ["{_platform()}"]\n'
        f'wheels = ["./wheels/{wheel_name}"]\n'
    )
    manifest = addon / "blender_manifest.toml"
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(manifest.name, generated + manifest.read_text("utf-8"))
        archive.writestr("LICENSE", (addon / "LICENSE").read_bytes())
        archive.writestr(f"wheels/{wheel_name}", wheel)
        for name, path in sorted(modules.items()):
            # An extension may add no top-level module, so its copy of qmodel lies inside it.
            inside = rf"\1from {'.' * (name.count('/') + 1)}qmodel"
            source = re.sub(r"(?m)^( *)from qmodel\b", inside, path.read_text("utf-8"))
            archive.writestr(name, source)
    return buffer.getvalue()


def _platform() -> str:
    """This machine, as Blender names it."""
    system = {"darwin": "macos", "win32": "windows"}.get(sys.platform, sys.platform)
    return f"{system}-{'arm64' if platform.machine().lower() in ('arm64', 'aarch64') else 'x64'}"
