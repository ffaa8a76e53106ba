"""Another agent, whose doings have nothing to do with the rest: a cat, a lamp and a radio."""

from mathutils import Vector

from . import kit
from .room import BACK, DARK, WHITE, WOOD

FUR: kit.Colour = (0.75, 0.33, 0.08)


def cat() -> None:
    shelf = Vector((-1.08, BACK - 0.12, 1.3))
    kit.box("shelf", shelf - Vector((0, 0, 0.015)), (1.0, 0.24, 0.03), WOOD)
    _cat(shelf)
    _lamp(shelf + Vector((-0.34, 0, 0)))
    _radio(shelf + Vector((0.32, 0, 0.07)))


def _cat(at: Vector) -> None:
    outline = [(0, 0), (0.085, 0), (0.1, 0.05), (0.085, 0.12), (0.045, 0.2), (0, 0.2)]
    body = kit.lathe(
        "cat",
        at,
        outline,
        FUR,
        qmodel_unobservable=True,
        qmodel_does="push lamp, push radio",
        qmodel_every=9.0,
    )
    head = kit.add("head", (0, -0.015, 0.23), kit.sphere_mesh("head", 0.065, FUR))
    kit.attach(body, head, kit.box("tail", (0.1, -0.07, 0.015), (0.16, 0.03, 0.03), FUR))
    for side in (-1, 1):
        ear = kit.lathe("ear", (side * 0.038, 0, 0.04), [(0, 0), (0.026, 0), (0, 0.06)], FUR)
        eye = kit.add("eye", (side * 0.026, -0.055, 0.015), kit.sphere_mesh("eye", 0.01, DARK))
        kit.attach(head, ear, eye)


def _lamp(at: Vector) -> None:
    outline = [
        (0, 0),
        (0.06, 0),
        (0.012, 0.03),
        (0.012, 0.15),
        (0.1, 0.15),
        (0.06, 0.29),
        (0, 0.29),
    ]
    lamp = kit.lathe("lamp", at, outline, WHITE, on=False, qmodel_toggles="on")
    shade = [(0.103, 0), (0.062, 0.143), (0, 0.143)]
    kit.attach(lamp, kit.gauge(kit.lathe("light", (0, 0, 0.15), shade, (1, 0.8, 0.1)), "lamp.on"))


def _radio(at: Vector) -> None:
    radio = kit.box(
        "radio", at, (0.22, 0.09, 0.14), (0.6, 0.12, 0.1), on=False, qmodel_toggles="on"
    )
    speaker = kit.facing(kit.cylinder("speaker", (-0.04, -0.045, 0), 0.05, 0.01, DARK))
    display = kit.box("display", (0.06, -0.045, 0), (0.06, 0.01, 0.06), (0.3, 1, 0.3))
    kit.attach(radio, speaker, kit.gauge(display, "radio.on"))
