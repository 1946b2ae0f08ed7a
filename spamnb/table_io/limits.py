"""Size limits. A table is held in memory, so a larger one is refused."""

from spamnb.errors import InputError

MAX_BYTES = 200_000_000
MAX_ROWS = 2_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 20_000_000


def check_bytes(byte_count: int) -> None:
    _check_limit(byte_count, MAX_BYTES, "bytes")


def check_cells(cell_count: int) -> None:
    _check_limit(cell_count, MAX_CELLS, "cells")


def check_shape(row_count: int, column_count: int) -> None:
    _check_limit(row_count, MAX_ROWS, "rows")
    _check_limit(column_count, MAX_COLUMNS, "columns")
    check_cells(row_count * column_count)


def _check_limit(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise InputError(f"the table exceeds the limit of {limit:,} {unit}; split it")
