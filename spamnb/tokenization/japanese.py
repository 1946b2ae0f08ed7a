"""Segment Japanese text by script, which needs no dictionary."""

import re
import unicodedata

from spamnb.tokenization.normalization import HAN

_KANA = "[\u3041-\u3096\u30a1-\u30fa]"
# A run of katakana, a run of hiragana, or kanji in pairs (most compounds consist of pairs).
_WORD = (
    "([\u30a1-\u30fa][\u30a1-\u30fa\u30fc-\u30fe]*|[\u3041-\u3096][\u3041-\u3096\u309d\u309e\u30fc]*"
    rf"|{HAN}(?:{HAN}|々)?(?:{HAN}(?!{HAN}))?)"
)
# Chinese borrows a few kana, such as の; in Japanese they are about half of the characters.
_MIN_KANA_FRACTION = 0.15


def is_japanese(text: str) -> bool:
    """Whether kana are frequent among the kana and Chinese characters of `text`."""
    kana_count = _count_characters(_KANA, text)
    if kana_count < 2:
        return False
    return kana_count >= _MIN_KANA_FRACTION * (kana_count + _count_characters(HAN, text))


def _count_characters(character_class: str, text: str) -> int:
    return len("".join(re.findall(f"{character_class}{character_class}*", text)))


def segment_japanese(text: str) -> str:
    """Insert spaces around the Japanese words of `text`.

    >>> segment_japanese("アカウントの本人確認をしてください").split()
    ['アカウント', 'の', '本人', '確認', 'をしてください']
    """
    # Folding half-width kana leaves their voicing marks as separate characters.
    if "\u3099" in text or "\u309a" in text:
        text = re.sub(".[\u3099\u309a]", lambda pair: unicodedata.normalize("NFC", pair[0]), text)
    return " ".join(re.split(_WORD, text))
