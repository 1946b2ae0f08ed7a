"""`TextCounts`: a topic model in memory. Its counts are sums, so shards add up to the whole."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from spamnb.arrays import Floats, Keys, find_unique, sort_unique
from spamnb.errors import InputError
from spamnb.features.matrix import CountMatrix, FeatureVector
from spamnb.mail.digest import compute_message_digest
from spamnb.models.examples import compute_digests
from spamnb.models.view import Settings
from spamnb.naive_bayes.count_table import CountTable, SortedRun
from spamnb.naive_bayes.counts import FeatureCounts
from spamnb.parallel import MAX_BATCH_ROWS, iterate_batches
from spamnb.tokenization.hashing import INDEX_BITS, KEY_BITS, SHORT_KEY_MASK
from spamnb.topics.calibration import Calibration, is_calibration_stale
from spamnb.topics.features import FeatureGroup, TextExtractor
from spamnb.topics.predictor import TopicPredictor, validate_label_count
from spamnb.topics.self_training import assign_pseudo_labels
from spamnb.topics.text_log import LoggedText, TextLog
from spamnb.topics.texts import Text, load_text, read_text

_MAX_UNMERGED_CELLS = 1_500_000
_MAX_RECENT_KEYS = 1 << 18


class _Batch(NamedTuple):
    messages: list[bytes]
    indices: list[int]  # In the caller's list of texts.
    matrix: CountMatrix
    words: FeatureGroup


@dataclass
class TextCounts:
    extractor: TextExtractor
    counts: FeatureCounts = field(default_factory=FeatureCounts)
    labels: list[str] = field(default_factory=list)  # By class index; a label is never removed.
    text_counts: Counter[str] = field(default_factory=Counter)
    log: TextLog = field(default_factory=TextLog)
    words: dict[int, str] = field(default_factory=dict)  # By key.
    calibration: Calibration = Calibration()  # noqa: RUF009
    calibrated_for: tuple[float, list[str]] | None = None  # The alpha and the labels.
    change_count: int = 0  # Texts added or removed since the calibration.

    def add_texts(
        self,
        texts: Sequence[Text],
        labels: Sequence[str],
        weights: Floats,
        is_suspect: bool = False,
    ) -> None:
        class_indices = self._register_labels(sorted(set(labels)))
        classes = np.array([class_indices[label] for label in labels])
        version, runs = self.extractor.version, list[SortedRun]()
        recent_keys = np.zeros(min(_MAX_RECENT_KEYS, 64 * len(texts)), np.uint64)
        # A batch of one class makes the fewest cells.
        for batch in self._extract_batches(texts, np.argsort(classes, stable=True).tolist()):
            runs.append(
                self.counts.count_rows(batch.matrix, classes[batch.indices], weights[batch.indices])
            )
            if sum(map(len, runs)) > 3 * len(runs[0]) // 2 + _MAX_UNMERGED_CELLS:
                runs = [SortedRun.from_runs(runs)]
            self._add_words(batch.words, recent_keys)
            digests = map(compute_message_digest, batch.messages)
            rows = zip(batch.indices, digests, batch.matrix.split_rows(), strict=True)
            self.log.add_texts(
                LoggedText(digest, labels[index], float(weights[index]), row, version, is_suspect)
                for index, digest, row in rows
            )
        runs = [SortedRun.from_runs(runs)]
        self.counts.add_run(runs.pop())
        self.counts.table.merge_runs()  # One run is the fastest to search.
        self.text_counts.update(labels)
        self.change_count += len(texts)

    def add_unlabelled(self, texts: Sequence[Text], settings: Settings) -> None:
        """Self-train on those of `texts` that are not in the log."""
        unique_texts = {compute_message_digest(m): m for m in map(load_text, texts)}
        messages = [
            m for digest, m in sorted(unique_texts.items()) if not self.log.find_copies(digest)
        ]
        batches = self._extract_batches(messages, range(len(messages)))
        rows = (row for batch in batches for row in batch.matrix.split_rows())
        if pseudo_labels := assign_pseudo_labels(self.create_predictor(settings, False), rows):
            indices, labels, weights = zip(*pseudo_labels, strict=True)
            selected = [messages[index] for index in indices]
            self.add_texts(selected, labels, np.array(weights), is_suspect=True)

    def remove_texts(self, texts: Sequence[Text], labels: Sequence[str], weights: Floats) -> None:
        """Subtract texts that were added, or raise InputError and change nothing.

        A logged text is subtracted as it was added; `weights` applies to the others.
        """
        if not self.text_counts.keys() >= set(labels):
            raise InputError("cannot unlearn a label that was not learned")
        removed, logged_texts = FeatureCounts(), dict[int, LoggedText]()  # By object identity.
        removed.expand_classes(len(self.labels))
        class_indices = self._register_labels(())
        for batch in self._extract_batches(texts, range(len(texts))):
            rows, row_weights = batch.matrix.split_rows(), weights[batch.indices]
            for position, index in enumerate(batch.indices):
                digests = compute_digests(batch.messages[position], self.log.has_format_1_digests)
                digests += (compute_feature_digest(rows[position]),)
                copies = (
                    text
                    for digest in digests
                    for text in self.log.find_copies(digest)
                    if text.label == labels[index] and id(text) not in logged_texts
                )
                if logged := next(copies, None):
                    rows[position], row_weights[position] = logged.features, logged.weight
                    logged_texts[id(logged)] = logged
            classes = np.array([class_indices[labels[index]] for index in batch.indices])
            removed.add_counts(CountMatrix.from_rows(rows), classes, row_weights)
        text_counts = self.text_counts.copy()
        text_counts.subtract(labels)
        logged_counts = Counter(text.label for text in logged_texts.values())
        run = removed.table.merge_runs()
        is_emptied = np.array([not text_counts[label] for label in self.labels])
        if (
            not text_counts >= self.log.label_counts - logged_counts
            or (removed.class_totals != self.counts.class_totals)[is_emptied].any()
            or (self.counts.table.get_cell_counts(run.cells) < run.counts).any()
        ):
            raise InputError("cannot unlearn texts that were not learned under these labels")
        self.counts.add_run(SortedRun(run.cells, -run.counts))
        self.counts.class_totals -= removed.class_totals
        self.counts.class_weights -= removed.class_weights
        self.text_counts = +text_counts
        self.log.remove_texts(logged_texts.values())
        self.change_count += len(texts)
        keys = sort_unique(run.cells >> INDEX_BITS)
        for key in keys[~self.counts.table.contains_keys(keys)].tolist():
            self.words.pop(key, None)

    def merge(self, other: TextCounts) -> None:
        """Add the counts of `other`, whose extractor differs at most in version and key length."""
        class_indices = self._register_labels(other.labels)
        if other.extractor.short_keys and not self.extractor.short_keys:
            vars(self).update(vars(self._shorten_keys()))
        if self.extractor.short_keys and not other.extractor.short_keys:
            other = other._shorten_keys()
        self.counts.merge(other.counts, np.array([class_indices[x] for x in other.labels], np.intp))
        self.change_count += other.text_counts.total()
        self.text_counts += other.text_counts
        self.log.merge(other.log)
        self.words |= other.words

    def create_predictor(self, settings: Settings, is_calibrated: bool = True) -> TopicPredictor:
        """The calibration is fitted here when it is out of date, so learning never waits for it."""
        if not self.text_counts:
            raise InputError("the model has learned only blank texts")
        class_indices = self._register_labels(())
        class_indices = {label: class_indices[label] for label in self.text_counts}
        predictor = TopicPredictor(self.counts, class_indices, settings, self.extractor)
        if not is_calibrated:
            return predictor
        is_stale = is_calibration_stale(self.change_count, self.text_counts.total())
        if is_stale or self.calibrated_for != (settings.alpha, predictor.labels):
            texts = list(self.log)
            self.calibration = predictor.fit_calibration(
                (text.convert_to_retained(index) for index, text in enumerate(texts)),
                lambda indices: [texts[index].features for index in indices],
            )
            self.calibrated_for, self.change_count = (settings.alpha, predictor.labels), 0
        return replace(predictor, calibration=self.calibration)

    def find_words(self, texts: Sequence[Text]) -> dict[int, str]:
        """Return each word of `texts`, by key."""
        collector = TextCounts(self.extractor)
        for batch in self._extract_batches(texts, range(len(texts))):
            collector._add_words(batch.words, np.zeros(1, np.uint64))
        return collector.words

    def _register_labels(self, labels: Iterable[str]) -> dict[str, int]:
        """Return the class index of every label, new ones included."""
        all_labels = list(dict.fromkeys([*self.labels, *labels]))
        validate_label_count(len(all_labels))
        self.labels = all_labels
        self.counts.expand_classes(len(all_labels))
        return {label: index for index, label in enumerate(all_labels)}

    def _extract_batches(self, texts: Sequence[Text], order: Iterable[int]) -> Iterator[_Batch]:
        messages = ((index, load_text(texts[index])) for index in order)
        for pairs in iterate_batches(messages, MAX_BATCH_ROWS, lambda pair: 10 * len(pair[1])):
            indices, batch = map(list, zip(*pairs, strict=True))
            groups = self.extractor.extract_groups([read_text(message)[0] for message in batch])
            yield _Batch(batch, indices, self.extractor.build_matrix(groups, len(batch)), groups[0])

    def _add_words(self, words: FeatureGroup, recent_keys: Keys) -> None:
        """`recent_keys` is a direct-mapped cache, which spares most lookups in `self.words`."""
        slots = (words.keys >> KEY_BITS - 32).view(np.intp) * len(recent_keys) >> 32
        uncached = np.flatnonzero(recent_keys[slots] != words.keys)
        keys, positions = find_unique(words.keys[uncached])
        positions = uncached[positions]
        recent_keys[slots[positions]] = keys
        is_new = ~np.fromiter(map(self.words.__contains__, keys.tolist()), bool, len(keys))
        names = words.get_names(positions[is_new])
        self.words.update(zip(keys[is_new].tolist(), names, strict=True))

    def _shorten_keys(self) -> TextCounts:
        """Return a copy with short keys. Format 1 has long ones, which cannot be recovered."""
        run, log = self.counts.table.merge_runs(), TextLog(max_entries=self.log.max_entries)
        counts = replace(self.counts, table=CountTable(), vocabulary_size=0)
        cell_mask = ~(~SHORT_KEY_MASK << INDEX_BITS)
        counts.add_run(SortedRun.from_unsorted(run.cells & cell_mask, run.counts))
        log.add_texts(
            text._replace(features=text.features._replace(keys=text.features.keys & SHORT_KEY_MASK))
            for text in self.log
        )
        words = {key & int(SHORT_KEY_MASK): word for key, word in self.words.items()}
        extractor = replace(self.extractor, short_keys=True)
        return replace(self, extractor=extractor, counts=counts, log=log, words=words)


def compute_feature_digest(features: FeatureVector) -> bytes:
    """Return the digest of a text that an estimator of format 1 kept only the features of."""
    key_sum = int(features.keys.sum()) % (1 << KEY_BITS)
    return (key_sum << 128 - KEY_BITS).to_bytes(16)
