"""`qmodel run` on the bundled worlds, in real Blender and the real game."""

import base64
import csv
import io
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import qmodel
from qmodel.learning.provisional import Provisional
from tests.true_models import compare


def watched(name, folder, seed):
    """A run, its live model, and that model as it stood just before each of the first actions."""
    early, lives, see = [], set(), Provisional.see

    def spy(live, values, triples, actions, first):
        rebuilt = see(live, values, triples, actions, first)
        lives.add(live)
        if actions and len(early) < 20:
            early.append(live.model()[0])
        return rebuilt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Provisional, "see", spy)
        return qmodel.run(name, folder, seed=seed), lives.pop(), early


@pytest.fixture(scope="module")
def sink(tmp_path_factory):
    return watched("sink", tmp_path_factory.mktemp("sink"), 0)


@pytest.fixture(scope="module")
def ball(tmp_path_factory):
    return watched("ball", tmp_path_factory.mktemp("ball"), 23)


def read_columns(path):
    with path.open() as file:
        names, *rows = csv.reader(file)
    return dict(zip(names, np.array(rows).T, strict=True))


@pytest.mark.parametrize("name", ["ball", "sink"])
@pytest.mark.blender
def test_what_is_learned_is_the_true_model(request, name):
    run, _, _ = request.getfixturevalue(name)
    found = compare(run.model, name)
    assert len(run.model.systems) == 1
    assert all(len(names) == 1 for names in found.states)
    assert len(set().union(*found.states)) == len(found.states)
    assert not (found.missing_states or found.wrong or found.missing)


@pytest.mark.blender
def test_the_comparison_notices_a_wrong_model(ball):
    model = qmodel.load(ball[0].folder)
    drop = next(t for t in model.systems[0].transitions if t.action == "drop ball")
    drop.target = model.start[model.systems[0].name]
    found = compare(model, "ball")
    assert list(found.wrong) == [("held", "drop ball", "at rest")]
    assert found.missing == {("held", "drop ball", "falling")}


@pytest.mark.parametrize("name", ["ball", "sink"])
@pytest.mark.blender
def test_the_live_model_is_fed_by_the_wire_and_is_always_small(request, name):
    run, live, early = request.getfixturevalue(name)
    assert live.perceived > 0.95 * run.rows
    assert all(3 <= sum(len(s.states) for s in model.systems) <= 9 for model in early[6:])
    assert 4 <= live.size[0] <= 9


@pytest.mark.blender
def test_after_a_few_actions_the_live_sink_is_right_as_far_as_it_goes(sink):
    found = compare(sink[2][7], "sink", early=True)
    assert len(found.states) >= 4 and all(found.states)
    assert len(found.right) >= 4 and not found.wrong


@pytest.mark.blender
def test_the_folder_holds_everything_and_the_plug_only_in_the_truth(sink):
    run = sink[0]
    trace, truth = (read_columns(run.folder / name) for name in ("trace.csv", "truth.csv"))
    assert {"tap.on", "water.count"} <= trace.keys() and "plug.open" not in trace
    assert list(trace["time"]) == list(truth["time"]) and len(trace["time"]) == run.rows
    assert len(set(zip(trace["tap.on"], truth["plug.open"], strict=True))) == 4
    assert qmodel.load(run.folder) == run.model
    assert "push tap" in "".join(ElementTree.parse(run.folder / "model.svg").getroot().itertext())
    assert "dashed" in (run.folder / "model.dot").read_text()
    assert "push tap" in (run.folder / "report.html").read_text()


@pytest.mark.parametrize("name", ["ball", "sink"])
@pytest.mark.blender
def test_learning_from_the_trace_alone_gives_the_runs_model(request, name, command, tmp_path):
    run = request.getfixturevalue(name)[0]
    (tmp_path / "trace.csv").write_bytes((run.folder / "trace.csv").read_bytes())
    status, out, _ = command("learn", "trace.csv")
    assert status == 0 and qmodel.show(run.model) in out
    again = tmp_path / "out" / "trace" / "model.json"
    assert again.read_bytes() == (run.folder / "model.json").read_bytes()


