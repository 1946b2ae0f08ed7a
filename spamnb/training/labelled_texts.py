"""Read the labelled sets that are one file: a table, fastText's format, or a TREC index."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from spamnb import charsets
from spamnb.errors import InputError
lazy from spamnb.table_io.fasttext import is_fasttext_file, read_fasttext
lazy from spamnb.table_io.texts import TextTable, read_texts

TABLE_HINT = "A table needs --text COLUMN --target COLUMN"

_INDEX_LINE = re.compile(r"(\S+)\s+(\S.*)")
_MAX_INDEX_BYTES = 2**28


class TableOptions(NamedTuple):
    """How to read a source as a table. Without `text_columns` it is not read as one."""

    text_columns: Sequence[str] = ()
    target: str | None = None
    has_header: bool = True
    sheet: str | None = None


def read_text_table(
    source: str, options: TableOptions, known_labels: Iterable[str] = ()
) -> TextTable | None:
    """Return the rows of a table or of a file in fastText's format; None for any other source."""
    if options.text_columns:
        text_columns, target, has_header, sheet = options
        return read_texts(
            source, text_columns, target, has_header, sheet=sheet, known_labels=known_labels
        )
    if options.sheet is not None:
        raise InputError("--sheet selects a sheet of a table, so it needs --text COLUMN")
    if os.path.isfile(source) and is_fasttext_file(source):
        return read_fasttext(source, known_labels)
    return None


def read_index(index_path: Path) -> list[tuple[str, str]]:
    """Return the label and the path on each line of a TREC index."""
    with index_path.open("rb") as file:
        lines = charsets.decode_bytes(file.read(_MAX_INDEX_BYTES)).splitlines()
    matches = [_INDEX_LINE.fullmatch(line.strip()) for line in lines if line.strip()]
    entries = [
        (match[1], os.path.join(index_path.parent, match[2].replace("\\", "/")))
        for match in matches
        if match
    ]
    if len(entries) < len(matches) or not any(os.path.exists(path) for _, path in entries[:100]):
        raise InputError(
            f"{index_path} is not an index with a label and a file on each line. {TABLE_HINT},"
            " and each mail file a --ham or --spam of its own"
        )
    return entries
