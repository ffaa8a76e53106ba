"""Steps Blender's Bullet world live, and handles its bodies without keyframes."""

from typing import Any

import bpy
from mathutils import Vector

from qmodel.errors import QModelError

LAP = 250
"""The most frames that the cache grows to before the timeline starts over."""


class Physics:
    """The scene's rigid-body world, stepped for ever in constant time and memory."""

    def __init__(self, scene: Any) -> None:
        world = scene.rigidbody_world
        if not (world and world.enabled and world.collection and world.collection.all_objects):
            raise QModelError(
                "The scene has no rigid bodies. Add some with Object > Rigid Body > Add Active."
            )
        self.scene, self._world, cache = scene, world, world.point_cache
        if cache.is_baked:
            with bpy.context.temp_override(scene=scene, point_cache=cache):
                bpy.ops.ptcache.free_bake()
        self.step_time: float = world.time_scale * scene.render.fps_base / scene.render.fps
        self._first = self._frame = cache.frame_start
        cache.frame_end = max(cache.frame_end, self._first + 2)
        self._last = cache.frame_end
        if not any(item.animation_data for item in scene.objects):
            self._last = min(self._last, self._first + LAP)

    def restart(self) -> None:
        """Go to the first frame. The next step builds a new Bullet world from the poses there."""
        self._world.time_scale = self._world.time_scale  # Or the stale cache would be replayed.
        self._frame = self._first
        self.scene.frame_set(self._frame)

    def step(self) -> None:
        if self._frame < self._last:
            self._frame += 1
            self.scene.frame_set(self._frame)
            return
        # Past the cache's end the physics would freeze, so the timeline starts over. Blender
        # empties an outdated cache when it steps from the first frame, but rebuilds Bullet's world
        # only on landing exactly on the second. A hair past it, every body keeps its motion.
        self.restart()
        self._frame += 1
        self.scene.frame_set(self._frame, subframe=1e-6 * max(self._frame, 1))


class Pose:
    """Where an object was found, and at what size."""

    PARTS = "location rotation_euler rotation_quaternion rotation_axis_angle scale delta_scale"

    def __init__(self, item: Any) -> None:
        self._item = item
        self._parts = {part: tuple(getattr(item, part)) for part in self.PARTS.split()}

    def restore(self) -> None:
        for part, value in self._parts.items():
            setattr(self._item, part, value)


class Body:
    """A rigid body, and how to put it back as it was found."""

    def __init__(self, item: Any) -> None:
        self.item, self._rigid = item, item.rigid_body
        self._pose = Pose(item)
        self._layers = tuple(self._rigid.collision_collections)
        self._was_held = self.held = self._rigid.kinematic
        self._could_sleep = self._rigid.use_deactivation
        self.solid = True

    @property
    def position(self) -> Any:
        return self.item.matrix_world.translation.copy()

    def hold(self) -> None:
        """Take it out of Bullet's hands, where it is."""
        if not self.held:
            pose = self.item.matrix_world.copy()
            self._rigid.kinematic = self.held = True
            self.item.matrix_world = pose  # Or it would jump to where it began.

    def release(self) -> None:
        """Give it back to Bullet, with the velocity of its last step."""
        if self.held:
            self._rigid.kinematic = self.held = False

    def place(self, position: Any) -> None:
        """Hold it, and have it arrive at `position` by the end of the next step."""
        self.hold()
        pose = self.item.matrix_world.copy()
        pose.translation = Vector(position)
        self.item.matrix_world = pose

    def set_solid(self, solid: bool) -> None:
        """A body that is not solid meets nothing. Hiding or disabling it would not do that."""
        if solid != self.solid:
            self.solid = solid
            self._rigid.collision_collections = [solid and layer for layer in self._layers]

    def restore(self, may_sleep: bool = False) -> None:
        """A sleeping body would not notice its support vanish, so none sleeps during a run."""
        self.set_solid(True)
        self._rigid.kinematic = self.held = self._was_held
        self._rigid.use_deactivation = may_sleep and self._could_sleep
        self._pose.restore()
