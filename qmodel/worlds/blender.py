"""A Blender scene as a World."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

from qmodel.errors import QModelError
from qmodel.perception.triples import Sense
from qmodel.worlds import wire
from qmodel.worlds.launch import launch
from qmodel.worlds.link import Keys, Link
from qmodel.worlds.world import Snapshot, World

PATIENCE = 20.0
"""Seconds of silence after which Blender is given up."""


class BlenderWorld(World):
    """The scene of a Blender that we start, or of one that is already serving.

    `scene` is the Path of a scene.py or a .blend file, or a `tcp://` address, with `keys` if the
    add-on there asks for them. `noise` is each sensor's standard deviation as a share of its
    scale, and `clumsy` the chance that an action fails, though it is still reported as tried.
    """

    def __init__(
        self,
        scene: Path | str,
        *,
        noise: float = 0,
        clumsy: float = 0,
        keys: Keys | None = None,
        patience: float = PATIENCE,
    ) -> None:
        if not (0 <= noise <= 1 and 0 <= clumsy <= 1):
            raise QModelError("Noise and clumsiness are shares: give each from 0 to 1.")
        self._flaws = {"noise": noise, "clumsy": clumsy}
        self.seeds: list[int] = []
        """Of each episode so far, with which it can be played again."""
        self.pid: int | None = None
        """The process id of a Blender that we started."""
        with ExitStack() as started:
            check_alive: Callable[[], None] = lambda: None  # noqa: E731
            if isinstance(scene, str) and "://" in scene:
                self.address = scene
            else:
                child, self.address = launch(Path(scene), "serve")
                started.callback(child.close)
                self.pid, check_alive = child.pid, child.check
            self._link = Link(self.address, patience, keys, check_alive)
            started.callback(self._link.close)
            hello = self._link.ask("hello")
            self.actions = tuple(wire.field(hello, "actions", list))
            self.attended = wire.field(hello, "attended", bool)
            """Whether a person is at the add-on's panel. They may end the run: wire.Finished."""
            self._started = started.pop_all()

    def reset(self, seed: int = 0) -> Snapshot:
        self.seeds.append(seed)
        if self._link.finished:  # Having heard so, we may begin anew, as a replay does.
            self._link.ask("hello")
        return _snapshot(self._link.ask("reset", seed=int(seed), **self._flaws))

    def _advance(self, actions: tuple[str, ...]) -> Snapshot:
        return _snapshot(self._link.ask("step", actions=actions))

    def watch(self, senses: Mapping[str, Sense]) -> None:
        self._link.ask("watch", senses=wire.pack_senses(senses))

    def picture(self) -> bytes:
        """A small JPEG of the present frame. Taking it changes nothing in the world."""
        return wire.unpack_picture(self._link.ask("picture"))

    def show(self, state: str, graph: bytes | None = None) -> None:
        """Put words, and perhaps a PNG, on an attended world's panel, and let the person act."""
        self._link.ask("show", state=state, picture=graph and wire.pack_picture(graph))

    def close(self) -> None:
        self._started.close()


def _snapshot(reply: wire.Message) -> Snapshot:
    try:
        return wire.unpack_snapshot(reply)
    except (KeyError, TypeError, ValueError, AttributeError):
        raise QModelError("Blender's answer was no snapshot. Install the add-on again.") from None
