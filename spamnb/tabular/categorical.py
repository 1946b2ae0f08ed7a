"""P(value | class) for a column of categories: smoothed counts."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from spamnb.arrays import Floats, Integers
from spamnb.naive_bayes.smoothing import compute_log_likelihood
from spamnb.tabular.column_model import (
    Smoothing,
    SparseCounts,
    WeightedLabels,
    expand_sparse_classes,
)
from spamnb.tabular.columns import Categories, convert_to_categories


def compute_log_likelihoods(
    counts: Floats,
    class_totals: Floats,
    value_count: int,
    codes: Integers,
    alpha: float,
    held_out: WeightedLabels | None,
) -> Floats:
    """Return log P(value | class) for `codes`, which index the columns of `counts`; 0 for -1."""
    table = np.zeros((len(counts), counts.shape[1] + 1))
    if counts.size:
        table[:, :-1] = compute_log_likelihood(counts, class_totals[:, None], alpha, value_count)
    log_likelihoods = table.take(codes, axis=1)
    if held_out:
        rows = np.flatnonzero(codes >= 0)
        classes, weights = held_out.class_indices[rows], held_out.held_out_weights[rows]
        log_likelihoods[classes, rows] = compute_log_likelihood(
            np.maximum(counts[classes, codes[rows]] - weights, 0),
            np.maximum(class_totals[classes] - weights, 0),
            alpha,
            value_count,
        )
        # Without its only row, a value is unseen, and is skipped.
        log_likelihoods[:, rows[counts.sum(axis=0)[codes[rows]] <= weights]] = 0
    return log_likelihoods


@dataclass
class Categorical:
    kind: ClassVar[str] = "categorical"
    values: list[str]
    counts: SparseCounts  # one column per value

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Version 0.1 pickled dense counts.
        self.values, self.counts = state["values"], sparse.csc_array(state["counts"])

    convert_cells = staticmethod(convert_to_categories)

    def expand_classes(self, class_indices: Integers, class_count: int) -> None:
        self.counts = expand_sparse_classes(self.counts, class_indices, class_count)

    def add_rows(self, cells: Categories, labels: WeightedLabels) -> None:
        self.values = list(dict.fromkeys(self.values + cells.values))
        codes = np.append(self._find_values(cells.values), -1)[cells.codes]
        counts = labels.count_by_class(codes, len(self.values))
        if self.counts.nnz:
            self.counts.resize(counts.shape)
            counts += self.counts
        self.counts = counts

    def compute_log_factors(
        self, cells: Categories, smoothing: Smoothing, held_out: WeightedLabels | None = None
    ) -> Floats:
        indices = self._find_values(cells.values)
        is_known = indices >= 0
        # Only the values that occur in `cells` become dense.
        counts = self.counts[:, indices[is_known]].toarray()
        codes = np.append(np.where(is_known, is_known.cumsum() - 1, -1), -1)[cells.codes]
        class_totals = self.counts.sum(axis=1)
        return compute_log_likelihoods(
            counts, class_totals, len(self.values), codes, smoothing.alpha, held_out
        )

    def compute_probabilities(self, smoothing: Smoothing) -> pd.DataFrame:
        """Return P(value | class), with one row per value."""
        cells = Categories(np.arange(len(self.values)), self.values)
        return pd.DataFrame(np.exp(self.compute_log_factors(cells, smoothing).T), self.values)

    def _find_values(self, values: list[str]) -> Integers:
        indices = {value: index for index, value in enumerate(self.values)}
        return np.array([indices.get(value, -1) for value in values], np.intp)
