"""The yardstick's scores, on cases small enough to work out by hand."""

from types import SimpleNamespace as Fake

import numpy as np
import pandas as pd
import pytest

import qmodel
from benchmarks.score import automata, measures, thresholds
from benchmarks.score.summary import summary
from benchmarks.score.task import Line, Task
from qmodel.perception.space import Condition, Interval


def labels(*texts):
    return [np.array(list(text)) for text in texts]


def test_an_extra_mode_is_wrong_one_to_one_but_not_balanced():
    rows = labels("aaabbccc", "xxxxxyyy")
    assert measures.one_to_one(rows, rows) == 6 / 8
    assert measures.balanced(rows, rows) == 1


def test_a_rare_class_weighs_as_much_as_a_common_one():
    rows = labels("aaaaaaaa", "xxxxxxxy")
    assert measures.balanced(rows, rows) == 1 / 2


@pytest.mark.parametrize("score", [measures.one_to_one, measures.balanced])
def test_labels_get_their_meaning_in_training(score):
    assert score(labels("aabb", "xxyy"), labels("abca", "xxyy")) == 1 / 4


def test_segments_are_covered_and_classes_shared():
    found, true = labels("aabbbbaa", "xxxxyyxx")
    assert measures.covering(found, true) == (4 * 1 / 2 + 2 * 1 / 2 + 2 * 1) / 8
    assert measures.ami(*labels("aabbaa", "yyxxyy")) == pytest.approx(1)
    assert len(set(measures.combined([found, true], 8))) == 3


def test_a_simulation_sees_only_each_episodes_first_rows(monkeypatch):
    log = pd.DataFrame({"episode": np.repeat([0, 1], 15), "x": np.tile(np.arange(15.0), 2)})
    monkeypatch.setattr(qmodel, "simulate", lambda model, start: start.ffill())
    assert automata.simulation_error(None, log, ["x"]) == 3 / 4


def test_a_threshold_is_read_from_the_arrows_that_most_switchings_take():
    def read(arrows, starting):
        transitions = [
            Fake(source=a, target=b, count=count, when=[Condition("room", region)])
            for a, b, count, region in arrows
        ]
        model = Fake(systems=[Fake(name="s", transitions=transitions)])
        return thresholds.threshold(model, {"s": states}, states == "b", "room", starting)

    [states] = labels("aabb" * 10)
    arrows = [("a", "b", 1, Interval(high=5)), ("a", "b", 9, Interval(high=19))]
    arrows += [("b", "peak", 9, Interval(low=22)), ("a", "a", 50, Interval(0, 1))]
    assert (read(arrows, True), read(arrows, False)) == (19, 22)
    assert np.isnan(read(arrows[:1], True))


def test_a_crash_is_a_line_and_a_miss():
    crashed = Task("skab/1", lambda line: 1 / 0).run()
    assert "ZeroDivisionError" in crashed.notes[0]
    means, total = summary([crashed, Line("skab/2", {"covering": 0.8, "AMI": 0.6})])
    assert "0.400, 0.300" in means and "1 crashed" in total
