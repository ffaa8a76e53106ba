"""The state graphs as DOT, and as pictures by the Graphviz that pygraphviz bundles."""

import html
import textwrap
from collections.abc import Iterable, Sequence
from typing import Literal

import graphviz

from qmodel.systems.model import Model, State
from qmodel.views import words
from qmodel.views.fonts import fonts
from qmodel.views.sketch import Arrow, Sketch, sketches

Format = Literal["svg", "png", "pdf"]

INK, GREY, FAINT, FILL = "#1f2933", "#52606d", "#aab2bb", "#eef3f9"
FONT = "Helvetica"


def to_dot(model: Model) -> str:
    """One box for each system and each part, packed in rows."""
    graph = _digraph()
    drawn = sketches(model)
    graph.attr(pack="24", packmode="array_tu")
    for place, sketch in enumerate(drawn):
        with graph.subgraph(name=f"cluster{place}") as box:
            title = _label(_lines(sketch.title, 50, "<B>{}</B>"), _small(sketch.notes, 60))
            box.attr(label=title, labeljust="l", fontsize="13", margin="14", style="rounded")
            box.attr(color=FAINT if len(drawn) > 1 else "transparent")
            _add(box, sketch, model.time_unit, f"m{place}")
    if not drawn:
        graph.node("none", "No system was found.", shape="plain", style="")
    return str(graph.source)


def draw(model: Model, format: Format) -> bytes:
    return _render(to_dot(model), format)


def sketch_svg(sketch: Sketch, time_unit: str) -> str:
    """One machine's <svg> element. Its ids are `s` or `a` and a place in `states` or `arrows`."""
    graph = _digraph()
    _add(graph, sketch, time_unit, "")
    svg = _render(graph.source, "svg").decode()
    return svg[svg.index("<svg") :]


def _render(source: str, format: Format) -> bytes:
    import pygraphviz  # Loads Graphviz itself, which DOT alone does not need.

    graph = pygraphviz.AGraph(string=source)
    if format == "png":
        graph.graph_attr.update(dpi="192", size="32,32")
    with fonts():
        return bytes(graph.draw(format=format, prog="dot"))


def _digraph() -> graphviz.Digraph:
    font = {"fontname": FONT, "fontcolor": INK}
    return graphviz.Digraph(
        "model",
        graph_attr=font | {"pad": "0.15", "nodesep": "0.3", "ranksep": "0.3"},
        node_attr=font
        | {"shape": "box", "style": "rounded,filled", "color": INK, "fillcolor": FILL}
        | {"fontsize": "11", "margin": "0.12,0.07"},
        edge_attr=font | {"fontsize": "9", "color": INK, "arrowsize": "0.7"},
    )


def _add(graph: graphviz.Digraph, sketch: Sketch, time_unit: str, prefix: str) -> None:
    # Users' text goes into labels alone, so nodes are named by their places.
    names = {state.id: f"{prefix}s{place}" for place, state in enumerate(sketch.states)}
    for state in sketch.states:
        look = {"style": "rounded,dotted,filled", "fillcolor": "white"} if state.inferred else {}
        name = names[state.id]
        graph.node(name, _state_label(sketch, state, time_unit), id=name, **look)
    for place, arrow in enumerate(sketch.arrows):
        label = _label(*(_lines(line, 22) for line in arrow.label(time_unit)), padding=2)
        ends = names[arrow.source], names[arrow.target]
        graph.edge(*ends, label, id=f"{prefix}a{place}", **_look(arrow))


def _look(arrow: Arrow) -> dict[str, str]:
    look = {"style": "dashed", "color": GREY, "fontcolor": GREY} if arrow.timed else {}
    # The usual ways are the ones to keep short and straight.
    return look | ({"color": FAINT, "fontcolor": FAINT} if arrow.rare else {"weight": "2"})


def _state_label(sketch: Sketch, state: State, time_unit: str) -> str:
    caption = f"{state.id}, inferred" if state.inferred else state.id
    influences = words.influence_texts(sketch.system, state, time_unit)
    return _label(_lines(state.label, 22), _small([*influences, caption], 30))


def _label(*blocks: Sequence[str], padding: int = 0) -> str:
    """A Graphviz HTML-like label of marked-up lines."""
    rows = "".join(f"<TR><TD>{line}</TD></TR>" for block in blocks for line in block)
    table = f'<TABLE BORDER="0" CELLPADDING="0" CELLSPACING="{padding}">{rows}</TABLE>'
    return f"<{table}>" if rows else ""


def _small(texts: Iterable[str], width: int) -> list[str]:
    markup = f'<FONT POINT-SIZE="8" COLOR="{GREY}">{{}}</FONT>'
    return [line for text in texts for line in _lines(text, width, markup)]


def _lines(text: str, width: int, markup: str = "{}") -> list[str]:
    lines = textwrap.wrap(words.shortened(text, 5 * width), width, break_on_hyphens=False)
    # Graphviz expands escapes such as \N even here.
    return [markup.format(html.escape(line, False).replace("\\", "\\\\")) for line in lines]
