"""Read a table that has one text in each row, and optionally its label."""

from collections.abc import Iterable, Sequence
from os import PathLike
from typing import NamedTuple

from spamnb.errors import InputError
from spamnb.table_io.labels import read_labels
from spamnb.table_io.notices import format_line_numbers
from spamnb.table_io.table import Table, read_table


class TextTable(NamedTuple):
    table: Table  # its `notices` say what was left out
    texts: list[str]
    labels: list[str | None]


def read_texts(
    path: str | PathLike[str],
    text_columns: str | Sequence[str],
    target: str | None,
    has_header: bool = True,
    *,
    sheet: str | None = None,
    known_labels: Iterable[str] = (),
) -> TextTable:
    """Return the text and label of every row. A column is a name, or a position from 1.

    A text is the row's non-blank cells in `text_columns`, as written, joined by newlines. A missing
    label is None, as all are without a `target`. Spellings of one label (`0` and `0.0`, `True` and
    `TRUE`) become the one in `known_labels`, or else the most frequent one.
    """
    columns = [text_columns] if isinstance(text_columns, str) else list(text_columns)
    table = read_table(path, has_header, columns if target is None else [*columns, target], sheet)
    indices = list(dict.fromkeys(map(table.find_column, columns)))
    texts = [
        "\n".join([row[index] for index in indices if row[index].strip()]) for row in table.rows
    ]
    if target is None:
        return TextTable(table, texts, [None] * len(texts))
    target_index = table.find_column(target)
    if target_index in indices:
        raise InputError(f"{path}: the texts and the labels cannot be the same column")
    if not any(texts):
        names = " and ".join(repr(table.names[index]) for index in indices)
        raise InputError(f"{path}: the text column {names} is empty")
    line_numbers = [
        number for number, text in zip(table.line_numbers, texts, strict=True) if not text
    ]
    if line_numbers:
        lines = format_line_numbers(line_numbers)
        table.notices.append(f"Left out the rows without a text ({len(line_numbers):,}): {lines}.")
    return TextTable(table, texts, read_labels(table, target_index, known_labels))
