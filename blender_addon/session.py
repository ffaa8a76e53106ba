"""Serving from a Blender with a window, where a person may teach, edit, undo or save."""

import time
from contextlib import suppress
from typing import Any

import bpy

from qmodel.errors import QModelError
from qmodel.worlds import wire
from qmodel.worlds.keys import Keys
from qmodel.worlds.wire import Message, field

from . import graph
from .door import is_loopback
from .server import Op, Server
from .stage import Stage

SLICE = 0.05
"""Seconds of answering, after which the window has its turn."""
MAX_WORDS = 2000
"""Characters of the state that the panel keeps."""


class Session(Server):
    """Takes the scene anew for each run, and between runs leaves it to the person as it was."""

    def __init__(self, address: str, keys: Keys | None) -> None:
        stage = Stage(bpy.context.scene)  # Now is the time to hear what is wrong with the scene.
        stage.close()
        super().__init__(stage, address, keys)
        self.remote = not is_loopback(address)
        """Whether other machines may reach it."""
        self.running = False
        self.teaching = False
        """Whether the client takes its actions from the person."""
        self.state = self.ending = ""
        """The learner's words, and why the last run ended."""
        self._left: list[Any] = []
        for op in ("reset", "step", "picture"):
            self.ops[op] = self._while_running(self.ops[op])
        self.ops["show"] = self._show

    def finish(self, why: str) -> None:
        """End the run, if there is one, and put the scene back."""
        if not self.running:
            return
        self.running, self.teaching, self.ending = False, False, why
        cast = self.stage.cast
        # To touch a body that the person has deleted would be to write to freed memory.
        cast.bodies = {name: body for name, body in cast.bodies.items() if _has_body(body.item)}
        cast.things = {name: thing for name, thing in cast.things.items() if _exists(thing.item)}
        with suppress(ReferenceError, AttributeError):  # The whole scene or its physics is gone.
            self.stage.close()

    def catch_up(self) -> bool:
        """Answer requests for a slice of time. Says whether there were any."""
        if self.running and self._left != self._fingerprint():
            self.finish("The scene or its frame was changed by hand, which no script can replay.")
        until, served = time.monotonic() + SLICE, False
        # A client that has fallen behind asks again at once, and need not wait for a redraw.
        while time.monotonic() < until and self.serve(0.005 if served else 0):
            served = True
        if served and self.running:
            self._left = self._fingerprint()
        return served

    def close(self) -> None:
        self.finish("Serving was stopped.")
        super().close()

    def _fingerprint(self) -> list[Any]:
        """What changes when the person edits, adds or deletes an object, or scrubs the timeline."""
        scene = bpy.context.scene
        return [scene, scene.frame_current, scene.rigidbody_world] + [
            (item, item.mode, item.rigid_body, item.matrix_basis.copy(), _properties(item))
            for item in scene.objects
        ]

    def _while_running(self, op: Op) -> Op:
        def guarded(request: Message) -> Message:
            if not self.running:
                raise wire.Finished(f"The run was ended in Blender. {self.ending}")
            return op(request)

        return guarded

    def _hello(self, request: Message) -> Message:
        self.finish("")
        if bpy.context.mode != "OBJECT":
            raise QModelError("Blender is not in Object Mode. Switch to it, and run again.")
        self.stage = Stage(bpy.context.scene)
        self.running, self.state, self.ending = True, "", ""
        graph.forget()
        return super()._hello(request) | {"attended": True}

    def _show(self, request: Message) -> Message:
        self.state, self.teaching = field(request, "state", str)[:MAX_WORDS], self.running
        if request.get("picture") is not None:
            graph.replace(wire.unpack_picture(request))
        return {}

    def _bye(self, request: Message) -> Message:
        self.finish("qmodel has left.")
        return super()._bye(request)


current: Session | None = None


def start(address: str, keys: Keys | None) -> None:
    global current
    if not (is_loopback(address) or bpy.app.online_access):
        cure = "Allow Online Access in Preferences > System > Network"
        if bpy.app.online_access_override:
            cure = "Start Blender without --offline-mode"
        raise QModelError(
            f"Blender's online access is off, and {address} is not loopback. "
            f"{cure}, or use tcp://127.0.0.1:PORT."
        )
    current = Session(address, keys)
    bpy.app.timers.register(poll, persistent=True)
    for handlers in _upheavals():
        handlers.append(_before_upheaval)


def stop() -> None:
    global current
    if current:
        if bpy.app.timers.is_registered(poll):
            bpy.app.timers.unregister(poll)
        for handlers in _upheavals():
            handlers.remove(_before_upheaval)
        current.close()
        current = None
    graph.forget()


def poll() -> float | None:
    """The timer. It gives the seconds until its next call."""
    if current and current.remote and not bpy.app.online_access:
        stop()  # The person has just switched it off.
    if not current:
        return None
    running = current.running
    if current.catch_up() or running != current.running:
        for window in bpy.context.window_manager.windows:
            for area in window.screen.areas:
                if area.type in ("VIEW_3D", "IMAGE_EDITOR"):
                    area.tag_redraw()
    if running and not current.running and bpy.ops.ed.undo_push.poll():
        bpy.ops.ed.undo_push(message="qmodel")  # As Finish does.
    return 0.002 if current.running else 0.05


def _upheavals() -> list[list[Any]]:
    """A file must not be saved in mid-run, and the others replace the objects that we hold."""
    handlers = bpy.app.handlers
    return [handlers.save_pre, handlers.load_pre, handlers.undo_pre, handlers.redo_pre]


@bpy.app.handlers.persistent  # type: ignore[untyped-decorator]
def _before_upheaval(*_: object) -> None:
    if current:
        current.finish("Saving, opening or undoing ends a run.")
        graph.forget()  # It does not belong in the person's file.


def _properties(item: Any) -> list[str]:
    return [str(value) for value in item.values() if isinstance(value, int | float | str)]


def _exists(item: Any) -> bool:
    try:
        return bool(item.name)
    except ReferenceError:
        return False


def _has_body(item: Any) -> bool:
    return _exists(item) and item.rigid_body is not None
