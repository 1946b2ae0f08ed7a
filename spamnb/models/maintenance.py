"""Verify, prune and reset a stored model: the selected user's layer, or else all its layers."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spamnb.arrays import Keys, sort_unique
from spamnb.errors import InputError
from spamnb.features.matrix import CountMatrix
from spamnb.models.classifier import StoredClassifier
from spamnb.naive_bayes.count_table import SortedRun
from spamnb.naive_bayes.counts import FeatureCounts
from spamnb.parallel import MAX_BATCH_ROWS, iterate_batches
from spamnb.storage.layer import Layer, delete_layer, read_message_counts
from spamnb.storage.layer_table import EMPTY_LAYER, find_layer_versions, list_users
from spamnb.storage.training_log import RetainedMessage
from spamnb.storage.transaction import SITE_LAYER, Transaction, create_corruption_error
from spamnb.tokenization.hashing import INDEX_BITS

_MIN_FEATURE_COUNT = 1000
_SENTINEL_KEY = np.uint64(2**63)
_KEY_BYTES = 8
_CELL_BYTES = 16  # A key and its value.


class PruneResult(NamedTuple):
    dropped_count: int  # Of features.
    byte_count: int  # The size that remains.


def verify_model(model: StoredClassifier) -> None:
    """Recount the training log, and raise ModelError unless that gives the stored counts."""
    with model.store.begin_read_transaction() as transaction:
        for layer_id in _select_layer_ids(transaction, model.user).values():
            _verify_layer(Layer(transaction, layer_id))


def count_messages(model: StoredClassifier) -> dict[str | None, int]:
    """Return the number of messages in each layer, by user; the site's is under None."""
    with model.store.begin_read_transaction() as transaction:
        return {
            user: sum(read_message_counts(transaction, layer_id).values())
            for user, layer_id in _select_layer_ids(transaction, model.user).items()
        }


def prune_model(model: StoredClassifier, max_bytes: float) -> PruneResult:
    """Drop features from the log and the counts until at most `max_bytes` remain."""
    size, dropped_count = _measure_size(model), 0
    if size > max_bytes:
        kept_count = 0
        for user, excess_bytes in _divide_among_layers(model, size - max_bytes).items():
            with model.select_user(user).begin_read_transaction() as view:
                kept_count += len(_select_keys(view.layer, excess_bytes))
        if kept_count < _MIN_FEATURE_COUNT:
            raise InputError(f"{max_bytes / 1e6:g} MB is too small for a useful model of this mail")
    # Pages are never full, so a file shrinks by more than is removed: approach the size in steps.
    while size > max_bytes:
        step_bytes = min(size - max_bytes, (size - max_bytes) / 2 + max_bytes / 20) + 4096
        kept_count = 0
        for user, excess_bytes in _divide_among_layers(model, step_bytes).items():
            with model.select_user(user).begin_write_transaction() as view:
                dropped_count += view.layer.counts.vocabulary_size
                _keep_only_keys(view.layer, _select_keys(view.layer, excess_bytes))
                dropped_count -= view.layer.counts.vocabulary_size
                kept_count += view.layer.counts.vocabulary_size
        size = _measure_size(model)
        if kept_count < _MIN_FEATURE_COUNT:
            break
    return PruneResult(dropped_count, size)


def reset_model(model: StoredClassifier) -> None:
    with model.store.begin_write_transaction() as transaction:
        for layer_id in _select_layer_ids(transaction, model.user).values():
            delete_layer(transaction, layer_id)
    model.store.erase_deleted_rows()


def _select_layer_ids(transaction: Transaction, user: str | None) -> dict[str | None, int]:
    if user is None:
        return dict([(None, SITE_LAYER), *list_users(transaction).items()])
    version = find_layer_versions(transaction, user)[-1]
    return {} if version == EMPTY_LAYER else {user: version.id}


def _verify_layer(layer: Layer) -> None:
    expected = FeatureCounts()
    for messages, matrix in _iterate_retained(layer):
        if not {message.label for message in messages}.issubset(layer.totals.labels):
            raise create_corruption_error(layer.transaction.location, "a label is unknown")
        _add_retained(expected, layer, messages, matrix, +1)
    expected.expand_classes(len(layer.counts.class_totals))
    stored_run, expected_run = layer.counts.table.merge_runs(), expected.table.merge_runs()
    pairs = (
        (expected.class_totals, layer.counts.class_totals),
        (expected.class_weights, layer.counts.class_weights),
        (expected.vocabulary_size, layer.counts.vocabulary_size),
        (expected_run.cells, stored_run.cells),
        (expected_run.counts, stored_run.counts),
    )
    is_consistent = all(np.array_equal(*pair) for pair in pairs)
    if not is_consistent or layer.log.count_messages() != layer.totals.message_counts:
        cause = "its counts disagree with its training log"
        raise create_corruption_error(layer.transaction.location, cause)
    layer.stems.merge_runs()  # Reading verifies the checksums.


