"""From log-space scores to probabilities and decisions."""

from typing import Any

import numpy as np

from spamnb.arrays import Floats, Integers


def compute_log_posterior(joint: Floats) -> Floats:
    """Bayes' rule in log space: each row of log P(x, class) becomes log P(class | x).

    >>> np.exp(compute_log_posterior(np.array([[-5000.0, -5000.0 - np.log(3)]]))).round(9)
    array([[0.75, 0.25]])
    """
    shifted = joint - joint.max(axis=-1, keepdims=True)
    posterior: Floats = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return posterior


def compute_sigmoid(log_odds: Any) -> Any:
    """The logistic function, which neither overflows nor warns on large `log_odds`."""
    return np.exp(-np.logaddexp(0.0, -log_odds))


def minimize_expected_cost(probabilities: Floats, costs: Floats) -> Integers:
    """Return the best decision for each row; `costs[i, j]` is the cost of deciding j on class i.

    A false positive costs 99 here, so a spam probability of 0.9 is not enough:

    >>> costs = np.array([[0, 99], [1, 0]])
    >>> minimize_expected_cost(np.array([[0.1, 0.9], [0.001, 0.999]]), costs)
    array([0, 1])
    """
    decisions: Integers = np.argmin(probabilities @ costs, axis=-1)
    return decisions
