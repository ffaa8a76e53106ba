"""The visible states of a system: which distinctions are worth a state."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qmodel.arrays import Bools, Ints, joint, runs
from qmodel.systems.course import Course
from qmodel.systems.score import entropy, reading_price
from qmodel.systems.seams import Aspect, Stretches, absorb

SKEW = 2
"""The rows by which signals that change together may be apart in a log."""
MOST_MODES = 28
MOST_STATES = 500
"""For a machine that takes an input in every row, where each combination is plainly a state."""
_SAMPLE = 12_000


@dataclass(frozen=True)
class Visible:
    stretches: Stretches
    state: Ints
    own: Bools
    """Whether a stretch shows its state's own values, and is not a seam that was given to it."""
    mode: Ints
    """The combination of the discrete variables."""
    measured: list[Course]
    """The quantities whose phases tell states apart. The others only describe them."""


def find_states(courses: Sequence[Course], action: Ints) -> Visible:
    """Combine the discrete variables into modes, then split those by the quantities that pay."""
    first = courses[0].first
    begins = first | (action > 0)
    for course in courses:
        begins[course.runs[0]] = True
    start, length = runs(begins)
    stretches = Stretches(start, length, first[start], action[start])
    sample = stretches.head(_SAMPLE)

    discrete = _switches(sample, [course for course in courses if not course.measured])
    mode, own = _modes(stretches, discrete)
    measured = _quantities(sample, mode[:_SAMPLE], [c for c in courses if c.measured])
    if not measured:
        return Visible(stretches, mode, own, mode, [])
    state, solid = _split(stretches, mode, measured)
    return Visible(stretches, state, own & solid, mode, measured)


def _modes(stretches: Stretches, discrete: Sequence[Course]) -> tuple[Ints, Bools]:
    aspects = [Aspect(course.phase[stretches.start]) for course in discrete]
    return absorb(stretches, aspects or [Aspect(0 * stretches.start)], None, SKEW)


def _split(stretches: Stretches, mode: Ints, measured: Sequence[Course]) -> tuple[Ints, Bools]:
    phases = [Aspect(course.phase[stretches.start], course.scale) for course in measured]
    return absorb(stretches, [Aspect(mode), *phases], mode, np.inf)


def _switches(sample: Stretches, discrete: list[Course]) -> list[Course]:
    """The discrete variables, less those that multiply the modes past what can be read."""
    most = MOST_STATES if np.mean(sample.length * (sample.action > 0) == 1) > 0.9 else MOST_MODES

    def size(chosen: list[Course]) -> int:
        return int(_modes(sample, chosen)[0].max()) + 1

    while len(discrete) > 1 and (now := size(discrete)) > most:
        fewer = [[other for other in discrete if other is not course] for course in discrete]
        sizes = [size(chosen) for chosen in fewer]
        if min(sizes) < now and len(discrete) < 40:
            discrete = fewer[int(np.argmin(sizes))]
        else:  # None is to blame alone, so the most restless go.
            calm = sorted(discrete, key=lambda course: len(course.runs[0]))
            discrete = calm[: len(calm) * 3 // 4]
    return discrete


def _quantities(sample: Stretches, mode: Ints, measured: list[Course]) -> list[Course]:
    """Add quantities, the best first, while they shorten the description of a row."""
    phases = [course.phase[sample.start] for course in measured]

    def cost(chosen: list[Course]) -> float:
        state = _split(sample, mode, chosen)[0]
        known = entropy(state, sample.length)
        unexplained = [entropy(joint(state, phase), sample.length) - known for phase in phases]
        before = joint(np.roll(state, 1), sample.action)
        moves = (entropy(joint(before, state)) - entropy(before)) / sample.length.mean()
        return sum(unexplained) + moves + reading_price(int(state.max()) + 1)

    chosen: list[Course] = []
    least, candidates = cost([]) if measured else 0.0, measured
    while candidates:
        costs = {course: cost([*chosen, course]) for course in candidates}
        candidates = sorted(
            (c for c in candidates if costs[c] < least - 0.02), key=costs.__getitem__
        )
        if candidates:
            least = costs[candidates[0]]
            chosen.append(candidates[0])
            candidates = candidates[1:9]
    return chosen
