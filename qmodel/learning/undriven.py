"""The systems among variables that no switch or action is seen to drive."""

from collections.abc import Sequence

import numpy as np

from qmodel.arrays import Ints, in_order_of_appearance, joint
from qmodel.learning.flows import fit_flows
from qmodel.learning.grouping import Group
from qmodel.learning.modes import find_modes
from qmodel.learning.score import entropy, information, overlap, visit_saving
from qmodel.learning.signals import Signal, as_levels
from qmodel.model.likelihood import costs, decode
from qmodel.model.model import Mode
from qmodel.regions.artefacts import without_spikes
from qmodel.regions.levels import level_edges
from qmodel.regions.motion import SIGMAS, Motion
from qmodel.regions.noise import FEW
from qmodel.trace.trace import Trace

_VISIT_BITS = 4.0, 32.0
"""What a visit to a lone quantity's level must save: half of what the best quantity's do, but
within these bounds. A slow drift, cut into steps, saves up to about 25."""
_SETTING_BITS = 10.0
"""What it takes to say when a visit begins, and to which level."""
_AT_REST = 0.8
"""The share of its time that a quantity must spend at landmarks, for those to be its modes."""
_TOGETHER = 0.5
"""The overlap past which two variables go through the same modes."""
_ROWS = 100_000
"""The rows on which a variable is judged."""


def lawful(trace: Trace, signals: Sequence[Signal]) -> list[Group]:
    """The groups of quantities that follow equations, with the modes that those give."""
    named = {signal.name: signal for signal in signals}
    found = find_modes(trace, {signal.name: signal.trend[signal.phase] for signal in signals})
    return [Group([named[name] for name in names], mode=mode) for names, mode in found]


def stepped(trace: Trace, signals: Sequence[Signal], strict: bool) -> list[Group]:
    """The quantities that keep one level, or one spread, and then another.

    Beside other systems the test is `strict`. Without any, the best is better than none.
    """
    bits: dict[Group, float] = {}
    for signal in signals:
        if not signal.phase.any() and not signal.travels:
            bits |= _by_spread(trace, signal)
        elif signal.rests[signal.phase].mean() > _AT_REST or not signal.travels:
            levels = as_levels(trace, signal)
            bits[Group([levels])] = visit_saving(signal.values[:_ROWS], levels.phase)
    least = np.clip(np.inf if strict else max(bits.values(), default=0) / 2, *_VISIT_BITS)
    groups: list[Group] = []
    for group in sorted((g for g in bits if bits[g] >= least), key=bits.__getitem__, reverse=True):
        # A change that shows in several sensors is one change.
        same = (other for other in groups if overlap(_modes(other), _modes(group)) > _TOGETHER)
        if home := next(same, None):
            home.signals += group.signals
        else:
            groups.append(group)
    return groups


def swings(signal: Signal) -> bool:
    """Whether it rises and falls again and again, each time by far more than its noise."""
    starts, lengths = signal.runs
    legs = signal.trend[signal.phase[starts]] != 0
    if not signal.motion or np.count_nonzero(legs) < FEW:
        return False
    ends = signal.motion.segments.at(np.stack([starts, starts + lengths - 1])[:, legs])
    return bool(np.median(np.abs(ends[1] - ends[0])) > 2 * SIGMAS * signal.motion.noise)


def keeps_levels(signal: Signal) -> bool:
    """Whether a quantity's levels describe it well enough to be the settings of a machine."""
    return not signal.travels and visit_saving(signal.values[:_ROWS], signal.phase) > _SETTING_BITS


def persists(switch: Signal) -> bool:
    """Whether each value tells of the next, which a coin's does not."""
    phase = switch.phase[:_ROWS]
    return information(phase[:-1], phase[1:]) > entropy(phase) / 4


def _modes(group: Group) -> Ints:
    return (group.signals[0].phase if group.mode is None else group.mode)[:_ROWS]


def _by_spread(trace: Trace, signal: Signal) -> dict[Group, float]:
    """The modes of noise about one level: the levels of the size of its steps."""
    steps = np.abs(np.diff(without_spikes(signal.values[:_ROWS])))
    if len(steps) < 2 or not np.ptp(steps):
        return {}
    # The logarithm gives noise of any spread the same scatter. A floor keeps 0 finite.
    sizes = np.log(np.append(steps[0], steps) + steps.mean() / 10)
    motion = Motion.of(sizes, trace.first[: len(sizes)])
    means = motion.segments.each_row(motion.segments.mean)
    level = np.searchsorted(level_edges(means, motion.noise / 4 + motion.resolution / 8), means)
    # Noise differs a little in spread for many a reason, so its modes get no benefit of the doubt.
    if not level.any() or (bits := visit_saving(sizes, level)) < _VISIT_BITS[1]:
        return {}
    flows = fit_flows(trace.rows(0, len(sizes)), (), [signal.name], (), joint(level))
    modes = [Mode(id="", flows=each) for each in flows]
    mode = in_order_of_appearance(decode(costs(trace, modes), trace.first))
    return {Group([signal], mode=mode): bits}
