"""Read sources in worker processes: each message's digest and, if needed, its features."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

from spamnb.errors import InputError
from spamnb.features.extractor import FeatureExtractor
from spamnb.mail.structure import attach_structure
from spamnb.models.examples import compute_digests
from spamnb.parallel import (
    MAX_WORKER_FILE_BYTES,
    iterate_mail_batches,
    map_in_parallel,
)
from spamnb.storage.scan_table import NO_SIGNATURE
from spamnb.training.message_source import LabelledMessage, MessageSource
from spamnb.training.scan_state import compute_signature
from spamnb.training.spool import FeatureSpool, serialize_features


class ScannedMessage(NamedTuple):
    source: MessageSource
    signature: bytes  # of its file
    label: str
    digests: tuple[bytes, ...]  # the current one, then any from an earlier model format
    is_correction: bool = False
    feature_offset: int | None = None  # in the spool

    @property
    def digest(self) -> bytes:
        return self.digests[0]


@dataclass
class ScanResult:
    messages: list[ScannedMessage] = field(default_factory=list)
    errors: list[tuple[MessageSource, InputError]] = field(default_factory=list)


# Plain tuples cross between processes, because pickling a NamedTuple is several times as slow.
# The source's index, the size, and a message's fields; or None if the worker reads the source.
type _Task = tuple[int, int, tuple[Any, ...] | None]
# The source's index, the label, the digests, is_correction, and the serialized features.
type _Row = tuple[int, str, tuple[bytes, ...], bool, bytes | None]
# Given a message's digests and its label, returns whether to extract its features.
type FeatureFilter = Callable[[tuple[bytes, ...], str], bool]


@dataclass
class Scanner:
    extractor: FeatureExtractor | None  # None to extract nothing
    needs_features: FeatureFilter
    cache: Mapping[bytes, Sequence[tuple[str, tuple[bytes]]]]  # labels and digests, by signature
    has_format_1_digests: bool
    is_attached: bool

    def scan_sources(
        self,
        sources: Sequence[MessageSource],
        spool: FeatureSpool,
        job_count: int | None,
        on_progress: Callable[[int], object],
    ) -> ScanResult:
        """Read each source that is not in the cache once, and write the features to `spool`."""
        result = ScanResult()
        signatures = [NO_SIGNATURE] * len(sources)
        errors: list[tuple[int, InputError]] = []

        def iterate_tasks() -> Iterator[_Task]:
            seen_signatures = set()
            for index, source in enumerate(sources):
                # Taken before reading, so that a change meanwhile is seen by the next run.
                signature, byte_count = self._inspect_source(source)
                # An index may list a file twice, and only one copy's messages may be cached.
                signatures[index] = NO_SIGNATURE if signature in seen_signatures else signature
                seen_signatures.add(signature)
                cached = self.cache.get(signature, ())
                if len(cached) > source.is_named:  # A message named singly is always read.
                    result.messages += [
                        ScannedMessage(source, signatures[index], *row) for row in cached
                    ]
                elif byte_count <= MAX_WORKER_FILE_BYTES:
                    yield index, byte_count, None
                else:
                    for message in self._read_source(index, source, errors):
                        yield index, len(message.raw), tuple(message)

        batches = iterate_mail_batches(iterate_tasks(), itemgetter(1))
        scan_batch = partial(self._scan_batch, sources)
        for rows, batch_errors in map_in_parallel(scan_batch, batches, job_count):
            errors += batch_errors
            for index, label, digests, is_correction, features in rows:
                offset = None if features is None else spool.write_features(features)
                source, signature = sources[index], signatures[index]
                result.messages.append(
                    ScannedMessage(source, signature, label, digests, is_correction, offset)
                )
            on_progress(len(rows))
        errors.sort(key=lambda pair: pair[0])
        result.errors = [(sources[index], error) for index, error in errors]
        return result

    def _inspect_source(self, source: MessageSource) -> tuple[bytes, int]:
        """Return the signature and the size of `source`."""
        if source.data is not None:
            return NO_SIGNATURE, len(source.data)
        try:
            status = os.stat(source.name)
        except OSError, ValueError:
            return NO_SIGNATURE, 0  # Reading it reports the error, or follows a rename.
        context = f"{source.root} {source.label} {self.is_attached}"
        return compute_signature(source.name, status, context), status.st_size

    def _read_source(
        self, index: int, source: MessageSource, errors: list[tuple[int, InputError]]
    ) -> Iterator[LabelledMessage]:
        return source.read(lambda error: errors.append((index, error)), self.is_attached)

    def _scan_batch(
        self, sources: Sequence[MessageSource], tasks: list[_Task]
    ) -> tuple[list[_Row], list[tuple[int, InputError]]]:
        rows: list[_Row] = []
        errors: list[tuple[int, InputError]] = []
        messages = (
            (index, message)
            for index, _, fields in tasks
            for message in (
                self._read_source(index, sources[index], errors)
                if fields is None
                else [LabelledMessage._make(fields)]
            )
        )
        # A small file may be compressed, or hold many messages, so they are batched again.
        for batch in iterate_mail_batches(messages, lambda pair: len(pair[1].raw)):
            raws = [attach_structure(message.raw) for _, message in batch]
            digests = [compute_digests(raw, self.has_format_1_digests) for raw in raws]
            selected_raws = {
                position: raws[position]
                for position, (_, message) in enumerate(batch)
                if message.is_correction or self.needs_features(digests[position], message.label)
            }
            features = self._extract_features(selected_raws)
            rows += [
                (index, label, digests[position], is_correction, features.get(position))
                for position, (index, (_, _, label, is_correction)) in enumerate(batch)
            ]
        return rows, errors

    def _extract_features(self, raws: dict[int, bytes]) -> dict[int, bytes]:
        if self.extractor is None or not raws:
            return {}
        vectors = self.extractor.extract_features(list(raws.values())).split_rows()
        return dict(zip(raws, map(serialize_features, vectors), strict=True))
