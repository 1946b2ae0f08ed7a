"""Additive (Laplace) smoothing: counts to log-probabilities."""

import numpy as np

from spamnb.arrays import Floats


def compute_log_likelihood(
    count: Floats | float, total: Floats | float, alpha: Floats | float, outcome_count: float
) -> Floats:
    """Return log((count + alpha) / (total + alpha * outcome_count)).

    A word that makes up 2 of a class's 7 words, in a vocabulary of 3:

    >>> float(np.exp(compute_log_likelihood(2, 7, alpha=1, outcome_count=3)).round(9))
    0.3
    """
    return np.asarray(np.log(count + alpha) - np.log(total + alpha * outcome_count))
