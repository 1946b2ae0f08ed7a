import base64

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer

from spamnb import MultinomialNB, TextVectorizer


def get_named_counts(vectorizer, texts):
    names = vectorizer.get_feature_names_out()
    rows = vectorizer.transform(texts).toarray()
    return [{name: n for name, n in zip(names, row, strict=True) if n} for row in rows]


texts = st.lists(st.text("abC1 ,\n", max_size=20), max_size=8).map(
    lambda middle: ["a", *middle, "a"]
)


@given(texts, st.booleans(), st.integers(1, 2), st.sampled_from([None, ["b", "c1"]]))
def test_counts_equal_count_vectorizer(texts, pairs, min_df, stop_words):
    parameters = {"min_df": min_df, "stop_words": stop_words}
    vectorizer = TextVectorizer(pairs=pairs, **parameters)
    peer = CountVectorizer(token_pattern=r"\w+", ngram_range=(1, 1 + pairs), **parameters)
    counts = vectorizer.fit_transform(iter(texts))
    assert counts.format == "csr"
    np.testing.assert_array_equal(counts.toarray(), peer.fit_transform(texts).toarray())
    assert vectorizer.vocabulary_ == peer.vocabulary_


@given(texts, st.integers(1, 3))
def test_partial_fit_adds_columns_and_moves_none(texts, min_df):
    growing, names = TextVectorizer(min_df=min_df), []
    for text in texts:
        previous_names, names = names, growing.partial_fit([text]).get_feature_names_out().tolist()
        assert names[: len(previous_names)] == previous_names
    whole = TextVectorizer(min_df=min_df).fit(texts)
    assert get_named_counts(growing, texts) == get_named_counts(whole, texts)


def test_fit_transform_spans_several_batches():
    counts = TextVectorizer().fit_transform(f"w{number:05}" for number in range(9000))
    assert counts.indices.tolist() == list(range(9000))


def test_eml_files_feed_multinomial_nb_batch_by_batch(tmp_path):
    head = b"Subject: offer\nContent-Type: text/html; charset=gbk\n"
    body = base64.b64encode("<b>免费</b>发票".encode("gbk"))
    spam, ham = tmp_path / "spam.eml", tmp_path / "ham.eml"
    spam.write_bytes(head + b"Content-Transfer-Encoding: base64\n\n" + body)
    ham.write_bytes(b"Subject: lunch\r\nFrom: ann@example.org\r\n\r\nAt noon?")
    vectorizer, model = TextVectorizer(), MultinomialNB()
    for path in spam, ham:
        model.partial_fit(vectorizer.partial_fit([path]).transform([path]), [path.stem])
    assert {"免费", "发票", "subject:offer"} <= set(
        get_named_counts(vectorizer, [spam.read_bytes()])[0]
    )
    assert model.predict(vectorizer.transform(["发票", "noon"])).tolist() == ["spam", "ham"]
    assert "noon" in model.top_words(vectorizer.get_feature_names_out())["ham"]


def test_fit_rejects_file_with_several_messages(tmp_path):
    message = b"From ann Mon Jan  4 10:00:00 2021\nSubject: hi\n\nhello\n\n"
    (tmp_path / "two.mbox").write_bytes(message * 2)
    with pytest.raises(ValueError, match="exactly one message"):
        TextVectorizer().fit([tmp_path / "two.mbox"])


def test_invalid_input_leaves_vocabulary_unchanged(tmp_path):
    vectorizer = TextVectorizer().fit(["old"])
    for invalid_texts in "new", ["new", [3]], ["new"] * 5000 + [tmp_path / "gone.eml"], []:
        for learn in vectorizer.fit, vectorizer.partial_fit:
            with pytest.raises(ValueError, match=r"list of texts|item 1|gone.eml|no texts"):
                learn(invalid_texts)
    assert vectorizer.vocabulary_ == {"old": 0}
    with pytest.raises(ValueError, match="min_df"):
        TextVectorizer(min_df=0.5).fit(["a"])
    with pytest.raises(NotFittedError):
        TextVectorizer().transform(["a"])


def test_loaded_vectorizer_keeps_pending_frequencies(tmp_path):
    TextVectorizer(min_df=2).fit(["tea 发票", "发票"]).save(tmp_path / "words.model")
    loaded = TextVectorizer.load(tmp_path / "words.model").partial_fit(["tea"])
    assert loaded.vocabulary_ == {"发票": 0, "tea": 1}
    assert loaded.transform(["tea tea 发票"]).toarray().tolist() == [[1, 2]]


def test_stop_words_apply_to_english_chinese_and_subjects(tmp_path):
    english = TextVectorizer(stop_words="english").fit(["Subject: The tea\n\nand the milk"])
    assert list(english.vocabulary_) == ["milk", "subject", "subject:tea", "tea"]
    TextVectorizer(stop_words={"的", "Tea"}).fit(["a"]).save(tmp_path / "words.model")
    loaded = TextVectorizer.load(tmp_path / "words.model").partial_fit(["免费的发票 tea"])
    assert list(loaded.vocabulary_) == ["a", "免费", "发票"]


def test_max_features_keeps_the_most_frequent_across_partial_fit():
    texts = ["rum rum rum gin", "tea tea milk"]
    assert TextVectorizer(max_features=2).fit(texts).vocabulary_ == {"rum": 0, "tea": 1}
    vectorizer = TextVectorizer(max_features=3).partial_fit(texts[:1]).partial_fit(texts[1:])
    assert list(vectorizer.partial_fit(["beer"]).vocabulary_) == ["gin", "rum", "tea"]


@pytest.mark.parametrize("parameters", [{"stop_words": "french"}, {"max_features": 0}])
def test_fit_rejects_invalid_parameters(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        TextVectorizer(**parameters).fit(["tea"])
