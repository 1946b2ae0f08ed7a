"""`Evaluation`: the tested samples with their predictions, and what follows from them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from spamnb.arrays import Booleans, Floats
from spamnb.classification.export import PROBABILITY_DIGITS, OutputTable
from spamnb.evaluation.loop import Predictions
from spamnb.evaluation.metrics import Metrics, compute_metrics, compute_spam_metrics
from spamnb.evaluation.samples import Sample
from spamnb.spam.scoring import LABELS, SPAM


class Evaluation(NamedTuple):
    samples: Sequence[Sample]  # One for each row of `predictions`.
    predictions: Predictions

    @property
    def has_spam_labels(self) -> bool:
        return tuple(self.predictions.classes) == LABELS

    @property
    def is_spam(self) -> Booleans:
        return np.array([sample.label == "spam" for sample in self.samples])

    @property
    def scores(self) -> Floats:
        return np.array(self.predictions.scores)

    @property
    def reported_probabilities(self) -> Floats:
        """As `classify` prints them: of spam, or else of the likeliest label."""
        probabilities = self.predictions.probabilities
        return probabilities[:, SPAM] if self.has_spam_labels else probabilities.max(axis=1)

    def compute_metrics(self) -> Metrics:
        classes, probabilities, verdict_labels, _ = self.predictions
        metrics = compute_metrics([sample.label for sample in self.samples], classes, probabilities)
        if self.has_spam_labels:
            metrics |= compute_spam_metrics(self.is_spam, self.scores, verdict_labels)
        return metrics

    def build_table(self, is_table: bool) -> OutputTable:
        """Return one row per tested sample, in the order of reading."""
        probabilities = self.reported_probabilities.round(PROBABILITY_DIGITS).tolist()

        def iterate_rows() -> Iterator[list[object]]:
            for row in np.argsort([s.feature_offset for s in self.samples], kind="stable").tolist():
                sample = self.samples[row]
                cells = [sample.name, sample.label, self.predictions.verdict_labels[row]]
                yield [
                    *cells,
                    probabilities[row],
                    *[sample.sender] * (not is_table),
                    sample.subject,
                ]

        content_names = ["text"] if is_table else ["sender", "subject"]
        names = ["source", "label", "predicted", "probability", *content_names]
        return OutputTable(names, iterate_rows())
