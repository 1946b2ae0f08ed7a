"""Convert cells as they were written to a typed frame, under a known schema."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from spamnb.arrays import Booleans, Floats
from spamnb.errors import InputError
from spamnb.table_io.labels import read_labels
from spamnb.table_io.normalization import canonicalize_cells, clean_cell, compute_name_key
from spamnb.table_io.notices import format_items
from spamnb.table_io.numerals import NumberParser, parse_columns
from spamnb.table_io.schema import Scale, Schema
from spamnb.table_io.table import Table


class LabelledFrame(NamedTuple):
    schema: Schema
    frame: pd.DataFrame
    labels: list[str]
    table: Table  # the same rows, as they were written


def convert_features(
    table: Table, schema: Schema, has_header: bool = True, decimal: str | None = None
) -> pd.DataFrame:
    """Return the model's columns, found by name or, without a header, by position."""
    table = _resolve_names(table, schema, has_header)
    keys = set(map(compute_name_key, table.names))
    if absent_names := [name for name in schema.features if compute_name_key(name) not in keys]:
        raise InputError(
            f"{table.path}: the model needs the columns {', '.join(absent_names)}; add them, empty "
            "if the values are unknown, or add --no-header if the first row is data"
        )
    cells = {name: table.get_cells(table.find_column(name)) for name in schema.features}
    parsers = {
        name: NumberParser(cells[name])
        for name in cells
        if name in schema.units and schema.scales[name] not in (Scale.DATES, Scale.DURATIONS)
    }
    for name, parser in parsers.items():
        parser.remove_unit(schema.units[name])
    columns: dict[str, Any] = parse_columns(table, parsers, decimal)
    for name in cells:
        if name in parsers:
            validate_numeric_cells(table, name, columns[name])
            _validate_scale(table, name, columns[name], parsers[name], schema.scales[name])
        elif name in schema.units:
            columns[name] = _convert_times(table, name, cells[name], schema.scales[name])
        elif name in schema.texts:
            columns[name] = convert_texts(cells[name])
        else:
            columns[name] = canonicalize_cells(cells[name], schema.categories[name])
            if unseen := sorted(set(columns[name]) - {None, *schema.categories[name]}):
                values = format_items(list(map(repr, unseen)))
                table.notices.append(f"Skipped what the model has not seen in {name!r}: {values}.")
    frame = build_frame(columns, schema)
    report_missing_markers(table, frame)
    return frame


def convert_labelled_frame(
    table: Table,
    schema: Schema,
    known_labels: Iterable[str],
    has_header: bool = True,
    decimal: str | None = None,
) -> LabelledFrame:
    """Read a second labelled table in the way that the training table was read."""
    known_labels = sorted(set(known_labels))
    table = _resolve_names(table, schema, has_header)
    table, labels = select_labelled_rows(table, schema.target, known_labels)
    if set(labels).isdisjoint(known_labels):
        raise InputError(f"{table.path}: {schema.target!r} contains none of the labels learned")
    return LabelledFrame(schema, convert_features(table, schema, decimal=decimal), labels, table)


def convert_string_columns(columns: list[pd.Series], schema: Schema) -> list[pd.Series]:
    """Read strings and booleans in a caller's frame, such as "3万", as a file's cells are read."""
    converted = dict(zip(schema.features, columns, strict=True))
    cells = {
        name: column.astype(object).where(column.notna(), "").map(str).tolist()
        for name, column in converted.items()
        if column.dtype.kind in "Ob" and not isinstance(column.dtype, pd.CategoricalDtype)
    }
    if cells:
        rows = list(map(list, zip(*cells.values(), strict=True)))
        table = Table(Path("X"), list(cells), rows, list(range(1, len(rows) + 1)), [], ",")
        converted.update(convert_features(table, replace(schema, names=table.names)).items())
    return list(converted.values())


