"""Parse a spamd request: a command line, headers, an empty line and a message."""

import os
import re
import zlib
from dataclasses import dataclass, field

from spamnb.delivery.spamd.settings import MAX_MESSAGE_BYTES
from spamnb.errors import InputError

MAX_HEADER_BYTES = 8 * 1024

_COMMAND = re.compile(
    rb"(CHECK|SYMBOLS|REPORT|REPORT_IFSPAM|PROCESS|HEADERS|TELL|PING|SKIP) SPAMC/(\d\.\d)\r?\n"
)
_EMPTY_LINE = re.compile(rb"\n\r?\n")
# The protocol requires a server to ignore any other header.
_KNOWN_HEADERS = {"content-length", "compress", "user", "message-class", "set", "remove"}


class RequestError(InputError):
    """A request that gets an error response. `status` is a code from sysexits.h.

    `reason` is sent to the client and logged, so it never quotes the request.
    """

    def __init__(self, reason: str, status: int = os.EX_PROTOCOL) -> None:
        super().__init__(reason)
        self.status = status


@dataclass(frozen=True)
class Request:
    command: str
    version: float
    headers: dict[str, str] = field(default_factory=dict)  # lower case, except the user's name
    message: bytes = b""


def parse_request(
    data: bytes | bytearray, at_eof: bool = True, max_bytes: int = MAX_MESSAGE_BYTES
) -> Request | None:
    """Return the request in `data`, or None if it is incomplete. Raise only RequestError.

    `at_eof` means that the client has finished sending, so the result is never None.

    >>> parse_request(b"CHECK SPAMC/1.5\\r\\nContent-length: 2\\r\\n\\r\\nhi").message
    b'hi'
    >>> parse_request(b"CHECK SPAMC/1.5\\r\\nContent-length: 2\\r\\n\\r\\nh", at_eof=False) is None
    True
    """
    prefix = bytes(data[:MAX_HEADER_BYTES])
    command_line = _COMMAND.match(prefix)
    if command_line is None and b"\n" in prefix:
        raise RequestError("the first line is not a spamd command")
    if command_line and command_line[1] in (b"PING", b"SKIP"):
        return Request(command_line[1].decode(), float(command_line[2]))
    empty_line = _EMPTY_LINE.search(prefix)
    if command_line is None or empty_line is None:
        if len(prefix) == MAX_HEADER_BYTES:
            raise RequestError(f"the request's headers are over {MAX_HEADER_BYTES} bytes")
        if at_eof:
            raise RequestError("the request ends inside its headers")
        return None
    headers = _parse_headers(prefix[command_line.end() : empty_line.start()])
    message = _extract_body(
        data, empty_line.end(), headers.get("content-length"), at_eof, max_bytes
    )
    if message is None:
        return None
    if "compress" in headers:
        message = _decompress_body(message, headers["compress"], max_bytes)
    return Request(command_line[1].decode(), float(command_line[2]), headers, message)


def _parse_headers(block: bytes) -> dict[str, str]:
    headers: dict[str, str] = {}
    for line in block.splitlines():
        name, colon, value = line.decode(errors="backslashreplace").partition(":")
        name, value = name.strip().lower(), value.strip()
        if not colon:
            raise RequestError("a request header is malformed")
        if name in headers:
            raise RequestError(f"the request header {name} is repeated")
        if name in _KNOWN_HEADERS:
            headers[name] = value if name == "user" else value.lower()
    return headers


def _extract_body(
    data: bytes | bytearray, offset: int, content_length: str | None, at_eof: bool, max_bytes: int
) -> bytes | None:
    if content_length is not None and not re.fullmatch("[0-9]{1,18}", content_length):
        raise RequestError("Content-length is not a number of bytes")
    received_length = len(data) - offset
    length = received_length if content_length is None else int(content_length)
    _validate_length(length, max_bytes)
    if not at_eof and (content_length is None or received_length < length):
        return None
    # An extra line ending is harmless. Any other excess would be missing from the returned mail.
    if received_length < length or data[offset + length :].strip(b"\r\n"):
        raise RequestError(f"Content-length is {length}, but {received_length} bytes were received")
    return bytes(memoryview(data)[offset : offset + length])


def _decompress_body(body: bytes, method: str, max_bytes: int) -> bytes:
    if method != "zlib":
        raise RequestError("the only compression method is zlib")
    decompressor = zlib.decompressobj()
    try:
        message = decompressor.decompress(body, max_bytes + 1)
    except zlib.error:
        raise RequestError("the zlib body is damaged", os.EX_DATAERR) from None
    _validate_length(len(message), max_bytes)
    if not decompressor.eof or decompressor.unused_data:
        raise RequestError("the body is not one whole zlib stream", os.EX_DATAERR)
    return message


def _validate_length(length: int, max_bytes: int) -> None:
    if length > max_bytes:
        raise RequestError(f"the message is over the limit of {max_bytes} bytes", os.EX_DATAERR)
