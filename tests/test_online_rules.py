"""Rules learned row by row."""

import doctest
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from benchmarks import generated_logs as logs
from qmodel.errors import QModelError
from qmodel.rules import online
from qmodel.rules.online import OnlineRules
from qmodel.rules.search import find_rules


def fed(learner, trace):
    for row in logs.stream(trace):
        learner.learn_one(*row)
    return learner


def test_the_example_in_its_docstring():
    assert doctest.testmod(online) == (0, 4)


def test_it_equals_batch_learning_while_the_stream_fits_in_memory():
    trace = logs.lamp(0, 7)
    assert fed(OnlineRules(4000), trace).found() == find_rules(trace)


@settings(max_examples=2)
@given(st.integers(0, 10_000))
def test_it_ends_close_to_batch_learning_on_a_third_of_the_memory(seed):
    trace = logs.walk(seed, 30_000)
    found = fed(OnlineRules(10_000), trace).found()
    assert logs.pins(logs.dwells(found, "velocity"), [-320, 0, 320])
    assert logs.walking_topics(found) == {"forward", "back", "friction"}
    batch = find_rules(trace)
    assert logs.likeness(found, structs.replace(batch, rules=batch.rules[:2]), trace) == 1
    assert logs.likeness(found, batch, trace) >= 0.5
    pairs = zip(found.rules, logs.recounted(found, trace), strict=True)
    assert np.mean([abs(ours.probability - whole.probability) for ours, whole in pairs]) < 0.03


def test_each_row_updates_the_figures():
    trace = logs.lamp(0, 1)
    learner = fed(OnlineRules(), trace)
    (before,) = logs.about(learner.found(), "lamp")
    learner.learn_one(len(trace), {"lamp": 0, "other": 0}, ["press"])
    (after,) = logs.about(learner.found(), "lamp")
    assert (before.support, before.probability) == (25, 1)
    assert (after.support, after.probability) == (26, 25 / 26)


def test_a_landmark_that_comes_late_is_learned():
    learner = fed(OnlineRules(), logs.machine(0, (20, 180), 4000))
    assert logs.pins(logs.dwells(learner.found(), "heat"), [20, 180])
    fed(learner, logs.machine(1, (20, 100, 180), 6000))
    assert logs.pins(logs.dwells(learner.found(), "heat"), [20, 100, 180])


def test_memory_is_bounded_and_spread_over_the_whole_stream():
    learner, sizes = OnlineRules(1000), []
    for row in range(1, 20_001):
        learner.learn_one(row, {"id": f"{row:06}", "x": row % 7}, [f"do {row:06}"])
        if row % 2000 == 0:
            sizes.append(len(pickle.dumps(learner)))
    times = learner.remembered().time
    assert max(sizes) < 1.05 * sizes[0]
    assert len(times) == 1000 and np.diff(times, prepend=0).max() < 20_000 / 4


def test_text_gaps_new_variables_and_episodes():
    learner = OnlineRules()
    assert learner.found().rules == []
    learner.learn_one(5, {"door": "shut"})
    learner.learn_one(6, {"door": None, "x": 1.5})
    learner.learn_one(0, {"door": "open", "x": np.inf})
    trace = learner.remembered()
    assert trace.first.tolist() == [True, False, True]
    assert trace.categories == {"door": ("open", "shut")}
    np.testing.assert_equal(trace.variables, {"door": [1, np.nan, 0], "x": [np.nan, 1.5, np.nan]})


def test_bad_rows_are_refused():
    learner = OnlineRules()
    learner.learn_one(0, {"x": 1})
    with pytest.raises(QModelError, match="both numbers and text"):
        learner.learn_one(1, {"x": "one"})
    with pytest.raises(QModelError, match="no time"):
        learner.learn_one(np.nan, {"x": 1})
    with pytest.raises(QModelError, match="at least 1000"):
        OnlineRules(10)
    assert len(learner.remembered()) == 1
