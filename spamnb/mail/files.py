"""Detect the format of one file, and read the messages in it."""

import codecs
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from spamnb.errors import InputError
from spamnb.mail import limits
from spamnb.mail.compression import (
    BLOCK_BYTES,
    DecompressionError,
    ExpansionBudget,
    decompress_blocks,
    detect_compression,
)
from spamnb.mail.envelope import UTF16_BOMS, strip_envelope
from spamnb.mail.folders import (
    TOP_FOLDER,
    ErrorHandler,
    MailFolder,
    UnreadableError,
    may_hold_folder,
    split_folder_name,
)
from spamnb.mail.headers import split_message
from spamnb.mail.maildir import find_renamed_message, is_maildir_message
from spamnb.mail.mbox import is_mbox, split_mbox
lazy from spamnb.mail import archives, outlook
lazy from spamnb.mail.gmail import get_gmail_folder_names

_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_SNIFF_BYTES = 512
_OLE_MAGIC = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_ZIP_MAGIC = b"PK\x03\x04"
_TAR_MAGIC = (b"ustar\0", b"ustar  \0")
_TAR_MAGIC_OFFSET = 257
_GMAIL_FIRST_FIELD = re.compile(rb"[^\r\n]*+[\r\n]+X-(?:GM-THRID|Gmail-Labels):")
_OTHER_FORMATS = (b"%PDF-", b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"// <!-- <mdb")
_UNSUPPORTED_FORMATS = {
    b"!BDN": "it is an Outlook data file; convert it first, for example with readpst",
    b"7z\xbc\xaf\x27\x1c": "it is a 7z archive; extract it first",
    b"Rar!\x1a\x07": "it is a RAR archive; extract it first",
}
_TEXT_BYTES = bytes(range(32, 256)) + b"\t\n\f\r\x0e\x0f\x1b"
_EMLX_FLAGS = rb"<key>flags</key>\s*<integer>(\d{1,20})<"
_EMLX_DELETED_FLAG = 2


