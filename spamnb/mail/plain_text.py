"""`PlainText`: a string, such as a table's cell, wherever a raw message is expected."""

from collections import Counter
from collections.abc import Sequence
from hashlib import sha256

# Copies of one text have digests that differ only after this many bytes.
DIGEST_PREFIX_BYTES = 12


class PlainText(bytes):
    """UTF-8 that is never parsed as mail, so a first line such as "Name: Ann" keeps its words."""

    copy_index = 0  # Distinguishes the rows of a table that have the same text.

    @classmethod
    def from_text(cls, text: str, copy_index: int = 0) -> PlainText:
        encoded = cls(text.encode(errors="replace"))
        if copy_index:
            encoded.copy_index = copy_index
        return encoded

    def compute_digest(self) -> bytes:
        digest = sha256(b"text\0" + self.replace(b"\r", b"").strip()).digest()
        return derive_copy_digest(digest[:DIGEST_PREFIX_BYTES] + bytes(4), self.copy_index)


def derive_copy_digest(digest: bytes, copy_index: int) -> bytes:
    """Return the digest of a copy of the message with `digest`. Copy 0 is the message itself."""
    return (int.from_bytes(digest) ^ copy_index).to_bytes(len(digest))


def encode_rows(texts: Sequence[str], labels: Sequence[str]) -> list[PlainText]:
    """Return a distinct message for each row of a table, so that repeated rows are votes.

    Copies are numbered in the order of their labels, so sorting the table changes nothing.

    >>> [row.copy_index for row in encode_rows(["hi", "bye", "hi", "hi"], ["b", "a", "a", "b"])]
    [1, 0, 0, 2]
    """
    rows, copy_counts = [PlainText.from_text(text) for text in texts], Counter[bytes]()
    for index in sorted(range(len(rows)), key=labels.__getitem__):
        digest = rows[index].compute_digest()
        if copy_counts[digest]:
            rows[index].copy_index = copy_counts[digest]
        copy_counts[digest] += 1
    return rows
