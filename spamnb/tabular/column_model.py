"""What the model of one column must provide, and the inputs that it receives."""

from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from scipy import sparse

from spamnb.arrays import Floats, Integers

# A scipy.sparse.csc_array with one row per class, so that memory follows the cells seen.
type SparseCounts = Any


class Smoothing(NamedTuple):
    alpha: float
    ddof: float


class WeightedLabels(NamedTuple):
    """The class index and sample weight of each row."""

    class_indices: Integers
    weights: Floats
    class_count: int

    @property
    def held_out_weights(self) -> Floats:
        """What leave-one-out subtracts: one copy of each row."""
        return np.minimum(self.weights, 1)

    def select_rows(self, rows: Any) -> WeightedLabels:
        return WeightedLabels(self.class_indices[rows], self.weights[rows], self.class_count)

    def sum_by_class(self, values: Floats) -> Floats:
        return np.bincount(self.class_indices, values, self.class_count).astype(float)

    def count_by_class(self, codes: Integers, code_count: int) -> SparseCounts:
        """Return the weight of each class (row) at each code (column). -1 is not counted."""
        shape = self.class_count, code_count + 1
        if shape[0] * shape[1] <= max(len(codes), 100_000):  # a dense count needs no sort
            cells = self.class_indices * shape[1] + codes + 1
            counts = np.bincount(cells, self.weights, shape[0] * shape[1]).reshape(shape)
            return sparse.csc_array(counts[:, 1:], dtype=float)
        return sparse.csc_array((self.weights, (self.class_indices, codes + 1)), shape)[:, 1:]


class ColumnModel(Protocol):
    """Estimates P(cell | class) for one column."""

    @property
    def kind(self) -> str: ...

    def convert_cells(self, column: pd.Series) -> Any:
        """Return `column` as the `cells` of the methods below, or raise InputError."""

    def expand_classes(self, class_indices: Integers, class_count: int) -> None:
        """Move the known classes to `class_indices` among `class_count` classes."""

    def add_rows(self, cells: Any, labels: WeightedLabels) -> None: ...

    def compute_log_factors(
        self, cells: Any, smoothing: Smoothing, held_out: WeightedLabels | None = None
    ) -> Floats:
        """Return log P(cell | class) with shape (classes, rows), and 0 for a missing cell.

        `held_out` has the labels of rows that were learned: each is scored without itself.
        """


def expand_sparse_classes(
    counts: SparseCounts, class_indices: Integers, class_count: int
) -> SparseCounts:
    arrays = counts.data, class_indices[counts.indices], counts.indptr
    return sparse.csc_array(arrays, shape=(class_count, counts.shape[1]))
