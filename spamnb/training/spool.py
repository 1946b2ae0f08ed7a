"""`FeatureSpool`: features that wait to be learned. A large mailbox's would not fit in memory."""

import os
import struct
from pathlib import Path
from tempfile import SpooledTemporaryFile

import numpy as np

from spamnb.features.matrix import FeatureVector

# The number of keys and of values, which follow as 8 bytes each. This is several times as fast as
# pickling the arrays.
_HEADER = struct.Struct("II")


def serialize_features(features: FeatureVector) -> bytes:
    """Return the form that `FeatureSpool.write_features` takes. Workers call this."""
    keys, values = features
    value_bytes = b"" if values is None else values.astype(np.float64, copy=False).tobytes()
    return _HEADER.pack(len(keys), len(value_bytes) // 8) + keys.tobytes() + value_bytes


class FeatureSpool:
    """An append-only buffer that overflows to a private file with no name in `directory`."""

    def __init__(self, directory: Path | None = None, max_memory_bytes: int = 16 * 2**20) -> None:
        is_usable = directory is not None and os.access(directory, os.W_OK)
        self._file = SpooledTemporaryFile(  # noqa: SIM115
            max_memory_bytes, buffering=2**13, dir=str(directory) if is_usable else None
        )
        self._size, self._is_at_end = 0, True

    def write_features(self, serialized_features: bytes) -> int:
        """Append one message's features, and return their offset."""
        offset = self._size
        if not self._is_at_end:  # Seeking flushes the buffer.
            self._file.seek(offset)
        self._size += self._file.write(serialized_features)
        self._is_at_end = True
        return offset

    def read_features(self, offset: int) -> FeatureVector:
        self._is_at_end = False
        self._file.seek(offset)
        key_count, value_count = _HEADER.unpack(self._file.read(_HEADER.size))
        keys = np.frombuffer(self._file.read(8 * key_count), np.uint64)
        values = np.frombuffer(self._file.read(8 * value_count)) if value_count else None
        return FeatureVector(keys, values)

    def close(self) -> None:
        self._file.close()
