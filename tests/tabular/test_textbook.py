"""Figures from Zhou Zhihua's watermelon example, and faults reported against other libraries."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from spamnb.tabular import MixedNB

MELONS = pd.read_csv(Path(__file__).parents[2] / "corpora" / "watermelon.csv", index_col="编号")
X, Y = MELONS.drop(columns="好瓜"), MELONS["好瓜"]


@pytest.mark.parametrize(
    ("settings", "expected_bad", "expected_good", "tolerance"),
    [
        ({"alpha": 0}, 6.85842e-5, 0.0523787, 2e-6),
        ({"alpha": 1, "prior_alpha": 1}, 7.72236e-5, 0.0256310, 2e-6),
        ({"alpha": 0, "ddof": 0}, 4.37e-5, 0.04455, 2e-3),
    ],
)
def test_joint_probabilities_match_textbook(settings, expected_bad, expected_good, tolerance):
    model = MixedNB(numeric="gaussian", **settings).fit(X, Y)
    assert list(model.classes_) == ["否", "是"]
    assert_allclose(
        np.exp(model.predict_joint_log_proba(X[:1])),
        [[expected_bad, expected_good]],
        rtol=tolerance,
    )


def test_explain_matches_textbook_factors():
    model = MixedNB(alpha=0, numeric="gaussian").fit(X, Y)
    factors = model.explain(X)
    assert_allclose(factors.loc["prior"], [9 / 17, 8 / 17])
    assert_allclose(factors.loc["脐部"], [2 / 9, 5 / 8])
    assert_allclose(factors.loc[["密度", "含糖率"]], [[1.203, 1.959], [0.066, 0.788]], atol=5e-4)
    assert_allclose(factors.prod(), np.exp(model.predict_joint_log_proba(X[:1]))[0])


def test_zero_count_decides_without_smoothing():
    crisp = X[:1].assign(敲声="清脆")
    assert_allclose(MixedNB(alpha=0).fit(X, Y).predict_proba(crisp), [[1, 0]], atol=1e-200)
    assert MixedNB().fit(X, Y).predict(crisp) == ["是"]


@pytest.mark.parametrize("kinds", [None, "categorical"])
def test_predict_separates_four_integer_rows(kinds):
    model = MixedNB(kinds=kinds).fit([[1, 2], [1, 3], [2, 2], [2, 3]], list("AABB"))
    assert model.predict([[1, 2]]) == ["A"]


ROWS_WITH_MISSING = [[0, "red"], [2, "red"], [np.nan, "red"], [4, "blue"], [6, "blue"]]
SIZES = [["red", "small"], ["red", "small"], ["blue", "large"]]
MIXED = [[0, "red"], [2, "red"], [0, "red"], [2, "blue"], [4, "blue"], [6, "blue"]]
CASES = {
    "a constant column": ([[5]] * 4, "aaab", [5], 0.75),
    "off a constant column": ([[5]] * 4, "aaab", [6], 0.75),
    "a constant that floats round": ([[0.1]] * 4, "aaab", [6], 0.75),
    "an unseen category": (SIZES, "aab", ["green", "small"], 9 / 11),
    "a missing category": (ROWS_WITH_MISSING, "aaabb", [3, None], 0.6),
    "a missing number": (ROWS_WITH_MISSING, "aaabb", [np.nan, "red"], 24 / 29),
    "only missing cells": (ROWS_WITH_MISSING, "aaabb", [None, None], 0.6),
    "negative numbers": ([[-6], [-4], [-2], [0]], "aabb", [-4], 0.982014),
    "small units": ([[0, 0], [2, 2], [4, 0], [6, 2]], "aabb", [2, 1], 0.982014),
    "large units": ([[0, 0], [2, 2e9], [4, 0], [6, 2e9]], "aabb", [2, 1e9], 0.982014),
    "one prior": (MIXED, "aaaabb", [3, "red"], 16 / 19),
}


@pytest.mark.parametrize(("rows", "labels", "row", "expected"), CASES.values(), ids=CASES)
def test_predict_proba_matches_closed_form_in_edge_cases(rows, labels, row, expected):
    model = MixedNB(numeric="gaussian", ddof=0).fit(rows, list(labels))
    assert_allclose(model.predict_proba([row]), [[expected, 1 - expected]], atol=1e-6)


@pytest.mark.parametrize("ddof", [0, 1])
def test_gaussian_uses_pooled_variance_for_class_of_one_row(ddof):
    model = MixedNB(numeric="gaussian", ddof=ddof).fit([[1], [2], [3], [10]], list("aaab"))
    assert (model.predict_proba([[2], [10], [9.5]])[[0, 1, 2], [0, 1, 1]] > 0.99).all()


def test_partial_fit_gives_zero_probability_to_empty_class():
    model = MixedNB().partial_fit([[1, "x"], [2, "x"]], ["ham", "ham"], classes=["ham", "spam"])
    assert_allclose(model.predict_proba([[900, "y"]]), [[1, 0]])
    model.partial_fit([[8, "y"], [9, "y"]], ["spam", "spam"])
    assert list(model.predict([[1, "x"], [9, "y"]])) == ["ham", "spam"]


def test_predict_proba_is_finite_when_every_class_has_zero_count():
    model = MixedNB(alpha=0).fit([["x", "p"], ["y", "q"]], ["a", "b"])
    assert_allclose(model.predict_proba([["x", "q"]]), [[0.5, 0.5]])


def test_predict_proba_does_not_underflow_with_many_columns():
    model = MixedNB().fit([["x"] * 2001, ["y"] * 2001], ["a", "b"])
    assert_allclose(model.predict_proba([["x"] * 1001 + ["y"] * 1000]), [[2 / 3, 1 / 3]])


def test_fitted_attributes_match_textbook():
    model = MixedNB(alpha=0).fit(X, Y)
    assert_allclose(model.class_prior_, [9 / 17, 8 / 17])
    assert_allclose(model.conditional_probabilities_["色泽"].loc["青绿"], [3 / 9, 3 / 8])
    assert_allclose(model.means_.loc["密度"], [0.496, 0.574], atol=5e-4)
    assert_allclose(model.standard_deviations_.loc["密度"], [0.195, 0.129], atol=5e-4)
    assert set(model.weights_.values()) == {1}
