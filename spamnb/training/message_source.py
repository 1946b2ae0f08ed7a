"""`MessageSource`: a file of labelled messages, or one message that has no file of its own."""

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from spamnb.errors import InputError
from spamnb.mail.files import NotMailError, StoredMessage, read_messages
from spamnb.mail.folders import ErrorHandler, MailFolder
lazy from spamnb.mail.wrappers import extract_attached_messages

STANDARD_INPUT = "-"  # the root of every message that is not in a regular file


class LabelledMessage(NamedTuple):
    name: str
    raw: bytes
    label: str
    is_correction: bool = False  # The user named this message singly.


class MessageSource(NamedTuple):
    root: str  # the real path of the source that the user named
    # For an archive or a Gmail mbox, a label for each folder in it that is to be read.
    label: str | Mapping[MailFolder, str]
    name: str  # the file's path, unless there is `data`
    data: bytes | None = None
    is_named: bool = False  # It is itself what follows --ham or --spam.

    def read(self, on_error: ErrorHandler, is_attached: bool = False) -> Iterator[LabelledMessage]:
        """Yield the messages or, with `is_attached`, those that are attached to them.

        `on_error` also receives a NotMailError for each stray file; see `is_error`.
        """
        for name, raw, folder in self._read_stored(on_error):
            label = self.label if isinstance(self.label, str) else self.label.get(folder)
            if label is None:
                continue
            is_correction = self.is_named and name == self.name
            if not is_attached:
                yield LabelledMessage(name, raw, label, is_correction)
            elif attached_messages := extract_attached_messages(raw):
                for attached in attached_messages:
                    yield LabelledMessage(name, attached, label, is_correction)
            else:
                on_error(NotMailError(name, "it has no attached message"))

    def is_error(self, error: InputError) -> bool:
        """Return False if `error` only reports a stray file, such as an image in a directory."""
        if not isinstance(error, NotMailError):
            return True
        return self.root == STANDARD_INPUT or os.path.realpath(error.path) == self.root

    def _read_stored(self, on_error: ErrorHandler) -> Iterator[StoredMessage]:
        if self.data is None:
            return read_messages(self.name, on_error, skip_damaged=True)
        return iter([StoredMessage(self.name, self.data)])
