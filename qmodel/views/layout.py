"""From DOT to a picture, by the Graphviz that pygraphviz bundles."""

import math
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from qmodel.views.fonts import fonts

GAP = 28
"""Between two graphs, in points."""
_GEOMETRY = re.compile(r'\b(?:pos|lp|bb)="[^"]*"')
_POINT = re.compile(r"(-?[\d.][\d.e+-]*),(-?[\d.][\d.e+-]*)")
_SIZE = re.compile(r'\bbb="0,0,([^,]+),([^"]+)"')


def render(source: str, format: str, program: str = "dot") -> bytes:
    import pygraphviz  # Loads Graphviz itself, which writing DOT does not need.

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
    page_width = math.sqrt(2.5 * sum(width * height for width, height in sizes))
    placed, left, top, bottom = [], 0.0, 0.0, 0.0
    for graph, (width, height) in zip(graphs, sizes, strict=True):
        if left + width / 2 > page_width and left:
            left, top = 0, bottom
        placed.append("subgraph " + _moved(graph[graph.index("{") :], left, top - height))
        left, bottom = left + width, min(bottom, top - height)
    return render(f"digraph model {{ pad=0.15 {''.join(placed)} }}", format, "nop2")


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
