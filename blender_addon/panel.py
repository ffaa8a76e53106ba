"""The qmodel tab of the 3D viewport's sidebar."""

import textwrap
from typing import Any

import bpy

from qmodel.errors import QModelError

from . import graph, operators, session
from .things import Cast, Thing, word
from .vision import Vision

_UNIT, _LETTER, _MARGINS = 20, 6.2, 56
"""In pixels at a scale of 1: a button's height, a letter's width, and what a panel cannot use."""


class Sidebar:
    bl_space_type, bl_region_type, bl_category = "VIEW_3D", "UI", "qmodel"
    layout: Any


class Serving(Sidebar, bpy.types.Panel):  # type: ignore[misc]
    bl_idname, bl_label = "QMODEL_PT_serving", "Connection"

    def draw(self, context: Any) -> None:
        layout, current = self.layout, session.current
        if not current:
            layout.prop(operators.preferences(), "address", text="")
            layout.operator("qmodel.start", icon="PLAY")
        elif current.running:
            stage = current.stage
            doing = "Watching you" if current.teaching else "qmodel is acting"
            layout.label(text=f"{doing}: {stage.steps * stage.physics.step_time:.0f} s", icon="REC")
            row = layout.row()
            row.operator("qmodel.start_over", icon="LOOP_BACK")
            row.operator("qmodel.finish", icon="CHECKMARK")
        else:
            keys = " --keys FOLDER" if operators.key_folder() else ""
            # A shell would take the brackets of an IPv6 address for a pattern.
            address = f'"{current.address}"' if "[" in current.address else current.address
            command = f"qmodel run {address}{keys}"
            _say(layout, f"{current.ending}\nTo begin a run, type in a terminal:")
            _say(layout.box(), command)
            layout.operator("qmodel.copy_command", icon="COPYDOWN").command = command
            layout.operator("qmodel.stop", icon="X")


class Actions(Sidebar, bpy.types.Panel):  # type: ignore[misc]
    bl_idname, bl_label = "QMODEL_PT_actions", "Actions"

    @classmethod
    def poll(cls, context: Any) -> bool:
        return operators.Lesson.poll(context)

    def draw(self, context: Any) -> None:
        assert session.current
        item = context.object
        actions = session.current.stage.hands.actions
        own = {text: action for text, action in actions.items() if action.thing.item == item}
        if not own:
            _say(self.layout, "Select an object that qmodel can see.")
            return
        self.layout.label(text=item.name, icon="OBJECT_DATA", translate=False)
        grids: dict[str, Any] = {}
        for text, action in own.items():
            heading = f"{action.verb.capitalize()} to:" if action.target else ""
            if heading not in grids:
                if heading:
                    self.layout.label(text=heading)
                grids[heading] = self.layout.grid_flow(
                    row_major=True, columns=2, even_columns=True, align=True
                )
            label = action.target.item.name if action.target else action.verb.capitalize()
            grids[heading].operator("qmodel.act", text=label, translate=False).action = text


class Learned(Sidebar, bpy.types.Panel):  # type: ignore[misc]
    bl_idname, bl_label = "QMODEL_PT_learned", "State and Graph"

    @classmethod
    def poll(cls, context: Any) -> bool:
        return bool(session.current and (session.current.teaching or graph.image()))

    def draw(self, context: Any) -> None:
        assert session.current
        if session.current.running:
            _say(self.layout.box(), session.current.state or "No state is known yet.")
        if (image := graph.image()) and image.preview:
            self.layout.template_icon(image.preview.icon_id, scale=_width() / _UNIT)
            self.layout.operator("qmodel.enlarge", icon="ZOOM_IN")


class Observable(Sidebar, bpy.types.Panel):  # type: ignore[misc]
    bl_idname, bl_label = "QMODEL_PT_observable", "What qmodel Sees"

    @classmethod
    def poll(cls, context: Any) -> bool:
        return not (session.current and session.current.running)

    def draw(self, context: Any) -> None:
        item = context.object
        if not item:
            _say(self.layout, "Select an object.")
            return
        thing = Thing(item)
        _eye(self.layout, f"The object {item.name}", "", thing.observable)
        if not thing.observable:
            return
        try:
            found = aspects(context.scene, item)
        except QModelError as error:
            _say(self.layout, str(error))
            return
        if not found:
            _say(self.layout, "Nothing is measured of it. Give it a rigid body or a property.")
        column = self.layout.column(align=True)
        for aspect in found:
            _eye(column, f"{thing.name}.{aspect}", aspect, thing.shows(aspect))


def aspects(scene: Any, item: Any) -> list[str]:
    """The object's properties, and the kinds of relation that it is in."""
    names = (sensor.name.split(".") for sensor in Vision(Cast(scene), scene, 1.0).sensors)
    return list(dict.fromkeys(parts[1] for parts in names if word(item.name) in parts[::2]))


def _eye(layout: Any, label: str, aspect: str, seen: bool) -> None:
    row = layout.row()
    icon = "HIDE_OFF" if seen else "HIDE_ON"
    row.operator("qmodel.toggle_observable", text="", icon=icon, depress=seen).aspect = aspect
    words = row.row()
    words.active = seen
    words.label(text=label if seen else f"{label} (hidden)", translate=False)


def _say(layout: Any, text: str) -> None:
    """Blender's labels do not wrap."""
    column = layout.column(align=True)
    column.scale_y = 0.8
    for paragraph in text.splitlines():
        for line in textwrap.wrap(paragraph, max(int(_width() / _LETTER), 10)):
            column.label(text=line, translate=False)


def _width() -> float:
    return float(bpy.context.region.width / bpy.context.preferences.system.ui_scale - _MARGINS)


CLASSES = (Serving, Actions, Learned, Observable)
