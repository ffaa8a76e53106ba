"""Recording a trace: it reads back exactly, and survives kills and a full disk."""

import csv
import os
import random
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from qmodel.errors import QModelError
from qmodel.files import write_atomically, write_table
from qmodel.trace.read import read_log
from qmodel.trace.record import Recorder
from qmodel.trace.trace import JOIN


def record(recorder, rows, start=0):
    for row in range(start, start + rows):
        values = {"x": row / 3, "door": ["open", "shut"][row % 2]}
        recorder.append(row / 10, False, values, ["push"] * (row % 2), {"plug": row})


def sheet(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def assert_same(one, other):
    for name in ("time", "first", "variables", "categories", "actions", "controls", "time_unit"):
        np.testing.assert_equal(getattr(one, name), getattr(other, name))
    assert one.endings == other.endings


@contextmanager
def room_for(size):
    """As on a full disk, the system takes what fits of a write, and refuses the next."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


AWKWARD = ["=1+1", "-x", "@a", "'q", "'q'", " a", "a,b", "a;b", 'a"b', "a\r\nb", "", "007", "on"]
AWKWARD += ["NA", "time", "Action", "episode", "v (m/s)", "id", "t", "1.5", "2024-01-02", "# x"]
texts = st.sampled_from(AWKWARD) | st.text(max_size=5)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    st.lists(texts, min_size=2, max_size=2, unique=True),
    st.lists(st.tuples(st.booleans(), st.floats(), texts, st.lists(texts, max_size=1)), min_size=1),
)
@example(["frame", "mode"], [(False, row, f"m{row}", []) for row in range(50)])
@example(["action.gas", "x"], [(False, 1, "a;b", ["a;b", "go"]), (True, 2, "a;b", ["a;b"])])
@example(["|", "x"], [(False, 1, "|", ["|"])] * 3)
@example(["x", "episode_end"], [(False, 1, "ended", [])])
@example(["x", "sign"], [(False, 1, "−", [])])
def test_a_trace_reads_back_exactly(tmp_path_factory, names, rows):
    with Recorder(tmp_path_factory.mktemp("run")) as recorder:
        for row, (first, *values, actions) in enumerate(rows):
            done = [action for action in actions if action and JOIN not in action]
            recorder.append(row / 7, first, dict(zip(names, values, strict=True)), done)
    trace = read_log(recorder.path)
    assert_same(trace, recorder.trace())
    numbers = np.array([row[1] for row in rows], float)
    assert_array_equal(trace.variables[names[0]], np.where(np.isinf(numbers), np.nan, numbers))
    labels = trace.categories[names[1]]
    assert [labels[int(code)] for code in trace.variables[names[1]]] == [row[2] for row in rows]
    header, *cells = sheet(recorder.path)
    written = header + [row[at] for row in cells for at in (2, 5)]
    assert not any(text.startswith(("=", "+", "-", "@", "\t", "\r")) for text in written)


def test_the_files_are_plain(tmp_path):
    with Recorder(tmp_path) as recorder:
        record(recorder, 2)
    assert (tmp_path / "trace.csv").read_text() == (
        "time,episode,action,episode_end,x,door\n0.0,0,,,0,open\n0.1,0,push,,0.3333333333333333,shut\n"
    )
    assert (tmp_path / "truth.csv").read_text() == "time,plug\n0.0,0\n0.1,1\n"


@pytest.mark.parametrize("cut", [0, 3, 20])
def test_resuming_goes_on_in_a_new_episode(tmp_path, cut):
    with Recorder(tmp_path) as recorder:
        record(recorder, 6)
    os.truncate(recorder.path, recorder.path.stat().st_size - cut)
    rows = 5 if cut else 6
    with Recorder(tmp_path, resume=True) as recorder:
        assert len(recorder) == len(recorder.trace()) == rows
        recorder.append(9, False, {"door": "ajar", "x": 1}, ["pull"], {"plug": 9})
    assert_same(read_log(recorder.path), recorder.trace())
    assert list(np.flatnonzero(recorder.trace().first)) == [0, rows]
    assert [row[1] for row in sheet(tmp_path / "truth.csv")[1:]] == [*map(str, range(rows)), "9"]


def test_how_episodes_ended_is_kept_through_resuming_joining_and_slicing(tmp_path):
    for resume, ending in enumerate(["terminated", "truncated"]):
        with Recorder(tmp_path, resume) as recorder:
            recorder.append(0, True, {"x": 0})
            recorder.append(1, False, {"x": 1}, ending=ending)
    assert_same(trace := read_log(recorder.path), recorder.trace())
    assert trace.endings == {1: "terminated", 3: "truncated"} and list(trace.variables) == ["x"]
    assert trace.rows(2, 4).endings == {1: "truncated"}
    untold = {"time": [0, 1, 0], "episode": [0, 0, 1], "x": [0, 1, 0]}
    assert read_log([untold, trace]).endings == {1: "ended", 4: "terminated", 6: "truncated"}
    assert "episode_end" in read_log({"episode_end": [0, 0, 1]}).variables


def test_a_trace_with_no_column_for_endings_is_resumed_as_it_is(tmp_path):
    (tmp_path / "trace.csv").write_text(earlier := "time,episode,action,x\n0.0,0,,5\n")
    with Recorder(tmp_path, resume=True) as recorder:
        recorder.append(0, True, {"x": 6}, ending="terminated")
    assert recorder.path.read_text() == earlier + "0.0,1,,6\n"
    assert_same(read_log(recorder.path), recorder.trace())


def test_resuming_needs_the_same_variables(tmp_path):
    with pytest.raises(QModelError, match=r"no .* to resume"):
        Recorder(tmp_path, resume=True)
    with Recorder(tmp_path) as recorder:
        record(recorder, 3)
        with pytest.raises(QModelError, match=r"changed during the run.*'y'"):
            recorder.append(1, False, {"y": 1, "door": "open"}, (), {"plug": 1})
    before = recorder.path.read_bytes()
    with Recorder(tmp_path, resume=True) as recorder, pytest.raises(QModelError, match="other var"):
        recorder.append(0, True, {"y": 1}, (), {"plug": 1})
    assert recorder.path.read_bytes() == before


def test_an_earlier_recording_is_moved_aside(tmp_path):
    moved = []
    for rows in (1, 2, 3):
        with Recorder(tmp_path) as recorder:
            record(recorder, rows)
        moved.append(recorder.moved)
    assert moved == [None, tmp_path / "trace-1.csv", tmp_path / "trace-2.csv"]
    assert [len(read_log(path)) for path in moved[1:]] == [1, 2]
    assert len(sheet(tmp_path / "truth-2.csv")) == 3


def test_a_full_disk_leaves_whole_rows(tmp_path):
    with Recorder(tmp_path) as recorder:
        with room_for(1000), pytest.raises(QModelError, match=r"Cannot write .*trace\.csv"):
            record(recorder, 1000)
        assert_same(read_log(recorder.path), recorder.trace())
        assert len(sheet(tmp_path / "truth.csv")) - 1 == len(recorder) > 20
        record(recorder, 5, start=len(recorder))
    assert_same(read_log(recorder.path), recorder.trace())


KILLED = """
import itertools, os, sys
from qmodel.trace.record import Recorder
for folder in sys.stdin:
    if child := os.fork():
        os.waitpid(child, 0)
        print("dead", flush=True)
        continue
    recorder = Recorder(folder.strip())
    for row in itertools.count():
        recorder.append(row / 10, False, {"x": row / 3}, (), {"plug": row})
        os.write(1, b"%d\\n" % os.getpid())
"""


def test_100_kills_lose_no_recorded_row(tmp_path):
    rng = random.Random(0)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", KILLED], **pipes) as parent:
        for kill in range(100):
            folder = tmp_path / str(kill)
            print(folder, file=parent.stdin, flush=True)
            told = [parent.stdout.readline() for _ in range(rng.randint(1, 300))]
            os.kill(int(told[0]), signal.SIGKILL)
            recorded = len(told) + len(list(iter(parent.stdout.readline, "dead\n")))
            values = read_log(folder / "trace.csv").variables["x"]
            assert len(sheet(folder / "truth.csv")) - 1 >= len(values) >= recorded
            assert_array_equal(values, np.arange(len(values)) / 3)


def test_a_failed_write_leaves_the_good_file(tmp_path):
    path = tmp_path / "out" / "model.json"
    write_atomically(path, "good")
    with room_for(100), pytest.raises(QModelError, match=r"Cannot write .*model\.json"):
        write_atomically(path, b"x" * 1000)
    assert [file.read_text() for file in path.parent.iterdir()] == ["good"]


def test_a_table_keeps_text_as_text(tmp_path):
    columns = {"=p": np.array([0.1, np.nan, -2]), "surprise": np.array([True, False, True])}
    write_table(tmp_path / "rows.csv", columns | {"state": ["=cmd()", 'a,"b"\n', None]})
    assert sheet(tmp_path / "rows.csv") == [
        ["'=p", "surprise", "state"],
        ["0.1", "1", "'=cmd()"],
        ["", "0", 'a,"b"\n'],
        ["-2.0", "1", ""],
    ]
