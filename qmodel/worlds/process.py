"""A child process that never outlives qmodel."""

import os
import re
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from qmodel.errors import QModelError

# A watcher in the child's process group reads a pipe that only we hold open. However we die, the
# pipe closes and the watcher kills the group. The child itself replaces the shell.
_TETHER = 'exec 3<&0; (read _ <&3; kill -s KILL 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-'
_LONGEST_LINE = 1000


class Child:
    """Runs `command` in a session of its own, so that Ctrl-C reaches only qmodel.

    `name` is what error messages call it, and `env` is added to our environment.
    """

    def __init__(
        self,
        name: str,
        command: Sequence[str | Path],
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> None:
        self.name = name
        self._lines: deque[str] = deque(maxlen=200)
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _TETHER, name, *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, **(env or {})},
            cwd=cwd,
            start_new_session=True,
            errors="replace",
        )
        self.pid = self._process.pid
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            while line := output.readline(_LONGEST_LINE):
                if line.strip():
                    self._lines.append("".join(filter(str.isprintable, line)).strip())

    @property
    def tail(self) -> list[str]:
        """The last lines that it printed, without control characters."""
        return list(self._lines)

    def check(self) -> None:
        """Raise an error that says how it ended, if it has."""
        status = self._process.poll()
        if status is None:
            return
        self.close()
        if status < 0:
            raise QModelError(f"{self.name} died ({signal.strsignal(-status)}). Run it again.")
        last_words = f": {self._lines[-1]}" if self._lines else "."
        raise QModelError(f"{self.name} stopped with status {status}{last_words}")

    def expect(self, pattern: str, seconds: float) -> re.Match[str]:
        """Wait until it has printed a line that matches."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if ended := self._process.poll() is not None:
                self.close()
            for line in self.tail:
                if match := re.search(pattern, line):
                    return match
            if ended:
                self.check()
            time.sleep(0.02)
        raise QModelError(f"{self.name} was not ready after {seconds:g} s. Run it again.")

    def close(self) -> None:
        """End it and all that it started. Closing again does nothing."""
        tether = self._process.stdin
        if tether and not tether.closed:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
            tether.close()
            self._process.wait()
            self._reader.join(1)
