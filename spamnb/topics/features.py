"""The features of a text, and the value of each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from spamnb.arrays import Integers, Keys
from spamnb.features.extractor import EXTRACTOR_VERSION
from spamnb.features.matrix import CountMatrix
from spamnb.features.stems import find_stem_keys
from spamnb.naive_bayes.count_table import CountTable
from spamnb.tokenization.hashing import (
    KIND_MASK,
    SHORT_KEY_MASK,
    combine_hashes,
    hash_namespace,
    hash_words,
)
from spamnb.tokenization.words import TokenBatch, tokenize_texts
from spamnb.topics.texts import Text, get_subject, read_text

VALUE_RESOLUTION = 2.0**-20  # Values are multiples of this, so that sums are exact in any order.


class FeatureKind(IntEnum):
    """Stored in the `KIND_MASK` bits of a feature's key."""

    WORD = 0
    PAIR = 1
    SUBJECT = 2
    SUBJECT_PAIR = 3
    CHARACTER = 4  # Relates Chinese words that share a character, whatever the segmentation.
    CHARACTER_PAIR = 5
    DIGITS = 6  # The length of a number distinguishes a phone number from a year.
    STEM = 7


# By kind. Chosen by cross-validation on training texts: news, headlines, reviews and SMS.
_KIND_WEIGHTS = np.array([1, 1, 2.5, 2.5, 0.5, 0.5, 2, 1.25])
_NAME_PREFIXES = ("", "", "subject:", "subject:", "character:", "character:", "digits:", "stem-of:")
_PAIR_KINDS = (FeatureKind.PAIR, FeatureKind.SUBJECT_PAIR, FeatureKind.CHARACTER_PAIR)


class FeatureGroup(NamedTuple):
    """Every occurrence of one kind of feature in a batch."""

    kind: FeatureKind
    keys: Keys
    tokens: TokenBatch
    positions: Integers  # The index of each occurrence's first token.

    def get_names(self, indices: Integers | slice = slice(None)) -> list[str]:
        """Return a readable name for the occurrences at `indices`."""
        names = self.tokens.decode_tokens(self.positions[indices])
        if self.kind in _PAIR_KINDS:
            second_names = self.tokens.decode_tokens(self.positions[indices] + 1)
            names = [" ".join(pair) for pair in zip(names, second_names, strict=True)]
        if self.kind == FeatureKind.DIGITS:
            names = [str(len(name)) for name in names]
        return [_NAME_PREFIXES[self.kind] + name for name in names]


@dataclass(frozen=True)
class TextExtractor:
    """The `FeatureExtractor` of topic models. With `textbook`, it counts words and nothing else.

    >>> sorted(TextExtractor().get_feature_names("发票 2024").values())
    ['2024', 'character:发', 'character:发 票', 'character:票', 'digits:4', '发票', '发票 2024']
    """

    dictionary: str = ""
    version: int = EXTRACTOR_VERSION
    textbook: bool = False
    short_keys: bool = True
    learned_stems: CountTable | None = None  # Version 1 stored the stem of each word it learned.

    def extract_features(self, messages: Sequence[Text]) -> CountMatrix:
        """Return one row for each of `texts`."""
        texts = [read_text(message)[0] for message in messages]
        return self.build_matrix(self.extract_groups(texts), len(texts))

    def get_feature_names(self, message: Text) -> dict[int, str]:
        return {
            key: name
            for group in self.extract_groups([read_text(message)[0]])
            for key, name in zip(group.keys.tolist(), group.get_names(), strict=True)
        }

    def extract_groups(self, texts: Sequence[str]) -> list[FeatureGroup]:
        """Return the occurrences of each kind of feature, words first."""
        groups = extract_word_groups(texts, self._tokenize_texts, include_pairs=not self.textbook)
        words = groups[0]
        if self.textbook:
            groups = [words]
        else:
            groups += [_extract_numbers(words.tokens), self._extract_stems(words)]
            if not words.tokens.buffer.isascii():
                characters = _split_characters(words.tokens)
                groups += _extract_ngrams(characters, FeatureKind.CHARACTER)
        if self.short_keys:
            for group in groups:
                np.bitwise_and(group.keys, SHORT_KEY_MASK, out=group.keys)
        return groups

    def build_matrix(self, groups: list[FeatureGroup], row_count: int) -> CountMatrix:
        matrix = count_groups(groups, row_count, is_binary=not self.textbook)
        return matrix if self.textbook else normalize_rows(matrix)

    def _tokenize_texts(self, texts: Sequence[str]) -> TokenBatch:
        return tokenize_texts(texts, self.dictionary, not self.textbook, self.version)

    def _extract_stems(self, words: FeatureGroup) -> FeatureGroup:
        tokens = words.tokens
        if self.learned_stems is None:
            positions = np.flatnonzero(_get_bytes(tokens, tokens.starts) - ord("a") < 26)
            keys = combine_hashes(hash_namespace("stem"), find_stem_keys(tokens.keys[positions]))
        else:
            stem_keys = self.learned_stems.get_counts(words.keys, 1)[:, 0].astype(np.uint64)
            positions = np.flatnonzero(stem_keys)
            keys = stem_keys[positions]
        return _create_group(FeatureKind.STEM, keys, tokens, positions)


