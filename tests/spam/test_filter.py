import math
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamnb import SpamFilter, SpamnbError
from spamnb.models.maintenance import verify_model
from spamnb.naive_bayes.probability import compute_sigmoid, minimize_expected_cost
from spamnb.spam.decision import COSTS, VERDICTS, DecisionThresholds
from spamnb.spam.ensemble import compute_starter_weight
from spamnb.spam.features import MailExtractor
from tests.mails import make_labelled_messages, make_message

TEXTS = st.lists(
    st.sampled_from(["win", "cash", "now", "lunch", "noon", "the", "发票"]), min_size=1, max_size=8
)
SAMPLES = Path(__file__).parents[2] / "corpora/samples"
PROBES = make_labelled_messages(5, start=900)[0]


def create_empty_filter(**settings):
    return SpamFilter(":memory:", **{"starter": False, **settings})


def compute_scores(model):
    return [verdict.score for verdict in model.classify_many(PROBES)]


@given(st.lists(TEXTS, min_size=1, max_size=4), st.lists(TEXTS, min_size=1, max_size=4), TEXTS)
def test_textbook_scores_equal_the_formula(ham_texts, spam_texts, probe):
    def compute_log_joint(texts):
        counts = Counter(word for text in texts for word in text)
        known = [word for word in probe if word in vocabulary]
        probabilities = [(counts[word] + 1) / (counts.total() + len(vocabulary)) for word in known]
        return math.log(len(texts) / len(ham_texts + spam_texts)) + sum(
            map(math.log, probabilities)
        )

    vocabulary = {word for text in ham_texts + spam_texts for word in text}
    raws = [
        f"Message-ID: <{n}>\n\n{' '.join(t)}".encode() for n, t in enumerate(ham_texts + spam_texts)
    ]
    with create_empty_filter(textbook=True) as model:
        model.partial_fit(raws, ["ham"] * len(ham_texts) + ["spam"] * len(spam_texts))
        score = model.classify(" ".join(probe).encode()).score
    assert score == pytest.approx(
        compute_log_joint(spam_texts) - compute_log_joint(ham_texts), abs=1e-9
    )


@pytest.mark.parametrize("seed", range(4))
def test_forget_restores_textbook_scores_exactly(seed):
    rng = np.random.default_rng(seed)
    with create_empty_filter(textbook=True) as model:
        model.partial_fit(*make_labelled_messages(int(rng.integers(1, 30))))
        expected = compute_scores(model)
        extra = [make_message(rng.choice(["ham", "spam"]), number) for number in range(100, 160)]
        model.partial_fit(extra[:40], ["spam"] * 40)
        for raw in extra[35:]:
            model.learn(raw, "ham" if rng.random() < 0.2 else "spam")
        assert compute_scores(model) != expected
        assert all(model.forget(extra[index]) for index in rng.permutation(len(extra)))
        assert compute_scores(model) == expected
        assert not model.forget(extra[0])


def test_classify_many_equals_classify():
    with create_empty_filter(starter=True) as model:
        model.partial_fit(*make_labelled_messages(20))
        assert compute_scores(model) == pytest.approx([model.classify(raw).score for raw in PROBES])


@pytest.mark.parametrize("settings", [{}, {"starter": True}, {"textbook": True}])
def test_explain_evidence_sums_to_score(settings):
    with create_empty_filter(**settings) as model:
        model.partial_fit(*make_labelled_messages(20))
        verdict, words, evidence = model.explain(b"Subject: Claim\n\nYour casino prize, at lunch")
    assert words == ["claim", "your", "casino", "prize", "at", "lunch"]
    weights = dict(evidence)
    assert weights["casino"] > 0 > weights["lunch"]
    assert sum(weights.values()) == pytest.approx(verdict.score)
    assert abs(weights["(bias)"]) < 2 < verdict.score


@pytest.mark.parametrize(("ham_count", "spam_count"), [(0, 0), (0, 200), (9, 200), (200, 9)])
def test_classify_never_says_spam_below_min_message_count(ham_count, spam_count):
    with create_empty_filter() as model:
        for label, count in (("ham", ham_count), ("spam", spam_count)):
            model.partial_fit([make_message(label, n) for n in range(count)], [label] * count)
        assert "spam" not in {verdict.label for verdict in model.classify_many(PROBES)}


def test_classify_keeps_ham_when_only_spam_was_learned():
    note = b"Subject: Minutes\n\nPlease review the draft budget and the agenda for today's meeting."
    with create_empty_filter(starter=True) as model:
        model.partial_fit([note + b" %d" % n for n in range(50)], ["spam"] * 50)
        assert model.classify(note).label == "unsure"


def test_first_correction_overrides_starter_on_similar_mail_only():
    offer, other = ((SAMPLES / f"{name}-spam.eml").read_bytes() for name in ("english", "chinese"))
    with create_empty_filter(starter=True) as model:
        model.learn(offer, "ham")
        assert model.classify(offer).label == "ham"
        assert model.classify(offer.replace(b"WON", b"EARNED")).label != "spam"
        assert model.classify(other).label == "spam"


