"""A user's counts: one row while they are few, and buckets once they are many.

A daemon cannot cache every user's counts, and one row is read several times as fast as the
hundreds of buckets that a message needs.
"""

import zlib
from collections.abc import Callable

import numpy as np

from spamnb.arrays import Integers
from spamnb.naive_bayes.count_table import CountTable, SortedRun
from spamnb.storage.stored_table import StoredCountTable, get_buckets
from spamnb.storage.transaction import Transaction

# Reading a row of this size, 1 MB, costs about as much as reading one message's buckets.
MAX_PACKED_CELLS = 65_536


class PackedCountTable(StoredCountTable):
    """The row holds the sorted cells, then their counts. `key_count` is the layer's vocabulary."""

    def __init__(self, get_transaction: Callable[[], Transaction], layer_id: int, key_count: int):
        super().__init__(get_transaction, "counts", layer_id)
        self._layer_id = layer_id
        self._is_packed = key_count <= MAX_PACKED_CELLS  # Until the row is found to be missing.
        self.is_fully_loaded = key_count == 0

    def flush(self) -> None:
        if self._is_packed and self._is_changed.any():
            transaction, run = self._get_transaction(), self.merge_runs()
            transaction.execute("DELETE FROM packed_counts WHERE layer = ?", self._layer_id)
            self._is_changed[:] = False
            if len(run) > MAX_PACKED_CELLS:
                self._is_packed = False
                self._is_changed[get_buckets(run.cells)] = True
            elif run:
                data = run.cells.astype("<u8").tobytes() + run.counts.astype("<f8").tobytes()
                row = self._layer_id, data, zlib.crc32(data, self._layer_id)
                transaction.execute("INSERT INTO packed_counts VALUES (?, ?, ?)", *row)
        super().flush()

    def _load_buckets(self, buckets: Integers) -> None:
        if self._is_packed and not self.is_fully_loaded:
            transaction = self._get_transaction()
            query = "SELECT records, checksum FROM packed_counts WHERE layer = ?"
            if row := transaction.execute(query, self._layer_id).fetchone():
                data = transaction.verify_checksum(row[0], row[1], self._layer_id)
                cells, counts = np.frombuffer(data, "<u8").reshape(2, -1)
                CountTable.add_run(self, SortedRun(cells, counts.view("<f8")))
            self._is_packed = self.is_fully_loaded = row is not None
        if not self.is_fully_loaded:
            super()._load_buckets(buckets)
