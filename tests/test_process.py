import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from qmodel.errors import QModelError
from qmodel.worlds.process import Child

PARENT = """
import signal, time
from qmodel.worlds.process import Child
signal.signal(signal.SIGINT, signal.default_int_handler)
child = Child("Sleeper", ["sh", "-c", "sleep 60 & echo $!; wait"])
try:
    print(child.pid, child.expect(r"\\d+", 10)[0], flush=True)
    time.sleep(60)
except KeyboardInterrupt:
    time.sleep(0.2)
    child.check()
    print("still running")
"""


def has_ended(pid):
    for _ in range(100):
        try:
            if "zombie" in Path(f"/proc/{pid}/status").read_text():
                return True
        except OSError:
            return True
        time.sleep(0.05)
    return False


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_the_child_and_its_own_children_end_with_the_parent(blow):
    command = [sys.executable, "-c", PARENT]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as parent:
        pids = parent.stdout.readline().split()
        os.killpg(parent.pid, blow)  # As a terminal does for Ctrl-C.
        assert (b"still running" in parent.stdout.read()) == (blow == signal.SIGINT)
    assert len(pids) == 2 and all(has_ended(int(pid)) for pid in pids)


def test_closing_ends_it_and_may_be_repeated():
    child = Child("Sleeper", ["sleep", "60"])
    child.close()
    child.close()
    assert has_ended(child.pid)


def test_an_error_gives_its_last_words_as_plain_text():
    child = Child("Talker", ["sh", "-c", r"seq 50000; printf 'bad \033[31mnews\n'; exit 3"])
    with pytest.raises(QModelError, match=r"^Talker stopped with status 3: bad \[31mnews$"):
        child.expect("never", 10)


def test_one_that_never_gets_ready_is_given_up():
    child = Child("Sleeper", ["sleep", "60"])
    with pytest.raises(QModelError, match="not ready"):
        child.expect("never", 0.1)
    child.close()
