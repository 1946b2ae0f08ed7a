"""`FeatureCounts`: everything that naive Bayes learns. `add_counts` is the `partial_fit` step."""

from dataclasses import dataclass, field

import numpy as np

from spamnb.arrays import Floats, Integers, Keys, sum_runs
from spamnb.features.matrix import CountMatrix
from spamnb.naive_bayes.count_table import CLASS_MASK, CountTable, SortedRun, encode_cells
from spamnb.tokenization.hashing import INDEX_BITS


@dataclass
class DenseCounts:
    """The counts of some features, with the totals of the whole model: the input of a scorer."""

    counts: Floats  # One row per feature and one column per class.
    class_totals: Floats  # The sum of all features' counts in each class.
    class_weights: Floats  # The sum of the sample weights of each class's documents.
    vocabulary_size: int

    def __add__(self, other: DenseCounts) -> DenseCounts:
        """Sum two models' counts of the same features. Their vocabularies mostly overlap."""
        return DenseCounts(
            self.counts + other.counts,
            self.class_totals + other.class_totals,
            self.class_weights + other.class_weights,
            max(self.vocabulary_size, other.vocabulary_size),
        )


@dataclass
class FeatureCounts:
    """Weighted counts by feature and class, with `table` in memory or backed by a store.

    Counts are the only state, so learning adds, forgetting subtracts and merging sums. Values and
    weights that are multiples of a power of two keep every sum exact, in any order.

    >>> keys, model = np.array([7, 9, 9], np.uint64), FeatureCounts()
    >>> matrix = CountMatrix.from_occurrences(np.array([0, 0, 1]), keys, row_count=2)
    >>> model.add_counts(matrix, class_indices=np.array([0, 1]), sample_weights=np.ones(2))
    >>> model.get_counts(matrix.feature_keys).counts.tolist(), model.class_totals.tolist()
    ([[1.0, 0.0], [1.0, 1.0]], [2.0, 1.0])
    """

    table: CountTable = field(default_factory=CountTable)
    class_totals: Floats = field(default_factory=lambda: np.zeros(0))
    class_weights: Floats = field(default_factory=lambda: np.zeros(0))
    vocabulary_size: int = 0

    def get_counts(self, keys: Keys) -> DenseCounts:
        counts = self.table.get_counts(keys, len(self.class_totals))
        totals, weights = self.class_totals.copy(), self.class_weights.copy()
        return DenseCounts(counts, totals, weights, self.vocabulary_size)

    def add_counts(
        self, matrix: CountMatrix, class_indices: Integers, sample_weights: Floats
    ) -> None:
        """Add each row, times its weight, to its class. A negative weight subtracts."""
        self.add_run(self.count_rows(matrix, class_indices, sample_weights))

    def count_rows(
        self, matrix: CountMatrix, class_indices: Integers, sample_weights: Floats
    ) -> SortedRun:
        """Add the rows to the class totals, and return the cells that `add_run` must be given."""
        if not sample_weights.all():
            matrix = matrix.select_entries(matrix.repeat_by_row(sample_weights != 0))
        increments = matrix.multiply_entries(matrix.repeat_by_row(sample_weights))
        cells = encode_cells(matrix.entry_keys, matrix.repeat_by_row(class_indices))
        self.expand_classes(int(class_indices.max(initial=-1)) + 1)
        np.add.at(self.class_totals, class_indices, matrix.sum_rows(increments))
        np.add.at(self.class_weights, class_indices, sample_weights)
        return SortedRun.from_unsorted(cells, increments)

    def merge(self, other: FeatureCounts, class_indices: Integers) -> None:
        """Add all counts of `other`, whose class i is class `class_indices[i]` here."""
        run = other.table.merge_runs()
        cell_classes = class_indices[(run.cells & CLASS_MASK).view(np.intp)]
        cells = encode_cells(run.cells >> INDEX_BITS, cell_classes)
        self.add_run(SortedRun.from_unsorted(cells, run.counts, has_runs=True))
        self.expand_classes(int(class_indices.max(initial=-1)) + 1)
        self.class_totals[class_indices] += other.class_totals
        self.class_weights[class_indices] += other.class_weights

    def add_run(self, run: SortedRun) -> None:
        """Add to the table and update `vocabulary_size`; the caller updates the class totals."""
        keys, changes = sum_runs(run.cells >> INDEX_BITS, run.counts)
        totals = self.table.sum_counts(keys)
        self.table.add_run(run)
        self.vocabulary_size += int(np.count_nonzero(totals + changes) - np.count_nonzero(totals))

    def expand_classes(self, class_count: int) -> None:
        """Append empty classes until there are `class_count`."""
        if (new_class_count := class_count - len(self.class_totals)) > 0:
            self.class_totals = np.append(self.class_totals, np.zeros(new_class_count))
            self.class_weights = np.append(self.class_weights, np.zeros(new_class_count))
