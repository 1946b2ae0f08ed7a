"""JSON lines, or one JSON array: an object for each row, whose keys are the column names."""

import json
import re
from collections.abc import Iterator
from functools import cache

from spamnb.errors import InputError
from spamnb.table_io import limits
from spamnb.table_io.delimited import Row
from spamnb.table_io.normalization import compute_name_key

# Numbers stay as they were written, like the cells of a CSV.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


def read_jsonl(text: str) -> tuple[list[str], list[Row]]:
    """Return the column names and the rows."""
    names_by_key: dict[str, str] = {}
    get_name = cache(lambda field: names_by_key.setdefault(compute_name_key(field), field))
    records, widest_record = [], dict[str, str]()
    for number, record in _iterate_objects(text):
        cells = {get_name(field): format_json_value(value) for field, value in record.items()}
        records.append((number, cells))
        widest_record = max(widest_record, cells, key=len)
        limits.check_shape(len(records), len(names_by_key))
    # A key that the first object omits must not become the last column, the default target.
    names = list(dict.fromkeys([*widest_record, *names_by_key.values()]))
    return names, [(number, [cells.get(name, "") for name in names]) for number, cells in records]


def _iterate_objects(text: str) -> Iterator[tuple[int, dict[str, object]]]:
    """Yield each object with its line number or, in one JSON array, its position."""
    values: Iterator[tuple[int, object]]
    if re.match(r"\s*\[", text) and isinstance(array := _parse_json(text), list):
        unit, values = "item", enumerate(array, 1)
    else:
        lines = enumerate(re.split(r"\r\n?|\n", text), 1)
        unit, values = "line", ((i, _parse_json(line)) for i, line in lines if line.strip())
    for number, value in values:
        if not isinstance(value, dict):
            raise InputError(f"{unit} {number} is not one complete JSON object")
        yield number, value


def _parse_json(text: str) -> object:
    """Return None if `text` is not valid JSON."""
    try:
        return _DECODER.decode(text)
    except ValueError, RecursionError:
        return None


def format_json_value(value: object) -> str:
    """Return a string unchanged, None as an empty cell, and any other value as JSON."""
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False, default=str)
