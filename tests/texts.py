"""Synthetic labelled texts, and a comparison of text classifiers."""

import random

import numpy as np

TOPIC_WORDS = {
    "space": "orbit rockets launching moon 火箭 卫星 ★ 1969",
    "sport": "goal teams scoring match 比赛 进球 !! 90",
    "money": "bank shares trading rate 银行 股票 $ 100000",
}
NEUTRAL_WORDS = [f"word{number}" for number in range(300)]


def generate_texts(count, seed=0, noise=0.0):
    """Return texts and labels, sorted by label. A fraction `noise` of the labels is random."""
    rng, rows = random.Random(seed), []
    for _ in range(count):
        topic = rng.choice(list(TOPIC_WORDS))
        words = rng.sample(TOPIC_WORDS[topic].split(), 3) + rng.sample(NEUTRAL_WORDS, 5)
        label = rng.choice(list(TOPIC_WORDS)) if rng.random() < noise else topic
        rows.append((label, " ".join(rng.sample(words, 8))))
    labels, texts = zip(*sorted(rows, reverse=True), strict=True)
    return list(texts), list(labels)


def generate_overlapping_texts(class_sizes, seed=0, vocabulary_size=40, topic_fraction=0.4):
    """Return texts of 8 words, of which only `topic_fraction` come from the label's own words."""
    rng, labels = random.Random(seed), list(class_sizes)
    true_labels = [label for label in labels for _ in range(class_sizes[label])]

    def draw_word(label):
        topic = label if rng.random() < topic_fraction else rng.choice(labels)
        return f"{topic}{rng.randrange(vocabulary_size)}"

    return [" ".join(draw_word(label) for _ in range(8)) for label in true_labels], true_labels


def read_counts(model):
    run, labels = model._counts.counts.table.merge_runs(), model._counts.labels
    cells = zip(run.cells.tolist(), run.counts.tolist(), strict=True)
    return {(cell >> 12, labels[cell & 4095]): count for cell, count in cells}


def assert_same_model(model, expected, texts):
    assert model.classes_.tolist() == expected.classes_.tolist()
    assert model.class_count_.tolist() == expected.class_count_.tolist()
    assert read_counts(model) == read_counts(expected)
    np.testing.assert_allclose(model.predict_proba(texts), expected.predict_proba(texts), atol=1e-7)
    assert model.top_words(texts=texts) == expected.top_words(texts=texts)


def assert_same_probabilities(verdicts, classifier, texts):
    """Compare the verdicts of a stored model with a `TextClassifier`."""
    actual = [[v.probabilities[str(label)] for label in classifier.classes_] for v in verdicts]
    np.testing.assert_allclose(actual, classifier.predict_proba(texts), atol=1e-7)
