"""The textbook model: P(class) times P(word | class) for every word of the text."""

import numpy as np
from numpy.typing import ArrayLike

from spamnb.arrays import Floats
from spamnb.base_estimator import (
    validate_alpha,
)
from spamnb.errors import InputError
from spamnb.estimators.counts import CountingNB
from spamnb.estimators.matrices import Columns
from spamnb.naive_bayes.counts import DenseCounts
from spamnb.naive_bayes.multinomial import compute_feature_log_probs


class MultinomialNB(CountingNB):
    """Multinomial naive Bayes on a matrix of counts, with scikit-learn's numbers.

    `alpha` is added to every count. The prior is `class_prior`, or else the classes' fractions of
    the rows, or uniform without `fit_prior`. `costs[i][j]` is the cost of deciding j on true i.

    >>> model = MultinomialNB().partial_fit([[2, 0]], ["ham"]).partial_fit([[0, 2]], ["spam"])
    >>> model.predict_proba([[0, 1]])
    array([[0.25, 0.75]])
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        costs: ArrayLike | None = None,
    ) -> None:
        self.alpha = alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.costs = costs

    @property
    def class_log_prior_(self) -> Floats:
        """log P(class); minus infinity for a class that was declared but has no row yet."""
        self._require_fitted()
        probabilities = self.class_count_ if self.fit_prior else np.ones(len(self.classes_))
        probabilities = probabilities / probabilities.sum()
        if self.class_prior is not None:
            probabilities = np.asarray(self.class_prior, dtype=float)
            if probabilities.shape != self.classes_.shape or not (
                probabilities.min() >= 0 and probabilities.any()
            ):
                raise InputError(
                    f"class_prior needs a probability for each of {self.classes_.tolist()}"
                )
        with np.errstate(divide="ignore"):
            return np.log(probabilities)

    def _compute_log_prior(self) -> Floats:
        return self.class_log_prior_

    def _compute_weights(self, columns: Columns) -> Floats:
        counts = self.feature_count_.T[columns]
        model = DenseCounts(counts, self._class_totals, self.class_count_, self.n_features_in_)
        return compute_feature_log_probs(model, validate_alpha(self.alpha))
