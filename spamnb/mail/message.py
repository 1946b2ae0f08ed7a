"""Read a raw message as its recipient sees it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from spamnb import charsets
from spamnb.mail import limits
from spamnb.mail.budget import sample_windows, truncate_texts
from spamnb.mail.content import Content, Format
from spamnb.mail.headers import Headers, decode_header, iterate_fields
from spamnb.mail.links import unwrap_links
from spamnb.mail.mime import Part
from spamnb.mail.plain_text import PlainText
from spamnb.mail.structure import parse_structure
from spamnb.mail.wrappers import extract_original_message, is_wrapped_locally
lazy from spamnb.mail.documents import read_calendar, read_rtf
lazy from spamnb.mail.markup import read_html

_HTML_START = re.compile(rb"\s*<(?:!doctype html|html|head|body)\b", re.IGNORECASE)


class Message(NamedTuple):
    """The content of one message."""

    headers: Headers  # Top level only: lower-case name to raw value, repeats joined by a newline.
    subject: str
    text: str  # Every text part, both alternatives, and forwards with their subjects.
    links: list[str]  # The distinct hosts that its HTML refers to.
    attachments: list[tuple[str, str]]  # File name (or "") and media type.
    truncated: bool  # Whether a limit was exceeded, so that some content was not read.
    disguises: frozenset[str] = frozenset()  # In the HTML; TokenBatch has those in the text.
    header_block: bytes = b""  # The first MAX_HEADER_BYTES of the top-level fields.

    def iterate_header_fields(self) -> Iterator[tuple[bytes, bytes]]:
        """Yield the lower-case name and raw value of each top-level field, in message order."""
        return iterate_fields(self.header_block)


def read_message(raw: bytes) -> Message:
    """Read any bytes, in linear time. Input without headers is plain text.

    >>> message = read_message(b"Subject: =?utf-8?B?5L2g5aW9?=\\r\\n\\r\\nLunch at noon?")
    >>> message.subject, message.text
    ('你好', 'Lunch at noon?')
    """
    if isinstance(raw, PlainText):
        text, is_truncated = truncate_texts([raw.decode(errors="replace")])
        return Message({}, "", text, [], [], is_truncated)
    data, root, content = parse_structure(raw)
    if (original := extract_original_message(root)) and is_wrapped_locally(root):
        data, root, content = parse_structure(original)
    header_block = data[: min(len(data) - len(root.body), limits.MAX_HEADER_BYTES)]
    reader = _PartReader()
    text, is_text_truncated = truncate_texts(reader.read_parts(content))
    raw_subject = root.headers.get(b"subject", b"")
    is_truncated = (
        is_text_truncated
        or content.is_truncated
        or reader.is_truncated
        or len(raw) > limits.MAX_MESSAGE_BYTES
        or len(raw_subject) > limits.MAX_FIELD_BYTES
    )
    return Message(
        root.headers,
        decode_header(raw_subject, reader.first_charset),
        unwrap_links(text),
        list(reader.hosts)[: limits.MAX_LINKS],
        content.attachments,
        is_truncated,
        frozenset(reader.disguises),
        header_block,
    )


class _PartReader:
    """Converts parts to text, and accumulates their link hosts and disguises."""

    def __init__(self) -> None:
        self.hosts: dict[str, None] = {}
        self.disguises: set[str] = set()
        self.is_truncated = False
        self.first_charset: str | None = None  # Raw 8-bit bytes in the subject have the same.

    def read_parts(self, content: Content) -> list[str]:
        """Return the text of each readable part. The parts share the limits."""
        parts = [entry for entry in content.parts if entry[1] is not Format.BINARY]
        total_bytes = sum([len(part.body) for part, _ in parts]) + 1
        texts = []
        for part, part_format in parts:
            # Half is divided equally, so that a large part cannot starve a small one.
            limit_fraction = (len(part.body) / total_bytes + 1 / len(parts)) / 2
            texts.append(self._read_part(part, part_format, limit_fraction))
        return texts

    def _read_part(self, part: Part, part_format: Format, limit_fraction: float) -> str:
        max_items = int(limits.MAX_MARKUP_ITEMS * limit_fraction) + 10
        max_bytes = limits.MAX_DECODED_BYTES * limit_fraction
        data = part.decode_body(max_items)
        if not part.media_type.startswith("text/") and _HTML_START.match(data):
            part_format = Format.HTML
        is_html = part_format is Format.HTML
        if len(data) > max_bytes:
            data = _remove_html_padding(data, max_items) if is_html else data.strip()
        if is_html and len(data) > 2 * max_items and _count_markup_items(data) > max_items:
            max_bytes = 2 * max_items
        if len(data) <= max_bytes:
            return self._read_bytes(data, part, part_format, max_items)
        self.is_truncated = True
        windows = sample_windows(data, int(max_bytes))
        max_items //= len(windows)
        return "\n".join(self._read_bytes(data, part, part_format, max_items) for data in windows)

    def _read_bytes(self, data: bytes, part: Part, part_format: Format, max_items: int) -> str:
        label = part.charset
        if not (label and charsets.find_codec(label)):
            label = charsets.detect_charset(data, part_format is Format.HTML)
        self.first_charset = self.first_charset or label
        text = charsets.decode_bytes(data, label or "utf-8")
        text = text.replace("\0", "") if 0 in data else text
        if part_format is not Format.PLAIN:
            return self._read_markup(text, part_format, max_items)
        if b"delsp" in part.parameters and part.parameters[b"delsp"].lower() == b"yes":
            return _join_flowed_lines(text, max_items)
        return text

    def _read_markup(self, markup: str, part_format: Format, max_items: int) -> str:
        if part_format is Format.CALENDAR:
            return read_calendar(markup)
        if part_format is Format.RTF:
            text, is_truncated = read_rtf(markup, max_items)
            self.is_truncated |= is_truncated
            return text
        content = read_html(markup, max_items)
        self.hosts.update(dict.fromkeys(content.hosts))
        if content.has_hidden_text:
            self.disguises.add("hidden text")
        return content.text


def _remove_html_padding(html: bytes, max_count: int) -> bytes:
    """Remove up to `max_count` comments and `data:` URLs, which can be large but hold no text."""
    html = re.sub(rb"(?s)<!--(?!-?>).*?(?:--!?>|\Z)", b"", html, count=max_count)
    return re.sub(rb";base64,[\w+/=\s]*+", b"", html, count=max_count).strip()


def _count_markup_items(html: bytes) -> int:
    """Estimate the work of reading `html`, from its tags, CSS declarations and attributes."""
    return html.count(b"<") + html.count(b":") + limits.ITEMS_PER_ATTRIBUTE * html.count(b"=")


def _join_flowed_lines(text: str, max_lines: int) -> str:
    """Remove the soft line breaks of `delsp=yes` (RFC 3676), which can occur inside a word."""
    chunks: list[str] = []
    flowed_depth = None  # The quote depth of the previous line, if that ended in a space.
    for line in text.replace("\r\n", "\n").split("\n", max_lines):
        content = line.lstrip(">")
        depth = len(line) - len(content)
        if depth == flowed_depth:
            chunks[-1] = chunks[-1].removesuffix(" ")
            chunks.append(content.removeprefix(" "))  # A leading space is stuffing.
        else:
            chunks += ("\n", line)
        flowed_depth = depth if content.removeprefix(" ").endswith(" ") and line != "-- " else None
    return "".join(chunks[1:])
