"""Multinomial naive Bayes: log P(class) + the sum of log P(feature | class) over a document."""

from typing import Any

import numpy as np

from spamnb.arrays import Floats
from spamnb.naive_bayes.counts import DenseCounts
from spamnb.naive_bayes.smoothing import compute_log_likelihood


def compute_feature_log_probs(model: DenseCounts, alpha: float) -> Floats:
    """Return log P(feature | class), with one row per feature and one column per class."""
    vocabulary_size = max(model.vocabulary_size, 1)
    return compute_log_likelihood(model.counts, model.class_totals, alpha, vocabulary_size)


def compute_joint_log_likelihood(matrix: Any, feature_log_probs: Floats, log_prior: Any) -> Floats:
    """Return log P(document, class) for each row of a `CountMatrix`, scipy matrix or array.

    Two occurrences of a word that has probability 1/4 in one class and 3/4 in the other:

    >>> model = DenseCounts(np.array([[0.0, 2.0]]), np.array([2.0, 2.0]), np.ones(2), 2)
    >>> log_probs, log_prior = compute_feature_log_probs(model, alpha=1), np.log([0.5, 0.5])
    >>> (32 * np.exp(compute_joint_log_likelihood(np.array([[2]]), log_probs, log_prior))).round(9)
    array([[1., 9.]])
    """
    joint: Floats = np.asarray(matrix @ feature_log_probs) + log_prior
    return joint
