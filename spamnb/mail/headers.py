"""Find a block of header fields, and decode their values and parameters."""

import re
from binascii import a2b_qp
from collections.abc import Iterable, Iterator
from io import BytesIO
lazy from urllib.parse import unquote_to_bytes

from spamnb import charsets
from spamnb.mail.envelope import FIELD_START
from spamnb.mail.limits import MAX_FIELD_BYTES, MAX_HEADER_BYTES, MAX_NAME_BYTES
from spamnb.mail.transfer import decode_base64

Headers = dict[bytes, bytes]

# Fields that prose does not begin with, and those that it might ("Date: any day suits me").
_UNAMBIGUOUS_FIELDS = frozenset(
    b"subject message-id received return-path delivered-to mime-version content-type "
    b"content-transfer-encoding content-disposition".split()
)
_AMBIGUOUS_FIELDS = frozenset(b"from to cc date reply-to sender".split())
_ESSENTIAL_FIELDS = sorted(_UNAMBIGUOUS_FIELDS | _AMBIGUOUS_FIELDS)

# Patterns that few messages need stay uncompiled until then, to keep start-up short.
_FIELD = FIELD_START + rb"(?!//)"  # A URL is not a field.
_NON_HEADER_LINE = rb"\n(?![ \t]|%s)" % _FIELD
_WHITESPACE_LINE = rb"\n[ \t]++\n"
# One invalid line, such as a POP3 server's "+OK", before a field that only mail programs write.
_INVALID_PREFIX = rb"(?i).*+\n(?:received|return-path|delivered-to|message-id|mime-version):"
_VALUE = rb".*(?:\n[ \t].*)*"
_QUOTED_PAIR = rb'\\(["\\])'
_TAG_WORDS = ("spam", "junk", "unsure", "phish", "pourriel", "垃圾", "迷惑", "спам")
_TAG_TEXT = (
    r"(?:(?:possibl[ey]|probabl[ey]|potential|suspect(?:ed)?|likely|maybe)[ _-]|疑似)?"
    r"(?:spam|junk|unsure|phishing|pourriel|垃圾[邮郵]件|迷惑メール|спам)"
    r"(?:[ _-]?(?:e?mail|verdacht|suspected|detected|high|medium|low|score))?"
    r"[?!]?(?:[ :=>_-]{0,3}\(?\d[\d./%]{0,11}\)?)?"
)
# A tag is delimited on both sides, or is an upper-case prefix such as "SPAM:".
_SPAM_TAG = (
    rf"(?i)(?:[\[{{(<【*+#!=-]{{1,9}} ?{_TAG_TEXT} ?[\]}})>】*+#!=-]{{1,9}}(?<![a-z]-)"
    rf"(?:\(\d[\d./]{{0,11}}\))?:?|^(?-i:(?![A-Z]?[a-z])){_TAG_TEXT} ?(?::|- ))\s*"
)
_FOLD = re.compile(rb"\n[ \t]")
_ENCODED_WORD = re.compile(rb"=\?([^?\s]*)\?([bBqQ])\?(.*?)(?:\?=|\Z)", re.DOTALL)
_PARAMETER = re.compile(
    rb"""[;\s]([\w*-]+)\s*=\s*(?:"((?:[^"\\]+|\\.?)*)"?"""
    rb"|([^;\s]*(?: (?![\w*-]+=)[^;\s]*)*))"  # Unquoted; the next semicolon can be missing.
)
_URL_SCHEMES = (b"http", b"https")
_NAME_CACHE: dict[bytes, bytes] = {}  # The lower-case form of valid field names.
_MAX_CACHED_NAMES = 4096


