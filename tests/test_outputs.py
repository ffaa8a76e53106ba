"""No command loses a file or mixes two, however it is called or ended."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import qmodel
from qmodel.files import write_together
from qmodel.folders import scratch
from tests.simulated import Basin
from tests.test_recall import LOG, saved, tank
from tests.test_record import room_for
from tests.test_storage import GOAL, STORED


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


WRITERS = {
    "rows.csv": ("check", STORED, STORED / "trace.csv", "--rows", "rows.csv"),
    "rule.csv": ("rules", STORED / "trace.csv", "--rows", "rule.csv"),
    "plot.svg": ("rules", "log.csv", "--plot", "plot.svg"),
    "diagram": ("export", STORED, "--mermaid", "diagram"),
    "domain.pddl": ("export", STORED, "--pddl", "."),
    "problem.pddl": ("export", STORED, "--pddl", ".", "--goal", GOAL),
    "model.json": ("learn", "log.csv", "-o", "."),
    "report.html": ("learn", "log.csv", "-o", "."),
    **{
        f"graph.{ending}": ("show", STORED, "-o", f"graph.{ending}")
        for ending in ("txt", "dot", "svg", "png", "pdf", "html", "mmd")
    },
}
OTHERS = {
    ".json": '{"format": "layers-model", "modelTopology": {}}',
    ".html": '<!doctype html><title>Sales</title><svg xmlns="http://www.w3.org/2000/svg"/>',
    ".pddl": "(define (domain blocks))",
    ".dot": "digraph plant { a -> b }",
}


@pytest.mark.parametrize("name", WRITERS)
def test_an_output_replaces_only_a_file_of_its_own_kind(name, command, refused):
    saved(LOG[:400])
    Path(name).write_text(OTHERS.get(Path(name).suffix, "time,level\n0,1\n"))
    before = contents(".")
    assert f"Writing {name} would lose" in refused(*WRITERS[name])
    assert contents(".") == before
    Path(name).unlink()
    assert [command(*WRITERS[name]).status for _ in range(2)] == [0, 0]


def test_a_model_of_the_first_release_is_replaced(command):
    Path("model.json").write_bytes((STORED / "model.json").read_bytes())
    assert command("learn", saved(LOG), "-o", ".").status == 0


def test_logs_keep_their_whole_names_for_their_folders(command):
    for name in "line.1.csv", "line.2.CSV.gz", "line.csv.3", ".csv":
        command("learn", saved(LOG[:50], name))
    assert {path.name for path in Path("out").iterdir()} == {
        *("line.1", "line.2", "line.csv.3", ".csv")
    }


def test_a_log_of_the_same_name_leaves_the_others_model(command):
    Path("other").mkdir()
    for _ in range(2):
        assert "earlier" not in command("learn", saved(LOG[:50])).out
    assert "out/log/model-1.json" in command("learn", saved(LOG[:60], "other/log.csv")).out
    models = sorted(Path("out/log").glob("*.json"))
    assert [qmodel.load(path).rows for path in models] == [50, 60]


def test_a_folder_has_one_run_at_a_time(tmp_path):
    (teacher := tmp_path / "teacher.txt").write_text("wait 2")
    folder, refusals = tmp_path / "out", []

    class Disturbed(Basin):
        def tick(self, done):
            super().tick(done)
            for second in (
                lambda: qmodel.run(Basin(), folder, teacher=teacher),
                lambda: qmodel.run(Basin(), teacher=teacher, resume=folder),
                lambda: qmodel.learn(LOG, folder),
            ):
                with pytest.raises(qmodel.QModelError, match="Another qmodel") as refusal:
                    second()
                refusals.append(refusal)

    first = qmodel.run(Disturbed(), folder, teacher=teacher, steps=3)
    assert refusals and first.model.rows == 3
    assert qmodel.run(Basin(), folder, teacher=teacher).rows > 3


def test_a_full_disk_leaves_the_whole_earlier_folder(tmp_path):
    qmodel.learn(LOG[:400], tmp_path)
    before = contents(tmp_path)
    with room_for(50_000), pytest.raises(qmodel.QModelError, match=r"report\.html"):
        qmodel.learn(tank(rate=0.2), tmp_path)
    assert contents(tmp_path) == before


def test_a_machine_that_cannot_draw_still_saves_the_model(refused, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    for rows in 50, 60:
        assert "Cannot draw" in refused("learn", saved(LOG[:rows]), "-o", "out")
        assert len(contents("out")) == 1 and qmodel.load("out").rows == rows


@pytest.mark.parametrize("renames", range(7))
def test_no_old_file_ever_stands_beside_a_new_one(renames, tmp_path, monkeypatch):
    paths = [tmp_path / name for name in "abcd"]
    write_together((path, "old") for path in paths)
    replace, done = Path.replace, []

    def failing(source, target):
        # What a kill at this moment would leave.
        assert paths[0].exists() and len({p.read_text() for p in paths if p.exists()}) == 1
        done.append(target)
        if len(done) == renames + 1:
            raise KeyboardInterrupt
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(KeyboardInterrupt):
        write_together((path, "new") for path in paths)
    assert set(contents(tmp_path).values()) == {b"old" if renames < 4 else b"new"}
    assert renames >= 4 or len(contents(tmp_path)) == 4


KILLED = """
import os, signal, sys, qmodel, qmodel.trace.sources as sources
sources.read_delimited = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
qmodel.read(sys.argv[1])
"""


def test_a_kill_leaves_no_copy_of_the_log(tmp_path, monkeypatch):
    (temporary := tmp_path / "tmp").mkdir()
    log, env = saved(LOG, tmp_path / "log.csv"), os.environ | {"TMPDIR": str(temporary)}
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    with scratch() as in_use:
        killed = subprocess.run([sys.executable, "-c", KILLED, log], env=env)
        assert killed.returncode == -signal.SIGKILL and not contents(temporary)
        qmodel.read(log)
        assert list(temporary.iterdir()) == [in_use]


# As numpy and others do, the import turns whatever stops it into an ImportError.
PRESSED = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
class Finder:
    def find_spec(name, *_):
        if name == sys.argv[1]:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                raise ImportError("initialization failed") from None
sys.meta_path.insert(0, Finder)
from qmodel.cli import main
sys.exit(main(sys.argv[2:]))
"""


@pytest.mark.parametrize("module", ["argparse", "numpy", "duckdb"])
def test_ctrl_c_during_an_import_is_quiet_and_no_surprise(module):
    check = "check", STORED, STORED / "trace.csv"
    done = subprocess.run([sys.executable, "-c", PRESSED, module, *check], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, b"", b"")


def test_a_crash_is_no_surprise(command, monkeypatch):
    monkeypatch.setattr("qmodel.api.check", None)
    status, _, err = command("check", STORED, STORED / "trace.csv")
    assert status == 70 and "TypeError" in err


def test_json_is_utf_8_in_every_locale(tmp_path):
    log = saved(LOG.rename(columns={"level": "höhe 水"}), tmp_path / "log.csv")
    rules = [sys.executable, "-m", "qmodel", "rules", log, "--json"]
    out = subprocess.check_output(rules, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "höhe 水" in json.loads(out.decode())["spaces"]
