"""The geometry behind touching, inside and the distance to the ground."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix, Vector
from mathutils.bvhtree import BVHTree

from qmodel.arrays import Floats

CONTACT = 0.002
"""Surfaces nearer than this, in metres, touch. BVHTree.overlap would miss a resting contact."""
_PROBES = 600
_BOX_FACES = [(0, 1, 2, 3), (4, 5, 6, 7), (0, 1, 5, 4), (2, 3, 7, 6), (0, 3, 7, 4), (1, 2, 6, 5)]


class Shape:
    """An object's surface, to scale, in its own frame. An empty is the box that it displays."""

    def __init__(self, item: Any) -> None:
        self._item, self._scale = item, np.abs(item.matrix_world.to_scale())
        self._kind = item.rigid_body.collision_shape if item.rigid_body else ""
        corners = np.array(item.bound_box)
        if item.type == "EMPTY":
            corners = np.array([[-1.0] * 3, [1.0] * 3]) * item.empty_display_size
        self.low, self.high = corners.min(0) * self._scale, corners.max(0) * self._scale
        self.radius = float(np.max(self.high - self.low) / 2) if self._kind == "SPHERE" else None
        self._reach = self.radius or float(np.linalg.norm(np.maximum(-self.low, self.high)))
        # Bullet keeps other bodies a margin away from these shapes.
        self._margin = item.rigid_body.collision_margin if self._kind in ("MESH", "CONE") else 0.0
        self.look()

    def look(self) -> None:
        """Catch up with the object's pose."""
        self.position, rotation, _ = self._item.matrix_world.decompose()
        self.pose = Matrix.LocRotScale(self.position, rotation, None)
        self.__dict__.pop("_frame", None)

    @cached_property
    def _frame(self) -> tuple[Floats, Floats]:
        """The pose for numpy: a rotation and a position."""
        pose = np.array(self.pose)
        return pose[:3, :3], pose[:3, 3]

    @cached_property
    def _mesh(self) -> tuple[Floats, list[tuple[int, ...]]]:
        if self._kind == "BOX" or self._item.type != "MESH":
            return np.array(self._item.bound_box) * self._scale, list(_BOX_FACES)
        mesh = self._item.evaluated_get(bpy.context.evaluated_depsgraph_get()).data
        points = np.array([vertex.co for vertex in mesh.vertices]).reshape(-1, 3) * self._scale
        return points, [tuple(face.vertices) for face in mesh.polygons]

    @cached_property
    def _tree(self) -> Any:
        return BVHTree.FromPolygons(self._mesh[0].tolist(), self._mesh[1])

    @cached_property
    def _probes(self) -> Floats:
        """Its corners, and points along its edges: a plank across a beam touches by no corner."""
        points, faces = self._mesh
        edges = {frozenset((face[i - 1], face[i])) for face in faces for i in range(len(face))}
        ends = points[[sorted(edge) for edge in edges if len(edge) == 2]].reshape(-1, 2, 3)
        shares = np.linspace(0, 1, _PROBES // max(len(ends), 1) + 2)[1:-1, None, None]
        along = ends[:, 0] + shares * (ends[:, 1] - ends[:, 0])
        return np.concatenate([points, along.reshape(-1, 3)])

    def to_world(self, points: Floats) -> Floats:
        rotation, position = self._frame
        return np.asarray(points @ rotation.T + position)

    def outside(self, points: Floats) -> Floats:
        """How far each point of the world lies outside its box; negative within."""
        rotation, position = self._frame
        local = (points - position) @ rotation
        return np.asarray(np.maximum(self.low - local, local - self.high).max(axis=-1))

    def heights(self) -> tuple[float, float]:
        """Of its lowest point and its highest."""
        if self.radius:
            return self.position.z - self.radius, self.position.z + self.radius
        heights = self.to_world(self._mesh[0])[:, 2]
        return float(heights.min()), float(heights.max())

    def fits_in(self, other: "Shape") -> bool:
        """Whether the other can be hollow, and has room for it, even if it stands out."""
        own, room = np.sort(self.high - self.low), np.sort(other.high - other.low)
        return other._kind in ("", "MESH", "COMPOUND") and bool(np.all(own[:2] < room[:2]))

    def touches(self, other: "Shape", slack: float = 0.0) -> bool:
        gap = CONTACT + slack + self._margin + other._margin
        if (self.position - other.position).length > self._reach + other._reach + gap:
            return False
        if self.radius and other.radius:
            return True
        if self.radius or other.radius:
            ball, rest = (self, other) if self.radius else (other, self)
            return rest._near([ball.position], ball._reach + gap)
        return self._probed_by(other, gap) or other._probed_by(self, gap)

    def _probed_by(self, other: "Shape", gap: float) -> bool:
        points = other.to_world(other._probes)
        return self._near(points[self.outside(points) < gap], gap)

    def _near(self, points: Iterable[Any], gap: float) -> bool:
        to_local = self.pose.inverted()
        return any(
            self._tree.find_nearest(to_local @ Vector(point), gap)[0] is not None
            for point in points
        )

    def top_below(self, point: Any) -> float | None:
        """The height at which a plumb line from `point` meets it."""
        to_local = self.pose.inverted()
        down = to_local.to_3x3() @ Vector((0, 0, -1))
        drop = self._tree.ray_cast(to_local @ point, down)[3]
        return None if drop is None else point.z - drop + self._margin
