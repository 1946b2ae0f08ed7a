"""`CountMatrix`, `FeatureCounts` and leave-one-out scoring against plain dense references."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamnb.arrays import argsort_hashes
from spamnb.features.matrix import CountMatrix
from spamnb.models.view import Settings
from spamnb.naive_bayes import count_table
from spamnb.naive_bayes.count_table import SortedRun
from spamnb.naive_bayes.counts import FeatureCounts
from spamnb.spam.scoring import compute_leave_one_out_scores

# Small keys differ only in the bits that `argsort_hashes` overwrites, once a large one is present.
KEYS = np.array([0, 1, 2, 3, 2**30, 2**51 + 1, 2**52 - 1], np.uint64)
DOCUMENTS = st.lists(st.lists(st.integers(0, len(KEYS) - 1), max_size=9), min_size=1, max_size=6)


def build_matrix(documents, is_binary=False):
    rows = np.repeat(np.arange(len(documents)), [len(document) for document in documents])
    keys = KEYS[np.array([index for document in documents for index in document], int)]
    return CountMatrix.from_occurrences(rows, keys, len(documents), is_binary=is_binary)


def count_densely(documents):
    return np.array([np.bincount(np.array(d, int), minlength=len(KEYS)) for d in documents])


@given(st.lists(st.sampled_from(KEYS.tolist())))
def test_argsort_hashes_sorts_keys_with_equal_prefixes(values):
    keys = np.array(values, np.uint64)
    order, sorted_keys = argsort_hashes(keys)
    assert sorted_keys.tolist() == keys[order].tolist() == sorted(values)
    assert sorted(order.tolist()) == list(range(len(keys)))


def test_from_occurrences_accepts_rows_in_any_order():
    rows, keys = np.array([2, 0, 2, 2, 0]), np.array([5, 5, 3, 5, 5], np.uint64)
    matrix = CountMatrix.from_occurrences(rows, keys, row_count=4)
    assert matrix.to_scipy().toarray().tolist() == [[0, 2], [0, 0], [1, 2], [0, 0]]


@pytest.mark.parametrize("run_count", [2, 7])
def test_from_runs_sums_across_chunks_and_drops_zeros(run_count, monkeypatch):
    monkeypatch.setattr(count_table, "_MERGE_CHUNK_SIZE", 16)
    dense = np.random.default_rng(0).integers(-1, 2, (run_count, 200)).astype(float)
    runs = [SortedRun(row.nonzero()[0].astype(np.uint64), row[row != 0]) for row in dense]
    merged, expected = SortedRun.from_runs(runs), dense.sum(axis=0)
    assert merged.cells.tolist() == expected.nonzero()[0].tolist()
    assert merged.counts.tolist() == expected[expected != 0].tolist()


@given(DOCUMENTS)
def test_matrix_equals_dense_counts(documents):
    matrix, expected = build_matrix(documents), count_densely(documents)
    assert matrix.feature_keys.tolist() == KEYS[expected.any(axis=0)].tolist()
    expected = expected[:, expected.any(axis=0)]
    assert (matrix.to_scipy().toarray() == expected).all()
    weights = np.arange(2.0 * expected.shape[1]).reshape(-1, 2)
    assert (matrix @ weights == expected @ weights).all()
    assert (matrix @ weights[:, 0] == expected @ weights[:, 0]).all()


@given(st.lists(st.tuples(DOCUMENTS, st.integers(0, 2), st.booleans()), max_size=8))
def test_feature_counts_equal_dense_sums_after_additions_and_removals(batches):
    model, expected = FeatureCounts(), np.zeros((len(KEYS), 3))
    model.expand_classes(3)
    steps = [(documents, class_index, 0.5) for documents, class_index, _ in batches]
    steps += [(documents, index, -0.5) for documents, index, is_removed in batches if is_removed]
    for documents, class_index, weight in steps:
        row_count = len(documents)
        model.add_counts(
            build_matrix(documents), np.full(row_count, class_index), np.full(row_count, weight)
        )
        expected[:, class_index] += weight * count_densely(documents).sum(axis=0)
        assert (model.get_counts(KEYS).counts == expected).all()
        assert (model.class_totals == expected.sum(axis=0)).all()
        assert model.vocabulary_size == expected.any(axis=1).sum()


def test_leave_one_out_scores_equal_scores_after_removal():
    rng, settings = np.random.default_rng(0), Settings(alpha=0.5)
    documents = rng.integers(len(KEYS), size=(12, 4)).tolist()
    matrix, class_indices = build_matrix(documents, is_binary=True), np.arange(12) % 2
    weights, model = rng.integers(1, 9, 12) / 8, FeatureCounts()
    model.add_counts(matrix, class_indices, weights)
    counts = model.get_counts(matrix.feature_keys)
    scores = compute_leave_one_out_scores(matrix, counts, settings, class_indices, weights)
    for row, score in enumerate(scores):
        other_weights, others = weights * (np.arange(12) != row), FeatureCounts()
        others.add_counts(matrix, class_indices, other_weights)
        counts = others.get_counts(matrix.feature_keys)
        expected = compute_leave_one_out_scores(
            matrix, counts, settings, class_indices, 0 * weights
        )
        assert score == pytest.approx(expected[row])
