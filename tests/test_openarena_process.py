"""The game's process: its build, what it may touch, a person's log, and either side's death."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest

from qmodel.errors import QModelError
from qmodel.trace.read import read_log
from qmodel.worlds import openarena_build, openarena_engine
from qmodel.worlds.openarena import OpenArenaWorld
from qmodel.worlds.openarena_build import PATCH, built_mod
from qmodel.worlds.openarena_engine import LockStep
from qmodel.worlds.process import Child

pytestmark = pytest.mark.game

WALK_FOREVER = """
from qmodel.worlds.openarena import OpenArenaWorld
world = OpenArenaWorld()
world.reset()
print("walking", flush=True)
while True:
    world.step()
"""


@pytest.fixture(autouse=True)
def _built():
    built_mod()


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def games(scratch):
    """The live engines whose TMPDIR is `scratch`."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            engine = (process / "exe").readlink() == openarena_build.ENGINE
            if engine and bytes(scratch) in (process / "environ").read_bytes():
                found.append(int(process.name))
    return found


def test_the_build_is_cached_and_redone_when_the_patch_changes(tmp_path, monkeypatch):
    built = built_mod()
    assert b"STATELOG_AGENT" in built.read_bytes() and not built.is_relative_to(PATCH.parent)
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache := tmp_path / "a cache"))
    module = cache / built.relative_to(built.parents[3])
    module.parent.mkdir(parents=True)
    module.write_text("built before")
    patch = Path(shutil.copytree(PATCH, tmp_path / "a patch"))
    assert built_mod(patch).read_text() == "built before"

    hooks = patch / "statelog.patch"
    hooks.write_text(hooks.read_text().replace("challenges_save", "no_such_line"))
    with pytest.raises(QModelError, match=r"did not build: .*FAILED.*\n.*build\.log"):
        built_mod(patch)
    assert list(tmp_path.rglob("*.so")) == [module]


def test_what_is_missing_is_named_with_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(QModelError, match=r"needs .*gcc.*\n.*apt-get install openarena .*gcc"):
        OpenArenaWorld().reset()
    monkeypatch.setattr(openarena_build, "ENGINE", tmp_path / "ioquake3")
    with pytest.raises(QModelError, match=r"not installed.\n.*apt-get install openarena"):
        OpenArenaWorld().reset()


def test_the_game_is_off_the_network_and_leaves_the_players_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(built_mod().parents[3]))
    monkeypatch.setenv("HOME", str(tmp_path))
    settings = tmp_path / ".openarena" / "baseoa" / "q3config.cfg"
    settings.parent.mkdir(parents=True)
    settings.write_text("seta g_speed 100\nseta net_enabled 1\n")
    before = sorted(tmp_path.rglob("*"))
    with OpenArenaWorld() as world:
        world.reset()
        world.step(["press forward"])
        assert [world.step() for _ in range(20)][-1].values["velocity"] == 320
        opened = [str(f.readlink()) for f in Path(f"/proc/{world._game.child.pid}/fd").iterdir()]
        tables = [table.read_text() for table in Path("/proc/net").glob("[tu][cd]p*")]
    inodes = {line.split()[9] for table in tables for line in table.splitlines()[1:]}
    assert opened and not {f"socket:[{inode}]" for inode in inodes} & set(opened)
    assert sorted(tmp_path.rglob("*")) == before
    assert settings.read_text() == "seta g_speed 100\nseta net_enabled 1\n"


@pytest.mark.parametrize("name", ["c++", 'a "b";\n+quit *é%s'])
def test_any_temporary_folder_will_do(name, tmp_path, monkeypatch):
    (scratch := tmp_path / name).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setattr(openarena_engine, "LOADING_SECONDS", 20)
    with OpenArenaWorld() as world:
        world.reset()
        assert world.step(["press forward"]).values["in_forward"] == 1
    assert list(tmp_path.rglob("*")) == [scratch]


