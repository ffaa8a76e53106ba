"""Small scenes, and short plays in them."""

import textwrap

import numpy as np


def write_scene(folder, body):
    body = textwrap.indent(textwrap.dedent(body), "    ")
    path = folder / "scene.py"
    path.write_text(f"import bpy\nfrom scenarios.parts import kit\ndef build():\n{body}")
    return path


def play(world, action, steps):
    return [world.step([action] if action and not i else []) for i in range(steps)]


def column(snapshots, name):
    return np.array([snapshot.values[name] for snapshot in snapshots])
