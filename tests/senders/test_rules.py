import json

import pytest

from spamnb import SpamFilter, SpamnbError
from spamnb.delivery.verdict import GTUBE, classify_for_delivery
from tests.senders.builders import SPAM_TEXT, make_mail, make_results, make_sent_mail

ANN = "Ann <ann@example.org>"
FORGED = [make_results("fail", "example.org")]
HAM_FIELDS = {"subject": "Minutes", "text": "I fixed the failing test, and pushed the patch."}


@pytest.fixture
def spam_filter():
    with SpamFilter(":memory:") as spam_filter:
        assert spam_filter.classify(make_mail(ANN)).label == "spam"
        yield spam_filter


@pytest.mark.parametrize(
    "fields",
    [[ANN], ["bo@example.com", "Cc: ANN@example.org"], ["bo@example.com", f"Bcc: {ANN}"]],
)
def test_learn_sent_makes_recipient_a_correspondent(spam_filter, fields):
    assert spam_filter.learn_sent([make_sent_mail(*fields)]) == 1
    verdict = spam_filter.classify(make_mail(ANN))
    assert (verdict.label, verdict.rule) == ("ham", "correspondent")
    assert verdict.reasons == ("you have written to this sender",)
    assert verdict.probability < 0.01
    assert spam_filter.classify(make_mail("eve@example.org")).label == "spam"
    assert spam_filter.messages == {}


def test_learn_sent_counts_each_message_once(spam_filter):
    without_identifier = f"From: me@example.net\nTo: {ANN}\n\nHello".encode()
    assert spam_filter.learn_sent([make_sent_mail(ANN), without_identifier] * 2) == 2
    assert spam_filter.learn_sent([make_sent_mail(ANN), without_identifier]) == 0


@pytest.mark.parametrize(
    "field", ["In-Reply-To: <sent1@example.net>", "References: <a@b> <sent1@example.net> <c@d>"]
)
def test_classify_passes_reply_to_sent_message(spam_filter, field):
    spam_filter.learn_sent([make_sent_mail("bo@example.com")])
    assert spam_filter.classify(make_mail(ANN, field)).rule == "reply"
    assert spam_filter.classify(make_mail(ANN, field.replace("sent1", "sent2"))).rule == ""
    assert spam_filter.classify(make_mail(ANN, field, above=FORGED)).label == "spam"


@pytest.mark.parametrize(
    "protect",
    [
        lambda spam_filter: spam_filter.learn_sent([make_sent_mail(ANN)]),
        lambda spam_filter: spam_filter.allow_senders("ann@example.org"),
        lambda spam_filter: spam_filter.allow_senders("example.org"),
    ],
    ids=["correspondent", "allowed address", "allowed domain"],
)
class TestProtectedSender:
    def test_classify_withholds_protection_from_forged_address(self, spam_filter, protect):
        protect(spam_filter)
        for fields in ([], [make_results("pass", "example.org")]):
            verdict = spam_filter.classify(make_mail(ANN, *fields, above=FORGED))
            assert verdict.label == "spam"
            assert "forged" in verdict.reasons[0]

    def test_classify_keeps_protection_without_trusted_failure(self, spam_filter, protect):
        protect(spam_filter)
        broken_signature = "Authentication-Results: mx.example.net; dkim=fail header.d=example.org"
        assert spam_filter.classify(make_mail(ANN, *FORGED)).label == "ham"
        assert spam_filter.classify(make_mail(ANN, above=[broken_signature])).label == "ham"

    @pytest.mark.parametrize(
        "author",
        [
            '"ann@example.org" <eve@example.com>',
            "ann@example.org, eve@example.com",
            "ann@example.org\nFrom: eve@example.com",
            "ann@example.org.example.com",
            "ann@notexample.org",
        ],
    )
    def test_classify_withholds_protection_from_imitation(self, spam_filter, protect, author):
        protect(spam_filter)
        assert spam_filter.classify(make_mail(author)).rule == ""

    def test_correction_takes_precedence_for_that_message_only(self, spam_filter, protect):
        protect(spam_filter)
        spam_filter.learn(make_mail(ANN), "spam")
        verdict = spam_filter.classify(make_mail(ANN))
        assert (verdict.label, verdict.rule) == ("spam", "correction")
        assert spam_filter.classify(make_mail(ANN, subject="Another")).label == "ham"

    def test_folder_label_does_not_take_precedence(self, spam_filter, protect):
        protect(spam_filter)
        spam_filter.partial_fit([make_mail(ANN)], ["spam"])
        assert spam_filter.classify(make_mail(ANN)).label == "ham"

    def test_block_and_gtube_take_precedence(self, spam_filter, protect):
        protect(spam_filter)
        assert classify_for_delivery(spam_filter, make_mail(ANN) + GTUBE).is_spam
        spam_filter.block_senders("ann@example.org")
        assert classify_for_delivery(spam_filter, make_mail(ANN, **HAM_FIELDS)).is_spam


