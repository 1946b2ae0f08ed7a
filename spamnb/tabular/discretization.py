"""Supervised discretization by minimum description length (Fayyad and Irani, 1993)."""

import numpy as np
from scipy.special import xlogy

from spamnb.arrays import Floats, Integers

# With one class, no split reduces the entropy, so the bins are quantiles.
SINGLE_CLASS_BIN_COUNT = 10
# In a table of repeated rows every split passes the criterion. More classes than this raise it.
MAX_SPLIT_COUNT = 63


def find_split_points(counts: Floats) -> Integers:
    """Return the index at which each bin but the first starts.

    `counts` has one row per class and one column per sorted value. Split where the entropy of the
    labels falls most, and recurse while a split saves more than its description costs.

    >>> find_split_points(np.array([[9.0, 8, 0, 0, 7], [0, 0, 9, 9, 0]]))
    array([2, 4])
    """
    if len(counts) == 1:
        return find_quantile_starts(counts[0], SINGLE_CLASS_BIN_COUNT)[1:]
    split_points: list[int] = []
    intervals = [(0, counts.shape[1])]
    while intervals and len(split_points) < max(MAX_SPLIT_COUNT, len(counts)):
        start, end = intervals.pop(0)
        if offset := _find_best_split(counts[:, start:end]):
            split_points.append(start + offset)
            intervals += [(start, start + offset), (start + offset, end)]
    return np.array(sorted(split_points), np.intp)


def find_quantile_starts(weights: Floats, group_count: int) -> Integers:
    """Return the starts of groups of about equal weight. A value at a quantile is its own group."""
    if len(weights) <= group_count:
        return np.arange(len(weights))
    cumulative = weights.cumsum()
    quantiles = np.searchsorted(cumulative, np.arange(group_count) * cumulative[-1] / group_count)
    return np.union1d(quantiles, quantiles[quantiles + 1 < len(weights)] + 1)


def compute_total_entropy(counts: Floats) -> Floats:
    """Return the entropy of the labels in each column of `counts`, times its weight, in nats."""
    totals = counts.sum(axis=0)
    entropy: Floats = xlogy(totals, totals) - xlogy(counts, counts).sum(axis=0)
    return entropy


def _find_best_split(counts: Floats) -> int:
    """Return the index of the best split, or 0 if none passes the MDL criterion."""
    if counts.shape[1] < 2:
        return 0
    class_totals = counts.sum(axis=1)
    left = counts.cumsum(axis=1)[:, :-1]
    right = counts[:, ::-1].cumsum(axis=1)[:, -2::-1]
    entropies = compute_total_entropy(left) + compute_total_entropy(right)
    index = int(entropies.argmin())
    mdl_penalty = np.log(counts.shape[1] - 1) + np.count_nonzero(class_totals) * np.log(3)
    for part, sign in ((class_totals, -1), (left[:, index], 1), (right[:, index], 1)):
        mdl_penalty += sign * np.count_nonzero(part) * compute_total_entropy(part) / part.sum()
    return index + 1 if compute_total_entropy(class_totals) - entropies[index] > mdl_penalty else 0
