"""Makes objects and rigid bodies. Lengths are in metres; keywords become custom properties."""

import math
import sys
from collections.abc import Callable, Sequence
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import bpy
from mathutils import Matrix

Point = Sequence[float]
Colour = tuple[float, float, float]
GREY: Colour = (0.6, 0.62, 0.65)


def physics(fps: int, substeps: int, iterations: int = 10) -> None:
    """Give the scene a rigid-body world. One frame is one snapshot."""
    scene = bpy.context.scene
    bpy.ops.rigidbody.world_add()
    scene.render.fps = fps
    world = scene.rigidbody_world
    world.collection = bpy.data.collections.new("RigidBodyWorld")
    world.substeps_per_frame, world.solver_iterations = substeps, iterations


def box(name: str, at: Point, size: Point, colour: Colour = GREY, **properties: Any) -> Any:
    corners = list(product(*[(-side / 2, side / 2) for side in size]))
    sides = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]
    faces = [[corners[corner] for corner in side] for side in sides]
    return add(name, at, _mesh(name, faces, colour), **properties)


def cylinder(
    name: str, at: Point, radius: float, height: float, colour: Colour = GREY, **properties: Any
) -> Any:
    outline = [(0, -height / 2), (radius, -height / 2), (radius, height / 2), (0, height / 2)]
    return lathe(name, at, outline, colour, **properties)


def lathe(
    name: str,
    at: Point,
    outline: Sequence[Point],
    colour: Colour = GREY,
    sides: int = 32,
    **properties: Any,
) -> Any:
    """What an outline of (radius, height) points, from the bottom up, sweeps out."""
    return add(name, at, _mesh(name, _swept(outline, sides), colour), **properties)


def facing(item: Any) -> Any:
    """Tip its mesh forward, so that what pointed up points at the viewer, along −y."""
    item.data.transform(Matrix.Rotation(math.pi / 2, 4, "X"))
    return item


def attach(parent: Any, *children: Any) -> None:
    """Have the children, which were placed relative to the parent, move with it."""
    for child in children:
        child.parent = parent


def sphere_mesh(name: str, radius: float, colour: Colour) -> Any:
    angles = [math.pi * ring / 8 for ring in range(9)]
    outline = [(round(radius * math.sin(angle), 9), -radius * math.cos(angle)) for angle in angles]
    data = _mesh(name, _swept(outline, 16), colour)
    data.shade_smooth()
    return data


def zone(name: str, at: Point, size: Point, **properties: Any) -> Any:
    """An unseen box: a place to move things to, or the space in which a group is counted."""
    item = add(name, at, None, **{"qmodel_unobservable": True, **properties})
    item.empty_display_type, item.scale = "CUBE", [side / 2 for side in size]
    return item


def spot(name: str, at: Point, size: Point) -> Any:
    """A box in which `move` sets things down, and which they can be seen to be inside."""
    return zone(name, at, size, qmodel_sets_down=True, qmodel_unobservable=False)


def rule(name: str, at: Point, **properties: Any) -> Any:
    """An unseen object that only carries a behaviour."""
    return zone(name, at, (0.05, 0.05, 0.05), **properties)


def gauge(item: Any, variable: str, share: float = 0) -> Any:
    """Have its size show a custom property, which begins at this share of its range."""
    item["qmodel_shows"], item["qmodel_unobservable"] = variable, True
    item.delta_scale = [share] * 3
    return item


def _swept(outline: Sequence[Point], sides: int) -> list[list[Point]]:
    """The faces that the outline makes as it turns about the vertical.

    bmesh's operators would order them by their addresses in memory. Bullet's contacts follow that
    order, so the same seed would give another trace in each process.
    """
    angles = [math.tau * (side % sides) / sides for side in range(sides + 1)]
    rings = [[(r * math.cos(a), r * math.sin(a), height) for a in angles] for r, height in outline]
    return [
        list(dict.fromkeys([below[side], below[side + 1], above[side + 1], above[side]]))
        for below, above in pairwise(rings)
        for side in range(sides)
    ]


def _mesh(name: str, faces: Sequence[Sequence[Point]], colour: Colour) -> Any:
    vertices: dict[Point, int] = {}
    numbered = [[vertices.setdefault(point, len(vertices)) for point in face] for face in faces]
    data = bpy.data.meshes.new(name)
    data.from_pydata(list(vertices), [], numbered)
    material = bpy.data.materials.new(name)
    material.diffuse_color = (*colour, 1)  # For the viewport, and the node for a render.
    if not material.node_tree:
        material.use_nodes = True
    material.node_tree.nodes["Principled BSDF"].inputs["Base Color"].default_value = (*colour, 1)
    data.materials.append(material)
    return data


def add(name: str, at: Point, data: Any, into: Any = None, **properties: Any) -> Any:
    item = bpy.data.objects.new(name, data)
    item.location = at
    (into or bpy.context.scene.collection).objects.link(item)
    for key, value in properties.items():
        item[key] = value
    return item


def group(name: str, **properties: Any) -> Any:
    """A collection that is seen as one object with a count."""
    collection = bpy.data.collections.new(name)
    bpy.context.scene.collection.children.link(collection)
    for key, value in {"qmodel_group": True, **properties}.items():
        collection[key] = value
    return collection


def supply(
    group: Any, at: Point, count: int, radius: float, colour: Colour, **settings: Any
) -> None:
    """A liquid, as frictionless spheres. They wait below the group's floor for an emitter."""
    drop, depth = sphere_mesh(group.name, radius, colour), group["qmodel_floor"] - 2
    for i in range(count):
        where = (at[0] + (i % 10 - 4.5) * 0.1, at[1] + (i // 10 - 4) * 0.1, depth)
        item = add(f"{group.name}.{i:03}", where, drop, into=group)
        rigid(item, "SPHERE", active=True, friction=0.0, **settings)


def rigid(item: Any, shape: str, active: bool = False, **settings: Any) -> Any:
    """Make it a rigid body. `settings` are Blender's own, such as friction and restitution."""
    with bpy.context.temp_override(object=item):
        bpy.ops.rigidbody.object_add(type="ACTIVE" if active else "PASSIVE")
    # With the default margin of 4 cm, bodies float and small boxes lose their corners.
    defaults = {"collision_shape": shape, "use_margin": True, "collision_margin": 0.001}
    for key, value in {**defaults, **settings}.items():
        setattr(item.rigid_body, key, value)
    return item


def layers(*numbers: int) -> list[bool]:
    """A body's `collision_collections`. Two bodies meet only if they share a layer."""
    return [number in numbers for number in range(20)]


def save(build: Callable[[], None]) -> None:
    """A scene.py's command line: build the scene, and save it as the .blend file named there."""
    path = Path(sys.argv[-1]).resolve()
    if path.suffix != ".blend" or path.exists():
        sys.exit("Name a new .blend file to save the scene as.")
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    build()
    bpy.ops.wm.save_as_mainfile(filepath=str(path), compress=True)
