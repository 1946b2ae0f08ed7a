import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import naive_bayes
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from spamnb import ComplementNB, MultinomialNB

for_each_estimator = pytest.mark.parametrize("estimator_class", [MultinomialNB, ComplementNB])
seeds = st.integers(0, 10_000)


def generate_counts(seed=0, row_count=60, column_count=300):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(row_count) % 3)
    rates = rng.gamma(0.3, 0.2, (3, column_count))
    return sparse.csr_array(rng.poisson(rates[y])), np.array(["a", "b", "long"])[y]


def assert_same_model(model, other, X):
    assert model.classes_.tolist() == other.classes_.tolist()
    np.testing.assert_array_equal(model.feature_count_, other.feature_count_)
    np.testing.assert_array_equal(model.class_count_, other.class_count_)
    np.testing.assert_allclose(model.predict_log_proba(X), other.predict_log_proba(X), atol=1e-9)


@parametrize_with_checks([MultinomialNB(), ComplementNB()])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("estimator_class", "settings"),
    [
        (MultinomialNB, {}),
        (MultinomialNB, {"alpha": 0.01, "fit_prior": False}),
        (MultinomialNB, {"class_prior": [0.7, 0.2, 0.1]}),
        (ComplementNB, {}),
        (ComplementNB, {"alpha": 0.3, "norm": True}),
    ],
)
@pytest.mark.parametrize("is_dense", [False, True])
def test_results_equal_scikit_learn(estimator_class, settings, is_dense):
    X, y = generate_counts()
    X, weights = X.toarray() if is_dense else X, np.linspace(0, 2, len(y))
    peer = getattr(naive_bayes, estimator_class.__name__)(**settings).fit(X, y, weights)
    for model in (
        estimator_class(**settings).fit(X, y, weights),
        estimator_class(**settings).partial_fit(X, y, None, weights),
    ):
        np.testing.assert_allclose(model.feature_log_prob_, peer.feature_log_prob_, atol=1e-9)
        for rows in X, X[:1]:
            for method in "predict_log_proba", "predict_joint_log_proba":
                expected = getattr(peer, method)(rows)
                np.testing.assert_allclose(getattr(model, method)(rows), expected, 0, 1e-9)


@for_each_estimator
@given(seed=seeds, chunk_size=st.integers(1, 40))
def test_chunks_and_shards_equal_one_fit(estimator_class, seed, chunk_size):
    X, y = generate_counts(seed, row_count=24)
    order = np.argsort(y)[::-1]  # Classes then arrive one by one, each snapshot the known ones.
    chunked, merged = estimator_class(), None
    for start in range(0, len(y), chunk_size):
        rows = order[start : start + chunk_size]
        chunked.partial_fit(X[rows], y[rows])
        shard = estimator_class().fit(X[rows], y[rows])
        merged = merged.merge(shard) if merged else shard
    assert_same_model(chunked, estimator_class().fit(X, y), X)
    assert_same_model(merged, estimator_class().fit(X, y), X)


@for_each_estimator
@given(seed=seeds, kept_count=st.integers(1, 23))
def test_unlearn_equals_fit_on_remaining_rows(estimator_class, seed, kept_count):
    X, y = generate_counts(seed, row_count=24)
    assert_same_model(
        estimator_class().fit(X, y).unlearn(X[kept_count:], y[kept_count:]),
        estimator_class().fit(X[:kept_count], y[:kept_count]),
        X,
    )


@for_each_estimator
def test_fractions_can_be_unlearned_in_any_order(estimator_class):
    X, y = generate_counts()
    model = estimator_class().fit(X * 0.1, y)
    for row in range(len(y)):
        model.unlearn(X[[row]] * 0.1, y[[row]])
    with pytest.raises(NotFittedError):
        model.predict(X)
    assert_same_model(model.partial_fit(X, y), estimator_class().fit(X, y), X)


@for_each_estimator
def test_partial_fit_accepts_new_sparse_columns(estimator_class):
    model = estimator_class().partial_fit(sparse.csr_array([[2, 0]]), ["a"])
    model.partial_fit(sparse.csr_array([[0, 1, 3]]), ["b"])
    assert_same_model(model, estimator_class().fit([[2, 0, 0], [0, 1, 3]], ["a", "b"]), np.eye(3))


@pytest.mark.filterwarnings("error")
def test_declared_class_without_rows_has_probability_zero():
    model = MultinomialNB().partial_fit([[2, 0]], ["ham"], classes=["ham", "spam"])
    assert model.predict_proba([[0, 1]]).tolist() == [[1, 0]]
    model.partial_fit([[0, 2]], ["spam"])
    np.testing.assert_allclose(model.predict_proba([[0, 1]]), [[0.25, 0.75]])


@for_each_estimator
@pytest.mark.filterwarnings("error")
def test_alpha_zero_gives_the_limit(estimator_class):
    model = estimator_class(alpha=0).fit([[2, 0], [0, 2]], ["a", "b"])
    np.testing.assert_allclose(model.predict_proba([[1, 0], [1, 1]]), [[1, 0], [0.5, 0.5]], 0, 1e-9)


