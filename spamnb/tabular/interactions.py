"""Interactions: one more factor for the joint value of two to four categorical columns."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from spamnb.arrays import Floats, Integers
from spamnb.base_estimator import expand_class_axis
from spamnb.naive_bayes.feature_weights import FeatureWeights, ScoredRows
from spamnb.tabular.column_model import ColumnModel
from spamnb.tabular.columns import Categories, convert_to_categories
from spamnb.tabular.interaction_search import CodedColumn, find_interactions, join_columns
from spamnb.tabular.numeric import Numeric

# On a smaller table, the few interactions that are found make the probabilities worse.
MIN_ROW_COUNT = 1200
# A numeric column with so few values, such as codes or grades, counts as categorical here.
MAX_NUMERIC_VALUE_COUNT = 12


class Interaction(NamedTuple):
    column_indices: list[int]
    values: list[list[str]]  # of each column
    log_factors: Floats  # one row per class, one column per joint value

    def expand_classes(self, class_indices: Integers, class_count: int) -> Interaction:
        log_factors = expand_class_axis(self.log_factors, class_indices, class_count)
        return self._replace(log_factors=log_factors)

    def compute_log_factors(self, cells: Mapping[int, Categories | Floats]) -> Floats:
        """Return shape (classes, rows), with 0 where a cell is missing or has a new value."""
        columns = [
            _encode_categories(_convert_cells(cells[index]), values)
            for index, values in zip(self.column_indices, self.values, strict=True)
        ]
        return np.pad(self.log_factors, [(0, 0), (0, 1)]).take(join_columns(columns).codes, axis=1)

    def compute_factors(self) -> pd.DataFrame:
        """Return the factors, with one row for each joint value that training had."""
        factors = pd.DataFrame(np.exp(self.log_factors.T), pd.MultiIndex.from_product(self.values))
        return factors[self.log_factors.any(axis=0)]


def format_interaction(parts: Iterable[object]) -> str:
    """Join the names, or the values, of an interaction's columns."""
    return " × ".join(map(str, parts))


def is_discrete(model: ColumnModel) -> bool:
    if isinstance(model, Numeric):
        return len(model.values) <= MAX_NUMERIC_VALUE_COUNT
    return model.kind == "categorical"


def fit_interactions(
    cells: dict[int, Categories | Floats], rows: ScoredRows, weights: FeatureWeights
) -> tuple[FeatureWeights, list[Interaction]]:
    """Return the adjusted `weights` and the interactions. `cells` has the discrete columns."""
    if len(cells) < 2 or len(rows.class_indices) < MIN_ROW_COUNT:
        return weights, []
    importances = weights.weights * rows.log_factors.std(axis=1).mean(axis=1)
    values, columns = {}, {}
    for index in sorted(cells, key=importances.__getitem__, reverse=True):
        categories = _convert_cells(cells[index])
        values[index] = sorted(set(categories.values))
        if len(values[index]) > 1:
            columns[index] = _encode_categories(categories, values[index])
    # A row with a large sample weight, or in a table that is repeated, is still one observation.
    sample_weights = rows.sample_weights / (rows.sample_weights.mean() * _count_repetitions(rows))
    scores = rows.predict_log_proba(weights).T
    exponent, tables = find_interactions(columns, scores, rows.class_indices, sample_weights)
    return weights.scale_scores(exponent, rows.log_prior), [
        Interaction(list(group), [values[index] for index in group], table)
        for group, table in tables.items()
    ]


def _count_repetitions(rows: ScoredRows) -> int:
    """Return n for a table that is repeated n times. Equal rows have equal factors."""
    _, copy_counts = np.unique(rows.log_factors.sum(axis=(0, 1)), return_counts=True)
    return int(np.gcd.reduce(copy_counts))


def _convert_cells(cells: Categories | Floats) -> Categories:
    """The cells of a numeric column with few values are floats."""
    return cells if isinstance(cells, Categories) else convert_to_categories(pd.Series(cells))


def _encode_categories(cells: Categories, values: list[str]) -> CodedColumn:
    codes = {value: code for code, value in enumerate(values)}
    cell_codes = [*(codes.get(value, len(values)) for value in cells.values), len(values)]
    return CodedColumn(np.array(cell_codes)[cells.codes], len(values))
