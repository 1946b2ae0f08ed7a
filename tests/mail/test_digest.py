import base64
from email.message import EmailMessage

import pytest

from spamnb.mail.digest import compute_format1_digest, compute_message_digest

MESSAGE = (
    b"From: Ann <ann@example.com>\nDate: Mon, 4 Jan 2021 10:00:00 +0000\nSubject: Lunch plans\n"
    b"Message-ID: <1@example.com>\n\nFrom noon on.\nFrom one is fine too.\n"
)
STORED_COPIES = {
    "crlf": MESSAGE.replace(b"\n", b"\r\n"),
    "cr": MESSAGE.replace(b"\n", b"\r"),
    "bom": b"\xef\xbb\xbf" + MESSAGE + b"\n\n",
    "folded": MESSAGE.replace(b"Lunch ", b"Lunch\n\t"),
    "tagged": MESSAGE.replace(b"Lunch", b"***SPAM*** Lunch"),
    "encoded subject": MESSAGE.replace(b"Lunch plans", b"[SPAM] =?utf-8?q?Lunch_plans?="),
    "added fields": b"X-Spam-Flag: YES\nStatus: RO\n" + MESSAGE,
    "mbox": b"From ann Mon Jan  4 10:00:00 2021\n" + MESSAGE.replace(b"\nFrom ", b"\n>From "),
    "emlx": b"%d  \n%s<?xml version='1.0'?>\n<plist></plist>\n" % (len(MESSAGE), MESSAGE),
}
DIGEST_FUNCTIONS = [compute_message_digest, compute_format1_digest]


def make_multipart(transfer_encoding="8bit", charset="utf-8", attachment=b"\0\1"):
    forward, message = EmailMessage(), EmailMessage()
    forward.set_content("Crème brûlée", charset=charset, cte=transfer_encoding)
    message["Subject"], message["Message-ID"] = "Menu", "<2@example.com>"
    message.set_content("Le café ouvre à midi. " * 9, charset=charset, cte=transfer_encoding)
    message.add_attachment(attachment, maintype="image", subtype="png")
    message.add_attachment(forward)
    return message.as_bytes()


@pytest.mark.parametrize("compute_digest", DIGEST_FUNCTIONS)
@pytest.mark.parametrize("name", STORED_COPIES)
def test_digest_is_equal_for_stored_copy(compute_digest, name):
    assert compute_digest(STORED_COPIES[name]) == compute_digest(MESSAGE)


@pytest.mark.parametrize("compute_digest", DIGEST_FUNCTIONS)
@pytest.mark.parametrize("value", [b"ann@", b"10:00", b"Lunch", b"<1@", b"noon"])
def test_digest_differs_when_identifying_value_differs(compute_digest, value):
    assert compute_digest(MESSAGE.replace(value, value + b"x")) != compute_digest(MESSAGE)


@pytest.mark.parametrize(
    ("original", "rewritten"),
    [
        (b"Lunch", b"[* SPAM>9 *] Lunch"),
        (b"Lunch", b"POSSIBLE SPAM: Lunch"),
        (b"Lunch", b"*****SPAM(7.1)***** Lunch"),
        (b"Lunch", b"[EXTERNAL] ***UNCHECKED*** Lunch"),
        (b"plans", b"plans {Bulk}"),
        (b"Ann <ann@", b'"=?utf-8?q?Ann?=" <Ann@'),
        (b"Mon, 4 Jan 2021 10:00:00 +0000", b"04 Jan 2021 10:00:00 +0000 (UTC)"),
        (b"noon on.", b"noon\n on. "),
    ],
)
def test_digest_ignores_rewriting_by_server(original, rewritten):
    copy = MESSAGE.replace(original, rewritten)
    assert compute_message_digest(copy) == compute_message_digest(MESSAGE)


@pytest.mark.parametrize("charset", ["utf-8", "iso-8859-1"])
@pytest.mark.parametrize("transfer_encoding", ["base64", "quoted-printable"])
def test_digest_ignores_boundaries_and_encodings(transfer_encoding, charset):
    copy = make_multipart(transfer_encoding, charset)
    assert compute_message_digest(copy) == compute_message_digest(make_multipart())


def test_digest_ignores_crlf_inside_base64():
    encoded = b"Subject: a\nContent-Transfer-Encoding: base64\n\n" + base64.b64encode(b"b\r\nc\r\n")
    assert compute_message_digest(encoded) == compute_message_digest(b"Subject: a\n\nb\nc")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (make_multipart(), make_multipart(attachment=b"\0\2")),
        (b"Note: one\n\nsame", b"Note: two\n\nsame"),
        (b"Subject: a\n\nnow here", b"Subject: a\n\nnowhere"),
        (b"Subject: [1] a\n\nb", b"Subject: [2] a\n\nb"),
    ],
    ids=["attachment", "no headers", "space without Message-ID", "tag without Message-ID"],
)
def test_digest_distinguishes_similar_messages(first, second):
    assert compute_message_digest(first) != compute_message_digest(second)


def test_digest_ignores_verdict_added_to_plain_text():
    assert compute_message_digest(b"X-Spam-Flag: NO\n\nsame\r\n") == compute_message_digest(b"same")


# The expected values are those of the release that wrote format 1.
@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        (b"Lunch plans", "92c68c99cb78a13e7788f6142382baba"),
        (b"[* SPAM>9 *] Lunch", "4c2ee804be26082df24482669220b9e5"),
        ("Re: 下周会议安排".encode("gbk"), "02c2c422c3cafbdfedfd2538d2281559"),
        ("项目预算".encode()[:-1], "2b41493e932e94d3a0ebfb91234a2d66"),
        (b"=?iso-8859-1?b?z8LW3Lvh0umwssXF?=", "ab8d198b3d8cc335dbfc66d37797e771"),
        ("出張のお知らせ".encode("iso2022_jp"), "3ed1a4922ff9e4afaad3591336fbb211"),
    ],
)
def test_format1_digest_equals_stored_value(subject, expected):
    assert compute_format1_digest(MESSAGE.replace(b"Lunch plans", subject)).hex() == expected