def test_starter_word_weight_decays_to_zero():
    with create_empty_filter(starter=True) as model:
        weights, flags = [], []
        for count, start in ((0, 0), (25, 0), (75, 25)):
            model.partial_fit(*make_labelled_messages(count, start))
            flags.append(model.classify(PROBES[0]).starter_only)
            with model.begin_read_transaction() as view:
                weights.append(compute_starter_weight(view))
    assert flags == [True, False, False]
    assert 1 == weights[0] > weights[1] > weights[2] == 0


@pytest.mark.parametrize("order", [("ham", "spam"), ("spam", "ham")])
def test_partial_fit_is_accurate_with_one_label_per_call(order):
    with create_empty_filter() as model:
        for label in order:
            model.partial_fit([make_message(label, n) for n in range(300)], [label] * 300)
        raws, labels = make_labelled_messages(100, start=1000)
        outcomes = Counter(zip(labels, (v.label for v in model.classify_many(raws)), strict=True))
    assert outcomes["ham", "ham"] >= 95
    assert outcomes["spam", "spam"] >= 90


@pytest.mark.parametrize(("looks_like", "label"), [("spam", "ham"), ("ham", "spam")])
def test_learn_changes_verdict_after_single_correction(looks_like, label):
    with create_empty_filter() as model:
        model.partial_fit(*make_labelled_messages(200))
        raw = make_message(looks_like, 999)
        assert model.classify(raw).label == looks_like
        model.learn(raw, label)
        assert model.classify(raw).label != looks_like


@pytest.mark.parametrize(
    "header",
    ["X-Spam-Flag: YES", "X-Bogosity: Spam", "x-spamnb: spam", "Status: RO", "X-UID: 7",
     "X-Mozilla-Status: 0001", "X-Gmail-Labels: Spam", "X-Rspamd-Score: 9"],
)  # fmt: skip
def test_verdicts_and_client_state_are_not_features(header):
    raw = make_message("spam", 1)
    marked = f"{header}\n".encode() + raw.replace(b"Subject: ", b"Subject: ***SPAM*** ")
    plain, other = MailExtractor().extract_features([raw, marked]).split_rows()
    assert plain.keys.tolist() == other.keys.tolist()


def test_headers_links_attachments_and_stems_are_features():
    def make_multipart(word):
        return (
            f"From: a@{word}.example\nContent-Type: multipart/mixed; boundary=b\n\n--b\n"
            f'Content-Type: text/html\n\n<a href="http://{word}.example/">{word}</a>\n--b\n'
            f"Content-Type: application/zip; name={word}.zip\n\nUEs=\n--b--\n"
        ).encode()

    with create_empty_filter() as model:
        model.partial_fit([make_multipart("winning"), make_message("ham", 1)], ["spam", "ham"])
        evidence = dict(model.explain(make_multipart("winning")).evidence)
        assert {"from: winning", "link: winning", "attachment: zip", "winning"} <= set(evidence)
        assert dict(model.explain(b"wins").evidence)["wins"] > 0


def test_default_thresholds_minimize_expected_cost():
    scores = np.add.outer(DecisionThresholds(), [-1e-6, 1e-6]).ravel()
    probabilities = compute_sigmoid(np.stack([-scores, scores], axis=1))
    expected = [VERDICTS[index] for index in minimize_expected_cost(probabilities, COSTS)]
    assert DecisionThresholds().decide_labels(scores) == expected
    assert expected == ["ham", "unsure", "unsure", "spam"]


@pytest.mark.parametrize(
    ("messages", "labels", "cause"),
    [
        (["text"], ["ham"], "bytes"),
        (b"one message", ["ham"], "bytes"),
        ([b"a", b"b"], ["ham"], "2 messages but 1 labels"),
        ([b"a", b"b"], ["ham", "junk"], "'ham' and 'spam'"),
        ([b"a", b"a"], ["ham", "spam"], "two labels"),
    ],
)
def test_partial_fit_changes_nothing_on_invalid_input(messages, labels, cause):
    with create_empty_filter() as model:
        model.partial_fit(*make_labelled_messages(3))
        before = compute_scores(model)
        with pytest.raises(SpamnbError, match=cause):
            model.partial_fit(messages, labels)
        assert (compute_scores(model), model.messages) == (before, {"ham": 3, "spam": 3})


@pytest.mark.parametrize("settings", [{}, {"starter": True}, {"textbook": True}])
def test_empty_message_is_classified_learned_and_forgotten(settings):
    with create_empty_filter(**settings) as model:
        assert model.classify(b"").label == "unsure"
        assert model.learn(b"", "ham").learned == 1
        verify_model(model)
        assert model.forget(b"")
