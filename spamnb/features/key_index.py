"""Search for many hashes in a sorted array."""

import numpy as np
from numpy.typing import NDArray

from spamnb.arrays import Integers, Keys

_CHUNK_SIZE = 1 << 18  # Bounds the scratch memory for a large array.


class SortedKeyIndex:
    """Hashes are uniform, so the leading bits of a key nearly give its index in `sorted_keys`.

    >>> index = SortedKeyIndex(np.array([3, 5, 900], np.uint64))
    >>> index.find_indices(np.array([5, 4, 999], np.uint64))
    array([1, 1, 2])
    """

    def __init__(self, sorted_keys: Keys) -> None:
        self._keys = sorted_keys
        prefix_bits = len(sorted_keys).bit_length()
        self._shift = np.uint64(max(int(sorted_keys[-1]).bit_length() - prefix_bits, 0))
        self._prefix_starts: NDArray[np.int32] | None = None

    def find_indices(self, keys: Keys) -> Integers:
        """Like `np.searchsorted`, but the result is at most the last index."""
        sorted_keys = self._keys
        if self._prefix_starts is None:
            if len(keys) < max(len(sorted_keys) // 32, 5000):  # Too few to repay the index.
                return np.searchsorted(sorted_keys[:-1], keys)
            self._prefix_starts = self._build_prefix_starts()
        keys = np.minimum(keys, sorted_keys[-1])
        indices: Integers = self._prefix_starts.take((keys >> self._shift).view(np.intp)).astype(
            np.intp
        )
        for _ in range(2):
            indices += sorted_keys.take(indices) < keys
        unresolved = np.flatnonzero(sorted_keys.take(indices) < keys)
        indices[unresolved] = np.searchsorted(sorted_keys, keys[unresolved])
        return indices

    def _build_prefix_starts(self) -> NDArray[np.int32]:
        sizes = np.zeros(int(self._keys[-1] >> self._shift) + 2, np.int32)
        for start in range(0, len(self._keys), _CHUNK_SIZE):
            prefixes = (self._keys[start : start + _CHUNK_SIZE] >> self._shift).view(np.intp)
            sizes[prefixes[0] + 1 : prefixes[-1] + 2] += np.bincount(prefixes - prefixes[0])
        return np.cumsum(sizes, out=sizes)
