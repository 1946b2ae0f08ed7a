"""Calibration by class: a linear correction of several naive Bayes scores (matrix scaling).

One temperature cannot fix a class whose scores are systematically too high, or two classes that
resemble each other. A multinomial logistic regression on leave-one-out scores can. It is linear,
so a calibrated score is still a sum over the features.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import minimize

from spamnb.arrays import Floats, Integers
from spamnb.naive_bayes.probability import compute_log_posterior

# With more classes, a weight for every pair of them is slow to fit and poorly determined.
MAX_MIXED_CLASSES = 40
# The L2 penalty is this over the number of rows, so a small sample changes little.
_PENALTY_SCALE = 20_000
_MIN_PENALTY = 2.0
_MAX_ITERATIONS = 40
_MIN_LOG_PROBABILITY = -40  # Arithmetic on subnormal numbers is slow.


class MatrixScaling(NamedTuple):
    """Maps m scores for each of k classes to a term to add to each class's logit."""

    slopes: Floats  # (m, k): the weight of a class's own scores.
    mixing: Floats  # (m * k, k): the weights of all classes' scores; or empty.
    bias: Floats

    def multiply_scores(self, scores: Floats) -> Floats:
        """Return the correction without the bias, for rows of m * k `scores`."""
        centered = _center_scores(scores, len(self.bias))
        product: Floats = np.einsum("nmk,mk->nk", centered, self.slopes)
        if self.mixing.size:
            product += centered.reshape(-1, self.slopes.size) @ self.mixing
        return product


def fit_matrix_scaling(
    logits: Floats, scores: Floats, class_indices: Integers, sample_weights: Floats
) -> MatrixScaling:
    """Fit the correction to `logits` that minimizes the penalized log loss.

    The second class's score is too high by 1 here, so a score of 0.5 means the first class:

    >>> classes = np.arange(4000) % 2
    >>> margins = 2 * np.random.default_rng(0).normal(2 * classes - 1) + 1
    >>> scores = np.stack([np.zeros(4000), margins], axis=1)
    >>> scaling = fit_matrix_scaling(scores, scores, classes, np.ones(4000))
    >>> row = np.array([[0, 0.5]])
    >>> (row + scaling.multiply_scores(row) + scaling.bias).argmax(axis=1)
    array([0])
    """
    row_count, class_count = logits.shape
    centered = _center_scores(scores, class_count)
    deviations = centered.std(axis=(0, 2))[:, None] + 1e-9
    centered /= deviations
    # With the rows on the last axis and in single precision, an iteration is four times as fast.
    by_variant = np.ascontiguousarray(centered.transpose(1, 2, 0), np.float32)
    inputs, variant_count = by_variant.reshape(-1, row_count), len(deviations)
    offsets = np.ascontiguousarray(logits.T - logits.max(axis=1), np.float32)
    weights, true_classes = sample_weights.astype(np.float32), (class_indices, np.arange(row_count))
    mixing_rows = len(inputs) if class_count <= MAX_MIXED_CLASSES else 0
    penalty = max(_PENALTY_SCALE / row_count, _MIN_PENALTY)
    # A shared slope stands for `class_count` parameters; this keeps the problem well conditioned.
    shared_scale = class_count**-0.5

    def unpack_parameters(parameters: Floats) -> MatrixScaling:
        shared_slopes, table = parameters[:variant_count], parameters[variant_count:]
        table = table.reshape(-1, class_count)
        slopes = table[:variant_count] + shared_scale * shared_slopes[:, None]
        return MatrixScaling(slopes, table[variant_count:-1], table[-1])

    # The slope that all classes share is nearly free.
    penalties = np.full(variant_count + (variant_count + mixing_rows + 1) * class_count, penalty)
    penalties[:variant_count] = shared_scale**2

    def compute_loss(parameters: Floats) -> tuple[float, Floats]:
        slopes, mixing, bias = (part.astype(np.float32) for part in unpack_parameters(parameters))
        terms = np.einsum("mkn,mk->kn", by_variant, slopes) + mixing.T @ inputs[:mixing_rows]
        log_probs = compute_log_posterior((offsets + terms + bias[:, None]).T).T
        residuals = np.exp(np.maximum(log_probs, _MIN_LOG_PROBABILITY))
        residuals[true_classes] -= 1
        residuals *= weights
        slope_gradient = np.vecdot(by_variant, residuals)
        gradients = (
            shared_scale * slope_gradient.sum(axis=1),
            slope_gradient,
            inputs[:mixing_rows] @ residuals.T,
            residuals.sum(axis=1),
        )
        loss = penalties @ parameters**2 / 2 - log_probs[true_classes] @ sample_weights
        return float(loss), np.concatenate(gradients, axis=None) + penalties * parameters

    options = {"maxiter": _MAX_ITERATIONS, "ftol": 1e-5}
    result = minimize(compute_loss, 0 * penalties, jac=True, method="L-BFGS-B", options=options)
    slopes, mixing, bias = unpack_parameters(result.x)
    mixing = mixing / deviations.repeat(class_count)[:mixing_rows, None]
    return MatrixScaling(slopes / deviations, mixing, bias)


def _center_scores(scores: Floats, class_count: int) -> Floats:
    """Return (rows, m, k) scores with mean 0 over the classes: only differences are meaningful."""
    by_variant = scores.reshape(len(scores), scores.shape[1] // class_count, class_count)
    centered: Floats = by_variant - by_variant.mean(axis=2, keepdims=True)
    return centered
