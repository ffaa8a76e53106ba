"""LearnQModel as published."""

import qmodel
from qmodel.learning.plain import LearnQModel
from qmodel.perception.triples import Triple
from tests.simulated import Scullery, log_of, play


def snapshot(lamp=0, door=0, lock=0, bird=0):
    regions = {"lamp.on": lamp, "door.open": door, "door.lock": lock, "bird.song": bird}
    return {name: Triple(region, 0, 0) for name, region in regions.items()}


def test_the_context_grows_by_whole_objects_and_only_at_an_action():
    learner = LearnQModel()
    learner.see(snapshot(), None, True)
    learner.see(snapshot(bird=1), None, False)
    assert learner.context == []
    learner.see(snapshot(lamp=1, bird=1), "push lamp", False)
    learner.see(snapshot(lamp=1), None, False)
    assert learner.context == ["lamp.on"] and len(learner.states) == 2
    learner.see(snapshot(lamp=1, door=1), "push door", False)
    learner.see(snapshot(lamp=1, door=1, lock=1), None, False)
    assert learner.context == ["lamp.on", "door.open", "door.lock"]
    assert learner.transitions == {(0, "push lamp", 1), (1, "push door", 2), (2, None, 3)}


def test_earlier_states_do_not_know_what_joined_later_and_a_single_sighting_is_flagged():
    done = ["", "", *["push lamp", "", ""] * 6, "push door", "", ""]
    log = {
        "lamp.on": [done[: row + 1].count("push lamp") % 2 for row in range(len(done))],
        "door.open": [int(row >= 20) for row in range(len(done))],
        "action": done,
    }
    (system,) = qmodel.learn(log, plain=True).systems
    assert system.context.objects == ("lamp", "door")
    known = [[value is not None for value in state.values.values()] for state in system.states]
    assert known == [[False, False], *[[True, False]] * 4, *[[True, True]] * 2]
    counts = {(t.action, t.count, t.anomaly) for t in system.transitions}
    assert {("push lamp", 3, False), (None, 3, False), ("push door", 1, True)} <= counts


def test_it_tangles_what_the_default_keeps_apart():
    log = log_of(play(Scullery(), 3000))
    (tangle,) = qmodel.learn(log, plain=True).systems
    apart = qmodel.learn(log).systems
    assert not tangle.hidden and not any(state.inferred for state in tangle.states)
    assert len(apart) > 1 and len(tangle.states) > 3 * sum(len(s.states) for s in apart)
