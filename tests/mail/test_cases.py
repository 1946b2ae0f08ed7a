"""The messages and folders in tests/cases, each of which some other reader misreads."""

import json
from pathlib import Path

import pytest

from spamnb import SpamFilter
from spamnb.mail.message import read_message
from spamnb.mail.sources import read_source
from spamnb.spam.features import MailExtractor

CASES = Path(__file__).parent.parent / "cases"
MAIL = json.loads((CASES / "mail" / "expected.json").read_bytes())
FOLDERS = json.loads((CASES / "folders" / "expected.json").read_bytes())
TODAY = json.loads((CASES / "today" / "expected.json").read_bytes())
INVISIBLE = dict.fromkeys(
    map(ord, "\xad\u200b\u200c\u200d\u2060\u2062\ufeff")
)  # The tokenizer removes these.


@pytest.mark.parametrize("name", MAIL)
def test_read_message_reads_malformed_case(name):
    expected = MAIL[name]
    [(_, raw)] = read_source(str(CASES / "mail" / name), pytest.fail)
    message = read_message(raw)
    text = message.text.lower().translate(INVISIBLE)
    assert message.subject == expected["subject"]
    assert [word for word in expected["words"] if word not in text] == []
    assert [word for word in expected.get("not_visible", []) if word in text] == []
    assert [name for name, _ in message.attachments if name] == (
        [expected["attachment"]] if "attachment" in expected else []
    )
    assert not message.truncated


@pytest.mark.parametrize("name", FOLDERS)
def test_folder(name):
    assert len(list(read_source(str(CASES / "folders" / name), pytest.fail))) == FOLDERS[name]


@pytest.mark.parametrize("name", [name for name in TODAY if name.endswith(".eml")])
def test_explain_lists_words_that_recipient_sees(name):
    expected, raw = TODAY[name], (CASES / "today" / name).read_bytes()
    with SpamFilter(":memory:") as spam_filter:
        words = set(spam_filter.explain(raw).words)
    assert words >= set(expected["words"])
    assert words.isdisjoint(expected["absent"])
    assert set(read_message(raw).links) >= set(expected.get("links", []))


@pytest.mark.parametrize(
    ("name", "disguise"),
    [("filler-white-on-white.eml", "hidden text"), ("spaced-out-letters.eml", "spaced letters")],
)
def test_disguise_is_feature(name, disguise):
    raw = (CASES / "today" / name).read_bytes()
    assert f"disguise: {disguise}" in MailExtractor().get_feature_names(raw).values()


@pytest.mark.parametrize(
    "name", ["subject-tag-custom", "same-mail-reencoded", "report-safe-then-original"]
)
def test_learn_relabels_copy_of_message(name):
    with SpamFilter(":memory:") as spam_filter:
        spam_filter.learn((CASES / "today" / name / "first.eml").read_bytes(), "spam")
        report = spam_filter.learn((CASES / "today" / name / "second.eml").read_bytes(), "ham")
    assert (report.learned, report.relabelled) == (0, 1)
