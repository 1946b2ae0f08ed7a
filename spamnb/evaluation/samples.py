"""Read a labelled dataset once, into samples that every fold and every alpha can reuse."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple

from spamnb.features.extractor import FeatureExtractor
from spamnb.mail.digest import compute_message_digest
from spamnb.mail.envelope import strip_envelope
from spamnb.mail.headers import decode_header, split_message
from spamnb.mail.plain_text import PlainText, derive_copy_digest
from spamnb.parallel import iterate_mail_batches, map_in_parallel
from spamnb.training.message_source import LabelledMessage
from spamnb.training.spool import FeatureSpool, serialize_features

_MAX_FIELD_BYTES = 1000


class Sample(NamedTuple):
    name: str
    label: str
    digest: bytes
    group_key: bytes  # Equal for duplicates, including the repeated rows of a table.
    subject: str  # Of a table's row, its whole text.
    sender: str = ""
    timestamp: float | None = None
    feature_offset: int = -1  # In the spool.

    @classmethod
    def from_message(cls, message: LabelledMessage) -> Sample:
        name, raw, label, _ = message
        digest = compute_message_digest(raw)
        if isinstance(raw, PlainText):
            group_key = derive_copy_digest(digest, raw.copy_index)
            return cls(name, label, digest, group_key, raw.decode(errors="replace"))
        headers, _, _ = split_message(strip_envelope(raw))
        subject, sender, date = (
            headers.get(field, b"")[:_MAX_FIELD_BYTES] for field in (b"subject", b"from", b"date")
        )
        subject_text, sender_text = decode_header(subject), decode_header(sender)
        return cls(name, label, digest, digest, subject_text, sender_text, _parse_date(date))


def read_samples(
    messages: Iterable[LabelledMessage],
    extractor: FeatureExtractor,
    spool: FeatureSpool,
    job_count: int | None,
    on_progress: Callable[[int], object],
) -> list[Sample]:
    """Return a sample for each of `messages`, and write its features to `spool`."""

    def extract_batch(batch: list[LabelledMessage]) -> list[tuple[Sample, bytes]]:
        rows = extractor.extract_features([message.raw for message in batch]).split_rows()
        pairs = zip(batch, rows, strict=True)
        return [(Sample.from_message(message), serialize_features(row)) for message, row in pairs]

    samples = []
    batches = iterate_mail_batches(messages, lambda message: len(message.raw))
    for results in map_in_parallel(extract_batch, batches, job_count):
        for sample, features in results:
            samples.append(sample._replace(feature_offset=spool.write_features(features)))
        on_progress(len(results))
    return samples


def group_duplicates(samples: Iterable[Sample]) -> list[list[Sample]]:
    """Group the copies of each message. A table's repeated rows are votes, so they stay apart."""
    groups: defaultdict[bytes, list[Sample]] = defaultdict(list)
    for sample in samples:
        groups[sample.digest].append(sample)
    return list(groups.values())


def has_conflict(copies: Sequence[Sample]) -> bool:
    return any(sample.label != copies[0].label for sample in copies)


def remove_duplicates(
    samples: Sequence[Sample], on_notice: Callable[[str], object]
) -> list[Sample]:
    """Keep each message once, and none that is under two labels, as `train` does."""
    groups = group_duplicates(samples)
    distinct_samples = [copies[0] for copies in groups if not has_conflict(copies)]
    conflict_count = sum(len(copies) for copies in groups if has_conflict(copies))
    if duplicate_count := len(samples) - conflict_count - len(distinct_samples):
        on_notice(f"Left out as duplicates: {duplicate_count:,} of {len(samples):,} messages")
    if conflict_count:
        on_notice(
            f"Left out for being under two labels: {conflict_count:,} of {len(samples):,} messages"
        )
    return distinct_samples


def _parse_date(field: bytes) -> float | None:
    with suppress(ValueError, OverflowError, IndexError):
        if parts := parsedate_tz(field.partition(b"\n")[0].decode("latin-1")):
            return mktime_tz(parts)
    return None
