import base64
from email.message import EmailMessage

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamnb.mail.headers import decode_header, strip_spam_tag
from spamnb.mail.message import read_message

PHRASES = st.lists(st.text("abcXYZ=?_-é发票会议", min_size=1, max_size=12), min_size=1).map(
    " ".join
)
SENTENCE = b"Please send the quarterly report before the meeting on Friday, and bring copies. " * 3
ENCODED = base64.encodebytes(SENTENCE)
MIXED = b"Content-Type: multipart/mixed; boundary=b\n\n"


def read_words(raw):
    return read_message(raw).text.split()


@given(PHRASES, PHRASES, st.sampled_from(["utf-8", "gb18030"]), st.sampled_from(["\n", "\r\n"]))
def test_read_message_reads_standard_library_output(first, second, charset, line_end):
    inner, outer = EmailMessage(), EmailMessage()
    inner["Subject"] = "inner"
    inner.set_content(second, charset=charset, cte="base64")
    outer["Subject"] = "会议 notes"
    outer.set_content(first, charset=charset, cte="quoted-printable")
    outer.add_alternative(f"<p>{second}</p>", subtype="html", charset=charset, cte="8bit")
    outer.add_attachment(b"\0\1", maintype="image", subtype="png", filename="季度报告" * 9 + ".png")
    outer.add_attachment(inner)
    message = read_message(outer.as_bytes(policy=outer.policy.clone(linesep=line_end)))
    assert message.subject == "会议 notes"
    assert message.text.split() == f"{first} {second} inner {second}".split()
    assert message.attachments[0] == ("季度报告" * 9 + ".png", "image/png")


@pytest.mark.parametrize(
    "text",
    [
        "Note: call me\n\nabout lunch",
        "Date: any day suits me",
        "From here on we walk\nNote: bring boots",
        "http://example.com is down",
        "12\nNote: twelve apples",
        "Dear Ann,\nSubject: your lease\n\nIt ends in May.",
        "通知: 明天开会",
    ],
)
def test_read_message_does_not_parse_prose_as_headers(text):
    message = read_message(text.encode())
    assert (message.headers, message.text) == ({}, text)


@pytest.mark.parametrize(
    "raw",
    [
        b"Subject: Hi there\n\nbody",
        b"Subject: Hi there\nbody",
        b"\n\nSUBJECT : Hi\n\tthere\n\nbody",
        b"Subject: Hi there\r\r\n\r\r\nbody",
        b"Subject: Hi there\n \nbody",
        b"To: a,\nb lost its indent\nSubject: Hi there\n\nbody",
        b"From ann\nSubject: Hi\0 there\n\nbo\0dy",
        "Subject: Hi there\r\n\r\nbody".encode("utf-16"),
        b"To: a\n\rSubject: Hi there\n\r\n\rbody",
        b"Subject: Hi there\n \n  body",
        b"+OK 60 octets\nReceived: by a\nSubject: Hi there\n\nbody",
        b"From ann\n\xef\xbb\xbfSubject: Hi there\n\nbody",
    ],
)
def test_read_message_parses_malformed_header_block(raw):
    assert (read_message(raw).subject, read_words(raw)) == ("Hi there", ["body"])


@pytest.mark.parametrize("start", [b"Subject: Hi\n", MIXED + b"--b\n"])
def test_read_message_does_not_parse_url_as_field(start):
    assert read_words(start + b"http://example.com\n\nbye") == ["http://example.com", "bye"]


def test_read_message_keeps_part_text_that_resembles_field():
    assert read_words(MIXED + b"--b\nNote: call\n--b--") == ["Note:", "call"]


@pytest.mark.parametrize("codec", ["gbk", "utf-8"])
def test_read_message_decodes_subject_truncated_inside_character(codec):
    subject, body = "项目预算会议".encode(codec), "请在下周一之前提交项目预算，谢谢。".encode(codec)
    assert read_message(b"Subject: %s\n\n%s" % (subject[:-1], body)).subject == "项目预算会\ufffd"


def test_read_message_joins_repeated_fields():
    headers = read_message(b"Received: a\n b\nRECEIVED: c\n\n").headers
    assert headers == {b"received": b"a b\nc"}


def test_read_message_decodes_raw_subject_with_body_charset():
    raw = "Subject: 联系\n\n请在下周一之前提交项目预算，谢谢。".encode("gbk")
    assert read_message(raw).subject == "联系"


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (b"=?utf-8?B?5Y+R56Wo", "发票"),
        (b"=?utf-8?b?5Y+R56Woxw?=x", "发票\ufffdx"),
        (b"=?utf-8*en?Q?really?_yes?=", "really? yes"),
        (b"=?utf-8?q?a?= =?gbk?q?=B7=A2?= b", "a发 b"),
        (b"=??q?a=0Ab?=", "a b"),
        (b"1 + 1 =? 2", "1 + 1 =? 2"),
    ],
)
def test_decode_header_decodes_encoded_words(value, text):
    assert decode_header(value) == text


@pytest.mark.parametrize(
    "tag", ["***SPAM***", "[SPAM]", "{Spam?}", "[spam 7.5]", "[垃圾邮件]", "[* SPAM>9 *]", "SPAM:"]
)
def test_strip_spam_tag_removes_filter_tag(tag):
    assert strip_spam_tag(f"{tag} [spam-talk] Hi") == "[spam-talk] Hi"