class NotMailError(InputError):
    """The file at `path` holds no mail. That is an error only if the user named that file."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        location = "on standard input" if self.path == "-" else f"in {self.path}"
        return f"no mail {location}: {self.reason}"


class EmptyFileError(NotMailError):
    """A file is empty, as the mbox of an empty folder is."""


class VanishedFileError(NotMailError):
    """A Maildir message left its folder after the folder was listed."""


class FileFormat(Enum):
    MESSAGE = auto()
    MBOX = auto()
    GMAIL_MBOX = auto()
    ZIP = auto()
    TAR = auto()

    @property
    def has_folders(self) -> bool:
        """Whether the messages of such a file are in several folders."""
        return self not in (FileFormat.MESSAGE, FileFormat.MBOX)


class StoredMessage(NamedTuple):
    name: str  # FILE, FILE:N in an mbox of several, or ARCHIVE/MEMBER
    raw: bytes
    folder: MailFolder = TOP_FOLDER  # within the file: from an archive's paths or Gmail's labels


def read_messages(
    path: str, on_error: ErrorHandler, skip_damaged: bool = False
) -> Iterator[StoredMessage]:
    """Yield the messages of the file at `path`. Errors go to `on_error`, and reading continues.

    With `skip_damaged`, a one-message file that decompresses only in part yields nothing.
    """
    try:
        descriptor = _open_file(path)
        try:
            stream = _DecodedStream(_iterate_blocks(descriptor), ExpansionBudget(0))
            if stream.format in (FileFormat.ZIP, FileFormat.TAR):
                yield from _read_archive(path, stream, on_error)
            else:
                yield from _read_stream(path, stream, skip_damaged)
        finally:
            os.close(descriptor)
    except InputError as error:
        on_error(error)
    except OSError as error:
        on_error(UnreadableError.from_os_error(path, error))


def detect_file_format(path: str) -> FileFormat:
    """Return the format of the file at `path`. An error is left for `read_messages` to report."""
    try:
        with _open_stream(path) as stream:
            return stream.format
    except OSError, InputError:
        return FileFormat.MESSAGE


def convert_message(name: str, data: bytes) -> bytes:
    """Return the MIME form of `data`, which differs from `data` only for an Outlook message."""
    if not (data.startswith(_OLE_MAGIC) and outlook.is_outlook_message(data)):
        return data
    try:
        return outlook.convert_outlook_message(data)
    except outlook.OutlookError as error:
        raise UnreadableError(f"cannot read {name}: {error}") from error


def _read_blocks(blocks: Iterator[bytes], size: int) -> bytes:
    """Return whole blocks, until there are `size` bytes or no more."""
    pieces = []
    while size > 0 and (block := next(blocks, None)) is not None:
        pieces.append(block)
        size -= len(block)
    return b"".join(pieces)


def get_read_limit(head: bytes) -> int:
    """Return how much to read of a one-message file. The extra byte marks it as truncated."""
    is_ole = head.startswith(_OLE_MAGIC)
    return 1 + (limits.MAX_OUTLOOK_FILE_BYTES if is_ole else limits.MAX_MESSAGE_BYTES)


class _DecodedStream:
    """A file's content after decompression and conversion from UTF-16.

    A decompression fault ends `blocks` and is added to `faults`; what precedes it is read.
    """

    def __init__(
        self, blocks: Iterator[bytes], budget: ExpansionBudget, is_member: bool = False
    ) -> None:
        self.faults: list[str] = []
        self.blocks = _stop_at_fault(blocks, self.faults) if is_member else blocks
        self.head = _read_blocks(self.blocks, BLOCK_BYTES)
        self.compression = detect_compression(self.head)
        if self.compression:
            blocks = self.iterate_all_blocks()
            blocks = blocks if is_member else budget.credit_input(blocks)
            blocks = budget.limit_output(decompress_blocks(blocks, self.compression))
            self.blocks = _stop_at_fault(blocks, self.faults)
            self.head = _read_blocks(self.blocks, BLOCK_BYTES)
        if self.head.startswith(UTF16_BOMS):
            texts = codecs.iterdecode(self.iterate_all_blocks(), "utf-16", "replace")
            self.blocks = (text.encode() for text in texts)
            self.head = _read_blocks(self.blocks, BLOCK_BYTES)
        self.format = self._detect_format()

    def iterate_all_blocks(self) -> Iterator[bytes]:
        return chain([self.head], self.blocks)

    def _detect_format(self) -> FileFormat:
        if self.head.startswith(_ZIP_MAGIC):
            return FileFormat.ZIP
        if self.head.startswith(_TAR_MAGIC, _TAR_MAGIC_OFFSET):
            return FileFormat.TAR
        if not is_mbox(mbox_head := self.head.removeprefix(codecs.BOM_UTF8).lstrip()):
            return FileFormat.MESSAGE
        self.head = mbox_head
        return FileFormat.GMAIL_MBOX if _GMAIL_FIRST_FIELD.match(mbox_head) else FileFormat.MBOX


def _stop_at_fault(blocks: Iterator[bytes], faults: list[str]) -> Iterator[bytes]:
    try:
        yield from blocks
    except DecompressionError as error:
        faults.append(str(error))


def _open_file(path: str) -> int:
    try:
        return os.open(path, _OPEN_FLAGS)
    except ValueError as error:  # a NUL in the path
        raise UnreadableError.from_os_error(path, error) from error
    except FileNotFoundError as error:
        if not is_maildir_message(path) or os.path.islink(path):
            raise
        if renamed_path := find_renamed_message(path):
            return _open_file(renamed_path)
        raise VanishedFileError(path, error.strerror or "") from error


@contextmanager
def _open_stream(path: str) -> Iterator[_DecodedStream]:
    descriptor = _open_file(path)
    try:
        yield _DecodedStream(_iterate_blocks(descriptor), ExpansionBudget(0))
    finally:
        os.close(descriptor)


def _iterate_blocks(descriptor: int) -> Iterator[bytes]:
    return iter(partial(os.read, descriptor, BLOCK_BYTES), b"")


def _read_stream(name: str, stream: _DecodedStream, skip_damaged: bool) -> Iterator[StoredMessage]:
    """Yield the messages of a file or member that is not an archive."""
    if stream.format is not FileFormat.MESSAGE:
        yield from _read_mbox(name, stream)
    elif stream.head or not stream.faults:
        data = stream.head
        if len(data) >= BLOCK_BYTES:
            data += _read_blocks(stream.blocks, get_read_limit(data) - len(data))
        if not (skip_damaged and stream.faults):
            raw = convert_message(name, data)[: limits.MAX_MESSAGE_BYTES + 1]
            _validate_message(name, raw)
            if not (name.endswith(".emlx") and _is_deleted_emlx(raw)):
                yield StoredMessage(name, raw)
    if stream.faults:
        raise UnreadableError(f"cannot read all of {name}: {stream.faults[0]}")


def _read_mbox(name: str, stream: _DecodedStream) -> Iterator[StoredMessage]:
    blocks = stream.iterate_all_blocks()
    first_bytes = stream.head[:_SNIFF_BYTES]
    if b"\n" not in first_bytes and b"\r" in first_bytes:  # classic Mac OS line ends
        blocks = (block.replace(b"\r", b"\n") for block in blocks)
    raws = split_mbox(blocks)
    first_two = list(islice(raws, 2))
    for number, raw in enumerate(chain(first_two, raws), 1):
        folder = TOP_FOLDER
        if stream.format is FileFormat.GMAIL_MBOX:
            folder = MailFolder(get_gmail_folder_names(raw) or (), account_depth=0)
        yield StoredMessage(f"{name}:{number}" if len(first_two) > 1 else name, raw, folder)


def _read_archive(
    path: str, stream: _DecodedStream, on_error: ErrorHandler
) -> Iterator[StoredMessage]:
    if not os.path.isfile(path) or (stream.format is FileFormat.ZIP and stream.compression):
        raise UnreadableError(f"cannot read {path}: an archive must be a regular file of its own")
    budget = ExpansionBudget(os.path.getsize(path))
    if stream.format is FileFormat.ZIP:
        members = archives.iterate_zip_members(path, budget)
    else:
        members = archives.iterate_tar_members(stream.iterate_all_blocks(), _reread_blocks(path))
    try:
        for member in members:
            try:
                yield from _read_member(f"{path}/{member.path}", member, budget)
            except InputError as error:
                on_error(error)
            if budget.is_exhausted:
                return
    except archives.OfficeDocumentError:
        raise NotMailError(path, "it is neither a message nor plain text") from None
    except DecompressionError as error:
        reason = stream.faults[0] if stream.faults else error
        raise UnreadableError(f"cannot read all of {path}: {reason}") from error


def _reread_blocks(path: str) -> Iterator[bytes]:
    with _open_stream(path) as stream:
        yield from stream.iterate_all_blocks()


def _read_member(
    name: str, member: archives.ArchiveMember, budget: ExpansionBudget
) -> Iterator[StoredMessage]:
    stream = _DecodedStream(member.blocks, budget, is_member=True)
    if stream.format in (FileFormat.ZIP, FileFormat.TAR):
        raise NotMailError(name, "it is an archive within an archive; extract the outer one")
    folder = member.folder
    if stream.format is FileFormat.MBOX and may_hold_folder(member.path, folder):
        folder = folder.join_names(*split_folder_name(os.path.basename(member.path)))
    for message in _read_stream(name, stream, skip_damaged=True):
        yield message._replace(folder=folder.join(message.folder))


def _validate_message(name: str, raw: bytes) -> None:
    """Raise an InputError if `raw` is neither a message nor plain text."""
    first_bytes = raw[:_SNIFF_BYTES]
    control_count = len(first_bytes.translate(None, _TEXT_BYTES))
    is_binary = control_count > 2 + len(first_bytes) // 20
    if not raw.removeprefix(codecs.BOM_UTF8) or raw.isspace():
        error: NotMailError = EmptyFileError(name, "it is empty")
    elif (is_binary or raw.startswith(_OTHER_FORMATS)) and not _has_headers(raw):
        for magic, reason in _UNSUPPORTED_FORMATS.items():
            if raw.startswith(magic):
                raise UnreadableError(f"cannot read {name}: {reason}")
        error = NotMailError(name, "it is neither a message nor plain text")
    else:
        return
    # Every file in a Maildir is a message, so there this is damage, not a stray file.
    if is_maildir_message(name) and name.rpartition("/")[2][:1].isdigit():
        raise UnreadableError(f"cannot read {name}: {error.reason}")
    raise error


def _has_headers(raw: bytes) -> bool:
    return bool(split_message(strip_envelope(raw))[0])


def _is_deleted_emlx(raw: bytes) -> bool:
    flags = re.search(_EMLX_FLAGS, raw[raw.rfind(b"<plist") :])
    return bool(flags and int(flags[1]) & _EMLX_DELETED_FLAG)
