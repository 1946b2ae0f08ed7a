"""Training as people really do it, on small parts of real streams."""

import random
from collections import Counter
from functools import cache

import numpy as np
import pytest

from spamnb import SpamFilter
from spamnb.mail.digest import compute_message_digest
from spamnb.models.examples import LabelSource
from spamnb.models.maintenance import verify_model
from spamnb.spam import retention


@cache
def read_shuffled_stream(directory):
    """Return the stream's unique messages by label."""
    messages = {"ham": {}, "spam": {}}
    for label, path in map(str.split, (directory / "full/index").read_text().splitlines()):
        raw = (directory / "full" / path).read_bytes()
        messages[label][compute_message_digest(raw)] = raw
    return [random.Random(0).sample([*raws.values()], len(raws)) for raws in messages.values()]


@pytest.fixture
def enron(corpus):
    return read_shuffled_stream(corpus("mail") / "enron2")


@pytest.fixture
def model():
    with SpamFilter(":memory:", starter=False) as spam_filter:
        yield spam_filter
        verify_model(spam_filter)


def learn_folders(model, ham=(), spam=(), **options):
    return model.partial_fit([*ham, *spam], ["ham"] * len(ham) + ["spam"] * len(spam), **options)


def measure_spam_rate(model, messages):
    return Counter(verdict.label for verdict in model.classify_many(messages))["spam"] / len(
        messages
    )


def read_retained(model):
    with model.begin_read_transaction() as view:
        return view.layer.log.read_retained()


def test_partial_fit_keeps_ham_when_two_languages_come_in_the_worst_order(model, enron, corpus):
    chinese_ham, chinese_spam = read_shuffled_stream(corpus("mail") / "ccert")
    learn_folders(model, ham=chinese_ham[:1500])
    learn_folders(model, spam=enron[1][:1100])
    learn_folders(model, ham=enron[0][:800])
    learn_folders(model, spam=chinese_spam[:100])  # Too few to cause a refit by their number.
    assert measure_spam_rate(model, chinese_ham[-500:] + enron[0][-500:]) <= 0.003
    assert measure_spam_rate(model, enron[1][-300:]) >= 0.8
    assert [verdict.label for verdict in model.classify_many(chinese_ham[-500:])].count("ham") > 470


def test_partial_fit_discounts_spam_in_the_inbox(model, enron):
    ham, spam = enron
    learn_folders(model, ham[:940] + spam[500:560], spam[:500])
    assert measure_spam_rate(model, spam[-500:]) >= 0.87
    assert measure_spam_rate(model, ham[-1000:]) <= 0.003
    suspects = {message.digest for message in read_retained(model) if message.is_suspect}
    assert len(suspects & set(map(compute_message_digest, spam[500:560]))) >= 50
    assert len(suspects) <= 65


@pytest.mark.parametrize("is_moved", [False, True])
def test_refit_never_discounts_a_correction_or_a_moved_message(model, enron, is_moved):
    ham, spam = enron
    corrected = spam[600:605]
    learn_folders(model, ham[:300], spam[:200] + corrected * is_moved)
    label_source = LabelSource.FOLDER if is_moved else LabelSource.CORRECTION
    learn_folders(model, corrected, label_source=label_source)
    learn_folders(model, ham[300:940] + spam[500:560], spam[200:500])
    assert measure_spam_rate(model, corrected) == 0
    assert not any(m.is_suspect for m in read_retained(model) if m.is_correction)


def test_forget_of_half_the_ham_equals_never_learning_it(model, enron):
    ham, spam = enron
    learn_folders(model, ham[:1000], spam[:400])
    model.forget_digests([*map(compute_message_digest, ham[:500])])
    with SpamFilter(":memory:", starter=False) as reference:
        learn_folders(reference, ham[500:1000], spam[:400])
        expected = [verdict.score for verdict in reference.classify_many(ham[-300:])]
    scores = [verdict.score for verdict in model.classify_many(ham[-300:])]
    assert np.abs(np.subtract(scores, expected)).mean() < 0.3


