"""Start Debian's ioquake3 engine with the mod: no networking, and a home of its own."""

import os
import select
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from qmodel.errors import QModelError, suggest
from qmodel.worlds.openarena_build import ENGINE, GAME, built_mod
from qmodel.worlds.process import Child

FRAME_MS = 17
LOADING_SECONDS = 60.0
FRAME_SECONDS = 10.0
"""How long the game may be silent before it is given up."""

_MOD = "statelog"
# Native modules, so that the patched one is loaded; and nobody to talk to.
_SETTINGS = {
    "sv_pure": 0,
    "vm_cgame": 0,
    "vm_game": 0,
    "vm_ui": 0,
    "bot_enable": 0,
    "com_introplayed": 1,
    "r_fullscreen": 0,
    **{f"sv_master{number}": "" for number in range(1, 6)},
}
_LOCK_STEP = {
    "s_initsound": 0,
    "r_norefresh": 1,
    "r_mode": 0,
    "fixedtime": FRAME_MS,
    "timedemo": 1,  # run at the engine's top rate, a frame each millisecond
    # A server frame lasts 1000 // sv_fps * timescale: one for each of ours. Any timescale but 1
    # also stops the client from nudging its clock, which would make frames uneven.
    "sv_fps": 60,
    "timescale": (FRAME_MS + 0.01) / 16,
}
# With no display, a dying engine cannot wait in an error dialog.
_NO_SCREEN = {
    "SDL_VIDEODRIVER": "offscreen",
    "SDL_AUDIODRIVER": "dummy",
    "DISPLAY": "",
    "WAYLAND_DISPLAY": "",
}


@contextmanager
def scratch_home() -> Iterator[Path]:
    """An empty temporary folder, by a path that is safe on the engine's command line.

    The engine reads its arguments as console commands, and has no escape for a `+`, a quote or a
    line break in TMPDIR. So the path leads through our descriptor of the folder.
    """
    with tempfile.TemporaryDirectory(prefix="qmodel-openarena-") as folder:
        descriptor = os.open(folder, os.O_DIRECTORY)
        try:
            yield Path("/proc/self/fd").resolve() / str(descriptor)
        finally:
            os.close(descriptor)


def engine_command(home: Path, map_name: str, settings: Mapping[str, object]) -> list[str]:
    """Lay the mod out in a `scratch_home`, and give the command that plays the map."""
    module = built_mod()
    if map_name not in _maps():
        raise QModelError(f"OpenArena has no map {map_name!r}. {suggest(map_name, _maps())}")
    (home / _MOD).mkdir()
    shutil.copy(module, home / _MOD)
    # The command line holds 32 commands at most, so it has only what is read before this file.
    (home / _MOD / "autoexec.cfg").write_text(
        "".join(f'set {name} "{value}"\n' for name, value in {**_SETTINGS, **settings}.items())
    )
    early = {
        "net_enabled": 0,
        "cl_motd": 0,
        "com_basegame": "baseoa",
        "com_hunkMegs": 256,
        "cl_renderer": "opengl1",
        "fs_basepath": GAME,
        "fs_homepath": home,
        "fs_game": _MOD,
    }
    words = [word for name, value in early.items() for word in ("+set", name, str(value))]
    return [str(ENGINE), *words, "+devmap", map_name]


@cache
def _maps() -> list[str]:
    """On a map that it lacks, the engine would wait in its menu."""
    names: set[str] = set()
    for pack in (GAME / "baseoa").glob("*.pk3"):
        with zipfile.ZipFile(pack) as archive:
            names.update(Path(name).stem for name in archive.namelist() if name.endswith(".bsp"))
    return sorted(names)


class LockStep:
    """A game with no screen that plays one frame for each line it is sent. See cg_statelog.c."""

    def __init__(self, map_name: str) -> None:
        with ExitStack() as stack:
            try:
                self._start(map_name, stack)
            except OSError as error:
                raise QModelError(
                    f"Cannot start OpenArena: {error.strerror}. Check the temporary folder."
                ) from None
            self._cleanup = stack.pop_all()

    def _start(self, map_name: str, stack: ExitStack) -> None:
        home = stack.enter_context(scratch_home())
        command = engine_command(home, map_name, _LOCK_STEP)
        os.mkfifo(home / "rows")
        os.mkfifo(home / "keys")
        # Opened so, neither waits for the game, and writing to a dead game raises nothing.
        self.rows = os.open(home / "rows", os.O_RDONLY | os.O_NONBLOCK)
        stack.callback(os.close, self.rows)
        self.keys = os.open(home / "keys", os.O_RDWR)
        stack.callback(os.close, self.keys)
        self._poll = select.poll()
        self._poll.register(self.rows, select.POLLIN)
        self.child = Child("OpenArena", command, env={**_NO_SCREEN, "STATELOG_AGENT": str(home)})
        stack.callback(self.child.close)
        self.columns = self._receive(LOADING_SECONDS).decode().split()[0].split(",")
        # All is loaded, and a killed qmodel could not remove it later.
        shutil.rmtree(home.resolve())

    def frame(self, keys: int, command: str = "") -> bytes:
        """Run a console command, hold the keys whose bits are set, and give the next row."""
        os.write(self.keys, f"{keys} {command}\n".encode() if command else b"%d\n" % keys)
        return self._receive(FRAME_SECONDS)

    def _receive(self, seconds: float) -> bytes:
        """The game's next write, which a pipe keeps whole."""
        for _ in range(round(seconds * 10)):
            if self._poll.poll(100):
                if written := os.read(self.rows, select.PIPE_BUF):
                    return written
                self._poll.unregister(self.rows)  # It is ending: wait to learn how.
            self.child.check()
        self.child.close()
        raise QModelError(f"OpenArena was silent for {seconds:g} s, and was ended. Run it again.")

    def close(self) -> None:
        self._cleanup.close()
