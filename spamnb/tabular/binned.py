"""P(bin | class) for a numeric column that is split into intervals."""

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np
import pandas as pd

from spamnb.arrays import Floats, Integers
from spamnb.base_estimator import expand_class_axis
from spamnb.tabular.categorical import compute_log_likelihoods
from spamnb.tabular.column_model import Smoothing, WeightedLabels
from spamnb.tabular.columns import convert_to_floats


@dataclass
class Binned:
    kind: ClassVar[str] = "binned"
    edges: Floats  # bin i is the interval (edges[i - 1], edges[i]]
    counts: Floats  # one row per class, one column per bin

    convert_cells = staticmethod(convert_to_floats)

    def expand_classes(self, class_indices: Integers, class_count: int) -> None:
        self.counts = expand_class_axis(self.counts, class_indices, class_count)

    def add_rows(self, cells: Floats, labels: WeightedLabels) -> None:
        counts = labels.count_by_class(self._find_bins(cells), len(self.edges) + 1)
        self.counts = self.counts + counts.toarray()

    def compute_log_factors(
        self, cells: Floats, smoothing: Smoothing, held_out: WeightedLabels | None = None
    ) -> Floats:
        return self._compute_bin_log_factors(self._find_bins(cells), smoothing, held_out)

    def compute_probabilities(self, smoothing: Smoothing) -> pd.DataFrame:
        """Return P(bin | class), with one row per bin."""
        log_factors = self._compute_bin_log_factors(np.arange(len(self.edges) + 1), smoothing, None)
        return pd.DataFrame(np.exp(log_factors.T), self._format_bins())

    def _compute_bin_log_factors(
        self, bins: Integers, smoothing: Smoothing, held_out: WeightedLabels | None
    ) -> Floats:
        totals, bin_count = self.counts.sum(axis=1), len(self.edges) + 1
        return compute_log_likelihoods(
            self.counts, totals, bin_count, bins, smoothing.alpha, held_out
        )

    def _find_bins(self, cells: Floats) -> Integers:
        # With so few edges, one comparison per edge is several times faster than a binary search.
        bins = -np.isnan(cells).astype(np.int16)
        for edge in self.edges:
            bins += cells > edge
        return bins.astype(np.intp)

    def _format_bins(self) -> list[str]:
        for digits in range(5, 18):  # the fewest digits that keep the edges distinct
            edges = [f"{edge:.{digits}g}" for edge in (-np.inf, *self.edges, np.inf)]
            if len(set(edges)) == len(edges):
                break
        return [f"({low}, {high}]" for low, high in pairwise(edges)]


class Binary(Binned):
    """A column of 0 and 1, which are two categories."""

    kind: ClassVar[str] = "categorical"

    def _format_bins(self) -> list[str]:
        return ["0", "1"]
