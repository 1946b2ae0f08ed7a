import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamnb import SpamFilter
from spamnb.mail.message import read_message
from spamnb.senders import domains
from spamnb.senders.features import describe_sender
from spamnb.senders.sender import identify_sender
from spamnb.spam import starter
from spamnb.spam.decision import SPAM_THRESHOLD
from spamnb.spam.reasons import SENDER_REASONS
from tests.mails import make_labelled_messages
from tests.senders.builders import make_mail, make_results

NOTICE = "Your account needs attention. Please sign in to confirm your payment details."
ONE_CLICK = "List-Unsubscribe-Post: List-Unsubscribe=One-Click"


def make_notice(domain, *fields, above=(), text=NOTICE):
    html = f'<p>{text}</p><a href="https://www.{domain}/">Sign in</a>'
    fields = (*fields, ONE_CLICK, "Content-Type: text/html")
    author = f"PayPal <service@{domain}>"
    return make_mail(author, *fields, above=above, subject="Your account", text=html)


def list_tokens(raw):
    message = read_message(raw)
    return describe_sender(identify_sender(message), message)


@pytest.fixture(scope="module", params=[0, 120], ids=["untrained", "trained"])
def spam_filter(request):
    with SpamFilter(":memory:") as spam_filter:
        if request.param:
            spam_filter.partial_fit(*make_labelled_messages(request.param))
        yield spam_filter


@pytest.mark.parametrize(
    ("author", "field", "expected"),
    [
        ("PayPal <a@mail.paypal.com>", "X: y", "name=matches domain, listed"),
        ("PayPal <a@qzvkw-host.com>", "X: y", "name=organization, unlisted"),
        ("Mail Support <a@gmail.com>", "X: y", "name=organization, free mail"),
        ("➧➧ Deals <a@qzvkw-host.com>", "X: y", "name style=decorated"),
        ("a@qzvkw-host.shop", "X: y", "domain=new suffix"),
        ("a@qzvkw-host.com.cn", "X: y", "domain=unlisted"),
        ("a8f3k2@qzvkw-host.com", "X: y", "local part=generated, unlisted"),
        ("a@gmail.com", "Reply-To: b@gmail.com", "reply-to=other free mail"),
        ("a@paypal.com", "Reply-To: b@help.paypal.com", "reply-to=same"),
        ("a@paypal.com", "Return-Path: <b@qzvkw.com>", "return-path=other domain, listed"),
        ("a@paypal.com", "DKIM-Signature: v=1; d=PayPal.com; s=a", "signing domain=own"),
        ("a@paypal.com", "To: undisclosed-recipients:;", "recipient=undisclosed"),
        ("qzvkw.org <a@paypal.com>", "To: me@qzvkw.org", "recipient=domain in heading"),
        ("a@paypal.com", "List-Post: <mailto:l@example.org>", "thread=new on a list"),
    ],
)
def test_describe_sender_yields_token(author, field, expected):
    assert f"sender: {expected}" in list_tokens(make_mail(author, field))


def test_describe_sender_does_not_penalize_ordinary_chinese_address():
    assert list_tokens(make_mail("王芳 <84213377@qq.com>")) == ["sender: domain=free mail"]


def test_describe_sender_ignores_author_that_list_rewrote():
    fields = ["To: users@example.org", "List-Post: <mailto:users@example.org>", "In-Reply-To: <a>"]
    raw = make_mail("Ann via Users <users@example.org>", *fields)
    assert list_tokens(raw) == ["sender: thread=reply"]


def test_classify_separates_equal_texts_by_sender(spam_filter):
    real, forged, imitation = spam_filter.classify_many(
        make_notice(domain, above=[make_results(result, domain)])
        for domain, result in [
            ("paypal.com", "pass"),
            ("paypal.com", "fail"),
            ("account-check-4471.shop", "pass"),
        ]
    )
    assert real.label == "ham"
    assert real.score + 4 < forged.score < imitation.score
    assert "it links to the sender's own well-known site" in real.reasons


@pytest.mark.parametrize("result", ["pass", "fail"])
def test_classify_ignores_planted_results(spam_filter, result):
    planted = make_notice("paypal.com", make_results(result, "paypal.com"))
    assert spam_filter.classify(planted) == spam_filter.classify(make_notice("paypal.com"))


def test_classify_passes_listed_sender_without_results(spam_filter):
    assert spam_filter.classify(make_notice("paypal.com")).label == "ham"


@pytest.mark.parametrize("message_count", [0, 5, 120])
def test_learn_outweighs_starter_after_one_correction(message_count):
    signatures = ["DKIM-Signature: d=paypal.com", "DKIM-Signature: d=example.com"]
    text = 'Holiday sale: save on gifts, with free shipping. <a href="https://apple.com/">More</a>'
    above = [make_results("pass", "paypal.com")]
    offer = make_notice("paypal.com", *signatures, above=above, text=text)
    with SpamFilter(":memory:") as spam_filter:
        if message_count:
            spam_filter.partial_fit(*make_labelled_messages(message_count))
        assert spam_filter.classify(offer).label == "ham"
        spam_filter.learn(offer, "spam")
        assert spam_filter.classify(offer).score > 0


def test_classify_waives_raised_threshold_only_where_starter_agrees():
    messages, labels = make_labelled_messages(5)
    unfamiliar_spam = make_mail("a8f3k2@qzvkw-host.shop")
    ordinary_text = b"Subject: Minutes\n\nI fixed the failing test, and pushed the patch."
    with SpamFilter(":memory:") as spam_filter:
        spam_filter.partial_fit([*messages, ordinary_text], [*labels, "spam"])
        assert spam_filter.thresholds.spam == float("inf")
        assert spam_filter.classify(unfamiliar_spam).label == "spam"
        verdict = spam_filter.classify(ordinary_text)
        assert (verdict.score > SPAM_THRESHOLD, verdict.label) == (True, "unsure")


FIELD_NAMES = ["From", "To", "Reply-To", "Return-Path", "Received", "Authentication-Results"]
FIELD_PARTS = [
    *'@<>."(),;[]=:\\é\0',
    " by ",
    "from ",
    "a",
    "com",
    "dkim=pass header.d=",
    "10.0.0.1",
]


@given(
    st.lists(st.tuples(st.sampled_from(FIELD_NAMES), st.lists(st.sampled_from(FIELD_PARTS)))),
)
def test_explain_gives_reasons_for_malformed_fields(spam_filter, fields):
    lines = [f"{name}: {''.join(parts)}" for name, parts in fields]
    verdict, _, evidence = spam_filter.explain("\n".join([*lines, "Subject: a", "", "b"]).encode())
    assert verdict.reasons
    assert abs(dict(evidence)["(bias)"]) < 3


def test_sender_reasons_agree_with_starter_weights():
    weights = starter.Starter.load().sender_weights
    for token, (is_spam_evidence, _) in SENDER_REASONS.items():
        assert (weights[token] > 0) == is_spam_evidence, token


def test_starter_files_total_at_most_5_mb():
    paths = [starter.WORDS_FILE, starter.PARAMETERS_FILE]
    paths += [domains.DOMAINS_FILE, domains.SUFFIXES_FILE]
    assert sum(path.stat().st_size for path in paths) <= 5_000_000
