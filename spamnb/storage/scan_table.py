"""`ScanTable`: what each training source contained when it was last read."""

import os
import struct
from collections.abc import Callable, Set

from spamnb.storage.transaction import Transaction

SCAN_RECORD = struct.Struct("8s16s")  # A file's signature, and the digest of a message in it.
NO_SIGNATURE = bytes(8)  # The file must be read again.
REMOVED = b"\xff" * 8  # The message has left the source, but is still in the model.


class ScanTable:
    def __init__(self, get_transaction: Callable[[], Transaction], layer_id: int) -> None:
        self._get_transaction = get_transaction
        self._layer_id = layer_id

    def list_paths(self) -> set[str]:
        query = "SELECT path FROM scans WHERE layer = ?"
        rows = self._get_transaction().execute(query, self._layer_id)
        return {os.fsdecode(path) for (path,) in rows}

    def read_records(self, path: str) -> dict[str, bytes]:
        """Return the records of the source at `path`, by label."""
        query = "SELECT label, records FROM scans WHERE layer = ? AND path = ?"
        return dict(self._get_transaction().execute(query, self._layer_id, os.fsencode(path)))

    def write_records(self, path: str, records_by_label: dict[str, bytes]) -> None:
        """Replace all records of the source at `path`."""
        transaction, key = self._get_transaction(), (self._layer_id, os.fsencode(path))
        transaction.execute("DELETE FROM scans WHERE layer = ? AND path = ?", *key)
        rows = [(*key, label, records) for label, records in records_by_label.items()]
        transaction.execute_many("INSERT INTO scans VALUES (?, ?, ?, ?)", rows)

    def delete_digests(self, digests: Set[bytes]) -> None:
        """Delete the records of forgotten messages, and the path of a source that has no others."""
        for path in self.list_paths():
            stored = self.read_records(path)
            remaining = {label: _remove_digests(data, digests) for label, data in stored.items()}
            if remaining != stored:
                self.write_records(path, {label: data for label, data in remaining.items() if data})


def _remove_digests(data: bytes, digests: Set[bytes]) -> bytes:
    # Searching for one message is a hundred times as fast as unpacking every record.
    if len(digests) < 100 and not any(digest in data for digest in digests):
        return data
    records = list(SCAN_RECORD.iter_unpack(data))
    # The records that remain of an mbox no longer list all its messages.
    stale_signatures = {signature for signature, digest in records if digest in digests} - {REMOVED}
    return b"".join(
        (NO_SIGNATURE if signature in stale_signatures else signature) + digest
        for signature, digest in records
        if digest not in digests
    )
