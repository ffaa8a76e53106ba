"""A person as the teacher, at the add-on's panel."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

from qmodel.files import writing
from qmodel.trace.trace import JOIN
from qmodel.worlds import wire
from qmodel.worlds.blender import BlenderWorld
from qmodel.worlds.world import Snapshot

WORDS_EVERY, GRAPH_EVERY = 0.2, 2.0
"""Seconds between the panel's updates."""
MAX_LAG = 0.25
"""Seconds of delay that are made up for. After a longer one, the scene does not race."""


def demonstrate(
    world: BlenderWorld,
    script: Path,
    describe: Callable[[], str],
    picture: Callable[[], bytes | None],
    seed: int = 0,
) -> Iterator[Snapshot]:
    """Reset the world, and let it run in real time until the person finishes.

    The panel shows `describe()`, the state in words, and `picture()`, a PNG of the graph or None
    if that has not changed. What the person does is saved at `script`, which `teach` replays
    with the same seed. An earlier file of that name is given a number.
    """
    snapshot = world.reset(seed)
    with closing(_Transcript(script, seed)) as transcript:
        yield snapshot
        due = words_due = graph_due = time.monotonic()
        with suppress(wire.Finished):
            while True:
                if (now := time.monotonic()) >= graph_due:
                    world.show(describe(), _sendable(picture()))
                    # However slow the drawing, most of the time is left to the scene.
                    graph_due = now + max(GRAPH_EVERY, 10 * (time.monotonic() - now))
                elif now >= words_due:
                    world.show(describe())
                    words_due = now + WORDS_EVERY
                if snapshot.ended:
                    snapshot = world.reset(transcript.next_seed())
                    transcript.reset()
                else:
                    before, snapshot = snapshot.time, world.step()
                    own = [action for action in snapshot.actions if action in world.actions]
                    transcript.step(own, snapshot.time - before)
                    due = max(due + snapshot.time - before, time.monotonic() - MAX_LAG)
                yield snapshot
                time.sleep(max(due - time.monotonic(), 0))


def _sendable(graph: bytes | None) -> bytes | None:
    """A graph too large for the wire is no reason to end a lesson: the panel keeps the last."""
    fits = graph and len(graph) < wire.MAX_MESSAGE // 2 and wire.pixels(graph) <= wire.MAX_PIXELS
    return graph if fits else None


class _Transcript:
    """A script that is whole after every step: only its last wait is ever written again."""

    def __init__(self, path: Path, seed: int) -> None:
        self._path, self._random = path, random.Random(seed)
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.exists():
                names = (path.with_stem(f"{path.stem}-{n}") for n in count(1))
                path.rename(next(name for name in names if not name.exists()))
            self._file = path.open("xb", buffering=0)
        self._waited, self._last = 0.0, 0
        """The seconds of the last line, if that is a wait, and where the line begins."""
        self._add(f"# Taught by hand. Replay it with --teacher and --seed {seed}.")

    def step(self, actions: list[str], seconds: float) -> None:
        if actions:
            self._add(f"do {JOIN.join(actions)}")
            return
        if self._waited:
            self._file.seek(self._last)
        else:
            self._random.random()  # `teach` draws for each wait, and its seeds must be ours.
        waited = self._waited + seconds
        self._add(f"wait {waited:.4f}")
        self._waited = waited

    def next_seed(self) -> int:
        return self._random.getrandbits(31)

    def reset(self) -> None:
        self._add("reset")

    def _add(self, line: str) -> None:
        self._waited, self._last, data = 0.0, self._file.tell(), f"{line}\n".encode()
        with writing(self._path):
            if self._file.write(data) < len(data):
                self._file.truncate(self._last)
                raise OSError("The disk is full")

    def close(self) -> None:
        self._file.close()