@pytest.mark.parametrize("own_address", ["me@example.net", "me+notes@example.net"])
def test_learn_sent_excludes_own_addresses(spam_filter, own_address):
    alias_mail = make_sent_mail(own_address).replace(b"Me <me@", b"Me <alias@")
    spam_filter.learn_sent([alias_mail])
    spam_filter.learn_sent([make_sent_mail("alias@example.net", number=2)])
    for author in (own_address, "alias@example.net"):
        assert spam_filter.classify(make_mail(author)).rule == ""


def test_learn_sent_ignores_automatic_reply(spam_filter):
    assert spam_filter.learn_sent([make_sent_mail(ANN, "Auto-Submitted: auto-replied")]) == 0
    assert spam_filter.classify(make_mail(ANN)).rule == ""


def test_learn_sent_stores_no_address(tmp_path):
    with SpamFilter(tmp_path / "model") as spam_filter:
        spam_filter.learn_sent([make_sent_mail(ANN)])
    contents = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"recipient" in contents
    assert b"example" not in contents


def test_sent_mail_affects_only_its_own_layer(model_location):
    mails = [make_mail(ANN), make_mail("eve@example.com", "In-Reply-To: <sent1@example.net>")]
    with SpamFilter(model_location) as site:
        expected = site.classify_many(mails)
        site.select_user("alice").learn_sent([make_sent_mail(ANN)])
        assert [v.label for v in site.select_user("alice").classify_many(mails)] == ["ham", "ham"]
        assert site.classify_many(mails) == expected
        site.learn_sent([make_sent_mail(ANN)])
        assert site.select_user("bob").classify_many(mails) == expected


def test_user_list_takes_precedence_over_site_list(model_location):
    with SpamFilter(model_location) as site:
        site.block_senders("ann@example.org")
        site.select_user("alice").allow_senders("example.org")
        assert site.select_user("alice").classify(make_mail(ANN)).rule == "allowed"
        assert site.select_user("bob").classify(make_mail(ANN)).rule == "blocked"
        assert site.select_user("alice").list_senders() == {"example.org": "allow"}


def test_most_specific_list_entry_applies(spam_filter):
    spam_filter.block_senders("example.org")
    spam_filter.allow_senders("ann@example.org", "shop.example.org")
    authors = [ANN, "bo@example.org", "bo@mail.example.org", "bo@news.shop.example.org"]
    verdicts = spam_filter.classify_many(make_mail(author) for author in authors)
    assert [verdict.rule for verdict in verdicts] == ["allowed", "blocked", "blocked", "allowed"]


def test_remove_senders_removes_correspondent(spam_filter):
    spam_filter.learn_sent([make_sent_mail(ANN)])
    assert spam_filter.remove_senders(ANN, "bo@example.org") == ["ann@example.org"]
    assert spam_filter.classify(make_mail(ANN)).label == "spam"


@pytest.mark.parametrize(
    "name", ["", "com", "ann@", "two words.com", "a@b.com, c@d.com", "http://a.com/", "a*@b.com"]
)
def test_block_senders_rejects_invalid_name_and_stores_nothing(spam_filter, name):
    with pytest.raises(SpamnbError, match="is not"):
        spam_filter.block_senders("example.org", name)
    assert spam_filter.list_senders() == {}


def test_explain_attributes_score_to_rule(spam_filter):
    spam_filter.allow_senders("example.org")
    verdict, _, evidence = spam_filter.explain(make_mail(ANN, text=SPAM_TEXT))
    assert evidence[0][0] == "sender: rule=allowed"
    assert sum(weight for _, weight in evidence) == pytest.approx(verdict.score)


def test_sender_commands_edit_lists(cli, tmp_path):
    model = ("--model", tmp_path / "model")
    assert "no model" in cli("sender", "list", *model, status=3).err
    cli("sender", "allow", "Example.ORG", "@example.com", *model)
    assert cli("sender", "block", "example.org", *model).out == "blocked example.org\n"
    result = cli("sender", "remove", "example.com", "example.edu", *model, status=3)
    assert (result.out, "example.edu" in result.err) == ("removed example.com\n", True)
    listing = json.loads(cli("sender", "list", "--json", *model).out)
    assert listing == {"sender": "example.org", "action": "block"}
    verdict = json.loads(cli("classify", "-", "--json", *model, stdin=make_mail(ANN)).out)
    assert verdict["reasons"] == ["this sender is on the block list"]
