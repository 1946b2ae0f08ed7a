"""Write a table as CSV, TSV, JSON lines or xlsx. No cell becomes a formula."""

import codecs
import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import BinaryIO, Protocol

from spamnb.atomic_file import open_atomic
from spamnb.errors import InputError
from spamnb.table_io.jsonl import format_json_value
from spamnb.table_io.table import JSONL_SUFFIXES, TABLE_SUFFIXES, Table
lazy from spamnb.table_io.xlsx_writing import write_xlsx

type Rows = Iterable[Sequence[object]]

_OUTPUT_SUFFIXES = (".csv", ".tsv", ".xlsx", *JSONL_SUFFIXES)
_FORMULA = re.compile(r"[\t\r\n]|[\s\x00]*[-+=@－＋＝＠]\s*\S")
_SIGNED_NUMBER = re.compile(r"[-+](\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")


class TextWriter(Protocol):
    def write(self, text: str, /) -> object: ...


def write_table(path: str | PathLike[str], names: Sequence[str], rows: Rows) -> None:
    """Replace `path` atomically. Its suffix selects the format; an unknown one means CSV.

    `rows` may be a generator. A cell is a string, a number, a bool, None, a list or a dict.
    """
    path = Path(path)
    validate_output_path(path)
    suffix = path.suffix.lower()
    with open_atomic(path) as file:
        if suffix == ".xlsx":
            write_xlsx(file, names, rows)
        elif suffix in JSONL_SUFFIXES:
            _write_jsonl(file, names, rows)
        else:
            file.write(codecs.BOM_UTF8)  # without it, Excel decodes in the local code page
            text_file = codecs.getwriter("utf-8")(file, "replace")
            write_csv(text_file, names, rows, "\t" if suffix == ".tsv" else ",")


def validate_output_path(
    path: str | PathLike[str], input_paths: Iterable[str | PathLike[str]] = ()
) -> None:
    """Refuse one of `input_paths`, a model, or a format that cannot be written."""
    path = Path(path)
    if path.is_file():
        if any(Path(other).exists() and path.samefile(other) for other in input_paths):
            raise InputError(f"{path} is an input file; write to another file")
        with path.open("rb") as file:
            if file.read(15) == b"SQLite format 3":
                raise InputError(f"{path} is a model or a database; write to another file")
    if path.suffix.lower() in set(TABLE_SUFFIXES) - set(_OUTPUT_SUFFIXES):
        raise InputError(f"{path}: cannot write {path.suffix}; use .csv, .tsv, .jsonl or .xlsx")


def append_columns(
    table: Table, columns: Mapping[str, Iterable[object]]
) -> tuple[list[str], Iterator[list[object]]]:
    """Return the names and rows of `table`, followed by `columns` under names that are unused."""
    new_names = list(columns)
    while set(new_names) & set(table.names):
        new_names = [f"spamnb {name}" if name in table.names else name for name in new_names]
    rows = zip(table.rows, *columns.values(), strict=True)
    return [*table.names, *new_names], ([*cells, *values] for cells, *values in rows)


def write_csv(file: TextWriter, names: Sequence[str], rows: Rows, delimiter: str = ",") -> None:
    """Write CSV to an open text stream, such as standard output."""
    # Quoting every cell keeps it whole where the spreadsheet also splits at semicolons.
    writer = csv.writer(file, quoting=csv.QUOTE_ALL, delimiter=delimiter)
    writer.writerow(map(escape_formula, names))
    writer.writerows(map(escape_formula, map(format_json_value, row)) for row in rows)


def escape_formula(cell: str) -> str:
    """Prefix an apostrophe, which marks text, to a cell that a spreadsheet would evaluate.

    >>> escape_formula("=1+1"), escape_formula("-1.5"), escape_formula("+")
    ("'=1+1", '-1.5', '+')
    """
    return f"'{cell}" if _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell) else cell


def _write_jsonl(file: BinaryIO, names: Sequence[str], rows: Rows) -> None:
    keys: dict[str, None] = {}
    for position, name in enumerate(names, 1):  # a repeated key would overwrite a column
        keys[f"{name} ({position})" if name in keys else name] = None
    for row in rows:
        line = json.dumps(dict(zip(keys, row, strict=True)), ensure_ascii=False, default=str)
        file.write(line.encode(errors="replace") + b"\n")
