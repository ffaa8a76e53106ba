"""report.html in a real headless Chromium."""

import io
import shutil
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.image import imsave
from playwright.sync_api import expect, sync_playwright

import qmodel
from benchmarks.drawing import random_model, random_trace
from qmodel.learning.learn import learn_systems
from qmodel.model import words
from qmodel.monitoring.tracking import track
from qmodel.rules.search import find_rules
from qmodel.trace.trace import Trace
from qmodel.views.report import report
from tests.example_model import HOSTILE, example

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report, which must log nothing and ask for nothing but itself."""
    page = browser.new_page(viewport={"width": 1300, "height": 1100}, offline=True)
    path, complaints, requests = tmp_path / "report.html", [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error.stack))
    page.on("request", lambda request: requests.append(request.url))

    def visit(*arguments, **options):
        path.write_text(report(*arguments, **options), "utf-8")
        page.goto(path.as_uri())
        return page

    yield visit
    page.close()
    assert complaints == [] and requests == [path.as_uri()]


def drag(page, element, start, stop):
    box = element.bounding_box()
    for share, press in ((start, page.mouse.down), (stop, page.mouse.up)):
        page.mouse.move(box["x"] + share * box["width"], box["y"] + box["height"] / 2, steps=3)
        press()


def ranges(page):
    scales = page.evaluate("timeline.plots.map(({scales}) => [scales.x.min, scales.x.max])")
    return {(round(low), round(high)) for low, high in scales}


def test_a_state_shows_its_meaning_picture_and_places(visit):
    picture = io.BytesIO()
    imsave(picture, np.zeros((6, 8, 3)), format="jpeg")
    page = visit(*example(), {"s1": picture.getvalue()})
    page.locator("#graph .node", has_text="filling").click()
    panel = page.locator("#details")
    for phrase in ("0 < water.level < 9.5, rising", "1 s (0.5 s to 2 s)", "5 in the log"):
        expect(panel).to_contain_text(phrase)
    expect(panel.locator("img")).to_have_js_property("naturalWidth", 8)
    panel.get_by_role("button", name="Previous").click()
    expect(panel).to_contain_text("5 of 5: row 171")
    assert ranges(page) == {(14, 20)}
    page.locator(".u-over").nth(1).click(position={"x": 3, "y": 10})
    expect(page.locator("#graph .chosen")).to_contain_text("full")


def test_an_arrow_shows_each_of_its_transitions(visit):
    page = visit(*example())
    page.locator("#graph text", has_text="kick tap").click()
    first, second = page.locator("#details article").all()
    expect(first).to_contain_text("seen 5 times")
    first.get_by_role("button", name="Next").click()
    expect(first).to_contain_text("1 of 5: row 11")
    expect(second).to_contain_text("kick tap, when lamp is lit")
    expect(second).not_to_contain_text("Where it happened")


def test_a_part_is_followed_through_the_log(visit):
    page = visit(*example())
    page.get_by_role("button", name="tank: outflow").click()
    page.locator("#graph text", has_text="pull plug").click()
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#details")).to_contain_text("1 of 5: row 31")


def test_a_learned_model_shows_where_a_control_was_set(visit):
    rows = np.arange(2000)
    switch = (rows // 50 % 2).astype(float)
    values = {"switch": switch, "lamp": np.roll(switch, 10) * (rows >= 10)}
    trace = Trace(rows / 10, values, rows == 0, controls=frozenset(["switch"]))
    model = learn_systems(trace, find_rules(trace)).model
    page = visit(model, trace, track(model, trace).states)
    page.locator("#graph text", has_text="set switch to 1").click()
    expect(page.locator("#details")).to_contain_text("20 in the log")


def test_the_graph_pans_and_zooms(visit):
    page = visit(*example())
    node = page.locator("#graph .node", has_text="filling")
    before = node.bounding_box()
    drag(page, node, 0.5, 2.5)
    assert node.bounding_box()["x"] > before["x"] + before["width"]
    expect(page.locator("#graph .chosen")).to_have_count(0)
    page.mouse.wheel(0, -100)
    page.wait_for_function("() => graph.zoom.getScale() > 1")


def test_the_timeline_zooms_and_reads_out_values(visit):
    page = visit(*example())
    lanes = page.locator(".u-over")
    drag(page, lanes.last, 0.1, 0.2)
    assert ranges(page) == {(2, 4)}
    lanes.last.hover(position={"x": 50, "y": 20})
    expect(page.locator("output")).to_have_text(["2.1", "s2 full", "", "10 (about 10)"])
    lanes.last.dblclick()
    assert ranges(page) == {(0, 20)}
    page.get_by_role("button", name="light").click()
    page.get_by_label("Add a variable").select_option("water.level")
    expect(page.locator(".lane h3")).to_contain_text(["time", "state", "lamp", "water.level"])


def test_the_rules_sort_and_filter(visit):
    page = visit(example()[0])
    expect(page.locator("#timeline")).to_be_hidden()
    for order in (["20%", "80%", "100%"], ["100%", "80%", "20%"]):
        page.get_by_role("button", name="Held").click()
        expect(page.locator("#rules td:nth-child(5)")).to_have_text(order)
    page.get_by_label("Filter").fill("lamp")
    expect(page.locator("#rules tbody tr:visible")).to_have_count(1)


def test_names_stay_text(visit):
    hostile = " ".join(HOSTILE[1:] + HOSTILE[:1])
    page = visit(*example(hostile))
    page.locator("#graph .node").first.click()
    for part in ("#machines", "#details", "#lanes", "#rules", "#regions"):
        expect(page.locator(part)).to_contain_text(words.one_line(hostile))
    assert page.evaluate("[window.evil, document.scripts.length, document.images.length]") == [
        None,
        2,
        0,
    ]


def test_a_million_rows_and_a_large_machine_stay_small(visit):
    model = random_model(2, 200, 25)
    page = visit(model, *random_trace(model, 1_000_000))
    assert len(page.content()) < 5e6
    expect(page.locator("#notes")).to_contain_text("The 20 commonest of 200 states")
    expect(page.locator("#thinned")).to_contain_text("thinned")
    page.locator("#details .link").last.click()
    expect(page.locator("#details")).to_contain_text("of them marked")


def test_no_system_one_row_and_odd_values(visit):
    _, trace, _ = example()
    values = {"missing": np.nan, "infinite": np.inf, "zero": 0.0, "huge": 1e300, "tiny": 1e-300}
    row = replace(trace.rows(0, 1), variables={k: np.array([v]) for k, v in values.items()})
    page = visit(random_model(0, 2, 1), row)
    expect(page.locator("#rule-note")).to_have_text("No rule was found.")
    expect(page.locator(".lane h3")).to_contain_text(list(values))


def test_a_check_lists_its_surprises_and_leads_to_each(visit):
    rows, name = np.arange(2000), "<img src=x>"
    log = {"lamp": rows // 20 % 2, name: np.random.default_rng(0).normal(40, 1, len(rows))}
    model = qmodel.learn(log)
    log[name][1000:1050] += 200
    checked = qmodel.check(model, log)
    page = visit(model, checked.trace, checked.track.states, check=checked)
    expect(page.locator("#surprises li")).to_have_count(1)
    expect(page.locator("#surprises li")).to_contain_text(f"{name} is 24")
    page.click("#surprises button")
    assert {"alarm", name} <= set(page.locator(".lane h3").all_inner_texts())
    shown = page.evaluate("timeline.range")
    assert 800 < shown["min"] < 1000 and 1050 < shown["max"] < 1250
