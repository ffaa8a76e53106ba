"""Build the OpenArena mod into the user's cache: `python -m qmodel.worlds.openarena_build`."""

import hashlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from qmodel.bundled import bundled, cache
from qmodel.errors import QModelError

ENGINE = Path("/usr/lib/ioquake3/ioquake3")
GAME = Path("/usr/lib/openarena")
PATCH = bundled("openarena_patch")
_TOOLS = ("apt-get", "dpkg-source", "gcc", "make", "patch")


def install_advice() -> str:
    packages = " ".join((PATCH / "packages.txt").read_text().split())
    return f"Run `make openarena` in a checkout, or on Debian: sudo apt-get install {packages}"


def built_mod(patch: Path = PATCH) -> Path:
    """The patched client game module. It is built when the patch or the game has changed."""
    stock = next((GAME / "baseoa").glob("cgame*.so"), None)
    if stock is None or not ENGINE.exists():
        raise QModelError(f"OpenArena is not installed.\n{install_advice()}")
    sources = (stock, patch / "statelog.patch", patch / "cg_statelog.c", patch / "build.sh")
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    module = cache("openarena") / digest[:16] / stock.name
    if not module.exists():
        try:
            _build(patch, module)
        except OSError as error:
            raise QModelError(
                f"Cannot build the OpenArena mod in {module.parent}: {error.strerror}.\n"
                "Make room there, or set XDG_CACHE_HOME to a folder that you can write."
            ) from None
    return module


def _build(patch: Path, module: Path) -> None:
    if missing := [tool for tool in _TOOLS if not shutil.which(tool)]:
        raise QModelError(f"The OpenArena mod needs {', '.join(missing)}.\n{install_advice()}")
    module.parent.mkdir(parents=True, exist_ok=True)
    # Built aside and renamed, so that neither a kill nor a second build leaves half a module.
    with tempfile.TemporaryDirectory(dir=module.parent) as scratch:
        build = subprocess.run(
            ["sh", patch.absolute() / "build.sh"],
            cwd=scratch,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        if build.returncode:
            (log := module.with_name("build.log")).write_text(build.stdout)
            cause = build.stdout.strip().rpartition("\n")[2]
            raise QModelError(
                f"The OpenArena mod did not build: {cause}\n"
                f"The build needs your apt mirror, and what `make openarena` installs. See {log}."
            )
        Path(scratch, "mod", module.name).replace(module)


if __name__ == "__main__":
    try:
        print(built_mod())
    except QModelError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
