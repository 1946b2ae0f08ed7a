"""Agreement with two other parsers, on their own test messages."""

import email
import json
import re

import pytest

from spamnb.mail.markup import read_html
from spamnb.mail.message import read_message
from spamnb.mail.sources import read_source

# Where our words are not mail-parser's, and why.
DIFFERENCES = {
    "malformed/001": "a boundary of a multipart that has ended is text",
    "malformed/016": "a boundary of a multipart that has ended is text",
    "malformed/009": "delimiters and part headers with no body are not text",
    "malformed/011": "delimiters and part headers with no body are not text",
    "malformed/012": "delimiters and part headers with no body are not text",
    "malformed/019": "spliced copies: we join repeated subjects and keep text among headers",
    "malformed/020": "we read the inner parts, where it gives their source; a preamble is left out",
    "malformed/021": "we read the inner parts, where it gives their source",
    "rfc/000": "we take the tags out of text/enriched, and read no audio or image part as text",
    "rfc/001": "we read the description in a message/external-body",
    "thirdparty/002": "a bad byte sequence gives two replacement characters, not one",
    "thirdparty/005": "a delimiter in the middle of a line is text",
    "thirdparty/009": "we read the first piece of a message/partial",
    "thirdparty/015": "we read a forward's subject, though its headers have lost their indents",
}


def get_subject(message):
    fields = [h["value"] for h in message["parts"][0]["headers"] if h["name"] == "subject"]
    return fields[-1]["Text"] if fields and isinstance(fields[-1], dict) else ""


def iterate_texts(message):
    for body in (part["body"] for part in message["parts"]):
        if "Text" in body:
            yield body["Text"]
        elif "Html" in body:
            yield read_html(body["Html"]).text
        elif "Message" in body:
            yield get_subject(body["Message"])
            yield from iterate_texts(body["Message"])


def has_same_words(text, expected):
    """Word for word. Where it gives up on an unlabelled byte, we may have found the character."""
    pattern = re.escape(" ".join(expected.replace("\0", "").split())).replace("\ufffd", ".")
    return re.fullmatch(pattern, " ".join(text.split())) is not None


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_text_agrees_with_mail_parser(corpus, line_end):
    paths = sorted((corpus("mime") / "stalwart").glob("*/*.eml"))
    different = set()
    for path in paths:
        expected = json.loads(path.with_suffix(".json").read_bytes())
        message = read_message(path.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", line_end))
        text = " ".join(iterate_texts(expected))
        if not (
            has_same_words(message.subject, get_subject(expected))
            and has_same_words(message.text, text)
        ):
            different.add(f"{path.parent.name}/{path.stem}")
    assert len(paths) == 107
    assert different == set(DIFFERENCES)


def test_text_contains_words_that_standard_library_finds(corpus):
    paths = sorted((corpus("mime") / "cpython").glob("msg_*.txt"))
    missing_words = {}
    for path in paths:
        message = read_message(path.read_bytes())
        for part in email.message_from_bytes(path.read_bytes()).walk():
            if part.get_content_type() == "text/plain":
                words = part.get_payload(decode=True).decode("latin-1").split()
                if missing := [word for word in words if word not in message.text]:
                    missing_words[path.name] = missing
    assert len(paths) > 40
    assert missing_words == {}


@pytest.mark.parametrize("name", ["mail", "modern"])
def test_real_mail_is_read_without_truncation(corpus, name):
    sources = sorted(corpus(name).glob("*/data")) or [corpus(name)]
    read = [
        (bool(message.subject or message.text.strip() or message.links), message.truncated)
        for source in sources
        for message in (read_message(raw) for _, raw in read_source(str(source), pytest.fail))
    ]
    assert len(read) > 2_000
    assert read.count((True, False)) > 0.995 * len(read)
