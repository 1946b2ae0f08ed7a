import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from spamnb.tabular import MixedNB
from tests.tabular.frames import make_interacting_frame, make_mixed_frame

X, Y = make_interacting_frame()
TRAIN, TEST = slice(2000), slice(2000, None)
PAIR = ("switch 0", "switch 1")


@pytest.fixture(scope="module")
def model():
    return MixedNB().fit(X[TRAIN], Y[TRAIN])


def test_interaction_learns_parity_with_calibrated_probabilities(model):
    assert list(model.interactions_) == [PAIR]
    assert model.score(X[TEST], Y[TEST]) > 0.93
    assert model.predict_proba(X[TEST]).max(axis=1).mean() == pytest.approx(0.95, abs=0.02)


def test_interaction_learns_integer_codes():
    codes = X.apply(lambda column: 3 * pd.factorize(column)[0] + 1)
    assert MixedNB().fit(codes[TRAIN], Y[TRAIN]).score(codes[TEST], Y[TEST]) > 0.93


def test_interaction_grows_to_three_columns():
    codes = np.random.default_rng(0).integers(4, size=(4000, 5))
    labels = np.where(codes[:, 0] < 3, codes[:, 1] == codes[:, 2], codes[:, 1] != codes[:, 2])
    fitted = MixedNB(kinds="categorical").fit(codes[:3000], labels[:3000])
    assert (0, 1, 2) in fitted.interactions_
    assert fitted.score(codes[3000:], labels[3000:]) > 0.99


def test_explain_shows_interaction_and_multiplies_to_joint_probability(model):
    factors = model.explain(X, row=3)[model.classes_]
    expected = model.interactions_[PAIR].loc[tuple(X.loc[3, list(PAIR)])]
    assert_allclose(factors.loc["switch 0 × switch 1"], expected)
    assert_allclose(factors.prod(), np.exp(model.predict_joint_log_proba(X[3:4])[0]))


@pytest.mark.parametrize("name", PAIR)
@pytest.mark.parametrize("value", [None, "never seen"])
def test_interaction_is_skipped_for_unknown_value(model, name, value):
    factors = model.explain(X.assign(**{name: value}))
    assert_allclose(factors.loc["switch 0 × switch 1"], 1)


def test_plain_model_and_small_table_have_no_interactions():
    assert not MixedNB(weights=None).fit(X, Y).interactions_
    assert not MixedNB().fit(X[:1000], Y[:1000]).interactions_


@pytest.mark.parametrize("sample_weight", [1, 1000])
def test_independent_columns_have_no_interactions(sample_weight):
    assert not MixedNB().fit(*make_mixed_frame(3000), sample_weight=sample_weight).interactions_


def test_repeated_table_gains_no_interactions():
    codes = np.tile(np.random.default_rng(0).integers(4, size=(300, 7)), (8, 1))
    assert not MixedNB(kinds="categorical").fit(codes[:, 1:], codes[:, 0] % 2).interactions_


def test_partial_fit_finds_interaction_when_sorted_by_label():
    batched = MixedNB()
    for rows in np.split(np.argsort(Y[TRAIN])[::-1], 10):
        batched.partial_fit(X.iloc[rows], Y[rows])
    assert batched.score(X[TEST], Y[TEST]) > 0.93


def test_interaction_survives_saving_and_new_class(model, tmp_path):
    model.save(tmp_path / "model")
    for copy in MixedNB.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_allclose(copy.predict_proba(X), model.predict_proba(X))
        copy.partial_fit(X[:1], ["broken"])
        assert copy.score(X[TEST], Y[TEST]) > 0.93
