"""`Layer`: the site's or one user's part of a stored model."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spamnb.naive_bayes.counts import FeatureCounts
from spamnb.storage.encoding import BUCKET_BITS
from spamnb.storage.layer_table import update_revision
from spamnb.storage.packed_table import PackedCountTable
from spamnb.storage.scan_table import ScanTable
from spamnb.storage.sender_table import SenderTable
from spamnb.storage.stored_table import StoredCountTable
from spamnb.storage.training_log import TrainingLog
from spamnb.storage.transaction import SITE_LAYER, Transaction


@dataclass
class Totals:
    labels: list[str] = field(default_factory=list)  # By class index.
    message_counts: dict[str, int] = field(default_factory=dict)  # By label.
    version_counts: dict[str, int] = field(default_factory=dict)  # By extractor version.
    change_count: float = 0  # Messages added or removed since the model last reset this.
    learning_state: dict[str, Any] = field(default_factory=dict)  # Typed by the model.

    def assign_class_index(self, label: str) -> int:
        """Return the class index of `label`. A new label takes the first unused one."""
        if label not in self.labels:
            unused_indices = (i for i, x in enumerate(self.labels) if x == _get_placeholder(i))
            index = next(unused_indices, len(self.labels))
            self.labels[index : index + 1] = [label]
        return self.labels.index(label)

    def release_unused_labels(self) -> None:
        """Erase the name of each label that has no messages. Its counts are all zero."""
        self.labels = [
            label if label in self.message_counts else _get_placeholder(index)
            for index, label in enumerate(self.labels)
        ]


def _get_placeholder(class_index: int) -> str:
    """Return a placeholder label, which must differ from that of every other class."""
    return f"\0{class_index}"


class Layer:
    """Counts, their totals and the training log, which change together in one transaction.

    A layer caches what it has read. It may be attached to a later transaction of the same revision.
    """

    def __init__(self, transaction: Transaction, layer_id: int) -> None:
        self.transaction = transaction
        self.id = layer_id
        self.log = TrainingLog(self._get_transaction, layer_id)
        self.scans = ScanTable(self._get_transaction, layer_id)
        self.senders = SenderTable(self._get_transaction, layer_id)
        self.stems = StoredCountTable(self._get_transaction, "stems", layer_id)
        metadata = transaction.read_metadata(layer_id, "totals", "calibration")
        stored = metadata.get("totals", {})
        vocabulary_size = stored.pop("vocabulary_size", 0)
        self._count_table = (
            StoredCountTable(self._get_transaction, "counts", layer_id)
            if layer_id == SITE_LAYER
            else PackedCountTable(self._get_transaction, layer_id, vocabulary_size)
        )
        self.counts = FeatureCounts(
            self._count_table,
            np.array(stored.pop("class_totals", []), float),
            np.array(stored.pop("class_weights", []), float),
            vocabulary_size,
        )
        self.totals = Totals(**stored)
        # The model's own JSON object; a model wraps it in a typed class.
        self.calibration: dict[str, Any] = metadata.get("calibration", {})

    def flush(self) -> None:
        self.log.flush()
        self._count_table.flush()
        self.stems.flush()
        totals = vars(self.totals) | {
            "class_totals": self.counts.class_totals.tolist(),
            "class_weights": self.counts.class_weights.tolist(),
            "vocabulary_size": self.counts.vocabulary_size,
        }
        self.transaction.set_metadata("totals", totals, self.id)
        self.transaction.set_metadata("calibration", self.calibration, self.id)

    def attach_transaction(self, transaction: Transaction) -> None:
        self.transaction = transaction
        for table in (self._count_table, self.stems):
            table.release_partial_cache(self.counts.vocabulary_size)

    def _get_transaction(self) -> Transaction:
        return self.transaction


def delete_layer(transaction: Transaction, layer_id: int) -> None:
    """Delete all that a layer has learned. The model's kind and settings stay."""
    buckets = layer_id << BUCKET_BITS, ((layer_id + 1) << BUCKET_BITS) - 1
    for table in ("counts", "stems"):
        transaction.execute(f"DELETE FROM {table} WHERE bucket BETWEEN ? AND ?", *buckets)
    for statement in (
        "DELETE FROM features WHERE message IN (SELECT message FROM retained WHERE layer = ?)",
        "DELETE FROM metadata WHERE layer = ?"
        " AND name IN ('totals', 'calibration', 'words', 'estimator')",
        *(
            f"DELETE FROM {table} WHERE layer = ?"
            for table in ("packed_counts", "retained", "messages", "senders", "scans")
        ),
    ):
        transaction.execute(statement, layer_id)
    if layer_id == SITE_LAYER:
        update_revision(transaction, SITE_LAYER, None)
    else:
        transaction.execute("DELETE FROM layers WHERE id = ?", layer_id)


def read_message_counts(transaction: Transaction, layer_id: int) -> dict[str, int]:
    return dict(sorted(Layer(transaction, layer_id).totals.message_counts.items()))
