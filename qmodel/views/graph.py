"""The state graphs, as DOT and as pictures."""

import html
from collections.abc import Iterable, Sequence
from typing import Literal

import graphviz

from qmodel.model import words
from qmodel.model.model import Model, State
from qmodel.views.layout import render, render_in_rows
from qmodel.views.sketch import Arrow, Sketch, sketches

Format = Literal["svg", "png", "pdf"]

INK, GREY, FAINT, FILL = "#1f2933", "#52606d", "#aab2bb", "#eef3f9"
FONT = "Helvetica"
_BREAKS = r"(?<=,) | (?=when |and \d+ more)"


def to_dot(model: Model) -> str:
    """A cluster for each system and each part."""
    graph = _digraph()
    for place, sketch in enumerate(sketches(model)):
        with graph.subgraph(name=f"cluster{place}", graph_attr=_heading(sketch)) as cluster:
            _add(cluster, sketch, model.time_unit, f"m{place}")
    return str(graph.source)


def draw(model: Model, format: Format) -> bytes:
    sources = []
    for place, sketch in enumerate(sketches(model)):
        graph = _digraph(**_heading(sketch))
        _add(graph, sketch, model.time_unit, f"m{place}")
        sources.append(graph.source)
    if not sources:
        return render(_digraph(label="No system was found.").source, format)
    return render_in_rows(sources, format)


def sketch_svg(sketch: Sketch, time_unit: str) -> str:
    """One machine's <svg> element. Its ids are `s` or `a` and a place in `states` or `arrows`."""
    graph = _digraph()
    _add(graph, sketch, time_unit, "")
    svg = render(graph.source, "svg").decode()
    return svg[svg.index("<svg") :]


def _heading(sketch: Sketch) -> dict[str, str]:
    hidden = [f"hidden: {each.name}" for each in sketch.system.hidden if each.actions]
    label = _label(_lines(sketch.title, 32, "<B>{}</B>"), _small(hidden + sketch.notes, 60))
    return {"label": label, "labelloc": "t", "fontsize": "12", "pencolor": "transparent"}


def _digraph(**attributes: str) -> graphviz.Digraph:
    font = {"fontname": FONT, "fontcolor": INK}
    return graphviz.Digraph(
        "model",
        graph_attr=font | {"pad": "0.15", "nodesep": "0.3", "ranksep": "0.25"} | attributes,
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
        lines = [_lines(line, 30, " {}  ") for line in arrow.label(time_unit)]
        ends = names[arrow.source], names[arrow.target]
        graph.edge(*ends, _label(*lines, align="LEFT"), id=f"{prefix}a{place}", **_look(arrow))


def _look(arrow: Arrow) -> dict[str, str]:
    look = {"style": "dashed", "color": GREY, "fontcolor": GREY} if arrow.timed else {}
    look |= {"dir": "both"} if arrow.both_ways else {}
    # The usual ways are the ones to keep short and straight.
    return look | ({"color": FAINT, "fontcolor": FAINT} if arrow.rare else {"weight": "2"})


def _state_label(sketch: Sketch, state: State, time_unit: str) -> str:
    caption = f"{state.id}, inferred" if state.inferred else state.id
    influences = words.influence_texts(sketch.system, state, time_unit)
    return _label(_lines(state.label, 24), _small([*influences, caption], 30))


def _label(*blocks: Sequence[str], align: str = "CENTER") -> str:
    """A Graphviz HTML-like label of marked-up lines."""
    rows = "".join(f'<TR><TD ALIGN="{align}">{line}</TD></TR>' for each in blocks for line in each)
    return f'<<TABLE BORDER="0" CELLPADDING="0" CELLSPACING="1">{rows}</TABLE>>' if rows else ""


def _small(texts: Iterable[str], width: int) -> list[str]:
    markup = f'<FONT POINT-SIZE="8" COLOR="{GREY}">{{}}</FONT>'
    return [line for text in texts for line in _lines(text, width, markup)]


def _lines(text: str, width: int, markup: str = "{}") -> list[str]:
    lines = words.wrapped(words.shortened(text, 6 * width), width, _BREAKS)
    # Graphviz expands escapes such as \N even here.
    return [markup.format(html.escape(line).replace("\\", "\\\\")) for line in lines]
