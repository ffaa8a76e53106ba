"""A plate that gets clean while it is in the sink and the sink has water, and sauce to dirty it."""

from . import kit, sink
from .room import CROCKERY, TOP, WHITE, solid

RED: kit.Colour = (0.55, 0.05, 0.02)
MAT = (-0.47, -0.1)


def dishes() -> None:
    """They need a room with a sink."""
    outline = [(0, -0.01), (0.06, -0.01), (0.1, 0.01), (0.092, 0.01), (0.062, -0.002), (0, -0.002)]
    plate = kit.lathe(
        "plate",
        (*MAT, TOP + 0.01),
        outline,
        WHITE,
        dirt=1.0,
        qmodel_measures="inside.sink",
        qmodel_changes="dirt",
        qmodel_towards=0.0,
        qmodel_speed=0.4,
        qmodel_changes_when="plate.inside.sink, water.count",
    )
    kit.rigid(plate, "BOX", active=True, collision_collections=kit.layers(CROCKERY))
    kit.attach(
        plate, kit.gauge(kit.cylinder("stain", (0, 0, 0), 0.055, 0.004, RED), "plate.dirt", 1)
    )
    kit.box("mat", (*MAT, TOP), (0.32, 0.26, 0.002), (0.9, 0.62, 0.12))
    kit.spot("counter", (*MAT, TOP + 0.04), (0.3, 0.24, 0.1))
    # The plate is let go at the middle of this box, just over the rack.
    kit.spot("sink", (0, 0, TOP - 0.1), (sink.LENGTH, sink.WIDTH, 0.16))
    rack = solid(kit.box("rack", (0, 0, TOP - 0.16), (sink.LENGTH, sink.WIDTH, 0.08)), CROCKERY)
    rack.hide_render, rack.display_type = True, "WIRE"
    bottle = [(0, 0), (0.04, 0), (0.04, 0.13), (0.016, 0.19), (0.016, 0.22), (0, 0.22)]
    kit.lathe(
        "sauce",
        (MAT[0] + 0.05, 0.18, TOP),
        bottle,
        RED,
        qmodel_sets="plate.dirt",
        qmodel_to=1.0,
        qmodel_sets_when="not plate.inside.sink",
    )
