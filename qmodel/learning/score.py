"""The one score: the bits that it takes to describe what happened.

A variable, a state or a hidden value is kept when it saves more bits than it costs.
"""

import math

import numpy as np

from qmodel.arrays import Floats, Ints, changes, examples, joint

CONCENTRATION = 1.0
"""How many observations a prior is worth."""


def log_gamma(values: Floats) -> Floats:
    """Stirling's series, two steps up. Importing scipy for this would double a small run."""
    x = values + 2
    series = (x - 0.5) * np.log(x) - x + 0.5 * math.log(2 * math.pi) + 1 / (12 * x)
    return np.asarray(series - np.log(values * (values + 1)))


def rising(start: Floats | float, counts: Floats) -> Floats:
    """log₂ of start × (start + 1) × …, with `counts` factors: the Dirichlet evidence's part."""
    return (log_gamma(start + counts) - log_gamma(np.asarray(start))) / math.log(2)


def code_length(cells: Floats, lines: Floats, prior: Floats) -> float:
    """The bits for a table of outcomes, given its counts and each line's total.

    Each line's chances are learned as it goes, starting from the cells' `prior` shares.
    """
    return float(rising(CONCENTRATION, lines).sum() - rising(CONCENTRATION * prior, cells).sum())


def refined_length(context: Ints, detail: Ints, outcome: Ints) -> float:
    """The bits for the outcomes given `detail` too, each line starting from its context's."""
    line = joint(context, detail)
    cell, coarse = joint(line, outcome), joint(context, outcome)
    rows = examples(cell)
    prior = np.bincount(coarse)[coarse[rows]] / np.bincount(context)[context[rows]]
    return code_length(np.bincount(cell).astype(float), np.bincount(line).astype(float), prior)


def plain_length(context: Ints, outcome: Ints) -> float:
    """The bits for the outcomes given only their contexts."""
    return refined_length(context, 0 * context, outcome)


def saving(context: Ints, detail: Ints, outcome: Ints) -> float:
    """The bits that knowing `detail` saves."""
    return plain_length(context, outcome) - refined_length(context, detail, outcome)


def entropy(codes: Ints, weights: Ints | Floats | None = None) -> float:
    """The bits in one of the codes, on average."""
    counts = np.bincount(codes, weights)
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log2(shares)).sum())


def conditional_entropy(context: Ints, outcome: Ints) -> float:
    """The bits left in an outcome once its context is known, on average."""
    return entropy(joint(context, outcome)) - entropy(context)


def information(one: Ints, other: Ints) -> float:
    """The bits that either code tells of the other, on average."""
    return entropy(other) - conditional_entropy(one, other)


def overlap(one: Ints, other: Ints) -> float:
    """The share of all that two codes tell, which both tell."""
    return information(one, other) / (entropy(joint(one, other)) or 1)


def reading_price(states: int) -> float:
    """What a machine of this size costs its reader, in bits a row.

    Any true detail pays for itself in a long enough log, so a price that keeps machines
    readable has to grow with the log. It grows with the square of the states, as edges do.
    """
    return (states / 16) ** 2


def excess(count: float, expected: float) -> float:
    """The bits saved by allowing for a count of chance events that is above what was expected."""
    if count <= expected:
        return 0.0
    return count * math.log2(count / max(expected, 1e-9)) - (count - expected) / math.log(2)


def visit_saving(values: Floats, level: Ints) -> float:
    """The bits that each visit saves, if values are given a mean for each level.

    Errors with a memory count for less. The means of blocks, a quarter of a visit long, tell how
    many independent errors they are worth.
    """
    known = np.isfinite(values)
    values, level = values[known], level[: len(known)][known]
    errors = values - (np.bincount(level, values) / np.maximum(np.bincount(level), 1))[level]
    visits = np.count_nonzero(changes(level))
    rows = max(len(values) // (4 * visits), 1)
    means = errors[: len(errors) // rows * rows].reshape(-1, rows).mean(1)
    floor = 1e-9 * values.var() + 1e-300
    independent = len(values) * min((errors.var() + floor) / (rows * means.var() + floor), 1)
    return float(
        independent / visits * math.log2((values.var() + floor) / (errors.var() + floor)) / 2
    )
