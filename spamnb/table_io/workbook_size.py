"""Measure a zipped workbook before calamine allocates the bounding rectangle of each sheet."""

import io
import math
import re
import zipfile
from typing import IO
from xml.parsers import expat

from spamnb.errors import InputError
from spamnb.table_io import limits

_XLSX_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^<>]*?\br="([A-Z]{1,3})(\d{1,9})"[^<>]*(?<!/)>')


def check_workbook_size(data: bytes, is_sheet_selected: bool) -> None:
    """Raise InputError if the sheets that will be loaded exceed a limit."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        limits.check_bytes(sum(member.file_size for member in archive.infolist()))
        is_ods = "content.xml" in archive.namelist()
        if is_ods:
            with archive.open("content.xml") as content:
                shapes = _OdsShapeParser().parse_shapes(content)
        else:
            shapes = [_measure_xlsx_sheet(archive.read(name)) for name in archive.namelist()]
    try:
        for shape in shapes:
            limits.check_shape(*shape)
        if is_ods or not is_sheet_selected:  # calamine loads every sheet of an ods file at once
            limits.check_cells(sum(height * width for height, width in shapes))
    except InputError as error:
        height, width = max(shapes, key=math.prod)
        raise InputError(
            f"{error}, or delete stray cells: a sheet extends to row {height:,}, column {width:,}"
        ) from None


def _measure_xlsx_sheet(xml: bytes) -> tuple[int, int]:
    height, column_letters = 0, set()
    for cell in _XLSX_FILLED_CELL.finditer(xml):
        height = max(height, int(cell[2]))
        column_letters.add(cell[1])
    return height, max(map(_parse_column_letters, column_letters), default=0)


def _parse_column_letters(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))


class _OdsShapeParser:
    """Finds the last filled row and column of each sheet. In ods, rows and cells have repeats."""

    def __init__(self) -> None:
        self._shapes = [(0, 0)]
        self._row_count = self._column_count = 0

    def parse_shapes(self, content: IO[bytes]) -> list[tuple[int, int]]:
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._handle_element
        parser.ParseFile(content)
        return self._shapes

    def _handle_element(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "table:table":
            self._shapes.append((0, 0))
            self._row_count = 0
        elif tag == "table:table-row":
            self._row_count += int(attributes.get("table:number-rows-repeated", 1))
            self._column_count = 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            self._column_count += int(attributes.get("table:number-columns-repeated", 1))
            if any(name.startswith(("office:", "table:formula")) for name in attributes):
                self._shapes[-1] = self._row_count, max(self._shapes[-1][1], self._column_count)