@pytest.mark.blender
def test_the_checked_rows_tell_the_hidden_plug(sink, command, tmp_path):
    run = sink[0]
    assert command("check", run.folder, run.folder / "trace.csv", "--rows", "rows.csv").status == 0
    (system,) = run.model.systems
    hidden = {state.id: max(state.hidden.values()) for state in system.states}
    told = [hidden[id_] for id_ in read_columns(tmp_path / "rows.csv")[f"state.{system.name}"]]
    agreed = np.mean(told == read_columns(run.folder / "truth.csv")["plug.open"].astype(float))
    assert max(agreed, 1 - agreed) > 0.95


@pytest.mark.blender
def test_the_kitchen_is_its_mechanisms_apart_and_the_cat_is_in_none(tmp_path):
    run = qmodel.run("kitchen", tmp_path, seed=5)
    assert len(run.model.systems) == 5
    assert any(action.endswith("by cat") for action in qmodel.read(tmp_path / "trace.csv").actions)
    for system in run.model.systems:
        assert len(system.states) <= 20
        assert not any(word in str(system) for word in ("by cat", "lamp", "radio"))
    for mechanism in ("ball", "sink", "oven", "cup", "dishes"):
        found = compare(run.model, mechanism)
        assert not found.missing_states and len(found.missing) < len(found.right) / 3, mechanism
        assert found.wrong.total() < 0.05 * found.right.total(), mechanism


@pytest.mark.blender
def test_patience_stops_the_teacher_early_while_the_ball_is_still(command):
    status, out, _ = command("run", "ball", "--patience", 10, "--method", "landmark", "--plain")
    trace = qmodel.read("out/ball/trace.csv")
    assert status == 0 and "nothing was new for 10 s" in out
    assert 10 < trace.time[-1] < 70 and abs(np.diff(trace.variables["ball.height"])[-1]) < 1e-3


@pytest.mark.blender
def test_each_state_that_was_seen_gets_a_picture(command, tmp_path):
    assert command("run", "ball", "--steps", 140, "--pictures").status == 0
    (system,) = qmodel.load("out/ball").systems
    report = (tmp_path / "out" / "ball" / "report.html").read_text()
    pictures = [base64.b64decode(text) for text in re.findall(r'"picture":"(.*?)"', report)]
    assert len(pictures) == sum(not state.inferred for state in system.states) >= 2
    assert len({Image.open(io.BytesIO(picture)).tobytes() for picture in pictures}) > 1


@pytest.mark.game
def test_a_walk_has_standing_speeding_up_full_speed_and_slowing_down_each_way(tmp_path):
    run = qmodel.run("openarena", tmp_path, seed=3)
    (system,) = run.model.systems
    assert run.rows >= 3000 and len(system.states) <= 14

    def gait(quality):
        if not quality.trend:
            return next(speed for speed in (0, 320, -320) if speed in quality.region)
        way = 1 if 100 in quality.region else -1
        assert -100 * way not in quality.region
        return "speeding up" if quality.trend == way else "slowing down", way

    gaits = {state.id: gait(state.values["velocity"]) for state in system.states}
    moves = {(gaits[t.source], t.action, gaits[t.target]) for t in system.transitions}
    for key, way in ("forward", 1), ("back", -1):
        assert moves >= {
            (0, f"press {key}", ("speeding up", way)),
            (("speeding up", way), None, 320 * way),
            (320 * way, f"release {key}", ("slowing down", way)),
            (("slowing down", way), None, 0),
        }


@pytest.mark.game
def test_a_jump_works_only_on_the_ground_and_lands_0_7_seconds_later(tmp_path):
    model = qmodel.run("openarena-jump", tmp_path, seed=3).model
    (system,) = [system for system in model.systems if "on_ground" in system.variables]
    values = {state.id: state.values for state in system.states}
    grounded = {id_ for id_ in values if 1 in values[id_]["on_ground"].region}
    rising = {id_ for id_ in values if values[id_]["z"].trend > 0}
    jumps = [t for t in system.transitions if t.action == "press jump"]
    from_ground = [t for t in jumps if t.source in grounded]
    falling = [t for t in jumps if values[t.source]["z"].trend < 0]
    assert from_ground and all(t.target in rising for t in from_ground)
    assert falling and not any(t.target in rising for t in falling)
    in_the_air = sum(state.rows for state in system.states if state.id not in grounded)
    flight = in_the_air * model.step / sum(t.count for t in from_ground)
    assert flight == pytest.approx(0.7, abs=0.05)
