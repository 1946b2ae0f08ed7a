import tracemalloc
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.feature_selection import SelectKBest
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from spamnb.errors import InputError
from spamnb.tabular import MixedNB
from tests.tabular.frames import make_mixed_frame

IRIS, SPECIES = load_iris(return_X_y=True)


X, Y = make_mixed_frame()


@parametrize_with_checks([MixedNB(), MixedNB(numeric="gaussian")])
def test_estimator_passes_scikit_learn_checks(estimator, check):
    check(estimator)


def test_plain_model_equals_gaussian_nb():
    weights = np.random.default_rng(0).random(150)
    model = MixedNB(numeric="gaussian", ddof=0, weights=None).fit(IRIS, SPECIES, weights)
    reference = GaussianNB(var_smoothing=0).fit(IRIS, SPECIES, weights)
    assert_allclose(model.predict_joint_log_proba(IRIS), reference.predict_joint_log_proba(IRIS))


def test_plain_model_equals_categorical_nb():
    codes = np.random.default_rng(0).integers(4, size=(150, 5))
    model = MixedNB(0.5, kinds="categorical", weights=None).fit(codes, SPECIES)
    reference = CategoricalNB(alpha=0.5).fit(codes, SPECIES)
    assert_allclose(model.predict_joint_log_proba(codes), reference.predict_joint_log_proba(codes))


def test_fit_infers_kinds_unless_requested():
    kinds = ["gaussian", "binned", "categorical", "categorical"]
    assert MixedNB().fit(X, Y).kinds_ == dict(zip(X, kinds, strict=True))
    requested = MixedNB(kinds={"height": "binned", 1: "gaussian", "member": "gaussian"}).fit(X, Y)
    assert list(requested.kinds_.values())[:3] == ["binned", "gaussian", "categorical"]
    assert requested.kinds_["member"] == "gaussian"


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: pl.DataFrame(frame.to_dict("list")),
        lambda frame: pl.DataFrame(frame.to_dict("list")).cast({"town": pl.Categorical}),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.astype({"town": "category"}),
        lambda frame: frame.astype(object),
        lambda frame: frame.to_numpy(),
        lambda frame: frame.to_numpy().astype(str),
        lambda frame: frame.to_numpy().tolist(),
    ],
)
def test_fit_gives_same_model_for_each_container(convert):
    expected = MixedNB().fit(X, Y).predict_proba(X)
    assert_allclose(MixedNB().fit(convert(X), Y).predict_proba(convert(X)), expected)


def test_fit_skips_each_kind_of_missing_cell():
    cells = {
        "n": [1, None, 2, 8, 9],
        "c": ["x", "x", None, "y", "y"],
        "b": [True, None] + [False] * 3,
    }
    plain = pd.DataFrame(cells)
    marked = plain.assign(n=["1", "?", "2", "8", "9"])
    expected = MixedNB().fit(plain, list("aaabb")).predict_proba(plain)
    for frame in (pl.DataFrame(cells), plain.convert_dtypes(), marked):
        assert_allclose(MixedNB().fit(frame, list("aaabb")).predict_proba(frame), expected)


def test_fit_reads_dates_as_numbers():
    days = pd.DataFrame({"day": pd.to_datetime(["2024-01-01", "2024-01-09", None, "2024-06-01"])})
    model = MixedNB().fit(days, list("aabb"))
    assert model.predict(pd.DataFrame({"day": pd.to_datetime(["2024-05-20"])})) == ["b"]


def test_predict_finds_columns_by_name():
    model = MixedNB().fit(X, Y)
    assert_allclose(model.predict_proba(X[X.columns[::-1]]), model.predict_proba(X))
    with pytest.raises(ValueError, match="town"):
        model.predict(X.drop(columns="town"))


@given(st.sampled_from(["auto", "gaussian", "binned"]), st.integers(-200, 200), st.integers(0, 999))
def test_predict_proba_is_invariant_to_units(numeric, power, offset):
    rescaled = X.assign(height=(X.height + offset) * 10.0**power, spent=X.spent * 10.0**-power)
    expected = MixedNB(numeric=numeric, weights=None).fit(X[:300], Y[:300]).predict_proba(X)
    actual = (
        MixedNB(numeric=numeric, weights=None).fit(rescaled[:300], Y[:300]).predict_proba(rescaled)
    )
    assert_allclose(actual, expected, atol=1e-8)


@given(st.integers(1, 200))
def test_partial_fit_equals_fit_for_large_offsets(batch_size):
    order = np.argsort(-Y)  # so that classes and categories arrive late
    frame, labels = X.assign(height=X.height + 1e9).iloc[order], Y[order]
    model = MixedNB(numeric="gaussian", weights=None)
    for rows in np.split(np.arange(400), [batch_size, 2 * batch_size - 1 + (batch_size == 1)]):
        model.partial_fit(frame.iloc[rows], labels[rows])
    expected = clone(model).fit(frame, labels).predict_proba(frame)
    assert_allclose(model.predict_proba(frame), expected, atol=1e-6)


