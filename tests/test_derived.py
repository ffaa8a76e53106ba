"""Variables that a user defines."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.generated_logs import log
from qmodel.errors import QModelError
from qmodel.trace.derived import definitions, derive, evaluate, quote, sources

NAN = np.nan
TRACE = replace(
    log(0.5, **{"ball.x": [0, 3, 6, 6], "y": [0, 4, 8, NAN], "flow rate": [1, 2, 4, 0]}),
    first=np.array([True, False, False, True]),
)


@pytest.mark.parametrize(
    ("definition", "values"),
    [
        ("ball.x - 2*y", [0, -5, -10, NAN]),
        ("length(ball.x, y)", [0, 5, 10, NAN]),
        ("abs(-ball.x)", [0, 3, 6, 6]),
        ("rate(ball.x)", [NAN, 6, 6, NAN]),
        ('rate("flow rate", 2)', [NAN, NAN, 3, NAN]),
        ("rate(y, 9)", [NAN] * 4),
        ("became(ball.x, 6)", [0, 0, 1, 0]),
        ('became("flow rate", 0)', [0] * 4),
        (f"4 / {quote('flow rate')}", [4, 2, 1, NAN]),
    ],
)
def test_a_definition_is_computed_row_by_row_within_episodes(definition, values):
    np.testing.assert_equal(evaluate(TRACE, definition), values)


def test_a_variable_may_use_an_earlier_one():
    trace = derive(TRACE, definitions(["far=length(ball.x, y)", " speed = rate(far)"]))
    np.testing.assert_equal(trace.variables["speed"], [NAN, 10, 10, NAN])
    assert sources(trace, "speed") == {"ball.x", "y"}


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["gap"], "defines no variable"),
        (["a=y", "a=-y"], "twice"),
        (["y=ball.x"], "taken"),
        (["a=z"], "no numeric variable 'z'"),
        (["a=y +"], "Cannot read"),
        (["a=print(y)"], "Cannot compute"),
        (["a=rate(y, 0)"], "Cannot compute"),
        (["a=" + "y+" * 600 + "y"], "characters long"),
    ],
)
def test_a_bad_definition_is_refused_with_its_cause(texts, cause):
    with pytest.raises(QModelError, match=cause):
        derive(TRACE, definitions(texts))
