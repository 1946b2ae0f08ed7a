"""Convert Traditional Chinese to Simplified, by tables that scripts/build_simplified.py compiles.

Loading OpenCC itself would take as long as importing numpy.
"""

import json
import re
from functools import cache, cached_property
from pathlib import Path

TABLES_FILE = Path(__file__).with_name("simplified.json")


class SimplificationTables:
    """`characters` apply to any text, and `exceptions` only to Traditional text.

    They are phrases, and characters such as 著 and 乾 that are valid in both scripts.
    """

    def __init__(self, characters: dict[str, str], exceptions: dict[str, str]) -> None:
        self.characters, self._exceptions = str.maketrans(characters), exceptions

    def convert_traditional(self, text: str) -> str:
        parts = self._exception_pattern.split(text)
        parts[::2] = [part.translate(self.characters) for part in parts[::2]]
        parts[1::2] = map(self._exceptions.__getitem__, parts[1::2])
        return "".join(parts)

    @cached_property
    def _exception_pattern(self) -> re.Pattern[str]:
        return re.compile(f"({'|'.join(sorted(self._exceptions, key=len, reverse=True))})")


def simplify_chinese(text: str) -> str:
    """Convert the Traditional characters of `text` to Simplified. Simplified text is unchanged.

    >>> simplify_chinese("看著發票"), simplify_chinese("著名的發票"), simplify_chinese("著名的发票")
    ('看着发票', '著名的发票', '著名的发票')
    """
    # GB 2312 is the repertoire of Simplified Chinese, and Big5 that of Traditional Chinese.
    non_simplified = _list_unencodable(text, "gb2312")
    if not non_simplified or _load_tables().characters.keys().isdisjoint(map(int, non_simplified)):
        return text
    if len(_list_unencodable(text, "big5hkscs")) < len(non_simplified):
        return _load_tables().convert_traditional(text)
    return text.translate(_load_tables().characters)


def _list_unencodable(text: str, codec: str) -> list[bytes]:
    """Return the decimal code point of each character of `text` that `codec` cannot encode."""
    return re.findall(rb"&#(\d+);", text.replace("&", "").encode(codec, "xmlcharrefreplace"))


@cache
def _load_tables() -> SimplificationTables:
    return SimplificationTables(**json.loads(TABLES_FILE.read_bytes()))
