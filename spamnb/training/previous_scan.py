"""`PreviousScan`: what some sources held at the last run, and what the model has of that."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Set

from spamnb.features.extractor import EXTRACTOR_VERSION
from spamnb.storage.layer import Layer
from spamnb.storage.scan_table import NO_SIGNATURE, REMOVED, ScanTable
from spamnb.training.dataset import PERSONAL
from spamnb.training.scan import FeatureFilter
from spamnb.training.scan_state import (
    ScanState,
    SourceKey,
    find_overlapping_paths,
    is_within,
    load_scan_state,
    read_scan_state,
)


class PreviousScan:
    def __init__(self, layer: Layer, roots: Collection[str]) -> None:
        self._roots = roots
        self._state = load_scan_state(layer.scans, roots)
        self.records = layer.log.find_records({digest for _, _, digest in self._iterate_records()})
        self._digests_by_label: dict[str, set[bytes]] = defaultdict(set)
        for label, signature, digest in self._iterate_records():
            if signature != REMOVED:
                self._digests_by_label[label].add(digest)

    def get_labels(self, digests: tuple[bytes, ...]) -> set[str]:
        """Return the labels of the folders that held the message with `digests`."""
        pairs = self._digests_by_label.items()
        return {label for label, known_digests in pairs if not known_digests.isdisjoint(digests)}

    def needs_features(self, digests: tuple[bytes, ...], label: str) -> bool:
        """Return False if the message was under `label` before, and its features are current."""
        record = self.records.get(digests[0])
        return (
            record is None
            or record.extractor_version < EXTRACTOR_VERSION
            or digests[0] not in self._digests_by_label.get(label, ())
        )

    def build_cache(
        self, needs_features: FeatureFilter
    ) -> dict[bytes, list[tuple[str, tuple[bytes]]]]:
        """Return the labels and digests of each file that need not be read, by its signature."""
        cache: dict[bytes, list[tuple[str, tuple[bytes]]]] = defaultdict(list)
        stale_signatures = {NO_SIGNATURE, REMOVED}
        for label, signature, digest in self._iterate_records():
            cache[signature].append((label, (digest,)))
            if needs_features((digest,), label):
                stale_signatures.add(signature)
        for signature in stale_signatures:
            cache.pop(signature, None)
        return cache

    def find_departed_spam(self, present_digests: Set[bytes]) -> set[bytes]:
        """Return the messages that have left the spam folders, perhaps for a personal one."""
        # One that an earlier run found in a personal folder is under both "ham" and PERSONAL.
        personal_digests = self._digests_by_label.get(PERSONAL, ())
        return {
            digest
            for label, _, digest in self._iterate_records()
            if digest not in present_digests
            and digest in self.records
            and (label == "spam" or (label == "ham" and digest in personal_digests))
        }

    def find_missing_records(self, present_digests: Set[bytes]) -> ScanState:
        """Return the records of the learned messages that this run did not find."""
        missing_state: ScanState = defaultdict(list)
        for key, records in self._iterate_enclosed_state():
            if key[1] != PERSONAL:
                missing_state[key] += (
                    (signature, digest)
                    for signature, digest in records
                    if digest not in present_digests and digest in self.records
                )
        return missing_state

    def get_personal_state(self) -> ScanState:
        return {
            key: records for key, records in self._iterate_enclosed_state() if key[1] == PERSONAL
        }

    def read_digests_of_other_sources(self, table: ScanTable) -> set[bytes]:
        paths = table.list_paths()
        state = read_scan_state(table, paths - find_overlapping_paths(paths, self._roots))
        return {
            digest
            for (_, label), records in state.items()
            for signature, digest in records
            if signature != REMOVED and label != PERSONAL
        }

    def _iterate_records(self) -> Iterator[tuple[str, bytes, bytes]]:
        for (_, label), records in self._state.items():
            for signature, digest in records:
                yield label, signature, digest

    def _iterate_enclosed_state(self) -> Iterator[tuple[SourceKey, list[tuple[bytes, bytes]]]]:
        """Yield the state that lies within a root, under that root. The rest is not rescanned."""
        for (path, label), records in self._state.items():
            if enclosing_roots := [root for root in self._roots if is_within(path, root)]:
                yield (max(enclosing_roots, key=len), label), records
