"""Normalize the variant spellings of a word: case, width, style and invisible characters."""

import re
import unicodedata
from collections.abc import Callable

HAN = "[\u3400-\u9fff\U00020000-\U000323af]"
_CJK = "[\u3041-\u9fff\U00020000-\U000323af]"
# Matching the long ASCII runs is faster than searching past them; so is a prefix without +.
_ASCII_RUN = re.compile(r"([\x00-\x7f][\x00-\x7f]*+)")
# Composition is quadratic in the length of a run of accents, so it is applied in chunks.
_CHUNK = re.compile(r".{1,200}\S{0,50}", re.DOTALL)
# Blank fillers, variation selectors, and accents that compose with no letter (u̲n̲d̲e̲r̲l̲i̲n̲e̲s̲).
_INVISIBLE_RANGES = (
    (0x0300, 0x036F),
    (0x115F, 0x1160),
    (0x17B4, 0x17B5),
    (0x180B, 0x180F),
    (0x20D0, 0x20FF),
    (0x3164, 0x3164),
    (0xFE00, 0xFE0F),
    (0xFFA0, 0xFFA0),
    (0xE0000, 0xE0FFF),
)
# The letter A of the alphabets that have no compatibility decomposition: negative circles, squares.
_STYLED_ALPHABET_STARTS = (0x1F150, 0x1F170)
SMALL_CAPITALS = dict(zip("ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘꞯʀꜱᴛᴜᴠᴡʏᴢ", "abcdefghijklmnopqrstuvwyz", strict=True))

# Precedes a non-ASCII symbol, such as ★, to distinguish it from a letter.
SYMBOL_MARKER = "\x01"


class CharacterMap(dict[int, str]):
    """A table for `str.translate` that calls `convert` once for each character that occurs."""

    def __init__(self, convert: Callable[[str], str]) -> None:
        self._convert = convert

    def __missing__(self, code_point: int) -> str:
        self[code_point] = converted = self._convert(chr(code_point))
        return converted


def _fold_character(character: str) -> str:
    code_point = ord(character)
    if code_point < 128:
        return character
    is_invisible = any(low <= code_point <= high for low, high in _INVISIBLE_RANGES)
    if is_invisible or unicodedata.category(character) == "Cf":
        return ""
    for start in _STYLED_ALPHABET_STARTS:
        if start <= code_point < start + 26:
            return chr(ord("a") + code_point - start)
    folded = unicodedata.normalize("NFKC", SMALL_CAPITALS.get(character, character)).lower()
    # ™ would join the word before it as "tm", and one Arabic ligature expands to 18 letters.
    if folded == character or character in "™℠" or len(folded) > 4:
        category = unicodedata.category(character)[0]
        if category in "LMN":
            return character
        return f" {SYMBOL_MARKER}{character} " if category in "PS" else " "
    return folded if folded.isascii() else folded.translate(_FOLDED_CHARACTERS)


_FOLDED_CHARACTERS = CharacterMap(_fold_character)


def split_non_ascii(text: str) -> list[str]:
    """Compose (NFC), pad and split `text`. The runs of non-ASCII characters have the odd indices.

    >>> split_non_ascii("CAFE\\u0301 time")
    [' CAF', 'É', ' time ']
    """
    if not unicodedata.is_normalized("NFC", text):
        text = "".join(unicodedata.normalize("NFC", chunk) for chunk in _CHUNK.findall(text))
    return _ASCII_RUN.split(f" {text} ")[1:-1]


def has_cjk(text: str) -> bool:
    """Whether `text` can contain kana or Chinese characters."""
    return re.search(_CJK, text) is not None


def fold_characters(text: str) -> str:
    """Fold the non-ASCII characters of `text`. ASCII is lower-cased later, which is faster.

    >>> fold_characters("ＦＲＥＥ 𝐜𝐚𝐬𝐡, pass\\u200bword, CAFÉ")
    'free cash, password, CAFé'
    """
    return text.translate(_FOLDED_CHARACTERS)
