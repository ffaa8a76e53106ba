"""The learner's graph, kept as an image for the panel to show."""

from typing import Any

import bpy
import numpy as np

from qmodel.errors import QModelError
from qmodel.worlds import wire

NAME = "qmodel graph"
THUMBNAIL = 512


def image() -> Any:
    return bpy.data.images.get(NAME)


def replace(png: bytes) -> None:
    if wire.pixels(png) > wire.MAX_PIXELS:
        raise QModelError(f"The graph may have {wire.MAX_PIXELS:,} pixels at most.")
    whole = image() or bpy.data.images.new(NAME, 1, 1)
    whole.pack(data=png, data_len=len(png))
    whole.source = "FILE"
    whole.buffers_free()
    if not whole.size[0]:
        forget()
        raise QModelError("The graph's PNG is damaged.")
    _draw_thumbnail(whole)


def _draw_thumbnail(whole: Any) -> None:
    """Blender's own would have too few pixels to read."""
    small = whole.copy()
    share = min(THUMBNAIL / max(whole.size), 1)
    small.scale(*(max(round(side * share), 1) for side in whole.size))
    pixels = np.empty(len(small.pixels), np.float32)
    small.pixels.foreach_get(pixels)
    preview = whole.preview_ensure()
    preview.image_size = small.size
    preview.image_pixels_float.foreach_set(pixels)
    bpy.data.images.remove(small)


def forget() -> None:
    if old := image():
        bpy.data.images.remove(old)
