import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_files
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score

from spamnb import MultinomialNB, TextClassifier, TextVectorizer
from spamnb.estimators.shards import fit_in_shards
from tests.texts import TOPIC_WORDS, assert_same_model, generate_texts


@pytest.fixture(scope="module")
def model():
    return TextClassifier().fit(*generate_texts(90))


@given(seed=st.integers(0, 1000), chunk_size=st.integers(1, 20))
def test_chunks_and_shards_equal_one_fit(seed, chunk_size):
    texts, labels = generate_texts(20, seed, noise=0.2)
    whole, chunked, merged = TextClassifier().fit(texts, labels), TextClassifier(), TextClassifier()
    for start in range(0, len(texts), chunk_size):
        chunk = texts[start : start + chunk_size], labels[start : start + chunk_size]
        chunked.partial_fit(*chunk)
        merged.merge(TextClassifier().fit(*chunk))
    assert chunked.predict(texts).tolist() == whole.predict(texts).tolist()
    assert_same_model(chunked, whole, texts)
    assert_same_model(merged, whole, texts)


@given(
    st.lists(
        st.tuples(st.text("ab c发票!1\n", max_size=12).filter(str.strip), st.integers(0, 3)),
        min_size=2,
    ),
    st.data(),
)
def test_unlearn_equals_fit_on_remaining_texts(rows, data):
    texts, labels = map(list, zip(*rows, strict=True))
    kept_count = data.draw(st.integers(1, len(rows) - 1))
    model = TextClassifier().fit(texts, labels).unlearn(texts[kept_count:], labels[kept_count:])
    expected = TextClassifier().fit(texts[:kept_count], labels[:kept_count])
    np.testing.assert_allclose(model.predict_proba(texts), expected.predict_proba(texts), atol=1e-7)
    assert_same_model(model, expected, texts)
    assert model._counts.words == expected._counts.words


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("noise", [0.15, 0.6])
def test_confidence_matches_accuracy_on_new_texts(noise, copies):
    texts, labels = generate_texts(900, noise=noise)
    model = TextClassifier().fit(texts * copies, labels * copies)
    new, true_labels = generate_texts(3000, seed=1, noise=noise)
    confidence = model.predict_proba(new).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(new, true_labels), abs=0.04)


def test_calibration_is_refitted_after_partial_fit():
    texts, labels = generate_texts(300, noise=0.5)
    model = TextClassifier().partial_fit(texts[::10], labels[::10])
    model.predict_proba(texts)
    model.partial_fit(texts, labels)
    assert_same_model(
        model, TextClassifier().fit(texts[::10] + texts, labels[::10] + labels), texts
    )


