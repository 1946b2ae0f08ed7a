"""Version 0.1 wrote the files in formats/. Never regenerate them."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import spamnb
from spamnb import TextClassifier
from spamnb.models.maintenance import verify_model
from spamnb.topics.model import TopicModel

FORMATS = Path(__file__).parent / "formats"
EXPECTED = json.loads((FORMATS / "1-estimators.json").read_bytes())


@pytest.fixture
def unpickled():
    return pickle.loads((FORMATS / "1-estimators.pickle").read_bytes())


@pytest.mark.parametrize("is_saved_again", [False, True])
@pytest.mark.parametrize(
    "kind", ["TextClassifier", "TextVectorizer", "MultinomialNB", "ComplementNB"]
)
def test_format_1_estimator_gives_the_same_results(kind, is_saved_again, tmp_path):
    expected = json.loads((FORMATS / f"1-{kind}.json").read_bytes())
    path = shutil.copy(FORMATS / f"1-{kind}.model", tmp_path)
    model = getattr(spamnb, kind).load(path)
    if is_saved_again:
        model.save(path)
        model = type(model).load(path)
    if kind == "TextVectorizer":
        assert model.get_feature_names_out().tolist() == expected["names"]
        assert model.transform(expected["X"]).toarray().tolist() == expected["counts"]
    else:
        assert model.predict(expected["X"]).tolist() == expected["labels"]
        probabilities = model.predict_proba(expected["X"])
        np.testing.assert_allclose(probabilities, expected["chances"], atol=1e-6)


def test_pickled_estimators_give_the_same_results(unpickled):
    classifier, counts = (
        unpickled["TextClassifier"],
        unpickled["TextVectorizer"].transform(EXPECTED["X"]),
    )
    assert counts.toarray().tolist() == EXPECTED["counts"]
    assert classifier.top_words(3) == EXPECTED["top_words"]
    for kind, X in (
        ("TextClassifier", EXPECTED["X"]),
        ("MultinomialNB", counts),
        ("ComplementNB", counts),
    ):
        model = pickle.loads(pickle.dumps(unpickled[kind]))
        np.testing.assert_allclose(model.predict_proba(X), EXPECTED[kind], atol=1e-7)


def test_pickled_unfitted_estimators_can_be_fitted(unpickled):
    classifier, vectorizer = unpickled["unfitted"]
    assert classifier.fit(["tea", "rum"], [0, 1]).get_params()["alpha"] == 0.5
    assert "hot tea" in vectorizer.fit(["hot tea"]).vocabulary_


def test_pickled_classifier_unlearns_exactly(unpickled, tmp_path):
    classifier = unpickled["TextClassifier"].unlearn(EXPECTED["texts"][:5], EXPECTED["labels"][:5])
    predictor = classifier._counts.create_predictor(classifier._settings, is_calibrated=False)
    np.testing.assert_allclose(predictor.score_texts(EXPECTED["X"]), EXPECTED["after_unlearning"])
    classifier.save(tmp_path / "topics.model")
    with TopicModel(tmp_path / "topics.model") as model:
        verify_model(model)


@pytest.mark.parametrize("is_old_first", [False, True])
def test_pickled_classifier_merges_with_a_new_one(unpickled, is_old_first, tmp_path):
    models = [TextClassifier().fit(["oil painting"], ["art"]), unpickled["TextClassifier"]]
    merged = models[is_old_first].merge(models[not is_old_first])
    assert merged.predict(["painting", "火箭 1969", "goal"]).tolist() == ["art", "space", "sport"]
    merged.save(tmp_path / "topics.model")
    with TopicModel(tmp_path / "topics.model") as model:
        verify_model(model)
