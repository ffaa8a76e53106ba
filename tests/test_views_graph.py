"""Graphs and plots, drawn by the real Graphviz and matplotlib."""

import io
import itertools
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pygraphviz
import pytest
from matplotlib.image import imread

from benchmarks.drawing import random_model
from qmodel.model import words
from qmodel.regions.naming import cover, point
from qmodel.trace.trace import Trace
from qmodel.views.graph import FAINT, draw, to_dot
from qmodel.views.mermaid import to_mermaid
from qmodel.views.network import to_networkx
from qmodel.views.plot import plot_regions
from qmodel.views.series import Thinning, bands, time_axis
from qmodel.views.sketch import ALL_STATES, sketches
from tests.example_model import HOSTILE, example

SVG = "{http://www.w3.org/2000/svg}"


def groups(svg, kind):
    return [g for g in ElementTree.fromstring(svg).iter(f"{SVG}g") if g.get("class") == kind]


def texts(element):
    return [text.text for text in element.iter(f"{SVG}text")]


def test_arrows_show_their_kind():
    graph = pygraphviz.AGraph(string=to_dot(example()[0]))
    arrows = {(a[-1], b[-1]): graph.get_edge(a, b).attr for a, b in graph.edges() if a[1] == "0"}
    assert len(graph.edges()) == 9 and ("0", "0") not in arrows
    assert not arrows["0", "1"]["style"]
    assert "open tap" in arrows["0", "1"]["label"] and "kick tap" in arrows["0", "1"]["label"]
    assert arrows["1", "2"]["style"] == "dashed" and "1 s (83%)" in arrows["1", "2"]["label"]
    assert arrows["3", "1"]["color"] == FAINT != arrows["2", "3"]["color"]
    assert "dotted" in graph.get_node("m0s4").attr["style"]


def test_a_toggle_has_one_arrow_with_two_heads():
    model = example()[0]
    for transition in model.systems[1].transitions:
        transition.action, transition.duration = "push switch", None
    graph = pygraphviz.AGraph(string=to_dot(model))
    assert [edge.attr["dir"] for edge in graph.edges(["m2s0", "m2s1"])] == ["both"]
    assert to_mermaid(model).count("push switch") == 2


def test_several_machines_keep_their_labels_and_do_not_overlap():
    svg = draw(random_model(7, 4, 2), "svg")
    assert all(texts(edge) for edge in groups(svg, "edge"))
    boxes = []
    for cluster in groups(svg, "cluster"):
        outline = [pair.split(",") for pair in cluster.find(f"{SVG}polygon").get("points").split()]
        boxes.append((np.array(outline, float).min(0), np.array(outline, float).max(0)))
    assert len(boxes) == 7 and 1 < len({round(low[1]) for low, _ in boxes}) < 7
    for (low, high), (other_low, other_high) in itertools.combinations(boxes, 2):
        assert (high < other_low).any() or (other_high < low).any()


