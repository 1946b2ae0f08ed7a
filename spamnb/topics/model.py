"""`TopicModel`: a stored model of any labels, which the command line trains and reads."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from spamnb.errors import InputError, ModelError
from spamnb.features.matrix import CountMatrix, FeatureVector
from spamnb.models.classifier import StoredClassifier, validate_message
from spamnb.models.examples import MAX_BATCH_EXAMPLES, Example, LabelSource, compute_digests
from spamnb.models.view import ModelView, Settings
from spamnb.naive_bayes.count_table import SortedRun, encode_cells
from spamnb.parallel import iterate_batches
from spamnb.results import Explanation, Verdict
from spamnb.storage.layer import Layer
from spamnb.storage.location import Location
from spamnb.storage.training_log import MessageRecord, RetainedMessage
from spamnb.topics.calibration import Calibration, is_calibration_stale
from spamnb.topics.features import TextExtractor
from spamnb.topics.predictor import TopicPredictor, validate_label_count
from spamnb.topics.scoring import DEFAULT_ALPHA, TEXTBOOK_ALPHA
lazy from spamnb.topics.self_training import assign_pseudo_labels

WORDS_METADATA = "words"  # The word of each key. Only `TextClassifier.save` writes it.


class TopicModel(StoredClassifier):
    """`TextClassifier`'s model in a store. The keyword settings apply to a new model.

    >>> with TopicModel(":memory:") as topics:
    ...     _ = topics.partial_fit([b"a rocket launch", b"a late goal"], ["space", "sport"])
    ...     topics.classify(b"launch day").label
    'space'
    """

    kind = "topics"

    def __init__(
        self,
        path: Location,
        *,
        alpha: float | None = None,
        dictionary: str = "",
        textbook: bool = False,
        class_weight: str | None = None,
        must_exist: bool = False,
    ) -> None:
        if class_weight not in (None, "balanced"):
            raise InputError(f"class_weight must be 'balanced' or None, got {class_weight!r}")
        if alpha is None:
            alpha = TEXTBOOK_ALPHA if textbook else DEFAULT_ALPHA
        settings = Settings(alpha, dictionary, textbook, class_weight=class_weight, short_keys=True)
        super().__init__(path, settings, must_exist, user=None)

    def create_extractor(self, settings: Settings, version: int) -> TextExtractor:
        return TextExtractor(settings.dictionary, version, settings.textbook, settings.short_keys)

    def create_predictor(self, view: ModelView) -> TopicPredictor:
        layer, totals = view.layer, view.layer.totals
        extractor = self.create_extractor(view.settings, view.extractor_version)
        if extractor.version == 1:
            extractor = replace(extractor, learned_stems=layer.stems)
        class_indices = {
            label: index
            for index, label in enumerate(totals.labels)
            if label in totals.message_counts
        }
        is_calibrated = layer.calibration.get("labels") == sorted(class_indices)
        calibration = Calibration.from_json(layer.calibration) if is_calibrated else Calibration()
        return TopicPredictor(layer.counts, class_indices, view.settings, extractor, calibration)

    def explain(self, message: bytes) -> Explanation:
        with self.begin_read_transaction() as view:
            return self._require_predictor(view).explain_text(validate_message(message))

    def classify_rows(self, view: ModelView, rows: Sequence[FeatureVector]) -> list[Verdict]:
        """Return a verdict for each row from this model's extractor."""
        return self._require_predictor(view).classify_rows(rows)

    def classify_left_out(self, view: ModelView, examples: Sequence[Example]) -> list[Verdict]:
        """Return the verdict on each learned example of a model that lacks only that example."""
        rows, labels = [e.features for e in examples], [e.label for e in examples]
        return self._require_predictor(view).classify_left_out(rows, labels)

    def learn_unlabelled(self, messages: Iterable[bytes]) -> int:
        """Self-train on `messages`, and return how many of them were given a label.

        A message that has a true label is skipped. One from an earlier call is labelled again.
        """
        unique_messages = {compute_digests(m, True): m for m in map(validate_message, messages)}
        with self.begin_write_transaction() as view:
            log = view.layer.log
            known = log.find_records(digest for digests in unique_messages for digest in digests)
            pseudo_labelled = self.select_pseudo_labelled(view, known.values())
            self.remove_records(view, [known.pop(record.digest) for record in pseudo_labelled])
            digests = sorted(d for d in unique_messages if known.keys().isdisjoint(d))
            predictor, rows = self._require_predictor(view), list[FeatureVector]()
            for batch in iterate_batches(map(unique_messages.__getitem__, digests), 1024, len):
                rows += predictor.extractor.extract_features(batch).split_rows()
            pseudo_labels = assign_pseudo_labels(predictor, rows)
            for chunk in iterate_batches(pseudo_labels, MAX_BATCH_EXAMPLES, lambda _: 0):
                examples = [Example(digests[i], label, rows[i]) for i, label, _ in chunk]
                self.learn_examples(view, examples, LabelSource.FOLDER, view.extractor_version)
                _mark_pseudo_labelled(view.layer, examples, chunk[0].weight)
        return len(pseudo_labels)

    def select_pseudo_labelled(
        self, view: ModelView, records: Collection[MessageRecord]
    ) -> list[MessageRecord]:
        retained = view.layer.log.read_retained(record.id for record in records)
        message_ids = {message.id for message in retained if message.is_suspect}
        return [record for record in records if record.id in message_ids]

    def refresh_model(self, view: ModelView) -> None:
        """Recalibrate when the labels, or enough of the messages, have changed."""
        layer, totals = view.layer, view.layer.totals
        totals.release_unused_labels()
        labels = sorted(totals.message_counts)
        is_stale = is_calibration_stale(totals.change_count, sum(totals.message_counts.values()))
        if is_stale or labels != layer.calibration.get("labels"):
            calibration = self.create_predictor(view).fit_calibration(
                layer.log.read_retained(), layer.log.read_features
            )
            layer.calibration, totals.change_count = calibration.to_json(labels), 0

    def _register_labels(self, layer: Layer, labels: Iterable[str]) -> None:
        for label in labels:
            if not isinstance(label, str) or not label:
                raise InputError(f"a label must be a non-empty string, got {label!r}")
            validate_label_count(layer.totals.assign_class_index(label) + 1)

    def _classify_batch(self, view: ModelView, messages: Sequence[bytes]) -> list[Verdict]:
        return self._require_predictor(view).classify_texts(messages)

    def _add_messages(
        self, view: ModelView, records: list[MessageRecord], rows: list[FeatureVector]
    ) -> None:
        layer, pairs = view.layer, list(zip(records, rows, strict=True))
        layer.log.write_retained(
            RetainedMessage(m.id, m.digest, m.label, m.is_correction, len(row.keys), weight=1.0)
            for m, row in pairs
        )
        layer.log.write_features((record.id, row) for record, row in pairs)
        layer.log.flush()
        _add_rows(layer, rows, [record.label for record in records], weight=1.0)

    def _remove_counts(self, layer: Layer, records: Sequence[MessageRecord]) -> CountMatrix:
        """Also delete the stem and the spelling of each word that no other message has."""
        matrix = super()._remove_counts(layer, records)
        keys = matrix.feature_keys[~layer.counts.table.contains_keys(matrix.feature_keys)]
        if words := layer.transaction.get_metadata(WORDS_METADATA):
            for key in keys.tolist():
                words.pop(str(key), None)
            layer.transaction.set_metadata(WORDS_METADATA, words)
        keys = keys[layer.stems.contains_keys(keys)]
        stem_keys = layer.stems.get_counts(keys, 1)[:, 0]
        layer.stems.add_run(SortedRun(encode_cells(keys, 0), -stem_keys))
        return matrix

    def _require_predictor(self, view: ModelView) -> TopicPredictor:
        if len(view.layer.totals.message_counts) < 2:
            raise ModelError(f"{self.store.location} needs messages under two labels or more")
        return self.create_predictor(view)


def _add_rows(layer: Layer, rows: list[FeatureVector], labels: list[str], weight: float) -> None:
    class_indices = np.array([layer.totals.labels.index(label) for label in labels])
    layer.counts.add_counts(CountMatrix.from_rows(rows), class_indices, np.full(len(rows), weight))


def _mark_pseudo_labelled(layer: Layer, examples: list[Example], weight: float) -> None:
    """Change the weight of learned `examples` from 1 to `weight`, and mark them as suspect."""
    records = layer.log.find_records(example.digests[0] for example in examples)
    messages = layer.log.read_retained(record.id for record in records.values())
    for message in messages:
        message.weight, message.is_suspect = weight, True
    layer.log.write_retained(messages)
    rows = layer.log.read_features([message.id for message in messages])
    _add_rows(layer, rows, [message.label for message in messages], weight - 1)
