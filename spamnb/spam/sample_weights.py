"""A message's sample weight is its leave-one-out residual, 1 - P(its label).

This is discriminative multinomial naive Bayes (Su and others, 2008), with each message scored by
all the *other* messages, so that the weights follow from the set and not from its order. Mail
that the model already classifies well has weight zero and adds nothing to the counts.
"""

import math
from functools import cached_property
from itertools import compress

import numpy as np

from spamnb.arrays import Booleans, Floats, Integers
from spamnb.features.matrix import CountMatrix
from spamnb.models.view import ModelView
from spamnb.naive_bayes.probability import compute_sigmoid
from spamnb.spam.batch import TrainingBatch
from spamnb.spam.decision import MAX_SPAM_LIKE_SCORE, MIN_OUTLIER_SCORE, SPAM_THRESHOLD, Calibration
from spamnb.spam.layers import get_calibration, get_counts, get_thresholds
from spamnb.spam.scoring import (
    HAM,
    LABELS,
    LENGTH_OFFSET,
    SPAM,
    compute_leave_one_out_scores,
    convert_for_learning,
    convert_to_margins,
)

# Converts a raw score to the log-odds that the residual is taken from.
_RESIDUAL_SLOPE = 1.8
# Ham must be classified by this much larger a raw margin, because losing it costs more.
_HAM_MARGIN = 0.2
# Two thirds of all mail has a smaller residual, and leaving it out costs no accuracy.
_MIN_RESIDUAL = 0.045
_TYPICAL_LENGTH = 300
# Smaller steps are skipped, and so is a smaller weight that is new or is decaying to zero.
_MIN_STEP = 0.005
_MIN_WEIGHT = 0.05
# Weights are multiples of this, so that sums of them are exact and can be undone.
_WEIGHT_RESOLUTION = 2.0**-12
# With fewer messages under either label, no score is atypical enough to doubt a label.
_MIN_OUTLIER_MESSAGE_COUNT = 100
# About the lowest raw score that a model calls spam.
_LOST_HAM_SCORE = 0.3
# The log-odds by which a correction passes the threshold of its label.
_CORRECTION_MARGIN = 0.5
# The least sufficient weight is found by bisecting its base 2 logarithm within this range.
_CORRECTION_LOG_WEIGHTS = (-8.0, 2.0)
_BISECTION_COUNT = 6
# Messages are stepped together in mini-batches, whose size is interpolated from the model's. In
# larger ones, similar messages would each correct the same error and overshoot.
_MINI_BATCH_SIZES_BY_MESSAGE_COUNT = (100, 3200, 10_000, 50_000), (2, 64, 64, 256)


