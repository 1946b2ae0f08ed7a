"""Fitting as a map over batches and a merge, on any `concurrent.futures` executor."""

from collections import deque
from concurrent.futures import Executor, Future
from typing import Any

from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import clone

from spamnb.base_estimator import validate_labels
from spamnb.errors import InputError
from spamnb.estimators.classifier import TextClassifier
from spamnb.estimators.counts import CountingNB
from spamnb.estimators.inputs import validate_texts

_MAX_PENDING_BATCHES = 64  # Finished shards must not accumulate in memory.


def fit_in_shards[Model: TextClassifier | CountingNB](
    estimator: Model, X: Any, y: ArrayLike, executor: Executor, batch_size: int = 5000
) -> Model:
    """Return a fitted copy of `estimator`, with the counts of one `fit` on all of `X`.

    >>> from concurrent.futures import ThreadPoolExecutor
    >>> with ThreadPoolExecutor() as pool:
    ...     model = fit_in_shards(TextClassifier(), ["a goal", "in orbit"], [0, 1], pool, 1)
    >>> model.predict(["orbit"])
    array([1])
    """
    if isinstance(estimator, TextClassifier):
        X = validate_texts(X)
    rows = X.tocsr() if sparse.issparse(X) else X
    labels = validate_labels(y, rows.shape[0] if sparse.issparse(rows) else len(rows))
    if batch_size < 1:
        raise InputError(f"batch_size must be at least 1, got {batch_size}")
    if not len(labels):
        raise InputError("X has no samples")
    pending: deque[Future[Model]] = deque()
    merged: Any = clone(estimator)
    for start in range(0, len(labels), batch_size):
        batch = slice(start, start + batch_size)
        pending.append(executor.submit(_fit_shard, clone(estimator), rows[batch], labels[batch]))
        while len(pending) > (_MAX_PENDING_BATCHES if batch.stop < len(labels) else 0):
            merged.merge(pending.popleft().result())
    fitted: Model = merged
    return fitted


def _fit_shard(estimator: Any, X: Any, y: ArrayLike) -> Any:
    return estimator.partial_fit(X, y)
