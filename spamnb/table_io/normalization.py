"""Cell normalization: which spellings are one value, and which mark a missing value."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

SPREADSHEET_ERRORS = frozenset(
    f"#{error}" for error in ("n/a", "div/0!", "value!", "ref!", "name?", "num!", "null!")
)
# "None" and "-" are absent: both are common as categories.
MISSING_MARKERS = SPREADSHEET_ERRORS | {"", "?", "na", "n/a", "n.a", "nan", "null", "<na>", "\\n"}
_INVISIBLE_CHARACTER = re.compile("[\x00\x1a\u200b\u200e\u200f\ufeff]")
_SURROGATE_ESCAPES = re.compile("[\udc80-\udcff]+")
_INTEGER_WITH_DECIMALS = re.compile(r"(-?\d+)[.,](?!000$)0+")  # 1,000 may be a thousand
_UPPERCASE_CODE = re.compile("[A-Z]{2,5}")
# Beside these values, NA means "not applicable".
_ANSWERS = frozenset(["YES", "NO", "OK", "NG", "ON", "OFF", "TRUE", "FALSE", "PASS", "FAIL"])


def clean_cell(cell: str) -> str:
    """Remove surplus whitespace and invisible characters."""
    return " ".join(_INVISIBLE_CHARACTER.sub("", unicodedata.normalize("NFC", cell)).split())


def compute_canonical_key(cell: str) -> str:
    """Return a key that ignores case, width, whitespace, a final full stop and zero decimals.

    >>> compute_canonical_key(" Ｙes."), compute_canonical_key("1.0")
    ('yes', '1')
    """
    text = clean_cell(unicodedata.normalize("NFKC", cell)).casefold()
    text = text.rstrip(".。") or text
    match = _INTEGER_WITH_DECIMALS.fullmatch(text)
    return match[1] if match else text


def compute_name_key(name: str) -> str:
    """Return the canonical key of a column name. GBK turns a byte-order mark into a leading "?"."""
    # In an ASCII locale, a name from the command line arrives as its escaped UTF-8 bytes.
    name = _SURROGATE_ESCAPES.sub(lambda run: os.fsencode(run[0]).decode(errors="replace"), name)
    return re.sub(r"[\s_]", "", compute_canonical_key(name)).lstrip("?")


def canonicalize_cells(cells: Sequence[str], known_values: Iterable[str] = ()) -> list[str | None]:
    """Return each cell in its known spelling or else its most frequent one; None if it is missing.

    >>> canonicalize_cells(["spam", "Spam ", "spam", "N/A"])
    ['spam', 'spam', 'spam', None]
    >>> canonicalize_cells(["0.0", "TRUE", "new"], known_values=["0", "True"])
    ['0', 'True', 'new']
    """
    known = dict.fromkeys(known_values)
    keys = {cell: compute_canonical_key(cell) for cell, _ in Counter(cells).most_common()}
    spellings: dict[str, str | None] = dict.fromkeys(MISSING_MARKERS)
    if "NA" in known or (not known and _is_na_a_code(keys)):
        spellings["na"] = "NA"
    for value in known:
        spellings.setdefault(compute_canonical_key(value), value)
    values: dict[str, str | None] = {}
    for cell, key in keys.items():
        cleaned = clean_cell(cell)
        # Known values can share a key, such as AA and aa, so an exact match has priority.
        values[cell] = cleaned if cleaned in known else spellings.setdefault(key, cleaned)
    return [values[cell] for cell in cells]


def _is_na_a_code(distinct_cells: Collection[str]) -> bool:
    """Whether NA is a value like the others, as North America is beside EU and APAC."""
    values = {cell.strip() for cell in distinct_cells}
    if "NA" not in values:
        return False
    others = {value for value in values if value.lower() not in MISSING_MARKERS}
    codes = set(filter(_UPPERCASE_CODE.fullmatch, others)) - _ANSWERS
    return len(codes) * 2 > len(others)
