"""A ball that bounces, and the air above it."""

from typing import Any

from . import kit

RADIUS = 0.1


def floor(size: float = 6.0) -> None:
    item = kit.box("floor", (0, 0, -0.25), (size, size, 0.5), (0.75, 0.68, 0.55))
    kit.rigid(item, "BOX", restitution=1.0)


def ball(x: float = 0.0, y: float = 0.0) -> Any:
    """`move ball to air` lifts it straight up, to a seeded height."""
    item = kit.add("ball", (x, y, RADIUS), kit.sphere_mesh("ball", RADIUS, (0.85, 0.15, 0.1)))
    kit.rigid(item, "SPHERE", active=True, restitution=0.7, linear_damping=0.0)
    kit.zone("air", (x, y, 1.2), (1e-6, 1e-6, 1.2), qmodel_place=True)
    return item
