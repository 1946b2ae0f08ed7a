"""The commands read what `TextClassifier.save` writes, and the reverse."""

import numpy as np
import pytest

from spamnb import MultinomialNB, SpamFilter, TextClassifier
from spamnb.errors import InputError, ModelError
from spamnb.mail.plain_text import PlainText, encode_rows
from spamnb.models.maintenance import verify_model
from spamnb.naive_bayes import count_table
from spamnb.topics import counts, saving, scoring, text_log
from spamnb.topics.model import TopicModel
from tests.texts import assert_same_model, assert_same_probabilities, generate_texts

TEXTS, LABELS = generate_texts(150, noise=0.3)
TEXTS, LABELS = [*TEXTS, TEXTS[0], TEXTS[0]], [*LABELS, "money", LABELS[0]]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "topics.model"


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"alpha": 1, "textbook": True},
        {"alpha": 0, "class_weight": "balanced", "dictionary": ["火箭发射", "花呗"]},
        {"class_weight": {"money": 2.0, "space": 1.0, "sport": 1.0}},
    ],
)
def test_saved_classifier_scores_the_same_in_both_readers(path, parameters):
    classifier = TextClassifier(**parameters).fit(TEXTS, LABELS)
    classifier.save(path)
    loaded = TextClassifier.load(path)
    assert loaded.get_params() == classifier.get_params()
    assert loaded.top_words() == classifier.top_words()
    assert_same_model(loaded, classifier, TEXTS)
    with TopicModel(path) as model:
        verify_model(model)
        verdicts = model.classify_many(map(PlainText.from_text, TEXTS))
    assert_same_probabilities(verdicts, classifier, TEXTS)


def test_slice_and_block_sizes_do_not_change_saved_model(path, monkeypatch):
    expected = TextClassifier().fit(TEXTS, LABELS)
    expected.predict(TEXTS)  # Calibrates with the default block size.
    for name in ("MAX_BATCH_ROWS", "_MAX_RECENT_KEYS"):
        monkeypatch.setattr(counts, name, 37)
    monkeypatch.setattr(count_table, "_MERGE_CHUNK_SIZE", 37)
    monkeypatch.setattr(saving, "_MAX_WRITTEN_CELLS", 101)
    monkeypatch.setattr(scoring, "_BLOCK_CELLS", 300)
    TextClassifier().fit(TEXTS, LABELS).save(path)
    loaded = TextClassifier.load(path)
    np.testing.assert_allclose(
        loaded.predict_proba(TEXTS), expected.predict_proba(TEXTS), atol=1e-3
    )
    assert loaded.top_words(1000) == expected.top_words(1000)
    with TopicModel(path) as model:
        verify_model(model)


@pytest.mark.parametrize("labels", [[10, 9, 2], [True, False, True], [1.0, 2.0, 3.0]])
def test_load_restores_labels_that_are_not_strings(path, labels):
    costs = (1 - np.eye(len(set(labels)))).tolist()
    TextClassifier(costs=costs).fit(["tea", "milk", "rum"], labels).save(path)
    loaded = TextClassifier.load(path)
    assert repr(loaded.predict(["tea", "milk", "rum"]).tolist()) == repr(labels)
    assert loaded.costs == costs


def test_train_recognizes_the_texts_of_a_saved_classifier(path):
    TextClassifier().fit(TEXTS, LABELS).save(path)
    TextClassifier.load(path).save(path)
    with TopicModel(path) as model:
        assert model.partial_fit(encode_rows(TEXTS, LABELS), LABELS) == (0, 0, len(TEXTS))
        assert model.forget_texts(TEXTS[:1]) == 3
        verify_model(model)


def test_forget_removes_the_words_of_a_saved_classifier(path):
    TextClassifier().fit(["tea secretword", "tea", "rum"], ["a", "a", "b"]).save(path)
    assert b"secretword" in path.read_bytes()
    with TopicModel(path) as model:
        model.forget(PlainText.from_text("tea secretword"))
    assert b"secretword" not in path.read_bytes()


def test_loaded_topic_model_learns_and_unlearns(path):
    with TopicModel(path) as model:
        model.partial_fit(encode_rows(TEXTS[50:], LABELS[50:]), LABELS[50:])
    loaded = TextClassifier.load(path)
    assert_same_model(loaded, TextClassifier().fit(TEXTS[50:], LABELS[50:]), TEXTS)
    with pytest.raises(InputError, match="only hashes"):
        loaded.top_words()
    loaded.partial_fit(TEXTS[:50], LABELS[:50]).unlearn(TEXTS[-20:], LABELS[-20:])
    assert_same_model(loaded, TextClassifier().fit(TEXTS[:-20], LABELS[:-20]), TEXTS)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("max_entries", [0, 1000, 2900])
def test_save_keeps_counts_of_texts_outside_the_log(path, monkeypatch, max_entries, is_weighted):
    monkeypatch.setattr(text_log, "MAX_LOGGED_ENTRIES", max_entries)
    texts, labels = [*TEXTS, "oil painting in a frame"], [*LABELS, "art"]
    weights = np.random.default_rng(0).random(len(texts)) if is_weighted else None
    classifier = TextClassifier().fit(texts, labels, weights)
    classifier.save(path)
    TextClassifier.load(path).save(path)
    assert_same_model(TextClassifier.load(path), classifier, texts)
    with TopicModel(path) as model:
        verify_model(model)
        assert sum(model.messages.values()) == len(texts)


def test_save_and_load_reject_a_model_of_another_kind(path, tmp_path):
    classifier = TextClassifier().fit(TEXTS, LABELS)
    with SpamFilter(path) as spam_filter:
        spam_filter.learn(b"Subject: hi", "ham")
    for method in classifier.save, TextClassifier.load:
        with pytest.raises(ModelError, match="is a spam model"):
            method(path)
    classifier.save(tmp_path / "other.model")
    with pytest.raises(ModelError, match="is a topics model"):
        MultinomialNB.load(tmp_path / "other.model")
