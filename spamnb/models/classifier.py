"""`StoredClassifier`: a model that learns and forgets individual messages in a store."""

import copy
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, compress
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from spamnb.errors import InputError, UnavailableError
from spamnb.features.extractor import FeatureExtractor
from spamnb.features.matrix import CountMatrix, FeatureVector
from spamnb.mail.plain_text import PlainText
from spamnb.models.examples import (
    MAX_BATCH_EXAMPLES,
    Example,
    LabelSource,
    compute_digests,
    interleave_groups,
)
from spamnb.models.layer_cache import LayerCache
from spamnb.models.view import ModelView, Settings
from spamnb.parallel import iterate_batches, iterate_mail_batches
from spamnb.results import Explanation, Report, Verdict
from spamnb.storage.layer import Layer
from spamnb.storage.location import Location
from spamnb.storage.store import open_store
from spamnb.storage.training_log import MessageRecord

# Learning waits this long for a database server that is restarting. Classifying does not wait.
RECONNECT_TIMEOUT_SECONDS = 5
_RECONNECT_INTERVAL_SECONDS = 0.2


class StoredClassifier(ABC):
    """A subclass supplies the extractor, the sample weights and the decision."""

    kind: ClassVar[str]

    def __init__(
        self, location: Location | None, settings: Settings, must_exist: bool, user: str | None
    ) -> None:
        """`settings` apply to a new model, which is created when something is first learned."""
        new_metadata = {"kind": self.kind, "settings": vars(settings)}
        self.user = user
        self.store = open_store(location, None if must_exist else new_metadata)
        self._layer_cache = LayerCache(self.kind)
        try:
            with self.begin_read_transaction():
                pass  # Reports a model of another kind now, not on first use.
        except BaseException:
            self.close()
            raise

    @abstractmethod
    def create_extractor(self, settings: Settings, version: int) -> FeatureExtractor: ...

    @abstractmethod
    def explain(self, message: bytes) -> Explanation:
        """Return the verdict on `message`, and the evidence that sums to its score."""

    @abstractmethod
    def classify_rows(self, view: ModelView, rows: Sequence[FeatureVector]) -> list[Verdict]:
        """Return a verdict for each row from this model's extractor."""

    @abstractmethod
    def classify_left_out(self, view: ModelView, examples: Sequence[Example]) -> list[Verdict]:
        """Return the verdict on each learned example, with its own counts subtracted."""

    @abstractmethod
    def _classify_batch(self, view: ModelView, messages: Sequence[bytes]) -> list[Verdict]: ...

    @abstractmethod
    def _register_labels(self, layer: Layer, labels: Iterable[str]) -> None:
        """Give each label a class index in `layer.totals.labels`, or raise InputError."""

    @abstractmethod
    def _add_messages(
        self, view: ModelView, records: list[MessageRecord], rows: list[FeatureVector]
    ) -> None:
        """Weight newly recorded messages, retain them and add their counts."""

    @abstractmethod
    def refresh_model(self, view: ModelView) -> None:
        """Update what follows from the set of messages, such as calibration. Runs on commit."""

    def select_pseudo_labelled(
        self, view: ModelView, records: Collection[MessageRecord]
    ) -> list[MessageRecord]:
        """Return those of `records` whose label the model gave them itself."""
        return []

    def _remove_counts(self, layer: Layer, records: Sequence[MessageRecord]) -> CountMatrix:
        """Subtract what messages added, and return their features."""
        retained = layer.log.read_retained(record.id for record in records)
        retained = [message for message in retained if message.weight]
        matrix = CountMatrix.from_rows(layer.log.read_features([m.id for m in retained]))
        class_indices = np.array([layer.totals.labels.index(m.label) for m in retained], np.intp)
        layer.counts.add_counts(matrix, class_indices, -np.array([m.weight for m in retained]))
        return matrix

    @property
    def path(self) -> Path | None:
        return self.store.path

    @property
    def settings(self) -> Settings:
        with self.begin_read_transaction() as view:
            return view.settings

    @property
    def messages(self) -> dict[str, int]:
        """The number of messages learned under each label; with a user, that user's."""
        with self.begin_read_transaction() as view:
            return dict(sorted(view.layer.totals.message_counts.items()))

    def select_user(self, user: str | None) -> Self:
        """Return this model as `user` sees it. Both share one store; closing either closes it."""
        selected = copy.copy(self)
        selected.user = user
        return selected

    def classify(self, message: bytes) -> Verdict:
        return self.classify_many([message])[0]

    def classify_many(self, messages: Iterable[bytes]) -> list[Verdict]:
        """Return a verdict for each message; several times as fast as one call each."""
        verdicts = []
        # `messages` is consumed outside any transaction, so a generator may use this model.
        for batch in iterate_mail_batches(map(validate_message, messages), len):
            with self.begin_read_transaction() as view:
                verdicts += self._classify_batch(view, batch)
        return verdicts

    def learn(self, message: bytes, label: str) -> Report:
        """Learn or relabel a message as a correction. It is durable when this returns."""
        return self.partial_fit([message], [label], label_source=LabelSource.CORRECTION)

    def partial_fit(
        self,
        messages: Iterable[bytes],
        labels: Iterable[str],
        *,
        label_source: LabelSource = LabelSource.FOLDER,
    ) -> Report:
        """Learn or relabel a batch atomically. Its order does not matter."""
        messages, labels = list(map(validate_message, messages)), list(labels)
        if len(messages) != len(labels):
            raise InputError(f"there are {len(messages)} messages but {len(labels)} labels")
        # Learning is idempotent, so it is safe to repeat even if the commit's outcome is unknown.
        deadline = time.monotonic() + RECONNECT_TIMEOUT_SECONDS
        while True:
            try:
                return self._learn_messages(messages, labels, label_source)
            except UnavailableError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(_RECONNECT_INTERVAL_SECONDS)

    def _learn_messages(
        self, messages: list[bytes], labels: list[str], label_source: LabelSource
    ) -> Report:
        report = Report()
        with self.begin_write_transaction() as view:
            digests = [compute_digests(raw, view.has_format_1_digests) for raw in messages]
            current_digests = [message_digests[0] for message_digests in digests]
            if len(set(zip(current_digests, labels, strict=True))) > len(set(current_digests)):
                raise InputError("one message is given under two labels")
            extractor = self.create_extractor(view.settings, view.extractor_version)
            order = interleave_groups(labels)
            for batch in iterate_batches(order, MAX_BATCH_EXAMPLES, lambda i: len(messages[i])):
                rows = extractor.extract_features([messages[i] for i in batch]).split_rows()
                examples = [
                    Example(digests[i], labels[i], row) for i, row in zip(batch, rows, strict=True)
                ]
                report += self.learn_examples(view, examples, label_source, extractor.version)
            view.layer.log.set_origins(dict.fromkeys(current_digests, b""))
        return report

    def learn_examples(
        self,
        view: ModelView,
        examples: Sequence[Example],
        label_source: LabelSource,
        extractor_version: int,
    ) -> Report:
        """Learn up to `MAX_BATCH_EXAMPLES` messages within a write transaction.

        A known message is replaced if its label differs, its features are outdated, or its folder
        label is now confirmed by a correction; only the first of these counts as relabelled.
        """
        layer = view.layer
        self._register_labels(layer, dict.fromkeys(example.label for example in examples))
        unique_examples = {example.digests[0]: example for example in examples}
        known = layer.log.find_records(d for example in examples for d in example.digests)
        next_id, learned_count, relabelled_count = layer.log.get_next_id(), 0, 0
        replaced, records, rows = dict[int, MessageRecord](), list[MessageRecord](), []
        for digest, (digests, label, features) in unique_examples.items():
            previous = next((known[d] for d in digests if d in known), None)
            is_correction, origin = label_source is LabelSource.CORRECTION, None
            if previous is None:
                learned_count += 1
            elif previous.label != label:
                relabelled_count += 1
                is_correction = True  # Somebody moved it, so its new label is not noise.
            elif (
                previous.extractor_version < extractor_version
                or is_correction > previous.is_correction
            ):
                is_correction, origin = (
                    bool(is_correction or previous.is_correction),
                    previous.origin,
                )
            else:
                continue
            replaced |= {known[d].id: known[d] for d in digests if d in known}
            message_id = next_id + len(records)
            records.append(
                MessageRecord(message_id, digest, label, is_correction, origin, extractor_version)
            )
            rows.append(features)
        self.remove_records(view, list(replaced.values()))
        if records:
            layer.log.insert_records(records)
            _update_totals(layer, records, +1)
            self._add_messages(view, records, rows)
        unchanged_count = len(examples) - learned_count - relabelled_count
        return Report(learned_count, relabelled_count, unchanged_count)

    def remove_records(self, view: ModelView, records: Sequence[MessageRecord]) -> None:
        """Forget messages within a write transaction."""
        for batch in iterate_batches(records, MAX_BATCH_EXAMPLES, lambda record: 0):
            self._remove_counts(view.layer, batch)
            view.layer.log.delete_records([record.id for record in batch])
            _update_totals(view.layer, batch, -1)

    def forget(self, message: bytes) -> bool:
        """Remove `message` from the model. Return False if it was never learned."""
        with self.begin_read_transaction() as view:
            digests = compute_digests(validate_message(message), view.has_format_1_digests)
        return self.forget_digests(digests) > 0

    def forget_digests(self, digests: Sequence[bytes]) -> int:
        """Forget the messages recorded under any of `digests`, and return their number."""
        with self.begin_read_transaction() as view:
            if not view.layer.log.find_records(digests):
                return 0  # Without creating the model.
        with self.begin_write_transaction() as view:
            records = list(view.layer.log.find_records(digests).values())
            self.remove_records(view, records)
            view.layer.scans.delete_digests(set(digests))
        self.store.erase_deleted_rows()
        return len(records)

    def forget_texts(self, texts: Iterable[str]) -> int:
        """Forget every row that was learned with one of `texts`, and return their number."""
        with self.begin_write_transaction() as view:
            rows = [PlainText.from_text(text) for text in set(texts)]
            records: dict[bytes, MessageRecord] = {}
            while rows:  # Copies are numbered consecutively.
                digests = [compute_digests(row, view.has_format_1_digests) for row in rows]
                known = view.layer.log.find_records(chain.from_iterable(digests))
                records |= known
                rows = list(compress(rows, (any(map(known.get, keys)) for keys in digests)))
                for row in rows:
                    row.copy_index += 1
            self.remove_records(view, list(records.values()))
            view.layer.scans.delete_digests(records.keys())
        self.store.erase_deleted_rows()
        return len(records)

    def label_of(self, message: bytes) -> str | None:
        """Return the label under which `message` was learned, or None."""
        with self.begin_read_transaction() as view:
            digests = compute_digests(validate_message(message), view.has_format_1_digests)
            records = view.layer.log.find_records(digests)
        return next((record.label for record in records.values()), None)

    @contextmanager
    def begin_read_transaction(self) -> Iterator[ModelView]:
        with self.store.begin_read_transaction() as transaction:
            yield self._layer_cache.load_view(transaction, self.user)

    @contextmanager
    def begin_write_transaction(self, *, should_refresh: bool = True) -> Iterator[ModelView]:
        """All changes to the view's layer are committed together, or not at all.

        Without `should_refresh`, `refresh_model` is left to the caller or the next transaction.
        """
        with self.store.begin_write_transaction() as transaction:
            view = self._layer_cache.load_writable_view(transaction, self.user)
            yield view
            if should_refresh:
                self.refresh_model(view)
            view.layer.flush()

    def close(self) -> None:
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def validate_message(message: bytes) -> bytes:
    if not isinstance(message, bytes | bytearray | memoryview):
        raise InputError(
            "a message must be bytes, as from Path.read_bytes() or str.encode(),"
            f" got {type(message).__name__}"
        )
    return message if isinstance(message, bytes) else bytes(message)


def _update_totals(layer: Layer, records: Sequence[MessageRecord], sign: int) -> None:
    totals = layer.totals
    totals.change_count += len(records)
    for counts, names in (
        (totals.message_counts, (record.label for record in records)),
        (totals.version_counts, (str(record.extractor_version) for record in records)),
    ):
        for name, count in Counter(names).items():
            counts[name] = counts.get(name, 0) + sign * count
            if not counts[name]:
                del counts[name]
