"""Faults in a live run, through the command line: nothing hangs, lingers or is lost."""

import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import qmodel
from tests.test_process import has_ended
from tests.test_storage import STORED


@contextmanager
def running(folder, rows, **options):
    """`qmodel run ball` and its Blender's process id, once it has recorded so many rows."""
    command = [sys.executable, "-m", "qmodel", "run", "ball", "-o", folder]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipes, **options) as run:
        try:
            children = Path(f"/proc/{run.pid}/task/{run.pid}/children")
            while run.poll() is None and not (recorded(folder) >= rows and children.read_text()):
                time.sleep(0.01)
            yield run, int(children.read_text())
        finally:
            run.kill()


def recorded(folder):
    path = folder / "trace.csv"
    return path.read_bytes().count(b"\n") - 1 if path.exists() else 0


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.blender
def test_an_interrupted_run_writes_the_model_so_far(blow, tmp_path):
    def heed():  # A shell's background job inherits a deaf ear.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with running(tmp_path, 400, preexec_fn=heed) as (run, blender):
        os.killpg(run.pid, blow)  # As a terminal does for Ctrl-C.
        out, err = run.communicate(timeout=60)
    assert (run.returncode, err) == (130, "") and has_ended(blender)
    model = qmodel.load(tmp_path)
    assert 400 <= model.rows == recorded(tmp_path) < 8000
    assert "drop ball" in out and (tmp_path / "report.html").exists()


@pytest.mark.blender
def test_ctrl_c_while_blender_starts_leaves_nothing(tmp_path):
    with running(tmp_path, 0) as (run, blender):
        run.terminate()
        assert run.communicate(timeout=60) == ("", "")
    assert run.returncode == 130 and has_ended(blender) and not list(tmp_path.iterdir())


@pytest.mark.blender
def test_a_killed_blender_is_named_and_the_rows_are_kept(tmp_path):
    with running(tmp_path, 400) as (run, blender):
        os.kill(blender, signal.SIGKILL)
        out, err = run.communicate(timeout=60)
    cause, cure = err.splitlines()
    assert (run.returncode, out) == (2, "") and "Blender died" in cause
    assert f"{recorded(tmp_path):,} rows are kept" in cure and "qmodel learn" in cure
    assert "drop ball" in qmodel.show(qmodel.learn(tmp_path / "trace.csv"))


@pytest.mark.blender
def test_a_killed_run_leaves_no_blender_and_can_be_resumed(tmp_path, command):
    with running(tmp_path, 400) as (run, blender):
        run.kill()
    assert has_ended(blender)
    before, rows = (tmp_path / "trace.csv").read_bytes(), recorded(tmp_path)
    assert command("run", "ball", "--resume", tmp_path, "--steps", 100, "--seed", 1).status == 0
    assert (tmp_path / "trace.csv").read_bytes().startswith(before)
    assert qmodel.load(tmp_path).rows == rows + 100
    assert qmodel.read(tmp_path / "trace.csv").first.nonzero()[0].tolist() == [0, rows]


@pytest.mark.blender
def test_a_full_disk_keeps_the_rows_and_the_earlier_model(tmp_path):
    (tmp_path / "model.json").write_text(earlier := (STORED / "model.json").read_text())
    with running(tmp_path, 1) as (run, blender):
        resource.prlimit(run.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
        _, err = run.communicate(timeout=60)
    cause, cure = err.splitlines()
    assert run.returncode == 2 and has_ended(blender)
    assert "Cannot write" in cause and "rows are kept" in cure
    assert (tmp_path / "model.json").read_text() == earlier
    assert qmodel.learn(tmp_path / "trace.csv").rows == recorded(tmp_path) > 400


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run snik", "no scenario 'snik'. Did you mean 'sink'?"),
        ("run lost.blend", "There is no lost.blend"),
        ("run .", "is no scenario"),
        ("run notes.txt", "notes.txt is no scene"),
        ("run sink --teacher lost.txt", "lost.txt"),
        ("run sink --teacher notes.txt", "line 1"),
        pytest.param(
            "run sink --resume lost", "There is no lost/trace.csv", marks=pytest.mark.blender
        ),
        ("run sink --goal s1", "--model and --goal go together"),
        ("run sink --steps 0", "above 0"),
        ("run sink --patience nan", "above 0"),
        ("run sink --noise 2", "from 0 to 1"),
        ("run sink --method magic", "invalid choice"),
        ("run openarena --noise 0.1", "for Blender worlds"),
        ("run", "WORLD"),
    ],
)
def test_a_false_start_is_named_and_touches_no_file(arguments, cause, refused, tmp_path):
    (tmp_path / "notes.txt").write_text("remember the milk")
    assert cause in refused(*arguments.split())
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("world = openarena", "Cannot read"),
        ('world = "doom"', "no known world"),
        ('world = "openarena"\nmpa = "x"', "mpa"),
        ('world = "openarena"\nstart = "here"', "start"),
    ],
)
def test_a_faulty_scenario_file_is_named(settings, cause, refused, tmp_path):
    (tmp_path / "scenario.toml").write_text(settings)
    assert cause in refused("run", tmp_path)
