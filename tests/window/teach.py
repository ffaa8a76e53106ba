"""Installs the extension, clicks through a lesson, and checks what the learner got. See run.sh."""

import csv
import os
import shutil
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import ImageGrab

from qmodel.bundled import bundled
from qmodel.worlds.extension import build_extension
from qmodel.worlds.process import Child

QMODEL = [Path(sys.executable).with_name("qmodel")]
# Blender cannot tell where its buttons are. These hold for this window's size.
BUTTONS = {
    "start": (900, 154),
    "eye of tap.on": (793, 245),
    "push": (840, 265),
    "start over": (840, 153),
    "finish": (960, 153),
}
BUILD = "import sys; sys.path.append('.'); from scenarios.sink.scene import *; kit.save(build)"


def click(window, button):
    """A button wakes only once a slow window has seen the pointer arrive, and stir."""
    x, y = BUTTONS[button]
    for event in (f"mousemove {x} {y}", f"mousemove {x + 1} {y}", "click 1"):
        subprocess.run(["xdotool", *event.split()], check=True)
        said = window.tail[-1]
        until("Blender's next turns", lambda said=said: said not in window.tail[-2:])


def until(what, happened):
    deadline = time.monotonic() + 45
    while not happened():
        assert time.monotonic() < deadline, f"Waited in vain for {what}."
        time.sleep(0.2)


def says(window, words):
    until(f"Blender to say {words!r}", lambda: window.check() or words in window.tail[-1])


def photograph(path):
    time.sleep(2)  # Drawing without a graphics card is slow.
    ImageGrab.grab().save(path)


def rows(folder):
    with (folder / "trace.csv").open() as trace:
        return list(csv.DictReader(trace))


def teach(window, home, shots):
    window.expect("idle", 60)
    click(window, "eye of tap.on")
    says(window, "hiding on")
    photograph(shots / "1-idle.png")
    click(window, "eye of tap.on")
    says(window, "hiding None")
    click(window, "start")
    address = window.expect(r"serving (\S+)", 30)[1]
    photograph(shots / "2-serving.png")
    with subprocess.Popen([*QMODEL, "run", address, "-o", home / "taught"]) as learner:
        try:
            says(window, "tap.on 0")
            for on in (1, 0, 1, 0, 1):
                click(window, "push")
                says(window, f"tap.on {on}")
            says(window, "a graph")
            time.sleep(5)  # The sink fills, and the graph grows.
            photograph(shots / "3-teaching.png")
            click(window, "start over")
            says(window, "tap.on 0")
            click(window, "push")
            says(window, "tap.on 1")
            click(window, "finish")
            assert learner.wait(120) == 0
        finally:
            learner.kill()
    photograph(shots / "4-finished.png")


def main(root, shots):
    shots.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=root / "tmp") as folder:
        home, inside = Path(folder), f"/tmp/{Path(folder).name}"
        shutil.copytree(bundled("scenarios"), home / "scenarios")
        shutil.copy(Path(__file__).with_name("arrange.py"), home)
        shutil.copy(os.environ["XAUTHORITY"], home / ".Xauthority")
        blender = ["chroot", root, "env", "-u", "XAUTHORITY", "-C", inside, f"HOME={inside}"]
        blender += [f"PWD={inside}", "blender"]
        extension = build_extension(home)[-1].name  # Debian builds Blender with Python 3.13.
        for task in (
            ["--command", "extension", "install-file", "-r", "user_default", "--enable", extension],
            ["--background", "--python-expr", BUILD, "--", "sink.blend"],
        ):
            subprocess.run([*blender, *task], check=True, capture_output=True)
        opening = ["--window-geometry", "0", "0", "1280", "900", "sink.blend", "-P", "arrange.py"]
        with closing(Child("Blender", [*blender, *opening])) as window:
            try:
                teach(window, home, shots)
            except Exception:
                ImageGrab.grab().save(shots / "failed.png")
                print(*window.tail[-20:], sep="\n")
                raise
        taught = rows(home / "taught")
        assert [row["action"] for row in taught if row["action"]] == ["push tap"] * 6
        assert max(float(row["water.count"]) for row in taught) > 5
        script = home / "taught" / "demonstration.txt"
        replay = ["run", home / "sink.blend", "--teacher", script, "-o", home / "replayed"]
        subprocess.run([*QMODEL, *replay], check=True, stdout=subprocess.DEVNULL)
        assert rows(home / "replayed") == taught
    print(f"The learner got 6 clicks in {len(taught)} rows, and they replay with no window.")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
