"""Measures every object's properties and relations."""

from collections.abc import Callable, Iterator
from itertools import combinations, permutations
from typing import Any, NamedTuple

import numpy as np
from mathutils import Vector

from qmodel.arrays import Floats
from qmodel.errors import QModelError
from qmodel.perception.space import Value

from .shapes import CONTACT, Shape
from .things import Cast, Group, Prop, Thing, listed

MAX_OBJECTS = 60
"""Observable objects in a scene: relations and actions grow with the square of their number."""
STILL = 0.005
"""Metres a second. Anything slower is the solver's dust."""


class Sensor(NamedTuple):
    name: str
    read: Callable[[], Value]
    observable: bool
    scale: float = 0.0
    """What noise is a share of; 0 for a switch, a relation or a category, which are exact."""


class Motion:
    """An object's velocity and acceleration, which Blender gives only as differences of poses."""

    def __init__(self, shape: Shape, step_time: float, gravity: Any) -> None:
        self._shape, self._step_time, self._gravity = shape, step_time, gravity
        self.reset()

    def reset(self) -> None:
        self._shape.look()
        self.velocity, self.acceleration = Vector(), Vector()
        self.moved, self.rebound = True, 0.0

    def follow(self) -> None:
        before, pose, was = self._shape.position, self._shape.pose, self.velocity
        self._shape.look()
        velocity = (self._shape.position - before) / self._step_time
        self.velocity = velocity if velocity.length >= STILL else Vector()
        self.acceleration = (self.velocity - was) / self._step_time
        self.moved = bool(pose != self._shape.pose or self.rebound)
        # A bounce can begin and end between two frames. It shows as a reversal that gravity does
        # not explain, and whatever lies within a step's travel was touched.
        jolted = (self.acceleration - self._gravity).length > self._gravity.length
        reversed_ = jolted and self.velocity.dot(was) < 0
        self.rebound = self.velocity.length * self._step_time * 2 if reversed_ else 0.0

    def direction(self) -> str:
        if abs(self.velocity.z) >= STILL:
            return "up" if self.velocity.z > 0 else "down"
        return "sideways" if self.velocity.length else "none"


