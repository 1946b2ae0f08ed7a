"""A numeric column whose bins, and whose choice of bins or a Gaussian, follow all rows so far."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from spamnb.arrays import Floats, Integers
from spamnb.naive_bayes.probability import compute_log_posterior
from spamnb.tabular.binned import Binary, Binned
from spamnb.tabular.column_model import (
    Smoothing,
    SparseCounts,
    WeightedLabels,
    expand_sparse_classes,
)
from spamnb.tabular.columns import convert_to_floats
from spamnb.tabular.discretization import (
    compute_total_entropy,
    find_quantile_starts,
    find_split_points,
)
from spamnb.tabular.gaussian import Gaussian

# The histogram is exact up to this many distinct values. Beyond it, neighbours are merged.
HISTOGRAM_QUANTILE_COUNT = 1000
# A value exactly halfway between two others must fall in the same bin in any units.
MIDPOINT_FRACTION = 0.500001


@dataclass
class Numeric:
    """Keeps a histogram by class, so that the order of the batches does not decide the bins."""

    gaussian: Gaussian | None  # None if bins were requested
    values: Floats  # sorted: each distinct value, or the mean of a group of them
    counts: SparseCounts  # one column per value

    @property
    def kind(self) -> str:
        return self.selected_model.kind

    convert_cells = staticmethod(convert_to_floats)

    def expand_classes(self, class_indices: Integers, class_count: int) -> None:
        if self.gaussian:
            self.gaussian.expand_classes(class_indices, class_count)
        self.counts = expand_sparse_classes(self.counts, class_indices, class_count)
        vars(self).pop("selected_model", None)

    def add_rows(self, cells: Floats, labels: WeightedLabels) -> None:
        if self.gaussian:
            self.gaussian.add_rows(cells, labels)
        if self.counts.nnz:  # each cell of the histogram is one more weighted row
            old = self.counts.tocoo()
            cells = np.append(self.values[old.col], cells)
            class_indices = np.append(old.row, labels.class_indices)
            weights = np.append(old.data, labels.weights)
            labels = WeightedLabels(class_indices, weights, labels.class_count)
        self.values, self.counts = _build_histogram(cells, labels)
        vars(self).pop("selected_model", None)

    def compute_log_factors(
        self, cells: Floats, smoothing: Smoothing, held_out: WeightedLabels | None = None
    ) -> Floats:
        return self.selected_model.compute_log_factors(cells, smoothing, held_out)

    @cached_property
    def selected_model(self) -> Gaussian | Binned:
        """The bins or, if it predicts the labels at least as well, the Gaussian."""
        all_counts = self.counts.toarray()
        if self.gaussian and self.values.tolist() == [0, 1]:
            return Binary(np.array([0.5]), all_counts)
        has_rows = all_counts.any(axis=1)
        counts = all_counts[has_rows]
        starts = find_split_points(counts)
        if self.gaussian:
            log_densities = self.gaussian.compute_log_factors(self.values, Smoothing(0, ddof=1))
            gaussian_loss = _compute_gaussian_loss(counts, log_densities[has_rows])
            if len(counts) == 1 or gaussian_loss <= _compute_binned_loss(counts, starts):
                return self.gaussian
        below, above = self.values[starts - 1], self.values[starts]
        edges = below + MIDPOINT_FRACTION * (above - below)
        return Binned(edges, np.add.reduceat(all_counts, [0, *starts], axis=1))


def create_numeric_model(kind: str, cells: Floats, class_count: int) -> Gaussian | Numeric:
    """Return an empty model for the kind "gaussian", "binned" or "auto"."""
    gaussian = Gaussian.from_values(cells, class_count)
    if kind == "gaussian":
        return gaussian
    counts = sparse.csc_array((class_count, 0))
    return Numeric(gaussian if kind == "auto" else None, np.zeros(0), counts)


def _build_histogram(cells: Floats, labels: WeightedLabels) -> tuple[Floats, SparseCounts]:
    codes, values = pd.factorize(cells, sort=True, size_hint=1024)
    weights = np.bincount(codes + 1, labels.weights, len(values) + 1)[1:]
    starts = find_quantile_starts(weights, HISTOGRAM_QUANTILE_COUNT)
    if len(starts) < len(values):
        groups = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(values)))
        fractions = weights / np.add.reduceat(weights, starts)[groups]
        # Averaging offsets keeps a group of one value exact.
        offsets = np.add.reduceat(fractions * (values - values[starts][groups]), starts)
        codes, values = np.append(groups, -1)[codes], values[starts] + offsets
    return values, labels.count_by_class(codes, len(values))


def _compute_gaussian_loss(counts: Floats, log_densities: Floats) -> float:
    """Return -log P(labels | values) under the normal densities."""
    log_posterior = compute_log_posterior(log_densities.T + np.log(counts.sum(axis=1)))
    return float(-(counts.T * log_posterior).sum())


def _compute_binned_loss(counts: Floats, starts: Integers) -> float:
    """Return the same under the bins, plus a penalty per bin: they were fitted to these labels."""
    bin_counts = np.add.reduceat(counts, [0, *starts], axis=1)
    penalty = (len(starts) + 1) * np.log(max(counts.sum(), 2))
    return float(compute_total_entropy(bin_counts).sum() + penalty)
