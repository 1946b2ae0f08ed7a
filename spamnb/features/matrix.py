"""`CountMatrix`: a batch of documents as a sparse matrix of feature counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import sparse

from spamnb.arrays import (
    Booleans,
    Floats,
    Integers,
    Keys,
    argsort_hashes,
    concatenate_ranges,
    mark_run_starts,
)


class FeatureVector(NamedTuple):
    """One row of a `CountMatrix`."""

    keys: Keys  # Sorted and unique.
    values: Floats | None = None  # None if every value is 1.


@dataclass(frozen=True, eq=False)
class CountMatrix:
    """A CSR matrix with one row per document and one column per feature that occurs in the batch.

    Row i has the features `entry_keys[indptr[i]:indptr[i + 1]]`. Columns are numbered on first
    use, so a matrix that is only stored or sent to another process never pays for the sort.

    >>> keys = np.array([9, 7, 9, 9], np.uint64)
    >>> matrix = CountMatrix.from_occurrences(np.array([0, 0, 1, 0]), keys, row_count=2)
    >>> matrix.feature_keys.tolist(), matrix.to_scipy().toarray().tolist()
    ([7, 9], [[1.0, 2.0], [0.0, 1.0]])
    >>> matrix @ np.array([10.0, 1.0])
    array([12.,  1.])
    """

    indptr: Integers
    entry_keys: Keys
    values: Floats | None = None  # None in a binary matrix.

    @classmethod
    def from_occurrences(
        cls, row_indices: Integers, keys: Keys, row_count: int, *, is_binary: bool = False
    ) -> CountMatrix:
        """Count the occurrences of `keys` in each row; with `is_binary`, at most one each."""
        [starts] = mark_run_starts(row_indices).nonzero()
        lengths = np.diff(starts, append=len(keys))
        return cls.from_runs(row_indices[starts], lengths, keys, row_count, is_binary=is_binary)

    @classmethod
    def from_runs(
        cls, run_rows: Integers, lengths: Integers, keys: Keys, row_count: int, *, is_binary: bool
    ) -> CountMatrix:
        """The same, for `keys` in consecutive runs that each belong to one of `run_rows`."""
        order = run_rows.argsort()
        starts, lengths = (lengths.cumsum() - lengths)[order], lengths[order]
        keys = keys.take(concatenate_ranges(starts, lengths))
        first_runs = run_rows[order].searchsorted(np.arange(row_count + 1))
        row_starts = np.append(0, lengths.cumsum())[first_runs]
        sortable_keys = keys.view(np.int64)  # Vector instructions compare signed integers faster.
        for start, end in pairwise(row_starts.tolist()):
            sortable_keys[start:end].sort()
        is_start = mark_run_starts(keys)
        is_start[row_starts[row_starts < len(keys)]] = True
        [starts] = is_start.nonzero()
        counts = None if is_binary else np.diff(starts, append=len(keys)).astype(float)
        return CountMatrix(starts.searchsorted(row_starts), keys.take(starts), counts)

    @classmethod
    def from_rows(cls, rows: Sequence[FeatureVector]) -> CountMatrix:
        indptr = np.cumsum([0, *(len(row.keys) for row in rows)])
        entry_keys = np.concatenate([np.empty(0, np.uint64), *(row.keys for row in rows)])
        if all(row.values is None for row in rows):
            return CountMatrix(indptr, entry_keys)
        values = [np.ones(len(row.keys)) if row.values is None else row.values for row in rows]
        return CountMatrix(indptr, entry_keys, np.concatenate(values))

    @property
    def row_count(self) -> int:
        return len(self.indptr) - 1

    @cached_property
    def row_lengths(self) -> Integers:
        """The number of distinct features in each row."""
        return self.indptr[1:] - self.indptr[:-1]

    @property
    def data(self) -> Floats:
        """The value of each entry."""
        return np.ones(len(self.entry_keys)) if self.values is None else self.values

    @property
    def feature_keys(self) -> Keys:
        """The key of each column, sorted so that a model is searched in one pass."""
        return self._columns[0]

    @property
    def indices(self) -> Integers:
        """The column of each entry."""
        return self._columns[1]

    @cached_property
    def _columns(self) -> tuple[Keys, Integers]:
        if self.row_count == 1:
            return self.entry_keys, np.arange(len(self.entry_keys))
        order, sorted_keys = argsort_hashes(self.entry_keys)
        is_start = mark_run_starts(sorted_keys)
        columns = is_start.astype(np.intp)  # `cumsum` is slower when it converts the type itself.
        columns[:1] = 0
        indices = np.empty(len(order), np.intp)
        indices[order] = columns.cumsum(out=columns)
        return sorted_keys.compress(is_start), indices

    def __matmul__(self, weights: Floats) -> Floats:
        """Multiply by `weights`, which has one value, or one row of values, per column."""
        if weights.ndim == 1:
            return self.sum_rows(self.multiply_entries(weights.take(self.indices)))
        data, indices = self.data.astype(weights.dtype, copy=False), self.indices
        product = np.empty((self.row_count, weights.shape[1]))
        for row, (start, end) in enumerate(pairwise(self.indptr.tolist())):
            product[row] = data[start:end] @ weights.take(indices[start:end], axis=0)
        return product

    def multiply_entries(self, factors: Floats) -> Floats:
        """Return each entry's value times its factor."""
        return factors if self.values is None else factors * self.values

    def repeat_by_row(self, row_values: Any) -> Any:
        """Expand one value per row to one per entry."""
        return np.repeat(row_values, self.row_lengths, axis=0)

    def sum_rows(self, entry_values: Any) -> Floats:
        """Reduce one value per entry to the sum for each row."""
        sums, rows = np.zeros(self.row_count), np.flatnonzero(self.row_lengths)
        sums[rows] = np.add.reduceat(entry_values, self.indptr[rows], dtype=float)
        return sums

    def select_entries(self, mask: Booleans) -> CountMatrix:
        """Return the same rows with only the entries in `mask`."""
        return self._take_entries(np.flatnonzero(mask))

    def select_columns(self, mask: Booleans) -> CountMatrix:
        """Return the same rows with only the columns in `mask`, without sorting again."""
        entries = np.flatnonzero(mask[self.indices])
        selected = self._take_entries(entries)
        indices = (np.cumsum(mask) - 1)[self.indices[entries]]
        vars(selected)["_columns"] = self.feature_keys[mask], indices
        return selected

    def slice_rows(self, start: int, stop: int) -> CountMatrix:
        """Return a view of some rows that keeps this matrix's columns."""
        indptr = self.indptr[start : stop + 1]
        entries = slice(indptr[0], indptr[-1])
        values = None if self.values is None else self.values[entries]
        rows = CountMatrix(indptr - indptr[0], self.entry_keys[entries], values)
        vars(rows)["_columns"] = self.feature_keys, self.indices[entries]
        return rows

    def _take_entries(self, entries: Integers) -> CountMatrix:
        values = None if self.values is None else self.values[entries]
        return CountMatrix(np.searchsorted(entries, self.indptr), self.entry_keys[entries], values)

    def split_rows(self) -> list[FeatureVector]:
        keys, values = self.entry_keys, self.values
        return [
            FeatureVector(keys[start:end], None if values is None else values[start:end])
            for start, end in pairwise(self.indptr.tolist())
        ]

    def to_scipy(self) -> Any:
        """Return a `scipy.sparse.csr_array` that shares this matrix's arrays."""
        shape = self.row_count, len(self.feature_keys)
        return sparse.csr_array((self.data, self.indices, self.indptr), shape=shape)
