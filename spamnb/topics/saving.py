"""Convert between `TextCounts` and a stored topic model: there is one saved form."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import batched
from typing import Any

import numpy as np

from spamnb.features.matrix import FeatureVector
from spamnb.mail.plain_text import DIGEST_PREFIX_BYTES, derive_copy_digest
from spamnb.models.view import Settings
from spamnb.naive_bayes.count_table import CLASS_MASK, CountTable, SortedRun
from spamnb.naive_bayes.counts import FeatureCounts
from spamnb.parallel import MAX_BATCH_ROWS
from spamnb.storage.layer import Layer, Totals, delete_layer
from spamnb.storage.location import Location
from spamnb.storage.state import delete_state
from spamnb.storage.store import open_store
from spamnb.storage.training_log import MessageRecord
from spamnb.storage.transaction import SITE_LAYER, Transaction
from spamnb.tokenization.hashing import INDEX_BITS
from spamnb.topics.counts import TextCounts
from spamnb.topics.model import WORDS_METADATA, TopicModel
from spamnb.topics.scoring import iterate_matrices
from spamnb.topics.text_log import LoggedText

FORMAT_1_KIND = "TextClassifier"
_ESTIMATOR_METADATA = "estimator"
# The digests of placeholders for the texts that are counted but not logged.
_PLACEHOLDER_DIGEST = b"\xff" * DIGEST_PREFIX_BYTES + bytes(4)
_MAX_WRITTEN_CELLS = 200_000
_NO_FEATURES = FeatureVector(np.empty(0, np.uint64))


def save_counts(
    location: Location, model: TextCounts, settings: Settings, estimator: dict[str, Any]
) -> None:
    """Create or replace a topic model. `estimator` is JSON that only `load_counts` reads."""
    predictor = model.create_predictor(settings)
    texts = [*_number_copies(model), *_create_placeholders(model)]
    metadata: dict[str, Any] = {"kind": TopicModel.kind, "settings": vars(settings)}
    with closing(open_store(location, metadata)) as store:
        with store.begin_write_transaction() as transaction:
            if transaction.get_kind() != FORMAT_1_KIND:
                transaction.require_kind(TopicModel.kind)
            is_replaced = any(transaction.read_metadata(SITE_LAYER, "totals", "state"))
            delete_state(transaction)
            delete_layer(transaction, SITE_LAYER)
            metadata |= {WORDS_METADATA: model.words, _ESTIMATOR_METADATA: estimator}
            for name, value in metadata.items():
                transaction.set_metadata(name, value)
            _write_cells(transaction, model.counts.table.merge_runs())
            layer = Layer(transaction, SITE_LAYER)
            _write_texts(layer, texts)
            layer.counts = replace(model.counts, table=layer.counts.table)
            if model.extractor.learned_stems:
                layer.stems.add_run(model.extractor.learned_stems.merge_runs())
            version_counts = Counter(str(text.extractor_version) for text in texts)
            layer.totals = Totals(model.labels, model.text_counts, version_counts)
            layer.calibration = predictor.calibration.to_json(predictor.labels)
            layer.flush()
        if is_replaced:
            store.compact()


def load_counts(location: Location) -> tuple[TextCounts, Settings, dict[str, Any]]:
    """Return a stored topic model's counts and settings, and the `estimator` JSON if it has any."""
    with TopicModel(location, must_exist=True) as stored, stored.begin_read_transaction() as view:
        layer, predictor = view.layer, stored.create_predictor(view)
        extractor = predictor.extractor
        if extractor.learned_stems:
            extractor = replace(extractor, learned_stems=CountTable(layer.stems.merge_runs()))
        words = layer.transaction.get_metadata(WORDS_METADATA) or {}
        model = TextCounts(
            extractor,
            replace(layer.counts, table=CountTable(layer.counts.table.merge_runs())),
            layer.totals.labels,
            Counter(layer.totals.message_counts),
            words={int(key): word for key, word in words.items()},
            calibration=predictor.calibration,
            calibrated_for=(view.settings.alpha, predictor.labels),
        )
        retained = [
            message
            for message in layer.log.read_retained()
            if not message.digest.startswith(_PLACEHOLDER_DIGEST[:DIGEST_PREFIX_BYTES])
        ]
        # Saving again must not lose the record of any text.
        model.log.max_entries += sum(message.entry_count for message in retained)
        for batch in batched(retained, MAX_BATCH_ROWS, strict=False):
            records = layer.log.find_records(message.digest for message in batch)
            rows = layer.log.read_features([message.id for message in batch])
            model.log.add_texts(
                LoggedText(
                    m.digest,
                    m.label,
                    m.weight,
                    row,
                    records[m.digest].extractor_version,
                    m.is_suspect,
                )
                for m, row in zip(batch, rows, strict=True)
            )
        return model, view.settings, layer.transaction.get_metadata(_ESTIMATOR_METADATA) or {}


