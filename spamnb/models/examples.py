"""Labelled messages in the form that a stored model learns them."""

from collections import Counter
from collections.abc import Hashable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from spamnb.features.matrix import FeatureVector
from spamnb.mail.digest import compute_format1_digest, compute_message_digest
from spamnb.mail.plain_text import PlainText

MAX_BATCH_EXAMPLES = 4096


class LabelSource(Enum):
    FOLDER = auto()  # From a directory, an mbox or `partial_fit`: some such labels are wrong.
    CORRECTION = auto()  # A person gave this label to this message.


class Example(NamedTuple):
    digests: tuple[bytes, ...]  # The current digest, then any that it may be recorded under.
    label: str
    features: FeatureVector


def compute_digests(message: bytes, include_format_1: bool) -> tuple[bytes, ...]:
    digest = compute_message_digest(message)
    # Format 1 recorded only one of a table's repeated rows.
    if not include_format_1 or (isinstance(message, PlainText) and message.copy_index):
        return (digest,)
    return tuple(dict.fromkeys((digest, compute_format1_digest(message))))


def interleave_groups(groups: Sequence[Hashable]) -> list[int]:
    """Return an order that spreads each group evenly and keeps its members in sequence.

    >>> interleave_groups("aaaabb")
    [0, 4, 1, 2, 5, 3]
    """
    group_sizes, seen_counts = Counter(groups), Counter[Hashable]()
    positions = []
    for group in groups:
        positions.append((seen_counts[group] + 0.5) / group_sizes[group])
        seen_counts[group] += 1
    return sorted(range(len(groups)), key=positions.__getitem__)
