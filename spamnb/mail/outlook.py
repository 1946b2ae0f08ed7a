"""Convert an Outlook .msg file (MS-OXMSG) to a MIME message."""

import base64
import io
import re
import struct
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from urllib.parse import quote

import olefile
lazy import compressed_rtf

from spamnb import charsets
from spamnb.mail.limits import MAX_FORWARD_DEPTH, MAX_OUTLOOK_FILE_BYTES

# Property identifiers, from MS-OXPROPS.
_SUBJECT = 0x0037
_SUBMIT_TIME = 0x0039
_TRANSPORT_HEADERS = 0x007D
_SENDER_NAME = 0x0C1A
_SENDER_ADDRESS = 0x0C1F
_BODY = 0x1000
_COMPRESSED_RTF = 0x1009
_HTML = 0x1013
_MESSAGE_ID = 0x1035
_RECIPIENT_ADDRESS = 0x3003
_ATTACHMENT_DATA = 0x3701
_ATTACHMENT_SHORT_NAME = 0x3704
_ATTACHMENT_NAME = 0x3707
_ATTACHMENT_TYPE = 0x370E
_RECIPIENT_SMTP_ADDRESS = 0x39FE
_INTERNET_CODE_PAGE = 0x3FDE
_SENDER_SMTP_ADDRESS = 0x5D01
# Property types.
_OBJECT, _STRING8, _UNICODE, _BINARY = 0x000D, 0x001E, 0x001F, 0x0102

_CHARSETS_BY_CODE_PAGE = {
    **{code_page: f"windows-{code_page}" for code_page in (874, *range(1250, 1259))},
    **{28590 + number: f"iso-8859-{number}" for number in range(1, 16)},
    **{932: "shift_jis", 936: "gbk", 949: "euc-kr", 950: "big5", 20866: "koi8-r"},
    **{50220: "iso-2022-jp", 54936: "gb18030", 65001: "utf-8"},
}
_FILETIME_EPOCH = datetime(1601, 1, 1, tzinfo=UTC)
# olefile and compressed_rtf are pure Python; these keep a conversion under about a second.
_MAX_STREAM_COUNT = 5_000
_MAX_COMPRESSED_RTF_BYTES = 2**19
_STREAM_PREFIX = "__substg1.0_"
# The original MIME structure is gone, so the fields that described it must go too.
_CONTENT_FIELD = re.compile(r"(?im)^(?:content-[\w-]+|mime-version):.*\n(?:[ \t].*\n)*")


class OutlookError(Exception):
    """A .msg file is corrupt, or exceeds a limit."""


def is_outlook_message(data: bytes) -> bool:
    """Return whether the compound file `data` is a message, and not, say, a Word document."""
    return _STREAM_PREFIX.encode("utf-16-le") in data


def convert_outlook_message(data: bytes) -> bytes:
    """Return the compound file `data` as a MIME message, or raise OutlookError."""
    if len(data) > MAX_OUTLOOK_FILE_BYTES:
        raise OutlookError(f"it is an Outlook message of over {MAX_OUTLOOK_FILE_BYTES >> 20} MiB")
    if data.count(_STREAM_PREFIX.encode("utf-16-le")) > _MAX_STREAM_COUNT:
        raise OutlookError(f"it is an Outlook message with over {_MAX_STREAM_COUNT:,} properties")
    try:
        _validate_header(data)
        with olefile.OleFileIO(io.BytesIO(data)) as file:
            sizes = [entry.size for entry in file.direntries if entry]
            if sum(sizes) > 2 * len(data):  # The root's stream contains the small ones.
                raise ValueError("the streams are larger than the file")
            return _convert_message(_Storage(file, file.root, []), depth=0)
    except OutlookError:
        raise
    except Exception as error:  # Both libraries raise many types, down to plain Exception.
        raise OutlookError("its Outlook data is corrupt") from error


def _validate_header(data: bytes) -> None:
    """olefile trusts these sector counts, and would follow a cyclic chain for that long."""
    for offset in (44, 64, 72):
        if 512 * struct.unpack_from("<I", data, offset)[0] > len(data):
            raise ValueError("a sector count exceeds the file's size")


