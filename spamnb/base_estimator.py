"""The base class of the package's scikit-learn classifiers, and validation of their input."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, ValuesView
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, column_or_1d

from spamnb.arrays import Floats, Integers
from spamnb.errors import InputError
from spamnb.naive_bayes.probability import compute_log_posterior, minimize_expected_cost

Labels = NDArray[Any]

# Replaces alpha = 0, so that a row with probability 0 in every class gets the limit, not 0/0.
MIN_ALPHA = 1e-300


class BaseNaiveBayes(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """A subclass gives log P(x, class); probabilities and decisions follow from it."""

    classes_: Labels
    costs: ArrayLike | None

    @abstractmethod
    def predict_joint_log_proba(self, X: Any) -> Floats:
        """Return log P(x, class), with one row per sample and one column for each of `classes_`."""

    def predict_log_proba(self, X: Any) -> Floats:
        """Return log P(class | x), which stays finite where the probability rounds to 0."""
        return compute_log_posterior(self.predict_joint_log_proba(X))

    def predict_proba(self, X: Any) -> Floats:
        """Return P(class | x), with one row per sample and one column for each of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> Labels:
        """Return the likeliest class or, with `costs`, the class of least expected cost."""
        return self.decide_classes(self.predict_joint_log_proba(X))

    def decide_classes(self, log_scores: Floats) -> Labels:
        """Return the decision for each row of joint or posterior log-probabilities."""
        if self.costs is None:
            decisions = log_scores.argmax(axis=1)
        else:
            probabilities = np.exp(compute_log_posterior(log_scores))
            decisions = minimize_expected_cost(probabilities, self._validate_costs())
        labels: Labels = self.classes_[decisions]
        return labels

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")

    def __sklearn_is_fitted__(self) -> bool:
        return len(getattr(self, "classes_", ())) > 0

    def _validate_costs(self) -> Floats:
        costs, class_count = np.asarray(self.costs, dtype=float), len(self.classes_)
        if costs.shape != (class_count, class_count) or not np.isfinite(costs).all():
            raise InputError(
                f"costs must be {class_count} rows (true class) of {class_count} finite numbers"
                f" (decision), in the order {self.classes_.tolist()}"
            )
        return costs


def validate_alpha(alpha: Any) -> float:
    """Return `alpha` as a positive float."""
    if not isinstance(alpha, Real) or not 0 <= float(alpha) < np.inf:
        raise InputError(f"alpha must be a number, 0 or more, got {alpha!r}")
    return max(float(alpha), MIN_ALPHA)


def validate_labels(y: Any, row_count: int) -> Labels:
    """Return `y` as an array of `row_count` class labels."""
    if y is None:
        raise InputError("learning requires y to be passed, but the target y is None")
    y = list(y) if isinstance(y, Iterator | ValuesView) else y
    labels: Labels = np.asarray(y)
    if labels.ndim == 0:
        raise InputError(f"expected a list of labels, not the single value {y!r}")
    if labels.ndim != 1:
        labels = column_or_1d(labels, warn=True)
    if len(labels) != row_count:
        raise InputError(
            f"inconsistent numbers of samples: {row_count} items, {len(labels)} labels"
        )
    if labels.dtype.kind in "OU" and row_count:
        # numpy would turn a number or a NaN in a list of strings into one more string.
        is_string = [isinstance(label, str) for label in np.asarray(y, dtype=object).ravel()]
        if any(is_string) and not all(is_string):
            raise InputError(f"the label at position {is_string.index(False)} is not a string")
        if all(is_string):
            return labels
    if labels.dtype.kind not in "biu":
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
    return labels


def validate_sample_weights(sample_weight: ArrayLike | None, row_count: int) -> Floats:
    """Return an array of `row_count` weights, which are 1 by default."""
    if sample_weight is None:
        return np.ones(row_count)
    weights = np.asarray(sample_weight, dtype=float)
    if weights.shape not in ((), (row_count,)):
        raise InputError(
            f"sample_weight has shape {weights.shape}, but there are {row_count} items"
        )
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("sample_weight must be finite and not negative")
    if not weights.any():
        raise InputError("sample_weight must hold at least one non-zero weight")
    return np.full(row_count, weights)


def merge_classes(known: Labels | None, *new_labels: ArrayLike | None) -> tuple[Labels, Integers]:
    """Return the sorted union of `known` and `new_labels`, and the new index of each known class.

    >>> classes, class_indices = merge_classes(np.array(["b", "d"]), ["c", "a", "c"])
    >>> classes.tolist(), class_indices.tolist()
    (['a', 'b', 'c', 'd'], [1, 3])
    """
    groups = [np.asarray(group) for group in (known, *new_labels) if group is not None]
    if len({isinstance(group[0], str) for group in groups if len(group)}) > 1:
        raise InputError("labels must be all strings or all numbers, in every batch")
    classes = np.unique(np.concatenate([group for group in groups if len(group)]))
    return classes, np.searchsorted(classes, classes[:0] if known is None else known)


def expand_class_axis(counts: Floats, class_indices: Integers, class_count: int) -> Floats:
    """Return `class_count` rows: those of `counts` at `class_indices`, and zeros elsewhere."""
    expanded = np.zeros_like(counts, shape=(class_count, *counts.shape[1:]))
    expanded[class_indices] = counts
    return expanded
