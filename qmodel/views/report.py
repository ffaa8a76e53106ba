"""report.html: one file that works offline."""

from collections.abc import Mapping

from qmodel.arrays import Ints
from qmodel.systems.model import Model
from qmodel.trace.trace import Trace
from qmodel.views.graph import sketch_svg
from qmodel.views.sketch import sketches


def report(
    model: Model,
    trace: Trace | None = None,
    states: Mapping[str, Ints] | None = None,
    pictures: Mapping[str, bytes] = {},
) -> str:
    return "<!doctype html>" + "".join(sketch_svg(s, model.time_unit) for s in sketches(model))
