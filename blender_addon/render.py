"""A small picture of a scene as it stands.

A copy is rendered, in a scene of its own. Rendering the original would run its physics again, and
its compositor, which can write files anywhere. Cycles draws it, since the other engines abort a
Blender that has no display.
"""

import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from itertools import cycle, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix, Vector

from qmodel.arrays import Floats

from .things import PREFIX

SIZE = (360, 270)
SAMPLES = 8
_VIEW = Vector((0.45, -1, 0.65)).normalized()
"""From what is pictured towards a camera that we place."""
_SURFACES = {"MESH", "CURVE", "SURFACE", "FONT", "META"}
_UNSET = (0.8, 0.8, 0.8, 1)
_LOOSE = (0.9, 0.3, 0.05, 1)
_FIXED = ((0.7, 0.7, 0.66, 1), (0.25, 0.35, 0.5, 1), (0.35, 0.45, 0.3, 1), (0.45, 0.35, 0.25, 1))
"""Colours for objects with no material, which would all be the same white."""

Keep = Callable[[Any], Any]
"""Takes a new data-block, and sees to its removal."""


def render(scene: Any) -> bytes:
    """A JPEG, through the scene's camera, or else through one that frames what can move."""
    with ExitStack() as temporary:
        made: list[Any] = []
        temporary.callback(bpy.data.batch_remove, made)

        def keep(block: Any) -> Any:
            made.append(block)
            return block

        studio = _studio(keep)
        depsgraph = bpy.context.view_layer.depsgraph
        shown = [
            item
            for item in scene.objects
            if item.type in _SURFACES and not item.hide_render and item.visible_get()
        ]
        paint, plain = cache(lambda colour: _paint(colour, keep)), cycle(_FIXED)
        for item in shown:
            mesh = keep(bpy.data.meshes.new_from_object(item.evaluated_get(depsgraph)))
            for i, slot in enumerate(item.material_slots[: len(mesh.materials)]):
                mesh.materials[i] = paint(_tint(slot.material) if slot.material else next(plain))
            if not mesh.materials:
                mesh.materials.append(paint(_LOOSE if _is_loose(item) else next(plain)))
            _place(studio, mesh, item.matrix_world, keep)
        if scene.camera and scene.camera.type == "CAMERA":
            studio.camera = _place(studio, scene.camera.data, scene.camera.matrix_world, keep)
        else:
            lens = keep(bpy.data.cameras.new("qmodel"))
            studio.camera = _place(studio, lens, _frame(scene, shown, lens), keep)
        path = Path(temporary.enter_context(TemporaryDirectory()), "frame.jpg")
        studio.render.filepath = str(path)
        bpy.ops.render.render(write_still=True, scene=studio.name)
        return path.read_bytes()


def _studio(keep: Keep) -> Any:
    """An empty scene in daylight."""
    studio = keep(bpy.data.scenes.new("qmodel"))
    studio.render.engine = "CYCLES"
    studio.render.resolution_x, studio.render.resolution_y = SIZE
    studio.render.image_settings.file_format, studio.render.image_settings.quality = "JPEG", 80
    studio.cycles.samples, studio.cycles.max_bounces = SAMPLES, 0
    studio.cycles.use_denoising = False
    studio.view_settings.view_transform = "Standard"
    studio.world = keep(bpy.data.worlds.new("qmodel"))
    _colour(studio.world, "Background", (0.75, 0.8, 0.85, 1))
    studio.world.cycles_visibility.diffuse = studio.world.cycles_visibility.glossy = False
    studio.world.cycles.sampling_method = "NONE"
    sun = keep(bpy.data.lights.new("qmodel", "SUN"))
    sun.energy = 2.2
    _place(studio, sun, Vector((-0.3, -0.5, 1)).to_track_quat("Z").to_matrix().to_4x4(), keep)
    return studio


def _tint(material: Any) -> tuple[float, ...]:
    """Its colour in the viewport, if it was given one, or else its shader's."""
    if material.node_tree and np.allclose(material.diffuse_color, _UNSET):
        for node in material.node_tree.nodes:
            if node.type == "BSDF_PRINCIPLED":
                return tuple(node.inputs["Base Color"].default_value)
    return tuple(material.diffuse_color)


def _paint(colour: tuple[float, ...], keep: Keep) -> Any:
    """It glows a little in place of light from the sky, which would take many samples."""
    paint = keep(bpy.data.materials.new("qmodel"))
    paint.cycles.emission_sampling = "NONE"
    inputs = _colour(paint, "BsdfPrincipled", colour).inputs
    inputs["Emission Color"].default_value, inputs["Emission Strength"].default_value = colour, 0.35
    inputs["Alpha"].default_value = colour[3]
    return paint


def _colour(block: Any, shader: str, colour: Any) -> Any:
    if not block.node_tree:
        block.use_nodes = True
    node = next(n for n in block.node_tree.nodes if n.bl_idname == f"ShaderNode{shader}")
    node.inputs[0].default_value = colour
    return node


def _place(studio: Any, data: Any, pose: Any, keep: Keep) -> Any:
    item = keep(bpy.data.objects.new("qmodel", data))
    item.matrix_world = pose
    studio.collection.objects.link(item)
    return item


def _frame(scene: Any, shown: list[Any], lens: Any) -> Any:
    """The pose of a camera that sees all but the rest of a wide floor, and what fell off it."""
    loose = [_box(item) for item in shown if _is_loose(item)]
    fixed = [_box(item) for item in shown if not _is_loose(item)]
    ground = min((box[0, 2] for box in fixed), default=-math.inf)
    # With the places that things are carried to, the view stays much the same from state to state.
    places = [_box(item) for item in scene.objects if item.get(PREFIX + "place")]
    boxes = [box for box in loose if box[1, 2] >= ground] + places
    fixed.sort(key=_width)
    if fixed and _width(fixed[-1]) > 3 * max(map(_width, boxes + fixed[:-1]), default=math.inf):
        floor = fixed.pop()
        boxes += [np.clip(box, floor[0], floor[1])[[1, 1]] for box in boxes + fixed]
    corners = np.concatenate(boxes + fixed or [np.zeros((2, 3))])
    low, high = corners.min(0), corners.max(0)
    radius = max(float(np.linalg.norm(high - low)) / 2, 0.01, *(1.5 * _width(b) for b in loose))
    distance = 1.1 * radius / (math.tan(lens.angle / 2) * SIZE[1] / SIZE[0])
    lens.clip_start, lens.clip_end = distance / 100, distance * 100
    position = Vector((low + high) / 2) + _VIEW * distance
    return Matrix.LocRotScale(position, _VIEW.to_track_quat("Z", "Y"), None)


def _is_loose(item: Any) -> bool:
    return bool(item.rigid_body and item.rigid_body.type == "ACTIVE")


def _box(item: Any) -> Floats:
    """Its lowest and highest corner, in the world."""
    size = item.empty_display_size
    local = product((-size, size), repeat=3) if item.type == "EMPTY" else item.bound_box
    corners = np.array([item.matrix_world @ Vector(corner) for corner in local])
    return np.array([corners.min(0), corners.max(0)])


def _width(box: Floats) -> float:
    return float((box[1] - box[0])[:2].max())
