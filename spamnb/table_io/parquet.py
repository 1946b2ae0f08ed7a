"""Parquet, through arro3: every cell as the text that a CSV export would contain."""

import io

from arro3.core import Array, DataType
from arro3.io import read_parquet as open_parquet

from spamnb.errors import InputError
from spamnb.table_io import limits
from spamnb.table_io.delimited import Row
from spamnb.table_io.jsonl import format_json_value


def read_parquet(data: bytes) -> tuple[list[str], list[Row]]:
    """Return the column names and the rows, numbered from 1."""
    if not data.endswith(b"PAR1"):
        raise InputError("this is not a Parquet file that can be read (it is truncated)")
    rows: list[list[str]] = []
    character_count = 0
    try:
        reader = open_parquet(io.BytesIO(data))
        names = reader.schema.names
        for batch in reader:
            limits.check_shape(len(rows) + batch.num_rows, len(names))
            columns = [_format_cells(column) for column in batch.columns]
            character_count += sum(sum(map(len, column)) for column in columns)
            limits.check_bytes(character_count)
            rows += map(list, zip(*columns, strict=True))
    except InputError, KeyboardInterrupt, SystemExit:
        raise
    except BaseException as error:  # arro3 raises a Rust panic, which is not an Exception
        raise InputError(f"this is not a Parquet file that can be read ({error})") from None
    return names, list(enumerate(rows, 1))


def _format_cells(column: Array) -> list[str]:
    if DataType.is_timestamp(column.type):
        return ["" if value is None else str(value) for value in column.to_pylist()]
    # Arrow's cast keeps the shortest form of a float32, and formats dates and decimals.
    if not DataType.is_nested(column.type):
        column = column.cast(DataType.large_string())
    return list(map(format_json_value, column.to_pylist()))
