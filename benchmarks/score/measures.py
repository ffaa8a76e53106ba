"""The scores. Found and true labels are arrays with a value for each row.

Those that must first learn what a label means take two pairs (found, true): the training rows, and
the later ones that are scored.
"""

import numpy as np


def combined(labels, rows: int) -> np.ndarray:
    """A number for each combination of several labels. With no label, all rows are alike."""
    codes = np.zeros(rows, int)
    for label in labels:
        own = np.unique(label, return_inverse=True)[1]
        codes = np.unique(codes * rows + own, return_inverse=True)[1]
    return codes


def commonest(found, true) -> dict:
    """Each found label's commonest true class."""
    labels, classes, counts = _contingency(found, true)
    return dict(zip(labels, classes[counts.argmax(1)], strict=True))


def one_to_one(training, later) -> float:
    """The share of later rows that agree, with one found mode for each true one.

    Extra modes count as wrong.
    """
    from scipy.optimize import linear_sum_assignment

    labels, classes, counts = _contingency(*training)
    ours, theirs = linear_sum_assignment(counts, maximize=True)
    return float(_agrees(dict(zip(labels[ours], classes[theirs], strict=True)), *later).mean())


def balanced(training, later) -> float:
    """The mean over true classes of the share of later rows told, each state being read as its
    commonest class in training. Extra states cost nothing, so give their number with it."""
    found, true = later
    agrees = _agrees(commonest(*training), found, true)
    return float(np.mean([agrees[true == one].mean() for one in np.unique(true)]))


def covering(found, true) -> float:
    """Each true segment's best intersection over union with a found one, weighed by its length."""
    *_, shared = _contingency(_segments(found), _segments(true))
    lengths = shared.sum(0)
    union = shared.sum(1, keepdims=True) + lengths - shared
    return float(np.average((shared / union).max(0), weights=lengths))


def ami(found, true) -> float:
    """Adjusted mutual information: 1 for the same partition of the rows, 0 for chance."""
    from sklearn.metrics import adjusted_mutual_info_score

    return float(adjusted_mutual_info_score(true, found))


def simulation_error(played, true) -> float:
    """The mean absolute error, as a share of each variable's range. A column is a variable.

    NaN if a cell was not played.
    """
    return float(np.mean(np.abs(played - true) / np.ptp(true, axis=0)))


def _contingency(found, true):
    """The found labels, the true classes, and the number of rows that each pair shares."""
    (labels, ours), (classes, theirs) = (np.unique(x, return_inverse=True) for x in (found, true))
    counts = np.zeros((len(labels), len(classes)), int)
    np.add.at(counts, (ours, theirs), 1)
    return labels, classes, counts


def _agrees(meanings, found, true):
    agrees = np.zeros(len(true), bool)
    for label, meaning in meanings.items():
        agrees |= (found == label) & (true == meaning)
    return agrees


def _segments(labels):
    return np.cumsum(np.append(False, labels[1:] != labels[:-1]))
