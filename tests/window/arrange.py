"""Run inside Blender: shows qmodel's tab, and says what the add-on is doing."""

import importlib
import itertools

import bpy
from mathutils import Vector

ADDON = "bl_ext.user_default.qmodel"
session = importlib.import_module(f"{ADDON}.session")
bpy.context.preferences.addons[ADDON].preferences.address = "tcp://127.0.0.1:*"
bpy.context.preferences.view.show_tooltips = False
area = next(area for area in bpy.context.screen.areas if area.type == "VIEW_3D")
area.spaces.active.show_region_ui = True
bpy.context.view_layer.objects.active = tap = bpy.data.objects["tap"]
tap.select_set(True)
view = area.spaces.active.region_3d
view.view_location, view.view_distance = tap.location + Vector((0.13, 0.1, -0.15)), 1.2
view.view_rotation = Vector((0.45, -1, 0.8)).to_track_quat("Z", "Y")
sidebar = next(region for region in area.regions if region.type == "UI")
ticks = itertools.count()


def report():
    print(next(ticks), end=" ")
    if sidebar.active_panel_category != "qmodel":
        sidebar.active_panel_category = "qmodel"
        area.tag_redraw()
    elif not (current := session.current):
        print("idle, hiding", tap.get("qmodel_unobservable"), flush=True)
    elif current.teaching:
        graph = "a graph" if session.graph.image() else "no graph"
        print("teaching, with tap.on", int(tap["on"]), "and", graph, flush=True)
    else:
        print("serving", current.address, current.ending, flush=True)
    return 0.2


bpy.app.timers.register(report, first_interval=2)
