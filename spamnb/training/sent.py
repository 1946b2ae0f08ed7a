"""Record the user's correspondents from sent mail, reading each file only when it has changed."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from spamnb.errors import InputError
from spamnb.mail.folders import ErrorHandler
from spamnb.spam.filter import SpamFilter
from spamnb.storage.scan_table import NO_SIGNATURE
from spamnb.training.folder_labels import SENT
from spamnb.training.message_source import MessageSource
from spamnb.training.scan_state import (
    ScanState,
    compute_signature,
    encode_scan_state,
    read_scan_state,
)


def sync_sent_mail(
    spam_filter: SpamFilter, sources: Sequence[MessageSource], on_error: ErrorHandler
) -> int:
    """Pass the messages of `sources` to `learn_sent`, and return how many were new."""
    # A separate path in the scan table, since the same root also has labelled folders.
    paths = {source.root: f"{SENT}{source.root}" for source in sources}
    with spam_filter.begin_read_transaction() as view:
        previous_state = read_scan_state(view.layer.scans, paths.values())
    known_signatures = {mark for records in previous_state.values() for mark, _ in records}
    state: ScanState = defaultdict(list)

    def iterate_messages() -> Iterator[bytes]:
        for source in sources:
            signature, errors = NO_SIGNATURE, list[InputError]()
            if source.data is None:
                with suppress(OSError):
                    signature = compute_signature(source.name, os.stat(source.name))
            if signature not in known_signatures:
                yield from (message.raw for message in source.read(errors.append))
            for error in filter(source.is_error, errors):
                on_error(error)
            if not errors and signature != NO_SIGNATURE:
                state[paths[source.root], SENT].append((signature, bytes(16)))

    new_count = spam_filter.learn_sent(iterate_messages())
    if state != previous_state:
        with spam_filter.begin_write_transaction() as view:
            for path, records_by_label in encode_scan_state(state, paths.values()).items():
                view.layer.scans.write_records(path, records_by_label)
    return new_count
