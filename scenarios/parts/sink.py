"""A sink with a tap, water as small spheres, and a button that toggles a hidden plug."""

import math
from typing import Any

from mathutils import Euler, Vector

from . import kit

DROP = 0.035
"""The radius of a sphere of water."""
LENGTH, WIDTH, DEPTH = 0.355, 0.212, 0.27
"""Five spheres by three: they pack at once, so a full sink does not go on taking more."""
DRAIN = 0.185
"""The length of the slot in the floor. Spheres that can stand on its edges arch over it and jam."""
SLOPE = math.radians(5)
WALL = 0.03
POOL = 85
WATER: kit.Colour = (0.15, 0.45, 0.9)


def sink(at: kit.Point = (0, 0, 0.6)) -> None:
    """`at` is the middle of the drain. Water that falls 0.3 m below it is used again."""
    origin = Vector(at)
    _basin(origin)
    plug = _wall("plug", origin - Vector((0, 0, 0.005)), (DRAIN, WIDTH, 0.01))
    plug["open"], plug["qmodel_open_when"] = False, "plug.open"
    kit.cylinder(
        "button",
        origin + Vector((LENGTH / 3, WIDTH / 2 + 0.1, DEPTH + 0.015)),
        0.03,
        0.03,
        (0.85, 0.2, 0.15),
        qmodel_toggles="plug.open",
    )
    ledge = origin + Vector((0, WIDTH / 2 + WALL + 0.06, DEPTH - WALL / 2))
    kit.box("sink ledge", ledge, (LENGTH + 2 * WALL, 0.12, WALL))
    _tap(origin + Vector((0, 0, DEPTH + 0.19)))
    water = kit.group("water", qmodel_inside="basin", qmodel_floor=origin.z - 0.3)
    kit.supply(water, origin, POOL, DROP, WATER, mass=0.1)


def _wall(name: str, at: Any, size: kit.Point) -> Any:
    return kit.rigid(kit.box(name, at, size, qmodel_unobservable=True), "BOX", friction=0.0)


def _basin(origin: Any) -> None:
    """Four walls, and a floor that slopes to the drain from both ends."""
    ramp = (LENGTH - DRAIN) / 2 / math.cos(SLOPE)
    middle = origin + Vector((0, 0, (DEPTH - WALL) / 2))
    for side in (-1, 1):
        end, front = Vector((LENGTH + WALL, 0, 0)) / 2, Vector((0, WIDTH + WALL, 0)) / 2
        _wall("sink end", middle + side * end, (WALL, WIDTH, DEPTH + WALL))
        _wall("sink side", middle + side * front, (LENGTH + 2 * WALL, WALL, DEPTH + WALL))
        tilt, centre = Euler((0, -side * SLOPE, 0)), Vector((side * ramp / 2, 0, -WALL / 2))
        centre.rotate(tilt)
        centre.x += side * DRAIN / 2
        _wall("sink floor", origin + centre, (ramp, WIDTH, WALL)).rotation_euler = tilt
    # Water is counted up to just under the rim, clear of the spheres that are sliding over it.
    kit.zone("basin", origin + Vector((0, 0, DEPTH / 2)), (LENGTH, WIDTH, DEPTH - 0.04))


def _tap(spout: Any) -> None:
    reach = WIDTH / 2 + 0.1
    kit.cylinder(
        "tap",
        spout,
        DROP + 0.005,
        2 * DROP + 0.01,
        on=False,
        qmodel_toggles="on",
        qmodel_emits="water",
        qmodel_emits_when="tap.on",
        qmodel_rate=10.0,
    )
    kit.box("tap arm", spout + Vector((0, reach / 2, DROP)), (0.04, reach, 0.03))
    kit.cylinder("tap stem", spout + Vector((0, reach, -0.07)), 0.025, 0.24)
