import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

from spamnb.tabular import MixedNB, weighting
from tests.tabular.frames import make_correlated_frame, make_review_frame

X, Y = make_correlated_frame()
TRAIN, TEST = slice(1500), slice(1500, None)


@pytest.fixture(scope="module")
def model():
    return MixedNB().fit(X[TRAIN], Y[TRAIN])


def test_weights_count_copied_column_once(model):
    weights = model.weights_
    assert sum(weights[f"weak {index}"] for index in range(5)) == pytest.approx(1, abs=0.25)
    assert weights["strong"] == pytest.approx(1, abs=0.15)
    plain = MixedNB(weights=None).fit(X[TRAIN], Y[TRAIN])
    assert model.score(X[TEST], Y[TEST]) > plain.score(X[TEST], Y[TEST]) + 0.04


def test_weights_ignore_id_that_only_fits_training_rows(model):
    assert model.weights_["customer"] < 0.6


def test_explain_shows_weights_and_multiplies_to_joint_probability(model):
    factors = model.explain(X, row=3)
    assert factors["weight"].to_dict() == {"prior": 1} | model.weights_
    joint = np.exp(model.predict_joint_log_proba(X[3:4])[0])
    assert_allclose(factors[model.classes_].prod(), joint)


def test_small_table_has_no_weights():
    assert set(MixedNB().fit(X[:49], Y[:49]).weights_.values()) == {1}


def test_independent_columns_have_no_weights():
    frame = X[["weak 0", "strong"]]
    assert set(MixedNB().fit(frame, Y).weights_.values()) == {1}


def test_weights_follow_sample_weights_of_any_scale(model):
    scaled = MixedNB().fit(X[TRAIN], Y[TRAIN], sample_weight=np.full(1500, 0.5))
    assert scaled.weights_["strong"] == pytest.approx(model.weights_["strong"], abs=0.05)


def test_zero_variance_class_does_not_decide_weights():
    constant = np.where(Y, 0.0, X["weak 0"])
    constant[np.flatnonzero(Y)[-5:]] = 1  # in the test rows only
    frame = X.assign(constant=constant)
    fitted = MixedNB(numeric="gaussian").fit(frame[TRAIN], Y[TRAIN])
    assert log_loss(Y[TEST], fitted.predict_proba(frame[TEST])) < 0.5
    assert fitted.predict_log_proba(frame[TEST]).min() > -1000


def test_partial_fit_samples_every_batch_when_sorted_by_label(model, monkeypatch):
    monkeypatch.setattr(weighting, "MAX_SAMPLE_ROW_COUNT", 600)
    batched = MixedNB()
    for rows in np.split(np.argsort(Y[TRAIN]), 15):
        batched.partial_fit(X.iloc[rows], Y[rows])
    assert len(batched._sample.priorities) == 600
    assert batched.score(X[TEST], Y[TEST]) == pytest.approx(model.score(X[TEST], Y[TEST]), abs=0.01)


def test_partial_fit_after_fit_keeps_weights_for_unrepresentative_batch():
    fitted = MixedNB().fit(X[TRAIN], Y[TRAIN])
    expected = fitted.weights_
    fitted.partial_fit(X[TEST][Y[TEST] == 1], Y[TEST][Y[TEST] == 1]).partial_fit(X[:1], [-1])
    assert fitted.weights_ == expected
    assert fitted.predict_proba(X[:1]).shape == (1, 3)


def test_fit_retains_no_training_text():
    frame, labels = make_review_frame(200)
    assert frame.review[0].encode() not in pickle.dumps(MixedNB().fit(frame, labels))


def test_text_and_number_beat_either_alone():
    frame, labels = make_review_frame(3000)
    accuracies = [
        MixedNB().fit(frame[names][TRAIN], labels[TRAIN]).score(frame[names][TEST], labels[TEST])
        for names in (["review"], ["minutes"], ["review", "minutes"])
    ]
    assert accuracies[2] > max(accuracies[:2]) + 0.015


def test_text_column_accepts_late_classes_and_skips_blank_cells():
    frame, labels = make_review_frame(200)
    model, order = MixedNB(kinds={"review": "text"}, weights=None), np.argsort(labels)[::-1]
    expected = MixedNB(weights=None).fit(frame, labels)
    for rows in np.split(order, 4):
        model.partial_fit(frame.iloc[rows], labels[rows])
    assert_allclose(model.predict_proba(frame), expected.predict_proba(frame), atol=1e-9)
    for blank in (None, " "):
        assert_allclose(model.explain(frame.assign(review=blank)).loc["review"], 1)
