"""CSV and TSV: detect the delimiter and the quoting, then read the rows with the csv module."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from spamnb.errors import InputError
from spamnb.table_io import limits

# The line number on which a row starts, and its cells.
type Row = tuple[int, list[str]]

# A tie goes to the earlier one: commas are often inside cells, as in "1,5;2,5", and tabs are not.
DELIMITERS = "\t;,|，"
SAMPLE_ROW_COUNT = 200
SAMPLE_CHARACTER_COUNT = 1_000_000
# Excel's delimiter hint, or the Markdown fence of a table that was copied from a page.
_PREAMBLE = re.compile(r"\A(sep=.|```\w*)(?=[\r\n])")
_CONTROL_CHARACTER = re.compile(r"[\x01-\x08\x0e-\x1a]")


def read_delimited(text: str) -> tuple[list[Row], str]:
    """Return the rows and their delimiter."""
    prefix = text[:4000]
    if len(_CONTROL_CHARACTER.findall(prefix)) > 3 + len(prefix) / 25:
        raise InputError("this is not text or a spreadsheet; unpack it, or export it as CSV")
    csv.field_size_limit(limits.MAX_BYTES)
    text = _PREAMBLE.sub("", text)
    delimiter = _detect_delimiter(text[:SAMPLE_CHARACTER_COUNT])
    try:
        rows = list(_iterate_rows(text, delimiter))
    except csv.Error as error:
        if unquoted_rows := _read_unquoted(text, delimiter):
            return unquoted_rows, delimiter
        raise InputError(f"line {error}: a quote mark opens a cell and does not close it") from None
    # Two stray quote marks in an unquoted TSV would join every row between them into one cell.
    if delimiter == "\t" and any("\n" in cell for _, cells in rows for cell in cells):
        rows = _read_unquoted(text, delimiter) or rows
    return rows, delimiter


def _detect_delimiter(sample: str) -> str:
    """Return the delimiter under which most rows have one width, or a newline for one column."""
    scores = {delimiter: _score_delimiter(sample, delimiter) for delimiter in DELIMITERS}
    scores["\t"] = max(scores["\t"], _score_delimiter(sample, "\t", is_quoted=False))
    delimiter = max(scores, key=scores.__getitem__)
    return delimiter if scores[delimiter] else "\n"


def _score_delimiter(sample: str, delimiter: str, is_quoted: bool = True) -> float:
    """Return the fraction of rows that have the most frequent width, or 0 if that width is 1."""
    rows = islice(_iterate_rows(sample, delimiter, is_quoted, is_strict=False), SAMPLE_ROW_COUNT)
    widths = Counter(len(cells) for _, cells in rows if "".join(cells).strip())
    width = max(widths, key=lambda width: (widths[width], width), default=1)
    return widths[width] / widths.total() if width > 1 else 0


def _read_unquoted(text: str, delimiter: str) -> list[Row]:
    """Return the rows with quote marks as ordinary characters, or [] if their widths differ."""
    rows = list(_iterate_rows(text, delimiter, is_quoted=False))
    widths = [len(cells) for _, cells in rows if "".join(cells).strip()]
    widths_below_titles = widths[widths.index(widths[-1]) :] if widths else []
    is_rectangular = len(set(widths_below_titles)) == 1 and widths[-1] == max(widths)
    return rows if is_rectangular else []


def _iterate_rows(
    text: str, delimiter: str, is_quoted: bool = True, is_strict: bool = True
) -> Iterator[Row]:
    # Unlike StringIO, this does not use four bytes for each character.
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8", newline="")
    reader = csv.reader(
        lines,
        delimiter="\x1f" if delimiter == "\n" else delimiter,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
        skipinitialspace=delimiter != "\t",
        strict=is_strict,
    )
    line_number, row_index, max_width = 1, 0, 0
    interned_cells: dict[str, str] = {}
    try:
        for row_index, cells in enumerate(reader):
            if len(cells) > max_width or not row_index % 1000:
                max_width = max(max_width, len(cells))
                limits.check_shape(row_index, max_width)
                interned_cells.clear()
            # Interning reduces a table of categories to a third of the memory.
            yield line_number, list(map(interned_cells.setdefault, cells, cells, strict=False))
            line_number = reader.line_num + 1
    except csv.Error:
        raise csv.Error(line_number) from None
    limits.check_shape(row_index, max_width)
