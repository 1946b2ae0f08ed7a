"""Collect the leaf parts of a message, including those of forwarded messages, within limits."""

from enum import Enum, auto
from functools import lru_cache

from spamnb.mail import limits
from spamnb.mail.envelope import strip_envelope
from spamnb.mail.headers import decode_header, split_message
from spamnb.mail.mime import HeaderBudget, Part, iterate_leaf_parts


class Format(Enum):
    """The reader that a part needs."""

    PLAIN = auto()
    HTML = auto()
    CALENDAR = auto()
    RTF = auto()
    MESSAGE = auto()
    HEADERS = auto()  # The header block that a bounce returns.
    BINARY = auto()


def _index_formats(names_by_format: dict[Format, str]) -> dict[str, Format]:
    return {name: value for value, names in names_by_format.items() for name in names.split()}


_FORMATS_BY_MEDIA_TYPE = _index_formats(
    {
        Format.HTML: "text/html text/x-amp-html text/enriched text/richtext"
        " application/xhtml+xml image/svg+xml",
        Format.CALENDAR: "text/calendar text/x-vcalendar application/ics",
        Format.RTF: "text/rtf application/rtf application/x-rtf",
        Format.MESSAGE: "message/rfc822 message/global message/news message/partial",
        Format.HEADERS: "text/rfc822-headers message/rfc822-headers message/global-headers",
    }
)
# Clients open an attachment by its file extension, and many label every file as octet-stream.
_FORMATS_BY_EXTENSION = _index_formats(
    {
        Format.HTML: "htm html shtm shtml xht xhtml svg",
        Format.CALENDAR: "ics vcs",
        Format.RTF: "rtf",
        Format.MESSAGE: "eml",
    }
)
_FORWARD_FORMATS = (Format.MESSAGE, Format.HEADERS)
_TEXT_TYPE_PREFIXES = ("text/", "multipart/", "message/")


@lru_cache(maxsize=256)
def get_format(media_type: str, file_name: str) -> Format:
    """Return the format of a part with `media_type` and `file_name`, either of which may be ""."""
    if known_format := _FORMATS_BY_MEDIA_TYPE.get(media_type):
        return known_format
    _, dot, extension = file_name.rpartition(".")
    if dot and (known_format := _FORMATS_BY_EXTENSION.get(extension.lower())):
        return known_format
    is_text = not media_type or media_type.startswith(_TEXT_TYPE_PREFIXES)
    return Format.PLAIN if is_text else Format.BINARY


class Content:
    """The non-empty leaf parts of `message`. A forward's subject precedes its parts, as text."""

    def __init__(self, message: Part) -> None:
        self.parts: list[tuple[Part, Format]] = []
        self.attachments: list[tuple[str, str]] = []
        self.is_truncated = False
        self._part_count = self._forward_count = self._forward_bytes = 0
        self._budget = HeaderBudget()
        self._add_message(message, depth=0)

    def _add_message(self, message: Part, depth: int) -> None:
        for part in (
            iterate_leaf_parts(message, self._budget) if message.is_multipart else (message,)
        ):
            self._part_count += 1
            self.is_truncated |= part.is_truncated
            is_text = not part.media_type or part.media_type.startswith(_TEXT_TYPE_PREFIXES)
            file_name = self._add_attachment(part) if not is_text or part.is_attached else ""
            part_format = get_format(part.media_type, file_name)
            if part_format in _FORWARD_FORMATS:
                self._add_forward(part, part_format, depth + 1)
            elif part.body:
                self.parts.append((part, part_format))
        self.is_truncated |= message.is_truncated

    def _add_forward(self, part: Part, part_format: Format, depth: int) -> None:
        if (
            depth > limits.MAX_FORWARD_DEPTH
            or self._part_count > limits.MAX_PARTS
            or self._forward_bytes + len(part.body) > limits.MAX_FORWARD_BYTES
        ):
            self.is_truncated = True
            self.parts.append((part, Format.PLAIN))
            return
        self._forward_count += 1
        self._forward_bytes += len(part.body)
        forward = self._budget.parse_part(strip_envelope(part.decode_body()), split_message)
        if self._forward_count <= limits.MAX_FORWARD_SUBJECTS:
            names = (b"subject", b"from", b"to") if part_format is Format.HEADERS else (b"subject",)
            values = [forward.headers.get(name, b"")[: limits.MAX_NAME_BYTES] for name in names]
            text = "\n".join(decode_header(value, forward.charset) for value in values)
            heading = Part({b"content-type": b"text/plain; charset=utf-8"}, text.encode(), False)
            self.parts.append((heading, Format.PLAIN))
        self._add_message(forward, depth)

    def _add_attachment(self, part: Part) -> str:
        """Record `part` and return its file name. Past MAX_ATTACHMENTS, return ""."""
        if len(self.attachments) == limits.MAX_ATTACHMENTS:
            return ""
        file_name = part.decode_file_name()
        self.attachments.append((file_name, part.media_type or "text/plain"))
        return file_name
