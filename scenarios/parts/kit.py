"""Makes objects and rigid bodies. Lengths are in metres; keywords become custom properties."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import bpy  # isort: skip - bmesh and mathutils exist only once bpy is imported.
import bmesh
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
    shape = bmesh.new()
    bmesh.ops.create_cube(shape, size=1, matrix=Matrix.Diagonal((*size, 1)))
    return add(name, at, mesh(name, shape, colour), **properties)


def cylinder(
    name: str, at: Point, radius: float, height: float, colour: Colour = GREY, **properties: Any
) -> Any:
    shape = bmesh.new()
    bmesh.ops.create_cone(
        shape, cap_ends=True, segments=24, radius1=radius, radius2=radius, depth=height
    )
    return add(name, at, mesh(name, shape, colour), **properties)


def sphere_mesh(name: str, radius: float, colour: Colour) -> Any:
    shape = bmesh.new()
    bmesh.ops.create_uvsphere(shape, u_segments=16, v_segments=8, radius=radius)
    for face in shape.faces:
        face.smooth = True
    return mesh(name, shape, colour)


def zone(name: str, at: Point, size: Point, **properties: Any) -> Any:
    """An unseen box: a place to move things to, or the space in which a group is counted."""
    item = add(name, at, None, qmodel_unobservable=True, **properties)
    item.empty_display_type, item.scale = "CUBE", [side / 2 for side in size]
    return item


def mesh(name: str, shape: Any, colour: Colour) -> Any:
    data = bpy.data.meshes.new(name)
    shape.to_mesh(data)
    shape.free()
    material = bpy.data.materials.new(name)
    material.diffuse_color = (*colour, 1)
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


def rigid(item: Any, shape: str, active: bool = False, **settings: Any) -> Any:
    """Make it a rigid body. `settings` are Blender's own, such as friction and restitution."""
    with bpy.context.temp_override(object=item):
        bpy.ops.rigidbody.object_add(type="ACTIVE" if active else "PASSIVE")
    # With the default margin of 4 cm, bodies float and small boxes lose their corners.
    defaults = {"collision_shape": shape, "use_margin": True, "collision_margin": 0.001}
    for key, value in {**defaults, **settings}.items():
        setattr(item.rigid_body, key, value)
    return item


def save(build: Callable[[], None]) -> None:
    """A scene.py's command line: build the scene, and save it as the .blend file named there."""
    path = Path(sys.argv[-1]).resolve()
    if path.suffix != ".blend" or path.exists():
        sys.exit("Name a new .blend file to save the scene as.")
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    build()
    bpy.ops.wm.save_as_mainfile(filepath=str(path), compress=True)
