"""Naive Bayes on a count matrix. The state is sums, so it can be added, subtracted and merged."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.validation import validate_data

from spamnb.arrays import Floats
from spamnb.base_estimator import (
    BaseNaiveBayes,
    Labels,
    expand_class_axis,
    merge_classes,
    validate_alpha,
    validate_labels,
    validate_sample_weights,
)
from spamnb.errors import InputError
from spamnb.estimators.matrices import (
    ALL_COLUMNS,
    Columns,
    score_matrix,
    select_used_columns,
    sum_by_class,
    validate_counts,
)
from spamnb.estimators.ranking import rank_features
from spamnb.estimators.saving import PersistenceMixin, State, decode_labels, encode_labels

_ROUNDING_TOLERANCE = 1e-9  # The residue of a sum after its terms are subtracted.


class CountingNB(BaseNaiveBayes, PersistenceMixin):
    """A subclass turns `feature_count_` and `class_count_` into weights and a prior."""

    alpha: float
    _weight_cache: Floats | None  # The weights of all columns, while they are up to date.
    n_features_in_: int
    class_count_: Floats
    feature_count_: Floats

    @abstractmethod
    def _compute_weights(self, columns: Columns) -> Floats:
        """Return what one occurrence adds to a score, by feature (in `columns`) and class."""

    @abstractmethod
    def _compute_log_prior(self) -> Floats:
        """Return the score of each class for an empty row."""

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Discard what was learned, then count the rows of X under their labels."""
        self._add_rows(X, y, None, sample_weight, reset=True)
        self._weight_cache = self._compute_weights(ALL_COLUMNS)
        return self

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Count more rows. They may bring new classes and, if X is sparse, new last columns."""
        self._add_rows(X, y, classes, sample_weight, reset=not self.__sklearn_is_fitted__())
        return self

    def unlearn(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Subtract rows that were learned. A class goes with its last row."""
        counts = self._validate_matrix(X)
        labels = validate_labels(y, counts.shape[0])
        weights = validate_sample_weights(sample_weight, len(labels))
        if not np.isin(labels, self.classes_).all():
            raise InputError("cannot unlearn a label that was not learned")
        columns, features, rows = self._aggregate_counts(counts, labels, weights)
        remaining_features = _subtract_counts(self.feature_count_.T[columns], features)
        remaining_rows = _subtract_counts(self.class_count_, rows)
        is_kept = (remaining_rows > 0) | (rows == 0)
        self.feature_count_.T[columns], self.class_count_ = remaining_features, remaining_rows
        if not is_kept.all():
            self.classes_, self.class_count_ = self.classes_[is_kept], remaining_rows[is_kept]
            self.feature_count_ = np.asfortranarray(self.feature_count_[is_kept])
        self._class_totals, self._weight_cache = self.feature_count_.sum(axis=1), None
        return self

    def merge(self, other: Self) -> Self:
        """Add the counts of a model that learned other rows with the same columns."""
        if type(other) is not type(self):
            raise InputError(f"cannot merge a {type(other).__name__} into a {type(self).__name__}")
        other._require_fitted()
        if not self.__sklearn_is_fitted__():
            self._import_state(other._export_state())
            return self
        names, other_names = (
            list(getattr(model, "feature_names_in_", ())) for model in (self, other)
        )
        if other.n_features_in_ != self.n_features_in_ or names != other_names:
            raise InputError("cannot merge models that have different columns")
        self._resize_counts(other.n_features_in_, other.classes_)
        class_indices = np.searchsorted(self.classes_, other.classes_)
        self.feature_count_[class_indices] += other.feature_count_
        self.class_count_[class_indices] += other.class_count_
        self._class_totals, self._weight_cache = self.feature_count_.sum(axis=1), None
        return self

    def predict_joint_log_proba(self, X: Any) -> Floats:
        """Return each row's score for each class: its counts times the weights, plus the prior."""
        counts = self._validate_matrix(X)
        if self._weight_cache is None:
            columns, counts = select_used_columns(counts)
            if columns is not ALL_COLUMNS:
                return score_matrix(
                    counts, self._compute_weights(columns), self._compute_log_prior()
                )
            self._weight_cache = self._compute_weights(ALL_COLUMNS)
        return score_matrix(counts, self._weight_cache, self._compute_log_prior())

    def set_params(self, **params: Any) -> Self:
        """New settings apply at once, to the counts that are already there."""
        super().set_params(**params)
        if self.__sklearn_is_fitted__():
            self._weight_cache = None
        return self

    def top_words(self, names: Sequence[str], count: int = 10) -> dict[Any, list[str]]:
        """Return the features that best distinguish each class, given each column's name."""
        weights = self.feature_log_prob_.T
        if len(names) != len(weights):
            raise InputError(f"there are {len(names)} names for {len(weights)} columns")
        return rank_features(self.classes_, list(names), self.feature_count_.T, weights, count)

    @property
    def feature_log_prob_(self) -> Floats:
        """The weights, with a row for each class and a column for each feature."""
        self._require_fitted()
        return (
            self._compute_weights(ALL_COLUMNS) if self._weight_cache is None else self._weight_cache
        ).T

    def _add_rows(self, X: Any, y: Any, classes: Any, sample_weight: Any, reset: bool) -> None:
        validate_alpha(self.alpha)
        counts = validate_counts(X) if reset else self._validate_matrix(X, allow_new_columns=True)
        labels = validate_labels(y, counts.shape[0])
        weights = validate_sample_weights(sample_weight, len(labels))
        if reset:
            all_classes, _ = merge_classes(None, labels, classes)
            validate_data(self, X, skip_check_array=True)
            self.classes_ = all_classes
            self.class_count_, self._class_totals = np.zeros((2, len(all_classes)))
            # Column-major, so that the classes of one feature lie side by side.
            self.feature_count_ = np.zeros((len(all_classes), counts.shape[1]), order="F")
        else:
            self._resize_counts(counts.shape[1], labels, classes)
        columns, features, rows = self._aggregate_counts(counts, labels, weights)
        self.feature_count_.T[columns] += features
        self.class_count_ += rows
        self._class_totals += np.einsum(
            "fc->c", features
        )  # Faster than sum() on so narrow an array.
        # Weights are computed later: learning one row must not cost a pass over every feature.
        self._weight_cache = None

    def _resize_counts(self, column_count: int, *labels: ArrayLike | None) -> None:
        classes, class_indices = merge_classes(self.classes_, *labels)
        if (len(classes), column_count) != self.feature_count_.shape:
            resized = np.zeros((len(classes), column_count), order="F")
            resized[class_indices, : self.n_features_in_] = self.feature_count_
            self.class_count_ = expand_class_axis(self.class_count_, class_indices, len(classes))
            self._class_totals = expand_class_axis(self._class_totals, class_indices, len(classes))
            self.classes_, self.feature_count_, self.n_features_in_ = classes, resized, column_count

    def _aggregate_counts(
        self, counts: Any, labels: Labels, weights: Floats
    ) -> tuple[Columns, Floats, Floats]:
        """Return the columns in use, their sums by class, and the row weights by class."""
        class_indices = np.searchsorted(self.classes_, labels)
        columns, counts = select_used_columns(counts)
        rows = np.bincount(class_indices, weights, len(self.classes_)).astype(float)
        return columns, sum_by_class(counts, class_indices, weights, len(rows)), rows

    def _validate_matrix(self, X: Any, allow_new_columns: bool = False) -> Any:
        self._require_fitted()
        counts = validate_counts(X)
        new_column_count = counts.shape[1] - self.n_features_in_
        is_compatible = sparse.issparse(X) and (
            new_column_count == 0 or (allow_new_columns and new_column_count > 0)
        )
        if not is_compatible or hasattr(self, "feature_names_in_"):
            validate_data(self, X, skip_check_array=True, reset=False)
        return counts

    def _export_state(self) -> State:
        return {
            "classes": encode_labels(self.classes_),
            "class_count": self.class_count_,
            "feature_count": self.feature_count_,
            "feature_names": list(getattr(self, "feature_names_in_", ())),
        }

    def _import_state(self, state: State) -> None:
        self.classes_, self.class_count_ = (
            decode_labels(state["classes"]),
            state["class_count"].copy(),
        )
        self.feature_count_ = state["feature_count"].copy(order="F")
        self.n_features_in_ = self.feature_count_.shape[1]
        if state["feature_names"]:
            self.feature_names_in_ = decode_labels(state["feature_names"])
        self._class_totals, self._weight_cache = self.feature_count_.sum(axis=1), None

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_totals" in state:  # Version 0.1 pickled this.
            state |= {"_class_totals": state.pop("_totals"), "_weight_cache": state.pop("_table")}
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.classifier_tags.poor_score = True  # On scikit-learn's test data, which is not counts.
        return tags


def _subtract_counts(counts: Floats, removed: Floats) -> Floats:
    remainder: Floats = counts - removed
    remainder[np.abs(remainder) <= _ROUNDING_TOLERANCE * np.minimum(counts, 1e3)] = 0
    if (remainder < 0).any():
        raise InputError("cannot unlearn rows that were not learned: a count would be negative")
    return remainder
