"""A read-only map from domain names to small integers, stored as one sorted array of hashes."""

from bisect import bisect_left
from collections.abc import Mapping
from hashlib import blake2s
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike, NDArray

_VALUE_BITS = 3


class DomainTable:
    """Each entry is a truncated hash of a name, with the name's value in its low 3 bits.

    A file is memory-mapped, so opening it costs nothing. An absent name matches an entry with
    probability `len(entries) / 2 ** (bits of the dtype - 3)`.

    >>> table = DomainTable.from_mapping({"example.com": 5}, np.uint32)
    >>> table.get_value("example.com"), table.get_value("example.org")
    (5, 0)
    """

    def __init__(self, entries: NDArray[np.unsignedinteger]) -> None:
        self.entries = entries
        self._view = entries.data  # Bisecting a memoryview is faster than one call to numpy.

    @classmethod
    def from_file(cls, path: Path) -> DomainTable:
        return cls(np.asarray(np.load(path, mmap_mode="r")))

    @classmethod
    def from_mapping(cls, values: Mapping[str, int], dtype: DTypeLike) -> DomainTable:
        """Build a table of `values`, each from 1 to 7, with entries of an unsigned `dtype`."""
        byte_count = np.dtype(dtype).itemsize
        entries = [_hash_name(name, byte_count) | value for name, value in values.items()]
        return cls(np.array(sorted(entries), dtype))

    def get_value(self, name: str) -> int:
        """Return the value of `name`, or 0 if it is absent."""
        name_hash = _hash_name(name, self._view.itemsize)
        index = bisect_left(self._view, name_hash)
        value = self._view[index] - name_hash if index < len(self._view) else 0
        return value if value < 1 << _VALUE_BITS else 0


def _hash_name(name: str, byte_count: int) -> int:
    digest = blake2s(name.encode(errors="replace")).digest()
    return int.from_bytes(digest[:byte_count]) >> _VALUE_BITS << _VALUE_BITS
