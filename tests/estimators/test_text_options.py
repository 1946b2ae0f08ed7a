"""Calibration by label, class and sample weights, self-training, and cells from pandas."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from sklearn import naive_bayes
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import recall_score
from sklearn.pipeline import make_pipeline

from spamnb import TextClassifier
from spamnb.topics import calibration, text_log
from tests.texts import assert_same_model, generate_overlapping_texts, generate_texts


def test_calibration_by_label_beats_one_temperature_on_skewed_classes(monkeypatch):
    sizes = {"a": 1500, "b": 300, "c": 100, "d": 100}
    training, test = (generate_overlapping_texts(sizes, seed) for seed in range(2))
    accuracy = TextClassifier().fit(*training).score(*test)
    monkeypatch.setattr(calibration, "_MIN_SCALING_TEXTS", 10**9)
    assert accuracy > TextClassifier().fit(*training).score(*test) + 0.01


@pytest.mark.parametrize("alpha", [0, 0.05])
def test_calibration_handles_many_labels(alpha):
    sizes = dict.fromkeys((f"topic{number}x" for number in range(50)), 8)
    training, test = (generate_overlapping_texts(sizes, seed, 4, 0.7) for seed in range(2))
    assert TextClassifier(alpha).fit(*training).score(*test) > 0.9


def test_explain_sums_to_the_calibrated_margin():
    texts, labels = generate_texts(300, noise=0.3)
    model = TextClassifier().fit(texts, labels)
    # A new word changes a text's length, and so scales all of its evidence but not the bias.
    biases = []
    for text in "orbit moon goal", "orbit moon goal unseen":
        verdict, _, evidence = model.explain(text)
        best, second, _ = verdict.probabilities.values()
        biases.append(np.log(best / second) - sum(weight for _, weight in evidence[:-1]))
    assert biases[0] == pytest.approx(biases[1], abs=1e-4)


def test_balanced_class_weight_raises_the_recall_of_a_rare_class():
    model = TextClassifier().fit(*generate_overlapping_texts({"a": 600, "b": 600, "rare": 30}))
    texts, labels = generate_overlapping_texts({"a": 1, "b": 1, "rare": 300}, seed=1)
    plain, balanced = (
        recall_score(labels, predicted, labels=["rare"], average="macro")
        for weight in (None, "balanced")
        for predicted in [model.set_params(class_weight=weight).predict(texts)]
    )
    assert balanced > plain + 0.1


def test_class_weight_dict_multiplies_the_odds():
    model = TextClassifier().fit(["tea", "coffee"], [0, 1])
    [[first, second]] = model.predict_proba(["tea"])
    [[new_first, new_second]] = model.set_params(class_weight={1: 3}).predict_proba(["tea"])
    assert new_second / new_first == pytest.approx(3 * second / first)


@pytest.mark.parametrize("class_weight", ["auto", {"a": 0}, {"a": "1"}, [1, 2]])
def test_fit_rejects_invalid_class_weight(class_weight):
    with pytest.raises(ValueError, match="class_weight must be"):
        TextClassifier(class_weight=class_weight).fit(["tea"], ["a"])


def test_integer_sample_weights_equal_repeated_rows():
    texts, labels = generate_texts(200, noise=0.3)
    weights = np.arange(200) % 3
    repeated = TextClassifier().fit(np.repeat(texts, weights), np.repeat(labels, weights))
    assert_same_model(TextClassifier().fit(texts, labels, weights), repeated, texts)


def test_unlearn_removes_fractional_sample_weights_exactly():
    texts, labels = generate_texts(40)
    weights = np.random.default_rng(0).random(40)
    model = TextClassifier().fit(texts, labels, weights)
    model.unlearn(texts[::2], labels[::2], weights[::2])
    assert_same_model(model, TextClassifier().fit(texts[1::2], labels[1::2], weights[1::2]), texts)


def test_self_training_improves_on_few_labels():
    labelled, unlabelled, test = (
        generate_overlapping_texts(dict.fromkeys("abc", size), seed, topic_fraction=0.7)
        for seed, size in enumerate([3, 300, 300])
    )
    baseline = TextClassifier().fit(*labelled).score(*test)
    model = TextClassifier().fit(*labelled, unlabelled=[*unlabelled[0], None, ""])
    assert model.score(*test) > baseline + 0.1


def test_self_training_skips_texts_that_have_labels():
    texts, labels = generate_texts(30)
    model = TextClassifier().fit(texts, labels, unlabelled=texts)
    assert_same_model(model, TextClassifier().fit(texts, labels), texts)


def test_textbook_equals_scikit_learn_multinomial():
    texts, labels = generate_overlapping_texts({"a": 30, "b": 20, "c": 5}, vocabulary_size=6)
    peer = make_pipeline(CountVectorizer(), naive_bayes.MultinomialNB()).fit(texts, labels)
    model, new_texts = TextClassifier(1, textbook=True).fit(texts, labels), [*texts, "a1 unseen"]
    np.testing.assert_allclose(model.predict_proba(new_texts), peer.predict_proba(new_texts))


def test_blank_and_numeric_cells_are_read_as_in_a_table():
    cells = pd.Series(["tea", None, 404.0, np.nan, pd.NA, " ", date(2024, 5, 1), 7], dtype=object)
    model = TextClassifier().fit(cells, list("abbbbbab"))
    texts = ["tea", "404", "2024-05-01", "7"]
    assert_same_model(model, TextClassifier().fit(texts, list("abab")), texts)
    assert model.predict(cells[[2, 6]]).tolist() == ["b", "a"]
    assert model.explain(np.nan).verdict.label == "unsure"


@pytest.mark.parametrize("labels", [["a", None, "b"], [1.0, np.nan, 2.0]])
def test_fit_skips_rows_without_a_label_and_warns(labels):
    with pytest.warns(UserWarning, match="1 of 3"):
        model = TextClassifier().fit(["tea", "milk", "coffee"], pd.Series(labels))
    assert model.class_count_.tolist() == [1, 1]


def test_fit_rejects_only_blank_texts():
    with pytest.raises(ValueError, match="all are blank"):
        TextClassifier().fit(["", None], ["a", "b"])


def test_log_over_its_limit_is_the_same_sample_in_any_order(monkeypatch):
    monkeypatch.setattr(text_log, "MAX_LOGGED_ENTRIES", 4000)
    texts, labels = generate_texts(600, noise=0.3)
    whole, chunked = TextClassifier().fit(texts, labels), TextClassifier()
    for start in range(550, -1, -50):
        chunked.partial_fit(texts[start : start + 50], labels[start : start + 50])
    assert 2000 < whole._counts.log.entry_count <= 4000
    assert_same_model(chunked, whole, texts)