def test_drawing_needs_nothing_on_the_path_and_prints_nothing(tmp_path):
    code = """if True:
        import sys
        from tests.example_model import example
        from qmodel.views import graph, mermaid, report, text
        model = example()[0]
        report.report(model)
        assert not {"matplotlib", "scipy", "networkx", "duckdb"} & set(sys.modules)
        for format in ("png", "pdf"):
            open(f"model.{format}", "wb").write(graph.draw(model, format))
    """
    alone = {"PATH": "", "HOME": str(tmp_path), "PYTHONPATH": str(Path(__file__).parents[1])}
    done = subprocess.run(
        [sys.executable, "-c", code], env=alone, cwd=tmp_path, capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert imread(tmp_path / "model.png").shape[1] > 500
    assert (tmp_path / "model.pdf").read_bytes().startswith(b"%PDF")


def test_a_large_machine_is_drawn_as_its_commonest_states():
    svg = draw(random_model(1, 200, 25), "svg")
    assert len(groups(svg, "node")) == 20 and len(groups(svg, "edge")) <= 50
    assert "The 20 commonest of 200 states" in " ".join(texts(groups(svg, "cluster")[0]))


def test_a_tangle_keeps_a_way_into_and_out_of_every_state():
    [sketch] = sketches(random_model(1, 30, 25))
    ids = {state.id for state in sketch.states}
    drawn = [each for arrow in sketch.arrows for each in arrow.transitions]
    assert {each.source for each in drawn} == {each.target for each in drawn} == ids
    assert len(sketch.arrows) <= 50 and "rarer arrows left out" in sketch.notes[0]


def test_many_machines_share_a_budget():
    drawn = sketches(random_model(50, 30, 3))
    assert len(drawn) == 50 and sum(len(sketch.states) for sketch in drawn) <= ALL_STATES


def test_a_model_with_no_system_says_so():
    assert b"No system was found." in draw(random_model(0, 2, 1), "svg")


@pytest.mark.parametrize("hostile", [*HOSTILE, 'pos="1,2" bb="0,0,1,1"', "it's"])
def test_names_stay_text_in_a_graph(hostile):
    svg = draw(example(hostile)[0], "svg")
    assert (len(groups(svg, "node")), len(groups(svg, "edge"))) == (9, 9)
    shown = "".join(texts(groups(svg, "node")[0]))
    assert "".join(shown.split()) == "".join(f"{words.one_line(hostile)}es0".split())


def test_mermaid_has_a_box_for_each_machine():
    lines = [line.strip() for line in to_mermaid(example()[0]).splitlines()]
    assert lines[:3] == ["stateDiagram-v2", 'state "tank" as m0 {', 'state "s0 empty" as m0s0']
    assert {"[*] --> m0s0", "m0s2 --> m0s3: pull plug", "m0s3 --> m0s0: after 1 s"} < set(lines)


@pytest.mark.parametrize("hostile", HOSTILE)
def test_names_stay_text_in_mermaid(hostile):
    diagram, text = to_mermaid(example(hostile)[0]), r"(?:[\w ,.()=/+-]|#\d+;)*"
    statement = rf'stateDiagram-v2|state "{text}" as \w+( {{)?|}}|(\[\*\]|\w+) --> \w+(: {text})?'
    assert all(re.fullmatch(statement, line.strip()) for line in diagram.splitlines())
    assert "direction " not in diagram
    assert words.one_line(hostile) in re.sub(r"#(\d+);", lambda code: chr(int(code[1])), diagram)


def test_networkx_has_every_transition():
    graph = to_networkx(example()[0])
    assert (len(graph), graph.number_of_edges(), graph.number_of_edges("s0", "s1")) == (7, 10, 2)
    assert nx.shortest_path(graph, "s0", "s3") == ["s0", "s1", "s2", "s3"]
    assert graph.nodes["s5"]["system"] == "light" and graph["s2"]["s3"][0]["action"] == "pull plug"


def test_a_plot_names_and_shades_the_regions():
    model, trace, _ = example()
    shown = texts(ElementTree.fromstring(plot_regions(trace, model, "svg")))
    assert {"water.level", "about 10", "between 0 and 10", "lamp", "lit", "time (s)"} <= set(shown)
    pixels = (255 * imread(io.BytesIO(plot_regions(trace, model, "png")))).round()
    assert (pixels[..., :3] == [0xF6, 0xD9, 0xA8]).all(-1).mean() > 0.01


def test_names_stay_text_in_a_plot():
    model, trace, _ = example("$x^{$ <b>\x00水")
    assert "$x^{$ <b>\\x00水w" in texts(ElementTree.fromstring(plot_regions(trace, model, "svg")))


def test_thinning_loses_no_spike():
    values = np.zeros(100_001)
    values[[7, 50_000, 50_001, 100_000]] = 3, -2, np.inf, 5
    thinning = Thinning(len(values), 100)
    assert len(thinning.rows) == len(thinning.of(values)) <= 100
    assert set(thinning.of(values)) == {-2, 0, 3, 5}


def test_only_the_regions_that_were_reached_are_shaded():
    shaded = bands(cover([point(0), point(5), point(9)]), np.array([0, 2, 5.0]))
    assert [band.name for band in shaded] == ["between 0 and 5", "0", "5"]


def test_episodes_lie_end_to_end():
    trace = Trace(np.array([0, 1, 2, 0, 1.0]), {}, np.array([1, 0, 0, 1, 0], bool))
    time, title = time_axis(trace)
    assert list(time) == [0, 1, 2, 3, 4] and "end to end" in title
