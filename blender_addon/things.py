"""The objects and groups of a scene, as their custom properties describe them."""

import re
from functools import cached_property
from itertools import filterfalse
from typing import Any, TypeVar

import numpy as np

from qmodel.errors import QModelError, suggest
from qmodel.perception.space import Value

from .physics import Body
from .shapes import Shape

PREFIX = "qmodel_"
"""A custom property that begins so is a setting. Any other number or text is a variable."""
SETTINGS = re.findall(
    r"\w+",
    """unobservable measures group inside floor counts place push lift speed sets_down does every
    toggles positions sets sets_when to lasts changes changes_when towards rate takes open_when
    emits emits_when spread turn turns_when shows""",
)

T = TypeVar("T")


def word(name: str) -> str:
    """A name as variables and actions spell it, where dots, spaces and signs mean something."""
    return re.sub(r"[^\w-]+", "_", name)


class Thing:
    """An object or a collection that qmodel knows by name."""

    def __init__(self, item: Any) -> None:
        self.item, self.name = item, word(item.name)
        self.properties: dict[str, str] = {
            word(key): key
            for key, value in item.items()
            if isinstance(value, int | float | str) and not key.startswith((PREFIX, "_"))
        }
        """The key of each custom property that is a variable."""
        for setting in (
            key.removeprefix(PREFIX) for key, _ in item.items() if key.startswith(PREFIX)
        ):
            if setting not in SETTINGS:
                cure = suggest(PREFIX + setting, (PREFIX + known for known in SETTINGS))
                raise QModelError(f"{self.fault(setting, 'is no setting')} {cure}")
        self._initial = {key: item[key] for key in self.properties.values()}
        hidden = item.get(PREFIX + "unobservable", False)
        self.observable = isinstance(hidden, str) or not hidden
        self._hidden = set(map(word, listed(hidden))) if isinstance(hidden, str) else set()

    def shows(self, aspect: str) -> bool:
        """Whether one of its properties, or a kind of relation, is observable."""
        return self.observable and aspect not in self._hidden

    def measures(self, aspect: str) -> bool:
        """Whether a built-in variable, such as `speed` or `inside.sink`, is wanted at all."""
        return not self.has("measures") or aspect in listed(self.setting("measures", ""))

    def has(self, setting: str) -> bool:
        return PREFIX + setting in self.item

    def setting(self, name: str, default: T) -> T:
        """The custom property `qmodel_NAME`, which must be of the default's type."""
        value = self.item.get(PREFIX + name, default)
        kind: Any = type(default)
        try:
            return kind(value)  # type: ignore[no-any-return]
        except (TypeError, ValueError):
            raise self.fault(name, f"should be like {default!r}") from None

    def fault(self, setting: str, problem: str) -> QModelError:
        return QModelError(f"The custom property {PREFIX}{setting} of {self.item.name} {problem}.")

    def get(self, name: str) -> Value:
        value = self.item[self.properties[name]]
        return value if isinstance(value, str) else float(value)

    def is_float(self, name: str) -> bool:
        return isinstance(self._initial[self.properties[name]], float)

    def slider(self, name: str) -> tuple[float, float]:
        """The range that a number's slider was given, or else 0 to 1."""
        slider = self.item.id_properties_ui(self.properties[name]).as_dict()
        low, high = slider.get("soft_min", 0), slider.get("soft_max", 1)
        return (low, high) if 0 < high - low < 1e9 else (0, 1)

    def set(self, name: str, value: Value) -> None:
        key = self.properties[name]
        self.item[key] = type(self._initial[key])(value)

    def restore(self) -> None:
        for key, value in self._initial.items():
            self.item[key] = value


class Prop(Thing):
    """A single object."""

    def __init__(self, item: Any, body: Body | None) -> None:
        super().__init__(item)
        self.body = body
        self.movable = bool(body and item.rigid_body.type == "ACTIVE")
        self.moves = self.movable or bool(item.animation_data)
        self.sets_down = self.setting("sets_down", False)
        self.is_place = self.setting("place", False) or self.sets_down

    @cached_property
    def shape(self) -> Shape:
        return Shape(self.item)


class Group(Thing):
    """A collection of many small bodies, seen as one object with a count."""

    def __init__(self, item: Any, members: list[Body]) -> None:
        super().__init__(item)
        self.members = members
        self.floor = self.setting("floor", -10.0)
        """The height below which a member is lost, and an emitter may use it again."""
        self.in_play = np.ones(len(members), bool)
        """False for the members that wait in an emitter."""

    def restore(self) -> None:
        super().restore()
        self.in_play[:] = True


class Cast:
    """All that is in a scene. An object with no rigid body and no custom property is scenery."""

    def __init__(self, scene: Any) -> None:
        items = sorted(filterfalse(_is_piece, scene.objects), key=lambda item: item.name)
        self.bodies = {item.name: Body(item) for item in items if item.rigid_body}
        self.groups = [
            Group(group, [b for name, b in self.bodies.items() if name in group.all_objects])
            for group in dict.fromkeys(scene.collection.children_recursive)
            if group.get(PREFIX + "group")
        ]
        grouped = {body.item.name for group in self.groups for body in group.members}
        props = [Prop(i, self.bodies.get(i.name)) for i in items if i.name not in grouped]
        self.props = [
            prop
            for prop in props
            if prop.body
            or prop.properties
            or any(key.startswith(PREFIX) for key in prop.item.keys())  # noqa: SIM118
        ]
        self.things: dict[str, Thing] = {}
        for thing in [*self.props, *self.groups]:
            if self.things.setdefault(thing.name, thing) is not thing:
                raise QModelError(f"Two objects would both be called {thing.name}. Rename one.")

    def named(self, owner: Thing, setting: str, kind: type[T]) -> T:
        """The object or group that one of `owner`'s settings names."""
        thing = self.things.get(word(owner.setting(setting, "")))
        if not isinstance(thing, kind):
            wanted = "group" if kind is Group else "object with a body or a custom property"
            raise owner.fault(setting, f"names no {wanted}")
        return thing

    def variable(self, owner: Thing, setting: str) -> tuple[Thing, str]:
        """The number or boolean that a setting names, as `object.property` or the owner's own."""
        name, _, key = owner.setting(setting, "").rpartition(".")
        thing = self.things.get(word(name)) if name else owner
        if not thing or word(key) not in thing.properties:
            raise owner.fault(setting, "names no custom property")
        if isinstance(thing.get(word(key)), str):
            raise owner.fault(setting, "must name a number or a boolean")
        return thing, word(key)


def _is_piece(item: Any) -> bool:
    """Whether it only lends its shape to a compound body."""
    whole = item.parent and item.parent.rigid_body
    return bool(item.rigid_body and whole and whole.collision_shape == "COMPOUND")


def listed(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]
