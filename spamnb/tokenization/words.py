"""Split a batch of texts into tokens, with array operations. One text is a batch of one."""

import string
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamnb.arrays import Integers, Keys
from spamnb.tokenization.chinese import segment_chinese
from spamnb.tokenization.disguises import remove_disguises
from spamnb.tokenization.hashing import hash_words
from spamnb.tokenization.japanese import is_japanese, segment_japanese
from spamnb.tokenization.normalization import (
    SYMBOL_MARKER,
    fold_characters,
    has_cjk,
    split_non_ascii,
)
from spamnb.tokenization.simplification import simplify_chinese
from spamnb.tokenization.spacing import find_spaced_words, join_spaced_letters

# Version 1, which models of format 1 were trained with, does not remove disguises, convert
# Traditional Chinese or segment Japanese.
TOKENIZER_VERSION = 2

_SPACE, _PUNCTUATION, _LETTER = range(3)
_BYTE_CLASSES = bytes(
    _LETTER
    if byte > 127 or chr(byte).isalnum() or chr(byte) == SYMBOL_MARKER
    else _PUNCTUATION * (chr(byte) in string.punctuation)
    for byte in range(256)
)
_STARTS_WORD = np.frombuffer(_BYTE_CLASSES, np.uint8) == _LETTER
_STARTS_WORD[ord(SYMBOL_MARKER)] = False


class TokenBatch(NamedTuple):
    """Every token of a batch, in reading order."""

    keys: Keys
    rows: Integers  # The index of each token's text.
    starts: Integers
    ends: Integers
    buffer: bytes
    disguises: Mapping[int, set[str]]  # By row, for the texts that have any.

    def find_words(self) -> Integers:
        """Return the positions of the tokens that are not symbols, such as punctuation or emoji."""
        return np.flatnonzero(_STARTS_WORD[np.frombuffer(self.buffer, np.uint8)[self.starts]])

    def decode_tokens(self, positions: Integers | slice = slice(None)) -> list[str]:
        """Return the tokens at `positions` as strings, which is slow compared with the keys."""
        spans = zip(self.starts[positions].tolist(), self.ends[positions].tolist(), strict=True)
        joined = b" ".join([self.buffer[start:end] for start, end in spans])
        return joined.decode().replace(SYMBOL_MARKER, "").split(" ") if joined else []

    def find_pair_starts(self, gap: int = 1) -> Integers:
        """Return the positions i at which token i + `gap` is in the same text."""
        return np.flatnonzero(self.rows[:-gap] == self.rows[gap:])

    def select_tokens(self, positions: Integers) -> TokenBatch:
        return self._replace(
            keys=self.keys[positions],
            rows=self.rows[positions],
            starts=self.starts[positions],
            ends=self.ends[positions],
        )


def tokenize_texts(
    texts: Sequence[str],
    dictionary: str = "",
    include_symbols: bool = False,
    version: int = TOKENIZER_VERSION,
) -> TokenBatch:
    """Split `texts` into lower-case runs of letters and digits, with Chinese segmented by jieba.

    >>> tokens = tokenize_texts(["Win $$$ NOW", "免費發票★", "c a s h"], include_symbols=True)
    >>> tokens.decode_tokens(), tokens.rows.tolist()
    (['win', '$$$', 'now', '免费', '发票', '★', 'cash'], [0, 0, 0, 1, 1, 1, 2])
    >>> tokens.disguises
    {2: {'spaced letters'}}
    """
    disguises: dict[int, set[str]] = {}
    encoded = []
    for row, text in enumerate(texts):
        # These control characters are invisible, so they must not split a word.
        if "\x00" in text or SYMBOL_MARKER in text:
            text = text.replace("\x00", "").replace(SYMBOL_MARKER, "")
        if not text.isascii():
            text, names = _normalize_text(text, dictionary, version)
            if names:
                disguises[row] = names
        encoded.append(text.encode())
    buffer = b" ".join([b"", *encoded, b" " * 8]).lower()  # Hashing reads 8 bytes at a time.
    text_starts = (np.array([-1, *map(len, encoded)]) + 1).cumsum()  # At the preceding separator.
    classes = _classify_bytes(buffer)
    if version > 1:
        buffer, joined_rows = _join_spaced_words(buffer, classes, text_starts)
        for row in joined_rows:
            disguises.setdefault(row, set()).add("spaced letters")
    edges = np.flatnonzero(classes[1:] != classes[:-1])
    edges += 1
    if include_symbols:
        is_token = classes.take(edges) != _SPACE
    else:
        is_token = _STARTS_WORD.take(np.frombuffer(buffer, np.uint8).take(edges))
    [token_edges] = is_token.nonzero()
    starts, ends = edges.take(token_edges), edges[1:].take(token_edges)
    first_tokens = starts.searchsorted(text_starts)
    rows = np.arange(len(texts)).repeat(first_tokens[1:] - first_tokens[:-1])
    return TokenBatch(hash_words(buffer, starts, ends), rows, starts, ends, buffer, disguises)


def _normalize_text(text: str, dictionary: str, version: int) -> tuple[str, set[str]]:
    """Fold and segment the non-ASCII runs of `text`. Also return the names of its disguises."""
    disguises: set[str] = set()
    parts = split_non_ascii(text)
    runs = "\t".join(parts[1::2])
    if version > 1 and (undisguised := remove_disguises(text, runs, disguises)) is not text:
        parts = split_non_ascii(undisguised)
        runs = "\t".join(parts[1::2])
    if not runs:
        return parts[0], disguises
    runs = fold_characters(runs)
    if has_cjk(runs):
        runs = _segment_cjk(runs, dictionary, version)
    parts[1::2] = runs.split("\t")
    return "".join(parts), disguises


def _segment_cjk(text: str, dictionary: str, version: int) -> str:
    if version == 1:
        return segment_chinese(text, dictionary)
    if is_japanese(text):
        return segment_japanese(text)
    return segment_chinese(simplify_chinese(text), dictionary)


def _classify_bytes(text: bytes) -> NDArray[np.uint8]:
    return np.frombuffer(bytearray(text).translate(_BYTE_CLASSES), np.uint8)


def _join_spaced_words(
    buffer: bytes, classes: NDArray[np.uint8], text_starts: Integers
) -> tuple[bytes, list[int]]:
    """Return `buffer` with its spaced-out words joined, and the rows changed. Update `classes`."""
    separators_by_row: dict[int, set[bytes]] = {}
    for row, separator in find_spaced_words(buffer, classes == _LETTER, text_starts):
        separators_by_row.setdefault(row, set()).add(separator)
    if not separators_by_row:
        return buffer, []
    joined = bytearray(buffer)
    for row, separators in separators_by_row.items():
        start, end = text_starts[row : row + 2].tolist()
        # Padding keeps the other texts at their offsets.
        text = join_spaced_letters(buffer[start:end], separators).ljust(end - start)
        joined[start:end], classes[start:end] = text, _classify_bytes(text)
    return bytes(joined), list(separators_by_row)