class Vision:
    def __init__(self, cast: Cast, scene: Any, step_time: float) -> None:
        self._cast, self._objects = cast, scene.objects
        seen = [prop for prop in cast.props if prop.observable]
        if len(seen) > MAX_OBJECTS:
            raise QModelError(
                f"The scene has {len(seen)} observable objects, and the limit is {MAX_OBJECTS}. "
                "Mark some with qmodel_unobservable, or their collection with qmodel_group."
            )
        self.motions = {
            prop: Motion(prop.shape, step_time, scene.gravity.copy())
            for prop in cast.props
            if prop.moves
        }
        # What opens, such as a hidden plug, is no ground: the distance to it would give it away.
        self._ground = [
            p.shape for p in cast.props if p.body and not p.moves and not p.has("open_when")
        ]
        self.positions: dict[Group, Floats] = {}
        """Where each group's members are."""
        self._memory: dict[str, Any] = {}
        self._poses = np.empty((0, 16), np.float32)
        self.sensors = [s for thing in cast.things.values() for s in self._properties(thing)]
        self.sensors += self._relations(seen)
        names = {sensor.name for sensor in self.sensors}
        for thing in cast.things.values():
            for aspect in listed(thing.setting("measures", "")):
                if f"{thing.name}.{aspect}" not in names:
                    raise thing.fault("measures", f"lists {aspect}, which it does not have")

    def reset(self) -> None:
        self._memory.clear()
        for motion in self.motions.values():
            motion.reset()
        self._poses = np.empty((0, 16), np.float32)
        self._locate_members()

    def follow(self) -> None:
        """Catch up with a step of the physics."""
        for motion in self.motions.values():
            motion.follow()
        self._locate_members()

    def _locate_members(self) -> None:
        if not self._cast.groups:
            return
        if len(self._poses) != len(self._objects):  # Someone may add objects while we watch.
            self._poses = np.empty((len(self._objects), 16), np.float32)
            row = {item.name: i for i, item in enumerate(self._objects)}
            self._rows = {
                group: np.array([row[body.item.name] for body in group.members], int)
                for group in self._cast.groups
            }
        self._objects.foreach_get("matrix_world", self._poses.ravel())
        for group, rows in self._rows.items():
            self.positions[group] = self._poses[rows, 12:15]

    def _properties(self, thing: Thing) -> Iterator[Sensor]:
        readings = {
            name: (lambda name=name: thing.get(name), _scale(thing, name))
            for name in thing.properties
        }
        built_in = {
            name: how for name, how in self._built_in(thing).items() if thing.measures(name)
        }
        for name, (read, scale) in {**built_in, **readings}.items():
            yield Sensor(f"{thing.name}.{name}", read, thing.shows(name), scale)

    def _built_in(self, thing: Thing) -> dict[str, tuple[Callable[[], Value], float]]:
        found: dict[str, tuple[Callable[[], Value], float]] = {}
        if isinstance(thing, Group):
            inside = self._cast.named(thing, "inside", Prop) if thing.has("inside") else None
            found["count"] = self._counter(thing, inside), len(thing.members)
        if not isinstance(thing, Prop):
            return found
        if thing.has("counts"):
            group = self._cast.named(thing, "counts", Group)
            found[group.name] = self._counter(group, thing), len(group.members)
        if motion := self.motions.get(thing):
            shape = thing.shape
            found["height"] = lambda: round(shape.position.z, 3) + 0.0, 1.0
            found["speed"] = lambda: round(motion.velocity.length, 3), 1.0
            found["acceleration"] = lambda: round(motion.acceleration.length, 2), 10.0
            found["direction"] = motion.direction, 0.0
            clearance = self._cached(f"{thing.name} ground", lambda: self._clearance(shape), thing)
            found["distance_to_ground"] = clearance, 1.0
        if thing.movable and (body := thing.body):
            found["held"] = lambda: float(body.held), 0.0
        return found

    def _counter(self, group: Group, container: Prop | None) -> Callable[[], Value]:
        """Counts the members in play, or those of them in the container's box."""
        if container is None:
            return lambda: float(
                np.sum(group.in_play & (self.positions[group][:, 2] > group.floor))
            )
        key, shape = f"{group.name} in {container.name}", container.shape
        # A member must get clear of the box to leave the count, or one at the edge would flicker.
        leeway = max((max(body.item.dimensions) for body in group.members), default=0) / 2

        def count() -> Value:
            limits = self._memory.get(key, 0) * leeway
            self._memory[key] = inside = shape.outside(self.positions[group]) < limits
            return float(np.count_nonzero(inside & group.in_play))

        return count

    def _clearance(self, shape: Shape) -> float:
        tops = [ground.top_below(shape.position) for ground in self._ground]
        gap = shape.heights()[0] - max((top for top in tops if top is not None), default=0.0)
        return round(gap, 3) if gap > CONTACT else 0.0

    def _relations(self, seen: list[Prop]) -> Iterator[Sensor]:
        """Those that can change. The one that moves is named first."""
        solid = sorted((prop for prop in seen if prop.body), key=lambda prop: not prop.moves)
        for a, b in combinations(solid, 2):
            if a.moves and a.measures(f"touching.{b.name}"):
                yield self._relation(a, "touching", b, self._touching)
        for a, b in permutations(seen, 2):
            if a.moves and a.measures(f"inside.{b.name}") and a.shape.fits_in(b.shape):
                yield self._relation(a, "inside", b, _inside)

    def _relation(self, a: Prop, kind: str, b: Prop, holds: Callable[[Prop, Prop], bool]) -> Sensor:
        name = f"{a.name}.{kind}.{b.name}"
        read = self._cached(name, lambda: float(holds(a, b)), a, b)
        return Sensor(name, read, a.shows(kind) and b.shows(kind))

    def _touching(self, a: Prop, b: Prop) -> bool:
        free = [p for p in (a, b) if p.movable and p.body and not p.body.held]
        return a.shape.touches(b.shape, sum(self.motions[prop].rebound for prop in free))

    def _cached(self, key: str, read: Callable[[], Value], *props: Prop) -> Callable[[], Value]:
        """`read`, done again only when one of the objects has moved."""
        motions = [self.motions[prop] for prop in props if prop.moves]

        def recall() -> Value:
            if key not in self._memory or any(motion.moved for motion in motions):
                self._memory[key] = read()
            return self._memory[key]  # type: ignore[no-any-return]

        return recall


def _inside(a: Prop, b: Prop) -> bool:
    return bool(b.shape.outside(np.array(a.shape.position)) < 0)


def _scale(thing: Thing, name: str) -> float:
    if not thing.is_float(name):
        return 0.0
    low, high = thing.slider(name)
    return high - low