class _Storage:
    """The properties of one message, attachment or recipient."""

    def __init__(
        self, file: olefile.OleFileIO, entry: olefile.olefile.OleDirectoryEntry, path: list[str]
    ) -> None:
        self._file, self._path = file, path
        self._children = {child.name: child for child in entry.kids}

    def read_stream(self, name: str) -> bytes:
        if name not in self._children:
            return b""
        with self._file.openstream([*self._path, name]) as stream:
            return bytes(stream.read())

    def read_bytes(self, identifier: int, property_type: int = _BINARY) -> bytes:
        return self.read_stream(_format_stream_name(identifier, property_type))

    def read_text(self, identifier: int) -> str:
        text = self.read_bytes(identifier, _UNICODE).decode("utf-16-le", "replace")
        return (text or charsets.decode_bytes(self.read_bytes(identifier, _STRING8))).rstrip("\0")

    def read_integers(self, header_size: int) -> dict[int, int]:
        """Return the values of the fixed-size properties, by identifier."""
        table = self.read_stream("__properties_version1.0")[header_size:]
        return dict(struct.iter_unpack("<2xH4xQ", table[: len(table) // 16 * 16]))

    def find_storages(self, prefix: str) -> list[_Storage]:
        return [
            _Storage(self._file, child, [*self._path, name])
            for name, child in sorted(self._children.items())
            if name.startswith(prefix)
        ]


def _format_stream_name(identifier: int, property_type: int) -> str:
    return f"{_STREAM_PREFIX}{identifier:04X}{property_type:04X}"


def _convert_message(message: _Storage, depth: int) -> bytes:
    integers = message.read_integers(header_size=24 if depth else 32)
    parts = _convert_bodies(message, integers.get(_INTERNET_CODE_PAGE, 0) & 0xFFFFFFFF)
    if len(parts) > 1:
        parts = [_format_multipart("alternative", parts, depth)]
    parts += [
        _convert_attachment(attachment, depth)
        for attachment in message.find_storages("__attach_version1.0_")
    ]
    content = parts[0] if len(parts) == 1 else _format_multipart("mixed", parts, depth)
    headers = _format_headers(message, integers.get(_SUBMIT_TIME))
    return headers.encode() + b"MIME-Version: 1.0\n" + content


def _format_headers(message: _Storage, submit_time: int | None) -> str:
    """Return the fields as they were received. Mail that was never received has only properties."""
    lines = re.split(r"\r\n?|\n", message.read_text(_TRANSPORT_HEADERS).strip())
    header_block = "\n".join([*lines, ""]).partition("\n\n")[0].rstrip("\n") + "\n"
    first_field = re.search(r"(?m)^[\w-]+:", header_block)  # Exchange writes a title above them.
    headers = _CONTENT_FIELD.sub("", header_block[first_field.start() :]) if first_field else ""

    address = message.read_text(_SENDER_SMTP_ADDRESS) or message.read_text(_SENDER_ADDRESS)
    sender_name = message.read_text(_SENDER_NAME).replace('"', "")
    recipients = [
        recipient.read_text(_RECIPIENT_SMTP_ADDRESS) or recipient.read_text(_RECIPIENT_ADDRESS)
        for recipient in message.find_storages("__recip_version1.0_")
    ]
    date = _FILETIME_EPOCH + timedelta(microseconds=submit_time // 10) if submit_time else None
    fields = {
        "From": f'"{sender_name}" <{address}>' if address else sender_name,
        "To": ", ".join(recipients),
        "Subject": message.read_text(_SUBJECT),
        "Date": format_datetime(date) if date else "",
        "Message-ID": message.read_text(_MESSAGE_ID),
    }
    for name, value in fields.items():
        if value and not re.search(f"(?im)^{name}:", headers):
            headers += f"{name}: {' '.join(value.split())}\n"
    return headers


def _convert_bodies(message: _Storage, code_page: int) -> list[bytes]:
    parts = []
    if text := message.read_text(_BODY):
        parts.append(_format_part("text/plain; charset=utf-8", text.encode()))
    html_bytes = message.read_bytes(_HTML)
    html = charsets.decode_bytes(html_bytes, _CHARSETS_BY_CODE_PAGE.get(code_page))
    if html := html or message.read_text(_HTML):
        parts.append(_format_part("text/html; charset=utf-8", html.encode()))
    if not parts and (rtf := message.read_bytes(_COMPRESSED_RTF)):
        if len(rtf) > _MAX_COMPRESSED_RTF_BYTES:
            raise OutlookError(f"its only body is RTF of over {_MAX_COMPRESSED_RTF_BYTES:,} bytes")
        parts.append(_format_part("text/rtf", compressed_rtf.decompress(rtf)))
    return parts or [_format_part("text/plain", b"")]


def _convert_attachment(attachment: _Storage, depth: int) -> bytes:
    embedded = attachment.find_storages(_format_stream_name(_ATTACHMENT_DATA, _OBJECT))
    if embedded and depth < MAX_FORWARD_DEPTH:
        return b"Content-Type: message/rfc822\n\n" + _convert_message(embedded[0], depth + 1)
    name = attachment.read_text(_ATTACHMENT_NAME) or attachment.read_text(_ATTACHMENT_SHORT_NAME)
    match = re.match(r"[\w.+-]+/[\w.+-]+", attachment.read_text(_ATTACHMENT_TYPE))
    content_type = match[0] if match else "application/octet-stream"
    disposition = f"Content-Disposition: attachment; filename*=utf-8''{quote(name)}\n"
    return disposition.encode() + _format_part(
        content_type, attachment.read_bytes(_ATTACHMENT_DATA)
    )


def _format_part(content_type: str, content: bytes) -> bytes:
    headers = f"Content-Type: {content_type}\nContent-Transfer-Encoding: base64\n\n"
    return headers.encode() + base64.encodebytes(content)


def _format_multipart(subtype: str, parts: list[bytes], depth: int) -> bytes:
    boundary = f"outlook-{depth}-{subtype}".encode()  # Base64 has no hyphen, so it is unique.
    header = b'Content-Type: multipart/%b; boundary="%b"\n' % (subtype.encode(), boundary)
    body = b"".join(b"\n--%b\n%b" % (boundary, part) for part in parts)
    return header + body + b"\n--%b--\n" % boundary
