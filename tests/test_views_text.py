"""The wording, the terminal's text, and the rows behind a rule."""

import csv
import math
import unicodedata

import numpy as np
import pytest

from benchmarks.drawing import random_model
from qmodel.errors import QModelError
from qmodel.files import write_table
from qmodel.model import words
from qmodel.perception.space import Categories, Condition, Interval
from qmodel.regions.naming import band
from qmodel.rules.counting import count
from qmodel.rules.rule import Rule, RuleSet
from qmodel.trace.derived import derive
from qmodel.trace.trace import Trace
from qmodel.views.rows import rule_rows
from qmodel.views.text import model_text, printable, rules_text
from tests.example_model import HOSTILE, example


@pytest.mark.parametrize(
    ("region", "text"),
    [
        (Interval(0, 320), "0 < x < 320"),
        (Interval(0, 16.799999999999997, True, True), "0 <= x <= 16.8"),
        (Interval(high=0), "x < 0"),
        (Interval(0.001, low_closed=True), "x >= 0.001"),
        (Interval.point(-320), "x = -320"),
        (Interval(5e9, 5e9 + 0.25), "5000000000 < x < 5000000000.25"),
        (Interval(high=-0.0929778137), "x < -0.09298"),
        (Interval(low=1000.000321234), "x > 1000.0003212"),
        (band(56.5, 60, 58), "x is about 58"),
        (Categories(("ajar", "open")), "x is ajar or open"),
    ],
)
def test_conditions(region, text):
    assert words.condition_text(Condition("x", region)) == text


def test_durations_take_a_fitting_unit():
    texts = [words.duration_text(value, "s") for value in (0.0170001, 90, 600, 9000, 259_200)]
    assert texts == ["0.017 s", "90 s", "10 min", "2.5 h", "3 days"]
    assert [words.duration_text(n, "steps") for n in (1, 9000)] == ["1 step", "9,000 steps"]


def test_only_certainty_reads_as_certain():
    texts = [words.percent(share) for share in (0, 1e-5, 0.004, 0.5, 0.996, 0.99999, 1)]
    assert texts == ["0%", "<0.1%", "0.4%", "50%", "99.6%", ">99.9%", "100%"]


def test_a_rule_is_a_sentence():
    tests = Condition("key", Interval.point(0)), Condition("velocity", Interval(0, 320))
    rule = Rule(tests, Condition("acceleration", Interval(high=0)), 0.1, 1.0, 412, 0.2)
    assert words.rule_text(rule) == (
        "key = 0 and 0 < velocity < 320, then acceleration < 0 within 0.1 s (100% of 412 rows)"
    )


def test_a_deadline_in_steps_is_the_longest_wait_that_counts():
    texts = [words.deadline_text(deadline, "steps") for deadline in (0, 1, 1.5, 3, 3.5)]
    assert texts == ["at once", "at once", "within 1 step", "within 2 steps", "within 3 steps"]


def test_rules_are_numbered_under_their_regions():
    model = example()[0]
    model.derived = {"gap": "a - b"}
    text = rules_text(model)
    assert "(-inf, 0) | 0 | (0, 9.5) | about 10 [9.5, 10.5] | (10.5, inf)" in text
    assert "= a - b" in text
    assert (
        "3. lamp is dark, then lamp is lit within 2.05 s (80% of 100 rows), base rate 90%" in text
    )
    assert rules_text(RuleSet(spaces={}, rules=[])) == "No rule was found."


def test_a_model_tells_all_that_it_knows():
    text = model_text(example()[0])
    for phrase in [
        "tank (5 states, 8 transitions)",
        "sink, while door = 0",
        "toggled by pull plug (2 values)",
        "0 < water.level < 9.5, rising",
        "time passes -> s2 full  [seen 5 times, 83%, after 1 s]",
        "kick tap, when lamp is lit -> s1 filling",
        "open tap -> s1 filling  [seen once]",
        "no effect: stare",
        "s4  brimming  [inferred, never seen]",
        "tank: outflow",
        "water.level -10/s",
    ]:
        assert phrase in text


def test_a_large_machine_is_cut_to_its_commonest_states():
    model = random_model(1, 200, 25)
    text = model_text(model)
    ranked = sorted(model.systems[0].states, key=lambda state: state.rows)
    assert "The 20 commonest of 200 states" in text
    assert f"\n  {ranked[-1].id} " in text and f"\n  {ranked[0].id} " not in text
    assert text.count("\n") < 300


@pytest.mark.parametrize("hostile", HOSTILE)
def test_no_control_character_reaches_the_terminal(hostile):
    model = example(hostile)[0]
    text = model_text(model) + rules_text(model) + printable(hostile)
    assert {c for c in text if unicodedata.category(c) in ("Cc", "Cf")} == {"\n"}
    assert rules_text(model).count("\n") < 15 and words.one_line(hostile) in text


def test_the_rows_of_a_rule_recount_it():
    model, trace, _ = example()
    for index, rule in enumerate(model.rules):
        rows = rule_rows(trace, model, index)
        held = rows["result"] == "held"
        assert (len(held), held.mean()) == (rule.support, rule.probability)
        assert (held == (rows["wait"] < rule.deadline)).all()
    assert rows["row"][0] == 1 and set(rows["lamp"]) == {"dark"}
    assert set(rule_rows(trace, model, 0)["action"]) == {"open tap"}
    with pytest.raises(QModelError, match=r"no rule 4\. Choose from 1 to 3"):
        rule_rows(trace, model, 3)


def test_rows_keep_derived_variables_and_those_named_like_a_column():
    values = {"row": np.array([5, 6, math.nan, 8.0])}
    trace, derived = Trace(np.arange(4.0), values, np.arange(4) == 0), {"twice": "2 * row"}
    big = Condition("twice", Interval(low=15))
    rule = count(derive(trace, derived), [Condition("row", Interval(low=5))], big, 0)
    rows = rule_rows(trace, RuleSet(spaces={}, rules=[rule], derived=derived), 0)
    assert [list(rows[name]) for name in ("row", "row_", "twice")] == [[2, 4], [6, 8], [12, 16]]
    assert list(rows["result"]) == ["failed", "held"]


def test_a_spreadsheet_runs_nothing_in_the_rows(tmp_path):
    model, trace, _ = example("=1+1")
    write_table(tmp_path / "rows.csv", rule_rows(trace, model, 2))
    header, first, *_ = csv.reader((tmp_path / "rows.csv").read_text().splitlines())
    assert (header[-1], first[-1]) == ("'=1+1l", "'=1+1d")
