"""`TextLog`: the texts behind a topic model in memory, for calibration and for its saved form."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from spamnb.features.matrix import FeatureVector
from spamnb.mail.plain_text import DIGEST_PREFIX_BYTES
from spamnb.storage.training_log import RetainedMessage

MAX_LOGGED_ENTRIES = 4_000_000  # 64 MB: about 80,000 headlines or 6,000 newsgroup posts.


class LoggedText(NamedTuple):
    digest: bytes
    label: str
    weight: float
    features: FeatureVector
    extractor_version: int
    is_suspect: bool = False  # Self-training chose the label, so calibration must not trust it.

    def convert_to_retained(self, message_id: int) -> RetainedMessage:
        entry_count = len(self.features.keys)
        return RetainedMessage(
            message_id,
            self.digest,
            self.label,
            False,
            entry_count,
            self.weight,
            is_suspect=self.is_suspect,
        )


@dataclass
class TextLog:
    """All texts up to `max_entries` features; then a sample by digest, the same in any order."""

    max_entries: int = field(default_factory=lambda: MAX_LOGGED_ENTRIES)
    digest_limit: int = 1 << 128
    entry_count: int = 0
    label_counts: Counter[str] = field(default_factory=Counter)
    has_format_1_digests: bool = False
    copies: dict[bytes, list[LoggedText]] = field(default_factory=dict)  # By digest prefix.

    def __iter__(self) -> Iterator[LoggedText]:
        return chain.from_iterable(self.copies.values())

    def add_texts(self, texts: Iterable[LoggedText]) -> None:
        for text in texts:
            if int.from_bytes(text.digest) < self.digest_limit:
                keys, values = text.features
                # A view would keep its whole batch in memory.
                features = FeatureVector(keys.copy(), None if values is None else values.copy())
                copies = self.copies.setdefault(text.digest[:DIGEST_PREFIX_BYTES], [])
                copies.append(text._replace(features=features))
                self.entry_count += len(keys)
                self.label_counts[text.label] += 1
                self.has_format_1_digests |= text.extractor_version == 1
        while self.entry_count > self.max_entries:
            self._lower_limit(self.digest_limit * 3 // 4)

    def merge(self, other: TextLog) -> None:
        self.max_entries = max(self.max_entries, other.max_entries)
        if other.digest_limit < self.digest_limit:
            self._lower_limit(other.digest_limit)
        self.add_texts(list(other))

    def find_copies(self, digest: bytes) -> list[LoggedText]:
        return self.copies.get(digest[:DIGEST_PREFIX_BYTES], [])

    def remove_texts(self, texts: Iterable[LoggedText]) -> None:
        """Remove entries that `find_copies` returned."""
        texts = list(texts)
        removed_ids = set(map(id, texts))
        for prefix in {text.digest[:DIGEST_PREFIX_BYTES] for text in texts}:
            if copies := [text for text in self.copies.pop(prefix) if id(text) not in removed_ids]:
                self.copies[prefix] = copies
        self._subtract_totals(texts)

    def _lower_limit(self, digest_limit: int) -> None:
        self.digest_limit = digest_limit
        for prefix, copies in list(self.copies.items()):
            if int.from_bytes(copies[0].digest) >= digest_limit:
                self._subtract_totals(self.copies.pop(prefix))

    def _subtract_totals(self, removed: list[LoggedText]) -> None:
        for text in removed:
            self.entry_count -= len(text.features.keys)
            self.label_counts[text.label] -= 1
