"""Join words that are written with spaced-out letters, such as "f r e e" and "c.a.s.h"."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from spamnb.arrays import Integers

_MAX_STRIDE_BYTES = 8
# White space, one punctuation mark, or a non-ASCII symbol as `fold_characters` writes it.
_SEPARATOR = rb"\s{1,3}|[-*._|/\\~+#=^`]| [-*.|] | {1,2}\x01[\x80-\xff]+ {1,2}"
_LETTER = rb"[a-z](?![a-z0-9\x80-\xff])"
_FIRST_LETTER = rb"[a-z](?<![a-z0-9'\x80-\xff].)"
_SPACED_WORD = rb"%s(%s)%s(?:\1%s){2,}+(\.?)" % (_FIRST_LETTER, _SEPARATOR, _LETTER, _LETTER)
_ALPHABET = b"abcdefghijklmnopqrstuvwxyz"
_MAX_ABBREVIATION_LETTERS = 5
_MAX_SEPARATORS = 8


def find_spaced_words(
    buffer: bytes, is_letter: NDArray[np.bool_], text_starts: Integers
) -> Iterator[tuple[int, bytes]]:
    """Yield the text index and the separator of each spaced-out word in lower-case `buffer`."""
    # A regular expression is too slow to scan with: it only confirms four equidistant letters.
    offsets = np.flatnonzero(is_letter[1:-1] > (is_letter[:-2] | is_letter[2:])) + 1
    offsets = offsets[np.frombuffer(buffer, np.uint8)[offsets] >= ord("a")]
    strides = offsets[1:] - offsets[:-1]
    is_equidistant = (strides[:-2] == strides[1:-1]) & (strides[1:-1] == strides[2:])
    offsets = offsets[:-3][is_equidistant & (strides[2:] <= _MAX_STRIDE_BYTES)]
    end = 0
    for offset, row in zip(
        offsets.tolist(), text_starts.searchsorted(offsets).tolist(), strict=True
    ):
        if offset < end:
            continue
        if match := re.compile(_SPACED_WORD).match(buffer, offset, text_starts[row]):
            end = match.end()
            if _is_word(match):
                yield row - 1, match[1]


def join_spaced_letters(text: bytes, separators: Iterable[bytes]) -> bytes:
    """Join every sequence of single letters in lower-case `text` that has one of `separators`.

    >>> join_spaced_letters(b"f r e e   t o   y o u", [b" "])
    b'free   to   you'
    """
    for separator in sorted(separators, key=lambda value: (len(value), value))[:_MAX_SEPARATORS]:
        pattern = rb"%s(?:(%s)%s)+" % (_FIRST_LETTER, re.escape(separator), _LETTER)
        text = re.sub(pattern, lambda match: match[0].replace(match[1], b""), text)
    return text


def _is_word(match: re.Match[bytes]) -> bool:
    """Whether the letters can be a word, unlike "a b c d", "x o x o" or "n.a.s.a."."""
    separator, final_dot = match.groups()
    letters = match[0].removesuffix(b".").replace(separator, b"")
    if separator == b"." and final_dot and len(letters) <= _MAX_ABBREVIATION_LETTERS:
        return False
    has_vowel = not set(letters).isdisjoint(b"aeiou")
    return has_vowel and len(set(letters)) > 2 and letters not in _ALPHABET and letters != b"asap"