class WeightUpdater:
    """Moves the weights of one batch towards their residuals, on a dense copy of its counts."""

    def __init__(self, view: ModelView, batch: TrainingBatch) -> None:
        self._view, self._batch = view, batch
        self._model = convert_for_learning(get_counts(view, batch.matrix.feature_keys))
        self._weights = batch.weights
        self._is_suspect = np.array([message.is_suspect for message in batch.messages], bool)
        self._is_correction = np.array([message.is_correction for message in batch.messages], bool)
        self._outlier_margins = get_outlier_margins(view)[batch.class_indices]
        self.lost_ham_count = 0
        self.constrained_ids: list[int] = []  # Messages whose weight `_raise_weights` decided.

    def update_weights(self, step_size: float, learned_count: int) -> None:
        """Take one step for each message.

        `learned_count` is the number of messages that the model had before this batch.
        """
        start = 0
        while start < len(self._weights):
            size = np.interp(learned_count + start, *_MINI_BATCH_SIZES_BY_MESSAGE_COUNT)
            self._step_rows(slice(start, start + int(size)), step_size)
            start += int(size)
        self._batch.set_weights(self._view.layer, self._weights)

    def _step_rows(self, rows: slice, step_size: float) -> None:
        matrix = self._batch.matrix.slice_rows(rows.start, rows.stop)
        class_indices, old_weights = self._batch.class_indices[rows], self._weights[rows]
        margins = self._compute_margins(matrix, rows, np.zeros(matrix.row_count))
        targets = compute_target_weights(margins, class_indices, matrix.row_lengths)
        steps = step_size * (targets - old_weights)
        weights = old_weights + steps * (np.abs(steps) > _MIN_STEP)
        # An outlier's label may be a mistake, and its residual would be the largest of all.
        is_outlier, is_suspect = margins < self._outlier_margins[rows], self._is_suspect[rows]
        is_negligible = (weights < _MIN_WEIGHT) & ((targets == 0) | (step_size == 1))
        weights[is_outlier | is_suspect | is_negligible] = 0
        is_lost = (class_indices == HAM) & (margins < -_LOST_HAM_SCORE)
        self.lost_ham_count += int(np.count_nonzero(is_lost))
        if (is_required := self._is_correction[rows] | (is_outlier & ~is_suspect)).any():
            weights = self._raise_weights(matrix, rows, weights, is_required)
        weights = np.ceil(weights / _WEIGHT_RESOLUTION) * _WEIGHT_RESOLUTION
        self._add_rows(matrix, class_indices, weights - old_weights)
        self._weights[rows] = weights

    def _add_rows(self, matrix: CountMatrix, class_indices: Integers, weights: Floats) -> None:
        """Update the dense copy. A feature that is new in two of the rows is counted twice."""
        model, lengths = self._model, matrix.row_lengths * (weights != 0)
        columns = matrix.indices[matrix.repeat_by_row(weights != 0)]
        is_known = model.counts[:, HAM].take(columns) + model.counts[:, SPAM].take(columns) > 0
        model.vocabulary_size += len(columns) - int(np.count_nonzero(is_known))
        cells = columns + (class_indices * len(model.counts)).repeat(lengths)
        increments = weights.astype(model.counts.dtype).repeat(lengths)
        np.add.at(model.counts.ravel("F"), cells, increments)
        np.add.at(model.class_totals, class_indices, weights * lengths)
        np.add.at(model.class_weights, class_indices, weights)

    def _raise_weights(
        self, matrix: CountMatrix, rows: slice, weights: Floats, is_required: Booleans
    ) -> Floats:
        """Raise `weights` just enough that each required message gets its label's verdict."""
        required_margins = self._required_margins[rows]
        is_short = is_required & (self._compute_margins(matrix, rows, weights) < required_margins)
        if not is_short.any():
            return weights
        self.constrained_ids += [m.id for m in compress(self._batch.messages[rows], is_short)]
        low, high = (np.full(matrix.row_count, bound) for bound in _CORRECTION_LOG_WEIGHTS)
        for _ in range(_BISECTION_COUNT):
            middle = (low + high) / 2
            is_sufficient = self._compute_margins(matrix, rows, 2**middle) >= required_margins
            low, high = np.where(is_sufficient, (low, middle), (middle, high))
        return np.where(is_short, 2**high, weights)

    def _compute_margins(self, matrix: CountMatrix, rows: slice, weights: Floats) -> Floats:
        """Return the margin that each of `rows` would have with its own weight set to `weights`."""
        class_indices = self._batch.class_indices[rows]
        scores = compute_leave_one_out_scores(
            matrix, self._model, self._view.settings, class_indices, self._weights[rows] - weights
        )
        return convert_to_margins(scores, class_indices)

    @cached_property
    def _required_margins(self) -> Floats:
        """The margin at which each message gets its label's verdict, once the model has one."""
        view, class_indices = self._view, self._batch.class_indices
        calibration, thresholds = get_calibration(view), get_thresholds(view)
        if thresholds.spam == math.inf or calibration == Calibration():
            return np.full(len(class_indices), -math.inf)
        # With very little ham, lifting every spam over the threshold would lift the ham as well.
        max_threshold = calibration.convert_to_log_odds(MAX_SPAM_LIKE_SCORE)
        log_odds = np.minimum(thresholds, max(max_threshold, SPAM_THRESHOLD))[class_indices]
        log_odds -= calibration.bias + self._batch.compute_sender_scores(view)
        margins = convert_to_margins(log_odds, class_indices) + _CORRECTION_MARGIN
        return margins / calibration.slope


def compute_target_weights(margins: Floats, class_indices: Integers, lengths: Integers) -> Floats:
    """Return the weight that each message's leave-one-out margin implies."""
    residuals = compute_sigmoid(_RESIDUAL_SLOPE * (_HAM_MARGIN * (class_indices == HAM) - margins))
    # Continuous at `_MIN_RESIDUAL`, or the weights would depend on the path to them.
    residuals = np.minimum(residuals, np.maximum(3 * (residuals - _MIN_RESIDUAL), 0))
    # A short message has few features to carry its weight, so each carries more.
    targets: Floats = residuals * np.sqrt(_TYPICAL_LENGTH / (lengths + LENGTH_OFFSET))
    return targets


def get_outlier_margins(view: ModelView) -> Floats:
    """Return the margin, by class, below which a message scores as typical of the other label."""
    calibration = get_calibration(view)
    min_message_count = min(map(view.get_message_count, LABELS))
    if min_message_count < _MIN_OUTLIER_MESSAGE_COUNT or calibration == Calibration():
        return np.full(len(LABELS), -math.inf)
    low, high = sorted((calibration.high_ham_score, calibration.low_spam_score))
    return -np.maximum((high, -low), MIN_OUTLIER_SCORE)
