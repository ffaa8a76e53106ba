"""What is not motion: switches, taps, heaters, doors and other agents, set by custom properties."""

import math
import operator
import re
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from mathutils import Euler, Matrix, Vector

from qmodel.errors import QModelError, suggest

from .actions import Action
from .physics import Pose
from .things import Group, Prop, listed

if TYPE_CHECKING:
    from .stage import Stage

_TEST = re.compile(r"(not\s+)?(.*?)(?:\s*([<=>])\s*(-?\d*\.?\d+))?", re.S)
_SIGNS = {"<": operator.lt, "=": operator.eq, ">": operator.gt, None: operator.ne}


class Behaviour:
    """One object's part in a mechanism. It is made anew at each reset."""

    def __init__(self, prop: Prop, stage: "Stage") -> None:
        self.prop, self.stage = prop, stage

    def react(self, action: Action) -> bool:
        """Hear of an action on the object. True takes the place of what it would do to the body."""
        return False

    def before_step(self) -> None:
        """Called after the step's actions, and before the physics."""

    def undo(self) -> None:
        """Put back whatever it changed, other than bodies and custom properties."""

    def condition(self, setting: str) -> Callable[[], bool]:
        """A setting such as "tap.on, not plug.open, water.count < 50"."""
        tests = [self._test(setting, text) for text in listed(self.prop.setting(setting, ""))]
        return lambda: all(test() for test in tests)

    def _test(self, setting: str, text: str) -> Callable[[], bool]:
        match = _TEST.fullmatch(text)
        sensor = match and self.stage.sensors.get(match[2])
        if match and not sensor and re.fullmatch(r"[\w.-]+", match[2]):
            unknown = self.prop.fault(setting, f"has {match[2]!r}, which is no variable")
            raise QModelError(f"{unknown} {suggest(match[2], self.stage.sensors)}")
        if not (match and sensor) or isinstance(sensor.read(), str):
            raise self.prop.fault(setting, f"has {text!r}: test a number, as in level or level < 5")
        wanted, compare, limit = not match[1], _SIGNS[match[3]], float(match[4] or 0)
        return lambda: compare(float(sensor.read()), limit) == wanted

    def positive(self, setting: str, default: float) -> float:
        value = self.prop.setting(setting, default)
        if not value > 0:
            raise self.prop.fault(setting, "must be more than 0")
        return value


class Switch(Behaviour):
    """A push turns a custom property to its next position: 0, 1, and so on, then 0 again."""

    def __init__(self, prop: Prop, stage: "Stage") -> None:
        super().__init__(prop, stage)
        self._thing, self._name = stage.cast.variable(prop, "toggles")
        self._positions = self.positive("positions", 2)

    def react(self, action: Action) -> bool:
        if action.verb == "push":
            self._thing.set(self._name, (float(self._thing.get(self._name)) + 1) % self._positions)
        return action.verb == "push"


class Button(Behaviour):
    """A push sets a custom property to a value: for good, or until it springs back."""

    def __init__(self, prop: Prop, stage: "Stage") -> None:
        super().__init__(prop, stage)
        self._thing, self._name = stage.cast.variable(prop, "sets")
        self._value, self._works = prop.setting("to", 1.0), self.condition("sets_when")
        self._rest = self._thing.get(self._name)
        self._steps = self.positive("lasts", math.inf) / stage.physics.step_time
        self._due = math.inf

    def react(self, action: Action) -> bool:
        if action.verb == "push" and self._works():
            self._thing.set(self._name, self._value)
            self._due = self.stage.steps + max(self._steps - 0.5, 0.5)
        return action.verb == "push"

    def before_step(self) -> None:
        if self.stage.steps > self._due:
            self._thing.set(self._name, self._rest)
            self._due = math.inf


class Process(Behaviour):
    """Brings a custom property towards a target at a steady rate, while its condition holds."""

    def __init__(self, prop: Prop, stage: "Stage") -> None:
        super().__init__(prop, stage)
        self._thing, self._name = stage.cast.variable(prop, "changes")
        if not self._thing.is_float(self._name):
            raise prop.fault("changes", "must name a property of type Float")
        self._target, self._on = prop.setting("towards", 0.0), self.condition("changes_when")
        self._each_step = self.positive("speed", 1.0) * stage.physics.step_time

    def before_step(self) -> None:
        value = float(self._thing.get(self._name))
        if value != self._target and self._on():
            self._thing.set(self._name, _approach(value, self._target, self._each_step))


