"""The hashed entries that record whom a user wrote to, allowed or blocked."""

import re
from enum import StrEnum
from hashlib import blake2b
from typing import NamedTuple

from spamnb.errors import InputError
from spamnb.mail.limits import MAX_HEADER_BYTES
from spamnb.mail.message import Message
from spamnb.senders.addresses import Address, parse_addresses, parse_message_ids
from spamnb.senders.domains import MAX_HOST_LENGTH, normalize_host

# A long thread's first identifier and its latest ones are enough to recognise it.
_MAX_REFERENCES = 20
_HOST = r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*"


class EntryKind(StrEnum):
    """These values are stored in models."""

    ALLOW = "allow"
    BLOCK = "block"
    RECIPIENT = "recipient"
    OWN_ADDRESS = "own address"
    SENT_MESSAGE = "sent message"


type Entry = tuple[bytes, str]  # A hash and an `EntryKind`.


class SenderHashes(NamedTuple):
    """The hashes under which entries can apply to a received message."""

    names: list[bytes]  # Its address, and then each domain above it: the most specific first.
    mailbox: bytes
    references: list[bytes]

    @classmethod
    def from_message(cls, message: Message, address: Address) -> SenderHashes:
        labels, mailbox = address.host.split("."), _remove_subaddress(address)
        domains = [".".join(labels[index:]) for index in range(len(labels))]
        references = parse_message_ids(message.headers.get(b"references", b""))
        references[1:-_MAX_REFERENCES] = []
        references += parse_message_ids(message.headers.get(b"in-reply-to", b""))[:_MAX_REFERENCES]
        names = [*map(hash_name, [str(address), mailbox, *domains])]
        return cls(names, names[1], [*map(_hash_message_id, references)])

    def list_hashes(self) -> list[bytes]:
        return self.names + self.references


def extract_sent_entries(message: Message) -> set[Entry]:
    """Return the entries for a `message` that the user sent, with one of kind SENT_MESSAGE."""
    headers = message.headers
    # An automatic reply, such as a vacation notice, answers spam too.
    if headers.get(b"auto-submitted", b"").lower().startswith(b"auto-replied"):
        return set()
    identifiers = parse_message_ids(headers.get(b"message-id", b""))
    # Without an identifier nothing can refer to the message, but it is still counted only once.
    identifier = identifiers[0] if identifiers else message.header_block.decode("latin-1")
    entries: set[Entry] = {(_hash_message_id(identifier), EntryKind.SENT_MESSAGE)}
    for kind, field_names in (
        (EntryKind.OWN_ADDRESS, (b"from", b"sender")),
        (EntryKind.RECIPIENT, (b"to", b"cc", b"bcc")),
    ):
        value = b",".join(headers.get(name, b"") for name in field_names)
        addresses = parse_addresses(value, MAX_HEADER_BYTES)
        entries.update((hash_name(_remove_subaddress(address)), kind) for address in addresses)
    return entries


def normalize_sender_name(text: str) -> str:
    """Return the canonical form of an address or a domain, or raise InputError.

    >>> [*map(normalize_sender_name, ["Ann <Ann@Example.com>", "@example.com", "*.example.com"])]
    ['ann@example.com', 'example.com', 'example.com']
    """
    name = re.sub(r"^(?:mailto:|\*?[@.])", "", text.strip())
    addresses = parse_addresses(name.encode(errors="replace"))
    host = addresses[0].host if addresses else normalize_host(name)
    if (
        len(addresses) > 1
        or not re.fullmatch(_HOST, host)
        or len(name.rpartition("@")[2]) > MAX_HOST_LENGTH
        or not name.isprintable()
        or "*" in name
    ):
        raise InputError(f"{text!r} is not one address or domain, such as ann@example.com")
    if not addresses and "." not in host:
        raise InputError(f"{text!r} is not a full domain name, such as example.com")
    return str(addresses[0]) if addresses else host


def hash_name(name: str) -> bytes:
    """Hash a canonical address or domain."""
    return blake2b(name.encode(errors="replace"), digest_size=12).digest()


def _hash_message_id(identifier: str) -> bytes:
    return hash_name(f"<{identifier}>")


def _remove_subaddress(address: Address) -> str:
    """ann+shop@example.com is delivered to ann@example.com (RFC 5233)."""
    return f"{address.local_part.partition('+')[0] or address.local_part}@{address.host}"
