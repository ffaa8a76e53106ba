"""The visible states of a system: which distinctions are worth a state."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from qmodel.arrays import Bools, Ints, changes, examples, grouped, joint, runs, table
from qmodel.learning.course import Course
from qmodel.learning.delays import credit_delays
from qmodel.learning.score import doubt, entropy, reading_price, saving
from qmodel.learning.seams import PROGRAM, Aspect, Stretches, absorb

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
    waiting: Ints
    """The action whose slow effect is still to come, or 0."""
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
    quantities = [course for course in courses if course.measured]
    price = _program_price if len(discrete) >= PROGRAM else reading_price
    measured = _quantities(sample, mode[:_SAMPLE], quantities, price)
    state = mode
    if measured:
        state, solid = _split(stretches, mode, measured)
        state, own = _join_legs(stretches, state, mode, quantities), own & solid
    lag = max((course.sense.lag for course in measured), default=0)
    delayed, credited, waiting = credit_delays(stretches, state, lag)
    mode = mode[examples(state)][delayed]
    return Visible(stretches, joint(delayed, waiting), own & ~credited, mode, waiting, measured)


def _modes(stretches: Stretches, discrete: Sequence[Course]) -> tuple[Ints, Bools]:
    aspects = [Aspect(course.phase[stretches.start]) for course in discrete]
    labels = joint(0 * stretches.start, *(aspect.values for aspect in aspects))
    return absorb(stretches, labels, aspects, None, SKEW)


def _split(stretches: Stretches, mode: Ints, measured: Sequence[Course]) -> tuple[Ints, Bools]:
    aspects = aspects_of(stretches, mode, measured)
    return absorb(stretches, joint(*(aspect.values for aspect in aspects)), aspects, mode, np.inf)


def aspects_of(stretches: Stretches, mode: Ints, measured: Sequence[Course]) -> list[Aspect]:
    phases = (Aspect(c.phase[stretches.start], c.scale, c.lag) for c in measured)
    return [Aspect(mode), *phases]


def _join_legs(stretches: Stretches, state: Ints, mode: Ints, courses: Sequence[Course]) -> Ints:
    """Make one state of two that are the same motion, before and after a mark that it passes."""
    trends = np.array(
        [
            table(state, c.trend[c.phase[stretches.start]] + 1, stretches.length).argmax(1) - 1
            for c in courses
        ]
    )
    kind = joint(mode[examples(state)], *(trends + 1))
    timed = np.flatnonzero(changes(state) & ~stretches.forced)
    done = np.flatnonzero((stretches.action > 0) & ~stretches.first)

    def acts_differently(one: int, other: int) -> bool:
        tries = done[np.isin(state[done - 1], (one, other))]
        return saving(stretches.action[tries], state[tries - 1], mode[tries]) > 8

    merged = np.arange(len(kind))
    for source, targets in enumerate(grouped(state[timed - 1], state[timed])):
        if len(targets) and trends[:, source].any():
            target = np.bincount(targets).argmax()
            alike = kind[source] == kind[target] and np.mean(targets == target) > 0.7
            if alike and not acts_differently(source, int(target)):
                merged[merged == merged[source]] = merged[target]
    return joint(merged[state])


def _switches(sample: Stretches, discrete: list[Course]) -> list[Course]:
    """The discrete variables, less flashing lamps and those that make too many modes to read."""
    most = MOST_STATES if np.mean(sample.length * (sample.action > 0) == 1) > 0.9 else MOST_MODES

    def size(chosen: list[Course]) -> int:
        return int(_modes(sample, chosen)[0].max()) + 1

    if most == MOST_MODES and len(discrete) > PROGRAM:
        usual = float(np.median([len(course.runs[0]) for course in discrete]))
        discrete = [course for course in discrete if not _flashes(course, usual)]
    while len(discrete) > 1 and (now := size(discrete)) > most:
        fewer = [[other for other in discrete if other is not course] for course in discrete]
        sizes = [size(chosen) for chosen in fewer] if len(discrete) < 40 else []
        if sizes and min(sizes) < now:
            discrete = fewer[int(np.argmin(sizes))]
        else:  # None is to blame alone, so the most restless go.
            calm = sorted(discrete, key=lambda course: len(course.runs[0]))
            discrete = calm[: len(calm) * 3 // 4]
    return discrete


def _flashes(course: Course, usual: float) -> bool:
    """Whether it goes on and off far more than the `usual` number of times, and evenly."""
    starts, lengths = course.runs
    even = np.abs(lengths - np.median(lengths)) <= np.median(lengths) // 5
    switch = len(np.unique(course.phase[starts])) == 2
    return switch and len(starts) > 2.5 * usual and bool(even.mean() > 0.65)


def _program_price(states: int) -> float:
    """A program's states form a chain, so each costs its reader no more than the last."""
    return states / 30 + 10 * (states > MOST_MODES)


def _quantities(
    sample: Stretches, mode: Ints, measured: list[Course], price: Callable[[int], float]
) -> list[Course]:
    """Add quantities, the best first, while they shorten the description of a row."""
    # What is worth knowing of a quantity is which way it moves, or else where it stands.
    phases = [np.where(c.trend, c.trend + 1, c.zone + 3)[c.phase[sample.start]] for c in measured]

    def cost(chosen: list[Course]) -> float:
        state = _split(sample, mode, chosen)[0]
        known = entropy(state, sample.length)
        unexplained = [entropy(joint(state, phase), sample.length) - known for phase in phases]
        # What a reader wants of a machine is to know what comes next.
        moved = np.flatnonzero(changes(state) & ~sample.first)
        before = joint(state[moved - 1], sample.action[moved])
        ahead = doubt(before, state[moved])
        return sum(unexplained) / math.sqrt(len(phases)) + ahead / 3 + price(int(state.max()) + 1)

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
            candidates = [c for c in candidates[1:9] if not c.is_twin_of(chosen[-1])]
    return chosen
