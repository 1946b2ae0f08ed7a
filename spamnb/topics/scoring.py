"""Naive Bayes scores of texts, before calibration."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from spamnb.arrays import Booleans, Floats, Integers, Keys
from spamnb.features.matrix import CountMatrix, FeatureVector
from spamnb.naive_bayes.complement import compute_complement_weights
from spamnb.naive_bayes.counts import DenseCounts, FeatureCounts
from spamnb.naive_bayes.multinomial import compute_feature_log_probs, compute_joint_log_likelihood
from spamnb.naive_bayes.smoothing import compute_log_likelihood
from spamnb.parallel import MAX_BATCH_ROWS, iterate_batches
from spamnb.topics.features import VALUE_RESOLUTION

DEFAULT_ALPHA = 0.05
TEXTBOOK_ALPHA = 1.0
_BLOCK_CELLS = 1 << 16  # Weights are computed in blocks that fit in the CPU's cache.


class Variant(NamedTuple):
    """One variant of naive Bayes: score = values @ weights + log prior."""

    compute_weights: Callable[[DenseCounts, float], Floats]  # Given the counts and alpha.
    compute_log_prior: Callable[[Floats], Floats]  # Given the number of texts in each class.


def _compute_complement_weights(model: DenseCounts, alpha: float) -> Floats:
    totals = model.class_totals + VALUE_RESOLUTION  # A class may have only empty texts.
    if totals.shape[-1] == 1:
        return np.zeros_like(model.counts)
    alphas = _scale_alpha(alpha, totals.sum(axis=-1, keepdims=True) - totals)
    return compute_complement_weights(model.counts, totals, alphas, vocabulary_size=0)


def _compute_multinomial_weights(model: DenseCounts, alpha: float) -> Floats:
    totals = model.class_totals + VALUE_RESOLUTION
    return compute_log_likelihood(model.counts, totals, _scale_alpha(alpha, totals), 0)


def _scale_alpha(alpha: float, totals: Floats) -> Floats:
    """Smooth in proportion to size, so that a feature absent from two classes favours neither."""
    alphas: Floats = totals * (alpha / totals.mean(axis=-1, keepdims=True))
    return alphas


def _compute_complement_prior(text_counts: Floats) -> Floats:
    """For two classes this is the usual prior, smoothed."""
    total = text_counts.sum(axis=-1, keepdims=True)
    return -compute_log_likelihood(total - text_counts, total, 1, 2)


def _compute_textbook_prior(text_counts: Floats) -> Floats:
    # A class whose only text is left out must keep a finite score.
    total = text_counts.sum(axis=-1, keepdims=True)
    return compute_log_likelihood(text_counts, total, VALUE_RESOLUTION**2, 1)


COMPLEMENT = Variant(_compute_complement_weights, _compute_complement_prior)
MULTINOMIAL = Variant(_compute_multinomial_weights, np.zeros_like)
TEXTBOOK = Variant(compute_feature_log_probs, _compute_textbook_prior)


@dataclass(frozen=True)
class TextScorer:
    """Scores have one column per class, repeated for each of `variants`.

    A feature that was never counted adds nothing.
    """

    counts: FeatureCounts
    alpha: float = DEFAULT_ALPHA
    class_indices: Integers | None = None  # The classes to score, in order; by default all.
    variants: tuple[Variant, ...] = (COMPLEMENT,)
    dtype: DTypeLike = np.float64  # Of the weights.

    def compute_scores(self, matrix: CountMatrix) -> Floats:
        matrix = matrix.select_columns(self.counts.table.contains_keys(matrix.feature_keys))
        weights = self.compute_weights(matrix.feature_keys)
        return compute_joint_log_likelihood(matrix, weights, self.compute_log_prior())

    def compute_contributions(self, matrix: CountMatrix) -> Floats:
        """Return what each entry adds to each score of its row."""
        keys = matrix.feature_keys
        weights = self.compute_weights(keys) * self.counts.table.contains_keys(keys)[:, None]
        contributions: Floats = weights[matrix.indices] * matrix.data[:, None]
        return contributions

    def compute_leave_one_out_scores(self, matrix: CountMatrix, own_weights: Floats) -> Floats:
        """Score each row without its own counts. Row i has `own_weights[i, c]` in class c."""
        model = self.get_counts(matrix.feature_keys)
        indices, data, class_count = matrix.indices, matrix.data, own_weights.shape[1]
        totals = np.maximum(model.class_totals - own_weights * matrix.sum_rows(data)[:, None], 0)
        scores = self._compute_log_priors(np.maximum(model.class_weights - own_weights, 0))
        for rows, entries, is_entry in _iterate_padded_rows(matrix, class_count):
            values = data[entries] * is_entry
            counts = model.counts.take(indices[entries], axis=0)  # Rows × entries × classes.
            owners, classes = own_weights[rows].nonzero()
            own_counts = own_weights[rows[owners], classes, None] * values[owners]
            counts[owners, :, classes] = np.maximum(counts[owners, :, classes] - own_counts, 0)
            values *= counts @ np.ones(class_count) > 0
            rest = replace(model, counts=counts, class_totals=totals[rows, None])
            vectors = values.astype(self.dtype)[:, None]
            products = [vectors @ weights for weights in self._compute_variant_weights(rest)]
            scores[rows] += np.concatenate(products, axis=-1)[:, 0]
        return scores

    def compute_weights(self, keys: Keys) -> Floats:
        """Return what a value of 1 adds to each score, with one row per key."""
        feature_count, class_count = len(keys), len(self.text_counts)
        weights = np.empty((feature_count, len(self.variants), class_count), self.dtype)
        block_size = _BLOCK_CELLS // class_count
        for start in range(0, feature_count, block_size):
            block = self.get_counts(keys[start : start + block_size])
            for index, variant_weights in enumerate(self._compute_variant_weights(block)):
                weights[start : start + block_size, index] = variant_weights
        return weights.reshape(feature_count, len(self.variants) * class_count)

    def compute_log_prior(self) -> Floats:
        return self._compute_log_priors(self.text_counts)

    @property
    def text_counts(self) -> Floats:
        """The sum of the sample weights in each class."""
        return self._select_classes(self.counts.class_weights)

    def get_counts(self, keys: Keys) -> DenseCounts:
        model = self.counts.get_counts(keys)
        counts, totals = map(self._select_classes, (model.counts, model.class_totals))
        return DenseCounts(counts, totals, self.text_counts, model.vocabulary_size)

    def _compute_variant_weights(self, model: DenseCounts) -> list[Floats]:
        counts = model.counts.astype(self.dtype, copy=False)
        model = replace(model, counts=counts, class_totals=model.class_totals.astype(self.dtype))
        return [variant.compute_weights(model, self.alpha) for variant in self.variants]

    def _compute_log_priors(self, text_counts: Floats) -> Floats:
        return np.hstack([variant.compute_log_prior(text_counts) for variant in self.variants])

    def _select_classes(self, values: Floats) -> Floats:
        indices = self.class_indices
        if indices is None or np.array_equal(indices, np.arange(values.shape[-1])):
            return values
        return values.take(indices, axis=-1)


def iterate_matrices(rows: Iterable[FeatureVector], class_count: int) -> Iterator[CountMatrix]:
    """Yield the rows in matrices whose tables of features by classes have a bounded size."""
    batches = iterate_batches(
        rows, MAX_BATCH_ROWS, lambda row: (10 + class_count) * len(row.keys) // 2
    )
    return map(CountMatrix.from_rows, batches)


def _iterate_padded_rows(
    matrix: CountMatrix, class_count: int
) -> Iterator[tuple[Integers, Integers, Booleans]]:
    """Yield blocks of rows of similar length, their entries, and a mask that excludes padding."""
    lengths = matrix.row_lengths
    rows = np.argsort(-lengths, stable=True)[: np.count_nonzero(lengths)]
    while len(rows):
        offsets = np.arange(lengths[rows[0]])
        block, rows = np.split(rows, [1 + _BLOCK_CELLS // (len(offsets) * class_count)])
        is_entry = offsets < lengths[block, None]
        yield block, matrix.indptr[block, None] + offsets * is_entry, is_entry
