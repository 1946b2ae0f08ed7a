"""Parse numbers as people write them: 1,234.5 or 1.234,5 or $12 or 12% or (12) or 3万."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from spamnb.arrays import Booleans, Floats
from spamnb.errors import InputError
from spamnb.table_io.normalization import MISSING_MARKERS, compute_canonical_key
from spamnb.table_io.table import Table

# These can be categories, but in a numeric column they mark a missing value.
NUMERIC_MISSING_MARKERS = MISSING_MARKERS.union(
    ["-", "--", "—", "–", ".", "/", "none", "missing", "unknown", "无", "未知"]
)
# No number is longer, and skipping long cells bounds the cost of the patterns.
MAX_NUMBER_LENGTH = 60

# Each is a pattern, its replacement, and the characters without which it cannot match.
_REWRITES = [
    (r"^[ ']+| +$|[$€£¥] ?| ?[$€£¥]", "", " '$€£¥"),
    (r"^[−–](?=[\d.,])", "-", "−–"),
    (r"(?<=\d)[ '’](?=\d{3}(?!\d))", "", " '’"),
    (r"^\(([\d.,]+)\)$", r"-\1", "("),
    (r"^([\d.,]+)-$", r"-\1", "-"),
    (r"(?<=\d) ?%$", "e-2", "%"),
]
_EXPONENT = r"(?:[eE][-+]?\d+)?$"
# A separator before exactly three digits, as in 1,234, could be a decimal or a thousands one.
_AMBIGUOUS = r"^[-+]?[1-9]\d{{0,2}}[{decimal}]\d{{3}}$"
_GROUPED = r"^[-+]?[1-9]\d{{0,2}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}}(?:[{decimal}]\d*)?$"
_NUMBER_WITH_UNIT = re.compile(r"^([-+]?[\d.,]*\d) ?([^\d\n.,][^\d\n]{0,11})$", re.MULTILINE)
_MULTIPLIERS = frozendict(
    {"百": 1e2, "千": 1e3, "万": 1e4, "萬": 1e4, "亿": 1e8, "億": 1e8, "k": 1e3, "K": 1e3, "M": 1e6}
)
# The k of kg and the 千 of 千克 belong to the unit.
_MAGNITUDE = re.compile(r"[百千万萬]?[万萬亿億]|千(?![克米瓦卡焦帕伏赫升])|[kKM](?![A-Za-z/])")


def split_magnitude(suffix: str) -> tuple[float, str]:
    """Split what follows a number into a multiplier and a unit.

    >>> split_magnitude("万元"), split_magnitude("k"), split_magnitude("kg")
    ((10000.0, '元'), (1000.0, ''), (1.0, 'kg'))
    """
    match = _MAGNITUDE.match(suffix)
    if not match:
        return 1.0, suffix
    return float(np.prod([_MULTIPLIERS[sign] for sign in match[0]])), suffix[match.end() :].strip()


class NumberParser:
    """Parses a column's distinct cells. They are rewritten as one text, which is faster."""

    def __init__(self, cells: Sequence[str]) -> None:
        self.codes, self.distinct_cells = pd.factorize(np.array(cells, dtype=object))
        lines = [
            cell.strip().replace("\n", " ") if len(cell) < MAX_NUMBER_LENGTH else "text"
            for cell in self.distinct_cells
        ]
        self._text = unicodedata.normalize("NFKC", "\n".join(lines)).replace("\0", "")
        for pattern, replacement, characters in _REWRITES:
            if any(character in self._text for character in characters):
                self._text = re.sub(pattern, replacement, self._text, flags=re.MULTILINE)
        self._multipliers = self._remove_magnitudes()

    def _remove_magnitudes(self) -> Floats:
        multipliers = np.ones(len(self.distinct_cells))
        if any(sign in self._text for sign in _MULTIPLIERS):
            lines = self._text.split("\n")
            for index, match in enumerate(map(_NUMBER_WITH_UNIT.match, lines)):
                if match:
                    multipliers[index], unit = split_magnitude(match[2])
                    lines[index] = match[1] + unit
            self._text = "\n".join(lines)
        return multipliers

    def find_common_unit(self) -> str:
        """Return the "kg" of a column in which most cells are like "3.5 kg", or else ""."""
        units = [unit for _, unit in _NUMBER_WITH_UNIT.findall(self._text)]
        is_common = len(set(units)) == 1 and len(units) * 2 > len(self.distinct_cells)
        return str(units[0]) if is_common else ""

    def remove_unit(self, unit: str) -> None:
        if unit:
            self._text = re.sub(rf"(?<=\d) ?{re.escape(unit)}$", "", self._text, flags=re.MULTILINE)

    @cached_property
    def _distinct_percentage_mask(self) -> Booleans:
        if "e-2" not in self._text:
            return np.zeros(len(self.distinct_cells), bool)
        return np.array([cell.rstrip().endswith(("%", "％")) for cell in self.distinct_cells])

    @property
    def percentage_mask(self) -> Booleans:
        """For each row, whether its cell ends in a percent sign."""
        mask: Booleans = self._distinct_percentage_mask[self.codes]
        return mask

    @cached_property
    def decimal_separators(self) -> set[str]:
        """The decimal separators that some cell shows unambiguously."""
        return {decimal for decimal, group in (".,", ",.") if self._has_separator(decimal, group)}

    def _has_separator(self, decimal: str, group: str) -> bool:
        ambiguous = _AMBIGUOUS.format(decimal=decimal)
        fraction = rf"^(?!{ambiguous})[-+]?(?:\d+[{group}])*\d*[{decimal}]\d+{_EXPONENT}"
        millions = rf"^[-+]?[1-9]\d{{0,2}}(?:[{group}]\d{{3}}){{2,}}$"
        return any(
            separator in self._text and re.search(pattern, self._text, re.MULTILINE)
            for separator, pattern in ((decimal, fraction), (group, millions))
        )

    def find_ambiguous_cell(self, separators: str) -> str | None:
        """Return a cell such as 1,234, in which one of `separators` may or may not be decimal."""
        if not any(separator in self._text for separator in separators):
            return None
        match = re.search(_AMBIGUOUS.format(decimal=separators), self._text, re.MULTILINE)
        return match[0] if match else None

    def parse_numbers(self, decimal: str) -> Floats:
        """Return each row's number: NaN for a missing cell, and infinity for any other text."""
        group, text = ",.".replace(decimal, ""), self._text
        if group in text:
            grouped = re.compile(_GROUPED.format(decimal=decimal, group=group), re.MULTILINE)
            text = grouped.sub(lambda match: match[0].replace(group, ""), text)
        lines = np.array(text.replace(",", ".").split("\n"), dtype=object)
        numbers: Floats = pd.to_numeric(lines, errors="coerce") * self._multipliers
        for index in np.flatnonzero(np.isnan(numbers)):
            key = compute_canonical_key(lines[index])
            numbers[index] = np.nan if key in NUMERIC_MISSING_MARKERS else np.inf
        # A plain 40 among percentages could be 40% or 4000%, so the rarer notation is invalid.
        is_percentage = self._distinct_percentage_mask
        is_plain = ~is_percentage & np.isfinite(numbers) & (np.abs(numbers) > 1)
        if is_plain.any():
            numbers[is_plain if is_plain.sum() < is_percentage.sum() else is_percentage] = np.inf
        row_numbers: Floats = numbers[self.codes]
        return row_numbers


def parse_columns(
    table: Table, parsers: dict[str, NumberParser], decimal: str | None
) -> dict[str, Floats]:
    """Parse each column with `decimal`, or the separator that it shows, or else the table's."""
    table_separators = {mark for parser in parsers.values() for mark in parser.decimal_separators}
    # Between commas, 1,234 is a thousand; between semicolons, 1.234 may be a thousand too.
    ambiguous_in_table = {",": "", ";": ",."}.get(table.delimiter, ",")
    columns = {}
    for name, parser in parsers.items():
        separators = {decimal} if decimal else parser.decimal_separators or table_separators
        ambiguous = ",." if parser.decimal_separators else ambiguous_in_table
        if len(separators) != 1 and (cell := parser.find_ambiguous_cell(ambiguous)):
            raise InputError(
                f"{table.path}: {cell!r} in the column {name!r} is ambiguous; "
                "give the decimal separator, with --decimal . or --decimal ,"
            )
        columns[name] = parser.parse_numbers("," if separators == {","} else ".")
    return columns
