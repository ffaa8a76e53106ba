"""The learner's graph, kept as an image for the panel to show."""

import struct
from typing import Any

import bpy
import numpy as np

from qmodel.errors import QModelError

NAME = "qmodel graph"
MAX_PIXELS = 16_000_000
THUMBNAIL = 512
_PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"


def image() -> Any:
    return bpy.data.images.get(NAME)


def replace(png: bytes) -> None:
    if not png.startswith(_PNG) or len(png) < len(_PNG) + 8:
        raise QModelError("The graph must be a PNG.")
    width, height = struct.unpack_from(">II", png, len(_PNG))
    if width * height > MAX_PIXELS:
        raise QModelError(f"The graph may have {MAX_PIXELS:,} pixels at most.")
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
