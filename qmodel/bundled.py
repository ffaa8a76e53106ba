"""The folders that ship beside the Python package, and those that it makes for itself."""

import os
from pathlib import Path


def bundled(name: str) -> Path:
    """`blender_addon`, `openarena_patch` or `scenarios`: inside a wheel, or atop a checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name


def cache(name: str) -> Path:
    """A folder for what can be built or fetched again."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return home.absolute() / "qmodel" / name
