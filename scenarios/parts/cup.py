"""A cup that fills under a dispenser, is carried about, and spills when it is tipped."""

from mathutils import Vector

from . import kit
from .room import CROCKERY, DARK, DRINK, TOP, WHITE

RADIUS, HEIGHT, WALL = 0.06, 0.15, 0.012
"""The first two are of the space inside."""
DROP = 0.022
FULL, POOL = 10, 16
LIFT = 0.04
"""How far the cup rises as it tips, and how far above the counter it is let go."""
JUICE: kit.Colour = (1, 0.42, 0.02)
BLUE: kit.Colour = (0.1, 0.25, 0.7)


def cup() -> None:
    height = TOP + HEIGHT / 2 + WALL
    tray, bay = Vector((0.48, -0.1, height)), Vector((0.92, -0.02, height))
    _cup(tray)
    kit.cylinder("saucer", (*tray.xy, TOP), 0.11, 0.006, WHITE)
    for name, at in [("tray", tray), ("dispenser", bay)]:
        kit.spot(name, at + Vector((0, 0, LIFT)), (0.15, 0.15, 0.2))
    _dispenser(Vector((*bay.xy, TOP)))


def _cup(at: Vector) -> None:
    top, bottom, outer = HEIGHT / 2, -HEIGHT / 2, RADIUS + WALL
    outline = [(0, bottom - WALL), (outer, bottom - WALL), (outer, top)]
    outline += [(RADIUS, top), (RADIUS, bottom), (0, bottom)]
    item = kit.lathe(
        "cup",
        at,
        outline,
        BLUE,
        sides=10,
        tipped=False,
        qmodel_measures="juice, inside.dispenser",
        qmodel_counts="juice",
        qmodel_sets="tipped",
        qmodel_lasts=2.0,
        qmodel_turns_when="cup.tipped",
        qmodel_turn=(120, 0, 0),
        qmodel_lift=LIFT,
        qmodel_takes=0.8,
    )
    # A carried Compound shape lags a frame behind in Bullet, and would leave the juice behind.
    layers = kit.layers(CROCKERY, DRINK)
    kit.rigid(item, "MESH", active=True, mass=2.0, collision_collections=layers)
    ring = [(0.033, -0.01), (0.047, -0.01), (0.047, 0.01), (0.033, 0.01), (0.033, -0.01)]
    kit.attach(item, kit.facing(kit.lathe("cup handle", (outer + 0.03, 0, 0), ring, BLUE)))


def _dispenser(foot: Vector) -> None:
    kit.box("drip tray", foot, (0.26, 0.26, 0.006), DARK)
    kit.box("dispenser back", foot + Vector((0, 0.2, 0.21)), (0.26, 0.16, 0.42), WHITE)
    kit.box("dispenser head", foot + Vector((0, 0.03, 0.37)), (0.26, 0.18, 0.1), WHITE)
    kit.cylinder("tank", foot + Vector((0, 0.12, 0.5)), 0.1, 0.16, JUICE)
    kit.cylinder(
        "spout",
        foot + Vector((0, 0, 0.29)),
        DROP + 0.008,
        0.06,
        DARK,
        qmodel_unobservable=True,
        qmodel_emits="juice",
        qmodel_emits_when=f"cup.inside.dispenser, not cup.tipped, cup.juice < {FULL}",
        qmodel_rate=10 / 3,
    )
    juice = kit.group("juice", qmodel_floor=TOP - 0.1, qmodel_unobservable=True, qmodel_measures="")
    layers = kit.layers(DRINK)
    kit.supply(juice, foot, POOL, DROP, JUICE, mass=0.05, collision_collections=layers)