@pytest.mark.parametrize(
    "body",
    [
        ENCODED.replace(b"=", b""),
        ENCODED + b"====\n",
        ENCODED.replace(b"\n", b" \n\n"),
        ENCODED.replace(b"\n", b"!\n"),
        ENCODED[:30] + b" * " + ENCODED[30:],
        base64.encodebytes(SENTENCE[:100]) + base64.encodebytes(SENTENCE[100:]),
        base64.b64encode(SENTENCE[:100]) + base64.b64encode(SENTENCE[100:]),
        ENCODED[:-1].replace(b"\n", b"") + b"A",
        ENCODED[:21] + b"\n" + ENCODED[21:].replace(b"\n", b"") + b"!",
        SENTENCE,
    ],
    ids=range(10),
)
def test_read_message_repairs_malformed_base64(body):
    assert read_words(b"Content-Transfer-Encoding: Base64\n\n" + body) == SENTENCE.decode().split()


def test_lost_base64_character_corrupts_only_its_line():
    text = read_message(b"Content-Transfer-Encoding: base64\n\n" + ENCODED[:9] + ENCODED[10:]).text
    assert SENTENCE[57:].decode() in text


def test_read_message_repairs_malformed_quoted_printable():
    raw = b"Content-Transfer-Encoding: quoted-printable\n\npass= \nword =e5=8f=91\xe7\xa5\xa8 a=zb="
    assert read_words(raw) == ["password", "发票", "a=zb"]


@pytest.mark.parametrize(
    "raw",
    [
        MIXED + b"preamble\n--b \n\none\n--b\n\ntwo\n--b--\nepilogue",
        MIXED + b"--b\n\none\n--b\n\ntwo",
        MIXED + b"--b\none\n--b\ntwo",
        MIXED + b"one two\n--b--",
        MIXED + b"--c\nContent-Type: text/plain\n\none\n--c\nContent-Type: text/html\n\n<b>two",
        MIXED + b"--b\n" + MIXED.replace(b"=b", b"=c") + b"--c\n\none\n--b\n\ntwo",
        MIXED + b"--b\n" + MIXED + b"--b\n\none\n--b--\n--b\n\ntwo\n--b--",
        b"Content-Type: multipart/mixed charset=x boundary=b\n\n--b\n\none\n--b\n\ntwo",
        b"Content-Type: multipart/digest; boundary=b\n\n--b\n\nSubject: one\n\ntwo\n--b--",
        b"Content-Type: message/rfc822\nContent-Transfer-Encoding: base64\n\n"
        + base64.b64encode(b"Subject: one\r\n\r\ntwo"),
        b"Content-Type: text/plain; format=flowed; delsp=yes\n\none t \nwo",
        b"Content-Type: text\n\none two",
        b"Content-Type: (a comment) text/html\n\n<title lang=en>no</title>one<br>two",
        MIXED[:-1] + b"--b\nContent-Type: text/html\n\none<br>two\n--b--",
        MIXED + b"--c\nMIME-Version: 1.0\n\none two\n--c--",
        MIXED + b"--b\nContent-Type: application/octet-stream; name=a.EML\n\nSubject: one\n\ntwo",
        b"Content-Transfer-Encoding: base64\nContent-Transfer-Encoding: quoted-printable\n\n"
        + base64.b64encode(b"one two"),
        b"<html><body>one<br>two",
        b'Content-Type: multipart/mixed; boundary*0="a"; boundary*1=c\n\n--ac\n\none two\n--ac--',
        b"Content-Type: text/plain; delsp=yes\nContent-Transfer-Encoding: base64\n\n"
        + base64.b64encode(b"one t \r\nwo\r\n"),
        b"Content-Type: application/octet-stream; name=a.SHTML\n\none<br>two",
        b'Content-Type: application/ics\n\nBEGIN:VCALENDAR\nUID:1\nSUMMARY;A="b:c":o\n ne\\ntwo',
        b"Content-Type: text/rtf\n\n{\\rtf1{\\fonttbl{\\f0 Arial;}}o\\'6ee\\par t\\u119?o}",
        b"Content-Type: text/rfc822-headers\n\nX-Spam: 1\nFrom: two\nSubject: =?utf-8?q?one?=",
    ],
)
def test_read_message_finds_text_in_any_structure(raw):
    assert read_words(raw) == ["one", "two"]


@pytest.mark.parametrize("subject", ["Spam: a history", "Re: anti-spam-tools", "[Spambayes] Hi"])
def test_strip_spam_tag_keeps_subject_about_spam(subject):
    assert strip_spam_tag(subject) == subject


def test_read_message_joins_flowed_lines_of_same_quote_depth():
    raw = "Content-Type: text/plain; delsp=yes; charset=utf-8\n\n> 发 \n> 票 \n>> a\n-- \nAnn"
    assert read_message(raw.encode()).text == "> 发票 \n>> a\n-- \nAnn"


def test_read_message_uses_meta_charset_of_unlabelled_html():
    raw = "Content-Type: text/html\n\n<meta charset=gb2312>发票".encode("gbk")
    assert read_words(raw) == ["发票"]


def test_read_message_reads_invalid_rtf_as_text():
    assert (
        "lunch" in read_message(b"Content-Type: text/rtf\n\n{\\u" + b"9" * 30 + b"\\'zz lunch").text
    )


def test_iterate_header_fields_preserves_order():
    message = read_message(b"Received: a\n b\nSubject: c\nRECEIVED: d\n\nNote: e")
    expected = [(b"received", b"a b"), (b"subject", b"c"), (b"received", b"d")]
    assert list(message.iterate_header_fields()) == expected
