"""Folders that one process holds. The system lifts the lock however that process ends."""

import glob
import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path


def lock(folder: Path, held: ExitStack) -> bool | None:
    """Hold the folder until `held` closes. False if another does, and None if it has no locks."""
    if sys.platform == "win32":
        return None
    import fcntl

    try:
        handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        held.callback(os.close, handle)
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        held.callback(fcntl.flock, handle, fcntl.LOCK_UN)  # A forked child may share the handle.
        # Its last holder may have removed it in the meantime.
        return os.path.samestat(os.fstat(handle), folder.stat())
    except (BlockingIOError, FileNotFoundError):
        return False
    except OSError:
        return None


@contextmanager
def scratch(parent: Path | None = None) -> Iterator[Path]:
    """A private folder, by default in the temporary one. Those that a kill left there go first."""
    parent = parent or Path(tempfile.gettempdir())
    # On a network disk, a folder's lock may not show on other machines.
    prefix = f".qmodel-scratch-{platform.node()}."
    for left in parent.glob(glob.escape(prefix) + "*"):
        with ExitStack() as held:
            if lock(left, held):
                shutil.rmtree(left, ignore_errors=True)
    with ExitStack() as held:
        # Another process may clear a new folder away before it is locked.
        while lock(folder := Path(tempfile.mkdtemp(prefix=prefix, dir=parent)), held) is False:
            pass
        held.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


@contextmanager
def scratch_file(folder: Path) -> Iterator[Path]:
    """A path to write and read. On Linux the file has no name, so not even a kill leaves it."""
    if sys.platform != "linux" or not Path("/proc/self/fd").is_dir():
        yield folder / "file"
        return
    with tempfile.TemporaryFile(dir=folder) as file:
        yield Path(f"/proc/self/fd/{file.fileno()}")
