"""Fonts for the bundled Graphviz."""

import html
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from qmodel.files import writing

_CONFIG = """<fontconfig>
  <dir>{shipped}</dir>
  <dir>/usr/share/fonts</dir>
  <dir>/usr/local/share/fonts</dir>
  <dir prefix="xdg">fonts</dir>
  <cachedir prefix="xdg">fontconfig</cachedir>
  <cachedir>{scratch}</cachedir>
  <match>
    <edit name="family" mode="append"><string>DejaVu Sans</string></edit>
    <edit name="hinting"><bool>false</bool></edit>
  </match>
</fontconfig>
"""


@contextmanager
def fonts() -> Iterator[None]:
    """Give fontconfig the system's fonts and those that matplotlib ships.

    On a Linux with no fonts, Graphviz draws boxes for letters without a word.
    """
    matplotlib = find_spec("matplotlib")
    if sys.platform != "linux" or "FONTCONFIG_FILE" in os.environ or matplotlib is None:
        yield
        return
    shipped = Path(str(matplotlib.origin)).with_name("mpl-data") / "fonts" / "ttf"
    with writing("a temporary file"), tempfile.TemporaryDirectory() as scratch:
        config = Path(scratch, "fonts.conf")
        text = _CONFIG.format(shipped=html.escape(str(shipped)), scratch=html.escape(scratch))
        config.write_text(text, "utf-8")
        os.environ["FONTCONFIG_FILE"] = str(config)
        try:
            yield
        finally:
            os.environ.pop("FONTCONFIG_FILE", None)