@pytest.mark.parametrize("sort_key", ["label", "spent", "height"])
@pytest.mark.parametrize("weights", ["auto", None])
def test_partial_fit_on_sorted_batches_matches_fit(sort_key, weights):
    frame, labels = make_mixed_frame(6000)
    order = np.argsort(frame.assign(label=labels)[sort_key][:4000].to_numpy(), stable=True)
    model = MixedNB(weights=weights)
    for rows in np.split(order, 20):
        model.partial_fit(frame.iloc[rows], labels[rows]).predict(frame[:1])
    expected = MixedNB(weights=weights).fit(frame[:4000], labels[:4000])
    assert model.kinds_ == expected.kinds_
    assert (model.predict(frame[4000:]) == expected.predict(frame[4000:])).mean() > 0.99


def test_partial_fit_infers_kind_of_initially_empty_column():
    model = MixedNB().partial_fit(X.assign(height=None, town=np.nan), Y)
    assert model.kinds_["height"] == model.kinds_["town"] == "empty"
    assert model.partial_fit(X, Y).kinds_ == MixedNB().fit(X, Y).kinds_


def test_partial_fit_keeps_model_after_invalid_batch():
    model = MixedNB().fit(X, Y)
    before = model.predict_proba(X)
    for cell, cause in (("lots", "'spent' is numeric, but contains 'lots'"), (np.inf, "infinity")):
        with pytest.raises(InputError, match=cause):
            model.partial_fit(X[:1].assign(spent=cell), [7])
    assert_allclose(model.predict_proba(X), before)


def test_sample_weight_equals_repeated_rows():
    weights = np.random.default_rng(0).integers(4, size=400)
    copies = np.repeat(np.arange(400), weights)
    expected = MixedNB(weights=None).fit(X.iloc[copies], Y[copies]).predict_proba(X)
    assert_allclose(MixedNB(weights=None).fit(X, Y, weights).predict_proba(X), expected)


def test_predict_minimizes_expected_cost():
    rows, labels = [["x"]] * 4, list("aaab")
    assert MixedNB().fit(rows, labels).predict([["x"]]) == ["a"]
    assert MixedNB(costs=[[0, 1], [4, 0]]).fit(rows, labels).predict([["x"]]) == ["b"]


@pytest.mark.parametrize(
    "imputer",
    [
        *(SimpleImputer(strategy=s) for s in ("mean", "median", "most_frequent")),
        KNNImputer(),
        IterativeImputer(),
    ],
)
def test_estimator_works_in_pipeline(imputer):
    incomplete = np.where(np.random.default_rng(0).random(IRIS.shape) < 0.05, np.nan, IRIS)
    pipeline = make_pipeline(imputer, StandardScaler(), SelectKBest(k=3), MixedNB())
    assert pipeline.fit(incomplete, SPECIES).score(incomplete, SPECIES) > 0.9


@pytest.mark.parametrize(
    "setting",
    [
        {"alpha": -1},
        {"ddof": -1},
        {"numeric": "kde"},
        {"kinds": "image"},
        {"weights": True},
        {"kinds": {"x": "binned"}},
    ],
)
def test_fit_names_invalid_parameter(setting):
    with pytest.raises(InputError, match=next(iter(setting)).rstrip("s")):
        MixedNB(**setting).fit(X, Y)


def test_fit_keeps_model_after_invalid_table():
    frame = pd.DataFrame({"x": ["a", "b"]})
    model = MixedNB().fit(frame, [0, 1])
    with pytest.raises(InputError, match="infinity"):
        model.fit(pd.DataFrame({"y": [1, np.inf]}), [0, 1])
    assert model.predict(frame).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("training_cells", "cell"), [(["3+", "2"], 2), (["3+", "2"], 2.0), (["no idea", "True"], True)]
)
def test_predict_matches_category_across_pandas_types(training_cells, cell):
    model = MixedNB().fit(pd.DataFrame({"x": training_cells}), ["a", "b"])
    assert_allclose(model.predict_proba(pd.DataFrame({"x": [cell]})), [[1 / 3, 2 / 3]])


@pytest.mark.parametrize("dtype", [object, "datetime64[s]", "datetime64[us]"])
def test_fit_accepts_dates_beyond_nanosecond_range(dtype):
    days = [date(2024, 1, 1), date(2024, 2, 1), date(9999, 12, 31), date(9999, 12, 30)]
    frame = pd.DataFrame({"end": pd.Series(days, dtype=dtype)})
    assert MixedNB().fit(frame, list("aabb")).predict(frame).tolist() == list("aabb")


def test_binary_column_is_categorical_unless_gaussian_is_requested():
    rows, labels = [[1], [1], [0], [1]], list("aabb")
    model = MixedNB().fit(rows, labels)
    assert model.kinds_ == {0: "categorical"}
    assert_allclose(model.predict_proba([[1]]), [[0.6, 0.4]])
    assert MixedNB(numeric="gaussian").fit(rows, labels).kinds_ == {0: "gaussian"}


def test_memory_follows_cells_seen_with_many_labels_and_categories():
    codes = np.arange(40_000) % 20_000
    frame, labels = pd.DataFrame({"code": pd.Categorical(codes)}), codes % 1000
    tracemalloc.start()
    predicted = MixedNB(weights=None).fit(frame, labels).predict(frame)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (predicted == labels).all()
    assert peak_bytes < 100_000_000  # dense counts would take 160 MB, and all scores 320 MB
