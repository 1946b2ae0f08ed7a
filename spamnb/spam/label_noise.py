"""Find folder labels that are probably wrong, such as spam that nobody moved out of the Inbox.

Residual weights give a wrong label the largest weight, after which the wrong labels confirm one
another. Under *uniform* weights the majority prevails, so they stand out.
"""

import numpy as np

from spamnb.arrays import Booleans, Floats
from spamnb.features.matrix import CountMatrix
from spamnb.models.view import Settings
from spamnb.naive_bayes.counts import FeatureCounts
from spamnb.spam.batch import TrainingBatch
from spamnb.spam.scoring import (
    HAM,
    SPAM,
    compute_leave_one_out_scores,
    convert_for_learning,
    convert_to_margins,
)

_UNIFORM_SETTINGS = Settings(alpha=0.2)
_MIN_SAMPLE_COUNT = 30
# Mislabelled mail scores like the other label, of which all but this fraction passes the cutoff.
_TYPICAL_QUANTILE = 0.3
# Every label has a few difficult messages. Below these, the noise is taken to be just those.
_MIN_NOISE_RATE = 0.005
_MIN_NOISE_COUNT = 5
# How many candidates are taken for each wrong label estimated.
_CANDIDATE_RATIO = 1.5


class NoiseDetector:
    """A uniformly weighted model of an unbiased `sample` of both labels."""

    def __init__(self, sample: TrainingBatch) -> None:
        self._sample_ids = {message.id for message in sample.messages}
        self._counts = FeatureCounts()
        # By class: a message whose margin is below this is a candidate.
        self._max_margins = np.full(2, -np.inf)
        classes = sample.class_indices
        has_folder_labels = not all(message.is_correction for message in sample.messages)
        if not has_folder_labels or np.bincount(classes, minlength=2).min() < _MIN_SAMPLE_COUNT:
            return
        self._counts.add_counts(sample.matrix, classes, _compute_uniform_weights(sample.matrix))
        margins = self._compute_margins(sample)
        for class_index in (HAM, SPAM):
            own, other = margins[classes == class_index], margins[classes != class_index]
            cutoff = min(-np.quantile(other, _TYPICAL_QUANTILE), 0)
            noise_count = np.count_nonzero(own < cutoff) / (1 - _TYPICAL_QUANTILE)
            if noise_count >= max(_MIN_NOISE_COUNT, _MIN_NOISE_RATE * len(own)):
                candidate_rate = min(_CANDIDATE_RATIO * noise_count / len(own), 0.5)
                self._max_margins[class_index] = np.quantile(own, candidate_rate)

    @property
    def has_noise(self) -> bool:
        return bool(np.isfinite(self._max_margins).any())

    def find_candidates(self, batch: TrainingBatch) -> Booleans:
        """Return a mask of the messages to leave out until the rest can judge them."""
        if not self.has_noise:
            return np.zeros(len(batch.messages), bool)
        is_correction = np.array([message.is_correction for message in batch.messages], bool)
        is_atypical = self._compute_margins(batch) < self._max_margins[batch.class_indices]
        candidates: Booleans = is_atypical & ~is_correction
        return candidates

    def _compute_margins(self, batch: TrainingBatch) -> Floats:
        is_in_sample = [message.id in self._sample_ids for message in batch.messages]
        weights = _compute_uniform_weights(batch.matrix) * is_in_sample
        model = convert_for_learning(self._counts.get_counts(batch.matrix.feature_keys))
        scores = compute_leave_one_out_scores(
            batch.matrix, model, _UNIFORM_SETTINGS, batch.class_indices, weights
        )
        return convert_to_margins(scores, batch.class_indices)


def _compute_uniform_weights(matrix: CountMatrix) -> Floats:
    """Scale every message to about the same length, in multiples of a power of two."""
    return np.ceil(1024 / np.sqrt(matrix.row_lengths + 30)) / 64
