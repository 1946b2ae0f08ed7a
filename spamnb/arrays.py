"""Array types, and operations on sorted arrays of feature keys."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]
Booleans = NDArray[np.bool_]
Keys = NDArray[np.uint64]


def mark_run_starts(values: Keys | Integers) -> Booleans:
    """Return a mask of the first element of each run of equal `values`."""
    is_start = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_start[1:])
    return is_start


def sum_runs(sorted_keys: Keys, values: Floats) -> tuple[Keys, Floats]:
    """Return the unique `sorted_keys`, and the sum of the `values` of each.

    >>> sum_runs(np.array([7, 9, 9], np.uint64), np.array([1.0, 2.0, 3.0]))[1].tolist()
    [1.0, 5.0]
    """
    is_start = mark_run_starts(sorted_keys)
    starts, repeats = np.flatnonzero(is_start), np.flatnonzero(~is_start)
    sums = values.take(starts)
    # `np.add.reduceat` is several times as slow on runs this short.
    np.add.at(sums, repeats - np.arange(1, len(repeats) + 1), values.take(repeats))
    return sorted_keys.take(starts), sums


def concatenate_ranges(starts: Integers, lengths: Integers) -> Integers:
    """Return the indices of the ranges with `starts` and `lengths`, one range after another.

    >>> concatenate_ranges(np.array([10, 20]), np.array([2, 3])).tolist()
    [10, 11, 20, 21, 22]
    """
    indices: Integers = (starts + lengths - lengths.cumsum()).repeat(lengths)
    indices += np.arange(len(indices))
    return indices


def argsort_hashes(keys: Keys) -> tuple[Integers, Keys]:
    """Return `np.argsort(keys)` and the sorted keys, for keys whose leading bits are uniform.

    Sorting values is three times as fast as sorting indices, so the indices replace the low bits.
    """
    index_bits = len(keys).bit_length()
    packed = keys << np.uint64(64 - int(keys.max(initial=1)).bit_length())
    packed &= ~np.uint64((1 << index_bits) - 1)
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    packed &= np.uint64((1 << index_bits) - 1)
    order = packed.view(np.intp)
    sorted_keys = keys.take(order)
    if (sorted_keys[1:] < sorted_keys[:-1]).any():  # Some differ only in the replaced bits.
        order = order[np.argsort(sorted_keys, stable=True)]
        sorted_keys = keys[order]
    return order, sorted_keys


def sort_unique(keys: Keys) -> Keys:
    """Like `np.unique`, which hashes and is several times slower on uint64."""
    sorted_keys = np.sort(keys)
    return sorted_keys[mark_run_starts(sorted_keys)]


def find_unique(keys: Keys) -> tuple[Keys, Integers]:
    """Return the sorted unique `keys`, and the index of one occurrence of each."""
    order, sorted_keys = argsort_hashes(keys)
    starts = np.flatnonzero(mark_run_starts(sorted_keys))
    return sorted_keys[starts], order[starts]
