"""Column weights: the sample of rows that they are fitted on, and their effect on a factor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from spamnb.arrays import Floats, Integers
from spamnb.base_estimator import expand_class_axis
from spamnb.naive_bayes.feature_weights import FeatureWeights, ScoredRows, select_feature_weights
from spamnb.tabular.column_model import ColumnModel, Smoothing, WeightedLabels
from spamnb.tabular.interactions import Interaction, fit_interactions, is_discrete
from spamnb.tabular.text import Text

# A smaller table is an exercise, whose result must be the textbook's.
MIN_ROW_COUNT = 50
# Bounds on the sample: its rows, and its factors (rows × columns × classes).
MAX_SAMPLE_ROW_COUNT = 30_000
MAX_SAMPLE_FACTOR_COUNT = 5_000_000
WORKING_ARRAY_COUNT = 8  # of rows × classes, which fitting needs however few the columns are
# A zero count or a zero variance gives a ratio of e^-700 or less, which would decide the weights.
MIN_LOG_RATIO = -30.0


class Weighting(NamedTuple):
    """What a weighted model adds to plain naive Bayes."""

    weights: Floats  # one per column
    biases: Floats  # one per class
    interactions: list[Interaction]

    def expand_classes(self, class_indices: Integers, class_count: int) -> Weighting:
        return Weighting(
            self.weights,
            expand_class_axis(self.biases, class_indices, class_count),
            [item.expand_classes(class_indices, class_count) for item in self.interactions],
        )


def clip_log_factors(log_factors: Floats) -> Floats:
    """Limit how far each class's factor (axis 0) lies below the largest one."""
    return np.maximum(log_factors, log_factors.max(axis=0) + MIN_LOG_RATIO)


@dataclass
class RowSample:
    """A uniform sample of the learned rows: those with the lowest random priorities."""

    columns: list[pd.Series]
    labels: WeightedLabels
    priorities: Floats
    class_weights: Floats  # of all rows that the sample was drawn from
    seen_row_count: int = 0

    @classmethod
    def from_class_count(cls, class_count: int) -> RowSample:
        labels = WeightedLabels(np.zeros(0, np.intp), np.zeros(0), class_count)
        return cls([], labels, np.zeros(0), np.zeros(class_count))

    def expand_classes(self, class_indices: Integers, class_count: int) -> None:
        indices = class_indices[self.labels.class_indices]
        self.labels = WeightedLabels(indices, self.labels.weights, class_count)
        self.class_weights = expand_class_axis(self.class_weights, class_indices, class_count)

    def add_rows(self, columns: list[pd.Series], labels: WeightedLabels) -> None:
        # Continuing one random sequence makes the sample independent of the batch size.
        generator = np.random.Generator(np.random.PCG64(0).advance(self.seen_row_count))
        priorities = np.append(self.priorities, generator.random(len(labels.weights)))
        array_count = max(len(columns), WORKING_ARRAY_COUNT)
        capacity = MAX_SAMPLE_FACTOR_COUNT // (array_count * labels.class_count)
        capacity = min(max(capacity, MIN_ROW_COUNT), MAX_SAMPLE_ROW_COUNT, len(priorities))
        retained = np.sort(np.argpartition(priorities, capacity - 1)[:capacity])
        old_rows, new_rows = np.split(retained, [np.searchsorted(retained, len(self.priorities))])
        new_rows = new_rows - len(self.priorities)
        parts = [column.iloc[new_rows] for column in columns]
        if len(old_rows):
            pairs = zip(self.columns, parts, strict=True)
            parts = [_concatenate_columns(old.iloc[old_rows], new) for old, new in pairs]
        self.columns = [part.reset_index(drop=True) for part in parts]
        self.labels = WeightedLabels(
            np.append(self.labels.class_indices[old_rows], labels.class_indices[new_rows]),
            np.append(self.labels.weights[old_rows], labels.weights[new_rows]),
            labels.class_count,
        )
        self.priorities = priorities[retained]
        self.class_weights = self.class_weights + labels.sum_by_class(labels.weights)
        self.seen_row_count += len(labels.weights)

    def is_representative(self, class_weights: Floats) -> bool:
        """Whether it was drawn from at least half of each class. `fit` retains no sample."""
        return bool((2 * self.class_weights >= class_weights).all())


def _concatenate_columns(first: pd.Series, second: pd.Series) -> pd.Series:
    parts = [first, second]
    if first.dtype != second.dtype:  # pandas would convert integer codes to floats
        parts = [part.astype(object).where(part.notna(), None) for part in parts]
    return pd.concat(parts)


def fit_weighting(
    sample: RowSample,
    models: Sequence[ColumnModel | None],
    smoothing: Smoothing,
    class_weights: Floats,
    log_prior: Floats,
) -> Weighting | None:
    """Fit on the leave-one-out factors of `sample`. Return None if nothing brings a gain."""
    labels, has_rows = sample.labels, class_weights > 0
    if len(labels.weights) < MIN_ROW_COUNT or has_rows.sum() < 2:
        return None
    log_factors = np.zeros((len(models), has_rows.sum(), len(labels.weights)))
    discrete_cells = {}
    for index, (model, column) in enumerate(zip(models, sample.columns, strict=True)):
        if model:
            cells = model.convert_cells(column)
            if is_discrete(model):
                discrete_cells[index] = cells
            if isinstance(model, Text):
                factors = model.fit_calibration(cells, labels)
            else:
                factors = model.compute_log_factors(cells, smoothing, labels)
            log_factors[index] = (clip_log_factors(factors) - factors.max(axis=0))[has_rows]
    # The sample may cover the classes unequally, and weights that sum to 1 are still many rows.
    classes = labels.class_indices
    weights = labels.weights * class_weights[classes] / sample.class_weights[classes]
    weights *= max(len(weights), labels.weights.sum()) / weights.sum()
    class_indices = (has_rows.cumsum() - 1)[classes]
    rows = ScoredRows(log_factors, log_prior[has_rows], class_indices, weights)
    fitted = select_feature_weights(rows)
    feature_weights = fitted or FeatureWeights(np.ones(len(models)), np.zeros(has_rows.sum()))
    feature_weights, interactions = fit_interactions(discrete_cells, rows, feature_weights)
    if not fitted and not interactions:
        return None
    weighting = Weighting(*feature_weights, interactions)
    return weighting.expand_classes(np.flatnonzero(has_rows), len(has_rows))
