"""`TrainingBatch`: retained messages with their features."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spamnb.arrays import Floats, Integers
from spamnb.features.matrix import CountMatrix, FeatureVector
from spamnb.models.view import ModelView
from spamnb.parallel import MAX_BATCH_ROWS, iterate_batches, iterate_prepared
from spamnb.spam.ensemble import compute_sender_scores
from spamnb.spam.layers import get_counts
from spamnb.spam.scoring import LABELS, compute_leave_one_out_scores, convert_for_learning
from spamnb.storage.layer import Layer
from spamnb.storage.training_log import RetainedMessage

# Returns the features of the messages with the given IDs.
type FeatureReader = Callable[[list[int]], list[FeatureVector]]


@dataclass
class TrainingBatch:
    messages: list[RetainedMessage]
    matrix: CountMatrix

    @classmethod
    def from_messages(
        cls, messages: list[RetainedMessage], read_features: FeatureReader
    ) -> TrainingBatch:
        rows = read_features([message.id for message in messages])
        return cls(messages, CountMatrix.from_rows(rows))

    @cached_property
    def class_indices(self) -> Integers:
        return np.array([LABELS.index(message.label) for message in self.messages], np.intp)

    @property
    def weights(self) -> Floats:
        return np.array([message.weight for message in self.messages])

    def compute_scores(self, view: ModelView) -> Floats:
        """Return each message's leave-one-out raw score."""
        model = convert_for_learning(get_counts(view, self.matrix.feature_keys))
        return compute_leave_one_out_scores(
            self.matrix, model, view.settings, self.class_indices, self.weights
        )

    def compute_sender_scores(self, view: ModelView) -> Floats:
        """Return the log-odds that the starter's sender model adds to each message's."""
        if not view.settings.starter:
            return np.zeros(len(self.messages))
        return compute_sender_scores(self.matrix)

    def set_weights(self, layer: Layer, weights: Floats) -> None:
        """Change the messages' weights, and the layer's counts with them."""
        changes = weights - self.weights
        if changes.any():
            layer.counts.add_counts(self.matrix, self.class_indices, changes)
            for message, weight in zip(self.messages, weights.tolist(), strict=True):
                message.weight = weight


def iterate_training_batches(
    messages: list[RetainedMessage], read_features: FeatureReader
) -> Iterator[TrainingBatch]:
    """Load `messages` in batches of bounded memory."""
    groups = iterate_batches(messages, MAX_BATCH_ROWS, lambda message: 8 * message.entry_count)
    batches = (TrainingBatch.from_messages(group, read_features) for group in groups)
    # Numbering the columns is a sort, during which numpy releases the GIL.
    return iterate_prepared(batches, lambda batch: batch.matrix.indices)
