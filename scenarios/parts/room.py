"""The room that the kitchen's mechanisms stand in: floor, walls, counter, camera and light."""

from typing import Any

import bpy
from mathutils import Vector

from . import kit, sink

TOP = 0.87
"""The height of the counter, level with the sink's rim."""
FRONT, BACK = -0.3, 0.35
LEFT, RIGHT = -0.95, 1.2
LOOSE, CROCKERY, DRINK = range(3)
"""Collision layers. Water, in the first, flows round dishes as a liquid would: they never meet."""

WHITE: kit.Colour = (0.92, 0.92, 0.9)
DARK: kit.Colour = (0.03, 0.03, 0.035)
WOOD: kit.Colour = (0.62, 0.38, 0.17)
PAINT: kit.Colour = (0.16, 0.36, 0.36)


def room(camera: kit.Point, look_at: kit.Point, with_sink: bool = False) -> None:
    kit.physics(fps=10, substeps=12)  # The tap gives one sphere a frame.
    floor = kit.box("floor", (0, -2, -0.25), (12, 8, 0.5), (0.42, 0.3, 0.22))
    solid(floor, LOOSE, CROCKERY).rigid_body.restitution = 1.0
    wall = kit.box("wall", (0, BACK + 0.25, 2), (12, 0.5, 4), (0.9, 0.84, 0.7))
    solid(wall, LOOSE, CROCKERY)
    kit.box("tiles", (-0.2, BACK, TOP + 0.2), (2.8, 0.02, 0.4), (0.68, 0.83, 0.82))
    kit.box("window", (0, BACK, 1.62), (0.9, 0.04, 0.56), WHITE)
    for x in (-0.215, 0.215):
        kit.box("pane", (x, BACK, 1.62), (0.39, 0.05, 0.48), (0.4, 0.68, 0.95))
    _counter(with_sink)
    if with_sink:
        sink.sink()
    _view(Vector(camera), Vector(look_at))


def solid(item: Any, *layers: int) -> Any:
    """A fixed box that tells nothing."""
    item["qmodel_unobservable"] = True
    return kit.rigid(item, "BOX", collision_collections=kit.layers(*layers))


def _counter(with_sink: bool) -> None:
    """One block, or four round the sink. What overflows runs down inside them."""
    x, y = sink.LENGTH / 2 + sink.WALL, sink.WIDTH / 2 + sink.WALL
    around = [
        (LEFT, -x, FRONT, BACK),
        (x, RIGHT, FRONT, BACK),
        (-x, x, FRONT, -y),
        (-x, x, y, BACK),
    ]
    for left, right, front, back in around if with_sink else [(LEFT, RIGHT, FRONT, BACK)]:
        middle, size = ((left + right) / 2, (front + back) / 2), (right - left, back - front)
        base, slab = TOP - 0.041, 0.04  # A millimetre short, so that the sink's rim shows.
        solid(kit.box("cabinet", (*middle, base / 2), (*size, base), PAINT), CROCKERY)
        solid(kit.box("worktop", (*middle, base + slab / 2), (*size, slab), WOOD), CROCKERY)
    width = (RIGHT - LEFT) / 5
    for door in range(5):
        at = LEFT + (door + 0.5) * width
        kit.box("cupboard", (at, FRONT, 0.45), (width - 0.03, 0.03, 0.7), (0.22, 0.47, 0.46))
        kit.box("handle", (at, FRONT - 0.025, 0.72), (0.14, 0.02, 0.018), WHITE)


def _view(camera: Vector, target: Vector) -> None:
    scene = bpy.context.scene
    scene.camera = kit.add("camera", camera, bpy.data.cameras.new("camera"))
    scene.camera.rotation_euler = (camera - target).to_track_quat("Z", "Y").to_euler()
    scene.camera.data.lens = 52
    sun = kit.add("sun", (2, -3, 4), bpy.data.lights.new("sun", "SUN"))
    sun.rotation_euler = sun.location.to_track_quat("Z", "Y").to_euler()
    sun.data.energy, sun.data.angle = 3.2, 0.5
    scene.world = bpy.data.worlds.new("daylight")
    scene.world.color = (0.5, 0.5, 0.5)
    scene.view_settings.view_transform = "Standard"
    scene.render.resolution_x, scene.render.resolution_y = 1200, 800
