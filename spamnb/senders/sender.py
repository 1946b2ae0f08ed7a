"""The author of a message, as its From field names it and the receiving side verified it."""

from functools import lru_cache
from typing import NamedTuple

from spamnb.mail.headers import decode_header
from spamnb.mail.message import Message
from spamnb.senders.addresses import Address, parse_addresses
from spamnb.senders.authentication import Authentication, check_authentication
from spamnb.senders.domains import Domain, parse_domain

MAX_ADDRESS_FIELD_BYTES = 1000


class Author(NamedTuple):
    """The first mailbox of a From field. Its address is empty if the field has none."""

    display_name: str
    address: Address
    domain: Domain
    address_count: int


class Sender(NamedTuple):
    author: Author
    authentication: Authentication


def identify_sender(message: Message) -> Sender | None:
    """Return the sender of `message`, or None if it has no From field."""
    value = message.headers.get(b"from")
    if not value:
        return None
    author = _parse_author(value[:MAX_ADDRESS_FIELD_BYTES])
    headers = message.headers
    if b"authentication-results" in headers or b"arc-authentication-results" in headers:
        fields = message.iterate_header_fields()
        return Sender(author, check_authentication(fields, author.domain.name))
    return Sender(author, Authentication.UNKNOWN)


@lru_cache(maxsize=4096)
def _parse_author(value: bytes) -> Author:
    addresses = parse_addresses(value)
    address = addresses[0] if addresses else Address("", "")
    # The name stands before "<address>", or in a comment after a bare address.
    name = value.rpartition(b"<")[0] if b"<" in value else value.partition(b"(")[2].rstrip(b")")
    display_name = decode_header(name).strip('" ')
    return Author(display_name, address, parse_domain(address.host), len(addresses))