def split_message(data: bytes) -> tuple[Headers, bytes, bool]:
    """Like `split_part`, but text that only resembles a header ("Note: call me") is all body."""
    headers, body, is_truncated = split_part(data)
    if b"subject" in headers or not _UNAMBIGUOUS_FIELDS.isdisjoint(headers):
        return headers, body, is_truncated
    values = [headers[name] for name in _AMBIGUOUS_FIELDS.intersection(headers)]
    if len(values) > 1 or b"@" in b"".join(values) or any(b"x-spam" in name for name in headers):
        return headers, body, is_truncated
    return {}, data, False


def split_part(data: bytes) -> tuple[Headers, bytes, bool]:
    """Return the unfolded fields by lower-case name, the body, and whether fields were dropped."""
    if data.startswith(b"\n"):
        return {}, data[1:], False
    block, gap, body = data.partition(b"\n\n")
    if not gap and (blank_line := re.search(_WHITESPACE_LINE, data)):
        block, body = data[: blank_line.start()], data[blank_line.end() :]
    if len(block) <= MAX_HEADER_BYTES:
        headers, is_well_formed = _parse_fields(block)
        if is_well_formed:
            return headers, body, False
    end = _find_header_end(block)
    block, body = block[:end], data[end:]
    is_truncated = end > MAX_HEADER_BYTES
    return (
        _parse_fields(_select_essential_fields(block) if is_truncated else block)[0],
        body,
        is_truncated,
    )


