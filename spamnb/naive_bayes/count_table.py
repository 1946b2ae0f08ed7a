"""A sparse table of counts by feature key and class index.

A *cell* is a 64-bit integer: the feature's key, then the class index in the low `INDEX_BITS`.
"""

from functools import cached_property
from itertools import pairwise, starmap

import numpy as np
from numpy.typing import NDArray

from spamnb.arrays import (
    Booleans,
    Floats,
    Integers,
    Keys,
    argsort_hashes,
    concatenate_ranges,
    mark_run_starts,
    sum_runs,
)
from spamnb.features.key_index import SortedKeyIndex
from spamnb.tokenization.hashing import INDEX_BITS

MAX_CLASS_COUNT = 1 << int(INDEX_BITS)
CLASS_MASK = np.uint64(MAX_CLASS_COUNT - 1)
_MERGE_CHUNK_SIZE = 1 << 16  # Cells that fit in the CPU's cache are sorted fastest.


def encode_cells(keys: Keys, class_indices: Integers | int) -> Keys:
    cells: Keys = keys << INDEX_BITS | np.asarray(class_indices, np.uint64)
    return cells


class SortedRun:
    """Sorted unique cells and their counts."""

    def __init__(self, cells: Keys, counts: Floats) -> None:
        self.cells, self.counts = cells, counts

    @classmethod
    def from_unsorted(cls, cells: Keys, counts: Floats, *, has_runs: bool = False) -> SortedRun:
        """Sum the counts of equal cells, and drop those that sum to zero."""
        if has_runs:
            order = np.argsort(cells, stable=True)  # The stable sort merges presorted runs.
            cells = cells.take(order)
        else:
            order, cells = argsort_hashes(cells)
        cells, counts = sum_runs(cells, counts.take(order))
        return cls(cells, counts) if counts.all() else cls(cells[counts != 0], counts[counts != 0])

    @classmethod
    def from_runs(cls, runs: list[SortedRun]) -> SortedRun:
        """Sum `runs`, one range of cells at a time, so that only the result needs much memory."""
        runs = list(filter(None, runs))
        if len(runs) <= 1:
            return runs[0] if runs else cls(np.empty(0, np.uint64), np.empty(0))
        size, end, largest = sum(map(len, runs)), 0, max(runs, key=len)
        cells, counts = np.empty(size, np.uint64), np.empty(size)
        step = 1 + len(largest) * _MERGE_CHUNK_SIZE // size
        offsets = [[0, *run.cells.searchsorted(largest.cells[step::step]), None] for run in runs]
        for spans in zip(*(starmap(slice, pairwise(row)) for row in offsets), strict=True):
            merged = cls.from_unsorted(
                np.concatenate([run.cells[span] for run, span in zip(runs, spans, strict=True)]),
                np.concatenate([run.counts[span] for run, span in zip(runs, spans, strict=True)]),
                has_runs=len(runs) <= 4,  # A full sort is faster than merging more.
            )
            start, end = end, end + len(merged)
            cells[start:end], counts[start:end] = merged.cells, merged.counts
        for array in (cells, counts):
            array.resize(end, refcheck=False)  # In place, unlike a slice, which frees nothing.
        return cls(cells, counts)

    def __len__(self) -> int:
        return len(self.cells)

    @cached_property
    def _index(self) -> SortedKeyIndex:
        return SortedKeyIndex(self.cells)

    @cached_property
    def _group_sizes(self) -> NDArray[np.uint16]:
        """At each key's first cell, the number of its cells, which are adjacent."""
        starts = np.flatnonzero(mark_run_starts(self.cells >> INDEX_BITS))
        sizes = np.zeros(len(self.cells), np.uint16)
        sizes[starts] = np.diff(starts, append=len(self.cells))
        return sizes

    def find_first_cells(self, keys: Keys) -> tuple[Booleans, Integers]:
        """Return a mask of the keys that have a cell, and the index of the first cell of each."""
        positions = self._index.find_indices(keys << INDEX_BITS)
        return self.cells.take(positions) >> INDEX_BITS == keys, positions

    def find_entries(self, keys: Keys) -> tuple[Integers, Integers]:
        """Return the index in `keys` and the index in `cells` of every cell of those keys."""
        is_found, positions = self.find_first_cells(keys)
        rows = np.flatnonzero(is_found)
        starts = positions.take(rows)
        sizes = self._group_sizes.take(starts).astype(np.intp)
        return rows.repeat(sizes), concatenate_ranges(starts, sizes)


class CountTable:
    """A few sorted runs of decreasing size, so that a small update never rewrites a large run.

    >>> table, keys = CountTable(), np.array([7, 9], np.uint64)
    >>> table.add_run(SortedRun(encode_cells(keys, 1), np.array([2.0, 3.0])))
    >>> table.get_counts(np.array([8, 9], np.uint64), class_count=2)
    array([[0., 0.],
           [0., 3.]])
    """

    def __init__(self, run: SortedRun | None = None) -> None:
        self._runs = [run] if run else []

    def add_run(self, run: SortedRun) -> None:
        """Add counts, which are negative to remove a document."""
        merged_runs, cell_count = [run], len(run)
        while self._runs and len(self._runs[-1]) <= 2 * cell_count:
            merged_runs.append(self._runs.pop())
            cell_count += len(merged_runs[-1])
        if merged := SortedRun.from_runs(merged_runs):
            self._runs.append(merged)

    def merge_runs(self) -> SortedRun:
        """Return the whole table as one run."""
        run = SortedRun.from_runs(self._runs)
        self._runs = [run] if run else []
        return run

    def get_counts(self, keys: Keys, class_count: int) -> Floats:
        """Return an array with one row per key and one column per class."""
        counts = np.zeros((len(keys), class_count))
        for run in self._get_runs(keys):
            rows, positions = run.find_entries(keys)
            class_indices = (run.cells.take(positions) & CLASS_MASK).view(np.intp)
            np.add.at(
                counts.ravel(), rows * class_count + class_indices, run.counts.take(positions)
            )
        return counts

    def get_cell_counts(self, cells: Keys) -> Floats:
        counts = np.zeros(len(cells))
        for run in self._get_runs(cells >> INDEX_BITS):
            positions = np.searchsorted(run.cells[:-1], cells)
            counts += run.counts[positions] * (run.cells[positions] == cells)
        return counts

    def sum_counts(self, keys: Keys) -> Floats:
        """Return each key's total count over all classes."""
        totals = np.zeros(len(keys))
        for run in self._get_runs(keys):
            rows, positions = run.find_entries(keys)
            np.add.at(totals, rows, run.counts.take(positions))
        return totals

    def contains_keys(self, keys: Keys) -> Booleans:
        """Return a mask of the keys that have a count in any class."""
        if len(runs := self._get_runs(keys)) == 1:  # No other run can cancel its counts.
            return runs[0].find_first_cells(keys)[0]
        return self.sum_counts(keys) > 0

    def _get_runs(self, keys: Keys) -> list[SortedRun]:
        """Return runs that together hold all counts of `keys`."""
        return self._runs
