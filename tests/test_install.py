"""qmodel as a user installs it, away from the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.blender

ROOT = Path(__file__).parents[1]


def call(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel(folder):
    call(sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, cwd=ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of the files as they are now, committed or not."""
    repository = folder / "repository"
    shutil.copytree(ROOT, repository, ignore=shutil.ignore_patterns(".*", "__pycache__", "out"))
    author = "-c", "user.name=test", "-c", "user.email=test@localhost"
    for step in ("init",), ("add", "."), ("commit", "--no-gpg-sign", "-m", "Test"):
        call("git", *author, *step, cwd=repository)
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_sink_runs_from_an_installed_copy(source, tmp_path):
    home = tmp_path / "venv"
    venv.create(home, symlinks=True)
    # It borrows our dependencies. Their own .pth files, which lead to the checkout, are not read.
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    python = home / "bin" / "python"
    quickly = (
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--no-compile",
        "--ignore-installed",
    )
    call(python, "-m", "pip", "install", *quickly, source(tmp_path), cwd=tmp_path)
    assert str(ROOT) not in call(python, "-c", "import sys; print(*sys.path)", cwd=home).split()

    words = call(home / "bin" / "qmodel", "run", "sink", "--steps", "200", cwd=tmp_path)
    assert "push tap" in words
    written = {path.name for path in (tmp_path / "out" / "sink").iterdir()}
    assert written >= {"trace.csv", "model.json", "model.dot", "model.svg", "report.html"}
    assert (packages / "qmodel" / "openarena_patch" / "statelog.patch").is_file()
