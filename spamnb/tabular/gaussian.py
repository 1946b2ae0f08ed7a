"""p(x | class) for a numeric column: a normal density, from running moments."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from spamnb.arrays import Floats, Integers
from spamnb.base_estimator import expand_class_axis
from spamnb.tabular.column_model import Smoothing, WeightedLabels
from spamnb.tabular.columns import convert_to_floats

# The minimum variance of a class, as a fraction of the column's, so that units do not matter.
MIN_VARIANCE_FRACTION = 1e-9
# The square of a larger z-score would overflow.
MAX_Z_SCORE = 1e150


def compute_log_density(x: Floats, mean: Floats, deviation: Floats) -> Floats:
    """Return the log of the normal density: -((x - mean) / deviation)² / 2 - log(deviation √(2π)).

    >>> float(np.exp(compute_log_density(0.697, mean=0.574, deviation=0.129)).round(2))
    1.96
    """
    z_score = np.clip((x - mean) / deviation, -MAX_Z_SCORE, MAX_Z_SCORE)
    log_density: Floats = -0.5 * z_score**2 - np.log(deviation * np.sqrt(2 * np.pi))
    return log_density


@dataclass
class Gaussian:
    kind: ClassVar[str] = "gaussian"
    # Moments are of (x - origin) / unit, which neither overflows nor loses small differences.
    origin: float
    unit: float
    moments: Floats  # for each class: row count, total weight, mean, sum of squared deviations

    @classmethod
    def from_values(cls, values: Floats, class_count: int) -> Self:
        """Return an empty model, scaled to the range of `values`."""
        low, high = float(np.nanmin(values)), float(np.nanmax(values))
        return cls(low, high - low or abs(low) or 1.0, np.zeros((class_count, 4)))

    convert_cells = staticmethod(convert_to_floats)

    def expand_classes(self, class_indices: Integers, class_count: int) -> None:
        self.moments = expand_class_axis(self.moments, class_indices, class_count)

    def add_rows(self, cells: Floats, labels: WeightedLabels) -> None:
        """Merge the batch's moments into the running ones (Chan, Golub and LeVeque)."""
        is_missing = np.isnan(cells)
        if is_missing.any():
            cells, labels = cells[~is_missing], labels.select_rows(~is_missing)
        x = (cells - self.origin) / self.unit
        row_count = np.bincount(labels.class_indices, minlength=labels.class_count)
        weight = labels.sum_by_class(labels.weights)
        mean = _divide_or_zero(labels.sum_by_class(labels.weights * x), weight)
        sum_of_squares = labels.sum_by_class(labels.weights * (x - mean[labels.class_indices]) ** 2)
        _, old_weight, old_mean, _ = self.moments.T
        shift, fraction = mean - old_mean, _divide_or_zero(weight, old_weight + weight)
        sum_of_squares += shift**2 * old_weight * fraction
        increments = row_count, weight, shift * fraction, sum_of_squares
        self.moments = self.moments + np.column_stack(increments)

    def compute_parameters(self, ddof: float) -> tuple[Floats, Floats]:
        """Return each class's mean and standard deviation, which is 0 for a constant column."""
        row_count, weight, mean, sum_of_squares = self.moments.T
        column_mean = np.average(mean, weights=weight)
        column_variance = (sum_of_squares + weight * (mean - column_mean) ** 2).sum() / weight.sum()
        # A weight counts as that many rows, but small weights do not reduce the row count.
        sample_size = np.maximum(row_count, weight)
        degrees_of_freedom = weight * _divide_or_zero(sample_size - ddof, sample_size)
        # A class of one row takes the pooled variance; an empty class takes the column's.
        has_variance = (sample_size > 1) & (degrees_of_freedom > 0)
        pooled_variance = _divide_or_zero(
            sum_of_squares[has_variance].sum(), degrees_of_freedom[has_variance].sum()
        )
        variance = np.select(
            [has_variance, row_count > 0],
            [_divide_or_zero(sum_of_squares, degrees_of_freedom), pooled_variance],
            column_variance,
        )
        deviation = np.sqrt(np.maximum(variance, MIN_VARIANCE_FRACTION * column_variance))
        mean = np.where(row_count, mean, column_mean)
        return self.origin + self.unit * mean, self.unit * deviation

    def compute_log_factors(
        self, cells: Floats, smoothing: Smoothing, held_out: WeightedLabels | None = None
    ) -> Floats:
        mean, deviation = self.compute_parameters(smoothing.ddof)
        if not deviation.all():
            return np.zeros((len(mean), len(cells)))
        log_factors = compute_log_density(cells, mean[:, None], deviation[:, None])
        if held_out:
            # Removing one of n values moves the mean away from it, by 1 / (n - 1) of the distance.
            classes = held_out.class_indices
            weight = held_out.held_out_weights
            shift = _divide_or_zero(weight, self.moments[classes, 1] - weight)
            own_mean = mean[classes] - shift * (cells - mean[classes])
            own_factors = compute_log_density(cells, own_mean, deviation[classes])
            log_factors[classes, np.arange(len(cells))] = own_factors
        log_factors[:, np.isnan(cells)] = 0
        return log_factors


def _divide_or_zero(numerator: Floats, denominator: Floats) -> Floats:
    quotient: Floats = numerator / np.where(denominator > 0, denominator, np.inf)
    return quotient