def convert_texts(cells: list[str]) -> list[str | None]:
    return [cell if cell.strip() else None for cell in cells]


def build_frame(columns: dict[str, Any], schema: Schema) -> pd.DataFrame:
    """Return numeric columns as they are, and the others with pandas' category type."""
    return pd.DataFrame(
        {
            name: columns[name]
            if name in schema.units
            else pd.Categorical(np.array(columns[name], dtype=object))
            for name in schema.features
        }
    )


def select_labelled_rows(
    table: Table, target: str, known_labels: Iterable[str] = ()
) -> tuple[Table, list[str]]:
    """Return the rows that have a label, which share `table.notices`, and their labels."""
    labels = read_labels(table, table.find_column(target), known_labels)
    rows = list(compress(table.rows, labels))
    line_numbers = list(compress(table.line_numbers, labels))
    return replace(table, rows=rows, line_numbers=line_numbers), list(filter(None, labels))


def report_missing_markers(table: Table, frame: pd.DataFrame) -> None:
    """Add a notice of the cells of `table` that are not blank, but are missing in `frame`."""
    markers, names = set(), []
    for name, column in frame.items():
        index = table.find_column(name)
        cells = {table.rows[row][index] for row in np.flatnonzero(column.isna()).tolist()}
        if column_markers := set(map(clean_cell, cells)) - {""}:
            markers |= column_markers
            names.append(repr(name))
    if names:
        values = format_items(sorted(map(repr, markers)))
        table.notices.append(f"Read {values} as missing, in {format_items(names)}.")


def validate_numeric_cells(table: Table, name: str, numbers: Floats, advice: str = "") -> None:
    problem = f"is not a number like the others; correct it or empty the cell{advice}"
    _validate_cells(table, name, np.isinf(numbers), problem)


def _validate_scale(
    table: Table, name: str, numbers: Floats, parser: NumberParser, scale: Scale
) -> None:
    """Refuse 12 for 12% and the reverse, which may or may not differ by a factor of 100."""
    is_invalid = parser.percentage_mask
    if scale == Scale.PERCENTAGES:
        is_invalid = ~is_invalid & (np.abs(numbers) > 1)
    if scale != Scale.FRACTIONS:
        problem = f"is ambiguous: the model learned {scale}; write the column in that way"
        _validate_cells(table, name, is_invalid, problem)


def _convert_times(table: Table, name: str, cells: Sequence[str], scale: Scale) -> pd.Series:
    values = pd.Series(canonicalize_cells(cells), dtype=object)
    if scale == Scale.DATES:
        times = pd.to_datetime(values, format="ISO8601", utc=True, errors="coerce")
        problem = "is not a date such as 2024-01-31"
    else:
        times = pd.to_timedelta(values, errors="coerce")
        problem = "is not a duration such as 1 days 02:30:00"
    _validate_cells(table, name, (times.isna() & values.notna()).to_numpy(), problem)
    return times


def _validate_cells(table: Table, name: str, is_invalid: Booleans, problem: str) -> None:
    if is_invalid.any():
        row = int(is_invalid.argmax())
        cell = table.rows[row][table.find_column(name)]
        raise InputError(
            f"{table.path}: line {table.line_numbers[row]}: {cell[:40]!r} in the column {name!r} "
            f"{problem}"
        )


def _resolve_names(table: Table, schema: Schema, has_header: bool) -> Table:
    """Name the columns by position, if the table or the training table has no header."""
    is_unnamed = all(name == f"column {index}" for index, name in enumerate(schema.names, 1))
    if has_header and not (is_unnamed and set(schema.features) - set(table.names)):
        return table
    names_without_target = [name for name in schema.names if name != schema.target]
    for names in (schema.names, names_without_target, schema.features):
        if len(names) == len(table.names):
            return replace(table, names=names)
    raise InputError(
        f"{table.path} has {len(table.names)} columns, but the model was fitted on "
        f"{len(schema.names)}, including the target"
    )
