"""Stream the messages of a SOURCE: a file, an mbox, an archive, a directory, or standard input."""

import os
import re
import sys
from collections.abc import Iterator
from itertools import islice

from spamnb.errors import InputError
from spamnb.mail.files import (
    EmptyFileError,
    NotMailError,
    StoredMessage,
    convert_message,
    get_read_limit,
    read_messages,
)
from spamnb.mail.folders import ErrorHandler, find_mail_files


def read_source(source: str, on_error: ErrorHandler) -> Iterator[tuple[str, bytes]]:
    """Yield the name and bytes of each message. Errors go to `on_error`, and reading continues."""
    has_output = False

    def report_error(error: InputError) -> None:
        nonlocal has_output
        if not is_stray_file(error, source):
            has_output = True
            on_error(error)

    for path, _ in find_mail_files(source, report_error):
        read = _read_named_messages if path == source else read_messages
        for message in read(path, report_error):
            has_output = True
            yield message.name, message.raw
    if not has_output:
        on_error(InputError(f"no mail in {source}"))


def read_file(path: str) -> Iterator[tuple[str, bytes]]:
    """Yield the name and bytes of each message in a file, then raise its first InputError."""
    errors: list[InputError] = []
    for message in read_messages(path, errors.append):
        yield message.name, message.raw
    for error in errors:
        if not is_stray_file(error, path):
            raise error


def is_stray_file(error: InputError, source: str) -> bool:
    """Return whether `error` is about a file that is not mail, such as an image, in `source`."""
    return isinstance(error, NotMailError) and error.path != source


def _read_named_messages(name: str, on_error: ErrorHandler) -> Iterator[StoredMessage]:
    """Like `read_messages`, but `name` may be "-", or one message's name such as `Inbox:3`."""
    if name == "-":
        return _read_standard_input(on_error)
    if not os.path.lexists(name):
        for separator in re.finditer("[:/]", name):
            if os.path.isfile(path := name[: separator.start()]):
                messages = read_messages(path, on_error)
                return islice((message for message in messages if message.name == name), 1)
    return read_messages(name, on_error)


def _read_standard_input(on_error: ErrorHandler) -> Iterator[StoredMessage]:
    data = sys.stdin.buffer.read(8) if sys.stdin else b""
    if data:
        data += sys.stdin.buffer.read(get_read_limit(data) - len(data))
    try:
        if not data.strip():
            raise EmptyFileError("-", "it is empty")
        yield StoredMessage("-", convert_message("standard input", data))
    except InputError as error:
        on_error(error)
