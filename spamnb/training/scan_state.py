"""What each source contained when it was last read.

That distinguishes a message that has moved from one that has not, and spares reading a file again.
"""

import os
from collections.abc import Collection, Iterable, Mapping
from hashlib import blake2b

from spamnb.storage.scan_table import SCAN_RECORD, ScanTable

type SourceKey = tuple[str, str]  # the real path of a source, and a label
type ScanRecord = tuple[bytes, bytes]  # a file's signature, and the digest of a message in it
type ScanState = dict[SourceKey, list[ScanRecord]]


def compute_signature(path: str, status: os.stat_result, context: str = "") -> bytes:
    """Return 8 bytes that change when the file changes, or the `context` in which it is read."""
    times = f"{status.st_mtime_ns} {status.st_ctime_ns}"
    description = f"{status.st_ino} {status.st_size} {times} {path} {context}"
    return blake2b(description.encode(errors="surrogatepass"), digest_size=8).digest()


def is_within(path: str, root: str) -> bool:
    return path == root or path.startswith(os.path.join(root, ""))


def find_overlapping_paths(paths: Iterable[str], roots: Collection[str]) -> set[str]:
    return {path for path in paths if any(is_within(path, r) or is_within(r, path) for r in roots)}


def load_scan_state(table: ScanTable, roots: Collection[str]) -> ScanState:
    """Return the state of `roots`; for a new root, that of the sources around or inside it."""
    stored_paths = table.list_paths()
    new_roots = set(roots) - stored_paths
    paths = stored_paths.intersection(roots) | find_overlapping_paths(stored_paths, new_roots)
    return read_scan_state(table, paths)


def read_scan_state(table: ScanTable, paths: Iterable[str]) -> ScanState:
    return {
        (path, label): list(SCAN_RECORD.iter_unpack(data))
        for path in paths
        for label, data in table.read_records(path).items()
    }


def encode_scan_state(state: ScanState, roots: Iterable[str]) -> dict[str, dict[str, bytes]]:
    """Return the records of each of `roots` in the form that `ScanTable` stores."""
    encoded: dict[str, dict[str, bytes]] = {root: {} for root in roots}
    for (root, label), records in state.items():
        if records:
            encoded[root][label] = b"".join(map(b"".join, records))
    return encoded


def find_changed_scans(
    table: ScanTable, encoded_state: Mapping[str, dict[str, bytes]]
) -> dict[str, dict[str, bytes]]:
    return {
        root: records
        for root, records in encoded_state.items()
        if records != table.read_records(root)
    }
