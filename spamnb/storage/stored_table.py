"""A `CountTable` whose cells are stored in buckets of adjacent keys.

One message reads only the few hundred buckets that its keys fall in. A large batch reads them all,
which gives one sorted run. encoding.py has the layout of a bucket.
"""

import zlib
from collections.abc import Callable, Iterator

import numpy as np

from spamnb.arrays import Booleans, Integers, Keys
from spamnb.naive_bayes.count_table import CountTable, SortedRun
from spamnb.storage.encoding import BUCKET_BITS, BUCKET_SHIFT, decode_buckets, encode_buckets
from spamnb.storage.transaction import Transaction
from spamnb.tokenization.hashing import INDEX_BITS

_BUCKET_COUNT = 1 << BUCKET_BITS
# A larger table is never loaded whole merely to save queries.
_MAX_CACHED_KEYS = 2_000_000


class StoredCountTable(CountTable):
    """Loads buckets on demand, and writes those that changed on `flush`."""

    def __init__(self, get_transaction: Callable[[], Transaction], table: str, layer_id: int):
        super().__init__()
        self._get_transaction = get_transaction
        self._table = table
        self._first_bucket = layer_id << BUCKET_BITS
        self._is_loaded = np.zeros(_BUCKET_COUNT, bool)
        self._is_changed = np.zeros(_BUCKET_COUNT, bool)
        self.is_fully_loaded = False
        self._requested_bucket_count = 0
        self._should_load_all = False

    def add_run(self, run: SortedRun) -> None:
        buckets = get_buckets(run.cells)
        self._load_buckets(buckets)
        self._is_changed[buckets] = True
        super().add_run(run)

    def merge_runs(self) -> SortedRun:
        self._load_buckets(np.arange(_BUCKET_COUNT))
        return super().merge_runs()

    def release_partial_cache(self, key_count: int) -> None:
        """Between transactions, keep a table of `key_count` keys either whole or not at all.

        It is loaded whole once the buckets requested so far have cost as much as that would.
        """
        has_paid_off = self._requested_bucket_count >= min(key_count, _BUCKET_COUNT)
        self._should_load_all = has_paid_off and key_count <= _MAX_CACHED_KEYS
        if not self.is_fully_loaded:
            self._runs = []
            self._is_loaded[:] = False

    def flush(self) -> None:
        buckets = np.flatnonzero(self._is_changed)
        if not len(buckets):
            return
        empty_buckets = []

        def iterate_rows() -> Iterator[tuple[int, bytes, int]]:
            encoded = encode_buckets(CountTable.merge_runs(self), buckets)
            for bucket, data in zip((buckets + self._first_bucket).tolist(), encoded, strict=True):
                if data:
                    yield bucket, data, zlib.crc32(data, bucket)
                else:
                    empty_buckets.append((bucket,))

        transaction = self._get_transaction()
        transaction.execute_many(
            f"INSERT INTO {self._table} VALUES (?, ?, ?) ON CONFLICT (bucket)"
            " DO UPDATE SET records = excluded.records, checksum = excluded.checksum",
            iterate_rows(),
        )
        transaction.execute_many(f"DELETE FROM {self._table} WHERE bucket = ?", empty_buckets)
        self._is_changed[:] = False

    def _get_runs(self, keys: Keys) -> list[SortedRun]:
        if not self.is_fully_loaded:
            self._load_buckets(get_buckets(keys << INDEX_BITS))
        return self._runs

    def _load_buckets(self, buckets: Integers) -> None:
        is_missing: Booleans = np.zeros(_BUCKET_COUNT, bool)
        is_missing[buckets] = True
        is_missing &= ~self._is_loaded
        missing_count = np.count_nonzero(is_missing)
        if not missing_count:
            return
        transaction, first_bucket = self._get_transaction(), self._first_bucket
        query = f"SELECT bucket, records, checksum FROM {self._table} WHERE bucket"
        self._requested_bucket_count += int(missing_count)
        if self._should_load_all or missing_count > _BUCKET_COUNT // 4:
            is_missing = ~self._is_loaded
            last_bucket = first_bucket + _BUCKET_COUNT - 1
            rows = transaction.execute(
                f"{query} BETWEEN ? AND ? ORDER BY bucket", first_bucket, last_bucket
            )
            if self._is_loaded.any():
                rows = (row for row in rows if is_missing[row[0] - first_bucket])
        else:
            missing_buckets = np.flatnonzero(is_missing) + first_bucket
            rows = sorted(transaction.select_in(f"{query} IN", missing_buckets.tolist()))
        run = decode_buckets(
            (bucket - first_bucket, transaction.verify_checksum(data, checksum, bucket))
            for bucket, data, checksum in rows
        )
        super().add_run(run)
        self._is_loaded |= is_missing
        self.is_fully_loaded = bool(self._is_loaded.all())


def get_buckets(cells: Keys) -> Integers:
    return (cells >> BUCKET_SHIFT).view(np.intp)
