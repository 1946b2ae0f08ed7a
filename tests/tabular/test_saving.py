"""Never regenerate the files in formats/: version 0.1 wrote them, as it wrote users' models."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from spamnb.tabular import MixedNB
from tests.tabular.frames import make_correlated_frame, make_mixed_frame, make_review_frame

FORMATS = Path(__file__).parent / "formats"
CUSTOMERS = pd.read_csv(FORMATS / "customers.csv")
EXPECTED = json.loads((FORMATS / "1-probabilities.json").read_bytes())


@pytest.mark.parametrize("make_frame", [make_mixed_frame, make_correlated_frame, make_review_frame])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_load_restores_model_that_continues_learning(tmp_path, make_frame, method):
    frame, labels = make_frame(600)
    frame = frame.assign(empty=None, day=pd.to_datetime(np.arange(600) % 50, unit="D"))
    model = getattr(MixedNB(kinds={1: "binned"}), method)(frame[:300], labels[:300])
    model.save(tmp_path / "model")
    loaded = MixedNB.load(tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    assert loaded.predict(frame).tolist() == model.predict(frame).tolist()
    for estimator in (model, loaded):
        estimator.partial_fit(frame[300:], labels[300:])
    assert_allclose(loaded.predict_proba(frame), model.predict_proba(frame))


def test_version_0_1_pickle_predicts_learns_and_saves(tmp_path):
    model = pickle.loads((FORMATS / "1-MixedNB.pickle").read_bytes())
    frame = CUSTOMERS.drop(columns=["label", "income"])
    assert_allclose(model.predict_proba(frame[:5]), EXPECTED["pickle"])
    model.partial_fit(frame[:30], CUSTOMERS.label[:30]).save(tmp_path / "model")
    probabilities = MixedNB.load(tmp_path / "model").predict_proba(frame[:5])
    assert_allclose(probabilities, EXPECTED["pickle_after_partial_fit"])


def test_format_1_model_predicts_as_before_and_keeps_magnitudes(tmp_path):
    model = MixedNB.load(shutil.copy(FORMATS / "1-table.model", tmp_path))
    assert_allclose(model.predict_proba(CUSTOMERS[:5]), EXPECTED["model"])
    incomes = CUSTOMERS.income.str.removesuffix("万").astype(float) * 10_000
    assert_allclose(model.predict_proba(CUSTOMERS.assign(income=incomes)[:5]), EXPECTED["model"])
    model.partial_fit(CUSTOMERS, CUSTOMERS.label)
    assert np.sum(model.class_count_) == 2 * len(CUSTOMERS)


def test_load_restores_calibration_of_text_column(tmp_path):
    frame, labels = make_review_frame(300)
    labels = np.where(frame.review.str.contains("rude|kind"), "service", labels)
    model = MixedNB().partial_fit(frame, labels)
    model.save(tmp_path / "model")
    loaded = MixedNB.load(tmp_path / "model")
    assert loaded.columns_[0].calibration.scaling
    assert_allclose(loaded.predict_proba(frame), model.predict_proba(frame))
    assert loaded.partial_fit(frame[:1], ["new"]).predict_proba(frame).shape == (300, 4)