def _number_copies(model: TextCounts) -> Iterator[LoggedText]:
    """Yield the logged texts with distinct digests, numbered as `encode_rows` numbers them."""
    for copies in model.log.copies.values():
        digest = min(text.digest for text in copies)
        for copy_index, text in enumerate(sorted(copies, key=lambda text: text.label)):
            yield text._replace(digest=derive_copy_digest(digest, copy_index))


def _create_placeholders(model: TextCounts) -> Iterator[LoggedText]:
    """Yield a record for each text that is not logged, so that the counts follow from the log.

    A label's first placeholder has the summed features of them all. Its last has the rest of their
    weight; a label with just one such text gets that text's own features and weight.
    """
    missing_counts = model.text_counts - model.log.label_counts
    if not missing_counts:
        return
    run, copy_index = model.counts.table.merge_runs(), 0
    cell_classes = run.cells.astype(np.uint16) & np.uint16(CLASS_MASK)
    order = np.argsort(cell_classes, stable=True)
    cell_counts = np.bincount(cell_classes, minlength=len(model.labels))
    indices_by_class = np.split(order, cell_counts.cumsum())
    texts_by_label = defaultdict[str, list[LoggedText]](list)
    for text in model.log:
        texts_by_label[text.label].append(text)
    for label, count in missing_counts.items():
        class_index, texts = model.labels.index(label), texts_by_label[label]
        indices = indices_by_class[class_index]
        class_run = SortedRun(run.cells[indices] & ~CLASS_MASK, run.counts[indices])
        unlogged = _subtract_texts(class_run, texts)
        total_weight = float(model.counts.class_weights[class_index] - sum(t.weight for t in texts))
        weights = [1.0, *[0.0] * (count - 2), total_weight - 1] if count > 1 else [total_weight]
        features = FeatureVector(unlogged.cells >> INDEX_BITS, unlogged.counts / weights[0])
        for weight in weights:
            digest = derive_copy_digest(_PLACEHOLDER_DIGEST, copy_index)
            yield LoggedText(
                digest, label, weight, features, model.extractor.version, is_suspect=True
            )
            features, copy_index = _NO_FEATURES, copy_index + 1


def _subtract_texts(run: SortedRun, texts: list[LoggedText]) -> SortedRun:
    """Return `run`, whose cells have class index 0, without the weighted counts of `texts`."""
    counts, weights = FeatureCounts(CountTable(run)), np.array([text.weight for text in texts])
    for matrix in iterate_matrices([text.features for text in texts], class_count=0):
        batch_weights, weights = np.split(weights, [matrix.row_count])
        classes = np.zeros(matrix.row_count, np.intp)
        counts.table.add_run(counts.count_rows(matrix, classes, -batch_weights))
    return counts.table.merge_runs()


def _write_cells(transaction: Transaction, run: SortedRun) -> None:
    """Write in slices, because encoding takes four times the memory of the cells."""
    for start in range(0, len(run), _MAX_WRITTEN_CELLS):
        layer, indices = Layer(transaction, SITE_LAYER), slice(start, start + _MAX_WRITTEN_CELLS)
        layer.counts.table.add_run(SortedRun(run.cells[indices], run.counts[indices]))
        layer.flush()


def _write_texts(layer: Layer, texts: list[LoggedText]) -> None:
    numbered = list(enumerate(texts, layer.log.get_next_id()))
    layer.log.insert_records(
        MessageRecord(message_id, text.digest, text.label, False, None, text.extractor_version)
        for message_id, text in numbered
    )
    retained = [(message_id, text) for message_id, text in numbered if text.weight]
    layer.log.write_retained(text.convert_to_retained(message_id) for message_id, text in retained)
    layer.log.write_features((message_id, text.features) for message_id, text in retained)