class Hinge(Behaviour):
    """Turns the object about its origin while its condition holds, and back afterwards."""

    def __init__(self, prop: Prop, stage: "Stage") -> None:
        super().__init__(prop, stage)
        self._on, self._pose = self.condition("turns_when"), Pose(prop.item)
        self._turn = [math.radians(angle) for angle in prop.setting("turn", (0, 0, 90))]
        self._lift = prop.setting("lift", 0.0)
        self._each_step = stage.physics.step_time / self.positive("takes", 0.5)
        _, self._upright, self._scale = prop.item.matrix_world.decompose()
        self._share, self._holding = 0.0, False

    def before_step(self) -> None:
        before, item, body = self._share, self.prop.item, self.prop.body
        self._share = _approach(before, float(self._on()), self._each_step)
        if body and self._share and not body.held:
            body.hold()
            self._holding = True
        if self._share != before:
            at = item.matrix_world.translation + Vector((0, 0, self._lift * (self._share - before)))
            turn = Euler([angle * self._share for angle in self._turn]).to_quaternion()
            item.matrix_world = Matrix.LocRotScale(at, self._upright @ turn, self._scale)
        elif body and self._holding and not self._share:
            # Let go at rest: it would keep the spin of its last step.
            self._holding = False
            self.stage.hands.let_go(body)

    def undo(self) -> None:
        self._pose.restore()


class Gauge(Behaviour):
    """Shows a custom property: the object grows from nothing to full size over its slider."""

    def __init__(self, prop: Prop, stage: "Stage") -> None:
        super().__init__(prop, stage)
        self._thing, self._name = stage.cast.variable(prop, "shows")
        self._range, self._pose = self._thing.slider(self._name), Pose(prop.item)
        self._shown = math.nan

    def before_step(self) -> None:
        if (value := float(self._thing.get(self._name))) != self._shown:
            self._shown, (low, high) = value, self._range
            self.prop.item.delta_scale = [min(max((value - low) / (high - low), 0), 1)] * 3

    def undo(self) -> None:
        self._pose.restore()


class Gate(Behaviour):
    """A body that lets everything through while its condition holds."""

    def __init__(self, prop: Prop, stage: "Stage") -> None:
        super().__init__(prop, stage)
        if not prop.body:
            raise prop.fault("open_when", "needs a rigid body")
        self._body, self._open = prop.body, self.condition("open_when")

    def before_step(self) -> None:
        self._body.set_solid(not self._open())


class Emitter(Behaviour):
    """Lets a group's lost members fall from the object's origin, while its condition holds."""

    SETTLE = 2
    """Steps that a member waits at the spout. Any sooner, it leaves at the speed that it came."""
    STORE = 2.0
    """How far below the group's floor its lost members are kept out of sight, in metres."""

    def __init__(self, prop: Prop, stage: "Stage") -> None:
        super().__init__(prop, stage)
        self._group, self._on = stage.cast.named(prop, "emits", Group), self.condition("emits_when")
        # Two members in one step would leave from the same spot.
        self._each_step = min(self.positive("rate", 10.0) * stage.physics.step_time, 1)
        self._spread = prop.setting("spread", 0.002)
        self._waiting: deque[tuple[int, int]] = deque()
        self._due = 0.0

    def before_step(self) -> None:
        group, now = self._group, self.stage.steps
        self._due = self._due + self._each_step if self._on() else 1 - self._each_step
        if self._due > 1 - 1e-6:
            self._due -= 1
            if self._waiting and now - self._waiting[0][1] >= self.SETTLE:
                member, _ = self._waiting.popleft()
                group.in_play[member] = True
                group.members[member].set_solid(True)
                group.members[member].release()
        lost = group.in_play & (self.stage.vision.positions[group][:, 2] < group.floor)
        for member in lost.nonzero()[0].tolist():
            body = group.members[member]
            if body.solid:
                body.set_solid(False)
                body.place((*body.position.xy, group.floor - self.STORE))
            elif len(self._waiting) < self.SETTLE:
                # Dropped from one exact spot, spheres would stack into a tower.
                aside = [self.stage.random.uniform(-self._spread, self._spread) for _ in "xy"]
                body.place(self.prop.item.matrix_world.translation + Vector((*aside, 0)))
                self._waiting.append((member, now))
                group.in_play[member] = False


class Actor(Behaviour):
    """Another agent, who does one of its actions now and then."""

    def __init__(self, prop: Prop, stage: "Stage") -> None:
        super().__init__(prop, stage)
        self._repertoire = listed(prop.setting("does", ""))
        if not self._repertoire or set(self._repertoire) - set(stage.actions):
            raise prop.fault("does", 'must list actions of the scene, such as "push lamp"')
        self._chance = stage.physics.step_time / self.positive("every", 5.0)

    def before_step(self) -> None:
        if self.stage.random.random() < self._chance:
            self.stage.perform(self.stage.random.choice(self._repertoire), by=self.prop.name)


def _approach(value: float, target: float, step: float) -> float:
    """One step nearer. Rounding keeps the dust of many steps from adding one more."""
    if abs(target - value) <= step * (1 + 1e-6):
        return target
    return round(value + math.copysign(step, target - value), 12)


BEHAVIOURS: dict[str, type[Behaviour]] = {
    "does": Actor,
    "toggles": Switch,
    "sets": Button,
    "changes": Process,
    "open_when": Gate,
    "emits": Emitter,
    "turns_when": Hinge,
    "shows": Gauge,
}
"""The setting that gives an object each behaviour, in the order in which they run."""
