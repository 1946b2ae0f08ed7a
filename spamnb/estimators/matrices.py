"""Validation, sums and products of a user's count matrix, dense or sparse."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from spamnb.arrays import Floats, Integers
from spamnb.errors import InputError
from spamnb.naive_bayes.multinomial import compute_joint_log_likelihood

type Columns = Integers | slice
ALL_COLUMNS = slice(None)


def validate_counts(X: Any) -> Any:
    """Return `X` as a dense or CSR matrix of finite, non-negative counts."""
    is_csr = sparse.issparse(X) and X.format == "csr" and X.ndim == 2 and X.dtype.kind in "iuf"
    # check_array would take longer than all the rest of learning one row.
    counts = X if is_csr and min(X.shape) else check_array(X, accept_sparse="csr")
    values = counts.data if sparse.issparse(counts) else counts
    if values.dtype.kind == "f" and not values.max(initial=0) < np.inf:
        raise InputError("Input X contains NaN or infinity: counts must be finite")
    if values.min(initial=0) < 0:
        raise InputError("Negative values in data: counts cannot be negative")
    return counts


def sum_by_class(counts: Any, class_indices: Integers, weights: Floats, class_count: int) -> Floats:
    """Return the weighted sums of the rows, with one row per feature and one column per class."""
    if not sparse.issparse(counts) or class_count <= 6:
        membership = np.zeros((len(class_indices), class_count))
        membership[np.arange(len(class_indices)), class_indices] = weights
        return np.asarray(counts.T @ membership)
    # With more classes, adding each count to its own class beats a product with all of them.
    lengths = np.diff(counts.indptr)
    cells = counts.indices * np.int64(class_count) + class_indices.repeat(lengths)
    sums = np.bincount(cells, counts.data * weights.repeat(lengths), counts.shape[1] * class_count)
    return sums.astype(float, copy=False).reshape(-1, class_count)


def score_matrix(counts: Any, weights: Floats, log_prior: Floats) -> Floats:
    """Return the joint log-likelihoods. scipy is faster with two or three classes one by one."""
    if not sparse.issparse(counts) or weights.shape[1] > 3 or counts.nnz < len(weights):
        return compute_joint_log_likelihood(counts, weights, log_prior)
    parts = np.asarray(counts.data, float), counts.indices, counts.indptr
    floats, classes = sparse.csr_array(parts, shape=counts.shape), range(len(log_prior))
    scores = [compute_joint_log_likelihood(floats, weights[:, c], log_prior[c]) for c in classes]
    return np.column_stack(scores)


def select_used_columns(counts: Any) -> tuple[Columns, Any]:
    """Narrow a small sparse batch to its own columns, so that its cost ignores the vocabulary."""
    if not sparse.issparse(counts) or counts.nnz * 4 > counts.shape[1]:
        return ALL_COLUMNS, counts
    columns, indices = np.unique(counts.indices, return_inverse=True)
    shape = counts.shape[0], len(columns)
    return columns, sparse.csr_array((counts.data, indices, counts.indptr), shape=shape)
