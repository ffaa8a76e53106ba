"""The jumps that quantities make at a transition."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from qmodel.arrays import Floats, Ints
from qmodel.model import likelihood
from qmodel.model.flow import Flow, Reset
from qmodel.trace.trace import Trace

SMALLEST = 0.01
"""The share of a value, or of a derivative, that a reset has to change."""
SIGNIFICANT = 4.0
"""Standard errors."""
SIMPLER = 1.5
"""How many times the error of a reset with both a gain and an offset a simpler one may leave."""


def fit_resets(
    trace: Trace, flows_before: Mapping[str, Flow], flows_after: Mapping[str, Flow], rows: Ints
) -> tuple[Reset, ...]:
    """The resets of one transition. `rows` holds the first row after each occasion of it."""
    return tuple(
        reset
        for name, flow in flows_after.items()
        for reset in _resets(trace, name, flows_before.get(name, flow), flow, rows)
    )


def _resets(trace: Trace, name: str, old: Flow, new: Flow, rows: Ints) -> Iterator[Reset]:
    """Extrapolate a polynomial from either side to the last row before, and compare the two."""
    step, values = likelihood.mean_step(trace), trace.variables[name]
    width = max(round(min(old.window, new.window) / step), 1)
    slack = 1 + width // 4  # The rows by which the transition may be misplaced.
    offsets = slack + np.arange(new.order + 1 + width)
    around = np.stack([rows - 1 - offsets[:, None], rows + offsets[:, None]])
    inside = np.clip(around, 0, len(trace) - 1)
    whole = (around == inside) & (trace.episode[inside] == trace.episode[rows])
    readings = values[inside][..., (whole & np.isfinite(values[inside])).all(axis=(0, 1))]
    if not readings.size:
        return
    scales = np.array([[math.factorial(k) / step**k] for k in range(new.order + 2)])
    left, right = (
        scales * np.linalg.pinv(np.vander(side.astype(float), new.order + 2, increasing=True))
        for side in (-offsets, 1 + offsets)
    )
    before, after = left @ readings[0], right @ readings[1]
    white = new.noise * likelihood.gain(0, width, step, new.memory) * math.sqrt(width)
    for k in range(new.order):
        change = after[k] - before[k]
        kink = np.abs(after[k + 1] - before[k + 1]) * (slack + 1) * step
        size = np.abs(before[k]).mean() if k else values[np.isfinite(values)].std()
        noise = white * math.hypot(*left[k], *right[k]) / math.sqrt(len(change))
        systematic = max(abs(np.median(change)), abs(np.median(change * np.sign(before[k]))))
        if systematic > np.median(kink) + SMALLEST * size + SIGNIFICANT * noise:
            yield Reset(name, k, *_line(before[k], after[k]))


def _line(before: Floats, after: Floats) -> tuple[float, float]:
    """The gain and the offset: only one of them, if that fits nearly as well."""
    ratios = after[before != 0] / before[before != 0]
    lines = [(0.0, np.median(after)), (1.0, np.median(after - before))]
    lines += [(np.median(ratios), 0.0)] if len(ratios) else []
    if len(before) > 4 and np.ptp(before) > SMALLEST * np.abs(before).max():
        lines.append(tuple(np.polyfit(before, after, 1)))
    errors = [np.median(np.abs(after - gain * before - offset)) for gain, offset in lines]
    gain, offset = lines[np.argmax(np.array(errors) <= SIMPLER * min(errors))]
    return float(gain), float(offset)