def _measure_size(model: StoredClassifier) -> int:
    """Return the bytes of the compacted store, or those of the user's counts and features."""
    model.store.compact()
    if model.user is None:
        return model.store.get_size()
    with model.begin_read_transaction() as view:
        entry_count = sum(message.entry_count for message in view.layer.log.read_retained())
        return _CELL_BYTES * len(view.layer.counts.table.merge_runs()) + _KEY_BYTES * entry_count


def _divide_among_layers(model: StoredClassifier, byte_count: float) -> dict[str | None, float]:
    """Divide `byte_count` among the layers that have features, in proportion to their number."""
    with model.store.begin_read_transaction() as transaction:
        sizes = {
            user: Layer(transaction, layer_id).counts.vocabulary_size
            for user, layer_id in _select_layer_ids(transaction, model.user).items()
        }
    total_size = sum(sizes.values())
    return {user: byte_count * size / total_size for user, size in sizes.items() if size}


def _select_keys(layer: Layer, bytes_to_free: float) -> Keys:
    """Return the keys to keep: drop those in fewest messages first, then the least recent."""
    cell_keys = layer.counts.table.merge_runs().cells >> INDEX_BITS
    keys = np.append(sort_unique(cell_keys), _SENTINEL_KEY)
    document_frequencies, latest_ids = np.zeros((2, len(keys)), np.int64)
    sizes = _CELL_BYTES * np.bincount(np.searchsorted(keys, cell_keys), minlength=len(keys))
    for messages, matrix in _iterate_retained(layer):
        for message, row in zip(messages, matrix.split_rows(), strict=True):
            indices = np.searchsorted(keys, row.keys)
            indices = indices[keys[indices] == row.keys]
            document_frequencies[indices] += 1
            latest_ids[indices] = message.id
            sizes[indices] += _KEY_BYTES if row.values is None else _CELL_BYTES
            # Features that have no count are always dropped.
            bytes_to_free -= _KEY_BYTES * (len(row.keys) - len(indices))
    order = np.lexsort((latest_ids[:-1], document_frequencies[:-1]))
    kept_keys: Keys = np.sort(keys[order[sizes[order].cumsum() - sizes[order] >= bytes_to_free]])
    return kept_keys


def _keep_only_keys(layer: Layer, kept_keys: Keys) -> None:
    kept_keys = np.append(kept_keys, _SENTINEL_KEY)
    for messages, matrix in _iterate_retained(layer):
        is_kept = kept_keys[np.searchsorted(kept_keys, matrix.entry_keys)] == matrix.entry_keys
        pruned_matrix = matrix.select_entries(is_kept)
        _add_retained(layer.counts, layer, messages, matrix, -1)
        _add_retained(layer.counts, layer, messages, pruned_matrix, +1)
        for message, row in zip(messages, pruned_matrix.split_rows(), strict=True):
            message.entry_count = len(row.keys)
            layer.log.write_features([(message.id, row)])
        layer.log.write_retained(messages)
        layer.log.flush()
    stems = layer.stems.merge_runs()
    is_unused = ~layer.counts.table.contains_keys(stems.cells >> INDEX_BITS)
    layer.stems.add_run(SortedRun(stems.cells[is_unused], -stems.counts[is_unused]))


def _iterate_retained(layer: Layer) -> Iterator[tuple[list[RetainedMessage], CountMatrix]]:
    retained = layer.log.read_retained()
    for messages in iterate_batches(
        retained, MAX_BATCH_ROWS, lambda message: 2 * message.entry_count
    ):
        yield messages, CountMatrix.from_rows(layer.log.read_features([m.id for m in messages]))


def _add_retained(
    counts: FeatureCounts,
    layer: Layer,
    messages: list[RetainedMessage],
    matrix: CountMatrix,
    sign: int,
) -> None:
    class_indices = np.array([layer.totals.labels.index(message.label) for message in messages])
    counts.add_counts(matrix, class_indices, sign * np.array([m.weight for m in messages]))