def extract_word_groups(
    texts: Sequence[str], tokenize: Callable[[Sequence[str]], TokenBatch], include_pairs: bool
) -> list[FeatureGroup]:
    """Return the words and the pairs of words of `texts`, then those of their subjects."""
    groups = _extract_ngrams(tokenize(texts), FeatureKind.WORD, include_pairs)
    if any(subjects := [get_subject(text) for text in texts]):
        groups += _extract_ngrams(tokenize(subjects), FeatureKind.SUBJECT, include_pairs)
    return groups


def count_groups(groups: list[FeatureGroup], row_count: int, *, is_binary: bool) -> CountMatrix:
    rows = np.concatenate([group.tokens.rows.take(group.positions) for group in groups])
    keys = np.concatenate([group.keys for group in groups])
    return CountMatrix.from_occurrences(rows, keys, row_count, is_binary=is_binary)


def normalize_rows(matrix: CountMatrix) -> CountMatrix:
    """Give each entry the weight of its kind, and scale each row to Euclidean length 1."""
    values = _KIND_WEIGHTS[(matrix.entry_keys & KIND_MASK).view(np.intp)]
    values /= matrix.repeat_by_row(VALUE_RESOLUTION * np.sqrt(matrix.sum_rows(values * values)))
    np.rint(values, out=values)
    values *= VALUE_RESOLUTION
    return CountMatrix(matrix.indptr, matrix.entry_keys, values)


def _create_group(
    kind: FeatureKind, keys: Keys, tokens: TokenBatch, positions: Integers
) -> FeatureGroup:
    keys = keys & ~KIND_MASK
    keys |= np.uint64(kind)
    return FeatureGroup(kind, keys, tokens, positions)


def _extract_ngrams(
    tokens: TokenBatch, kind: FeatureKind, include_pairs: bool = True
) -> list[FeatureGroup]:
    """Return single tokens as `kind`, and adjacent pairs as the kind that follows it."""
    groups = [_create_group(kind, tokens.keys, tokens, np.arange(len(tokens.keys)))]
    if include_pairs:
        pair_starts = tokens.find_pair_starts()
        pair_keys = combine_hashes(tokens.keys[:-1], tokens.keys[1:])[pair_starts]
        groups.append(_create_group(FeatureKind(kind + 1), pair_keys, tokens, pair_starts))
    return groups


def _split_characters(tokens: TokenBatch) -> TokenBatch:
    """Return each Chinese character as a token. In UTF-8, U+4000 to U+9FFF begin with E4 to E9."""
    starts = np.flatnonzero(_get_bytes(tokens, slice(None)) - 0xE4 < 6)
    enclosing = tokens.select_tokens(np.searchsorted(tokens.starts, starts, side="right") - 1)
    keys = hash_words(tokens.buffer, starts, starts + 3)
    return enclosing._replace(keys=keys, starts=starts, ends=starts + 3)


def _extract_numbers(tokens: TokenBatch) -> FeatureGroup:
    positions = np.flatnonzero(_get_bytes(tokens, tokens.starts) - ord("0") < 10)
    positions = positions[_get_bytes(tokens, tokens.ends[positions] - 1) - ord("0") < 10]
    lengths = (tokens.ends[positions] - tokens.starts[positions]).view(np.uint64)
    return _create_group(FeatureKind.DIGITS, combine_hashes(lengths, lengths), tokens, positions)


def _get_bytes(tokens: TokenBatch, offsets: Integers | slice) -> np.typing.NDArray[np.uint8]:
    """Unsigned subtraction wraps, so `result - low < count` tests a range."""
    return np.frombuffer(tokens.buffer, np.uint8)[offsets]
