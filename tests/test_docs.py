"""The manual's examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from qmodel.agent.script import Script

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S)
    return [text for kind, text in fenced if kind == language]


@pytest.mark.blender
def test_the_tutorial(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = "".join(blocks("tutorial.md", "sh"))
    done = subprocess.run(
        ["sh", "-ec", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "toggled by push button" in done.stdout and "No surprise" in done.stdout
    assert all((tmp_path / name).is_file() for name in re.findall(r"out/\S+\.\w+", script))


@pytest.mark.parametrize("page", ["python.md", "worlds.md"])
def test_python_examples(page, tmp_path):
    program = "".join(blocks(page, "python"))
    assert "assert" in program
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


def test_the_example_script_parses():
    assert len(list(Script.parse(blocks("worlds.md", "")[0]))) == 9


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.is_file(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
