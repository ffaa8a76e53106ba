"""`when`: what a transition needs of the variables of other systems."""

from collections.abc import Iterator, Sequence

import numpy as np

from qmodel.arrays import Bools, Ints, changes, grouped
from qmodel.learning.course import Course, hull
from qmodel.model.model import Transition
from qmodel.perception.space import Condition, Interval

_BITS = 7.0
_MOST = 400
"""The transitions that are looked at, commonest first."""


def add_needs(
    transitions: Sequence[Transition],
    outside: Sequence[Course],
    state: Ints,
    action: Ints,
    actions: Sequence[str | None],
) -> None:
    """Give each transition the test that nearly always held when it fired, and often did not."""
    if not outside:
        return
    rows = np.flatnonzero(~outside[0].first)
    after = grouped(state[rows - 1], rows, int(state.max()) + 1)
    changed = changes(state)
    for transition in sorted(transitions, key=lambda t: -t.count)[:_MOST]:
        chances = after[int(transition.source)]
        chances = chances[action[chances] == actions.index(transition.action)]
        fired = chances[state[chances] == int(transition.target)]
        # Time may bring the change sooner under a condition, or bring this one and not another.
        rivals = [chances] if transition.action else [chances, chances[changed[chances]]]
        needs = (_need(course, fired, rivals) for course in outside)
        if best := max(filter(None, needs), key=lambda need: need[0], default=None):
            transition.when = (best[1],)


def _need(course: Course, fired: Ints, rivals: list[Ints]) -> tuple[float, Condition] | None:
    def shares(rows: Ints) -> Ints:
        return np.bincount(course.zone[course.phase[rows]], minlength=len(course.zones))

    # A noisy cause may be seen only after its effect, though not every time: that is an effect.
    later = np.minimum(fired + course.sense.lag * bool(course.sense.margin), len(course.phase) - 1)
    firing, soon, others = (
        shares(fired),
        shares(later),
        [shares(rows) / len(rows) for rows in rivals],
    )
    best = None
    for zones, condition in _tests(course):
        held, usual = firing[zones].sum(), max(min(other[zones].sum() for other in others), 1e-3)
        if held >= 0.3 * len(fired):
            held = max(held, soon[zones].sum())
        if held >= 0.85 * len(fired) and usual < 0.8:
            bits = float(held * np.log2(held / len(fired) / usual)) - 2 * (len(fired) - held)
            # A bound on one side is the likelier law, where the evidence cannot tell.
            bits *= 1.25 if zones[0] or zones[-1] else 1
            if bits > (best[0] if best else _BITS):
                best = bits, condition
    return best


def _tests(course: Course) -> Iterator[tuple[Bools, Condition]]:
    """Each zone, and for a quantity all the zones up to it, and all from it on."""
    places, lowest, highest = np.arange(len(course.zones)), course.zones[0], course.zones[-1]
    for place, zone in enumerate(course.zones):
        yield places == place, Condition(course.name, zone)
        if course.measured and isinstance(zone, Interval):
            assert isinstance(lowest, Interval) and isinstance(highest, Interval)
            yield places >= place, Condition(course.name, hull(zone, highest))
            yield places <= place, Condition(course.name, hull(lowest, zone))
