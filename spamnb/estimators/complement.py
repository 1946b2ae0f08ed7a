"""`ComplementNB`: a row belongs to the class whose complement gives it the lowest likelihood."""

import numpy as np
from numpy.typing import ArrayLike

from spamnb.arrays import Floats
from spamnb.base_estimator import (
    validate_alpha,
)
from spamnb.estimators.counts import CountingNB
from spamnb.estimators.matrices import ALL_COLUMNS, Columns
from spamnb.naive_bayes.complement import compute_complement_weights


class ComplementNB(CountingNB):
    """Complement naive Bayes on a matrix of counts, with scikit-learn's numbers.

    It uses no prior, and suits classes of unequal size. `alpha` is added to every count; `norm`
    scales each class's weights to sum to 1. `costs[i][j]` is the cost of deciding j on true i.

    >>> model = ComplementNB().fit([[3, 0, 1], [0, 2, 1], [0, 0, 4]], ["a", "b", "c"])
    >>> model.predict([[0, 1, 0]]).tolist()
    ['b']
    """

    def __init__(
        self, alpha: float = 1.0, *, norm: bool = False, costs: ArrayLike | None = None
    ) -> None:
        self.alpha = alpha
        self.norm = norm
        self.costs = costs

    def _compute_log_prior(self) -> Floats:
        return np.zeros(len(self.classes_))

    def _compute_weights(self, columns: Columns) -> Floats:
        counts = self.feature_count_.T[ALL_COLUMNS if self.norm else columns]
        alpha = validate_alpha(self.alpha)
        weights = compute_complement_weights(counts, self._class_totals, alpha, self.n_features_in_)
        return (weights / weights.sum(axis=0))[columns] if self.norm else weights
