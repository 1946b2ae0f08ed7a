"""A message that was downloaded from an IMAP folder."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

from spamnb.delivery.headers import find_header_field
from spamnb.mail.digest import compute_format1_digest

DELETED = b"\\deleted"
NOT_JUNK = b"$notjunk"
_JUNK_FLAGS = {b"$junk", b"junk"}
# Not NonJunk: Thunderbird's own filter sets that on every message that it passes.
_USER_FLAGS = {DELETED, NOT_JUNK, b"notjunk", b"\\seen", b"\\answered", b"\\flagged"}


@dataclass(frozen=True)
class ImapMessage:
    folder: str
    uid: int
    flags: frozenset[bytes]  # in lower case
    raw: bytes

    @cached_property
    def delivery_key(self) -> bytes:
        """A hash that survives a move, but differs when the same message is delivered again.

        Otherwise spam that was sent twice would appear to have been moved out of Junk. Journals
        store these keys, so they stay based on the format 1 digest.
        """
        last_hop = find_header_field(self.raw, b"received")
        return hashlib.sha256(compute_format1_digest(self.raw) + last_hop).digest()[:16]

    @property
    def is_deleted(self) -> bool:
        return DELETED in self.flags

    @property
    def is_marked_junk(self) -> bool:
        return not self.flags.isdisjoint(_JUNK_FLAGS)

    @property
    def is_marked_not_junk(self) -> bool:
        return is_marked_not_junk(self.flags)

    @property
    def is_handled_by_user(self) -> bool:
        return not self.flags.isdisjoint(_USER_FLAGS)


def is_marked_not_junk(flags: frozenset[bytes]) -> bool:
    return NOT_JUNK in flags and flags.isdisjoint(_JUNK_FLAGS)
