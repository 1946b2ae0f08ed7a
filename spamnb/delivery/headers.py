"""Add and remove verdict headers, leaving every other byte of a message unchanged."""

import re

_EMPTY_LINE = re.compile(rb"^\r?\n", re.MULTILINE)
# A lone CR also ends a field: otherwise one field would match all of a file with no LF.
_FIELDS_TEMPLATE = (
    rb"(?mi)^(?:%s[ \t]*+:(?:[^\r\n]*+(?:\r*+\n|\r|\Z)(?=[ \t]))*+[^\r\n]*+(?:\r*+\n|\r|\Z))++"
)
_VERDICT_FIELDS = re.compile(_FIELDS_TEMPLATE % rb"x-spam(?:-status|-flag|-level|-score|nb)")
_TRIAL_FIELDS = re.compile(_FIELDS_TEMPLATE % rb"x-spamnb")
# The envelope line stays first, and an indented line after an added header would continue it.
_PREAMBLE = re.compile(rb"(?:From .*\n)?(?:[ \t].*\n)*+")


def get_header_block(raw: bytes) -> bytes:
    """Return `raw` up to and including its first empty line."""
    empty_line = _EMPTY_LINE.search(raw)
    return raw[: empty_line.end()] if empty_line else raw


def find_header_field(raw: bytes, name: bytes) -> bytes:
    """Return the first field `name` of `raw`, with its name and without white space, or b"".

    >>> find_header_field(b"To: bob\\nMessage-Id:\\n <1@example.com>\\n\\nHi", b"message-id")
    b'Message-Id:<1@example.com>'
    """
    field = re.search(rb"(?mi)^%s:.*(?:\n[ \t].*)*+" % name, get_header_block(raw))
    return b"".join(field[0].split()) if field else b""


def remove_verdict_headers(raw: bytes, is_trial: bool = False) -> bytes:
    """Return `raw` without the verdict headers that it arrived with, which a sender can forge.

    If `is_trial`, remove only X-Spamnb, because the other headers belong to another filter.

    >>> remove_verdict_headers(b"x-spam-flag:\\n NO\\nTo: bob\\n\\nX-Spam-Flag: in the body\\n")
    b'To: bob\\n\\nX-Spam-Flag: in the body\\n'
    """
    block = get_header_block(raw)
    cleaned_block, match_count = (_TRIAL_FIELDS if is_trial else _VERDICT_FIELDS).subn(b"", block)
    return cleaned_block + raw[len(block) :] if match_count else raw


def add_headers(raw: bytes, headers: list[str]) -> bytes:
    """Return `raw` with `headers` before its first header, using the message's line ending.

    >>> add_headers(b"From bob\\nTo: ann\\r\\n\\r\\nHi", ["X-Spamnb: ham"])
    b'From bob\\nX-Spamnb: ham\\r\\nTo: ann\\r\\n\\r\\nHi'
    """
    preamble = _PREAMBLE.match(raw)
    offset = preamble.end() if preamble else 0
    line_ending = "\r\n" if raw.endswith(b"\r\n", 0, raw.find(b"\n", offset) + 1) else "\n"
    header_lines = "".join(header + line_ending for header in headers).encode("ascii")
    return b"".join((raw[:offset], header_lines, memoryview(raw)[offset:]))
