"""Workbooks, through calamine: the cells of one sheet as text."""

import io
import zipfile
import zlib
from decimal import Decimal
from xml.parsers.expat import ExpatError

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetVisibleEnum,
)

from spamnb.errors import InputError
from spamnb.table_io import limits
from spamnb.table_io.delimited import Row
from spamnb.table_io.normalization import compute_name_key
from spamnb.table_io.notices import format_items, format_line_numbers
from spamnb.table_io.workbook_size import check_workbook_size

_READ_ERRORS = CalamineError, zipfile.BadZipFile, zlib.error, ExpatError, EOFError, RuntimeError


def read_workbook(data: bytes, sheet_name: str | None, notices: list[str]) -> list[Row]:
    """Return the rows of the sheet `sheet_name` (a name, or a position from 1) or the main one."""
    has_merged_cells = b"opendocument" not in data[:100]  # calamine cannot list those of ods
    try:
        if data.startswith(b"PK"):
            check_workbook_size(data, is_sheet_selected=sheet_name is not None)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = [
            workbook.get_sheet_by_name(name, load_merged_cells=has_merged_cells)
            for name in _find_sheet_names(workbook, sheet_name)
        ]
    except InputError:
        raise
    except (*_READ_ERRORS, ValueError) as error:
        raise InputError(f"this is not a spreadsheet that can be read ({error})") from None
    sheet = _select_main_sheet(sheets, notices)
    limits.check_shape(sheet.total_height, sheet.total_width)
    rows = _read_cells(sheet, notices)
    # A cell that is merged down a column is the value of each of its rows.
    for (top, column), (bottom, _) in sheet.merged_cell_ranges if has_merged_cells else []:
        for cells in rows[top + 1 : bottom + 1]:
            cells[column : column + 1] = rows[top][column : column + 1]
    first_column = sheet.start[1] if sheet.start else 0
    for cells in rows:
        del cells[:first_column]
    return list(enumerate(rows, 1))


def _find_sheet_names(workbook: CalamineWorkbook, sheet_name: str | None) -> list[str]:
    """Return the name of the requested sheet or, without one, of every visible sheet."""
    visible_names = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible
    ]
    if sheet_name is None:
        if not visible_names:
            raise InputError("the workbook has no visible sheet")
        return visible_names
    names = {str(position): name for position, name in enumerate(visible_names, 1)}
    names |= {compute_name_key(name): name for name in workbook.sheet_names}
    name = sheet_name if sheet_name in visible_names else names.get(compute_name_key(sheet_name))
    if name is None:
        available = format_items(visible_names, max_count=30)
        raise InputError(f"there is no sheet {sheet_name!r}; the sheets are {available}")
    return [name]


def _select_main_sheet(sheets: list[CalamineSheet], notices: list[str]) -> CalamineSheet:
    """Return the first sheet with a quarter of the largest one's cells, to skip a cover page."""
    max_cell_count = max(sheet.height * sheet.width for sheet in sheets)
    main_sheet = next(sheet for sheet in sheets if sheet.height * sheet.width * 4 >= max_cell_count)
    if others := [repr(sheet.name) for sheet in sheets if sheet.height and sheet is not main_sheet]:
        notices.append(
            f"Read the sheet {main_sheet.name!r}, and not {format_items(others)}; "
            "--sheet selects another."
        )
    return main_sheet


def _read_cells(sheet: CalamineSheet, notices: list[str]) -> list[list[str]]:
    rows, errors = [], {}
    for values in sheet.to_python(skip_empty_area=False, preserve_errors=True):
        rows.append(list(map(format_cell, values)))
        if CellError in map(type, values):
            errors[len(rows)] = next(cell.value for cell in values if isinstance(cell, CellError))
    if errors:
        markers = format_items(list(dict.fromkeys(errors.values())))
        notices.append(f"Read {markers} as missing, on {format_line_numbers(list(errors))}.")
    return rows


def format_cell(value: object) -> str:
    if isinstance(value, float):
        # Spreadsheets store every number as a float and show 15 digits. A longer one is an id.
        return str(int(Decimal(repr(value)))) if 1e15 <= abs(value) < 1e21 else f"{value:.15g}"
    return "" if isinstance(value, CellError) else str(value)
