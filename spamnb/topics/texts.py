"""The inputs of a topic model: strings, raw messages, and paths of message files."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from spamnb.errors import InputError
from spamnb.mail.headers import decode_header
from spamnb.mail.message import read_message
from spamnb.mail.plain_text import PlainText
from spamnb.parallel import MAX_BATCH_ROWS, iterate_batches
lazy from spamnb.mail.sources import read_file

type Text = str | bytes | os.PathLike[str]

# Routing fields say nothing about a topic, and Newsgroups would leak the label.
_TOPIC_HEADERS = (b"from", b"organization", b"keywords", b"summary")
_SUBJECT = re.compile(r"\ufeff?(?:(?:[\w-]+:|[ \t]|From ).*\n){0,200}?(?i:subject):(.*)")


def load_text(text: Text) -> bytes:
    """Return a string as `PlainText`, and a path as the one message in its file."""
    if isinstance(text, str):
        return PlainText.from_text(text)
    if isinstance(text, bytes):
        return text
    messages = list(islice(read_file(os.fspath(text)), 2))
    if len(messages) != 1:
        raise InputError(f"{text} does not hold exactly one message: pass each one's bytes")
    return messages[0][1]


def read_text(text: Text) -> tuple[str, bool]:
    """Return `text` as one string, and whether it was truncated. A mail's subject comes first."""
    if isinstance(text, str):
        return text, False
    if isinstance(text, PlainText):
        return text.decode(errors="replace"), False
    message = read_message(load_text(text))
    subject = f"Subject: {message.subject}" if message.subject else ""
    fields = [decode_header(message.headers.get(name, b"")) for name in _TOPIC_HEADERS]
    return "\n".join([subject, *fields, message.text]), message.truncated


def read_batches(texts: Iterable[Text], class_count: int = 0) -> Iterator[list[str]]:
    """Yield the texts as strings, in order, in batches of bounded size."""
    # Features are larger than their text, and scoring needs a table of features by classes.
    expansion = max(2, 1 + class_count // 8)
    strings = (read_text(text)[0] for text in texts)
    return iterate_batches(
        strings, MAX_BATCH_ROWS, lambda string: expansion * _estimate_size(string)
    )


def _estimate_size(text: str) -> int:
    """A Chinese character gives several features, where a Latin letter gives a fraction of one."""
    return len(text) if text.isascii() else 2 * len(text.encode(errors="replace")) - len(text)


def get_subject(text: str) -> str:
    """Return the subject of a text that begins with mail or news headers.

    >>> get_subject("From: ann\\nSubject: Orbits\\n\\nHello"), get_subject("Hi\\nSubject: no")
    ('Orbits', '')
    """
    match = _SUBJECT.match(text)
    return match[1].strip() if match else ""