@pytest.mark.filterwarnings("error")
def test_predict_returns_most_frequent_label_without_known_features():
    model = TextClassifier().fit(["a", "b", "c"], ["rare", "usual", "usual"])
    assert model.predict(["", "unheard of"]).tolist() == ["usual", "usual"]
    assert model.predict_proba([]).shape == (0, 2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("alpha", [0, 0.05])
def test_declared_class_without_texts_has_probability_zero(alpha):
    model = TextClassifier(alpha).partial_fit(["goal", "a"], ["sport"] * 2, ["art", "sport"])
    assert model.predict_proba(["paint", "goal"]).tolist() == [[0, 1], [0, 1]]
    assert model.explain("goal").verdict[:2] == ("sport", 1)


def test_explain_evidence_sums_to_log_odds():
    model = TextClassifier().fit(
        ["Subject: rockets\n\n火箭 launch", "bank 银行"], ["space", "money"]
    )
    (label, probability, *_), _, evidence = model.explain("Subject: rockets\n\nthe 火箭 bank")
    weights = dict(evidence)
    assert label == "space"
    assert (
        weights["subject:rockets"] > weights["火箭"] > weights["character:火"] > 0 > weights["bank"]
    )
    assert "the" not in weights
    assert weights["(bias)"] == pytest.approx(0)
    assert sum(weights.values()) == pytest.approx(np.log(probability / (1 - probability)))


def test_top_words_belong_to_their_class(model):
    for label, words in model.top_words(5).items():
        assert len(words) == 5
        assert set(words) <= set(TOPIC_WORDS[label].split())


def test_stem_shares_counts_between_inflections():
    texts = ["launching", "launches", "launch", "launched", "goal", "launched", "team", "ball"]
    model = TextClassifier().fit(texts, ["space"] * 4 + ["sport"] * 4)
    assert dict(model.explain("launched").evidence)["stem-of:launched"] > 0
    assert model.predict(["launched"]).tolist() == ["space"]


def test_costs_change_the_decision(model):
    cost_sensitive = pickle.loads(pickle.dumps(model)).set_params(
        costs=[[0, 1e30, 1], [1, 0, 1], [1, 1, 0]]
    )
    assert (
        model.predict(["orbit"]).tolist() == ["space"] != cost_sensitive.predict(["orbit"]).tolist()
    )


def test_dictionary_word_is_not_segmented(tmp_path):
    model = TextClassifier(dictionary=["花呗分期"]).fit(["开通花呗分期", "开通账户"], [1, 0])
    model.save(tmp_path / "m")
    assert "花呗分期" in dict(TextClassifier.load(tmp_path / "m").explain("用花呗分期").evidence)


@pytest.mark.parametrize("method", ["fit", "partial_fit", "unlearn"])
@pytest.mark.parametrize(
    ("texts", "labels", "cause"),
    [
        ("one text", ["space"] * 8, "list of texts"),
        (["a", "b"], ["space"], "2 items, 1 labels"),
        (["a", ["b"]], ["space", "sport"], "item 1 is"),
        (pd.DataFrame({"text": ["a"]}), ["space"], "one column"),
        (["a", "b"], ["space", 1], "position 1"),
        ([], [], "no texts"),
    ],
)
def test_invalid_input_leaves_model_unchanged(model, method, texts, labels, cause):
    snapshot = pickle.dumps(model)
    with pytest.raises(ValueError, match=cause):
        getattr(model, method)(texts, labels)
    assert pickle.dumps(model) == snapshot


def test_incompatible_input_is_rejected(model, tmp_path):
    snapshot = pickle.dumps(model)
    for cause, call in {
        "not learned under": lambda: model.unlearn(["never seen"], ["space"]),
        "label that was not learned": lambda: model.unlearn(["goal"], ["art"]),
        "all strings or all numbers": lambda: model.partial_fit(["goal"], [1]),
        "gone.eml": lambda: model.partial_fit(["goal", tmp_path / "gone.eml"], ["a", "b"]),
        "different dictionaries": lambda: model.merge(TextClassifier(dictionary=["花呗"])),
        "limit is 4,096": lambda: model.partial_fit(["a"], ["a"], np.arange(5000).astype(str)),
        "list of texts": lambda: model.predict("goal"),
    }.items():
        with pytest.raises(ValueError, match=cause):
            call()
    assert pickle.dumps(model) == snapshot


@pytest.mark.parametrize("method", ["predict", "predict_proba", "explain", "top_words", "save"])
def test_unfitted_model_raises_not_fitted_error(method):
    with pytest.raises(NotFittedError):
        getattr(TextClassifier(), method)("text" if method == "explain" else ["text"])


def test_grid_search_accepts_pandas_columns():
    texts, labels = map(pd.Series, generate_texts(60))
    search = GridSearchCV(TextClassifier(), {"alpha": [0.05, 1]}, cv=3, scoring="roc_auc_ovr")
    assert search.fit(texts, labels).best_score_ > 0.95


def test_fit_in_shards_equals_fit_on_process_pool():
    texts, labels = generate_texts(200, noise=0.2)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        sharded = fit_in_shards(TextClassifier(), iter(texts), labels, pool, batch_size=2)
    assert_same_model(sharded, TextClassifier().fit(texts, labels), texts)


def test_fit_in_shards_equals_fit_on_dask():
    distributed = pytest.importorskip("dask.distributed")
    texts, labels = generate_texts(200, noise=0.2)
    counts = TextVectorizer().fit_transform(texts)
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        sharded = fit_in_shards(TextClassifier(), texts, labels, client.get_executor(), 30)
        matrix = fit_in_shards(MultinomialNB(), counts, labels, client.get_executor(), 30)
    assert_same_model(sharded, TextClassifier().fit(texts, labels), texts)
    whole = MultinomialNB().fit(counts, labels)
    np.testing.assert_array_equal(matrix.feature_log_prob_, whole.feature_log_prob_)


def test_accuracy_on_20_newsgroups(corpus):
    train, test = (
        load_files(corpus("20news-bydate") / f"20news-bydate-{split}", encoding="latin-1")
        for split in ("train", "test")
    )
    assert TextClassifier().fit(train.data, train.target).score(test.data, test.target) >= 0.88


def test_accuracy_on_chinese_reviews(corpus):
    table = pd.read_csv(corpus("texts") / "zh-sentiment" / "waimai_10k.csv")
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    assert cross_val_score(TextClassifier(), table.review, table.label, cv=folds).mean() >= 0.885


def test_fit_accepts_dict_views_and_rejects_sets():
    labelled = {"a goal": "sport", "in orbit": "space"}
    assert TextClassifier().fit(labelled.keys(), labelled.values()).predict(["goal"]) == ["sport"]
    with pytest.raises(ValueError, match="no order"):
        TextClassifier().fit(set(labelled), list(labelled.values()))
