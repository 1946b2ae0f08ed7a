import pickle

import pytest

from spamnb import SpamFilter
from spamnb.mail.message import read_message
from spamnb.mail.plain_text import PlainText, encode_rows
from spamnb.topics.model import TopicModel


@pytest.mark.parametrize("text", ["Name: Ann\nProblem: no login", "From here on\n", "<html>a<b"])
def test_read_message_keeps_all_of_a_plain_text(text):
    assert read_message(PlainText.from_text(text)).text == text


def test_pickle_keeps_the_digest_of_a_copy():
    rows = encode_rows(["hi", "hi"], ["a", "a"])
    digests = [row.compute_digest() for row in pickle.loads(pickle.dumps(rows))]
    assert digests == [row.compute_digest() for row in rows]
    assert digests[0] != digests[1]


def test_partial_fit_counts_repeated_rows_as_votes():
    texts = ["reset it"] * 21 + ["an invoice", "my profile"]
    labels = ["billing", *["account"] * 20, "billing", "account"]
    with TopicModel(":memory:") as model:
        assert model.partial_fit(encode_rows(texts, labels), labels) == (23, 0, 0)
        assert model.classify(PlainText.from_text("reset it")).label == "account"
        reversed_rows = encode_rows(texts[::-1], labels[::-1])
        assert model.partial_fit(reversed_rows, labels[::-1]) == (0, 0, 23)
        assert model.forget_texts(["reset it", "never learned"]) == 21
        assert model.messages == {"account": 1, "billing": 1}


def test_spam_filter_distinguishes_texts_that_look_like_headers():
    texts, labels = ["Name: Ann\nTo: x", "Name: Bob\nTo: y"], ["ham", "spam"]
    with SpamFilter(":memory:") as model:
        assert model.partial_fit(encode_rows(texts, labels), labels).learned == 2
        assert "ann" in model.explain(PlainText.from_text(texts[0])).words
