"""Features as 52-bit hashes, so that a batch of text is counted without making strings.

Stored models depend on these functions: changing one changes every key.
"""

from collections.abc import Iterable
from functools import lru_cache
from hashlib import blake2b

import numpy as np

from spamnb.arrays import Integers, Keys

# The other 12 bits of a uint64 hold a class index, so that one sort groups by both.
KEY_BITS = 52
INDEX_BITS = np.uint64(64 - KEY_BITS)
MAX_WORD_BYTES = 64
# A topic model's key has the feature's kind in its low 3 bits. A *short* key keeps only those and
# the top 29 bits, so it is stored in 4 bytes; collisions stay too rare to affect accuracy.
KIND_MASK = np.uint64(7)
SHORT_KEY_MASK = np.uint64((1 << KEY_BITS) - (1 << KEY_BITS - 29)) | KIND_MASK

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SECOND_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
_PREFIX_MASKS = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


def hash_words(buffer: bytes, starts: Integers, ends: Integers) -> Keys:
    """Hash each buffer[start:end], eight bytes at a time. The buffer ends in 8 padding bytes."""
    blocks = np.ndarray(len(buffer) - 7, "<u8", buffer, strides=(1,))
    lengths = ends - starts
    keys = _mix_bits(blocks[starts] & _PREFIX_MASKS.take(lengths, mode="clip"))
    long_indices = np.flatnonzero(lengths > 8)
    for offset in range(8, MAX_WORD_BYTES, 8):
        if not len(long_indices):
            break
        remaining = lengths[long_indices] - offset
        next_blocks = blocks[starts[long_indices] + offset] & _PREFIX_MASKS.take(
            remaining, mode="clip"
        )
        keys[long_indices] = _mix_bits(keys[long_indices] + next_blocks)
        long_indices = long_indices[remaining > 8]
    keys >>= INDEX_BITS
    return keys


def combine_hashes(first: Keys | np.uint64, second: Keys) -> Keys:
    """The key of an ordered pair: two words, or a namespace and a word."""
    keys = _mix_bits(second + np.multiply(first, _SECOND_MULTIPLIER))
    keys >>= INDEX_BITS
    return keys


@lru_cache(maxsize=1024)
def hash_namespace(name: str) -> np.uint64:
    """A key for a kind of feature, which keeps "free" in a subject apart from "free" in a body."""
    return np.uint64(int.from_bytes(blake2b(name.encode(), digest_size=6).digest()))


def hash_tokens(tokens: Iterable[str]) -> Keys:
    """Hash whole strings, such as "disguise: hidden text". Most recur, so they are cached."""
    return np.fromiter(map(_hash_token, tokens), np.uint64)


@lru_cache(maxsize=4096)
def _hash_token(token: str) -> int:
    digest = blake2b(token.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest) >> 64 - KEY_BITS


def _mix_bits(values: Keys) -> Keys:
    values *= _MULTIPLIER
    values ^= values >> 32
    values *= _SECOND_MULTIPLIER
    values ^= values >> 29
    return values
