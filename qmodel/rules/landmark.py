"""The landmark method: regions lie at and between the values that tell something of others."""

from bisect import insort
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from qmodel.arrays import Floats, Ints
from qmodel.perception.space import Condition, Interval, Space, locate
from qmodel.regions.compressible import CompressibleDistribution
from qmodel.regions.naming import cover, point
from qmodel.rules.counting import count, holds, within
from qmodel.rules.published import PUBLISHED, Parameters
from qmodel.rules.published_search import Choice, Known, category_space, ranked, specialise
from qmodel.rules.related import Cause, changed, related
from qmodel.rules.rule import Rule, RuleSet
from qmodel.trace.trace import Trace

_LEAST_CHANGE = 0.001
"""As published, smaller changes do not count towards a variable's mean change."""


def landmark_rules(trace: Trace, parameters: Parameters = PUBLISHED) -> RuleSet:
    """Each variable's landmarks and the intervals between, and the rules that predict them."""
    causes = related(trace, parameters)
    landmarks = {name: [0.0] for name in trace.variables if name not in trace.categories}

    def space(name: str) -> Space:
        if name in landmarks:
            return cover(map(point, landmarks[name]))
        return category_space(trace, name, trace.variables[name], parameters.entries)

    @cache
    def cuts(name: str) -> Floats:
        distribution = CompressibleDistribution(parameters.entries)
        distribution.extend(trace.variables[name])
        return np.unique([(region.low, region.high) for region, _ in distribution.entries])

    _add_landmarks(trace, landmarks, space, causes, parameters)
    spaces = {name: space(name) for name in trace.variables}
    choice = cache(lambda name: Choice.of(trace, name, spaces[name]))
    rules = []
    for rule in specialise(trace, spaces, causes, lambda name, _: choice(name), parameters):
        for place, name in enumerate(test.variable for test in rule.conditions):
            if name in landmarks and (found := _narrow(trace, rule, place, cuts, parameters)):
                rule, cut = found
                if cut not in landmarks[name]:
                    insort(landmarks[name], cut)
        rules.append(rule)
    # Narrowing may have turned two rules into one.
    rules = list(filter(Known().admit, sorted(rules, key=lambda rule: len(rule.conditions))))
    return RuleSet(spaces={name: space(name) for name in trace.variables}, rules=ranked(rules))


class _Bins:
    """A variable in bins of twice its mean change, from its least value up."""

    def __init__(self, values: Floats, mean_change: float) -> None:
        self.mean_change = mean_change
        self.known = np.isfinite(values)
        least, width = values[self.known].min(), 2 * mean_change
        occupied, self.place = np.unique((values[self.known] - least) // width, return_inverse=True)
        self.ends = least + width * np.column_stack([occupied, occupied + 1])
        self.share = np.bincount(self.place) / len(self.place)

    def telling(self, region: Ints, parameters: Parameters) -> Iterator[float]:
        """For each region of another variable, the ends of the bin that it most favours."""
        region = region[self.known]
        for each in np.flatnonzero(np.bincount(region + 1)[1:] >= parameters.support):
            places = self.place[region == each]
            gain = np.bincount(places, minlength=len(self.share)) / len(places) - self.share
            if gain.max() > parameters.landmark_gain:
                yield from self.ends[gain.argmax()].tolist()


def _add_landmarks(
    trace: Trace,
    landmarks: Mapping[str, list[float]],
    space: Callable[[str], Space],
    causes: Mapping[str, Sequence[Cause]],
    parameters: Parameters,
) -> None:
    """Add landmarks until there is none to add, or a variable has its most regions."""

    @cache
    def binned(name: str) -> _Bins | None:
        steps = np.abs(np.diff(trace.variables[name]))[changed(trace, name)[1:]]
        steps = steps[steps > _LEAST_CHANGE]
        return _Bins(trace.variables[name], float(steps.mean())) if len(steps) else None

    # Only a variable with a new region can lead to a new landmark.
    pending = list(trace.variables)
    while pending:
        name = pending.pop(0)
        numeric = [cause for cause in causes[name] if isinstance(cause, str) and cause in landmarks]
        if not numeric:
            continue
        region = locate(space(name), trace.variables[name], trace.categories.get(name, ()))
        for cause in numeric:
            marks = landmarks[cause]
            if 2 * len(marks) + 3 > parameters.entries or not (bins := binned(cause)):
                continue
            for end in bins.telling(region, parameters):
                apart = min(abs(end - mark) for mark in marks) >= bins.mean_change
                if apart and 2 * len(marks) + 3 <= parameters.entries:
                    insort(marks, end)
                    pending += [] if cause in pending else [cause]


def _narrow(
    trace: Trace, rule: Rule, place: int, cuts: Callable[[str], Floats], parameters: Parameters
) -> tuple[Rule, float] | None:
    """The rule with the better half of one of its tests, and the cut, if that is worth it."""
    name, region = rule.conditions[place].variable, rule.conditions[place].region
    assert isinstance(region, Interval)
    least = parameters.narrowing_gain * max(1, len(trace) / (2 * rule.support))
    entropy = _entropy(np.array(rule.probability))
    if region.low == region.high or entropy <= least:
        return None
    rows = holds(trace, rule.conditions)
    values, ends = trace.variables[name][rows], cuts(name)
    success = within(trace, holds(trace, [rule.outcome]), rule.deadline)[rows]
    # Slot 2i lies below ends[i] and slot 2i + 1 on it, so an end may go to either half.
    slot = np.searchsorted(ends, values, "left") + np.searchsorted(ends, values, "right")
    below = np.cumsum([np.bincount(slot, by, 2 * len(ends) + 1) for by in (None, success)], axis=1)
    sizes, successes = np.stack([below, below[:, -1:] - below], axis=1)
    probability = successes / np.maximum(sizes, 1)
    gain = entropy - (sizes * _entropy(probability)).sum(axis=0) / rule.support
    best = int(gain.argmax())
    half = int(probability[:, best].argmax())
    raised = probability[half, best] - rule.probability > parameters.gain
    if gain[best] <= least or not raised or sizes[half, best] < parameters.support:
        return None
    cut, closed_below = float(ends[best // 2]), bool(best % 2)
    if half:
        region = replace(region, low=cut, low_closed=not closed_below, name="")
    else:
        region = replace(region, high=cut, high_closed=closed_below, name="")
    conditions = list(rule.conditions)
    conditions[place] = Condition(name, region)
    return count(trace, conditions, rule.outcome, rule.deadline), cut


def _entropy(probability: Floats) -> Floats:
    """Of a rule's success, in bits."""
    both = np.stack([probability, 1 - probability])
    return np.asarray(-(both * np.log2(np.where(both > 0, both, 1))).sum(axis=0))
