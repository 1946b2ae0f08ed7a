"""Split frames and arrays into columns, and convert those to numbers or categories."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from spamnb.arrays import Floats, Integers
from spamnb.errors import InputError
from spamnb.table_io.normalization import MISSING_MARKERS, compute_canonical_key
from spamnb.table_io.roles import SAMPLE_ROW_COUNT, is_free_text
from spamnb.table_io.schema import Scale

_NUMBER_TYPES = ("integer", "floating", "mixed-integer-float", "decimal")
_DATE_TYPES = ("datetime64", "datetime", "date")
_DURATION_TYPES = ("timedelta64", "timedelta")
# Differences between larger numbers can overflow.
MAX_MAGNITUDE = 1e300


class Categories(NamedTuple):
    """A column as its distinct values and, for each row, the index of its value or -1."""

    codes: Integers
    values: list[str]


def split_columns(X: Any) -> list[pd.Series]:
    """Return the columns of a pandas or polars frame, an array or a list of rows."""
    if isinstance(X, pd.DataFrame):
        columns = [column for _, column in X.items()]
    elif hasattr(X, "get_columns"):
        columns = [_create_series(column.to_numpy(), column.name) for column in X.get_columns()]
    else:
        # Without the dtype, numpy would convert the numbers in a list of mixed rows to strings.
        rows = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
        array = check_array(rows, dtype=None, ensure_all_finite=False)
        columns = [_create_series(cells, index) for index, cells in enumerate(array.T)]
    if not columns or not len(columns[0]):
        raise InputError("X must have at least one row and one column")
    return columns


def _create_series(cells: Any, name: str | int) -> pd.Series:
    return pd.Series(cells, name=name, dtype=object if cells.dtype.kind in "OUST" else None)


def infer_kind(column: pd.Series) -> str:
    """Return "numeric" for numbers and times, "text" for sentences, or else "categorical"."""
    inferred_type = pd.api.types.infer_dtype(column)
    if inferred_type in _NUMBER_TYPES + _DATE_TYPES + _DURATION_TYPES:
        return "numeric"
    if inferred_type not in ("string", "mixed", "mixed-integer"):
        return "categorical"
    if _has_only_numerals(column):
        return "numeric"
    cells = np.asarray(column.iloc[:: max(1, len(column) // SAMPLE_ROW_COUNT)]).tolist()
    return (
        "text" if is_free_text([cell for cell in cells if isinstance(cell, str)]) else "categorical"
    )


def _has_only_numerals(column: pd.Series) -> bool:
    """One "?" turns a column of numbers into strings. Integer numerals alone are codes."""
    if _parse_number(column.iloc[0]) is None:
        return False
    numbers = [_parse_number(value) for value in convert_to_categories(column).values]
    present = [number for number in numbers if number is not None and not np.isnan(number)]
    if None in numbers or not present:
        return False
    return len(present) < len(numbers) or any(number % 1 for number in present)


def infer_scale(column: pd.Series) -> Scale:
    """Return how a table file has to write the cells of this numeric `column`."""
    inferred_type = pd.api.types.infer_dtype(column)
    if inferred_type in _DATE_TYPES + _DURATION_TYPES:
        return Scale.DATES if inferred_type in _DATE_TYPES else Scale.DURATIONS
    return Scale.from_numbers(convert_to_floats(column))


def _parse_number(value: Any) -> float | None:
    """Return NaN for a missing value, and None for a value that is not a number."""
    try:
        return float(value)
    except TypeError, ValueError:
        is_missing = value is None or compute_canonical_key(str(value)) in MISSING_MARKERS
        return np.nan if is_missing else None


def convert_to_floats(column: pd.Series) -> Floats:
    """Return `column` as floats, with NaN for a missing cell. Times become seconds."""
    inferred_type = pd.api.types.infer_dtype(column)
    if inferred_type in _DURATION_TYPES:
        column = pd.to_timedelta(column).dt.total_seconds()
    elif inferred_type in _DATE_TYPES:
        # An epoch in nanoseconds would limit dates to the years 1677 to 2262.
        epoch = pd.Timestamp(0, unit="s", tz="UTC").as_unit("s")
        column = (pd.to_datetime(column, utc=True) - epoch).dt.total_seconds()
    try:
        numbers: Floats = np.ascontiguousarray(column.to_numpy(dtype=float, na_value=np.nan))
    except TypeError, ValueError:
        codes, values = convert_to_categories(column)
        parsed = [_parse_number(value) for value in values]
        if None in parsed:
            value = values[parsed.index(None)]
            raise InputError(f"column {column.name!r} is numeric, but contains {value!r}") from None
        numbers = np.array([*parsed, np.nan])[codes]
    is_too_large = np.abs(numbers) > MAX_MAGNITUDE
    if is_too_large.any():
        raise InputError(
            f"column {column.name!r} contains {numbers[is_too_large][0]}, whose magnitude exceeds "
            f"{MAX_MAGNITUDE:g}; use NaN for missing values, not infinity"
        )
    return numbers


def convert_to_categories(column: pd.Series) -> Categories:
    # Python strings are hashed fastest in a plain array.
    cells = np.asarray(column) if getattr(column.dtype, "storage", "") == "python" else column
    try:
        codes, values = pd.factorize(cells, size_hint=64)  # a small hash table stays in the cache
    except TypeError:  # lists and other unhashable cells
        codes, values = pd.factorize(column.map(str, na_action="ignore"))
    return Categories(codes, [format_category(value) for value in values.tolist()])


def format_category(value: Any) -> str:
    """1, 1.0, "1" and True are one category: the type that pandas gives depends on other cells."""
    name = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return {"True": "1", "False": "0"}.get(name, name)
