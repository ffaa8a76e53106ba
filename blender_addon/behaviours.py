"""What is not motion: switches, gates, emitters and other agents, set by custom properties."""

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from mathutils import Vector

from .actions import Action
from .things import Group, Prop, listed

if TYPE_CHECKING:
    from .stage import Stage


class Behaviour:
    """One object's part in a mechanism. It is made anew at each reset."""

    def __init__(self, prop: Prop, stage: "Stage") -> None:
        self.prop, self.stage = prop, stage

    def react(self, action: Action) -> bool:
        """Hear of an action on the object. True takes the place of what it would do to the body."""
        return False

    def before_step(self) -> None:
        """Called after the step's actions, and before the physics."""

    def condition(self, setting: str) -> Callable[[], bool]:
        """A setting such as "tap.on, not plug.open": variables that are not 0, or that are."""
        tests = []
        for test in listed(self.prop.setting(setting, "")):
            name = test.removeprefix("not ").strip()
            if name not in self.stage.sensors:
                raise self.prop.fault(setting, f"names {name}, which is no variable")
            tests.append((self.stage.sensors[name].read, name == test))
        return lambda: all(bool(read()) == wanted for read, wanted in tests)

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
        if isinstance(self._thing.get(self._name), str):
            raise prop.fault("toggles", "must name a number or a boolean")

    def react(self, action: Action) -> bool:
        if action.verb == "push":
            self._thing.set(self._name, (float(self._thing.get(self._name)) + 1) % self._positions)
        return action.verb == "push"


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


BEHAVIOURS: dict[str, type[Behaviour]] = {
    "does": Actor,
    "toggles": Switch,
    "open_when": Gate,
    "emits": Emitter,
}
"""The setting that gives an object each behaviour, in the order in which they run."""
