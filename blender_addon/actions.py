"""The verbs. Any may be tried on any object, and one that does not apply does nothing."""

from collections.abc import Callable
from random import Random
from typing import Any, NamedTuple

import numpy as np
from mathutils import Vector

from .physics import Body
from .things import Cast, Prop, Thing
from .vision import Vision

CARRY_SPEED = 1.0
"""Metres a second."""
CLEARANCE = 0.02
"""How far above its target an object is carried, in metres."""


class Action(NamedTuple):
    verb: str
    thing: Thing
    target: Prop | None = None

    def __str__(self) -> str:
        return f"{self.verb} {self.thing.name}" + (f" to {self.target.name}" if self.target else "")


class Hands:
    """Carries out actions on bodies."""

    def __init__(self, cast: Cast, vision: Vision, step_time: float, random: Random) -> None:
        self._vision, self._step_time, self._random = vision, step_time, random
        self._routes: dict[Body, list[Any]] = {}
        self._letting_go: set[Body] = set()
        """The bodies to release as soon as they have no further to go."""
        self._verbs: dict[str, Callable[[Prop, Body], None]] = {
            "hold": self._hold,
            "drop": self._drop,
            "push": lambda prop, body: self._shove(prop, body, 1),
            "pull": lambda prop, body: self._shove(prop, body, -1),
        }
        targets = [prop for prop in cast.props if prop.observable or prop.is_place]
        self.actions: dict[str, Action] = {}
        for thing in cast.things.values():
            if thing.observable and not (isinstance(thing, Prop) and thing.is_place):
                found = [Action(verb, thing) for verb in self._verbs]
                found += [Action("move", thing, other) for other in targets if other is not thing]
                self.actions |= {str(action): action for action in found}

    def reset(self) -> None:
        self._routes.clear()
        self._letting_go.clear()

    def do(self, action: Action) -> None:
        prop = action.thing
        if isinstance(prop, Prop) and prop.movable and prop.body:
            if action.target:
                self._move(prop, prop.body, action.target)
            else:
                self._verbs[action.verb](prop, prop.body)

    def let_go(self, body: Body) -> None:
        """Release it after this step, or at the end of its way if it is being carried."""
        self._letting_go.add(body)

    def before_step(self) -> None:
        for body, route in list(self._routes.items()):
            if not route:  # It has rested for a step, so letting go will not throw it.
                del self._routes[body]
                continue
            at, reach = body.position, CARRY_SPEED * self._step_time
            while route and (route[0] - at).length <= reach:
                reach -= (route[0] - at).length
                at = route.pop(0)
            body.place(at + (route[0] - at).normalized() * reach if route else at)

    def after_step(self) -> None:
        for body in self._letting_go - self._routes.keys():
            self._letting_go.remove(body)
            body.release()

    def _hold(self, prop: Prop, body: Body) -> None:
        self._routes.pop(body, None)
        self._letting_go.discard(body)
        body.hold()

    def _drop(self, prop: Prop, body: Body) -> None:
        self._routes.pop(body, None)
        body.release()

    def _shove(self, prop: Prop, body: Body, sign: int) -> None:
        """Blender has no impulses: the body is moved for one step, and keeps that velocity."""
        if not body.held:
            push = sign * Vector(prop.setting("push", (0.0, 1.0, 0.0)))
            body.place(
                body.position + (self._vision.motions[prop].velocity + push) * self._step_time
            )
            self.let_go(body)

    def _move(self, prop: Prop, body: Body, target: Prop) -> None:
        """Carry it up, across and down, to a place or to just above an object."""
        self._hold(prop, body)
        start, shape = body.position, target.shape
        end = Vector(shape.to_world((shape.low + shape.high) / 2))
        if target.sets_down:
            self.let_go(body)
        elif target.is_place:
            point = [
                self._random.uniform(*span) for span in zip(shape.low, shape.high, strict=True)
            ]
            end = Vector(shape.to_world(np.array(point)))
        else:
            end.z = shape.heights()[1] + start.z - prop.shape.heights()[0] + CLEARANCE
        top = max(start.z, end.z)
        self._routes[body] = [Vector((*start.xy, top)), Vector((*end.xy, top)), end]
