"""A small picture of a scene as it stands.

A copy is rendered, in a scene of its own. Rendering the original would run its physics again, and
its compositor, which can write files anywhere. Cycles draws it, since the other engines abort a
Blender that has no display.
"""

import math
from collections.abc import Callable
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix, Vector

from qmodel.arrays import Floats

from .things import PREFIX

SIZE = (360, 270)
SAMPLES = 12
_VIEW = Vector((0.45, -1, 0.65)).normalized()
"""From what is pictured towards a camera that we place."""
_SURFACES = {"MESH", "CURVE", "SURFACE", "FONT", "META"}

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
        paints: dict[Any, Any] = {}
        for item in shown:
            mesh = keep(bpy.data.meshes.new_from_object(item.evaluated_get(depsgraph)))
            for i, slot in enumerate(item.material_slots[: len(mesh.materials)]):
                if slot.material and slot.material not in paints:
                    paints[slot.material] = _paint(slot.material, keep)
                mesh.materials[i] = paints.get(slot.material)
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
    studio.cycles.samples, studio.cycles.max_bounces = SAMPLES, 2
    studio.cycles.use_denoising = False
    studio.view_settings.view_transform = "Standard"
    studio.world = keep(bpy.data.worlds.new("qmodel"))
    _colour(studio.world, "Background", (0.55, 0.58, 0.62, 1))
    sun = keep(bpy.data.lights.new("qmodel", "SUN"))
    sun.energy = 1.5
    _place(studio, sun, Vector((-0.3, -0.5, 1)).to_track_quat("Z").to_matrix().to_4x4(), keep)
    return studio


def _paint(material: Any, keep: Keep) -> Any:
    """A material that has been given a colour for the viewport is drawn in that colour."""
    if np.allclose(material.diffuse_color, (0.8, 0.8, 0.8, 1)):
        return material
    paint = keep(bpy.data.materials.new("qmodel"))
    surface = _colour(paint, "BsdfPrincipled", material.diffuse_color)
    surface.inputs["Alpha"].default_value = material.diffuse_color[3]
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
    loose = [_box(item) for item in shown if item.rigid_body and item.rigid_body.type == "ACTIVE"]
    fixed = [_box(i) for i in shown if not i.rigid_body or i.rigid_body.type != "ACTIVE"]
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


def _box(item: Any) -> Floats:
    """Its lowest and highest corner, in the world."""
    size = item.empty_display_size
    local = product((-size, size), repeat=3) if item.type == "EMPTY" else item.bound_box
    corners = np.array([item.matrix_world @ Vector(corner) for corner in local])
    return np.array([corners.min(0), corners.max(0)])


def _width(box: Floats) -> float:
    return float((box[1] - box[0])[:2].max())
