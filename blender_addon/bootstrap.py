"""The script that qmodel has Blender run. It makes our packages importable, then does its task."""

import importlib
import os
import sys
from pathlib import Path
from types import ModuleType


def main() -> str:
    python = "{}.{}".format(*sys.version_info)
    sys.path.append(str(Path(os.environ["QMODEL_PYZMQ"], python)))
    sys.path += os.environ["QMODEL_BORROWED"].split(os.pathsep)
    try:
        importlib.import_module("zmq")
    except ImportError:
        print("\nqmodel needs pyzmq:", python, flush=True)
        os._exit(1)
    # These lie atop a checkout but inside qmodel's wheel; scene scripts know them by one name.
    for name in ("blender_addon", "scenarios"):
        sys.modules[name] = package = ModuleType(name)
        package.__path__ = [str(Path(__file__).parents[1] / name)]
    try:
        headless = importlib.import_module("blender_addon.headless")
    except ImportError as error:
        return f"Blender's Python lacks something: {error}. Install it, or use another Blender."
    return str(headless.main(*sys.argv[sys.argv.index("--") + 1 :]))


if __name__ == "__main__":
    print("\nqmodel failed:", " ".join(main().split()), flush=True)
    os._exit(1)  # Some versions of bpy hang on the way out.
