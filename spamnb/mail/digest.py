"""Content hashes that identify a message after it has been moved, filtered or re-encoded.

Models store these digests: a change to either function's result needs a new model format.
"""

import re
from contextlib import suppress
from hashlib import sha256

from spamnb import charsets
from spamnb.mail.content import Format
from spamnb.mail.envelope import strip_envelope
from spamnb.mail.headers import (
    Headers,
    decode_header,
    is_utf8,
    split_encoded_words,
    split_message,
    strip_spam_tag,
)
from spamnb.mail.limits import MAX_FIELD_BYTES
from spamnb.mail.plain_text import PlainText
from spamnb.mail.structure import parse_structure
from spamnb.mail.wrappers import extract_original_message

_DIGEST_BYTES = 16
_MAIL_FIELDS = frozenset((b"from", b"date", b"message-id", b"subject", b"content-type"))
_ADDRESS = re.compile(rb"<([^<>]*)>[^<]*$")
_DATE_NOISE = re.compile(rb"\A[A-Za-z]+,|\([^()]*\)|0(?<!\w0)0*")  # Weekday, comment, zeros.
_DELIMITED_TAG = re.compile(r"\[[^][]*\]|\{[^{}]*\}|【[^【】]*】|\*\*++[^*]++\*\*+")

_QUOTED_FROM = rb"\n>+From "
_FORMAT1_SPAM_TAG = (
    r"(?i)(?:(?:[\[{(<]|\*{1,9}|\+{1,9}) ?(?:(?:possible|probable|suspected|likely) )?"
    r"(?:spam|junk|unsure|垃圾邮件|疑似垃圾邮件)\??(?:[ :=]{0,2}\(?[\d./%]{1,12}\)?)? ?"
    r"(?:[\]})>]|\*{1,9}|\+{1,9}):?\s*)+"
)
_FORMAT1_MULTIBYTE_RUN = rb"([\x80-\x9f\xa1-\xff])(?!\1)[\x80-\x9f\xa1-\xff]{5}"


def compute_message_digest(raw: bytes) -> bytes:
    """Return 16 bytes that are equal if sender, date, subject, Message-ID and content are equal.

    >>> tagged = b"Subject: [SPAM] Hi\\nContent-Transfer-Encoding: base64\\n\\nTHVuY2g/"
    >>> compute_message_digest(tagged) == compute_message_digest(b"Subject: Hi\\n\\nLunch?")
    True
    """
    if isinstance(raw, PlainText):
        return raw.compute_digest()
    _, message, content = parse_structure(raw)
    if _MAIL_FIELDS.isdisjoint(message.headers):  # Plain text: its white space is significant.
        return compute_format1_digest(raw)
    if original := extract_original_message(message):
        _, message, content = parse_structure(original)
    digest = sha256(_normalize_fields(message.headers).translate(None, b" \t\n"))
    # An mbox inserts ">" before "From ", and re-encoding can change white space. Without a
    # Message-ID, white space may be all that distinguishes two messages.
    ignored_bytes = b">\r\n\t " if b"message-id" in message.headers else b">\r"
    for part, part_format in content.parts:
        data = part.decode_body()
        if part_format is Format.BINARY:
            digest.update(data)
            continue
        # No detection: the digest must not depend on the version of the detector.
        if (codec := charsets.find_codec(part.charset)) and codec != "utf-8":
            with suppress(UnicodeError):
                data = data.decode(codec).encode()
        digest.update(data.translate(None, ignored_bytes).strip())
    return digest.digest()[:_DIGEST_BYTES]


def _normalize_fields(headers: Headers) -> bytes:
    """Serialize the identifying fields, without the details that servers rewrite."""
    sender = headers.get(b"from", b"")[:MAX_FIELD_BYTES]
    if address := _ADDRESS.search(sender):
        sender = address[1]
    date = _DATE_NOISE.sub(b"", headers.get(b"date", b""))
    message_id = headers.get(b"message-id", b"")
    subject = strip_spam_tag(decode_header(headers.get(b"subject", b"")))
    if message_id:  # It distinguishes messages, so a tag of any wording can be ignored.
        subject = _DELIMITED_TAG.sub("", subject)
    return b"\0".join((sender.lower(), date, message_id, subject.encode(), b""))


def compute_format1_digest(raw: bytes) -> bytes:
    """Return the digest under which a model of format 1 recorded `raw`."""
    headers, body, _ = split_message(strip_envelope(raw))
    segments = split_encoded_words(headers.get(b"subject", b""))
    subject = "".join(_decode_format1_segment(data, label) for data, label in segments)
    subject = " ".join(subject.replace("\0", "").split())
    fields = [headers.get(name, b"") for name in (b"from", b"date", b"message-id")]
    fields.append(re.sub(_FORMAT1_SPAM_TAG, "", subject).strip().encode() if subject else b"")
    digest = sha256(b"\0".join(fields).translate(None, b" \t\n"))
    digest.update(re.sub(_QUOTED_FROM, b"\nFrom ", b"\n" + body.strip()))
    return digest.digest()[:_DIGEST_BYTES]


def _decode_format1_segment(data: bytes, label: str | None) -> str:
    """Decode a subject segment as format 1 did: detection saw only the non-ASCII words."""
    if charsets.find_codec(label) == "cp1252" and re.search(_FORMAT1_MULTIBYTE_RUN, data):
        label = ""
    if charsets.find_codec(label):
        return charsets.decode_bytes(data, label)
    if data.isascii():
        return charsets.decode_bytes(data, "iso-2022-jp" if b"\x1b$" in data else "utf-8")
    if label is None and is_utf8(data):
        return charsets.decode_bytes(data, "utf-8")
    start = max(len(data) - len(data.lstrip(bytes(range(128)))) - 16, 0)
    words = [word + b" " for word in data[start:].split() if not word.isascii()]
    return charsets.decode_bytes(data, charsets.detect_charset(b"".join(words)))