def test_long_input_does_not_underflow():
    model = MultinomialNB().fit([[2, 0], [0, 2]], ["a", "b"])
    np.testing.assert_allclose(model.predict_proba([[5001, 5000]]), [[0.75, 0.25]])
    np.testing.assert_allclose(model.predict_log_proba([[5000, 0]]), [[0, -5493.061443]])


def test_costs_change_decision_but_not_probability():
    model = MultinomialNB(costs=[[0, 9], [1, 0]]).fit([[2, 0], [0, 2]], ["ham", "spam"])
    assert model.predict([[0, 1], [0, 3]]).tolist() == ["ham", "spam"]
    np.testing.assert_allclose(model.predict_proba([[0, 1]]), [[0.25, 0.75]])
    with pytest.raises(ValueError, match="costs must be 2 rows"):
        model.set_params(costs=[1, 2]).predict([[0, 1]])


@for_each_estimator
@pytest.mark.parametrize("method", ["fit", "partial_fit", "unlearn"])
@pytest.mark.parametrize("matrix_type", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        ([[-1, 0, 0]], ["c"], "Negative"),
        ([[np.nan, 0]], ["c"], "NaN"),
        ([[np.inf, 0]], ["c"], "infinity"),
        ([[1, 0]], ["c", "d"], "1 items, 2 labels"),
        ([[1, 0]], "c", "list of labels"),
        ([[1, 0], [1, 0]], ["c", np.nan], "position 1"),
        ([[1, 0]], [0.5], "continuous"),
    ],
)
def test_invalid_input_leaves_model_unchanged(estimator_class, method, matrix_type, X, y, cause):
    model = estimator_class().fit([[2, 0], [0, 2]], ["a", "b"])
    snapshot = pickle.dumps(model)
    with pytest.raises(ValueError, match=cause):
        getattr(model, method)(matrix_type(X), y)
    assert pickle.dumps(model) == snapshot


@for_each_estimator
def test_incompatible_input_is_rejected(estimator_class):
    model = estimator_class().fit([[2, 0], [0, 2]], ["a", "b"])
    snapshot = pickle.dumps(model)
    for cause, call in {
        "Negative": lambda: model.predict([[-1, 0]]),
        "would be negative": lambda: model.unlearn([[0, 1]], ["a"]),
        "label that was not learned": lambda: model.unlearn([[0, 1]], ["z"]),
        "all strings or all numbers": lambda: model.partial_fit([[0, 1]], [1]),
        "expecting 2 features": lambda: model.predict(sparse.csr_array([[1, 1, 1]])),
        "different columns": lambda: model.merge(estimator_class().fit([[1]], ["a"])),
        "not fitted": lambda: model.merge(estimator_class()),
        "not negative": lambda: model.partial_fit([[0, 1]], ["a"], sample_weight=[-1]),
        "alpha must be": lambda: estimator_class(alpha=-1).fit([[1]], ["a"]),
    }.items():
        with pytest.raises(ValueError, match=cause):
            call()
    assert pickle.dumps(model) == snapshot


@for_each_estimator
def test_grid_search_accepts_pipeline_with_voting(estimator_class):
    X, y = generate_counts(row_count=150)
    X = sparse.csr_matrix(X.toarray())
    voters = VotingClassifier(
        [("nb", estimator_class()), ("forest", RandomForestClassifier(10, random_state=0))],
        voting="soft",
    )
    pipeline = make_pipeline(SelectKBest(chi2, k=100), voters)
    search = GridSearchCV(pipeline, {"votingclassifier__nb__alpha": [0.1, 1]}, cv=2).fit(X, y)
    assert search.best_score_ > 0.9


@for_each_estimator
def test_loaded_model_scores_the_same_and_continues_learning(estimator_class, tmp_path):
    X, y = generate_counts()
    frame = pd.DataFrame(X.toarray()).add_prefix("word")
    model = estimator_class(alpha=0.5, costs=1 - np.eye(3)).fit(
        frame[:30], pd.Series(y[:30], dtype=object)
    )
    model.save(tmp_path / "counts.model")
    loaded = estimator_class.load(tmp_path / "counts.model")
    assert loaded.predict(frame).tolist() == model.predict(frame).tolist()
    assert_same_model(
        loaded.partial_fit(frame[30:], y[30:]), estimator_class(alpha=0.5).fit(frame, y), frame
    )


@for_each_estimator
@pytest.mark.parametrize("classes", [2, 3, 9])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_results_equal_scikit_learn_for_any_class_count(estimator_class, classes, dtype):
    X, y, weights = (
        generate_counts()[0].astype(dtype),
        np.arange(60) % classes,
        np.linspace(0, 2, 60),
    )
    peer = getattr(naive_bayes, estimator_class.__name__)().fit(X, y, weights)
    model = estimator_class().fit(X, y, weights)
    np.testing.assert_allclose(model.predict_log_proba(X), peer.predict_log_proba(X), 0, 1e-9)


@for_each_estimator
def test_set_params_applies_alpha_without_refitting(estimator_class):
    X, y = generate_counts()
    assert_same_model(
        estimator_class().fit(X, y).set_params(alpha=9), estimator_class(alpha=9).fit(X, y), X
    )
