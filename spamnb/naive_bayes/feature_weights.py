"""Weighted naive Bayes: one exponent for each feature's factor (Zaidi and others, 2013).

    P(class | x) ∝ P(class) · exp(bias[class]) · Π P(x[feature] | class) ^ weight[feature]

Plain naive Bayes counts correlated features twice. Fitting the weights and biases by conditional
likelihood corrects that, and the score is still a product of one factor per feature.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import minimize

from spamnb.arrays import Floats, Integers
from spamnb.naive_bayes.calibration import fit_inverse_temperature
from spamnb.naive_bayes.probability import compute_log_posterior

# Precisions of the normal priors: of a weight about the mean weight, of that mean about 1, and of
# a bias about 0.
WEIGHT_PRECISION = 2.0
MEAN_WEIGHT_PRECISION = 0.1
BIAS_PRECISION = 0.1
FOLD_COUNT = 5
# With fewer rows, the biases cannot be estimated, and only the shared weight is tried.
MIN_ROWS_PER_CLASS = 3
# Cross-validation only chooses among three models, and more rows would not change the choice.
MAX_VALIDATION_ROW_COUNT = 4000
# A cross-validated gain counts if it exceeds this many standard errors.
MIN_GAIN_Z_SCORE = 1.0


class FeatureWeights(NamedTuple):
    weights: Floats  # One per feature, not negative.
    biases: Floats  # One per class.

    def scale_scores(self, factor: float, log_prior: Floats) -> FeatureWeights:
        """Raise the whole product to the power `factor`; the biases do that for the prior."""
        biases = factor * self.biases + (factor - 1) * log_prior
        return FeatureWeights(factor * self.weights, biases)


class ScoredRows(NamedTuple):
    """Labelled rows, each with factors that were estimated without that row."""

    log_factors: Floats  # Shape (features, classes, rows).
    log_prior: Floats
    class_indices: Integers
    sample_weights: Floats

    def select_rows(self, indices: Integers) -> ScoredRows:
        log_factors = self.log_factors.take(indices, axis=2)
        labels = self.class_indices[indices], self.sample_weights[indices]
        return ScoredRows(log_factors, self.log_prior, *labels)

    def predict_log_proba(self, model: FeatureWeights) -> Floats:
        """Return log P(class | row), with shape (rows, classes)."""
        scores = np.tensordot(model.weights, self.log_factors, axes=1)
        return compute_log_posterior(scores.T + (self.log_prior + model.biases))


def select_feature_weights(rows: ScoredRows) -> FeatureWeights | None:
    """Return the simplest model that cross-validation supports; None is plain naive Bayes.

    After plain naive Bayes comes one shared weight, which calibrates the probabilities and changes
    no decision, and then one weight for each feature.
    """
    feature_count, class_count, row_count = rows.log_factors.shape
    indices = np.random.default_rng(0).permutation(row_count)[:MAX_VALIDATION_ROW_COUNT]
    sample = rows.select_rows(indices[np.argsort(rows.class_indices[indices], stable=True)])
    folds = np.arange(len(indices)) % FOLD_COUNT
    plain = FeatureWeights(np.ones(feature_count), np.zeros(class_count))
    plain_scores = sample.predict_log_proba(plain)
    shared_scores, separate_scores = np.empty_like(plain_scores), np.empty_like(plain_scores)
    has_enough_rows, separate = row_count >= MIN_ROWS_PER_CLASS * class_count, None
    for fold in range(FOLD_COUNT):
        is_test = folds == fold
        train = sample.select_rows(np.flatnonzero(~is_test))
        test = sample.select_rows(np.flatnonzero(is_test))
        shared_scores[is_test] = test.predict_log_proba(_fit_shared_weight(train, plain))
        if has_enough_rows:
            separate = fit_feature_weights(train, start=separate)
            separate_scores[is_test] = test.predict_log_proba(separate)
    if has_enough_rows and _is_better(separate_scores, shared_scores, sample):
        return fit_feature_weights(rows, start=separate)
    if _is_better(shared_scores, plain_scores, sample):
        return _fit_shared_weight(sample, plain)
    return None


def fit_feature_weights(rows: ScoredRows, start: FeatureWeights | None = None) -> FeatureWeights:
    """Maximize the conditional likelihood of `rows`, under the priors above, from `start`.

    Three copies of one feature that is right 80% of the time share the weight 1:

    >>> is_right, classes = np.arange(1000) % 10 < 8, np.arange(1000) % 2
    >>> factors = np.where((np.arange(2)[:, None] == classes) == is_right, 0.8, 0.2)
    >>> rows = ScoredRows(np.log([factors] * 3), np.log([0.5, 0.5]), classes, np.ones(1000))
    >>> fit_feature_weights(rows).weights.round(2)
    array([0.33, 0.33, 0.33])
    """
    feature_count, class_count, row_count = rows.log_factors.shape
    true_classes = np.arange(row_count), rows.class_indices
    flat_factors = rows.log_factors.reshape(feature_count, -1)
    # Dividing each parameter by the root of its curvature saves most of L-BFGS's iterations.
    weight_curvatures = rows.log_factors.var(axis=1) @ rows.sample_weights + WEIGHT_PRECISION
    bias_curvatures = np.full(class_count, rows.sample_weights.sum() / class_count)
    scales = np.append(weight_curvatures, bias_curvatures) ** -0.5

    def compute_loss_and_gradient(scaled_parameters: Floats) -> tuple[float, Floats]:
        weights, biases = np.split(scaled_parameters * scales, [feature_count])
        log_posterior = rows.predict_log_proba(FeatureWeights(weights, biases))
        residuals = np.exp(log_posterior)
        residuals[true_classes] -= 1
        residuals *= rows.sample_weights[:, None]
        mean_weight = weights.mean()
        weight_penalties = WEIGHT_PRECISION * (weights - mean_weight)
        weight_penalties += MEAN_WEIGHT_PRECISION * (mean_weight - 1) / feature_count
        penalty = (weight_penalties @ (weights - 1) + BIAS_PRECISION * biases @ biases) / 2
        weight_gradient = flat_factors @ residuals.T.ravel() + weight_penalties
        bias_gradient = residuals.sum(axis=0) + BIAS_PRECISION * biases
        loss = penalty - log_posterior[true_classes] @ rows.sample_weights
        return loss, np.append(weight_gradient, bias_gradient) * scales

    start = start or FeatureWeights(
        np.full(feature_count, feature_count**-0.5), np.zeros(class_count)
    )
    result = minimize(
        compute_loss_and_gradient,
        np.append(*start) / scales,
        jac=True,
        method="L-BFGS-B",
        bounds=[(0, None)] * feature_count + [(None, None)] * class_count,
        options={"maxiter": 200, "ftol": 1e-6},
    )
    return FeatureWeights(*np.split(result.x * scales, [feature_count]))


def _fit_shared_weight(rows: ScoredRows, plain: FeatureWeights) -> FeatureWeights:
    """Temperature scaling."""
    weight = fit_inverse_temperature(rows.predict_log_proba(plain), rows.class_indices)
    return plain.scale_scores(weight, rows.log_prior)


def _is_better(log_posterior: Floats, baseline: Floats, rows: ScoredRows) -> bool:
    """Whether `log_posterior` has significantly lower log loss, or significantly fewer errors."""
    true_classes = np.arange(len(baseline)), rows.class_indices
    likelihood_gains = log_posterior[true_classes] - baseline[true_classes]
    is_correct = log_posterior.argmax(axis=1) == rows.class_indices
    accuracy_gains = is_correct * 1.0 - (baseline.argmax(axis=1) == rows.class_indices)
    z_scores = [_compute_z_score(gains, rows) for gains in (likelihood_gains, accuracy_gains)]
    return max(z_scores) > MIN_GAIN_Z_SCORE and min(z_scores) >= 0


def _compute_z_score(gains: Floats, rows: ScoredRows) -> float:
    weighted_gains = gains * rows.sample_weights
    return float(weighted_gains.sum() / (weighted_gains.std() * len(gains) ** 0.5 + 1e-12))
