"""Infer the schema of a training table, and convert its cells to a typed frame."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy.stats import chi2_contingency

from spamnb.arrays import Floats
from spamnb.errors import InputError
from spamnb.table_io.conversion import (
    LabelledFrame,
    build_frame,
    convert_texts,
    report_missing_markers,
    select_labelled_rows,
    validate_numeric_cells,
)
from spamnb.table_io.labels import report_respellings
from spamnb.table_io.normalization import canonicalize_cells, clean_cell
from spamnb.table_io.notices import format_items
from spamnb.table_io.numerals import NumberParser, parse_columns
from spamnb.table_io.roles import get_exclusion_reason, is_free_text
from spamnb.table_io.schema import Scale, Schema
from spamnb.table_io.table import Table

# Up to this many distinct numbers may be the levels of a scale, such as 0, 1, 2 and "3+".
MAX_LEVEL_COUNT = 10
MAX_LABEL_COUNT = 1000
# Spellings such as AA and aa stay distinct if each has this many rows, and this fraction of their
# rows, and a chi-squared test finds that their labels differ.
MIN_SPELLING_ROW_COUNT = 3
MIN_SPELLING_FRACTION = 0.05
MAX_SPELLING_P_VALUE = 0.02


@dataclass(frozen=True)
class ColumnOptions:
    """What the user said about the columns, each by name or by position from 1."""

    target: str | None = None  # the default is the last column
    categorical: Collection[str] = ()
    number: Collection[str] = ()
    text: Collection[str] = ()
    ignore: Collection[str] = ()


def infer_labelled_frame(
    table: Table, options: ColumnOptions, decimal: str | None = None
) -> LabelledFrame:
    """Type each column. What is left out or reinterpreted is added to `table.notices`."""
    if len(table.names) == 1:
        raise InputError(f"{table.path} has one column; separate the cells with commas, ; or tabs")
    for name in table.names:
        table.find_column(name)  # raises if two columns have this name
    target_index = -1 if options.target is None else table.find_column(options.target)
    schema = Schema(table.names, table.names[target_index])
    table.notices.append(f"The target is {schema.target!r}.")
    table, labels = select_labelled_rows(table, schema.target)
    _validate_label_count(table, schema.target, labels)
    requested_types = _resolve_requested_types(table, options, schema.target)
    cells_by_name = {
        name: table.get_cells(index)
        for index, name in enumerate(table.names)
        if requested_types.get(name) not in ("target", "ignore")
    }
    parsers = {
        name: NumberParser(cells)
        for name, cells in cells_by_name.items()
        if requested_types.get(name) in (None, "number")
    }
    units = {name: parser.find_common_unit() for name, parser in parsers.items()}
    for name, parser in parsers.items():
        parser.remove_unit(units[name])
    numbers_by_name = parse_columns(table, parsers, decimal)
    columns: dict[str, Any] = {}
    for name, cells in cells_by_name.items():
        column_type = requested_types.get(name)
        if column_type is None:
            is_numeric = _is_numeric(numbers_by_name[name], parsers[name], units[name])
            if reason := get_exclusion_reason(name, cells, is_numeric, name == table.names[0]):
                table.notices.append(f"Left out the column {name!r}: {reason}.")
                continue
            column_type = "number" if is_numeric else "text" if is_free_text(cells) else None
        if column_type == "number":
            numbers = columns[name] = numbers_by_name[name]
            validate_numeric_cells(table, name, numbers, f", or add --categorical {name!r}")
            has_percentages = parsers[name].percentage_mask.any()
            schema.units[name] = units[name]
            schema.scales[name] = (
                Scale.PERCENTAGES if has_percentages else Scale.from_numbers(numbers)
            )
        elif column_type == "text":
            columns[name] = convert_texts(cells)
            if not any(columns[name]):
                raise InputError(f"{table.path}: the text column {name!r} is empty")
            schema.texts.append(name)
        else:
            columns[name] = _infer_categories(cells, labels)
            report_respellings(table, name, cells, columns[name])
            schema.categories[name] = list(filter(None, dict.fromkeys(columns[name])))
    if not columns:
        raise InputError(f"{table.path}: there is no column to learn from, besides the target")
    frame = build_frame(columns, schema)
    report_missing_markers(table, frame)
    _report_integer_levels(
        table, {name: columns[name] for name in schema.units if name not in requested_types}
    )
    return LabelledFrame(schema, frame, labels, table)


def _resolve_requested_types(table: Table, options: ColumnOptions, target: str) -> dict[str, str]:
    types = {target: "target"}
    for column_type in ("categorical", "number", "text", "ignore"):
        for column in getattr(options, column_type):
            name = table.names[table.find_column(column)]
            previous_type = types.setdefault(name, column_type)
            if previous_type != column_type and "text" in (previous_type, column_type):
                raise InputError(f"{name!r} cannot be both --{previous_type} and --{column_type}")
            if column_type == "ignore":
                types[name] = column_type
    return types


def _validate_label_count(table: Table, target: str, labels: list[str]) -> None:
    label_count = len(set(labels))
    if not 2 <= label_count <= max(MAX_LEVEL_COUNT, min(len(labels) / 2, MAX_LABEL_COUNT)):
        raise InputError(
            f"{table.path}: the target {target!r} has {label_count:,} different values in "
            f"{len(labels):,} rows, so it cannot be the labels; choose another with --target"
        )


def _is_numeric(numbers: Floats, parser: NumberParser, unit: str) -> bool:
    """Whether the column has measurements, perhaps with typing errors, and not codes."""
    is_invalid, valid_numbers = np.isinf(numbers), numbers[np.isfinite(numbers)]
    distinct_count = len(np.unique(valid_numbers))
    is_continuous = distinct_count > MAX_LEVEL_COUNT or bool((valid_numbers % 1).any())
    if unit and not is_continuous and distinct_count * 2 <= len(valid_numbers):
        return False  # a few repeated values, such as "36 months" and "60 months"
    if not is_invalid.any():
        return len(valid_numbers) > 0
    invalid_count = is_invalid.sum()
    are_errors_rare = (
        invalid_count * 9 <= len(valid_numbers) or len(np.unique(parser.codes[is_invalid])) <= 2
    )
    return bool(is_continuous and are_errors_rare and invalid_count < len(valid_numbers))


def _infer_categories(cells: list[str], labels: list[str]) -> list[str | None]:
    """Merge the spellings of a value, except frequent ones that predict different labels."""
    values = canonicalize_cells(cells)
    spellings = {cell: clean_cell(cell) for cell in set(cells)}
    if all(
        value in (None, spellings[cell]) for cell, value in set(zip(cells, values, strict=True))
    ):
        return values
    label_counts: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for (value, cell, label), count in Counter(zip(values, cells, labels, strict=True)).items():
        if value:
            label_counts[value][spellings[cell]][label] += count
    known_values = list(label_counts)
    for counts_by_spelling in label_counts.values():
        known_values += _find_distinct_spellings(counts_by_spelling)
    return canonicalize_cells(cells, known_values)


def _find_distinct_spellings(label_counts: dict[str, Counter[str]]) -> list[str]:
    row_count = sum(counts.total() for counts in label_counts.values())
    min_count = max(MIN_SPELLING_ROW_COUNT, MIN_SPELLING_FRACTION * row_count)
    spellings = [
        spelling for spelling, counts in label_counts.items() if counts.total() >= min_count
    ]
    labels = {label for spelling in spellings for label in label_counts[spelling]}
    if len(spellings) < 2 or len(labels) < 2:
        return []
    contingency = [[label_counts[spelling][label] for label in labels] for spelling in spellings]
    p_value = chi2_contingency(contingency, correction=False).pvalue
    return spellings if p_value < MAX_SPELLING_P_VALUE else []


def _report_integer_levels(table: Table, columns: dict[str, Floats]) -> None:
    names = []
    for name, numbers in columns.items():
        levels = np.unique(numbers[~np.isnan(numbers)])
        has_few_levels = 1 < len(levels) <= min(MAX_LEVEL_COUNT, len(numbers) / 2)
        if has_few_levels and not (levels % 1).any() and levels.tolist() != [0, 1]:
            names.append(repr(name))
    if names:
        table.notices.append(
            f"Read {format_items(names)} as numbers, though only a few integers occur; "
            "if they are codes, add --categorical COLUMN."
        )
