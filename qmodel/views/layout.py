"""From DOT to a picture, by the Graphviz that pygraphviz bundles."""

import math
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from qmodel.errors import QModelError
from qmodel.views.fonts import fonts

GAP = 28
"""Between two graphs, in points."""
_GEOMETRY = re.compile(r'\b(?:pos|lp|bb)="[^"]*"')
_POINT = re.compile(r"(-?[\d.][\d.e+-]*),(-?[\d.][\d.e+-]*)")
_SIZE = re.compile(r'\bbb="0,0,([^,]+),([^"]+)"')


def render(source: str, format: str, program: str = "dot") -> bytes:
    try:
        import pygraphviz  # Loads Graphviz itself, which writing DOT does not need.
    except ImportError as error:
        raise QModelError(
            f"Cannot draw: {error}.\n"
            "On Debian, run: apt-get install libglib2.0-0 libx11-6 libxext6 libxrender1 libexpat1"
        ) from None

    graph = pygraphviz.AGraph(string=source)
    if format == "png":
        graph.graph_attr.update(dpi="192", size="25,25")
    with fonts(), _hushed():
        return bytes(graph.draw(format=format, prog=program))


def render_in_rows(sources: Sequence[str], format: str) -> bytes:
    """Lay out each graph alone, and draw them in rows. Their names must differ.

    Graphviz's own `pack` does this too, but version 14 then loses the labels of edges.
    """
    graphs = [render(source, "dot").decode().replace("\\\n", "") for source in sources]
    sizes = [[float(side) + GAP for side in _SIZE.findall(graph)[0]] for graph in graphs]
    clusters = [
        f"subgraph cluster{place} {_moved(graph[graph.index('{') :], *corner)}"
        for place, (graph, corner) in enumerate(zip(graphs, _corners(sizes), strict=True))
    ]
    return render(f"digraph model {{ pad=0.15 {''.join(clusters)} }}", format, "nop2")


def _corners(sizes: list[list[float]]) -> Iterator[tuple[float, float]]:
    """Each box's bottom left, in rows of columns: a box goes under the last if the row has room."""
    page_width = math.sqrt(2.5 * sum(width * height for width, height in sizes))
    left = right = top = bottom = below = 0.0
    for width, height in sizes:
        if below - height < bottom:
            left, below = right, top
            if left and left + width / 2 > page_width:
                left, right, top, below = 0, 0, bottom, bottom
        below -= height
        right, bottom = max(right, left + width), min(bottom, below)
        yield left, below


@contextmanager
def _hushed() -> Iterator[None]:
    """Graphviz's fontconfig is older than most systems' files, and warns of them on every run."""
    if sys.__stderr__ is None:
        yield
        return
    stderr = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


def _moved(graph: str, right: float, up: float) -> str:
    def point(found: re.Match[str]) -> str:
        return f"{float(found[1]) + right:.2f},{float(found[2]) + up:.2f}"

    return _GEOMETRY.sub(lambda attribute: _POINT.sub(point, attribute[0]), graph)
