"""Remove the envelope that a mail store or an editor adds to a message."""

import codecs
import re

from spamnb import charsets
from spamnb.mail.limits import MAX_MESSAGE_BYTES

UTF16_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
FIELD_START = rb"[!-9;-~]{1,80}[ \t]{0,8}:"
# An mbox that was made by joining saved messages may have a BOM in front of each.
AFTER_FROM_LINE = rb"(?=>From |(?:\xef\xbb\xbf)?%s)" % FIELD_START

# Apple Mail writes the message's length on the first line, and a property list after it.
_EMLX_LENGTH = re.compile(rb"\d{1,10} *\n(?=From |%s)" % FIELD_START)
_LF_CR = re.compile(rb"[^\r\n]*+\n\r(?!\n)")
_LONE_CR = re.compile(rb"\r(?!\n)")
FROM_LINE = re.compile(
    rb">?From (?! *:)(?:\S{0,200} *|(?=[^\r\n]{0,200}\d:\d\d)[^\r\n]{1,250})(?:\r?\n|\r)"
    + AFTER_FROM_LINE
)


def strip_envelope(raw: bytes) -> bytes:
    """Return `raw` with LF line endings, and without a BOM, mbox From line or .emlx wrapper."""
    raw = raw[:MAX_MESSAGE_BYTES]
    if raw.startswith(UTF16_BOMS):
        raw = charsets.decode_bytes(raw).encode()
    raw = raw.removeprefix(codecs.BOM_UTF8)
    if 0x0D in raw:
        raw = _normalize_line_endings(raw)
    raw = raw.lstrip()
    if raw[:1].isdigit() and (length := _EMLX_LENGTH.match(raw)):
        # The length is invalid after line ending conversion, so search for the property list.
        end = raw.rfind(b"<?xml")
        if end > 0 and b"<plist" in raw[end : end + 300]:
            raw = raw[length.end() : end]
        elif int(length[0]) == len(raw) - length.end():
            raw = raw[length.end() :]
    if raw.startswith((b"From ", b">From ")):
        for _ in range(2):  # Some delivery agents quote the From line and add another.
            if from_line := FROM_LINE.match(raw):
                raw = raw[from_line.end() :].removeprefix(codecs.BOM_UTF8)
    return raw


def _normalize_line_endings(raw: bytes) -> bytes:
    if not _LONE_CR.search(raw) or _LF_CR.match(raw):
        return raw.replace(b"\r", b"")
    raw = raw.replace(b"\r\n", b"\n").replace(b"\r\n", b"\n")  # CR CR LF: converted twice
    # Beside NULs, a CR that follows the first line may be half of a UTF-16 character.
    if 0 in raw and raw.find(b"\n", 0, raw.find(b"\r")) >= 0:
        return raw
    return raw.replace(b"\r", b"\n")
