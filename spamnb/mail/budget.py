"""Truncate oversized text to the limit, in a way that padding cannot easily exploit."""

import re
from collections.abc import Sequence
from typing import cast

from spamnb.mail.limits import MAX_SCANNED_CHARACTERS, MAX_TEXT_CHARACTERS

# Minimum budget per part, so that many small parts cannot truncate a real one to nothing.
_MIN_PART_CHARACTERS = 2_000
_MIDDLE_WINDOW_COUNT = 8
# U+202C and U+202E are not listed: they change the reading order of the visible text.
_INVISIBLE = (
    "[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f"
    "\u200b-\u200f\u202a\u202b\u202d\u2060-\u206f\u2800\u3164\ufe00-\ufe0f\ufeff\uffa0"
    "\ufff9-\ufffb\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
_MAX_WORD_CHARACTERS = 120


def truncate_texts(texts: list[str]) -> tuple[str, bool]:
    """Join `texts` within MAX_TEXT_CHARACTERS. Also return whether visible text was dropped."""
    joined = "\n".join(texts)
    if len(joined) <= MAX_TEXT_CHARACTERS:
        return joined, False
    texts, is_truncated = _allocate_budget([text.strip() for text in texts], MAX_SCANNED_CHARACTERS)
    invisible_run = f"{_INVISIBLE}{_INVISIBLE}*"  # A search for this is faster than for "+".
    texts = [" ".join(re.sub(invisible_run, "", text).split()) for text in texts]
    if sum(map(len, texts)) + len(texts) > MAX_TEXT_CHARACTERS:
        seen_words: set[str] = set()
        texts = [_remove_repeated_words(text, seen_words) for text in texts]
        texts, _ = _allocate_budget(texts, MAX_TEXT_CHARACTERS)
        is_truncated = True
    return "\n".join(filter(None, texts)), is_truncated


def sample_windows[Text: Sequence[object]](text: Text, max_length: int) -> list[Text]:
    """Return at most `max_length` characters of `text`: its start, its end and windows between."""
    if len(text) <= max_length:
        return [text]
    edge = max_length // 3
    width = max(edge // _MIDDLE_WINDOW_COUNT - 2, 0)  # 2 characters are reserved for separators.
    step = (len(text) - 2 * edge) // _MIDDLE_WINDOW_COUNT
    starts = (edge + step * index + (step - width) // 2 for index in range(_MIDDLE_WINDOW_COUNT))
    spans = [(0, edge), *((start, start + width) for start in starts if width)]
    spans.append((len(text) - edge, len(text)))
    return [cast(Text, text[start:end]) for start, end in spans]


def split_from_both_ends(data: bytes, separator: bytes, max_splits: int) -> list[bytes]:
    """Split `data` at most `max_splits` times, half from each end. The middle stays unsplit."""
    chunks = data.split(separator, max_splits // 2)
    if len(chunks) > max_splits // 2:
        chunks[-1:] = chunks[-1].rsplit(separator, max_splits // 2)
    return chunks


def _allocate_budget(texts: list[str], budget: int) -> tuple[list[str], bool]:
    """Keep short texts whole, and divide the remaining `budget` equally among the long ones."""
    texts = [text for text in texts if text]
    remaining = budget - len(texts)
    if sum(map(len, texts)) <= remaining:
        return texts, False
    for index, length in enumerate(sorted(map(len, texts))):
        quota = remaining // (len(texts) - index)
        if length > quota:
            break
        remaining -= length
    texts = [" ".join(sample_windows(text, max(quota, _MIN_PART_CHARACTERS))) for text in texts]
    if quota < _MIN_PART_CHARACTERS:
        texts = sample_windows("\n".join(texts), budget)
    return texts, True


def _remove_repeated_words(text: str, seen_words: set[str]) -> str:
    """Drop the words in `seen_words`, and update it. A long run of Chinese is several words."""
    words = dict.fromkeys(
        word[start : start + _MAX_WORD_CHARACTERS]
        for word in dict.fromkeys(text.replace("。", "。 ").split())
        for start in range(0, len(word), _MAX_WORD_CHARACTERS)
    )
    new_words = [word for word in words if word not in seen_words]
    seen_words.update(new_words)
    return " ".join(new_words)