def iterate_fields(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the lower-case name and unfolded value of each field of a header `block`, in order."""
    for line in _unfold_lines(block):
        name, colon, value = line.partition(b":")
        if colon:
            yield name.rstrip().lower(), value.strip()


def _parse_fields(block: bytes) -> tuple[Headers, bool]:
    """Return the fields of `block`, and whether every line belongs to a field."""
    headers: Headers = {}
    is_well_formed = True
    for line in _unfold_lines(block):
        raw_name, colon, value = line.partition(b":")
        name = _NAME_CACHE.get(raw_name)
        if not (name and colon):
            name = raw_name.rstrip().lower()  # "Subject : x" is obsolete syntax, but valid.
            if not colon or 0x20 in raw_name or not name.isascii() or name in _URL_SCHEMES:
                is_well_formed = False
                if not colon or 0x20 in name:
                    continue
            elif len(_NAME_CACHE) < _MAX_CACHED_NAMES and len(raw_name) < 100:
                _NAME_CACHE[raw_name] = name
        if name in headers:
            headers[name] += b"\n" + value.strip()
        else:
            headers[name] = value.strip()
    return headers, is_well_formed


def _unfold_lines(block: bytes) -> Iterable[bytes]:
    """Return one line for each field. Reading lines is several times as fast as `split`."""
    return BytesIO(_FOLD.sub(b" ", block) or b"\n")


def _find_header_end(block: bytes) -> int:
    """Return the offset of the first non-header line after the last essential field."""
    if not re.match(_FIELD, block) and not re.match(_INVALID_PREFIX, block):
        return 0
    lowered = block.partition(b"\n--")[0].lower()  # Fields after a boundary belong to a part.
    start = max(lowered.rfind(b"\n%s:" % name) for name in _ESSENTIAL_FIELDS) + 1
    match = re.compile(_NON_HEADER_LINE).search(block, start)
    return match.end() if match else len(block)


def _select_essential_fields(block: bytes) -> bytes:
    lowered = b"\n" + block.lower()
    starts = (lowered.find(b"\n%s:" % name) for name in _ESSENTIAL_FIELDS)
    fields = (
        re.match(_VALUE, block[start : start + MAX_FIELD_BYTES]) for start in starts if start >= 0
    )
    return b"\n".join(field[0] for field in fields if field)


def decode_header(value: bytes, charset: str | None = None) -> str:
    """Decode a field's `value` to one line of text. `charset` is the label of raw 8-bit bytes.

    >>> decode_header(b"Re: =?gbk?B?xOq2yMU=?= =?gbk?Q?=E0=D1=B5?=")
    'Re: 年度培训'
    """
    text = value[:MAX_FIELD_BYTES].decode("latin-1")
    if not text.isascii() or "=?" in text or "\x1b" in text:
        text = ""
        for data, label in split_encoded_words(value):
            if label is None:  # Raw UTF-8 is valid in any header (RFC 6532).
                label = "utf-8" if is_utf8(data) else charset
            text += charsets.decode_bytes(data, label)
    elif text.isprintable() and "  " not in text:
        return text.strip()
    return " ".join(text.replace("\0", "").split())


def split_encoded_words(value: bytes) -> Iterator[tuple[bytes, str | None]]:
    """Yield the bytes and charset label of each segment of `value`. Raw segments have no label."""
    value = value[:MAX_FIELD_BYTES]
    groups = _ENCODED_WORD.split(value) if 0x3F in value else [value]
    if groups[0]:
        yield groups[0], None
    pending = b""  # Adjacent words are joined, because a character can span two of them.
    for index in range(1, len(groups), 4):
        label, encoding, word, gap = groups[index : index + 4]
        pending += decode_base64(word) if encoding in b"bB" else a2b_qp(word, header=True)
        has_adjacent_word = index + 4 < len(groups) and not gap.strip()
        if not has_adjacent_word or groups[index + 4].lower() != label.lower():
            yield pending, label.partition(b"*")[0].decode("latin-1")
            pending = b""
            if gap and not has_adjacent_word:
                yield gap, None


def is_utf8(data: bytes) -> bool:
    """Whether `data` is UTF-8, allowing for a last character that was truncated."""
    if 0x1B in data:  # An escape sequence of ISO-2022-JP.
        return False
    if data.isascii():
        return True
    text = data.decode(errors="replace").removesuffix("\ufffd")
    return "\ufffd" not in text and not text.isascii()


def parse_parameters(value: bytes) -> Headers:
    """Parse the `name=value` pairs of a field such as Content-Type. The first of a name counts."""
    matches = _PARAMETER.findall(value, 0, MAX_FIELD_BYTES)
    return {name.lower(): quoted or bare.strip() for name, quoted, bare in reversed(matches)}


def join_parameter(parameters: Headers, name: bytes) -> tuple[bytes, str | None]:
    """Return a parameter's bytes and charset label, joining the continuations of RFC 2231.

    >>> join_parameter({b"name*1": b"cd", b"name*0*": b"utf-8''a%62"}, b"name")
    (b'abcd', 'utf-8')
    """
    keys = [key for key in parameters if key.startswith(name + b"*")]
    if not keys:
        return parameters.get(name, b""), None
    keys.sort(key=lambda key: (len(key.rstrip(b"*")), key.rstrip(b"*")))  # 9 sorts before 10.
    data, label = b"", None
    for key in keys:
        section = parameters[key]
        if key.endswith(b"*"):
            if not data and section.count(b"'") >= 2:
                raw_label, _language, section = section.split(b"'", 2)
                label = raw_label.decode("latin-1")
            section = unquote_to_bytes(section)
        data += section
    return data, label


def decode_parameter(parameters: Headers, name: bytes, charset: str | None = None) -> str:
    """Decode the parameter `name` to text. `charset` is the label of raw 8-bit bytes."""
    data, label = join_parameter(parameters, name)
    data = data[:MAX_NAME_BYTES]
    if label:
        return charsets.decode_bytes(data, label)
    return decode_header(re.sub(_QUOTED_PAIR, rb"\1", data), charset)


def strip_spam_tag(subject: str) -> str:
    """Remove the tags that filters add to `subject`, which would leak the label.

    >>> strip_spam_tag("***SPAM*** Re: [* SPAM>9 *] lunch"), strip_spam_tag("Spam for lunch")
    ('Re: lunch', 'Spam for lunch')
    """
    lowered = subject.lower()
    for word in _TAG_WORDS:
        if word in lowered:
            return re.sub(_SPAM_TAG, "", subject).strip()
    return subject
