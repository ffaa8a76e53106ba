"""What the panel's buttons do, and the add-on's preferences."""

from pathlib import Path
from typing import Any

import bpy
from bpy.props import StringProperty

from qmodel.errors import QModelError
from qmodel.worlds.keys import load_server_keys, make_keys

from . import graph, session
from .things import PREFIX, listed, word

UNOBSERVABLE = PREFIX + "unobservable"


class Preferences(bpy.types.AddonPreferences):  # type: ignore[misc]
    """These are not kept in the scene, so that no .blend file can choose who is let in."""

    bl_idname = __package__
    address: StringProperty(  # type: ignore[valid-type]
        name="Address",
        default="tcp://127.0.0.1:5555",
        description="Where qmodel finds this Blender. Any host but loopback needs keys",
    )
    key_folder: StringProperty(  # type: ignore[valid-type]
        name="Keys",
        subtype="DIR_PATH",
        description="A folder of keys, for qmodel on another machine. Empty: no keys",
    )

    def draw(self, context: Any) -> None:
        self.layout.prop(self, "address")
        row = self.layout.row()
        row.prop(self, "key_folder")
        row.operator(MakeKeys.bl_idname)


def preferences() -> Any:
    return bpy.context.preferences.addons[__package__].preferences


def key_folder() -> Path | None:
    chosen = preferences().key_folder
    return Path(bpy.path.abspath(chosen)).expanduser() if chosen else None


class Button:
    """An operator whose faults are shown to the person as plain messages."""

    report: Any

    def execute(self, context: Any) -> set[str]:
        try:
            self.press(context, session.current)
        except QModelError as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        return {"FINISHED"}

    def press(self, context: Any, current: Any) -> None:
        raise NotImplementedError


class Start(Button, bpy.types.Operator):  # type: ignore[misc]
    """Let qmodel attach to this scene"""

    bl_idname, bl_label = "qmodel.start", "Start Serving"

    @classmethod
    def poll(cls, context: Any) -> bool:
        return not session.current and context.mode == "OBJECT"

    def press(self, context: Any, current: Any) -> None:
        folder = key_folder()
        session.start(preferences().address.strip(), load_server_keys(folder) if folder else None)


class Stop(Button, bpy.types.Operator):  # type: ignore[misc]
    """Close the connection, and put the scene back as it was"""

    bl_idname, bl_label = "qmodel.stop", "Stop Serving"

    def press(self, context: Any, current: Any) -> None:
        session.stop()


class Lesson(Button):
    """A button for the teacher, while qmodel is watching."""

    @classmethod
    def poll(cls, context: Any) -> bool:
        return bool(session.current and session.current.teaching)


class Act(Lesson, bpy.types.Operator):  # type: ignore[misc]
    """Do this while qmodel watches"""

    bl_idname, bl_label = "qmodel.act", "Act"
    action: StringProperty()  # type: ignore[valid-type]

    def press(self, context: Any, current: Any) -> None:
        if self.action not in current.stage.actions:
            raise QModelError(f"This scene has no action {self.action!r}.")
        current.stage.queued.append(self.action)


class StartOver(Lesson, bpy.types.Operator):  # type: ignore[misc]
    """Put everything back where it began, and go on teaching"""

    bl_idname, bl_label = "qmodel.start_over", "Start Over"

    def press(self, context: Any, current: Any) -> None:
        current.stage.ended = True


class Finish(Button, bpy.types.Operator):  # type: ignore[misc]
    """End the run, so that qmodel writes its model, and put the scene back as it was"""

    bl_idname, bl_label = "qmodel.finish", "Finish"
    bl_options = {"UNDO"}  # Or undoing the next edit would lead back into the run.

    @classmethod
    def poll(cls, context: Any) -> bool:
        return bool(session.current and session.current.running)

    def press(self, context: Any, current: Any) -> None:
        current.finish("Finished.")


class Observe(Button, bpy.types.Operator):  # type: ignore[misc]
    """Show this to the learner, or hide it"""

    bl_idname, bl_label = "qmodel.toggle_observable", "Toggle Observable"
    bl_options = {"UNDO"}
    aspect: StringProperty(  # type: ignore[valid-type]
        description="A property or a kind of relation. Empty: the whole object",
        options={"SKIP_SAVE"},
    )

    @classmethod
    def poll(cls, context: Any) -> bool:
        cls.poll_message_set("A run keeps its variables. Finish it first")
        return bool(context.object) and not (session.current and session.current.running)

    def press(self, context: Any, current: Any) -> None:
        item = context.object
        was = item.pop(UNOBSERVABLE, False)
        hidden = set(map(word, listed(was))) if isinstance(was, str) else set()
        if not self.aspect:
            if isinstance(was, str) or not was:
                item[UNOBSERVABLE] = True
        elif hidden := hidden ^ {self.aspect}:
            item[UNOBSERVABLE] = ", ".join(sorted(hidden))


class CopyCommand(Button, bpy.types.Operator):  # type: ignore[misc]
    """Copy the command that attaches qmodel to this Blender"""

    bl_idname, bl_label = "qmodel.copy_command", "Copy Command"
    command: StringProperty()  # type: ignore[valid-type]

    def press(self, context: Any, current: Any) -> None:
        context.window_manager.clipboard = self.command


class Enlarge(Button, bpy.types.Operator):  # type: ignore[misc]
    """Follow the graph at full size, in a window of its own"""

    bl_idname, bl_label = "qmodel.enlarge", "Enlarge"

    def press(self, context: Any, current: Any) -> None:
        bpy.ops.wm.window_new()
        area = context.window_manager.windows[-1].screen.areas[0]
        area.ui_type = "IMAGE_EDITOR"
        area.spaces.active.image = graph.image()


class MakeKeys(Button, bpy.types.Operator):  # type: ignore[misc]
    """Write new keys for Blender and for qmodel into the chosen folder"""

    bl_idname, bl_label = "qmodel.make_keys", "Make Keys"

    def press(self, context: Any, current: Any) -> None:
        if not (folder := key_folder()):
            raise QModelError("Choose a folder for the keys first.")
        make_keys(folder)
        self.report({"INFO"}, "Copy qmodel.key_secret and blender.key to qmodel's machine.")


CLASSES = (
    Preferences,
    Start,
    Stop,
    Act,
    StartOver,
    Finish,
    Observe,
    CopyCommand,
    Enlarge,
    MakeKeys,
)