@pytest.mark.parametrize("is_bulk", [True, False])
def test_learn_then_forget_nearly_restores_scores(model, enron, is_bulk):
    ham, spam = enron
    if is_bulk:
        learn_folders(model, ham[:280], spam[:120])
    else:
        pairs = [(raw, "ham") for raw in ham[:280]] + [(raw, "spam") for raw in spam[:120]]
        for raw, label in random.Random(0).sample(pairs, len(pairs)):
            model.learn(raw, label)
    test = ham[-150:] + spam[-150:]
    expected = [verdict.score for verdict in model.classify_many(test)]
    extra = [(raw, "ham") for raw in ham[280:300]] + [(raw, "spam") for raw in spam[120:140]]
    for raw, label in extra:
        model.learn(raw, label)
    assert all(model.forget(raw) for raw, _ in extra)
    scores = [verdict.score for verdict in model.classify_many(test)]
    assert np.abs(np.subtract(scores, expected)).mean() < 0.25


def test_wrong_corrections_change_those_messages_and_little_else(model, corpus):
    ham, spam = read_shuffled_stream(corpus("mail") / "ccert")
    learn_folders(model, ham[:800], spam[:250])
    expected_rate = measure_spam_rate(model, spam[-500:])
    mislabelled = [raw for raw in spam[250:270] if model.classify(raw).label == "spam"][:5]
    for raw in mislabelled:
        model.learn(raw, "ham")
    assert len(mislabelled) == 5
    assert measure_spam_rate(model, mislabelled) == 0
    digests = set(map(compute_message_digest, mislabelled))
    assert np.median([m.weight for m in read_retained(model) if m.digest in digests]) < 0.15
    assert measure_spam_rate(model, spam[-500:]) >= expected_rate - 0.05


def test_threshold_rises_while_only_spam_is_taught(model, corpus):
    ham, spam = read_shuffled_stream(corpus("mail") / "enron5")
    learn_folders(model, ham[:300], spam[:100])
    learn_folders(model, spam=spam[100:900])
    stale_threshold = model.thresholds.spam
    assert measure_spam_rate(model, ham[-1000:]) <= 0.005
    assert measure_spam_rate(model, spam[-500:]) >= 0.8
    learn_folders(model, ham=ham[300:350])
    assert model.thresholds.spam < stale_threshold - 1


def test_classify_is_unsure_of_shop_mail_after_list_mail(model, corpus):
    ham, spam = read_shuffled_stream(corpus("recent") / "linux-nvdimm")
    learn_folders(model, ham[:1100], spam[:400])
    shop_mail, _ = read_shuffled_stream(corpus("recent") / "household")
    assert measure_spam_rate(model, shop_mail) <= 0.1
    assert measure_spam_rate(model, spam[-500:]) >= 0.85


def test_classify_keeps_ham_when_spam_far_outnumbers_it(model, enron):
    ham, spam = enron
    learn_folders(model, ham[:20], spam)
    assert measure_spam_rate(model, ham[20:2000]) <= 0.005


def test_expiry_bounds_size_but_keeps_corrections_and_records(model, enron, monkeypatch):
    monkeypatch.setattr(retention, "MAX_BYTES", 2_000_000)
    monkeypatch.setattr(retention, "MAX_SAMPLE_SIZES", {"ham": (50, 10**6), "spam": (50, 10**6)})
    ham, spam = enron
    learn_folders(model, ham[:20], spam[:20], label_source=LabelSource.CORRECTION)
    corrections = {m.digest for m in read_retained(model) if m.weight}
    for start in range(20, 1420, 100):
        learn_folders(model, ham[start : start + 100], spam[start : start + 100])
    retained = read_retained(model)
    assert sum(message.entry_count for message in retained) < 350_000
    with model.begin_write_transaction() as view:
        monkeypatch.setattr(retention, "MAX_BYTES", 1)
        kept = {message.digest for message in retention.apply_limits(view.layer) if message.weight}
    assert kept >= corrections & {message.digest for message in retained if message.weight}
    assert corrections & kept
    retained_digests = {message.digest for message in retained}
    expired = next(raw for raw in spam[20:] if compute_message_digest(raw) not in retained_digests)
    assert learn_folders(model, spam=[expired]).unchanged == 1
    assert model.learn(expired, "ham").relabelled == 1
    assert model.messages == {"ham": 1421, "spam": min(1420, len(spam)) - 1}
