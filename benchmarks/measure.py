"""What the benchmarks share: a command run under caps, and a Markdown table."""

import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

QMODEL = str(Path(sys.executable).with_name("qmodel"))
"""The command, as installed beside this Python."""
PEER_PYTHON = os.environ.get("PEER_PYTHON", sys.executable)
"""The Python that has the peers, which may need other versions of numpy than qmodel's."""


@dataclass(frozen=True)
class Run:
    seconds: float
    """Wall time of the whole process."""
    cpu_seconds: float
    megabytes: float
    """Peak resident memory."""
    output: str
    failure: str
    """Why the command did not succeed, or nothing."""


def run_capped(command: Sequence[object], seconds: float = 120, gigabytes: float = 4) -> Run:
    """Run a command to its end, or until it passes a cap on time or memory."""
    # Linux charges a child with its parent's peak memory, so a small process stands between.
    with tempfile.NamedTemporaryFile("r") as report:
        arguments = map(str, [report.name, seconds, gigabytes, *command])
        done = subprocess.run(
            [sys.executable, "-I", __file__, *arguments], capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"Could not start {command[0]}:\n{done.stderr}")
        wall, cpu, megabytes, status = json.load(report)
    failure = ""
    if status:
        last = done.stderr.strip().rpartition("\n")[2]
        failure = f"over {seconds:g} s" if wall >= seconds else last or f"exit status {status}"
    return Run(wall, cpu, megabytes, done.stdout, failure)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(str(cell).replace("|", "\\|") for cell in line) + " |" for line in lines
    )


def _supervise(report: str, seconds: str, gigabytes: str, *command: str) -> None:
    limit = int(float(gigabytes) * 2**30)
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    start = time.perf_counter()
    child = subprocess.Popen(command, start_new_session=True)
    for stop in (signal.SIGALRM, signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: os.killpg(child.pid, signal.SIGKILL))
    signal.setitimer(signal.ITIMER_REAL, float(seconds))
    status = child.wait()
    wall = time.perf_counter() - start
    signal.setitimer(signal.ITIMER_REAL, 0)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    figures = [wall, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, status]
    Path(report).write_text(json.dumps(figures))


if __name__ == "__main__":
    _supervise(*sys.argv[1:])
