"""The spam model's score: multinomial naive Bayes log-odds, normalized by message length."""

from dataclasses import replace
from typing import Any

import numpy as np

from spamnb.arrays import Floats, Integers
from spamnb.features.matrix import CountMatrix
from spamnb.models.view import Settings
from spamnb.naive_bayes.counts import DenseCounts
from spamnb.naive_bayes.multinomial import compute_feature_log_probs

LABELS = ("ham", "spam")
HAM, SPAM = range(2)  # Class indices.
DEFAULT_ALPHA = 0.05

# A message's features are far from independent, so twice as many are not twice the evidence.
_LENGTH_EXPONENT = 0.75
LENGTH_OFFSET = 30


def compute_log_ratios(model: DenseCounts, alpha: float) -> Floats:
    """Return log P(feature | spam) - log P(feature | ham), or 0 for a feature never counted."""
    log_probs = compute_feature_log_probs(model, alpha)
    is_known = model.counts[:, HAM] + model.counts[:, SPAM] > 0
    log_ratios: Floats = (log_probs[:, SPAM] - log_probs[:, HAM]) * is_known
    return log_ratios


def compute_prior_log_odds(class_weights: Floats) -> Any:
    """Return log P(spam) - log P(ham), smoothed only while a label has no weight."""
    log_weights = np.log(class_weights + (class_weights.min(axis=-1, keepdims=True) <= 0))
    return log_weights[..., SPAM] - log_weights[..., HAM]


def compute_length_norm(feature_count: Any, settings: Settings) -> Any:
    """Return the factor on the log-odds of a message with `feature_count` distinct features."""
    return (feature_count + LENGTH_OFFSET) ** (0.0 if settings.textbook else -_LENGTH_EXPONENT)


def convert_for_learning(model: DenseCounts) -> DenseCounts:
    """Return a copy in single precision and column order, which scores several times as fast."""
    return replace(model, counts=model.counts.astype(np.float32, order="F"))


def compute_leave_one_out_scores(
    matrix: CountMatrix,
    model: DenseCounts,
    settings: Settings,
    class_indices: Integers,
    sample_weights: Floats,
) -> Floats:
    """Return the raw score of each binary row with its weighted counts subtracted from `model`.

    A negative weight gives the score that a row would have if it were added.
    """
    own_weights = np.eye(len(LABELS))[class_indices] * sample_weights[:, None]
    # One row of counts per entry, as each message removes a different weight from a feature.
    counts = model.counts.T.take(matrix.indices, axis=1)
    if sample_weights.any():
        counts -= own_weights.T.astype(counts.dtype).repeat(matrix.row_lengths, axis=1)
    totals = model.class_totals.astype(counts.dtype)
    entries = DenseCounts(counts.T, totals, model.class_weights, model.vocabulary_size)
    log_ratios = compute_log_ratios(entries, settings.alpha)
    log_odds = matrix.sum_rows(log_ratios) + compute_prior_log_odds(
        model.class_weights - own_weights
    )
    if sample_weights.any():
        # The class totals fall too, which shifts the log-ratio of every known feature equally.
        smoothed_totals = model.class_totals + settings.alpha * max(model.vocabulary_size, 1)
        shifts = np.log1p(-own_weights * matrix.row_lengths[:, None] / smoothed_totals) @ [1, -1]
        log_odds += shifts * matrix.sum_rows(log_ratios != 0)
    scores: Floats = log_odds * compute_length_norm(matrix.row_lengths, settings)
    return scores


def convert_to_margins(scores: Floats, class_indices: Integers) -> Floats:
    """Negate the scores of ham, so that a message is misclassified where the result is negative."""
    return np.where(class_indices == SPAM, scores, -scores)
