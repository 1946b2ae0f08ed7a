"""Calibration: naive Bayes scores are overconfident, so they are rescaled to log-odds."""

import numpy as np
from numpy.typing import NDArray

from spamnb.arrays import Floats, Integers
from spamnb.naive_bayes.probability import compute_log_posterior, compute_sigmoid


def fit_platt_scaling(
    scores: Floats,
    outcomes: NDArray[np.bool_],
    prior: tuple[float, float] = (1.0, 0.0),
    prior_precision: tuple[float, float] = (1.0, 1.0),
) -> tuple[float, float]:
    """The slope and bias for which slope * score + bias is the log-odds of an outcome.

    Use leave-one-out `scores`. With few of them the result stays near the
    `prior` slope and bias; `prior_precision` is the precision of each.

    >>> scores = np.repeat([-10.0, 10.0], 1000)
    >>> outcomes = np.repeat([True, False, True, False], [100, 900, 900, 100])
    >>> slope, bias = fit_platt_scaling(scores, outcomes)
    >>> float(compute_sigmoid(slope * 10 + bias).round(2))
    0.9
    """
    inputs = np.stack([scores, np.ones(len(scores))])
    signs = np.where(outcomes, 1.0, -1.0)
    prior_mean, precision = np.array(prior), np.array(prior_precision)

    def compute_loss(parameters: Floats) -> float:
        log_loss = np.logaddexp(0, -signs * (parameters @ inputs)).sum()
        return float(log_loss + precision @ (parameters - prior_mean) ** 2 / 2)

    parameters, current_loss = prior_mean, compute_loss(prior_mean)
    for _ in range(50):  # Newton's method, halving any step that overshoots.
        predicted = compute_sigmoid(parameters @ inputs)
        gradient = inputs @ (predicted - outcomes) + precision * (parameters - prior_mean)
        hessian = (inputs * (predicted * (1 - predicted))) @ inputs.T + np.diag(precision)
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < 1e-6:
            break
        while (new_loss := compute_loss(parameters - step)) > current_loss:
            step /= 2
        parameters, current_loss = parameters - step, new_loss
    return float(parameters[0]), float(parameters[1])


def fit_inverse_temperature(
    scores: Floats, class_indices: Integers, sample_weights: Floats | float = 1.0
) -> float:
    """The factor for which softmax(factor * scores) gives the probabilities of many classes.

    This is temperature scaling: the factor is positive, so the likeliest class stays the same.
    Use leave-one-out `scores`. With few rows the factor stays near 1.

    >>> scores = np.tile([10.0, 0.0, 0.0], (1000, 1))
    >>> factor = fit_inverse_temperature(scores, np.repeat([0, 1, 2], [800, 100, 100]))
    >>> np.exp(compute_log_posterior(factor * scores[0])).round(2)
    array([0.8, 0.1, 0.1])
    """
    weighted_scores = scores * np.reshape(sample_weights, (-1, 1))
    true_scores = weighted_scores[np.arange(len(scores)), class_indices].sum()
    low, high = -7.0, 7.0
    for _ in range(30):  # Bisect the log of the factor, under a standard normal prior.
        middle = (low + high) / 2
        factor = np.exp(middle)
        expected_scores = np.vdot(np.exp(compute_log_posterior(factor * scores)), weighted_scores)
        is_too_large = factor * (expected_scores - true_scores) + middle > 0
        low, high = (low, middle) if is_too_large else (middle, high)
    return float(factor)
