"""Recognize columns that are not categories or measurements: ids, dates and free text."""

import re
from collections import Counter
from collections.abc import Sequence

from spamnb.table_io.normalization import (
    MISSING_MARKERS,
    clean_cell,
    compute_canonical_key,
    compute_name_key,
)

# With fewer rows, values can be all distinct, or sequential, by chance.
MIN_ROW_COUNT = 10
# Free text has at least this many words in a cell on average; two Chinese characters are a word.
MIN_MEAN_WORD_COUNT = 2.5
SAMPLE_ROW_COUNT = 1000
# More distinct phrases than this in the sample are text, even if most of them repeat.
MAX_CATEGORY_COUNT = 100

_ID_NAME = re.compile(r"id|idx|#|row(id|no|number)?|unnamed:0|indexlevel0|编号|序号|編號|序號|行号")
_ID_CANDIDATE = re.compile(
    r"(?i:^(no|nr|index)\.?$|[ _-]id$|^id[ _-])|[a-z]I[dD]$|[编序学工账单]号$|ID$"
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d){1,2}|\d{4}年\d\d?月\d\d?日"
    rf"|\d\d?[- ]{_MONTH}[- ](\d\d){{1,2}}|{_MONTH} \d\d?, \d{{4}})([ t]\d\d?:\d\d.*)?"
)
_WORD = re.compile(r"[一-鿿]{1,2}|(?<!\S)[^\s\w]*[^\W\d一-鿿]")


def get_exclusion_reason(
    name: str, cells: Sequence[str], is_numeric: bool, is_first: bool
) -> str | None:
    """Return what the column contains if it says nothing about a new row, or else None."""
    if _ID_NAME.fullmatch(compute_name_key(name)):
        return "row ids"
    if is_first and _is_sequential(cells, is_unnamed=name == "column 1"):
        return f"row ids (--number {name!r} keeps it as a number)"
    is_id_candidate = _ID_CANDIDATE.search(clean_cell(name))
    if is_numeric and not is_id_candidate:
        return None
    counts = _count_values(cells)
    if not counts:
        return "no values"
    is_distinct = len(counts) > 0.9 * counts.total()
    has_fractions = any(
        re.fullmatch(r"-?\d*[.,]\d+", compute_canonical_key(cell)) for cell in list(counts)[:100]
    )
    if is_id_candidate and is_distinct and not has_fractions:
        return "row ids"
    if all(_DATE.fullmatch(compute_canonical_key(cell)) for cell in counts):
        return "dates"
    if (
        is_distinct
        and not is_numeric
        and counts.total() >= MIN_ROW_COUNT
        and not is_free_text(cells)
    ):
        return f"a different value in nearly every row (--text {name!r} keeps it)"
    return None


def is_free_text(cells: Sequence[str]) -> bool:
    """Whether the cells have several words each, and are too varied to be categories.

    >>> is_free_text(["app crashes on login", "refund my invoice", "card is blocked", "登录失败"])
    True
    >>> is_free_text(["neither agree nor disagree", "strongly agree with it"] * 10)
    False
    """
    counts = _count_values(cells[:: max(1, len(cells) // SAMPLE_ROW_COUNT)])
    if len(counts) < 4 or len(counts) <= min(counts.total() / 2, MAX_CATEGORY_COUNT):
        return False
    word_count = sum(len(_WORD.findall(cell[:200])) for cell in counts)
    return word_count >= MIN_MEAN_WORD_COUNT * len(counts)


def _count_values(cells: Sequence[str]) -> Counter[str]:
    counts = Counter(cells)
    for cell in [cell for cell in counts if cell.strip().lower() in MISSING_MARKERS]:
        del counts[cell]
    return counts


def _is_sequential(cells: Sequence[str], is_unnamed: bool) -> bool:
    """Whether the cells are 1, 2, 3..., or an unnamed index whose rows were shuffled."""
    keys = list(map(compute_canonical_key, cells[:SAMPLE_ROW_COUNT]))
    numbers = [int(key) for key in keys if key.isdecimal() and len(key) < 19]
    if len(numbers) < max(MIN_ROW_COUNT, len(keys)):
        return False
    if is_unnamed and len(set(numbers)) == len(numbers) and max(numbers) < 2 * len(cells):
        return True
    return numbers[0] <= 1 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
