"""Complement naive Bayes (Rennie and others, 2003): weights from the *other* classes' counts."""

import numpy as np

from spamnb.arrays import Floats
from spamnb.naive_bayes.smoothing import compute_log_likelihood


def compute_complement_weights(
    counts: Floats, class_totals: Floats, alpha: Floats | float, vocabulary_size: int
) -> Floats:
    """Return -log P(feature | not class), which takes the role of log P(feature | class).

    Classes lie along the last axis. Every estimate uses most of the data, so a small class is
    estimated as well as a large one. This word is 3 of the 8 words outside the first class:

    >>> counts, totals = np.array([9.0, 1, 2]), np.array([20.0, 4, 4])
    >>> weights = compute_complement_weights(counts, totals, alpha=1, vocabulary_size=2)
    >>> float(np.exp(-weights[0]).round(9))
    0.4
    """
    # A matrix product sums short rows faster than sum() does.
    other_counts = (counts @ np.ones(counts.shape[-1], counts.dtype))[..., None] - counts
    other_totals = class_totals.sum(axis=-1, keepdims=True) - class_totals
    return -compute_log_likelihood(other_counts, other_totals, alpha, vocabulary_size)
