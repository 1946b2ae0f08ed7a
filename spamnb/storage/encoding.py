"""The bytes of a stored row of features, and of a stored bucket of counts.

Each has a plain form: little-endian uint64 keys and float64 values. Where all keys are short (see
`SHORT_KEY_MASK`), a lossless compact form takes a quarter to a half of that. The length of the
data tells the two apart.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from spamnb.arrays import Integers, Keys
from spamnb.features.matrix import FeatureVector
from spamnb.naive_bayes.count_table import SortedRun
from spamnb.tokenization.hashing import INDEX_BITS, KEY_BITS, KIND_MASK, SHORT_KEY_MASK

BUCKET_BITS = 15
BUCKET_SHIFT = 64 - BUCKET_BITS

_GAP_BITS = KEY_BITS - 32  # The zeros between a short key's hash and its kind.
_KIND_COUNT = int(KIND_MASK) + 1
_COMPACT_MARKER = b"\0"  # Makes the length odd.
# A cell without the gap and without the top bits, which its bucket gives; a part of its count.
_COMPACT_RECORD = np.dtype([("cell", "<u4"), ("count", "<f4")])
_LOW_CELL_MASK = np.uint64((_KIND_COUNT << int(INDEX_BITS)) - 1)  # The kind and the class.


def encode_features(features: FeatureVector) -> tuple[bytes, bytes]:
    """Return the keys and the values of a row. The compact form has one value per kind of key."""
    keys, values = features
    if values is None:
        return keys.astype("<u8", copy=False).tobytes(), b""
    if not np.bitwise_or.reduce(keys) & ~SHORT_KEY_MASK:
        kinds, kind_values = (keys & KIND_MASK).view(np.intp), np.zeros(_KIND_COUNT, "<f4")
        kind_values[kinds] = values
        if (kind_values[kinds] == values).all():
            short_keys = (keys >> _GAP_BITS | keys & KIND_MASK).astype("<u4")
            is_present = np.bincount(kinds, minlength=_KIND_COUNT) > 0
            return short_keys.tobytes(), kind_values[is_present].tobytes() + _COMPACT_MARKER
    return keys.astype("<u8", copy=False).tobytes(), values.astype("<f8").tobytes()


def decode_features(key_bytes: bytes, value_bytes: bytes) -> FeatureVector:
    if len(value_bytes) % 2 == 0:
        values = np.frombuffer(value_bytes, "<f8") if value_bytes else None
        return FeatureVector(np.frombuffer(key_bytes, "<u8"), values)
    short_keys = np.frombuffer(key_bytes, "<u4").astype(np.uint64)
    kinds, kind_values = short_keys & KIND_MASK, np.zeros(_KIND_COUNT)
    kind_indices = kinds.view(np.intp)
    kind_values[np.bincount(kind_indices).nonzero()] = np.frombuffer(value_bytes[:-1], "<f4")
    return FeatureVector((short_keys ^ kinds) << _GAP_BITS | kinds, kind_values[kind_indices])


def encode_buckets(run: SortedRun, buckets: Integers) -> Iterator[bytes]:
    """Yield the part of `run` that is in each of `buckets`: b"" if there is none."""
    if np.bitwise_or.reduce(run.cells) >> INDEX_BITS & ~SHORT_KEY_MASK:
        cell_view, count_view = run.cells.data, run.counts.data
        for span in _find_spans(run.cells, buckets):
            yield b"".join((cell_view[span], count_view[span]))
        return
    # A count that float32 would round takes up to three adjacent records, which sum to it.
    parts = np.empty((len(run), 3), np.float32)
    remainders = run.counts.copy()
    for part in parts.T:
        part[:] = remainders
        remainders -= part
    is_used = parts != 0
    cells = run.cells[np.flatnonzero(is_used) // 3]
    records = np.empty(len(cells), _COMPACT_RECORD)
    records["cell"] = cells >> _GAP_BITS | cells & _LOW_CELL_MASK  # Truncated to 32 bits.
    records["count"] = parts[is_used]
    record_view = records.view(np.uint64).data
    for span in _find_spans(cells, buckets):
        yield b"".join((record_view[span], _COMPACT_MARKER)) if span.stop > span.start else b""


def decode_buckets(rows: Iterable[tuple[int, bytes]]) -> SortedRun:
    """Join the (bucket, bytes) pairs of `rows`, which are in the order of their buckets."""
    cell_bytes, count_bytes, record_bytes = bytearray(), bytearray(), bytearray()
    compact_buckets, record_counts = [], []
    for bucket, data in rows:
        half, is_compact = divmod(len(data), 2)
        if is_compact:
            record_bytes += data[:-1]
            compact_buckets.append(bucket)
            record_counts.append(len(data) // _COMPACT_RECORD.itemsize)
        else:
            cell_bytes += data[:half]
            count_bytes += data[half:]
    plain_run = SortedRun(np.frombuffer(cell_bytes, np.uint64), np.frombuffer(count_bytes))
    if not record_bytes:
        return plain_run
    records = np.frombuffer(record_bytes, _COMPACT_RECORD)
    cells = records["cell"].astype(np.uint64)
    cells = (cells & ~_LOW_CELL_MASK) << _GAP_BITS | cells & _LOW_CELL_MASK
    cells |= np.repeat(np.array(compact_buckets, np.uint64) << BUCKET_SHIFT, record_counts)
    cells, counts = np.append(cells, plain_run.cells), np.append(records["count"], plain_run.counts)
    return SortedRun.from_unsorted(cells, counts, has_runs=True)


def _find_spans(cells: Keys, buckets: Integers) -> Iterator[slice]:
    first_cells = buckets.astype(np.uint64) << BUCKET_SHIFT
    starts = np.searchsorted(cells, first_cells)
    ends = np.searchsorted(cells, first_cells | ((1 << BUCKET_SHIFT) - 1), "right")
    return map(slice, starts.tolist(), ends.tolist(), strict=True)
