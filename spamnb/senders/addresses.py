"""Addresses and message identifiers in header fields.

`email.utils.getaddresses` takes ten times as long, and returns nothing for the malformed fields
that spam has.
"""

import re
from typing import NamedTuple

from spamnb.mail.limits import MAX_FIELD_BYTES
from spamnb.senders.domains import normalize_host

# A mail client shows these as names or comments, so an address inside one is not an address.
# An escaped delimiter opens nothing, which keeps the scan of unclosed ones linear.
_DISPLAY_TEXT = re.compile(
    rb'"(?<!\\")(?:[^"\\]++|\\.)*+"(?!@)|\((?<!\\\()(?:[^()\\]++|\\.)*+\)|=\?[^\s<>,]{,1000}\?='
)
_ADDRESS = re.compile(rb"(?<![^\s<>,;:])([^\s<>,;:@]{1,256}+)@([\w.\x80-\xff-]++)")
_MESSAGE_ID = re.compile(rb"<([^\s<>]++)>")


class Address(NamedTuple):
    local_part: str
    host: str

    def __str__(self) -> str:
        return f"{self.local_part}@{self.host}"


def parse_addresses(value: bytes, max_bytes: int = MAX_FIELD_BYTES) -> list[Address]:
    """Return the addresses in the first `max_bytes` of a field, in lower case.

    >>> list(map(str, parse_addresses(b'"a@example.com, B" <C@example.org>, d@example.net (e)')))
    ['c@example.org', 'd@example.net']
    """
    addresses = []
    for mailbox in _DISPLAY_TEXT.sub(b" ", value[:max_bytes]).replace(b"\n", b",").split(b","):
        for local_part, host in _ADDRESS.findall(mailbox, mailbox.find(b"<") + 1):
            local_text = local_part.decode(errors="replace").strip("\"'").lower()
            addresses.append(Address(local_text, normalize_host(host.decode(errors="replace"))))
    return addresses


def parse_message_ids(value: bytes) -> list[str]:
    """Return the identifiers in a Message-ID, In-Reply-To or References field.

    >>> parse_message_ids(b"<1@example.com> <2@example.com>"), parse_message_ids(b"3@example.com")
    (['1@example.com', '2@example.com'], ['3@example.com'])
    """
    value = value[-MAX_FIELD_BYTES:]  # The latest references come last.
    identifiers = _MESSAGE_ID.findall(value) or [word for word in value.split() if b"@" in word]
    return [identifier.decode("latin-1") for identifier in identifiers]
