"""How the starter's words, its sender model and the user's model add up to one score."""

from typing import NamedTuple

import numpy as np

from spamnb.arrays import Floats
from spamnb.features.matrix import CountMatrix
from spamnb.models.view import ModelView
from spamnb.spam.decision import SPAM_THRESHOLD
from spamnb.spam.layers import get_calibration, get_counts, get_thresholds
from spamnb.spam.linear_term import LinearTerm
from spamnb.spam.scoring import (
    HAM,
    LABELS,
    SPAM,
    compute_length_norm,
    compute_log_ratios,
    compute_prior_log_odds,
)
from spamnb.spam.starter import Starter

# The starter's words have no weight once each label has this many of the user's messages.
_STARTER_DECAY_MESSAGES = 100
# The starter knows other people's mail. Beyond these log-odds its score grows only
# logarithmically, so that what the user teaches can always outweigh it.
_STARTER_LINEAR_RANGE = 5.0
_OVERRIDE_LOG_ODDS = 15.0


class Predictions(NamedTuple):
    scores: Floats  # Calibrated log-odds.
    labels: list[str]
    terms: list[LinearTerm]  # They sum to `scores`.
    sender_scores: Floats  # The part of `scores` that comes from the sender model.


def compute_starter_weight(view: ModelView) -> float:
    """Return the weight of the starter's words, which decays from 1 to 0 as the user trains."""
    min_message_count = min(map(view.get_message_count, LABELS))
    return view.settings.starter * max(0.0, 1 - min_message_count / _STARTER_DECAY_MESSAGES) ** 4


def compute_sender_scores(matrix: CountMatrix) -> Floats:
    """Return the log-odds that the starter adds to each row once its words have no weight."""
    scores = Starter.load().create_sender_term(matrix).scores
    return scores * _compute_compression(scores)


def predict_matrix(view: ModelView, matrix: CountMatrix) -> Predictions:
    """Score and label each row of `matrix`, without the sender rules."""
    starter_weight = compute_starter_weight(view)
    terms = _create_user_terms(view, matrix, starter_weight)
    has_user_terms = bool(terms)
    sender_scores = np.zeros(matrix.row_count)
    if view.settings.starter:
        starter_terms = [Starter.load().create_sender_term(matrix)]
        if starter_weight:
            starter_terms.append(Starter.load().create_word_term(matrix).multiply(starter_weight))
        compression = _compute_compression(sum(term.scores for term in starter_terms))
        terms += [term.multiply(compression) for term in starter_terms]
        sender_scores = starter_terms[0].scores * compression
    scores = sum((term.scores for term in terms), np.zeros(matrix.row_count))
    thresholds = get_thresholds(view)
    labels = thresholds.decide_labels(scores)
    # A model with little or narrow ham raises its spam threshold. The starter's ham is varied,
    # so that precaution is waived for mail that the starter alone also calls spam.
    is_withheld = (scores > SPAM_THRESHOLD) & (scores <= thresholds.spam)
    if view.settings.starter and is_withheld.any():
        if has_user_terms:  # Otherwise `scores` are the starter's own.
            withheld_rows = matrix.select_entries(matrix.repeat_by_row(is_withheld))
            is_withheld &= Starter.load().compute_scores(withheld_rows) > SPAM_THRESHOLD
        for row in np.flatnonzero(is_withheld).tolist():
            labels[row] = "spam"
    return Predictions(scores, labels, terms, sender_scores)


def _create_user_terms(
    view: ModelView, matrix: CountMatrix, starter_weight: float
) -> list[LinearTerm]:
    if starter_weight and not any(map(view.get_message_count, LABELS)):
        return []
    model = get_counts(view, matrix.feature_keys)
    terms = []
    if starter_weight:
        terms.append(_create_overlap_term(matrix, model.counts).multiply(starter_weight))
        if not model.class_weights.all():  # Naive Bayes has no other class to compare with.
            return terms
    calibration = get_calibration(view)
    scales = calibration.slope * compute_length_norm(matrix.row_lengths, view.settings)
    prior_log_odds = compute_prior_log_odds(model.class_weights)
    log_ratios = compute_log_ratios(model, view.settings.alpha)
    term = LinearTerm.from_weights(matrix, log_ratios, scales, calibration.bias, prior_log_odds)
    # The starter has read the same words, so the two scores are correlated.
    return [*terms, term.multiply(1 - starter_weight / 2)]


def _create_overlap_term(matrix: CountMatrix, counts: Floats) -> LinearTerm:
    """Let the first corrections outweigh the starter, on mail that is much like them.

    The score is proportional to the fourth power of the overlap: the fraction of a message's
    features that were taught under one label, less the fraction taught under the other.
    """
    signs = np.sign(counts[:, SPAM] - counts[:, HAM])
    lengths = np.maximum(matrix.row_lengths, 1)
    overlaps = np.abs(matrix @ signs) / lengths
    return LinearTerm.from_weights(matrix, signs, _OVERRIDE_LOG_ODDS * overlaps**3 / lengths)


def _compute_compression(scores: Floats | int) -> Floats:
    """Return the factor that compresses each of `scores` beyond `_STARTER_LINEAR_RANGE`."""
    magnitudes = np.maximum(np.abs(scores), _STARTER_LINEAR_RANGE)
    compressed = _STARTER_LINEAR_RANGE + np.log1p(magnitudes - _STARTER_LINEAR_RANGE)
    factors: Floats = compressed / magnitudes
    return factors
