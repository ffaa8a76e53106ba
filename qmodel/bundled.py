"""The folders that ship beside the Python package."""

from pathlib import Path


def bundled(name: str) -> Path:
    """`blender_addon`, `openarena_patch` or `scenarios`: inside a wheel, or atop a checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name
