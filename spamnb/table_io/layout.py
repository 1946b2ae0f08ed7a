"""Layout detection: separate a table from the titles above it and the totals and notes below."""

import re
from collections.abc import Sequence
from statistics import multimode

from spamnb.errors import InputError
from spamnb.table_io.delimited import Row
from spamnb.table_io.normalization import MISSING_MARKERS, compute_canonical_key
from spamnb.table_io.notices import format_line_numbers

TOP_ROW_COUNT = 50
SAMPLE_ROW_COUNT = 1000
SAMPLE_CELL_COUNT = 10_000
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?")
_TOTAL_LABEL = re.compile(
    r"((grand |sub)?totals?|sum|summe|gesamt|average|mean|[合总總小共][计計]|平均值?):?"
)


def find_table(rows: list[Row], has_header: bool, notices: list[str]) -> list[Row]:
    """Return the rows of the table, header first, all of one width."""
    blank_lines = {line_number for line_number, cells in rows if not any(map(str.strip, cells))}
    rows = [row for row in rows if row[0] not in blank_lines]
    if not rows:
        raise InputError("the file is empty")
    width = max(multimode(len(cells) for _, cells in rows[:SAMPLE_ROW_COUNT]))
    start, end = _count_title_rows(rows[:TOP_ROW_COUNT], blank_lines, width, has_header), len(rows)
    while end > start + 1 and _is_footer(rows[end - 1], blank_lines, width):
        end -= 1
    for side, excluded_rows in (("above", rows[:start]), ("below", rows[end:])):
        if excluded_rows:
            lines = format_line_numbers([line_number for line_number, _ in excluded_rows])
            notices.append(f"Left out {lines}, {side} the table.")
    return _trim_rows(rows[start:end])


def is_data_row(header: list[str], body: list[list[str]]) -> bool:
    """Whether more cells of the supposed `header` resemble their columns than differ from them."""
    sample = [cells for cells in body[: SAMPLE_CELL_COUNT // len(header) + 10] if cells != header]
    start = header.index("0") if "0" in header else 0
    # Cells that count 0, 1, 2... are the names that pandas gives to unnamed columns.
    unnumbered = ["" if cell == str(index - start) else cell for index, cell in enumerate(header)]
    numbered_count = unnumbered.count("") - header.count("")
    if numbered_count >= max(3, len(header) - 2) or numbered_count == len(header):
        header = unnumbered
    return sum(map(_score_cell_similarity, header, zip(*sample, strict=True), strict=False)) > 0


def is_units_row(row: list[str], body: list[list[str]]) -> bool:
    """Whether `row`, under the header, has a unit such as "kg" or "-" over each numeric column."""
    if len(row) < 3 or any(_NUMBER.fullmatch(compute_canonical_key(cell[:100])) for cell in row):
        return False
    has_unit = False
    for cell, column in zip(row, zip(*body[:TOP_ROW_COUNT], strict=True), strict=False):
        keys = _collect_keys(column)
        if keys and all(map(_NUMBER.fullmatch, keys)):
            is_missing = compute_canonical_key(cell) in MISSING_MARKERS
            has_unit |= not is_missing and not re.search(r"^\W*\d", cell)
        elif cell.strip(" -–—/"):
            return False
    return has_unit


def _collect_keys(column: Sequence[str]) -> set[str]:
    return {compute_canonical_key(cell[:100]) for cell in set(column)} - MISSING_MARKERS


def _score_cell_similarity(cell: str, column: Sequence[str]) -> int:
    """Return 1 if `cell` could be a value of `column`, -1 if it could not, and 0 if unclear."""
    cell_key, keys = compute_canonical_key(cell[:100]), _collect_keys(column)
    numbers = [float(key.replace(",", ".")) for key in keys if _NUMBER.fullmatch(key)]
    if cell_key in MISSING_MARKERS or not keys:
        return 0
    if cell_key in keys:
        return 1
    if len(numbers) * 2 <= len(keys):
        return -1 if len(keys) * 4 <= len(column) else 0
    if not _NUMBER.fullmatch(cell_key):
        return -1
    is_year = re.fullmatch(r"(19|20)\d\d", cell_key)
    return 0 if is_year and not min(numbers) <= int(cell_key) <= max(numbers) else 1


def _select_filled_cells(cells: list[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]


def _count_distinct_cells(cells: list[str]) -> int:
    """Count the filled cells. A name that is repeated over a group of columns counts once."""
    filled_cells = enumerate(_select_filled_cells(cells))
    return len({index if _NUMBER.fullmatch(cell) else cell for index, cell in filled_cells})


def _count_title_rows(rows: list[Row], blank_lines: set[int], width: int, has_header: bool) -> int:
    """Count the leading rows of titles, export metadata and column group names."""
    typical_count = sorted(_count_distinct_cells(cells) for _, cells in rows)[len(rows) * 3 // 4]
    # Export metadata is a block of pairs such as "Date, 2024-01-31" that ends at a blank line.
    block_ends = (count for count, row in enumerate(rows[:-1], 1) if row[0] + 1 in blank_lines)
    block_length = next(block_ends, 0)
    block = [_select_filled_cells(cells) for _, cells in rows[:block_length]]
    if has_header and block and all(len(cells) <= 2 for cells in block):
        is_narrower = len(_select_filled_cells(rows[block_length][1])) > max(map(len, block))
        has_title = len(block[0]) == 1 or block[0][0].strip().endswith((":", "："))
        if is_narrower or (has_title and typical_count > 1 and rows[0][1][0].strip()):
            return block_length + _count_title_rows(rows[block_length:], set(), width, has_header)
    for index, (_, cells) in enumerate(rows):
        if has_header:
            has_unnamed_index = len(cells) == width == 2 and not cells[0].strip()
            is_title = _count_distinct_cells(cells) * 2 <= typical_count and not has_unnamed_index
        else:
            is_title = len(_select_filled_cells(cells)) == 1 and len(cells) < width
        is_comment = len(cells) != width and cells[0].startswith("# ")
        if not (is_title or is_comment):
            return index
    return 0


def _is_footer(row: Row, blank_lines: set[int], width: int) -> bool:
    line_number, cells = row
    first_cell, *other_cells = _select_filled_cells(cells)
    if not other_cells:
        return len(cells) == 1 < width or (line_number - 1 in blank_lines and width > 2)
    has_total_label = bool(_TOTAL_LABEL.fullmatch(compute_canonical_key(first_cell)))
    has_only_numbers = all(re.fullmatch(r"[\W\d]+", cell) for cell in other_cells)
    return has_total_label and has_only_numbers and width > 2


def _trim_rows(rows: list[Row]) -> list[Row]:
    """Drop the empty cells after the last column. Refuse a ragged row: its columns are unknown."""
    first_line_number, first_cells = rows[0]
    width = len(first_cells)
    while not any(len(cells) >= width and cells[width - 1].strip() for _, cells in rows):
        width -= 1
    for line_number, cells in rows:
        if len(cells) != width:
            if len(cells) < width or _select_filled_cells(cells[width:]):
                raise InputError(
                    f"line {first_line_number} has {width} cells, but line {line_number} has "
                    f"{len(cells)}; keep a delimiter for each empty cell, and quote any cell "
                    "that contains one"
                )
            del cells[width:]
    return rows
