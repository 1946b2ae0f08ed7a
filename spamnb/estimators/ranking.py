"""Rank the features that characterize each class."""

from typing import Any

import numpy as np

from spamnb.arrays import Floats
from spamnb.base_estimator import Labels


def rank_features(
    classes: Labels, names: list[str], counts: Floats, weights: Floats, max_count: int
) -> dict[Any, list[str]]:
    """Return, by class, the features that are frequent in it and favour it over the others."""
    importances = np.log1p(counts) * (weights - weights.mean(axis=1, keepdims=True))
    return {
        label: [names[i] for i in np.argsort(-column, stable=True)[:max_count] if column[i] > 0]
        for label, column in zip(classes.tolist(), importances.T, strict=True)
    }
