"""Split a stream of blocks into the messages of an mbox."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from spamnb.mail.envelope import AFTER_FROM_LINE, FROM_LINE
from spamnb.mail.limits import MAX_MESSAGE_BYTES

# Not every writer quotes "From " in a body. A real separator has a time and a year, or at most
# a sender, and a header field follows it.
_SEPARATOR = re.compile(
    rb"(\nFrom (?:(?=.{0,200}\d:\d\d)(?=.{0,200} \d{4}\b).{1,250}"
    rb"|(?:-|MAILER-DAEMON|[^\s@]{1,99}@\S{1,99})? ?\r?)\n)" + AFTER_FROM_LINE
)
_MAX_SEPARATOR_BYTES = 512
_QUOTED_FROM = re.compile(rb"\n>(?=>*+From )")
_DELETED_FLAG = re.compile(
    rb"\nX-(?:Mozilla-Status: \w{3}[89a-fA-F]"  # Thunderbird: expunged
    rb"|Mozilla-Status2: \w\w[2367abefABEF]"  # Thunderbird: deleted on the IMAP server
    rb"|Status: [AFT ]{0,8}D[AFT ]{0,8}(?![^\r\n])"  # mutt, Dovecot
    rb"|IMAP: \d)"  # the folder's own data, stored as a first message
)
_CONTENT_LENGTH = re.compile(rb"\nContent-[Ll]ength: *(\d{1,8})\s")
_END_OF_HEADERS = re.compile(rb"\n\r?\n")
# Where a segment ends, relative to the end of its body: the separator takes the last line feed,
# and writers differ on whether a blank line, perhaps CRLF, precedes it.
_BODY_END_OFFSETS = (0, -1, 1, 2)


class _Segment(NamedTuple):
    """The bytes between two lines that look like separators."""

    separator: bytes  # the one before it
    data: bytes
    end_offset: int


def is_mbox(head: bytes) -> bool:
    """Return whether a file that starts with `head` is an mbox."""
    return head.startswith(b"From ") and FROM_LINE.match(head) is not None


def split_mbox(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield each message that is not marked deleted, without its From line and its quoting."""
    segments = _SegmentQueue(_split_segments(blocks))
    while segment := segments.pop_next():
        message = segment.data
        is_truncated = len(message) > MAX_MESSAGE_BYTES  # Its length is what marks it as such.
        if not is_truncated and message.startswith(b"From "):  # the file's first line
            message = message.partition(b"\n")[2]
        blank_line = _END_OF_HEADERS.search(message)
        body_start = blank_line.end() if blank_line else len(message)
        headers = b"\n" + message[:body_start]
        if content_length := _CONTENT_LENGTH.search(headers):
            # A length that ends at a later separator shows that those before it are body text.
            missing_bytes = int(content_length[1]) - (len(message) - body_start)
            if 2 < missing_bytes < MAX_MESSAGE_BYTES - len(message):
                message += segments.pop_through(segment.end_offset + missing_bytes)
        if _DELETED_FLAG.search(headers):
            continue
        if is_truncated:
            yield message
            continue
        if segments.is_empty() and message.endswith((b"\n\n", b"\n\r\n")):
            message = message[:-1]  # the blank line that ends each message
        yield _QUOTED_FROM.sub(b"\n", message.removesuffix(b"\r"))


class _SegmentQueue:
    """An iterator of segments with lookahead by file offset."""

    def __init__(self, segments: Iterator[_Segment]) -> None:
        self._segments = segments
        self._buffer: deque[_Segment] = deque()
        self._end_offsets: set[int] = set()

    def is_empty(self) -> bool:
        return not (self._buffer or self._read_segment())

    def pop_next(self) -> _Segment | None:
        if self.is_empty():
            return None
        self._end_offsets.discard(self._buffer[0].end_offset)
        return self._buffer.popleft()

    def pop_through(self, body_end: int) -> bytes:
        """Remove and join the segments up to offset `body_end`, if one ends there."""
        while (not self._buffer or self._buffer[-1].end_offset < body_end) and self._read_segment():
            pass
        candidates = (body_end + offset for offset in _BODY_END_OFFSETS)
        end_offset = next((end for end in candidates if end in self._end_offsets), None)
        pieces: list[bytes] = []
        while end_offset in self._end_offsets and (segment := self.pop_next()):
            pieces += segment.separator, segment.data
        return b"".join(pieces)

    def _read_segment(self) -> bool:
        if segment := next(self._segments, None):
            self._buffer.append(segment)
            self._end_offsets.add(segment.end_offset)
        return segment is not None


def _split_segments(blocks: Iterable[bytes]) -> Iterator[_Segment]:
    """An oversized segment keeps one byte more than the limit, which marks it as truncated."""
    partial_data = bytearray()  # of a segment that started in an earlier block
    tail = b""  # held back, as it may be the start of a separator
    separator, offset = b"", 0
    for block in blocks:
        *pieces, remainder = _SEPARATOR.split(tail + block)
        for data, next_separator in zip(pieces[::2], pieces[1::2], strict=True):
            offset += len(data)
            if partial_data:
                data = bytes(partial_data + data)[: MAX_MESSAGE_BYTES + 1]
                partial_data.clear()
            yield _Segment(separator, data, offset)
            separator = next_separator
            offset += len(separator)
        tail = remainder[-_MAX_SEPARATOR_BYTES:]
        offset += len(remainder) - len(tail)
        if len(partial_data) <= MAX_MESSAGE_BYTES:
            partial_data += remainder[:-_MAX_SEPARATOR_BYTES]
    yield _Segment(
        separator, bytes(partial_data + tail)[: MAX_MESSAGE_BYTES + 1], offset + len(tail)
    )
