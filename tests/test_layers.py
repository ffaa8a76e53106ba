"""Imports go one way, and the heavy ones stay where they are needed."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import qmodel

ROOT = Path(__file__).parents[1]
LAYERS = [
    *("errors", "arrays", "viterbi", "bundled", "folders", "files", "outputs"),
    *("trace", "perception", "regions", "rules", "model", "learning", "monitoring", "planning"),
    *("worlds", "agent", "views"),
    *("api", "__init__", "cli", "__main__"),
]
"""Each may import only those before it."""


def imports(folder):
    """Each file, with the parts of each name that it imports, even inside a function."""
    for path in sorted((ROOT / folder).rglob("*.py")):
        file = path.relative_to(ROOT).with_suffix("")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                package = file.parts[: -node.level] if getattr(node, "level", 0) else ()
                for alias in node.names:
                    names = filter(None, [*package, getattr(node, "module", None), alias.name])
                    yield file, ".".join(names).split(".")


def test_imports_follow_the_layers():
    inner = [(file, name) for file, name in imports("qmodel") if name[0] == "qmodel" and name[1:]]
    assert len(inner) > 100
    assert [(f, n) for f, n in inner if LAYERS.index(n[1]) > LAYERS.index(f.parts[1])] == []


def test_the_package_imports_neither_bpy_nor_what_does():
    barred = {"bpy", "bmesh", "mathutils", "blender_addon", "scenarios"}
    assert [(file, name) for file, name in imports("qmodel") if name[0] in barred] == []


def loaded_by(statement):
    """The installed packages that a statement loads, in a new interpreter."""
    code = f"import sys; before = set(sys.modules); {statement}; print(*set(sys.modules) - before)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    packages = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names
    return {name for name in packages if not name.startswith(("_", "cython"))}


def test_perception_needs_only_numpy():
    assert loaded_by("import qmodel.perception.triples") == {"qmodel", "numpy"}


def test_importing_the_package_loads_nothing_else():
    assert loaded_by("import qmodel") == {"qmodel"}


def test_every_public_name_loads_on_first_use():
    assert [getattr(qmodel, name).__name__ for name in qmodel.__all__] == qmodel.__all__
    with pytest.raises(AttributeError):
        qmodel.lern  # noqa: B018