@pytest.mark.parametrize(
    ("blow", "message"), [(signal.SIGKILL, "OpenArena died"), (signal.SIGSTOP, "silent for 0.5 s")]
)
def test_a_dead_or_frozen_game_is_an_error(blow, message, monkeypatch):
    with OpenArenaWorld() as world:
        world.reset()
        monkeypatch.setattr(openarena_engine, "FRAME_SECONDS", 0.5)
        os.kill(pid := world._game.child.pid, blow)
        with pytest.raises(QModelError, match=message):
            for _ in range(2):
                world.step()
        assert not Path(f"/proc/{pid}").exists()
        with pytest.raises(QModelError):
            world.step()


@pytest.mark.parametrize(
    ("victim", "moment"), [("game", "loading"), ("qmodel", "loading"), ("qmodel", "walking")]
)
def test_a_kill_leaves_no_process(victim, moment, tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", WALK_FOREVER],
        env={**os.environ, "TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as agent:
        try:
            game, *_ = until(lambda: games(tmp_path))
            if moment == "walking":
                assert agent.stdout.readline() == "walking\n"
            os.kill(game if victim == "game" else agent.pid, signal.SIGKILL)
            _, error = agent.communicate(timeout=10)
        finally:
            agent.kill()
    until(lambda: not games(tmp_path), 5)
    assert ("OpenArena died" in error) == (victim == "game")
    if (victim, moment) != ("qmodel", "loading"):
        assert not list(tmp_path.iterdir())


def test_the_console_log_has_the_agents_rows_and_overwrites_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("precious.csv").write_text("an earlier recording")
    with closing(LockStep("oa_thor")) as game:
        game.frame(0, "statelog precious")
        rows = [game.frame(1, "statelog a"), *(game.frame(1) for _ in range(30))]
        game.frame(1, "stopstatelog")
        later = [game.frame(2, "statelog b.csv"), *(game.frame(2) for _ in range(20))]
        game.child.expect("Cannot create precious.csv", 5)
    assert Path("precious.csv").read_text() == "an earlier recording"
    for name, sent in ("a.csv", rows), ("b.csv", later):  # closing killed the game, with b open
        header, *written = Path(name).read_bytes().splitlines(keepends=True)
        assert header.decode().strip().split(",") == game.columns
        assert [row.partition(b",")[2] for row in written] == [r.partition(b",")[2] for r in sent]
        assert written[0].startswith(b"0.000,")


def test_a_person_records_in_a_window_and_the_log_survives_a_kill(tmp_path):
    def xdotool(*words):
        subprocess.run(["xdotool", *words], env={**os.environ, **env}, check=True, timeout=30)

    def shown(keys):
        """Wait for a row with these of in_forward and in_back."""
        until(lambda: log.read_text().splitlines()[-1].split(",")[1:3] == keys)

    log = tmp_path / "mine.csv"
    server = ["Xvfb", "-displayfd", "1", "-screen", "0", "1024x768x24", "-nolisten", "tcp"]
    with closing(Child("Xvfb", server)) as screen:
        env = {"DISPLAY": ":" + screen.expect(r"^\d+$", 30)[0], "TMPDIR": str(tmp_path)}
        command = [sys.executable, "-m", "qmodel.worlds.openarena_play"]
        with closing(Child("play", command, env=env, cwd=tmp_path)) as play:
            play.expect("statelog NAME", 60)
            xdotool("mousemove", "500", "400", "sleep", "1", "key", "shift+Escape")
            xdotool("type", "\\statelog mine")
            xdotool("key", "Return")
            until(lambda: log.exists() and log.stat().st_size)
            xdotool("key", "shift+Escape", "keydown", "w")
            shown(["1", "0"])
            xdotool("sleep", "0.3", "keydown", "s")
            shown(["1", "1"])
            xdotool("keyup", "w", "keyup", "s", "keydown", "Down")
            shown(["0", "1"])
            (game,) = games(tmp_path)
            os.kill(game, signal.SIGKILL)
            play.expect("OpenArena died", 10)
    trace = read_log(log)
    assert len(trace) == log.read_text().count("\n") - 1
    assert (np.diff(trace.time) > 0).all()
    assert trace.variables["velocity"].max() > 0
    assert {"in_forward", "in_back", "acceleration"} <= trace.variables.keys()
