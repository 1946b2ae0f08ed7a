"""A table of cells as they were written, for every file format."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from os import PathLike
from pathlib import Path

from spamnb.charsets import decode_bytes
from spamnb.errors import InputError
from spamnb.table_io import limits
from spamnb.table_io.delimited import Row, read_delimited
from spamnb.table_io.jsonl import read_jsonl
from spamnb.table_io.layout import find_table, is_data_row, is_units_row
from spamnb.table_io.normalization import clean_cell, compute_name_key
from spamnb.table_io.notices import format_items, format_line_numbers
lazy from spamnb.table_io.parquet import read_parquet
lazy from spamnb.table_io.workbook import read_workbook

JSONL_SUFFIXES = (".jsonl", ".ndjson", ".json")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", *JSONL_SUFFIXES, *WORKBOOK_SUFFIXES)
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PARQUET_SIGNATURE = b"PAR1\x15"
_MARKUP = re.compile(r"\s*<(!doctype|\?xml|html|head|meta|style|body|div|table)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    path: Path
    names: list[str]
    rows: list[list[str]]
    line_numbers: list[int]  # where each row starts in the file, from 1
    notices: list[str]  # what was left out or reinterpreted, for the user
    delimiter: str = ""  # of a CSV or TSV

    @cached_property
    def _indices_by_key(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            indices.setdefault(compute_name_key(name), []).append(index)
        return indices

    def get_cells(self, column_index: int) -> list[str]:
        return list(map(itemgetter(column_index), self.rows))

    def find_column(self, column: str) -> int:
        """Return the index of `column`, which is a name or a position from 1."""
        indices = self._indices_by_key.get(compute_name_key(column), [])
        if len(indices) == 1:
            return indices[0]
        if column.isdecimal() and 1 <= float(column) <= len(self.names):
            return int(column) - 1
        problem = "more than one column" if indices else "no column"
        names = format_items(self.names, max_count=30)
        raise InputError(f"{self.path}: there is {problem} {column!r}; the columns are {names}")


def read_table(
    path: str | PathLike[str],
    has_header: bool = True,
    expected_names: Iterable[str] = (),
    sheet: str | None = None,
) -> Table:
    """Read a table. A first row with one of `expected_names` is a header, whatever it looks like.

    `sheet` selects a sheet of a workbook, by name or by position from 1.
    """
    path = Path(path)
    notices: list[str] = []
    try:
        names, rows, delimiter = _read_rows(path, has_header, sheet, notices)
        if names is None:
            rows = find_table(rows, has_header, notices)
            header = [""] * len(rows[0][1])
            if has_header:
                header, rows = _split_header(rows, expected_names, notices)
            names = [clean_cell(name) or f"column {index}" for index, name in enumerate(header, 1)]
        if not rows:
            raise InputError("the table has no rows of data")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    line_numbers = [line_number for line_number, _ in rows]
    return Table(path, names, [cells for _, cells in rows], line_numbers, notices, delimiter)


def _read_rows(
    path: Path, has_header: bool, sheet: str | None, notices: list[str]
) -> tuple[list[str] | None, list[Row], str]:
    """Return the column names (if the format defines them), the rows and the delimiter."""
    limits.check_bytes(path.stat().st_size)
    with path.open("rb") as file:
        data = file.read(limits.MAX_BYTES + 1)  # a pipe has no size to check beforehand
    limits.check_bytes(len(data))
    if data.startswith(_WORKBOOK_SIGNATURES):
        return None, read_workbook(data, sheet, notices), ""
    if sheet is not None:
        notices.append(f"Ignored --sheet for {path}, which is not a workbook.")
    if data.startswith(_PARQUET_SIGNATURE):
        return *read_parquet(data), ""
    text, suffix = decode_bytes(data), path.suffix.lower()
    del data
    if suffix in JSONL_SUFFIXES or text.startswith('{"'):
        return *read_jsonl(text), ""
    # Without a header, the first cell of a CSV can be a text that is HTML.
    if _MARKUP.match(text) and (has_header or suffix in WORKBOOK_SUFFIXES):
        raise InputError(
            "this is an HTML or XML document; open it in a spreadsheet and save it as xlsx or CSV"
        )
    return None, *read_delimited(text)


def _split_header(
    rows: list[Row], expected_names: Iterable[str], notices: list[str]
) -> tuple[list[str], list[Row]]:
    (line_number, header), *body = rows
    expected_keys = set(map(compute_name_key, expected_names))
    has_expected_name = any(
        compute_name_key(name) in expected_keys and not name.strip().isdecimal() for name in header
    )
    if not has_expected_name and is_data_row(header, [cells for _, cells in body]):
        raise InputError(
            f"line {line_number} looks like data, not column names; if so, add --no-header"
        )
    if body and is_units_row(body[0][1], [cells for _, cells in body[1:]]):
        notices.append(f"Left out line {body.pop(0)[0]}, a row of units.")
    if repeated_lines := [number for number, cells in body if cells == header]:
        notices.append(f"Left out the header repeated on {format_line_numbers(repeated_lines)}.")
        body = [row for row in body if row[1] != header]
    return header, body
