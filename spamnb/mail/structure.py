"""The MIME structure of a raw message, which its digest and its text are both computed from."""

from spamnb.mail.content import Content
from spamnb.mail.envelope import strip_envelope
from spamnb.mail.headers import split_message
from spamnb.mail.mime import Part
from spamnb.mail.plain_text import PlainText

# The message without its envelope, its top-level part, and its leaf parts.
type Structure = tuple[bytes, Part, Content]


class ParsedMessage(bytes):
    """A raw message that keeps its structure, so that it is parsed only once."""

    structure: Structure


def parse_structure(raw: bytes) -> Structure:
    if isinstance(raw, ParsedMessage):
        return raw.structure
    data = strip_envelope(raw)
    root = Part(*split_message(data))
    return data, root, Content(root)


def attach_structure(raw: bytes) -> bytes:
    """Return `raw` in a form that is cheaper to pass to several readers."""
    if isinstance(raw, PlainText):
        return raw
    parsed = ParsedMessage(raw)
    parsed.structure = parse_structure(raw)
    return parsed
