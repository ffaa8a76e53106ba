"""The cuts that states must have: those on which the outcome of an action depends."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qmodel.arrays import Floats, Ints, joint
from qmodel.learning.course import Course, follow, hull
from qmodel.learning.score import plain_length, refined_length
from qmodel.learning.states import SKEW
from qmodel.perception.space import Interval, Space
from qmodel.regions.naming import number
from qmodel.trace.trace import Trace

_BITS = 25.0
_MOST_CUTS = 2
_TRIES = 3000


def keep_cuts(trace: Trace, courses: Sequence[Course], action: Ints) -> list[Course]:
    """The courses, each with its zones split where that tells what an action will switch."""
    rows = np.flatnonzero((action > 0) & ~trace.first)[:_TRIES]
    switches = [course.phase for course in courses if not course.measured]
    if not switches or not len(rows):
        return list(courses)
    outcome = joint(*(phase[np.minimum(rows + SKEW, len(trace) - 1)] for phase in switches))
    context = joint(action[rows], *(phase[rows - 1] for phase in switches))
    refined = []
    for course in courses:
        values, cuts = trace.variables[course.name][rows - 1], list[float]()
        known = joint(context, course.phase[rows - 1])
        while course.measured and len(cuts) < _MOST_CUTS:
            if (cut := _best_cut(values, known, outcome)) is None:
                break
            cuts.append(cut)
            known = joint(known, values >= cut)
        if cuts:
            space = course.sense.space
            for cut in cuts:
                space = _split(space, cut, np.nanstd(values) / 100)
            above = [n for n, r in enumerate(space) if isinstance(r, Interval) and r.low in cuts]
            course = follow(
                trace, course.name, replace(course.sense, space=space), True, action > 0, above
            )
        refined.append(course)
    return refined


def _best_cut(values: Floats, known: Ints, outcome: Ints) -> float | None:
    """Among a few cuts, then among those near the best, and so on."""
    plain, levels = plain_length(known, outcome), np.unique(values[values == values])
    cuts = (levels[1:] + levels[:-1]) / 2
    if plain < _BITS or not len(cuts):
        return None
    while True:
        stride = len(cuts) // 12 + 1
        bits = [refined_length(known, values >= cut, outcome) for cut in cuts[::stride]]
        best = int(np.argmin(bits)) * stride
        if min(bits) > 0.8 * plain - _BITS:
            return None
        if stride == 1:
            return float(cuts[best])
        cuts = cuts[max(best - stride, 0) : best + stride + 1]


def _split(space: Space, cut: float, precision: float) -> Space:
    """The space with a cut in it, which belongs upwards."""
    mark = Interval(cut, cut, True, False, number(cut, precision))
    for place, region in enumerate(space):
        if isinstance(region, Interval) and not region.dwell and region.low < cut < region.high:
            return *space[:place], hull(region, mark), hull(mark, region), *space[place + 1 :]
    return space
