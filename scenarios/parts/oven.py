"""An oven that heats slowly while its dial is on and its door is shut, and otherwise cools."""

from mathutils import Matrix, Vector

from . import kit
from .room import BACK, CROCKERY, DARK, FRONT, LEFT, LOOSE, TOP, WHITE, solid

WIDTH = 0.65
COLD, HOT = 20.0, 200.0


def oven() -> None:
    x, y = LEFT - WIDTH / 2, (FRONT + BACK) / 2
    body = kit.box("oven", (x, y, TOP / 2), (WIDTH, BACK - FRONT, TOP), WHITE, temperature=COLD)
    body.id_properties_ui("temperature").update(soft_min=COLD, soft_max=HOT)
    solid(body, LOOSE, CROCKERY)["qmodel_unobservable"] = False
    for name, target, speed, condition in [
        ("heating", HOT, 15.0, "dial.on, not door.open"),
        ("cooling", COLD, 12.0, "not dial.on, not door.open"),
        ("draught", COLD, 20.0, "door.open"),
    ]:
        kit.rule(
            name,
            body.location,
            qmodel_changes="oven.temperature",
            qmodel_towards=target,
            qmodel_speed=speed,
            qmodel_changes_when=condition,
        )
    for across in (-0.15, 0.15):
        for along in (-0.15, 0.13):
            kit.cylinder("hob", (x + across, y + along, TOP), 0.1, 0.02, DARK)
    _door(Vector((x, FRONT, 0.12)))
    _dial(Vector((x - 0.18, FRONT - 0.02, 0.77)))
    kit.box("thermometer", (x + 0.1, FRONT, 0.77), (0.3, 0.01, 0.08), DARK)
    heat = kit.box("heat", (x + 0.1, FRONT - 0.008, 0.77), (0.28, 0.01, 0.06), (1, 0.25, 0.02))
    kit.gauge(heat, "oven.temperature")


def _door(hinge: Vector) -> None:
    width, height = WIDTH - 0.06, 0.56
    kit.box(
        "cavity", hinge + Vector((0, 0, height / 2)), (width - 0.06, 0.004, height - 0.06), DARK
    )
    door = kit.box(
        "door",
        hinge,
        (width, 0.03, height),
        open=False,
        qmodel_toggles="open",
        qmodel_turns_when="door.open",
        qmodel_turn=(85, 0, 0),
    )
    door.data.transform(Matrix.Translation((0, -0.02, height / 2)))
    glass = kit.box("door glass", (0, -0.035, 0.24), (0.44, 0.006, 0.3), DARK)
    glow = kit.box("glow", (0, -0.04, 0.24), (0.38, 0.006, 0.24), (1, 0.35, 0.03))
    handle = kit.box("door handle", (0, -0.055, 0.49), (0.46, 0.04, 0.025), WHITE)
    kit.attach(door, glass, kit.gauge(glow, "oven.temperature"), handle)


def _dial(at: Vector) -> None:
    dial = kit.cylinder(
        "dial",
        at,
        0.048,
        0.04,
        (0.75, 0.1, 0.08),
        on=False,
        qmodel_toggles="on",
        qmodel_turns_when="dial.on",
        qmodel_turn=(0, 90, 0),
    )
    kit.attach(kit.facing(dial), kit.box("pointer", (0, -0.02, 0.02), (0.014, 0.01, 0.05), WHITE))
