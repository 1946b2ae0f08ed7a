"""The calibration of a topic model, fitted on leave-one-out scores of a sample of its texts."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from spamnb.arrays import Floats, Integers
from spamnb.features.matrix import FeatureVector
from spamnb.mail.plain_text import DIGEST_PREFIX_BYTES
from spamnb.naive_bayes.calibration import fit_inverse_temperature
from spamnb.naive_bayes.matrix_scaling import MatrixScaling, fit_matrix_scaling
from spamnb.storage.training_log import RetainedMessage
from spamnb.topics.scoring import TextScorer, iterate_matrices

_RECALIBRATION_FRACTION = 0.01  # Of the model's texts, added or removed.
# Bounds on the sample, which bound the time of a calibration.
_MAX_SAMPLE_TEXTS = 8000
_MAX_SAMPLE_ENTRIES = 1_000_000
_MAX_SAMPLE_CELLS = 15_000_000  # Entries times classes.
_MAX_TEMPERATURE_TEXTS = 1000  # The temperature is only the start of matrix scaling.
_MIN_SCALING_TEXTS = 100  # With fewer, only the temperature is fitted.


class Calibration(NamedTuple):
    inverse_temperature: float = 1.0  # The factor on the first variant's scores.
    scaling: MatrixScaling | None = None

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Calibration:
        scaling = MatrixScaling(*map(np.array, fields["scaling"])) if "scaling" in fields else None
        return cls(fields["inverse_temperature"], scaling)

    def to_json(self, labels: list[str]) -> dict[str, Any]:
        fields = {"labels": labels, "inverse_temperature": self.inverse_temperature}
        if self.scaling:
            fields["scaling"] = [array.tolist() for array in self.scaling]
        return fields


def is_calibration_stale(change_count: float, text_count: int) -> bool:
    return change_count > _RECALIBRATION_FRACTION * text_count


def fit_calibration(
    scorer: TextScorer,
    labels: list[str],
    messages: Iterable[RetainedMessage],
    read_features: Callable[[list[int]], Sequence[FeatureVector]],
) -> Calibration:
    """Fit on a sample of `messages` that does not depend on their order."""
    sample = _select_sample(messages, len(labels))
    class_indices = {label: index for index, label in enumerate(labels)}
    own_weights = np.zeros((len(sample), len(labels)))
    for row, copies in enumerate(sample):  # A text is left out together with its copies.
        for message in copies:
            own_weights[row, class_indices[message.label]] += message.weight
    scores, start = np.empty((len(sample), len(labels) * len(scorer.variants))), 0
    for matrix in iterate_matrices(read_features([copies[0].id for copies in sample]), len(labels)):
        batch = slice(start, start + matrix.row_count)
        scores[batch] = scorer.compute_leave_one_out_scores(matrix, own_weights[batch])
        start = batch.stop
    # The only text of a class is always misclassified when it is left out.
    rows, classes = np.nonzero((own_weights > 0) & (own_weights < scorer.text_counts))
    if not len(rows):
        return Calibration()
    scores, class_count = scores[rows], len(labels)
    # Each class's texts together weigh as much as the class does in the model.
    weights: Floats = own_weights[rows, classes]
    weights *= scorer.text_counts[classes] / np.bincount(classes, weights)[classes]
    return fit_score_calibration(scores, class_count, classes, weights)


def fit_score_calibration(
    scores: Floats, class_count: int, classes: Integers, weights: Floats
) -> Calibration:
    """Fit on the leave-one-out `scores` of a `TextScorer`, whose true classes are `classes`."""
    weights = weights / weights.mean()
    rows = slice(None, None, 1 + len(classes) // _MAX_TEMPERATURE_TEXTS)
    inverse_temperature = fit_inverse_temperature(
        np.asfortranarray(scores[rows, :class_count]), classes[rows], weights[rows]
    )
    if len(classes) < _MIN_SCALING_TEXTS:
        return Calibration(inverse_temperature)
    logits = inverse_temperature * scores[:, :class_count]
    return Calibration(inverse_temperature, fit_matrix_scaling(logits, scores, classes, weights))


def _select_sample(
    messages: Iterable[RetainedMessage], class_count: int
) -> list[list[RetainedMessage]]:
    """Return the copies of each sampled text: those of lowest digest, with rare labels favoured."""
    copies_by_text = defaultdict[bytes, list[RetainedMessage]](list)
    for message in sorted(messages, key=lambda message: (message.digest, message.label)):
        if message.entry_count and not message.is_suspect:  # Self-training sets is_suspect.
            copies_by_text[message.digest[:DIGEST_PREFIX_BYTES]].append(message)
    texts = list(copies_by_text.values())
    text_labels = [min(message.label for message in copies) for copies in texts]
    label_counts, ranks, priorities = Counter(text_labels), Counter[str](), []
    for label in text_labels:
        priorities.append(ranks[label] / label_counts[label] ** 0.5)
        ranks[label] += 1
    order = np.argsort(priorities, stable=True)[:_MAX_SAMPLE_TEXTS].tolist()
    max_entries = min(_MAX_SAMPLE_ENTRIES, _MAX_SAMPLE_CELLS // class_count)
    entry_counts = np.cumsum([texts[index][0].entry_count for index in order])
    return [texts[index] for index in order[: np.searchsorted(entry_counts, max_entries) + 1]]
