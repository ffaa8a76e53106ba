"""A Blender scene as a World, seen from inside Blender."""

from collections.abc import Mapping
from random import Random
from typing import Any

from qmodel.errors import QModelError
from qmodel.perception.space import Value
from qmodel.perception.triples import Observer, Sense
from qmodel.worlds.world import Snapshot, World

from .actions import Hands
from .behaviours import BEHAVIOURS, Behaviour
from .physics import Physics
from .things import Cast
from .vision import Vision


class Stage(World):
    """Takes the scene as it stands at its first frame; `close` puts it back so."""

    def __init__(self, scene: Any) -> None:
        self.physics = Physics(scene)
        self.physics.restart()
        self.random = Random()
        """For all that happens by chance in the scene."""
        self.cast = Cast(scene)
        self.vision = Vision(self.cast, scene, self.physics.step_time)
        self.sensors = {sensor.name: sensor for sensor in self.vision.sensors}
        self.hands = Hands(self.cast, self.vision, self.physics.step_time, self.random)
        self.actions = tuple(self.hands.actions)
        self.queued: list[str] = []
        """Actions asked for inside Blender. They are done, and reported, with the next step."""
        self.ended = False
        """Set this to tell the client that the episode is over."""
        self._observer: Observer | None = None
        self._behaviours: list[Behaviour] = []
        self._closed = False
        try:
            self.reset()
        except QModelError:
            self.close()
            raise

    def reset(self, seed: int = 0, noise: float = 0, clumsy: float = 0) -> Snapshot:
        self._restore()
        self.random.seed(seed)
        # Each flaw has its own stream, so that noise changes nothing of what happens.
        self._noise, self._static = noise, Random(f"noise {seed}")
        self._clumsy, self._fumbles = clumsy, Random(f"clumsy {seed}")
        self.steps, self.ended = 0, False
        self._tried: list[str] = []
        self.hands.reset()
        self.vision.reset()
        self._behaviours = [
            kind(prop, self)
            for setting, kind in BEHAVIOURS.items()
            for prop in self.cast.props
            if prop.has(setting)
        ]
        return self._snapshot()

    def _advance(self, actions: tuple[str, ...]) -> Snapshot:
        asked, self.queued, self._tried = [*actions, *self.queued], [], []
        for action in dict.fromkeys(asked):
            if self._fumbles.random() < self._clumsy:
                self._tried.append(action)
            else:
                self.perform(action)
        for behaviour in self._behaviours:
            behaviour.before_step()
        self.hands.before_step()
        self.physics.step()
        self.steps += 1
        self.vision.follow()
        self.hands.after_step()
        return self._snapshot()

    def perform(self, text: str, by: str = "") -> None:
        """Do a listed action within the current step."""
        action = self.hands.actions[text]
        self._tried.append(f"{text} by {by}" if by else text)
        if not any(b.react(action) for b in self._behaviours if b.prop is action.thing):
            self.hands.do(action)

    def watch(self, senses: Mapping[str, Sense]) -> None:
        for name in senses:
            if name not in self.sensors or not self.sensors[name].observable:
                raise QModelError(f"This world has no variable {name!r}.")
        self._observer = Observer(senses) if senses else None

    def _snapshot(self) -> Snapshot:
        values: dict[str, Value] = {}
        truth: dict[str, Value] = {}
        for name, read, observable, scale in self.vision.sensors:
            value = read()
            if self._noise and observable and scale:
                value = round(self._static.gauss(float(value), self._noise * scale), 5)
            (values if observable else truth)[name] = value
        triples = self._observer.see(values, first=not self.steps) if self._observer else None
        time = round(self.steps * self.physics.step_time, 6)
        return Snapshot(time, values, tuple(self._tried), truth, triples, truncated=self.ended)

    def _restore(self, may_sleep: bool = False) -> None:
        self.physics.restart()
        for behaviour in self._behaviours:
            behaviour.undo()
        for body in self.cast.bodies.values():
            body.restore(may_sleep)
        for thing in self.cast.things.values():
            thing.restore()
        self.physics.restart()

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._restore(may_sleep=True)
