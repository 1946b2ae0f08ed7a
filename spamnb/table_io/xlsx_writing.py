"""Write a table as an xlsx workbook, through XlsxWriter."""

import io
import math
import re
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain
from tempfile import TemporaryDirectory
from typing import BinaryIO

from xlsxwriter import Workbook

from spamnb.errors import InputError
from spamnb.table_io.jsonl import format_json_value

# At most 11 digits before the point, and no leading zero: a spreadsheet would alter other ids.
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,10})(?:\.([0-9]+))?")
_MAX_SIGNIFICANT_DIGITS = 15


def write_xlsx(file: BinaryIO, names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write one sheet. A string that is a short decimal number becomes a number."""
    archive = io.BytesIO()
    with (
        TemporaryDirectory() as directory,
        Workbook(archive, {"constant_memory": True, "tmpdir": directory}) as workbook,
    ):
        sheet = workbook.add_worksheet()
        sheet.freeze_panes(1, 0)
        get_format = cache(lambda digits: workbook.add_format({"num_format": f"0.{'0' * digits}"}))
        for row_index, row in enumerate(chain([names], rows)):
            for column_index, value in enumerate(row):
                position, text = (row_index, column_index), format_json_value(value)
                text = text.encode(errors="replace").decode()  # XML cannot contain a surrogate
                number = _PLAIN_NUMBER.fullmatch(text) if row_index else None
                if isinstance(value, bool) or (isinstance(value, float) and math.isfinite(value)):
                    status = sheet.write(*position, value)
                elif number and len(text.lstrip("-0.").replace(".", "")) <= _MAX_SIGNIFICANT_DIGITS:
                    # The format shows trailing zeros as they were written.
                    has_zeros = number[1] and text.endswith("0")
                    cell_format = get_format(len(number[1])) if has_zeros else None
                    status = sheet.write_number(*position, float(text), cell_format)
                elif text.startswith("<r>"):  # write_string would copy it as XML markup
                    status = sheet.write_rich_string(*position, *text[:2], text[2:])
                else:
                    status = sheet.write_string(*position, text) if text else 0
                if status:
                    raise InputError(
                        f"row {row_index:,}, column {names[column_index]!r} exceeds an xlsx limit "
                        "(1,048,575 rows, 16,384 columns, 32,767 characters a cell); write a .csv"
                    )
    file.write(archive.getvalue())
