"""When a run stops, what it resumes, and the live model, in worlds that are quick to play."""

from dataclasses import replace

import pytest

import qmodel
from qmodel.agent.script import Script
from qmodel.agent.session import Session
from qmodel.perception.triples import Observer, Triple
from tests.simulated import Basin, Simulated

LESSON = "do push tap\nwait 8\ndo push tap\nwait 2\ndo push button\nwait 4\ndo push button\nwait 2"
LESSONS = "wait 1\nrepeat 60\n" + "".join(f"    {line}\n" for line in LESSON.splitlines())


class Kiln(Simulated):
    """Once lit, it takes 200 s to get hot."""

    actions = ("light kiln",)

    def __init__(self, noise):
        super().__init__()
        self.noise = noise

    def begin(self):
        self.lit, self.heat = False, 0

    def tick(self, done):
        self.lit |= bool(done)
        self.heat = min(self.heat + self.lit, 2000)

    def values(self):
        heat = self.heat / 10 + self.random.gauss(0, self.noise)
        return {"kiln.lit": float(self.lit), "kiln.heat": heat}


@pytest.fixture
def run(tmp_path):
    def run(world, script, folder="out", **options):
        (tmp_path / "teacher.txt").write_text(script)
        return qmodel.run(world, tmp_path / folder, teacher=tmp_path / "teacher.txt", **options)

    return run


def edges(model):
    labels = {state.id: state.label for system in model.systems for state in system.states}
    return {(labels[t.source], t.action, labels[t.target]) for t in model.systems[0].transitions}


def test_it_stops_at_the_teachers_end_or_when_nothing_is_new(run):
    whole, patient = run(Basin(), LESSONS), run(Basin(), LESSONS, "patient", patience=60)
    assert whole.rows >= 60 * 160 and not whole.notes
    assert 600 < patient.rows < whole.rows / 4
    assert patient.notes == ("Stopped, as nothing was new for 60 s.",)
    assert edges(patient.model) == edges(whole.model)


@pytest.mark.parametrize("noise", [0, 0.5])
@pytest.mark.parametrize("opening", [1, 9])
def test_patience_waits_while_a_variable_is_heading_somewhere(run, noise, opening):
    done = run(Kiln(noise), f"wait {opening}\ndo light kiln\nwait 900", patience=10)
    assert 200 + opening < done.rows / 10 < 300


def test_patience_ends_a_run_in_which_nothing_happens(run):
    assert run(Kiln(0), "wait 900", patience=10).rows < 150


def test_the_live_model_believes_the_triples_that_the_world_sends(tmp_path):
    class Perceiving(Basin):
        observer, blind = None, False

        def watch(self, senses):
            self.observer = Observer(senses)

        def _advance(self, actions):
            snapshot = super()._advance(actions)
            triples = self.observer and self.observer.see(snapshot.values)
            if self.blind and triples:
                triples = dict.fromkeys(triples, Triple(-1, 0, 0))
            return replace(snapshot, triples=triples)

    def last_state(blind):
        world = Perceiving()
        world.blind = blind
        session = Session(world, tmp_path)
        session.learn(Script.parse(LESSONS), False, 0, 700, None, None)
        session.close()
        return session.provisional.model()[1]

    assert last_state(blind=True) == ["water: nothing known"] != last_state(blind=False)


@pytest.mark.parametrize("method", ["regions", "cluster", "landmark"])
@pytest.mark.parametrize("plain", [False, True])
def test_a_run_and_its_replay_agree_by_every_method(run, method, plain):
    done = run(Basin(), LESSONS, steps=1000, method=method, plain=plain)
    trace = done.folder / "trace.csv"
    assert done.model == qmodel.learn(trace, method=method, plain=plain) == qmodel.load(done.folder)
    assert done.model.rules == qmodel.find_rules(trace, method=method).rules
    (system,) = done.model.systems
    assert {q.trend for state in system.states if (q := state.values["water.level"])} == {-1, 0, 1}


def test_resuming_into_another_folder_leaves_the_first_as_it_was(run):
    first = run(Basin(), "repeat 3\n    do push tap\n    wait 4")
    before = {path: path.read_bytes() for path in first.folder.iterdir()}
    second = run(Basin(), LESSONS, "more", resume=first.folder, steps=900)
    assert {path: path.read_bytes() for path in first.folder.iterdir()} == before
    assert second.rows == second.model.rows == first.rows + 900
    assert "push button" in second.model.systems[0].actions


def test_another_world_cannot_resume_a_run(run):
    first = run(Basin(), LESSON)
    before = {path: path.read_bytes() for path in first.folder.iterdir()}
    with pytest.raises(qmodel.QModelError, match="other variables"):
        run(Kiln(0), "wait 3", resume=first.folder)
    assert {path: path.read_bytes() for path in first.folder.iterdir()} == before


def test_a_second_run_moves_the_first_recording_aside(run):
    first = (run(Basin(), LESSON).folder / "trace.csv").read_bytes()
    second = run(Basin(), "wait 3")
    assert (second.folder / "trace-1.csv").read_bytes() == first
    assert "trace-1.csv" in second.notes[0]
