"""Iterate over the MIME parts of a message in one pass, tolerating malformed boundaries."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache

from spamnb.mail.budget import split_from_both_ends
from spamnb.mail.headers import (
    Headers,
    decode_parameter,
    join_parameter,
    parse_parameters,
    split_part,
)
from spamnb.mail.limits import MAX_FIELD_BYTES, MAX_HEADER_BYTES, MAX_PART_HEADER_BYTES, MAX_PARTS
from spamnb.mail.transfer import decode_body

_MEDIA_TYPE = re.compile(rb"""(?:\([^)]*+\))?["'\s]*([\w.+-]{1,80}) ?/ ?([\w.+-]{1,120})""")
_PART_START = re.compile(rb"content-|mime-version:", re.IGNORECASE)
_NAME_PARAMETERS = frozenset((b"name", b"name*", b"name*0", b"name*0*"))
_ATTACHMENT_DISPOSITION = re.compile(rb"\Aattachment|filename")
_DASHES = b"\n--"


class Part:
    """One MIME entity. `media_type` is empty if it has no valid Content-Type."""

    __slots__ = ("body", "charset", "headers", "is_truncated", "media_type", "parameters")

    def __init__(self, headers: Headers, body: bytes, is_truncated: bool) -> None:
        self.headers, self.body, self.is_truncated = headers, body, is_truncated
        content_type = headers.get(b"content-type", b"")[:MAX_FIELD_BYTES]
        self.media_type, self.parameters, self.charset = _parse_content_type(content_type)

    @property
    def is_multipart(self) -> bool:
        return self.media_type.startswith("multipart/")

    @property
    def is_attached(self) -> bool:
        """Whether the part has a file name, or the disposition `attachment`."""
        disposition = self.headers.get(b"content-disposition")
        if disposition and _ATTACHMENT_DISPOSITION.search(disposition.lower()):
            return True
        return not _NAME_PARAMETERS.isdisjoint(self.parameters)

    def decode_body(self, max_repaired_lines: int | None = None) -> bytes:
        """Return the body with its Content-Transfer-Encoding decoded."""
        encoding = self.headers.get(b"content-transfer-encoding")
        if not encoding:
            return self.body
        return decode_body(self.body, encoding, max_repaired_lines or len(self.body) // 200 + 10)

    def decode_file_name(self) -> str:
        disposition = parse_parameters(self.headers.get(b"content-disposition", b""))
        name = decode_parameter(disposition, b"filename", self.charset)
        return name or decode_parameter(self.parameters, b"name", self.charset)


@lru_cache(maxsize=256)  # Most parts have one of a few values.
def _parse_content_type(value: bytes) -> tuple[str, Headers, str | None]:
    """Return the media type, the parameters (which callers must not modify) and the charset."""
    match = _MEDIA_TYPE.match(value)
    media_type = b"/".join(match.groups()).lower().decode() if match else ""
    parameters = parse_parameters(value)
    words = parameters.get(b"charset", b"").split()
    return media_type, parameters, words[0].strip(b"'\",").decode("latin-1") if words else None


class HeaderBudget:
    """The bytes of header fields that can still be parsed in the parts of one message."""

    def __init__(self) -> None:
        self.remaining_bytes = MAX_PART_HEADER_BYTES

    def parse_part(
        self, data: bytes, split: Callable[[bytes], tuple[Headers, bytes, bool]]
    ) -> Part:
        """Parse `data` with `split`. Once the budget is exhausted, all of `data` is the body."""
        if self.remaining_bytes <= 0:
            return Part({}, data, is_truncated=True)
        # The first paragraph is parsed even if it then proves not to be a header block.
        if not data.startswith(b"\n"):
            end = data.find(b"\n\n", 0, MAX_HEADER_BYTES)
            self.remaining_bytes -= end if end >= 0 else min(len(data), MAX_HEADER_BYTES)
        return Part(*split(data))


class _BoundaryStack:
    """The boundaries of the open multiparts, the innermost last."""

    def __init__(self) -> None:
        self.stack: list[tuple[bytes, str]] = []
        self.counts: dict[bytes, int] = {}

    def push(self, boundary: bytes, media_type: str) -> None:
        self.stack.append((boundary, media_type))
        self.counts[boundary] = self.counts.get(boundary, 0) + 1

    def pop(self) -> None:
        self.counts[self.stack.pop()[0]] -= 1

    def unwind_to(self, boundary: bytes) -> str:
        """Pop the multiparts nested in that of `boundary`, and return its media type."""
        while self.stack[-1][0] != boundary:
            self.pop()
        return self.stack[-1][1]


def iterate_leaf_parts(multipart: Part, budget: HeaderBudget) -> Iterator[Part]:
    """Yield the leaf parts at any depth. A multipart that has no parts is itself a leaf."""
    boundaries = _BoundaryStack()
    chunks = split_from_both_ends(b"\n" + multipart.body, _DASHES, MAX_PARTS)
    part: Part | None = multipart  # None after a closing delimiter: clients show no epilogue
    multipart.is_truncated |= len(chunks) > MAX_PARTS
    boundaries.push(_get_boundary(multipart), multipart.media_type)
    content = chunks[:1]
    for chunk in chunks[1:]:
        line, _, rest = chunk.partition(b"\n")
        line = line.rstrip()
        in_preamble = part is not None and part.is_multipart
        if in_preamble and not boundaries.counts.get(line) and _PART_START.match(rest):
            boundaries.push(line, "multipart/mixed")  # Missing or wrong boundary parameter.
        is_closing = not boundaries.counts.get(line)
        if is_closing and not (line.endswith(b"--") and boundaries.counts.get(line := line[:-2])):
            content.append(chunk)
            continue
        # A preamble is content only if its multipart has no parts.
        if part and not (in_preamble and not is_closing and boundaries.stack[-1][0] == line):
            part.body = _DASHES.join(content)
            yield part
        container = boundaries.unwind_to(line)
        if is_closing:
            boundaries.pop()
            part, content = None, []
            continue
        part = budget.parse_part(rest, split_part)
        if part.headers and not part.body and b"content-" not in b" ".join(part.headers):
            part = Part({}, rest, False)  # Text that resembles a field, such as "Note: ...".
        content = [part.body]
        if part.is_multipart:
            boundaries.push(_get_boundary(part), part.media_type)
        elif container == "multipart/digest" and not part.media_type:
            part.media_type = "message/rfc822"
    if part:
        part.body = _DASHES.join(content)
        yield part


def _get_boundary(multipart: Part) -> bytes:
    boundary, _ = join_parameter(multipart.parameters, b"boundary")
    return boundary.rstrip() or b"\n"  # A line feed matches no line.
